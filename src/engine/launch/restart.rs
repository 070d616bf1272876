//! A job that takes another's place. It is queued before the old one is stopped, so a failure stops nothing, and
//! whatever waits for the old one finds it at that stop.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};

use super::twins;
use crate::control::{self, wire::Launch};
use crate::engine::jobs::{Entry, Jobs};
use crate::engine::messages::wording;
use crate::engine::monitor::Turn;
use crate::engine::protocol::{Call, Run, ServiceOptions, Telling};
use crate::job::{JobId, Service, Stopper};
use crate::route::Caller;

/// The jobs that it is to stop, the one whose place it takes first. That one's options fill the gaps in `run`.
pub fn replaced_by(jobs: &Jobs, run: &mut Run) -> Result<Vec<Entry>> {
    let replaced = match run.job.as_ref().map(|job| (job.replaces, job.restart)) {
        Some((Some(id), _)) => vec![jobs.attach(id)?],
        Some((_, Some(true))) => meant_by(jobs, run)?,
        _ => Vec::new(),
    };
    let Some((old, new)) = replaced.first().zip(run.job.as_mut()) else { return Ok(replaced) };
    let (record, spec) = (&old.job.record, old.job.record.spec.clone());
    ensure!(spec.answer.is_none(), wording::no_restart(&old.job));
    ensure!(record.is_local() && (old.keeper.is_some() || old.job.ending.is_some()), wording::unreachable(&old.job));
    let elsewhere = "another extension ran it, so it can be restarted only in a Pi that has that extension";
    // A service is started anew from its declaration, by whoever asks for it.
    let is_new_start = old.job.is_over() && new.service.as_ref().is_some_and(|service| service.declared.is_some());
    ensure!(is_new_start || !spec.relayed || run.relayed == Some(true), wording::not_restarted(elsewhere));
    ensure!(Path::new(&run.cwd).is_dir(), wording::not_restarted(&format!("the directory of {} is gone", record.id)));
    // `up` also takes the place of a service's last run, but as no restart.
    let keeps_shell = new.keeps_shell == Some(true) && new.restart != Some(false);
    if keeps_shell && let Some((program, old_program)) = run.argv.first_mut().zip(spec.shell_program) {
        let is_gone = old_program.starts_with('/') && !Path::new(&old_program).exists();
        ensure!(!is_gone, wording::not_restarted(&format!("the shell of {} is gone, so start it anew", record.id)));
        *program = old_program;
    }
    (new.name, new.watch) = (new.name.take().or(spec.name), new.watch.take().or(spec.watch));
    (new.tty, new.detach) = (new.tty.or(Some(spec.tty)), new.detach.or(Some(spec.detached)));
    (new.policy, new.is_agent) = (new.policy.or(spec.policy), new.is_agent.or(Some(spec.is_agent)));
    if let (None, Some(Service { ready, restart, declaration })) = (&new.service, spec.service) {
        // Its variables are stored nowhere.
        ensure!(declaration.is_none(), wording::is_declared(&old.job));
        let ready = ready.map(|ready| ready.to_string());
        new.service = Some(ServiceOptions { ready, restart: Some(restart), declared: None });
    }
    let own_limit = record.timeout_ms.filter(|&ms| Some(ms) != jobs.config().job_timeout_ms(false));
    run.timeout_seconds = run.timeout_seconds.or(own_limit.map(|ms| ms as f64 / 1000.0));
    run.hidden = Some(spec.hidden || run.hidden == Some(true));
    Ok(replaced)
}

/// The caller's jobs of that command. A name stands in for a command that has changed.
fn meant_by(jobs: &Jobs, run: &Run) -> Result<Vec<Entry>> {
    let viewer = &jobs.table.viewer;
    let twins = twins::of(jobs, run, |twin| viewer.owns(&twin.job));
    let Some(name) = run.name() else { return Ok(twins) };
    if run.declared().is_some() || twins.iter().any(|twin| twin.job.runs_as(name)) {
        return Ok(twins);
    }
    let is_within_reach = |Entry { job, .. }: &Entry| {
        let spec = &job.record.spec;
        !spec.hidden && (viewer.owns(job) || (spec.is_declared() && viewer.is_near(job)))
    };
    let named = jobs.table.select(|entry| entry.job.runs_as(name) && is_within_reach(entry));
    let Some(named) = named.into_iter().next() else { return Ok(twins) };
    if let Some(twin) = twins.first() {
        bail!(wording::means_two_jobs(named.job.id(), twin.job.id()));
    }
    Ok(vec![named])
}

