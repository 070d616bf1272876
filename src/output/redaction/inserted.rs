//! The values that a gate has put into a command, as in the place of a reference such as `${secret:1}`.
//!
//! Its extension may mask them only in the one result of that call, and a job's output has many.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::{Match, Regex};
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

/// A shorter value would be found in much ordinary output.
const SHORTEST: usize = 6;
const MASK: &str = "[REDACTED]";
/// After this, the rest of two long commands counts as one change.
const PATIENCE: Duration = Duration::from_millis(200);
/// A gate or a wrapper may put these around a value, or into it to quote it.
const SIGNS_OF_THE_SHELL: [char; 11] = ['\n', '\'', '"', '\\', ';', '&', '|', '(', ')', '<', '>'];
/// A name behind `$`, an address such as `op://vault/key`, and a word that has three capitals in a row or stands between `%`
/// or `__`.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\w+|%\w+%|\w+://[\w./-]+|__\w+__|\w*[A-Z]{3}\w*").expect("the pattern is tested"));
/// Of its groups, the one that has matched is the opening sign.
static IN_BRACKETS: LazyLock<Regex> = LazyLock::new(|| {
    let plain = r#"[^{}<>\[\]()$'"\n]+"#;
    let mut forms = vec![r"(\$?\{\{)[^{}\n]+\}\}".to_owned(), r"(\$\{)[^{}\n]+\}".to_owned()];
    // Each takes only its own closing sign, since one of the shell's may follow.
    let pairs = [
        (r"\{", r"\}"),
        ("<<", ">>"),
        ("<", ">"),
        (r"\[\[", r"\]\]"),
        (r"\[", r"\]"),
        ("«", "»"),
        (r"[$%@]\w*\(", r"\)"),
    ];
    forms.extend(pairs.map(|(open, close)| format!("({open}){plain}{close}")));
    Regex::new(&forms.join("|")).expect("the pattern is tested")
});

#[derive(Clone, Default)]
pub struct InsertedValues {
    /// The longest comes first, since it may hold others.
    values: Vec<String>,
}

impl InsertedValues {
    /// There are none where gates have only wrapped the command, or put one program in another's place.
    pub fn of(written: &str, command: &str) -> Self {
        if written == command {
            return Self::default();
        }
        // Each kind is sought by itself, since brackets may be the shell's own and have names between them.
        let names = replaced(NAME.find_iter(written).collect(), written, command);
        let in_brackets = replaced(texts_in_brackets(written, command), written, command);
        let mut texts = Vec::new();
        for unwrapped in with_inner_commands(written, command) {
            texts.extend(in_place_of(&names, written, &unwrapped));
            texts.extend(in_place_of(&in_brackets, written, &unwrapped));
            texts.extend(assigned_secrets(written, &unwrapped));
        }
        let mut values = Vec::new();
        for text in texts {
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

/// Words and single signs.
fn tokens_of(text: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w&&[^_]]+|(?s:.)").expect("the pattern is tested"));
    TOKEN.find_iter(text).map(|token| token.as_str()).collect()
}

/// Each of these references is one token, so that no part of it is taken for the same letters or signs in its value.
fn tokens_around<'a>(references: &[Match<'a>], written: &'a str) -> Vec<&'a str> {
    let mut tokens = Vec::new();
    let mut done = 0;
    for reference in references {
        tokens.extend(tokens_of(&written[done..reference.start()]));
        tokens.push(reference.as_str());
        done = reference.end();
    }
    tokens.extend(tokens_of(&written[done..]));
    tokens
}

/// The command, and each text in it that wrappers may have made of it with quotes.
fn with_inner_commands(written: &str, command: &str) -> Vec<String> {
    let program = written.split_whitespace().next().unwrap_or_default();
    let is_inner = |word: &&String| {
        let has_program = word.split([' ', '\n', '\'', '"']).any(|part| part == program);
        word.len() < command.len() && word.contains(' ') && has_program
    };
    let words = shlex::split(command).unwrap_or_default();
    let inner = words.iter().filter(is_inner).flat_map(|word| with_inner_commands(written, word));
    inner.chain([command.to_owned()]).collect()
}

/// Whether the command has that text less often than it was written.
fn is_gone(text: &str, written: &str, command: &str) -> bool {
    command.matches(text).count() < written.matches(text).count()
}

fn replaced<'a>(references: Vec<Match<'a>>, written: &str, command: &str) -> Vec<Match<'a>> {
    let mut gone: HashSet<&str> = references.iter().map(Match::as_str).collect();
    gone.retain(|reference| is_gone(reference, written, command));
    references.into_iter().filter(|reference| gone.contains(reference.as_str())).collect()
}

