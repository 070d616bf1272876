//! The jobs in memory. Every change is announced to the extension, in order, and wakes those who wait for it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread, ThreadId};
use std::time::Instant;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::Viewer;
use super::standing::is_unread_failure;
use crate::control::Remote;
use crate::control::wire::Printed;
use crate::engine::messages::incidents::hold_by;
use crate::engine::monitor::{Observed, Observer, Turn};
use crate::engine::protocol::{JobView, Message, emit};
use crate::job::{JobId, Remains};
use crate::store::{Job, Marks};
use crate::trace::OrTrace;

const MAX_RUNNING_JOBS: usize = 512;
/// Each job takes one descriptor, and these are kept for commands and reads.
const SPARE_DESCRIPTORS: usize = 24;

#[derive(Clone)]
pub struct Entry {
    pub job: Observed,
    pub lineage: String,
    /// Present while the keeper lives.
    pub keeper: Option<Remote>,
    pub in_session: bool,
    /// What the last stop left.
    pub stopped: Option<Remains>,
    pub killed_by_model: bool,
    /// The first open one past line `error_seen_to`, up to which the person has looked.
    pub(super) error: Option<String>,
    pub(super) error_seen_to: u64,
    pub(super) observer: Arc<Mutex<Observer>>,
    pub(super) printed: Printed,
    /// The keeper will say when there is more than `printed`.
    pub(super) awaits_output: bool,
    /// By `uptime_ms`.
    pub(super) look_at: Option<u64>,
    /// The look from then on takes in the processes, whether or not the monitor asks for that.
    pub(super) settles_at: Option<u64>,
}

impl Entry {
    pub(super) fn new(job: Job, observer: Observer, in_session: bool) -> Self {
        Self {
            lineage: job.record.lineage(),
            job: Observed::new(job, observer.monitor.clone()),
            keeper: None,
            in_session,
            stopped: None,
            killed_by_model: false,
            error: None,
            error_seen_to: 0,
            printed: observer.monitor.printed,
            observer: Arc::new(observer.into()),
            awaits_output: false,
            look_at: None,
            settles_at: None,
        }
    }

    /// The conditions for which it is still queued.
    fn waits_for(&self) -> impl Iterator<Item = (&String, bool)> {
        self.job.record.spec.conditions().filter(|_| self.job.record.queued && self.job.ending.is_none())
    }
}

#[derive(Default)]
struct Entries {
    by_id: BTreeMap<JobId, Entry>,
    announced: HashMap<JobId, JobView>,
    /// By job, so that a change wakes only those who wait for it.
    waiters: HashMap<JobId, HashMap<ThreadId, Thread>>,
}

impl Entries {
    fn latest_of(&self, lineage: &str) -> Option<&Entry> {
        self.by_id.values().rev().find(|entry| entry.lineage == lineage)
    }

    /// Each job that it waits for, the nearest first, with what that means to the one behind it. Of several at one
    /// place, it is the one that is furthest from giving a turn.
    fn queue_before<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = (&'a Entry, Turn)> {
        let before = |&(entry, _): &(&'a Entry, Turn)| {
            let all = entry.waits_for().filter_map(|(lineage, is_server)| {
                self.latest_of(lineage).map(|before| (before, before.job.monitor.turn(is_server)))
            });
            all.min_by_key(|&(_, turn)| Reverse(turn))
        };
        std::iter::successors(Some((entry, Turn::Later)), before).skip(1).take(self.by_id.len())
    }

    fn holder_of<'a>(&'a self, entry: &'a Entry) -> Option<&'a Entry> {
        self.queue_before(entry).find_map(|(before, turn)| (turn == Turn::Held).then_some(before))
    }

    fn wake_waiters(&mut self, id: JobId) {
        self.waiters.remove(&id).into_iter().flatten().for_each(|(_, waiter)| waiter.unpark());
    }
}

pub struct Table {
    pub viewer: Viewer,
    entries: Mutex<Entries>,
    /// The thread that looks at jobs when that is due.
    pub(super) lookout: OnceLock<Thread>,
    highest_id: AtomicU64,
    /// Commands that may become jobs at any moment.
    reserved: AtomicUsize,
}

