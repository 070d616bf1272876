//! What a job is doing, decided in one place. A monitor is a pure step: observations and the time come in, and a state
//! comes out, with the errors and matches so far. `observer.rs` does the looking.
//!
//! Times are `uptime_ms`. `docs/tools.md` has the table of states.

mod addresses;
mod matches;
mod observer;
mod reaction;
mod state;
#[cfg(test)]
mod tests;
mod traits;

use std::collections::HashSet;

use crate::control::wire::Printed;
use crate::log::Position;
use crate::output::{Build, Hint, LastWords, LiveErrors, Row};
use crate::route::ENDLESS_MS;
use crate::sys::Vitals;
pub use matches::{Match, Matches};
pub use observer::{Look, Observed, Observer, Search};
pub use reaction::Outcome;
pub use state::*;
pub use traits::{Awaited, Kind, Traits};

/// A server prints its address just after it binds it.
const ADDRESS_MS: u64 = 75;
/// Last words count once nothing has followed them for so long.
const QUIET_MS: u64 = 150;
/// The same for words of failure, which more may follow, and for a tally or a traceback, after which work may go on.
const FAILURE_MS: u64 = 1500;
const FINALE_MS: u64 = 5000;
/// Use of the CPU is judged over no less than this.
const WORK_WINDOW_MS: u64 = 300;
/// A `sleep` of this long is no step that the job will soon be past.
const LONG_SLEEP_SECONDS: f64 = 120.0;
/// The system counts a process's start and its time in ticks of this.
const TICK_MS: u64 = 10;
const MAX_SAYINGS: usize = 256;

pub enum Observation {
    Started,
    Printed(Printed),
    /// The end of the output, whenever that has changed.
    LastWords(LastWords),
    /// A cleaned line that may be an error, or a word on a build.
    Line(u64, String),
    /// A line that matches the job's `watch`, with its text unless there are many.
    Match(u64, Option<Row>),
    /// A line that matches the job's `ready`.
    ReadyLine(u64),
    /// Its keeper will start it again. With how often that has been, and the last line of that run.
    Crashed(u32, u64),
    Typed,
    /// The model is about to edit a file, and the output ends here.
    Editing(Position),
    /// With whether the model knows what came of the edit before.
    Edited {
        is_last_told: bool,
    },
    /// With the addresses on which they listen.
    Processes(Vitals, Vec<String>),
    Exit {
        has_succeeded: bool,
    },
}

#[derive(Clone, Default)]
pub struct Monitor {
    pub traits: Traits,
    pub state: State,
    pub errors: LiveErrors,
    pub matches: Matches,
    pub words: LastWords,
    pub printed: Printed,
    pub vitals: Vitals,
    pub urls: Vec<String>,
    started_at: u64,
    /// When it was started or typed into, and into which line.
    stirred: (u64, u64),
    /// Of the processes. All durations end here, so the state never rests on an older look than the last output.
    looked_at: u64,
    listening_since: Option<u64>,
    has_listened: bool,
    ready_line: u64,
    pub crashes: u32,
    /// The lines up to here are of runs that have crashed.
    crashed_to: u64,
    /// The look with which the next is compared.
    baseline: Option<(u64, Vitals)>,
    was_busy: bool,
    idle_since: u64,
    /// Its use of the CPU by then, so that a little in each window adds up.
    idle_cpu_ms: u64,
    progressed_at: u64,
    sayings: HashSet<String>,
    /// Its last output held nothing new.
    pub has_repeated: bool,
    before: Option<reaction::Before>,
    pub reaction: Option<reaction::Reaction>,
}

impl Monitor {
    pub fn new(traits: Traits) -> Self {
        Self { traits, ..Self::default() }
    }

