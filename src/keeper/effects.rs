//! What the keeper does when its lifecycle says so.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::folder::{ClaimedFolder, here};
use super::lifecycle::{Effect, Event, World};
use super::taps::piped_failure;
use super::{Capture, FIRST_PROGRESS, Keeper, Processes, Taps};
use crate::control::wire::{Finished, NotStarted, PROTOCOL, Report};
use crate::job::{Cause, Crash, Ending, FOLDER_VARIABLE, JobId, JobSpec, Owner, RESULT_VARIABLE, Record};
use crate::log::drop_side_files;
use crate::output::duration;
use crate::route::{Reason, may_go_on_in_background};
use crate::sys::{self, Machine, ProcessId, files::TempPath};
use crate::trace::{self, OrTrace};

/// Empties the widest pipe, and still ends if a leftover floods it.
const DRAINING_READS: usize = 64;

impl Keeper {
    /// Returns what came of it, if the lifecycle waits to hear.
    pub(super) fn apply(&mut self, effect: Effect) -> Option<Event> {
        trace::step(format_args!("{effect:?}"));
        match effect {
            Effect::Enqueue => return Some(self.enqueue().unwrap_or_else(Event::NotStarted)),
            Effect::Spawn => return Some(self.spawn().unwrap_or_else(Event::NotStarted)),
            Effect::Decline(why) => {
                self.claimed = None;
                self.broadcast(&Report::NotStarted(why));
            }
            Effect::HandOff(reason) => return self.hand_off(reason),
            Effect::KeepLeftovers => {
                if self.claimed.is_none() {
                    self.read_output(DRAINING_READS);
                    self.judge_leftovers();
                }
                return self.move_into_store(true);
            }
            // A paused process can't act on SIGTERM until it is continued.
            Effect::Terminate => self.processes.signal_to_stop(&[Signal::TERM, Signal::CONT]),
            Effect::TerminateGroup => self.processes.terminate_group(),
            Effect::Kill { is_late } => {
                self.processes.needed_kill |= is_late && !self.life.is_in_foreground();
                self.processes.signal_to_stop(&[Signal::KILL]);
            }
            Effect::Answer(cause, refusal) => self.answer(cause, refusal),
            Effect::EndJob(cause) => self.end_job(cause),
            Effect::RecordCrash(cause, pause) => self.record_crash(cause, pause),
            Effect::Finish { was_stopped } => {
                self.capture.finish_log();
                if was_stopped {
                    let remains = self.processes.remains();
                    self.broadcast(&Report::Stopped(remains));
                }
                // A flood leaves memory behind, which a job might then hold for days.
                let was_plain = self.job.take().is_none() && !was_stopped && !self.capture.is_flooding();
                self.is_free = was_plain && !self.processes.has_children;
            }
        }
        None
    }

    /// What the line itself has put behind `&` ends with the host, unless the line says otherwise.
    fn judge_leftovers(&mut self) {
        if !may_go_on_in_background(&self.launch.spec.command) && self.processes.are_deaf_to_hangups() {
            self.launch.detach_leftovers = true;
        }
    }

    fn claim(&mut self) -> Result<JobId, NotStarted> {
        Ok(self.claimed.insert(ClaimedFolder::new(&self.launch).map_err(NotStarted::NoRoom)?).id)
    }

    fn enqueue(&mut self) -> Result<Event, NotStarted> {
        let id = self.claim()?;
        (self.started_at, self.started_uptime_ms) = (sys::now_ms(), sys::uptime_ms());
        self.processes = Processes::spawn_gate(&self.launch, id)
            .map_err(|error| NotStarted::Fault(format!("it cannot start a process: {error}")))?;
        // With no output yet, the move takes one step.
        match self.hand_off(Reason::Requested) {
            Some(queued @ Event::BecameJob { .. }) => Ok(queued),
            outcome => {
                self.processes.signal_to_stop(&[Signal::KILL]);
                let problem = if let Some(Event::NotMoved(problem)) = outcome { problem } else { String::new() };
                Err(NotStarted::NoRoom(problem))
            }
        }
    }

