//! What the extension and the engine say to each other: JSON, one message a line. It is private to one release.
//!
//! `extension/engine/protocol.ts` is generated from these types by `typescript.rs`.

mod call;
pub mod hooks;
pub mod results;
mod telling;
#[cfg(test)]
mod typescript;

use std::fmt;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::monitor::Incident;
use crate::config::Settings;
use crate::control::encode;
use crate::control::wire::Snapshot;
use crate::job::{Delivery, JobId, Policy, Status, Stopper};
use crate::route::Caller;
pub use call::{Call, Calls, Reader};
use hooks::{Hooks, Question};
pub use telling::{Receipt, Receipts, Telling};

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

        #[cfg(test)]
        pub fn answers(config: &ts_rs::Config) -> Vec<(&'static str, String)> {
            vec![$((stringify!($name), <$answer as ts_rs::TS>::name(config)),)*]
        }
    };
}

macro_rules! messages {
    (incoming { $($incoming:item)* } outgoing { $($outgoing:item)* }) => {
        $(
            #[derive(Clone, Debug, Deserialize)]
            #[serde(rename_all = "camelCase")]
            #[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
            $incoming
        )*
        $(
            #[derive(Clone, Debug, Serialize)]
            #[serde(rename_all = "camelCase")]
            #[cfg_attr(test, derive(ts_rs::TS))]
            $outgoing
        )*
    };
}

requests! {
    /// Always the first. Its envelope states the extension's `PROTOCOL`.
    Hello(Hello) -> Greeting;
    Configure { field: String, value: Value } -> Settings;
    Guidance {} -> Option<String>;
    Run(Box<Run>) -> RunOutcome;
    /// Cuts short the patience of every foreground command, and counts them.
    Hurry { steering: bool } -> usize;
    Cancel { request: u64 } -> bool;
    /// To an `Ask`.
    Respond { ticket: u64, text: Option<String> } -> bool;
    Status { job: Option<String> } -> Reply;
    Logs(Logs) -> Reply;
    Stop { job: String, by: Stopper } -> Reply;
    Input(Input) -> Reply;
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
    Aside(AsideRequest) -> Option<Aside>;
    /// Answers when a new job listens, prompts or ends, with a result in place of its first.
    AwaitStart { job: JobId, caller: Caller } -> Reply;
    /// Says whether a condition holds already.
    Check(Watch) -> Checked;
    /// Answers when a condition holds, or with nothing when the job has ended.
    Watch(Watch) -> Option<Watched>;
    Notice(NoticeRequest) -> Notice;
    /// Restates running jobs after a compaction.
    Reminder { jobs: Vec<JobId> } -> Option<String>;
    Mark { seen: Vec<JobId>, told: Vec<JobId> } -> ();
    Remove { jobs: Vec<JobId> } -> usize;
    View(ViewRequest) -> View;
    /// The next or previous line that holds a text.
    Find { job: JobId, text: String, from: u64, backwards: bool } -> Option<u64>;
    /// Answers when the output is longer than `past`, or can't grow.
    AwaitOutput { job: JobId, past: u64 } -> bool;
    /// The last lines, for the clipboard or the agent.
    Export { job: JobId, numbered: bool } -> String;
    Shutdown { reason: ShutdownReason } -> ();
}

