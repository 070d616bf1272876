//! What a command's processes are doing.

use super::{Census, Process, os};

/// One process, at one moment.
#[derive(Default)]
pub struct Activity {
    /// With that of the children it has waited for.
    pub cpu_ms: u64,
    pub is_runnable: bool,
    pub started_uptime_ms: u64,
    pub stored: u64,
    pub written: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    pub pids: Vec<i32>,
    /// How many of those are no daemons.
    pub members: u64,
    pub cpu_ms: u64,
    /// These two change with each write to a disk, and with each write of data anywhere, output included.
    pub stored: u64,
    pub written: u64,
    pub is_runnable: bool,
    pub is_paused: bool,
    /// One of them is known to be blocked in a read of the command's terminal.
    pub reads_terminal: bool,
    /// For each `sleep` among them, how many seconds it was asked for, or 0 if that is not known.
    pub sleeps: Vec<f64>,
    /// Of those that are neither a `sleep` nor a shell, by `uptime_ms`.
    pub latest_start: Option<u64>,
    /// The shell has handed its process to a command.
    pub shell_is_replaced: bool,
}

impl Census {
    pub fn vitals(&self, shell: Option<i32>, terminal: Option<&str>) -> Vitals {
        let mut vitals = Vitals { members: self.living().count() as u64, ..Vitals::default() };
        // A build's daemon may do the work.
        for process in self.living().chain(&self.daemons) {
            let activity = os::activity(process);
            vitals.pids.push(process.pid);
            vitals.cpu_ms += activity.cpu_ms;
            vitals.stored = vitals.stored.wrapping_add(activity.stored);
            vitals.written = vitals.written.wrapping_add(activity.written);
            vitals.is_runnable |= activity.is_runnable;
            vitals.is_paused |= process.stopped;
            vitals.reads_terminal |= terminal.is_some_and(|terminal| os::reads(process.pid, terminal));
            if process.name == "sleep" {
                vitals.sleeps.push(os::arguments(process.pid).get(1).and_then(|time| seconds(time)).unwrap_or(0.0));
            } else if !is_shell(process) {
                vitals.shell_is_replaced |= Some(process.pid) == shell;
                vitals.latest_start = vitals.latest_start.max(Some(activity.started_uptime_ms));
            }
        }
        vitals.pids.sort_unstable();
        vitals
    }
}

/// By its program, since a script runs under a name of its own.
fn is_shell(process: &Process) -> bool {
    let arguments = os::arguments(process.pid);
    let program = arguments.first().map_or(process.name.as_str(), |path| path.rsplit('/').next().unwrap_or(path));
    super::SHELLS.contains(&program)
}

/// As `sleep` reads its argument.
fn seconds(text: &str) -> Option<f64> {
    let units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0), ("", 1.0)];
    units.iter().find_map(|(unit, factor)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * factor))
}
