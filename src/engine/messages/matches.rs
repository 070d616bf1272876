//! The matches of a job's `watch` that the model has not been told.

use super::wording;
use crate::engine::monitor::Observed;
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
        let (mut count, mut rows, mut room) = (0, Vec::new(), budget);
        let mut matched_to = 0;
        let matches = log.matches(&job.monitor, watch, shown.matched_to).ok()?;
        for (found, row) in matches.into_iter().filter(|(it, _)| it.count > 1 || !shown.has_whole(&log, it.last_line)) {
            (count, room) = (count + found.count, room.saturating_sub(found.row.cost()));
            rows.extend((room > 0 || rows.is_empty()).then_some((found.row, row.numbered())));
            matched_to = found.last_line;
        }
        let header = wording::watch_matched(job, count, call);
        let for_person = format!("{header}: {}", rows.first()?.0.text().trim());
        let spans = rows.iter().map(|(row, _)| (row.last_line(), row.last_line()));
        let mut receipt = Receipt::for_whole_lines(job, &log, spans);
        receipt.shown.matched_to = matched_to;
        let text = Redacted::join(rows.iter().map(|(_, text)| text), "\n").cut(budget);
        Some(Self { header, lines: Telling::new(text, [receipt]), for_person })
    }

    pub fn told(&self, withholds_lines: bool) -> Telling {
        let lines = self.lines.clone();
        if withholds_lines {
            return Telling::from(text!("{}.", self.header)).then(lines.withheld());
        }
        Telling::from(text!("{}:", self.header)).then(lines)
    }
}
