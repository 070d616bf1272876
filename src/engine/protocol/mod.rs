//! What the extension and the engine say to each other: JSON, one message a line. It is private to one release.
//!
//! `extension/engine/protocol.ts` is generated from these types by `typescript.rs`.

mod answers;
mod call;
pub mod hooks;
pub mod redacted;
pub mod results;
mod telling;
#[cfg(test)]
mod typescript;

use std::fmt;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Settings;
use crate::control::encode;
use crate::job::{Delivery, JobId, Policy, Stopper};
use crate::route::Caller;
use crate::services::Piece;
pub use answers::*;
pub use call::{Call, Calls, Load, Reader};
use hooks::Hooks;
pub use redacted::{Redacted, ToolName};
pub use telling::{Receipt, Receipts, Telling};

/// In the command that another extension's shell is given for a service, the variables stand between these words.
pub const VARIABLES_MARKS: [&str; 2] = ["bg_variables=begin", "bg_variables=end"];

/// A hash of these types, so that an engine and an extension of different versions refuse each other.
pub const PROTOCOL: &str = include_str!("protocol.hash");

/// Each request with the type of its answer.
macro_rules! requests {
    ($($(#[$about:meta])* $name:ident $arguments:tt -> $answer:ty;)*) => {
        #[derive(Debug, Deserialize)]
        #[serde(tag = "op", content = "args", rename_all = "camelCase", rename_all_fields = "camelCase")]
        #[cfg_attr(test, derive(ts_rs::TS))]
        pub enum Request {
            $($(#[$about])* $name $arguments,)*
        }

        /// Each request's answer under that request's name, so that the compiler holds it to its type.
        #[derive(Serialize)]
        #[serde(untagged)]
        pub enum Response {
            $($name($answer),)*
        }

        #[cfg(test)]
        pub fn answers(config: &ts_rs::Config) -> Vec<(&'static str, String)> {
            vec![$((stringify!($name), <$answer as ts_rs::TS>::name(config)),)*]
        }
    };
}

macro_rules! arguments {
    ($($item:item)*) => {
        $(
            #[derive(Clone, Debug, Deserialize)]
            #[serde(rename_all = "camelCase")]
            #[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
            $item
        )*
    };
}

requests! {
    /// Always the first. Its envelope states the extension's `PROTOCOL`.
    Hello(Hello) -> Greeting;
    Configure { field: String, value: Value } -> Settings;
    Guidance {} -> Option<Redacted>;
    Run(Box<Run>) -> RunOutcome;
    /// The names of the project's services, or none if they can't be read.
    Services {} -> Vec<String>;
    /// The service that the model's start means, if it means one.
    ServiceOf { name: Option<String>, command: Option<String> } -> Option<String>;
    /// What to start for these services, or for all, in order. With `restart`, those named start afresh.
    PlanUp { names: Vec<String>, restart: bool } -> Vec<Step>;
    /// What another extension's shell is to run for a service, whose command a gate may have changed.
    ServiceScript { declared: Declared, command: String, by_person: bool } -> String;
    /// Answers when those and what they need are up, or won't be.
    AwaitUp { names: Vec<String> } -> Reply;
    Down { names: Vec<String> } -> String;
    /// Writes the running services into the project's file.
    Save {} -> String;
    /// Cuts short the patience of every foreground command, and counts them.
    Hurry { steering: bool } -> usize;
    Cancel { request: u64 } -> bool;
    /// What the redactors leave of the words of an error that has arisen in the extension.
    Redact { text: String } -> Redacted;
    /// To an `Ask`.
    Respond { ticket: u64, texts: Vec<String> } -> bool;
    Status { job: Option<String> } -> Reply;
    Logs(Logs) -> Reply;
    /// Fails unless the gates let the model stop that job.
    EnsureMayStop { job: JobId } -> ();
    Stop { job: String, by: Stopper } -> Reply;
    Input(Input) -> Reply;
    /// The lines that such input would complete, for a gate that must be shown them beforehand. Nothing is typed.
    LinesOf(Input) -> Option<CompletedLines>;
    /// For a host that gives the hooks a read of this job itself, from that line on or else of its end.
    JobForHooks { job: JobId, offset: Option<u64> } -> JobForHooks;
    /// Where the job ran that a restart of this command means, if that is not the project's directory.
    DirectoryOf { command: String, name: Option<String> } -> Option<String>;
    /// A job's answer, or only its path.
    Answer { job: String, as_path: bool } -> Reply;
    /// What there is to know of jobs beyond their views.
    Describe { jobs: Vec<JobId> } -> Vec<Description>;
    /// So many bytes from either end of a log, cleaned.
    Slice { job: JobId, bytes: u64, from_end: bool } -> Slice;
    /// The person's keys, which return nothing of the reply.
    Type { job: JobId, text: String, keys: String } -> ();
    Detach { job: JobId } -> ();
    /// The job that an id or a name means. One that is to be changed must be named by its id, if it is another's.
    Lookup { job: String, by_person: bool, to_change: bool } -> JobId;
    /// Takes up the project's new jobs, and gives a line for each of these.
    Survey { jobs: Vec<JobId> } -> Vec<(JobId, String)>;
    /// The model is about to change a file, or has done so. Answers whether any job may react.
    Edit { path: Option<String>, is_done: bool } -> bool;
    /// Answers when every job has settled after the model's edits.
    AwaitReactions {} -> ();
    Aside(AsideRequest) -> Option<Aside>;
    /// Answers when a new job listens, prompts or ends, with a result in place of its first.
    AwaitStart { job: JobId, caller: Caller } -> Reply;
    /// Says whether a condition holds already.
    Check(Watch) -> Checked;
    /// Answers when a condition holds, or with nothing when the job has ended.
    Watch(Watch) -> Option<Watched>;
    Notice(NoticeRequest) -> Notice;
    /// Restates running jobs after a compaction.
    Reminder { jobs: Vec<JobId> } -> Option<Redacted>;
    Mark { seen: Vec<JobId>, told: Vec<JobId> } -> ();
    Remove { jobs: Vec<JobId> } -> usize;
    View(ViewRequest) -> View;
    /// The next or previous line that holds a text.
    Find { jobs: Vec<JobId>, text: String, from: u64, backwards: bool } -> Option<u64>;
    /// Answers when the output is longer than `past`, or can't grow.
    AwaitOutput { job: JobId, past: u64 } -> bool;
    /// The last lines, for the clipboard or the agent.
    Export { job: JobId, numbered: bool } -> Redacted;
    Shutdown { reason: ShutdownReason } -> ();
}

impl Request {
    /// Whether it asks for a job's output, or for the reply to what it types.
    pub(super) fn is_read(&self) -> bool {
        matches!(self, Self::Logs(_) | Self::Input(_) | Self::Answer { .. } | Self::Slice { .. })
    }

    /// Whether its answer goes into a tool's result, which the host itself puts to the redactors.
    /// That of a stop doesn't count, so that no gate of commands need be passed to stop a job.
    fn is_for_tool_result(&self) -> bool {
        matches!(
            self,
            Self::Run(_)
                | Self::AwaitStart { .. }
                | Self::AwaitUp { .. }
                | Self::Status { .. }
                | Self::Logs(_)
                | Self::Input(_)
                | Self::Answer { .. }
                | Self::Check(_)
        )
    }

    pub fn holds_agent(&self) -> bool {
        matches!(
            self,
            Self::Run(_) | Self::AwaitStart { .. } | Self::Input(_) | Self::AwaitReactions {} | Self::AwaitUp { .. }
        )
    }
}

#[derive(Deserialize)]
pub struct Envelope {
    pub id: u64,
    pub protocol: Option<String>,
    #[serde(default)]
    pub tools: Vocabulary,
    #[serde(default)]
    pub hooks: Hooks,
    #[serde(default)]
    pub receipts: ReceiptUpdate,
    /// Read apart, so that a bad one can be answered.
    pub request: Value,
}

/// Brings the engine's copy of the session's receipts up to date.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ReceiptUpdate {
    /// Those that it had are of another branch.
    pub afresh: bool,
    #[cfg_attr(test, ts(type = "Receipt[]"))]
    pub added: Vec<Value>,
    /// Those of this turn's results. They count for this request alone.
    #[cfg_attr(test, ts(type = "Receipt[]"))]
    pub under_way: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum ShutdownReason {
    Quit,
    Reload,
    SessionChange,
}

/// The model's active tools by role, as a message should name them.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Vocabulary {
    pub run: Option<ToolName>,
    pub restart: Option<ToolName>,
    pub logs: Option<ToolName>,
    pub stop: Option<ToolName>,
    pub watch: Option<ToolName>,
    pub input: Option<ToolName>,
    pub answer: Option<ToolName>,
    /// The host's own tool, unless that is `bash`.
    pub shell: Option<ToolName>,
}

arguments! {
    pub struct Hello {
        pub agent_dir: String,
        pub temp_dir: String,
        pub pid: i32,
        /// Its name, unless it is Pi.
        pub host: Option<String>,
        /// Absent for the process's own agent.
        pub agent: Option<String>,
        /// The other agents of this process.
        pub siblings: Vec<Option<String>>,
        pub session: String,
        pub cwd: String,
        /// Print or JSON mode.
        pub unattended: bool,
        /// Every place in the session where a job may have started. A fork keeps its parent's.
        pub anchors: Vec<String>,
        pub overrides: Vec<(String, Value)>,
    }

    #[derive(Default)]
    pub struct Run {
        /// As the gates have left it.
        pub command: String,
        /// As the model wrote it.
        pub written: Option<String>,
        pub argv: Vec<String>,
        pub cwd: String,
        pub env: Vec<(String, String)>,
        /// Given where the system has no way to ask for it.
        pub umask: Option<u32>,
        pub timeout_seconds: Option<f64>,
        pub caller: Caller,
        pub anchor: Option<String>,
        /// The caller needs its result next.
        pub wait: Option<bool>,
        /// The model itself has said so, and gets the digest of a long run.
        pub takes_digest: Option<bool>,
        /// The host takes the output as a stream of bytes.
        pub streams: Option<bool>,
        /// A steering message is waiting already.
        pub steered: bool,
        /// Makes it a job at once.
        pub job: Option<JobOptions>,
        /// No model may learn of it.
        pub hidden: Option<bool>,
        /// Another extension runs it, and `argv` only relays its output.
        pub relayed: Option<bool>,
    }

    /// What makes a job a service.
    #[derive(Default, Serialize)]
    pub struct ServiceOptions {
        /// A port or a pattern.
        pub ready: Option<String>,
        pub restart: Option<bool>,
        /// These come only with a declaration.
        pub declared: Option<Declared>,
    }

    #[derive(Default, Serialize)]
    pub struct Declared {
        pub hash: String,
        /// The jobs that must be ready first.
        pub needs: Vec<String>,
        pub cwd: Option<String>,
        /// The same as the file gives it, from the project's directory.
        pub written_cwd: Option<String>,
        pub env: Vec<(String, String)>,
        /// How a shell makes those values of `env` anew that refer to the environment.
        pub templates: Vec<(String, Vec<Piece>)>,
        /// What the shell adds to `PORT`, if that is among them.
        pub port_offset: Option<usize>,
        /// It has a directory, or other variables than its port.
        pub has_setup: bool,
        /// The SHA-256 of `.env`, if some of its variables come from there.
        pub env_file_hash: Option<String>,
        /// The names whose values `.env` has taken from the engine's environment.
        pub inherited: Vec<String>,
        /// The file that declares it, or that file's folder, is a link.
        pub is_linked: bool,
    }

    #[derive(Default, Serialize)]
    pub struct JobOptions {
        pub service: Option<ServiceOptions>,
        pub name: Option<String>,
        pub restart: Option<bool>,
        pub detach: Option<bool>,
        pub tty: Option<bool>,
        pub policy: Option<Policy>,
        pub watch: Option<String>,
        pub after: Option<String>,
        /// The job to restart, whose options stand in for those that are absent.
        pub replaces: Option<JobId>,
        /// A restart runs in the shell of the job that it replaces, since the caller has none that the user has chosen.
        pub keeps_shell: Option<bool>,
        pub answer: Option<Delivery>,
        pub is_agent: Option<bool>,
    }

    /// The jobs to look at, for each thing that may join a request.
    pub struct AsideRequest {
        pub starts: Vec<JobId>,
        /// Those that may have crashed, or have reacted to an edit.
        pub reactions: Vec<JobId>,
        pub errors: Vec<JobId>,
        pub matches: Vec<JobId>,
    }

    pub struct Logs {
        pub job: String,
        pub tail: Option<u64>,
        pub offset: Option<u64>,
        pub limit: Option<u64>,
        pub grep: Option<String>,
        pub context: Option<u64>,
        pub max_bytes: Option<u64>,
        /// What a script reads may never reach the model, so it has a place of its own in the log.
        pub by_script: Option<bool>,
    }

    pub struct Input {
        pub job: String,
        pub text: String,
        /// Their names, apart by spaces.
        pub keys: String,
        pub by_script: bool,
        /// What the model's own commands run in, if that is known.
        pub shell: Option<ShellSetup>,
    }

    pub struct ShellSetup {
        pub program: String,
        /// The text that the host puts before each command, with its newline.
        pub prefix: String,
        /// It is absent where there is no extension that could have changed it.
        pub env: Option<Vec<(String, String)>>,
    }

    pub struct Watch {
        pub job: String,
        /// `"ready"`, or a regular expression.
        pub until: Option<String>,
    }

    pub struct NoticeRequest {
        pub endings: Vec<JobId>,
        pub waits: Vec<FinishedWait>,
        /// The jobs whose incidents are due.
        pub incidents: Vec<JobId>,
        /// The jobs whose `watch` has matched.
        pub matches: Vec<JobId>,
    }

    pub struct FinishedWait {
        pub seconds: f64,
        pub reason: Option<String>,
        pub job: Option<JobId>,
        pub until: Option<String>,
        /// Absent if the time ran out.
        pub met: Option<Met>,
    }

    pub struct ViewRequest {
        /// The logs of several are merged, and their lines numbered as one log's.
        pub jobs: Vec<JobId>,
        /// Absent for the end.
        pub first: Option<u64>,
        pub count: u64,
        /// Its terminal's screen rather than its log, while it has one.
        pub screen: bool,
    }
}

/// bg-handoff itself failed at a request, and provably did nothing of it.
#[derive(Debug)]
pub struct Fault(pub String);

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

pub fn emit(message: &Message) {
    // If Pi is gone, the end of standard input says so.
    let _ = io::stdout().lock().write_all(&encode(message));
}

impl Run {
    pub fn name(&self) -> Option<&str> {
        self.job.as_ref()?.name.as_deref()
    }

    pub fn declared(&self) -> Option<&Declared> {
        self.job.as_ref()?.service.as_ref()?.declared.as_ref()
    }

    /// The person's, with this process's environment.
    pub fn in_shell(shell: &str, command: String, cwd: String) -> Self {
        let env = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let argv = vec![shell.into(), "-c".into(), command.clone()];
        Self { command, argv, cwd, env: env.collect(), caller: Caller::Person, ..Self::default() }
    }
}

/// How a watch's condition was met.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Met {
    /// A watcher is ready with none.
    Urls(Vec<String>),
    Line(u64),
}
