//! How the engine describes jobs to the model. A sentence names a tool only if the `Vocabulary` has it.

mod answer;
mod handoff;
mod incident;
mod notice;
mod services;
mod status;

pub use answer::*;
pub use handoff::*;
pub use incident::*;
pub use notice::*;
pub use services::*;
pub use status::*;

use crate::config::file::suggestion;
use crate::control::STOP_GRACE;
use crate::control::wire::NotStarted;
use crate::engine::protocol::Call;
use crate::job::{Cause, Record, Remains, Roster, Stopper};
use crate::output::{count_of, duration, one_line, size};
use crate::services::is_name;
use crate::store::Job;

const COMMAND_BYTES: usize = 200;

/// Follows a job's id: `j3 exited with code 0`.
pub fn outcome(record: &Record, cause: Cause) -> String {
    match cause {
        Cause::Skipped => match record.spec.after {
            Some(after) if !record.spec.also_after.is_empty() => {
                format!("never ran, since {after} or another that it needs did not succeed")
            }
            Some(after) => format!("never ran, since {after} did not succeed"),
            None => "never ran".into(),
        },
        Cause::Exit(code) if record.leftover => format!("(leftovers) ended, the last with code {code}"),
        Cause::Unknown => "(leftovers) ended, with an exit code that is unknown".into(),
        Cause::Exit(code) => format!("exited with code {code}"),
        Cause::Signal(number) => {
            let name = signal_hook::low_level::signal_name(number).map_or(number.to_string(), String::from);
            format!("was ended by signal {name}")
        }
        Cause::Timeout => "timed out".into(),
        Cause::Stopped(Stopper::Agent) => "was stopped by the agent".into(),
        Cause::Stopped(Stopper::User) => "was stopped by the user".into(),
        Cause::Stopped(Stopper::Pi) => format!("was stopped with {}", record.spec.host()),
        Cause::Stopped(Stopper::Session) => "was stopped when its session ended".into(),
        Cause::Stopped(Stopper::System) => "was stopped from outside".into(),
        Cause::Lost => "was lost (its keeper process died)".into(),
    }
}

/// `j3`, or `j3 (api)`.
pub fn id_and_name(job: &Job) -> String {
    let name = job.record.spec.name.as_ref().map(|name| format!(" ({})", one_line(name, 60)));
    format!("{}{}", job.id(), name.unwrap_or_default())
}

/// `j3 failed: exited with code 1 after 4s`, `j3 running for 4s`.
fn state(job: &Job) -> String {
    state_of(job.id().to_string(), job)
}

/// For a text that doesn't give the job's label.
pub fn named_state(job: &Job) -> String {
    state_of(id_and_name(job), job)
}

fn state_of(id: String, job: &Job) -> String {
    let runtime = duration(job.runtime_ms());
    match job.cause() {
        None if !job.record.is_local() => format!("{id} started {runtime} ago on another machine"),
        None if job.record.queued => {
            let after = job.record.spec.after.or(job.record.spec.replaces).map(|after| format!(" after {after}"));
            format!("{id} queued{} for {runtime}", after.unwrap_or_default())
        }
        Some(Cause::Skipped) => format!("{id} failed: {}", outcome(&job.record, Cause::Skipped)),
        None => format!("{id} running for {runtime}"),
        _ if let Some(piped) = job.hidden_failure() => format!("{id} ended after {runtime} with code 0, but {piped}"),
        Some(cause) => {
            format!("{id} {}: {} after {runtime}", job.status(), outcome(&job.record, cause).trim_start_matches("was "))
        }
    }
}

fn label(job: &Job, max: usize) -> String {
    let command = format!("`{}`", one_line(&job.record.spec.command, max));
    match &job.record.spec.name {
        Some(name) => format!("{command} ({})", one_line(name, 60)),
        None => command,
    }
}

pub fn headline(job: &Job) -> String {
    format!("{} · {}", state(job), label(job, COMMAND_BYTES))
}

pub fn brief_headline(job: &Job) -> String {
    format!("{} · {}", state(job), label(job, 60))
}

fn named(roster: &Roster) -> String {
    let names = roster.named.iter().map(|(pid, name)| format!("{} (pid {pid})", one_line(name, 40)));
    let more = (roster.count > roster.named.len() as u64).then(|| "…".to_owned());
    names.chain(more).collect::<Vec<_>>().join(", ")
}

/// What a stop did not end, or not gently, as sentences.
fn unstopped(remains: &Remains) -> Vec<String> {
    let Remains { running, daemons, needed_kill } = remains;
    let killed = needed_kill.then(|| {
        format!(
            "It still ran {}s after SIGTERM and needed SIGKILL, so its clean-up may be unfinished.",
            STOP_GRACE.as_secs()
        )
    });
    let survivors = (running.count > 0)
        .then(|| format!("Could not end {}: {}.", count_of(running.count, "process"), named(running)));
    let spared = (daemons.count > 0).then(|| format!("Spared, as daemons that left the job: {}.", named(daemons)));
    killed.into_iter().chain(survivors).chain(spared).collect()
}

