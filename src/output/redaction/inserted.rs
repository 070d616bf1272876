//! The values that a gate has put into a command in the place of references, such as `${secret:1}`.
//!
//! Its extension may mask them only in the one result of that call, and a job's output has many.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;
use similar::{Algorithm, capture_diff_slices};

use super::secrets::is_of_a_token;

/// A shorter value would be found in much ordinary output.
const SHORTEST: usize = 6;
const MASK: &str = "[REDACTED]";

pub struct InsertedValues {
    /// The longest comes first, since it may hold others.
    values: Vec<String>,
}

impl InsertedValues {
    /// There are none where gates have only added words, wrapped the command or put one program in another's place.
    pub fn of(written: &str, command: &str) -> Self {
        let old: Vec<&str> = written.split_whitespace().collect();
        let new: Vec<&str> = command.split_whitespace().collect();
        let mut values = Vec::new();
        for change in capture_diff_slices(Algorithm::Myers, &old, &new) {
            let (_, was, is) = change.as_tag_tuple();
            let was = old[was].join(" ");
            let is = new[is].join(" ");
            let (removed, inserted) = without_shared_ends(&was, &is);
            if !is_reference(removed, command) {
                continue;
            }
            values.push(inserted.to_owned());
            // One change may hold several values, and a wrapper's paths and options too.
            let tokens = inserted.split(|character| !is_of_a_token(character));
            values.extend(tokens.filter(|token| !token.starts_with(['/', '-'])).map(String::from));
        }
        values.retain(|value| value.len() >= SHORTEST && !written.contains(value));
        values.sort_by_key(|value| Reverse(value.len()));
        Self { values }
    }

    pub fn mask(&self, text: String) -> String {
        self.values.iter().fold(text, |left, value| left.replace(value, MASK))
    }
}

/// A reference has a `$`, a bracket or a name in capitals, and one of its words is gone from the command.
fn is_reference(removed: &str, command: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[${<\[%]|[A-Z]{3}").expect("the pattern is tested"));
    let mut words = removed.split(|character: char| !character.is_alphanumeric());
    SIGN.is_match(removed) && words.any(|word| !command.contains(word))
}

fn without_shared_ends<'a>(one: &'a str, other: &'a str) -> (&'a str, &'a str) {
    fn shared_bytes(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(one, _)| one.len_utf8()).sum()
    }
    let start = shared_bytes(one.chars().zip(other.chars()));
    let (one, other) = (&one[start..], &other[start..]);
    let end = shared_bytes(one.chars().rev().zip(other.chars().rev()));
    (&one[..one.len() - end], &other[..other.len() - end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_in_the_place_of_a_reference_is_masked() {
        let rows = [
            ("make KEY=${secret:a1} all", "make KEY=sk-123456789 all", "got sk-123456789.", "got [REDACTED]."),
            ("login '{{PASSWORD}}'", "login 'p@ss: w0rd'", "for p@ss: w0rd", "for [REDACTED]"),
            ("curl <USER_1>:<KEY_1>@host", "curl account7:hunter222@host", "as hunter222", "as [REDACTED]"),
            (
                "use SECRET_1",
                "box --bind /home/app -- sh -c 'use abc123def'",
                "/home/app abc123def",
                "/home/app [REDACTED]",
            ),
        ];
        for (written, command, printed, left) in rows {
            assert_eq!(InsertedValues::of(written, command).mask(printed.into()), left);
        }
    }

    #[test]
    fn a_wrapper_and_another_program_mask_nothing() {
        let rows = [
            ("echo 'a $HOME'", r"sandbox-exec -c 'echo '\''a $HOME'\'''"),
            ("CI=1 npm run build", "export HISTORY=/tmp/history.db; CI=1 pnpm run typecheck"),
            ("python $SCRIPT", ".venv/bin/python $SCRIPT"),
        ];
        for (written, command) in rows {
            assert_eq!(InsertedValues::of(written, command).mask(command.into()), command);
        }
    }
}
