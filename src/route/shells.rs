//! Whether a shell is one in which text can be added to a line with no effect on what the line does.
//!
//! Only what `tests/e2e/same-as-shell.test.ts` covers is allowed. In doubt, a line is left as it is.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use regex::Regex;

use crate::config::file::read_project_text;

/// How many files a script and its shell's start may read in all.
const MAX_SOURCED_FILES: usize = 8;
/// Where a command's first word may stand. Quotes are not followed, so this finds too many rather than too few.
const COMMAND_START: &str = concat!(
    r"(?m)(?:^|[;&|(){!]|\b(?:then|do|else|elif|if|while|until|builtin|command|time|noglob|nocorrect))[ \t]*",
    // Assignments, redirections, options and a quote may stand before the word.
    r#"(?:(?:\w+=|\d*[<>]+&?[ \t]*|-)(?:"[^"]*"|'[^']*'|[^\s;&|])*[ \t]+)*[\\"']?"#
);

/// A trap, a redirected shell, a trace or another option would show added text, or act on it. So would descriptor 9, `$_`,
/// and whatever reads the shell's arguments.
static CHANGES_SHELL: LazyLock<Regex> = LazyLock::new(|| {
    let builtins = "trap|exec|eval|shopt|setopt|unsetopt|emulate|enable|disable|zmodload|coproc|repeat|foreach|jobs|times|ulimit|hash|type";
    let options = r#"set["']?[ \t]([^;&|\n]*[ \t])?(-[a-zA-Z]*[mrvxT]|-?-?(?i:x_?trace|verbose|monitor|functrace|restricted)|\S*[$`])"#;
    let own_text = r"_EXECUTION_STRING|/cmdline\b|\b(ps|pgrep|pkill|pstree)\b";
    let statement = format!(r#"({builtins})($|[\s;&|)"'])|alias[ \t][^\n]*=|{options}"#);
    Regex::new(&format!(r"{COMMAND_START}({statement})|\b9[<>]|[<>]&9|\$\{{?_\b|{own_text}"))
        .expect("the pattern is tested")
});

/// Zsh quotes each stage that it times, and has functions that act as traps.
static SHOWS_TEXT_IN_ZSH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^|[\s;&|(){])time[\s(]|REPORTTIME|REPORTMEMORY|\bTRAP[A-Z]").expect("the pattern is tested")
});

static SOURCES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#"{COMMAND_START}(?:source|\.)["']?[ \t]+([^\s;&|)]+)"#)).expect("the pattern is tested")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Bash,
    Zsh,
    Dash,
}

pub struct Shell<'a> {
    pub dialect: Dialect,
    program: &'a str,
    env: &'a [(String, String)],
}

impl<'a> Shell<'a> {
    /// `None` for a shell that is not tested. `sh` counts only where it is a link to one that is.
    pub fn of(program: &'a str, env: &'a [(String, String)]) -> Option<Self> {
        let mut path = PathBuf::from(program);
        if path.ends_with("sh") {
            path = path.canonicalize().ok().filter(|target| !target.ends_with("zsh"))?;
        }
        let dialect = match path.file_name()?.to_str()? {
            "bash" => Dialect::Bash,
            "zsh" => Dialect::Zsh,
            "dash" => Dialect::Dash,
            _ => return None,
        };
        Some(Self { dialect, program, env })
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Whether the shell keeps its plain settings throughout the script. The files that it reads at its start, and those
    /// that the script sources from any of `directories`, are held to the same test.
    pub fn stays_plain(&self, script: &str, directories: &[PathBuf]) -> bool {
        if self.dialect == Dialect::Bash && ["SHELLOPTS", "BASHOPTS"].iter().any(|name| self.variable(name).is_some()) {
            return false;
        }
        let mut texts = vec![script.to_owned()];
        texts.extend(self.startup_file().map(|path| format!(". {path}")));
        let mut files_read = 0;
        while let Some(text) = texts.pop() {
            let shows_text = match self.dialect {
                // With `pipefail`, bash quotes a whole pipeline when a signal ends any stage of it.
                Dialect::Bash => text.contains("pipefail"),
                Dialect::Zsh => SHOWS_TEXT_IN_ZSH.is_match(&text),
                Dialect::Dash => false,
            };
            // Python's `activate` empties the table of commands, which shows nothing.
            let text = text.replace("hash -r", "true");
            let unquoted = text.replace("\\\n", "").replace(['\\', '"', '\''], "");
            if shows_text || CHANGES_SHELL.is_match(&text) || CHANGES_SHELL.is_match(&unquoted) {
                return false;
            }
            for sourced in SOURCES.captures_iter(&text) {
                files_read += 1;
                match self.read(&sourced[1], directories) {
                    Some(found) if files_read <= MAX_SOURCED_FILES => texts.extend(found),
                    _ => return false,
                }
            }
        }
        true
    }

    fn startup_file(&self) -> Option<String> {
        match self.dialect {
            Dialect::Bash => self.variable("BASH_ENV").filter(|path| !path.is_empty()).map(String::from),
            Dialect::Zsh => {
                let folder = self.variable("ZDOTDIR").or(self.variable("HOME"))?;
                Some(format!("{folder}/.zshenv")).filter(|path| Path::new(path).exists())
            }
            Dialect::Dash => None,
        }
    }

    /// The text of each file that the word may mean. `None` if there is none, or if only the shell could tell which.
    fn read(&self, word: &str, directories: &[PathBuf]) -> Option<Vec<String>> {
        let word = word.replace(['"', '\''], "");
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
        let path = match in_home {
            Some(rest) => Path::new(self.variable("HOME")?).join(rest),
            None => PathBuf::from(&word),
        };
        let mut places: Vec<PathBuf> = directories.iter().map(|directory| directory.join(&path)).collect();
        places.dedup();
        let texts: Vec<_> = places.iter().map(|place| read_project_text(place).ok()).collect::<Option<_>>()?;
        let texts: Vec<String> = texts.into_iter().flatten().collect();
        (!texts.is_empty()).then_some(texts)
    }

    /// Whether the shell itself reads the script with no error or warning, in which it would quote it. Nothing is run.
    pub fn parses(&self, script: &str, directory: &Path) -> bool {
        let mut command = Command::new(self.program);
        command.args(["-n", "-c", script]).current_dir(directory).stdin(Stdio::null());
        command.env_clear().envs(self.env.iter().map(|(name, value)| (name, value)));
        command.output().is_ok_and(|output| output.status.success() && output.stderr.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_plain_only_if_all_that_it_sources_is() {
        let dir = tempfile::tempdir().unwrap();
        let files = [
            ("plain", "export A=1\nhash -r 2> /dev/null"),
            ("outer", ". ~/plain"),
            ("traces", "if a; then set -x; fi"),
            ("loop", ". ./loop"),
        ];
        files.iter().for_each(|(name, text)| std::fs::write(dir.path().join(name), text).unwrap());
        let mut env = vec![("HOME".to_owned(), dir.path().display().to_string())];
        let is_plain = |script, env: &[_]| Shell::of("bash", env).unwrap().stays_plain(script, &[dir.path().into()]);
        for script in ["make", "set -eu; bundle exec rake", "source \"$HOME/outer\" && make", "git add . ; make"] {
            assert!(is_plain(script, &env), "{script}");
        }
        for script in
            [". ./traces", ". ./loop", ". ./missing", ". $X", "(trap : 0)", "set -eo pipefail", "a 9>b", "ps x"]
        {
            assert!(!is_plain(script, &env), "{script}");
        }
        env.push(("BASH_ENV".into(), "traces".into()));
        assert!(!is_plain("make", &env));
    }
}
