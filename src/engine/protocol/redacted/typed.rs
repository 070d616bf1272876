//! The lines that the model has typed into a job. A redactor may go by the command, and in a shell each line is one.

use std::fs::OpenOptions;
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::control::encode;
use crate::control::wire::TerminalState;
use crate::log::{Chunk, Log};
use crate::output;
use crate::store::Job;

#[derive(Serialize, Deserialize)]
struct Typed {
    /// The line of the log at which it was typed.
    line: u64,
    /// The process group that was reading.
    reader: Option<i32>,
    /// The last sign of the prompt, such as `$`. The rest of a prompt changes with the directory or the time.
    prompt_sign: Option<char>,
    /// `None` if only the program knows it, as after Tab or an arrow.
    command: Option<String>,
}

impl Typed {
    fn is_at_prompt_of(&self, other: &Self) -> bool {
        self.reader == other.reader && self.prompt_sign.is_some() && self.prompt_sign == other.prompt_sign
    }
}

/// A typed line, and the lines of the log that answer it.
pub struct Reply {
    pub command: String,
    pub lines: RangeInclusive<u64>,
}

/// Empty if the log has no such line yet.
fn text_of_line(log: &Log, number: u64) -> String {
    let raw = log.unfiltered_from(number).find_map(Chunk::try_as_line).filter(|raw| raw.number == number);
    raw.map(|raw| output::clean(&raw.head)).unwrap_or_default()
}

fn asks_for_a_secret(prompt: &str) -> bool {
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(?:pass(?:word|phrase|code)|token|secret|key|\bpin\b).*[:?›]\s*$")
            .expect("the pattern is tested")
    });
    REQUEST.is_match(prompt)
}

fn without_prompt(line: &str) -> String {
    static PROMPT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^.*?[$#>%❯] ").expect("the pattern is tested"));
    PROMPT.replace(line, "").trim().to_owned()
}

/// Stores these lines, but no password. It must be called before they are typed, so that no reader finds a reply first.
pub fn note(job: &Job, terminal: &TerminalState, lines: &[Option<String>]) -> Result<()> {
    let log = job.log()?;
    let line = log.end().newlines + 1;
    let shown = text_of_line(&log, line);
    let prompt = shown.trim_end().strip_suffix(terminal.line.text.trim_end()).unwrap_or(&shown);
    let prompt_sign = prompt.chars().rfind(|character| !character.is_whitespace() && !character.is_alphanumeric());
    let mut entries = Vec::new();
    for command in lines.iter().skip(asks_for_a_secret(prompt).into()).cloned() {
        entries.extend(encode(&Typed { line, reader: terminal.foreground, prompt_sign, command }));
    }
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(job.folder.typed_path());
    file.and_then(|mut file| file.write_all(&entries))
        .context("Nothing was typed, since the line could not be stored for the redactors")
}

/// A reply lasts until something has been printed and a line is typed at the same prompt, or at the job's first.
///
/// So it is not ended by an answer to a question, by a line that is typed ahead, or by the rest of a loop.
fn lines_of_reply(all: &[Typed], typed: &Typed) -> RangeInclusive<u64> {
    let from_its_line = &all[all.partition_point(|earlier| earlier.line < typed.line)..];
    let ends_reply = |&(echoed_lines, next): &(u64, &Typed)| {
        let follows_output = next.line > typed.line + echoed_lines;
        follows_output && (next.is_at_prompt_of(typed) || next.is_at_prompt_of(&all[0]))
    };
    let last = (0..).zip(from_its_line).find(ends_reply).map_or(u64::MAX, |(_, next)| next.line - 1);
    typed.line..=last
}

pub fn replies_in(job: &Job) -> Vec<Reply> {
    let stored = std::fs::read_to_string(job.folder.typed_path()).unwrap_or_default();
    let all: Vec<Typed> = stored.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let as_shown = |line| without_prompt(&text_of_line(&job.log().unwrap_or_default(), line));
    let reply_to = |typed: &Typed| Reply {
        command: typed.command.clone().unwrap_or_else(|| as_shown(typed.line)),
        lines: lines_of_reply(&all, typed),
    };
    all.iter().map(reply_to).collect()
}

/// The typed lines whose replies may stand in so many of the log's last lines, the newest first and each once.
pub fn commands_behind(job: &Job, last_lines: u64) -> Vec<String> {
    let replies = replies_in(job);
    if replies.is_empty() {
        return Vec::new();
    }
    let before = job.log().map_or(0, |log| log.lines().saturating_sub(last_lines));
    let mut commands = Vec::new();
    for reply in replies.into_iter().rev() {
        if *reply.lines.end() > before && !commands.contains(&reply.command) {
            commands.push(reply.command);
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHELL: i32 = 10;
    const CHILD: i32 = 11;

    /// The last line of each reply, for lines that are given by their place in the log, their reader and their prompt.
    fn ends(entries: &[(u64, i32, &str)]) -> Vec<Option<u64>> {
        let entry = |&(line, reader, prompt): &(u64, i32, &str)| Typed {
            line,
            reader: Some(reader),
            prompt_sign: prompt.chars().next(),
            command: None,
        };
        let all: Vec<Typed> = entries.iter().map(entry).collect();
        all.iter().map(|typed| Some(*lines_of_reply(&all, typed).end()).filter(|&end| end != u64::MAX)).collect()
    }

    #[test]
    fn a_reply_ends_at_the_next_command() {
        assert_eq!(ends(&[(1, SHELL, "$"), (5, SHELL, "$")]), [Some(4), None]);
        let python = [(1, SHELL, "$"), (3, CHILD, ">"), (5, CHILD, ">"), (8, SHELL, "$")];
        assert_eq!(ends(&python), [Some(7), Some(4), Some(7), None]);
    }

    #[test]
    fn a_reply_outlasts_an_answer_and_a_line_that_is_typed_ahead() {
        for between in [(3, SHELL, ":"), (3, CHILD, "$"), (3, SHELL, ""), (3, CHILD, "")] {
            assert_eq!(ends(&[(1, SHELL, "$"), between, (9, SHELL, "$")]), [Some(8), Some(8), None], "{between:?}");
        }
    }

    #[test]
    fn a_reply_outlasts_the_rest_of_its_command() {
        let statement = [(1, SHELL, ">"), (1, SHELL, ">"), (3, SHELL, ">"), (9, SHELL, ">")];
        assert_eq!(ends(&statement), [Some(8), Some(8), Some(8), None]);
    }

    #[test]
    fn prompts_are_told_from_requests_for_a_secret() {
        for request in ["Password: ", "[sudo] password for me: ", "API_KEY:", "? Paste your token › "] {
            assert!(asks_for_a_secret(request), "{request}");
        }
        for prompt in ["me@host:~/keys$ ", ">>> ", "Name: ", ""] {
            assert!(!asks_for_a_secret(prompt), "{prompt}");
        }
        assert_eq!(without_prompt("me@host:~$ printenv > out "), "printenv > out");
    }
}
