//! What the model's tools show of a job and its output.

use anyhow::{Result, ensure};

use crate::config::NoticeBody;
use crate::engine::jobs::{Asker, Entry, Jobs};
use crate::engine::messages::budget::{self, Item};
use crate::engine::messages::endings::{self, DIGEST_BYTES};
use crate::engine::messages::{split_at_screen, where_logs_are, wording};
use crate::engine::monitor::{Observed, prompt_name};
use crate::engine::protocol::redacted::{RedactedExcerpt, RedactedLog, count_of, text};
use crate::engine::protocol::results::{JobList, JobReport, Output};
use crate::engine::protocol::{Call, Logs, Receipt, Redacted, Reply, Telling};
use crate::job::{Policy, Status};
use crate::output::{Keep, LastWords, Pattern};
use crate::store::Job;

/// With its header and hints, a read stays under 50 KB.
const READ_BYTES: usize = 49_000;
const DEFAULT_LINES: u64 = 200;
const DEFAULT_MATCHES: u64 = 100;
const MAX_MATCHES: u64 = 5000;
const MAX_CONTEXT: u64 = 100;
/// A list of more jobs names only the newest.
const LIST_BYTES: usize = 16 << 10;

fn current(jobs: &Jobs, asked: &str, call: &Call) -> Result<Entry> {
    jobs.current(jobs.lookup(asked, Asker::READER)?.job.id(), None, call)
}

pub fn status(jobs: &Jobs, asked: &str, call: &Call) -> Result<Reply> {
    let entry = current(jobs, asked, call)?;
    let (whose, job) = (jobs.table.viewer.foreign(&entry).map(wording::not_yours), entry.job);
    let report = JobReport::of(&job, call);
    let prompt = call.log_of(&job).ok().filter(|_| report.unfinished_line.is_some());
    let receipt = prompt.map(|log| Receipt::for_lines(&job, []).with_incident(Some(prompt_name(&LastWords::of(&log)))));
    let stated =
        Telling::new(wording::status(&job, &report, call), receipt).then(whose).then(known_log_failure(&job, call));
    let is_news = endings::is_news(&job, call) || report.unfinished_line.is_some();
    let telling = endings::complete(stated, &job, call, endings::full_room(&job, call));
    Ok(Reply::new(telling, JobList { jobs: vec![report] }, wording::headline(&job, call)).news_if(is_news))
}

pub fn list(jobs: &Jobs, call: &Call) -> Reply {
    jobs.discover();
    let is_listed =
        |entry: &Entry| entry.in_session || !entry.job.is_over() || jobs.table.viewer.foreign(entry).is_some();
    let entries = jobs.all_current(|entry| is_listed(entry) && !entry.job.record.spec.hidden, call);
    let reports: Vec<JobReport> = entries.iter().map(|entry| JobReport::of(&entry.job, call)).collect();
    let items: Vec<Item> =
        entries.iter().zip(&reports).map(|(entry, report)| list_item(jobs, entry, report, call)).collect();
    let parts = budget::fit(&items, LIST_BYTES).parts;
    let logs = where_logs_are(&jobs.store, entries.iter().map(|entry| &*entry.job), call);
    let closing = wording::list_closing(parts.len(), entries.len(), logs);
    let running = entries.iter().filter(|entry| entry.job.ending.is_none()).count();
    let summary = text!("{}, {} running", count_of(entries.len() as u64, "job"), running);
    Reply::new(Telling::join(parts, "\n").then(closing), JobList { jobs: reports }, summary)
        .news_if(entries.iter().any(|entry| entry.in_session && endings::is_news(&entry.job, call)))
}

