//! Starting a shell in a session of its own, with one stream for all its output.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, getpriority_process, setpriority_process};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::os;

pub const TERMINAL_ROWS: u16 = 40;
pub const TERMINAL_COLUMNS: u16 = 120;
/// What a terminal in line mode takes of a line before its newline. It drops the rest.
pub const TERMINAL_LINE_BYTES: usize = if cfg!(target_os = "linux") { 4095 } else { 1023 };

/// No less than a host's socket holds. A program that exits with writes still queued, as Node may, loses what doesn't fit.
const PIPE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Closed,
    /// Open, though nothing ever comes.
    Silent,
    Terminal,
}

pub struct Spawned {
    /// Keeps a silent input open.
    pub input: Option<io::PipeWriter>,
    pub pid: i32,
    /// Non-blocking. Writing to it types, if it is a terminal.
    pub output: File,
    /// Identifies the command's end of `output` in other processes.
    pub stream: Option<String>,
}

/// What a process gives its children besides the environment. Pi's may have changed since it started the engine.
#[derive(Default)]
pub struct Inheritance {
    pub(super) umask: Option<u32>,
    pub(super) limits: Vec<(i32, libc::rlimit)>,
    pub(super) niceness: Option<i32>,
}

impl Inheritance {
    /// `umask` is for a system on which it can't be read from outside.
    pub fn of(parent: i32, umask: Option<u32>) -> Self {
        let found = os::inheritance(parent);
        let niceness = Pid::from_raw(parent.max(0)).and_then(|pid| getpriority_process(Some(pid)).ok());
        Self { umask: umask.or(found.umask), niceness, ..found }
    }

    /// Async-signal-safe. What the system refuses stays as the keeper has it.
    fn take_on(&self) {
        if let Some(umask) = self.umask {
            rustix::process::umask(Mode::from_bits_truncate(umask as _));
        }
        for (resource, limit) in &self.limits {
            // SAFETY: only reads `limit`.
            unsafe { libc::setrlimit(*resource as _, limit) };
        }
        if let Some(niceness) = self.niceness {
            let _ = setpriority_process(None, niceness);
        }
    }
}

pub fn spawn_shell(mut command: Command, input: Input, inheritance: Inheritance) -> io::Result<Spawned> {
    let tty = input == Input::Terminal;
    let (ours, theirs) = if tty { open_terminal()? } else { open_pipe()? };
    // Node makes a pipe that it writes to non-blocking. If both streams shared that flag, a warning on the one would
    // make the writes of other processes fail on the other.
    let errors = if tty { theirs.try_clone()? } else { os::open_again(&theirs)? };
    rustix::io::ioctl_fionbio(&ours, true)?;
    let stream = os::stream_name(theirs.as_fd());
    let (stdin, input) = match input {
        Input::Closed => (Stdio::null(), None),
        Input::Silent => io::pipe().map(|(reader, writer)| (reader.into(), Some(writer)))?,
        Input::Terminal => (theirs.try_clone()?.into(), None),
    };
    command.stdin(stdin).stdout(theirs).stderr(errors);
    // SAFETY: the closure makes only system calls, and descriptor 0 is open by the time it runs.
    unsafe {
        command.pre_exec(move || {
            os::reset_signal_dispositions();
            inheritance.take_on();
            rustix::process::setsid()?;
            if tty {
                rustix::process::ioctl_tiocsctty(BorrowedFd::borrow_raw(0))?;
            }
            Ok(())
        });
    }
    Ok(Spawned { input, pid: command.spawn()?.id() as i32, output: ours.into(), stream })
}

fn open_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    os::widen_pipe(reader.as_fd(), PIPE_BYTES);
    Ok((reader.into(), writer.into()))
}

fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let controller = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&controller)?;
    pty::unlockpt(&controller)?;
    let path = pty::ptsname(&controller, Vec::new())?;
    let terminal = rustix::fs::open(path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    tcsetwinsize(&terminal, Winsize { ws_row: TERMINAL_ROWS, ws_col: TERMINAL_COLUMNS, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((controller, terminal))
}
