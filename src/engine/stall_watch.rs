//! Keeps an eye on a command for a stall. Its keeper says when it goes quiet, so one that prints costs nothing here.

use std::time::{Duration, Instant};

use super::probe::Probe;
use super::stall::{Quiet, Stall, Traits};
use crate::config::{Settings, to_ms};
use crate::control::Remote;
use crate::control::wire::{Order, Report};
use crate::job::JobSpec;
use crate::output::LastWords;
use crate::sys;

const QUIET_MS: u64 = 500;

impl Traits {
    pub fn of(spec: &JobSpec, settings: &Settings) -> Self {
        let may_be_stuck = !(spec.endless || spec.detached || spec.by_person) && settings.stall_seconds > 0.0;
        Self {
            tty: spec.tty,
            endless: spec.endless,
            stuck_after_ms: may_be_stuck.then(|| to_ms(settings.stall_seconds)),
        }
    }
}

pub struct StallWatch {
    keeper: Remote,
    probe: Probe,
    traits: Traits,
    /// With the time of the next look.
    quiet: Option<(Quiet, u64)>,
}

impl StallWatch {
    pub fn new(keeper: Remote, probe: Probe, traits: Traits) -> Self {
        let mut stall_watch = Self { keeper, probe, traits, quiet: None };
        stall_watch.fall_quiet(0, Quiet::new(sys::uptime_ms(), None, traits));
        stall_watch
    }

    fn fall_quiet(&mut self, bytes: u64, quiet: Quiet) {
        self.keeper.send(&Order::AwaitOutput(bytes));
        self.quiet = quiet.next_look(sys::uptime_ms()).map(|at| (quiet, at));
    }

    pub fn hear(&mut self, report: &Report, words: impl FnOnce() -> Option<LastWords>) {
        match *report {
            Report::Grew => {
                self.quiet = None;
                self.keeper.send(&Order::AwaitQuiet(QUIET_MS));
            }
            Report::Quiet(ref quiet) => {
                let hint = words().and_then(|words| words.hint(self.traits.tty));
                self.fall_quiet(quiet.bytes, Quiet::after(quiet, hint, self.traits));
            }
            _ => {}
        }
    }

    pub fn due(&self) -> Option<Instant> {
        self.quiet.as_ref().map(|(_, at)| Instant::now() + Duration::from_millis(at.saturating_sub(sys::uptime_ms())))
    }

    /// Looks, if that is due.
    pub fn look(&mut self) -> Option<Stall> {
        let now = sys::uptime_ms();
        let (mut quiet, _) = self.quiet.take_if(|(_, at)| *at <= now)?;
        let stall = quiet.judge(now, self.probe.vitals(), || self.probe.look().is_some());
        // A traceback is told only to one who waits for a port, so it must not hide a later silence.
        if matches!(stall, None | Some(Stall::Raised)) {
            self.quiet = quiet.next_look(now).map(|at| (quiet, at));
        }
        stall
    }
}
