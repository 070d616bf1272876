//! What is said of a job that can't go on.

use super::{COMMAND_BYTES, NAME_BYTES, id_and_name, labelled, name_of};
use crate::engine::monitor::{Breakage, Observed, Proof, Question, State};
use crate::engine::protocol::redacted::{duration, text, urls_of};
use crate::engine::protocol::{Call, Redacted, Vocabulary};

/// What the job is doing, to follow its id, and what to do about it.
pub fn diagnosis(job: &Observed, call: &Call) -> (Redacted, Redacted) {
    let (spec, tools) = (&job.record.spec, call.tools());
    let stop = tools.stop.as_ref().map_or("have the user stop it".into(), |stop| text!("stop it with {}", stop));
    let terminal = tools.input.as_ref().and(tools.run.as_ref()).map(|run| text!(", or with {} and tty: true", run));
    let silence = duration(job.monitor.traits.silent_after_ms.unwrap_or(0));
    let if_stuck = text!("If it should have moved by now, {}; if not, leave it.", stop);
    let until_fixed = Redacted::from("It won't be ready until the cause is fixed.");
    let no_advice = Redacted::default();
    match job.monitor.state {
        State::Asking(_) if spec.tty => (
            "is waiting for input".into(),
            tools.input.as_ref().map_or(no_advice, |input| text!("Answer with {}.", input)),
        ),
        State::Asking(_) if spec.by_person => {
            ("seems to be waiting for input, but has no terminal".into(), "It is the user's.".into())
        }
        State::Asking(Question::Prompt) => (
            "seems to be waiting for input, but has no terminal".into(),
            text!("Nothing can be typed: {}, and run it with a flag that answers{}.", stop, terminal),
        ),
        State::Asking(Question::Editor) => (
            "has opened an editor, which has no terminal".into(),
            text!("Nothing can be typed: {}, and run it so that it needs no editor{}.", stop, terminal),
        ),
        State::Hung if spec.by_person => ("has printed its final tally, and stays".into(), "It is the user's.".into()),
        State::Broken(Breakage::Restarting) => ("has crashed, and is about to start again".into(), no_advice),
        State::Hung => (
            "has printed its final tally, but has not exited: an open handle, or watch mode".into(),
            text!("It is unlikely to end, so {}. The hang may be a fault of its own.", stop),
        ),
        State::Ready(Proof::CleanBuild) => {
            ("has built cleanly, and stays in watch mode".into(), "It won't end by itself.".into())
        }
        State::Broken(Breakage::FailedBuild) => {
            ("has printed errors, and stays in watch mode".into(), text!("It won't end by itself. {}", until_fixed))
        }
        State::Broken(Breakage::Crash) => ("has crashed, and only its supervisor runs on".into(), until_fixed),
        State::Broken(Breakage::Traceback) => {
            ("seems to have crashed: its output ends in a traceback".into(), until_fixed)
        }
        State::Ready(Proof::Port) => {
            (text!("listens on {}, and may be a server", Redacted::join(urls_of(&job.monitor), " ")), no_advice)
        }
        State::Silent { repeats_itself: true } => {
            (text!("may be stuck: it has only repeated itself for {}", silence), if_stuck)
        }
        State::Silent { .. } if spec.relayed => (text!("may be stuck: no output for {}", silence), if_stuck),
        State::Silent { .. } => (text!("may be stuck: no output and no use of the CPU for {}", silence), if_stuck),
        _ if spec.service.is_some() => (super::unready(spec, call), no_advice),
        _ if spec.only_builds => ("has not reported a clean build".into(), no_advice),
        _ => ("listens on no port".into(), no_advice),
    }
}

/// The same for a queued job that `holder` keeps waiting.
pub fn hold(queued: &Observed, holder: &Observed, call: &Call) -> (Redacted, Redacted) {
    let (state, advice) = diagnosis(holder, call);
    let advice = match holder.monitor.state {
        _ if queued.record.spec.by_person => Redacted::default(),
        State::Ready(Proof::Port) => text!(
            "It starts once that exits with code 0. If that is a server, stop this job and start it with after: \"{}:ready\".",
            name_of(holder, call).unwrap_or_else(|| text!("{}", holder.id()))
        ),
        State::Working => "If that never will, stop this job and start it without after.".into(),
        _ => text!("As for {}: {}", holder.id(), advice),
    };
    (text!("is still queued, since {} {}", id_and_name(holder, call), state), advice)
}

/// For a notice: in full, and in one line that names no tool.
pub fn incident_headers(job: &Observed, (state, advice): (Redacted, Redacted), call: &Call) -> (Redacted, Redacted) {
    let words = text!("{} {}", job.id(), state);
    let header = Redacted::join([labelled(words.clone(), job, COMMAND_BYTES, call), advice], "\n");
    (header.piece(str::trim_end), labelled(words, job, NAME_BYTES, call))
}

/// In print mode, once an incident has been told.
pub fn left_behind(tools: &Vocabulary) -> Redacted {
    let remedy = tools.watch.as_ref().map(|watch| text!(", unless you call {}", watch));
    text!("Your answer ends this run and stops it{}.", remedy)
}
