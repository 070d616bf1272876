//! A command's life as a step from an event and the time to an effect, so that races need no process to test.

use std::time::{Duration, Instant};

use crate::control::wire::Handoff;
use crate::control::{KILL_PATIENCE, STOP_GRACE};
use crate::job::{Cause, Stopper};
use crate::route::Reason;

/// After the shell's exit, output may still come until it has been quiet this long, but for `DRAIN_LIMIT` at most.
const DRAIN_QUIET: Duration = Duration::from_millis(100);
const DRAIN_LIMIT: Duration = Duration::from_secs(1);
/// A stop is mostly woken by SIGCHLD; this catches the rest.
const STOP_RECHECK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub enum Event {
    ShellExited(Cause),
    Output,
    HandOff(Handoff),
    /// The handoff worked. A limit that the command did not have before counts from its start.
    BecameJob {
        timeout: Option<Duration>,
    },
    Abort,
    Stop(Stopper),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    HandOff(Reason),
    Terminate,
    Kill,
    /// Happens once, and tells how the command ended. Leftovers go on.
    Conclude(Cause),
    /// All that is left has ended or been stopped.
    Finish {
        stopped: Option<Cause>,
    },
}

/// What the lifecycle may ask about the processes.
pub trait World {
    /// The output has ended and there is no process left. Cheap.
    fn is_deserted(&mut self) -> bool;
    /// Some process other than a daemon still runs.
    fn has_members(&mut self) -> bool;
}

#[derive(Clone, Copy, Debug)]
enum Phase {
    Running {
        deadline: Option<Instant>,
    },
    Draining {
        cause: Cause,
        quiet_at: Instant,
        latest: Instant,
    },
    /// The shell's end has been told; leftovers may remain.
    Lingering,
    Stopping {
        cause: Cause,
        signal_first: bool,
        kill_at: Instant,
        told: bool,
    },
    Stopped(Cause),
    Done,
}

pub struct Lifecycle {
    started: Instant,
    phase: Phase,
    is_job: bool,
    handoff: Option<Handoff>,
}

