//! When a job's monitor is fed: after output, when it asks for it, and for one who waits. An idle job costs nothing.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::table::park_until;
use super::{Entry, Jobs, guarded};
use crate::control::wire::Order;
use crate::engine::monitor::{Kind, Look, Monitor, Observation, State};
use crate::engine::protocol::Call;
use crate::job::JobId;
use crate::sys::{self, ProcessTable};

/// From output to the look at it, which keeps a flood at its speed.
const LOOK_PAUSE_MS: u64 = 500;
/// The same where someone waits, or may be woken by a match.
const WAITING_PAUSE: Duration = Duration::from_millis(30);
/// For how long a request reads to catch up with a running job.
const CATCH_UP: Duration = Duration::from_millis(300);

fn instant_of(uptime_ms: u64) -> Instant {
    Instant::now() + Duration::from_millis(uptime_ms.saturating_sub(sys::uptime_ms()))
}

pub(super) fn look_soon(entry: &mut Entry) {
    let is_read_for = entry.job.record.spec.watch.is_some() || entry.job.monitor.awaits_line();
    let pause = if is_read_for { WAITING_PAUSE.as_millis() as u64 } else { LOOK_PAUSE_MS };
    entry.look_at = entry.look_at.into_iter().chain(entry.keeper.as_ref().map(|_| sys::uptime_ms() + pause)).min();
}

/// When time alone will have changed its state. The person's lists show that, though nobody waits for it.
fn settles_at(monitor: &Monitor, runtime_ms: u64) -> Option<u64> {
    let left_ms = match monitor.state {
        State::Starting | State::Working if !monitor.urls.is_empty() && monitor.listened_ms() == 0 => 0,
        State::Starting => monitor.traits.start_ms.saturating_sub(runtime_ms),
        _ => return None,
    };
    Some(sys::uptime_ms() + left_ms.max(LOOK_PAUSE_MS))
}

impl Jobs {
    /// Returns whether it has read all the output.
    pub(super) fn look(&self, id: JobId, look: Look) -> Result<bool> {
        let observer = self.table.get(id)?.observer;
        let mut observer = observer.lock();
        let (entry, config) = (self.table.get(id)?, self.config());
        // Print mode stays for a job unless it turns out to be a server.
        let may_be_left = self.is_unattended() && observer.monitor.traits.kind == Kind::Unknown;
        let is_awaited = may_be_left || self.table.has_queue_after(&entry);
        let is_fresh = look.is_fresh || entry.settles_at.is_some_and(|at| at <= sys::uptime_ms());
        let look = Look { printed: entry.printed, is_fresh, is_awaited: is_awaited || look.is_awaited, ..look };
        let has_read_all = observer.look(&entry.job, entry.job.log().ok().as_ref(), look);

        // A keeper that has not ended its job in time may have had SIGSTOP, which any order undoes.
        let left_ms = entry
            .job
            .record
            .timeout_ms
            .filter(|_| entry.job.ending.is_none())
            .map(|ms| ms.saturating_sub(entry.job.runtime_ms()));
        let overdue_at = left_ms.map(|ms| sys::uptime_ms().saturating_add(ms.saturating_add(LOOK_PAUSE_MS)));
        let (monitor, mut orders) = (&observer.monitor, Vec::new());
        self.table.update_quietly(id, |now| {
            now.settles_at = settles_at(monitor, entry.job.runtime_ms());
            let look_at = monitor.next_look(is_awaited).into_iter().chain(overdue_at).chain(now.settles_at).min();
            now.look_at = look_at.filter(|_| has_read_all && now.keeper.is_some());
            if !has_read_all || now.printed != entry.printed {
                look_soon(now);
            }
            now.job.monitor = monitor.clone().into();
            let unseen = monitor.errors.open.iter().find(|error| error.line > now.error_seen_to);
            now.error = unseen.filter(|_| config.settings.alerts).map(|error| error.text.clone());
            if !std::mem::replace(&mut now.awaits_output, true) || left_ms == Some(0) {
                orders.push(Order::AwaitOutput(now.printed.bytes));
            }
        });
        // A job that turns out to be a server loses a limit that nobody asked for.
        let (record, limit) = (&entry.job.record, config.job_timeout_ms(false).filter(|_| !config.limits_endless));
        let is_server = monitor.serves() && !record.spec.slow && self.table.viewer.owns(&entry.job);
        orders.extend((is_server && limit.is_some() && record.timeout_ms == limit).then_some(Order::Unlimit));
        orders.iter().for_each(|order| entry.keeper.iter().for_each(|keeper| keeper.send(order)));
        Ok(has_read_all)
    }

