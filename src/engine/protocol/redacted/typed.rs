//! The lines that the model has typed into a job. A redactor may go by the command, and in a shell each line is one.

use std::fs::OpenOptions;
use std::io::Write;
use std::ops::RangeInclusive;
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::control::encode;
use crate::log::Chunk;
use crate::output;
use crate::store::Job;
use crate::sys::TERMINAL_ROWS;

/// A line counts as echoed if so many of its first characters are. A line editor may break or redraw the rest.
const ECHO_CHARACTERS: usize = 20;

#[derive(Serialize, Deserialize)]
struct Typed {
    /// The line of the log at which it was typed.
    line: u64,
    /// The process group that was reading.
    reader: Option<i32>,
    command: String,
}

/// A typed line, and the lines of the log that answer it.
pub struct Reply {
    pub command: String,
    pub lines: RangeInclusive<u64>,
}

/// Stores those lines that the log has echoed. Any other may be a password.
pub fn note(job: &Job, line: u64, reader: Option<i32>, lines: &[String]) -> Result<()> {
    let log = job.log()?;
    let raw_lines = log.unfiltered_from(line).filter_map(Chunk::try_as_line).take(TERMINAL_ROWS.into());
    let shown: Vec<String> = raw_lines.map(|raw| output::clean(&raw.head)).collect();
    for command in lines {
        // Of a line that continues another, only its own part is echoed here.
        let own_part = command.lines().last().unwrap_or_default().trim();
        let start: String = own_part.chars().take(ECHO_CHARACTERS).collect();
        if shown.iter().any(|text| text.contains(&start)) {
            let file = OpenOptions::new().append(true).create(true).mode(0o600).open(job.folder.typed_path());
            let entry = encode(&Typed { line, reader, command: command.clone() });
            file.and_then(|mut file| file.write_all(&entry))
                .context("The line was typed, but its reply is withheld")?;
        }
    }
    Ok(())
}

/// A reply lasts until the same program reads another line. So an answer to a command's question doesn't end it.
pub fn replies_in(job: &Job) -> Vec<Reply> {
    let stored = std::fs::read_to_string(job.folder.typed_path()).unwrap_or_default();
    let all: Vec<Typed> = stored.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let reply_to = |(at, typed): (usize, &Typed)| {
        let next = all[at..].iter().find(|next| next.reader == typed.reader && next.line > typed.line);
        Reply { command: typed.command.clone(), lines: typed.line..=next.map_or(u64::MAX, |next| next.line - 1) }
    };
    all.iter().enumerate().map(reply_to).collect()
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
