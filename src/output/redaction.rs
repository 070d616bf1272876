//! A log as a redactor leaves it, with its line numbers kept.
//!
//! A stretch is redacted when one of its lines is first read, together with a margin on both sides, so that a secret of
//! several lines is seen whole.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use similar::{Algorithm, capture_diff_slices};

use super::clean::clean_line;
use crate::log::{Chunk, Filtered, LineFilter, Log, RawLine};

const STRETCH_LINES: u64 = 400;
const MARGIN_LINES: u64 = 300;
const LINE_BYTES: usize = 16 << 10;
const KEPT_STRETCHES: usize = 64;

/// `None` if it has failed, which hides all.
type Redactor = dyn Fn(&str) -> Option<String> + Send + Sync;

pub struct Redaction {
    redact: Box<Redactor>,
    /// Counted from the log's end, since a redactor that withholds a whole text leaves its reason there.
    stretches: Mutex<HashMap<u64, BTreeMap<u64, Filtered>>>,
}

impl Redaction {
    pub fn new(redact: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { redact: Box::new(redact), stretches: Mutex::default() }
    }

    fn of_stretch(&self, log: &Log, last: u64) -> BTreeMap<u64, Filtered> {
        let lines = log.unfiltered_from(last.saturating_sub(STRETCH_LINES + MARGIN_LINES).max(1));
        let lines: Vec<_> =
            lines.filter_map(Chunk::try_as_line).take_while(|it| it.number <= last + MARGIN_LINES).collect();
        let texts: Vec<String> = lines.iter().map(|line| clean_line(line, LINE_BYTES)).collect();
        let mut redacted = redact_lines(&texts, &self.redact);
        if log.may_grow && lines.last().is_some_and(|line| line.number == log.lines()) {
            hide_unfinished(&mut redacted, log.ends_mid_line());
        }
        let judge = |((line, text), redacted): ((&RawLine, String), Option<String>)| match redacted {
            Some(same) if same == text && line.length < LINE_BYTES as u64 => (line.number, Filtered::Same),
            redacted => (line.number, redacted.map_or(Filtered::Hidden, Filtered::Changed)),
        };
        lines.iter().zip(texts).zip(redacted).map(judge).collect()
    }
}

impl LineFilter for Redaction {
    fn judge(&self, log: &Log, line: u64) -> Filtered {
        let (mut stretches, index) = (self.stretches.lock(), log.lines().saturating_sub(line) / STRETCH_LINES);
        if stretches.len() > KEPT_STRETCHES {
            stretches.clear();
        }
        let stretch =
            stretches.entry(index).or_insert_with(|| self.of_stretch(log, log.lines() - index * STRETCH_LINES));
        stretch.get(&line).cloned().unwrap_or(Filtered::Hidden)
    }
}

/// What is left of each line. Where several have become fewer, each goes to the one most like it, or else the last. Added lines are left out.
pub fn redact_lines(lines: &[String], redact: &(impl Fn(&str) -> Option<String> + ?Sized)) -> Vec<Option<String>> {
    let (old, mut left): (Vec<&str>, _) = (lines.iter().map(String::as_str).collect(), vec![None; lines.len()]);
    let Some(redacted) = redact(&(old.join("\n") + "\n")) else { return left };
    let new: Vec<&str> = redacted.lines().collect();
    for (_, was, is) in capture_diff_slices(Algorithm::Myers, &old, &new).iter().map(|change| change.as_tag_tuple()) {
        let (kept, mut next) = (&new[is.start..is.end.min(is.start + was.len())], was.start);
        for (text, to_come) in kept.iter().zip((0..kept.len()).rev()) {
            let at = (next..was.end - to_come).max_by_key(|&at| likeness(old[at], text)).unwrap_or(next);
            (left[at], next) = (Some((*text).to_owned()), at + 1);
        }
    }
    left
}

/// How many bytes they share at their ends.
fn likeness(one: &str, other: &str) -> usize {
    let is_same = |(one, other): &(u8, u8)| one == other;
    one.bytes().zip(other.bytes()).take_while(is_same).count()
        + one.bytes().rev().zip(other.bytes().rev()).take_while(is_same).count()
}