    fn spawn(&mut self) -> Result<Event, NotStarted> {
        let was_queued = self.job.is_some();
        // A command that is asked for as a job doesn't start without a folder.
        if !was_queued && self.launch.handoff.is_some_and(|handoff| handoff.reason == Reason::Requested) {
            self.claim()?;
        }
        self.tap_pipes();
        if let (Some(_), Some(claimed), env) = (self.launch.spec.answer, &self.claimed, &mut self.launch.env) {
            let log = claimed.folder.0.log_path();
            env.extend(log.parent().map(|folder| (FOLDER_VARIABLE.into(), folder.display().to_string())));
        }
        if self.launch.spec.withholds_output() {
            let path = self.launch.temp_dir.join(format!("bg-handoff-{:016x}.result", fastrand::u64(..)));
            self.launch.env.push((RESULT_VARIABLE.into(), path.display().to_string()));
            self.result = Some(TempPath(path));
        }
        self.broadcast(&Report::Starting);
        if !was_queued {
            (self.started_at, self.started_uptime_ms) = (sys::now_ms(), sys::uptime_ms());
        }
        match Processes::spawn(&self.launch) {
            Ok(processes) => std::mem::replace(&mut self.processes, processes).release_shell(),
            Err(NotStarted::Fault(problem) | NotStarted::Impossible(problem)) if was_queued => {
                self.capture.append(format!("bg-handoff: {problem}\n").as_bytes());
                return Err(NotStarted::Impossible(problem));
            }
            Err(why) => return Err(why),
        }
        if was_queued {
            self.record_run();
        }
        if self.revival.is_none() {
            self.launch.env = Vec::new();
        }
        self.run = (Instant::now(), self.capture.end.line());
        self.printed.under_shell = true;
        self.terminal = self.launch.spec.tty.then(Box::default);
        self.progress_at = Instant::now() + FIRST_PROGRESS;
        self.broadcast(&Report::Started { shell: self.processes.shell_id, stream: self.processes.stream.clone() });
        Ok(Event::Spawned)
    }

    /// The command of a job has begun, after its queue or after a crash.
    fn record_run(&mut self) {
        self.leave_foreground();
        let (shell, stream, tapped) = (self.shell_id(), self.processes.stream.clone(), self.launch.spec.tapped);
        let waited_ms = sys::uptime_ms().saturating_sub(self.started_uptime_ms);
        self.revise_record(|record| {
            (record.shell, record.stream, record.spec.tapped) = (shell, stream, tapped);
            match &mut record.crash {
                Some(crash) => crash.restarted_ms = Some(waited_ms),
                None => (record.queued, record.queued_ms) = (false, waited_ms),
            }
        });
    }

    fn record_crash(&mut self, cause: Cause, pause: Duration) {
        self.read_output(DRAINING_READS);
        let last_line = self.capture.end.line() - u64::from(self.capture.recent(1).1.iter().all(|&byte| byte == b'\n'));
        let gap = if last_line == self.capture.end.line() { "\n" } else { "" };
        let (code, pause) = (cause.exit_code().unwrap_or(1), duration(pause.as_millis() as u64));
        self.capture
            .append(format!("{gap}bg-handoff: it crashed with code {code}, and starts again in {pause}\n").as_bytes());
        let first_line = self.run.1;
        self.revise_record(|record| {
            let count = record.crash.map_or(1, |crash| crash.count.saturating_add(1));
            record.crash = Some(Crash { count, cause, first_line, last_line, restarted_ms: None });
        });
    }

    fn shell_id(&self) -> ProcessId {
        self.processes.shell_id.unwrap_or(ProcessId { pid: self.processes.shell, started: 0, boot: 0 })
    }

