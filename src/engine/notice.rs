//! The message that tells of endings, of stalls and of waits that are over.

use std::io::{BufWriter, Write};

use anyhow::Result;

use super::answer::delivered_bytes;
use super::aside::{MATCH_BYTES, NewMatches};
use super::budget::{self, Item};
use super::calls::Call;
use super::protocol::{FinishedWait, Met, Notice, NoticeRequest};
use super::stall::Stall;
use super::telling::{Receipt, Telling};
use super::view::gist_of;
use super::watch::wait_output;
use super::{Engine, endings, wording};
use crate::config::NoticeBody;
use crate::job::{Cause, JobId, Status};
use crate::output::{self, Verdict};
use crate::store::Job;
use crate::sys::files;
use crate::trace::OrTrace;

const NOTICE_BYTES: usize = 16_000;
/// What answers may add to that.
const ANSWERS_BYTES: usize = 64 << 10;
const STALL_LINES: u64 = 15;

impl Engine {
    pub(super) fn notice(&self, request: &NoticeRequest, call: &Call) -> Notice {
        let (jobs, body) = (self.table.jobs(&request.endings), self.config().settings.profile.notice_body());
        if let NoticeBody::Tail { cleaned_copy: true, .. } = body {
            // Without the copy, the notice names the raw log.
            jobs.iter().for_each(|job| _ = write_cleaned_copy(job).or_trace("writing a cleaned copy"));
        }
        let withholds = !self.config().settings.notice_output;
        let waits = request.waits.iter().map(|wait| self.wait_item(wait, call));
        let endings = jobs.iter().map(|job| Item {
            header: wording::ending_header(job, body),
            brief: wording::brief_headline(job),
            needs_little: job.cause() == Some(Cause::Exit(0))
                && job.hidden_failure().is_none()
                && job.record.spec.answer.is_none(),
            output: Box::new(move |budget| match withholds {
                true => endings::remark(job, call).into(),
                false => endings::output(job, call, body, budget),
            }),
        });
        let stalls = request.stalls.iter().map(|&(id, stall)| self.stall_item(id, stall, call));
        let matches: Vec<NewMatches> = self
            .table
            .jobs(&request.matches)
            .iter()
            .filter_map(|job| NewMatches::of(job, &call.log_of(job).ok()?, &call.shown(job), MATCH_BYTES))
            .collect();
        let mut items: Vec<Item> = waits.chain(stalls).collect();
        if withholds {
            items.iter_mut().for_each(|item| item.output = Box::new(|_| Telling::default()));
        }
        items.extend(matches.iter().map(|found| Item {
            header: format!("{}:", found.header),
            brief: found.header.clone(),
            needs_little: true,
            output: Box::new(move |budget| match withholds || found.lines.text().len() > budget {
                true => found.lines.clone().withheld(),
                false => found.lines.clone(),
            }),
        }));
        items.extend(endings);
        let is_of_a_job = !(request.endings.is_empty()
            && request.stalls.is_empty()
            && matches.is_empty()
            && request.waits.iter().all(|wait| wait.job.is_none()));
        let pointer = call.tools().logs.as_deref().filter(|_| withholds && is_of_a_job).map(wording::withheld);
        let logs = format!("Logs: {}", self.store.log_path_pattern());
        let frame_bytes = wording::PREAMBLE.len()
            + logs.len()
            + wording::WHOLE_ANSWER.len()
            + pointer.as_ref().map_or(0, String::len)
            + 7;
        let answer_bytes: usize = jobs.iter().map(delivered_bytes).sum();
        let room = NOTICE_BYTES + answer_bytes.min(ANSWERS_BYTES);
        let fitted = budget::fit(&items, room.saturating_sub(frame_bytes));

        let waits_told = fitted.parts.len().min(request.waits.len());
        let stalls_told = (fitted.parts.len() - waits_told).min(request.stalls.len());
        let matches_told = (fitted.parts.len() - waits_told - stalls_told).min(matches.len());
        let first_untold = jobs.get(fitted.parts.len() - waits_told - stalls_told - matches_told);
        let cause_of = |&id: &JobId| gist_of(jobs.iter().find(|job| job.id() == id && job.status() == Status::Failed)?);
        let closing = [
            (fitted.is_brief && !jobs.is_empty()).then_some(logs),
            pointer,
            request.whole_answer.then(|| wording::WHOLE_ANSWER.to_owned()),
        ];
        let parts = fitted.parts.into_iter().chain(closing.map(Telling::from));
        Notice {
            telling: Telling::from(wording::PREAMBLE.to_owned()).then(Telling::join(parts, "\n\n")),
            endings: request
                .endings
                .iter()
                .take_while(|&&id| Some(id) != first_untold.map(Job::id))
                .map(cause_of)
                .collect(),
            waits: items[..waits_told]
                .iter()
                .zip(&request.waits)
                .map(|(item, wait)| self.wait_summary(&item.header, wait))
                .collect(),
            matches: matches[..matches_told].iter().map(|found| found.for_person.clone()).collect(),
            stalls: items[waits_told..][..stalls_told].iter().map(|stall| stall.brief.clone()).collect(),
        }
    }

