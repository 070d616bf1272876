//! A redactor answers with one text. This finds out what it has made of each line.

use std::collections::HashSet;

use similar::{Algorithm, capture_diff_slices};

/// What is left of each line. Where several have become fewer, each goes to the one most like it, or else the last.
/// Where one has become several, those are joined. Lines that are only added are left out.
pub fn redact_lines(lines: &[String], redact: &(impl Fn(&str) -> Option<String> + ?Sized)) -> Vec<Option<String>> {
    let old: Vec<&str> = lines.iter().map(String::as_str).collect();
    let mut left = vec![None; lines.len()];
    if lines.is_empty() {
        return left;
    }
    let text = old.join("\n");
    let Some(redacted) = redact(&format!("{text}\n")) else { return left };
    if redacted.contains(&text) {
        return lines.iter().cloned().map(Some).collect();
    }
    let new: Vec<&str> = redacted.lines().collect();
    for (_, was, is) in capture_diff_slices(Algorithm::Myers, &old, &new).iter().map(|change| change.as_tag_tuple()) {
        for (line, text) in was.clone().zip(matched(&old[was], &new[is])) {
            left[line] = text;
        }
    }
    left
}

/// For each old line, the new one that takes its place, if any does.
fn matched(old: &[&str], new: &[&str]) -> Vec<Option<String>> {
    if old.is_empty() {
        return Vec::new();
    }
    if new.len() <= old.len() {
        let mut left = vec![None; old.len()];
        for (&text, at) in new.iter().zip(places_among(old, new)) {
            left[at] = Some(text.to_owned());
        }
        return left;
    }
    // A hook mostly adds its words at the end. So these are matched backwards, which gives a tie to the first.
    let old_backwards: Vec<&str> = old.iter().rev().copied().collect();
    let new_backwards: Vec<&str> = new.iter().rev().copied().collect();
    let places_backwards = places_among(&new_backwards, &old_backwards);
    let places: Vec<usize> = places_backwards.into_iter().rev().map(|at| new.len() - 1 - at).collect();

    // A further line is a part of an old one if it has some word of those, or no word at all.
    let old_words: HashSet<&str> = old.iter().flat_map(|line| words_in(line)).collect();
    let is_part = |text: &str| {
        !text.trim().is_empty()
            && (words_in(text).next().is_none() || words_in(text).any(|word| old_words.contains(word)))
    };
    let mut parts = vec![Vec::new(); old.len()];
    for (at, &text) in new.iter().enumerate() {
        if places.binary_search(&at).is_ok() || is_part(text) {
            let owner = places.partition_point(|&place| place <= at).saturating_sub(1);
            parts[owner].push(text);
        }
    }
    parts.into_iter().map(|parts| Some(parts.join(" "))).collect()
}

fn words_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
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

/// How many bytes they share at their ends.
fn likeness(one: &str, other: &str) -> usize {
    let is_same = |(one, other): &(u8, u8)| one == other;
    one.bytes().zip(other.bytes()).take_while(is_same).count()
        + one.bytes().rev().zip(other.bytes().rev()).take_while(is_same).count()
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
    fn a_redactor_may_withhold_add_or_fail() {
        let lines = ["a", "b", "c"].map(String::from);
        let left = |answer: Option<&str>| redact_lines(&lines, &|_: &str| answer.map(String::from));
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(left(Some("[withheld]")), [None, None, some("[withheld]")]);
        assert_eq!(left(Some("note\na\nb\nc\n\nnote")), lines.clone().map(Some));
        assert_eq!(left(Some("a\nb\nC\nnote")), [some("a"), some("b"), some("C")]);
        assert_eq!(left(Some("a!\n[key]")), [some("a!"), None, some("[key]")]);
        assert_eq!(left(Some("[1 masked]\na!\nb\nc")), [some("a!"), some("b"), some("c")]);
        assert_eq!(left(None), [None, None, None]);
    }
}
