//! Finding jobs, following them to their end, stopping them, and clearing them away.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTSTP};
use signal_hook::iterator::Signals;

use super::protocol::{Reply, ShutdownReason};
use super::report::JobReport;
use super::table::Entry;
use super::{Engine, spawn, wording};
use crate::config::OnSessionChange;
use crate::control::wire::{Order, Report};
use crate::control::{self, Link, STOP_DEADLINE};
use crate::job::{Ending, JobId, Stopper};
use crate::store::Job;

/// Pruning reads the whole store, so endings that come together share one pass.
const PRUNE_DELAY: Duration = Duration::from_millis(300);

#[derive(Default)]
pub struct Pruner {
    is_due: AtomicBool,
}

impl Engine {
    /// Takes up the jobs of this Pi and of this session, and settles any whose keeper has died. Returns warnings.
    pub(super) fn find_jobs(self: &Arc<Self>, anchors: &HashSet<String>) -> Vec<String> {
        let (jobs, warnings) = self.store.load_all();
        if !jobs.is_empty() {
            self.prune_soon();
        }
        for mut job in jobs.into_iter().rev() {
            let spec = &job.record.spec;
            let in_session = spec.session.as_ref() == Some(&self.session)
                || spec.anchor.as_ref().is_some_and(|anchor| anchors.contains(anchor));
            if in_session || spec.owner == Some(self.pi) {
                let link = control::attach(&mut job);
                link.iter().for_each(|link| link.remote().send(&Order::Adopt(self.pi)));
                self.follow(job, link, in_session, false);
            } else if (job.ending.is_none() || job.left_processes()) && !job.record.keeper.is_alive() {
                control::attach(&mut job);
            }
        }
        warnings
    }

    /// Puts a job in the table and keeps it current until its keeper is gone.
    pub(super) fn follow(self: &Arc<Self>, job: Job, link: Option<Link>, in_session: bool, is_known_slow: bool) {
        let id = job.id();
        self.table.insert(Entry { job, keeper: link.as_ref().map(Link::remote), in_session, stopped: None });
        let (Some(mut link), engine) = (link, self.clone()) else { return };
        // Without a thread the job goes on, and the next engine finds it.
        let _ = spawn(move || {
            while let Some(report) = link.receive() {
                match report {
                    Report::Ended(ending) => engine.record_ending(id, ending, is_known_slow),
                    Report::Revised(record) => engine.table.update(id, |entry| entry.job.record = *record),
                    Report::Stopped(remains) => engine.table.update(id, |entry| entry.stopped = Some(remains)),
                    _ => {}
                }
            }
            link.reap();
            if let Ok(Entry { job, .. }) = engine.table.get(id) {
                let ending = control::settle(&job, true);
                engine.table.update(id, |entry| {
                    entry.job.ending.get_or_insert(ending);
                    entry.keeper = None;
                });
            }
            engine.prune_soon();
        });
    }

    fn record_ending(&self, id: JobId, ending: Ending, is_known_slow: bool) {
        if let Ok(Entry { job: Job { record, ending: None, .. }, .. }) = self.table.get(id)
            && !record.leftover
        {
            let ms = ending.at.saturating_sub(record.started_at);
            self.learn(&record.spec.cwd, &record.spec.command, is_known_slow, ms, Some(ending.cause));
        }
        self.table.update(id, |entry| entry.job.ending = Some(ending));
    }

    pub(super) fn stop(&self, id: &str, by: Stopper) -> Result<Reply> {
        let before = self.table.resolve(id)?;
        let id = before.job.id();
        ensure!(before.keeper.is_some() || before.job.ending.is_some(), wording::unreachable(&before.job));
        before.keeper.iter().for_each(|keeper| keeper.send(&Order::Stop(by)));
        ensure!(self.table.await_keeper_exit(id, Instant::now() + STOP_DEADLINE), wording::unreachable(&before.job));
        let Entry { job, stopped, .. } = self.table.get(id)?;
        let stopped = stopped.filter(|_| before.keeper.is_some());
        let text = wording::stopped(&job, stopped.as_ref());
        let data = json!(JobReport::of(&job, None));
        self.table.mark(id, |marks| marks.seen = true);
        let summary = text.lines().next().unwrap_or_default().to_owned();
        Ok(Reply { text, data, summary, told: vec![job.record.key()] })
    }

