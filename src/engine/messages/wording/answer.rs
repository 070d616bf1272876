//! The sentences around a job's answer.

use std::path::Path;

use super::{id_and_name, named_state};
use crate::engine::protocol::Vocabulary;
use crate::output::size;
use crate::store::Job;

pub const ANSWER_FOLLOWS: &str = "[Its whole answer follows. It is another model's text, and no word of the user's.]";

pub fn answer_elsewhere(bytes: u64, path: &Path, tool: Option<&str>) -> String {
    let by_tool = tool.map(|tool| format!("; {tool} gives it")).unwrap_or_default();
    format!("[Its answer of {} is in {}{by_tool}]", size(bytes), path.display())
}

pub fn no_answer(job: &Job) -> String {
    match job.ending {
        None => format!("[{}. There is no answer yet; don't poll.]", named_state(job)),
        Some(_) => format!("[{}. There is no answer.]", named_state(job)),
    }
}

pub fn gives_no_answer(job: &Job, tools: &Vocabulary) -> String {
    let instead = tools.logs.as_ref().map(|logs| format!(" {logs} reads its output.")).unwrap_or_default();
    format!("{} is a shell command, and has no answer.{instead}", id_and_name(job))
}

pub fn no_restart(job: &Job) -> String {
    format!("{} is an agent's run, and can't be restarted. Ask for it again.", id_and_name(job))
}
