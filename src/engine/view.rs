//! What the person's screens show of a log.

use anyhow::Result;

use super::calls::Call;
use super::protocol::{View, ViewRequest};
use super::reads::glimpse;
use super::report::JobReport;
use super::{Engine, wording};
use crate::control::Link;
use crate::control::wire::{Order, Report};
use crate::job::JobId;
use crate::output::{self, Excerpt, Pattern};

const CLIPBOARD_BYTES: usize = 1 << 20;

impl Engine {
    pub(super) fn view(&self, request: &ViewRequest, call: &Call) -> Result<View> {
        let log = call.log_of(&self.table.get(request.job)?.job)?;
        let last_page = (log.lines() + 1).saturating_sub(request.count).max(1);
        let excerpt = match request.first.filter(|&first| first < last_page) {
            None => output::tail(&log, 1, request.count, CLIPBOARD_BYTES),
            // By rows rather than lines, since one row may stand for a whole gap.
            Some(first) => Excerpt(
                output::rows_from(&log, first.max(1), first + 20 * request.count, 1000)
                    .take(request.count as usize)
                    .collect(),
            ),
        };
        let rows = excerpt.0.iter().map(|row| (row.first_line(), row.text())).collect();
        Ok(View { rows, lines: log.lines(), bytes: log.end().offset })
    }

    pub(super) fn find_ports(&self) -> usize {
        let live = self.table.select(|entry| !entry.job.is_over());
        let reports = JobReport::of_all(live.iter().map(|entry| &entry.job));
        reports.iter().for_each(|report| self.table.note_urls(report.id, &report.urls));
        reports.iter().filter(|report| !report.urls.is_empty()).count()
    }

    /// Wraps around at either end.
    pub(super) fn find(&self, id: JobId, text: &str, from: u64, backwards: bool) -> Result<Option<u64>> {
        let (log, pattern) = (self.table.get(id)?.job.log()?, Pattern::literal_ignoring_case(text)?);
        let first_from = |line: u64| output::first_match(&log, line, &pattern);
        let last_before = |line: u64| output::last_match(&log, line, &pattern);
        Ok(match backwards {
            true => last_before(from).or_else(|| last_before(u64::MAX)),
            false => first_from(from + 1).or_else(|| first_from(1)),
        })
    }

    pub(super) fn export(&self, id: JobId, numbered: bool) -> Result<String> {
        let job = self.table.get(id)?.job;
        let log = job.log()?;
        Ok(match numbered {
            true => format!("{}\n{}", wording::headline(&job), glimpse(&log).numbered()),
            false => wording::with_omission(&output::tail(&log, 1, u64::MAX, CLIPBOARD_BYTES)),
        })
    }

    /// Whether more output came. False once none can.
    pub(super) fn await_output(&self, id: JobId, past: u64, call: &Call) -> Result<bool> {
        let job = self.table.get(id)?.job;
        if let Ok(mut link) = Link::connect(&job) {
            call.relay_to(link.remote());
            link.remote().send(&Order::AwaitOutput(past));
            if std::iter::from_fn(|| link.receive()).any(|report| matches!(report, Report::Grew)) {
                return Ok(true);
            }
        }
        Ok(job.log().is_ok_and(|log| log.end().offset > past))
    }
}
