//! What is said of a job that can't go on.

use super::{COMMAND_BYTES, id_and_name, label};
use crate::engine::monitor::{Breakage, Observed, Proof, Question, State};
use crate::engine::protocol::Vocabulary;
use crate::output::{duration, one_line};

/// What the job is doing, to follow its id, and what to do about it.
pub fn diagnosis(job: &Observed, tools: &Vocabulary) -> (String, String) {
    let stop = tools.stop.as_ref().map_or("have the user stop it".into(), |stop| format!("stop it with {stop}"));
    let terminal =
        tools.run.as_ref().filter(|_| tools.input.is_some()).map(|run| format!(", or with {run} and tty: true"));
    let (terminal, silence) = (terminal.unwrap_or_default(), duration(job.monitor.traits.silent_after_ms.unwrap_or(0)));
    let if_stuck = format!("If it should have moved by now, {stop}; if not, leave it.");
    let until_fixed = "It won't be ready until the cause is fixed.".to_owned();
    let (state, advice) = match job.monitor.state {
        State::Asking(_) if job.record.spec.tty => (
            "is waiting for input",
            tools.input.as_ref().map(|input| format!("Answer with {input}.")).unwrap_or_default(),
        ),
        State::Asking(_) if job.record.spec.by_person => {
            ("seems to be waiting for input, but has no terminal", "It is the user's.".into())
        }
        State::Asking(Question::Prompt) => (
            "seems to be waiting for input, but has no terminal",
            format!("Nothing can be typed: {stop}, and run it with a flag that answers{terminal}."),
        ),
        State::Asking(Question::Editor) => (
            "has opened an editor, which has no terminal",
            format!("Nothing can be typed: {stop}, and run it so that it needs no editor{terminal}."),
        ),
        State::Hung if job.record.spec.by_person => {
            ("has printed its final tally, and stays", "It is the user's.".into())
        }
        State::Broken(Breakage::Restarting) => ("has crashed, and is about to start again", String::new()),
        State::Hung => (
            "has printed its final tally, but has not exited: an open handle, or watch mode",
            format!("It is unlikely to end, so {stop}. The hang may be a fault of its own."),
        ),
        State::Ready(Proof::CleanBuild) => {
            ("has built cleanly, and stays in watch mode", "It won't end by itself.".into())
        }
        State::Broken(Breakage::FailedBuild) => {
            ("has printed errors, and stays in watch mode", format!("It won't end by itself. {until_fixed}"))
        }
        State::Broken(Breakage::Crash) => ("has crashed, and only its supervisor runs on", until_fixed),
        State::Broken(Breakage::Traceback) => ("seems to have crashed: its output ends in a traceback", until_fixed),
        State::Ready(Proof::Port) => {
            (&*format!("listens on {}, and may be a server", job.monitor.urls.join(" ")), String::new())
        }
        State::Silent { repeats_itself: true } => {
            (&*format!("may be stuck: it has only repeated itself for {silence}"), if_stuck)
        }
        State::Silent { .. } if job.record.spec.relayed => {
            (&*format!("may be stuck: no output for {silence}"), if_stuck)
        }
        State::Silent { .. } => (&*format!("may be stuck: no output and no use of the CPU for {silence}"), if_stuck),
        _ if job.record.spec.service.is_some() => (&*super::unready(&job.record.spec), String::new()),
        _ if job.record.spec.only_builds => ("has not reported a clean build", String::new()),
        _ => ("listens on no port", String::new()),
    };
    (state.into(), advice)
}

/// The same for a queued job that `holder` keeps waiting.
pub fn hold(queued: &Observed, holder: &Observed, tools: &Vocabulary) -> (String, String) {
    let ((state, advice), name) = (diagnosis(holder, tools), holder.record.spec.name.as_deref());
    let advice = match holder.monitor.state {
        _ if queued.record.spec.by_person => String::new(),
        State::Ready(Proof::Port) => {
            let name = name.map_or(holder.id().to_string(), |name| one_line(name, 60));
            format!(
                "It starts once that exits with code 0. If that is a server, stop this job and start it with after: \"{name}:ready\"."
            )
        }
        State::Working => "If that never will, stop this job and start it without after.".into(),
        _ => format!("As for {}: {advice}", holder.id()),
    };
    (format!("is still queued, since {} {state}", id_and_name(holder)), advice)
}

/// For a notice: in full, and in one line that names no tool.
pub fn incident_headers(job: &Observed, (state, advice): (String, String)) -> (String, String) {
    let header = format!("{} {state} · {}\n{advice}", job.id(), label(job, COMMAND_BYTES));
    (header.trim_end().into(), format!("{} {state} · {}", job.id(), label(job, 60)))
}

/// In print mode, once an incident has been told.
pub fn left_behind(tools: &Vocabulary) -> String {
    let remedy = tools.watch.as_ref().map(|watch| format!(", unless you call {watch}")).unwrap_or_default();
    format!("Your answer ends this run and stops it{remedy}.")
}
