//! What a queued job waits for. Its keeper runs this as a process, so the queue outlives engines and Pi.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::engine::jobs::{Entry, Jobs};
use crate::engine::monitor::Turn;
use crate::engine::protocol::Call;
use crate::job::{JobId, Record, Stopper};
use crate::store::Job;

/// The keeper writes the record just after it has started this process.
const RECORD_PATIENCE: Duration = Duration::from_secs(60);

/// Whether the job may start. Returns once that is settled.
pub fn opens(jobs: &Jobs, id: JobId, call: &Call) -> Result<bool> {
    let record = own_record(jobs, id)?;
    // Whoever asked for the restart stops it too, but may not live to.
    let replaced = record.spec.replaces.and_then(|old| jobs.store.load(old).ok()?);
    if let Some(old) = replaced.filter(|old| old.record.lineage() == record.lineage()) {
        let by = if record.spec.by_person { Stopper::User } else { Stopper::Agent };
        jobs.stop(&follow(jobs, old, true)?, by)?;
    }
    // One of several may have gone down again while the others came up.
    let rounds = if record.spec.also_after.is_empty() { 1 } else { 2 };
    for (lineage, is_declared) in (0..rounds).flat_map(|_| record.spec.conditions()) {
        if !gives_turn(jobs, lineage, is_declared, call)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn follow(jobs: &Jobs, job: Job, is_own: bool) -> Result<Entry> {
    let id = job.id();
    if jobs.table.get(id).is_err() {
        jobs.take_up(job, is_own);
    }
    jobs.attach(id)
}

fn gives_turn(jobs: &Jobs, lineage: &str, is_declared: bool, call: &Call) -> Result<bool> {
    let (mut judged, is_met) = (None, |entry: &Entry| entry.job.monitor.turn(is_declared) == Turn::Now);
    loop {
        let Some(latest) = jobs.store.latest_of(lineage) else { return Ok(false) };
        if let Some((_, opens)) = judged.filter(|&(id, _)| id == latest.id()) {
            return Ok(opens);
        }
        let (id, is_server) = (latest.id(), is_declared || latest.record.spec.endless);
        follow(jobs, latest, false)?;
        let entry = match is_server {
            true => jobs.await_state(id, None, call, is_met)?,
            false => jobs.table.await_entry(id, None, |entry| entry.job.ending.is_some() || entry.keeper.is_none())?,
        };
        judged = Some((id, is_met(&entry)));
    }
}

fn own_record(jobs: &Jobs, id: JobId) -> Result<Record> {
    let give_up_at = Instant::now() + RECORD_PATIENCE;
    while jobs.store.load(id)?.is_none() && Instant::now() < give_up_at {
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(jobs.store.load(id)?.context("its record is missing")?.record)
}
