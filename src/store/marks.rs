//! Who has seen what of a job.

use serde::{Deserialize, Serialize};

use crate::log::{Log, Position};

const MAX_SPANS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// The end of the output at a script's last read of the log.
    pub script_read_to: Position,
    /// The person has been shown the ending.
    pub seen: bool,
    /// The ending stands in some session, or never will, so the job may be pruned.
    pub told: bool,
    /// When that was.
    pub told_at: u64,
}

/// What the model has of a job's output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Shown {
    /// The end of the output at its last read of the log.
    #[cfg_attr(test, ts(skip))]
    pub read_to: Position,
    /// The same for any showing of output, a handoff's included.
    #[cfg_attr(test, ts(skip))]
    pub shown_to: Position,
    /// The line up to which it has been told the matches of the job's `watch`.
    #[cfg_attr(test, ts(as = "Option<u64>", optional))]
    pub matched_to: u64,
    /// The first and last line of each run that it was shown, in order. A tail or a digest leaves lines out.
    #[cfg_attr(test, ts(as = "Option<Vec<(u64, u64)>>", optional))]
    shown_lines: Vec<(u64, u64)>,
}

impl Shown {
    pub fn add(&mut self, other: &Self) {
        self.read_to = self.read_to.max(other.read_to);
        self.shown_to = self.shown_to.max(other.shown_to);
        self.matched_to = self.matched_to.max(other.matched_to);
        self.show(other.shown_lines.iter().copied());
    }

    pub fn without_lines(&self) -> Self {
        Self { shown_lines: Vec::new(), ..*self }
    }

    /// Past `MAX_SPANS` runs, the oldest gaps count as shown.
    pub fn show(&mut self, spans: impl IntoIterator<Item = (u64, u64)>) {
        self.shown_lines.extend(spans);
        self.shown_lines.sort_unstable();
        self.shown_lines.dedup_by(|&mut (first, last), (_, reached)| {
            let touches = first <= reached.saturating_add(1);
            *reached = if touches { last.max(*reached) } else { *reached };
            touches
        });
        let excess = self.shown_lines.len().saturating_sub(MAX_SPANS);
        if excess > 0 {
            self.shown_lines[excess].0 = self.shown_lines[0].0;
            self.shown_lines.drain(..excess);
        }
    }

    /// Not if the line was unfinished then, and has grown since.
    pub fn has_whole(&self, log: &Log, line: u64) -> bool {
        let has_grown = || log.is_mid_line(self.shown_to.offset) && log.first_line_after(self.shown_to) == line;
        self.has_shown(line) && !(line == self.shown_to.line() && has_grown())
    }

    pub fn has_shown(&self, line: u64) -> bool {
        self.shown_lines.iter().any(|&(first, last)| (first..=last).contains(&line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shown_lines_merge_and_stay_bounded() {
        let mut marks = Shown::default();
        marks.show([(10, 20), (1, 2), (12, 13), (21, 22)]);
        assert_eq!(marks.shown_lines, [(1, 2), (10, 22)]);
        marks.show((3..500).map(|at| (at * 10, at * 10)));
        assert_eq!(marks.shown_lines.len(), MAX_SPANS);
        assert_eq!([1, 5, 4989, 4990].map(|line| marks.has_shown(line)), [true, true, false, true]);
    }
}