    /// If that fails, the line runs as it was written.
    fn tap_pipes(&mut self) {
        let launch = &mut self.launch;
        let Some(plan) = launch.taps.take() else { return };
        self.codes = sys::files::create(&plan.codes).or_trace("making a file for codes").map(|_| TempPath(plan.codes));
        let own = self.codes.as_ref().map(|_| Capture::new(launch.temp_dir.clone(), launch.log_cap));
        let taps = own.and_then(|own| Taps::create(&plan.fifos, own).or_trace("making a FIFO"));
        if let (Some(taps), Some(script)) = (taps, launch.argv.last_mut()) {
            (*script, launch.spec.tapped) = (plan.script, !plan.fifos.is_empty());
            self.taps = launch.spec.tapped.then_some(taps);
        }
    }

    fn hand_off(&mut self, reason: Reason) -> Option<Event> {
        let outcome = self.move_into_store(false)?;
        match self.job.as_ref().map(|job| Box::new(job.record.clone())) {
            Some(record) => {
                self.leave_foreground();
                // Only now, so that a burst goes straight to the job's log and need not be moved there.
                self.read_output(DRAINING_READS);
                self.broadcast(&Report::HandedOff { record, reason });
            }
            None => self.broadcast(&Report::Stays),
        }
        Some(outcome)
    }

    /// `None` while there is more to move. If it fails, all stays as it was.
    fn move_into_store(&mut self, leftover: bool) -> Option<Event> {
        let detaches_leftovers = leftover && (self.launch.spec.detached || self.launch.detach_leftovers);
        self.owner.take_if(|_| detaches_leftovers);
        let claimed = match self.claimed.take().map_or_else(|| ClaimedFolder::new(&self.launch), Ok) {
            Ok(claimed) => claimed,
            Err(problem) => return Some(Event::NotMoved(problem)),
        };
        let record = self.record(&claimed, leftover);
        // Leftovers hold nobody up, and their command's result needs the whole output.
        let may_drop = !leftover;
        let has_arrived = here()
            .draft_record(&record)
            .and_then(|()| self.capture.move_to(claimed.folder.0.log_path(), may_drop))
            .and_then(|has_arrived| if has_arrived { here().publish_record().map(|()| true) } else { Ok(false) });
        match has_arrived {
            Err(error) => Some(Event::NotMoved(self.launch.store.unwritable(&error))),
            Ok(false) => {
                self.claimed = Some(claimed);
                None
            }
            Ok(true) => {
                self.owner.take_if(|_| record.spec.detached);
                let timeout = record.timeout_ms.map(Duration::from_millis);
                self.times.keep_beside(&here().log_path());
                self.job = Some(claimed.keep_for(record));
                Some(Event::BecameJob { timeout })
            }
        }
    }

    fn record(&mut self, claimed: &ClaimedFolder, leftover: bool) -> Record {
        let launch = &self.launch;
        let detached = launch.spec.detached || (leftover && launch.detach_leftovers);
        let keeper = std::process::id() as i32;
        Record {
            id: claimed.id,
            spec: JobSpec { detached, ..launch.spec.clone() },
            started_at: self.started_at,
            keeper: ProcessId::of(keeper).unwrap_or(ProcessId { pid: keeper, started: 0, boot: 0 }),
            shell: self.shell_id(),
            stream: self.processes.stream.clone(),
            timeout_ms: launch.timeout_ms.or(launch.job_timeout_ms.filter(|_| !detached)).filter(|_| !leftover),
            leftover,
            left: if leftover { self.processes.some_ids() } else { Vec::new() },
            machine: Some(Machine::this().clone()),
            started_uptime_ms: Some(self.started_uptime_ms),
            socket_folder: claimed.listener.own_folder(),
            queued: launch.is_queued,
            queued_ms: 0,
            protocol: PROTOCOL,
            crash: None,
        }
    }

    fn leave_foreground(&mut self) {
        self.capture.leave_foreground(here().log_path());
        if let Some(mut own) = self.taps.as_mut().and_then(|taps| taps.own.take()) {
            own.close_temp_file(false);
        }
    }

