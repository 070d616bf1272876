//! The command's processes and its output stream.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions, wait, waitid, waitpid};

use super::lifecycle::World;
use super::wakeups::DeathWatch;
use crate::control::wire::{Launch, NotStarted};
use crate::job::{Cause, JobId, Remains};
use crate::sys::{self, Census, Family, Inheritance, Input, Process, ProcessId};

/// Empty until the spawn.
#[derive(Default)]
pub struct Processes {
    pub shell: i32,
    pub shell_id: Option<ProcessId>,
    pub stream: Option<String>,
    /// Kept past its end, since closing a terminal hangs up on what is left.
    output: Option<File>,
    output_ended: bool,
    _input: Option<PipeWriter>,
    /// Some had not ended by the time that SIGTERM gives them.
    pub needed_kill: bool,
    /// Of the last process to end, if the system tells.
    last_exit: Option<Cause>,
    last_watched: Option<ProcessId>,
    /// Until the shell is reaped, its pid, group and session can't pass to another.
    holds_shell: bool,
    family: Family,
    /// Daemons count too.
    pub has_children: bool,
    stopping: bool,
    is_host_gentle: bool,
    /// The last count, until something may have changed.
    census: Option<Census>,
}

impl Processes {
    pub fn spawn(launch: &Launch) -> Result<Self, NotStarted> {
        let (shell, arguments) = launch.argv.split_first().ok_or(NotStarted::Fault("no shell was given".into()))?;
        let mut command = Command::new(shell);
        command.args(arguments).current_dir(&launch.spec.cwd);
        command.env_clear().envs(launch.env.iter().map(|(name, value)| (name, value)));
        let inheritance = launch.spec.owner.as_ref().map(|owner| Inheritance::of(owner.process.pid, launch.umask));
        let input = if launch.spec.tty {
            Input::Terminal
        } else if launch.holds_input {
            Input::Silent
        } else {
            Input::Closed
        };
        let spawned =
            Self::of(command, input, inheritance.unwrap_or_default()).map_err(|error| match error.raw_os_error() {
                Some(libc::E2BIG) => NotStarted::Impossible(format!(
                    "Cannot start {shell}: the command is too long for the system (E2BIG: {error})."
                )),
                _ => NotStarted::Fault(format!("cannot start {shell}: {error}")),
            })?;
        Ok(Self { is_host_gentle: launch.spec.is_of_opencode(), ..spawned })
    }

    /// What waits in a queued command's place, so that the keeper's own loop need not.
    pub fn spawn_gate(launch: &Launch, id: JobId) -> io::Result<Self> {
        let mut command = Command::new(sys::own_executable()?);
        command.arg0("bg-handoff").args(["gate", &id.to_string()]);
        command.envs(launch.store.root().parent().map(|agent_dir| ("PI_CODING_AGENT_DIR", agent_dir)));
        Self::of(command, Input::Closed, Inheritance::default())
    }

    fn of(command: Command, input: Input, inheritance: Inheritance) -> io::Result<Self> {
        let spawned = sys::spawn_shell(command, input, inheritance)?;
        Ok(Self {
            shell: spawned.pid,
            shell_id: ProcessId::of(spawned.pid),
            family: Family::under(std::process::id() as i32, spawned.pid, spawned.stream.clone()),
            stream: spawned.stream,
            output: Some(spawned.output),
            _input: spawned.input,
            has_children: true,
            holds_shell: true,
            ..Self::default()
        })
    }

    /// Whether the shell's process still runs that program.
    pub fn is_still(&self, shell: &str) -> bool {
        self.shell_id.and_then(|id| id.find()).is_some_and(|process| shell.rsplit('/').next() == Some(&process.name))
    }

    /// All of them ignore SIGHUP, as after `nohup`.
    pub fn are_deaf_to_hangups(&mut self) -> bool {
        let is_deaf = |process: &&Process| sys::ignores(process.pid, libc::SIGHUP);
        let (deaf, others): (Vec<&Process>, Vec<&Process>) = self.census().living().partition(is_deaf);
        // A short step of a script may have ended since the count, and then seems to ignore nothing.
        !deaf.is_empty() && others.iter().all(|process| process.id().find().is_none())
    }

