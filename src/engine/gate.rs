//! What a queued job waits for. Its keeper runs this as a process, so the queue outlives engines and Pi.

use std::time::{Duration, Instant};

use super::probe::{Probe, STEADY};
use crate::control::wire::Report;
use crate::control::{self, Received};
use crate::job::{Cause, JobId};
use crate::output::{Hint, LastWords};
use crate::store::Job;
use crate::sys;

const WATCHER_QUIET_MS: u64 = 1000;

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

/// Whether the job has succeeded or got ready. Returns once that is settled.
pub fn opens_after(mut job: Job) -> bool {
    let Some(mut link) = control::attach(&mut job).filter(|_| job.ending.is_none()) else {
        return job.cause() == Some(Cause::Exit(0));
    };
    let mut probe = (!job.record.spec.ends).then(|| Probe::of(&job, Duration::from_millis(500)));
    loop {
        match link.receive_by(probe.as_ref().map(Probe::due)) {
            Received::Report(Report::Ended(ending)) => return ending.cause == Cause::Exit(0),
            Received::Closed => return job.ending_without_keeper(0).cause == Cause::Exit(0),
            _ if probe.as_mut().is_some_and(|probe| probe.due() <= Instant::now() && is_ready(&job, probe)) => {
                return true;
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
    // A watcher opens no port. It is ready when its first build is over.
    let is_quiet = spec.endless && sys::now_ms().saturating_sub(job.last_output_at()) >= WATCHER_QUIET_MS;
    is_quiet
        && !probe.is_busy()
        && job.log().is_ok_and(|log| match LastWords::of(&log, 1).hint(spec.tty) {
            Some(Hint::Finale { .. }) => true,
            Some(_) => false,
            None => spec.is_watcher() && log.lines() > 0 && probe.vitals().sleeps.is_empty(),
        })
}
