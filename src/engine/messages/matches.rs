//! The matches of a job's `watch` that the model has not been told.

use super::wording;
use crate::engine::monitor::{Match, Observed};
use crate::engine::protocol::redacted::text;
use crate::engine::protocol::{Call, Receipt, Redacted, Telling};
use crate::store::Shown;

pub const MATCH_BYTES: usize = 1500;

pub struct NewMatches {
    pub header: Redacted,
    lines: Telling,
    pub for_person: String,
}

impl NewMatches {
    /// All are counted, and the first shown as far as the budget goes.
    pub fn of(job: &Observed, shown: &Shown, budget: usize, call: &Call) -> Option<Self> {
        if call.gets_only_result(job) {
            return None;
        }
        let watch = job.record.spec.watch.as_ref()?;
        let log = call.log_of_or_empty(job);
        let is_new = |found: &Match| found.count > 1 || !shown.has_whole(&log, found.last_line);
        let matches = log.matches(&job.monitor, watch, shown.matched_to, budget, is_new).ok()?;
        let (first, last) = matches.all.first().zip(matches.all.last())?;
        let header = wording::watch_matched(job, matches.all.iter().map(|found| found.count).sum(), call);
        let for_person = format!("{header}: {}", first.row.text().trim());
        let lines = matches.all[..matches.shown].iter().map(|found| found.row.last_line());
        let mut receipt = Receipt::for_whole_lines(job, &log, lines.map(|line| (line, line)));
        receipt.shown.matched_to = last.last_line;
        Some(Self { header, lines: Telling::new(matches.text, [receipt]), for_person })
    }

    pub fn told(&self, withholds_lines: bool) -> Telling {
        let lines = self.lines.clone();
        if withholds_lines {
            return Telling::from(text!("{}.", self.header)).then(lines.withheld());
        }
        Telling::from(text!("{}:", self.header)).then(lines)
    }
}
