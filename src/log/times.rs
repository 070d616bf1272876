//! When a log's lines came, to about a second.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::sys::files;

const STRIDE_MS: u64 = 1000;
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
    unwritten: Vec<u8>,
    file: Option<File>,
}

impl Times {
    pub fn note(&mut self, now_ms: u64, newlines_before: u64) {
        if now_ms >= self.next_at {
            self.next_at = now_ms + stride_ms(now_ms.saturating_sub(*self.first_at.get_or_insert(now_ms)));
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

/// The first line that may have come at that time or later: `u64::MAX` if none did, `None` if the log has no times.
pub fn first_line_since(log: &Path, at_ms: u64) -> Option<u64> {
    let bytes = fs::read(log.with_added_extension("times")).ok()?;
    let numbers: Vec<u64> = bytes.as_chunks().0.iter().map(|&number| u64::from_le_bytes(number)).collect();
    let reaches = |&&[at, _]: &&[u64; 2]| at.saturating_add(stride_ms(at.saturating_sub(numbers[0]))) > at_ms;
    Some(numbers.as_chunks().0.iter().find(reaches).map_or(u64::MAX, |[_, newlines]| newlines.saturating_add(1)))
}

#[test]
fn a_time_gives_the_first_line_that_may_be_as_new() {
    let dir = tempfile::tempdir().unwrap();
    let (log, mut times) = (dir.path().join("log"), Times::default());
    assert_eq!(first_line_since(&log, 0), None);
    times.note(5000, 0);
    times.note(5900, 3);
    times.keep_beside(&log);
    times.note(60_000, 7);
    let lines = [0, 5900, 6000, 60_500, 61_000].map(|at| first_line_since(&log, at).unwrap());
    assert_eq!(lines, [1, 1, 8, 8, u64::MAX]);
}
