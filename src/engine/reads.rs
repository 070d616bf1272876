//! Everything that shows a job or its output. Showing something marks it as shown.

use std::io::{BufWriter, Write};

use anyhow::Result;
use serde_json::json;

use super::protocol::{Logs, Notice, NoticeRequest, Reply, View, ViewRequest, Vocabulary};
use super::report::JobReport;
use super::{Engine, wording};
use crate::config::NoticeBody;
use crate::job::{JobId, Status};
use crate::log::Log;
use crate::output::{self, Excerpt, Keep, Pattern, count_of};
use crate::route::{Caller, Reason};
use crate::store::Job;
use crate::sys::files;

/// With its header and hints, a read stays under 50 KB.
const READ_BYTES: usize = 49_000;
const DEFAULT_LINES: u64 = 200;
const DEFAULT_MATCHES: u64 = 100;
const MAX_MATCHES: u64 = 5000;
const MAX_CONTEXT: u64 = 100;
const HANDOFF_LINES: u64 = 40;
const HANDOFF_BYTES: usize = 8 << 10;
const CLIPBOARD_BYTES: usize = 1 << 20;
/// A list of more jobs names only the newest.
const LISTED_BYTES: usize = 16 << 10;

impl Engine {
    /// The model has been shown these lines, and is up to date with the log.
    pub(super) fn catch_up(&self, id: JobId, log: &Log, spans: impl IntoIterator<Item = (u64, u64)>) {
        self.table.mark(id, |marks| {
            marks.show(spans);
            marks.shown_to = log.end();
        });
    }

    pub(super) fn handoff_reply(&self, job: &Job, reason: Reason, caller: Caller, tools: &Vocabulary) -> Reply {
        // A job that was started as one has not been waited for, so it has no output or port to speak of.
        let waited = job.runtime_ms() > 0 && reason != Reason::Requested;
        let report = if waited { JobReport::of_one(job) } else { JobReport::of(job, None) };
        let log = job.log().ok().filter(|_| waited);
        let excerpt = log.as_ref().map(|log| output::tail(log, 1, HANDOFF_LINES, HANDOFF_BYTES)).unwrap_or_default();
        log.iter().for_each(|log| self.catch_up(job.id(), log, excerpt.span()));
        let policy = job.record.spec.policy.unwrap_or(self.config().settings.policy);
        let outlook = wording::outlook(job, &report, policy, caller, tools);
        let (text, summary) = wording::handoff(job, &report, reason, &excerpt, outlook, tools);
        let data = json!({
            "job_id": job.id(), "running": true, "pid": report.pid, "log_path": report.log_path,
            "output": excerpt.plain(), "urls": report.urls,
        });
        Reply { text, data, summary, told: Vec::new() }
    }

