//! The lines of a log that are enough to act on.
//!
//! Lines are offered in order of worth and taken while the budget lasts, then shown in the log's order.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::clean::clears_screen;
use super::count_of;
use super::excerpt::{Row, rows_from};
use super::scan::scan_all;
use super::signs::SIGNS;
use crate::log::{Chunk, Log};

const LINE_BYTES: usize = 360;
/// How far from the end to look for last lines, summaries and a wiped screen.
const END_LINES: u64 = 400;
/// How far from an error its location may stand.
const REACH: u64 = 40;
const MAX_CAUSES: usize = 12;
/// A success is told briefly.
const SUCCESS_BYTES: usize = 1536;

/// The exit code decides this, never the output's words.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// It succeeded, or was stopped before it could fail.
    Fine,
    Failed,
}

pub struct Digest {
    pub text: String,
    /// The first and last line of each of its rows.
    pub spans: Vec<(u64, u64)>,
}

/// At most `budget` bytes of numbered lines, none before line `first`, less those that the reader `has`.
pub fn digest(log: &Log, first: u64, verdict: Verdict, budget: usize, has: impl Fn(u64) -> bool) -> Digest {
    render(choose(log, first, verdict, budget).iter().filter(|entry| !has(entry.last_line())))
}

/// For a run whose exit code is not to be had. Tests that pass may well print errors, so a tally rules.
pub fn shows_failure(log: &Log) -> bool {
    let found = Findings::collect(log, 1);
    let end = Passage::read(log, (log.lines() + 1).saturating_sub(REACH).max(1), u64::MAX, LINE_BYTES);
    let has_errors = !(found.causes.is_empty() && found.casualties.is_empty() && found.wrappers.is_empty());
    !found.tallies.is_empty() || (has_errors && !end.rows.iter().any(|entry| entry.is(&SIGNS.success)))
}

/// What a failed run's digest has beyond the lines of `seen`, if that names a failure.
pub fn unseen_failures(log: &Log, seen: &str, budget: usize) -> Option<Digest> {
    let seen: HashSet<String> = seen.lines().map(|line| comparable(&super::clean(line.as_bytes()))).collect();
    let mut unseen = shows_failure(log).then(|| choose(log, 1, Verdict::Failed, budget))?;
    unseen.retain(|entry| !seen.contains(&comparable(&entry.row.text())) && !entry.is(&SIGNS.passing));
    let is_failure = |entry: &Entry| [&SIGNS.cause, &SIGNS.casualty, &SIGNS.tally].iter().any(|sign| entry.is(sign));
    unseen.iter().any(is_failure).then(|| render(unseen.iter()))
}

/// The same for a line and for its cut form.
fn comparable(line: &str) -> String {
    line.chars().filter(|character| character.is_alphanumeric()).take(100).collect()
}

