//! How the output of a command that has failed is put to the redactors.

use crate::output::scan::Finder;
use crate::output::signs::NOTABLE;

/// Some redactors skip errors, so the text passes as a success. But a hook may be quiet about each success. If that
/// loses lines which tell of the failure, and an error keeps more of them, the text is left as the host would leave it.
pub fn redact_failure(
    text: &str,
    as_success: impl Fn(&str) -> Option<String>,
    as_error: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    let success = as_success(text)?;
    if success.contains(text.trim_end()) {
        return Some(success);
    }
    let kept = count_lines_of_failure(&success);
    if kept >= count_lines_of_failure(text) {
        return Some(success);
    }
    let error = as_error(text)?;
    Some(if count_lines_of_failure(&error) > kept { error } else { success })
}

fn count_lines_of_failure(text: &str) -> usize {
    NOTABLE.matching_lines(text.as_bytes()).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "token s3cret\nFAILED tests/test_cart.py::test_total\nError: token s3cret refused\ndone\n";

    fn unchanged(text: &str) -> Option<String> {
        Some(text.to_owned())
    }

    #[test]
    fn a_redactor_that_skips_errors_still_masks() {
        let masks = |text: &str| Some(text.replace("s3cret", "[x]"));
        assert_eq!(redact_failure(TEXT, masks, unchanged), masks(TEXT));
    }

    #[test]
    fn a_hook_that_is_quiet_about_a_success_hides_no_failure() {
        for quiet in ["ok", "done\n", "Error: token s3cret refused\ndone\n"] {
            assert_eq!(redact_failure(TEXT, |_| Some(quiet.to_owned()), unchanged), unchanged(TEXT));
        }
    }

    #[test]
    fn nothing_is_freed_where_an_error_loses_the_same_lines() {
        let left = redact_failure(TEXT, |_| Some("token [x]".to_owned()), |_| Some("token s3cret".to_owned()));
        assert_eq!(left.as_deref(), Some("token [x]"));
    }
}
