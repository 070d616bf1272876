//! Waiting on a job's ports and output.

use std::io::ErrorKind;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::calls::Call;
use super::endings::{self, DIGEST_BYTES};
use super::probe::{Probe, STEADY};
use super::protocol::{Checked, FinishedWait, Met, Reply, Watch, Watched};
use super::report::{JobReport, Waiting};
use super::telling::{Receipt, Telling};
use super::{Engine, Fault, wording};
use crate::config::NoticeBody;
use crate::control::wire::{Order, Report};
use crate::control::{Link, Received};
use crate::log::Position;
use crate::output::{self, Pattern, Verdict};
use crate::store::Job;

/// Bounds how often a chatty job has its log searched.
const SEARCH_PAUSE: Duration = Duration::from_millis(30);
const MATCH_BYTES: usize = 600;

enum Condition {
    Ready {
        probe: Probe,
        for_at_least: Duration,
    },
    /// `searched_to` starts at the end of what the model has been shown.
    Output {
        pattern: Pattern,
        searched_to: Position,
        skips_shown: bool,
    },
}

impl Condition {
    fn of(watch: &Watch, job: &Job, call: &Call) -> Result<Option<Self>> {
        let is_own = watch.own == Some(true);
        Ok(match if is_own { &job.record.spec.watch } else { &watch.until }.as_deref() {
            None | Some("") => None,
            Some("ready") if !is_own => {
                let for_at_least = if watch.steady == Some(true) { STEADY } else { Duration::ZERO };
                Some(Self::Ready { probe: Probe::of(job, Duration::from_secs(1)), for_at_least })
            }
            Some(source) => {
                let searched_to = call.known(job).shown_to;
                Some(Self::Output { pattern: Pattern::new(source)?, searched_to, skips_shown: is_own })
            }
        })
    }

    fn test(&mut self, job: &Job, call: &Call) -> Option<Met> {
        match self {
            Self::Ready { probe, for_at_least } => {
                probe.look().filter(|(_, held)| held >= for_at_least).map(|(urls, _)| Met::Urls(urls))
            }
            Self::Output { pattern, searched_to, skips_shown } => {
                let (log, shown) = (call.log_of(job).ok()?, call.shown(job));
                let mut line = output::first_match_after(&log, std::mem::replace(searched_to, log.end()), pattern)?;
                while *skips_shown && shown.has_whole(&log, line) {
                    line = output::first_match(&log, line + 1, pattern)?;
                }
                Some(Met::Line(line))
            }
        }
    }

    /// The last match before the lines that `test` searches.
    fn earlier_match(&self, job: &Job, call: &Call) -> Option<u64> {
        let Self::Output { pattern, .. } = self else { return None };
        let log = call.log_of(job).ok()?;
        output::last_match(&log, log.first_line_after(call.known(job).shown_to), pattern)
    }
}

impl Engine {
    pub(super) fn check(&self, watch: &Watch, call: &Call) -> Result<Checked> {
        let entry = self.resolve(&watch.job)?;
        let job = &entry.job;
        let mut condition = Condition::of(watch, job, call)?;
        let mut checked = Checked {
            job: job.id(),
            label: wording::id_and_name(job),
            key: job.record.key(),
            reply: None,
            stale: None,
        };
        let reply = |telling: Telling, summary: String| {
            let data = Waiting { waiting: false, seconds: None, job: Some(JobReport::of_one(job)) };
            Some(Reply::new(telling, json!(data), summary).news_if(true))
        };
        if job.ending.is_some() {
            let header = format!("Nothing to wait for: {}", wording::ending_header(job, NoticeBody::Digest));
            let leftovers = (condition.is_some() && !job.is_over())
                .then(|| wording::unwatched_leftovers(&JobReport::of_one(job).urls));
            let telling =
                Telling::from(header).then(endings::output(job, call, NoticeBody::Digest, endings::full_room(job)));
            checked.reply = reply(telling.then(leftovers), wording::headline(job));
            return Ok(checked);
        }
        ensure!(entry.keeper.is_some(), wording::unreachable(job));
        let Some(condition) = &mut condition else { return Ok(checked) };
        // An earlier match that was left out counts, unless a later one was shown: a watcher's old builds are no news.
        let met = condition.test(job, call).or_else(|| {
            let line = condition.earlier_match(job, call)?;
            checked.stale = Some(line).filter(|&line| call.known(job).has_shown(line));
            checked.stale.is_none().then_some(Met::Line(line))
        });
        if met.is_some() {
            let output = wait_output(job, met.as_ref(), call, DIGEST_BYTES);
            let wait =
                FinishedWait { seconds: 0.0, reason: None, job: Some(job.id()), until: watch.until.clone(), met };
            let headline = wording::wait_over(&wait, Some(job), wording::headline);
            checked.reply = reply(Telling::from(headline.clone()).then(output), headline);
        }
        Ok(checked)
    }

    pub(super) fn watch(&self, watch: &Watch, call: &Call) -> Result<Option<Watched>> {
        let job = self.resolve(&watch.job)?.job;
        let Some(mut condition) = Condition::of(watch, &job, call)? else { return Ok(None) };
        let mut link = match Link::connect(&job) {
            Ok(link) => link,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                return Ok(None);
            }
            Err(error) => return Err(Fault(format!("it cannot reach a keeper: {error}")).into()),
        };
        call.relay_to(link.remote());
        let mut already = true;
        loop {
            if let Some(met) = condition.test(&job, call) {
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
}

/// The output that the model has not seen, for a wait that is over. `met` is `None` if its time ran out.
pub fn wait_output(job: &Job, met: Option<&Met>, call: &Call, budget: usize) -> Telling {
    let Ok(log) = call.log_of(job) else { return Telling::default() };
    let matched = if let Some(&Met::Line(number)) = met { Some(number) } else { None };
    let shown = call.shown(job);
    let has = |line| shown.has_whole(&log, line);
    let first = log.first_line_after(shown.shown_to).min(matched.unwrap_or(u64::MAX));
    // What a watcher printed may well be a failure, though it has no exit code to say so.
    let verdict = if matched.is_some() { Verdict::Failed } else { Verdict::Fine };
    let line = matched
        .filter(|&number| !has(number))
        .map(|number| output::range(&log, number, 1, MATCH_BYTES.min(budget - 1)).numbered());
    let room = budget.min(DIGEST_BYTES).saturating_sub(line.as_ref().map_or(0, |line| line.len() + 1));
    let digest = output::digest(&log, first, verdict, room, has);
    let line = line.filter(|_| !digest.spans.iter().any(|&(first, _)| Some(first) == matched));
    let receipt = Receipt::for_lines(job, digest.spans.into_iter().chain(matched.map(|line| (line, line))));
    // After a mere time-out, a later watch should still find what this digest left out.
    Telling::from(line)
        .then(Telling::new(digest.text, [if met.is_some() { receipt.up_to(job, &log) } else { receipt }]))
        .then(wording::held_back(job).filter(|_| met.is_none()))
}
