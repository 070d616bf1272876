//! What is told of a run that went well.

use std::collections::HashMap;

use super::line::{Role, shape_of};
use super::passage::{Entry, read_passage};
use super::selection::Selection;
use super::{LINE_BYTES, Reading};
use crate::output::count_of;
use crate::output::signs::{DONE, FINALE, QUOTE, SUCCESS, SUMMARY};

/// How far from the end to look.
const LINES: u64 = 3000;
/// It is told briefly, and with few lines that differ only in their numbers.
pub const SUCCESS_BYTES: usize = 1536;
const MAX_ALIKE: usize = 3;
/// Enough of a step's command to tell which it was.
const STEP_BYTES: usize = 100;
/// How far from the end a run's own last words may stand, in lines that are not of a warning.
const LAST_LINES: usize = 24;

pub fn success(reading: &Reading) -> Selection {
    let budget = reading.budget.min(SUCCESS_BYTES);
    let mut selection = Selection::new(budget);
    if reading.is_all_in_sight() && reading.end.len() <= 8 && selection.take_all(&reading.end) {
        return selection;
    }
    let from = reading.first.max((reading.log.lines() + 1).saturating_sub(LINES));
    let wider = (!reading.is_all_in_sight()).then(|| read_passage(reading.log, from, u64::MAX, reading.line_bytes));
    let rows = wider.as_ref().unwrap_or(&reading.end);
    // A count that comes with each file's warnings is not the run's.
    let is_of_a_file = |entry: &Entry| entry.alike > MAX_ALIKE && entry.body().contains(" warning");
    let is_aside = |entry: &Entry| entry.role == Role::Detail || (entry.role == Role::Warning && !entry.is(&SUMMARY));
    let told = || rows.iter().rev().filter(|it| !is_aside(it) && !is_of_a_file(it));
    let tallies: Vec<&Entry> =
        told().filter(|entry| !entry.is_filler() && (entry.is(&SUMMARY) || entry.is(&SUCCESS))).collect();

    let warnings = rows.iter().filter(|entry| entry.role == Role::Warning).count() as u64;
    let is_a_build = (!tallies.is_empty() || rows.iter().any(|entry| entry.role == Role::Step))
        && !rows.iter().any(|entry| FINALE.is_in(entry.gist()));
    if (warnings > 0 || is_a_build) && !tallies.iter().any(|tally| tally.body().contains(" warning")) {
        let extent = if from > reading.first { format!(" in its last {LINES} lines") } else { String::new() };
        selection.remark(format!("[{}{extent}]", count_of(warnings, "warning")));
    }

    let mut offer = |entries: Vec<&Entry>, share| {
        let cut = |entry: &&Entry| entry.shortened(if entry.role == Role::Step { STEP_BYTES } else { LINE_BYTES });
        selection.offer(&entries.iter().map(cut).collect::<Vec<_>>(), share);
    };
    offer(told().chain(rows.last()).take(1).collect(), budget);
    let done: Vec<&Entry> = told().filter(|it| it.role != Role::Step && it.is(&DONE)).take(3).collect();
    let wanted = if !tallies.is_empty() {
        8
    } else if done.is_empty() {
        20
    } else {
        12
    };
    // The verdict may look like one more test or step.
    let (reach, count) = if tallies.is_empty() { (LAST_LINES, 3) } else { (3, 1) };
    offer(told().take(reach).filter(|it| it.role == Role::Passing).take(count).collect(), budget / 4);
    offer(
        told().take(LAST_LINES).filter(|it| it.role == Role::Step && tallies.is_empty()).take(1).collect(),
        budget / 4,
    );
    offer(tallies, budget * 3 / 5);
    offer(told().filter(|it| it.is(&SUCCESS)).take(1).collect(), budget / 4);
    offer(done, budget / 4);
    let mut shown = HashMap::new();
    let is_fresh = |entry: &&Entry| {
        let alike = shown.entry(shape_of(entry.body())).or_insert(0);
        *alike += 1;
        *alike <= MAX_ALIKE
    };
    let has_words = |it: &&Entry| !it.is_filler() && it.has_words() && !(warnings > 0 && it.is(&QUOTE));
    // A tally follows the last test, in whatever words.
    let after_tests = rows.iter().rposition(|it| it.role == Role::Passing).map_or(&[][..], |at| &rows[at..]);
    offer(after_tests.iter().filter(|it| !is_aside(it)).filter(has_words).take(3).collect(), budget / 4);
    offer(told().take(LAST_LINES).filter(has_words).filter(is_fresh).take(wanted).collect(), budget);
    selection
}
