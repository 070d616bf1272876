//! A redactor answers with one text. This finds out what it has made of each line.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use similar::{Algorithm, DiffTag, capture_diff_slices, capture_diff_slices_deadline};

/// After this, the words of lines that have become several are compared only roughly.
const TIME_LIMIT: Duration = Duration::from_secs(1);

/// What `redact` leaves of each line. If it fails, it leaves none.
pub fn redact_lines(lines: &[String], redact: &(impl Fn(&str) -> Option<String> + ?Sized)) -> Vec<Option<String>> {
    if lines.is_empty() {
        return Vec::new();
    }
    left_in_answer(lines, redact(&(lines.join("\n") + "\n")).as_deref())
}

/// What an answer has left of each line. Where several have become fewer, each goes to the one most like it, or else the last.
/// Where one has become several, those are joined. Lines that are only added are left out, unless they may say why
/// others are dropped.
pub fn left_in_answer(lines: &[String], answer: Option<&str>) -> Vec<Option<String>> {
    let old: Vec<&str> = lines.iter().map(String::as_str).collect();
    let mut left = vec![None; lines.len()];
    let Some(redacted) = answer else { return left };
    if redacted.contains(&old.join("\n")) {
        return lines.iter().cloned().map(Some).collect();
    }
    // A hook that picks lines may leave the carriage return of its last without the newline.
    let mut new: Vec<&str> = redacted.strip_suffix('\r').unwrap_or(redacted).lines().collect();
    // A blank line that is added at the end could be taken for an earlier one, and push out the lines between.
    let added_blanks = blanks_at_end(&new).saturating_sub(blanks_at_end(&old));
    new.truncate(new.len() - added_blanks);
    let mut added = Vec::new();
    for (tag, was, is) in capture_diff_slices(Algorithm::Myers, &old, &new).iter().map(|change| change.as_tag_tuple()) {
        if tag == DiffTag::Insert {
            added.extend(new[is].iter().copied().filter(|line| !line.trim().is_empty()));
        } else {
            left[was.clone()].clone_from_slice(&matched(&old[was], &new[is]));
        }
    }
    let dropped_at_end = left.iter().rev().take_while(|line| line.is_none()).count();
    if dropped_at_end <= added_blanks {
        // The hook has only emptied them.
        left[lines.len() - dropped_at_end..].fill(Some(String::new()));
    }
    if !added.is_empty()
        && let Some(last_dropped) = left.iter_mut().rfind(|line| line.is_none())
    {
        *last_dropped = Some(added.join(" "));
    }
    left
}

fn blanks_at_end(lines: &[&str]) -> usize {
    lines.iter().rev().take_while(|line| line.trim().is_empty()).count()
}

/// For each old line, the new one that takes its place, if any does.
fn matched(old: &[&str], new: &[&str]) -> Vec<Option<String>> {
    if new.len() <= old.len() {
        let mut left = vec![None; old.len()];
        let mut places = places_among(old, new);
        if new.first().is_some_and(|text| is_cut_from(old[0], text, old[places[0]])) {
            places[0] = 0;
        }
        for (&text, at) in new.iter().zip(places) {
            left[at] = Some(text.to_owned());
        }
        return left;
    }
    if let Some(joined) = joined_again(old, new) {
        return joined.into_iter().map(Some).collect();
    }
    // A hook mostly adds its words at the end. So these are matched backwards, which gives a tie to the first.
    let old_backwards: Vec<&str> = old.iter().rev().copied().collect();
    let new_backwards: Vec<&str> = new.iter().rev().copied().collect();
    let places = places_among(&new_backwards, &old_backwards);
    places.into_iter().rev().map(|at| Some(new_backwards[at].to_owned())).collect()
}

/// The words and signs of some lines, and for each the place of its line.
#[derive(Default)]
struct Words<'a> {
    texts: Vec<&'a str>,
    lines: Vec<usize>,
}

