//! Shortens a text to its two ends, with a mark for what is missing.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{bytes_of, size};

/// Room for the mark that a cut leaves.
const MARK_BYTES: usize = 32;

pub fn join_ends(head: &str, tail: &str, length: u64, max: usize) -> String {
    let room = max.saturating_sub(MARK_BYTES);
    let head = &head[..head.floor_char_boundary(room - room / 3)];
    let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(room / 3))..];
    format!("{head} …[{} cut]… {tail}", size(length.saturating_sub((head.len() + tail.len()) as u64)))
}

/// The two ends of a text that `join_ends` has made, and about the length that it had.
fn split_ends(text: &str) -> Option<(&str, &str, u64)> {
    let (before, tail) = text.split_once(" cut]… ")?;
    let (head, missing) = before.rsplit_once(" …[")?;
    Some((head, tail, bytes_of(missing)?.saturating_add((head.len() + tail.len()) as u64)))
}

/// Keeps both ends of a text that is longer than `max` bytes. If it has been cut before, the mark counts both cuts.
pub fn cut(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let (head, tail, length) = split_ends(text).unwrap_or((text, text, text.len() as u64));
    join_ends(head, tail, length, max).into()
}

/// Widens each cut in the text to whole words, since a redactor can't know half of a secret. An address is one word.
///
/// A value whose label is cut goes with that label, since a redactor may know it by nothing else.
pub fn without_cut_words(text: &str) -> Cow<'_, str> {
    const WORD: &str = "[A-Za-z0-9_+=/.:@%~!#$*?^-]*";
    static CUT: LazyLock<Regex> = LazyLock::new(|| {
        let value = r#"(?:"[^"\n]*"|'[^'\n]*'|(?:Bearer |Basic )?[!-~&&[^,;&]]{0,100})"#;
        // The cut may have taken the label, the sign behind it, and the opening quote too.
        let labelled = format!(r#"(?:[\w.-]*["']?[ \t]*[:=])?[ \t]*{value}"#);
        cut_between(WORD, &format!("{labelled}{WORD}"))
    });
    widen(text, &CUT)
}

/// Drops what follows a cut in the middle of a line, since a secret there may have lost its label. A quoted value that
/// the cut goes through gets its closing quote, by which a redactor may know it.
pub fn without_ends_of_cut_lines(text: &str) -> Cow<'_, str> {
    static CUT_LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(.*?) …\[[0-9.]+ [A-Za-z]+ cut\]… .*").expect("the pattern is tested"));
    static OPEN_VALUE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[:=]\s*(?:(")[^"]*|(')[^']*)$"#).expect("the pattern is tested"));
    if !text.contains("cut]") {
        return text.into();
    }
    CUT_LINE.replace_all(text, |line: &Captures| {
        let start = &line[1];
        let quote = OPEN_VALUE.captures(start).and_then(|value| value.get(1).or(value.get(2)));
        format!("{start}{} …[cut]", quote.map_or("", |quote| quote.as_str()))
    })
}

/// The same as `without_cut_words` for a command or a name, of which the parts of a path are worth keeping.
pub fn without_cut_tokens(text: &str) -> Cow<'_, str> {
    const TOKEN: &str = "[A-Za-z0-9_+=-]*";
    static CUT: LazyLock<Regex> = LazyLock::new(|| cut_between(TOKEN, TOKEN));
    widen(text, &CUT)
}

/// Finds the mark of each cut, with the words that it has cut.
fn cut_between(before: &str, after: &str) -> Regex {
    let pattern = format!(r"({before}) …\[([0-9.]+ [A-Za-z]+) cut\]… ({after})|{before}( …\[cut\])|(\[cut\]… ){after}");
    Regex::new(&pattern).expect("the pattern is tested")
}

fn widen<'a>(text: &'a str, cuts: &Regex) -> Cow<'a, str> {
    if !text.contains("cut]") {
        return text.into();
    }
    cuts.replace_all(text, |cut: &Captures| match cut.get(4).or(cut.get(5)) {
        Some(mark) => mark.as_str().to_owned(),
        None => {
            let missing = bytes_of(&cut[2]).unwrap_or_default().saturating_add((cut[1].len() + cut[3].len()) as u64);
            format!(" …[{} cut]… ", size(missing))
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_second_cut_counts_the_first() {
        for length in [900, 5000, 3 << 20] {
            let line = "x".repeat(length);
            assert_eq!(cut(&cut(&line, 500), 100), cut(&line, 100));
        }
    }

    #[test]
    fn a_cut_line_keeps_its_start_and_closes_its_value() {
        let text = "a \"key\": \"one two …[9 bytes cut]… three\"\nb='x' it's …[1.5 KB cut]… c\nd";
        assert_eq!(without_ends_of_cut_lines(text), "a \"key\": \"one two\" …[cut]\nb='x' it's …[cut]\nd");
    }

    proptest! {
        #![proptest_config(seeded(2000))]
        #[test]
        fn a_cut_keeps_its_bound(text in "\\PC{0,300}", max in 40..200usize) {
            prop_assert!(cut(&text, max).len() <= max);
        }
    }
}