fn with_unstopped(sentence: String, remains: &Remains) -> String {
    [sentence].into_iter().chain(unstopped(remains)).collect::<Vec<_>>().join("\n")
}

/// A sentence, and warnings of what may still run. `remains` is `None` if there was nothing to stop.
pub fn stopped(job: &Job, remains: Option<&Remains>) -> (String, Vec<String>) {
    let Some(remains) = remains else {
        return (format!("{}. It had already ended; nothing was stopped.", named_state(job)), Vec::new());
    };
    const CLIENTS: [&str; 9] = ["docker", "podman", "nerdctl", "kubectl", "oc", "ssh", "vagrant", "gcloud", "aws"];
    let mut warnings = unstopped(remains);
    if job.record.spec.command.split(|character: char| !character.is_alphanumeric()).any(|word| CLIENTS.contains(&word))
    {
        warnings.push("A container or remote command may outlive its client; check it.".into());
    }
    let was_running = matches!(job.cause(), Some(Cause::Stopped(_)));
    (format!("{}.{}", named_state(job), if was_running { "" } else { " What remained of it is stopped." }), warnings)
}

pub fn unreachable(job: &Job) -> String {
    match job.record.is_local() {
        true => format!(
            "The keeper of {} (pid {}) does not answer, so the job may still run.",
            job.id(),
            job.record.keeper.pid
        ),
        false => format!("{} was started on another machine, and can't be reached from here.", job.id()),
    }
}

pub fn not_started(why: &NotStarted) -> String {
    match why {
        NotStarted::Aborted => "Command aborted".into(),
        NotStarted::NoRoom(problem) => format!("Nothing was started: {problem}."),
        NotStarted::Impossible(problem) | NotStarted::Fault(problem) => problem.clone(),
    }
}

/// `known` come newest first.
pub fn unknown_job(asked: &str, known: &[&Job]) -> String {
    let mut listed = known.to_vec();
    listed.sort_by_key(|job| job.ending.is_some());
    let ids: Vec<String> = listed.iter().take(6).map(|job| id_and_name(job)).collect();
    let listed = match known.len() - ids.len() {
        _ if ids.is_empty() => "There are no jobs.".to_owned(),
        0 => format!("The jobs are: {}.", ids.join(", ")),
        others => format!("The jobs are: {}, and {others} more.", ids.join(", ")),
    };
    let (asked, names) = (one_line(asked, 60), known.iter().filter_map(|job| job.record.spec.name.as_deref()));
    format!("There is no job \"{asked}\"{}. {listed}", suggestion(&asked, names.filter(|name| is_name(name))))
}

pub fn not_when_relayed(what: &str) -> String {
    format!("Nothing was done: another extension runs the shell here, so a job can't {what}.")
}

pub fn not_yours(whose: &str) -> String {
    format!("It was started from elsewhere ({whose}), so its notice will not come here.")
}

pub fn only_by_id(job: &Job, whose: &str) -> String {
    format!(
        "Nothing was done: {} was started from elsewhere ({whose}). If you do mean it, give its id.",
        id_and_name(job)
    )
}

pub fn ambiguous_name(name: &str, running: &[&Job]) -> String {
    let ids: Vec<String> = running.iter().take(40).map(|job| job.id().to_string()).collect();
    format!("Several running jobs are named \"{}\": {}. Give an id.", one_line(name, 60), ids.join(", "))
}

pub fn name_and_number(asked: &str, named: &Job, numbered: &Job) -> String {
    format!(
        "\"{}\" is the name of {} and the number of {}. Give an id.",
        one_line(asked, 60),
        named.id(),
        numbered.id()
    )
}

pub fn port_holder(holder: &Job, url: &str) -> String {
    format!("[Job {} listens on {url} · {}]", holder.id(), label(holder, 60))
}

pub fn log_failure(job: &Job, call: &Call) -> Option<String> {
    let failure = job.ending.as_ref()?.log_failure.as_ref()?;
    let missing = if failure.missing_bytes > 0 {
        format!(" Its last {} were dropped.", size(failure.missing_bytes))
    } else {
        String::new()
    };
    let mut lines = vec![format!("[The log is incomplete: {}.{missing}]", failure.error)];
    let (numbers, texts): (Vec<u64>, _) = failure.last_lines.iter().cloned().unzip();
    lines.extend(numbers.iter().zip(call.lines_of(job, texts)).map(|(number, text)| format!("{number}: {text}")));
    Some(lines.join("\n"))
}