impl<'a> Words<'a> {
    fn of(lines: &[&'a str]) -> Self {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|\S").expect("the pattern is tested"));
        let mut words = Self::default();
        for (at, line) in lines.iter().enumerate() {
            words.texts.extend(WORD.find_iter(line).map(|word| word.as_str()));
            words.lines.resize(words.texts.len(), at);
        }
        words
    }
}

/// For each old line, the new ones that have its words, and those between them. `None` if no word of one is left.
fn joined_again(old: &[&str], new: &[&str]) -> Option<Vec<String>> {
    let old_words = Words::of(old);
    let new_words = Words::of(new);
    let deadline = Some(Instant::now() + TIME_LIMIT);
    let changes = capture_diff_slices_deadline(Algorithm::Myers, &old_words.texts, &new_words.texts, deadline);
    let mut origins = vec![None; new.len()];
    for change in changes.iter().filter(|change| change.tag() == DiffTag::Equal) {
        for (was, is) in change.old_range().zip(change.new_range()) {
            origins[new_words.lines[is]].get_or_insert(old_words.lines[was]);
        }
    }
    let first = origins.iter().position(Option::is_some)?;
    let last = origins.iter().rposition(Option::is_some)?;
    let mut parts = vec![Vec::new(); old.len()];
    let mut origin = 0;
    for at in first..=last {
        origin = origins[at].unwrap_or(origin);
        parts[origin].push(new[at]);
    }
    let is_lost = |(line, parts): (&&str, &Vec<&str>)| parts.is_empty() && !line.trim().is_empty();
    if old.iter().zip(&parts).any(is_lost) {
        return None;
    }
    Some(parts.into_iter().map(|parts| parts.join(" ")).collect())
}

/// For each of the few, in order, the place of the one among the many that is most like it, or else of the last.
fn places_among(many: &[&str], few: &[&str]) -> Vec<usize> {
    let mut places: Vec<usize> = Vec::new();
    for (text, to_come) in few.iter().zip((0..few.len()).rev()) {
        let first = places.last().map_or(0, |at| at + 1);
        let best = (first..many.len() - to_come).max_by_key(|&at| likeness(many[at], text));
        places.push(best.unwrap_or(first));
    }
    places
}

/// A hook that keeps a result's start cuts the `first` line that it changes. A `rival` may well begin in the same way.
fn is_cut_from(first: &str, text: &str, rival: &str) -> bool {
    let shared = shared_start(first, text);
    shared >= shared_start(rival, text) && shared > shared_end(rival, text)
}

/// How many bytes they share at their ends.
fn likeness(one: &str, other: &str) -> usize {
    shared_start(one, other) + shared_end(one, other)
}

fn shared_start(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count()
}

fn shared_end(one: &str, other: &str) -> usize {
    one.bytes().rev().zip(other.bytes().rev()).take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_that_only_wraps_a_text_changes_nothing() {
        let lines = ["one".to_owned(), "two".to_owned()];
        assert_eq!(
            redact_lines(&lines, &|text: &str| Some(format!("<output>{text}</output>"))),
            lines.clone().map(Some)
        );
    }

    #[test]
    fn a_line_that_has_become_several_keeps_them_all() {
        let lines = [r#"{"id":7,"key":"s","state":"done"}"#.to_owned()];
        let answer = "{\n\"id\": 7,\n\"key\": \"[masked]\",\n\"state\": \"done\"\n}\n\nSomething was masked.";
        let joined = r#"{ "id": 7, "key": "[masked]", "state": "done" }"#;
        assert_eq!(redact_lines(&lines, &|_: &str| Some(answer.to_owned())), [Some(joined.to_owned())]);
    }

    #[test]
    fn each_of_many_lines_that_have_become_several_keeps_its_number() {
        let lines: Vec<String> = (0..600).map(|id| format!(r#"{{"id":{id},"key":"s"}}"#)).collect();
        let spread = |text: &str| Some(text.replace('{', "{\n").replace(',', ",\n").replace(r#""s"}"#, "\"x\"\n}"));
        let joined: Vec<_> = (0..600).map(|id| Some(format!(r#"{{ "id":{id}, "key":"x" }}"#))).collect();
        assert_eq!(redact_lines(&lines, &spread), joined);
    }

    #[test]
    fn what_a_hook_adds_stands_only_for_lines_that_it_drops() {
        let lines = ["a token s", "b", "c"].map(String::from);
        let left = |answer: &str| redact_lines(&lines, &|_: &str| Some(answer.to_owned()));
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(left("saved to x:\na token s"), [some("a token s"), None, some("saved to x:")]);
        let noted = redact_lines(&lines[..1], &|_: &str| Some("a token x\n---\n[a token was masked]".to_owned()));
        assert_eq!(noted, [some("a token x")]);
    }

    #[test]
    fn a_line_that_a_hook_has_cut_keeps_its_number() {
        let lines = ["test a passed", "test b FAILED", "test c passed", "test d passed"].map(String::from);
        let left = redact_lines(&lines, &|text: &str| Some(format!("{}\n[cut]", &text[..18])));
        let texts: Vec<String> = left.into_iter().map(Option::unwrap_or_default).collect();
        assert_eq!(texts, ["test a passed", "test", "", "[cut]"]);
    }

    #[test]
    fn blank_lines_that_a_hook_adds_at_the_end_push_out_no_line() {
        let lines = ["building", "error: one", "detail", "", "error: two"].map(String::from);
        let left = redact_lines(&lines, &|_: &str| Some("2 errors\nerror: one\nerror: two\n\n\n".to_owned()));
        let texts: Vec<String> = left.into_iter().map(Option::unwrap_or_default).collect();
        assert_eq!(texts, ["2 errors", "error: one", "", "", "error: two"]);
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
        assert_eq!(left(Some("[1 masked]\na!\nb\nc")), [some("a!"), some("b"), some("c")]);
        assert_eq!(left(Some("a\nb\n\n")), [some("a"), some("b"), some("")]);
        assert_eq!(left(None), [None, None, None]);
    }
}
