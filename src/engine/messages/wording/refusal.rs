//! Why a request can't be done. These are plain strings, since an error passes the redactors as it leaves the engine.

use anyhow::anyhow;

use super::NAME_BYTES;
use crate::config::file::suggestion;
use crate::control::wire::NotStarted;
use crate::engine::protocol::Redacted;
use crate::job::{JobId, Ready};
use crate::output::one_line;
use crate::services::is_name;
use crate::store::Job;

/// `j3`, or `j3 (api)`, for an error or for the person.
pub fn plain_name(job: &Job) -> String {
    let name = job.record.spec.name.as_ref().map(|name| format!(" ({})", one_line(name, NAME_BYTES)));
    format!("{}{}", job.id(), name.unwrap_or_default())
}

pub fn not_started(why: &NotStarted) -> anyhow::Error {
    match why {
        // No redactor can be asked for a call that has been cancelled.
        NotStarted::Aborted => Redacted::from("Command aborted").into(),
        NotStarted::NoRoom(problem) => anyhow!("Nothing was started: {problem}."),
        NotStarted::Impossible(problem) | NotStarted::Fault(problem) => anyhow!("{problem}"),
    }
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

/// `known` come newest first.
pub fn unknown_job(asked: &str, known: &[&Job]) -> String {
    let mut listed = known.to_vec();
    listed.sort_by_key(|job| job.ending.is_some());
    let ids: Vec<String> = listed.iter().take(6).map(|job| plain_name(job)).collect();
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

pub fn only_by_id(job: &Job, whose: &str) -> String {
    format!(
        "Nothing was done: {} was started from elsewhere ({whose}). If you do mean it, give its id.",
        plain_name(job)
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

pub fn foreign_duplicate(twin: &Job, urls: &[String], whose: &str) -> String {
    let listening = if urls.is_empty() { String::new() } else { format!(", listening on {}", urls.join(" ")) };
    format!(
        "Nothing was started: this command is already running here as job {} ({whose}){listening}. Use that one, or stop it by its id first.",
        twin.id()
    )
}

pub fn not_restarted(problem: &str) -> String {
    format!("Nothing was stopped or started: {problem}.")
}

pub fn is_declared(job: &Job) -> String {
    let name = plain_name(job);
    let problem =
        not_restarted(&format!("{name} is a declared service, so restart it by its name alone, in its project"));
    format!("{problem} To run it with another command, first change that in its file.")
}

pub fn means_two_jobs(named: JobId, twin: JobId) -> String {
    not_restarted(&format!("that name is {named}'s, but that command is {twin}'s"))
}

pub fn waits_for_itself(id: JobId, before: &Job) -> String {
    not_restarted(&format!("{id} would wait for {}, which waits for it", plain_name(before)))
}

pub fn could_never_start(id: JobId, before: &Job) -> String {
    let problem = not_restarted(&format!("{id} runs after {}, which has not succeeded", plain_name(before)));
    format!("{problem} Restart that first, or start the command as a new job.")
}

pub fn no_sockets(error: &std::io::Error) -> String {
    format!("bg-handoff can make no socket here ({error}), so commands stay in the foreground and no job can start.")
}

pub fn no_restart(job: &Job) -> String {
    format!("{} is an agent's run, and can't be restarted. Ask for it again.", plain_name(job))
}

pub fn not_as_declared(job: &Job, name: &str, ready: &Ready) -> String {
    let (id, ready) = (job.id(), one_line(&ready.to_string(), 60));
    format!(
        "Nothing was started: {id} runs as {name}, but was not started as that is declared, with ready {ready}. Stop {id} first."
    )
}
