//! Ports can't be watched, so they are probed, less and less often.

use std::time::{Duration, Instant};

use super::report::urls;
use crate::control;
use crate::store::Job;
use crate::sys::Family;

pub struct PortProbe {
    family: Family,
    due: Instant,
    pause: Duration,
    slowest: Duration,
    listening_since: Option<Instant>,
}

impl PortProbe {
    pub fn new(family: Family, first_after: Duration, slowest: Duration) -> Self {
        Self {
            family,
            due: Instant::now() + first_after,
            pause: Duration::from_millis(60),
            slowest,
            listening_since: None,
        }
    }

    /// For a job whose processes can't be seen, it finds nothing.
    pub fn of(job: &Job) -> Self {
        Self::new(control::family(&job.record).unwrap_or_default(), Duration::ZERO, Duration::from_secs(1))
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    /// The URLs, and for how long there has been one at every look.
    pub fn look(&mut self) -> Option<(Vec<String>, Duration)> {
        let addresses = self.family.count(&self.family.table()).listening();
        let now = Instant::now();
        self.pause = self.pause.mul_f32(1.2).min(self.slowest);
        self.due = now + self.pause;
        self.listening_since = self.listening_since.or(Some(now)).filter(|_| !addresses.is_empty());
        self.listening_since.map(|since| (urls(&addresses), now - since))
    }
}