impl Lifecycle {
    pub fn new(started: Instant, timeout: Option<Duration>, handoff: Option<Handoff>) -> Self {
        let deadline = timeout.and_then(|timeout| started.checked_add(timeout));
        Self { started, phase: Phase::Running { deadline }, is_job: false, handoff }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    pub fn is_lingering(&self) -> bool {
        matches!(self.phase, Phase::Lingering)
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match (event, &mut self.phase) {
            (Event::ShellExited(cause), Phase::Running { deadline }) => {
                let latest = deadline.map_or(now + DRAIN_LIMIT, |deadline| deadline.min(now + DRAIN_LIMIT));
                self.phase = Phase::Draining { cause, quiet_at: now + DRAIN_QUIET, latest };
            }
            (Event::Output, Phase::Draining { quiet_at, .. }) => *quiet_at = now + DRAIN_QUIET,
            (Event::HandOff(new), Phase::Running { .. }) if !self.is_job => {
                self.handoff = self.handoff.filter(|old| old.at_age_ms <= new.at_age_ms).or(Some(new));
            }
            (Event::BecameJob { timeout }, Phase::Running { deadline }) => {
                *deadline = deadline.or(timeout.and_then(|timeout| self.started.checked_add(timeout)));
                self.is_job = true;
            }
            (Event::Abort, Phase::Running { .. } | Phase::Draining { .. }) if !self.is_job => {
                self.stop(Cause::Stopped(Stopper::User), now);
            }
            // A job whose shell has exited ended by that, whoever then stops what it left.
            (Event::Stop(_), &mut Phase::Draining { cause, .. }) if self.is_job => self.stop(cause, now),
            (Event::Stop(by), Phase::Running { .. } | Phase::Draining { .. } | Phase::Lingering) => {
                self.stop(Cause::Stopped(by), now);
            }
            _ => {}
        }
    }

    /// A foreground command is killed at once, as Pi's own tool does.
    fn stop(&mut self, cause: Cause, now: Instant) {
        let told = self.is_lingering();
        let gently = self.is_job || told;
        let kill_at = if gently { now + STOP_GRACE } else { now };
        self.phase = Phase::Stopping { cause, signal_first: true, kill_at, told };
    }

    fn handoff_at(&self) -> Option<Instant> {
        self.started.checked_add(Duration::from_millis(self.handoff?.at_age_ms))
    }

    /// Call it until it returns `None` or `Kill`, and again on every wake-up.
    pub fn step(&mut self, now: Instant, world: &mut impl World) -> Option<Effect> {
        let is_due = |at: Option<Instant>| at.is_some_and(|at| at <= now);
        match self.phase {
            Phase::Running { deadline } if is_due(deadline) => {
                self.stop(Cause::Timeout, now);
                self.step(now, world)
            }
            Phase::Running { .. } if is_due(self.handoff_at()) => {
                self.handoff.take().map(|due| Effect::HandOff(due.reason))
            }
            Phase::Draining { cause, quiet_at, latest } if quiet_at.min(latest) <= now || world.is_deserted() => {
                self.phase = Phase::Lingering;
                Some(Effect::Conclude(cause))
            }
            Phase::Lingering if !world.has_members() => {
                self.phase = Phase::Done;
                Some(Effect::Finish { stopped: None })
            }
            Phase::Stopping { cause, signal_first: true, kill_at, told } => {
                self.phase = Phase::Stopping { cause, signal_first: false, kill_at, told };
                Some(if kill_at <= now { Effect::Kill } else { Effect::Terminate })
            }
            Phase::Stopping { cause, kill_at, told, .. } if kill_at + KILL_PATIENCE <= now || !world.has_members() => {
                self.phase = Phase::Stopped(cause);
                if told { self.step(now, world) } else { Some(Effect::Conclude(cause)) }
            }
            Phase::Stopping { kill_at, .. } if kill_at <= now => Some(Effect::Kill),
            Phase::Stopped(cause) => {
                self.phase = Phase::Done;
                Some(Effect::Finish { stopped: Some(cause) })
            }
            _ => None,
        }
    }

    /// When `step` has something to do even if no event comes.
    pub fn wake_at(&self, now: Instant) -> Option<Instant> {
        match self.phase {
            Phase::Running { deadline } => deadline.into_iter().chain(self.handoff_at()).min(),
            Phase::Draining { quiet_at, latest, .. } => Some(quiet_at.min(latest)),
            Phase::Stopping { kill_at, .. } if now < kill_at => Some(kill_at.min(now + 5 * STOP_RECHECK)),
            Phase::Stopping { .. } => Some(now + STOP_RECHECK),
            Phase::Lingering | Phase::Stopped(_) | Phase::Done => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Processes {
        alive: bool,
    }

    impl World for Processes {
        fn is_deserted(&mut self) -> bool {
            !self.alive
        }

        fn has_members(&mut self) -> bool {
            self.alive
        }
    }

    const AT_2S: Handoff = Handoff { at_age_ms: 2000, reason: Reason::Window };
    const EXIT: Event = Event::ShellExited(Cause::Exit(3));

    /// Each step is a time in milliseconds, an event, and whether any process is alive then.
    fn play(timeout_ms: Option<u64>, steps: &[(u64, Event, bool)]) -> Vec<Effect> {
        let start = Instant::now();
        let mut life = Lifecycle::new(start, timeout_ms.map(Duration::from_millis), Some(AT_2S));
        let mut effects = Vec::new();
        for &(ms, event, alive) in steps {
            let now = start + Duration::from_millis(ms);
            life.handle(event, now);
            while let Some(effect) = life.step(now, &mut Processes { alive }) {
                effects.push(effect);
                match effect {
                    Effect::HandOff(_) => life.handle(Event::BecameJob { timeout: None }, now),
                    Effect::Kill => break,
                    _ => {}
                }
            }
        }
        effects
    }

    #[test]
    fn an_exit_at_the_handoff_is_a_foreground_result() {
        assert_eq!(
            play(None, &[(2000, EXIT, false)]),
            [Effect::Conclude(Cause::Exit(3)), Effect::Finish { stopped: None }]
        );
    }

    #[test]
    fn a_timeout_wins_a_tie_with_the_handoff() {
        let effects = play(Some(2000), &[(2000, Event::Output, true), (2001, EXIT, false)]);
        assert_eq!(effects[..2], [Effect::Kill, Effect::Conclude(Cause::Timeout)]);
    }

    #[test]
    fn a_job_ignores_esc_and_its_first_stop_decides() {
        let stop = Event::Stop(Stopper::Agent);
        let steps =
            [(2000, Event::Output, true), (2100, Event::Abort, true), (3000, stop, true), (4000, Event::Output, true)];
        assert_eq!(play(Some(4000), &steps), [Effect::HandOff(Reason::Window), Effect::Terminate]);
        let effects = play(Some(4000), &[&steps[..], &[(6000, Event::Output, true), (6010, EXIT, false)]].concat());
        assert_eq!(effects[2..4], [Effect::Kill, Effect::Conclude(Cause::Stopped(Stopper::Agent))]);
    }

    #[test]
    fn a_chatty_leftover_holds_the_result_for_a_second_at_most() {
        let chatter = |until: u64| {
            [(0, EXIT, true)].into_iter().chain((50..=until).step_by(50).map(|ms| (ms, Event::Output, true)))
        };
        assert_eq!(play(None, &chatter(950).collect::<Vec<_>>()), []);
        assert_eq!(play(None, &chatter(1000).collect::<Vec<_>>()), [Effect::Conclude(Cause::Exit(3))]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]
        #[test]
        fn any_order_of_events_concludes_once(
            timeout in prop::option::of(0..6000u64),
            picks in prop::collection::vec((0..2500u64, 0..5usize, any::<bool>()), 0..8),
        ) {
            let events = [EXIT, Event::Output, Event::Abort, Event::Stop(Stopper::Pi), Event::HandOff(Handoff { at_age_ms: 0, ..AT_2S })];
            let mut now = 0;
            let mut steps: Vec<_> = picks.iter().map(|&(gap, event, alive)| { now += gap; (now, events[event], alive) }).collect();
            steps.extend([(now, EXIT, false), (now + 1, Event::Output, false)]);
            let effects = play(timeout, &steps);
            let concluded: Vec<usize> = (0..effects.len()).filter(|&at| matches!(effects[at], Effect::Conclude(_))).collect();
            let handoffs: Vec<usize> = (0..effects.len()).filter(|&at| matches!(effects[at], Effect::HandOff(_))).collect();
            prop_assert!(concluded.len() == 1 && handoffs.len() <= 1 && handoffs.iter().all(|&at| at < concluded[0]));
            let finished = matches!(effects.last(), Some(Effect::Finish { .. }));
            prop_assert!(finished);
        }
    }
}
