//! From a log's bytes to numbered, cleaned lines. Memory is bounded whatever the size of the log or of a line.

mod budget;
mod clean;
mod colours;
mod controls;
mod cut;
mod dialect;
mod digest;
mod excerpt;
mod fold;
mod json;
mod last_words;
mod merge;
mod redaction;
mod returns;
mod row;
mod scan;
mod screen;
mod search;
mod sieve;
mod signs;

use sha2::{Digest as _, Sha256};

pub use budget::PatternBudget;
pub use clean::{clean, one_line};
pub use colours::coloured;
pub use cut::{cut, without_cut_words, without_ends_of_cut_lines};
pub use dialect::compile_either;
pub use digest::{
    Build, Digest, LiveError, LiveErrors, Verdict, Watching, cause_within, digest, failure_at, gist, shows_failure,
    unseen_failures, without_prefix,
};
pub use excerpt::{Excerpt, LINE_BYTES, range, tail};
pub use fold::{after_full_screen, full_screen_from, rows_from, takes_full_screen};
pub use last_words::{Hint, LastWords};
pub use merge::{Merged, MergedRow, Source};
pub use redaction::{
    Failure, InsertedValues, Redaction, Redactor, StandIn, both, hide_what_spans_lines, left_by_both, names_secrets,
    numbered_with_marks, put_marks_into_rows, redact_lines, redact_screen, rows_in_whole_lines, screen_in_whole_lines,
    with_blank_lines, with_numbers_apart,
};
pub use row::Row;
pub use scan::{Reader, first_match, last_match, read_on, scan};
pub use screen::{ColouredScreen, Emulator, ScreenRow};
pub use search::{Keep, Matches, Pattern, search};
pub use signs::{DEBUGGER, EVENTFUL, IN_USE};

/// The characters in a row of a job's terminal.
const WIDTH: usize = crate::sys::TERMINAL_COLUMNS as usize;

/// How much of its end a host shows of a command's output.
pub const HOST_LINES: u64 = 2000;
pub const HOST_BYTES: usize = 50 << 10;

/// Short, and the same in every release, since sessions store it.
pub fn fingerprint(text: &str) -> String {
    sha256(text.as_bytes())[..6].to_owned()
}

/// As `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `1 line`, `2 lines`.
pub fn count_of(count: u64, noun: &str) -> String {
    let ending = if noun.ends_with('s') || noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..10_240 => count_of(bytes, "byte"),
        10_240..1_048_576 => format!("{} KB", bytes >> 10),
        _ => format!("{:.1} MB", bytes as f64 / 1_048_576.0),
    }
}

/// What `size` stands for, as near as it says.
fn bytes_of(size: &str) -> Option<u64> {
    let (number, unit) = size.split_once(' ')?;
    let (_, factor) = [("bytes", 1), ("KB", 1 << 10), ("MB", 1 << 20)].into_iter().find(|(name, _)| *name == unit)?;
    Some((number.parse::<f64>().ok()? * f64::from(factor)) as u64)
}

/// `0.4s`, `42s`, `3m5s`, `4h`.
pub fn duration(ms: u64) -> String {
    let (tenths, seconds) = (ms.saturating_add(50) / 100, ms.saturating_add(500) / 1000);
    let pair = |large: u64, large_unit: &str, small: u64, small_unit: &str| match small {
        0 => format!("{large}{large_unit}"),
        _ => format!("{large}{large_unit}{small}{small_unit}"),
    };
    match seconds {
        _ if tenths < 100 => format!("{}s", tenths as f64 / 10.0),
        0..60 => format!("{seconds}s"),
        60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
        _ => pair(seconds / 3600, "h", seconds % 3600 / 60, "m"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn durations_are_short() {
        let shown = [0, 449, 2004, 9960, 42_000, 120_000, 185_000, 14_400_000].map(super::duration);
        assert_eq!(shown, ["0s", "0.4s", "2s", "10s", "42s", "2m", "3m5s", "4h"]);
    }
}