/// Room for one more job, until it is dropped.
pub struct Reservation<'a>(&'a Table);

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.reserved.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Table {
    pub(super) fn new(viewer: Viewer) -> Self {
        Self { viewer, entries: Mutex::default(), lookout: OnceLock::new(), highest_id: 0.into(), reserved: 0.into() }
    }

    pub fn highest_id(&self) -> JobId {
        JobId(self.highest_id.load(Ordering::Relaxed))
    }

    /// The error follows a colon in a message.
    pub fn reserve(&self) -> Result<Reservation<'_>, String> {
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let limit = MAX_RUNNING_JOBS.min(descriptors.saturating_sub(SPARE_DESCRIPTORS));
        let entries = self.entries.lock();
        let running = entries.by_id.values().filter(|entry| entry.job.ending.is_none() && self.viewer.owns(&entry.job));
        let (taken, room) = (running.count() + self.reserved.fetch_add(1, Ordering::Relaxed), Reservation(self));
        match limit {
            _ if taken < limit => Ok(room),
            MAX_RUNNING_JOBS => Err(format!("{limit} jobs are running, which is the limit")),
            _ => Err(format!("{limit} jobs are running, which is all that `ulimit -n` allows")),
        }
    }

    pub(super) fn insert(&self, entry: Entry) {
        let (id, mut entries) = (entry.job.id(), self.entries.lock());
        let may_replace = entry.job.record.spec.name.is_some() || entry.job.record.spec.first_key.is_some();
        self.highest_id.fetch_max(id.0, Ordering::Relaxed);
        entries.by_id.insert(id, entry);
        self.announce(&mut entries, id);
        if may_replace {
            self.announce_all(&mut entries, |entry| entry.job.id() < id && is_unread_failure(&entry.job));
        }
    }

    pub(super) fn update(&self, id: JobId, change: impl FnOnce(&mut Entry)) {
        self.update_quietly(id, change);
        self.entries.lock().wake_waiters(id);
    }

    /// For what a look has found. Those who wait take their own looks, and would wake each other without end.
    pub(super) fn update_quietly(&self, id: JobId, change: impl FnOnce(&mut Entry)) {
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.by_id.get_mut(&id) {
            change(entry);
            entry.job.follow_record();
            self.announce(&mut entries, id);
        }
    }

    /// Also the queued jobs, since it may have come to hold one up.
    fn announce(&self, entries: &mut Entries, changed: JobId) {
        self.announce_all(entries, |entry| entry.job.id() == changed || entry.waits_for().next().is_some());
    }

    fn announce_all(&self, entries: &mut Entries, may_have_changed: impl Fn(&Entry) -> bool) {
        if self.viewer.agent.is_none() {
            return;
        }
        let view = |entry: &Entry| {
            let later = entries.by_id.range(entry.job.id()..).skip(1).map(|(_, later)| &*later.job);
            self.viewer.view(entry, entries.holder_of(entry).map(|holder| hold_by(&holder.job)), later)
        };
        let views: Vec<JobView> = entries.by_id.values().filter(|entry| may_have_changed(entry)).map(view).collect();
        for view in views {
            if entries.announced.insert(view.id, view.clone()).as_ref() != Some(&view) {
                emit(&Message::Job { job: view.into() });
            }
        }
        self.lookout.get().into_iter().for_each(Thread::unpark);
    }

    /// Marks that can't be stored still hold here. Those of another's job are its owner's to store.
    pub fn mark(&self, id: JobId, change: impl Fn(&mut Marks)) {
        self.update(id, |entry| {
            let (is_foreign, job) = (self.viewer.foreign(entry).is_some(), &mut entry.job);
            let before = job.marks.clone();
            change(&mut job.marks);
            if job.marks != before && !is_foreign && job.folder.holds(&job.record) {
                job.folder.change_marks(change).or_trace("writing marks");
            }
        });
    }

    pub(super) fn remove(&self, id: JobId) {
        let mut entries = self.entries.lock();
        entries.by_id.remove(&id);
        entries.wake_waiters(id);
        entries.announced.remove(&id).into_iter().for_each(|_| emit(&Message::Removed { job: id }));
    }

    /// Newest first.
    pub fn select(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.entries.lock().by_id.values().rev().filter(|entry| wanted(entry)).cloned().collect()
    }

    /// The same with no copies, of which many calls at once would make too many.
    pub(super) fn among<T>(&self, wanted: impl Fn(&Entry) -> bool, work: impl FnOnce(&[&Entry]) -> T) -> T {
        work(&self.entries.lock().by_id.values().rev().filter(|entry| wanted(entry)).collect::<Vec<_>>())
    }

    pub fn get(&self, id: JobId) -> Result<Entry> {
        self.entries.lock().by_id.get(&id).cloned().with_context(|| format!("There is no job {id} any more."))
    }

    /// Those that are still there, in the order given.
    pub fn jobs(&self, ids: &[JobId]) -> Vec<Job> {
        ids.iter().filter_map(|&id| self.get(id).ok()).map(|entry| Job::clone(&entry.job)).collect()
    }

    pub fn latest_of(&self, lineage: &str) -> Option<Entry> {
        self.entries.lock().latest_of(lineage).cloned()
    }

    /// The jobs that it is queued after, the nearest first, with what each means to the one behind it.
    pub fn queue_before(&self, entry: &Entry) -> Vec<(Entry, Turn)> {
        self.entries.lock().queue_before(entry).map(|(before, turn)| (before.clone(), turn)).collect()
    }

    /// The job that keeps it in the queue until someone acts.
    pub fn holder_of(&self, entry: &Entry) -> Option<Observed> {
        self.entries.lock().holder_of(entry).map(|holder| holder.job.clone())
    }

    pub(super) fn has_queue_after(&self, entry: &Entry) -> bool {
        self.entries.lock().by_id.values().any(|other| other.waits_for().any(|(lineage, _)| *lineage == entry.lineage))
    }

    pub(super) fn next_look(&self) -> Option<(u64, JobId)> {
        self.entries.lock().by_id.values().filter_map(|entry| Some((entry.look_at?, entry.job.id()))).min()
    }

    /// The next change that the job's keeper reports unparks this thread.
    pub(super) fn wake_this_thread(&self, id: JobId) {
        self.entries.lock().waiters.entry(id).or_default().insert(thread::current().id(), thread::current());
    }

    /// The entry, once it `is_done` or at `deadline`. It takes no looks.
    pub fn await_entry(&self, id: JobId, deadline: Option<Instant>, is_done: impl Fn(&Entry) -> bool) -> Result<Entry> {
        loop {
            self.wake_this_thread(id);
            let entry = self.get(id)?;
            if is_done(&entry) || deadline.is_some_and(|at| at <= Instant::now()) {
                return Ok(entry);
            }
            park_until(deadline);
        }
    }
}

pub(super) fn park_until(deadline: Option<Instant>) {
    deadline.map_or_else(thread::park, |at| thread::park_timeout(at.saturating_duration_since(Instant::now())));
}
