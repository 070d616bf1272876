//! Requests under way, so that a later request can cancel or hurry one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use parking_lot::Mutex;

use super::hooks::{Answers, Hooks, Question, Typing, ask, in_directory};
use super::redacted::Passage;
use super::{Message, Receipt, Receipts, Request, Vocabulary, emit};
use crate::control::Remote;
use crate::control::wire::{Handoff, Order};
use crate::route::Reason;
use crate::store::{Job, Shown};
use crate::sys::ProcessId;

/// What the model can do and what it has, as a request finds it.
#[derive(Default)]
pub struct Reader {
    pub tools: Vocabulary,
    pub hooks: Hooks,
    pub in_session: Arc<Receipts>,
    /// Those of this turn's results, which are not in the session yet.
    pub under_way: Receipts,
    pub load: Option<Load>,
}

/// When and in which process the reader's extensions were loaded.
#[derive(Clone, Copy)]
pub struct Load {
    pub since: u64,
    pub process: ProcessId,
}

pub struct Call {
    pub id: u64,
    /// The agent waits for it while a command runs, so the person may hurry it.
    holds_agent: bool,
    /// It asks for a job's output, and not only for its state.
    is_read: bool,
    reader: Reader,
    pub(super) cancelled: Arc<AtomicBool>,
    relay: Mutex<Relay>,
    pub(super) passage: Passage,
    pub(super) answers: Arc<Answers>,
}

#[derive(Default)]
struct Relay {
    hurried: Option<Handoff>,
    ignores_steering: bool,
    keeper: Option<Remote>,
    sleeper: Option<Thread>,
}

impl Call {
    fn new(id: u64, request: Option<&Request>, reader: Reader, passage: Passage) -> Self {
        Self {
            id,
            holds_agent: request.is_some_and(Request::holds_agent),
            is_read: request.is_some_and(Request::is_read),
            reader,
            passage,
            cancelled: Arc::default(),
            relay: Mutex::default(),
            answers: Arc::default(),
        }
    }

    /// One that no extension has made: nothing cuts it short, nobody hears its reports, and its texts pass no redactor.
    /// So Clippy refuses it except where an `expect` says why no model reads them.
    pub fn unguarded() -> Self {
        Self::new(0, None, Reader::default(), Passage::ForPerson)
    }

    pub fn report(&self, message: &Message) {
        (self.id != 0).then(|| emit(message));
    }

    pub fn tools(&self) -> &Vocabulary {
        &self.reader.tools
    }

    /// What the model had when it made this call.
    pub fn known(&self, job: &Job) -> Shown {
        self.reader.in_session.of(job).map(|receipt| receipt.shown.clone()).unwrap_or_default()
    }

    /// The same with what it gets together with this call's result.
    pub fn shown(&self, job: &Job) -> Shown {
        let mut shown = self.known(job);
        self.reader.under_way.of(job).iter().for_each(|receipt| shown.add(&receipt.shown));
        shown
    }

    fn receipts(&self, job: &Job) -> impl Iterator<Item = &Receipt> {
        [self.reader.in_session.of(job), self.reader.under_way.of(job)].into_iter().flatten()
    }

    pub fn has_ending(&self, job: &Job) -> bool {
        self.receipts(job).any(|receipt| receipt.ending)
    }

    pub fn has_told(&self, job: &Job, name: &str) -> bool {
        self.receipts(job).any(|receipt| receipt.incidents.iter().any(|told| told == name))
    }

    /// For the person's own command, which holds up no message.
    pub fn ignore_steering(&self) {
        self.relay.lock().ignores_steering = true;
    }

    pub fn hooks(&self) -> Hooks {
        self.reader.hooks
    }

    /// The extension that runs the shell could mask or hide that job's log in a `cat`, and can't be asked about it.
    pub fn is_outside_shell(&self, job: &Job) -> bool {
        let spec = &job.record.spec;
        self.hooks().has_other_shell && !spec.relayed && spec.answer.is_none()
    }

    pub fn leaves_out_output_of(&self, job: &Job) -> bool {
        self.is_outside_shell(job) || self.may_have_forgotten(job)
    }

    /// A redactor may keep its secrets only in memory, so it may not know those of a job from before a reload or a
    /// resume, or of another Pi's. The output of such a job is shown only in a read.
    fn may_have_forgotten(&self, job: &Job) -> bool {
        let Some((load, owner)) = self.reader.load.zip(job.record.spec.owner.as_ref()) else { return false };
        let is_earlier = job.record.started_at < load.since || owner.process != load.process;
        is_earlier && self.asks_redactors() && self.hooks().redacts && !self.is_read
    }

