//! The lines that the model has typed into a job. A redactor may go by the command, and in a shell each line is one.
//! A gate may know a line only together with those before it.

use std::cell::LazyCell;
use std::fs::OpenOptions;
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::prompt::{is_prompt_of_shell, prompt_in, text_of_line, without_prompt};
use crate::control::encode;
use crate::control::typed::whole_lines;
use crate::control::wire::TerminalState;
use crate::engine::protocol::hooks::in_directory;
use crate::log::Log;
use crate::output;
use crate::route::may_go_on_in_background;
use crate::store::Job;
use crate::sys::TERMINAL_ROWS;

/// What one call has typed.
#[derive(Default, Serialize, Deserialize)]
pub struct Typed {
    /// The line of the log at which it was typed.
    line: u64,
    /// How many lines its echo takes.
    echoed_lines: u64,
    /// The process group that was reading.
    pub reader: Option<i32>,
    /// A fingerprint of the prompt without its numbers, if there was one.
    pub prompt: Option<String>,
    /// That was a shell's prompt for a new command.
    pub is_at_shell: bool,
    /// The lines that it has completed.
    command: String,
    /// The same as a shell reads them, for gates.
    #[serde(default)]
    pub whole_lines: String,
    /// Only the program knows another, as after Tab or an arrow.
    has_unknown_line: bool,
    /// Where its reader was, if not in the project's directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
}

/// What one call has typed, and the lines of the log that answer it.
pub struct Reply {
    pub command: String,
    /// Where it ran, if not in the project's directory.
    pub directory: Option<String>,
    pub lines: RangeInclusive<u64>,
    /// So many of them are its echo.
    pub echoed_lines: u64,
}

impl Typed {
    /// For keys that are about to be typed, and the lines that they complete. `None` if they end no line.
    pub fn now(
        job: &Job,
        terminal: &TerminalState,
        keys: &str,
        lines: &[Option<String>],
        directory: Option<&str>,
    ) -> Result<Option<Self>> {
        let echoed_lines = keys.matches(['\r', '\n']).count() as u64;
        if echoed_lines == 0 && lines.is_empty() {
            return Ok(None);
        }
        static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("the pattern is tested"));
        let log = job.log()?;
        let prompt = prompt_in(&log, terminal);
        let fingerprint = (!prompt.is_empty()).then(|| output::fingerprint(&NUMBER.replace_all(&prompt, "0")));
        // A question may end like a prompt, but has no line editor. Nor has dash. Its prompt is the one that the job began
        // with, or else one sign, perhaps behind the name of an environment.
        let is_first_prompt = || History::of(job).0.first().is_none_or(|first| first.prompt == fingerprint);
        let is_one_sign = prompt.rsplit(") ").next().is_some_and(|own| own.len() == 1);
        let may_be_question = !terminal.is_raw && !is_one_sign && !is_first_prompt();
        let is_project = |directory: &str| {
            std::fs::canonicalize(job.record.spec.project()).is_ok_and(|project| project == Path::new(directory))
        };
        Ok(Some(Self {
            line: log.end().newlines + 1,
            echoed_lines,
            reader: terminal.foreground,
            prompt: fingerprint,
            is_at_shell: is_prompt_of_shell(&prompt) && !may_be_question,
            command: lines.iter().flatten().cloned().collect::<Vec<_>>().join("\n"),
            whole_lines: whole_lines(lines.iter().flatten()),
            has_unknown_line: lines.contains(&None),
            directory: directory.filter(|directory| !is_project(directory)).map(String::from),
        }))
    }

    /// Call it before the keys are typed, so that no reader finds their reply first.
    pub fn store(&self, job: &Job) -> Result<()> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(job.folder.typed_path());
        file.and_then(|mut file| file.write_all(&encode(self)))
            .context("Nothing was typed, since the line could not be stored for other extensions' hooks")
    }
}

/// All that has been typed into one job, in order.
#[derive(Default)]
pub struct History(pub Vec<Typed>);

impl History {
    pub fn of(job: &Job) -> Self {
        let stored = std::fs::read_to_string(job.folder.typed_path()).unwrap_or_default();
        let mut all: Vec<Typed> = stored.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let log = LazyCell::new(|| job.log().unwrap_or_default());
        for typed in all.iter_mut().filter(|typed| typed.has_unknown_line) {
            let echo = typed.line..typed.line + typed.echoed_lines.max(1);
            let shown: Vec<String> = echo.map(|line| without_prompt(&text_of_line(&log, line))).collect();
            typed.command = format!("{}\n{}", shown.join("\n"), typed.command).trim().to_owned();
        }
        Self(all)
    }

