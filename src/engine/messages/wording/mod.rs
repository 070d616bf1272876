//! How the engine describes jobs to the model. A sentence names a tool only if the `Vocabulary` has it.

mod answer;
mod handoff;
mod incident;
mod notice;
mod refusal;
mod services;
mod status;

pub use answer::*;
pub use handoff::*;
pub use incident::*;
pub use notice::*;
pub use refusal::*;
pub use services::*;
pub use status::*;

use crate::control::STOP_GRACE;
use crate::engine::protocol::redacted::{count_of, duration, host_of, size, text};
use crate::engine::protocol::{Call, Redacted};
use crate::job::{Cause, JobSpec, Piped, Remains, Roster, Stopper};
use crate::store::Job;

const COMMAND_BYTES: usize = 200;
const NAME_BYTES: usize = 60;

/// Follows a job's id: `j3 exited with code 0`.
pub fn outcome(job: &Job, cause: Cause) -> Redacted {
    let record = &job.record;
    let is_signal_guessed = job.ending.as_ref().is_some_and(|ending| ending.cause == cause && ending.is_signal_guessed);
    match cause {
        Cause::Skipped => match record.spec.after {
            Some(after) if !record.spec.also_after.is_empty() => {
                text!("never ran, since {} or another that it needs did not succeed", after)
            }
            Some(after) => text!("never ran, since {} did not succeed", after),
            None => "never ran".into(),
        },
        Cause::Exit(code) if record.leftover => text!("(leftovers) ended, the last with code {}", code),
        Cause::Unknown => "(leftovers) ended, with an exit code that is unknown".into(),
        Cause::Exit(code) => text!("exited with code {}", code),
        Cause::Signal(number) if is_signal_guessed => {
            text!("exited with code {} (the usual code for {})", 128 + number, signal_name(number))
        }
        Cause::Signal(number) => text!("was ended by signal {}", signal_name(number)),
        Cause::Timeout => "timed out".into(),
        Cause::Stopped(Stopper::Agent) => "was stopped by the agent".into(),
        Cause::Stopped(Stopper::User) => "was stopped by the user".into(),
        Cause::Stopped(Stopper::Pi) => text!("was stopped with {}", host_of(&record.spec)),
        Cause::Stopped(Stopper::Session) => "was stopped when its session ended".into(),
        Cause::Stopped(Stopper::System) => "was stopped from outside, by an agent or a signal".into(),
        Cause::Lost => "was lost (its keeper process died)".into(),
    }
}

fn signal_name(number: i32) -> Redacted {
    signal_hook::low_level::signal_name(number).map_or_else(|| text!("{}", number), Redacted::from)
}

/// What a pipe of that line has hidden or done.
pub fn piped(piped: &Piped, spec: &JobSpec, call: &Call) -> Redacted {
    let line = &spec.command;
    // What a gate has put into the line is not for the model.
    let is_as_written = spec.written.as_ref().is_none_or(|written| written.contains(&piped.command));
    // A long one was stored cut short, and a redactor may not know half of a secret.
    let has_no_secret = || call.redact_command(line).is_some_and(|left| *left == *line);
    let is_safe = is_as_written && (!piped.command.contains("cut]") || has_no_secret());
    let command = if is_safe { call.redact_command(&piped.command) } else { None };
    let quoted = command.map(|command| text!("`{}`", command));
    let server = Redacted::join([Some("the server".into()), quoted.clone()], " ");
    let command = quoted.unwrap_or("a piped command".into());
    let (code, was_cut) = (piped.code, piped.code == 128 + libc::SIGPIPE);
    match piped.ended_by.as_deref().map(|reader| call.redact(reader)) {
        Some(reader) if was_cut => text!("`{}` ended {} by closing its pipe", reader, server),
        Some(reader) => text!(
            "{} has exited with code {}: `{}` ended it by closing its pipe, unless it had ended before that",
            server,
            code,
            reader
        ),
        None if was_cut => text!("the pipe cut {} short, so its result is unknown", command),
        // Many programs answer a closed pipe with an ordinary exit code.
        None if piped.may_be_cut => text!("{} exited with code {}: it failed, or the pipe cut it short", command, code),
        None => text!("{} failed with code {}, which the pipe hides", command, code),
    }
}

fn name_of(job: &Job, call: &Call) -> Option<Redacted> {
    job.record.spec.name.as_ref().map(|name| call.redact(name).one_line(NAME_BYTES))
}

/// `j3`, or `j3 (api)`.
pub fn id_and_name(job: &Job, call: &Call) -> Redacted {
    text!("{}{}", job.id(), name_of(job, call).map(|name| text!(" ({})", name)))
}

/// `j3 failed: exited with code 1 after 4s`, `j3 running for 4s`.
fn state(job: &Job, call: &Call) -> Redacted {
    state_of(text!("{}", job.id()), job, call)
}

/// For a text that doesn't give the job's label.
pub fn named_state(job: &Job, call: &Call) -> Redacted {
    state_of(id_and_name(job, call), job, call)
}