/// The model's restart stops a job of the person's only if the gates let it. They have been asked about a job that
/// `run` names by its id.
pub fn ensure_may_stop(jobs: &Jobs, run: &Run, replaced: &[Entry], call: &Call) -> Result<()> {
    let is_named_by_id = run.job.as_ref().is_some_and(|job| job.replaces.is_some());
    if is_named_by_id || run.caller == Caller::Person || !call.hooks().gates {
        return Ok(());
    }
    replaced.iter().try_for_each(|old| jobs.ensure_may_stop(old, call))
}

/// Gives it the old job's identity and condition, unless it could never start.
pub fn take_over(jobs: &Jobs, old: &Entry, launch: &mut Launch) -> Result<()> {
    let (was, spec, id) = (&old.job.record.spec, &mut launch.spec, old.job.id());
    jobs.store.try_writing().map_err(|error| anyhow!(wording::not_restarted(&jobs.store.unwritable(&error))))?;
    if spec.command == was.command {
        spec.written = spec.written.take().or_else(|| was.written.clone());
    }
    (spec.replaces, spec.first_key) = (Some(id), Some(old.lineage.clone()));
    if spec.after.is_none() && was.after.is_some() && !spec.is_declared() {
        let stored = || Some(jobs.store.load(was.after?).ok()??.record.lineage());
        (spec.after_lineage, spec.after_ready) = (was.after_lineage.clone().or_else(stored), was.after_ready);
        let Some(mut before) = spec.after_lineage.as_ref().and_then(|lineage| jobs.store.latest_of(lineage)) else {
            bail!(wording::not_restarted(&format!("the job that {id} runs after is no longer known")))
        };
        spec.after = Some(before.id());
        if jobs.table.get(before.id()).is_err() {
            let link = control::attach(&mut before);
            jobs.admit(before, link, None, false);
        }
    }
    if let Some(before) = spec.after_lineage.as_ref().and_then(|lineage| jobs.table.latest_of(lineage)) {
        let mut queue = jobs.table.queue_before(&before).into_iter().map(|(entry, _)| entry).chain([before.clone()]);
        ensure!(queue.all(|entry| entry.lineage != old.lineage), wording::waits_for_itself(id, &before.job));
        // `up` goes on to its other services, and this one is skipped.
        let is_skipped = spec.is_declared() && old.job.is_over();
        ensure!(
            is_skipped || before.job.monitor.turn(spec.after_ready) != Turn::Never,
            wording::could_never_start(id, &before.job)
        );
    }
    // The command line leaves a living Pi its running job.
    if jobs.agent().is_none() && !old.job.is_over() && was.owner.as_ref().is_some_and(|it| it.process.is_alive()) {
        (spec.owner, spec.session, spec.anchor) = (was.owner.clone(), was.session.clone(), was.anchor.clone());
        spec.detached = was.detached;
    }
    launch.is_queued = spec.after.is_some() || !old.job.is_over();
    Ok(())
}

/// Stops the jobs that `new` replaces, and returns what to say of them once it has started, if nothing else holds it.
pub fn make_way(jobs: &Jobs, replaced: &[Entry], new: JobId, call: &Call) -> Result<Telling> {
    let mut told = Telling::default();
    // A service takes the place of its last run, however long ago that ended.
    let is_declared = jobs.table.get(new)?.job.record.spec.is_declared();
    for old in replaced.iter().filter(|old| !(is_declared && old.job.is_over())) {
        let by = if jobs.table.get(new)?.job.record.spec.by_person { Stopper::User } else { Stopper::Agent };
        told = told.then(jobs.stop_and_tell(old, by, call)?.telling);
    }
    let must_wait = |new: &Entry| jobs.table.queue_before(new).first().is_some_and(|&(_, turn)| turn != Turn::Now);
    let is_settled =
        |new: &Entry| replaced.is_empty() || !new.job.record.queued || new.job.ending.is_some() || must_wait(new);
    jobs.table.await_entry(new, Some(Instant::now() + control::STOP_GRACE), is_settled)?;
    Ok(told)
}
