//! When the last lines came, by which a client can tell which program printed them.

use std::collections::VecDeque;

use crate::control::wire::Quiet;
use crate::sys::{self, ProcessId};

const KEPT: usize = 64;

#[derive(Default)]
pub struct Arrivals {
    /// The newlines so far and the `uptime_ms` of the last reads, newest first.
    reads: VecDeque<(u64, u64)>,
    /// The shell and its name, until it has been replaced by its last command.
    shell: Option<(ProcessId, String)>,
    shell_seen_at: u64,
}

impl Arrivals {
    pub fn from_shell(shell: Option<ProcessId>, path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        Self { shell: shell.map(|shell| (shell, name.to_owned())), ..Self::default() }
    }

    fn check_shell(&mut self) -> bool {
        self.shell.take_if(|(shell, name)| shell.find().is_none_or(|process| process.name != *name));
        self.shell.is_some()
    }

    pub fn note(&mut self, newlines: u64) {
        let now = sys::uptime_ms();
        // Once a millisecond is enough, and keeps a flood at its speed.
        if now > self.shell_seen_at && self.check_shell() {
            self.shell_seen_at = now;
        }
        // Of the reads within one line, the first ended the line before, and the last is the latest output.
        if self.reads.get(1).is_some_and(|&(earlier, _)| earlier == newlines) {
            self.reads.pop_front();
        }
        self.reads.truncate(KEPT);
        self.reads.push_front((newlines, now));
    }

    pub fn quiet_ms(&self) -> u64 {
        sys::uptime_ms().saturating_sub(self.reads.front().map_or(0, |&(_, at)| at))
    }

    pub fn report(&mut self, bytes: u64) -> Quiet {
        let newlines = self.reads.front().map_or(0, |&(newlines, _)| newlines);
        Quiet {
            bytes,
            arrivals: self.reads.iter().map(|&(so_far, at)| (newlines - so_far, at)).collect(),
            replaced_after: (!self.check_shell()).then_some(self.shell_seen_at),
        }
    }
}
