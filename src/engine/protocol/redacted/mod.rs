//! The one way from a job to the model.
//!
//! Results, notices and frames of the bus hold only [`Redacted`] text, and only this folder can make that from a `String`.
//! Elsewhere it comes from a literal, a number, [`text!`], or a [`Call`], which first asks other extensions' redactors.

mod facts;
mod log;
pub mod prompt;
mod redactors;
mod text;
pub mod typed;

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Call;
use super::hooks::OutputOf;
use crate::job::{ANSWER_FILE, JobSpec};
use crate::log::Log;
use crate::output::{self, Failure, Redaction, ScreenRow, StandIn, redact_lines};
use crate::store::Job;
pub use facts::*;
pub use log::{RedactedExcerpt, RedactedLog};
use redactors::Source;
pub use redactors::exit_code_for_hooks;
pub(crate) use text::text;
pub use text::{Part, Redacted, count_gaps};
use typed::History;

/// A command, a name or an error is put to the redactors as the output of this, which could show it too.
const LISTING: &str = "ps";

/// How the text of a call gets past the redactors.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Passage {
    /// It is for the person, who sees all.
    ForPerson,
    /// There is no redactor.
    Free,
    /// They are asked as it is read.
    Asked {
        /// Others may see only the request that holds it. They know no secret of which a part is missing.
        has_unasked: bool,
        /// The text becomes a tool's result, and no notice.
        is_for_result: bool,
    },
    /// They can't be asked, but the host gives them the tool's result that this text becomes.
    InResult,
    /// The same for a list of jobs. A redactor may go by the one command of a result, so this has no output.
    InList,
    /// There may be some, and nothing can put this text to them. So it has no output and no command.
    #[default]
    Closed,
}

impl Passage {
    fn is_asked(self) -> bool {
        matches!(self, Self::Asked { .. })
    }

    /// A redactor that can't be asked may know a secret only by the lines around it. So it gets the lines that the
    /// model has asked for, or else all that the host would show.
    fn may_pick_lines(self) -> bool {
        self != Self::InResult
    }

    /// Some redactors may get only the text that is shown.
    fn has_unasked(self) -> bool {
        matches!(self, Self::InResult | Self::Asked { has_unasked: true, .. })
    }

    /// Takes lines that each stand behind their number. A redactor that gets only this text would miss a secret that it
    /// knows by the line before, so beside one the numbers stand apart.
    fn lay_out(self, numbered: String, noun: &str) -> String {
        if !self.has_unasked() {
            return numbered;
        }
        output::with_numbers_apart(&numbered, noun, if self.indents_output() { "  " } else { "" })
    }

    /// Without its numbers, output could otherwise pass for a notice's own words.
    fn indents_output(self) -> bool {
        matches!(self, Self::Asked { has_unasked: true, is_for_result: false })
    }
}

/// The name of one of the model's tools, as the extension has given it.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(type = "string"))]
pub struct ToolName(String);

impl Part for ToolName {
    fn text(&self) -> Redacted {
        Redacted::vouched(&self.0)
    }
}

impl Call {
    /// Whether the hooks drop lines of this failed job from a success, so that earlier reads may lack what it now shows.
    /// Ask it before the job's lines are read, so that an error still comes last.
    pub fn may_show_more_now(&self, job: &Job) -> bool {
        let has_plain_log = !job.record.spec.tty && !self.gets_only_result(job);
        if !self.asks_redactors() || !has_plain_log || exit_code_for_hooks(job) == 0 {
            return false;
        }
        let log = job.log().unwrap_or_default();
        self.guard(log, Source::of(job), None, &History::default(), 1).hooks_drop_lines()
    }

    /// No line of such a job is ever put to the hooks, and one of them may remember how its command has ended.
    pub fn pass_ending_without_output(&self, job: &Job) {
        if let Some(failure) = self.failure_of(job) {
            failure.pass_without_output();
        }
    }

    pub fn asks_redactors(&self) -> bool {
        self.passage.is_asked()
    }

    pub fn may_pick_lines(&self) -> bool {
        self.passage.may_pick_lines()
    }

    pub fn indents_output(&self) -> bool {
        self.passage.indents_output()
    }

    pub fn may_have_redactors(&self) -> bool {
        !matches!(self.passage, Passage::ForPerson | Passage::Free)
    }

    /// What the redactors leave of this output of that command, without what they only add.
    fn redact_as(&self, command: &str, origin: Option<OutputOf>, text: &str) -> Redacted {
        if !self.asks_redactors() || text.is_empty() {
            return Redacted::vouched(text);
        }
        let lines: Vec<String> = text.split('\n').map(String::from).collect();
        let left: Vec<String> =
            redact_lines(&lines, &self.redactor(command, origin, 0)).into_iter().flatten().collect();
        Redacted::vouched(left.join("\n"))
    }

