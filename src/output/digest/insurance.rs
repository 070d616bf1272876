//! Where a cause tends to stand when no line is certain to be it. These lines use the room that is left.

use super::failure::fading;
use super::line::Role;
use super::passage::Entry;
use super::ranking::Offers;
use super::suspects::Suspect;
use crate::output::signs::{FINDING, STRICT};

/// A longer log opens with its setup.
const SHORT_ROWS: usize = 150;
/// A list has at least this many findings.
const LIST_ROWS: usize = 4;

pub fn insurance<'a>(suspects: &[Suspect<'a>], passages: &'a [Vec<Entry>]) -> Offers<'a> {
    let rows: Vec<&Entry> = passages.iter().flatten().collect();
    let said: Vec<&Entry> = rows.iter().copied().filter(|it| !it.is_filler() && it.role != Role::Warning).collect();
    let certain = || suspects.iter().filter(|it| it.is_certain());
    let mut offers = fatal_warnings(&rows, suspects);
    if certain().all(|it| it.failure.title.is_none() && it.failure.head.is(&FINDING)) {
        offers.extend(first_findings(&said));
    }
    if certain().next().is_some() {
        return offers;
    }
    // An error with neither a place nor a test often only sums up what stands before it.
    let has_error = suspects.iter().any(Suspect::is_sure);
    let trust = if has_error { 0.8 } else { 1.0 };
    let rare = |entry: &&Entry| !entry.is_routine() && entry.role != Role::Wrapper;
    let first_verdict = said.iter().position(|it| matches!(it.role, Role::Wrapper | Role::Tally));
    let first_error = suspects.iter().find(|it| it.is_sure()).map(|it| it.failure.head.id);
    for at in first_verdict.into_iter().chain(first_error.map(|id| said.partition_point(|it| it.id < id))) {
        offers.extend(fading(0.62 * trust, 0.95, said[..at].iter().rev().copied().filter(rare).take(20)));
    }
    let is_doubtful = |it: &&Entry| matches!(it.role, Role::Cause | Role::Logged | Role::Hint) && rare(it);
    offers.extend(fading(0.6 * trust, 0.88, said.iter().copied().filter(is_doubtful).take(5)));
    offers.extend(fading(0.6 * trust, 0.92, said.iter().rev().copied().filter(is_doubtful).take(8)));
    // Where the run last said that it failed, what it said just before.
    let last_sign = said.iter().rposition(|it| it.is_strong()).unwrap_or(said.len());
    offers.extend(fading(0.55 * trust, 0.97, said[..last_sign].iter().rev().copied().filter(rare).take(30)));
    if !has_error {
        let first_lines = said.iter().copied().take(if said.len() < SHORT_ROWS { 6 } else { 0 });
        offers.extend(fading(0.5, 0.9, first_lines.filter(rare)));
        offers.extend(fading(0.55, 0.8, rows.iter().rev().copied().filter(|it| it.role == Role::Warning).take(3)));
    }
    offers
}

/// A list is mended from its top. The rows around the first findings hold their file and the rest of their message.
fn first_findings<'a>(said: &[&'a Entry]) -> Offers<'a> {
    let is_finding = |entry: &Entry| entry.is(&FINDING) && !entry.is_routine();
    let findings: Vec<usize> = (0..said.len()).filter(|&at| is_finding(said[at])).take(LIST_ROWS).collect();
    let Some(&first) = findings.first().filter(|_| findings.len() == LIST_ROWS) else { return Vec::new() };
    let mut offers: Offers = fading(0.82, 0.93, findings.iter().map(|&at| said[at])).collect();
    let sequels = findings.iter().filter_map(|&at| said.get(at + 1).filter(|next| next.indent > said[at].indent));
    offers.extend(fading(0.7, 0.9, sequels.copied()));
    if !said[first].is_place {
        offers.extend(fading(0.8, 1.0, said[..first].iter().rev().take(5).copied().find(|it| it.gist().contains('/'))));
    }
    offers
}

/// The warnings of a run that says that it fails for them: the first, and the nearest with what goes on with them.
fn fatal_warnings<'a>(rows: &[&'a Entry], suspects: &[Suspect]) -> Offers<'a> {
    let Some(word) = rows.iter().rfind(|it| !it.is_filler() && it.is(&STRICT)) else { return Vec::new() };
    let distance = |entry: &Entry| entry.id.0.abs_diff(word.id.0);
    let errors = suspects.iter().filter(|it| it.is_certain() && it.failure.head.id != word.id);
    let nearest_error = errors.map(|it| distance(it.failure.head)).min();
    let mut warnings: Vec<usize> = (0..rows.len()).filter(|&at| rows[at].role == Role::Warning).collect();
    // A compiler may print a fatal warning as an error. Then one warning at most is worth a look.
    warnings.retain(|&at| nearest_error.is_none_or(|error| distance(rows[at]) < error));
    let mut offers: Offers =
        fading(0.75, 0.9, warnings.iter().map(|&at| rows[at]).filter(|_| nearest_error.is_none())).collect();
    warnings.sort_by_key(|&at| distance(rows[at]));
    warnings.truncate(if nearest_error.is_some() { 1 } else { 12 });
    offers.push((0.85, word));
    for (worth, &at) in std::iter::successors(Some(0.88), |worth| Some(worth * 0.9)).zip(&warnings) {
        let details = rows[at + 1..].iter().copied().take_while(|it| it.role == Role::Detail).take(3);
        offers.extend(fading(worth, 0.8, [rows[at]].into_iter().chain(details)));
    }
    offers
}
