//! The answer of a job that gives one. It is sent whole or not at all, and only if the job has succeeded.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::calls::Call;
use super::endings::{self, DIGEST_BYTES};
use super::protocol::Reply;
use super::report::Answer;
use super::telling::{Receipt, Telling};
use super::{Engine, wording};
use crate::job::{ANSWER_FILE, Cause, Delivery};
use crate::output;
use crate::store::Job;

const SMALL_BYTES: u64 = 8 << 10;
const INLINE_BYTES: u64 = 48 << 10;

pub struct Found {
    path: PathBuf,
    bytes: u64,
    /// The log's last line, which says what the run used.
    cost: String,
    delivery: Delivery,
}

/// What a job's answer adds to a message that tells its ending.
pub fn delivered_bytes(job: &Job) -> usize {
    Found::of(job).and_then(|found| found.delivered()).map_or(0, |text| text.len())
}

impl Found {
    pub fn of(job: &Job) -> Option<Self> {
        let delivery = job.record.spec.answer.filter(|_| job.cause() == Some(Cause::Exit(0)))?;
        let path = job.folder.log_path().with_file_name(ANSWER_FILE);
        let cost = job.log().map(|log| output::tail(&log, 1, 1, 500).plain()).unwrap_or_default();
        Some(Self { bytes: path.metadata().ok()?.len(), path, cost, delivery })
    }

    /// With no character that a terminal would act on.
    fn read(&self) -> Result<String> {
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

impl Engine {
    pub(super) fn answer(&self, id: &str, as_path: bool, call: &Call) -> Result<Reply> {
        let job = self.resolve(id)?.job;
        ensure!(job.record.spec.answer.is_some(), wording::gives_no_answer(&job, call.tools()));
        let (state, found) = (wording::named_state(&job), Found::of(&job));
        let inline = found.as_ref().filter(|found| !as_path && found.bytes <= INLINE_BYTES);
        let answer = inline.map(Found::read).transpose()?;
        let telling = match &found {
            Some(Found { cost, bytes, path, .. }) => {
                let body = answer.as_ref().map(|answer| format!("{}\n{answer}", wording::ANSWER_FOLLOWS));
                let body = body.unwrap_or_else(|| wording::answer_elsewhere(*bytes, path, None));
                Telling::new(format!("[{state}]\n{cost}\n{body}"), [Receipt::for_lines(&job, []).with_ending()])
            }
            None => {
                let log = job.log().ok().filter(|_| job.ending.is_some() && !endings::is_news(&job, call));
                let why = log.map(|log| output::tail(&log, 1, 2, 1000).numbered());
                endings::complete(Telling::from(wording::no_answer(&job)).then(why), &job, call, DIGEST_BYTES)
            }
        };
        let answer_path = found.map(|found| found.path.display().to_string());
        let data = Answer { job_id: job.id(), status: job.status(), answer, answer_path };
        Ok(Reply::new(telling, json!(data), state).news_if(job.ending.is_some()))
    }
}