    /// For a name, a pattern, a directory or an error.
    pub fn redact(&self, text: &str) -> Redacted {
        self.redact_as(LISTING, None, text)
    }

    /// A gate may have put a secret into a command. `None` if no command can be shown.
    pub fn redact_command(&self, command: &str) -> Option<Redacted> {
        (self.passage != Passage::Closed).then(|| self.redact(command))
    }

    /// A model is shown a job's command as it has written it, since no host tells it what a gate has made of that.
    pub fn command_of(&self, spec: &JobSpec) -> Option<Redacted> {
        match &spec.written {
            Some(written) if self.passage != Passage::ForPerson => self.redact_command(written),
            _ => self.redact_command(&spec.command),
        }
    }

    /// The same in one line of about `max` bytes. A redactor that can't be asked gets only the start of a longer one, since a
    /// cut in the middle could part a secret from its label.
    pub fn short_command_of(&self, spec: &JobSpec, max: usize) -> Option<Redacted> {
        let line = self.command_of(spec)?.one_line(max);
        match line.split_once(" …[") {
            Some((start, _)) if self.passage.has_unasked() => {
                let (whole_words, _) = start.rsplit_once(' ').unwrap_or_default();
                Some(Redacted::vouched(format!("{} …", whole_words.trim_end())))
            }
            _ => Some(line),
        }
    }

    /// An error's words may quote a command, a file or a process.
    pub fn redact_error(&self, error: &anyhow::Error) -> Redacted {
        if let Some(own) = error.downcast_ref::<Redacted>().filter(|_| error.chain().count() == 1) {
            return own.clone();
        }
        let left = self.redact(&format!("{error:#}"));
        if left.is_empty() { "It failed, and the reason could not be put to the redactors.".into() } else { left }
    }

    /// Whether the caller gets the result of the extension that has run the job, in place of its log.
    pub fn gets_only_result(&self, job: &Job) -> bool {
        self.passage != Passage::ForPerson && job.record.spec.withholds_output()
    }

    /// A job's output, which the redactors see as the result of its command. Work on it ends when the call is cancelled.
    pub fn log_of(&self, job: &Job) -> Result<RedactedLog> {
        self.log_around(job, u64::MAX)
    }

    /// The same. Where the redactors get one command with a result, only what that has printed around `line` is left.
    pub fn log_around(&self, job: &Job, line: u64) -> Result<RedactedLog> {
        let log = if self.gets_only_result(job) { job.result()? } else { job.log()? };
        let history =
            if self.may_have_redactors() && job.record.spec.tty { History::of(job) } else { History::default() };
        let spec = &job.record.spec;
        let mut log = self.guard(log, Source::of(job), self.failure_of(job), &history, line);
        if self.leaves_out_output_of(job) {
            log.close();
        }
        if self.is_outside_shell(job) {
            log.hide_all_lines();
        }
        log.is_one_result = !spec.tty && (!spec.endless || job.ending.is_some());
        Ok(log)
    }

    /// The same, where a log that has been removed is as good as an empty one.
    pub fn log_of_or_empty(&self, job: &Job) -> RedactedLog {
        // The monitor still has lines of such a log, and nothing can put those to the redactors.
        let passage = if self.asks_redactors() { Passage::Closed } else { self.passage };
        self.log_of(job).unwrap_or_else(|_| RedactedLog::new(Log::default(), passage, None))
    }

    /// The same for a command that is no job, with the path as text.
    pub fn log_at(&self, path: &Path, command: &str) -> Result<(RedactedLog, Redacted)> {
        let log = self.guard(
            Log::open(path)?,
            Source { job: None, command, written: None, directory: None },
            None,
            &History::default(),
            1,
        );
        Ok((log, Redacted::vouched(path.display().to_string())))
    }

    fn guard(
        &self,
        mut log: Log,
        source: Source,
        failure: Option<Failure>,
        history: &History,
        line: u64,
    ) -> RedactedLog {
        let mut part = None;
        log.abandoned = self.cancelled.clone();
        match self.passage {
            Passage::Asked { has_unasked, .. } => {
                let mut redaction = Redaction::new(self.redactor_for(&source, 0));
                redaction.has_unasked = has_unasked;
                if let Some(failure) = failure {
                    redaction.add_failure(failure);
                }
                for reply in history.replies() {
                    let redact = self.redactor_for(&source.with_reply(&reply), 0);
                    redaction.add_reply(reply.lines, reply.echoed_lines, redact);
                }
                log.filter = Some(Box::new(redaction));
            }
            Passage::InResult => {
                let shown = history.part_around(line);
                log.filter = Some(Box::new(StandIn::showing(shown.clone(), source.inserted_values())));
                part = Some(shown).filter(|shown| *shown != (1..=u64::MAX));
            }
            Passage::ForPerson | Passage::Free | Passage::InList | Passage::Closed => {}
        }
        RedactedLog::new(log, self.passage, part)
    }

