//! The end of a failed run, which the host would have given to the hooks as an error.
//!
//! All output first passes as a success, since some redactors skip errors. This step comes after that, so that a hook's
//! last view of the run is its true outcome.

use std::collections::HashSet;

use super::keys::lines_of_keys;
use super::lines::redact_lines;
use super::stretch::Redactor;
use crate::output::scan::Finder;
use crate::output::signs::NOTABLE;

/// A redactor may well replace all the words of a shorter line.
const FEWEST_WORDS: usize = 3;

pub struct Failure {
    /// Puts a text to the hooks as that error.
    pub redact: Box<Redactor>,
    /// The command is a known build or test run, whose output nobody withholds for being secret.
    pub is_known_run: bool,
}

impl Failure {
    /// `left` is what the hooks have left of the `printed` lines in a success. A hook may be quiet about each success,
    /// so the printed lines pass instead if that brings back lines which tell of the failure. Returns whether they have.
    pub fn pass(&self, printed: &[String], left: &mut [Option<String>]) -> bool {
        let lost = self.count_lost(printed, left);
        if lost > 0 {
            let left_of_error = redact_lines(printed, &self.redact);
            if self.count_lost(printed, &left_of_error) < lost {
                left.clone_from_slice(&left_of_error);
                return true;
            }
        }
        let texts: Vec<String> = left.iter().flatten().cloned().collect();
        if texts.is_empty() {
            self.pass_without_output();
        }
        let places = left.iter_mut().filter(|line| line.is_some());
        for (place, text) in places.zip(redact_lines(&texts, &self.redact)) {
            *place = text;
        }
        false
    }

    /// For a hook that remembers how a command has ended, after earlier lines have passed as a success.
    pub fn pass_without_output(&self) {
        (self.redact)("");
    }

    fn count_lost(&self, printed: &[String], left: &[Option<String>]) -> usize {
        let is_of_key = lines_of_keys(printed);
        let is_missed = |&at: &usize| {
            !is_of_key[at] && is_lost(&printed[at], left[at].as_deref()) && self.may_tell_of_it(&printed[at])
        };
        (0..printed.len()).filter(is_missed).count()
    }

    fn may_tell_of_it(&self, line: &str) -> bool {
        self.is_known_run || !NOTABLE.matching_lines(line.as_bytes()).is_empty()
    }
}

/// The line is hidden, or other words stand in its place.
fn is_lost(line: &str, left: Option<&str>) -> bool {
    let Some(left) = left else { return !line.trim().is_empty() };
    if left == line {
        return false;
    }
    let words = words_of(line);
    words.len() >= FEWEST_WORDS && words.is_disjoint(&words_of(left))
}

fn words_of(line: &str) -> HashSet<&str> {
    let is_of_word = |character: char| character.is_alphanumeric() || character == '_';
    line.split(|character| !is_of_word(character)).filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILED: &str = "token s3cret\nFAILED tests/test_cart.py::test_total\nError: token s3cret refused\ndone";

    /// What is left of a failed run's text, if the hooks make `of_success` of a success and change no error.
    fn left_of(text: &str, of_success: &str, is_known_run: bool) -> String {
        let printed: Vec<String> = text.lines().map(String::from).collect();
        let mut left = redact_lines(&printed, &|_: &str| Some(of_success.to_owned()));
        Failure { redact: Box::new(|text| Some(text.to_owned())), is_known_run }.pass(&printed, &mut left);
        left.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_redactor_that_skips_errors_still_masks() {
        let masked = FAILED.replace("s3cret", "[x]");
        assert_eq!(left_of(FAILED, &masked, true), masked);
        assert_eq!(left_of("tok_s3cret", "[token]", true), "[token]");
        let key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----\ndone";
        assert_eq!(left_of(key, "[key]\ndone", true), "[key]\ndone");
        assert_eq!(left_of("A=1\nB=2", "[withheld]", false), "[withheld]");
    }

    #[test]
    fn a_hook_that_is_quiet_about_a_success_hides_no_failure() {
        for quiet in ["ok", "done", "Error: token s3cret refused\ndone"] {
            assert_eq!(left_of(FAILED, quiet, false), FAILED);
        }
        for text in ["would reformat a.py\n1 file", "coverage is below 80%"] {
            assert_eq!(left_of(text, "passed", true), text);
        }
    }

    #[test]
    fn nothing_is_freed_where_an_error_loses_the_same_lines() {
        let printed: Vec<String> = FAILED.lines().map(String::from).collect();
        let mut left = vec![Some("token [x]".to_owned()), None, None, None];
        let keeps_first_line = Box::new(|text: &str| text.lines().next().map(String::from));
        Failure { redact: keeps_first_line, is_known_run: true }.pass(&printed, &mut left);
        assert_eq!(left, [Some("token [x]".to_owned()), None, None, None]);
    }
}
