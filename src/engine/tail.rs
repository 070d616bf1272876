//! Keeping what a final `tail` drops, and telling what matters of it.

use super::{Engine, wording};
use crate::control::wire::{Finished, TapPlan};
use crate::job::Cause;
use crate::log::{Log, drop_side_files};
use crate::output::{self, Verdict};
use crate::route;
use crate::trace::OrTrace;

const DROPPED_BYTES: usize = 4000;

impl Engine {
    pub(super) fn plan_taps(&self, argv: &[String], line: &str, tails: &[route::Tail]) -> Option<TapPlan> {
        let shell = argv.first()?.rsplit('/').next()?;
        if tails.is_empty() || !["bash", "sh", "dash", "zsh"].contains(&shell) {
            return None;
        }
        let fifo = |tail: &route::Tail| {
            (self.temp_dir.join(format!("bg-handoff-{:016x}.fifo", fastrand::u64(..))), tail.lines)
        };
        let fifos: Vec<_> = tails.iter().map(fifo).collect();
        let script =
            route::tapped_script(argv.last()?, line, tails.iter().zip(fifos.iter().map(|(path, _)| path.as_path())))?;
        Some(TapPlan { script, fifos })
    }
}

/// What the model should know of the output that a `tail` left out. A temporary log that it doesn't name is removed.
pub fn dropped_note(finished: &Finished, is_in_store: bool) -> Option<String> {
    let path = finished.whole_log.as_ref()?;
    let note = Log::open(path).or_trace("opening a tapped log").and_then(|log| match finished.cause {
        Cause::Timeout => {
            Some(wording::held_by_tail(&output::digest(&log, 1, Verdict::Failed, DROPPED_BYTES, |_| false).text, path))
        }
        cause => {
            let failures = output::unseen_failures(&log, &finished.snapshot.tail, DROPPED_BYTES)?;
            Some(wording::dropped_by_tail(&failures.text, path, cause == Cause::Exit(0)))
        }
    });
    if !is_in_store {
        drop_side_files(path);
        note.is_none().then(|| std::fs::remove_file(path));
    }
    note
}
