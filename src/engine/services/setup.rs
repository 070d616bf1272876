//! A service's directory and variables as shell text, for those who can be told of them in no other way.

use crate::engine::protocol::{Declared, VARIABLES_MARKS};
use crate::services::{Declaration, ENV_FILE, Services};

/// Bash or zsh refuses to assign to these, drops the value, evaluates it, or reads it only as it starts. A `.env` that serves
/// Docker often has the first two.
const OF_THE_SHELL: &str = "UID GID EUID EGID USERNAME PPID SHELLOPTS BASHOPTS BASHPID ARGC COLUMNS DIRSTACK EPOCHREALTIME \
    ERRNO IFS PWD EPOCHSECONDS FUNCNAME FUNCNEST GROUPS HISTCHARS HISTCMD HISTSIZE KEYBOARD_HACK KEYTIMEOUT LINENO LINES \
    LISTMAX LOGCHECK MAILCHECK OPTIND RANDOM SAVEHIST SECONDS SHLVL SRANDOM TTYIDLE WATCH _ aliases argv builtins cdpath \
    commands dirstack fignore fpath funcfiletrace funcsourcetrace funcstack functions functions_source functrace galiases \
    histchars history historywords jobdirs jobstates jobtexts keymaps mailpath manpath module_path modules nameddirs options \
    parameters patchars path pipestatus psvar reswords saliases signals status termcap terminfo userdirs usergroups watch \
    widgets";
const PREFIXES_OF_THE_SHELL: [&str; 6] = ["BASH_", "ZSH_", "ZLE_", "TRY_BLOCK_", "dis_", "zsh_"];
/// It holds a newline, so that no value need have one.
const NEWLINE: &str = "bg_newline";
const UNSEEN: &str = "bg-handoff: this shell does not see the .env that was read for the service. Start it again if that has changed, or else ask the user to start it.";
/// The variable that both marks assign to.
const MARKS_NAME: &str = "bg_variables";

pub(super) fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn quote_on_one_line(text: &str) -> String {
    text.split('\n').map(quote).collect::<Vec<_>>().join(&format!(r#""${NEWLINE}""#))
}

pub fn is_of_the_shell(name: &str) -> bool {
    OF_THE_SHELL.split(' ').any(|own| own == name)
        || PREFIXES_OF_THE_SHELL.iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn can_be_exported(name: &str) -> bool {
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
pub(super) fn check_of_env_file(declared: &Declared, directory: &str) -> Option<String> {
    let hash = declared.env_file_hash.as_ref()?;
    let path = quote(&format!("{directory}/{ENV_FILE}"));
    let seen = format!("$({{ sha256sum || shasum -a 256; }} 2>/dev/null <{path})");
    Some(format!("case {seen} in {hash}*) ;; *) echo '{UNSEEN}'; exit 1;; esac"))
}

fn change_to(directory: &str) -> String {
    format!("cd -- {} || exit", quote(directory))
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
        fn a_shell_passes_on_each_value_and_runs_none(value in r#"([a '"\\\n$;é!*]|\$\(exit\)|`exit`){0,9}"#, name in "A|my-key|UID") {
            let declared = Declared { env: vec![(name.clone(), value.clone())], ..Declared::default() };
            let script = script_for_another_shell(&declared, &format!("printenv {name} # a comment"), false);
            let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(printed.stdout).unwrap(), value + "\n");
        }
    }
}