impl Request {
    pub fn holds_agent(&self) -> bool {
        matches!(self, Self::Run(_) | Self::AwaitStart { .. } | Self::Input(_))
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
    pub run: Option<String>,
    pub restart: Option<String>,
    pub logs: Option<String>,
    pub stop: Option<String>,
    pub watch: Option<String>,
    /// The argument with which `bash` stays in the foreground.
    pub wait: Option<String>,
    pub input: Option<String>,
    pub answer: Option<String>,
}

messages! {
    incoming {
        pub struct Hello {
            pub agent_dir: String,
            pub temp_dir: String,
            pub pid: i32,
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
            /// As the model wrote it.
            pub command: String,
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
            /// A steering message is waiting already.
            pub steered: bool,
            /// Makes it a job at once.
            pub job: Option<JobOptions>,
            /// No model may learn of it.
            pub hidden: Option<bool>,
            /// Another extension runs it, and `argv` only relays its output.
            pub relayed: Option<bool>,
        }

        #[derive(Default)]
        pub struct JobOptions {
            pub name: Option<String>,
            pub restart: Option<bool>,
            pub detach: Option<bool>,
            pub tty: Option<bool>,
            pub policy: Option<Policy>,
            pub watch: Option<String>,
            pub after: Option<String>,
            /// The job to restart, whose options stand in for those that are absent.
            pub replaces: Option<JobId>,
            pub answer: Option<Delivery>,
            pub is_agent: Option<bool>,
        }

        /// The jobs to look at, for each thing that may join a request.
        pub struct AsideRequest {
            pub starts: Vec<JobId>,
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
            pub job: JobId,
            /// Absent for the end.
            pub first: Option<u64>,
            pub count: u64,
            /// Its terminal's screen rather than its log, while it has one.
            pub screen: bool,
        }
    }

    outgoing {
        pub struct Greeting {
            pub protocol: &'static str,
            pub settings: Settings,
            pub wait_tools: bool,
            pub features: Vec<String>,
            pub notices_wait_for_run_end: bool,
            pub config_path: String,
            pub config_problems: Vec<String>,
            pub store_warnings: Vec<String>,
            pub system_warning: Option<String>,
        }

        /// A job as the extension mirrors it. Its texts are safe to draw.
        #[derive(PartialEq)]
        pub struct JobView {
            pub id: JobId,
            pub key: String,
            /// The name, or else the command.
            pub label: String,
            pub name: Option<String>,
            pub command: String,
            pub cwd: String,
            pub log_path: String,
            pub status: Status,
            /// The name of its monitor's state.
            pub state: &'static str,
            /// How it ended, in words.
            pub outcome: Option<String>,
            pub stopped_by: Option<Stopper>,
            /// A signal ended it just as a command of the model's sent one.
            pub killed_by_model: bool,
            pub started_at: u64,
            pub ended_at: Option<u64>,
            /// It has ended, but what it left still runs.
            pub lingering: bool,
            pub anchor: Option<String>,
            pub in_session: bool,
            /// Whose it is, if it only shares the project.
            pub foreign: Option<&'static str>,
            pub by_person: bool,
            pub hidden: bool,
            pub tty: bool,
            pub watches: bool,
            /// The last line that has matched its `watch`.
            pub last_match: Option<u64>,
            pub after: Option<JobId>,
            /// It is meant to run on, so its errors are looked for.
            pub serves: bool,
            /// One that it has not got over, and the person has not looked at.
            pub error: Option<String>,
            /// No other living agent is responsible for telling it.
            pub ours: bool,
            pub policy: Option<Policy>,
            /// It is not known to run on for good.
            pub finite: bool,
            /// As last seen.
            pub urls: Vec<String>,
            pub incident: Option<Incident>,
            pub detached: bool,
            pub seen: bool,
            pub told: bool,
        }

        pub struct Description {
            pub id: JobId,
            pub name: Option<String>,
            pub command: String,
            pub cwd: String,
            pub pid: Option<i32>,
            pub exit_code: Option<i32>,
            pub signal: Option<&'static str>,
            pub bytes_written: u64,
            pub is_agent: bool,
            pub timeout_seconds: Option<f64>,
        }

        pub struct Slice {
            pub text: String,
            pub bytes_read: usize,
            pub truncated: bool,
        }

        pub struct Aside {
            pub telling: Telling,
            /// For the person.
            pub lines: Vec<String>,
            /// The jobs of which it tells an error.
            pub alerted: Vec<JobId>,
        }

        pub struct ToldIncident {
            pub key: String,
            pub name: String,
            /// For the person.
            pub summary: String,
        }

        /// A tool's result.
        pub struct Reply {
            pub telling: Telling,
            /// The structured result.
            pub data: Value,
            /// One line for the person.
            pub summary: String,
            /// What may still run after a stop. The text has these too.
            pub warnings: Vec<String>,
            /// It tells what a notice would have woken the model for, so a wait after it must not hold it back.
            pub is_news: bool,
        }

        #[serde(tag = "kind", rename_all_fields = "camelCase")]
        pub enum RunOutcome {
            Job {
                id: JobId,
                reply: Reply,
                /// What a restart stopped, which precedes the reply.
                replaced: Telling,
                /// `AwaitStart` may have more to say.
                is_starting: bool,
            },
            Finished {
                snapshot: Snapshot,
                /// Absent if it was aborted or timed out.
                exit_code: Option<i32>,
                timed_out: bool,
                long_output: Option<(String, bool)>,
                /// What the model should know besides, such as leftovers.
                note: Option<String>,
                leftovers: Option<JobId>,
            },
        }

        pub struct Checked {
            pub job: JobId,
            /// Its id, and its name if it has one.
            pub label: String,
            /// Present if there is nothing to wait for.
            pub reply: Option<Reply>,
            /// The last line that matches, though the model has been shown it.
            pub stale: Option<u64>,
        }

        pub struct Watched {
            pub met: Met,
            /// It held when the watch began.
            pub already: bool,
        }

        pub struct Notice {
            pub telling: Telling,
            /// For each of the endings that fit, the cause if it is a failure.
            pub endings: Vec<Option<String>>,
            /// One line for the person about each of the waits that fit.
            pub waits: Vec<String>,
            /// The same for the matches.
            pub matches: Vec<String>,
            pub incidents: Vec<ToldIncident>,
        }

        pub struct View {
            /// With their colours.
            pub rows: Vec<(u64, String)>,
            /// Its column, if the rows are a screen's.
            pub cursor: Option<usize>,
            pub lines: u64,
            pub bytes: u64,
        }

        #[serde(tag = "type", rename_all_fields = "camelCase")]
        pub enum Message {
            Answer { request: u64, value: Value },
            /// The request can't be done as it was asked.
            Failure { request: u64, error: String },
            /// bg-handoff itself failed.
            Fault { request: u64, error: String, did_nothing: bool },
            /// From here on the command may have run.
            Starting { request: u64 },
            Ask { request: u64, ticket: u64, question: Question },
            Progress { request: u64, snapshot: Snapshot },
            Job { job: Box<JobView> },
            Removed { job: JobId },
        }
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
    /// The person's, with this process's environment.
    pub fn in_shell(shell: &str, command: String, cwd: String) -> Self {
        let env = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let argv = vec![shell.into(), "-c".into(), command.clone()];
        Self { command, argv, cwd, env: env.collect(), caller: Caller::Person, ..Self::default() }
    }
}

impl Reply {
    pub fn new(telling: Telling, data: Value, summary: String) -> Self {
        Self { telling, data, summary, warnings: Vec::new(), is_news: false }
    }

    pub fn news_if(self, is_news: bool) -> Self {
        Self { is_news, ..self }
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
