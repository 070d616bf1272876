//! The matches of a job's `watch` that the model has not been told.

use std::ops::{ControlFlow, RangeInclusive};

use super::wording;
use crate::engine::monitor::{Match, Matches, Observed};
use crate::engine::protocol::{Call, Receipt, Telling};
use crate::log::Log;
use crate::output::{self, Excerpt, Pattern};
use crate::store::Shown;

pub const MATCH_BYTES: usize = 1500;

pub struct NewMatches {
    pub header: String,
    lines: Telling,
    pub for_person: String,
}

impl NewMatches {
    /// All are counted, and the first shown as far as the budget goes.
    pub fn of(job: &Observed, shown: &Shown, budget: usize, call: &Call) -> Option<Self> {
        let (source, log) = (job.record.spec.watch.as_ref()?, call.log_of(job));
        let has = |line| log.as_ref().is_ok_and(|log| shown.has_whole(log, line));
        let (mut count, mut rows, mut room, mut receipt) = (0, Vec::new(), budget, Receipt::for_lines(job, []));
        let mut matches: Vec<Match> = job.monitor.matches.after(shown.matched_to).cloned().collect();
        // The monitor reads the output as it was printed.
        if call.hooks().redacts {
            let lines = matches.first()?.row.first_line().max(shown.matched_to + 1)..=matches.last()?.last_line;
            matches = redacted_matches(log.as_ref().ok()?, &Pattern::new(source).ok()?, lines);
        }
        for found in matches.into_iter().filter(|it| it.count > 1 || !has(it.last_line)) {
            (count, room) = (count + found.count, room.saturating_sub(found.row.cost()));
            rows.extend((room > 0 || rows.is_empty()).then_some(found.row));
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

fn redacted_matches(log: &Log, pattern: &Pattern, lines: RangeInclusive<u64>) -> Vec<Match> {
    let mut matches = Matches::default();
    output::scan(log, log.line_start(*lines.start()), pattern, |number, line| {
        matches.add(number, Some(pattern.row(number, line)));
        if number < *lines.end() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    matches.after(0).cloned().collect()
}
