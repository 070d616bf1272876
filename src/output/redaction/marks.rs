//! A line's carriage returns and its byte-order mark, which cleaning takes off, and the blank lines that a digest skips.
//!
//! A secret from a file that Windows has saved may hold them. A redactor that sees only a result, and knows that secret
//! by its exact value, misses it unless they are put back.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::unasked::number_and_text;
use crate::log::{Chunk, Filtered, Log, RawLine};
use crate::output::returns::STRAY_RETURN;
use crate::output::{Row, clean};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// More than these stand between no label and its value.
const MAX_BLANK_LINES: u64 = 20;

/// Those of one line.
#[derive(Clone, Copy, Default)]
struct Marks {
    has_byte_order_mark: bool,
    has_return: bool,
    ends_in_return: bool,
}

impl Marks {
    fn of(line: &RawLine, is_terminal: bool) -> Self {
        // Git colours the carriage return at a line's end.
        static RETURN_AT_END: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\r(\x1b\[[0-9;]*m)*$").expect("the pattern is tested"));
        let end = if line.tail.is_empty() { &line.head } else { &line.tail };
        // A terminal adds a carriage return of its own.
        let own = if is_terminal { end.strip_suffix(b"\r").unwrap_or(end) } else { end };
        Self {
            has_byte_order_mark: line.head.starts_with(BYTE_ORDER_MARK.as_bytes()),
            has_return: own.contains(&b'\r'),
            ends_in_return: RETURN_AT_END.is_match(own),
        }
    }

    fn put_into(self, text: &str) -> String {
        let before = if self.has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
        let text = if self.has_return { text.replace(STRAY_RETURN, "\r") } else { text.to_owned() };
        let behind = if self.ends_in_return { "\r" } else { "" };
        format!("{before}{text}{behind}")
    }
}

/// For the lines with these numbers, which must be in order.
fn marks_of(log: &Log, numbers: &[u64]) -> HashMap<u64, Marks> {
    let lines_of = |run: &[u64]| log.unfiltered_from(run[0]).filter_map(Chunk::try_as_line).take(run.len());
    let lines = numbers.chunk_by(|number, next| number + 1 == *next).flat_map(lines_of);
    lines.map(|line| (line.number, Marks::of(&line, log.is_terminal))).collect()
}

pub fn put_marks_into_rows(log: &Log, rows: &mut [Row]) {
    let marks = marks_of(log, &Vec::from_iter(rows.iter().map(Row::first_line)));
    for row in rows {
        if let Row::Text { number, text } = row {
            *text = marks.get(number).copied().unwrap_or_default().put_into(text);
        }
    }
}

/// The same for a text whose lines stand behind their numbers.
pub fn numbered_with_marks(log: &Log, numbered: &str) -> String {
    let numbers: Vec<u64> = numbered.lines().filter_map(number_and_text).map(|(number, _)| number).collect();
    let marks = marks_of(log, &numbers);
    let with_marks = |line: &str| match number_and_text(line) {
        Some((number, text)) => {
            let label = &line[..line.len() - text.len()];
            label.to_owned() + &marks.get(&number).copied().unwrap_or_default().put_into(text)
        }
        None => line.to_owned(),
    };
    numbered.lines().map(with_marks).collect::<Vec<_>>().join("\n")
}

/// Puts back the blank lines between two lines that stand behind their numbers, which may be a label and its value.
pub fn with_blank_lines(log: &Log, numbered: &str) -> String {
    let is_blank = |line: RawLine| clean(&line.head).trim().is_empty() && log.filtered(line.number) != Filtered::Hidden;
    let are_blank = |skipped: &Range<u64>| {
        let lines = log.unfiltered_from(skipped.start).filter_map(Chunk::try_as_line);
        lines.take_while(|line| line.number < skipped.end).all(is_blank)
    };
    let mut lines = Vec::new();
    let mut before = None;
    for line in numbered.split_terminator('\n') {
        let number = number_and_text(line).map(|(number, _)| number);
        if let Some(skipped) = before.zip(number).map(|(before, number)| before + 1..number)
            && (1..=MAX_BLANK_LINES).contains(&skipped.end.saturating_sub(skipped.start))
            && are_blank(&skipped)
        {
            lines.extend(skipped.map(|number| format!("{number}:")));
        }
        lines.push(line.to_owned());
        before = number;
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::log_of;

    #[test]
    fn only_blank_lines_are_put_back() {
        let log = log_of(b"a\n\n \nb\nc\n\nd\n");
        assert_eq!(with_blank_lines(&log, "1: a\n4: b\n7: d"), "1: a\n2:\n3:\n4: b\n7: d");
    }

    #[test]
    fn a_line_gets_back_the_marks_that_its_program_has_printed() {
        let mut log = log_of("\u{feff}a\r\nb\nc\r\r\n".as_bytes());
        assert_eq!(numbered_with_marks(&log, "1: a\n--\n2- b"), "1: \u{feff}a\r\n--\n2- b");
        log.is_terminal = true;
        assert_eq!(numbered_with_marks(&log, "1: a\n3: c"), "1: \u{feff}a\n3: c\r");
        let log = log_of(b"\x1b[32m+a\x1b[41m\r\x1b[m\nno 'b\r' here\n");
        assert_eq!(numbered_with_marks(&log, "1: +a\n2: no 'b␍' here"), "1: +a\r\n2: no 'b\r' here");
    }
}
