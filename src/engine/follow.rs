//! Finding jobs, and following their keepers to the end. One thread does it for all, so no job can be left without one.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};

use super::alerts::LOOK_PAUSE;
use super::probe::Probe;
use super::stall::Traits;
use super::stall_watch::StallWatch;
use super::table::Entry;
use super::{Engine, guarded};
use crate::control::wire::{Order, Report};
use crate::control::{self, Link, Received};
use crate::job::{Ending, JobId};
use crate::output::LastWords;
use crate::store::Job;
use crate::sys;
use crate::trace::OrTrace;

/// A keeper that has not ended its job this long after the time limit may have had SIGSTOP.
const OVERDUE: Duration = Duration::from_millis(500);

struct Followed {
    link: Link,
    /// `None` for the keeper of a command that ended in the foreground.
    job: Option<JobId>,
    stall_watch: Option<StallWatch>,
    overdue_at: Option<Instant>,
    /// Set while it prints without a pause.
    look_at: Option<Instant>,
}

fn overdue_at(job: &Job) -> Option<Instant> {
    let remaining = job.record.timeout_ms?.saturating_sub(job.runtime_ms());
    Instant::now().checked_add(Duration::from_millis(remaining) + OVERDUE)
}

pub struct Follower {
    arrivals: Mutex<Vec<Followed>>,
    /// Written to at an arrival, and read by the thread.
    bell: (UnixStream, UnixStream),
}

impl Follower {
    pub fn new() -> io::Result<Self> {
        let bell = UnixStream::pair()?;
        bell.0.set_nonblocking(true).and(bell.1.set_nonblocking(true))?;
        Ok(Self { arrivals: Mutex::default(), bell })
    }

    fn add(&self, followed: Followed) {
        self.arrivals.lock().push(followed);
        // If it is full, it rings already.
        let _ = (&self.bell.0).write(&[0]);
    }

    /// Once that keeper is gone, a spare takes its place.
    pub fn retire(&self, link: Link) {
        self.add(Followed { link, job: None, stall_watch: None, overdue_at: None, look_at: None });
    }
}

impl Engine {
    /// Takes up the jobs of this agent, session and project, and settles any whose keeper has died. Returns warnings.
    pub(super) fn find_jobs(self: &Arc<Self>, anchors: &HashSet<String>) -> Vec<String> {
        let (jobs, warnings) = self.store.load_all();
        if !jobs.is_empty() {
            self.prune_soon();
        }
        for mut job in jobs.into_iter().rev() {
            self.project.has_examined(job.id());
            let spec = &job.record.spec;
            let in_session = spec.session.as_ref() == Some(&self.session)
                || spec.anchor.as_ref().is_some_and(|anchor| anchors.contains(anchor));
            if in_session || self.table.is_own(&job) {
                let link = control::attach(&mut job);
                if let Some(link) = link.as_ref().filter(|_| job.record.is_local() && self.table.is_ours_to_tell(&job))
                {
                    link.remote().send(&Order::Adopt(self.table.owner.clone()));
                }
                self.follow(job, link, in_session);
            } else if self.project.shares(&job) {
                let link = control::attach(&mut job);
                self.follow(job, link, false);
            } else if (job.ending.is_none() || job.left_processes()) && !job.may_have_keeper() {
                control::attach(&mut job);
            }
        }
        warnings
    }

    /// Puts a job in the table and keeps it current until its keeper is gone.
    pub(super) fn follow(&self, job: Job, link: Option<Link>, in_session: bool) {
        let overdue_at = overdue_at(&job);
        let (id, keeper, settings) = (job.id(), link.as_ref().map(Link::remote), &self.config().settings);
        // An agent may think for long in silence.
        let is_command = !job.record.leftover && job.record.spec.answer.is_none();
        let may_stall = settings.profile.is_native() && job.ending.is_none() && is_command;
        let stall_watch = keeper.clone().filter(|_| may_stall).map(|keeper| {
            StallWatch::new(keeper, Probe::of(&job, Duration::ZERO), Traits::of(&job.record.spec, settings))
        });
        self.table.insert(Entry::new(job, keeper, in_session));
        if let Some(link) = link {
            self.follower.add(Followed { link, job: Some(id), stall_watch, overdue_at, look_at: None });
        }
    }

