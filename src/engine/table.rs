//! The jobs of this Pi and of this session. Every change is announced to the extension, in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, bail};
use parking_lot::{Condvar, Mutex};

use super::protocol::{JobView, Message};
use super::{emit, wording};
use crate::control::Remote;
use crate::job::{Cause, JobId, Remains};
use crate::output::one_line;
use crate::store::{Job, Marks};
use crate::sys::ProcessId;

pub const MAX_RUNNING_JOBS: usize = 512;

#[derive(Clone)]
pub struct Entry {
    pub job: Job,
    /// Present while the keeper lives.
    pub keeper: Option<Remote>,
    pub in_session: bool,
    /// What the last stop left.
    pub stopped: Option<Remains>,
}

pub struct Table {
    pi: ProcessId,
    entries: Mutex<BTreeMap<JobId, Entry>>,
    changed: Condvar,
    highest_id: AtomicU64,
    /// Commands that may become jobs at any moment.
    reserved: AtomicUsize,
}

/// Room for one more job, until it is dropped.
pub struct Reservation<'a>(&'a Table);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Table {
    pub fn new(pi: ProcessId) -> Self {
        Self { pi, entries: Mutex::default(), changed: Condvar::new(), highest_id: 0.into(), reserved: 0.into() }
    }

    pub fn highest_id(&self) -> JobId {
        JobId(self.highest_id.load(Ordering::Relaxed))
    }

    pub fn is_own(&self, entry: &Entry) -> bool {
        entry.job.record.spec.owner == Some(self.pi)
    }

    pub fn reserve(&self) -> Option<Reservation<'_>> {
        let entries = self.entries.lock();
        let running = entries.values().filter(|entry| entry.job.ending.is_none() && self.is_own(entry)).count();
        let taken = running + self.reserved.fetch_add(1, Ordering::Relaxed);
        Some(Reservation(self)).filter(|_| taken < MAX_RUNNING_JOBS)
    }

    pub fn insert(&self, entry: Entry) {
        self.highest_id.fetch_max(entry.job.id().0, Ordering::Relaxed);
        let mut entries = self.entries.lock();
        emit(&Message::Job { job: self.view(&entry) });
        entries.insert(entry.job.id(), entry);
    }

    pub fn update(&self, id: JobId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries.lock().get_mut(&id) {
            change(entry);
            emit(&Message::Job { job: self.view(entry) });
        }
        self.changed.notify_all();
    }

    /// Marks that can't be stored still hold for this engine.
    pub fn mark(&self, id: JobId, change: impl FnOnce(&mut Marks)) {
        self.update(id, |Entry { job, .. }| {
            let before = job.marks.clone();
            change(&mut job.marks);
            if job.marks != before && job.folder.holds(&job.record) {
                let _ = job.folder.write_marks(&job.marks);
            }
        });
    }

    pub fn remove(&self, id: JobId) {
        if self.entries.lock().remove(&id).is_some() {
            emit(&Message::Removed { job: id });
        }
    }

    /// Newest first.
    pub fn select(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.entries.lock().values().rev().filter(|entry| wanted(entry)).cloned().collect()
    }

    pub fn get(&self, id: JobId) -> Result<Entry> {
        self.resolve(&id.to_string())
    }

    /// Those that are still there, in the order given.
    pub fn jobs(&self, ids: &[JobId]) -> Vec<Job> {
        let entries = self.entries.lock();
        ids.iter().filter_map(|id| entries.get(id)).map(|entry| entry.job.clone()).collect()
    }

    /// Takes an id as the model or the user wrote it.
    pub fn resolve(&self, text: &str) -> Result<Entry> {
        let entries = self.entries.lock();
        match text.parse().ok().and_then(|id| entries.get(&id)) {
            Some(entry) => Ok(entry.clone()),
            None => bail!(wording::unknown_job(text, &entries.keys().rev().copied().collect::<Vec<_>>())),
        }
    }

    /// Whether the keeper was gone by `deadline`.
    pub fn await_keeper_exit(&self, id: JobId, deadline: Instant) -> bool {
        let has_keeper =
            |entries: &mut BTreeMap<JobId, Entry>| entries.get(&id).is_some_and(|entry| entry.keeper.is_some());
        !self.changed.wait_while_until(&mut self.entries.lock(), has_keeper, deadline).timed_out()
    }

    fn view(&self, entry: &Entry) -> JobView {
        let (job, spec) = (&entry.job, &entry.job.record.spec);
        JobView {
            id: job.id(),
            key: job.record.key(),
            label: one_line(spec.name.as_ref().unwrap_or(&spec.command), 300),
            command: one_line(&spec.command, 2000),
            cwd: one_line(&spec.cwd, 1000),
            log_path: job.folder.log_path().display().to_string(),
            status: job.status(),
            outcome: job.cause().map(|cause| wording::outcome(&job.record, cause)),
            stopped_by: if let Some(Cause::Stopped(by)) = job.cause() { Some(by) } else { None },
            started_at: job.record.started_at,
            ended_at: job.ending.as_ref().map(|ending| ending.at),
            lingering: entry.keeper.is_some() && job.left_processes(),
            anchor: spec.anchor.clone(),
            in_session: entry.in_session,
            ours: spec.owner.is_none_or(|owner| owner == self.pi || !owner.is_alive()),
            policy: spec.policy,
            finite: !(spec.endless || spec.detached || job.record.leftover),
            detached: spec.detached,
            seen: job.marks.seen,
            told: job.marks.told,
        }
    }
}
