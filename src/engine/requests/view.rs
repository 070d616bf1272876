//! What the person's screens show of a log.

use anyhow::Result;

use crate::control;
use crate::engine::jobs::Jobs;
use crate::engine::messages::{gist_of, last_lines, wording};
use crate::engine::protocol::{Call, View, ViewRequest};
use crate::job::JobId;
use crate::output::{self, Pattern, Row};
use crate::store::Job;

const CLIPBOARD_BYTES: usize = 1 << 20;

pub fn view(job: &Job, request: &ViewRequest, call: &Call) -> Result<View> {
    let log = call.log_of(job)?;
    let (lines, bytes) = (log.lines(), log.end().offset);
    if let Some(screen) = request.screen.then(|| control::terminal_of(job)).flatten().map(|it| it.coloured) {
        let cursor = Some(screen.cursor.1);
        return Ok(View { rows: screen.rows_at_cursor(request.count as usize), cursor, lines, bytes });
    }
    let rows = match request.first {
        None => output::tail(&log, 1, request.count, CLIPBOARD_BYTES).0,
        // By rows rather than lines, since one row may stand for a whole gap.
        Some(first) => output::rows_from(&log, first.max(1), first + 20 * request.count, output::LINE_BYTES)
            .take(request.count as usize)
            .collect(),
    };
    let rows = rows.iter().map(Row::first_line).zip(output::coloured(&log, &rows)).collect();
    Ok(View { rows, cursor: None, lines, bytes })
}

pub fn survey(jobs: &Jobs, ids: &[JobId], call: &Call) -> Vec<(JobId, String)> {
    jobs.discover();
    jobs.table.jobs(ids).iter().filter_map(|job| Some((job.id(), gist_of(job, call)?))).collect()
}

/// Wraps around at either end.
pub fn find(job: &Job, text: &str, from: u64, backwards: bool, call: &Call) -> Result<Option<u64>> {
    let (log, pattern) = (call.log_of(job)?, Pattern::literal_ignoring_case(text)?);
    let first_from = |line: u64| output::first_match(&log, line, &pattern);
    let last_before = |line: u64| output::last_match(&log, line, &pattern);
    Ok(match backwards {
        true => last_before(from).or_else(|| last_before(u64::MAX)),
        false => first_from(from + 1).or_else(|| first_from(1)),
    })
}

pub fn export(job: &Job, numbered: bool, call: &Call) -> Result<String> {
    let log = call.log_of(job)?;
    Ok(match numbered {
        _ if call.hooks().are_out_of_reach => wording::headline(job),
        true => format!("{}\n{}", wording::headline(job), last_lines(&log).numbered()),
        false => wording::with_omission(&output::tail(&log, 1, u64::MAX, CLIPBOARD_BYTES)),
    })
}
