//! Runs of lines within a budget of bytes.

use std::collections::VecDeque;

use super::fold::rows_from;
use super::row::Row;
use crate::log::Log;

/// Longer lines are cut.
pub const LINE_BYTES: usize = 2000;

#[derive(Default)]
pub struct Excerpt(pub Vec<Row>);

impl Excerpt {
    /// The first and last line that it covers.
    pub fn span(&self) -> Option<(u64, u64)> {
        Some((self.0.first()?.first_line(), self.0.last()?.last_line()))
    }

    pub fn numbered(&self) -> String {
        self.0.iter().map(Row::to_string).collect::<Vec<_>>().join("\n")
    }

    pub fn plain(&self) -> String {
        self.0.iter().map(Row::text).collect::<Vec<_>>().join("\n")
    }
}

/// So that one line always fits.
fn line_bytes(log: &Log, budget: usize) -> usize {
    log.room_for_line(LINE_BYTES).min(budget.saturating_sub(16))
}

/// Up to `count` lines from line `first`: as many as fit.
pub fn range(log: &Log, first: u64, count: u64, budget: usize) -> Excerpt {
    let mut spent = 0;
    let fits = |row: &Row| {
        let is_first = spent == 0;
        spent += row.cost();
        is_first || spent <= budget
    };
    Excerpt(rows_from(log, first, first.saturating_add(count) - 1, line_bytes(log, budget)).take_while(fits).collect())
}

/// The last `count` lines, none before line `first`: as many as fit.
pub fn tail(log: &Log, first: u64, count: u64, budget: usize) -> Excerpt {
    let most_that_fit = budget as u64 / 3;
    let first = first.max((log.lines() + 1).saturating_sub(count.min(most_that_fit)));
    let (mut rows, mut spent) = (VecDeque::new(), 0);
    for row in rows_from(log, first, u64::MAX, line_bytes(log, budget)) {
        spent += row.cost();
        rows.push_back(row);
        while spent > budget && rows.len() > 1 {
            spent -= rows.pop_front().map_or(0, |row| row.cost());
        }
    }
    Excerpt(rows.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::log_of;

    #[test]
    fn reads_keep_their_budget_and_their_end() {
        let log = log_of(b"one\ntwo\n\nfour\nfive");
        assert_eq!(range(&log, 2, 3, 1000).numbered(), "2: two\n3:\n4: four");
        assert_eq!(range(&log, 1, 5, 24).numbered(), "1: one\n2: two\n3:");
        assert_eq!(tail(&log, 1, 2, 1000).numbered(), "4: four\n5: five");
        assert_eq!(tail(&log, 1, u64::MAX, 24).numbered(), "3:\n4: four\n5: five");
        assert_eq!(range(&log, 9, 3, 1000).span(), None);
    }

    #[test]
    fn binary_output_is_named() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(40_000).collect();
        let shown = tail(&log_of(&[b"before\n", &noise[..], b"\nafter\n"].concat()), 1, 200, 50_000).numbered();
        assert!(shown.starts_with("1: before") && shown.ends_with(": after"), "{shown}");
        assert!(shown.contains("[binary output: ") && shown.len() < 600, "{shown}");
    }

    #[test]
    fn a_progress_bar_of_megabytes_is_its_last_frame() {
        let frames: String = (0..=200_000).map(|step| format!("\r\x1b[32m{step}/200000\x1b[0m")).collect();
        assert_eq!(tail(&log_of(frames.as_bytes()), 1, 5, 1000).numbered(), "1: 200000/200000");
    }
}
