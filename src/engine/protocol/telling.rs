//! Text for the model, together with the receipts for what it tells.
//!
//! The engine never counts anything as told. A receipt goes with its text into the session, and comes back from there.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::Redacted;
use crate::engine::monitor::prompt_name;
use crate::log::Log;
use crate::output::LastWords;
use crate::store::{Job, Shown};

/// It is stored in sessions, so a change to it is a change of format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Receipt {
    /// The job's.
    pub key: String,
    /// The text tells how the job ended, with the lines that matter.
    pub ending: bool,
    /// The names of the incidents and errors that it tells, or would if they came about, and `start` for that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<String>>", optional))]
    pub incidents: Vec<String>,
    #[serde(flatten)]
    pub shown: Shown,
}

impl Receipt {
    pub fn for_lines(job: &Job, spans: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut receipt = Self { key: job.record.key(), ..Self::default() };
        receipt.shown.show(spans);
        receipt
    }

    /// The same without an unfinished line that may yet grow. Only `up_to` records how much of such a line was shown.
    pub fn for_whole_lines(job: &Job, log: &Log, spans: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let last_whole = if job.is_over() { u64::MAX } else { log.end().newlines };
        let begin_whole = spans.into_iter().filter(|&(first, _)| first <= last_whole);
        Self::for_lines(job, begin_whole.map(|(first, last)| (first, last.min(last_whole))))
    }

    /// With these lines the model is up to date with the log, and has seen any prompt at its end.
    pub fn up_to(mut self, job: &Job, log: &Log) -> Self {
        self.shown.shown_to = log.end();
        let may_ask = job.ending.is_none() && (job.record.spec.tty || log.ends_mid_line());
        self.with_incident(may_ask.then(|| prompt_name(&LastWords::of(log))))
    }

    pub fn with_incident(mut self, name: Option<String>) -> Self {
        self.incidents.extend(name);
        self.incidents.dedup();
        self
    }

    pub fn with_ending(self) -> Self {
        Self { ending: true, ..self }
    }
}

/// Parts can be joined or left out, but not cut, so no receipt outlives its words.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Telling {
    text: Redacted,
    receipts: Vec<Receipt>,
}

impl Telling {
    pub fn new(text: Redacted, receipts: impl IntoIterator<Item = Receipt>) -> Self {
        Self { text, receipts: receipts.into_iter().collect() }
    }

    pub fn text(&self) -> &Redacted {
        &self.text
    }

    pub fn receipts(&self) -> &[Receipt] {
        &self.receipts
    }

    /// What one who had `shown` of that job has with this text.
    pub fn shown_after(&self, mut shown: Shown, job: &Job) -> Shown {
        self.receipts.iter().filter(|receipt| receipt.key == job.record.key()).for_each(|it| shown.add(&it.shown));
        shown
    }

    pub fn join(parts: impl IntoIterator<Item = Self>, separator: &'static str) -> Self {
        let parts: Vec<Self> = parts.into_iter().collect();
        let text = Redacted::join(parts.iter().map(|part| &part.text), separator);
        Self::new(text, parts.into_iter().flat_map(|part| part.receipts))
    }

    /// A receipt that needs no words of its own.
    pub fn silent(receipt: Receipt) -> Self {
        Self::new(Redacted::default(), [receipt])
    }

    /// Without its lines. What they were about still counts as told.
    pub fn withheld(mut self) -> Self {
        self.receipts.iter_mut().for_each(|receipt| receipt.shown = receipt.shown.without_lines());
        Self { text: Redacted::default(), ..self }
    }

    /// On the next line.
    pub fn then(self, next: impl Into<Self>) -> Self {
        Self::join([self, next.into()], "\n")
    }
}

impl From<Redacted> for Telling {
    fn from(text: Redacted) -> Self {
        Self { text, receipts: Vec::new() }
    }
}

impl From<&'static str> for Telling {
    fn from(literal: &'static str) -> Self {
        Redacted::from(literal).into()
    }
}

impl From<Option<Redacted>> for Telling {
    fn from(text: Option<Redacted>) -> Self {
        text.unwrap_or_default().into()
    }
}

/// The sum of some receipts, by job.
#[derive(Clone, Default)]
pub struct Receipts(HashMap<String, Receipt>);

impl Receipts {
    pub fn of(&self, job: &Job) -> Option<&Receipt> {
        self.0.get(&job.record.key())
    }
}

impl Extend<Receipt> for Receipts {
    fn extend<I: IntoIterator<Item = Receipt>>(&mut self, receipts: I) {
        for receipt in receipts {
            let sum = self.0.entry(receipt.key).or_default();
            sum.ending |= receipt.ending;
            sum.incidents.extend(receipt.incidents);
            sum.shown.add(&receipt.shown);
        }
    }
}
