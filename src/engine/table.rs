//! The jobs of this agent and of this session. Every change is announced to the extension, in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use parking_lot::{Condvar, Mutex};
use rustix::process::{Resource, getrlimit};

use super::protocol::{JobView, Message, StallView};
use super::stall::Stall;
use super::{emit, wording};
use crate::control::Remote;
use crate::job::{Cause, JobId, Owner, Remains};
use crate::output::{LiveErrors, one_line};
use crate::store::{Job, Marks};
use crate::trace::OrTrace;

const MAX_RUNNING_JOBS: usize = 512;
/// Each job takes one descriptor, and these are kept for commands and reads.
const SPARE_DESCRIPTORS: usize = 24;

#[derive(Clone)]
pub struct Entry {
    pub job: Job,
    /// Present while the keeper lives.
    pub keeper: Option<Remote>,
    pub in_session: bool,
    /// What the last stop left.
    pub stopped: Option<Remains>,
    /// Why it is not going on, and the name under which that is told.
    pub stall: Option<(Stall, String)>,
    pub urls: Vec<String>,
    pub errors: Arc<Mutex<LiveErrors>>,
    /// The first of those past line `error_seen_to`, up to which the person has looked.
    pub error: Option<String>,
    pub error_seen_to: u64,
    /// Its own, so that a change wakes only those who wait for this job.
    changed: Arc<Condvar>,
}

impl Entry {
    pub fn new(job: Job, keeper: Option<Remote>, in_session: bool) -> Self {
        Self {
            job,
            keeper,
            in_session,
            stopped: None,
            stall: None,
            urls: Vec::new(),
            errors: Arc::default(),
            error: None,
            error_seen_to: 0,
            changed: Arc::default(),
        }
    }

    pub fn serves(&self) -> bool {
        self.job.ending.is_none() && self.job.record.spec.serves(&self.urls)
    }
}

pub struct Table {
    pub owner: Owner,
    /// The other agents of this process, at the engine's start.
    siblings: Vec<Option<String>>,
    entries: Mutex<BTreeMap<JobId, Entry>>,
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

/// The running job of that name, or else the newest. `jobs` come newest first.
pub fn by_name<'a>(name: &str, jobs: &[&'a Job]) -> Result<&'a Job> {
    let is_named =
        |job: &&Job| job.record.spec.name.as_ref().is_some_and(|own| own.trim().eq_ignore_ascii_case(name.trim()));
    let named: Vec<&Job> = jobs.iter().copied().filter(is_named).collect();
    let running: Vec<&Job> = named.iter().copied().filter(|job| job.ending.is_none()).collect();
    match (&running[..], named.first()) {
        (&[job], _) | ([], Some(&job)) => Ok(job),
        ([], None) => bail!(wording::unknown_job(name, jobs)),
        _ => bail!(wording::ambiguous_name(name, &running)),
    }
}

impl Table {
    pub fn new(owner: Owner, siblings: Vec<Option<String>>) -> Self {
        Self { owner, siblings, entries: Mutex::default(), highest_id: 0.into(), reserved: 0.into() }
    }

    pub fn highest_id(&self) -> JobId {
        JobId(self.highest_id.load(Ordering::Relaxed))
    }

    pub fn is_own(&self, job: &Job) -> bool {
        job.record.spec.owner.as_ref() == Some(&self.owner) && job.record.is_local()
    }