    /// For the person, with the line that matched.
    fn wait_summary(&self, header: &str, wait: &FinishedWait) -> String {
        let line = || {
            let Met::Line(number) = wait.met.clone()? else { return None };
            Some(output::range(&self.table.get(wait.job?).ok()?.job.log().ok()?, number, 1, 300).plain())
        };
        line().map_or(header.into(), |line| format!("{}: {}", header.trim_end_matches('.'), line.trim()))
    }

    fn stall_item<'a>(&self, id: JobId, stall: Stall, call: &'a Call) -> Item<'a> {
        let job = self.table.get(id).ok().map(|entry| entry.job);
        let (header, brief) = job
            .as_ref()
            .map(|job| wording::stall_headers(job, stall, &self.config().settings, call.tools()))
            .unwrap_or_default();
        let output =
            move |budget| job.as_ref().and_then(|job| stall_output(job, stall, call, budget)).unwrap_or_default();
        Item { header, brief, needs_little: matches!(stall, Stall::Prompt | Stall::Silent), output: Box::new(output) }
    }

    fn wait_item<'a>(&self, wait: &'a FinishedWait, call: &'a Call) -> Item<'a> {
        let job = wait.job.and_then(|id| self.table.get(id).ok()).map(|entry| entry.job);
        Item {
            header: wording::wait_over(wait, job.as_ref(), wording::headline),
            brief: wording::wait_over(wait, job.as_ref(), wording::brief_headline),
            needs_little: wait.met.is_none(),
            output: Box::new(move |budget| {
                job.as_ref().map(|job| wait_output(job, wait.met.as_ref(), call, budget)).unwrap_or_default()
            }),
        }
    }
}

fn stall_output(job: &Job, stall: Stall, call: &Call, budget: usize) -> Option<Telling> {
    let log = call.log_of(job).ok()?;
    let (body, verdict) = match stall {
        Stall::Prompt | Stall::Silent => (NoticeBody::Tail { lines: STALL_LINES, cleaned_copy: false }, Verdict::Fine),
        Stall::Finished => {
            (NoticeBody::Digest, if output::shows_failure(&log) { Verdict::Failed } else { Verdict::Fine })
        }
        Stall::Crashed | Stall::Raised => (NoticeBody::Digest, Verdict::Died),
    };
    let (text, spans) = endings::unseen_lines(&log, &call.shown(job), body, verdict, budget.min(endings::DIGEST_BYTES));
    let held = wording::held_back(job).filter(|_| stall == Stall::Silent);
    Some(Telling::new(text, [Receipt::for_lines(job, spans).up_to(job, &log)]).then(held))
}

fn write_cleaned_copy(job: &Job) -> Result<()> {
    let log = job.log()?;
    Ok(files::replace(&job.folder.cleaned_log_path(), |file| {
        let mut file = BufWriter::new(file);
        output::rows_from(&log, 1, u64::MAX, output::LINE_BYTES)
            .try_for_each(|row| writeln!(file, "{}", row.text()))?;
        file.flush()
    })?)
}