    pub fn may_show_output(&self) -> bool {
        !matches!(self.passage, Passage::InList | Passage::Closed)
    }

    fn hides_output_of(&self, job: &Job) -> bool {
        !self.may_show_output() || self.gets_only_result(job) || self.leaves_out_output_of(job)
    }

    /// For output that is not in its log. A line that is hidden is left empty.
    pub fn lines_of(&self, job: &Job, lines: Vec<String>) -> Vec<Redacted> {
        let left = match self.passage {
            _ if self.hides_output_of(job) => vec![None; lines.len()],
            Passage::Asked { .. } => {
                let last_line = typed::last_lines(&job.log().unwrap_or_default(), 1);
                redact_lines(&lines, &self.redactor_of(job, &last_line))
            }
            Passage::InResult => {
                let inserted = Source::of(job).inserted_values();
                lines.into_iter().map(|line| Some(inserted.mask(line))).collect()
            }
            _ => lines.into_iter().map(Some).collect(),
        };
        left.into_iter().map(|line| Redacted::vouched(line.unwrap_or_default())).collect()
    }

    /// Lines of output, each with its number.
    pub fn numbered(&self, lines: impl IntoIterator<Item = (u64, Redacted)>) -> Redacted {
        let lines: Vec<String> = lines.into_iter().map(|(number, line)| format!("{number}: {line}")).collect();
        log::shown_numbered(lines.join("\n"), self.passage)
    }

    /// The rows of the job's screen that are in use, each with its number, judged with the output that has drawn them.
    pub fn screen_of(&self, job: &Job, rows: &[ScreenRow]) -> Redacted {
        // Opened after the screen was read, it holds all that is on that.
        let log = || job.log().unwrap_or_default();
        let left = match self.passage {
            _ if self.hides_output_of(job) => Vec::new(),
            Passage::Asked { has_unasked, .. } => {
                let log = log();
                let left = output::redact_screen(&log, rows, &self.redactor_of(job, &typed::lines_of_screen(&log)));
                if has_unasked { output::rows_in_whole_lines(&log, rows, left) } else { left }
            }
            Passage::InResult => {
                let inserted = Source::of(job).inserted_values();
                output::screen_in_whole_lines(&log(), rows, inserted)
            }
            _ => rows.iter().map(|row| row.text.clone()).collect(),
        };
        let cleaned = left.iter().map(|row| output::clean(row.trim_end().as_bytes()));
        let is_apart = self.passage.has_unasked();
        // A redactor that gets only this text may know a secret with a blank line in it. A wrapped row is no such line.
        let is_blank_line = |number: usize| rows[number - 1].text.trim().is_empty();
        let mut in_use: Vec<(usize, String)> = (1..)
            .zip(cleaned)
            .filter(|(number, row)| !row.is_empty() || (is_apart && is_blank_line(*number)))
            .collect();
        while in_use.pop_if(|(_, row)| row.is_empty()).is_some() {}
        let numbered = in_use.iter().map(|(number, row)| format!("{number}| {row}")).collect::<Vec<_>>().join("\n");
        Redacted::vouched(self.passage.lay_out(numbered, "row"))
    }

    /// The answer of an agent's run, with no character that a terminal would act on.
    pub fn answer_of(&self, job: &Job) -> Result<Redacted> {
        let path = job.folder.0.join(ANSWER_FILE);
        let bytes = std::fs::read(&path).with_context(|| format!("{} can't be read", path.display()))?;
        let is_control = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
        let answer = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace(is_control, "\u{fffd}");
        Ok(if self.hides_output_of(job) {
            Redacted::default()
        } else {
            let command = &job.record.spec.command;
            self.redact_as(command, Some(OutputOf { job: job.id(), key: command.clone() }), &answer)
        })
    }

    /// The file that holds what `log_of` reads.
    pub fn log_path_of(&self, job: &Job) -> Redacted {
        let path = if self.gets_only_result(job) { job.folder.result_path() } else { job.folder.log_path() };
        Redacted::vouched(path.display().to_string())
    }
}
