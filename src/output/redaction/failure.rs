//! The end of a failed run, which the host would have given to the hooks as an error.
//!
//! All output first passes as a success, since some redactors skip errors. This step comes after that, so that a hook's
//! last view of the run is its true outcome.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::keys::lines_of_keys;
use super::lines::redact_lines;
use super::stretch::Redactor;

/// A redactor may well replace all the words of a shorter line.
const FEWEST_WORDS: usize = 3;

pub struct Failure {
    /// Puts a text to the hooks as that error.
    pub redact: Box<Redactor>,
    may_print_secrets: bool,
}

impl Failure {
    pub fn new(command: &str, redact: Box<Redactor>) -> Self {
        static NAMES_SECRETS: LazyLock<Regex> = LazyLock::new(|| {
            let files_and_words = r"\.env\b|environ\b|\.pem\b|\.ssh\b|printenv|secret|credential|passw|token";
            let lists_variables = r"\b(env|set|export|declare)(\s+-[px])?\s*($|[|;&)])";
            Regex::new(&format!("(?im){files_and_words}|{lists_variables}")).expect("the pattern is tested")
        });
        Self { redact, may_print_secrets: NAMES_SECRETS.is_match(command) }
    }

    /// `left` is what the hooks have left of the `printed` lines in a success, and becomes what is shown.
    /// Returns whether lines are shown that only the error has left.
    pub fn pass(&self, printed: &[String], left: &mut [Option<String>]) -> bool {
        let of_error = redact_lines(printed, &self.redact);
        if self.shows_error_alone(printed, left, &of_error) {
            left.clone_from_slice(&of_error);
            return true;
        }
        self.keep_what_both_leave(printed, left, of_error);
        false
    }

    /// For a hook that remembers how a command has ended.
    pub fn pass_without_output(&self) {
        (self.redact)("");
    }

    /// A hook may be quiet about each success, or put words of its own in place of any result. But one that withholds
    /// the output of a command which names secrets may only have skipped the error.
    fn shows_error_alone(
        &self,
        printed: &[String],
        of_success: &[Option<String>],
        of_error: &[Option<String>],
    ) -> bool {
        let is_of_key = lines_of_keys(printed);
        let count_lost = |left: &[Option<String>]| {
            let is_missed = |&at: &usize| !is_of_key[at] && is_lost(&printed[at], left[at].as_deref());
            (0..printed.len()).filter(is_missed).count()
        };
        let is_kept = |(line, left): (&String, &Option<String>)| !line.trim().is_empty() && left.as_ref() == Some(line);
        let lost_in_error = count_lost(of_error);
        let is_rewritten = lost_in_error > 0 && !printed.iter().zip(of_error).any(is_kept);
        let lost_in_success = count_lost(of_success);
        // A hook that drops only a few lines is more likely to drop secrets than to be quiet.
        let has_lost_half = 2 * lost_in_success >= printed.iter().filter(|line| !line.trim().is_empty()).count();
        let is_quiet = has_lost_half && lost_in_error < lost_in_success;
        !self.may_print_secrets && (is_quiet || is_rewritten)
    }

    /// Where the two have changed a line in different ways, what the success has left passes as the error too.
    fn keep_what_both_leave(&self, printed: &[String], left: &mut [Option<String>], of_error: Vec<Option<String>>) {
        let mut disputed = Vec::new();
        for (at, of_error) in of_error.into_iter().enumerate() {
            let is_as_printed = |text: &Option<String>| text.as_ref() == Some(&printed[at]);
            if of_error.is_none() || is_as_printed(&left[at]) {
                left[at] = of_error;
            } else if left[at].is_some() && left[at] != of_error && !is_as_printed(&of_error) {
                disputed.push(at);
            }
        }
        let texts: Vec<String> = disputed.iter().filter_map(|&at| left[at].clone()).collect();
        for (at, text) in disputed.into_iter().zip(redact_lines(&texts, &self.redact)) {
            left[at] = text;
        }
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

    /// What is shown of that command's text, if the hooks make `of_success` of a success and `of_error` of an error.
    fn shown(command: &str, text: &str, of_success: &str, of_error: fn(&str) -> String) -> String {
        let printed: Vec<String> = text.lines().map(String::from).collect();
        let mut left = redact_lines(&printed, &|_: &str| Some(of_success.to_owned()));
        Failure::new(command, Box::new(move |text| Some(of_error(text)))).pass(&printed, &mut left);
        left.into_iter().flatten().collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn a_redactor_that_skips_errors_still_masks() {
        let masked = FAILED.replace("s3cret", "[x]");
        assert_eq!(shown("make", FAILED, &masked, str::to_owned), masked);
        assert_eq!(shown("make", "tok_s3cret", "[token]", str::to_owned), "[token]");
        assert_eq!(shown("make", "a\ns3cret\nb", "a\nb", str::to_owned), "a\nb");
        let key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----\ndone";
        assert_eq!(shown("make", key, "[key]\ndone", str::to_owned), "[key]\ndone");
        for command in ["printenv; make", "cat .env && make", "env | sort; make", "export -p"] {
            assert_eq!(shown(command, FAILED, "[withheld]", str::to_owned), "[withheld]");
        }
    }

    #[test]
    fn the_masks_of_a_success_and_of_an_error_both_hold() {
        let left = shown("make", FAILED, &FAILED.replace("s3cret", "[x]"), |text| text.replace("token", "[y]"));
        assert_eq!(left, FAILED.replace("token s3cret", "[y] [x]"));
    }

    #[test]
    fn a_hook_that_is_quiet_about_a_success_hides_no_failure() {
        for quiet in ["ok", "done", "Error: token s3cret refused\ndone"] {
            assert_eq!(shown("set -e; env A=1 ./deploy", FAILED, quiet, str::to_owned), FAILED);
        }
        for text in ["would reformat a.py\n1 file", "coverage is below 80%"] {
            assert_eq!(shown("sh check.sh", text, "passed", str::to_owned), text);
        }
    }

    #[test]
    fn a_hook_that_rewrites_each_result_never_gets_its_own_words() {
        let counts = |text: &str| format!("{} failed", text.matches("FAILED").count());
        assert_eq!(shown("make", FAILED, "1 failed", counts), "1 failed");
        assert_eq!(shown("cat .env; make", FAILED, "1 failed", counts), "1 failed");
        assert_eq!(shown("make", FAILED, "make: ok", |_| "make: failed".into()), "make: failed");
    }

    #[test]
    fn nothing_is_freed_where_an_error_loses_the_same_lines() {
        let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
        assert_eq!(shown("make", FAILED, "token [x]", first_line), "token [x]");
    }
}