fn state_of(id: Redacted, job: &Job, call: &Call) -> Redacted {
    let runtime = duration(job.runtime_ms());
    match job.cause() {
        None if !job.record.is_local() => text!("{} started {} ago on another machine", id, runtime),
        None if job.record.queued => {
            let after = job.record.spec.after.or(job.record.spec.replaces).map(|after| text!(" after {}", after));
            text!("{} queued{} for {}", id, after, runtime)
        }
        Some(Cause::Skipped) => text!("{} failed: {}", id, outcome(job, Cause::Skipped)),
        None => text!("{} running for {}", id, runtime),
        _ if let Some(hidden) = job.hidden_failure() => {
            text!("{} ended after {} with code 0, but {}", id, runtime, piped(hidden, &job.record.spec, call))
        }
        Some(cause) => {
            let outcome = outcome(job, cause).piece(|words| words.trim_start_matches("was "));
            text!("{} {}: {} after {}", id, job.status(), outcome, runtime)
        }
    }
}

/// Its command, if that may be shown, and its name, if it has one.
fn label(job: &Job, max: usize, call: &Call) -> Redacted {
    let command = call.short_command_of(&job.record.spec, max).map(|command| text!("`{}`", command));
    Redacted::join([command, name_of(job, call).map(|name| text!("({})", name))], " ")
}

/// The words, and then the job's label.
fn labelled(words: Redacted, job: &Job, max: usize, call: &Call) -> Redacted {
    Redacted::join([words, label(job, max, call)], " · ")
}

pub fn headline(job: &Job, call: &Call) -> Redacted {
    labelled(state(job, call), job, COMMAND_BYTES, call)
}

pub fn brief_headline(job: &Job, call: &Call) -> Redacted {
    labelled(state(job, call), job, NAME_BYTES, call)
}

fn named(roster: &Roster, call: &Call) -> Redacted {
    /// Linux cuts a process's title to so many bytes, and macOS to one more.
    const TITLE_BYTES: usize = 15;
    // No redactor would know the start of a secret where the system has cut a title short.
    let shown = |name: &str| match name.split_once(' ') {
        Some((first, _)) if call.may_have_redactors() => call.redact(first),
        None if call.may_have_redactors() && name.len() >= TITLE_BYTES => "a process".into(),
        _ => call.redact(name),
    };
    let names = roster.named.iter().map(|(pid, name)| text!("{} (pid {})", shown(name).one_line(40), pid));
    let more = (roster.count > roster.named.len() as u64).then(|| "…".into());
    Redacted::join(names.chain(more), ", ")
}

/// What a stop did not end, or not gently, as sentences.
fn unstopped(remains: &Remains, call: &Call) -> Vec<Redacted> {
    let Remains { running, daemons, needed_kill } = remains;
    let killed = needed_kill.then(|| {
        text!(
            "It still ran {}s after SIGTERM and needed SIGKILL, so its clean-up may be unfinished.",
            STOP_GRACE.as_secs()
        )
    });
    let survivors = (running.count > 0)
        .then(|| text!("Could not end {}: {}.", count_of(running.count, "process"), named(running, call)));
    let spared = (daemons.count > 0).then(|| text!("Spared, as daemons that left the job: {}.", named(daemons, call)));
    killed.into_iter().chain(survivors).chain(spared).collect()
}

fn with_unstopped(sentence: Redacted, remains: &Remains, call: &Call) -> Redacted {
    Redacted::join([sentence].into_iter().chain(unstopped(remains, call)), "\n")
}

/// A sentence, and warnings of what may still run. `remains` is `None` if there was nothing to stop.
pub fn stopped(job: &Job, remains: Option<&Remains>, call: &Call) -> (Redacted, Vec<Redacted>) {
    let Some(remains) = remains else {
        return (text!("{}. It had already ended; nothing was stopped.", named_state(job, call)), Vec::new());
    };
    const CLIENTS: [&str; 9] = ["docker", "podman", "nerdctl", "kubectl", "oc", "ssh", "vagrant", "gcloud", "aws"];
    let mut warnings = unstopped(remains, call);
    if job.record.spec.command.split(|character: char| !character.is_alphanumeric()).any(|word| CLIENTS.contains(&word))
    {
        warnings.push("A container or remote command may outlive its client; check it.".into());
    }
    let summary = match job.cause() {
        // Only to its owner was it stopped from outside.
        Some(Cause::Stopped(Stopper::System)) => text!("{} killed.", id_and_name(job, call)),
        Some(Cause::Stopped(_)) => text!("{}.", named_state(job, call)),
        _ => text!("{}. What remained of it is stopped.", named_state(job, call)),
    };
    (summary, warnings)
}

pub fn not_yours(whose: &'static str) -> Redacted {
    text!("It was started from elsewhere ({}), so its notice will not come here.", whose)
}

pub fn port_holder(holder: &Job, url: &Redacted, call: &Call) -> Redacted {
    text!("[{}]", labelled(text!("Job {} listens on {}", holder.id(), url), holder, NAME_BYTES, call))
}

pub fn log_failure(job: &Job, call: &Call) -> Option<Redacted> {
    let failure = job.ending.as_ref()?.log_failure.as_ref().filter(|_| !call.gets_only_result(job))?;
    let missing = (failure.missing_bytes > 0).then(|| text!(" Its last {} were dropped.", size(failure.missing_bytes)));
    let mut lines = vec![text!("[The log is incomplete: {}.{}]", call.redact(&failure.error), missing)];
    let (numbers, texts): (Vec<u64>, _) = failure.last_lines.iter().cloned().unzip();
    lines.push(call.numbered(numbers.into_iter().zip(call.lines_of(job, texts))));
    Some(Redacted::join(lines, "\n"))
}
