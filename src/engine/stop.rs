//! Stopping one job, or an agent's jobs at its end.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::calls::Call;
use super::endings::{self, DIGEST_BYTES};
use super::protocol::{Reply, ShutdownReason};
use super::report::JobReport;
use super::table::Entry;
use super::telling::Telling;
use super::{Engine, wording};
use crate::config::OnSessionChange;
use crate::control::STOP_DEADLINE;
use crate::control::wire::Order;
use crate::job::{JobId, Stopper};

impl Engine {
    pub(super) fn stop(&self, id: &str, by: Stopper, call: &Call) -> Result<Reply> {
        let before = match (by, id.parse()) {
            (Stopper::User, Ok(id)) => self.table.get(id)?,
            _ => self.table.named_for_change(self.resolve(id)?, id)?,
        };
        let id = before.job.id();
        ensure!(before.keeper.is_some() || before.job.ending.is_some(), wording::unreachable(&before.job));
        // To its owner, a stop by another agent is news.
        let is_anothers = by == Stopper::Agent && self.table.foreign(&before).is_some();
        before
            .keeper
            .iter()
            .for_each(|keeper| keeper.send(&Order::Stop(if is_anothers { Stopper::System } else { by })));
        ensure!(self.table.await_keeper_exit(id, Instant::now() + STOP_DEADLINE), wording::unreachable(&before.job));
        let Entry { job, stopped, .. } = self.table.get(id)?;
        let (summary, warnings) = wording::stopped(&job, stopped.filter(|_| before.keeper.is_some()).as_ref());
        let mut telling = Telling::from(summary.clone()).then(warnings.join("\n"));
        if by == Stopper::Agent {
            telling = endings::complete(telling, &job, call, DIGEST_BYTES);
        }
        self.table.mark(id, |marks| marks.seen = true);
        Ok(Reply { warnings, ..Reply::new(telling, json!(JobReport::of(&job, None)), summary) })
    }

    pub(super) fn shut_down(&self, reason: ShutdownReason) {
        let settings = &self.config().settings;
        let stopper = match reason {
            ShutdownReason::Reload => return,
            ShutdownReason::Quit if self.table.owner.agent.is_some() => Some(Stopper::Session),
            ShutdownReason::Quit => Some(Stopper::Pi),
            ShutdownReason::SessionChange => {
                (settings.on_session_change == OnSessionChange::Stop).then_some(Stopper::Session)
            }
        };
        if let Some(by) = stopper {
            let stopping = self.order_attached_jobs(&Order::Stop(by));
            let deadline = Instant::now() + STOP_DEADLINE / 2;
            stopping.into_iter().for_each(|id| _ = self.table.await_keeper_exit(id, deadline));
        }
        if settings.keep_jobs == 0 {
            // On a quit, this agent's earlier sessions end for good too.
            let is_ending = |entry: &Entry| {
                entry.job.record.spec.session.as_ref() == Some(&self.session)
                    || (stopper.is_some() && self.table.is_own(&entry.job))
            };
            self.remove(&self.table.select(is_ending).iter().map(|entry| entry.job.id()).collect::<Vec<_>>());
        }
        self.prune_if_due();
    }

    /// Sends to this agent's jobs that are not detached, and returns them.
    pub(super) fn order_attached_jobs(&self, order: &Order) -> Vec<JobId> {
        let attached = self.table.select(|entry| self.table.is_own(&entry.job) && !entry.job.record.spec.detached);
        attached
            .iter()
            .filter_map(|entry| entry.keeper.as_ref().map(|keeper| (keeper.send(order), entry.job.id()).1))
            .collect()
    }
}
