//! Which lines of a log are put to a redactor together.

use std::ops::RangeInclusive;

use crate::log::{Chunk, Log, RawLine, count_newlines};

/// A stretch, and each of its margins, ends at whichever of its two limits comes first. Output that Pi would show
/// whole is one stretch, since a redactor may parse all of it.
const STRETCH_LINES: u64 = 2000;
const STRETCH_BYTES: u64 = 256 << 10;
const MARGIN_LINES: u64 = 300;
const MARGIN_BYTES: u64 = 64 << 10;

/// The lines of the stretch that holds `line`, and then those with their margins.
pub fn read_around(log: &Log, line: u64) -> (RangeInclusive<u64>, Vec<RawLine>) {
    // Stretches are counted from the log's end, since a redactor that withholds a whole text leaves its reason there.
    let mut last = log.lines() - log.lines().saturating_sub(line) / STRETCH_LINES * STRETCH_LINES;
    let mut first = last.saturating_sub(STRETCH_LINES) + 1;
    if log.line_start(line).offset.saturating_sub(log.line_start(first).offset) > STRETCH_BYTES / 2 {
        first = line;
    }
    let before = log.bytes_before(log.line_start(first).offset, MARGIN_BYTES as usize);
    let margin = count_newlines(&before).min(MARGIN_LINES);

    let mut lines = Vec::new();
    let mut own_bytes = 0;
    let mut margin_bytes = 0;
    for raw in log.unfiltered_from(first.saturating_sub(margin).max(1)).filter_map(Chunk::try_as_line) {
        let bytes = (raw.head.len() + raw.tail.len()) as u64;
        if raw.number > last + MARGIN_LINES || margin_bytes > MARGIN_BYTES {
            break;
        } else if raw.number > last {
            margin_bytes += bytes;
        } else if raw.number >= first {
            own_bytes += bytes;
            if own_bytes >= STRETCH_BYTES && raw.number >= line {
                last = raw.number;
            }
        }
        lines.push(raw);
    }
    // A log that has been abandoned reads as empty, and then no line counts as judged.
    let last_read = lines.last().map_or(0, |raw| raw.number);
    (first..=last.min(last_read), lines)
}
