//! The matches of a job's `watch` that the model has not been told.

use super::wording;
use crate::engine::monitor::Observed;
use crate::engine::protocol::{Receipt, Telling};
use crate::output::{self, Excerpt};
use crate::store::Shown;

pub const MATCH_BYTES: usize = 1500;

pub struct NewMatches {
    pub header: String,
    lines: Telling,
    pub for_person: String,
}

impl NewMatches {
    /// All are counted, and the first shown as far as the budget goes.
    pub fn of(job: &Observed, shown: &Shown, budget: usize) -> Option<Self> {
        let log = job.record.spec.watch.as_ref().map(|_| job.log())?;
        let has = |line| log.as_ref().is_ok_and(|log| shown.has_whole(log, line));
        let (mut count, mut rows, mut room, mut receipt) = (0, Vec::new(), budget, Receipt::for_lines(job, []));
        for found in job.monitor.matches.after(shown.matched_to).filter(|it| it.count > 1 || !has(it.last_line)) {
            (count, room) = (count + found.count, room.saturating_sub(found.row.cost()));
            rows.extend((room > 0 || rows.is_empty()).then(|| found.row.clone()));
            receipt.shown.matched_to = found.last_line;
        }
        let header = wording::watch_matched(job, count);
        let for_person = format!("{header}: {}", rows.first()?.text().trim());
        let is_whole = |line: &u64| log.as_ref().is_ok_and(|log| *line <= log.end().newlines);
        receipt.shown.show(rows.iter().map(|row| row.last_line()).filter(is_whole).map(|line| (line, line)));
        let text = output::cut(&Excerpt(rows).numbered(), budget).into_owned();
        Some(Self { header, lines: Telling::new(text, [receipt]), for_person })
    }

    pub fn told(&self, withholds_lines: bool) -> Telling {
        let lines = self.lines.clone();
        Telling::from(format!("{}:", self.header)).then(if withholds_lines { lines.withheld() } else { lines })
    }
}
