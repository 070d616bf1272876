//! What is said of services.

use super::{NAME_BYTES, id_and_name, labelled, outcome, piped};
use crate::engine::monitor::{Breakage, Observed, State};
use crate::engine::protocol::redacted::{count_of, text, urls_of};
use crate::engine::protocol::{Call, Redacted};
use crate::job::{Cause, Crash, JobSpec, Ready, Status};
use crate::services::ENV_FILE;
use crate::store::Job;

/// What a service that runs has yet to do.
pub fn unready(spec: &JobSpec, call: &Call) -> Redacted {
    match spec.ready() {
        Some(Ready::Port(port)) => text!("does not listen on port {}", port),
        Some(Ready::Pattern(pattern)) => text!("has not printed /{}/", call.redact(pattern).one_line(NAME_BYTES)),
        None if spec.only_builds => "has not reported a clean build".into(),
        None => "has not ended, listens on no port, and has no ready pattern".into(),
    }
}

/// A service's state after `up`, with its addresses.
pub fn service_state(job: &Observed, is_up: bool, call: &Call) -> Redacted {
    let state = match (job.monitor.state, job.cause()) {
        (State::Ended { has_succeeded: true }, _) => "done".into(),
        _ if let Some(hidden) = job.hidden_failure() => {
            text!("failed: {}", piped(hidden, &job.record.spec, call))
        }
        (_, Some(Cause::Exit(0))) => "failed: it has exited, though it was to listen. Run it in the foreground".into(),
        (_, Some(cause)) => text!("failed: {}", outcome(job, cause)),
        (State::Ready(_), _) => "ready".into(),
        (State::Queued, _) => "queued".into(),
        (State::Broken(Breakage::Restarting), _) => "crashed, and starts again".into(),
        (State::Starting | State::Working, _) if is_up => "running".into(),
        (State::Starting | State::Working, _) => text!("not ready: it {}", unready(&job.record.spec, call)),
        _ => super::diagnosis(job, call).0,
    };
    let urls = if job.is_over() { Vec::new() } else { urls_of(&job.monitor) };
    Redacted::join([state].into_iter().chain(urls), "  ")
}

pub fn was_replaced(old: &Job, new: &Job) -> Redacted {
    text!("{} was stopped for {}.", old.id(), new.id())
}

pub const CHANGED: &str = "it was not started as it is now declared; restart it for that";

/// For the lines of `.env` that are no assignment.
pub fn skipped_lines(numbers: &[usize]) -> Option<Redacted> {
    let (first, others) = numbers.split_first()?;
    Some(match others.len() {
        0 => text!("Line {} of {} is left out, since it is not of the form NAME=value.", first, ENV_FILE),
        more => text!(
            "Line {} of {} and {} more are left out, since they are not of the form NAME=value.",
            first,
            ENV_FILE,
            more
        ),
    })
}

/// For the lines of `.env` that the app's own library may read in another way.
pub fn unclear_lines(numbers: &[usize]) -> Option<Redacted> {
    let (first, others) = numbers.split_first()?;
    let more = (!others.is_empty()).then(|| text!(" and {} more", others.len()));
    Some(text!(
        "Dotenv libraries may differ on line {}{} of {}. A #, an escape, a stray quote and $NAME stay as written, and so does a reference if the shell has no such variable.",
        first,
        more,
        ENV_FILE
    ))
}

pub fn crashed(job: &Job, crash: Crash, call: &Call) -> Redacted {
    let times = (crash.count > 1).then(|| text!(" ({} times so far)", crash.count));
    let words = text!("{} crashed, and is started again{}: it {}", job.id(), times, outcome(job, crash.cause));
    labelled(words, job, NAME_BYTES, call)
}

pub fn given_up(job: &Job) -> Option<Redacted> {
    let crash = job.record.crash.filter(|_| job.status() == Status::Failed)?;
    Some(text!("It kept crashing, and stays down after {}.", count_of(crash.count.into(), "restart")))
}

pub fn service_names(names: &[String], call: &Call) -> Option<Redacted> {
    let tools = call.tools();
    let run = tools.restart.as_ref().and(tools.run.as_ref()).filter(|_| !names.is_empty())?;
    Some(text!(
        "This project's services, each started by {} with only its name: {}.",
        run,
        call.redact(&names.join(", "))
    ))
}

pub fn stopped_services(jobs: &[&Job], call: &Call) -> Redacted {
    match jobs {
        [] => "No service of this directory is running.".into(),
        _ => text!("Stopped {}.", Redacted::join(jobs.iter().map(|job| id_and_name(job, call)), ", ")),
    }
}