/// A redactor knows a secret only once all of it is there: a key that has begun, or a word that may go on.
fn hide_unfinished(lines: &mut [Option<String>], ends_mid_line: bool) {
    let last_with = |mark| lines.iter().rposition(|line| line.as_ref().is_some_and(|text| text.contains(mark)));
    if let Some(begun) = last_with("-----BEGIN ").filter(|&begun| Some(begun) > last_with("-----END ")) {
        lines[begun + 1..].fill(None);
    }
    if let Some(Some(text)) = lines.last_mut().filter(|_| ends_mid_line)
        && text.ends_with(|last: char| last.is_alphanumeric() || "-_+/".contains(last))
    {
        *text = format!("{}…", text.trim_end_matches(|character: char| !character.is_whitespace()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;
    use crate::output::{self, Keep, Pattern, Verdict};
    use crate::testing::log_of;

    fn redacted(text: &str) -> Log {
        let secrets = Regex::new(r"(?s)-----BEGIN KEY.*?-----END KEY-----|sk-\w{8}").unwrap();
        let mut log = log_of(text.as_bytes());
        log.filter = Some(Box::new(Redaction::new(move |text| Some(secrets.replace_all(text, "[masked]").into()))));
        log
    }

    #[test]
    fn a_search_finds_only_what_is_left() {
        let log = redacted("a\nerror: sk-12\x1b[1m345678 is bad\n");
        let count = |source| output::search(&log, 1, &Pattern::new(source).unwrap(), Keep::First(0), 0, 99).count;
        assert_eq!(["sk-1", "sk-2", "error.*5", "is bad"].map(count), [0, 0, 0, 1]);
        assert_eq!(output::last_match(&log, 9, &Pattern::new("sk-").unwrap()), None);
        assert_eq!(output::tail(&log, 1, 9, 99).numbered(), "1: a\n2: error: [masked] is bad");
    }

    #[test]
    fn a_secret_that_is_still_being_printed_is_held_back() {
        for (text, shown) in
            [("a\ntoken sk-1234", "a\ntoken …"), ("-----BEGIN KEY\nMII\n", "-----BEGIN KEY"), ("Go on? ", "Go on? ")]
        {
            let mut log = redacted(text);
            log.may_grow = true;
            assert_eq!(output::tail(&log, 1, 9, 99).plain(), shown);
        }
    }

    #[test]
    fn a_redactor_may_withhold_add_or_fail() {
        let lines = ["a", "b", "c"].map(String::from);
        let left = |answer: Option<&str>| redact_lines(&lines, &|_: &str| answer.map(String::from));
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(left(Some("[withheld]")), [None, None, some("[withheld]")]);
        assert_eq!(left(Some("note\na\nb\nc\n\nnote")), lines.clone().map(Some));
        assert_eq!(left(Some("a\nb\nC\nnote")), [some("a"), some("b"), some("C")]);
        assert_eq!(left(Some("a!\n[key]")), [some("a!"), None, some("[key]")]);
        assert_eq!(left(None), [None, None, None]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(25))]
        #[test]
        fn no_read_cuts_a_key_out_of_its_pattern(before in 0..900usize, body in 1..280usize, after in 0..900usize, at in 0..280u64) {
            let key = format!("-----BEGIN KEY\n{}-----END KEY-----\n", "error: SECRET\n".repeat(body));
            let log = redacted(&format!("{}{key}{}error: the cause\n", "fine\n".repeat(before), "well\n".repeat(after)));
            let digest = output::digest(&log, 1, Verdict::Failed, 4000, |_| false).text;
            let cause = format!("{}: error: the cause", before + body + after + 3);
            prop_assert!(digest.contains(&cause));
            let found = output::search(&log, 1, &Pattern::new("SECRET|masked|fine|well").unwrap(), Keep::Last(5000), 3, 1 << 20);
            prop_assert_eq!(found.count as usize, before + after + found.text.matches(": [masked]").count());
            let reads = [digest, found.text, output::range(&log, before as u64 + at + 1, 3, 999).plain()];
            prop_assert!(reads.iter().all(|text| !text.contains("SECRET")));
        }
    }
}
