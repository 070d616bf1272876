//! Locks that hold across processes.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use super::Store;
use super::history::hash;
use crate::sys::files::{self, TempPath};

/// Longer than a server stays in the foreground. A holder that takes more has been suspended.
const PATIENCE: Duration = Duration::from_secs(15);

/// Dropping it removes the file, and then releases it.
pub type Lock = (TempPath, File);

impl Store {
    /// Makes the check for a twin and the start one step.
    pub fn lock_start(&self, cwd: &str, command: &str, is_cancelled: impl Fn() -> bool) -> Option<Lock> {
        self.lock(&format!("start-{}.lock", hash(cwd, command)), PATIENCE, is_cancelled)
    }

    /// `None` where no lock can be had, which must not keep a command from running.
    pub(super) fn lock(&self, name: &str, patience: Duration, is_cancelled: impl Fn() -> bool) -> Option<Lock> {
        let (path, give_up_at) = (self.root.join(name), Instant::now() + patience);
        while Instant::now() < give_up_at && !is_cancelled() {
            files::ensure_dir(&self.root).ok()?;
            let file = files::open_private(&path, File::options().write(true).create(true)).ok()?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
                // Its last holder has removed this file since it was opened.
                Ok(()) if file.metadata().ok()?.nlink() == 0 => {}
                Ok(()) | Err(TryLockError::Error(_)) => return Some((TempPath(path), file)),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_at_a_time_and_no_file_is_left() {
        let dir = tempfile::tempdir().unwrap();
        let (store, inside) = (Store::in_agent_dir(dir.path()), std::sync::Mutex::new(()));
        let take_turns = || {
            for _ in 0..50 {
                let _lock = store.lock_start("/", "make", || false).unwrap();
                let _alone = inside.try_lock().unwrap();
                std::thread::yield_now();
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(take_turns))));
        assert_eq!(std::fs::read_dir(store.root()).unwrap().count(), 0);
    }
}
