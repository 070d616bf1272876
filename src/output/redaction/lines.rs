//! A redactor answers with one text. This finds out what it has made of each line.

use similar::{Algorithm, capture_diff_slices};

/// What is left of each line. Where several have become fewer, each goes to the one most like it, or else the last. Added lines are left out.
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
}
