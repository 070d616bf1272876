//! A log whose lines have passed the redactors, and the texts that can be read from it.

use std::ops::{ControlFlow, Deref, RangeInclusive};

use anyhow::Result;

use super::{Passage, Redacted};
use crate::engine::monitor::{Match, Matches, Monitor};
use crate::log::{Chunk, Filtered, Log};
use crate::output::{self, Excerpt, HOST_BYTES, HOST_LINES, InsertedValues, Keep, Pattern, Row, StandIn, Verdict};

/// The most that a line's number takes of a budget.
const NUMBER_BYTES: usize = 24;

/// Positions and counts can be had from the `Log` within it. So can plain strings, but no text for the model.
pub struct RedactedLog {
    log: Log,
    passage: Passage,
    /// The only lines that are left, where the others are the output of other typed commands.
    pub part: Option<RangeInclusive<u64>>,
    /// The host would give it as one result, since it is no running server's and has no typed lines.
    pub(super) is_one_result: bool,
}

pub struct RedactedDigest {
    pub text: Redacted,
    /// The first and last line of each of its rows.
    pub spans: Vec<(u64, u64)>,
    /// Some lines were left out because the reader has them.
    pub repeats_some: bool,
}

pub struct RedactedMatches {
    pub all: Vec<Match>,
    /// So many of the first are in the text.
    pub shown: usize,
    pub text: Redacted,
}

/// Rows can be taken out of it, and none put in.
#[derive(Default)]
pub struct RedactedExcerpt {
    excerpt: Excerpt,
    passage: Passage,
}

fn shown(text: String, passage: Passage) -> Redacted {
    match passage {
        Passage::Closed | Passage::InList => Redacted::default(),
        Passage::InResult => Redacted::vouched(output::without_cut_words(&text)),
        Passage::Asked { has_unasked: true, .. } => {
            Redacted::vouched(output::without_ends_of_cut_lines(&output::without_cut_words(&text)))
        }
        Passage::ForPerson | Passage::Free | Passage::Asked { has_unasked: false, .. } => Redacted::vouched(text),
    }
}

/// The same for text whose lines stand behind their numbers.
pub(super) fn shown_numbered(text: String, passage: Passage) -> Redacted {
    shown(passage.lay_out(text, "line"), passage)
}

impl Deref for RedactedLog {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.log
    }
}

impl RedactedLog {
    pub(super) fn new(log: Log, passage: Passage, part: Option<RangeInclusive<u64>>) -> Self {
        Self { log, passage, part, is_one_result: false }
    }

    /// It can still be searched, but all its texts are empty.
    pub(super) fn close(&mut self) {
        self.passage = Passage::Closed;
    }

    /// No search or watch matches any more, since a match would tell what a line holds.
    pub(super) fn hide_all_lines(&mut self) {
        // No line has the number 0.
        self.log.filter = Some(Box::new(StandIn::showing(0..=0, InsertedValues::default())));
    }

    pub fn into_log(self) -> Log {
        self.log
    }

    fn excerpt(&self, mut excerpt: Excerpt) -> RedactedExcerpt {
        if self.passage.has_unasked() {
            output::put_marks_into_rows(self, &mut excerpt.0);
        }
        RedactedExcerpt { excerpt, passage: self.passage }
    }

    /// For lines that stand behind their numbers, and that we have picked.
    fn picked(&self, mut numbered: String) -> Redacted {
        if self.passage.has_unasked() {
            numbered = output::numbered_with_marks(self, &output::with_blank_lines(self, &numbered));
        }
        shown_numbered(numbered, self.passage)
    }

    fn digested(&self, output::Digest { text, spans, repeats_some }: output::Digest) -> RedactedDigest {
        RedactedDigest { text: self.picked(text), spans, repeats_some }
    }

    pub fn may_pick_lines(&self) -> bool {
        self.passage.may_pick_lines()
    }

