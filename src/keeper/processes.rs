//! The command's processes and its output stream.

use std::fs::File;
use std::io::{self, Write};
use std::process::Command;

use rustix::process::{Signal, WaitOptions, wait};

use super::lifecycle::World;
use crate::control::wire::Launch;
use crate::job::{Cause, Remains};
use crate::sys::{self, ADOPTS_ORPHANS, Census, Family, Process, ProcessId};

/// Typed text that the terminal has not taken yet. More than this is dropped.
const MAX_TYPED_BYTES: usize = 1 << 20;

pub struct Processes {
    pub shell: i32,
    pub shell_id: Option<ProcessId>,
    pub stream: Option<String>,
    pub output: File,
    pub output_ended: bool,
    pub typed: Vec<u8>,
    /// How the last child to exit did so. It stands for the ending of leftovers.
    pub last_exit: Cause,
    family: Family,
    has_children: bool,
    stopping: bool,
    /// The last count, until something may have changed.
    census: Option<Census>,
}

impl Processes {
    pub fn spawn(launch: &Launch) -> Result<Self, String> {
        let (shell, arguments) = launch.argv.split_first().ok_or("No shell was given.")?;
        let mut command = Command::new(shell);
        command.args(arguments).current_dir(&launch.spec.cwd);
        if let Some(env) = &launch.env {
            command.env_clear().envs(env.iter().map(|(name, value)| (name, value)));
        }
        let spawned = sys::spawn_shell(command, launch.spec.tty).map_err(|error| match error.raw_os_error() {
            Some(libc::E2BIG) => {
                format!("Cannot start {shell}: the command is too long for the system (E2BIG: {error}).")
            }
            _ => format!("Cannot start {shell}: {error}"),
        })?;
        Ok(Self {
            shell: spawned.pid,
            shell_id: ProcessId::of(spawned.pid),
            family: Family::under(std::process::id() as i32, spawned.pid, spawned.stream.clone()),
            stream: spawned.stream,
            output: spawned.output,
            output_ended: false,
            typed: Vec::new(),
            last_exit: Cause::Exit(0),
            has_children: true,
            stopping: false,
            census: None,
        })
    }

    /// Reaps dead children, and returns how the shell ended if it is among them.
    pub fn reap(&mut self) -> Option<Cause> {
        let mut shell_exit = None;
        self.census = None;
        // Bounded, so that a stream of dying children can't starve the loop. Each death wakes it again.
        for _ in 0..4096 {
            let waited = wait(WaitOptions::NOHANG);
            self.has_children = !matches!(waited, Err(rustix::io::Errno::CHILD));
            let Ok(Some((pid, status))) = waited else { break };
            self.last_exit =
                status.terminating_signal().map_or(Cause::Exit(status.exit_status().unwrap_or(1)), Cause::Signal);
            if pid.as_raw_nonzero().get() == self.shell {
                shell_exit = Some(self.last_exit);
            }
        }
        shell_exit
    }

    pub fn census(&mut self) -> &Census {
        self.census.get_or_insert_with(|| match (ADOPTS_ORPHANS && !self.has_children, self.stopping) {
            (true, _) => Census::default(),
            (false, true) => self.family.count_for_stop(&self.family.table()),
            (false, false) => self.family.count(&self.family.table()),
        })
    }

    pub fn remains(&mut self) -> Remains {
        Remains::of(self.census())
    }

    pub fn some_ids(&mut self) -> Vec<ProcessId> {
        self.census().living().take(32).map(Process::id).collect()
    }

    pub fn signal(&mut self, signals: &[Signal]) {
        self.census = None;
        let census = self.census();
        signals.iter().for_each(|&signal| census.signal(signal));
    }

    pub fn signal_to_stop(&mut self, signals: &[Signal]) {
        self.stopping = true;
        self.signal(signals);
    }

    pub fn type_in(&mut self, text: &[u8]) {
        if self.typed.len() + text.len() <= MAX_TYPED_BYTES {
            self.typed.extend_from_slice(text);
        }
        match self.output.write(&self.typed) {
            Ok(written) => drop(self.typed.drain(..written)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => self.typed.clear(),
        }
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
}
