//! Patterns, and the matches of one as they are shown.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};

use super::clean::{clean, is_binary};
use super::cut::cut;
use super::scan::{Finder, scan_all};
use super::{Row, compile_either, one_line, rows_from};
use crate::log::Log;

const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_COMPILED_BYTES: usize = 4 << 20;
const MATCH_LINE_BYTES: usize = 600;

/// A regular expression that runs in linear time.
pub struct Pattern(RegexMatcher);

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let length = source.len();
        ensure!(
            length <= MAX_PATTERN_BYTES,
            "The regular expression has {length} bytes; the limit is {MAX_PATTERN_BYTES}."
        );
        let mut builder = RegexMatcherBuilder::new();
        builder
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_COMPILED_BYTES);
        compile_either(source, |source| builder.build(source)).map(Self).map_err(|error| {
            // All but the last line of a syntax error repeats the pattern.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("Bad regular expression `{}`: {}", one_line(source, 120), one_line(cause, 200))
        })
    }

    pub fn literal_ignoring_case(text: &str) -> Result<Self> {
        Self::new(&format!("(?i){}", regex::escape(text)))
    }

    /// A matching line; of a long one, the part around the match.
    pub fn row(&self, number: u64, line: &[u8]) -> Row {
        self.row_within(number, line, MATCH_LINE_BYTES)
    }

    /// The same with both ends of a long line, wherever the match is.
    pub fn row_with_ends(&self, number: u64, line: &[u8]) -> Row {
        match self.row_within(number, line, usize::MAX) {
            Row::Text { number, text } => Row::Text { number, text: cut(&text, MATCH_LINE_BYTES).into_owned() },
            other => other,
        }
    }

    fn row_within(&self, number: u64, line: &[u8], room: usize) -> Row {
        if is_binary(line, false) {
            return Row::Binary { first: number, last: number, bytes: line.len() as u64 };
        }
        let text = clean(line);
        let found = self.0.find(text.as_bytes()).ok().flatten().map_or(0, |found| found.start());
        let start = found.saturating_sub(room / 3).min(text.len().saturating_sub(room));
        let end = text.floor_char_boundary(start + room);
        let start = text.ceil_char_boundary(start);
        let (before, after) = (if start > 0 { "[cut]… " } else { "" }, if end < text.len() { " …[cut]" } else { "" });
        Row::Text { number, text: format!("{before}{}{after}", &text[start..end]) }
    }
}

impl Finder for Pattern {
    fn matching_lines(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Lines(Vec::new());
        // Setting a searcher up costs more than a look for its literals.
        if !matches!(self.0.find_candidate_line(text), Ok(None)) {
            let mut searcher = SearcherBuilder::new().bom_sniffing(false).line_number(false).build();
            // Neither a slice nor this sink can fail.
            let _ = searcher.search_slice(&self.0, text, &mut found);
        }
        found.0
    }
}

struct Lines(Vec<Range<usize>>);

impl Sink for Lines {
    type Error = std::io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> std::io::Result<bool> {
        let (start, line) = (found.absolute_byte_offset() as usize, found.bytes());
        self.0.push(start..start + line.strip_suffix(b"\n").unwrap_or(line).len());
        Ok(true)
    }
}

/// Which matches to show. All are counted.
#[derive(Clone, Copy)]
pub enum Keep {
    First(usize),
    Last(usize),
}

pub struct Matches {
    pub count: u64,
    /// The line numbers of the matches in `text`.
    pub shown: Vec<u64>,
    /// As `grep -n` prints: `:` after a match's number, `-` after that of its context.
    pub text: String,
}

