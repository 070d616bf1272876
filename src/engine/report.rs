//! What programs see, in structured tool results and in `ls --json`. Fields may be added, never changed.

use serde::Serialize;

use super::address::{addresses, printed_by};
use crate::control;
use crate::job::{Cause, JobId, Status, Stopper};
use crate::output::{self, Row};
use crate::store::Job;
use crate::sys::{self, ProcessTable};

macro_rules! results {
    ($($item:item)*) => {
        $(
            #[derive(Serialize)]
            #[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(optional_fields))]
            $item
        )*
    };
}

results! {
    pub struct JobReport {
        pub id: JobId,
        pub status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub exit_code: Option<i32>,
        pub command: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
        pub cwd: String,
        pub pid: i32,
        pub started_at_ms: u64,
        pub runtime_seconds: f64,
        pub log_path: String,
        pub lines: u64,
        pub dropped_bytes: u64,
        pub detached: bool,
        pub urls: Vec<String>,
        /// How many processes still run after the shell's exit.
        pub leftovers: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub silent_seconds: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub unfinished_line: Option<String>,
    }

    pub struct JobList {
        pub jobs: Vec<JobReport>,
    }

    pub struct Started {
        pub job_id: JobId,
        pub running: bool,
        pub pid: i32,
        pub log_path: String,
        pub output: String,
        pub urls: Vec<String>,
    }

    pub struct Output {
        pub job_id: JobId,
        pub status: Status,
        pub lines: u64,
        pub output: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub matches: Option<u64>,
    }

    pub struct Answer {
        pub job_id: JobId,
        pub status: Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub answer: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub answer_path: Option<String>,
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
    /// Without `processes`, it has no URLs or leftovers.
    pub fn of(job: &Job, processes: Option<&ProcessTable>) -> Self {
        let (record, log, is_running) = (&job.record, job.log().ok(), job.ending.is_none());
        let census =
            processes.filter(|_| !job.is_over()).map(|table| control::census(record, table)).unwrap_or_default();
        let unfinished = log.as_ref().filter(|log| is_running && log.ends_mid_line());
        Self {
            id: job.id(),
            status: job.status(),
            reason: job.cause().map(reason),
            exit_code: job.cause().and_then(Cause::exit_code),
            command: record.spec.command.clone(),
            name: record.spec.name.clone(),
            cwd: record.spec.cwd.clone(),
            pid: record.shell.pid,
            started_at_ms: record.started_at.saturating_add(record.queued_ms),
            runtime_seconds: job.runtime_ms() as f64 / 1000.0,
            log_path: job.folder.log_path().display().to_string(),
            lines: log.as_ref().map_or(0, |log| log.lines()),
            dropped_bytes: log.as_ref().map_or(0, |log| log.dropped_bytes()),
            detached: record.spec.detached,
            urls: addresses(&census, || printed_by(job)),
            leftovers: if is_running && !record.leftover { 0 } else { census.living().count() as u64 },
            silent_seconds: is_running.then(|| sys::now_ms().saturating_sub(job.last_output_at()) as f64 / 1000.0),
            unfinished_line: unfinished
                .and_then(|log| output::tail(log, 1, 1, 300).0.last().map(Row::text))
                .filter(|line| !line.trim().is_empty()),
        }
    }

    /// Reads the process table only if some job needs it.
    pub fn of_all<'a>(jobs: impl IntoIterator<Item = &'a Job> + Clone) -> Vec<Self> {
        let processes = jobs.clone().into_iter().any(|job| !job.is_over()).then(ProcessTable::read);
        jobs.into_iter().map(|job| Self::of(job, processes.as_ref())).collect()
    }

    pub fn of_one(job: &Job) -> Self {
        Self::of(job, (!job.is_over()).then(|| ProcessTable::below(job.record.keeper.pid)).as_ref())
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
