//! The result of a command that has become a job, with what the model would ask next.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::engine::jobs::{Entry, Jobs};
use crate::engine::messages::{incidents, last_lines, split_at_screen, wording};
use crate::engine::monitor::{Audience, Kind, Proof, State, Turn};
use crate::engine::protocol::redacted::text;
use crate::engine::protocol::results::{JobReport, Started};
use crate::engine::protocol::{Call, Receipt, Redacted, Reply, Telling};
use crate::job::{JobId, Policy};
use crate::route::{Caller, ENDLESS_MS, Reason};

/// A little longer than a server may count as starting.
const PATIENCE: Duration = Duration::from_millis(ENDLESS_MS + 1500);
/// Of a build or test run under way, whose notice will have what matters.
const PROGRESS_LINES: usize = 5;

pub fn is_worth_awaiting(Entry { job, .. }: &Entry) -> bool {
    job.record.queued || job.monitor.traits.start_ms > 0
}

/// Returns as soon as waiting tells nothing. For a queued job, that is unless a server before it is about to be ready.
pub fn await_start(jobs: &Jobs, id: JobId, caller: Caller, call: &Call) -> Result<Reply> {
    let deadline = || Some(Instant::now() + PATIENCE);
    let entry = jobs.table.get(id)?;
    let is_declared = entry.job.record.spec.after_ready;
    let mut is_its_turn = true;
    if let Some((before, _)) = jobs.table.queue_before(&entry).first() {
        let is_server = (is_declared || before.job.record.spec.endless) && !before.job.record.queued;
        let is_decided = |before: &Entry| before.job.monitor.turn(is_declared) != Turn::Later;
        let before = jobs.await_state(before.job.id(), deadline(), call, |it| !is_server || is_decided(it))?;
        is_its_turn = matches!(before.job.monitor.turn(is_declared), Turn::Now | Turn::Never);
    }
    if is_its_turn {
        jobs.await_state(id, deadline(), call, |entry| !entry.job.record.queued)?;
    }
    let has_started =
        |Entry { job, .. }: &Entry| job.monitor.state != State::Starting || job.monitor.traits.start_ms == 0;
    let entry = jobs.await_state(id, deadline(), call, has_started)?;
    Ok(reply(jobs, &entry, Reason::Requested, entry.job.ending.is_none(), caller, call))
}

pub fn reply(jobs: &Jobs, entry: &Entry, reason: Reason, shows_output: bool, caller: Caller, call: &Call) -> Reply {
    let (job, monitor, tools) = (&entry.job, &entry.job.monitor, call.tools());
    let (report, holder, policy) = (JobReport::of(job, call), jobs.table.holder_of(entry), jobs.policy_of(job));
    let is_due = monitor.incident().is_some_and(|incident| incident.audience == Audience::Always);
    let is_stuck =
        matches!(monitor.state, State::Asking(_) | State::Broken(_)) || (is_due && reason == Reason::Stalled);
    let (told, trouble) = match &holder {
        Some(holder) => (Some(incidents::hold_by(holder).name), Some(wording::hold(job, holder, call))),
        None => {
            // One who goes on to wait for a broken server to be ready is to hear again if it stays so.
            let is_told = matches!(monitor.state, State::Asking(_) | State::Ready(Proof::Port)) || (is_due && is_stuck);
            (monitor.state_name().filter(|_| is_told), is_stuck.then(|| wording::diagnosis(job, call)))
        }
    };
    let is_news = trouble.is_some();
    let outlook = match trouble {
        Some((state, advice)) => {
            let is_left = caller == Caller::Unattended && incidents::may_be_left(job, holder.as_ref());
            let fate = is_left.then(|| wording::left_behind(tools));
            Redacted::join([Some(text!("It {}.", state)), Some(advice), fate], " ")
        }
        None => wording::outlook(job, &report, policy, caller, call),
    };
    // Of a job that is simply under way, the ending tells what matters.
    let has_screen = monitor.printed.is_full_screen;
    let is_telling =
        reason != Reason::Requested || is_stuck || job.record.spec.endless || has_screen || monitor.has_repeated;
    let log = call.log_of(job).ok().filter(|_| shows_output && is_telling && !job.record.queued);
    let (mut excerpt, screen) =
        log.as_ref().map(|log| split_at_screen(job, log, last_lines(log), call)).unwrap_or_default();
    let output = excerpt.plain();
    let shows_progress = monitor.traits.kind == Kind::Run && !is_stuck && policy != Policy::Silent;
    if shows_progress && call.may_pick_lines() {
        excerpt.keep_last(PROGRESS_LINES);
    }
    let receipt = Receipt::for_lines(job, excerpt.span()).with_incident(told);
    let receipt = log.iter().fold(receipt, |receipt, log| receipt.up_to(job, log));
    let shown = Redacted::join([Some(wording::with_omission(&excerpt)), screen], "\n");
    let (text, summary) = wording::handoff(job, &report, reason, shown, outlook, call);
    let JobReport { id, pid, log_path, urls, .. } = report;
    let data = Started { job_id: id, running: true, pid, log_path, output, urls };
    // Where the result passes the redactors as this command's, it holds no other's output.
    let evidence = match holder {
        Some(holder) if call.may_pick_lines() => incidents::evidence(&holder, call, incidents::HOLDER_BYTES),
        _ => None,
    };
    let telling = Telling::new(text, Some(receipt).filter(|it| *it != Receipt::for_lines(job, [])));
    Reply::new(telling.then(evidence.unwrap_or_default()), data, summary).news_if(is_news)
}