    /// A reply lasts until its shell takes a new command, or the same prompt has come again after some output.
    ///
    /// So it is not ended by an answer to a question, by a line that is typed ahead, or by the rest of a statement.
    /// A command that goes on in the background may print at any time, so its reply never ends.
    fn lines_of_reply(&self, at: usize) -> RangeInclusive<u64> {
        let typed = &self.0[at];
        if may_go_on_in_background(&typed.command) {
            return typed.line..=u64::MAX;
        }
        let mut end_of_echo = typed.line + typed.echoed_lines;
        for (next_at, next) in self.0.iter().enumerate().skip(at + 1) {
            let is_same_reader = next.reader == typed.reader;
            let is_new_command = next.is_at_shell && (is_same_reader || next.reader == self.0[0].reader);
            let is_prompt_back = is_same_reader && typed.prompt.is_some() && next.prompt == typed.prompt;
            if next.line > typed.line && (is_new_command || (is_prompt_back && next.line > end_of_echo)) {
                return typed.line..=self.last_line_before(next_at);
            }
            end_of_echo += next.echoed_lines;
        }
        typed.line..=u64::MAX
    }

    /// Output that ends in no newline shares its line with the next prompt, which then differs from the earlier ones.
    fn last_line_before(&self, at: usize) -> u64 {
        let typed = &self.0[at];
        // The same output may come twice, so only a reader's first prompt is known to hold none.
        let is_alike = |earlier: &&Typed| earlier.reader == typed.reader && earlier.is_at_shell == typed.is_at_shell;
        let is_bare_prompt = self.0.iter().find(is_alike).is_some_and(|first| first.prompt == typed.prompt);
        typed.line - u64::from(is_bare_prompt)
    }

    fn reply(&self, at: usize) -> Option<Reply> {
        let Typed { command, directory, echoed_lines, .. } = &self.0[at];
        if command.is_empty() {
            return None;
        }
        Some(Reply {
            command: command.clone(),
            directory: directory.clone(),
            lines: self.lines_of_reply(at),
            echoed_lines: *echoed_lines,
        })
    }

    pub fn replies(&self) -> Vec<Reply> {
        (0..self.0.len()).filter_map(|at| self.reply(at)).collect()
    }

    /// The places of what was typed at a shell's prompt, each with the first line that is only its own.
    fn commands_of_shell(&self) -> impl DoubleEndedIterator<Item = (usize, u64)> {
        let is_command = |&at: &usize| self.0[at].is_at_shell && !self.0[at].command.is_empty();
        (0..self.0.len()).filter(is_command).map(|at| (at, self.last_line_before(at) + 1))
    }

    /// The lines around this one that a single command of a shell has printed. It is the whole log if no shell took any.
    pub fn part_around(&self, line: u64) -> RangeInclusive<u64> {
        let starts = || self.commands_of_shell().map(|(_, start)| start);
        let first = starts().rfind(|&start| start <= line).unwrap_or(1);
        first..=starts().find(|&start| start > line).map_or(u64::MAX, |start| start - 1)
    }

    /// The replies that may stand in these lines, one for each command and directory. The shell's newest comes first.
    pub fn replies_behind(&self, lines: &RangeInclusive<u64>) -> Vec<Reply> {
        let leading = self.commands_of_shell().rfind(|(_, start)| start <= lines.end()).map(|(at, _)| at);
        let mut replies: Vec<Reply> = Vec::new();
        for reply in leading.into_iter().chain((0..self.0.len()).rev()).filter_map(|at| self.reply(at)) {
            let overlaps = reply.lines.start() <= lines.end() && lines.start() <= reply.lines.end();
            let is_alike = |other: &Reply| other.command == reply.command && other.directory == reply.directory;
            if overlaps && !replies.iter().any(is_alike) {
                replies.push(reply);
            }
        }
        replies
    }

    /// Their commands. One that ran in another directory stands there again behind a `cd`.
    pub fn commands_behind(&self, lines: &RangeInclusive<u64>) -> Vec<String> {
        let mut commands = Vec::new();
        for Reply { command, directory, .. } in self.replies_behind(lines) {
            commands.push(command.clone());
            commands.extend(directory.map(|directory| in_directory(Some(&directory), &command)));
        }
        commands
    }
}

/// So many of the log's last lines, and all that may follow them.
pub fn last_lines(log: &Log, count: u64) -> RangeInclusive<u64> {
    log.lines().saturating_sub(count) + 1..=u64::MAX
}

