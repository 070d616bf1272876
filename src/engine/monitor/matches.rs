//! The lines that have matched a job's `watch`. They are kept whatever has been told, since each branch is told anew.

use std::collections::VecDeque;

use crate::output::Row;

const MAX_KEPT: usize = 256;

/// A matching line, and any after it that are only counted.
#[derive(Clone, Debug)]
pub struct Match {
    pub row: Row,
    pub last_line: u64,
    pub count: u64,
}

#[derive(Clone, Default)]
pub struct Matches(VecDeque<Match>);

impl Matches {
    /// Without its `row`, it is only counted.
    pub fn add(&mut self, line: u64, row: Option<Row>) {
        match (self.0.back_mut(), row) {
            // The line has grown.
            (Some(last), Some(row)) if last.row.first_line() == line => last.row = row,
            (Some(last), _) if line <= last.last_line => {}
            (Some(last), None) => (last.last_line, last.count) = (line, last.count + 1),
            (_, row) => self.0.extend(row.map(|row| Match { row, last_line: line, count: 1 })),
        }
        if self.0.len() > MAX_KEPT
            && let Some(second) = self.0.remove(1)
        {
            (self.0[0].last_line, self.0[0].count) = (second.last_line, self.0[0].count + second.count);
        }
    }

    pub fn after(&self, line: u64) -> impl Iterator<Item = &Match> {
        self.0.iter().filter(move |found| found.last_line > line)
    }
}
