//! How to learn what a line's pipes hide, without changing what it does: exit codes, and the lines that a `tail` drops.
//!
//! This is the only place that changes a command's text. `shells.rs` and `stages.rs` say where it may.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Recognised;
use super::classify::Writer;
use super::shells::{Dialect, Shell};
use super::stages::{Line, Stage};
use crate::output::one_line;

/// A note names a command by so much of it.
const NAMED_BYTES: usize = 60;
const BRACES: (&str, &str) = (" { ", "; } ");
const PARENTHESES: (&str, &str) = (" ( ", " ) ");
/// The readers that may close a pipe before its writer has ended.
const QUITTERS: [&str; 8] = ["head", "timeout", "read", "grep", "egrep", "rg", "sed", "awk"];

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

/// A command as its host would start it.
pub struct Invocation<'a> {
    /// A shell, `-c`, and a script that ends with `line`.
    pub argv: &'a [String],
    pub line: &'a str,
    pub cwd: &'a Path,
    pub env: &'a [(String, String)],
    pub has_terminal: bool,
    /// It is a project's service, whose author may have said with `||` that a failure is to hold nothing back.
    pub is_declared: bool,
}

/// `None` if the line is to run as it was written.
pub fn plan_taps(invocation: &Invocation, found: &Recognised, temp_dir: &Path) -> Option<TapPlan> {
    let [program, flag, script] = invocation.argv else { return None };
    if flag != "-c" || (found.tails.is_empty() && found.stages.is_empty()) {
        return None;
    }
    let prefix = script.strip_suffix(invocation.line)?;
    let shell = Shell::of(program, invocation.env)?;
    let line = Line::of(invocation.line, script, shell.dialect)?;
    let new_path = |kind| temp_dir.join(format!("bg-handoff-{:016x}.{kind}", fastrand::u64(..)));
    let mut plan = TapPlan { script: script.clone(), fifos: Vec::new(), codes: new_path("codes") };

    let mut insertions = Vec::new();
    let may_tap = !invocation.has_terminal && !line.defines_function("tail");
    for tail in if may_tap { &found.tails[..] } else { &[] } {
        let fifo = new_path("fifo");
        let (before, after) = around_tail(&fifo, shell.dialect)?;
        insertions.extend([(tail.at.start, before), (tail.at.end, after)]);
        plan.fifos.push((fifo, tail.lines));
    }
    for (&(start, end), &writer) in &found.stages {
        let Some(stage) = line.safe_stage(start..end) else { continue };
        if invocation.is_declared && line.gets_over_failure_of(&stage) {
            continue;
        }
        let report = report_of(&invocation.line[stage.at.clone()], &stage, writer, &plan.codes)?;
        insertions.extend(around_stage(&stage, shell.dialect, &report)?);
    }
    insertions.sort_by_key(|&(at, _)| at);
    for (at, text) in insertions.iter().rev() {
        plan.script.insert_str(prefix.len() + at, text);
    }

    let directories = [&[invocation.cwd.to_owned()], &found.directories[..]].concat();
    let is_safe = !insertions.is_empty()
        && shell.stays_plain(script, &directories)
        && shell.parses(script, invocation.cwd)
        && shell.parses(&plan.script, invocation.cwd);
    is_safe.then_some(plan)
}

/// Added text has no newline, so that the shell's messages keep their line numbers.
fn quote(text: &str) -> Option<String> {
    shlex::try_quote(text).ok().filter(|quoted| !quoted.contains('\n')).map(String::from)
}

/// The two are still one stage, with tail's exit code. If `tee` fails or is missing, `cat` passes on what is left.
fn around_tail(fifo: &Path, dialect: Dialect) -> Option<(String, String)> {
    let fifo = quote(fifo.to_str()?)?;
    // Zsh ignores `set -e` after a pipeline that ends in braces.
    let (open, close) = if dialect == Dialect::Zsh { PARENTHESES } else { BRACES };
    Some((format!("{open}{{ command -p tee {fifo} 2>/dev/null || command -p cat; }} | "), close.into()))
}

/// A long command is named from its program on, since the cut would otherwise take that out.
fn without_paths_before(command: &str) -> &str {
    static LEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?-u)(\w+=[\w/.:-]* +)*([\w/.-]*/)?").expect("the pattern is tested"));
    match LEAD.find(command) {
        Some(lead) if command.len() > NAMED_BYTES => &command[lead.end()..],
        _ => command,
    }
}

