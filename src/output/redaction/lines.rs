//! A redactor answers with one text. This finds out what it has made of each line.

use similar::{Algorithm, capture_diff_slices};

/// What is left of each line. Where several have become fewer, each goes to the one most like it, or else the last. Added lines are left out.
pub fn redact_at_once(lines: &[String], redact: &(impl Fn(&str) -> Option<String> + ?Sized)) -> Vec<Option<String>> {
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
            left[line] = text.map(str::to_owned);
        }
    }
    left
}

/// For each old line, the new one that takes its place, if any does.
fn matched<'a>(old: &[&str], new: &[&'a str]) -> Vec<Option<&'a str>> {
    if new.len() <= old.len() {
        let mut left = vec![None; old.len()];
        for (&text, at) in new.iter().zip(places_among(old, new)) {
            left[at] = Some(text);
        }
        return left;
    }
    // A hook mostly adds its words at the end. So these are matched backwards, which gives a tie to the first.
    let old_backwards: Vec<&str> = old.iter().rev().copied().collect();
    let new_backwards: Vec<&str> = new.iter().rev().copied().collect();
    places_among(&new_backwards, &old_backwards).into_iter().rev().map(|at| Some(new_backwards[at])).collect()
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
            redact_at_once(&lines, &|text: &str| Some(format!("<output>{text}</output>"))),
            lines.clone().map(Some)
        );
    }

    #[test]
    fn a_redactor_may_withhold_add_or_fail() {
        let lines = ["a", "b", "c"].map(String::from);
        let left = |answer: Option<&str>| redact_at_once(&lines, &|_: &str| answer.map(String::from));
        let some = |text: &str| Some(text.to_owned());
        assert_eq!(left(Some("[withheld]")), [None, None, some("[withheld]")]);
        assert_eq!(left(Some("note\na\nb\nc\n\nnote")), lines.clone().map(Some));
        assert_eq!(left(Some("a\nb\nC\nnote")), [some("a"), some("b"), some("C")]);
        assert_eq!(left(Some("a!\n[key]")), [some("a!"), None, some("[key]")]);
        assert_eq!(left(Some("[1 masked]\na!\nb\nc")), [some("a!"), some("b"), some("c")]);
        assert_eq!(left(None), [None, None, None]);
    }
}