    pub(super) fn follow_keepers(self: &Arc<Self>) -> ! {
        let (mut all, mut bell): (Vec<Followed>, _) = (Vec::new(), &self.follower.bell.1);
        loop {
            let links = all.iter().map(|followed| PollFd::new(&followed.link, PollFlags::IN));
            let mut fds: Vec<PollFd> = links.chain([PollFd::new(bell, PollFlags::IN)]).collect();
            sys::poll_by(
                &mut fds,
                all.iter()
                    .flat_map(|followed| {
                        [followed.overdue_at, followed.look_at, followed.stall_watch.as_ref().and_then(StallWatch::due)]
                    })
                    .flatten()
                    .min(),
            );
            let mut ready: Vec<bool> = fds.iter().map(|fd| !fd.revents().is_empty()).collect();
            if ready.pop() == Some(true) {
                let _ = bell.read(&mut [0; 1024]);
                all.append(&mut self.follower.arrivals.lock());
            }
            // A new link may hold reports that it has read already.
            let mut ready = ready.into_iter().chain(std::iter::repeat(true));
            let is_gone = |followed: &mut Followed| {
                if followed.overdue_at.take_if(|at| *at <= Instant::now()).is_some() {
                    followed.link.remote().resume_keeper();
                }
                let has_closed = ready.next() == Some(true) && guarded(|| self.take_reports(followed)) == Some(false);
                guarded(|| self.look_for_stall(followed));
                if followed.look_at.take_if(|at| *at <= Instant::now()).is_some() {
                    followed.look_at = guarded(|| self.look_out(followed.job?)).flatten();
                }
                has_closed
            };
            all.extract_if(.., is_gone).for_each(|gone| _ = guarded(|| self.see_off(gone)));
        }
    }

    /// Whether more may come.
    fn take_reports(&self, followed: &mut Followed) -> bool {
        loop {
            match (followed.link.receive_by(Some(Instant::now())), followed.job) {
                (Received::Nothing, _) => return true,
                (Received::Closed, _) => return false,
                (Received::Report(Report::Ended(ending)), Some(id)) => {
                    followed.stall_watch = None;
                    self.record_ending(id, ending);
                }
                (Received::Report(Report::Revised(record)), Some(id)) => {
                    self.table.update(id, |entry| entry.job.record = *record);
                    followed.overdue_at = self.table.get(id).ok().and_then(|entry| overdue_at(&entry.job));
                }
                (Received::Report(Report::Stopped(remains)), Some(id)) => {
                    self.table.update(id, |entry| entry.stopped = Some(remains));
                }
                (Received::Report(report), Some(id)) => {
                    if matches!(report, Report::Grew) && self.table.get(id).is_ok_and(|entry| entry.stall.is_some()) {
                        self.table.update(id, |entry| entry.stall = None);
                    }
                    match report {
                        Report::Grew => followed.look_at = Some(Instant::now() + LOOK_PAUSE),
                        Report::Quiet(_) => followed.look_at = self.look_out(id).and(None),
                        _ => {}
                    }
                    followed
                        .stall_watch
                        .iter_mut()
                        .for_each(|stall_watch| stall_watch.hear(&report, || self.last_words(id)));
                }
                (Received::Report(_), None) => {}
            }
        }
    }

    fn last_words(&self, id: JobId) -> Option<LastWords> {
        Some(LastWords::of(&self.table.get(id).ok()?.job.log().ok()?, 1))
    }

    fn look_for_stall(&self, followed: &mut Followed) -> Option<()> {
        let (id, stall) = (followed.job?, followed.stall_watch.as_mut()?.look()?);
        let name = stall.name(&self.last_words(id)?);
        self.table.update(id, |entry| entry.stall = Some((stall, name)));
        Some(())
    }

    fn see_off(self: &Arc<Self>, Followed { mut link, job, .. }: Followed) {
        link.reap();
        let Some(id) = job else {
            self.spare.replenish().or_trace("starting a spare keeper");
            return;
        };
        if let Ok(Entry { job, .. }) = self.table.get(id) {
            let ending = control::settle(&job, true);
            self.table.update(id, |entry| {
                entry.job.ending.get_or_insert(ending);
                entry.keeper = None;
            });
        }
        // The command line may have put another in its place.
        self.look_around();
        self.prune_soon();
    }

    fn record_ending(&self, id: JobId, ending: Ending) {
        if let Ok(Entry { job: Job { record, ending: None, .. }, .. }) = self.table.get(id)
            && !(record.leftover || record.queued)
            && self.table.get(id).is_ok_and(|entry| self.table.foreign(&entry).is_none())
        {
            let ms = ending.at.saturating_sub(record.started_at + record.queued_ms);
            self.learn(&record.spec.cwd, &record.spec.command, record.spec.slow, ms, Some(ending.cause));
        }
        self.table.update(id, |entry| entry.job.ending = Some(ending));
    }
}
