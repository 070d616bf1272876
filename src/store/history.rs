//! How long commands took last time, by a hash of directory and command.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Store, read_versioned, write_versioned};

const MAX_RUNS: usize = 2000;
const LOCK_PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default, Serialize, Deserialize)]
struct Runs {
    /// Hash and milliseconds, oldest first.
    runs: Vec<(String, u64)>,
}

pub struct History {
    store: Store,
    lock_patience: Duration,
    cached: Runs,
    /// Tells whether another Pi has written since.
    cached_version: Option<(u64, i64, i64)>,
}

pub(super) fn hash(cwd: &str, command: &str) -> String {
    let digest = Sha256::new().chain_update(cwd).chain_update([0]).chain_update(command.trim()).finalize();
    digest[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl History {
    pub fn of(store: &Store) -> Self {
        Self { store: store.clone(), lock_patience: LOCK_PATIENCE, cached: Runs::default(), cached_version: None }
    }

    fn path(&self) -> PathBuf {
        self.store.root.join("history.json")
    }

    pub fn last_run_ms(&mut self, cwd: &str, command: &str) -> Option<u64> {
        let file = fs::metadata(self.path()).ok()?;
        let version = Some((file.ino(), file.mtime(), file.mtime_nsec()));
        if self.cached_version != version {
            self.cached = read_versioned(&self.path()).ok().flatten().unwrap_or_default();
            self.cached_version = version;
        }
        let hash = hash(cwd, command);
        self.cached.runs.iter().find(|(known, _)| *known == hash).map(|&(_, ms)| ms)
    }

    /// Starts a damaged history afresh, and leaves one from a later version alone.
    pub fn record(&mut self, cwd: &str, command: &str, ms: u64) -> std::io::Result<()> {
        // A result waits for this. Where the lock is held or refused, the worst is that one run time is forgotten.
        let _lock = self.store.lock("history.lock", self.lock_patience, || false);
        let Runs { mut runs } = read_versioned(&self.path()).ok().flatten().unwrap_or_default();
        let hash = hash(cwd, command);
        runs.retain(|(known, _)| *known != hash);
        runs.push((hash, ms));
        runs.drain(..runs.len().saturating_sub(MAX_RUNS));
        self.cached_version = None;
        write_versioned(&self.path(), &Runs { runs })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_at_once_lose_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let store = &Store::in_agent_dir(dir.path());
        std::thread::scope(|scope| {
            for cwd in ["/a", "/b"] {
                scope.spawn(move || {
                    let mut history = History { lock_patience: Duration::from_secs(30), ..History::of(store) };
                    (0..40).for_each(|n| history.record(cwd, &format!("make {n}"), n).unwrap())
                });
            }
        });
        let mut history = History::of(store);
        for (cwd, n) in ["/a", "/b"].into_iter().flat_map(|cwd| (0..40).map(move |n| (cwd, n))) {
            assert_eq!(history.last_run_ms(cwd, &format!("make {n}")), Some(n));
        }
        assert!(!fs::read_to_string(history.path()).unwrap().contains("make"));
    }

    #[test]
    fn the_oldest_run_makes_room() {
        let dir = tempfile::tempdir().unwrap();
        let mut history = History::of(&Store::in_agent_dir(dir.path()));
        fs::create_dir_all(history.store.root()).unwrap();
        let runs = (0..MAX_RUNS).map(|n| (hash("/", &n.to_string()), 1)).collect();
        write_versioned(&history.path(), &Runs { runs }).unwrap();
        history.record("/", "new", 2).unwrap();
        assert_eq!(["0", "1", "new"].map(|command| history.last_run_ms("/", command)), [None, Some(1), Some(2)]);
    }
}
