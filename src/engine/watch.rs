//! Waiting on a job's ports and output, and typing into it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Engine;
use super::calls::Call;
use super::protocol::{Checked, FinishedWait, Met, Reply, Vocabulary, Watch, Watched};
use super::report::{JobReport, urls};
use super::wording::{self, WaitReport};
use crate::config::NoticeBody;
use crate::control::wire::{Order, Report};
use crate::control::{Link, Received};
use crate::job::JobId;
use crate::log::Position;
use crate::output::{self, Pattern, Verdict};
use crate::store::Job;
use crate::sys::Family;

/// How long a port must stay open to show that a job is a server.
const STEADY: Duration = Duration::from_secs(2);
/// Bounds how often a chatty job has its log searched.
const SEARCH_PAUSE: Duration = Duration::from_millis(30);
/// A reply to typed text is over after this much quiet. It gets longer to begin, and has a limit.
const REPLY_QUIET: Duration = Duration::from_millis(400);
const REPLY_BEGINS_WITHIN: Duration = Duration::from_secs(2);
const REPLY_LIMIT: Duration = Duration::from_secs(5);
const MAX_INPUT_BYTES: usize = 64 << 10;

/// Ports can't be watched, so they are probed, less and less often.
pub struct PortProbe {
    family: Family,
    due: Instant,
    pause: Duration,
    slowest: Duration,
    listening_since: Option<Instant>,
}

impl PortProbe {
    pub fn new(family: Family, first_after: Duration, slowest: Duration) -> Self {
        Self {
            family,
            due: Instant::now() + first_after,
            pause: Duration::from_millis(60),
            slowest,
            listening_since: None,
        }
    }

    fn of(job: &Job) -> Self {
        let family = Family::under(job.record.keeper.pid, job.record.shell.pid, job.record.stream.clone());
        Self::new(family, Duration::ZERO, Duration::from_secs(1))
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// The URLs, and for how long there has been one at every look.
    pub fn look(&mut self) -> Option<(Vec<String>, Duration)> {
        let addresses = self.family.count(&self.family.table()).listening();
        let now = Instant::now();
        self.pause = self.pause.mul_f32(1.2).min(self.slowest);
        self.due = now + self.pause;
        self.listening_since = self.listening_since.or(Some(now)).filter(|_| !addresses.is_empty());
        self.listening_since.map(|since| (urls(&addresses), now - since))
    }
}

enum Condition {
    Ready {
        probe: PortProbe,
        for_at_least: Duration,
    },
    /// `searched_to` starts at the end of what the model has been shown.
    Output {
        pattern: Pattern,
        searched_to: Position,
    },
}

impl Condition {
    fn of(watch: &Watch, job: &Job) -> Result<Option<Self>> {
        Ok(match watch.until.as_deref() {
            None | Some("") => None,
            Some("ready") => {
                let for_at_least = if watch.steady == Some(true) { STEADY } else { Duration::ZERO };
                Some(Self::Ready { probe: PortProbe::of(job), for_at_least })
            }
            Some(source) => Some(Self::Output { pattern: Pattern::new(source)?, searched_to: job.marks.shown_to }),
        })
    }

    fn test(&mut self, job: &Job) -> Option<Met> {
        match self {
            Self::Ready { probe, for_at_least } => {
                probe.look().filter(|(_, held)| held >= for_at_least).map(|(urls, _)| Met::Urls(urls))
            }
            Self::Output { pattern, searched_to } => {
                let log = job.log().ok()?;
                output::first_match_after(&log, std::mem::replace(searched_to, log.end()), pattern).map(Met::Line)
            }
        }
    }

    /// The last match before the lines that `test` searches.
    fn earlier_match(&self, job: &Job) -> Option<u64> {
        let Self::Output { pattern, .. } = self else { return None };
        let log = job.log().ok()?;
        output::last_match(&log, log.first_line_after(job.marks.shown_to), pattern)
    }
}

impl Engine {
    pub(super) fn check(&self, watch: &Watch) -> Result<Checked> {
        let job = self.table.resolve(&watch.job)?.job;
        let mut condition = Condition::of(watch, &job)?;
        let mut checked = Checked { job: job.id(), key: job.record.key(), reply: None, stale: None };
        let reply = |job: &Job, summary: String, text: String| {
            let data = json!({ "waiting": false, "job": JobReport::of_one(job) });
            Some(Reply { text, data, summary, told: self.tell([job]) })
        };
        if job.ending.is_some() {
            let output = wording::ending_output(&job, NoticeBody::Digest, wording::DIGEST_BYTES);
            let mut text =
                format!("Nothing to wait for: {}\n{output}", wording::ending_header(&job, NoticeBody::Digest));
            if condition.is_some() && !job.is_over() {
                text += &format!("\n{}", wording::unwatched_leftovers(&JobReport::of_one(&job).urls));
            }
            checked.reply = reply(&job, wording::headline(&job), text);
            return Ok(checked);
        }
        let Some(condition) = &mut condition else { return Ok(checked) };
        // An earlier match that was left out counts, unless a later one was shown: a watcher's old builds are no news.
        let met = condition.test(&job).or_else(|| {
            let line = condition.earlier_match(&job)?;
            checked.stale = Some(line).filter(|&line| job.marks.has_shown(line));
            checked.stale.is_none().then_some(Met::Line(line))
        });
        if met.is_some() {
            let wait =
                FinishedWait { seconds: 0.0, reason: None, job: Some(job.id()), until: watch.until.clone(), met };
            let WaitReport { headline, output } = self.describe_wait(&wait);
            checked.reply = reply(&job, headline.clone(), format!("{headline}\n{output}").trim_end().to_owned());
        }
        Ok(checked)
    }

