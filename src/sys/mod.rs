//! All that differs between Linux and macOS, and all `unsafe`.
#![allow(unsafe_code)]

#[cfg(any(test, target_os = "macos"))]
#[cfg_attr(not(target_os = "macos"), expect(dead_code, reason = "only macOS asks for these records"))]
mod darwin;
mod family;
pub mod files;
mod machine;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod reader;
pub mod socket;
mod spawn;
mod vitals;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use rustix::event::PollFd;
use serde::{Deserialize, Serialize};

pub use family::{Census, Family};
pub use machine::Machine;
pub use os::{
    arguments, directory, exit_status, exit_watch, first_environment, has_pipe_as_input, ignores, own_executable,
    resume_when_orphaned, widen_pipe, withhold_stray_descriptors,
};
pub use reader::directory_of_reader;
pub use spawn::{Inheritance, Input, TERMINAL_COLUMNS, TERMINAL_LINE_BYTES, TERMINAL_ROWS, spawn_shell};
pub use vitals::Vitals;

/// The names of the shells' programs.
pub const SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "fish", "ksh"];

/// One row of the system's process table.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// This and `session` are 0 if they began with the kernel or outside our pid namespace.
    pub group: i32,
    pub session: i32,
    /// In the system's own unit; only ever compared.
    pub started: u64,
    pub zombie: bool,
    /// It is no zombie yet, but may have let go of its session and its descriptors.
    pub exiting: bool,
    pub stopped: bool,
    pub name: String,
}

impl Process {
    /// A child that the table leaves out, as it may one of another user's. Its `started` is 0.
    fn hidden(pid: i32, parent: i32) -> Option<Self> {
        // SAFETY: neither takes a pointer.
        let (group, session) = unsafe { (libc::getpgid(pid), libc::getsid(pid)) };
        let name = "hidden".into();
        let process =
            Self { pid, parent, group, session, started: 0, zombie: false, exiting: false, stopped: false, name };
        (pid > 0 && group >= 0 && session >= 0).then_some(process)
    }

    pub fn id(&self) -> ProcessId {
        static BOOT: LazyLock<u32> = LazyLock::new(os::boot);
        ProcessId { pid: self.pid, started: self.started, boot: *BOOT }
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

/// Processes at one moment, by parent.
pub struct ProcessTable(HashMap<i32, Vec<Process>>);

impl ProcessTable {
    pub fn read() -> Self {
        os::processes().into_iter().collect()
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

static ADOPTS_ORPHANS: OnceLock<bool> = OnceLock::new();

/// Whether orphaned descendants become a keeper's children, so that having no child means having no descendant. Some
/// sandboxes refuse this. Any process but a keeper finds out by asking not to adopt, which changes nothing.
pub fn adopts_orphans() -> bool {
    *ADOPTS_ORPHANS.get_or_init(|| os::set_adopting(false))
}

pub fn become_keeper() -> io::Result<()> {
    rustix::process::setsid()?;
    close_inherited_sockets();
    os::name_keeper();
    resume_when_orphaned();
    adopt_orphans();
    Ok(())
}

/// Where the system allows it.
pub fn adopt_orphans() {
    ADOPTS_ORPHANS.get_or_init(|| os::set_adopting(true));
}

/// Where close-on-exec is set in a second call, a keeper may start with the engine's link to another, which would then
/// never be seen to close. Call it before anything is opened.
fn close_inherited_sockets() {
    let entries: Vec<_> = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten().collect();
    for entry in entries {
        let fd = entry.file_name().to_str().and_then(|name| name.parse::<i32>().ok()).filter(|&fd| fd > 2);
        if let Some(fd) = fd.filter(|_| entry.path().metadata().is_ok_and(|it| it.file_type().is_socket())) {
            // SAFETY: nothing in this process owns it.
            unsafe { libc::close(fd) };
        }
    }
}

/// Of the whole machine, and up to a second old, since finding out may take a look at every socket.
pub fn all_listening() -> Vec<SocketAddr> {
    static LAST: Mutex<Option<(Instant, Vec<SocketAddr>)>> = Mutex::new(None);
    let mut last = LAST.lock();
    last.take_if(|(at, _)| at.elapsed() >= Duration::from_secs(1));
    last.get_or_insert_with(|| (Instant::now(), os::all_listening())).1.clone()
}

/// Milliseconds on a clock that nobody can set, and that goes on while the machine sleeps.
pub fn uptime_ms() -> u64 {
    let time = rustix::time::clock_gettime(os::UPTIME_CLOCK);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

/// Returns when one of these is ready, at the deadline, or on a signal.
pub fn poll_by(fds: &mut [PollFd], deadline: Option<Instant>) {
    let remaining = |at: Instant| at.saturating_duration_since(Instant::now()).min(Duration::from_secs(86400));
    let _ = rustix::event::poll(fds, deadline.and_then(|at| remaining(at).try_into().ok()).as_ref());
}

/// Milliseconds since the Unix epoch.
pub fn epoch_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

pub fn processes_in_group(group: i32) -> Vec<Process> {
    os::processes().into_iter().filter(|process| process.group == group).collect()
}

pub fn now_ms() -> u64 {
    epoch_ms(SystemTime::now())
}
