//! Texts of our own making, in which no command or output has a part, so that they need no redactor.

use super::Redacted;
use crate::engine::monitor::Monitor;
use crate::job::{ANSWER_FILE, JobSpec};
use crate::output;
use crate::store::{Job, Store};

pub fn cleaned_log_path(job: &Job) -> Redacted {
    Redacted::vouched(job.folder.cleaned_log_path().display().to_string())
}

pub fn answer_path(job: &Job) -> Redacted {
    Redacted::vouched(job.folder.0.join(ANSWER_FILE).display().to_string())
}

pub fn log_path_pattern(store: &Store) -> Redacted {
    Redacted::vouched(store.log_path_pattern())
}

/// As a shell takes it.
pub fn own_program() -> Redacted {
    let program = std::env::args_os().next().unwrap_or_default();
    Redacted::vouched(shlex::try_quote(&program.to_string_lossy()).unwrap_or_default())
}

pub fn host_of(spec: &JobSpec) -> Redacted {
    Redacted::vouched(spec.host())
}

/// Each is made of a socket's address and a scheme from a fixed list.
pub fn urls_of(monitor: &Monitor) -> Vec<Redacted> {
    monitor.urls.iter().map(Redacted::vouched).collect()
}

/// The system's words for an error's number.
pub fn system_error(error: &std::io::Error) -> Redacted {
    let number = error.raw_os_error().map(std::io::Error::from_raw_os_error);
    Redacted::vouched(number.unwrap_or_else(|| error.kind().into()).to_string())
}

pub fn duration(ms: u64) -> Redacted {
    Redacted::vouched(output::duration(ms))
}

pub fn size(bytes: u64) -> Redacted {
    Redacted::vouched(output::size(bytes))
}

pub fn count_of(count: u64, noun: &'static str) -> Redacted {
    Redacted::vouched(output::count_of(count, noun))
}