    pub(super) fn watch(&self, watch: &Watch, call: &Call) -> Result<Option<Watched>> {
        let job = self.table.resolve(&watch.job)?.job;
        let (Some(mut condition), Ok(mut link)) = (Condition::of(watch, &job)?, Link::connect(&job.folder)) else {
            return Ok(None);
        };
        call.relay_to(link.remote());
        let mut already = true;
        loop {
            if let Some(met) = condition.test(&job) {
                return Ok(Some(Watched { met, already }));
            }
            already = false;
            let deadline = match &condition {
                Condition::Ready { probe, .. } => Some(probe.due()),
                Condition::Output { searched_to, .. } => {
                    std::thread::sleep(SEARCH_PAUSE);
                    link.remote().send(&Order::AwaitOutput(searched_to.offset));
                    None
                }
            };
            if matches!(link.receive_by(deadline), Received::Closed | Received::Report(Report::Ended(_))) {
                return Ok(None);
            }
        }
    }

    /// What the model is told of a wait that is over, with the output that it has not seen.
    pub(super) fn describe_wait(&self, wait: &FinishedWait) -> WaitReport {
        let job = wait.job.and_then(|id| self.table.get(id).ok()).map(|entry| entry.job);
        let mut lines = Vec::new();
        if let Some((job, log)) = job.as_ref().and_then(|job| Some((job, job.log().ok()?))) {
            let mut first = log.first_line_after(job.marks.shown_to);
            let matched = if let Some(Met::Line(number)) = wait.met { Some(number) } else { None };
            first = first.min(matched.unwrap_or(first));
            // What a watcher printed may well be a failure, though it has no exit code to say so.
            let verdict = if matched.is_some() { Verdict::Failed } else { Verdict::Fine };
            let digest = output::digest(&log, first, verdict, wording::DIGEST_BYTES - 700);
            let is_shown = |number: &u64| digest.spans.iter().any(|&(first, _)| first == *number);
            lines.extend(
                matched.filter(|number| !is_shown(number)).map(|number| output::range(&log, number, 1, 600).numbered()),
            );
            lines.push(digest.text);
            // After a mere time-out, a later watch should still find what this digest left out.
            if wait.met.is_some() {
                self.catch_up(job.id(), &log, digest.spans.into_iter().chain(matched.map(|line| (line, line))));
            }
        }
        WaitReport { headline: wording::wait_over(wait, job.as_ref()), output: lines.join("\n") }
    }

    /// Whether more output came. False once none can.
    pub(super) fn await_output(&self, id: JobId, past: u64, call: &Call) -> Result<bool> {
        let job = self.table.get(id)?.job;
        if let Ok(mut link) = Link::connect(&job.folder) {
            call.relay_to(link.remote());
            link.remote().send(&Order::AwaitOutput(past));
            if std::iter::from_fn(|| link.receive()).any(|report| matches!(report, Report::Grew)) {
                return Ok(true);
            }
        }
        Ok(job.log().is_ok_and(|log| log.end().offset > past))
    }

    pub(super) fn input(&self, id: &str, text: &str, call: &Call, tools: &Vocabulary) -> Result<Reply> {
        let job = self.table.resolve(id)?.job;
        let id = job.id();
        ensure!(job.ending.is_none(), "{id} has ended, so nothing was typed.");
        ensure!(job.record.spec.tty, wording::no_terminal(id, tools));
        ensure!(text.len() <= MAX_INPUT_BYTES, "The text has {} bytes; the limit is {MAX_INPUT_BYTES}.", text.len());
        let before = job.log()?.end();
        let mut link = Link::connect(&job.folder).with_context(|| wording::unreachable(&job))?;
        call.relay_to(link.remote());
        // The Enter key sends a carriage return, and programs in raw mode expect no other.
        link.remote().send(&Order::Type(text.replace("\r\n", "\r").replace('\n', "\r")));

        let (began, mut seen) = (Instant::now(), before.offset);
        let mut quiet_at = began + REPLY_BEGINS_WITHIN;
        loop {
            link.remote().send(&Order::AwaitOutput(seen));
            match link.receive_by(Some(quiet_at.min(began + REPLY_LIMIT))) {
                Received::Report(Report::Grew) if began.elapsed() < REPLY_LIMIT => {
                    std::thread::sleep(SEARCH_PAUSE);
                    (seen, quiet_at) = (job.log()?.end().offset, Instant::now() + REPLY_QUIET);
                }
                Received::Report(Report::Ended(ending)) => {
                    break self.table.update(id, |entry| entry.job.ending = Some(ending));
                }
                _ => break,
            }
        }
        let job = self.table.get(id)?.job;
        let log = job.log()?;
        let excerpt = output::tail(&log, log.first_line_after(before), 100, 8 << 10);
        self.catch_up(id, &log, excerpt.span());
        let summary = wording::state(&job);
        let text = format!(
            "[{summary}]\n{}",
            if excerpt.0.is_empty() { "It printed nothing in reply.".into() } else { excerpt.numbered() }
        );
        let data = json!({ "job_id": id, "status": job.status(), "lines": log.lines(), "output": excerpt.numbered() });
        Ok(Reply { text, data, summary, told: self.tell([&job]) })
    }
}
