//! What other extensions learn of jobs.

use anyhow::Result;

use crate::engine::protocol::{Call, Description, Redacted, Slice};
use crate::job::Cause;
use crate::store::Job;

const MAX_SLICE_BYTES: u64 = 50 << 10;

pub fn job(job: &Job, call: &Call) -> Description {
    let spec = &job.record.spec;
    Description {
        id: job.id(),
        pid: (!job.record.queued).then_some(job.record.shell.pid),
        exit_code: job.cause().and_then(Cause::exit_code),
        signal: match job.cause() {
            Some(Cause::Signal(number)) => signal_hook::low_level::signal_name(number).map(Redacted::from),
            _ => None,
        },
        output_path: call.log_path_of(job),
        bytes_written: call.log_of(job).map_or(0, |log| log.end().offset),
        timeout_seconds: job.record.timeout_ms.map(|ms| ms as f64 / 1000.0),
        is_agent: spec.is_agent,
        name: spec.name.as_deref().map(|name| call.redact(name)),
        command: call.command_of(spec).unwrap_or_default(),
        cwd: call.redact(&spec.cwd),
    }
}

pub fn slice(job: &Job, bytes: u64, from_end: bool, call: &Call) -> Result<Slice> {
    let log = call.log_of(job)?;
    let (text, bytes_read) = log.slice(bytes.min(MAX_SLICE_BYTES) as usize, from_end);
    let truncated = (bytes_read as u64) < log.end().offset;
    // The cut may have gone through a character.
    let text = if truncated { text.piece(|text| text.trim_matches(char::REPLACEMENT_CHARACTER)) } else { text };
    Ok(Slice { text, bytes_read, truncated })
}