/// A command that adds the stage's line to the file of codes. It takes the exit code from `$1`, and never fails.
fn report_of(text: &str, stage: &Stage, writer: Writer, codes: &Path) -> Option<String> {
    let command = text.trim_end().trim_end_matches('\\').trim_end().trim_end_matches("2>&1");
    let command = command.trim_end().trim_end_matches('\\').trim();
    let command = without_paths_before(command);
    let may_be_cut = matches!(writer, Writer::MayBeCut | Writer::CutServer);
    let mut fields = serde_json::json!({ "command": one_line(command, NAMED_BYTES), "may_be_cut": may_be_cut });
    if writer == Writer::CutServer {
        let quitter = QUITTERS.iter().find(|quitter| stage.readers.iter().any(|reader| reader.program == **quitter))?;
        fields["ended_by"] = (*quitter).into();
    }
    let fields = quote(fields.to_string().trim_end_matches('}'))?;
    let codes = quote(codes.to_str()?)?;
    let exception =
        if writer == Writer::MayFeed { format!(r#"[ "$1" = {} ] || "#, 128 + libc::SIGPIPE) } else { String::new() };
    Some(format!(r#"{exception}printf '%s,"code":%d}}\n' {fields} "$1" 2>/dev/null >>{codes} || :"#))
}

/// What to insert where, for a subshell that runs the stage, reports its exit code and exits with it.
fn around_stage(stage: &Stage, dialect: Dialect, report: &str) -> Option<Vec<(usize, String)>> {
    if dialect != Dialect::Bash {
        // A trap keeps the exit code, also under `set -e`.
        let trap = quote(&format!(r#"set -- "$?"; {report}"#))?;
        return Some(vec![(stage.at.start, format!(" ( trap {trap} EXIT; ( ")), (stage.at.end, " ) ) ".into())]);
    }
    // Each stage is a subshell anyway. Parentheses change the line numbers of bash's later messages, so they stay as they were.
    let (open, close) = if stage.is_in_parentheses { PARENTHESES } else { BRACES };
    // Outside a pipeline, bash would name a signal and change `SHLVL`. So the stage stays in one, and prints past it.
    Some(vec![
        (stage.at.start, format!("{open}{{ ")),
        (stage.command_end, " >&9 9>&- ".into()),
        (stage.at.end, format!(r#" | :; }} 9>&1; set -- "${{PIPESTATUS[0]}}"; {report}; exit "$1"{close}"#)),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::route::recognise;

    fn plan(shell: &str, line: &str, temp_dir: &Path) -> TapPlan {
        let found = recognise(line, temp_dir, &Config::default());
        let env = [("PATH".to_owned(), std::env::var("PATH").unwrap())];
        let argv = [shell, "-c", line].map(String::from);
        let invocation =
            Invocation { argv: &argv, line, cwd: Path::new("/"), env: &env, has_terminal: false, is_declared: false };
        plan_taps(&invocation, &found, temp_dir).unwrap_or_default()
    }

    fn tapped(line: &str) -> Vec<usize> {
        plan("bash", line, Path::new("/nowhere")).fifos.iter().map(|(_, lines)| *lines).collect()
    }

    #[test]
    fn a_piped_command_reports_its_exit_code_and_the_line_does_the_same() {
        let rows = [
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
            ("make 'exit 2' | cat & wait", ""),
            ("make 'exit 2' | cat; type cat", ""),
            ("! make false | cat", ""),
            ("echo `make 'echo a' | cat` \"$(make 'echo b' | cat)\"", ""),
            ("yes | make true 2>&1 | cat", "0"),
            ("grep x /dev/null | wc -l; yes | head -1; until sh -c false | cat; do :; done", ""),
            ("make 'echo a >&2; exit 3' |& tr a b; echo ${PIPESTATUS[*]}", "3"),
            ("set -o pipefail; make 'exit 2' | cat", ""),
            ("make 'echo a >&2' 2>/dev/null |& cat; make true >/dev/null | cat; make true | sh", ""),
            ("cat <<E && make 'exit 2' | cat\na\nE", "2"),
            ("TIMEFORMAT=; time { make false; } | cat; ! for n in 1; do make false; done | cat", ""),
            ("TIMEFORMAT=timed; function time { echo program; }; true | time make true | cat", ""),
            ("TIMEFORMAT=timed; time make 'exit 2' | cat", "2"),
        ];
        for (line, expected) in rows {
            let dir = tempfile::Builder::new().prefix("it's a $dir").tempdir().unwrap();
            let run = |script: &str| {
                let script = format!("make() {{ exec sh -c \"$1\"; }}; {script}");
                std::process::Command::new("bash").args(["-c", &script]).current_dir(&dir).output().unwrap()
            };
            let plan = plan("bash", line, dir.path());
            assert!(plan.script.is_empty() || run(&plan.script) == run(line), "{}", plan.script);
            let codes = std::fs::read_to_string(plan.codes).unwrap_or_default();
            let code = |line| serde_json::from_str::<crate::job::Piped>(line).unwrap().code.to_string();
            assert_eq!(codes.lines().map(code).collect::<Vec<_>>().join(","), expected, "{line}");
        }
    }

    #[test]
    fn a_server_that_a_reader_may_end_is_reported_with_that_reader() {
        let reader = |line| plan("bash", line, Path::new("/nowhere")).script.contains(r#""ended_by":"head""#);
        assert!(["npm run dev 2>&1 | head -8", "vite | grep a | head"].into_iter().all(reader));
        assert!(!["tail -f log | head", "timeout 5 vite | head", "make | head", "vite | cat"].into_iter().any(reader));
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
            ("set -e\n(cd web && npm test) |\n tail # end", &[10]),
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
            "make | tail -5; echo ${a",
            "set -o pipefail; make | tail -5",
        ] {
            assert_eq!(tapped(line), [0; 0], "{line}");
        }
    }

    #[test]
    fn a_long_command_is_named_from_its_program_on() {
        let folder = "/opt/tools".repeat(5);
        assert_eq!(without_paths_before(&format!("HOME={folder} {folder}/cargo test a/b")), "cargo test a/b");
        assert_eq!(without_paths_before("A=1 ./check"), "A=1 ./check");
    }
}
