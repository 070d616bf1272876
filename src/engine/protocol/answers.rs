//! What the engine says to the extension.

use serde::Serialize;
use serde_json::Value;

use super::hooks::Question;
use super::results::Structured;
use super::{JobOptions, Met, Redacted, Telling};
use crate::config::Settings;
use crate::control::wire::Snapshot;
use crate::engine::monitor::Incident;
use crate::job::{JobId, Policy, Status, Stopper};

macro_rules! answers {
    ($($item:item)*) => {
        $(
            #[derive(Clone, Debug, Serialize)]
            #[serde(rename_all = "camelCase")]
            #[cfg_attr(test, derive(ts_rs::TS))]
            $item
        )*
    };
}

answers! {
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

    /// Why a job needs the person, the most urgent first.
    #[derive(Copy, PartialEq)]
    pub enum Attention {
        Asking,
        Broken,
        Hung,
        Error,
        Failure,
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
        /// Its state, or how it ended, for a column.
        pub state_words: String,
        pub attention: Option<Attention>,
        /// A list has the lowest first.
        pub rank: u8,
        /// How it ended, in words.
        pub outcome: Option<Redacted>,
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
        /// What gates must allow before the model stops it. There is none for a job that the model has started.
        pub stop_command: Option<String>,
        pub hidden: bool,
        pub tty: bool,
        pub watches: bool,
        /// The last line that has matched its `watch`.
        pub last_match: Option<u64>,
        pub after: Option<JobId>,
        /// The job of which it is the restart.
        pub replaces: Option<JobId>,
        /// It is meant to run on, so its errors are looked for.
        pub serves: bool,
        /// A file of its project has it as a service.
        pub is_declared: bool,
        /// It is started again after a crash, and has been so often.
        pub restarts: bool,
        pub crashes: u32,
        /// It may not have settled since the model's last edit.
        pub has_recent_edit: bool,
        /// The model has made an edit while it ran.
        pub follows_edit: bool,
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

    /// Its texts are whole and as they were given, so they are for hooks alone and not safe to draw.
    pub struct JobForHooks {
        pub command: String,
        /// The command as the model wrote it, if a gate has changed that.
        pub written: Option<String>,
        /// Where `typed` has run, or else the job.
        pub cwd: String,
        /// All that has printed what the read shows, as one command.
        pub printed_by: String,
        /// The line whose reply the read shows, if the job's command is a shell and nothing else.
        pub typed: Option<String>,
        pub exit_code: i32,
    }

    pub struct CompletedLines {
        pub lines: Vec<String>,
        pub job_command: String,
        /// Where the program is that would get them.
        pub directory: Option<String>,
    }

    pub struct Description {
        #[cfg_attr(test, ts(as = "Redacted"))]
        pub id: JobId,
        pub name: Option<Redacted>,
        pub command: Redacted,
        pub cwd: Redacted,
        pub output_path: Redacted,
        pub pid: Option<i32>,
        pub exit_code: Option<i32>,
        pub signal: Option<Redacted>,
        pub bytes_written: u64,
        pub is_agent: bool,
        pub timeout_seconds: Option<f64>,
    }

    /// A service that is to be started.
    pub struct Step {
        pub command: String,
        /// For gates, a shell line that stands for its directory and its variables.
        pub setup: Option<String>,
        /// Redactors will be asked about its output under this.
        pub key: String,
        pub job: JobOptions,
    }

    pub struct Slice {
        pub text: Redacted,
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
        data: Value,
        /// One line for the person.
        pub summary: Redacted,
        /// What may still run after a stop. The text has these too.
        pub warnings: Vec<Redacted>,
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
        /// Its output is what the host's own tool would have returned, and the host puts it to the redactors as such.
        Finished {
            snapshot: Snapshot,
            /// Absent if it was aborted or timed out.
            exit_code: Option<i32>,
            /// The one that ended the shell itself.
            signal: Option<i32>,
            timed_out: bool,
            long_output: Option<(String, bool)>,
            /// Stands in for the output of a long run.
            digest: Option<Redacted>,
            /// What the model should know besides, such as leftovers.
            note: Option<Redacted>,
            leftovers: Option<JobId>,
        },
    }

    pub struct Checked {
        pub job: JobId,
        /// Its id, and its name if it has one.
        pub label: Redacted,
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
        /// In merged logs, the name of each row's job, in its colour.
        pub labels: Vec<String>,
        /// Its column, if the rows are a screen's.
        pub cursor: Option<usize>,
        pub lines: u64,
        /// Of each log.
        pub bytes: Vec<u64>,
    }

    #[serde(tag = "type", rename_all_fields = "camelCase")]
    pub enum Message {
        Answer { request: u64, value: Value },
        /// The request can't be done as it was asked.
        Failure { request: u64, error: Redacted },
        /// bg-handoff itself failed.
        Fault { request: u64, error: Redacted, did_nothing: bool },
        /// From here on the command may have run.
        Starting { request: u64 },
        Ask { request: u64, ticket: u64, question: Question },
        Progress { request: u64, snapshot: Snapshot },
        Job { job: Box<JobView> },
        Removed { job: JobId },
    }
}

impl Reply {
    pub fn new(telling: Telling, data: impl Structured, summary: Redacted) -> Self {
        Self { telling, data: serde_json::json!(data), summary, warnings: Vec::new(), is_news: false }
    }

    pub fn with_warnings(self, warnings: Vec<Redacted>) -> Self {
        Self { warnings, ..self }
    }

    pub fn news_if(self, is_news: bool) -> Self {
        Self { is_news, ..self }
    }
}
