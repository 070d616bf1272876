//! The lines of a log that are enough to act on.
//!
//! Lines are offered in order of worth and taken while the budget lasts, then shown in the log's order, program by program.

#[cfg(test)]
mod accuracy;
mod errors;
mod failure;
mod findings;
mod line;
mod passage;
mod selection;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::clean::clears_screen;
use super::signs::{GRAVE, REBUILD, SERVING, STRICT, SUCCESS, SUMMARY};
use super::{Row, count_of, one_line};
use crate::log::{Chunk, Log};
pub use errors::{Build, LiveError, LiveErrors, Watching};
use failure::Failure;
use findings::Findings;
use line::Role;
pub use line::without_prefix;
use passage::{Entry, read_passage, stream_of};
pub use selection::Digest;
use selection::Selection;

const LINE_BYTES: usize = 360;
const NAME_BYTES: usize = 140;
/// How far from the end to look for last lines and a wiped screen, and for a success's tallies and warnings.
const END_LINES: u64 = 400;
const SUCCESS_LINES: u64 = 3000;
/// How many lines are read on each side of an error, with those of other programs.
const SURROUNDINGS: u64 = 150;
/// A success is told briefly, and mere context fills no more than this.
const SUCCESS_BYTES: usize = 1536;
const CONTEXT_BYTES: usize = 3000;

/// The exit code decides this, never the output's words.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It succeeded, or was stopped before it could fail.
    Fine,
    Failed,
    /// The same, of a job that was meant to run on.
    Died,
}

/// At most `budget` bytes of numbered lines, none before line `first`, less those that the reader `has`.
pub fn digest(log: &Log, first: u64, verdict: Verdict, budget: usize, has: impl Fn(u64) -> bool) -> Digest {
    let reading = Reading::new(log, first, budget);
    let selection = if verdict == Verdict::Fine { reading.success() } else { reading.failure(verdict) };
    selection.render(|entry| !has(entry.last_line()))
}

/// The one failure that a line signals, in brief.
pub fn failure_at(log: &Log, line: u64, budget: usize, has: impl Fn(u64) -> bool) -> Digest {
    let (passage, mut selection) =
        (read_passage(log, line.saturating_sub(40).max(1), line + 40, budget / 3), Selection::new(budget));
    if let Some(index) = passage.iter().position(|entry| entry.last_line() >= line) {
        let (rows, at) = stream_of(&passage, index);
        let failure = Failure::at(&rows, at);
        let is_near = |entry: &&Entry| entry.id.0 + 6 > line && !entry.is(&SERVING) && !entry.is(&REBUILD);
        selection.offer([&failure.head].into_iter().chain(failure.core.iter().filter(is_near)), budget);
        selection.offer(failure.context.iter().filter(|entry| entry.id.0 > line).filter(is_near).take(5), budget);
    }
    selection.render(|entry| !has(entry.last_line()))
}

/// One line for a row: the first error near a failed run's end, or else its last words.
pub fn gist(log: &Log, has_failed: bool) -> Option<String> {
    let first = (log.lines() + 1).saturating_sub(if has_failed { END_LINES } else { 10 }).max(1);
    let last = || super::tail(log, first, 10, 4000).0.iter().map(Row::text).rfind(|text| !text.trim().is_empty());
    let cause = || {
        let rows = read_passage(log, first, u64::MAX, LINE_BYTES);
        let first_of = |role| rows.iter().find(|entry| entry.role == role);
        [Role::Cause, Role::Title, Role::Logged].into_iter().find_map(first_of).map(|entry| entry.body().to_owned())
    };
    has_failed.then(cause).flatten().or_else(last).map(|text| one_line(&text, 300))
}

/// For a run whose exit code is not to be had. Tests that pass may well print errors, so a tally rules.
pub fn shows_failure(log: &Log) -> bool {
    let found = Findings::collect(log, 1);
    let reading = Reading::new(log, 1, CONTEXT_BYTES);
    let has_succeeded = reading.last_lines().take(40).any(|entry| entry.is(&SUCCESS));
    // A build may complain of a missing file and go on.
    let is_grave =
        |line: &u64| reading.entry_at(*line).is_some_and(|entry| entry.role == Role::Title || entry.is(&GRAVE));
    let has_errors = || found.of(&[Role::Cause, Role::Title]).iter().any(is_grave);
    !found.tallies.is_empty() || !found.of(&[Role::Wrapper]).is_empty() || (!has_succeeded && has_errors())
}

