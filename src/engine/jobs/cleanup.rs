//! Marking ended jobs, and clearing them away.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Jobs, spawn};
use crate::job::JobId;
use crate::store::Job;
use crate::sys;
use crate::trace::OrTrace;

/// Pruning reads the whole store, so endings that come together share one pass.
const PRUNE_DELAY: Duration = Duration::from_millis(300);

impl Jobs {
    /// Of a running job, it is the errors that have been `seen`.
    pub fn mark(self: &Arc<Self>, seen: &[JobId], told: &[JobId]) {
        for entry in seen.iter().filter_map(|&id| self.table.get(id).ok()) {
            let (id, last_error) = (entry.job.id(), entry.job.monitor.errors.open.back().map_or(0, |error| error.line));
            self.table.mark(id, |marks| marks.seen |= entry.job.ending.is_some());
            self.table.update(id, |entry| (entry.error, entry.error_seen_to) = (None, last_error));
        }
        let now = sys::now_ms();
        told.iter().for_each(|&id| self.table.mark(id, |marks| (marks.told, marks.told_at) = (true, now)));
        if !told.is_empty() {
            self.prune_soon();
        }
    }

    /// Removes the logs of those that are over, and returns how many. A record stays until its ending has been told.
    pub fn remove(&self, ids: &[JobId]) -> usize {
        let mut over: Vec<Job> = self.table.jobs(ids).into_iter().filter(Job::may_be_removed).collect();
        // Another Pi may still have to tell its own.
        over.retain(|job| self.table.get(job.id()).is_ok_and(|it| it.in_session || self.table.viewer.may_tell(job)));
        over.iter_mut().for_each(|job| job.marks.told |= job.record.spec.anchor.is_none());
        for job in &over {
            match (job.folder.holds(&job.record), job.marks.told) {
                (true, true) => job.folder.remove(),
                (true, false) => job.folder.remove_log(),
                (false, _) => {}
            }
            match job.marks.told {
                true => self.table.remove(job.id()),
                false => self.table.mark(job.id(), |marks| marks.seen = true),
            }
        }
        over.len()
    }

    pub(super) fn prune_soon(self: &Arc<Self>) {
        if self.prune_is_due.swap(true, Ordering::Relaxed) {
            return;
        }
        let engine = self.clone();
        let prune_later = move || {
            std::thread::sleep(PRUNE_DELAY);
            engine.prune_if_due();
        };
        if spawn(prune_later).or_trace("starting a thread").is_none() {
            self.prune_if_due();
        }
    }

    pub(super) fn prune_if_due(&self) {
        if self.prune_is_due.swap(false, Ordering::Relaxed) {
            let keep = usize::from(self.config().settings.keep_jobs);
            self.store.prune(&self.store.load_all().0, keep).into_iter().for_each(|id| self.table.remove(id));
        }
    }
}