fn choose(log: &Log, first: u64, verdict: Verdict, budget: usize) -> Vec<Entry> {
    let near_end = first.max((log.lines() + 1).saturating_sub(END_LINES));
    let first = last_wipe(log, near_end).unwrap_or(first);
    let budget = if verdict == Verdict::Fine { budget.min(SUCCESS_BYTES) } else { budget };
    let line_bytes = LINE_BYTES.min(budget / 3).max(48);
    let end = Passage::read(log, near_end.max(first), u64::MAX, line_bytes);
    let last_lines = || end.rows.iter().rev();
    let mut selection = Selection { taken: BTreeMap::new(), left: budget };

    let is_short = verdict == Verdict::Failed || end.rows.len() <= 20;
    if first >= near_end && is_short && end.rows.iter().map(Entry::cost).sum::<usize>() <= budget {
        return end.rows;
    }
    if verdict == Verdict::Fine {
        selection.offer(last_lines().take(3), budget);
        selection.offer(last_lines().filter(|entry| entry.is(&SIGNS.summary)).take(3), budget / 2);
        selection.offer(last_lines().take(10), budget);
        return selection.taken.into_values().collect();
    }

    let found = Findings::collect(log, first);
    let around = |line: u64| Passage::read(log, line.saturating_sub(REACH).max(first), line + REACH, line_bytes);
    let single = |line: &u64| Passage::read(log, *line, *line, line_bytes).rows;
    let errors = [&found.causes, &found.casualties, &found.logged, &found.hints, &found.wrappers];
    let errors = errors.into_iter().find(|lines| !lines.is_empty()).map_or(&[][..], Vec::as_slice);
    let blocks: Vec<Vec<Entry>> = errors.iter().map(|&line| around(line).block(line)).collect();
    let last_cause = found.last_cause.or(found.last_logged).map(|line| around(line).block(line)).unwrap_or_default();

    selection.offer(blocks.iter().take(1).flat_map(|block| block.iter().take(1)), budget);
    selection.offer(last_lines().take(3), budget / 5);
    selection.offer(blocks.iter().take(1).flatten(), budget * 2 / 5);
    selection.offer(&found.tallies.iter().rev().flat_map(single).collect::<Vec<_>>(), budget / 6);
    selection.offer(last_cause.iter().take(6), budget / 6);
    selection.offer(blocks.iter().skip(1).take(3).flat_map(|block| block.iter().take(10)), budget / 3);
    selection.offer(&found.casualties.iter().take(4).flat_map(single).collect::<Vec<_>>(), budget / 10);
    selection.offer(&found.last_logged.iter().flat_map(single).collect::<Vec<_>>(), budget / 10);
    selection.offer(last_lines().take(10).filter(|entry| !entry.is(&SIGNS.passing)), budget / 4);
    selection.offer(blocks.iter().flat_map(|block| block.iter().take(1)), budget / 5);
    if found.causes.is_empty() {
        selection.offer(last_lines().take(30), budget);
    }
    selection.taken.into_values().collect()
}

/// What stands before a wiped screen is superseded, unless nothing follows it.
fn last_wipe(log: &Log, from: u64) -> Option<u64> {
    let (mut wipe, mut followed) = (None, None);
    for line in log.read_from(from).filter_map(Chunk::into_line) {
        if clears_screen(&line.head) {
            wipe = Some(line.number);
        } else if !line.head.trim_ascii().is_empty() {
            followed = wipe;
        }
    }
    followed
}

/// Line numbers, by what the lines signal.
#[derive(Default)]
struct Findings {
    causes: Vec<u64>,
    last_cause: Option<u64>,
    casualties: Vec<u64>,
    logged: Vec<u64>,
    last_logged: Option<u64>,
    hints: Vec<u64>,
    wrappers: Vec<u64>,
    /// The last few that count a failure. The very last summary may be of a part that passed.
    tallies: VecDeque<u64>,
}

impl Findings {
    fn collect(log: &Log, first: u64) -> Self {
        let (mut found, mut shapes) = (Self::default(), HashSet::new());
        scan_all(log, first, &SIGNS.notable, |number, line| {
            let line = &line[..line.len().min(1000)];
            if SIGNS.passing.is_match(line) || SIGNS.noise.is_match(line) {
                return;
            }
            let is_tally = SIGNS.tally.is_match(line);
            if is_tally {
                found.tallies.push_back(number);
                found.tallies.drain(..found.tallies.len().saturating_sub(5));
            }
            let list = if SIGNS.wrapper.is_match(line) {
                &mut found.wrappers
            } else if SIGNS.logged.is_match(line) {
                found.last_logged = Some(number);
                &mut found.logged
            } else if SIGNS.cause.is_match(line) {
                found.last_cause = Some(number);
                &mut found.causes
            } else if !is_tally && SIGNS.casualty.is_match(line) {
                &mut found.casualties
            } else if !is_tally && SIGNS.hint.is_match(line) {
                &mut found.hints
            } else {
                return;
            };
            // Errors that differ only in their numbers are one error.
            let shape = || line.iter().copied().filter(|byte| !byte.is_ascii_digit()).collect::<Vec<u8>>();
            if list.len() < MAX_CAUSES && shapes.insert(shape()) {
                list.push(number);
            }
        });
        found
    }
}

