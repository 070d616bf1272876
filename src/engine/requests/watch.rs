//! Waiting on a job's ports and output.

use anyhow::{Result, ensure};

use crate::config::NoticeBody;
use crate::engine::jobs::{Asker, Entry, Jobs};
use crate::engine::messages::endings::{self, DIGEST_BYTES};
use crate::engine::messages::wording;
use crate::engine::monitor::{Look, Observed, Outcome, Search};
use crate::engine::protocol::redacted::{text, urls_of};
use crate::engine::protocol::results::{JobReport, Waiting};
use crate::engine::protocol::{Call, Checked, FinishedWait, Met, Receipt, Reply, Telling, Watch, Watched};
use crate::job::Ready;
use crate::log::{Log, Position};
use crate::output::{self, Pattern, Verdict};
use crate::store::Shown;

const MATCH_BYTES: usize = 600;
/// A longer line may have been shown with a cut, so that a match in it is still news.
const UNCUT_BYTES: u64 = 120;

fn readiness(job: &Observed) -> Option<Met> {
    let is_ready = job.monitor.is_ready_as_server() && job.monitor.outcome() != Some(Outcome::Rebuilding);
    is_ready.then(|| Met::Urls(job.monitor.urls.clone()))
}

/// What the model has been shown is no news, nor is a build that its edit has outdated.
fn news_from(job: &Observed, shown: &Shown, log: &Log) -> Position {
    shown.shown_to.max(log.line_start(job.monitor.outdated_to() + 1))
}

fn has_uncut(shown: &Shown, log: &Log, line: u64) -> bool {
    let length = log.line_start(line + 1).offset.saturating_sub(log.line_start(line).offset);
    shown.has_whole(log, line) && length <= UNCUT_BYTES
}

/// A notice or a search may have shown a match beyond the place up to which the model has read.
fn first_new_match(log: &Log, first: u64, pattern: &Pattern, shown: &Shown) -> Option<u64> {
    let match_from = |line| output::first_match(log, line, pattern);
    std::iter::successors(match_from(first), |line| match_from(line + 1)).find(|&line| !has_uncut(shown, log, line))
}

pub fn check(jobs: &Jobs, watch: &Watch, call: &Call) -> Result<Checked> {
    let (id, until) = (jobs.lookup(&watch.job, Asker::READER)?.job.id(), watch.until.as_deref().unwrap_or_default());
    let Entry { job, keeper, .. } = &jobs.current(id, None, call)?;
    let (label, mut stale) = (wording::id_and_name(job, call), None);
    let pattern = (!["", "ready"].contains(&until)).then(|| Pattern::new(until)).transpose()?;
    let told = if job.ending.is_some() {
        let header = text!("Nothing to wait for: {}", wording::ending_header(job, NoticeBody::Digest, call));
        let output = endings::output(job, call, NoticeBody::Digest, endings::full_room(job, call), &call.shown(job));
        let leftovers =
            (!until.is_empty() && !job.is_over()).then(|| wording::unwatched_leftovers(&urls_of(&job.monitor)));
        Some((
            endings::with_matches(Telling::from(header).then(output), job, call).then(leftovers),
            wording::headline(job, call),
        ))
    } else {
        ensure!(keeper.is_some(), wording::unreachable(job));
        ensure!(pattern.is_none() || !call.is_outside_shell(job), wording::outside_shell(job, call));
        let spec = &job.record.spec;
        let shows_readiness = spec.only_builds || matches!(spec.ready(), Some(Ready::Pattern(_)));
        let is_blind = until == "ready" && spec.relayed && !shows_readiness;
        let cannot_be_watched = call.gets_only_result(job) && (is_blind || pattern.is_some());
        ensure!(
            !cannot_be_watched,
            wording::not_when_relayed("be watched for a port or a line. Try it with bash, or wait for its end")
        );
        ensure!(!is_blind, wording::not_when_relayed("be seen to listen. Wait for a line that it prints"));
        // An earlier match that was left out counts, unless a later one was shown: a watcher's old builds are no news.
        let matched = |pattern: Pattern| {
            let (log, known) = (call.log_of(job).ok()?, call.known(job));
            let first = log.first_line_after(news_from(job, &known, &log));
            let outdated_to = job.monitor.outdated_to();
            if let Some(line) = first_new_match(&log, first, &pattern, &known) {
                return Some(Met::Line(line));
            }
            let line = output::last_match(&log, log.lines() + 1, &pattern).filter(|&line| line > outdated_to)?;
            stale = Some(line).filter(|&line| known.has_shown(line));
            stale.is_none().then_some(Met::Line(line))
        };
        let met = if until == "ready" { readiness(job) } else { pattern.and_then(matched) };
        met.map(|met| {
            let output = wait_output(job, Some(&met), call, DIGEST_BYTES);
            let wait =
                FinishedWait { seconds: 0.0, reason: None, job: Some(id), until: watch.until.clone(), met: Some(met) };
            let headline = wording::wait_over(&wait, Some(job), wording::headline, call);
            (Telling::from(headline.clone()).then(output), headline)
        })
    };
    let data = || Waiting { waiting: false, seconds: None, job: Some(JobReport::of(job, call)) };
    let reply = told.map(|(telling, summary)| Reply::new(telling, data(), summary).news_if(true));
    Ok(Checked { job: id, label, reply, stale })
}