    pub fn step(&mut self, observation: Observation, now: u64) {
        match observation {
            Observation::Line(number, _) if number <= self.crashed_to => return,
            Observation::Line(number, text) => return self.errors.note(number, &text),
            Observation::Match(number, row) => return self.matches.add(number, row),
            Observation::ReadyLine(number) => self.ready_line = number,
            Observation::Crashed(count, last_line) => {
                // The keeper's own line follows that run's.
                (self.state, self.crashes, self.crashed_to) =
                    (State::Broken(Breakage::Restarting), count, last_line + 1);
                (self.listening_since, self.urls) = (None, Vec::new());
                self.errors.open.retain(|error| error.line > last_line + 1);
            }
            Observation::Started if self.is_to_start() => {
                (self.state, self.started_at, self.stirred) = (State::Starting, now, (now, 0));
            }
            Observation::Started => {}
            Observation::Printed(printed) => self.printed = printed,
            Observation::LastWords(words) => self.hear(words),
            Observation::Typed => self.stirred = (now, self.words.current_line()),
            Observation::Editing(end) => self.before = Some(self.before_edit(end)),
            Observation::Edited { is_last_told } => self.after_edit(is_last_told, now),
            Observation::Processes(vitals, urls) => self.see(vitals, urls, now),
            Observation::Exit { has_succeeded } => self.state = State::Ended { has_succeeded },
        }
        self.state = self.judge();
    }

    fn hear(&mut self, words: LastWords) {
        if self.sayings.len() > MAX_SAYINGS {
            self.sayings = self.words.sayings().collect();
        }
        let known = self.sayings.len();
        self.sayings.extend(words.sayings());
        (self.has_repeated, self.words) = (self.sayings.len() == known, words);
        if !self.has_repeated {
            self.progressed_at = self.progressed_at.max(self.printed.at);
        }
    }

    fn see(&mut self, vitals: Vitals, urls: Vec<String>, now: u64) {
        self.see_reaction(&vitals, now);
        self.has_listened |= !urls.is_empty();
        self.listening_since = self.listening_since.or(Some(now)).filter(|_| !urls.is_empty());
        (self.looked_at, self.urls, self.vitals) = (now, urls, vitals.clone());
        let Some((at, old)) = self.baseline.take_if(|(at, _)| now >= *at + WORK_WINDOW_MS) else {
            if self.baseline.is_none() {
                self.idle_cpu_ms = vitals.cpu_ms;
                (self.baseline, self.idle_since, self.progressed_at) = (Some((now, vitals)), now, now);
            }
            return;
        };
        let used = |percent: u64, since: u64, before: u64| {
            vitals.cpu_ms.saturating_sub(before) > 2 * TICK_MS + (now - since) * percent / 100
        };
        // A reloader polls its files, and a loop starts its commands again, so neither is ever quite idle.
        self.was_busy = used(10, at, old.cpu_ms);
        let is_sure = self.was_busy || vitals.stored != old.stored || vitals.is_paused;
        let has_written = vitals.written != old.written && self.printed.at < at;
        let has_worked = is_sure
            || has_written
            || used(1, at, old.cpu_ms)
            || used(1, self.idle_since, self.idle_cpu_ms)
            || vitals.pids != old.pids;
        if has_worked {
            (self.idle_since, self.idle_cpu_ms) = (now, vitals.cpu_ms);
        }
        if is_sure || (has_worked && !self.repeats_itself()) {
            self.progressed_at = now;
        }
        self.baseline = Some((now, vitals));
    }

    /// As if the processes had been the same since the last output.
    fn assume_no_change(&mut self) {
        let (since, Vitals { cpu_ms, stored, .. }) = (self.printed.at.max(self.started_at), &self.vitals);
        (self.idle_since, self.listening_since) = (since, self.listening_since.map(|_| 0));
        if cpu_ms * 100 < self.quiet_ms() && *stored == 0 {
            self.progressed_at = since;
        }
        self.state = self.judge();
    }

