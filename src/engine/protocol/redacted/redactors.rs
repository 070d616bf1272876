//! How an output is put to other extensions' redactors: as the result of which command, and with which exit code.

use std::ops::RangeInclusive;

use super::typed::{History, Reply};
use crate::engine::protocol::Call;
use crate::engine::protocol::hooks::{OutputOf, Question, in_directory};
use crate::job::{Cause, JobId};
use crate::output::{self, Failure, InsertedValues, Redactor};
use crate::store::Job;

/// The exit code with which hooks get a job's output. It is 0 unless the host would have made an error of the call.
pub fn exit_code_for_hooks(job: &Job) -> i32 {
    let spec = &job.record.spec;
    match job.cause() {
        // The call that has left these processes behind has had its own result.
        _ if job.record.leftover => 0,
        None | Some(Cause::Unknown) => 0,
        // To be stopped is the ordinary end of a server or a terminal.
        Some(Cause::Stopped(_)) if spec.endless || spec.tty || spec.service.is_some() => 0,
        Some(cause) => cause.exit_code().unwrap_or(1),
    }
}

/// What has printed a log.
pub(super) struct Source<'a> {
    pub job: Option<JobId>,
    pub command: &'a str,
    /// What the model has written, if a gate has changed that.
    pub written: Option<&'a str>,
    /// Where it ran, if not in the project's directory.
    pub directory: Option<&'a str>,
}

impl<'a> Source<'a> {
    pub(super) fn of(job: &'a Job) -> Self {
        let spec = &job.record.spec;
        let directory = (spec.cwd != spec.project()).then_some(spec.cwd.as_str());
        Self { job: Some(job.id()), command: &spec.command, written: spec.written.as_deref(), directory }
    }

    pub(super) fn inserted_values(&self) -> InsertedValues {
        InsertedValues::of(self.written.unwrap_or(self.command), self.command)
    }

    pub(super) fn with_reply(&self, reply: &'a Reply) -> Self {
        Self { job: self.job, command: &reply.command, written: None, directory: reply.directory.as_deref() }
    }
}

impl Call {
    /// With a directory, the hooks get a text both as the result of that command and of the same behind a `cd`.
    pub(super) fn redactor_for(&self, source: &Source, exit_code: i32) -> Box<Redactor> {
        let Source { job, command, written, directory } = *source;
        let output_of = |key: String| job.map(|job| OutputOf { job, key });
        let alone = self.redactor(command, output_of(command.into()), exit_code);
        let ask: Box<Redactor> = if directory.is_some() {
            // Gates have seen the command behind its `cd` before they could change it.
            let origin = output_of(in_directory(directory, written.unwrap_or(command)));
            let behind_cd = self.redactor(&in_directory(directory, command), origin, exit_code);
            Box::new(output::both(alone, behind_cd))
        } else {
            Box::new(alone)
        };
        let inserted = source.inserted_values();
        let has_unasked = self.hooks().edits_requests;
        Box::new(move |text| {
            let left = inserted.mask(ask(text)?);
            Some(if has_unasked { output::hide_what_spans_lines(&left) } else { left })
        })
    }

    pub(super) fn redactor(
        &self,
        command: &str,
        origin: Option<OutputOf>,
        exit_code: i32,
    ) -> impl Fn(&str) -> Option<String> + use<> {
        let id = self.id;
        let command = command.to_owned();
        let cancelled = self.cancelled.clone();
        let answers = self.answers.clone();
        let has_hooks = self.hooks().redacts;
        move |text| {
            if !has_hooks {
                return Some(text.to_owned());
            }
            let question =
                Question::Redact { origin: origin.clone(), command: command.clone(), text: text.into(), exit_code };
            answers.to(question, id, &cancelled)
        }
    }

    /// `None` unless the job has failed and there are redactors to ask.
    pub(super) fn failure_of(&self, job: &Job) -> Option<Failure> {
        let spec = &job.record.spec;
        let exit_code = exit_code_for_hooks(job);
        if exit_code == 0 || !self.asks_redactors() {
            return None;
        }
        let redact = self.redactor_for(&Source::of(job), exit_code);
        let is_known_run = spec.slow || spec.ends;
        // Whoever stops another command has not asked why it has failed.
        let was_only_stopped = matches!(job.cause(), Some(Cause::Stopped(_))) && !is_known_run;
        let directory = spec.cwd.strip_prefix(spec.project()).unwrap_or(&spec.cwd);
        let names_secrets = |text: &str| output::names_secrets(text, is_known_run);
        let may_be_secret = was_only_stopped || names_secrets(&spec.command) || names_secrets(directory);
        Some(Failure { redact, may_be_secret })
    }

    /// For these lines of a job, which pass as the output of its command and of the typed lines behind them.
    pub(super) fn redactor_of(
        &self,
        job: &Job,
        lines: &RangeInclusive<u64>,
    ) -> impl Fn(&str) -> Option<String> + use<> {
        let mut redactors = vec![self.redactor_for(&Source::of(job), 0)];
        let replies = History::of(job).replies_behind(lines);
        redactors.extend(replies.iter().map(|reply| self.redactor_for(&Source::of(job).with_reply(reply), 0)));
        move |text| redactors.iter().try_fold(text.to_owned(), |left, redact| redact(&left))
    }
}
