//! Running one command until it ends in the foreground or becomes a job. Every way in starts its commands here.

pub mod bounds;
mod foreground;
pub mod gate;
mod plan;
mod restart;
pub mod start;
pub mod twins;

use std::sync::Once;
use std::time::Instant;

use anyhow::Result;

use super::jobs::{Entry, Jobs};
use super::messages::{long_run, tail, wording};
use super::monitor::Traits;
use super::protocol::redacted::text;
use super::protocol::{Call, Fault, Message, Redacted, Run, RunOutcome};
use crate::control::Link;
use crate::control::wire::{Finished, Launch, NotStarted};
use crate::job::{Cause, JobId, JobSpec, Record};
use crate::route::{self, Caller, Reason};
use crate::store::{Job, Marks};
use crate::sys;
use foreground::{Foreground, Outcome};
pub use plan::early_handoff;
pub use twins::port_holder;

pub fn run(jobs: &Jobs, mut run: Run, call: &Call) -> Result<RunOutcome> {
    let (caller, config) = (run.caller, jobs.config());
    let project = plan::apply_declaration(&mut run);
    let (route, recognised) = plan::route(jobs, &run);
    let is_plain = route.reason == Reason::Person;
    let may_be_job_at_once = route.patience_ms == Some(0) || route.reason == Reason::Endless;
    let (cwd, command) = twins::key(&run.cwd, &run.command);
    let mut one_at_a_time = may_be_job_at_once.then(|| jobs.store.lock_start(&cwd, &command, || call.is_cut_short()));
    jobs.discover();
    if let Some(entry) = twins::started_meanwhile(jobs, &run) {
        let reply = start::reply(jobs, &entry, Reason::Requested, false, caller, call);
        return Ok(RunOutcome::Job { id: entry.job.id(), reply, replaced: Default::default(), is_starting: false });
    }
    let replaced = restart::replaced_by(jobs, &mut run)?;
    restart::ensure_may_stop(jobs, &run, &replaced, call)?;
    match is_plain {
        true => call.ignore_steering(),
        false => twins::refuse(jobs, &run, &replaced, call)?,
    }
    let (takes_digest, reacting) = (
        run.takes_digest == Some(true) && config.settings.digest_long_runs && !call.hooks().are_out_of_reach,
        may_react(jobs, &run),
    );
    jobs.before_edit(&reacting, call);
    let mut launch = plan::launch(jobs, run, route, &recognised)?;
    launch.spec.project = project;
    if let Some(old) = replaced.first() {
        restart::take_over(jobs, old, &mut launch)?;
    }
    if call.is_cancelled() {
        return Err(wording::not_started(&NotStarted::Aborted));
    }

    let room = jobs.agent().map(|_| jobs.table.reserve());
    launch.refusal = room.as_ref().and_then(|room| room.as_ref().err().cloned());
    let (mut link, began) = (begin(jobs, &launch, call)?, Instant::now());
    let mut foreground = Foreground::new(route, Traits::of(&launch.spec, false, &config.settings));
    let outcome = foreground.follow(&mut link, call, || one_at_a_time = None);
    // The keeper may go on to another call's command.
    call.relay_to(None);

    let spec = &launch.spec;
    let learn = |cause| jobs.learn(&mut jobs.history.lock(), spec, began.elapsed().as_millis() as u64, cause);
    let admit = |record: Record, link, observer| {
        let (id, folder) = (record.id, jobs.store.folder(record.id));
        jobs.admit(Job { folder, record, ending: None, marks: Marks::default() }, Some(link), observer, true);
        id
    };
    match outcome {
        Ok(Outcome::HandedOff(record, reason)) => {
            let id = admit(*record, link, Some(foreground.observer));
            drop((one_at_a_time, room));
            learn(None);
            let replaced = restart::make_way(jobs, &replaced, id, call)?;
            // A job that was started as one has not been waited for, so it has no output or port to speak of.
            let was_awaited = reason != Reason::Requested;
            let entry = if was_awaited { jobs.current(id, None, call)? } else { jobs.table.get(id)? };
            let is_starting = !was_awaited
                && config.settings.profile.is_native()
                && !spec.is_declared()
                && start::is_worth_awaiting(&entry);
            let reply = start::reply(jobs, &entry, reason, was_awaited, caller, call);
            Ok(RunOutcome::Job { id, reply, replaced, is_starting })
        }
        Ok(Outcome::Finished(mut finished)) => {
            learn(Some(finished.cause));
            let leftovers = match finished.leftovers.take() {
                Some(record) => Some(admit(record, link, None)),
                None => {
                    jobs.follower.retire(link);
                    None
                }
            };
            jobs.after_edit(&reacting, call);
            let digest = takes_digest.then(|| long_run::digest(&finished, spec, &recognised, &jobs.temp_dir, call));
            Ok(result_of(jobs, spec, *finished, leftovers, digest.flatten(), call))
        }
        Err(error) => {
            jobs.follower.retire(link);
            Err(error)
        }
    }
}

/// The jobs that may react to what the model's command does.
fn may_react(jobs: &Jobs, run: &Run) -> Vec<Entry> {
    let entries = if run.caller == Caller::Person || run.job.is_some() { Vec::new() } else { jobs.may_react(None) };
    Some(entries).filter(|entries| !entries.is_empty() && route::may_edit(&run.command)).unwrap_or_default()
}

fn begin(jobs: &Jobs, launch: &Launch, call: &Call) -> Result<Link> {
    static FIRST_COMMAND: Once = Once::new();
    jobs.agent().inspect(|agent| FIRST_COMMAND.call_once(|| sys::withhold_stray_descriptors(agent.owner.process.pid)));
    let link = jobs.spare.take().map_err(|error| Fault(format!("it cannot start a process: {error}")))?;
    call.report(&Message::Starting { request: call.id });
    link.launch(launch);
    call.relay_to(Some(link.remote()));
    Ok(link)
}

fn result_of(
    jobs: &Jobs,
    spec: &JobSpec,
    finished: Finished,
    leftovers: Option<JobId>,
    digest: Option<Redacted>,
    call: &Call,
) -> RunOutcome {
    let mut words = spec.command.split(|character: char| !character.is_alphanumeric());
    if !spec.by_person && words.any(|word| ["kill", "pkill", "killall", "fuser"].contains(&word)) {
        *jobs.model_killed_at.lock() = Some(Instant::now());
    }
    let (cause, left) = (finished.cause, leftovers.and_then(|id| jobs.table.get(id).ok()));
    let notes = [
        wording::quit_unasked(spec, cause).map(|advice| text!("[{}]", advice)),
        tail::result_note(&finished, spec, leftovers.is_some(), call),
        (cause != Cause::Exit(0)).then(|| port_holder(jobs, &spec.command, &finished.snapshot.tail, call)).flatten(),
        wording::foreground_note(&finished, left.as_ref().map(|entry| &*entry.job), call),
    ];
    RunOutcome::Finished {
        note: Redacted::join(notes, "\n\n").non_empty(),
        leftovers,
        digest,
        exit_code: cause.exit_code(),
        signal: if let Cause::Signal(number) = cause { Some(number) } else { None },
        timed_out: cause == Cause::Timeout,
        snapshot: finished.snapshot,
        long_output: finished.long_output,
    }
}