    fn judge(&self) -> State {
        let Traits { kind, tty, silent_after_ms, awaited, .. } = self.traits;
        if self.is_to_start() || matches!(self.state, State::Ended { .. }) {
            return self.state;
        }
        let (quiet, vitals) = (self.quiet_ms(), &self.vitals);
        let can_tell = quiet >= QUIET_MS && !vitals.is_paused && !vitals.pids.is_empty();
        let hint = can_tell.then(|| self.words.hint(tty, self.stirred.1)).flatten();
        let has_stopped = |for_ms: u64| quiet >= for_ms && !self.is_busy();
        let proof = if awaited == Awaited::Anything { Proof::Port } else { Proof::Declared };
        let serves = self.has_proof();
        // A reloader keeps its port while its program fails to load.
        let may_be_down = !serves || self.errors.build == Build::Again;
        let is_silent = |limit: u64| self.looked_at.saturating_sub(self.progressed_at) >= limit;
        match hint {
            _ if kind == Kind::Watcher && !self.errors.open.is_empty() && has_stopped(FAILURE_MS) => {
                State::Broken(Breakage::FailedBuild)
            }
            _ if kind == Kind::Watcher
                && proof == Proof::Port
                && self.errors.open.is_empty()
                && can_tell
                && self.has_built() =>
            {
                State::Ready(Proof::CleanBuild)
            }
            Some(Hint::Editor)
                if !self.is_busy()
                    && vitals.sleeps.is_empty()
                    && vitals.latest_start < Some(self.printed.at + QUIET_MS) =>
            {
                State::Asking(Question::Editor)
            }
            _ if can_tell && self.asks(hint) => State::Asking(Question::Prompt),
            // The person watches it, and it is most likely in watch mode.
            Some(Hint::Finale) if tty && self.traits.by_person && !serves => State::Working,
            Some(Hint::Finale) if kind == Kind::Run && self.idle_ms() >= FINALE_MS && !self.has_moved_on() => {
                State::Hung
            }
            Some(Hint::Crash) if has_stopped(FAILURE_MS) && (kind == Kind::Server || !self.has_moved_on()) => {
                State::Broken(Breakage::Crash)
            }
            _ if serves && !(hint == Some(Hint::Traceback) && may_be_down) => State::Ready(proof),
            _ if silent_after_ms.is_some_and(is_silent) && (vitals.sleeps.is_empty() || self.repeats_itself()) => {
                State::Silent { repeats_itself: self.repeats_itself() }
            }
            // A test may log a traceback and go on.
            Some(Hint::Traceback) if kind != Kind::Run && has_stopped(FINALE_MS) && !self.has_moved_on() => {
                State::Broken(Breakage::Traceback)
            }
            _ if self.state == State::Starting && !self.has_got_going() => State::Starting,
            _ => State::Working,
        }
    }

    fn is_to_start(&self) -> bool {
        matches!(self.state, State::Queued | State::Broken(Breakage::Restarting))
    }

    /// It has done what it was to do to be ready, or else listens as a server does.
    fn has_proof(&self) -> bool {
        let Traits { kind, awaited, .. } = self.traits;
        let any_port_serves = awaited == Awaited::Anything && kind != Kind::Run && kind != Kind::Watcher;
        self.meets_ready() || (any_port_serves && self.has_port())
    }

    fn meets_ready(&self) -> bool {
        match self.traits.awaited {
            Awaited::Anything => false,
            Awaited::Port(port) => self.listens_on(port),
            Awaited::Line => self.ready_line > self.crashed_to,
        }
    }

    pub fn listens_on(&self, port: u16) -> bool {
        self.urls.iter().any(|url| url.ends_with(&format!(":{port}")))
    }

    pub fn awaits_line(&self) -> bool {
        self.traits.awaited == Awaited::Line && !self.meets_ready()
    }

    fn asks(&self, hint: Option<Hint>) -> bool {
        // A server may read keys, and leave a line open, while it serves.
        let (converses, vitals) = (self.converses(), &self.vitals);
        let is_asking = match hint {
            Some(Hint::Question) => vitals.reads_terminal || !self.has_moved_on(),
            Some(Hint::OpenLine) if converses => {
                vitals.reads_terminal || (vitals.sleeps.is_empty() && !self.has_moved_on())
            }
            _ => converses && vitals.reads_terminal,
        };
        is_asking && !vitals.is_runnable
    }

    fn converses(&self) -> bool {
        self.traits.tty && matches!(self.traits.kind, Kind::Run | Kind::Unknown)
    }

    /// Something has started since the last output, so that was the last word of an earlier step.
    fn has_moved_on(&self) -> bool {
        self.vitals.sleeps.iter().any(|&seconds| seconds < LONG_SLEEP_SECONDS)
            || (self.printed.under_shell && self.vitals.shell_is_replaced)
            || self.vitals.latest_start.is_some_and(|start| start + TICK_MS >= self.printed.at)
    }

