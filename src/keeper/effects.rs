//! What the keeper does when its lifecycle says so.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::Keeper;
use super::lifecycle::{Effect, Event, World};
use super::residence::{Lot, here, unwritable};
use crate::control::wire::{Finished, Report};
use crate::job::{Cause, Ending, JobSpec, Record};
use crate::route::Reason;
use crate::sys::{self, ProcessId};

/// Empties the widest pipe, and still ends if a leftover floods it.
const DRAINING_READS: usize = 64;

impl Keeper {
    pub(super) fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::HandOff(reason) => self.hand_off(Lot::reserve(&self.launch), reason),
            // A paused process can't act on SIGTERM until it is continued.
            Effect::Terminate => self.processes.signal_to_stop(&[Signal::TERM, Signal::CONT]),
            Effect::Kill => self.processes.signal_to_stop(&[Signal::KILL]),
            Effect::Conclude(cause) if self.in_foreground => self.report_result(cause),
            Effect::Conclude(cause) => self.end_job(cause),
            Effect::Finish { stopped } => {
                self.end_job(stopped.unwrap_or(self.processes.last_exit));
                self.finish_log();
                if stopped.is_some() {
                    let remains = self.processes.remains();
                    self.broadcast(&Report::Stopped(remains));
                }
            }
        }
    }

    pub(super) fn hand_off(&mut self, lot: Result<Lot, String>, reason: Reason) {
        let Some(record) = self.become_job(lot, false) else {
            // Nobody expects such a command to end, so in the foreground it would hold its caller for good.
            if reason == Reason::Requested {
                self.life.handle(Event::Abort, Instant::now());
            }
            return;
        };
        self.leave_foreground();
        // Only now, so that a burst goes straight to the job's log and need not be moved there.
        self.read_output(DRAINING_READS);
        self.life.handle(Event::BecameJob { timeout: record.timeout_ms.map(Duration::from_millis) }, Instant::now());
        self.broadcast(&Report::HandedOff { record: Box::new(record), reason });
    }

    /// If it fails, all stays as it was, and `handoff_error` says why.
    fn become_job(&mut self, lot: Result<Lot, String>, leftover: bool) -> Option<Record> {
        let launch = &self.launch;
        let detached = launch.spec.detached || (leftover && launch.detach_leftovers);
        let unknown = |pid| ProcessId { pid, started: 0, boot: 0 };
        let keeper = std::process::id() as i32;
        let moved_in = lot.and_then(|lot| {
            let record = Record {
                id: lot.id,
                spec: JobSpec { detached, ..launch.spec.clone() },
                started_at: self.started_at,
                keeper: ProcessId::of(keeper).unwrap_or(unknown(keeper)),
                shell: self.processes.shell_id.unwrap_or(unknown(self.processes.shell)),
                stream: self.processes.stream.clone(),
                timeout_ms: launch.timeout_ms.or(launch.job_timeout_ms.filter(|_| !detached)).filter(|_| !leftover),
                leftover,
                left: if leftover { self.processes.some_ids() } else { Vec::new() },
            };
            // Leftovers hold nobody up, and their command's result needs the whole output.
            let may_drop = !leftover;
            // The log moves last, since nothing can fail after it.
            let stored =
                here().write_record(&record).and_then(|()| self.capture.move_to(lot.folder.log_path(), may_drop));
            stored.map(|()| lot.move_in(record)).map_err(|error| unwritable(launch, &error))
        });
        (self.residence, self.handoff_error) =
            moved_in.map_or_else(|problem| (None, Some(problem)), |home| (home, None));
        if detached && (leftover || self.residence.is_some()) {
            self.owner = None;
        }
        self.residence.as_ref().map(|residence| residence.record.clone())
    }

    fn leave_foreground(&mut self) {
        self.in_foreground = false;
        self.capture.stop_counting_text();
        if let Some(log) = self.capture.writer() {
            log.rename_in_place(here().log_path());
        }
    }

    fn report_result(&mut self, cause: Cause) {
        self.read_output(DRAINING_READS);
        let left_some = cause.exit_code().is_some() && self.processes.has_members();
        let leftovers = if left_some { self.become_job(Lot::reserve(&self.launch), true) } else { None };
        let snapshot = self.capture.snapshot(true);
        let long_output = self.capture.long_output(&snapshot);
        if leftovers.is_none() {
            self.capture.close_temp_file();
        }
        self.leave_foreground();
        let (remains, handoff_error) = (self.processes.remains(), self.handoff_error.take());
        self.broadcast(&Report::Finished(Box::new(Finished {
            cause,
            snapshot,
            long_output,
            remains,
            leftovers,
            handoff_error,
        })));
    }

    /// Records the ending and then announces it, once. Clients hear it even if the store is full or gone.
    fn end_job(&mut self, cause: Cause) {
        if self.residence.as_ref().is_none_or(|residence| residence.ending.is_some()) {
            return;
        }
        self.read_output(DRAINING_READS);
        if !self.processes.has_members() {
            self.finish_log();
        } else if cause.exit_code().is_some() {
            let (left, detached) =
                (self.processes.some_ids(), self.launch.spec.detached || self.launch.detach_leftovers);
            self.owner = self.owner.take().filter(|_| !detached);
            self.revise_record(|record| (record.left, record.spec.detached) = (left, detached));
        }
        let ending = Ending {
            at: sys::now_ms(),
            cause,
            remains: self.processes.remains(),
            log_failure: self.capture.log_failure(),
        };
        let _ = here().write_ending(&ending);
        self.broadcast(&Report::Ended(ending.clone()));
        self.residence.iter_mut().for_each(|residence| residence.ending = Some(ending.clone()));
    }

    fn finish_log(&mut self) {
        if let Some(log) = self.capture.writer() {
            log.finish();
        }
    }

    pub(super) fn adopt(&mut self, owner: ProcessId) {
        let is_free = |spec: &JobSpec| spec.detached && !spec.owner.is_some_and(|present| present.is_alive());
        if self.residence.as_ref().is_some_and(|residence| is_free(&residence.record.spec)) {
            self.revise_record(|record| record.spec.owner = Some(owner));
        }
    }

    fn revise_record(&mut self, revise: impl FnOnce(&mut Record)) {
        let Some(residence) = &mut self.residence else { return };
        revise(&mut residence.record);
        let _ = here().write_record(&residence.record);
        let record = Box::new(residence.record.clone());
        self.broadcast(&Report::Revised(record));
    }
}
