//! What other extensions learn of jobs.

use anyhow::Result;

use crate::engine::protocol::{Call, Description, Slice};
use crate::job::Cause;
use crate::log::Filtered;
use crate::output::clean;
use crate::store::Job;

const MAX_SLICE_BYTES: u64 = 50 << 10;

pub fn job(job: Job, call: &Call) -> Description {
    Description {
        id: job.id(),
        pid: (!job.record.queued).then_some(job.record.shell.pid),
        exit_code: job.cause().and_then(Cause::exit_code),
        signal: match job.cause() {
            Some(Cause::Signal(number)) => signal_hook::low_level::signal_name(number),
            _ => None,
        },
        bytes_written: call.log_of(&job).map_or(0, |log| log.end().offset),
        timeout_seconds: job.record.timeout_ms.map(|ms| ms as f64 / 1000.0),
        is_agent: job.record.spec.is_agent,
        name: job.record.spec.name,
        command: job.record.spec.command,
        cwd: job.record.spec.cwd,
    }
}

pub fn slice(job: &Job, bytes: u64, from_end: bool, call: &Call) -> Result<Slice> {
    let log = call.log_of(job)?;
    let (total, length) = (log.end().offset, bytes.min(MAX_SLICE_BYTES) as usize);
    let raw = if from_end { log.bytes_before(total, length) } else { log.bytes_at(0, length) };
    let lines = raw.split(|&byte| byte == b'\n');
    let first = if from_end { log.end().newlines + 2 - lines.clone().count() as u64 } else { 1 };
    let shown = |(line, number)| match log.filtered(number) {
        Filtered::Changed(text) => Some(text),
        Filtered::Hidden if number <= log.lines() => None,
        _ => Some(clean(line)),
    };
    let text = lines.zip(first..).filter_map(shown).collect::<Vec<_>>().join("\n");
    let truncated = (raw.len() as u64) < total;
    // The cut may have gone through a character.
    let text = if truncated { text.trim_matches(char::REPLACEMENT_CHARACTER).into() } else { text };
    Ok(Slice { text, bytes_read: raw.len(), truncated })
}
