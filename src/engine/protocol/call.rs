//! Requests under way, so that a later request can cancel or hurry one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};

use anyhow::Result;
use parking_lot::Mutex;

use super::hooks::{Hooks, Question, ask};
use super::{Message, Receipt, Receipts, Vocabulary, emit};
use crate::control::Remote;
use crate::control::wire::{Handoff, Order};
use crate::engine::monitor::Observed;
use crate::log::Log;
use crate::output::{Redaction, redact_lines};
use crate::route::Reason;
use crate::store::{Job, Shown};

/// What the model can do and what it has, as a request finds it.
#[derive(Default)]
pub struct Reader {
    pub tools: Vocabulary,
    pub hooks: Hooks,
    pub in_session: Arc<Receipts>,
    /// Those of this turn's results, which are not in the session yet.
    pub under_way: Receipts,
}

/// The default is one that the extension has not made: nothing cuts it short, and nobody hears its reports.
#[derive(Default)]
pub struct Call {
    pub id: u64,
    /// The agent waits for it while a command runs, so the person may hurry it.
    holds_agent: bool,
    reader: Reader,
    cancelled: Arc<AtomicBool>,
    relay: Mutex<Relay>,
    /// The real commands of the jobs that `redacted` has changed, by key.
    commands: Mutex<HashMap<String, String>>,
}

#[derive(Default)]
struct Relay {
    hurried: Option<Handoff>,
    ignores_steering: bool,
    keeper: Option<Remote>,
    sleeper: Option<Thread>,
}

impl Call {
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

    fn redactor(&self, command: &str) -> impl Fn(&str) -> Option<String> + use<> {
        let (id, command, cancelled) = (self.id, command.to_owned(), self.cancelled.clone());
        move |text| ask(id, Question::Redact { command: command.clone(), text: text.into() }, &cancelled)
    }

    fn real_command(&self, job: &Job) -> String {
        self.commands.lock().get(&job.record.key()).unwrap_or(&job.record.spec.command).clone()
    }

    /// The one way from a request to a job's output, which the hooks see as the result of its command. Work on it ends
    /// when the call is cancelled.
    pub fn log_of(&self, job: &Job) -> Result<Log> {
        Ok(self.guard(job.log()?, &self.real_command(job)))
    }

    /// The same for a command that is no job.
    pub fn log_at(&self, path: &Path, command: &str) -> Result<Log> {
        Ok(self.guard(Log::open(path)?, command))
    }

    fn guard(&self, mut log: Log, command: &str) -> Log {
        log.abandoned = self.cancelled.clone();
        log.filter = self.hooks().redacts.then(|| Box::new(Redaction::new(self.redactor(command))) as _);
        log
    }

    /// The same for output that is not in its log. A line that is hidden is left empty.
    pub fn lines_of(&self, job: &Job, lines: Vec<String>) -> Vec<String> {
        self.redact(&self.real_command(job), lines)
    }

    fn redact(&self, command: &str, lines: Vec<String>) -> Vec<String> {
        match self.hooks().redacts {
            true => redact_lines(&lines, &self.redactor(command)).into_iter().map(Option::unwrap_or_default).collect(),
            false => lines,
        }
    }

    /// With its command as the hooks would leave it in a list of processes. A gate may have put a secret into it.
    pub fn redacted(&self, mut job: Observed) -> Observed {
        let (key, Job { record, ending, .. }) = (job.record.key(), &mut *job);
        let shown = self.redact("ps", record.spec.command.split('\n').map(String::from).collect()).join("\n");
        if shown != record.spec.command {
            ending.iter_mut().flat_map(|ending| &mut ending.piped).for_each(|piped| piped.command = "…".into());
            self.commands.lock().entry(key).or_insert(std::mem::replace(&mut record.spec.command, shown));
        }
        job
    }

    /// Why the gates keep that command from running, if they do.
    pub fn blocks(&self, command: &str) -> Option<String> {
        let reason = ask(self.id, Question::Gate { command: command.into() }, &self.cancelled);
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
    pub fn open(&self, id: u64, holds_agent: bool, reader: Reader) -> Arc<Call> {
        let call = Arc::new(Call { id, holds_agent, reader, ..Call::default() });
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
