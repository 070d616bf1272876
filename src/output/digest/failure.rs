//! One failure: a line that signals it, with the lines around that explain it.

use std::collections::HashSet;

use super::line::{Role, shape_of};
use super::passage::Entry;
use crate::output::signs::{BELOW, CAUSE, COMPLAINT, HEADING, LIBRARY, OPENING, PLACE, USAGE, VALUE};

/// How far from its first line a failure's report may reach, in lines of its program.
const REACH: usize = 40;

pub struct Failure {
    pub head: Entry,
    /// The test that it belongs to.
    pub title: Option<Entry>,
    /// Its title, message, values and place, most telling first.
    pub core: Vec<Entry>,
    pub context: Vec<Entry>,
    /// What went wrong, in a form that failures of one kind share. Empty for a mere name.
    pub kind: String,
    /// The same with its values and place.
    pub detail: String,
}

impl Failure {
    /// `rows` are the lines of one program, and `at` is the one that signals the failure.
    pub fn at(rows: &[&Entry], at: usize) -> Self {
        let head = rows[at];
        let is_own = |index: &usize| !rows[*index].is_filler() && rows[*index].role != Role::Warning;
        let is_place = |index: &usize| rows[*index].is(&PLACE);
        let is_title = |index: &usize| rows[*index].role == Role::Title;
        let is_below = head.is(&BELOW);
        let is_heading =
            |index: &usize| is_below && !rows[*index].is(&BELOW) && (is_place(index) || rows[*index].is(&HEADING));
        let is_within = |index: &usize| {
            !matches!(rows[*index].role, Role::Passing | Role::Title | Role::Tally) && !is_heading(index)
        };
        let report_at = opening_of(rows, at).unwrap_or(at) + 1;
        let later = || (report_at..rows.len()).take(REACH);
        let earlier = || (0..at).rev().take(REACH);
        let after = || later().take_while(is_within).filter(is_own);
        let before = || earlier().take_while(is_within).filter(is_own);

        let title = if is_title(&at) { Some(at) } else { earlier().find(|index| !is_within(index)).filter(is_title) };
        let message = if is_title(&at) { after().find(|&index| rows[index].role == Role::Cause) } else { Some(at) };
        let values: Vec<usize> = after().take(24).filter(|&index| rows[index].is(&VALUE)).take(6).collect();
        // Tests that run side by side mix their lines, so a passing one does not end this search.
        let place_after = after().find(is_place).or_else(|| later().filter(is_own).find(is_place));
        let place_before = earlier().filter(is_own).find(is_place);
        let is_traceback = place_before.is_some_and(|index| rows[index].body().trim_start().starts_with("File \""));
        let place = if is_below {
            (0..at).rfind(is_heading)
        } else if is_place(&at) {
            // A compiler names the line that led into a library before the error.
            place_before.filter(|&index| head.is(&LIBRARY) && index + 1 == at)
        } else if is_traceback {
            place_before
        } else {
            after().find(is_place).or(place_before).or(place_after)
        };

        let mut core = vec![at];
        core.extend(message.into_iter().chain(title).chain(values.iter().copied().take(2)).chain(place));
        // A title or a message may go on in the next line.
        core.extend(title.map(|title| title + 1).filter(|&next| next < at && at - next < 3));
        core.extend(after().take(2).chain(values.iter().copied()));
        let mut context: Vec<usize> =
            place_before.into_iter().chain(place_after).filter(|_| !is_place(&at) && !is_below).collect();
        context.extend(before().take(2).chain(after().take(7)));
        context.extend(before().take(12).filter(is_place).take(3).chain(after().take(20).filter(is_place).take(2)));
        context.extend(before().take(4).chain(after().take(16)));
        context.retain(|&index| index + 1 == at || !rows[index].is_routine);

        let without_message = || own_reason(head.body()).or_else(|| after().next().map(|next| rows[next].body()));
        let reason = message.map(|at| reason_in(rows[at].body())).or_else(without_message).unwrap_or_default();
        // A summary that cuts its reasons short would make each look new.
        let is_cut_short = title == Some(at) && reason.ends_with("...");
        let values_text: String = values.iter().map(|&index| rows[index].body()).collect();
        let located = message.into_iter().chain(place).map(|index| rows[index].body()).filter(|body| PLACE.is_in(body));
        let place_text = located.filter(|_| title.is_none()).collect::<String>();
        Self {
            head: head.clone(),
            title: title.map(|title| rows[title].clone()),
            core: pick(rows, core),
            context: pick(rows, context),
            kind: if is_cut_short { String::new() } else { shape_of(&unquoted(reason)) },
            detail: format!("{reason}{values_text}{place_text}"),
        }
    }

    /// It lies in a library, and names no line of the project.
    pub fn is_remote(&self) -> bool {
        self.head.is(&LIBRARY) && self.core.iter().all(|entry| entry.is(&LIBRARY) || !entry.is(&PLACE))
    }

    /// For a runner's word that a step failed, where the step itself used none of the usual words.
    pub fn of_step_before(rows: &[&Entry], at: usize) -> Self {
        let is_output =
            |index: &usize| !rows[*index].is_filler() && !matches!(rows[*index].role, Role::Wrapper | Role::Warning);
        let output = || (0..at).rev().take(3 * REACH).filter(is_output);
        let usage = output().find(|&index| rows[index].is(&USAGE));
        let mut core = vec![at];
        core.extend(
            usage.into_iter().flat_map(|usage| output().filter(move |&index| index < usage).take(3).chain([usage])),
        );
        core.extend(output().filter(|&index| rows[index].is(&COMPLAINT)).take(2).chain(output().take(4)));
        let kind = shape_of(rows[at].body());
        Self {
            head: rows[at].clone(),
            title: None,
            core: pick(rows, core),
            context: pick(rows, output().take(REACH)),
            detail: kind.clone(),
            kind,
        }
    }
}

/// Where the output of a test begins, if that came before the verdict at `at`.
fn opening_of(rows: &[&Entry], at: usize) -> Option<usize> {
    let verdict = Some(rows[at]).filter(|row| row.role == Role::Title)?.body();
    let opens = |row: &Entry| {
        row.role == Role::Passing
            && OPENING.groups(row.body()).any(|(name, _)| verdict.split([' ', ',']).any(|word| word == name))
    };
    (0..at).rfind(|&index| !matches!(rows[index + 1].role, Role::Passing | Role::Title) && opens(rows[index]))
}

fn pick(rows: &[&Entry], order: impl IntoIterator<Item = usize>) -> Vec<Entry> {
    let mut seen = HashSet::new();
    order.into_iter().filter(|&index| seen.insert(index)).map(|index| rows[index].clone()).collect()
}

/// From the word that makes it an error, since a test's name or a place may stand before that.
fn reason_in(line: &str) -> &str {
    line[CAUSE.find(line).map_or(0, |found| found.start)..].trim_start_matches(|first: char| !first.is_alphanumeric())
}

/// What a title says after the test's name.
fn own_reason(title: &str) -> Option<&str> {
    let after_name = [" - ", " → ", " — ", ": "].iter().find_map(|separator| title.get(10..)?.split_once(separator));
    after_name.map(|(_, reason)| reason_in(reason))
}

fn unquoted(text: &str) -> String {
    text.split(['\'', '"', '`', '‘', '’']).step_by(2).collect()
}
