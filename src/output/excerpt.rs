//! Runs of lines within a budget of bytes.

use std::collections::VecDeque;
use std::fmt;

use super::clean::is_binary;
use super::fold::{Fold, HEIGHT};
use super::{count_of, size};
use crate::log::{Chunk, Gap, Log};

/// Longer lines are cut.
pub const LINE_BYTES: usize = 2000;

#[derive(Clone, Debug, PartialEq)]
pub enum Row {
    Text { number: u64, text: String },
    Binary { first: u64, last: u64, bytes: u64 },
    Dropped(Gap),
}

impl Row {
    pub fn first_line(&self) -> u64 {
        match *self {
            Self::Text { number: first, .. } | Self::Binary { first, .. } => first,
            Self::Dropped(gap) => gap.first_line,
        }
    }

    pub fn last_line(&self) -> u64 {
        match *self {
            Self::Text { number: last, .. } | Self::Binary { last, .. } => last,
            Self::Dropped(gap) => gap.first_line + gap.lines.saturating_sub(1),
        }
    }

    /// Without a line number.
    pub fn text(&self) -> String {
        match *self {
            Self::Text { ref text, .. } => text.clone(),
            Self::Binary { first, last, bytes } => {
                format!("[binary output: {} in {}]", size(bytes), count_of(last - first + 1, "line"))
            }
            Self::Dropped(Gap { bytes, lines: 0, first_line }) => {
                format!("[{} of line {first_line} dropped from the log]", size(bytes))
            }
            Self::Dropped(gap) => {
                format!("[lines {}-{} dropped from the log: {}]", gap.first_line, self.last_line(), size(gap.bytes))
            }
        }
    }

    pub fn cost(&self) -> usize {
        self.to_string().len() + 1
    }
}

/// Output always stands behind its line number, so that it can't pass for our own words.
impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text { number, text } if text.is_empty() => write!(out, "{number}:"),
            Self::Text { number, text } => write!(out, "{number}: {text}"),
            Self::Binary { first, .. } => write!(out, "{first}: {}", self.text()),
            Self::Dropped(_) => out.write_str(&self.text()),
        }
    }
}

/// Lines `first..=last`, each cut to `line_bytes`, with redrawn displays folded and runs of binary lines as one row.
pub fn rows_from(log: &Log, first: u64, last: u64, line_bytes: usize) -> impl Iterator<Item = Row> {
    let within = move |chunk: &Chunk| match chunk {
        Chunk::Line(line) => line.number <= last,
        Chunk::Gap(gap) => gap.first_line <= last,
    };
    // A program on a terminal may redraw only a part of what it drew before.
    let from = if log.is_terminal { first.saturating_sub(HEIGHT as u64).max(1) } else { first };
    let (mut chunks, mut fold) =
        (log.read_from(from).take_while(within).peekable(), Fold::new(line_bytes, log.is_terminal));
    let rows = std::iter::from_fn(move || {
        while fold.ready.is_empty() {
            let other = match chunks.next() {
                Some(Chunk::Line(line)) if is_binary(&line.head, false) => {
                    let (mut last, mut bytes) = (line.number, line.length);
                    let goes_on = |chunk: &Chunk| matches!(chunk, Chunk::Line(line) if is_binary(&line.head, true));
                    while let Some(Chunk::Line(next)) = chunks.next_if(goes_on) {
                        (last, bytes) = (next.number, bytes + next.length + 1);
                    }
                    Some(Row::Binary { first: line.number, last, bytes })
                }
                Some(Chunk::Line(line)) => {
                    let is_finished = line.number <= log.end().newlines;
                    fold.push(line, is_finished);
                    continue;
                }
                Some(Chunk::Gap(gap)) => Some(Row::Dropped(gap)),
                None => None,
            };
            fold.flush();
            fold.ready.extend(other);
            break;
        }
        fold.ready.pop_front()
    });
    rows.filter(move |row| from == first || row.last_line() >= first)
}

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
fn line_bytes(budget: usize) -> usize {
    LINE_BYTES.min(budget.saturating_sub(16))
}

/// Up to `count` lines from line `first`: as many as fit.
pub fn range(log: &Log, first: u64, count: u64, budget: usize) -> Excerpt {
    let mut spent = 0;
    let fits = |row: &Row| {
        let is_first = spent == 0;
        spent += row.cost();
        is_first || spent <= budget
    };
    Excerpt(rows_from(log, first, first.saturating_add(count) - 1, line_bytes(budget)).take_while(fits).collect())
}

/// The last `count` lines, none before line `first`: as many as fit.
pub fn tail(log: &Log, first: u64, count: u64, budget: usize) -> Excerpt {
    let most_that_fit = budget as u64 / 3;
    let first = first.max((log.lines() + 1).saturating_sub(count.min(most_that_fit)));
    let (mut rows, mut spent) = (VecDeque::new(), 0);
    for row in rows_from(log, first, u64::MAX, line_bytes(budget)) {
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
