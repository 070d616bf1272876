//! The failures that a reader of a log's last lines has missed.
//!
//! A runner prints a failure as it goes and again in its report, so one is known by its name and message, not its lines.

use std::collections::HashSet;

use super::failure::Failure;
use super::findings::Findings;
use super::line::{Role, role_of, test_name, without_prefix};
use super::passage::Entry;
use super::ranking::rank;
use super::selection::{Digest, Selection};
use super::suspects::suspects;
use super::{FAILURE_WORTH, Reading, shows_failure};
use crate::log::Log;
use crate::output::clean;

/// So that a line and its cut form compare equal.
const COMPARED_CHARS: usize = 80;

/// The failures of a run whose name or message `seen` lacks, if there are any.
pub fn unseen_failures(log: &Log, seen: &str, budget: usize) -> Option<Digest> {
    let reading = shows_failure(log).then(|| Reading::new(log, 1, budget))?;
    let first_of_last_lines = log.lines().saturating_sub(seen.lines().count() as u64) + 1;
    let (seen, passages) = (Seen::new(seen), reading.passages(&Findings::collect(log, 1)));
    let mut suspects = suspects(&passages, log.lines());
    let is_failure = |failure: &Failure| matches!(failure.head.role, Role::Cause | Role::Title);
    let names_none = !suspects.iter().any(|it| is_failure(&it.failure));
    // Where tests have failed, an error outside them is likely one that a passing test logged.
    if suspects.iter().any(|it| it.failure.title.is_some() && it.is_certain()) {
        suspects.retain(|it| it.failure.title.is_some() || it.is_certain());
    }
    suspects.retain(|it| (is_failure(&it.failure) || it.failure.title.is_none()) && !seen.has_failure(&it.failure));

    let failures = || suspects.iter().map(|it| &it.failure);
    let telling = failures().filter(|it| is_failure(it)).flat_map(|it| it.title.iter().chain(&it.reason));
    let telling: HashSet<_> = telling.map(|entry| entry.id).collect();
    let parts: HashSet<_> = failures().flat_map(|it| &it.parts).map(|(_, entry)| entry.id).collect();
    let mut ranked = rank(&suspects, &passages, budget);
    ranked.retain(|(_, entry)| {
        let is_wanted = names_none || entry.role == Role::Tally || parts.contains(&entry.id);
        // What a later command has printed may look like the reason of the last failure.
        let is_shown_at_end = entry.id.0 >= first_of_last_lines && seen.has_line(entry);
        (telling.contains(&entry.id) && !is_shown_at_end) || (is_wanted && !seen.has_line(entry))
    });
    let mut selection = Selection::new(budget);
    selection.offer_ranked(&ranked, FAILURE_WORTH);
    // A count of failures is news only where no line names one.
    let is_news = |entry: &Entry| telling.contains(&entry.id) || (names_none && entry.role == Role::Tally);
    let has_news = selection.entries().any(is_news);
    has_news.then(|| selection.render(|_| true))
}

struct Seen {
    /// Each line that is not of a passed test, and the test that it may name.
    lines: Vec<(String, String)>,
    whole: HashSet<String>,
}

impl Seen {
    fn new(text: &str) -> Self {
        let cleaned: Vec<_> = text.lines().map(|line| clean(line.as_bytes())).collect();
        let bodies = cleaned.iter().map(|line| without_prefix(line)).filter(|it| role_of(it, it) != Role::Passing);
        let lines = bodies.map(|body| (body.to_owned(), test_name(body))).collect();
        Self { lines, whole: cleaned.iter().map(|line| comparable(line).to_owned()).collect() }
    }

    fn has_line(&self, entry: &Entry) -> bool {
        self.whole.contains(comparable(entry.printed()))
    }

    fn has_words(&self, entry: &Entry) -> bool {
        self.has_line(entry) || self.lines.iter().any(|(line, _)| line.contains(words_of(entry)))
    }

    fn has_failure(&self, failure: &Failure) -> bool {
        let Some(title) = failure.title else { return self.has_words(failure.head) };
        let name = test_name(title.body());
        let naming: Vec<&String> =
            self.lines.iter().filter(|(line, its)| names(line, its, &name)).map(|(line, _)| line).collect();
        let Some(message) = failure.reason.first() else {
            let is_heading = title.body().ends_with(':');
            return is_heading || self.has_line(title) || !naming.is_empty();
        };
        // Many tests share a message, so their values must agree too, unless a summary gives it with the name.
        naming.iter().any(|line| line.contains(words_of(message)))
            || ((self.has_line(title) || !naming.is_empty()) && failure.reason.iter().all(|it| self.has_words(it)))
    }
}

/// `its` is the name in `line`. Either may have its suite before it, and a file is named in any frame of a stack.
fn names(line: &str, its: &str, name: &str) -> bool {
    let ends = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    let is_file = name.contains('.') && !name.contains(' ');
    !its.is_empty() && !name.is_empty() && (ends(its, name) || ends(name, its))
        || (is_file && line.contains(&format!("{name}:")))
}

fn words_of(entry: &Entry) -> &str {
    comparable(entry.gist().strip_prefix("E  ").unwrap_or(entry.gist()))
}

fn comparable(line: &str) -> &str {
    let line = line.trim();
    line.char_indices().nth(COMPARED_CHARS).map_or(line, |(end, _)| &line[..end])
}
