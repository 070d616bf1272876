//! What a line or a script says of the processes that it leaves running.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::table::program_names;
use crate::sys::SHELLS;

const MAX_SCRIPT_BYTES: u64 = 64 << 10;
/// An option's value may stand before a shell's script, as in `bash -o pipefail start.sh`.
const MAX_OPERANDS: usize = 3;

/// Whether it has a command behind `&`. It goes by the text, since a line may be in any shell's syntax, or a part of a statement.
pub fn may_go_on_in_background(command: &str) -> bool {
    // The other uses of the sign are found too, so that none is taken for that one.
    static USES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\\.|'[^'\n]*'|"(?:\\.|[^"\\])*"|&&|[<>|]&|&>|&"#).expect("the pattern is tested")
    });
    USES.find_iter(command).any(|found| found.as_str() == "&")
}

/// Whether only a process substitution can go on after this text.
pub fn feeds_only_substitutions(text: &str) -> bool {
    if !text.contains(">(") {
        return false;
    }
    let statements: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    !may_go_on_in_background(&statements.join("\n"))
}

/// Node undoes what `nohup` has done to its signals, so only the script can tell that it is meant to stay.
pub fn runs_script_that_disowns(words: &[String], directory: &Path) -> bool {
    let Some((program, arguments)) = words.split_first() else { return false };
    let mut paths = Vec::new();
    let name = program_names(program)[0];
    if SHELLS.contains(&name) || ["source", "."].contains(&name) {
        paths.extend(arguments.iter().filter(|argument| !argument.starts_with('-')).take(MAX_OPERANDS));
    } else if program.contains('/') {
        paths.push(program);
    }
    let is_small = |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES);
    let script = paths.into_iter().map(|path| expanded(path, directory)).find(is_small);
    script.and_then(|script| std::fs::read_to_string(script).ok()).is_some_and(|text| disowns(&text))
}

fn expanded(path: &str, directory: &Path) -> PathBuf {
    match path.split_once('/') {
        Some(("~" | "$HOME" | "${HOME}", rest)) => Path::new(&std::env::var_os("HOME").unwrap_or_default()).join(rest),
        Some(("$PWD" | "${PWD}" | "$(pwd)", rest)) => directory.join(rest),
        _ => directory.join(path),
    }
}

fn disowns(script: &str) -> bool {
    // Quotes and comments are found too, so that no word in them is taken for a command.
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\\.|'[^'\n]*'|"[^"\n]*"|(?:^|\s)#.*|(?<word>(?-u:\b)(nohup\s|disown(?-u:\b))|[\s>]>\()"#)
            .expect("the pattern is tested")
    });
    let mut words = WORDS.captures_iter(script).filter_map(|found| found.name("word"));
    let feeds = feeds_only_substitutions(script);
    words.any(|word| feeds || !word.as_str().ends_with('('))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_command_of_a_script_disowns() {
        for script in ["cd a\nA='b c' nohup node . >log &", "vite & disown", "# Make & pack\nmake | tee >(xz >log.xz)"]
        {
            assert!(disowns(script), "{script}");
        }
        for script in ["# no nohup here", "cat nohup.out", r#"echo "try nohup vite""#, "exec > >(tee log); vite &"] {
            assert!(!disowns(script), "{script}");
        }
    }

    #[test]
    fn a_script_is_found_where_the_words_run_it() {
        let project = tempfile::tempdir().unwrap();
        std::fs::write(project.path().join("start"), "nohup node . &").unwrap();
        let runs = |line| runs_script_that_disowns(&shlex::split(line).unwrap(), project.path());
        let lines = ["./start", "bash -euo pipefail start", r#""$PWD/start" now"#, "cat start", "start"];
        assert_eq!(lines.map(runs), [true, true, true, false, false]);
    }
}