    /// As `tail`, for one who has asked for no number of lines.
    pub fn latest(&self, first: u64, count: u64, budget: usize) -> RedactedExcerpt {
        if self.may_pick_lines() { self.tail(first, count, budget) } else { self.as_host_shows(first) }
    }

    /// The end of the lines from `first` on, if there are any, with the earlier ones of the same result.
    fn as_host_shows(&self, first: u64) -> RedactedExcerpt {
        let start = if self.is_one_result && first <= self.lines() { 1 } else { first };
        // The numbers will not be shown, so only the texts count.
        let mut excerpt = self.tail(start, HOST_LINES, HOST_BYTES + HOST_LINES as usize * NUMBER_BYTES);
        let mut bytes = 0;
        let fits = |row: &&Row| {
            bytes += row.text().len() + 1;
            bytes <= HOST_BYTES + 1
        };
        let count = excerpt.0.iter().rev().take_while(fits).count();
        excerpt.keep_last(count.max(1));
        excerpt
    }

    /// Whether the hooks drop any of the lines that the host would show, as one that sums up or shortens a result does.
    pub fn hooks_drop_lines(&self) -> bool {
        self.hooks_drop_any_of(1..=self.lines())
    }

    /// The same for the end of these lines.
    pub fn hooks_drop_any_of(&self, wanted: RangeInclusive<u64>) -> bool {
        if !self.passage.is_asked() {
            return false;
        }
        let (first, last) = wanted.into_inner();
        let first = first.max(last.saturating_sub(HOST_LINES) + 1);
        // The rows of a full-screen program are hidden because they overlap, so its lines don't count.
        let mut drops_some = false;
        for line in self.unfiltered_from(first).filter_map(Chunk::try_as_line).take_while(|line| line.number <= last) {
            if output::after_full_screen(&line.head).is_some() {
                drops_some = false;
            } else if output::takes_full_screen(&line.head) && drops_some {
                return true;
            } else if !drops_some {
                // A hook that only trims a result drops blank lines.
                drops_some = !line.head.trim_ascii().is_empty() && self.filtered(line.number) == Filtered::Hidden;
            }
        }
        drops_some
    }

    /// In place of a digest, whatever its budget, where no lines may be picked.
    /// It repeats lines that the reader has, unless that has them all.
    fn unpicked(&self, first: u64, has: impl Fn(u64) -> bool) -> RedactedDigest {
        let excerpt = self.as_host_shows(first);
        if excerpt.0.iter().all(|row| has(row.last_line())) {
            return RedactedDigest {
                text: Redacted::default(),
                spans: Vec::new(),
                repeats_some: !excerpt.0.is_empty(),
            };
        }
        let spans = excerpt.0.iter().map(|row| (row.first_line(), row.last_line())).collect();
        RedactedDigest { text: excerpt.numbered(), spans, repeats_some: false }
    }

    // Each of these reads as the function of the same name in `output` does.

    pub fn tail(&self, first: u64, count: u64, budget: usize) -> RedactedExcerpt {
        self.excerpt(output::tail(self, first, count, budget))
    }

    pub fn range(&self, first: u64, count: u64, budget: usize) -> RedactedExcerpt {
        self.excerpt(output::range(self, first, count, budget))
    }

    pub fn digest(&self, first: u64, verdict: Verdict, budget: usize, has: impl Fn(u64) -> bool) -> RedactedDigest {
        if !self.may_pick_lines() {
            return self.unpicked(first, has);
        }
        self.digested(output::digest(self, first, verdict, budget, has))
    }

    pub fn failure_at(&self, line: u64, budget: usize, has: impl Fn(u64) -> bool) -> RedactedDigest {
        if !self.may_pick_lines() {
            return self.unpicked(line, has);
        }
        self.digested(output::failure_at(self, line, budget, has))
    }

    /// The text is empty where no lines may be picked.
    pub fn unseen_failures(&self, seen: &str, budget: usize) -> Option<Redacted> {
        let digest = output::unseen_failures(self, seen, budget)?;
        Some(if self.may_pick_lines() { self.digested(digest).text } else { Redacted::default() })
    }