/// What a failed run's digest has beyond the lines of `seen`, if that names a failure.
pub fn unseen_failures(log: &Log, seen: &str, budget: usize) -> Option<Digest> {
    // The same for a line and for its cut form.
    let comparable = |line: &str| line.trim().chars().take(80).collect::<String>();
    let seen: HashSet<String> = seen.lines().map(|line| comparable(&super::clean(line.as_bytes()))).collect();
    let is_unseen = |entry: &Entry| !seen.contains(&comparable(entry.printed()));
    let selection = shows_failure(log)
        .then(|| Reading { context_bytes: 0, ..Reading::new(log, 1, budget) }.failure(Verdict::Failed))?;
    let is_failure = |entry: &Entry| matches!(entry.role, Role::Cause | Role::Title | Role::Tally);
    let has_failure = selection.entries().any(|entry| is_unseen(entry) && is_failure(entry));
    has_failure.then(|| selection.render(is_unseen))
}

struct Reading<'a> {
    log: &'a Log,
    first: u64,
    budget: usize,
    /// How much of the budget may go to lines that are no part of a failure.
    context_bytes: usize,
    line_bytes: usize,
    end: Vec<Entry>,
}

impl<'a> Reading<'a> {
    fn new(log: &'a Log, first: u64, budget: usize) -> Self {
        let near_end = first.max((log.lines() + 1).saturating_sub(END_LINES));
        let first = last_wipe(log, near_end).unwrap_or(first);
        let line_bytes = LINE_BYTES.min(budget / 3).max(48);
        let end = read_passage(log, near_end.max(first), u64::MAX, line_bytes);
        Self { log, first, budget, context_bytes: CONTEXT_BYTES, line_bytes, end }
    }

    fn is_all_in_sight(&self) -> bool {
        self.first + END_LINES > self.log.lines()
    }

    fn last_lines(&self) -> impl Iterator<Item = &Entry> {
        self.end.iter().rev()
    }

    fn success(&self) -> Selection {
        let budget = self.budget.min(SUCCESS_BYTES);
        let mut selection = Selection::new(budget);
        if self.is_all_in_sight() && self.end.len() <= 8 && selection.take_all(&self.end) {
            return selection;
        }
        let from = self.first.max((self.log.lines() + 1).saturating_sub(SUCCESS_LINES));
        let wider = (!self.is_all_in_sight()).then(|| read_passage(self.log, from, u64::MAX, self.line_bytes));
        let rows = wider.as_ref().unwrap_or(&self.end);
        let tallies: Vec<&Entry> = rows.iter().rev().filter(|entry| !entry.is_filler() && entry.is(&SUMMARY)).collect();
        let warnings = rows.iter().filter(|entry| entry.role == Role::Warning).count() as u64;
        let is_a_build = !tallies.is_empty() || rows.iter().any(|entry| entry.role == Role::Step);
        if (warnings > 0 || is_a_build) && !tallies.iter().any(|tally| tally.body().contains(" warning")) {
            let extent = if from > self.first { format!(" in its last {SUCCESS_LINES} lines") } else { String::new() };
            selection.remark(format!("[{}{extent}]", count_of(warnings, "warning")));
        }
        selection.offer(self.last_lines().take(1), budget);
        selection.offer(tallies.iter().copied(), budget * 3 / 4);
        let worth_a_look = self.last_lines().take(20).filter(|entry| !entry.is_filler());
        selection.offer(worth_a_look.take(if tallies.is_empty() { 20 } else { 6 }), budget);
        selection
    }

    /// The failures that these lines signal. Those that are close together share one read.
    fn failures_at(&self, lines: &[u64], make: fn(&[&Entry], usize) -> Failure) -> Vec<Failure> {
        let mut failures = Vec::new();
        for near in lines.chunk_by(|a, b| b - a < SURROUNDINGS) {
            let (from, to) =
                (near[0].saturating_sub(SURROUNDINGS).max(self.first), near[near.len() - 1] + SURROUNDINGS);
            let passage = read_passage(self.log, from, to, self.line_bytes);
            // What surrounds a line may show it to be harmless.
            let is_signal = |entry: &Entry| {
                near.binary_search(&entry.id.0).is_ok()
                    && !matches!(entry.role, Role::Noise | Role::Passing | Role::Step | Role::Plain)
            };
            for index in (0..passage.len()).filter(|&index| is_signal(&passage[index])) {
                let (rows, at) = stream_of(&passage, index);
                failures.push(make(&rows, at));
            }
        }
        failures
    }

