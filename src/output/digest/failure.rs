//! One failure: a line that signals it, with the lines around that explain it.

use super::line::{Role, shape_of};
use super::passage::Entry;
use super::report::{REACH, Report};
use crate::output::signs::{CALL, CAUSE, COMPLAINT, LIBRARY, PLACE, QUOTE, USAGE};

pub struct Failure<'a> {
    pub head: &'a Entry,
    /// The test that it belongs to.
    pub title: Option<&'a Entry>,
    /// Its message and its first values.
    pub reason: Vec<&'a Entry>,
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
        let report = Report::new(rows, at);
        let (head, is_title, title, printed) = (report.head, report.is_title(), report.title(), report.printed());
        let (message, values) = (report.message(&printed), report.values(title.is_some()));
        let traceback = message.map(|message| report.frames_above(message)).unwrap_or_default();
        let place = traceback.first().copied().or_else(|| report.place());

        let singles = [
            (1.0, Some(head)),
            (1.0, message),
            (0.95, title),
            (if report.is_below { 1.0 } else { 0.85 }, place),
            (0.75, report.parent().filter(|_| title.is_none())),
            // A title may go on in the next line.
            (0.7, title.filter(|_| !is_title).and_then(|title| report.next_to(title))),
            (0.6, report.running_test()),
        ];
        let mut parts: Vec<_> = singles.into_iter().filter_map(|(worth, row)| Some((worth, row?))).collect();
        parts.extend(fading(0.9, 0.95, values.iter().copied()));
        parts.extend(fading(0.8, 0.7, traceback.iter().copied()));
        parts.extend(fading(0.7, 0.7, traceback.iter().filter_map(|frame| report.next_to(frame))));
        // Of a test's own output, what is rare and late is likeliest to be its complaint.
        parts.extend(fading(0.9, 0.85, printed.iter().rev().copied().filter(|row| row.alike <= 2)));
        parts.extend(fading(0.7, 0.7, printed.iter().copied()));

        // What goes on with the head comes before its stack, and that before whatever else follows.
        let after: Vec<&Entry> = report.after().take(REACH).collect();
        let is_open = is_title || head.body().ends_with(':');
        let goes_on = |row: &&Entry| row.indent > head.indent || row.is_value || row.is(&QUOTE);
        let next = usize::from(after.first().is_some_and(|next| is_open || next.id.0 == head.last_line() + 1));
        let (own, rest) = after.split_at(next + after.iter().copied().skip(next).take_while(goes_on).count());
        // Far from its title, a message has the test's source before it.
        let says_more =
            (is_open || own.first().is_some_and(goes_on)) && message.is_none_or(|it| it.id.0 < head.id.0 + 8);
        let leads_to_traceback = !traceback.is_empty() && message.is_some_and(|it| it.id != head.id);
        let is_prose = |row: &&Entry| !(row.is(&CALL) || (leads_to_traceback && row.role == Role::Noise));
        parts.extend(fading(if says_more { 0.9 } else { 0.6 }, 0.89, own.iter().copied().filter(is_prose)));
        parts.extend(fading(0.75, 0.9, after.iter().copied().filter(|row| row.is(&CALL))));
        parts.extend(fading(if is_open && !is_title { 0.7 } else { 0.5 }, 0.85, rest.iter().copied().filter(is_prose)));
        parts.extend(fading(0.42, 0.75, report.before()));
        parts.extend(fading(0.45, 0.8, report.before().take(12).filter(|row| row.is_place && !head.is_place)));

        let nearest = || printed.last().or(after.first()).map(|next| next.body());
        let reason = message.map(|it| reason_in(it.body())).or_else(|| own_reason(head.body())).or_else(nearest);
        let reason = reason.unwrap_or_default();
        // A summary that cuts its reasons short would make each look new.
        let kind = if is_title && reason.ends_with("...") { String::new() } else { shape_of(&unquoted(reason)) };
        let located = message.into_iter().chain(place).filter(|row| row.is_place && title.is_none());
        let sequel = own.first().copied().filter(|_| says_more && head.is_place);
        let particulars: String = values.iter().copied().chain(located).chain(sequel).map(Entry::gist).collect();
        let own: Vec<&Entry> = own.iter().copied().filter(goes_on).collect();
        let lead = message.or(printed.last().copied()).or(own.first().copied());
        let rest = lead.filter(|it| it.body().ends_with(':')).and_then(|it| report.next_to(it));
        let told = lead.into_iter().chain(rest).chain(values.iter().copied().take(3).filter(|_| lead.is_some()));
        Self { head, title, reason: told.collect(), parts, own, kind, detail: format!("{reason}{particulars}") }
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
        Self { head: rows[at], title: None, reason: Vec::new(), parts, own: Vec::new(), detail: kind.clone(), kind }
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
        if !entry.has_words() {
            return (worth * if text.contains('^') { 0.5 } else { 0.1 }, entry);
        }
        // A message is no longer for being wrapped narrowly.
        next *= rate.powf((text.len() as f32 / 40.0).clamp(0.4, 1.0));
        (worth, entry)
    })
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