    /// Why the gates keep that typed line from running, if they do.
    pub fn blocks(&self, command: &str, typing: &Typing) -> Option<String> {
        self.objection(Question::Gate { command: command.into(), typing: Some(typing.clone()) })
    }

    /// The same for lines that stand behind their directory and the lines that they continue, which may be none.
    pub fn blocks_behind(
        &self,
        directory: Option<&str>,
        earlier: &str,
        command: &str,
        typing: &Typing,
    ) -> Option<String> {
        let context = in_directory(directory, earlier);
        let key = in_directory(directory, command);
        self.objection(Question::Context { context, command: command.into(), key, typing: Some(typing.clone()) })
    }

    /// Why the gates keep the model from the stop that this command stands for, if they do.
    pub fn blocks_stop(&self, command: String) -> Option<String> {
        self.objection(Question::Stop { command })
    }

    fn objection(&self, question: Question) -> Option<String> {
        let reason = ask(self.id, &question, &self.cancelled);
        Some(reason.unwrap_or("Other extensions' gates could not be asked.".into())).filter(|reason| !reason.is_empty())
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// Cancelled, or hurried by the person.
    pub fn is_cut_short(&self) -> bool {
        self.is_cancelled() || self.relay.lock().hurried.is_some()
    }

    /// From now on this keeper alone hears what is asked of the call, and what was asked before.
    pub fn relay_to(&self, keeper: Option<Remote>) {
        self.update(|relay| relay.keeper = keeper);
    }

    /// From now on this thread is unparked when the call is cut short.
    pub fn wake_this_thread(&self) {
        self.relay.lock().sleeper = Some(thread::current());
    }

    fn update(&self, change: impl FnOnce(&mut Relay)) {
        let mut relay = self.relay.lock();
        change(&mut relay);
        relay.sleeper.iter().for_each(Thread::unpark);
        match (&relay.keeper, self.is_cancelled(), relay.hurried) {
            (Some(keeper), true, _) => keeper.send(&Order::Abort),
            (Some(keeper), false, Some(handoff)) => keeper.send(&Order::HandOff(handoff)),
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct Calls(Mutex<HashMap<u64, Arc<Call>>>);

impl Calls {
    /// `request` is absent if it can't be read.
    pub fn open(&self, id: u64, request: Option<&Request>, reader: Reader) -> Arc<Call> {
        let is_for_result = request.is_some_and(Request::is_for_tool_result);
        let is_list = matches!(request, Some(Request::Status { job: None }));
        let passage = match reader.hooks {
            Hooks { is_for_person: true, .. } => Passage::ForPerson,
            Hooks { redacts: true, edits_requests, .. } => {
                Passage::Asked { has_unasked: edits_requests, is_for_result }
            }
            Hooks { are_out_of_reach: true, .. } if is_list => Passage::InList,
            Hooks { are_out_of_reach: true, .. } if is_for_result => Passage::InResult,
            Hooks { are_out_of_reach: true, .. } => Passage::Closed,
            Hooks { edits_requests: true, .. } => Passage::Asked { has_unasked: true, is_for_result },
            _ => Passage::Free,
        };
        let call = Arc::new(Call::new(id, request, reader, passage));
        self.0.lock().insert(id, call.clone());
        call
    }

    pub fn close(&self, id: u64) {
        self.0.lock().remove(&id);
    }

    /// Returns whether it was still under way.
    pub fn cancel(&self, id: u64) -> bool {
        self.0.lock().get(&id).map(|call| call.update(|_| call.cancelled.store(true, Ordering::Relaxed))).is_some()
    }

    /// Returns how many calls there were to hurry.
    pub fn hurry(&self, handoff: Handoff) -> usize {
        let mut runs: Vec<Arc<Call>> = self.0.lock().values().filter(|call| call.holds_agent).cloned().collect();
        runs.retain(|call| !(handoff.reason == Reason::Steering && call.relay.lock().ignores_steering));
        runs.iter().for_each(|call| call.update(|relay| relay.hurried = Some(handoff)));
        runs.len()
    }

    pub fn keepers(&self) -> Vec<Remote> {
        self.0.lock().values().filter_map(|call| call.relay.lock().keeper.clone()).collect()
    }
}