fn list_item<'a>(jobs: &Jobs, entry: &'a Entry, report: &JobReport, call: &'a Call) -> Item<'a> {
    let (job, foreign) = (&entry.job, jobs.table.viewer.foreign(entry));
    let line = wording::list_line(job, report, foreign.or((!entry.in_session).then_some("another session")), call);
    let is_muted = job.status() == Status::Completed && jobs.policy_of(job) == Policy::Silent;
    let may_show_output = call.may_show_output() && !call.leaves_out_output_of(job);
    let has_output = endings::is_news(job, call) && !is_muted && entry.in_session && may_show_output;
    let output = move |budget| match has_output {
        true => {
            endings::with_matches(endings::output(job, call, NoticeBody::Digest, budget, &call.shown(job)), job, call)
        }
        false => endings::complete(Telling::default(), job, call, 0),
    };
    Item {
        header: line.clone().into(),
        brief: line.into(),
        needs_little: !has_output || job.status() == Status::Completed,
        output: Box::new(output),
    }
}

/// What a search or a read of lines has found.
struct Finding {
    summary: Redacted,
    body: Redacted,
    hint: Option<Redacted>,
    receipt: Receipt,
    /// Only a search counts them.
    matches: Option<u64>,
}

/// One call's read of a job's log.
struct Read<'a> {
    job: &'a Observed,
    log: RedactedLog,
    request: &'a Logs,
    call: &'a Call,
    budget: usize,
    /// The hooks have hidden lines while the job ran, and may leave them now that it has failed.
    may_show_more: bool,
}

pub fn logs(jobs: &Jobs, request: &Logs, call: &Call) -> Result<Reply> {
    let job = current(jobs, &request.job, call)?.job;
    ensure!(!call.is_outside_shell(&job), wording::outside_shell(&job, call));
    let may_show_more = call.may_show_more_now(&job);
    let log = call.log_around(&job, request.offset.unwrap_or(u64::MAX))?;
    let is_news = endings::is_news(&job, call) && request.by_script != Some(true);
    let room = request.max_bytes.map_or(READ_BYTES, |bytes| (bytes as usize).clamp(100, READ_BYTES));
    let budget = room.min(READ_BYTES - if is_news { DIGEST_BYTES } else { 0 });
    let read = Read { job: &job, log, request, call, budget, may_show_more };
    let Finding { summary, body, hint, receipt, matches } = match &request.grep {
        Some(source) => read.search(&Pattern::new(source)?),
        None => read.lines(jobs),
    };
    let summary = text!("{} · {}", wording::named_state(&job, call), summary);
    let stated = Telling::from(text!("[{}]", summary)).then(Telling::new(body.clone(), [receipt])).then(hint);
    let room = if is_news { room.saturating_sub(body.len()) } else { 0 };
    let telling = endings::complete(stated.then(known_log_failure(&job, call)), &job, call, room);
    let data = Output { job_id: job.id(), status: job.status(), lines: read.log.lines(), output: body, matches };
    Ok(Reply::new(telling, data, summary).news_if(is_news))
}

