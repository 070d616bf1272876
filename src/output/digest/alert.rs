//! One error of a program that runs on, in brief.

use super::failure::Failure;
use super::line::Role;
use super::passage::{Entry, read_passage, streams_of};
use super::selection::{Digest, Selection};
use crate::log::Log;
use crate::output::signs::{REBUILD, SERVING};

/// A framework's traceback may be this long, and `line` may be either end of it.
const REACH: u64 = 400;
/// Less than this is what merely stands near the error.
const MIN_WORTH: f32 = 0.55;

/// The failure that `line` signals: its message and the project's own frame, however far from that line they stand.
pub fn failure_at(log: &Log, line: u64, budget: usize, has: impl Fn(u64) -> bool) -> Digest {
    let passage = read_passage(log, line.saturating_sub(REACH).max(1), line + REACH, budget / 3);
    let mut selection = Selection::new(budget);
    let head = passage.iter().find(|entry| entry.last_line() >= line);
    for rows in streams_of(&passage) {
        let Some(at) = rows.iter().position(|row| Some(row.id) == head.map(|head| head.id)) else { continue };
        // Where the program is back at work, the report has ended.
        let is_work = |row: &&Entry| {
            row.indent == 0 && !matches!(row.role, Role::Cause | Role::Title) && (row.is(&SERVING) || row.is(&REBUILD))
        };
        let from = rows[..at].iter().rposition(is_work).map_or(0, |index| index + 1);
        let to = rows[at + 1..].iter().position(is_work).map_or(rows.len(), |index| at + 1 + index);
        let mut parts = Failure::at(&rows[from..to], at - from).parts;
        parts.retain(|(worth, _)| *worth >= MIN_WORTH);
        parts.sort_by(|a, b| b.0.total_cmp(&a.0));
        selection.offer(parts.into_iter().map(|(_, entry)| entry), budget);
    }
    selection.render(|entry| !has(entry.last_line()))
}
