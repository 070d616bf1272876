//! What is said of a job that can't go on.

use super::{COMMAND_BYTES, label};
use crate::config::{Settings, to_ms};
use crate::engine::protocol::Vocabulary;
use crate::engine::stall::Stall;
use crate::output::duration;
use crate::store::Job;

/// What is wrong and what to do, to follow the job's id.
fn sentences(job: &Job, stall: Stall, settings: &Settings, tools: &Vocabulary) -> (String, String) {
    let stop = tools.stop.as_ref().map_or("have the user stop it".into(), |stop| format!("stop it with {stop}"));
    let (state, advice) = match (stall, &tools.input) {
        (Stall::Prompt, input) if job.record.spec.tty => (
            "is waiting for input".into(),
            input.as_ref().map(|input| format!("Answer with {input}.")).unwrap_or_default(),
        ),
        (Stall::Prompt, input) => {
            let terminal =
                tools.run.as_ref().filter(|_| input.is_some()).map(|run| format!(", or with {run} and tty: true"));
            let advice = format!(
                "Nothing can be typed: {stop}, and run it with a flag that answers{}.",
                terminal.unwrap_or_default()
            );
            ("seems to be waiting for input, but has no terminal".into(), advice)
        }
        (Stall::Finished, _) => (
            "has printed its final tally, but sits idle: an open handle, or watch mode".into(),
            format!("Don't wait for its end: take that as its result, and {stop}."),
        ),
        (Stall::Crashed | Stall::Raised, _) => (
            "has crashed, and only its supervisor runs on".into(),
            "It won't be ready until the cause is fixed.".into(),
        ),
        (Stall::Silent, _) => (
            format!("may be stuck: no output and no use of the CPU for {}", duration(to_ms(settings.stall_seconds))),
            format!("If it should have moved by now, {stop}; if not, leave it."),
        ),
    };
    (state, advice)
}

pub fn stall(job: &Job, stall: Stall, settings: &Settings, tools: &Vocabulary) -> String {
    let (state, advice) = sentences(job, stall, settings, tools);
    format!("{state}. {advice}").trim_end().to_owned()
}

/// For a notice: in full, and in one line that names no tool.
pub fn stall_headers(job: &Job, stall: Stall, settings: &Settings, tools: &Vocabulary) -> (String, String) {
    let ((state, advice), id) = (sentences(job, stall, settings, tools), job.id());
    let full =
        format!("{id} {state} · {}\n{advice}\nLog: {}", label(job, COMMAND_BYTES), job.folder.log_path().display());
    (full, format!("{id} {state} · {}", label(job, 60)))
}
