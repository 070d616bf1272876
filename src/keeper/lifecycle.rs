//! A command's life as a step from an event and the time to effects, so that races need no process to test.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use crate::control::wire::{Handoff, NotStarted};
use crate::control::{KILL_PATIENCE, STOP_GRACE};
use crate::job::{Cause, Stopper};
use crate::route::Reason;

/// After the shell's exit, output may still come until it has been quiet this long, but for `DRAIN_LIMIT` at most.
const DRAIN_QUIET: Duration = Duration::from_millis(100);
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// A stop is mostly woken by SIGCHLD; this catches the rest.
const STOP_RECHECK: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub enum Event {
    Spawned,
    Unlimit,
    NotStarted(NotStarted),
    /// A limit that the command did not have before counts from its start, which for a queued one is yet to come.
    BecameJob {
        timeout: Option<Duration>,
    },
    NotMoved(String),
    ShellExited(Cause),
    /// The same, of a service that is to start again after that pause.
    Crashed(Cause, Duration),
    /// Some has come, or more is still awaited.
    Output,
    HandOff(Handoff),
    Abort,
    Stop(Stopper),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Stores the job and starts its gate. Answered by `BecameJob` or `NotStarted`.
    Enqueue,
    /// Answered by `Spawned` or `NotStarted`.
    Spawn,
    Decline(NotStarted),
    /// These two move a slice of the output into the store, and recur until `BecameJob` or `NotMoved` answers.
    HandOff(Reason),
    KeepLeftovers,
    Terminate,
    /// Sends SIGTERM to what is in the shell's own process group, and to nothing else.
    TerminateGroup,
    /// At once, or because the time for SIGTERM is up.
    Kill {
        is_late: bool,
    },
    /// Gives the caller its foreground result, with the reason why it could not become a job.
    Answer(Cause, Option<String>),
    EndJob(Cause),
    RecordCrash(Cause, Duration),
    /// All that is left has ended or been stopped.
    Finish {
        was_stopped: bool,
    },
}

/// What the lifecycle may ask about the processes.
pub trait World {
    /// The output has ended and there is no process left. Cheap.
    fn is_deserted(&mut self) -> bool;
    /// Some process other than a daemon still runs.
    fn has_members(&mut self) -> bool;
    /// How the last process to exit did so. It stands for the ending of leftovers.
    fn last_exit(&self) -> Cause;
    /// The host's own tool sends SIGTERM before it kills a command, and to the group of one that has failed.
    fn is_host_gentle(&self) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub timeout: Option<Duration>,
    pub handoff: Option<Handoff>,
    pub has_gate: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    started: Instant,
    deadline: Option<Instant>,
}

impl Clock {
    /// An earlier limit stays.
    fn limited(self, timeout: Option<Duration>) -> Self {
        Self { deadline: self.deadline.or(timeout.and_then(|timeout| self.started.checked_add(timeout))), ..self }
    }

    fn time_of(self, handoff: Handoff) -> Option<Instant> {
        self.started.checked_add(Duration::from_millis(handoff.at_age_ms))
    }
}

/// Who has yet to hear how it ended.
#[derive(Clone, Debug)]
pub enum Audience {
    Caller { refusal: Option<String> },
    Job,
    Nobody,
}

impl Audience {
    const CALLER: Self = Self::Caller { refusal: None };

