//! What is said of services.

use super::{id_and_name, label, outcome};
use crate::engine::monitor::{Breakage, Observed, State};
use crate::engine::protocol::Vocabulary;
use crate::job::{Cause, Crash, JobSpec, Ready, Status};
use crate::output::{count_of, one_line};
use crate::services::ENV_FILE;
use crate::store::Job;

/// What a service that runs has yet to do.
pub fn unready(spec: &JobSpec) -> String {
    match spec.ready() {
        Some(Ready::Port(port)) => format!("does not listen on port {port}"),
        Some(Ready::Pattern(pattern)) => format!("has not printed /{}/", one_line(pattern, 60)),
        None if spec.only_builds => "has not reported a clean build".into(),
        None => "has not ended, listens on no port, and has no ready pattern".into(),
    }
}

/// A service's state after `up`, with its addresses.
pub fn service_state(job: &Observed, is_up: bool) -> String {
    let state = match (job.monitor.state, job.cause()) {
        (State::Ended { has_succeeded: true }, _) => "done".into(),
        (_, Some(Cause::Exit(0))) if job.hidden_failure().is_none() => {
            "failed: it has exited, though it was to listen. Run it in the foreground".into()
        }
        (_, Some(cause)) => {
            format!("failed: {}", job.hidden_failure().map_or(outcome(&job.record, cause), |it| it.to_string()))
        }
        (State::Ready(_), _) => "ready".into(),
        (State::Queued, _) => "queued".into(),
        (State::Broken(Breakage::Restarting), _) => "crashed, and starts again".into(),
        (State::Starting | State::Working, _) if is_up => "running".into(),
        (State::Starting | State::Working, _) => format!("not ready: it {}", unready(&job.record.spec)),
        _ => super::diagnosis(job, &Vocabulary::default()).0,
    };
    let urls = job.monitor.urls.iter().filter(|_| !job.is_over()).cloned();
    [state].into_iter().chain(urls).collect::<Vec<_>>().join("  ")
}

pub const CHANGED: &str = "it was not started as it is now declared; restart it for that";

pub fn not_as_declared(job: &Job, name: &str, ready: &Ready) -> String {
    let (id, ready) = (job.id(), one_line(&ready.to_string(), 60));
    format!(
        "Nothing was started: {id} runs as {name}, but was not started as that is declared, with ready {ready}. Stop {id} first."
    )
}

/// For the lines of `.env` that are no assignment.
pub fn skipped_lines(numbers: &[usize]) -> Option<String> {
    let (first, others) = numbers.split_first()?;
    Some(match others.len() {
        0 => format!("Line {first} of {ENV_FILE} is left out, since it is not of the form NAME=value."),
        more => format!(
            "Line {first} of {ENV_FILE} and {more} more are left out, since they are not of the form NAME=value."
        ),
    })
}

pub fn crashed(job: &Job, crash: Crash) -> String {
    let times = if crash.count > 1 { format!(" ({} times so far)", crash.count) } else { String::new() };
    let cause = outcome(&job.record, crash.cause);
    format!("{} crashed, and is started again{times}: it {cause} · {}", job.id(), label(job, 60))
}

pub fn given_up(job: &Job) -> Option<String> {
    let crash = job.record.crash.filter(|_| job.status() == Status::Failed)?;
    Some(format!("It kept crashing, and stays down after {}.", count_of(crash.count.into(), "restart")))
}

pub fn service_names(names: &[String], tools: &Vocabulary) -> Option<String> {
    let run = tools.restart.as_ref().and(tools.run.as_ref()).filter(|_| !names.is_empty())?;
    Some(format!("This project's services, each started by {run} with only its name: {}.", names.join(", ")))
}

pub fn stopped_services(jobs: &[&Job]) -> String {
    match jobs {
        [] => "No service of this directory is running.".into(),
        _ => format!("Stopped {}.", jobs.iter().map(|job| id_and_name(job)).collect::<Vec<_>>().join(", ")),
    }
}
