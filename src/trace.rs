//! What went wrong in bg-handoff itself, kept in the store for a bug report. It never holds output or the environment.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::sys::{self, files};

const FAULTS: &str = "faults.log";
const STEPS: &str = "trace.log";
/// Past this a file becomes `<name>.old`, and the one before that goes.
const MAX_FAULT_BYTES: u64 = 32 << 10;
const MAX_STEP_BYTES: u64 = 1 << 20;
const MAX_LINE_BYTES: usize = 500;

struct Trace {
    folder: PathBuf,
    role: &'static str,
    with_steps: bool,
}

static TRACE: OnceLock<Trace> = OnceLock::new();

/// Until this is called, nothing is written.
pub fn begin(folder: &Path, role: &'static str) {
    let with_steps = std::env::var_os("PI_BG_HANDOFF_DEBUG").is_some_and(|value| value == "1");
    TRACE.get_or_init(|| Trace { folder: folder.to_owned(), role, with_steps });
    std::panic::set_hook(Box::new(|panic| {
        // A formatted message may quote a command's output.
        let message = panic.payload().downcast_ref::<&str>().unwrap_or(&"");
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        fault(format_args!("panic at {place} {message}"));
    }));
}

pub fn fault(what: impl Display) {
    if let Some(trace) = TRACE.get() {
        trace.append(FAULTS, MAX_FAULT_BYTES, &what);
    }
    step(what);
}

/// Written only with `PI_BG_HANDOFF_DEBUG=1`.
pub fn step(what: impl Display) {
    if let Some(trace) = TRACE.get().filter(|trace| trace.with_steps) {
        trace.append(STEPS, MAX_STEP_BYTES, &what);
    }
}

/// The last `count` faults, oldest first.
pub fn recent_faults(folder: &Path, count: usize) -> Vec<String> {
    let path = folder.join(FAULTS);
    let bytes = [path.with_added_extension("old"), path].map(|path| fs::read(path).unwrap_or_default()).concat();
    let mut lines: Vec<String> = String::from_utf8_lossy(&bytes).lines().map(str::to_owned).collect();
    lines.split_off(lines.len().saturating_sub(count))
}

impl Trace {
    /// A failure here has nowhere to go.
    fn append(&self, name: &str, max_bytes: u64, what: &impl Display) {
        let path = self.folder.join(name);
        if fs::metadata(&path).is_ok_and(|file| file.len() > max_bytes) {
            let _ = fs::rename(&path, path.with_added_extension("old"));
        }
        let (version, pid) = (env!("CARGO_PKG_VERSION"), std::process::id());
        let mut line = format!("{} {version} {}[{pid}] {what}", sys::now_ms(), self.role).replace('\n', " ");
        line.truncate(line.floor_char_boundary(MAX_LINE_BYTES));
        let _ = files::ensure_dir(&self.folder)
            .and_then(|()| files::open_private(&path, File::options().append(true).create(true)))
            .and_then(|mut file| file.write_all((line + "\n").as_bytes()));
    }
}

/// For an error that the work goes on without.
pub trait OrTrace<T> {
    fn or_trace(self, doing: &str) -> Option<T>;
}

impl<T, E: Display> OrTrace<T> for Result<T, E> {
    fn or_trace(self, doing: &str) -> Option<T> {
        self.map_err(|error| fault(format_args!("{doing}: {error}"))).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_stay_bounded_and_the_newest_are_kept() {
        let dir = tempfile::tempdir().unwrap();
        let trace = Trace { folder: dir.path().join("store"), role: "test", with_steps: false };
        (0..1000).for_each(|n| trace.append(FAULTS, MAX_FAULT_BYTES, &format_args!("{n}\n{}", "é".repeat(n))));
        let bytes: u64 = fs::read_dir(&trace.folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
        assert!(bytes <= 2 * (MAX_FAULT_BYTES + MAX_LINE_BYTES as u64 + 1));
        let recent = recent_faults(&trace.folder, 2);
        assert!(recent.len() == 2 && recent[0].contains("] 998 é") && recent[1].contains("] 999 é"), "{recent:?}");
    }
}
