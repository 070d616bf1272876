//! The jobs that others run in this directory: another Pi, an earlier one, or the command line.

use std::collections::BTreeSet;

use anyhow::Result;
use parking_lot::Mutex;

use super::Engine;
use super::table::Entry;
use crate::control;
use crate::job::JobId;
use crate::store::Job;
use crate::sys;

/// For how long an ended job is listed that no Pi answers for.
const LISTED_MS: u64 = 3600 * 1000;

pub struct Project {
    cwd: String,
    examined: Mutex<Examined>,
}

#[derive(Default)]
struct Examined {
    ids: BTreeSet<JobId>,
    /// The store's last id, when there was nothing more to examine.
    complete_at: Option<JobId>,
}

impl Project {
    pub fn new(cwd: String) -> Self {
        Self { cwd, examined: Mutex::default() }
    }

    pub fn has_examined(&self, id: JobId) {
        self.examined.lock().ids.insert(id);
    }

    pub fn shares(&self, job: &Job) -> bool {
        let is_of_interest = || match (&job.record.spec.owner, &job.ending) {
            (Some(owner), _) => !job.is_over() || owner.process.is_alive(),
            (None, ending) => ending.as_ref().is_none_or(|ending| sys::now_ms().saturating_sub(ending.at) < LISTED_MS),
        };
        job.record.spec.cwd == self.cwd && job.record.is_local() && is_of_interest()
    }
}

impl Engine {
    /// Takes up the jobs that others have started since the last call. With none, it costs one small read.
    pub(super) fn look_around(&self) {
        let (mut examined, last) = (self.project.examined.lock(), self.store.last_id());
        if examined.complete_at == last {
            return;
        }
        let stored: BTreeSet<JobId> = self.store.ids().into_iter().collect();
        examined.ids.retain(|id| stored.contains(id));
        for id in &stored - &examined.ids {
            match self.store.load(id) {
                Ok(None) => continue,
                Ok(Some(job)) => self.take_up(job),
                Err(_) => {}
            }
            examined.ids.insert(id);
        }
        if examined.ids.len() == stored.len() {
            examined.complete_at = last;
        }
    }

    fn take_up(&self, mut job: Job) {
        // A job of this engine's own is admitted by its call, before its keeper is reaped.
        let is_ours = job.record.keeper.find().is_some_and(|keeper| keeper.parent as u32 == std::process::id());
        if !is_ours && self.table.get(job.id()).is_err() && (self.table.is_own(&job) || self.project.shares(&job)) {
            let (link, in_session) =
                (control::attach(&mut job), job.record.spec.session.as_ref() == Some(&self.session));
            self.follow(job, link, in_session);
        }
    }

    /// Takes an id or a name, as the model wrote it.
    pub(super) fn resolve(&self, text: &str) -> Result<Entry> {
        self.look_around();
        self.table.resolve(text)
    }
}
