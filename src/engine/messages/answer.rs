//! The answer of a job that gives one. It is sent whole or not at all, and only if the job has succeeded.

use super::wording;
use crate::engine::protocol::{Call, Receipt, Redacted, Telling};
use crate::job::{ANSWER_FILE, Cause, Delivery};
use crate::store::Job;

const SMALL_BYTES: u64 = 8 << 10;
pub const INLINE_BYTES: u64 = 48 << 10;

pub struct Found {
    pub bytes: u64,
    /// The log's last line, which says what the run used.
    pub cost: Redacted,
    delivery: Delivery,
}

/// What a job's answer adds to a message that tells its ending.
pub fn delivered_bytes(job: &Job, call: &Call) -> usize {
    Found::of(job, call).and_then(|found| found.delivered(job, call)).map_or(0, |text| text.len())
}

impl Found {
    pub fn of(job: &Job, call: &Call) -> Option<Self> {
        let delivery = job.record.spec.answer.filter(|_| job.cause() == Some(Cause::Exit(0)))?;
        let bytes = job.folder.0.join(ANSWER_FILE).metadata().ok()?.len();
        let cost = call.log_of(job).map(|log| log.tail(1, 1, 500).plain()).unwrap_or_default();
        Some(Self { bytes, cost, delivery })
    }

    /// For a notice, each line behind a number or indented, so that none can pass for the notice's own.
    fn delivered(&self, job: &Job, call: &Call) -> Option<Redacted> {
        let limit = match self.delivery {
            Delivery::Never => 0,
            Delivery::WhenSmall => SMALL_BYTES,
            Delivery::Always => INLINE_BYTES,
        };
        let answer = (self.bytes <= limit).then(|| call.answer_of(job).ok())??;
        let lines = call.numbered((1..).zip(answer.each_line()));
        Some(Redacted::join([self.cost.clone(), wording::ANSWER_FOLLOWS.into(), lines], "\n"))
    }

    pub fn pointer(&self, job: &Job, call: &Call) -> Redacted {
        let place = wording::answer_elsewhere(job, self.bytes, call.tools().answer.as_ref());
        Redacted::join([&self.cost, &place], "\n")
    }

    /// What goes with the job's ending.
    pub fn within(&self, job: &Job, call: &Call, budget: usize) -> Telling {
        let text = self.delivered(job, call).filter(|text| text.len() <= budget && !call.has_ending(job));
        let text = text.unwrap_or_else(|| self.pointer(job, call));
        Telling::new(text, [Receipt::for_lines(job, []).with_ending()])
    }
}