impl Read<'_> {
    fn search(&self, pattern: &Pattern) -> Finding {
        let Self { job, log, request, call, .. } = self;
        let most = |asked: u64| asked.min(MAX_MATCHES) as usize;
        let keep = match request.tail {
            Some(tail) => Keep::Last(most(tail)),
            None => Keep::First(most(request.limit.unwrap_or(DEFAULT_MATCHES))),
        };
        let first = request.offset.unwrap_or(1);
        let context = request.context.unwrap_or(0).min(MAX_CONTEXT);
        let (body, found) = log.search(first, pattern, keep, context, self.budget);
        let (summary, hint) = wording::matches(&found, keep, log);
        let hint = hint.or_else(|| if call.gets_only_result(job) { wording::why_silent(job, 0, call) } else { None });
        let hint = hint.or_else(|| wording::other_parts(log, first..=log.lines()));
        let may_miss_some = self.may_show_more || (found.count == 0 && call.asks_redactors()) || log.hooks_drop_lines();
        let hint = hint.or(may_miss_some.then(|| wording::UNSEARCHED.into()));
        let receipt = Receipt::for_whole_lines(job, log, found.shown.iter().map(|&line| (line, line)));
        Finding { summary, body, hint, receipt, matches: Some(found.count) }
    }

    fn lines(&self, jobs: &Jobs) -> Finding {
        let Self { job, log, request, call, .. } = self;
        let is_new = (request.tail, request.offset, request.limit) == (None, None, None);
        let (wanted_from, excerpt) = read_lines(log, request, self.first_unread_line(), self.budget);
        let (excerpt, screen) = if is_new { split_at_screen(job, log, excerpt, call) } else { (excerpt, None) };
        let last_shown = excerpt.span().map(|(_, last)| last);
        let mut receipt = Receipt::for_lines(job, excerpt.span());
        if is_new || last_shown.is_some_and(|last| last >= log.lines()) {
            receipt = receipt.up_to(job, log);
            receipt.shown.read_to = log.end();
            if request.by_script == Some(true) && !call.is_cancelled() {
                jobs.table.mark(job.id(), |marks| marks.script_read_to = log.end());
            }
        }
        if let Some(screen) = screen {
            let body = Redacted::join([excerpt.numbered(), screen], "\n");
            return Finding { summary: "full screen".into(), body, hint: None, receipt, matches: None };
        }
        let (summary, hint) = wording::lines(job, &excerpt, wanted_from, is_new, log, call);
        let hint = hint.or_else(|| wording::other_parts(log, wanted_from..=log.lines()));
        let hint = hint.or((is_new && self.may_show_more && wanted_from > 1).then(|| wording::HIDDEN_EARLIER.into()));
        let hidden = self.note_on_hidden_lines(wanted_from, last_shown);
        let hint = Redacted::join([hint, hidden], "\n").non_empty();
        Finding { summary, body: excerpt.numbered(), hint, receipt, matches: None }
    }

    fn note_on_hidden_lines(&self, wanted_from: u64, last_shown: Option<u64>) -> Option<Redacted> {
        // An ending that is news has its own note, and a screen's rows are hidden only because they overlap.
        if endings::is_news(self.job, self.call) || self.job.monitor.printed.is_full_screen {
            return None;
        }
        let reads_to_end = self.request.offset.is_none() && self.request.limit.is_none();
        let last_wanted = if reads_to_end { self.log.lines() } else { last_shown? };
        wording::hidden_among(&self.log, wanted_from..=last_wanted)
    }

    fn first_unread_line(&self) -> u64 {
        let shown = self.call.shown(self.job);
        if self.request.by_script == Some(true) {
            return self.log.first_line_after(shown.read_to.max(self.job.marks.script_read_to));
        }
        // A start or a notice may have shown the next lines already.
        let mut unread = self.log.first_line_after(shown.read_to)..;
        unread.find(|&line| !shown.has_whole(&self.log, line)).unwrap_or(1)
    }
}

/// An ending that is news brings its own.
fn known_log_failure(job: &Job, call: &Call) -> Option<Redacted> {
    wording::log_failure(job, call).filter(|_| !endings::is_news(job, call))
}

/// The lines, and the first that was asked for.
fn read_lines(log: &RedactedLog, request: &Logs, first_new: u64, budget: usize) -> (u64, RedactedExcerpt) {
    match (request.offset, request.tail, request.limit) {
        (None, Some(tail), _) => ((log.lines() + 1).saturating_sub(tail).max(1), log.tail(1, tail, budget)),
        (None, None, None) if request.max_bytes.is_some() => (first_new, log.tail(first_new, DEFAULT_LINES, budget)),
        (None, None, None) => (first_new, log.latest(first_new, DEFAULT_LINES, budget)),
        (offset, _, limit) => {
            let first = offset.unwrap_or(1).max(1);
            (first, log.range(first, limit.unwrap_or(DEFAULT_LINES), budget))
        }
    }
}