#[derive(Clone)]
struct Entry {
    row: Row,
    /// How many equal lines follow it.
    repeats: u64,
    /// The last line before it that is not blank; 0 if there is none in sight.
    follows: u64,
}

impl Entry {
    fn is(&self, sign: &regex::bytes::Regex) -> bool {
        matches!(&self.row, Row::Text { text, .. } if sign.is_match(text.as_bytes()))
    }

    fn last_line(&self) -> u64 {
        self.row.last_line() + self.repeats
    }

    fn text(&self) -> String {
        match self.repeats {
            0 => self.row.to_string(),
            repeats => format!("{}\n[repeated {}]", self.row, count_of(repeats, "more time")),
        }
    }

    /// With room for a mark of omission.
    fn cost(&self) -> usize {
        self.text().len() + "\n…\n".len()
    }
}

/// Consecutive lines, less the blank ones, with repeats and rulers collapsed.
struct Passage {
    rows: Vec<Entry>,
}

impl Passage {
    fn read(log: &Log, first: u64, last: u64, line_bytes: usize) -> Self {
        let mut rows: Vec<Entry> = Vec::new();
        for mut row in rows_from(log, first, last, line_bytes) {
            if let Row::Text { number, text } = &mut row {
                *text = shorten_rulers(text.trim_end());
                if text.is_empty() {
                    continue;
                }
                let is_twin = |entry: &&mut Entry| entry.last_line() + 1 == *number && entry.row.text() == *text;
                if let Some(twin) = rows.last_mut().filter(is_twin) {
                    twin.repeats += 1;
                    continue;
                }
            }
            let follows = rows.last().map_or(first.saturating_sub(1), Entry::last_line);
            rows.push(Entry { row, repeats: 0, follows });
        }
        Self { rows }
    }

    /// An error with what explains it, most telling first.
    fn block(&self, line: u64) -> Vec<Entry> {
        let Some(at) = self.rows.iter().position(|entry| entry.last_line() >= line) else { return Vec::new() };
        let is_own = |index: &usize| !self.rows[*index].is(&SIGNS.library);
        let is_place = |index: &usize| self.rows[*index].is(&SIGNS.place);
        let passed = |index: &usize| self.rows[*index].is(&SIGNS.passing);
        let after = || (at + 1..self.rows.len()).take_while(|index| !passed(index)).filter(is_own);
        let before = || (0..at).rev().take_while(|index| !passed(index)).filter(is_own);

        let mut order = vec![at];
        order.extend(after().take(2));
        if !is_place(&at) {
            // Tests that run side by side mix their lines, so a passing one does not end this search.
            let nearest_before = (0..at).rev().filter(is_own).find(is_place);
            order.extend(nearest_before.into_iter().chain((at + 1..self.rows.len()).filter(is_own).find(is_place)));
        }
        order.extend(before().take(2).chain(after().take(7)));
        order.extend(before().take(12).filter(is_place).take(3).chain(after().take(20).filter(is_place).take(2)));
        order.extend(before().take(4).chain(after().take(16)));
        let mut seen = HashSet::new();
        order.into_iter().filter(|&index| seen.insert(index)).map(|index| self.rows[index].clone()).collect()
    }
}

/// `==========` says no more than `====`. Spaces and carets stay, since they point at a column.
fn shorten_rulers(text: &str) -> String {
    let (mut previous, mut run) = ('\n', 0);
    let keep = |&character: &char| {
        run = if std::mem::replace(&mut previous, character) == character { run + 1 } else { 1 };
        run <= 8 || !"=-_*!#━─⎯═".contains(character)
    };
    text.chars().filter(keep).collect()
}