    pub(super) fn look_when_due(&self) -> ! {
        self.table.lookout.get_or_init(thread::current);
        loop {
            match self.table.next_look() {
                Some((at, id)) if at <= sys::uptime_ms() => {
                    if guarded(|| self.look(id, Look::default())).is_none() {
                        self.table.update_quietly(id, |entry| entry.look_at = None);
                    }
                }
                next => park_until(next.map(|(at, _)| instant_of(at))),
            }
        }
    }

    /// The job as it is now. Of one that has ended, no match is left unread.
    pub fn current(&self, id: JobId, processes: Option<&ProcessTable>, call: &Call) -> Result<Entry> {
        let (job, give_up_at) = (self.table.get(id)?.job, Instant::now() + CATCH_UP);
        let has_time = || !call.is_cancelled() && (job.is_over() || Instant::now() < give_up_at);
        if !job.is_over() || job.record.spec.watch.is_some() {
            while !self.look(id, Look { is_fresh: true, processes, ..Look::default() })? && has_time() {}
        }
        self.table.get(id)
    }

    /// Newest first, all seen in one reading of the process table.
    pub fn all_current(&self, wanted: impl Fn(&Entry) -> bool, call: &Call) -> Vec<Entry> {
        let entries = self.table.select(wanted);
        let processes = entries.iter().any(|entry| !entry.job.is_over()).then(ProcessTable::read);
        entries.iter().filter_map(|entry| self.current(entry.job.id(), processes.as_ref(), call).ok()).collect()
    }

    pub fn note_typing(&self, entry: &Entry) -> Result<()> {
        self.look(entry.job.id(), Look::default())?;
        entry.observer.lock().monitor.step(Observation::Typed, sys::uptime_ms());
        Ok(())
    }

    /// The job, once its state `is_done`, or it has ended, or the call is cut short, or at `deadline`.
    pub fn await_state(
        &self,
        id: JobId,
        deadline: Option<Instant>,
        call: &Call,
        is_done: impl Fn(&Entry) -> bool,
    ) -> Result<Entry> {
        let look = Look { is_awaited: true, ..Look::default() };
        self.wait(id, look, deadline, call, |entry| entry.job.ending.is_some() || is_done(entry))
    }

    /// Whether the output has grown past so many bytes. Returns once it has, or can't.
    pub fn await_output(&self, id: JobId, past: u64, call: &Call) -> Result<bool> {
        let has_grown = |entry: &Entry| entry.job.log().is_ok_and(|log| log.end().offset > past);
        Ok(has_grown(&self.wait(id, Look::default(), None, call, has_grown)?))
    }

    /// Takes that `look` again and again, also until its search has found a line or the job's keeper is gone.
    pub fn wait(
        &self,
        id: JobId,
        mut look: Look,
        deadline: Option<Instant>,
        call: &Call,
        is_done: impl Fn(&Entry) -> bool,
    ) -> Result<Entry> {
        call.wake_this_thread();
        loop {
            self.table.wake_this_thread(id);
            let has_read_all = self.look(id, Look { search: look.search.as_deref_mut(), ..look })?;
            let (entry, now) = (self.table.get(id)?, Instant::now());
            let is_over = entry.keeper.is_none() || call.is_cut_short() || deadline.is_some_and(|at| at <= now);
            if is_over || is_done(&entry) || look.search.as_ref().is_some_and(|search| search.found.is_some()) {
                return Ok(entry);
            }
            if has_read_all {
                let look_at = entry.job.monitor.next_look(true).filter(|_| look.is_awaited);
                park_until(look_at.map(instant_of).into_iter().chain(deadline).min());
                self.table.await_entry(id, Some(now + WAITING_PAUSE), |entry| entry.keeper.is_none())?;
            }
        }
    }
}
