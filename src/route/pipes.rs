//! How to learn what a line's pipes hide, without changing what it does: exit codes, and the lines that a `tail` drops.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Recognised, parse::follows_pipe};

/// A trap, a redirected shell, a trace, a `tail` of its own, or a use of descriptor 9.
static SHOWS_EDITS: LazyLock<Regex> = LazyLock::new(|| {
    let statement = r"(trap|exec|alias)($|[\s;&|])|set\s([^;&|\n]*\s)?(-[a-zA-Z]*[xv]|xtrace|verbose)";
    Regex::new(&format!(r"(^|[\n;&|{{])\s*({statement})|tail *\( *\)| 9[<>]")).expect("the pattern is tested")
});

#[derive(Default, Serialize, Deserialize)]
pub struct TapPlan {
    /// Takes the script's place, if the files can be made.
    pub script: String,
    /// Each FIFO, and how many lines its `tail` prints.
    pub fifos: Vec<(PathBuf, usize)>,
    /// Each piped command adds a line to this file as it ends: a `Piped`, as JSON.
    pub codes: PathBuf,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tail {
    /// Where it stands in the line.
    pub at: Range<usize>,
    pub lines: usize,
}

impl Tail {
    /// Only a `tail` that prints the last lines of its input, straight to the line's output.
    pub(super) fn of(line: &str, at: Range<usize>, words: &[String]) -> Option<Self> {
        let count = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["tail"] => "10",
            ["tail", "-n" | "--lines", count] => count.strip_prefix('-').unwrap_or(count),
            ["tail", flag] => ["--lines=", "-n", "-"].iter().find_map(|prefix| flag.strip_prefix(prefix))?,
            _ => return None,
        };
        let rest = line[at.end..].trim_start_matches([' ', '\t']);
        let is_last_stage = rest.is_empty() || [";", "\n", "&&", "||", "#"].iter().any(|end| rest.starts_with(end));
        let is_plain = line[at.clone()].starts_with("tail") && !line[at.clone()].contains(['<', '>']);
        let lines = count.parse().ok().filter(|&lines| lines > 0 && !count.starts_with('+'))?;
        (is_last_stage && is_plain).then_some(Self { at, lines })
    }
}

