//! When a job's monitor is fed: after output, when it asks for it, and for one who waits. An idle job costs nothing.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::table::park_until;
use super::{Entry, Jobs, guarded};
use crate::control::wire::Order;
use crate::engine::monitor::{Kind, Look, Observation, Search};
use crate::engine::protocol::Call;
use crate::job::JobId;
use crate::sys::{self, ProcessTable};

/// From output to the look at it, which keeps a flood at its speed.
pub(super) const LOOK_PAUSE_MS: u64 = 500;
/// The same where someone waits.
const WAITING_PAUSE: Duration = Duration::from_millis(30);
/// For how long a request reads to catch up with a running job.
const CATCH_UP: Duration = Duration::from_millis(300);

fn instant_of(uptime_ms: u64) -> Instant {
    Instant::now() + Duration::from_millis(uptime_ms.saturating_sub(sys::uptime_ms()))
}

impl Jobs {
    /// Returns whether it has read all the output.
    fn look(&self, id: JobId, look: Look) -> Result<bool> {
        let observer = self.table.get(id)?.observer;
        let mut observer = observer.lock();
        let (entry, config) = (self.table.get(id)?, self.config());
        // Print mode stays for a job unless it turns out to be a server.
        let may_be_left =
            self.agent().is_some_and(|it| it.is_unattended) && observer.monitor.traits.kind == Kind::Unknown;
        let is_awaited = may_be_left || self.table.has_queue_after(&entry);
        let look = Look { printed: entry.printed, is_awaited: is_awaited || look.is_awaited, ..look };
        let has_read_all = observer.look(&entry.job, entry.job.log().ok().as_ref(), look);

        let (monitor, mut orders) = (&observer.monitor, Vec::new());
        self.table.update_quietly(id, |now| {
            let is_behind = !has_read_all || now.printed != entry.printed;
            let look_at =
                if is_behind { Some(sys::uptime_ms() + LOOK_PAUSE_MS) } else { monitor.next_look(is_awaited) };
            now.look_at = look_at.filter(|_| now.keeper.is_some());
            now.job.monitor = monitor.clone().into();
            let unseen = monitor.errors.open.iter().find(|error| error.line > now.error_seen_to);
            now.error = unseen.filter(|_| config.settings.alerts).map(|error| error.text.clone());
            if !std::mem::replace(&mut now.awaits_output, true) {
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
        mut is_done: impl FnMut(&Entry) -> bool,
    ) -> Result<Entry> {
        self.wait(id, deadline, call, || {
            let has_read_all = self.look(id, Look { is_awaited: true, ..Look::default() })?;
            let entry = self.table.get(id)?;
            let look_at = if has_read_all { entry.job.monitor.next_look(true) } else { Some(0) };
            Ok((is_done(&entry), look_at))
        })
    }

    /// The same for a state that only output changes, or for a `search` that has found its line.
    pub fn await_output(
        &self,
        id: JobId,
        mut search: Option<&mut Search>,
        call: &Call,
        mut is_done: impl FnMut(&Entry) -> bool,
    ) -> Result<Entry> {
        self.wait(id, None, call, || {
            let has_read_all = self.look(id, Look { search: search.as_deref_mut(), ..Look::default() })?;
            let has_found = search.as_ref().is_some_and(|search| search.found.is_some());
            Ok((has_found || is_done(&self.table.get(id)?), (!has_read_all).then_some(0)))
        })
    }

    /// `look` says whether the wait is over, and when to look again unasked.
    fn wait(
        &self,
        id: JobId,
        deadline: Option<Instant>,
        call: &Call,
        mut look: impl FnMut() -> Result<(bool, Option<u64>)>,
    ) -> Result<Entry> {
        call.wake_this_thread();
        loop {
            self.table.wake_this_thread(id);
            let ((is_done, look_at), entry, now) = (look()?, self.table.get(id)?, Instant::now());
            let is_gone = entry.job.ending.is_some() || entry.keeper.is_none();
            if is_done || is_gone || call.is_cut_short() || deadline.is_some_and(|at| at <= now) {
                return Ok(entry);
            }
            park_until(look_at.map(instant_of).into_iter().chain(deadline).min());
            if look_at != Some(0) {
                self.table.await_entry(id, Some(now + WAITING_PAUSE), |entry| entry.job.ending.is_some())?;
            }
        }
    }
}
