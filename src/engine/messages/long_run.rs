//! The result of a build or test run that the model has waited for, in place of its long output.

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::control::wire::{Finished, Snapshot};
use crate::engine::protocol::redacted::{count_of, text};
use crate::engine::protocol::{Call, Redacted};
use crate::job::{Cause, JobSpec};
use crate::output::{self, Verdict};
use crate::route::{Printing, Recognised};
use crate::sys::files;
use crate::trace::OrTrace;

/// Output up to these sizes stays whole.
const SHORT_PASS_BYTES: u64 = 4 << 10;
const SHORT_FAILURE_BYTES: u64 = 8 << 10;
/// With the path and the exit code, a result stays under 1.5 KB and 8 KB.
const PASS_BYTES: usize = 1350;
const FAILURE_BYTES: usize = 7800;

/// `None` where the output is to stay as Pi's own tool gives it.
pub fn digest(
    finished: &Finished,
    spec: &JobSpec,
    line: &Recognised,
    temp_dir: &Path,
    call: &Call,
) -> Option<Redacted> {
    let (snapshot, has_passed) = (&finished.snapshot, finished.cause == Cause::Exit(0));
    let is_long = match line.printing {
        Printing::Progress if has_passed => snapshot.total_bytes > SHORT_PASS_BYTES,
        Printing::Progress | Printing::Report if !has_passed => snapshot.total_bytes > SHORT_FAILURE_BYTES,
        _ => false,
    };
    if !is_long || line.runs == 0 || spec.relayed || finished.cause.exit_code().is_none() {
        return None;
    }
    let path = snapshot.full_output_path.clone().map(PathBuf::from).or_else(|| save(snapshot, temp_dir))?;
    let (log, path) = call.log_at(&path, &spec.command).or_trace("opening a long run's output")?;
    // The result passes the hooks too, and such a hook would take the digest for the command's output.
    if log.hooks_drop_lines() {
        return None;
    }
    // The exit code of `a; b` is that of the last run alone.
    let (verdict, budget) = match !has_passed || (line.runs > 1 && output::shows_failure(&log)) {
        true => (Verdict::Failed, FAILURE_BYTES),
        false => (Verdict::Fine, PASS_BYTES),
    };
    let (code, lines) = (if has_passed { "Exit code 0. " } else { "" }, count_of(log.lines(), "line"));
    let closing = text!("[{}This is what matters of {}. Full output: {}]", code, lines, path);
    let digest = log.digest(1, verdict, budget.saturating_sub(closing.len()), |_| false);
    Some(text!("{}\n\n{}", digest.text, closing))
}

/// Output that Pi would not have cut has no file yet.
fn save(snapshot: &Snapshot, temp_dir: &Path) -> Option<PathBuf> {
    let path = snapshot.full_output_error.is_none().then(|| files::output_path_in(temp_dir))?;
    let bytes = BASE64_STANDARD.decode(&snapshot.raw.as_ref()?.newest).ok()?;
    files::replace(&path, |file| file.write_all(&bytes)).or_trace("saving a long run's output")?;
    Some(path)
}
