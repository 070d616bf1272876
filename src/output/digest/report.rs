//! The parts of a failure's report, found from the line that signals it.

use super::line::Role;
use super::passage::Entry;
use crate::output::signs::{BELOW, FRAME, HEADING, LIBRARY, TRACEBACK};

/// How far from its first line a report may reach: in lines that say something, and in all lines.
pub const REACH: usize = 40;
const FULL_REACH: usize = 400;
const TEST_REACH: usize = 2000;
/// How near a line must be to belong to the head with no other sign.
const NEAR: usize = 6;

pub struct Report<'a, 'r> {
    /// The lines of one program.
    rows: &'r [&'a Entry],
    at: usize,
    pub head: &'a Entry,
    /// Its message stands below its place.
    pub is_below: bool,
}

fn says_something(row: &&Entry) -> bool {
    !row.is_filler() && row.role != Role::Warning
}

impl<'a, 'r> Report<'a, 'r> {
    pub fn new(rows: &'r [&'a Entry], at: usize) -> Self {
        Self { rows, at, head: rows[at], is_below: rows[at].is(&BELOW) }
    }

    pub fn is_title(&self) -> bool {
        self.head.role == Role::Title
    }

    fn is_heading(&self, row: &Entry) -> bool {
        self.is_below && !row.is(&BELOW) && (row.is_place || row.is(&HEADING))
    }

    fn is_border(&self, row: &Entry) -> bool {
        matches!(row.role, Role::Passing | Role::Title | Role::Tally) || self.is_heading(row)
    }

    fn later(&self) -> impl Iterator<Item = &'a Entry> {
        self.rows[self.at + 1..].iter().copied().take(FULL_REACH)
    }

    fn earlier(&self) -> impl Iterator<Item = &'a Entry> {
        self.rows[..self.at].iter().rev().copied().take(FULL_REACH)
    }

    pub fn after(&self) -> impl Iterator<Item = &'a Entry> {
        self.later().take_while(|row| !self.is_border(row)).filter(says_something)
    }

    /// The nearest first.
    pub fn before(&self) -> impl Iterator<Item = &'a Entry> {
        self.earlier().take_while(|row| !self.is_border(row)).filter(says_something).take(REACH)
    }

    pub fn next_to(&self, row: &Entry) -> Option<&'a Entry> {
        self.rows.get(self.rows.partition_point(|it| it.id <= row.id)).copied().filter(says_something)
    }

    pub fn title(&self) -> Option<&'a Entry> {
        let above = self.earlier().filter(|row| row.role != Role::Detail).take(REACH);
        [self.head].into_iter().chain(above).find(|row| self.is_border(row)).filter(|row| row.role == Role::Title)
    }

    /// What the head is indented under, which may name its test in words that no rule knows.
    pub fn parent(&self) -> Option<&'a Entry> {
        self.before().take(NEAR).find(|row| row.indent < self.head.indent)
    }

    /// The opening of a test that a crash has left without a verdict.
    pub fn running_test(&self) -> Option<&'a Entry> {
        self.earlier().take(NEAR).find(|row| self.is_border(row)).filter(|row| !self.is_title() && row.opens.is_some())
    }

    /// What a test printed before its verdict, if the runner says whose each line is.
    pub fn printed(&self) -> Vec<&'a Entry> {
        let (mut output, mut is_its) = (Vec::new(), false);
        let from = if self.is_title() { self.at.saturating_sub(TEST_REACH) } else { self.at };
        for row in &self.rows[from..self.at] {
            if matches!(row.role, Role::Passing | Role::Title) {
                let is_named = |name| self.head.body().split([' ', ',']).any(|word| word == name);
                is_its = row.opens.as_deref().is_some_and(is_named);
            } else if is_its && !row.is_filler() {
                output.push(*row);
            }
        }
        output
    }

    /// The head itself, unless that only leads to it.
    pub fn message(&self, printed: &[&'a Entry]) -> Option<&'a Entry> {
        let is_traceback = |row: &Entry| row.is(&TRACEBACK);
        if !(self.is_title() || is_traceback(self.head) || self.after().next().is_some_and(is_traceback)) {
            return Some(self.head);
        }
        printed.iter().copied().chain(self.after()).find(|row| row.role == Role::Cause && !is_traceback(row))
    }

    /// What was expected and what came. In a test, the difference between two long values may lie far into them.
    pub fn values(&self, in_test: bool) -> Vec<&'a Entry> {
        let is_next_error =
            |row: &Entry| self.head.is_place && !self.is_title() && row.is_place && row.role == Role::Cause;
        let goes_on = |&(index, row): &(usize, &Entry)| {
            !is_next_error(row) && (index < 24 || (in_test && (row.indent > 0 || row.is_value)))
        };
        self.after().enumerate().take_while(goes_on).map(|(_, row)| row).filter(|row| row.is_value).take(8).collect()
    }

    /// The project's frames of a traceback that ends in `message`, innermost first.
    pub fn frames_above(&self, message: &Entry) -> Vec<&'a Entry> {
        let above = self.rows[..self.rows.partition_point(|it| it.id < message.id)].iter().rev().copied();
        let stack = above.take_while(|row| row.indent > message.indent).take(FULL_REACH);
        stack.filter(says_something).filter(|row| row.is(&FRAME)).collect()
    }

    /// Its place in the source, if the head doesn't give that.
    pub fn place(&self) -> Option<&'a Entry> {
        let is_place = |row: &&Entry| row.is_place;
        if self.is_below {
            self.earlier().find(|row| self.is_heading(row))
        } else if self.head.is_place {
            // A compiler names the line that led into a library before the error.
            self.earlier().take(1).filter(says_something).find(is_place).filter(|_| self.head.is(&LIBRARY))
        } else {
            // Tests that run side by side mix their lines, so a passing one does not end the last search.
            let beyond = self.later().filter(says_something).take(REACH);
            self.after().take(REACH).chain(self.before()).chain(beyond).find(is_place)
        }
    }
}
