//! All that can wake the keeper besides output and clients.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use crate::job::Cause;
use crate::sys::{self, ProcessId};

pub struct Signals {
    pub readable: UnixStream,
    terminated: Arc<AtomicBool>,
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let (readable, writable) = UnixStream::pair()?;
        readable.set_nonblocking(true)?;
        let terminated = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, terminated.clone())?;
        }
        for signal in [SIGCHLD, SIGHUP, SIGINT, SIGTERM] {
            signal_hook::low_level::pipe::register(signal, writable.try_clone()?)?;
        }
        Ok(Self { readable, terminated })
    }

    /// Whether the keeper has been asked to end since the last call.
    pub fn drain(&mut self) -> bool {
        let _ = self.readable.read_to_end(&mut Vec::new());
        self.terminated.swap(false, Ordering::Relaxed)
    }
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
