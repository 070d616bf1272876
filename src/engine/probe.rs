//! A command's ports and its use of the CPU. Neither can be watched, so they are probed, less and less often.

use std::time::{Duration, Instant};

use super::address::{addresses, printed_by};
use crate::control;
use crate::store::Job;
use crate::sys::{Census, Family, Vitals};

const FIRST_PAUSE: Duration = Duration::from_millis(60);
/// A server prints its address just after it binds it.
const ADDRESS_PAUSE: Duration = Duration::from_millis(75);
/// How long a port must stay open to show that a job is a server.
pub const STEADY: Duration = Duration::from_secs(2);
/// It is busy if it has used a tenth of a core over this time.
const BUSY_WINDOW: Duration = Duration::from_millis(300);

pub struct Probe {
    family: Family,
    /// `None` for a command in the foreground, whose output is given as `printed`.
    job: Option<Box<Job>>,
    pub printed: String,
    due: Instant,
    pause: Duration,
    slowest: Duration,
    listening_since: Option<Instant>,
    /// The time used by then, and whether it was busy before.
    cpu: Option<(Instant, u64, bool)>,
}

impl Probe {
    pub fn new(family: Family, first_after: Duration, slowest: Duration) -> Self {
        let (due, pause) = (Instant::now() + first_after, FIRST_PAUSE);
        Self { family, job: None, printed: String::new(), due, pause, slowest, listening_since: None, cpu: None }
    }

    /// For a job whose processes can't be seen, it finds nothing.
    pub fn of(job: &Job, slowest: Duration) -> Self {
        Self {
            job: Some(Box::new(job.clone())),
            ..Self::new(control::family(&job.record).unwrap_or_default(), Duration::ZERO, slowest)
        }
    }

    pub fn due(&self) -> Instant {
        self.due
    }

    fn census(&mut self) -> Census {
        if let Some(job) = self.job.as_mut().filter(|job| job.record.queued) {
            job.record = job.folder.reread(&job.record).unwrap_or_else(|| job.record.clone());
            match control::family(&job.record) {
                Some(family) => (self.family, self.pause) = (family, FIRST_PAUSE),
                None => return Census::default(),
            }
        }
        self.family.count(&self.family.table())
    }

    /// The URLs, and for how long there has been one at every look.
    pub fn look(&mut self) -> Option<(Vec<String>, Duration)> {
        let addresses =
            addresses(&self.census(), || self.job.as_deref().map_or_else(|| self.printed.clone(), printed_by));
        let now = Instant::now();
        self.pause = self.pause.mul_f32(1.2).min(self.slowest);
        self.due = now + self.pause;
        self.listening_since = self.listening_since.or(Some(now)).filter(|_| !addresses.is_empty());
        self.listening_since.map(|since| (addresses, now - since))
    }

    pub fn vitals(&mut self) -> Vitals {
        let census = self.census();
        census.vitals(self.job.as_ref().filter(|job| job.record.spec.tty).and_then(|job| job.record.stream.as_deref()))
    }

    pub fn has_listened(&mut self) -> bool {
        self.look().is_some_and(|(_, held_for)| held_for >= ADDRESS_PAUSE)
    }

    /// As far as the calls so far tell.
    pub fn is_busy(&mut self) -> bool {
        let (vitals, now) = (self.vitals(), Instant::now());
        let (at, used, was_busy) = self.cpu.get_or_insert((now, vitals.cpu_ms, false));
        if now - *at >= BUSY_WINDOW {
            *was_busy = u128::from(vitals.cpu_ms.saturating_sub(*used)) * 10 >= (now - *at).as_millis();
            (*at, *used) = (now, vitals.cpu_ms);
        }
        *was_busy || vitals.is_runnable
    }

    /// Whether a known server or watcher has got going.
    pub fn has_started(&mut self, is_silent: bool) -> bool {
        let is_busy = self.is_busy();
        self.has_listened() || (is_silent && !is_busy)
    }
}
