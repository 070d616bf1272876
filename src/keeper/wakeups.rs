//! All that can wake the keeper besides output and clients.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::{backend::SignalDelivery, exfiltrator::SignalOnly};

use crate::job::Cause;
use crate::sys::{self, ProcessId};

pub type Signals = SignalDelivery<UnixStream, SignalOnly>;

pub fn catch_signals() -> io::Result<Signals> {
    let (readable, writable) = UnixStream::pair()?;
    Signals::with_pipe(readable, writable, SignalOnly, [SIGCHLD, SIGHUP, SIGINT, SIGTERM])
}

/// Takes all that have come.
pub fn is_asked_to_end(signals: &mut Signals) -> bool {
    signals.pending().filter(|&signal| signal != SIGCHLD).count() > 0
}

/// Notices the death of a process that is not the keeper's child.
pub struct DeathWatch {
    pub process: ProcessId,
    /// Old kernels and some sandboxes offer none; then it is checked at `check_at`.
    pub fd: Option<OwnedFd>,
    pub check_at: Option<Instant>,
}

const CHECK_INTERVAL: Duration = Duration::from_millis(200);

impl DeathWatch {
    pub fn on(process: ProcessId) -> Self {
        // Checked after it is opened, or the descriptor could be for a successor.
        let fd = sys::exit_watch(process.pid).ok().filter(|_| process.is_alive());
        Self { process, check_at: fd.is_none().then(Instant::now), fd }
    }

    /// Once it has died, if the system tells.
    pub fn cause(&self) -> Option<Cause> {
        sys::exit_status(self.fd.as_ref()?.as_fd()).map(Cause::of_wait_status)
    }

    pub fn has_died(&mut self, fd_is_ready: bool, now: Instant) -> bool {
        let is_due = self.check_at.is_some_and(|at| at <= now);
        if is_due {
            self.check_at = Some(now + CHECK_INTERVAL);
        }
        fd_is_ready || (is_due && !self.process.is_alive())
    }
}
