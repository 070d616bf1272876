//! What a job is and how it can end. These types are stored, so a change to one is a change of format.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::sys::{self, Census, Machine, Process, ProcessId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(type = "string"))]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "j{}", self.0)
    }
}

impl FromStr for JobId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        text.strip_prefix(['j', 'J']).unwrap_or(text).parse().map(Self).map_err(|_| "a job id looks like j3")
    }
}

impl From<JobId> for String {
    fn from(id: JobId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for JobId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub enum Policy {
    Wake,
    Notify,
    Silent,
}

/// Whether a notice carries a job's answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Delivery {
    Never,
    WhenSmall,
    Always,
}

/// A job that gives an answer finds its folder in this variable, and leaves the answer there under this name.
pub const FOLDER_VARIABLE: &str = "BG_HANDOFF_FOLDER";
pub const ANSWER_FILE: &str = "answer.md";
/// A relay finds in this variable where to leave the result of the extension that has run the command.
pub const RESULT_VARIABLE: &str = "BG_HANDOFF_RESULT";
pub const ATTESTATION_FILE: &str = "attestation.json";

/// One agent: a Pi, through its reloads and changes of session, or a sub-agent that runs in its process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    #[serde(flatten)]
    pub process: ProcessId,
    /// `None` is the process's own agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The name of its program, unless that is Pi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

/// What its declaration says shows that a service is ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Ready {
    Port(u16),
    Pattern(String),
}

impl Ready {
    /// Any text that is no number is a pattern, which has yet to be compiled.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        if text.trim().trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            let port = text.trim().parse().ok().filter(|&port| port > 0);
            return port.map(Self::Port).ok_or_else(|| anyhow::anyhow!("A port is from 1 to 65535."));
        }
        Ok(Self::Pattern(text.into()))
    }
}

impl fmt::Display for Ready {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Port(port) => port.fmt(out),
            Self::Pattern(pattern) => pattern.fmt(out),
        }
    }
}

/// A job that someone has said is meant to run on, or is a step on the way to one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Service {
    pub ready: Option<Ready>,
    /// Its keeper starts it again after a crash.
    pub restart: bool,
    /// If a file of its project has it under its name, a short hash of what that said.
    pub declaration: Option<String>,
}

/// The latest crash after which a keeper has started its service again, or is about to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Crash {
    /// How many there have been.
    pub count: u32,
    pub cause: Cause,
    /// The lines of the run that crashed.
    pub first_line: u64,
    pub last_line: u64,
    /// From the job's `started_at` to the next run, once that has begun.
    pub restarted_ms: Option<u64>,
}

/// What is known of a job before it starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobSpec {
    pub command: String,
    /// The command as the model wrote it, if a gate has changed that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<String>,
    pub cwd: String,
    /// The directory of its project, if that is another.
    pub project: Option<String>,
    pub name: Option<String>,
    /// Who is told of the ending. The command line starts jobs with none.
    pub owner: Option<Owner>,
    pub session: Option<String>,
    /// Names the place in the conversation where it started.
    pub anchor: Option<String>,
    /// `None` follows the settings.
    pub policy: Option<Policy>,
    pub detached: bool,
    pub tty: bool,
    /// The program that runs the command, unless another extension does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell_program: Option<String>,
    /// A hash of the shell and the prefix with which a host has started this terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell_mark: Option<String>,
    /// Known never to end by itself.
    pub endless: bool,
    /// Of those, a watcher that serves nothing.
    pub only_builds: bool,
    /// Known to take long.
    pub slow: bool,
    /// Known to end, even if it holds a port.
    pub ends: bool,
    pub by_person: bool,
    /// The log holds what entered the line's `tail`.
    pub tapped: bool,
    /// Another extension runs it. Its keeper has only the process that relays its output and its exit code.
    #[serde(default)]
    pub relayed: bool,
    /// The user has said that what that extension reports as it runs needs no masking.
    pub shows_live_output: bool,
    /// No model may learn of it.
    pub hidden: bool,
    /// A pattern whose matches wake the model.
    pub watch: Option<String>,
    /// The job that must first succeed, as it was called at the start.
    pub after: Option<JobId>,
    /// That job's `Record::lineage`, by which its restarts are followed.
    pub after_lineage: Option<String>,
    /// The caller has said that that job is a server, so its port counts as success.
    pub after_ready: bool,
    /// The lineages of more jobs that must be ready first.
    pub also_after: Vec<String>,
    pub service: Option<Service>,
    /// The job of which this is the restart, and the key of the first in that row of restarts.
    pub replaces: Option<JobId>,
    pub first_key: Option<String>,
    /// It gives an answer besides its log, and `command` only describes it.
    pub answer: Option<Delivery>,
    /// As whoever started it says.
    pub is_agent: bool,
}

