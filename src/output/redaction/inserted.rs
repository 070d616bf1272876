//! The values that a gate has put into a command, as in the place of a reference such as `${secret:1}`.
//!
//! Its extension may mask them only in the one result of that call, and a job's output has many.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

/// A shorter value would be found in much ordinary output.
const SHORTEST: usize = 6;
const MASK: &str = "[REDACTED]";
/// After this, the rest of two long commands counts as one change.
const PATIENCE: Duration = Duration::from_millis(200);
/// A gate or a wrapper may put these around a value, or into it to quote it.
const SIGNS_OF_THE_SHELL: [char; 11] = ['\n', '\'', '"', '\\', ';', '&', '|', '(', ')', '<', '>'];
/// A name behind `$` or in any brackets, an address such as `op://vault/key`, and a word with three capitals in a row.
const REFERENCE: &str =
    r"\$\{+[^{}\n]*\}+|\$\w+|\{\{[^{}\n]*\}\}|[{<\[%]+[\w:./-]+[}>\]%]+|\w+://[\w./-]+|\w*[A-Z]{3}\w*";

#[derive(Clone, Default)]
pub struct InsertedValues {
    /// The longest comes first, since it may hold others.
    values: Vec<String>,
}

impl InsertedValues {
    /// There are none where gates have only added options, wrapped the command or put one program in another's place.
    pub fn of(written: &str, command: &str) -> Self {
        if written == command {
            return Self::default();
        }
        let mut values = Vec::new();
        for text in in_place_of_references(written, command).into_iter().chain(assigned_to_secret_names(command)) {
            values.extend(shlex::split(&text).unwrap_or_default());
            for part in text.split(SIGNS_OF_THE_SHELL) {
                values.push(part.trim().to_owned());
                values.extend(part.split_whitespace().map(String::from));
            }
            values.push(text.trim_matches([' ', '\'', '"']).to_owned());
        }
        values.retain(|value| value.len() >= SHORTEST && !written.contains(value) && !is_of_a_path(value, command));
        values.sort_by_key(|value| Reverse(value.len()));
        Self { values }
    }

    pub fn mask(&self, text: String) -> String {
        self.values.iter().fold(text, |left, value| left.replace(value, MASK))
    }
}

/// A gate may expand the name of a folder, which is no secret and stands in many lines.
fn is_of_a_path(value: &str, command: &str) -> bool {
    let is_path = |text: &str| text.starts_with('/') && Path::new(text).exists();
    let mut words = command.split(SIGNS_OF_THE_SHELL).flat_map(|part| part.split([' ', '=']));
    is_path(value) || words.any(|word| word.contains(value) && is_path(word))
}

/// A reference is one token, so that no part of it is taken for the same letters or signs in its value.
fn tokens_of(command: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"{REFERENCE}|\w+|(?s:.)")).expect("the pattern is tested"));
    TOKEN.find_iter(command).map(|token| token.as_str()).collect()
}

fn in_place_of_references(written: &str, command: &str) -> Vec<String> {
    static IS_REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("^(?:{REFERENCE})$")).expect("the pattern is tested"));
    let old = tokens_of(written);
    let new = tokens_of(command);
    let is_replaced =
        |token: &&str| IS_REFERENCE.is_match(token) && command.matches(token).count() < written.matches(token).count();
    // A blank or a sign of a value may have been taken for the same one beside it, so only a kept word parts two changes.
    let keeps_a_word = |step: &DiffOp| {
        let is_word = |token: &&str| token.contains(char::is_alphanumeric);
        step.tag() == DiffTag::Equal && old[step.old_range()].iter().any(is_word)
    };
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    let mut texts = Vec::new();
    for neighbours in steps.split(keeps_a_word) {
        let changes: Vec<&DiffOp> = neighbours.iter().filter(|step| step.tag() != DiffTag::Equal).collect();
        if !changes.iter().any(|change| old[change.old_range()].iter().any(is_replaced)) {
            continue;
        }
        texts.extend(changes.iter().map(|change| new[change.new_range()].concat()));
        let start = changes[0].new_range().start;
        let end = changes[changes.len() - 1].new_range().end;
        texts.push(new[start..end].concat());
    }
    texts
}

/// A gate may also set a variable before the command.
fn assigned_to_secret_names(command: &str) -> Vec<String> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"[A-Z0-9_]*(?:PASS|SECRET|TOKEN|KEY|AUTH(?:_|\b)|CREDENTIAL)[A-Z0-9_]*";
        let word = r#"(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|'"\\])+"#;
        Regex::new(&format!("{name}=({word})")).expect("the pattern is tested")
    });
    ASSIGNMENT.captures_iter(command).map(|found| found[1].to_owned()).collect()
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
    fn a_value_is_masked_in_any_place_and_beside_any_other_change() {
        let references = ["{{login}}", "${secret:a1}", "$LOGIN", "<LOGIN_1>", "%login%", "op://dev/login", "__LOGIN__"];
        let values = ["madeup1234", "login_pat_X9", "Tr0ub!dor.x#9", "pg://app:x1@db/login", "two words", "a2V5cw=="];
        let lines = [
            "make --login=@ && echo login ok",
            "LOGIN=@ make",
            "A=@ DB=@ make all",
            "curl 'https://h/x?login=@&a=1'",
            r#"post '{"login": "@"}'"#,
            "use @",
        ];
        let wrappers = ["@", "export CI=1; @", "(@) 2>&1", "box -- sh -c \"@\""];
        for reference in references {
            for value in values {
                for line in lines {
                    for wrapper in wrappers {
                        let command = wrapper.replace('@', &line.replace('@', value));
                        let inserted = InsertedValues::of(&line.replace('@', reference), &command);
                        let left = inserted.mask(format!("make: {value} is refused"));
                        assert_eq!(left, "make: [REDACTED] is refused", "{reference} in {command}");
                    }
                }
            }
        }
    }

    #[test]
    fn a_quoted_value_and_one_that_is_set_before_the_command_are_masked() {
        assert_eq!(InsertedValues::of("make {{a}}", r"make 'it'\''s me'").mask("it's me".into()), MASK);
        assert_eq!(InsertedValues::of("make", "export DB_PASS='a b c d'; make").mask("a b c d".into()), MASK);
    }

    #[test]
    fn a_wrapper_and_another_program_mask_nothing() {
        let rows = [
            ("echo 'a $HOME'", r"sandbox-exec -c 'echo '\''a $HOME'\'''"),
            ("CI=1 npm run build", "export HISTORY=/tmp/history.db; CI=1 pnpm run typecheck"),
            ("python $SCRIPT", ".venv/bin/python $SCRIPT"),
            ("ls $PROGRAMS/env", "ls /usr/bin/env"),
            ("API_KEY=written make", "GIT_AUTHOR_NAME=someone API_KEY=written make"),
        ];
        for (written, command) in rows {
            assert_eq!(InsertedValues::of(written, command).mask(command.into()), command);
        }
    }
}
