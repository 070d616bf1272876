//! The script that sets a service up in its own shell, once the host's prefix and the shell's start file have run.

use super::setup::{can_be_exported, check_of_env_file, quote};
use crate::engine::protocol::Declared;
use crate::services::{FIRST_PORT, Piece};

const NOT_SET: &str = "bg-handoff: the prefix of commands keeps a variable of the service from being set, perhaps by making it read-only.";
const NOT_READ: &str = "bg-handoff: printenv has failed, so the references in .env can not be expanded.";
/// With a number behind it, it brings a text to the shell. It outlasts a prefix, since that may start the shell again.
const PASSED_TEXT: &str = "BG_TEXT";
/// It holds a copy of that text. It is not exported, since a prefix may empty the environment.
const KEPT_TEXT: &str = "bg_text";
/// With a number behind it, it holds the value of a name to which `.env` refers, and is unset if that has none.
const FOUND_VALUE: &str = "bg_value";

/// A service whose directory and variables are set only once a prefix has run, as for a command of the model's.
pub struct BehindPrefix {
    pub script: String,
    /// What the shell starts with in place of the service's variables. So no value is among its arguments.
    pub env: Vec<(String, String)>,
}

/// What the values of a service are made of in its shell.
#[derive(Default)]
struct Sources<'a> {
    /// They reach it in its environment, so that none is among its arguments.
    texts: Vec<&'a str>,
    /// The names that are read from its environment once the prefix has run.
    names: Vec<&'a str>,
}

impl<'a> Sources<'a> {
    fn word_for(&mut self, text: &'a str) -> String {
        self.texts.push(text);
        format!("${{{KEPT_TEXT}{}?}}", self.texts.len() - 1)
    }

    /// What stands for these pieces between double quotes.
    fn words_for(&mut self, pieces: &'a [Piece]) -> String {
        let mut words = String::new();
        for piece in pieces {
            words += &match piece {
                Piece::Text(text) => self.word_for(text),
                Piece::Begin(name) => format!("${{{FOUND_VALUE}{}-", self.number_of(name)),
                Piece::End => "}".to_owned(),
            };
        }
        words
    }

    fn number_of(&mut self, name: &'a str) -> usize {
        if let Some(number) = self.names.iter().position(|known| *known == name) {
            return number;
        }
        self.names.push(name);
        self.names.len() - 1
    }

    /// `printenv` tells an exported variable from one of the shell's own, such as zsh's `HOST`, which no app would see.
    fn statements_that_read_names(&self) -> Vec<String> {
        if self.names.is_empty() {
            return Vec::new();
        }
        // The full stop keeps a value's last newlines, and is taken off with the one that `printenv` adds.
        let read = r#"bg_found=$(command printenv "$2" && echo .) && eval "$1=\${bg_found%??}" || [ $? = 1 ]"#;
        let mut statements = vec![format!("bg_read() {}", untraced(read))];
        let calls = self.names.iter().enumerate().map(|(number, name)| format!("bg_read {FOUND_VALUE}{number} {name}"));
        statements.push(format!("{} || {{ echo '{NOT_READ}'; exit 1; }}", calls.collect::<Vec<_>>().join(" && ")));
        statements.push("unset -f bg_read; unset bg_found".to_owned());
        statements
    }
}

/// A prefix or a start file may have made `cd` a function or an alias. Dash has no `builtin`, and zsh's `command` runs a program.
fn enter(directory: &str) -> String {
    let change = format!("cd -- {}", quote(directory));
    format!("if builtin : 2>/dev/null; then builtin {change}; else command {change}; fi || exit")
}

/// A `PORT` that is no number stays as it is.
fn move_port_by(offset: usize) -> String {
    let moved = |first: &str| format!("PORT=$(({first} + {offset}))");
    format!("case $PORT in '') {};; 0*|*[!0-9]*) ;; *) {};; esac", moved(&FIRST_PORT.to_string()), moved("PORT"))
}

fn numbered(start: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{start}{number}")).collect()
}

