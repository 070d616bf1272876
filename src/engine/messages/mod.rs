//! What the model and the person are told of jobs, with the receipts for it. Nothing here changes a job.

pub mod answer;
pub mod budget;
pub mod crash;
pub mod endings;
pub mod incidents;
pub mod labels;
pub mod long_run;
pub mod matches;
pub mod reaction;
pub mod tail;
pub mod wording;

use super::protocol::redacted::{RedactedExcerpt, RedactedLog, log_path_pattern, text};
use super::protocol::{Call, Redacted};
use crate::control;
use crate::job::Status;
use crate::output;
use crate::store::{Job, Store};

/// As a handoff shows them.
pub fn last_lines(log: &RedactedLog) -> RedactedExcerpt {
    log.latest(1, 40, 8 << 10)
}

/// For the person: why it failed, or else its latest line.
pub fn gist_of(job: &Job, call: &Call) -> Option<String> {
    let log = call.log_of(job).ok()?;
    output::gist(&log, job.status() == Status::Failed)
}

/// Where a full-screen program runs, its screen takes the place of the lines that it has drawn.
pub fn split_at_screen(
    job: &Job,
    log: &RedactedLog,
    mut excerpt: RedactedExcerpt,
    call: &Call,
) -> (RedactedExcerpt, Option<Redacted>) {
    let Some(terminal) = control::terminal_of(job) else { return (excerpt, None) };
    let Some(rows) = terminal.screen else { return (excerpt, None) };
    let drawn_from = excerpt.span().and_then(|(first, _)| output::full_screen_from(log, first));
    excerpt.retain(|row| Some(row.last_line()) < drawn_from);
    (excerpt, Some(wording::screen(call.screen_of(job, &rows), terminal.coloured.cursor.0)))
}

/// Where the logs of these jobs are. `None` if the caller may not read one of them.
pub fn where_logs_are<'a>(store: &Store, mut jobs: impl Iterator<Item = &'a Job>, call: &Call) -> Option<Redacted> {
    (!jobs.any(|job| call.gets_only_result(job))).then(|| text!("Logs: {}", log_path_pattern(store)))
}
