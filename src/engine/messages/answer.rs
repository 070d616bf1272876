//! The answer of a job that gives one. It is sent whole or not at all, and only if the job has succeeded.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::wording;
use crate::engine::protocol::{Call, Receipt, Telling};
use crate::job::{ANSWER_FILE, Cause, Delivery};
use crate::output;
use crate::store::Job;

const SMALL_BYTES: u64 = 8 << 10;
pub const INLINE_BYTES: u64 = 48 << 10;

pub struct Found {
    pub path: PathBuf,
    pub bytes: u64,
    /// The log's last line, which says what the run used.
    pub cost: String,
    delivery: Delivery,
}

/// What a job's answer adds to a message that tells its ending.
pub fn delivered_bytes(job: &Job, call: &Call) -> usize {
    Found::of(job, call).and_then(|found| found.delivered()).map_or(0, |text| text.len())
}

impl Found {
    pub fn of(job: &Job, call: &Call) -> Option<Self> {
        let delivery = job.record.spec.answer.filter(|_| job.cause() == Some(Cause::Exit(0)))?;
        let path = job.folder.log_path().with_file_name(ANSWER_FILE);
        let cost = call.log_of(job).map(|log| output::tail(&log, 1, 1, 500).plain()).unwrap_or_default();
        Some(Self { bytes: path.metadata().ok()?.len(), path, cost, delivery })
    }

    /// With no character that a terminal would act on.
    pub fn read(&self) -> Result<String> {
        let bytes = fs::read(&self.path).with_context(|| format!("{} can't be read", self.path.display()))?;
        let is_control = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
        Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace(is_control, "\u{fffd}"))
    }

    /// For a notice, each line behind a number, so that none can pass for the notice's own.
    fn delivered(&self) -> Option<String> {
        let limit = match self.delivery {
            Delivery::Never => 0,
            Delivery::WhenSmall => SMALL_BYTES,
            Delivery::Always => INLINE_BYTES,
        };
        let text = (self.bytes <= limit).then(|| self.read().ok())??;
        let lines = text.lines().flat_map(|line| line.split(['\u{2028}', '\u{2029}']));
        let lines = lines.zip(1..).map(|(line, number): (_, u64)| format!("\n{number}: {line}"));
        Some(format!("{}\n{}{}", self.cost, wording::ANSWER_FOLLOWS, lines.collect::<String>()))
    }

    pub fn pointer(&self, call: &Call) -> String {
        format!("{}\n{}", self.cost, wording::answer_elsewhere(self.bytes, &self.path, call.tools().answer.as_deref()))
    }

    /// What goes with the job's ending.
    pub fn within(&self, job: &Job, call: &Call, budget: usize) -> Telling {
        let text = self.delivered().filter(|text| text.len() <= budget && !call.has_ending(job));
        let text = text.unwrap_or_else(|| self.pointer(call));
        Telling::new(text, [Receipt::for_lines(job, []).with_ending()])
    }
}