/// The prefix must be empty, or end with a whole statement or with `&&`. A name that no shell can export is set from the start.
pub fn behind_prefix(
    declared: &Declared,
    project: &str,
    prefix: &str,
    command: &str,
    checks_file: bool,
) -> BehindPrefix {
    let mut env = Vec::new();
    let mut sources = Sources::default();
    let mut assignments = Vec::new();
    for (name, value) in &declared.env {
        if !can_be_exported(name) {
            env.push((name.clone(), value.clone()));
            continue;
        }
        let words = match declared.templates.iter().find(|(own, _)| own == name) {
            Some((_, pieces)) => sources.words_for(pieces),
            None => sources.word_for(value),
        };
        assignments.push(format!(r#""{name}={words}""#));
    }
    let passed = numbered(PASSED_TEXT, sources.texts.len());
    let kept = numbered(KEPT_TEXT, sources.texts.len());
    let found = numbered(FOUND_VALUE, sources.names.len());
    env.extend(passed.iter().cloned().zip(sources.texts.iter().map(ToString::to_string)));

    let mut start = Vec::new();
    if let Some(first) = passed.first() {
        start.push(format!(r#"[ "${{{first}+set}}" ] || {{ echo '{NOT_SET}'; exit 1; }}"#));
        let copies: Vec<String> = kept.iter().zip(&passed).map(|(to, from)| format!("{to}=${from}")).collect();
        start.push(untraced(&copies.join(" ")));
    }
    if declared.cwd.is_some() && !prefix.is_empty() {
        start.push(enter(project));
    }
    let mut after_prefix = Vec::new();
    if prefix.trim_end().ends_with("&&") {
        after_prefix.push(": || exit".to_owned());
    }
    if checks_file {
        after_prefix.extend(check_of_env_file(declared, project));
    }
    after_prefix.extend(declared.cwd.as_deref().map(enter));
    after_prefix.extend(sources.statements_that_read_names());
    if !assignments.is_empty() {
        after_prefix.push(format!("bg_export() {}", untraced(&format!("export {}", assignments.join(" ")))));
        // A subshell tries it first, since a shell may end at such a failure, and its reason is not shown.
        after_prefix.push(format!("(bg_export) || {{ echo '{NOT_SET}'; exit 1; }}"));
        after_prefix.push("bg_export; unset -f bg_export".to_owned());
        after_prefix.push(format!("unset {}", [passed, kept, found].concat().join(" ")));
    }
    after_prefix.extend(declared.port_offset.map(move_port_by));
    BehindPrefix { script: format!("{}{prefix}{}{command}", as_line(&start), as_line(&after_prefix)), env }
}

/// They get a line of their own, since a shell quotes the whole line of a syntax error in the command.
fn as_line(statements: &[String]) -> String {
    if statements.is_empty() {
        return String::new();
    }
    statements.join("; ") + "\n"
}

/// A shell's trace of this statement would show values, so it goes to `/dev/null`.
fn untraced(statement: &str) -> String {
    format!("{{ {statement}; }} 2>/dev/null")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::services::dotenv;

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]
        #[test]
        fn a_shell_expands_a_file_as_if_its_prefix_had_run_before_that_was_read(
            text in r#"([ABX]=([a'"} *~\\]|\$\{[ABXY](:-([a' ]|\$\{[AXY]\}){0,3})?\}){0,4}\n){1,5}"#,
        ) {
            let outer = "a \"*\" $b\n\n";
            let wanted = dotenv::parse(&text, |name| (name == "X").then(|| outer.to_owned())).unwrap().variables;
            let file = dotenv::parse(&text, |_| None).unwrap();
            let templates = file.templates.into_iter().map(|(name, template)| (name, template.pieces)).collect();
            let declared = Declared { env: file.variables.into_iter().collect(), templates, ..Declared::default() };
            let command: String = wanted.keys().map(|name| format!("printenv {name}; ")).collect();
            let prefix = format!("set -eu; Y=own; export X={}\n", quote(outer));
            let BehindPrefix { script, env } = behind_prefix(&declared, ".", &prefix, &command, false);
            let lines: String = wanted.values().map(|value| format!("{value}\n")).collect();
            for shell in ["bash", "zsh", "dash"] {
                // Where it isn't installed, `npm test` has said so.
                let Ok(printed) = std::process::Command::new(shell).args(["-c", &script]).envs(env.clone()).output() else {
                    continue;
                };
                prop_assert_eq!(&String::from_utf8(printed.stdout).unwrap(), &lines, "{}: {}", shell, script);
            }
        }
    }
}
