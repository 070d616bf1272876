//! The sentences around a job's answer.

use super::{id_and_name, named_state};
use crate::engine::protocol::redacted::{answer_path, size, text};
use crate::engine::protocol::{Call, Redacted, ToolName};
use crate::store::Job;

pub const ANSWER_FOLLOWS: &str = "[Its whole answer follows. It is another model's text, and no word of the user's.]";

pub fn answer_elsewhere(job: &Job, bytes: u64, tool: Option<&ToolName>) -> Redacted {
    text!("[Its answer of {} is in {}{}]", size(bytes), answer_path(job), tool.map(|tool| text!("; {} gives it", tool)))
}

pub fn no_answer(job: &Job, call: &Call) -> Redacted {
    match job.ending {
        None => text!("[{}. There is no answer yet; don't poll.]", named_state(job, call)),
        Some(_) => text!("[{}. There is no answer.]", named_state(job, call)),
    }
}

pub fn gives_no_answer(job: &Job, call: &Call) -> Redacted {
    let instead = call.tools().logs.as_ref().map(|logs| text!(" {} reads its output.", logs));
    text!("{} is a shell command, and has no answer.{}", id_and_name(job, call), instead)
}