pub fn search(log: &Log, first_line: u64, pattern: &Pattern, keep: Keep, context: u64, budget: usize) -> Matches {
    let (Keep::First(most) | Keep::Last(most)) = keep;
    let longest_whole = log.room_for_line(0).min(budget);
    let row_of = |number, line: &[u8]| {
        let room = if line.len() <= longest_whole { longest_whole } else { MATCH_LINE_BYTES };
        pattern.row_within(number, line, room)
    };
    let keeps_last = matches!(keep, Keep::Last(_));
    let mut count = 0;
    let mut kept = VecDeque::new();
    // Once the long rows fill the budget, no further one could be shown.
    let mut long_bytes = 0;
    let bytes_of = |(_, row): &(u64, Result<Row, Vec<u8>>)| row.as_ref().map_or(0, |row| row.text().len());
    scan_all(log, first_line, pattern, |number, line| {
        count += 1;
        let is_full = kept.len() >= most || long_bytes > budget;
        if most == 0 || (is_full && !keeps_last) {
            return;
        }
        // Most matches of a search for the last ones are thrown away, so a short line is only copied for now.
        let row = (line.len() > MATCH_LINE_BYTES).then(|| row_of(number, line));
        let found = (number, row.ok_or_else(|| line.to_vec()));
        long_bytes += bytes_of(&found);
        kept.push_back(found);
        while keeps_last && (kept.len() > most || long_bytes - bytes_of(&kept[0]) > budget) {
            long_bytes -= bytes_of(&kept[0]);
            kept.pop_front();
        }
    });
    if keeps_last {
        kept.make_contiguous().reverse();
    }

    let (mut rows, mut shown, mut spent) = (BTreeMap::new(), Vec::new(), 0);
    for (number, row) in kept {
        let row = row.unwrap_or_else(|line| pattern.row(number, &line)).to_string();
        if spent + row.len() >= budget && !shown.is_empty() {
            break;
        }
        spent += row.len() + "\n--\n".len();
        rows.insert(number, row);
        shown.push(number);
        if context == 0 {
            continue;
        }
        for row in
            rows_from(log, number.saturating_sub(context).max(1), number + context, log.room_for_line(MATCH_LINE_BYTES))
        {
            if !rows.contains_key(&row.first_line()) && spent + row.cost() < budget {
                spent += row.cost() + 1;
                rows.insert(row.first_line(), format!("{}- {}", row.first_line(), row.text()));
            }
        }
    }
    shown.sort_unstable();

    let (mut lines, mut previous) = (Vec::new(), None);
    for (&number, row) in &rows {
        if context > 0 && previous.replace(number).is_some_and(|previous| previous + 1 < number) {
            lines.push("--");
        }
        lines.push(row.as_str());
    }
    Matches { count, shown, text: lines.join("\n") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::scan::{BLOCK_BYTES, OVERLAP_BYTES};
    use crate::testing::log_of;

    fn grep(bytes: &[u8], pattern: &str, keep: Keep, context: u64) -> (u64, String) {
        let found = search(&log_of(bytes), 1, &Pattern::new(pattern).unwrap(), keep, context, 50_000);
        (found.count, found.text)
    }

    #[test]
    fn finds_what_is_shown_and_nothing_else() {
        let log = b"ok\n\x1b[31mer\x1b[1mror\x1b[0m\r\nerror\r\x1b[Kfine\n";
        assert_eq!(grep(log, "^error$", Keep::First(9), 0), (1, "2: error".into()));
        assert_eq!(grep(log, "31m", Keep::First(9), 0).0, 0);
    }

    #[test]
    fn counts_all_and_shows_either_end_with_context() {
        let log: String = (1..=200_000).map(|number| format!("{number}\n")).collect();
        let first = "49999- 49999\n50000: 50000\n50001- 50001\n--\n149999- 149999\n150000: 150000\n150001- 150001";
        assert_eq!(grep(log.as_bytes(), "50000$", Keep::First(2), 1), (2, first.into()));
        assert_eq!(grep(log.as_bytes(), "0000$", Keep::Last(1), 0), (20, "200000: 200000".into()));
    }

    #[test]
    fn shows_the_part_of_a_huge_line_around_the_match() {
        for padding in [BLOCK_BYTES - 3, 2 * BLOCK_BYTES - OVERLAP_BYTES - 3, 1 << 20] {
            let log = [b"a\n", &vec![b'x'; padding][..], b"needle", &vec![b'y'; 1 << 20][..], b"\nneedle"].concat();
            let (count, text) = grep(&log, "needle", Keep::First(9), 0);
            assert!(count == 2 && text.contains("xneedley") && text.ends_with("3: needle") && text.len() < 700);
            assert_eq!(grep(&log, "^y|x$", Keep::First(9), 0).0, 0);
        }
    }

    #[test]
    fn a_bad_or_huge_pattern_gets_a_short_error_with_its_cause() {
        let huge = "a".repeat(100_000);
        for (source, cause) in
            [("(a", "unclosed"), ("(?=a)", "look-around"), ("(\\w{999}){999}", "size limit"), (&huge, "limit")]
        {
            let error = Pattern::new(source).err().unwrap().to_string();
            assert!(error.contains(cause) && error.len() < 400, "{error}");
        }
    }
}