    /// The keys of those of these jobs that have ended, which count as seen from now on.
    pub(super) fn tell<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) -> Vec<String> {
        let ended = jobs.into_iter().filter(|job| job.ending.is_some());
        let see = |job: &Job| {
            if !job.marks.seen {
                self.table.mark(job.id(), |marks| marks.seen = true);
            }
            job.record.key()
        };
        ended.map(see).collect()
    }

    pub(super) fn status(&self, id: Option<&str>, tools: &Vocabulary) -> Result<Reply> {
        if let Some(id) = id {
            let job = self.table.resolve(id)?.job;
            let report = JobReport::of_one(&job);
            // This result takes the place of the notice, so it carries what that would.
            let digest = (job.ending.is_some() && !job.marks.told)
                .then(|| wording::ending_output(&job, NoticeBody::Digest, wording::DIGEST_BYTES));
            let text = [wording::status(&job, &report, tools)].into_iter().chain(digest).collect::<Vec<_>>().join("\n");
            return Ok(Reply {
                text,
                data: json!({ "jobs": [report] }),
                summary: wording::headline(&job),
                told: self.tell([&job]),
            });
        }
        let entries = self.table.select(|entry| entry.in_session || !entry.job.is_over());
        let reports = JobReport::of_all(entries.iter().map(|entry| &entry.job));
        let (mut lines, mut spent) = (Vec::new(), 0);
        for (entry, report) in entries.iter().zip(&reports) {
            let line = wording::list_line(&entry.job, report, entry.in_session);
            spent += line.len();
            if spent > LISTED_BYTES {
                break;
            }
            lines.push(line);
        }
        // This result takes the place of their notices, so new failures come with their causes.
        let is_news = |job: &Job| job.status() == Status::Failed && !job.marks.told && !job.marks.seen;
        let share = LISTED_BYTES / entries.iter().filter(|entry| is_news(&entry.job)).count().max(1);
        if share >= wording::MIN_OUTPUT_BYTES {
            for (line, entry) in lines.iter_mut().zip(&entries).filter(|(_, entry)| is_news(&entry.job)) {
                *line += &format!("\n{}", wording::ending_output(&entry.job, NoticeBody::Digest, share));
            }
        }
        let told = self.tell(entries.iter().take(lines.len()).map(|entry| &entry.job));
        let running = entries.iter().filter(|entry| entry.job.ending.is_none()).count();
        let summary = format!("{}, {running} running", count_of(entries.len() as u64, "job"));
        match entries.len() - lines.len() {
            _ if entries.is_empty() => lines.push("There are no jobs.".into()),
            0 => {}
            older => lines.push(format!("[{older} older jobs are not listed; ask for one by its id.]")),
        }
        lines.extend(entries.first().map(|_| format!("Logs: {}", self.store.log_path_pattern())));
        Ok(Reply { text: lines.join("\n"), data: json!({ "jobs": reports }), summary, told })
    }

    pub(super) fn logs(&self, request: &Logs) -> Result<Reply> {
        let job = self.table.resolve(&request.job)?.job;
        let log = job.log()?;
        let budget = request.max_bytes.map_or(READ_BYTES, |bytes| (bytes as usize).clamp(100, READ_BYTES));
        let mut data = json!({ "job_id": job.id(), "status": job.status(), "lines": log.lines() });
        let (summary, body, hint) = if let Some(source) = &request.grep {
            let most = |asked: u64| asked.min(MAX_MATCHES) as usize;
            let keep = request
                .tail
                .map_or(Keep::First(most(request.limit.unwrap_or(DEFAULT_MATCHES))), |tail| Keep::Last(most(tail)));
            let context = request.context.unwrap_or(0).min(MAX_CONTEXT);
            let found =
                output::search(&log, request.offset.unwrap_or(1), &Pattern::new(source)?, keep, context, budget);
            data["matches"] = json!(found.count);
            let (summary, hint) = wording::matches(&found, keep, &log);
            (summary, found.text, hint)
        } else {
            let is_new = (request.tail, request.offset, request.limit) == (None, None, None);
            let (wanted_from, excerpt) = read_lines(&log, request, log.first_line_after(job.marks.read_to), budget);
            self.table.mark(job.id(), |marks| {
                marks.show(excerpt.span());
                if is_new || excerpt.span().is_some_and(|(_, last)| last >= log.lines()) {
                    (marks.read_to, marks.shown_to) = (log.end(), log.end());
                }
            });
            let (summary, hint) = wording::lines(&job, &excerpt, wanted_from, is_new, &log);
            (summary, excerpt.numbered(), hint)
        };
        let summary = format!("{} · {summary}", wording::state(&job));
        let parts = [Some(format!("[{summary}]")), Some(body.clone()), hint, wording::log_failure(&job)];
        let text = parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
        data["output"] = json!(body);
        Ok(Reply { text, data, summary, told: self.tell([&job]) })
    }

    pub(super) fn notice(&self, request: &NoticeRequest) -> Notice {
        let (jobs, body) = (self.table.jobs(&request.endings), self.config().settings.profile.notice_body());
        if let NoticeBody::Tail { cleaned_copy: true, .. } = body {
            // Without the copy, the notice names the raw log.
            jobs.iter().for_each(|job| drop(write_cleaned_copy(job)));
        }
        let waits: Vec<_> = request.waits.iter().map(|wait| self.describe_wait(wait)).collect();
        let (text, endings) = wording::notice(&jobs, &waits, body, request.whole_answer, &self.store);
        let endings = jobs.get(endings).and_then(|next| request.endings.iter().position(|&id| id == next.id()));
        Notice {
            text,
            endings: endings.unwrap_or(request.endings.len()),
            waits: waits.into_iter().map(|wait| wait.headline).collect(),
        }
    }

    pub(super) fn view(&self, request: &ViewRequest) -> Result<View> {
        let log = self.table.get(request.job)?.job.log()?;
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
        if numbered {
            return Ok(format!(
                "{}\n{}",
                wording::headline(&job),
                output::tail(&log, 1, HANDOFF_LINES, HANDOFF_BYTES).numbered()
            ));
        }
        let excerpt = output::tail(&log, 1, u64::MAX, CLIPBOARD_BYTES);
        Ok(wording::with_omission(&excerpt))
    }
}

/// The lines, and the first that was asked for.
fn read_lines(log: &Log, request: &Logs, first_new: u64, budget: usize) -> (u64, Excerpt) {
    match (request.offset, request.tail, request.limit) {
        (None, Some(tail), _) => ((log.lines() + 1).saturating_sub(tail).max(1), output::tail(log, 1, tail, budget)),
        (None, None, None) => (first_new, output::tail(log, first_new, DEFAULT_LINES, budget)),
        (offset, _, limit) => {
            let first = offset.unwrap_or(1).max(1);
            (first, output::range(log, first, limit.unwrap_or(DEFAULT_LINES), budget))
        }
    }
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