    /// Waiting longer for its start would tell nothing.
    fn has_got_going(&self) -> bool {
        let (Traits { kind, tty, start_ms, grace_ms, .. }, vitals, quiet) =
            (self.traits, &self.vitals, self.quiet_ms());
        let outlasts = |&seconds: &f64| seconds * 1000.0 > 2.0 * start_ms as f64;
        let only_sleeps =
            vitals.latest_start.is_none() && !vitals.sleeps.is_empty() && vitals.sleeps.iter().all(outlasts);
        self.age_ms() >= start_ms
            || match kind {
                _ if self.traits.awaited != Awaited::Anything => false,
                Kind::Server | Kind::Watcher => quiet >= grace_ms && !self.is_busy() && self.listening_since.is_none(),
                _ if tty => self.printed.is_full_screen && quiet >= 2 * QUIET_MS,
                _ => only_sleeps && !vitals.is_runnable && (self.printed.bytes == 0 || quiet >= 2 * QUIET_MS),
            }
    }

    fn has_built(&self) -> bool {
        matches!(self.errors.build, Build::Over)
    }

    fn has_port(&self) -> bool {
        self.listening_since.is_some() && self.listened_ms() >= ADDRESS_MS
    }

    fn repeats_itself(&self) -> bool {
        self.has_repeated && self.traits.silent_after_ms.is_some_and(|limit| self.quiet_ms() < limit / 2)
    }

    /// It is meant to run on, or has shown itself to be a server, so its errors are of interest.
    pub fn serves(&self) -> bool {
        match self.traits.kind {
            Kind::Server | Kind::Watcher => true,
            Kind::Run => false,
            Kind::Unknown => !self.urls.is_empty(),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.was_busy || self.vitals.is_runnable
    }

    pub fn quiet_ms(&self) -> u64 {
        self.looked_at.saturating_sub(self.printed.at.max(self.stirred.0))
    }

    pub fn listened_ms(&self) -> u64 {
        self.listening_since.map_or(0, |since| self.looked_at - since)
    }

    fn idle_ms(&self) -> u64 {
        self.looked_at.saturating_sub(self.idle_since).min(self.quiet_ms())
    }

    fn age_ms(&self) -> u64 {
        self.looked_at.saturating_sub(self.started_at)
    }

    /// When to look at the processes, which can't be watched. `None` if nothing can come of it before more output.
    pub fn next_look(&self, is_awaited: bool) -> Option<u64> {
        let (Traits { kind, tty, silent_after_ms, .. }, quiet, age) = (self.traits, self.quiet_ms(), self.age_ms());
        let stirred_at = self.printed.at.max(self.stirred.0);
        let after = |pause: u64| self.looked_at.max(self.started_at) + pause;
        let lacks_port = matches!(self.traits.awaited, Awaited::Port(_)) && !self.meets_ready();
        let may_listen = lacks_port || (matches!(kind, Kind::Server | Kind::Unknown) && !self.has_port());
        let is_unsure = match self.state {
            _ if self.is_to_start() => return None,
            State::Ended { .. } => return (may_listen && self.printed.at > self.looked_at).then(|| after(2000)),
            State::Asking(_) => self.incident().is_none() && quiet < FINALE_MS,
            State::Starting | State::Working if kind == Kind::Watcher || self.converses() => true,
            State::Starting | State::Working => quiet > 0 && self.words.hint(tty, self.stirred.1).is_some(),
            State::Ready(Proof::Port) => self.listened_ms() < FINALE_MS || self.words.hint(tty, 0) == Some(Hint::Crash),
            _ => false,
        };
        let is_eager =
            is_awaited && (self.state == State::Starting || tty || self.listening_since.is_some() && may_listen);
        [
            self.is_reacting().then(|| after(reaction::LOOK_MS)),
            // Each service of a chain adds this to the time in which it comes up.
            (is_awaited && lacks_port).then(|| after((age / 40).clamp(20, 1000))),
            is_eager.then(|| after((quiet / 5).clamp(60, if self.state == State::Starting { 120 } else { 1000 }))),
            is_awaited.then(|| after((age / 10).clamp(100, 1000))),
            (quiet < 3 * QUIET_MS && (self.printed.bytes > 0 || tty)).then_some(stirred_at + 3 * QUIET_MS),
            (may_listen && self.printed.at > self.looked_at).then(|| after(2000)),
            (kind == Kind::Server && may_listen && age < 6 * ENDLESS_MS).then(|| after((age / 2).max(500))),
            (is_unsure && self.idle_ms() < 2 * FINALE_MS).then(|| after((quiet / 20).max(500))),
            silent_after_ms.map(|limit| after((limit / 4).max(WORK_WINDOW_MS))),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
