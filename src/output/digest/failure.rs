//! One failure: a line that signals it, with the lines around that explain it.

use super::line::{Role, shape_of};
use super::passage::Entry;
use crate::output::signs::{BELOW, CALL, CAUSE, COMPLAINT, FRAME, HEADING, LIBRARY, OPENING, PLACE, TRACEBACK, USAGE};

/// How far from its first line a failure's report may reach: in lines that say something, and in all lines.
const REACH: usize = 40;
const FULL_REACH: usize = 400;

pub struct Failure<'a> {
    pub head: &'a Entry,
    /// The test that it belongs to.
    pub title: Option<&'a Entry>,
    /// Its lines, each with its worth to it, up to 1. A line may come more than once.
    pub parts: Vec<(f32, &'a Entry)>,
    /// Those of them that go on with its first line.
    pub own: Vec<&'a Entry>,
    /// What went wrong, in a form that failures of one kind share. Empty for a mere name.
    pub kind: String,
    /// The same with its values and place.
    pub detail: String,
}

impl<'a> Failure<'a> {
    /// `rows` are the lines of one program, and `at` is the one that signals the failure.
    pub fn at(rows: &[&'a Entry], at: usize) -> Self {
        let head = rows[at];
        let is_title = head.role == Role::Title;
        let is_below = head.is(&BELOW);
        let is_heading = |row: &Entry| is_below && !row.is(&BELOW) && (row.is_place || row.is(&HEADING));
        let is_within =
            |row: &&Entry| !matches!(row.role, Role::Passing | Role::Title | Role::Tally) && !is_heading(row);
        let is_own = |row: &&Entry| !row.is_filler() && row.role != Role::Warning;
        let later = || rows[at + 1..].iter().copied().take(FULL_REACH);
        let earlier = || rows[..at].iter().rev().copied().take(FULL_REACH);
        let printed = if is_title { output_of_test(rows, at) } else { Vec::new() };
        let report = || later().take_while(is_within).filter(is_own);
        let after: Vec<&Entry> = report().take(REACH).collect();
        let before: Vec<&Entry> = earlier().take_while(is_within).filter(is_own).take(REACH).collect();

        let title = match is_title {
            true => Some(head),
            false => earlier().filter(|row| row.role != Role::Detail).take(REACH).find(|row| !is_within(row)),
        }
        .filter(|row| row.role == Role::Title);
        let leads_on = is_title || head.is(&TRACEBACK) || after.first().is_some_and(|next| next.is(&TRACEBACK));
        let is_message = |row: &&Entry| row.role == Role::Cause && !row.is(&TRACEBACK);
        let message = if leads_on { printed.iter().copied().chain(report()).find(is_message) } else { Some(head) };
        let is_next_error = |row: &Entry| head.is_place && !is_title && row.is_place && row.role == Role::Cause;
        let until_next = after.iter().copied().take(24).take_while(|row| !is_next_error(row));
        let values: Vec<&Entry> = until_next.filter(|row| row.is_value).take(8).collect();

        let is_place = |row: &&Entry| row.is_place;
        // Tests that run side by side mix their lines, so a passing one does not end this search.
        let place_after = || later().filter(is_own).take(REACH).find(is_place);
        let place_before = earlier().filter(is_own).take(REACH).find(is_place);
        let is_frame = |row: &&Entry| row.is(&FRAME);
        let frames_above = |row: &Entry| {
            let above = rows.partition_point(|it| it.id < row.id);
            let stack = rows[..above].iter().rev().copied().take_while(|it| it.indent > row.indent).take(FULL_REACH);
            stack.filter(is_own).filter(is_frame).collect::<Vec<_>>()
        };
        let traceback = message.map(frames_above).unwrap_or_default();
        let place = if is_below {
            rows[..at].iter().rev().copied().find(|row| is_heading(row))
        } else if !traceback.is_empty() {
            traceback.first().copied()
        } else if head.is_place {
            // A compiler names the line that led into a library before the error.
            place_before.filter(|row| head.is(&LIBRARY) && row.last_line() == head.follows)
        } else {
            after.iter().copied().find(is_place).or(before.iter().copied().find(is_place)).or_else(place_after)
        };

        let mut parts = vec![(1.0, head)];
        parts.extend(fading(1.0, 1.0, message).chain(fading(0.95, 1.0, title)).chain(fading(
            if is_below { 1.0 } else { 0.85 },
            1.0,
            place,
        )));
        parts.extend(fading(0.9, 0.95, values.iter().copied()));
        parts.extend(fading(0.8, 0.7, traceback.iter().copied()));
        // The source that a frame quotes, and the rest of a title.
        let next_to = |row: &Entry| rows.get(rows.partition_point(|it| it.id <= row.id)).copied().filter(is_own);
        parts.extend(fading(0.7, 0.7, traceback.iter().copied().filter_map(next_to)));
        parts.extend(fading(0.7, 1.0, title.filter(|_| !is_title).and_then(next_to)));
        parts.extend(fading(0.9, 0.85, printed.iter().rev().copied().filter(|row| row.alike <= 2)));
        parts.extend(fading(0.7, 0.7, printed.iter().copied()));

        // What it is indented under may name its test, in words that no rule knows.
        let parent = before.iter().copied().take(6).find(|row| row.indent < head.indent);
        parts.extend(fading(0.75, 1.0, parent.filter(|_| title.is_none())));

        // A crash leaves the test that it ended without a verdict.
        let running = earlier().take(6).find(|row| !is_within(row)).filter(|row| !is_title && row.is(&OPENING));
        parts.extend(fading(0.6, 1.0, running));

        let is_open = is_title || head.body().ends_with(':');
        let goes_on = |row: &&&Entry| row.indent > head.indent || row.is_value || row.role == Role::Noise;
        let flush = usize::from(is_open || after.first().is_some_and(|next| next.id.0 == head.last_line() + 1));
        let own = after.iter().skip(flush).take_while(goes_on).count() + flush;
        let (own, rest) = after.split_at(own.min(after.len()));
        let is_call = |row: &&Entry| row.is(&CALL);
        let is_prose = |row: &&Entry| !is_call(row) && (!leads_on || traceback.is_empty() || row.role != Role::Noise);
        let says_more = is_open || own.first().is_some_and(|next| goes_on(&next));
        // Far from its title, a message has the test's source before it.
        let says_more = says_more && message.is_none_or(|it| it.id.0 < head.id.0 + 8);
        parts.extend(fading(if says_more { 0.9 } else { 0.6 }, 0.89, own.iter().copied().filter(is_prose)));
        parts.extend(fading(0.75, 0.9, after.iter().copied().filter(is_call)));
        parts.extend(fading(if is_open && !is_title { 0.7 } else { 0.5 }, 0.85, rest.iter().copied().filter(is_prose)));
        parts.extend(fading(0.42, 0.75, before.iter().copied()));
        parts.extend(fading(0.45, 0.8, before.iter().copied().take(12).filter(is_place).filter(|_| !head.is_place)));

        let next = || printed.last().or(after.first()).map(|next| next.body());
        let reason = message.map(|it| reason_in(it.body())).or_else(|| own_reason(head.body())).or_else(next);
        let reason = reason.unwrap_or_default();
        // A summary that cuts its reasons short would make each look new.
        let is_cut_short = is_title && reason.ends_with("...");
        let located = message.into_iter().chain(place).filter(|row| row.is_place && title.is_none());
        let sequel = own.iter().copied().take(1).filter(|_| says_more && head.is_place);
        let particulars: String = values.iter().copied().chain(located).chain(sequel).map(Entry::gist).collect();
        let kind = if is_cut_short { String::new() } else { shape_of(&unquoted(reason)) };
        let own = own.iter().copied().filter(|row| goes_on(&row)).collect();
        Self { head, title, parts, own, kind, detail: format!("{reason}{particulars}") }
    }

    /// It lies in a library, and names no line of the project.
    pub fn is_remote(&self) -> bool {
        self.head.is(&LIBRARY) && self.parts.iter().all(|(worth, it)| *worth < 0.8 || !it.is_place || it.is(&LIBRARY))
    }

    /// For a runner's word that a step failed, where the step itself may have used none of the usual words.
    pub fn of_step_before(rows: &[&'a Entry], at: usize) -> Self {
        let is_output = |row: &&Entry| !row.is_filler() && !matches!(row.role, Role::Wrapper | Role::Warning);
        let output = || rows[..at].iter().rev().copied().take(3 * REACH).filter(is_output);
        let mut parts = vec![(0.9, rows[at])];
        parts.extend(fading(0.9, 0.9, output().skip_while(|row| !row.is(&USAGE)).take(4)));
        parts.extend(fading(0.85, 0.8, output().take(REACH).filter(|row| row.is(&COMPLAINT))));
        parts.extend(fading(0.85, 0.9, output().take(REACH)));
        let last = rows[..at].iter().rev().copied().take(4);
        parts.extend(fading(0.8, 0.9, last.filter(|row| row.role == Role::Warning)));
        let below = rows[at + 1..].iter().copied().take_while(|row| row.indent > rows[at].indent);
        parts.extend(fading(0.8, 0.85, below.take(REACH).filter(is_output)));
        let kind = shape_of(rows[at].body());
        Self { head: rows[at], title: None, parts, own: Vec::new(), detail: kind.clone(), kind }
    }
}

/// The first is worth `first`, and each after it `rate` times the one before. A mere rule or caret is worth little.
pub fn fading<'a>(
    first: f32,
    rate: f32,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> impl Iterator<Item = (f32, &'a Entry)> {
    let mut next = first;
    entries.into_iter().map(move |entry| {
        let (text, worth) = (entry.gist(), next);
        if !text.contains(char::is_alphanumeric) {
            return (worth * if text.contains('^') { 0.5 } else { 0.1 }, entry);
        }
        // A message is no longer for being wrapped narrowly.
        next *= rate.powf((text.len() as f32 / 40.0).clamp(0.4, 1.0));
        (worth, entry)
    })
}

/// What a test printed before its verdict at `at`, if the runner says whose each line is.
fn output_of_test<'a>(rows: &[&'a Entry], at: usize) -> Vec<&'a Entry> {
    let (mut output, mut is_its) = (Vec::new(), false);
    for row in &rows[at.saturating_sub(5 * FULL_REACH)..at] {
        if matches!(row.role, Role::Passing | Role::Title) {
            let is_named = |(name, _)| rows[at].body().split([' ', ',']).any(|word| word == name);
            is_its = row.is(&OPENING) && OPENING.groups(row.body()).any(is_named);
        } else if is_its && !row.is_filler() {
            output.push(*row);
        }
    }
    output
}

/// From the word that makes it an error, since a test's name or a place may stand before that.
fn reason_in(line: &str) -> &str {
    let placed =
        PLACE.find(line).filter(|place| place.start == 0 && place.end < line.len()).map_or(0, |place| place.end);
    line[CAUSE.find(line).map_or(0, |found| found.start).max(placed)..]
        .trim_start_matches(|first: char| !first.is_alphanumeric())
}

/// What a title says after the test's name.
fn own_reason(title: &str) -> Option<&str> {
    let after_name = [" - ", " → ", " — ", ": "].iter().find_map(|separator| title.get(10..)?.split_once(separator));
    after_name.map(|(_, reason)| reason_in(reason))
}

fn unquoted(text: &str) -> String {
    text.split(['\'', '"', '`', '‘', '’']).step_by(2).collect()
}