    /// Of the most telling role that any line has.
    fn failures(&self, found: &Findings) -> Vec<Failure> {
        let of_roles = |roles: &[Role], last: Option<u64>| {
            let in_sight =
                self.last_lines().filter(|entry| roles.contains(&entry.role)).take(60).map(|entry| entry.id.0);
            let mut lines: Vec<u64> = found.of(roles).into_iter().chain(last).chain(in_sight).collect();
            lines.sort_unstable();
            lines.dedup();
            self.failures_at(&lines, Failure::at)
        };
        let errors = of_roles(&[Role::Cause, Role::Title], found.last_cause);
        let mut wrappers = found.of(&[Role::Wrapper]);
        // Later ones only pass the first one on.
        wrappers.truncate(1);
        wrappers.retain(|&line| errors.iter().all(|error| error.head.id.0.abs_diff(line) > SURROUNDINGS));
        let steps = self.failures_at(&wrappers, Failure::of_step_before);
        if !errors.is_empty() {
            return errors.into_iter().chain(steps.into_iter().filter(|step| step.core.len() > 1)).collect();
        }
        let logged = Some(of_roles(&[Role::Logged], found.last_logged)).filter(|logged| !logged.is_empty());
        steps.into_iter().chain(logged.unwrap_or_else(|| of_roles(&[Role::Hint], None))).collect()
    }

    /// Where the report of what ended a server begins, if it had got over some other error before.
    fn death_at(&self, failures: &[Failure], verdict: Verdict) -> Option<u64> {
        let is_serving = |entry: &&Entry| {
            entry.is(&SERVING)
                && !entry.printed().starts_with(' ')
                && !matches!(entry.role, Role::Cause | Role::Title | Role::Logged)
        };
        let last = failures.last().filter(|last| last.title.is_none())?;
        let before_last = || self.last_lines().filter(|entry| entry.id < last.head.id);
        let served_at = before_last().find(is_serving).map(|entry| entry.id.0 + 1);
        let at = served_at.or_else(|| {
            last.core.iter().chain(&last.context).map(|entry| entry.id.0).min().filter(|_| verdict == Verdict::Died)
        })?;
        (failures[0].head.id.0 < at).then_some(at)
    }