/// The last of `argv` is a script that ends with `line`.
pub fn plan_taps(argv: &[String], line: &str, found: &Recognised, temp_dir: &Path, tty: bool) -> Option<TapPlan> {
    let (shell, script) = (argv.first()?.rsplit('/').next()?, argv.last()?);
    let prefix = script.strip_suffix(line).filter(|_| ["bash", "sh", "dash", "zsh"].contains(&shell))?;
    let path = |kind| temp_dir.join(format!("bg-handoff-{:016x}.{kind}", fastrand::u64(..)));
    let quote = |text: &str| shlex::try_quote(text).ok().map(String::from);
    let (mut plan, mut edits) = (TapPlan { script: script.clone(), fifos: vec![], codes: path("codes") }, vec![]);
    // The group is still one stage, with tail's exit code. If `tee` fails or is missing, `cat` passes on what is left.
    for tail in found.tails.iter().filter(|_| !tty) {
        let fifo = path("fifo");
        let tee = format!("{{ {{ command -p tee {} 2>/dev/null || command -p cat; }} | ", quote(fifo.to_str()?)?);
        edits.extend([(tail.at.start, tee), (tail.at.end, "; }".into())]);
        plan.fifos.push((fifo, tail.lines));
    }
    for (&(start, end), may_be_cut) in &found.stages {
        let Some(text) = wrappable(line, start..end, shell) else { continue };
        let command = serde_json::json!(crate::output::one_line(text.trim_end().trim_end_matches("2>&1").trim(), 60));
        let json = quote(&format!(r#"{{"command":{command},"may_be_cut":{may_be_cut},"code":"#))?;
        let report =
            quote(&format!(r"printf '%s%d}}\n' {json} $? 2>/dev/null >>{} || :", quote(plan.codes.to_str()?)?))?;
        // A trap keeps the exit code, also under `set -e`. Bash would name a signal, which in a pipeline it does not.
        let open = format!(" ( trap {report} EXIT; exec 9>&2; [ -z \"${{BASH-}}\" ] || exec 2>/dev/null; ( ");
        edits.extend([(end - text.len(), open), (end, " ) 2>&9 9>&- ) ".into())]);
    }
    edits.sort_by_key(|&(at, _)| at);
    edits.iter().rev().for_each(|(at, text)| plan.script.insert_str(prefix.len() + at, text));
    (!edits.is_empty() && !SHOWS_EDITS.is_match(script)).then_some(plan)
}

/// The part of a stage that does the same in a subshell. `time` is a keyword only where it begins a pipeline in bash.
fn wrappable<'a>(line: &'a str, at: Range<usize>, shell: &str) -> Option<&'a str> {
    let (whole, has_keyword) = (line.get(at.clone())?, shell == "bash" && !follows_pipe(line, at.start));
    let text = whole.strip_prefix("time ").filter(|_| has_keyword).unwrap_or(whole).trim_start();
    let reads_status = ["$?", "$_", "PIPESTATUS"].iter().any(|word| text.contains(word));
    (!reads_status && !text.starts_with('-') && !text.starts_with("time ")).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::route::recognise;

    fn plan(shell: &str, line: &str, temp_dir: &Path) -> TapPlan {
        let found = recognise(line, temp_dir, &Config::default());
        plan_taps(&[shell.into(), line.into()], line, &found, temp_dir, false).unwrap_or_default()
    }

    fn tapped(line: &str) -> Vec<usize> {
        plan("bash", line, Path::new("/nowhere")).fifos.iter().map(|(_, lines)| *lines).collect()
    }

    #[test]
    fn a_piped_command_reports_its_exit_code_and_the_line_does_the_same() {
        let both = [
            ("make 'echo a; echo b >&2; exit 3' | sort", "3"),
            ("cd . && make false 2>&1 | cat && make true 2>&1 | grep x", "1,0"),
            ("true; A=1 make 'echo $A; exit 2' 2>&1 \\\n | cat | cat >/dev/null", "2"),
            ("set -eu; make 'exit 4' | cat; echo on", "4"),
            ("set -e; (make false; make 'echo no') | cat", "1"),
            ("(cd . && make 'exit 5' | cat) | cat", "5"),
            ("for n in 6 0; do make \"exit $n\"|cat; done", "6,0"),
            ("echo é | make 'cat; exit 7' | cat", "7"),
            ("make yes | head -1", "141"),
            ("make 'kill -KILL $$' | cat", "137"),
            ("make sh 2>&1 <<E | cat\necho a; exit 8\nE", "8"),
            ("./missing/make | cat", "127"),
            (r#"make 'exit 9' "%s \\ \" é" '\n' | cat"#, "9"),
            ("(make 'echo a >&9' | cat) 9>&1", ""),
            ("false; make \"echo $?\" | cat", ""),
            ("sleep 0.2 & jobs -p | wc -l", ""),
            ("! make false | cat", ""),
            ("echo `make 'echo a' | cat` \"$(make 'echo b' | cat)\"", ""),
            ("grep x /dev/null | wc -l; yes | head -1; until sh -c false | cat; do :; done", ""),
        ];
        let bash = [
            ("make 'echo a >&2; exit 3' |& tr a b; echo ${PIPESTATUS[*]}", "3"),
            ("set -o pipefail; make 'exit 2' | cat", "2"),
            ("cat <<E && make 'exit 2' | cat\na\nE", "2"),
            ("TIMEFORMAT=; time { make false; } | cat; ! for n in 1; do make false; done | cat", ""),
            ("TIMEFORMAT=timed; function time { echo program; }; true | time make true | cat", ""),
            ("TIMEFORMAT=timed; time make 'exit 2' | cat", "2"),
        ];
        for (shell, rows) in [("sh", &both[..]), ("bash", &both), ("bash", &bash)] {
            for (line, expected) in rows {
                let dir = tempfile::Builder::new().prefix("it's a $dir").tempdir().unwrap();
                let run = |script: &str| {
                    let script = format!("make() {{ exec sh -c \"$1\"; }}; {script}");
                    std::process::Command::new(shell).args(["-c", &script]).current_dir(&dir).output().unwrap()
                };
                let plan = plan(shell, line, dir.path());
                assert!(plan.script.is_empty() || run(&plan.script) == run(line), "{shell}: {}", plan.script);
                let codes = std::fs::read_to_string(plan.codes).unwrap_or_default();
                let code = |line| serde_json::from_str::<crate::job::Piped>(line).unwrap().code.to_string();
                assert_eq!(codes.lines().map(code).collect::<Vec<_>>().join(","), *expected, "{shell}: {line}");
            }
        }
    }

    #[test]
    fn an_unknown_command_is_left_alone() {
        assert_eq!(plan("bash", "./check | tail -5", Path::new("/nowhere")).script, "");
    }

    #[test]
    fn a_final_tail_behind_a_known_command_is_tapped() {
        for (line, expected) in [
            ("npm test 2>&1 | tail -60", &[60][..]),
            ("cd é && cargo test 2>&1 | grep -v ok | tail -n 5; echo ${PIPESTATUS[0]}", &[5]),
            ("make 2>&1 | tail -3 && pytest -x 2>&1 |& tail --lines=20", &[3, 20]),
            ("set -eo pipefail\n(cd web && npm test) |\n tail # end", &[10]),
            ("cat >a.py <<E\ndef f(): make | tail\nE\npytest -k 'f()' | tail -7", &[7]),
            ("git log | tail -3; make | tail -n4", &[4]),
        ] {
            assert_eq!(tapped(line), expected, "{line}");
        }
    }

    #[test]
    fn any_other_line_is_left_alone() {
        for line in [
            "make; cat log | tail -5",
            "make || tail -5",
            "make | tail -5 | wc -l",
            "make | tail -5 > out",
            "make | tail -n +5",
            "make | tail -f",
            "make | tail -5 log",
            "make | tail -$N",
            "make | tail -5 &",
            "make | tail -5 && echo done & wait",
            "x=$(make | tail -5)",
            "for i in 1 2; do make | tail -5; done",
            "{ make | tail -5; } > out",
            "(make | tail -5; ) | cat",
            "bash -c 'make | tail -5'",
            "set -ex; make | tail -5",
            "cd x\n set -e -o xtrace && make | tail -5",
            "trap 'echo a' ERR; make | tail -5",
            "exec >log; make | tail -5",
            "tail() { cat; }; make | tail -5",
            "make | tail -5; fi",
        ] {
            assert_eq!(tapped(line), [0; 0], "{line}");
        }
    }
}
