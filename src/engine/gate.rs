//! What a queued job waits for. Its keeper runs this as a process, so the queue outlives engines and Pi.

use std::time::{Duration, Instant};

use super::probe::{Probe, STEADY};
use crate::control::wire::Report;
use crate::control::{self, Received};
use crate::job::{Cause, JobId, Stopper};
use crate::output::{Hint, LastWords};
use crate::store::{Job, Store};
use crate::sys;

/// How long a job with no port must be quiet and idle.
const BUILDER_QUIET_MS: u64 = 1000;
const SERVER_QUIET_MS: u64 = 10_000;
const NEVER_PRINTED_QUIET_MS: u64 = 30_000;
/// Their watch mode runs a program, which may yet listen.
const HOSTS: [&str; 8] = ["node", "tsx", "bun", "deno", "dotnet", "nest", "watchexec", "cargo"];
/// From a job's stop to the start of the one that a restart puts in its place.
const RESTART_GAP: Duration = Duration::from_millis(1500);

/// The program's arguments for it.
pub fn arguments(job: JobId, until_gone: bool) -> Vec<String> {
    ["gate".into(), job.to_string()].into_iter().chain(until_gone.then(|| "--gone".into())).collect()
}

/// Returns when nothing of the job runs any more.
pub fn await_gone(mut job: Job) {
    if let Some(mut link) = control::attach(&mut job) {
        while link.receive().is_some() {}
    }
}

/// Whether the job, or its restart, has succeeded or got ready. Returns once that is settled.
pub fn opens_after(mut job: Job, store: &Store) -> bool {
    match cause_unless_ready(&mut job) {
        None | Some(Cause::Exit(0)) => true,
        Some(Cause::Stopped(Stopper::User | Stopper::Agent)) => {
            restart_of(&job, store).is_some_and(|restart| opens_after(restart, store))
        }
        Some(_) => false,
    }
}

fn restart_of(old: &Job, store: &Store) -> Option<Job> {
    let (deadline, spec) = (Instant::now() + RESTART_GAP, &old.record.spec);
    let is_restart = |job: &Job| job.record.spec.command == spec.command && job.record.spec.cwd == spec.cwd;
    // A job must not wait for itself.
    let is_ours = |job: &Job| job.record.keeper.pid as u32 == std::os::unix::process::parent_id();
    while Instant::now() < deadline {
        let later = store.ids().into_iter().filter(|&id| id > old.id());
        if let Some(job) = later.filter_map(|id| store.load(id).ok()?).find(|job| is_restart(job) && !is_ours(job)) {
            return Some(job);
        }
        std::thread::sleep(RESTART_GAP / 15);
    }
    None
}

fn cause_unless_ready(job: &mut Job) -> Option<Cause> {
    let Some(mut link) = control::attach(job).filter(|_| job.ending.is_none()) else {
        return job.cause().or(Some(Cause::Lost));
    };
    let mut probe = (!job.record.spec.ends).then(|| Probe::of(job, Duration::from_millis(500)));
    loop {
        match link.receive_by(probe.as_ref().map(Probe::due)) {
            Received::Report(Report::Ended(ending)) => return Some(ending.cause),
            Received::Closed => return Some(job.ending_without_keeper(0).cause),
            _ if probe.as_mut().is_some_and(|probe| probe.due() <= Instant::now() && is_ready(job, probe)) => {
                return None;
            }
            _ => {}
        }
    }
}

fn is_ready(job: &Job, probe: &mut Probe) -> bool {
    let spec = &job.record.spec;
    if let Some((_, held_for)) = probe.look() {
        return spec.endless || held_for >= STEADY;
    }
    let started_at = || job.folder.reread(&job.record).filter(|it| !it.queued).map(|it| it.started_at + it.queued_ms);
    let Some((started_at, log)) = spec.endless.then(|| started_at().zip(job.log().ok())).flatten() else {
        return false;
    };
    let quiet_ms = sys::now_ms().saturating_sub(job.last_output_at().max(started_at));
    let only_builds = spec.is_watcher() && !spec.command.split([' ', '/']).any(|word| HOSTS.contains(&word));
    let needed_ms = match log.lines() {
        0 => NEVER_PRINTED_QUIET_MS,
        _ if only_builds => BUILDER_QUIET_MS,
        _ => SERVER_QUIET_MS,
    };
    quiet_ms >= BUILDER_QUIET_MS
        && !probe.is_busy()
        && match LastWords::of(&log, 1).hint(spec.tty) {
            Some(hint) => matches!(hint, Hint::Finale { .. }),
            None => quiet_ms >= needed_ms && probe.vitals().sleeps.is_empty(),
        }
}
