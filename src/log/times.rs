//! When a log's lines came, to about 10 ms.

use std::fs::{self, File};
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use crate::sys::files;

const STRIDE_MS: u64 = 10;
/// That of earlier versions, whose files look the same.
const OLD_STRIDE_MS: u64 = 1000;
/// The stride grows to this part of the log's age, so the file stays small however long a job runs.
const STRIDES_IN_AGE: u64 = 10_000;

fn stride_ms(age_ms: u64) -> u64 {
    STRIDE_MS.max(age_ms / STRIDES_IN_AGE)
}

/// Writes pairs of a time and the newlines before the output that came then.
#[derive(Default)]
pub struct Times {
    first_at: Option<u64>,
    next_at: u64,
    /// The strides of all pairs so far, added up. What a quiet job saves keeps its bursts finely timed at any age.
    spent_ms: u64,
    unwritten: Vec<u8>,
    file: Option<File>,
}

impl Times {
    pub fn note(&mut self, now_ms: u64, newlines_before: u64) {
        if now_ms >= self.next_at {
            let first_at = *self.first_at.get_or_insert(now_ms);
            self.spent_ms += stride_ms(now_ms - first_at);
            self.next_at = (now_ms + STRIDE_MS).max(first_at + self.spent_ms);
            self.unwritten.extend([now_ms, newlines_before].map(u64::to_le_bytes).as_flattened());
            self.flush();
        }
    }

    pub fn keep_beside(&mut self, log: &Path) {
        self.file = files::create(&log.with_added_extension("times")).ok();
        self.flush();
    }

    /// A full disk shows in the log itself.
    fn flush(&mut self) {
        if let Some(file) = &mut self.file {
            let _ = file.write_all(&std::mem::take(&mut self.unwritten));
        }
    }
}

fn read_pairs(log: &Path) -> Option<Vec<[u64; 2]>> {
    let bytes = fs::read(log.with_added_extension("times")).ok()?;
    Some(bytes.as_chunks().0.as_chunks().0.iter().map(|pair| pair.map(u64::from_le_bytes)).collect())
}

/// The first line that may have come at that time or later: `u64::MAX` if none did, `None` if the log has no times.
pub fn first_line_since(log: &Path, at_ms: u64) -> Option<u64> {
    let pairs = read_pairs(log)?;
    let longest_stride = |at: u64| stride_ms(at.saturating_sub(pairs[0][0])).max(OLD_STRIDE_MS);
    let first = pairs.iter().find(|&&[at, _]| at.saturating_add(longest_stride(at)) > at_ms);
    Some(first.map_or(u64::MAX, |[_, newlines]| newlines.saturating_add(1)))
}

/// Pairs of a time and the newlines before the output that came then.
pub struct Timeline(pub Vec<[u64; 2]>);

impl Timeline {
    /// Lines that have no time count as printed at the start.
    pub fn read(log: &Path, started_at: u64) -> Self {
        let pairs = read_pairs(log).unwrap_or_default();
        let start = pairs.first().map_or(started_at, |&[at, _]| at);
        Self([[start, 0]].into_iter().chain(pairs).collect())
    }

    /// Each of these lines once and in order, in runs that came together, with times that never fall. That holds for a
    /// damaged file too. A line that came in parts has the time of its last.
    pub fn runs(&self, lines: RangeInclusive<u64>) -> impl Iterator<Item = (u64, RangeInclusive<u64>)> {
        let (mut next, last, mut latest) = (*lines.start(), *lines.end(), 0);
        let ends = self.0.iter().skip(1).map(|&[_, newlines]| newlines).chain([u64::MAX]);
        self.0.iter().zip(ends).filter_map(move |(&[at, _], end)| {
            let run = next..=end.min(last);
            (next, latest) = (next.max(run.end() + 1), latest.max(at));
            (!run.is_empty()).then_some((latest, run))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_gives_the_first_line_that_may_be_as_new() {
        let dir = tempfile::tempdir().unwrap();
        let (log, mut times) = (dir.path().join("log"), Times::default());
        assert_eq!(first_line_since(&log, 0), None);
        times.note(5000, 0);
        times.note(5009, 2);
        times.note(5900, 3);
        times.keep_beside(&log);
        times.note(60_000, 7);
        let lines = [0, 5900, 6000, 6900, 60_500, 61_000].map(|at| first_line_since(&log, at).unwrap());
        assert_eq!(lines, [1, 1, 4, 8, 8, u64::MAX]);
        let runs: Vec<_> = Timeline::read(&log, 0).runs(2..=9).collect();
        assert_eq!(runs, [(5000, 2..=3), (5900, 4..=7), (60_000, 8..=9)]);
    }

    #[test]
    fn a_day_of_chatter_stays_small_and_a_late_burst_is_finely_timed() {
        const DAY_MS: u64 = 24 * 3600 * 1000;
        let (mut chatty, mut quiet) = (Times::default(), Times::default());
        (0..DAY_MS).step_by(10).for_each(|at| chatty.note(at, at));
        assert!(chatty.unwritten.len() < 1300 << 10, "{}", chatty.unwritten.len());
        [0, DAY_MS, DAY_MS + 10, DAY_MS + 20].into_iter().for_each(|at| quiet.note(at, at));
        assert_eq!(quiet.unwritten.len(), 4 * 16);
    }
}
