//! Telling the model what a pipe hid from a result: an exit code, the end of a run, or output.

use super::wording;
use crate::control::wire::Finished;
use crate::engine::protocol::redacted::text;
use crate::engine::protocol::{Call, Redacted};
use crate::job::{Cause, JobSpec, Piped};
use crate::log::drop_side_files;
use crate::output::Verdict;
use crate::trace::OrTrace;

const DROPPED_BYTES: usize = 4000;

/// What a foreground result lacks. A temporary log that it doesn't name is removed.
pub fn result_note(finished: &Finished, spec: &JobSpec, is_in_store: bool, call: &Call) -> Option<Redacted> {
    // With `pipefail`, the line may have told the code itself.
    let is_hidden =
        |piped: &&Piped| matches!(finished.cause, Cause::Exit(code) if piped.may_be_cut || code != piped.code);
    let hidden = finished.piped.as_ref().filter(is_hidden).map(|piped| {
        let lead = if piped.code == 0 { "Note that" } else { "Not a success:" };
        text!("[{} {}.]", lead, wording::piped(piped, spec, call))
    });
    Redacted::join([hidden, dropped_note(finished, &spec.command, is_in_store, call)], "\n").non_empty()
}

fn dropped_note(finished: &Finished, command: &str, is_in_store: bool, call: &Call) -> Option<Redacted> {
    let path = finished.whole_log.as_ref()?;
    let note = call.log_at(path, command).or_trace("opening a tapped log").and_then(|(log, path)| {
        let (what, lines) = match finished.cause {
            Cause::Timeout => {
                ("was still holding back the output", log.digest(1, Verdict::Failed, DROPPED_BYTES, |_| false).text)
            }
            _ if finished.piped.is_none() => return None,
            _ => {
                let failures = log.unseen_failures(&finished.snapshot.tail, DROPPED_BYTES)?;
                (if failures.is_empty() { "dropped some failures" } else { "dropped these failures" }, failures)
            }
        };
        Some(Redacted::join([text!("[`tail` {}. Whole output: {}]", what, path), lines], "\n"))
    });
    if !is_in_store {
        drop_side_files(path);
        note.is_none().then(|| std::fs::remove_file(path));
    }
    note
}