struct Selection {
    taken: BTreeMap<u64, Entry>,
    left: usize,
}

impl Selection {
    /// Takes the entries that fit, spending no more than `share`, or one line if that costs more.
    fn offer<'a>(&mut self, entries: impl IntoIterator<Item = &'a Entry>, share: usize) {
        let mut spent = 0;
        for entry in entries {
            let (line, cost) = (entry.row.first_line(), entry.cost());
            if !self.taken.contains_key(&line) && cost <= self.left && (spent == 0 || spent + cost <= share) {
                self.taken.insert(line, entry.clone());
                self.left -= cost;
                spent += cost;
            }
        }
    }
}

fn render<'a>(entries: impl Iterator<Item = &'a Entry>) -> Digest {
    let (mut lines, mut spans) = (Vec::new(), Vec::new());
    for entry in entries {
        if spans.last().is_some_and(|&(_, shown_to)| shown_to < entry.follows) {
            lines.push("…".to_owned());
        }
        lines.push(entry.text());
        spans.push((entry.row.first_line(), entry.last_line()));
    }
    Digest { text: lines.join("\n"), spans }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{log_of, seeded};

    #[derive(serde::Deserialize)]
    struct Sample {
        log: String,
        exit: Option<i32>,
        must_show: Vec<String>,
        must_not_show: Vec<String>,
    }

    fn check_samples(folder: &str) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(folder);
        let samples: Vec<Sample> =
            serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        let mut faults = Vec::new();
        for sample in &samples {
            let verdict = if sample.exit == Some(0) { Verdict::Fine } else { Verdict::Failed };
            let text = digest(&Log::open(&folder.join(&sample.log)).unwrap(), 1, verdict, 4096, |_| false).text;
            println!("=== {} ({} bytes)\n{text}", sample.log, text.len());
            assert!(text.len() <= 4096);
            let missing = sample.must_show.iter().filter(|part| !text.contains(*part));
            let stale = sample.must_not_show.iter().filter(|part| text.contains(*part));
            faults.extend(missing.chain(stale).map(|part| format!("{}: {part}", sample.log)));
        }
        assert!(!samples.is_empty() && faults.is_empty(), "{faults:#?}");
    }

    #[test]
    fn real_logs_show_what_is_needed_to_act() {
        check_samples("logs");
    }

    #[test]
    fn so_do_the_logs_of_other_ecosystems() {
        check_samples("more-logs");
    }

    #[test]
    fn a_cause_is_found_anywhere_and_outranks_a_wrapper() {
        let filler: String = (0..30_000).map(|step| format!("test handles_error_{step} ... ok\n")).collect();
        let log = format!("error: could not compile `a`\n{filler}src/a.c:3:1: error: no such type\n{filler}done\n");
        let text = digest(&log_of(log.as_bytes()), 1, Verdict::Failed, 300, |_| false).text;
        assert!(
            text.starts_with("30002: src/a.c:3:1: error: no such type\n") && text.ends_with("60003: done"),
            "{text}"
        );
    }

    #[test]
    fn repeats_collapse() {
        let log = log_of(format!("{}end\n", "retrying\n".repeat(300)).as_bytes());
        assert_eq!(
            digest(&log, 1, Verdict::Failed, 4096, |_| false).text,
            "1: retrying\n[repeated 299 more times]\n301: end"
        );
    }

    proptest! {
        #![proptest_config(seeded(60))]
        #[test]
        fn any_log_keeps_the_budget(
            lines in prop::collection::vec("(error: |FAIL |3 failed |a.rs:1:2 |\x1b\\[2J|\r)?\\PC{0,200}", 0..120),
            budget in 0..4096usize,
            failed: bool,
        ) {
            let verdict = if failed { Verdict::Failed } else { Verdict::Fine };
            prop_assert!(digest(&log_of(lines.join("\n").as_bytes()), 1, verdict, budget, |_| false).text.len() <= budget);
        }
    }
}