impl JobSpec {
    /// The command before a gate could put a secret into it.
    pub fn as_written(&self) -> &str {
        self.written.as_deref().unwrap_or(&self.command)
    }

    pub fn host(&self) -> &str {
        self.owner.as_ref().and_then(|owner| owner.host.as_deref()).unwrap_or("Pi")
    }

    /// Its commands end in another way than Pi's: a stop begins with SIGTERM, and an exit waits for the output to close.
    pub fn is_of_opencode(&self) -> bool {
        self.host() == "OpenCode"
    }

    pub fn project(&self) -> &str {
        self.project.as_ref().unwrap_or(&self.cwd)
    }

    /// Another extension runs it, and may mask only its result. So the model gets that result in place of the log.
    pub fn withholds_output(&self) -> bool {
        self.relayed && !self.shows_live_output
    }

    pub fn ready(&self) -> Option<&Ready> {
        self.service.as_ref()?.ready.as_ref()
    }

    pub fn restarts(&self) -> bool {
        self.service.as_ref().is_some_and(|service| service.restart)
    }

    pub fn is_declared(&self) -> bool {
        self.service.as_ref().is_some_and(|service| service.declaration.is_some())
    }

    /// The lineage of each job that it comes after, with whether that is said to be a server.
    pub fn conditions(&self) -> impl Iterator<Item = (&String, bool)> {
        let first = self.after_lineage.iter().map(|lineage| (lineage, self.after_ready));
        first.chain(self.also_after.iter().map(|lineage| (lineage, true)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: JobId,
    #[serde(flatten)]
    pub spec: JobSpec,
    /// Milliseconds since the Unix epoch, like every stored time.
    pub started_at: u64,
    pub keeper: ProcessId,
    pub shell: ProcessId,
    /// Identifies the output pipe in the job's processes.
    pub stream: Option<String>,
    /// Counted from the start.
    pub timeout_ms: Option<u64>,
    /// The job is what a foreground command left running.
    pub leftover: bool,
    /// Some of what still ran at the shell's exit, by which to find the rest if the keeper dies.
    pub left: Vec<ProcessId>,
    /// Where its pids mean something. `None` is taken for this machine.
    pub machine: Option<Machine>,
    /// That machine's `uptime_ms` at the start.
    pub started_uptime_ms: Option<u64>,
    /// Where the keeper listens, if the job's own folder can't hold a socket.
    pub socket_folder: Option<PathBuf>,
    /// The command has not been started. Meanwhile `shell` is the process that waits in its place.
    #[serde(default)]
    pub queued: bool,
    /// From `started_at` to the command's start.
    #[serde(default)]
    pub queued_ms: u64,
    /// That of its keeper.
    #[serde(default)]
    pub protocol: u32,
    pub crash: Option<Crash>,
}

impl Record {
    pub fn is_local(&self) -> bool {
        self.machine.as_ref().is_none_or(|machine| Machine::this().can_judge(machine))
    }

    /// The time since its start, by the wall clock only where no other will do.
    pub fn age_ms(&self) -> u64 {
        let shares_clock = self.machine.as_ref().is_some_and(|machine| Machine::this().shares_clock_with(machine));
        let steady = self.started_uptime_ms.filter(|_| shares_clock).and_then(|at| sys::uptime_ms().checked_sub(at));
        steady.unwrap_or_else(|| sys::now_ms().saturating_sub(self.started_at))
    }

    /// The present, on the clock as it was set at the start.
    pub fn now_ms(&self) -> u64 {
        self.started_at.saturating_add(self.age_ms())
    }

    /// Unlike the id, this stays unique when a store is deleted and begun again.
    pub fn key(&self) -> String {
        format!("{}@{}", self.id, self.started_at)
    }

    /// The same for a job and all its restarts, and for no other.
    pub fn lineage(&self) -> String {
        self.spec.first_key.clone().unwrap_or_else(|| self.key())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Stopper {
    Agent,
    User,
    Pi,
    Session,
    /// A signal to the keeper, as when the machine shuts down or an enclosing job is stopped.
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Exit(i32),
    Signal(i32),
    Timeout,
    Stopped(Stopper),
    /// The keeper died before it could tell.
    Lost,
    /// It was queued, and its turn never came.
    Skipped,
    /// Leftovers have ended by themselves, and the system doesn't tell how.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub enum Status {
    Queued,
    Running,
    Completed,
    Failed,
    Killed,
}

impl Cause {
    pub fn of_wait_status(raw: i32) -> Self {
        let status = ExitStatus::from_raw(raw);
        status.signal().map_or(Self::Exit(status.code().unwrap_or(1)), Self::Signal)
    }

    /// A shell or a runner whose child is told to end passes that on as 128 plus the signal.
    pub fn seen_through_shell(self) -> Self {
        let signal = self.exit_code().map(|code| Self::Signal(code - 128));
        signal.filter(|signal| signal.status() == Status::Killed).unwrap_or(self)
    }

    pub fn status(self) -> Status {
        match self {
            Self::Exit(0) | Self::Unknown => Status::Completed,
            Self::Signal(libc::SIGHUP | libc::SIGINT | libc::SIGKILL | libc::SIGTERM) => Status::Killed,
            Self::Exit(_) | Self::Signal(_) | Self::Lost | Self::Skipped => Status::Failed,
            Self::Timeout | Self::Stopped(_) => Status::Killed,
        }
    }

    /// As a shell would report it.
    pub fn exit_code(self) -> Option<i32> {
        match self {
            Self::Exit(code) => Some(code),
            Self::Signal(signal) => Some(signal.saturating_add(128)),
            Self::Timeout | Self::Stopped(_) | Self::Lost | Self::Skipped | Self::Unknown => None,
        }
    }
}

/// Processes for a message: all are counted, and a few named.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    pub count: u64,
    pub named: Vec<(i32, String)>,
}

impl Roster {
    fn of(processes: Vec<&Process>) -> Self {
        let named = processes.iter().take(5).map(|process| (process.pid, process.name.clone())).collect();
        Self { count: processes.len() as u64, named }
    }
}

/// What still ran after a shell's exit or a stop.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remains {
    /// After an exit, the leftovers. After a stop, those that it could not end.
    pub running: Roster,
    pub daemons: Roster,
    /// A stop found some still running when the time for SIGTERM was up.
    #[serde(default)]
    pub needed_kill: bool,
}

impl Remains {
    pub fn of(census: &Census) -> Self {
        let [running, daemons] = [census.living().collect(), census.daemons.iter().collect()].map(Roster::of);
        Self { running, daemons, needed_kill: false }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub at: u64,
    pub cause: Cause,
    /// The signal in `cause` is only what the shell's exit code suggests. A program may choose that code itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_signal_guessed: bool,
    pub remains: Remains,
    pub log_failure: Option<LogFailure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub piped: Option<Piped>,
}

impl Ending {
    /// One of which nothing else is known.
    pub fn of(cause: Cause, at: u64) -> Self {
        Self { at, cause, is_signal_guessed: false, remains: Remains::default(), log_failure: None, piped: None }
    }
}

/// A known command that failed or was cut short behind a pipe, where its exit code is not the line's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piped {
    pub command: String,
    /// A later stage, such as `head`, may quit before it ends.
    pub may_be_cut: bool,
    pub code: i32,
    /// Present for a server or a watcher: the program of that later stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogFailure {
    pub error: String,
    /// How much of the newest output the log lacks.
    pub missing_bytes: u64,
    /// The last of that output, cleaned, by line number.
    pub last_lines: Vec<(u64, String)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jobs_age_does_not_follow_the_wall_clock() {
        let stored = include_str!("../tests/fixtures/store-1/bg-handoff/jobs/j1/job.json");
        let record = Record {
            started_at: sys::now_ms() + 3_600_000,
            machine: Some(Machine::this().clone()),
            started_uptime_ms: Some(sys::uptime_ms() - 500),
            ..serde_json::from_str(stored).unwrap()
        };
        assert!((500..3_600_000).contains(&record.age_ms()) && record.now_ms() > record.started_at);
    }
}