/// Brackets are the shell's own if the command has kept one of their words, and their opening sign behind the word before it.
/// Those are left out, and what they hold is searched in their place.
fn texts_in_brackets<'a>(written: &'a str, command: &str) -> Vec<Match<'a>> {
    let mut answers = HashMap::new();
    let mut is_kept = |text| *answers.entry(text).or_insert_with(|| !is_gone(text, written, command));
    let mut texts = Vec::new();
    let mut at = 0;
    while let Some(found) = IN_BRACKETS.captures_at(written, at) {
        let whole = found.get_match();
        let sign = found.iter().skip(1).flatten().next().unwrap_or(whole);
        let word_start = written[..whole.start()].trim_end().rfind([' ', '\n']).unwrap_or(0);
        let opening = written[word_start..sign.end()].trim_start();
        let mut words = whole.as_str().split(|character: char| !character.is_alphanumeric());
        if is_kept(opening) && words.any(|word| !word.is_empty() && is_kept(word)) {
            at = sign.end();
        } else {
            texts.push(whole);
            at = whole.end();
        }
    }
    texts
}

/// What is new in `is`, since a value may touch a word, as in `-pVALUE`.
fn without_shared_ends<'a>(was: &str, is: &'a str) -> &'a str {
    fn shared_bytes(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(one, other)| one == other).map(|(one, _)| one.len_utf8()).sum()
    }
    let start = shared_bytes(was.chars().zip(is.chars()));
    let end = shared_bytes(was[start..].chars().rev().zip(is[start..].chars().rev()));
    &is[start..is.len() - end]
}

fn in_place_of(references: &[Match], written: &str, command: &str) -> Vec<String> {
    if references.is_empty() {
        return Vec::new();
    }
    let old = tokens_around(references, written);
    let new = tokens_of(command);
    let references: HashSet<&str> = references.iter().map(Match::as_str).collect();
    let inserted_by = |first: &DiffOp, last: &DiffOp| {
        let was = old[first.old_range().start..last.old_range().end].concat();
        let is = new[first.new_range().start..last.new_range().end].concat();
        [without_shared_ends(&was, &is).to_owned(), is]
    };
    // A blank or a sign of a value may have been taken for the same one beside it, so only a kept word parts two changes.
    let keeps_a_word = |step: &DiffOp| {
        let is_word = |token: &&str| token.contains(char::is_alphanumeric);
        step.tag() == DiffTag::Equal && old[step.old_range()].iter().any(is_word)
    };
    let steps = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    let mut texts = Vec::new();
    for neighbours in steps.split(keeps_a_word) {
        let changes: Vec<&DiffOp> = neighbours.iter().filter(|step| step.tag() != DiffTag::Equal).collect();
        let mut removed = changes.iter().flat_map(|change| &old[change.old_range()]);
        if removed.any(|token| references.contains(token)) {
            texts.extend(changes.iter().flat_map(|change| inserted_by(change, change)));
            texts.extend(inserted_by(changes[0], changes[changes.len() - 1]));
        }
    }
    texts
}

