//! Words that a hook has put in the place of output, such as a summary. They must not pass for what the job has printed.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

const MARK: &str = "[Another extension's text]";
/// A redactor may well replace all the words of a shorter line.
const FEWEST_WORDS: usize = 3;

/// Marks each line with new words that shares none with the printed one, or was changed together with lines that are hidden.
pub fn mark_own_words(printed: &[String], left: &mut [Option<String>]) {
    let mut lines: Vec<(&String, &mut Option<String>)> = printed.iter().zip(left).collect();
    for changed in lines.split_mut(|(line, left)| left.as_ref() == Some(line)) {
        let hides_some = changed.iter().any(|(line, left)| left.is_none() && !line.trim().is_empty());
        for (line, left) in changed {
            if let Some(text) = left
                && (hides_some || are_unrelated(line, text))
                && has_new_words(line, text)
            {
                *text = format!("{MARK} {text}");
            }
        }
    }
}

/// One of the two has enough words to tell that.
fn are_unrelated(line: &str, left: &str) -> bool {
    is_lost(line, Some(left)) || is_lost(left, Some(line))
}

/// A mask such as `[REDACTED]` has none, since nobody takes that for output.
fn has_new_words(line: &str, left: &str) -> bool {
    static MASK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[[^\]]*\]|<[^>]*>|REDACTED").expect("the pattern is tested"));
    !words_of(&MASK.replace_all(left, " ")).is_subset(&words_of(line))
}

/// The line is hidden, or other words stand in its place.
pub fn is_lost(line: &str, left: Option<&str>) -> bool {
    let Some(left) = left else { return !line.trim().is_empty() };
    if left == line {
        return false;
    }
    let words = words_of(line);
    words.len() >= FEWEST_WORDS && words.is_disjoint(&words_of(left))
}

pub fn words_of(line: &str) -> HashSet<&str> {
    let is_of_word = |character: char| character.is_alphanumeric() || character == '_';
    line.split(|character| !is_of_word(character)).filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(printed: &[&str], left: &[Option<&str>]) -> Vec<bool> {
        let printed: Vec<String> = printed.iter().map(|&line| line.into()).collect();
        let mut left: Vec<Option<String>> = left.iter().map(|line| line.map(String::from)).collect();
        mark_own_words(&printed, &mut left);
        left.iter().flatten().map(|line| line.starts_with(MARK)).collect()
    }

    #[test]
    fn a_summary_is_marked_and_a_mask_is_not() {
        assert_eq!(marked(&["cc a.c", "Build failed"], &[None, Some("[OK] Build done [0]")]), [true]);
        assert_eq!(marked(&["a.c: error: the cause"], &[Some("ok")]), [true]);
        assert_eq!(marked(&["compiling"], &[Some("[OK] Build successful")]), [true]);
        assert_eq!(marked(&["s3cret"], &[Some("[a value was masked]")]), [false]);
        assert_eq!(marked(&["a b", "c", "key s"], &[None, Some("c"), Some("key x")]), [false, false]);
        assert_eq!(marked(&["DEBUG a", "ERROR for tok_s"], &[None, Some("ERROR for <token>")]), [false]);
        assert_eq!(marked(&["BEGIN RSA KEY", "END RSA KEY"], &[None, Some("[withheld]")]), [false]);
    }
}
