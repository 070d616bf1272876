//! What programs see, in structured tool results and in `ls --json`. Fields may be added, never changed.

use serde::Serialize;

use super::redacted::urls_of;
use super::{Call, Redacted};
use crate::engine::monitor::Observed;
use crate::job::{Cause, JobId, Status, Stopper};
use crate::sys;

/// One of the results below, whose texts are all `Redacted`.
pub trait Structured: Serialize {}

impl<T: Structured> Structured for Option<T> {}

macro_rules! results {
    ($(pub struct $name:ident $fields:tt)*) => {
        $(
            #[derive(Serialize)]
            #[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(optional_fields))]
            pub struct $name $fields

            impl Structured for $name {}
        )*
    };
}

results! {
    pub struct JobReport {
        pub id: JobId,
        pub status: Status,
        pub state: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<Redacted>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exit_code: Option<i32>,
        pub command: Redacted,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<Redacted>,
        pub cwd: Redacted,
        pub pid: i32,
        pub started_at_ms: u64,
        pub runtime_seconds: f64,
        pub log_path: Redacted,
        pub lines: u64,
        pub dropped_bytes: u64,
        pub detached: bool,
        pub urls: Vec<Redacted>,
        /// How many processes still run after the shell's exit.
        pub leftovers: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub silent_seconds: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub unfinished_line: Option<Redacted>,
    }

    pub struct JobList {
        pub jobs: Vec<JobReport>,
    }

    pub struct Started {
        pub job_id: JobId,
        pub running: bool,
        pub pid: i32,
        pub log_path: Redacted,
        pub output: Redacted,
        pub urls: Vec<Redacted>,
    }

    pub struct Output {
        pub job_id: JobId,
        pub status: Status,
        pub lines: u64,
        pub output: Redacted,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub matches: Option<u64>,
    }

    pub struct Answer {
        pub job_id: JobId,
        pub status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub answer: Option<Redacted>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub answer_path: Option<Redacted>,
    }

    pub struct Waiting {
        pub waiting: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub seconds: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub job: Option<JobReport>,
    }
}

impl JobReport {
    pub fn of(job: &Observed, call: &Call) -> Self {
        let (record, log, is_running, is_over) =
            (&job.record, call.log_of(job).ok(), job.ending.is_none(), job.is_over());
        let unfinished = log.as_ref().filter(|log| is_running && log.ends_mid_line() && log.may_pick_lines());
        Self {
            id: job.id(),
            status: job.status(),
            state: job.monitor.state.into(),
            reason: job.cause().map(|cause| reason(cause).into()),
            exit_code: job.cause().and_then(Cause::exit_code),
            command: call.command_of(&record.spec).unwrap_or_default(),
            name: record.spec.name.as_deref().map(|name| call.redact(name)),
            cwd: call.redact(&record.spec.cwd),
            pid: record.shell.pid,
            started_at_ms: record.started_at.saturating_add(record.queued_ms),
            runtime_seconds: job.runtime_ms() as f64 / 1000.0,
            log_path: call.log_path_of(job),
            lines: log.as_ref().map_or(0, |log| log.lines()),
            dropped_bytes: log.as_ref().map_or(0, |log| log.dropped_bytes()),
            detached: record.spec.detached,
            urls: if is_over { Vec::new() } else { urls_of(&job.monitor) },
            leftovers: if is_over || (is_running && !record.leftover) { 0 } else { job.monitor.vitals.members },
            silent_seconds: is_running.then(|| sys::now_ms().saturating_sub(job.last_output_at()) as f64 / 1000.0),
            unfinished_line: unfinished
                .and_then(|log| log.tail(1, 1, 300).plain().each_line().last())
                .filter(|line| !line.trim().is_empty()),
        }
    }
}

fn reason(cause: Cause) -> &'static str {
    match cause {
        Cause::Exit(_) | Cause::Unknown => "exit",
        Cause::Signal(_) => "signal",
        Cause::Timeout => "timeout",
        Cause::Stopped(Stopper::Agent) => "stopped_by_agent",
        Cause::Stopped(Stopper::User) => "stopped_by_user",
        Cause::Stopped(Stopper::Pi) => "stopped_with_pi",
        Cause::Stopped(Stopper::Session) => "stopped_with_session",
        Cause::Stopped(Stopper::System) => "stopped_by_system",
        Cause::Lost => "lost",
        Cause::Skipped => "skipped",
    }
}
