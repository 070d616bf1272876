//! Letting the project's watchers and servers know of the model's edits, and waiting until they have reacted.

use std::path::Path;

use super::{Entry, Jobs};
use crate::engine::monitor::{Look, Observation, Outcome};
use crate::engine::protocol::Call;
use crate::job::Policy;
use crate::sys;

impl Jobs {
    /// Whoever started them, the jobs that may react to a change of that file, or of any.
    pub fn may_react(&self, file: Option<&Path>) -> Vec<Entry> {
        if !self.config().settings.alerts {
            return Vec::new();
        }
        let is_near =
            |cwd: &str| file.is_none_or(|file| file.starts_with(cwd) || file.starts_with(&self.table.viewer.cwd));
        let may_react = |Entry { job, keeper, .. }: &Entry| {
            let runs = keeper.is_some() && job.ending.is_none() && !job.record.queued;
            runs && job.serves() && !job.record.spec.hidden && is_near(job.record.spec.project())
        };
        self.table.select(may_react).into_iter().filter(|entry| self.policy_of(&entry.job) != Policy::Silent).collect()
    }

    pub fn before_edit(&self, entries: &[Entry], call: &Call) {
        let current = self.all_current(|it| entries.iter().any(|entry| entry.job.id() == it.job.id()), call);
        current.iter().for_each(|entry| entry.observer.lock().expect_edit());
    }

    pub fn after_edit(&self, entries: &[Entry], call: &Call) {
        for Entry { job, observer, .. } in entries {
            let is_last_told = job.monitor.outcome() != Some(Outcome::Rebuilding)
                && job.monitor.outcome_name().is_some_and(|name| call.has_told(job, &name));
            observer.lock().monitor.step(Observation::Edited { is_last_told }, sys::uptime_ms());
            // It may have been removed since.
            let _ = self.look(job.id(), Look::default());
        }
    }

    pub fn await_reactions(&self, call: &Call) {
        for entry in self.all_current(|entry| entry.job.monitor.has_recent_edit(), call) {
            let _ = self.await_state(entry.job.id(), None, call, |entry| !entry.job.monitor.is_reacting());
        }
    }
}
