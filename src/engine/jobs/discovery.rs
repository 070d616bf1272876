//! Finding jobs in the store: an agent's own, its session's, and those that others run in its directory.

use std::collections::{BTreeSet, HashSet};
use std::env::var_os;
use std::sync::Arc;

use super::Jobs;
use crate::control::{self, wire::Order};
use crate::job::JobId;
use crate::store::Job;
use crate::sys;

/// For how long an ended job is listed that no Pi answers for.
const LISTED_MS: u64 = 3600 * 1000;

#[derive(Default)]
pub struct Examined {
    ids: BTreeSet<JobId>,
    /// The store's last id, when there was nothing more to examine.
    complete_at: Option<JobId>,
}

impl Jobs {
    /// Takes up the whole store. An agent adopts what an earlier Pi has left to the session, and settles any job whose keeper has
    /// died. Returns warnings.
    pub fn resume(self: &Arc<Self>, anchors: &HashSet<String>) -> Vec<String> {
        let (jobs, warnings) = self.store.load_all();
        if !jobs.is_empty() && self.agent().is_some() {
            self.prune_soon();
        }
        self.examined.lock().ids.extend(jobs.iter().map(Job::id));
        for job in jobs.into_iter().rev().filter(|job| self.may_see(job)) {
            let (id, is_anchored) = (job.id(), job.record.spec.anchor.as_ref().is_some_and(|it| anchors.contains(it)));
            self.take_up(job, is_anchored);
            let (viewer, entry) = (&self.table.viewer, self.table.get(id).ok());
            if let Some((entry, agent)) = entry.zip(self.agent())
                && viewer.foreign(&entry).is_none()
                && entry.job.record.is_local()
                && viewer.may_tell(&entry.job)
            {
                entry.keeper.iter().for_each(|keeper| keeper.send(&Order::Adopt(agent.owner.clone())));
            }
        }
        warnings
    }

    /// Takes up the jobs that others have started since the last call. With none, it costs one small read.
    pub fn discover(&self) {
        let (mut examined, last) = (self.examined.lock(), self.store.last_id());
        if examined.complete_at == last && (last.is_some() || self.agent().is_some()) {
            return;
        }
        let stored: BTreeSet<JobId> = self.store.ids().into_iter().collect();
        examined.ids.retain(|id| stored.contains(id));
        // A job that was started here is admitted by its call, before its keeper is reaped.
        let is_child = |job: &Job| job.record.keeper.find().is_some_and(|it| it.parent as u32 == std::process::id());
        for id in &stored - &examined.ids {
            match self.store.load(id) {
                Ok(None) => continue,
                Ok(Some(job)) if self.may_see(&job) && !is_child(&job) && self.table.get(id).is_err() => {
                    self.take_up(job, false)
                }
                _ => {}
            }
            examined.ids.insert(id);
        }
        if examined.ids.len() == stored.len() {
            examined.complete_at = last;
        }
    }

    /// The command line sees every job, and follows only those that it is asked about.
    pub fn take_up(&self, mut job: Job, is_anchored: bool) {
        let session = self.agent().map(|agent| &agent.session);
        let in_session = is_anchored || (session.is_some() && job.record.spec.session.as_ref() == session);
        let follows = session.is_some() && (in_session || self.table.viewer.owns(&job) || self.shares_project(&job));
        let link = (follows || ((job.ending.is_none() || job.left_processes()) && !job.may_have_keeper()))
            .then(|| control::attach(&mut job))
            .flatten();
        if follows || session.is_none() {
            self.admit(job, link, None, in_session);
        }
    }

    /// Takes up the job of this project that an id or a name last meant, however long ago that has ended.
    pub fn recall(&self, asked: &str) {
        let is_meant =
            |job: &Job| self.table.viewer.is_near(job) && (job.is_named(asked) || asked.parse() == Ok(job.id()));
        let found = self.store.ids().into_iter().filter_map(|id| self.store.load(id).ok()?).find(is_meant);
        if let Some(job) = found.filter(|job| job.is_over() && self.may_see(job) && self.table.get(job.id()).is_err()) {
            self.admit(job, None, None, false);
        }
    }

    /// Pi sets this variable for the model's commands.
    fn may_see(&self, job: &Job) -> bool {
        !job.record.spec.hidden || self.agent().is_some() || var_os("PI_SESSION_ID").is_none()
    }

    fn shares_project(&self, job: &Job) -> bool {
        let is_of_interest = || match (&job.record.spec.owner, &job.ending) {
            (Some(owner), _) => !job.is_over() || owner.process.is_alive(),
            (None, ending) => ending.as_ref().is_none_or(|ending| sys::now_ms().saturating_sub(ending.at) < LISTED_MS),
        };
        self.table.viewer.is_near(job) && job.record.is_local() && is_of_interest()
    }
}