    /// `None` if no more can come.
    pub fn output(&self) -> Option<&File> {
        self.output.as_ref().filter(|_| !self.output_ended)
    }

    pub fn end_output(&mut self) {
        self.output_ended = true;
    }

    /// Reaps dead children, and returns how the shell ended if it is among them.
    pub fn reap(&mut self) -> Option<Cause> {
        let mut shell_exit = None;
        self.census = None;
        if !sys::adopts_orphans() {
            return self.look_at_shell();
        }
        // Bounded, so that a stream of dying children can't starve the loop. Each death wakes it again.
        for _ in 0..4096 {
            let waited = wait(WaitOptions::NOHANG);
            self.has_children = !matches!(waited, Err(rustix::io::Errno::CHILD));
            let Ok(Some((pid, status))) = waited else { break };
            self.last_exit = Some(Cause::of_wait_status(status.as_raw()));
            if pid.as_raw_nonzero().get() == self.shell {
                (shell_exit, self.holds_shell) = (self.last_exit, false);
            }
        }
        shell_exit
    }

    /// Where orphans are found by their session, the shell is left unreaped, so that no stranger can get that session.
    fn look_at_shell(&mut self) -> Option<Cause> {
        let shell = Pid::from_raw(self.shell).filter(|_| self.has_children)?;
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let status = waitid(WaitId::Pid(shell), options).ok()??;
        // macOS reports a stop too, and more than a byte of the code.
        let exit = status.exit_status().map(|code| Cause::Exit(code & 0xff));
        exit.or(status.terminating_signal().map(Cause::Signal)).inspect(|_| self.has_children = false)
    }

    /// Where orphans aren't adopted. One that is slow to leave the table is watched twice, and tells only the first time.
    pub fn note_death(&mut self, watch: &DeathWatch) {
        if self.last_watched.replace(watch.process) != Some(watch.process) {
            self.last_exit = watch.cause();
        }
    }

    /// For one that has ended.
    pub fn release_shell(&mut self) {
        if let Some(shell) = Pid::from_raw(self.shell).filter(|_| std::mem::take(&mut self.holds_shell)) {
            let _ = waitpid(Some(shell), WaitOptions::NOHANG);
        }
    }

    pub fn census(&mut self) -> &Census {
        self.census.get_or_insert_with(|| {
            let mut census = match (sys::adopts_orphans() && !self.has_children, self.stopping) {
                (true, _) => Census::default(),
                (false, true) => self.family.count_for_stop(&self.family.table()),
                (false, false) => self.family.count(&self.family.table()),
            };
            if self.holds_shell {
                census.vouch_for(self.shell, !self.has_children);
            }
            census
        })
    }

    pub fn remains(&mut self) -> Remains {
        Remains { needed_kill: self.needed_kill, ..Remains::of(self.census()) }
    }

    pub fn some_ids(&mut self) -> Vec<ProcessId> {
        self.census().living().take(32).map(Process::id).collect()
    }

    pub fn signal(&mut self, signals: &[Signal]) {
        self.census = None;
        let census = self.census();
        signals.iter().for_each(|&signal| census.signal(signal));
    }

    pub fn terminate_group(&mut self) {
        let shell = self.shell;
        self.census().signal_group(shell, Signal::TERM);
    }

    /// All are paused first. Some systems signal a group's members one by one, and the shell of `a; b` could start `b`.
    pub fn signal_to_stop(&mut self, signals: &[Signal]) {
        self.stopping = true;
        self.signal(&[&[Signal::STOP], signals].concat());
    }
}

impl World for Processes {
    fn is_deserted(&mut self) -> bool {
        self.output_ended && !self.has_members()
    }

    fn has_members(&mut self) -> bool {
        let has_children = self.has_children;
        let census = self.census();
        // A child that the count missed is one that forked and exited while the table was read.
        census.living().next().is_some() || (has_children && census.daemons.is_empty())
    }

    fn last_exit(&self) -> Cause {
        self.last_exit.unwrap_or(Cause::Unknown)
    }

    fn is_host_gentle(&self) -> bool {
        self.is_host_gentle
    }
}