    fn failure(&self, verdict: Verdict) -> Selection {
        let (budget, mut selection) = (self.budget, Selection::new(self.budget));
        let found = Findings::collect(self.log, self.first);
        let mut failures = self.failures(&found);
        if let Some(at) = self.death_at(&failures, verdict).filter(|_| found.tallies.is_empty()) {
            selection.lead_from(at);
            failures.sort_by_key(|failure| failure.head.id.0 < at);
        }
        let has_routine = self.end.iter().any(|entry| entry.is_routine);
        // Where much is routine, so is some of the rest.
        let short_bytes = self.context_bytes / if has_routine { 2 } else { 1 };
        let is_short = |rows: &[Entry]| {
            self.is_all_in_sight() && rows.iter().map(|entry| entry.cost(true)).sum::<usize>() <= short_bytes
        };
        let is_of_failed_program = |entry: &Entry| {
            entry.source.is_empty()
                || entry.last_line() == self.log.lines()
                || failures.iter().any(|failure| failure.head.source == entry.source)
        };
        let explaining: HashSet<_> =
            failures.iter().flat_map(|failure| failure.core.iter().chain(&failure.context)).map(|it| it.id).collect();
        let is_telling = |entry: &&Entry| {
            !entry.is_filler() && is_of_failed_program(entry) && (!entry.is_routine || explaining.contains(&entry.id))
        };
        let telling: Vec<Entry> = self.end.iter().filter(is_telling).cloned().collect();
        if (self.end.len() <= 12 && is_short(&self.end) && selection.take_all(&self.end))
            || (!failures.is_empty() && is_short(&telling) && selection.take_all(&telling))
        {
            return selection;
        }

        let (mut kinds, mut details, mut names) = (HashSet::new(), HashSet::new(), HashSet::new());
        let explained = failures.iter().filter(|failure| !failure.kind.is_empty());
        let (mut distinct, alike): (Vec<&Failure>, Vec<&Failure>) =
            explained.partition(|failure| kinds.insert(&failure.kind));
        // The first keeps its lead, since the others may follow from it.
        distinct.get_mut(1..).unwrap_or_default().sort_by_cached_key(|failure| failure.is_remote());
        details.extend(distinct.iter().map(|failure| &failure.detail));
        let variants: Vec<&Failure> = alike.into_iter().filter(|failure| details.insert(&failure.detail)).collect();
        let last_words = || {
            self.last_lines().take(10).filter(|entry| {
                !(entry.is_filler() || entry.is_routine || matches!(entry.role, Role::Noise | Role::Warning))
            })
        };
        let tallies = found.tallies.iter().rev().flat_map(|&line| self.entry_at(line));

        // The tallies and the last words are few and short, so they get their room first.
        selection.offer(distinct.first().map(|first| &first.head), budget);
        selection.offer(&tallies.collect::<Vec<_>>(), budget / 8);
        selection.offer(last_words().take(2), budget / 12);
        selection.offer(distinct.iter().take(1).flat_map(|first| &first.core), budget * 2 / 5);
        let last_cause = failures.iter().map(|failure| &failure.head).rfind(|head| head.role == Role::Cause);
        selection.offer(last_cause, budget / 10);
        if last_words().any(|entry| entry.is(&STRICT)) {
            selection.offer(self.end.iter().filter(|entry| entry.role == Role::Warning), budget / 3);
        }
        for lines in [5, 9] {
            selection.offer(distinct.iter().flat_map(|failure| failure.core.iter().take(lines)), budget * 2 / 5);
            selection.offer(variants.iter().take(4).flat_map(|failure| failure.core.iter().take(lines)), budget / 4);
        }
        let named = failures.iter().map(|failure| failure.title.as_ref().unwrap_or(&failure.head));
        let named = named.filter(|name| names.insert(name_key(name.body()))).map(|name| name.shortened(NAME_BYTES));
        selection.offer(&named.collect::<Vec<_>>(), budget / 4);

        selection.limit_to(self.context_bytes, self.context_bytes / 6);
        selection.offer(distinct.iter().take(1).flat_map(|first| &first.context), budget / 4);
        selection.offer(&found.last_logged.and_then(|line| self.entry_at(line)), budget / 10);
        selection.offer(last_words(), budget / 6);
        selection.offer(distinct.iter().skip(1).take(3).flat_map(|failure| failure.context.iter().take(8)), budget / 4);
        if found.last_cause.is_none() {
            // With no error to go by, what breaks the routine is the best guess.
            if has_routine && failures.iter().all(|failure| failure.title.is_none()) {
                selection.offer(telling.iter().rev().filter(|entry| entry.role != Role::Noise), budget / 3);
            }
            let is_wanted = |entry: &&Entry| failures.is_empty() || (is_telling(entry) && entry.role != Role::Noise);
            selection.offer(self.last_lines().take(30).filter(is_wanted), budget);
        }
        selection
    }

    /// With its neighbours read too, by which its prefix is known.
    fn entry_at(&self, line: u64) -> Option<Entry> {
        let find = |passage: &[Entry]| passage.iter().find(|entry| entry.id.0 == line).cloned();
        find(&self.end).or_else(|| {
            find(&read_passage(self.log, line.saturating_sub(30).max(self.first), line + 30, self.line_bytes))
        })
    }
}

/// The same wherever a runner names one test: as it goes, and in its report.
fn name_key(title: &str) -> String {
    let words = title.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !["", "FAIL", "FAILED", "ms"].contains(word)).collect()
}

/// What stands before a wiped screen is superseded, unless nothing follows it.
fn last_wipe(log: &Log, from: u64) -> Option<u64> {
    let (mut wipe, mut followed) = (None, None);
    for line in log.read_from(from).filter_map(Chunk::try_as_line) {
        if clears_screen(&line.head) {
            wipe = Some(line.number);
        } else if !line.head.trim_ascii().is_empty() {
            followed = wipe;
        }
    }
    followed
}
