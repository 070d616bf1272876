//! What only the person does to a job.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::protocol::Recipe;
use super::table::Entry;
use super::{Engine, type_into, wording};
use crate::control::wire::Order;
use crate::job::JobId;
use crate::store::Job;

const ANSWER_LIMIT: Duration = Duration::from_secs(3);

impl Engine {
    pub(super) fn type_for_person(&self, id: JobId, text: &str, keys: &str) -> Result<()> {
        let Entry { job, keeper, .. } = self.table.get(id)?;
        type_into(&job, keeper, text, keys, || false).map(drop)
    }

    pub(super) fn detach(&self, id: JobId) -> Result<()> {
        let Entry { job, keeper, .. } = self.table.get(id)?;
        ensure!(!job.is_over(), "{id} has ended.");
        keeper.with_context(|| wording::unreachable(&job))?.send(&Order::Detach);
        let is_done = |entry: &Entry| entry.job.record.spec.detached || entry.keeper.is_none();
        let entry = self.table.await_entry(id, Instant::now() + ANSWER_LIMIT, is_done);
        let is_detached = entry.is_some_and(|entry| entry.job.record.spec.detached);
        ensure!(
            is_detached,
            "{id} was not detached: it has ended, or an earlier release started it. Restart it first."
        );
        Ok(())
    }

    pub(super) fn recipe(&self, id: JobId) -> Result<Recipe> {
        let job = self.table.get(id)?.job;
        ensure!(job.record.spec.answer.is_none(), wording::no_restart(&job));
        let Job { record, ending, .. } = job;
        let own_limit = record.timeout_ms.filter(|&ms| Some(ms) != self.config().job_timeout_ms(false));
        let spec = record.spec;
        Ok(Recipe {
            command: spec.command,
            cwd: spec.cwd,
            name: spec.name,
            detach: spec.detached,
            tty: spec.tty,
            policy: spec.policy,
            watch: spec.watch,
            after: spec.after.filter(|_| record.queued && ending.is_none()),
            timeout_seconds: own_limit.map(|ms| ms as f64 / 1000.0),
        })
    }
}