    fn tell(self, cause: Cause) -> Option<Effect> {
        match self {
            Self::Caller { refusal } => Some(Effect::Answer(cause, refusal)),
            Self::Job => Some(Effect::EndJob(cause)),
            Self::Nobody => None,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Lifecycle {
    Starting(Plan),
    /// These two are jobs already, with the limit that they will have.
    Queued(Option<Duration>),
    Released(Option<Duration>),
    Declined(NotStarted),
    Foreground {
        clock: Clock,
        handoff: Option<Handoff>,
        refusal: Option<String>,
    },
    /// It stays in the foreground until its output is in the store.
    Moving {
        clock: Clock,
        reason: Reason,
    },
    Job(Clock),
    /// What a crashed service has left is ended, so that it holds no port of the next run.
    Clearing {
        clock: Clock,
        cause: Cause,
        pause: Duration,
        kill_at: Option<Instant>,
    },
    Resting(Clock, Instant),
    Draining {
        cause: Cause,
        quiet_at: Instant,
        latest: Instant,
        /// The shell's group has been sent SIGTERM, and what outlasts this wait is a leftover like any other.
        is_signalled: bool,
        audience: Audience,
    },
    MovingLeftovers(Cause),
    /// With the reason why the leftovers are no job, if they are not.
    Answering(Cause, Option<String>),
    /// The shell's end has been told. Leftovers may remain, and be a job.
    Lingering(Audience),
    Stopping {
        cause: Cause,
        kill_at: Instant,
        is_signalled: bool,
        audience: Audience,
    },
    Done,
}

use Lifecycle::*;

impl Lifecycle {
    /// The caller waits for a result.
    pub fn is_in_foreground(&self) -> bool {
        matches!(self.audience(), Audience::Caller { .. })
    }

    fn audience(&self) -> Audience {
        match self {
            Starting(_) | Declined(_) | Moving { .. } | MovingLeftovers(_) => Audience::CALLER,
            Foreground { refusal, .. } | Answering(_, refusal) => Audience::Caller { refusal: refusal.clone() },
            Queued(_) | Released(_) | Job(_) | Clearing { .. } | Resting(..) => Audience::Job,
            Draining { audience, .. } | Lingering(audience) | Stopping { audience, .. } => audience.clone(),
            Done => Audience::Nobody,
        }
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        let in_foreground = self.is_in_foreground();
        match (event, &mut *self) {
            (Event::BecameJob { timeout }, Starting(_)) => *self = Queued(timeout),
            (Event::ShellExited(Cause::Exit(0)), &mut Queued(timeout)) => *self = Released(timeout),
            (Event::ShellExited(_), Queued(_)) | (Event::NotStarted(_), Released(_)) => self.stop(Cause::Skipped, now),
            (Event::Spawned, &mut Released(timeout)) => {
                *self = Job(Clock { started: now, deadline: None }.limited(timeout));
            }
            (Event::Unlimit, Queued(timeout) | Released(timeout)) => *timeout = None,
            (Event::Unlimit, Job(clock) | Clearing { clock, .. } | Resting(clock, _)) => clock.deadline = None,
            (Event::Spawned, &mut Starting(Plan { timeout, handoff, .. })) => {
                let clock = Clock { started: now, deadline: None }.limited(timeout);
                *self = Foreground { clock, handoff, refusal: None };
            }
            (Event::NotStarted(why), Starting(_)) => *self = Declined(why),
            (Event::Abort | Event::Stop(_), Starting(_)) => *self = Declined(NotStarted::Aborted),
            (Event::HandOff(new), Starting(Plan { handoff, .. }) | Foreground { handoff, .. }) => {
                *handoff = handoff.filter(|old| old.at_age_ms <= new.at_age_ms).or(Some(new))
            }

            (Event::BecameJob { timeout }, Moving { clock, .. }) => *self = Job(clock.limited(timeout)),
            (Event::NotMoved(problem), &mut Moving { clock, reason }) => {
                *self = Foreground { clock, handoff: None, refusal: Some(problem) };
                // Nobody expects such a command to end, so in the foreground it would hold its caller for good.
                if reason == Reason::Requested {
                    self.handle(Event::Abort, now);
                }
            }
            (Event::BecameJob { .. }, &mut MovingLeftovers(cause)) => *self = Answering(cause, None),
            (Event::NotMoved(problem), &mut MovingLeftovers(cause)) => *self = Answering(cause, Some(problem)),

            (Event::Crashed(cause, pause), &mut Job(clock)) => *self = Clearing { clock, cause, pause, kill_at: None },
            (Event::Crashed(cause, _), _) => self.handle(Event::ShellExited(cause), now),
            (Event::ShellExited(cause), Foreground { clock, .. } | Moving { clock, .. } | Job(clock)) => {
                let latest = clock.deadline.map_or(now + DRAIN_LIMIT, |deadline| deadline.min(now + DRAIN_LIMIT));
                let quiet_at = now + DRAIN_QUIET;
                *self = Draining { cause, quiet_at, latest, is_signalled: false, audience: self.audience() };
            }
            (Event::Output, Draining { quiet_at, .. }) => *quiet_at = now + DRAIN_QUIET,

            (_, Declined(_) | Answering(..) | Stopping { .. } | Done) => {}
            (Event::Abort, _) if in_foreground => self.stop(Cause::Stopped(Stopper::User), now),
            // A job whose shell has exited ended by that, whoever then stops what it left.
            (Event::Stop(_), &mut Draining { cause, .. }) if !in_foreground => self.stop(cause, now),
            (Event::Stop(by), _) => self.stop(Cause::Stopped(by), now),
            _ => {}
        }
    }

    /// A foreground command is killed at once, as Pi's own tool does, unless its host turns out to be gentle.
    fn stop(&mut self, cause: Cause, now: Instant) {
        let kill_at = if self.is_in_foreground() { now } else { now + STOP_GRACE };
        *self = Stopping { cause, kill_at, is_signalled: false, audience: self.audience() };
    }

    /// Call it on every wake-up, and again whenever one of its effects has been answered.
    pub fn step(&mut self, now: Instant, world: &mut impl World) -> Vec<Effect> {
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        let told = match self.clone() {
            Starting(Plan { has_gate: true, .. }) => return vec![Effect::Enqueue],
            Starting(_) | Released(_) => return vec![Effect::Spawn],
            Declined(why) => {
                *self = Done;
                Some(Effect::Decline(why))
            }
            Foreground { clock, .. } | Moving { clock, .. } | Job(clock) | Resting(clock, _)
                if is_due(clock.deadline) =>
            {
                self.stop(Cause::Timeout, now);
                None
            }
            Foreground { clock, handoff: Some(handoff), .. } if is_due(clock.time_of(handoff)) => {
                *self = Moving { clock, reason: handoff.reason };
                None
            }
            Clearing { clock, cause, pause, kill_at: None } => {
                *self = Clearing { clock, cause, pause, kill_at: Some(now + STOP_GRACE) };
                return vec![Effect::Terminate];
            }
            Clearing { clock, cause, pause, kill_at }
                if is_due(kill_at.map(|at| at + KILL_PATIENCE)) || !world.has_members() =>
            {
                *self = Resting(clock, now + pause);
                Some(Effect::RecordCrash(cause, pause))
            }
            Clearing { kill_at, .. } if is_due(kill_at) => return vec![Effect::Kill { is_late: false }],
            Resting(clock, until) if until <= now => {
                *self = Released(clock.deadline.map(|deadline| deadline - now));
                None
            }
            Moving { reason, .. } => return vec![Effect::HandOff(reason)],
            Draining { cause, quiet_at, latest, is_signalled, audience }
                if quiet_at.min(latest) <= now || world.is_deserted() =>
            {
                let has_failed = matches!(cause, Cause::Exit(code) if code != 0);
                if has_failed && !is_signalled && world.is_host_gentle() && world.has_members() {
                    let latest = now + DRAIN_LIMIT;
                    *self = Draining { cause, quiet_at: latest, latest, is_signalled: true, audience };
                    return vec![Effect::TerminateGroup];
                }
                let leaves_some = self.is_in_foreground() && world.has_members();
                *self = if leaves_some { MovingLeftovers(cause) } else { Lingering(Audience::Nobody) };
                audience.tell(cause).filter(|_| !leaves_some)
            }
            MovingLeftovers(_) => return vec![Effect::KeepLeftovers],
            Answering(cause, refusal) => {
                *self = Lingering(if refusal.is_none() { Audience::Job } else { Audience::Nobody });
                Some(Effect::Answer(cause, refusal))
            }
            Lingering(audience) if !world.has_members() => return self.finish(audience, world.last_exit(), false),
            Stopping { cause, kill_at, is_signalled: false, audience } => {
                let kill_at = if world.is_host_gentle() { now + STOP_GRACE } else { kill_at };
                *self = Stopping { cause, kill_at, is_signalled: true, audience };
                return vec![if kill_at <= now { Effect::Kill { is_late: false } } else { Effect::Terminate }];
            }
            Stopping { cause, kill_at, audience, .. } if kill_at + KILL_PATIENCE <= now || !world.has_members() => {
                return self.finish(audience, cause, true);
            }
            Stopping { kill_at, .. } if kill_at <= now => return vec![Effect::Kill { is_late: true }],
            Queued(_)
            | Foreground { .. }
            | Job(_)
            | Draining { .. }
            | Lingering(_)
            | Stopping { .. }
            | Clearing { .. }
            | Resting(..)
            | Done => {
                return Vec::new();
            }
        };
        told.into_iter().chain(self.step(now, world)).collect()
    }

    fn finish(&mut self, audience: Audience, cause: Cause, was_stopped: bool) -> Vec<Effect> {
        *self = Done;
        audience.tell(cause).into_iter().chain([Effect::Finish { was_stopped }]).collect()
    }

    /// When `step` has something to do even if no event comes.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        match *self {
            Starting(_) | Released(_) | Declined(_) | Moving { .. } | MovingLeftovers(_) | Answering(..) => Some(now),
            Foreground { clock, handoff, .. } => {
                clock.deadline.into_iter().chain(handoff.and_then(|handoff| clock.time_of(handoff))).min()
            }
            Job(clock) => clock.deadline,
            Draining { quiet_at, latest, .. } => Some(quiet_at.min(latest)),
            Stopping { kill_at, .. } if now < kill_at => Some(kill_at.min(now + 5 * STOP_RECHECK)),
            Stopping { .. } | Clearing { .. } => Some(now + STOP_RECHECK),
            Resting(clock, until) => Some(clock.deadline.map_or(until, |deadline| deadline.min(until))),
            Queued(_) | Lingering(_) | Done => None,
        }
    }
}