/// The last lines that may have drawn the screen, and all that may follow them.
pub fn lines_of_screen(log: &Log) -> RangeInclusive<u64> {
    let first = *last_lines(log, TERMINAL_ROWS.into()).start();
    output::full_screen_from(log, first).unwrap_or(first)..=u64::MAX
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHELL: i32 = 10;
    const CHILD: i32 = 11;
    const OPEN: u64 = u64::MAX;

    /// Each entry is a place in the log, a reader, a prompt and what was typed there.
    fn history(entries: &[(u64, i32, &str, &str)]) -> History {
        let entry = |&(line, reader, prompt, text): &(u64, i32, &str, &str)| Typed {
            line,
            echoed_lines: text.split('\n').count() as u64,
            reader: Some(reader),
            prompt: (!prompt.is_empty()).then(|| prompt.to_owned()),
            is_at_shell: is_prompt_of_shell(prompt),
            command: text.to_owned(),
            ..Typed::default()
        };
        History(entries.iter().map(entry).collect())
    }

    fn ends(entries: &[(u64, i32, &str, &str)]) -> Vec<u64> {
        history(entries).replies().iter().map(|reply| *reply.lines.end()).collect()
    }

    #[test]
    fn a_reply_ends_at_the_next_command() {
        assert_eq!(ends(&[(1, SHELL, "$", "a"), (2, SHELL, "$", "b"), (5, SHELL, "$", "c")]), [1, 4, OPEN]);
        let python = [(1, SHELL, "$", "python"), (3, CHILD, ">>>", "a"), (5, CHILD, ">>>", "b"), (8, SHELL, "$", "c")];
        assert_eq!(ends(&python), [7, 4, 7, OPEN]);
    }

    #[test]
    fn the_reply_of_a_command_in_the_background_never_ends() {
        let end_of = |command| ends(&[(1, SHELL, "$", command), (3, SHELL, "$", "b")])[0];
        assert_eq!(["a &", "a&b", "(a &)", r#"a "$b" & c "d""#].map(end_of), [OPEN; 4]);
        assert_eq!(["a && b", "a 2>&1 |& b", "a &> b", "grep 'R & D' \"$a&b\""].map(end_of), [2; 4]);
    }

    #[test]
    fn a_reply_outlasts_an_answer_and_a_line_that_is_typed_ahead() {
        for (reader, prompt) in [(SHELL, "Name:"), (CHILD, "$"), (SHELL, ""), (CHILD, ""), (SHELL, "50%")] {
            let entries = [(1, SHELL, "$", "a"), (3, reader, prompt, "b"), (9, SHELL, "$", "c")];
            assert_eq!(ends(&entries), [8, 8, OPEN], "{prompt}");
        }
        let relayed = [(1, SHELL, "Connect?", "yes"), (2, SHELL, "$", "a"), (4, SHELL, "Show it?", "y")];
        assert_eq!(ends(&relayed)[1], OPEN);
    }

    #[test]
    fn a_reply_outlasts_the_rest_of_its_statement() {
        for (first, more) in [("sqlite>", "...>"), ("db=#", "db-#"), ("$", ">")] {
            let rest = [(3, SHELL, more, "c"), (4, SHELL, more, ""), (5, SHELL, more, ";"), (9, SHELL, first, "d")];
            let ends = ends(&[&[(1, SHELL, first, "a\nb")], &rest[..]].concat());
            assert!(ends[0] == 8 && ends[1] >= 8, "{first}: {ends:?}");
        }
    }

    #[test]
    fn a_line_that_output_shares_with_a_prompt_belongs_to_that_output() {
        let history = history(&[(1, SHELL, "$", "cat"), (3, SHELL, "KEY=a$", "echo"), (5, SHELL, "$", "pwd")]);
        assert_eq!([1, 3, 4, 5].map(|line| history.part_around(line)), [1..=3, 1..=3, 4..=4, 5..=OPEN]);
        assert_eq!(history.commands_behind(&(1..=3)), ["cat", "echo"]);
        assert_eq!(history.commands_behind(&(4..=4)), ["echo"]);
    }

    #[test]
    fn a_command_comes_before_the_answers_to_it() {
        let history = history(&[(1, SHELL, "$", "a"), (3, SHELL, "$", "b"), (4, CHILD, "Sure?", "y")]);
        assert_eq!(history.commands_behind(&history.part_around(OPEN)), ["b", "y"]);
    }
}