pub fn watch(jobs: &Jobs, watch: &Watch, call: &Call) -> Result<Option<Watched>> {
    let job = jobs.current(jobs.lookup(&watch.job, Asker::READER)?.job.id(), None, call)?.job;
    let (id, log) = (job.id(), call.log_of(&job)?);
    let Some(source) = watch.until.as_deref().filter(|&until| until != "ready") else {
        let met = readiness(&jobs.await_state(id, None, call, |it| readiness(&it.job).is_some())?.job);
        return Ok(met.map(|met| Watched { met, already: readiness(&job).is_some() }));
    };
    // Among the lines that the model had not been shown when it asked.
    let known = call.known(&job);
    let cursor = news_from(&job, &known, &log);
    let pattern = Pattern::new(source)?;
    let mut search = Search { pattern, from: cursor, cursor, found: None };
    loop {
        jobs.wait(id, Look { search: Some(&mut search), ..Look::default() }, None, call, |it| it.job.ending.is_some())?;
        let Some(found) = search.found.take() else { return Ok(None) };
        // The monitor reads the output as it was printed.
        let now = call.log_of(&job)?;
        if let Some(line) = first_new_match(&now, found, &search.pattern, &known) {
            return Ok(Some(Watched { met: Met::Line(line), already: line <= log.lines() }));
        }
        search.cursor = now.end();
    }
}

/// The output that the model has not seen, for a wait that is over. `met` is `None` if its time ran out.
pub fn wait_output(job: &Observed, met: Option<&Met>, call: &Call, budget: usize) -> Telling {
    if let Some(pointer) = wording::left_out_output(job, call) {
        return pointer.into();
    }
    let Ok(log) = call.log_of(job) else { return Telling::default() };
    let matched = if let Some(&Met::Line(number)) = met { Some(number) } else { None };
    let shown = call.shown(job);
    let has = |line| shown.has_whole(&log, line);
    let first = log.first_line_after(news_from(job, &shown, &log)).min(matched.unwrap_or(u64::MAX));
    // What a watcher printed may well be a failure, though it has no exit code to say so.
    let verdict = if matched.is_some() { Verdict::Failed } else { Verdict::Fine };
    let hidden =
        if job.monitor.printed.is_full_screen { None } else { wording::hidden_among(&log, first..=log.lines()) };
    let budget = budget.saturating_sub(hidden.as_ref().map_or(0, |note| note.len() + 1)).max(1);
    let line = matched
        .filter(|&number| !has_uncut(&shown, &log, number))
        .map(|number| log.range(number, 1, MATCH_BYTES.min(budget - 1)).numbered());
    let room = budget.min(DIGEST_BYTES).saturating_sub(line.as_ref().map_or(0, |line| line.len() + 1));
    let digest = log.digest(first, verdict, room, has);
    let line = line.filter(|_| !digest.spans.iter().any(|&(first, _)| Some(first) == matched));
    let spans = digest.spans.into_iter().chain(matched.map(|line| (line, line)));
    let receipt = match met {
        Some(_) => Receipt::for_lines(job, spans).up_to(job, &log),
        // After a mere time-out, a later watch should still find what this digest left out.
        None => Receipt::for_whole_lines(job, &log, spans),
    };
    Telling::from(line)
        .then(Telling::new(digest.text, [receipt]))
        .then(wording::held_back(job).filter(|_| met.is_none()))
        .then(hidden)
}
