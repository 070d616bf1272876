//! Telling the model what a pipe hid from a result: an exit code, the end of a run, or output.

use crate::control::wire::Finished;
use crate::engine::protocol::Call;
use crate::job::Cause;
use crate::log::drop_side_files;
use crate::output::{self, Verdict};
use crate::trace::OrTrace;

const DROPPED_BYTES: usize = 4000;

/// What a foreground result lacks. A temporary log that it doesn't name is removed.
pub fn result_note(finished: &Finished, command: &str, is_in_store: bool, call: &Call) -> Option<String> {
    // With `pipefail`, the line may have told the code itself.
    let piped = finished
        .piped
        .iter()
        .filter(|it| matches!(finished.cause, Cause::Exit(code) if it.may_be_cut || code != it.code));
    let notes = piped.map(|piped| format!("[Not a success: {piped}.]")).chain(dropped_note(
        finished,
        command,
        is_in_store,
        call,
    ));
    notes.reduce(|first, second| format!("{first}\n{second}"))
}

fn dropped_note(finished: &Finished, command: &str, is_in_store: bool, call: &Call) -> Option<String> {
    let path = finished.whole_log.as_ref()?;
    let note = call.log_at(path, command).or_trace("opening a tapped log").and_then(|log| {
        let (what, digest) = match finished.cause {
            Cause::Timeout => (
                "was still holding back the output",
                output::digest(&log, 1, Verdict::Failed, DROPPED_BYTES, |_| false),
            ),
            _ if finished.piped.is_none() => return None,
            _ => ("dropped these failures", output::unseen_failures(&log, &finished.snapshot.tail, DROPPED_BYTES)?),
        };
        Some(format!("[`tail` {what}. Whole output: {}]\n{}", path.display(), digest.text))
    });
    if !is_in_store {
        drop_side_files(path);
        note.is_none().then(|| std::fs::remove_file(path));
    }
    note
}