    /// Whose it is, if it only shares the project.
    pub fn foreign(&self, entry: &Entry) -> Option<&'static str> {
        match &entry.job.record.spec.owner {
            _ if entry.in_session || self.is_own(&entry.job) => None,
            None => Some("command line"),
            Some(owner) if owner.process == self.owner.process => Some("another agent"),
            Some(owner) if owner.process.is_alive() => Some("another Pi"),
            Some(_) => Some("an earlier Pi"),
        }
    }

    /// Another's job is stopped or typed into only by its id, since a name is easily shared.
    pub fn named_for_change(&self, entry: Entry, asked: &str) -> Result<Entry> {
        match self.foreign(&entry).filter(|_| asked.parse() != Ok(entry.job.id())) {
            Some(whose) => bail!(wording::only_by_id(&entry.job, whose)),
            None => Ok(entry),
        }
    }

    /// No other living agent is responsible for telling it. Of one on another machine, only the ending is known.
    pub fn is_ours_to_tell(&self, job: &Job) -> bool {
        match &job.record.spec.owner {
            _ if !job.record.is_local() => job.ending.is_some(),
            Some(owner) if owner.process == self.owner.process => !self.siblings.contains(&owner.agent),
            Some(owner) => !owner.process.is_alive(),
            None => true,
        }
    }

    /// The error follows a colon in a message.
    pub fn reserve(&self) -> Result<Reservation<'_>, String> {
        let descriptors = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let limit = MAX_RUNNING_JOBS.min(descriptors.saturating_sub(SPARE_DESCRIPTORS));
        let entries = self.entries.lock();
        let running = entries.values().filter(|entry| entry.job.ending.is_none() && self.is_own(&entry.job)).count();
        let (taken, room) = (running + self.reserved.fetch_add(1, Ordering::Relaxed), Reservation(self));
        match limit {
            _ if taken < limit => Ok(room),
            MAX_RUNNING_JOBS => Err(format!("{limit} jobs are running, which is the limit")),
            _ => Err(format!("{limit} jobs are running, which is all that `ulimit -n` allows")),
        }
    }

    pub fn insert(&self, entry: Entry) {
        self.highest_id.fetch_max(entry.job.id().0, Ordering::Relaxed);
        let mut entries = self.entries.lock();
        emit(&Message::Job { job: self.view(&entry).into() });
        entries.insert(entry.job.id(), entry);
    }

    pub fn update(&self, id: JobId, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries.lock().get_mut(&id) {
            change(entry);
            emit(&Message::Job { job: self.view(entry).into() });
            entry.changed.notify_all();
        }
    }

    /// Marks that can't be stored still hold for this engine. Those of another's job are its owner's to store.
    pub fn mark(&self, id: JobId, change: impl Fn(&mut Marks)) {
        self.update(id, |entry| {
            let (is_foreign, job) = (self.foreign(entry).is_some(), &mut entry.job);
            let before = job.marks.clone();
            change(&mut job.marks);
            if job.marks != before && !is_foreign && job.folder.holds(&job.record) {
                job.folder.change_marks(change).or_trace("writing marks");
            }
        });
    }

    pub fn remove(&self, id: JobId) {
        if let Some(entry) = self.entries.lock().remove(&id) {
            entry.changed.notify_all();
            emit(&Message::Removed { job: id });
        }
    }

    /// Newest first.
    pub fn select(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.entries.lock().values().rev().filter(|entry| wanted(entry)).cloned().collect()
    }

    pub fn get(&self, id: JobId) -> Result<Entry> {
        self.entries.lock().get(&id).cloned().with_context(|| format!("There is no job {id} any more."))
    }

    /// Those that are still there, in the order given.
    pub fn jobs(&self, ids: &[JobId]) -> Vec<Job> {
        let entries = self.entries.lock();
        ids.iter().filter_map(|id| entries.get(id)).map(|entry| entry.job.clone()).collect()
    }

    /// Takes an id or a name, as the model wrote it. A name means this agent's own job before any other.
    pub fn resolve(&self, text: &str) -> Result<Entry> {
        let all = self.entries.lock();
        let entries: BTreeMap<JobId, &Entry> =
            all.iter().filter(|(_, entry)| !entry.job.record.spec.hidden).map(|(&id, entry)| (id, entry)).collect();
        match text.parse().ok().and_then(|id| entries.get(&id)) {
            Some(&entry) => {
                let is_name = |other: &&&Entry| {
                    other.job.record.spec.name.as_deref() == Some(text) && other.job.id() != entry.job.id()
                };
                match entries.values().rev().find(is_name).filter(|_| !text.starts_with('j')) {
                    Some(other) => bail!(
                        "\"{text}\" is the name of {} and the number of {}. Give an id.",
                        other.job.id(),
                        entry.job.id()
                    ),
                    None => Ok(entry.clone()),
                }
            }
            None => {
                let jobs = |with_foreign: bool| -> Vec<&Job> {
                    let wanted = entries.values().rev().filter(|entry| with_foreign || self.foreign(entry).is_none());
                    wanted.map(|entry| &entry.job).collect()
                };
                let own = jobs(false);
                let job = match by_name(text, &own) {
                    Err(_) => by_name(text, &jobs(true)),
                    found => found,
                };
                Ok(entries[&job?.id()].clone())
            }
        }
    }

    /// The entry, once it `is_done` or at `deadline`.
    pub fn await_entry(&self, id: JobId, deadline: Instant, is_done: impl Fn(&Entry) -> bool) -> Option<Entry> {
        let mut entries = self.entries.lock();
        let changed = entries.get(&id)?.changed.clone();
        changed.wait_while_until(
            &mut entries,
            |entries| entries.get(&id).is_some_and(|entry| !is_done(entry)),
            deadline,
        );
        entries.get(&id).cloned()
    }

    pub fn await_ending(&self, id: JobId, deadline: Instant) -> Option<Job> {
        self.await_entry(id, deadline, |entry| entry.job.ending.is_some()).map(|entry| entry.job)
    }

    /// Whether the keeper was gone by `deadline`.
    pub fn await_keeper_exit(&self, id: JobId, deadline: Instant) -> bool {
        self.await_entry(id, deadline, |entry| entry.keeper.is_none()).is_none_or(|entry| entry.keeper.is_none())
    }

    fn view(&self, entry: &Entry) -> JobView {
        let (job, spec, foreign) = (&entry.job, &entry.job.record.spec, self.foreign(entry));
        JobView {
            id: job.id(),
            key: job.record.key(),
            label: one_line(spec.name.as_ref().unwrap_or(&spec.command), 300),
            name: spec.name.as_ref().map(|name| one_line(name, 300)),
            command: one_line(&spec.command, 2000),
            cwd: one_line(&spec.cwd, 1000),
            log_path: job.folder.log_path().display().to_string(),
            status: job.status(),
            outcome: job.cause().map(|cause| wording::outcome(&job.record, cause)),
            stopped_by: if let Some(Cause::Stopped(by)) = job.cause() { Some(by) } else { None },
            started_at: job.record.started_at.saturating_add(job.record.queued_ms),
            ended_at: job.ending.as_ref().map(|ending| ending.at),
            lingering: entry.keeper.is_some() && job.left_processes(),
            anchor: spec.anchor.clone(),
            in_session: entry.in_session,
            foreign,
            by_person: spec.by_person,
            hidden: spec.hidden,
            tty: spec.tty,
            watch: spec.watch.clone(),
            after: spec.after,
            serves: entry.serves(),
            error: entry.error.clone().filter(|_| job.ending.is_none()),
            ours: foreign.is_none() && self.is_ours_to_tell(job),
            policy: spec.policy,
            finite: !(spec.endless || spec.detached || job.record.leftover),
            urls: if job.is_over() { Vec::new() } else { entry.urls.clone() },
            may_serve: !spec.ends,
            stall: entry.stall.clone().filter(|_| job.ending.is_none()).map(|(kind, name)| StallView { kind, name }),
            detached: spec.detached,
            seen: job.marks.seen,
            told: job.marks.told,
        }
    }
}
