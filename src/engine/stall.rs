//! Whether a job that has gone quiet can go on. Pure: a false alarm costs the model a request, so each rule is tested.

use serde::{Deserialize, Serialize};

use crate::control::wire;
use crate::output::{Hint, LastWords};
use crate::sys::Vitals;

/// How long its processes must have been idle for each kind, or its output quiet for a crash.
const PROMPT_MS: u64 = 1500;
const FINISHED_MS: u64 = 5000;
const CRASHED_MS: u64 = 1500;
/// A `sleep` of this long is no step that the job will soon be past.
const LONG_SLEEP_SECONDS: f64 = 120.0;
/// The system counts a process's start and its time in ticks of this.
const TICK_MS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Stall {
    Prompt,
    /// It has printed its final tally.
    Finished,
    /// A supervisor has said so.
    Crashed,
    /// It ends in a traceback.
    Raised,
    Silent,
}

impl Stall {
    /// Each cause is told once: a new question, tally or crash is a new cause, while a job is silent only once.
    pub fn name(self, words: &LastWords) -> String {
        match self {
            Self::Prompt => format!("prompt:{}", words.mark()),
            Self::Crashed | Self::Raised => format!("crash:{}", words.mark()),
            Self::Finished => format!("finished:{}", words.mark()),
            Self::Silent => "silent".into(),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub tty: bool,
    pub endless: bool,
    /// `None` for a job of which silence is no sign.
    pub stuck_after_ms: Option<u64>,
}

/// A stretch with no output. Times are `uptime_ms`.
pub struct Quiet {
    since: u64,
    /// When the line that gave the hint came.
    hinted_at: u64,
    /// The shell has become another program since.
    is_replaced: bool,
    hint: Option<Hint>,
    traits: Traits,
    last_look: Option<(u64, Vitals)>,
    /// The last look that found it to have done something, or else the first.
    idle_since: u64,
    has_worked: bool,
}

impl Quiet {
    pub fn new(since: u64, hint: Option<Hint>, traits: Traits) -> Self {
        Self {
            since,
            hinted_at: since,
            is_replaced: false,
            hint,
            traits,
            last_look: None,
            idle_since: since,
            has_worked: false,
        }
    }

    pub fn after(
        wire::Quiet { arrivals, replaced_after, .. }: &wire::Quiet,
        hint: Option<Hint>,
        traits: Traits,
    ) -> Self {
        let since = arrivals.first().map_or(0, |&(_, at)| at);
        let hinted_at = match hint {
            Some(Hint::Finale { lines_after }) => {
                arrivals.iter().rfind(|&&(newlines, _)| newlines <= lines_after).map_or(since, |&(_, at)| at)
            }
            _ => since,
        };
        Self {
            hinted_at,
            is_replaced: replaced_after.is_some_and(|at| at >= hinted_at),
            ..Self::new(since, hint, traits)
        }
    }

    /// Something has started since the hint, so that was the last word of an earlier step.
    fn has_moved_on(&self, vitals: &Vitals) -> bool {
        vitals.sleeps.iter().any(|&seconds| seconds < LONG_SLEEP_SECONDS)
            || vitals.latest_start.is_some_and(|start| self.is_replaced || start + TICK_MS >= self.hinted_at)
    }

    /// Whether it waits for input, as far as one look can tell.
    pub fn asks(&self, vitals: &Vitals) -> bool {
        // A server may read keys, and leave a line open, while it serves.
        let converses = self.traits.tty && !self.traits.endless;
        let is_asking = match self.hint {
            Some(Hint::Question) => vitals.reads_terminal || !self.has_moved_on(vitals),
            Some(Hint::OpenLine) if converses => {
                vitals.reads_terminal || (vitals.sleeps.is_empty() && !self.has_moved_on(vitals))
            }
            _ => converses && vitals.reads_terminal,
        };
        is_asking && !vitals.is_runnable
    }

    pub fn judge(&mut self, now: u64, vitals: Vitals, is_listening: impl FnOnce() -> bool) -> Option<Stall> {
        let used = |percent: u64| {
            self.last_look.as_ref().is_some_and(|(at, old)| {
                vitals.cpu_ms.saturating_sub(old.cpu_ms) > 2 * TICK_MS + (now - at) * percent / 100
                    || old.pids != vitals.pids
            })
        };
        // A reloader polls its files, so it is never quite idle.
        let (has_worked, is_busy) = (used(1) || vitals.is_paused, used(10));
        self.has_worked |= has_worked;
        if has_worked || self.last_look.is_none() {
            self.idle_since = now;
        }
        let (quiet, idle) = (now.saturating_sub(self.since), now - self.idle_since);
        // The first look comes up to a quarter of the time late.
        let is_overdue = |limit: u64| quiet >= limit && idle + if self.has_worked { 0 } else { limit / 3 } >= limit;
        let stall = match self.hint {
            _ if vitals.is_paused || vitals.pids.is_empty() => None,
            _ if idle >= PROMPT_MS && self.asks(&vitals) => Some(Stall::Prompt),
            Some(Hint::Finale { .. }) if idle >= FINISHED_MS && !self.has_moved_on(&vitals) => Some(Stall::Finished),
            Some(Hint::Crash) if quiet >= CRASHED_MS && !is_busy && !vitals.is_runnable => Some(Stall::Crashed),
            _ if self.traits.stuck_after_ms.is_some_and(is_overdue) && vitals.sleeps.is_empty() && !is_listening() => {
                Some(Stall::Silent)
            }
            Some(Hint::Traceback) if quiet >= FINISHED_MS && !is_busy && !self.has_moved_on(&vitals) => {
                Some(Stall::Raised)
            }
            _ => None,
        };
        self.last_look = Some((now, vitals));
        stall
    }

    /// `None` if nothing more can come of looking.
    pub fn next_look(&self, now: u64) -> Option<u64> {
        let quiet = now.saturating_sub(self.since);
        let is_suspect = self.hint.is_some() || (self.traits.tty && !self.traits.endless);
        let is_settling = self.last_look.is_none() || now - self.idle_since < 2 * FINISHED_MS;
        let soon = (is_suspect && is_settling).then(|| (quiet / 20).max(500));
        soon.into_iter()
            .chain(self.traits.stuck_after_ms.map(|limit| (limit / 4).max(100)))
            .min()
            .map(|pause| now + pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Traits = Traits { tty: false, endless: false, stuck_after_ms: Some(120_000) };
    const TTY: Traits = Traits { tty: true, ..PLAIN };
    const FINALE: Hint = Hint::Finale { lines_after: 0 };
    const LAST_OUTPUT: u64 = 1000;

    fn idle() -> Vitals {
        Vitals { pids: vec![7], latest_start: Some(0), ..Vitals::default() }
    }

    /// The first stall within ten minutes, and its second.
    fn watch(
        hint: Option<Hint>,
        traits: Traits,
        listens: bool,
        vitals: impl Fn(u64) -> Vitals,
    ) -> Option<(Stall, u64)> {
        let (mut quiet, mut now) = (Quiet::new(LAST_OUTPUT, hint, traits), LAST_OUTPUT + 500);
        while now < 600_000 {
            now = quiet.next_look(now)?;
            if let Some(stall) = quiet.judge(now, vitals(now), || listens) {
                return Some((stall, (now - LAST_OUTPUT) / 1000));
            }
        }
        None
    }

    #[test]
    fn each_cause_is_found_in_its_time() {
        let found = |hint, traits| watch(hint, traits, false, |_| idle());
        assert_eq!(found(Some(Hint::Question), PLAIN), Some((Stall::Prompt, 2)));
        assert_eq!(found(Some(Hint::OpenLine), TTY), Some((Stall::Prompt, 2)));
        assert_eq!(found(Some(Hint::Crash), PLAIN), Some((Stall::Crashed, 1)));
        assert_eq!(found(Some(Hint::Traceback), PLAIN), Some((Stall::Raised, 5)));
        assert_eq!(found(None, PLAIN), Some((Stall::Silent, 120)));
        assert_eq!(watch(Some(FINALE), PLAIN, true, |_| idle()), Some((Stall::Finished, 6)));
        assert_eq!(watch(None, TTY, false, |_| Vitals { reads_terminal: true, ..idle() }), Some((Stall::Prompt, 2)));
    }

    #[test]
    fn work_puts_an_alarm_off() {
        let works_for_a_minute = |now: u64| Vitals { cpu_ms: now.min(60_000) / 2, ..idle() };
        assert!(matches!(watch(Some(FINALE), PLAIN, false, works_for_a_minute), Some((Stall::Finished, 64..70))));
        assert!(matches!(watch(None, PLAIN, false, works_for_a_minute), Some((Stall::Silent, 179..=210))));
    }

    #[test]
    fn no_alarm_is_raised_for_a_job_that_goes_on() {
        let going_on: [fn(u64) -> Vitals; 4] = [
            |now| Vitals { cpu_ms: now / 5, ..idle() },
            |now| Vitals { pids: vec![now as i32], ..idle() },
            |_| Vitals { sleeps: vec![30.0], ..idle() },
            |_| Vitals { is_paused: true, ..idle() },
        ];
        for hint in [None, Some(Hint::Question), Some(Hint::OpenLine), Some(FINALE), Some(Hint::Traceback)] {
            assert!(going_on.iter().all(|vitals| watch(hint, TTY, false, vitals).is_none()), "{hint:?}");
            let next_step = |_| Vitals { latest_start: Some(LAST_OUTPUT), ..idle() };
            assert_eq!(watch(hint, Traits { stuck_after_ms: None, ..TTY }, false, next_step), None, "{hint:?}");
        }
        assert_eq!(watch(None, PLAIN, true, |_| idle()), None);
        assert_eq!(watch(None, PLAIN, false, |_| Vitals { sleeps: vec![900.0], ..idle() }), None);
        assert_eq!(
            watch(Some(Hint::OpenLine), Traits { endless: true, stuck_after_ms: None, ..TTY }, false, |_| idle()),
            None
        );
    }

    #[test]
    fn a_tally_is_not_final_if_the_program_that_printed_since_began_after_it() {
        let arrivals = vec![(0, 3000), (2, 2500), (4, 1000), (9, 900)];
        let quiet = |replaced_after| {
            Quiet::after(
                &wire::Quiet { bytes: 1, arrivals: arrivals.clone(), replaced_after },
                Some(Hint::Finale { lines_after: 5 }),
                PLAIN,
            )
        };
        let began_at = |start| Vitals { latest_start: Some(start), ..idle() };
        assert!(quiet(None).has_moved_on(&began_at(1200)) && !quiet(Some(900)).has_moved_on(&began_at(500)));
        assert!(quiet(Some(1000)).has_moved_on(&began_at(500)));
    }

    #[test]
    fn a_quiet_server_is_never_looked_at() {
        assert_eq!(Quiet::new(0, None, Traits { tty: true, endless: true, stuck_after_ms: None }).next_look(500), None);
    }
}
