//! One text that passes the hooks as two results. Each gets the printed text, so that no hook is given its own summary.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::lines::left_in_answer;
use super::own_words::words_of;
use super::secrets::Secrets;

/// A redactor that leaves only what both of these leave.
pub fn both(
    first: impl Fn(&str) -> Option<String>,
    second: impl Fn(&str) -> Option<String>,
) -> impl Fn(&str) -> Option<String> {
    move |text| Some(left_by_both(text, first(text)?, second(text)?))
}

/// What is left of a text by both of these answers to it.
pub fn left_by_both(text: &str, of_first: String, of_second: String) -> String {
    if of_first == of_second || of_second == text {
        return of_first;
    }
    if of_first == text {
        return of_second;
    }
    let printed: Vec<String> = text.lines().map(String::from).collect();
    let mut left = left_in_answer(&printed, Some(&of_first));
    keep_what_both_leave(&printed, &mut left, left_in_answer(&printed, Some(&of_second)));
    left.into_iter().flatten().map(|line| line + "\n").collect()
}

/// Of a line that the two have changed in different ways, the second's is shown without what the first has taken out.
pub fn keep_what_both_leave(printed: &[String], left: &mut [Option<String>], of_second: Vec<Option<String>>) {
    for ((line, left), of_second) in printed.iter().zip(left).zip(of_second) {
        *left = match (left.take(), of_second) {
            (None, _) | (_, None) => None,
            (Some(of_first), Some(of_second)) if of_second == *line || of_second == of_first => Some(of_first),
            (of_first, Some(of_second)) => {
                let mut taken_out = Secrets::default();
                taken_out.learn(std::slice::from_ref(line), std::slice::from_ref(&of_first));
                Some(mask_lost_words(&taken_out.mask(&of_second), line, &of_first.unwrap_or_default()))
            }
        };
    }
}

/// Masks each word of the `printed` line that is not `left`, however short it is.
fn mask_lost_words(text: &str, printed: &str, left: &str) -> String {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("the pattern is tested"));
    let lost = &words_of(printed) - &words_of(left);
    let masked = |word: &Captures| match &word[0] {
        word if lost.contains(word) => "*".repeat(word.chars().count()),
        word => word.to_owned(),
    };
    WORD.replace_all(text, masked).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_masks_of_both_hold_and_neither_gets_the_words_of_the_other() {
        let masking = |secret: &'static str| move |text: &str| Some(text.replace(secret, "[x]"));
        assert_eq!(both(masking("one"), masking("two"))("a one\nb\nc two\n").unwrap(), "a [x]\nb\nc [x]\n");
        assert_eq!(both(masking("471"), masking("a@b.c"))("PIN=471 a@b.c\n").unwrap(), "PIN=*** [x]\n");
        let counts = |text: &str| Some(format!("{} passed", text.lines().count()));
        assert_eq!(both(counts, counts)("a\nb\n").unwrap(), "2 passed");
    }
}
