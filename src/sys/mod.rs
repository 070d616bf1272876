//! All that differs between Linux and macOS, and all `unsafe`.
#![allow(unsafe_code)]

mod family;
pub mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod spawn;

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

pub use family::{Census, Family};
pub use os::{become_keeper, exit_watch, own_executable, widen_pipe, withhold_stray_descriptors};
pub use spawn::spawn_shell;

/// One row of the system's process table.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// In the system's own unit; only ever compared.
    pub started: u64,
    pub zombie: bool,
    pub name: String,
}

impl Process {
    pub fn id(&self) -> ProcessId {
        ProcessId { pid: self.pid, started: self.started, boot: boot() }
    }
}

/// Names one process for good. A pid alone may pass to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    pub started: u64,
    pub boot: u32,
}

impl ProcessId {
    pub fn of(pid: i32) -> Option<Self> {
        os::process(pid).map(|process| process.id())
    }

    /// `None` if it is gone, whoever has its pid now.
    pub fn find(&self) -> Option<Process> {
        os::process(self.pid).filter(|process| process.id() == *self)
    }

    pub fn is_alive(&self) -> bool {
        self.find().is_some_and(|process| !process.zombie)
    }
}

fn boot() -> u32 {
    static BOOT: OnceLock<u32> = OnceLock::new();
    *BOOT.get_or_init(os::boot)
}

/// Processes at one moment, by parent.
pub struct ProcessTable(HashMap<i32, Vec<Process>>);

impl ProcessTable {
    pub fn read() -> Self {
        os::processes().into_iter().collect()
    }

    /// At least the descendants of a keeper. Where the system can name those, the cost doesn't grow with the machine.
    pub fn below(keeper: i32) -> Self {
        os::descendants(keeper).map_or_else(Self::read, Self::from_iter)
    }

    fn all(&self) -> impl Iterator<Item = &Process> {
        self.0.values().flatten()
    }

    fn children(&self, pid: i32) -> &[Process] {
        self.0.get(&pid).map_or(&[], Vec::as_slice)
    }
}

impl FromIterator<Process> for ProcessTable {
    fn from_iter<I: IntoIterator<Item = Process>>(processes: I) -> Self {
        let mut by_parent: HashMap<i32, Vec<Process>> = HashMap::new();
        for process in processes {
            by_parent.entry(process.parent).or_default().push(process);
        }
        Self(by_parent)
    }
}

/// Whether orphaned descendants become the keeper's children, so that having no child means having no descendant.
pub const ADOPTS_ORPHANS: bool = cfg!(target_os = "linux");

/// Milliseconds since the Unix epoch.
pub fn epoch_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

pub fn now_ms() -> u64 {
    epoch_ms(SystemTime::now())
}
