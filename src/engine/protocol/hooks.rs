//! Putting a question to other extensions' hooks, which only the extension can reach.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Message, emit};
use crate::job::JobId;
use crate::output;

const CANCEL_CHECK: Duration = Duration::from_millis(100);

/// Which hooks other extensions have.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Hooks {
    pub redacts: bool,
    /// Some may change a whole request to the model, and so be redactors that can't be asked.
    pub edits_requests: bool,
    pub gates: bool,
    /// They can be shown a command once more, with what stands before it.
    pub gates_take_context: bool,
    /// There may be some, but they can't be asked. Pi itself still gives them each tool's result.
    pub are_out_of_reach: bool,
    /// Another extension runs the commands of `bash`, and may mask their results or refuse them with no hook. It is
    /// false if the user trusts that shell.
    pub has_other_shell: bool,
    /// Only the person reads the answer, so no hook applies to it.
    pub is_for_person: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Question {
    /// Is answered with what is left of this output of that command, which is an error unless the code is 0.
    /// The host finds the calls that it belongs to by `origin`, and answers once for each. A text that no call has
    /// printed has none.
    Redact { origin: Option<OutputOf>, command: String, text: String, exit_code: i32 },
    /// Is answered with why that command is blocked, or with an empty text. One that is not typed never runs,
    /// and stands for a service's directory and variables.
    Gate { command: String, typing: Option<Typing> },
    /// Is answered in the same way, for a command behind the text that gives its directory or that it continues.
    /// Its output will be asked about under this `key`.
    Context { context: String, command: String, key: String, typing: Option<Typing> },
    /// Is answered in the same way, for the command that stands for a stop.
    Stop { command: String },
}

/// The part of a job's output that one command has printed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct OutputOf {
    pub job: JobId,
    /// That command as gates have seen it, which may be behind a `cd`.
    pub key: String,
}

/// Where a line is typed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Typing {
    pub job: JobId,
    pub job_command: String,
    /// It answers a program that is no shell.
    pub is_for_program: bool,
    /// Where the program is that would get it.
    pub directory: Option<String>,
}

/// Hooks take a command to run in the project's directory, which is `None` here. For any other, it stands behind a `cd`.
pub fn in_directory(directory: Option<&str>, command: &str) -> String {
    match directory {
        Some(directory) => format!("cd {} && {command}", shlex::try_quote(directory).unwrap_or_default()),
        None => command.to_owned(),
    }
}

impl Question {
    fn bytes(&self) -> usize {
        match self {
            Self::Redact { command, text, .. } => command.len() + text.len(),
            Self::Gate { command, .. } | Self::Stop { command } => command.len(),
            Self::Context { context, command, .. } => context.len() + command.len(),
        }
    }
}

static OPEN: Mutex<BTreeMap<u64, Sender<Vec<String>>>> = Mutex::new(BTreeMap::new());

/// `None` if the hooks could not be asked, or the request is cancelled first.
pub(super) fn ask(request: u64, question: &Question, cancelled: &AtomicBool) -> Option<String> {
    let mut answers = answers_to(request, question.clone(), cancelled).into_iter();
    match question {
        Question::Redact { text, .. } => answers.reduce(|left, answer| output::left_by_both(text, left, answer)),
        _ => answers.next(),
    }
}

fn answers_to(request: u64, question: Question, cancelled: &AtomicBool) -> Vec<String> {
    static TICKETS: AtomicU64 = AtomicU64::new(0);
    let (ticket, (sender, receiver)) = (TICKETS.fetch_add(1, Ordering::Relaxed), mpsc::channel());
    OPEN.lock().insert(ticket, sender);
    emit(&Message::Ask { request, ticket, question });
    loop {
        match receiver.recv_timeout(CANCEL_CHECK) {
            Err(RecvTimeoutError::Timeout) if cancelled.load(Ordering::Relaxed) => _ = respond(ticket, Vec::new()),
            Err(RecvTimeoutError::Timeout) => {}
            response => return response.unwrap_or_default(),
        }
    }
}

/// The answers to one request, so that no question is asked twice. A hook may treat a text that comes again as one
/// that the model has seen.
#[derive(Default)]
pub(super) struct Answers(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    answers: HashMap<Question, String>,
    bytes: usize,
}

impl Answers {
    /// Past this size all are forgotten, so that the search of a large log takes little memory.
    const MAX_BYTES: usize = 8 << 20;

    /// As `ask`.
    pub fn to(&self, question: Question, request: u64, cancelled: &AtomicBool) -> Option<String> {
        // A question with no text is there only to tell the hooks an outcome.
        if matches!(&question, Question::Redact { text, .. } if text.is_empty()) {
            return ask(request, &question, cancelled);
        }
        if let Some(known) = self.0.lock().answers.get(&question) {
            return Some(known.clone());
        }
        let answer = ask(request, &question, cancelled)?;
        let mut kept = self.0.lock();
        if kept.bytes > Self::MAX_BYTES {
            *kept = Kept::default();
        }
        kept.bytes += question.bytes() + answer.len();
        kept.answers.insert(question, answer.clone());
        Some(answer)
    }
}

/// Returns whether that question was still open. With no texts, the hooks could not be asked.
pub fn respond(ticket: u64, texts: Vec<String>) -> bool {
    OPEN.lock().remove(&ticket).is_some_and(|asker| asker.send(texts).is_ok())
}
