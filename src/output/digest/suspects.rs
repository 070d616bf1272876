//! Which of a log's failures are likely to have failed the run.

use std::collections::HashSet;

use super::failure::Failure;
use super::line::Role;
use super::passage::{Entry, streams_of};
use crate::output::signs::{BELOW, CALL, FRAME, SUCCESS, SURE};

/// An error this many lines before the run's word of failure is half as likely to have caused it.
const NEAR_LINES: f32 = 30.0;
const LATE_LINES: f32 = 500.0;
/// A run that goes on this long with no sign of failure has likely got over what came before.
const CALM_LINES: f32 = 120.0;
/// How far before a runner's word of failure the step's own error is looked for.
const STEP_LINES: usize = 40;
const BURST_LINES: u64 = 20;
/// Of each passage, at either end.
const MAX_FAILURES: usize = 150;

/// A failure, and how likely it is to be what failed the run, up to 1.
pub struct Suspect<'a> {
    pub weight: f32,
    pub failure: Failure<'a>,
    /// It has a test, a place or a wording that leaves no doubt of what it is.
    is_specific: bool,
}

impl Suspect<'_> {
    pub fn is_sure(&self) -> bool {
        self.weight > 0.85 && !is_verdict(self.failure.head)
    }

    pub fn is_certain(&self) -> bool {
        self.is_sure() && self.is_specific
    }
}

/// What a program printed after a line, up to its next word that it failed, or to the log's end.
#[derive(Clone, Copy, Default)]
struct Sequel {
    lines: f32,
    /// Of those, the ones before the next error.
    calm_lines: f32,
    has_recovered: bool,
}

impl Sequel {
    /// That of the line above `row`.
    fn with(self, row: &Entry) -> Self {
        let length = match row.role {
            Role::Wrapper | Role::Tally => return Self::default(),
            Role::Detail | Role::Warning => 0.1,
            Role::Passing => 3.0,
            _ => 1.0,
        };
        let calm_lines = if row.is_strong() { 0.0 } else { self.calm_lines + length };
        // A runner may say that it has finished just before it counts its failures.
        let is_success = self.lines > 10.0 && !row.is_filler() && row.is(&SUCCESS);
        let has_recovered = self.has_recovered || is_success || calm_lines > CALM_LINES;
        Self { lines: self.lines + length, calm_lines, has_recovered }
    }
}

/// In the log's order. `lines` is how many the log has.
pub fn suspects(passages: &[Vec<Entry>], lines: u64) -> Vec<Suspect<'_>> {
    let mut suspects = Vec::new();
    for rows in passages.iter().flat_map(|passage| streams_of(passage)) {
        let titles = rows.iter().filter(|row| row.role == Role::Title);
        let failed: HashSet<&str> = titles.flat_map(|title| title.body().split([' ', ','])).collect();
        for (at, sequel) in signals(&rows, lines) {
            let head = rows[at];
            let failure = if is_verdict(head) { Failure::of_step_before } else { Failure::at }(&rows, at);
            let late = 0.6 + 0.4 / (1.0 + lines.saturating_sub(head.id.0) as f32 / LATE_LINES);
            let near = late / (1.0 + sequel.lines / NEAR_LINES);
            let is_explained = || rows[at.saturating_sub(STEP_LINES)..at].iter().any(|row| row.is_strong());
            let weight = match head.role {
                Role::Wrapper if failure.parts.len() == 1 => 0.2,
                Role::Wrapper if is_explained() => 0.7 * late,
                Role::Wrapper | Role::Tally => 0.6 + 0.35 * late,
                Role::Title if failure.kind.is_empty() => 0.7,
                Role::Title => 0.92,
                Role::Cause if failure.title.is_some() => 0.92,
                _ if test_that_logged(&rows, at).is_some_and(|test| !failed.contains(test)) => 0.2 + 0.4 * near,
                Role::Cause if is_located(&rows, at) || head.is(&SURE) => {
                    if sequel.has_recovered {
                        0.72
                    } else {
                        0.92
                    }
                }
                Role::Cause => 0.55 + 0.45 * near,
                Role::Logged => 0.3 + 0.55 * near,
                _ if failure.title.is_some() => 0.6,
                _ if has_form_of_error(&rows, at) => 0.5 + 0.3 * near,
                _ => 0.2 + 0.55 * near,
            };
            let is_specific = (failure.title.is_some() && !failure.reason.is_empty())
                || is_located(&rows, at)
                || head.is(&SURE)
                || failure.parts.iter().any(|(worth, row)| *worth >= 0.8 && row.is(&FRAME));
            let weight = if failure.is_remote() { weight * 0.9 } else { weight };
            suspects.push(Suspect { weight, failure, is_specific });
        }
    }
    suspects.sort_by_key(|suspect| suspect.failure.head.id);
    favour_first_of_bursts(&mut suspects);
    suspects
}

/// Of errors that come close together, the last stands nearest to the end, but the first may have caused the others.
fn favour_first_of_bursts(suspects: &mut [Suspect]) {
    let mut errors: Vec<_> =
        suspects.iter_mut().filter(|it| it.failure.head.role == Role::Cause || it.is_specific).collect();
    let is_close = |a: &Entry, b: &Entry| a.source == b.source && b.id.0 - a.id.0 <= BURST_LINES;
    for burst in errors.chunk_by_mut(|a, b| is_close(a.failure.head, b.failure.head)) {
        let best = burst.iter().map(|it| it.weight).fold(0.0, f32::max);
        burst[0].weight = burst[0].weight.max(best.min(0.85));
    }
}

/// The rows that may signal a failure, last first.
fn signals(rows: &[&Entry], lines: u64) -> Vec<(usize, Sequel)> {
    let unread = rows.last().map_or(0, |last| lines.saturating_sub(last.last_line()));
    let (mut signals, mut sequel) = (Vec::new(), Sequel { lines: unread as f32, ..Sequel::default() });
    for (at, row) in rows.iter().enumerate().rev() {
        let is_signal = match row.role {
            Role::Cause | Role::Title | Role::Wrapper => true,
            // It counts failures that no line before it has named.
            Role::Tally => !rows[..at].iter().rev().take(4 * STEP_LINES).any(|row| row.is_strong()),
            Role::Logged => !row.is_routine(),
            Role::Hint => !row.is_routine() && (sequel.lines < 10.0 * NEAR_LINES || has_form_of_error(rows, at)),
            _ => false,
        };
        signals.extend(is_signal.then_some((at, sequel)));
        sequel = sequel.with(row);
    }
    if signals.len() > 2 * MAX_FAILURES {
        signals.drain(MAX_FAILURES..signals.len() - MAX_FAILURES);
    }
    signals
}

/// It says that something failed, and not what.
fn is_verdict(row: &Entry) -> bool {
    matches!(row.role, Role::Wrapper | Role::Tally)
}

/// It has a place in the source, as a compiler's or a linter's error does.
fn is_located(rows: &[&Entry], at: usize) -> bool {
    let is_its_place = |next: &&Entry| next.is_place && next.indent > rows[at].indent && !next.is(&CALL);
    rows[at].is_place || rows[at].is(&BELOW) || rows.get(at + 1).is_some_and(is_its_place)
}

fn has_form_of_error(rows: &[&Entry], at: usize) -> bool {
    is_located(rows, at) || rows.get(at + 1).is_some_and(|next| next.is(&CALL))
}

fn test_that_logged<'a>(rows: &[&'a Entry], at: usize) -> Option<&'a str> {
    rows[..=at].iter().rev().take(100).find(|row| row.indent == 0)?.opens.as_deref()
}
