//! What a keeper and its clients say to each other: JSON, one message a line.
//!
//! A keeper can outlive an update. Its record states its `PROTOCOL`, and `link.rs` says how one of another is met.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::typed::{Reading, TypedLine};
use crate::job::{Cause, Ending, JobId, JobSpec, Owner, Piped, Record, Remains, Stopper};
use crate::output::{ColouredScreen, ScreenRow};
use crate::route::{Reason, TapPlan};
use crate::store::Store;
use crate::sys::ProcessId;

/// It rises with every change to these messages.
pub const PROTOCOL: u32 = 11;

/// What a keeper waits for. It has no `Debug`, since it holds the environment.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    /// A keeper of any other starts nothing.
    pub protocol: u32,
    /// The shell and its arguments, the script last.
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// `None` is the owner's.
    pub umask: Option<u32>,
    pub spec: JobSpec,
    pub taps: Option<TapPlan>,
    /// It is a job at once, and its command starts only if `bg-handoff gate` succeeds.
    pub is_queued: bool,
    /// It would quit if its input were closed.
    pub holds_input: bool,
    /// Its snapshots are to hold the output as bytes too.
    pub reports_bytes: bool,
    /// The call's own limit.
    pub timeout_ms: Option<u64>,
    /// Applies from the handoff if the call has none.
    pub job_timeout_ms: Option<u64>,
    /// At age 0, it is a job before it can exit. With `Reason::Requested`, a command that can't be one is not
    /// started, or is killed if that shows only afterwards.
    pub handoff: Option<Handoff>,
    /// Why it may not become a job.
    pub refusal: Option<String>,
    pub detach_leftovers: bool,
    pub store: Store,
    pub id_floor: JobId,
    pub log_cap: u64,
    /// Where the full output of a truncated foreground result goes.
    pub temp_dir: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handoff {
    pub at_age_ms: u64,
    pub reason: Reason,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Moves the handoff forward, never back.
    HandOff(Handoff),
    /// Kills a foreground command. A job ignores it.
    Abort,
    Stop(Stopper),
    /// Lasts until `Resume`, or until this client goes away.
    Pause,
    Resume,
    Type(String),
    /// Granted only if the owner's process is dead, or is the one that asks.
    Adopt(Owner),
    /// Asks for one `Grew`, once the output is longer than this.
    AwaitOutput(u64),
    DescribeTerminal,
    /// Lifts a time limit that was not the call's own.
    Unlimit,
    /// The same, and lets the job outlive its owner.
    Detach,
}

#[derive(Debug, Serialize, Deserialize, strum::EnumTryAs)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    NotStarted(NotStarted),
    /// A keeper that is gone without this has provably run nothing.
    Starting,
    Started {
        shell: Option<ProcessId>,
        stream: Option<String>,
    },
    Progress(Snapshot, Printed),
    /// It could not become a job, and goes on in the foreground.
    Stays,
    /// The command ended in the foreground.
    Finished(Box<Finished>),
    HandedOff {
        record: Box<Record>,
        reason: Reason,
    },
    /// Also the first that a new client hears.
    Revised(Box<Record>),
    Grew(Printed),
    Terminal(TerminalState),
    Ended(Box<Ending>),
    /// A stop is over, and the keeper exits.
    Stopped(Remains),
    /// The command has left nothing behind, and the keeper waits for another `Launch`.
    Free,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotStarted {
    Aborted,
    /// It was asked for as a job, and can't be one.
    NoRoom(String),
    /// No way of starting it would work.
    Impossible(String),
    /// The cause may lie with bg-handoff.
    Fault(String),
}

/// The output so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Printed {
    pub bytes: u64,
    /// When the last of it came, by `uptime_ms`.
    pub at: u64,
    /// The shell had not yet handed its process to its last command, which will seem as old as the shell.
    pub under_shell: bool,
    pub is_full_screen: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TerminalState {
    /// Its rows, while a full-screen program runs.
    pub screen: Option<Vec<ScreenRow>>,
    pub coloured: ColouredScreen,
    pub has_application_arrows: bool,
    pub reading: Reading,
    pub line: TypedLine,
    /// The end of that line which the screen shows, if that is not all. A program may have taken the rest as single keys.
    pub shown_part: Option<Box<TypedLine>>,
    /// The process group that reads the terminal. A shell gives each command one of its own.
    pub foreground: Option<i32>,
    /// The program reads keys rather than lines.
    pub is_raw: bool,
    /// How much of a line has been typed.
    pub line_bytes: usize,
    pub unread_bytes: usize,
    /// An interactive shell ignores SIGTERM, and would take commands until it is killed.
    pub is_being_stopped: bool,
}

/// A foreground command's output so far, counted as Pi counts: in bytes of decoded text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Snapshot {
    /// Enough of the end to truncate as Pi would truncate the whole.
    pub tail: String,
    pub total_bytes: u64,
    pub total_lines: u64,
    pub last_line_bytes: u64,
    pub full_output_path: Option<String>,
    pub full_output_error: Option<String>,
    /// Present if the launch has asked for it.
    pub raw: Option<RawOutput>,
}

/// What the line itself has printed so far, as bytes. Nothing that enters a tapped `tail` is among them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RawOutput {
    pub length: u64,
    /// The last bytes, in Base64.
    pub newest: String,
    /// A file that begins with the first `saved_length` bytes.
    pub path: Option<String>,
    pub saved_length: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub cause: Cause,
    pub snapshot: Snapshot,
    /// For scripts, if `snapshot.tail` is not the whole: up to 1 MiB, and whether that is less than all.
    pub long_output: Option<(String, bool)>,
    /// A log of all the output, if a `tail` left some out. Unless it is that of the leftovers, it is the reader's to remove.
    pub whole_log: Option<PathBuf>,
    pub piped: Option<Piped>,
    pub remains: Remains,
    /// The job that the leftovers became.
    pub leftovers: Option<Record>,
    /// Why it, or its leftovers, could not become a job.
    pub handoff_error: Option<String>,
}
