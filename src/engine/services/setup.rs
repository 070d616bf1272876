//! A service's directory and variables as shell text, for those who can be told of them in no other way.

use crate::engine::protocol::{Declared, VARIABLES_MARKS};
use crate::services::{Declaration, ENV_FILE, Piece, Services};

/// Bash or zsh refuses to assign to these, drops the value, or evaluates it. A `.env` that serves Docker often has the first two.
const OF_THE_SHELL: &str = "UID GID EUID EGID USERNAME PPID SHELLOPTS BASHOPTS BASHPID ARGC COLUMNS DIRSTACK EPOCHREALTIME \
    EPOCHSECONDS FUNCNAME FUNCNEST GROUPS HISTCHARS HISTCMD HISTSIZE KEYBOARD_HACK KEYTIMEOUT LINENO LINES LISTMAX LOGCHECK \
    MAILCHECK OPTIND RANDOM SAVEHIST SECONDS SHLVL SRANDOM TTYIDLE WATCH _ aliases argv builtins cdpath commands dirstack \
    fignore fpath funcfiletrace funcsourcetrace funcstack functions functions_source functrace galiases histchars history \
    historywords jobdirs jobstates jobtexts keymaps mailpath manpath module_path modules nameddirs options parameters patchars \
    path pipestatus psvar reswords saliases signals status termcap terminfo userdirs usergroups watch widgets";
const PREFIXES_OF_THE_SHELL: [&str; 5] = ["BASH_", "ZSH_", "TRY_BLOCK_", "dis_", "zsh_"];
/// It holds a newline, so that no value need have one.
const NEWLINE: &str = "bg_newline";
const UNSEEN: &str = "bg-handoff: this shell does not see the .env that was read for the service. Start it again if that has changed, or else ask the user to start it.";
const NOT_SET: &str = "bg-handoff: the prefix of commands keeps a variable of the service from being set, perhaps by making it read-only.";
/// With a number behind it, it brings a text to the shell. It outlasts a prefix, since that may start the shell again.
const PASSED_VALUE: &str = "BG_VALUE_";
/// It holds a copy of that text. It is not exported, since a prefix may empty the environment.
const KEPT_VALUE: &str = "bg_value_";
const EXPORTER: &str = "bg_export";
/// The variable that both marks assign to.
const MARKS_NAME: &str = "bg_variables";

fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn quote_on_one_line(text: &str) -> String {
    text.split('\n').map(quote).collect::<Vec<_>>().join(&format!(r#""${NEWLINE}""#))
}

pub fn is_of_the_shell(name: &str) -> bool {
    OF_THE_SHELL.split(' ').any(|own| own == name)
        || PREFIXES_OF_THE_SHELL.iter().any(|prefix| name.starts_with(prefix))
}

fn can_be_exported(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_word && !name.starts_with(|first: char| first.is_ascii_digit()) && !is_of_the_shell(name)
}

/// The line that a gate is shown besides the service's command, since a variable can run code too. It is never run, and
/// has the name of `.env`, and only the names of what that sets. `None` if the service gets nothing but a port.
pub fn line_for_gates(services: &Services, service: &Declaration) -> Option<String> {
    let is_port = |(name, value): &(String, String)| name == "PORT" && value.parse::<u16>().is_ok();
    let shared = &services.dotenv.variables;
    if services.link_target.is_none() && service.cwd.is_none() && shared.is_empty() && service.env.iter().all(is_port) {
        return None;
    }
    let link = services.link_target.iter().map(|target| format!("test -r {}", quote(target)));
    let directory = service.cwd.iter().map(|cwd| format!("cd {}", quote(cwd)));
    let file = (!shared.is_empty()).then(|| format!(". ./{ENV_FILE}"));
    let hidden = shared.keys().map(|name| format!("export {}='(hidden)'", quote(name)));
    let own = service.env.iter().map(|(name, value)| format!("export {name}={}", quote(value)));
    Some(link.chain(directory).chain(file).chain(hidden).chain(own).collect::<Vec<_>>().join(" && "))
}

/// A statement that ends its shell if that refuses, hides or has replaced `.env` in that directory. The model's service
/// then gets none of its values.
fn check_of_env_file(declared: &Declared, directory: &str) -> Option<String> {
    let hash = declared.env_file_hash.as_ref()?;
    let path = quote(&format!("{directory}/{ENV_FILE}"));
    let seen = format!("$({{ sha256sum || shasum -a 256; }} 2>/dev/null <{path})");
    Some(format!("case {seen} in {hash}*) ;; *) echo '{UNSEEN}'; exit 1;; esac"))
}

fn change_to(directory: &str) -> String {
    format!("cd -- {} || exit", quote(directory))
}

/// A service whose directory and variables are set only once a prefix has run, as for a command of the model's.
pub struct BehindPrefix {
    pub script: String,
    /// What the shell starts with in place of the service's variables. So no value is among its arguments.
    pub env: Vec<(String, String)>,
}

/// The texts that reach a shell in its environment, so that none is among its arguments.
#[derive(Default)]
struct Passed(Vec<String>);

impl Passed {
    /// What stands for these pieces between double quotes.
    fn words_for(&mut self, pieces: &[Piece]) -> String {
        let mut words = String::new();
        for piece in pieces {
            match piece {
                Piece::Text(text) => {
                    words += &format!("${{{KEPT_VALUE}{}?}}", self.0.len());
                    self.0.push(text.clone());
                }
                Piece::Begin(name) => words += &format!("${{{name}-"),
                Piece::End => words += "}",
            }
        }
        words
    }

    fn names(&self, start: &str) -> Vec<String> {
        (0..self.0.len()).map(|number| format!("{start}{number}")).collect()
    }
}

/// `None` if the value is the same in any shell, or if a shell would not read one of its names from the environment.
fn template_of<'a>(declared: &'a Declared, name: &str) -> Option<&'a [Piece]> {
    let (_, pieces) = declared.templates.iter().find(|(own, _)| own == name)?;
    let is_beyond_shell = |piece: &Piece| matches!(piece, Piece::Begin(name) if !can_be_exported(name));
    (!pieces.iter().any(is_beyond_shell)).then_some(pieces)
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
    let mut passed = Passed::default();
    let mut assignments = Vec::new();
    for (name, value) in &declared.env {
        if can_be_exported(name) {
            let as_text = [Piece::Text(value.clone())];
            let words = passed.words_for(template_of(declared, name).unwrap_or(&as_text));
            assignments.push(format!(r#""{name}={words}""#));
        } else {
            env.push((name.clone(), value.clone()));
        }
    }
    let passed_names = passed.names(PASSED_VALUE);
    let kept_names = passed.names(KEPT_VALUE);
    let mut start = Vec::new();
    if let Some(first) = passed_names.first() {
        start.push(format!(r#"[ "${{{first}+set}}" ] || {{ echo '{NOT_SET}'; exit 1; }}"#));
        let copies: Vec<String> =
            kept_names.iter().zip(&passed_names).map(|(to, from)| format!("{to}=${from}")).collect();
        start.push(untraced(&copies.join(" ")));
    }
    if declared.cwd.is_some() {
        start.push(change_to(project));
    }
    let mut after_prefix = Vec::new();
    if prefix.trim_end().ends_with("&&") {
        after_prefix.push(": || exit".to_owned());
    }
    if checks_file {
        after_prefix.extend(check_of_env_file(declared, project));
    }
    after_prefix.extend(declared.cwd.as_deref().map(change_to));
    if !assignments.is_empty() {
        // As the arguments of one command, all are expanded before any is set.
        let export = untraced(&format!(r"\export {}", assignments.join(" ")));
        after_prefix.push(format!("{EXPORTER}() {export}"));
        // A subshell tries it first, since a shell may end at such a failure, and its reason is not shown.
        after_prefix.push(format!("({EXPORTER}) || {{ echo '{NOT_SET}'; exit 1; }}"));
        after_prefix.push(format!("{EXPORTER}; unset -f {EXPORTER}"));
    }
    if !passed_names.is_empty() {
        after_prefix.push(format!("unset {} {}", passed_names.join(" "), kept_names.join(" ")));
    }
    env.extend(passed_names.into_iter().zip(passed.0));
    // No line is added, so that the shell's errors have the usual numbers.
    let ended = |statements: Vec<String>| statements.into_iter().map(|statement| statement + "; ").collect::<String>();
    BehindPrefix { script: format!("{}{prefix}{}{command}", ended(start), ended(after_prefix)), env }
}

/// A shell's trace of this statement would show values, so it goes to `/dev/null`.
fn untraced(statement: &str) -> String {
    format!("{{ {statement}; }} 2>/dev/null")
}

/// Another extension's shell takes nothing but a command, and may be on another machine. The values are quoted, and stand
/// between marks on a line of their own, so that they can be taken out of an error that quotes the command.
pub fn script_for_another_shell(declared: &Declared, command: &str, by_person: bool) -> String {
    let mut lines = Vec::new();
    if !by_person {
        lines.extend(check_of_env_file(declared, "."));
    }
    lines.extend(declared.written_cwd.as_deref().map(change_to));
    if declared.env.iter().any(|(_, value)| value.contains('\n')) {
        lines.push(format!("{NEWLINE}='\n'"));
    }
    let mut exported = Vec::new();
    // Only `env` can set these, for a new shell.
    let mut others = Vec::new();
    for (name, value) in &declared.env {
        if can_be_exported(name) {
            exported.push(format!("{name}={}", quote_on_one_line(value)));
        } else {
            others.push(quote_on_one_line(&format!("{name}={value}")));
        }
    }
    // The marks are words of the statement, since an error may quote that alone. A trace of the shell goes to `/dev/null`.
    let [begin, end] = VARIABLES_MARKS;
    if !exported.is_empty() {
        let variables = exported.join(" ");
        lines.push(format!("{{ export {begin} {variables} {end}; unset {MARKS_NAME}; }} 2>/dev/null"));
    }
    let mut command = command.to_owned();
    if !others.is_empty() {
        lines.push(format!("{{ set -- {begin} {} {end}; }} 2>/dev/null", others.join(" ")));
        let shell = format!(r#"env -u {MARKS_NAME} "${{BASH:-${{ZSH_NAME:-sh}}}}""#);
        // The owner may have defined functions before the command, and the new shell is given them again.
        // They come by a descriptor, since one argument holds only 128 KB, and some can be read only with `extglob`.
        let functions =
            "9<<bg_functions\n$(shopt -p extglob 2>/dev/null || :; typeset -f 2>/dev/null || :)\nbg_functions";
        let script = quote(&format!("eval \"$(cat <&9)\"; exec 9<&-\n{command}"));
        command = format!(r#"exec env -- "$@" {shell} -c {script} {functions}"#);
    }
    lines.push(command);
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::services::dotenv;

    /// The shells themselves say which names they have, and that of each the command gets what `env` would give it.
    #[test]
    fn no_shell_acts_on_a_value_for_one_of_its_own_names() {
        let listings = [("bash", "compgen -v"), ("zsh", "zmodload zsh/parameter; print -l ${(k)parameters}")];
        for (shell, listing) in listings {
            let directory = tempfile::tempdir().unwrap();
            let run = |script: &str| {
                let mut command = std::process::Command::new(shell);
                command.env_clear().env("PATH", "/usr/bin:/bin").current_dir(&directory);
                command.args(["-c", script]).output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            };
            // Where it isn't installed, `npm test` has said so.
            let Ok(names) = run(listing) else { continue };
            let value = "a[$(/usr/bin/touch ran)]";
            for name in names.lines().filter(|name| can_be_exported(name)) {
                let declared = Declared { env: vec![(name.into(), value.into())], ..Declared::default() };
                let script = script_for_another_shell(&declared, &format!("/usr/bin/printenv {name}; :"), false);
                assert_eq!(run(&script).unwrap().trim_end(), value, "{name} in {shell}");
                assert!(!directory.path().join("ran").exists(), "{name} in {shell}");
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]
        #[test]
        fn a_shell_expands_a_file_as_if_its_prefix_had_run_before_that_was_read(
            text in r#"([ABX]=([a'"} *~\\]|\$\{[ABXY](:-([a' ]|\$\{[AXY]\}){0,3})?\}){0,4}\n){1,5}"#,
        ) {
            let outer = "a \"*\" $b";
            let wanted = dotenv::parse(&text, |name| (name == "X").then(|| outer.to_owned())).unwrap().variables;
            let file = dotenv::parse(&text, |_| None).unwrap();
            let templates = file.templates.into_iter().map(|(name, template)| (name, template.pieces)).collect();
            let declared = Declared { env: file.variables.into_iter().collect(), templates, ..Declared::default() };
            let command: String = wanted.keys().map(|name| format!("printenv {name}; ")).collect();
            let prefix = format!("set -u; export X={}\n", quote(outer));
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

        #[test]
        fn a_shell_passes_on_each_value_and_runs_none(value in r#"([a '"\\\n$;é!*]|\$\(exit\)|`exit`){0,9}"#, name in "A|my-key|UID") {
            let declared = Declared { env: vec![(name.clone(), value.clone())], ..Declared::default() };
            let script = script_for_another_shell(&declared, &format!("printenv {name} # a comment"), false);
            let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(printed.stdout).unwrap(), value + "\n");
        }
    }
}