    /// `None` also where no lines may be picked.
    pub fn gist(&self, has_failed: bool) -> Option<Redacted> {
        if !self.may_pick_lines() {
            return None;
        }
        shown(output::gist(self, has_failed)?, self.passage).non_empty()
    }

    /// The matches as text, and what else was found of them.
    pub fn search(
        &self,
        first: u64,
        pattern: &Pattern,
        keep: Keep,
        context: u64,
        budget: usize,
    ) -> (Redacted, output::Matches) {
        let mut found = output::search(self, first, pattern, keep, context, budget);
        (self.picked(std::mem::take(&mut found.text)), found)
    }

    /// The matches of the job's `watch` past that line, of those that are `wanted`.
    pub fn matches(
        &self,
        monitor: &Monitor,
        watch: &str,
        after: u64,
        budget: usize,
        wanted: impl Fn(&Match) -> bool,
    ) -> Result<RedactedMatches> {
        let mut found: Vec<Match> = monitor.matches.after(after).cloned().collect();
        // The monitor reads the output as it was printed.
        if let (Some(_), Some(first), Some(last)) = (&self.filter, found.first(), found.last()) {
            let (start, end) = (self.line_start(first.row.first_line().max(after + 1)), last.last_line);
            let (pattern, mut left) = (Pattern::new(watch)?, Matches::default());
            output::scan(self, start, &pattern, |number, line| {
                // The part around a match may begin between a label and its value.
                let row = if self.passage.has_unasked() {
                    pattern.row_with_ends(number, line)
                } else {
                    pattern.row(number, line)
                };
                left.add(number, Some(row));
                if number < end { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            found = left.after(0).cloned().collect();
        }
        found.retain(wanted);
        Ok(self.first_of(found, budget))
    }

    /// Shows as many whole rows as fit, or else the first with a cut.
    fn first_of(&self, all: Vec<Match>, budget: usize) -> RedactedMatches {
        let mut spent = 0;
        let fits = |row: &Row| {
            let is_first = spent == 0;
            spent += self.picked(row.to_string()).len() + 1;
            is_first || spent < budget
        };
        let rows = Excerpt(all.iter().map(|found| found.row.clone()).take_while(fits).collect());
        let text = match &rows.0[..] {
            [only] => self.picked(output::cut(&only.to_string(), budget).into_owned()),
            _ => self.picked(rows.numbered()),
        };
        RedactedMatches { shown: rows.0.len(), all, text }
    }

    /// The lines in so many bytes at either end, cleaned, and how many bytes there were.
    pub fn slice(&self, length: usize, from_end: bool) -> (Redacted, usize) {
        let raw = if from_end { self.bytes_before(self.end().offset, length) } else { self.bytes_at(0, length) };
        let lines = raw.split(|&byte| byte == b'\n');
        let first = if from_end { self.end().newlines + 2 - lines.clone().count() as u64 } else { 1 };
        let left = |(line, number)| match self.filtered(number) {
            Filtered::Changed(text) => Some(text),
            Filtered::Hidden if number <= self.lines() => None,
            _ => Some(output::clean(line)),
        };
        let text = lines.zip(first..).filter_map(left).collect::<Vec<_>>().join("\n");
        (shown(text, self.passage), raw.len())
    }
}

impl Deref for RedactedExcerpt {
    type Target = Excerpt;

    fn deref(&self) -> &Excerpt {
        &self.excerpt
    }
}

impl RedactedExcerpt {
    pub fn numbered(&self) -> Redacted {
        shown_numbered(self.excerpt.numbered(), self.passage)
    }

    pub fn plain(&self) -> Redacted {
        shown(self.excerpt.plain(), self.passage)
    }

    pub fn retain(&mut self, keeps: impl FnMut(&Row) -> bool) {
        self.excerpt.0.retain(keeps);
    }

    pub fn keep_last(&mut self, count: usize) {
        let rows = &mut self.excerpt.0;
        rows.drain(..rows.len().saturating_sub(count));
    }
}