    pub(super) fn mark(self: &Arc<Self>, seen: &[JobId], told: &[JobId]) {
        seen.iter().for_each(|&id| self.table.mark(id, |marks| marks.seen = true));
        told.iter().for_each(|&id| self.table.mark(id, |marks| marks.told = true));
        if !told.is_empty() {
            self.prune_soon();
        }
    }

    /// Returns how many were over, and so removed.
    pub(super) fn remove(&self, ids: &[JobId]) -> usize {
        let over: Vec<Job> = self.table.jobs(ids).into_iter().filter(Job::is_over).collect();
        for job in &over {
            if discard(job) {
                self.table.remove(job.id());
            } else {
                self.table.mark(job.id(), |marks| marks.seen = true);
            }
        }
        over.len()
    }

    fn prune_soon(self: &Arc<Self>) {
        if !self.pruner.is_due.swap(true, Ordering::Relaxed) {
            let engine = self.clone();
            let _ = spawn(move || {
                std::thread::sleep(PRUNE_DELAY);
                engine.prune_if_due();
            });
        }
    }

    fn prune_if_due(&self) {
        if self.pruner.is_due.swap(false, Ordering::Relaxed) {
            let keep = usize::from(self.config().settings.keep_jobs);
            self.store.prune(&self.store.load_all().0, keep).into_iter().for_each(|id| self.table.remove(id));
        }
    }

    pub(super) fn shut_down(&self, reason: ShutdownReason) {
        let config = self.config();
        let stopper = match reason {
            ShutdownReason::Reload => return,
            ShutdownReason::Quit => Some(Stopper::Pi),
            ShutdownReason::SessionChange => {
                (config.settings.on_session_change == OnSessionChange::Stop).then_some(Stopper::Session)
            }
        };
        if let Some(by) = stopper {
            let stopping = self.order_attached_jobs(&Order::Stop(by));
            let deadline = Instant::now() + STOP_DEADLINE / 2;
            stopping.into_iter().for_each(|id| _ = self.table.await_keeper_exit(id, deadline));
        }
        if config.settings.keep_jobs == 0 {
            // On a quit, this Pi's earlier sessions end for good too.
            let is_ending = |entry: &Entry| {
                entry.job.record.spec.session.as_ref() == Some(&self.session)
                    || (stopper.is_some() && self.table.is_own(entry))
            };
            self.table
                .select(|entry| is_ending(entry) && entry.job.is_over())
                .iter()
                .for_each(|entry| _ = discard(&entry.job));
        }
        self.prune_if_due();
    }

    /// Sends to this Pi's jobs that are not detached, and returns them.
    fn order_attached_jobs(&self, order: &Order) -> Vec<JobId> {
        let attached = self.table.select(|entry| self.table.is_own(entry) && !entry.job.record.spec.detached);
        attached
            .iter()
            .filter_map(|entry| entry.keeper.as_ref().map(|keeper| (keeper.send(order), entry.job.id()).1))
            .collect()
    }

    /// The engine shares Pi's process group, so the terminal's signals reach it. It outlives Ctrl+C and a hang-up,
    /// since Pi may still ask it to stop jobs, and it stays awake through Ctrl+Z.
    pub(super) fn handle_signals(self: &Arc<Self>) -> Result<()> {
        let mut signals = Signals::new([SIGINT, SIGHUP, SIGTSTP, SIGCONT])?;
        let engine = self.clone();
        Ok(spawn(move || {
            for signal in signals.forever() {
                match signal {
                    SIGTSTP if engine.config().settings.pause_on_suspend => {
                        drop(engine.order_attached_jobs(&Order::Pause))
                    }
                    SIGCONT => drop(engine.order_attached_jobs(&Order::Resume)),
                    _ => {}
                }
            }
        })?)
    }
}

/// Removes a job's log, and its record too unless its ending has yet to be told. Returns whether all is gone.
fn discard(job: &Job) -> bool {
    match (job.folder.holds(&job.record), job.marks.told) {
        (true, true) => job.folder.remove(),
        (true, false) => job.folder.remove_log(),
        (false, _) => {}
    }
    job.marks.told
}
