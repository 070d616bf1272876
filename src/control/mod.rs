//! Starting a keeper and talking to it.

mod spare;
pub mod wire;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde::Serialize;

use crate::job::{Cause, Ending, Record, Remains};
use crate::store::{Folder, Job, SOCKET};
use crate::sys::{self, Census, Family, ProcessId, ProcessTable};
pub use spare::Spare;
use wire::{Launch, Order, Report};

/// From SIGTERM to SIGKILL.
pub const STOP_GRACE: Duration = Duration::from_secs(3);
/// From SIGKILL to naming the survivors.
pub const KILL_PATIENCE: Duration = Duration::from_millis(800);
/// A keeper that has not finished a stop by now is itself stuck.
pub const STOP_DEADLINE: Duration = Duration::from_secs(10);

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

/// The sending half of a link. A keeper that is gone shows at the receiving half.
#[derive(Clone)]
pub struct Remote(Arc<(UnixStream, Mutex<()>)>);

impl Remote {
    pub fn send(&self, order: &Order) {
        let _ = self.write(order);
    }

    fn write(&self, message: &impl Serialize) -> io::Result<()> {
        let _whole_lines = self.0.1.lock();
        (&self.0.0).write_all(&encode(message))
    }

    /// Ends a `receive` in another thread.
    pub fn hang_up(&self) {
        let _ = self.0.0.shutdown(Shutdown::Both);
    }
}

impl Read for Remote {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&self.0.0).read(buffer)
    }
}

pub enum Received {
    Report(Report),
    Nothing,
    Closed,
}

pub struct Link {
    reader: BufReader<Remote>,
    line: Vec<u8>,
    /// Set if the keeper is our child.
    child: Option<Child>,
}

impl Link {
    fn over(stream: UnixStream, child: Option<Child>) -> Self {
        Self { reader: BufReader::new(Remote(Arc::new((stream, Mutex::new(()))))), line: Vec::new(), child }
    }

    /// A keeper that waits for its `launch`, and exits if none comes.
    pub fn spawn() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut keeper = Command::new(sys::own_executable()?);
        keeper.arg0("bg-handoff").arg("keep").stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self::over(ours, Some(keeper.spawn()?)))
    }

    pub fn launch(&self, launch: &Launch) -> io::Result<()> {
        self.reader.get_ref().write(launch)
    }

    /// A socket's path may hold only about 100 bytes, so this connects from within the folder. Every other path in
    /// the program is absolute by then, which makes the change of directory harmless.
    pub fn connect(folder: &Folder) -> io::Result<Self> {
        static WORKING_DIRECTORY: Mutex<()> = Mutex::new(());
        let _ours = WORKING_DIRECTORY.lock();
        std::env::set_current_dir(&folder.0)?;
        let stream = UnixStream::connect(SOCKET);
        std::env::set_current_dir("/")?;
        Ok(Self::over(stream?, None))
    }

    pub fn remote(&self) -> Remote {
        self.reader.get_ref().clone()
    }

    fn is_running(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    pub fn keeper_pid(&self) -> Option<i32> {
        self.child.as_ref().map(|child| child.id() as i32)
    }

    pub fn receive_by(&mut self, deadline: Option<Instant>) -> Received {
        loop {
            let timeout = deadline.map(|at| at.saturating_duration_since(Instant::now()).max(Duration::from_millis(1)));
            let _ = self.reader.get_ref().0.0.set_read_timeout(timeout);
            match self.reader.read_until(b'\n', &mut self.line) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Received::Nothing,
                Ok(0) | Err(_) => return Received::Closed,
                Ok(_) => {
                    if let Ok(report) = serde_json::from_slice(&std::mem::take(&mut self.line)) {
                        return Received::Report(report);
                    }
                }
            }
        }
    }

    /// `None` once the keeper is gone.
    pub fn receive(&mut self) -> Option<Report> {
        match self.receive_by(None) {
            Received::Report(report) => Some(report),
            Received::Nothing | Received::Closed => None,
        }
    }

    /// Waits for the keeper's exit, so that it leaves no zombie.
    pub fn reap(mut self) {
        while self.receive().is_some() {}
        if let Some(child) = &mut self.child {
            let _ = child.wait();
        }
    }
}

/// The job's processes now. Empty if its keeper is gone.
pub fn census(record: &Record, table: &ProcessTable) -> Census {
    match record.keeper.is_alive() {
        true => Family::under(record.keeper.pid, record.shell.pid, record.stream.clone()).count(table),
        false => Census::default(),
    }
}

/// What a command's processes can be recognised by.
pub struct Traces<'a> {
    pub shell: ProcessId,
    pub stream: Option<String>,
    /// Empty for as long as the shell runs.
    pub left: &'a [ProcessId],
}

/// Kills what a dead keeper left.
///
/// A stored pid proves nothing: the session is the command's only if a process whose start time matches is still in
/// it. A client that saw the keeper die (`witnessed`) may also trust the pipe, and the session of a shell that ran
/// until then, since neither can have been reused yet.
pub fn kill_orphans(Traces { shell, stream, left }: Traces, witnessed: bool) -> Remains {
    let is_proven = left.iter().chain([&shell]).filter_map(ProcessId::find).any(|process| process.session == shell.pid);
    let has_just_exited = witnessed && left.is_empty() && ProcessId::of(shell.pid).is_none();
    // A terminal's name is free for reuse at once.
    let stream = stream.filter(|stream| witnessed && stream.starts_with("pipe:"));
    let mut family = Family::orphaned((is_proven || has_just_exited).then_some(shell.pid), stream, left);
    let give_up_at = Instant::now() + KILL_PATIENCE;
    loop {
        let census = family.count_for_stop(&ProcessTable::read());
        if census.living().next().is_none() || Instant::now() >= give_up_at {
            return Remains::of(&census);
        }
        census.signal(Signal::KILL);
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// For a job whose keeper is gone: makes sure that it has an ending, and no process.
pub fn settle(job: &Job, witnessed: bool) -> Ending {
    let at = if witnessed { sys::now_ms() } else { job.last_output_at() };
    let mut ending = job.ending_without_keeper(at);
    let is_lost = ending.cause == Cause::Lost && job.ending.is_none();
    // The folder may have been deleted, and its name taken by another job.
    let has_folder = job.folder.holds(&job.record);
    // A keeper that leaves in good order takes its socket with it.
    let has_crashed = has_folder && std::fs::remove_file(job.folder.0.join(SOCKET)).is_ok();
    if is_lost || has_crashed {
        let record = &job.record;
        let remains =
            kill_orphans(Traces { shell: record.shell, stream: record.stream.clone(), left: &record.left }, witnessed);
        ending.remains = if is_lost { remains } else { ending.remains };
    }
    if is_lost && has_folder {
        let _ = job.folder.write_ending(&ending);
    }
    ending
}

/// Connects to the job's keeper if it has one. If not, `job` has an ending afterwards, unless the keeper lives but
/// can't be reached.
pub fn attach(job: &mut Job) -> Option<Link> {
    if job.ending.is_some() && !job.left_processes() {
        return None;
    }
    let link = Link::connect(&job.folder).ok();
    if link.is_none() && !job.record.keeper.is_alive() {
        job.ending = Some(settle(job, false));
    } else if link.is_none() && job.ending.is_none() {
        job.ending = job.folder.read_ending().ok().flatten();
    }
    link
}