/// A gate may also add an option, or set a variable before the command, which the model then only names.
fn assigned_secrets(written: &str, command: &str) -> Vec<String> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\w-]+)=((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|'"\\])+)"#).expect("the pattern is tested")
    });
    static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)pass(w|phrase|_|$)|secret|token$|key$|auth$|credential|_(pwd|pat|dsn)$")
            .expect("the pattern is tested")
    });
    let mut values = Vec::new();
    for found in ASSIGNMENT.captures_iter(command) {
        let (_, [name, value]) = found.extract();
        let is_named = written.contains(&format!("${name}")) || written.contains(&format!("${{{name}"));
        let is_address_with_login = value.contains("://") && value.contains('@');
        if SECRET_NAME.is_match(name) || is_address_with_login || (is_named && name != "PATH") {
            values.push(value.to_owned());
        }
    }
    values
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
        let touching = ["mysql -u@ -p@ app", "curl https://host/hook/@"];
        let wrappers = ["@", "export CI=1; @", "(@) 2>&1", "box -- sh -c ^"];
        for reference in references {
            for value in values {
                // Only a sign of its own sets a reference off from a word that it touches.
                let has_sign = reference.starts_with(['{', '$', '<', '%']);
                for line in lines.iter().chain(touching.iter().filter(|_| has_sign)) {
                    for wrapper in wrappers {
                        let inner = line.replace('@', value);
                        let command = wrapper.replace('@', &inner).replace('^', &shlex::try_quote(&inner).unwrap());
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
        let rows = [
            ("make", "export DB_PASS='a b c d'; make", "a b c d"),
            ("pay $STRIPE", "STRIPE=madeup12; pay $STRIPE", "madeup12"),
            ("make", "export URL=pg://app:x1@db; make", "pg://app:x1@db"),
            ("post https://h/{{id}}/{{key}}", "post https://h/T012345/madeup12", "madeup12"),
            ("post {{id}}_{{key}}", "post T012345_madeup12", "madeup12"),
            ("use $(secret db)", "use madeup12", "madeup12"),
            ("use <db password>", "use madeup12", "madeup12"),
            ("use @secret(db) __key__", "use abcdef madeup12", "madeup12"),
            (r#"use {{ secret "db" }} x"#, "use madeup12 x", "madeup12"),
            ("use ${{ secrets['db'] }}", "use madeup12", "madeup12"),
            (
                "use ${secret:projects/a-company-in-production/secrets/database-password/latest}",
                "use madeup12",
                "madeup12",
            ),
            ("echo ${HOME}; echo ${secret:a}", "echo ${HOME}; echo madeup12", "madeup12"),
            ("{ make -u USER_REF:PASS_REF; }", "{ make -u someone:madeup12; }", "madeup12"),
            ("echo $(make -u USER_REF:PASS_REF)", "echo $(make -u someone:madeup12)", "madeup12"),
            ("make </dev/null USER_REF:PASS_REF 2>&1", "make </dev/null someone:madeup12 2>&1", "madeup12"),
            (r#"make "${db_login:-<login>}""#, r#"make "${db_login:-madeup12}""#, "madeup12"),
            ("{ make «login»; }", "{ make madeup12; }", "madeup12"),
            ("out=$(make «login»); echo $out", "out=$(make madeup12); echo $out", "madeup12"),
            ("make </dev/null «login» 2>&1", "make </dev/null madeup12 2>&1", "madeup12"),
            ("make '{creds}'", r#"make '{"pw":"madeup12"}'"#, "madeup12"),
            ("echo ${PW:-{{login}}}", "(echo ${PW:-madeup12}) 2>&1", "madeup12"),
            ("echo ${PW:-<login>}", "(echo ${PW:-madeup12}) 2>&1", "madeup12"),
            ("echo ${PW:-${secret:a1}}", "(echo ${PW:-madeup12}) 2>&1", "madeup12"),
            ("use {{{login}}} {[key]}", "use abcdef madeup12", "madeup12"),
            ("login", "login --password=madeup12", "madeup12"),
            ("git clone https://${a}@host", "git clone https://madeup12@host", "madeup12"),
            ("make {{a}}", r#"bash -c "make 'Xy'\\''9wLk\$44pqr'""#, "Xy'9wLk$44pqr"),
        ];
        let wrapped = |command: &str| format!("bash -c {}", shlex::try_quote(command).unwrap());
        let twice = wrapped(&wrapped(r#"make 'zq9"horse\stable'"#));
        for (written, command, value) in rows.into_iter().chain([("make '{{c}}'", &*twice, r#"zq9"horse\stable"#)]) {
            assert_eq!(InsertedValues::of(written, command).mask(value.into()), MASK, "{command}");
        }
    }

    #[test]
    fn a_wrapper_and_another_program_mask_nothing() {
        let rows = [
            ("echo 'a $HOME'", r"sandbox-exec -c 'echo '\''a $HOME'\'''"),
            ("CI=1 npm run build", "export HISTORY=/tmp/history.db; CI=1 pnpm run typecheck"),
            ("python $SCRIPT", ".venv/bin/python $SCRIPT"),
            ("{ python app.py; }", "{ python3 app.py; }"),
            ("echo $(python app.py)", "echo $(python3 app.py)"),
            ("ls $PROGRAMS/env", "ls /usr/bin/env"),
            ("API_KEY=written make", "GIT_AUTHOR_NAME=someone API_KEY=written make"),
        ];
        for (written, command) in rows {
            assert_eq!(InsertedValues::of(written, command).mask(command.into()), command);
        }
    }
}