    fn answer(&mut self, cause: Cause, handoff_error: Option<String>) {
        self.claimed = None;
        self.read_output(DRAINING_READS);
        let leftovers = self.job.as_ref().map(|job| job.record.clone());
        // After a stop, nobody may be left to remove the whole log.
        let hid_some = !matches!(cause, Cause::Stopped(_)) && self.taps.as_ref().is_some_and(Taps::hid_some);
        let mut own = self.taps.as_mut().and_then(|taps| taps.own.take());
        let result_is_in_store = own.is_none() && leftovers.is_some();
        let result = own.as_mut().unwrap_or(&mut self.capture);
        let mut snapshot = result.snapshot(true);
        snapshot.raw = self.launch.reports_bytes.then(|| result.raw_output());
        let long_output = result.long_output(&snapshot);
        if !result_is_in_store && let Some(path) = result.close_temp_file(true) {
            drop_side_files(&path);
        }
        if hid_some {
            self.capture.spill();
        }
        let whole_log = match &leftovers {
            Some(record) => hid_some.then(|| self.launch.store.folder(record.id).log_path()),
            None => self.capture.close_temp_file(hid_some),
        };
        self.leave_foreground();
        let (remains, piped) = (self.processes.remains(), piped_failure(self.codes.take()));
        self.broadcast(&Report::Finished(Box::new(Finished {
            cause,
            snapshot,
            long_output,
            whole_log,
            piped,
            remains,
            leftovers,
            handoff_error,
        })));
    }

    /// Records the ending and then announces it. Clients hear it even if the store is full or gone.
    fn end_job(&mut self, cause: Cause) {
        self.read_output(DRAINING_READS);
        if !self.processes.has_members() {
            self.capture.finish_log();
        } else if cause.exit_code().is_some() {
            self.judge_leftovers();
            let (left, detached) =
                (self.processes.some_ids(), self.launch.spec.detached || self.launch.detach_leftovers);
            self.owner = self.owner.take().filter(|_| !detached);
            self.revise_record(|record| (record.left, record.spec.detached) = (left, detached));
        }
        let ending = Ending {
            at: self.started_at + sys::uptime_ms().saturating_sub(self.started_uptime_ms),
            cause: cause.seen_through_shell(),
            is_signal_guessed: cause.seen_through_shell() != cause,
            remains: self.processes.remains(),
            log_failure: self.capture.log_failure(),
            piped: piped_failure(self.codes.take()),
        };
        if let Some(result) = self.result.take().filter(|result| result.0.exists()) {
            std::fs::copy(&result.0, here().result_path()).or_trace("storing another extension's result");
        }
        here().write_ending(&ending).or_trace("recording an ending");
        self.broadcast(&Report::Ended(Box::new(ending.clone())));
        self.job.iter_mut().for_each(|job| job.ending = Some(ending.clone()));
    }

    pub(super) fn adopt(&mut self, heir: Owner) {
        // Which agents live in a process is known only there.
        let gives_way = |owner: &Owner| *owner != heir && (owner.process == heir.process || !owner.process.is_alive());
        let is_free = |spec: &JobSpec| spec.detached && spec.owner.as_ref().is_none_or(gives_way);
        if self.job.as_ref().is_some_and(|job| is_free(&job.record.spec)) {
            self.revise_record(|record| record.spec.owner = Some(heir));
        }
    }

    /// Of a limit that it was not given by its call, and with `detach` of its owner too.
    pub(super) fn set_free(&mut self, detach: bool) {
        let own_limit = self.launch.timeout_ms;
        if own_limit.is_none() {
            self.life.handle(Event::Unlimit, Instant::now());
        }
        self.owner.take_if(|_| detach);
        self.launch.spec.detached |= detach;
        self.revise_record(|record| {
            record.timeout_ms = record.timeout_ms.and(own_limit);
            record.spec.detached |= detach;
        });
    }

    fn revise_record(&mut self, revise: impl FnOnce(&mut Record)) {
        let Some(job) = &mut self.job else { return };
        revise(&mut job.record);
        here().write_record(&job.record).or_trace("revising a record");
        let record = Box::new(job.record.clone());
        self.broadcast(&Report::Revised(record));
    }
}
