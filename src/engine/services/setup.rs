//! A service's directory and variables as shell text, for those who can be told of them in no other way.

use crate::engine::protocol::{Declared, ServiceScript};
use crate::services::{Declaration, ENV_FILE, Services};

/// Bash refuses to assign to these, or zsh acts on them. A `.env` that serves Docker often has the first two.
const OF_THE_SHELL: &str =
    "UID GID EUID EGID USERNAME PPID SHELLOPTS BASHOPTS BASH_VERSINFO ARGC HISTCMD LINENO TTYIDLE";

fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn can_be_exported(name: &str) -> bool {
    // Zsh has a meaning for many names in lower case.
    let is_word = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
    is_word
        && !name.starts_with(|first: char| first.is_ascii_digit())
        && !OF_THE_SHELL.split(' ').any(|own| own == name)
}

/// The line that a gate is shown besides the service's command, since a variable can run code too. It is never run, and
/// has only the names of what `.env` sets. `None` if the service gets nothing but a port.
pub fn line_for_gates(services: &Services, service: &Declaration) -> Option<String> {
    let is_port = |(name, value): &(String, String)| name == "PORT" && value.parse::<u16>().is_ok();
    let shared = &services.dotenv.variables;
    if service.cwd.is_none() && shared.is_empty() && service.env.iter().all(is_port) {
        return None;
    }
    let directory = service.cwd.iter().map(|cwd| format!("cd {}", quote(cwd)));
    let hidden = shared.keys().map(|name| format!("export {}='(from {ENV_FILE})'", quote(name)));
    let own = service.env.iter().map(|(name, value)| format!("export {name}={}", quote(value)));
    Some(directory.chain(hidden).chain(own).collect::<Vec<_>>().join(" && "))
}

/// Another extension's shell takes nothing but a command, and may be on another machine. Each value is quoted, and stands
/// on another line than the command, which a shell may quote in an error.
pub fn script_for_another_shell(declared: &Declared, command: &str) -> ServiceScript {
    let mut lines: Vec<String> =
        declared.written_cwd.iter().map(|cwd| format!("cd -- {} || exit", quote(cwd))).collect();
    let (plain, odd): (Vec<_>, Vec<_>) = declared.env.iter().partition(|(name, _)| can_be_exported(name));
    let mut secret_lines: Vec<String> =
        plain.iter().map(|(name, value)| format!("export {name}={}", quote(value))).collect();
    lines.extend(secret_lines.clone());
    if odd.is_empty() {
        lines.push(command.to_owned());
    } else {
        let assignments: Vec<String> = odd.iter().map(|(name, value)| quote(&format!("{name}={value}"))).collect();
        lines.push(format!(
            r#"exec env -- {} "${{BASH:-${{ZSH_NAME:-sh}}}}" -c {}"#,
            assignments.join(" "),
            quote(command)
        ));
        secret_lines.push(format!("env -- {}", assignments.join(" ")));
    }
    ServiceScript { command: lines.join("\n"), secret_lines }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]
        #[test]
        fn a_shell_passes_on_each_value_and_runs_none(value in r#"([a '"\\\n$;é!*]|\$\(exit\)|`exit`){0,9}"#, name in "A|my-key|UID") {
            let declared = Declared { env: vec![(name.clone(), value.clone())], ..Declared::default() };
            let script = script_for_another_shell(&declared, &format!("printenv {name} # a comment"));
            let printed = std::process::Command::new("bash").args(["-c", &script.command]).output().unwrap();
            prop_assert_eq!(String::from_utf8(printed.stdout).unwrap(), value + "\n");
        }
    }
}
