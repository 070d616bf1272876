//! The engine: serves one load of the extension over standard input and output.
//!
//! It is disposable. Keepers and the store are the truth, and a new engine finds its jobs there. Each request runs on
//! a thread of its own, so that a long search delays nothing.

mod address;
mod alerts;
mod answer;
mod aside;
mod budget;
mod calls;
mod cleanup;
mod describe;
mod endings;
mod follow;
mod foreground;
pub mod gate;
mod input;
mod keys;
mod learning;
mod notice;
mod person;
mod probe;
mod project;
mod protocol;
mod reads;
pub mod report;
mod run;
mod signals;
mod stall;
mod stall_watch;
mod start;
mod stop;
mod table;
mod tail;
mod telling;
pub mod trial;
mod twins;
#[cfg(test)]
mod typescript;
mod view;
mod watch;
pub mod wording;

use std::fmt;
use std::io::{self, BufRead, BufReader, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{self, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde_json::{Value, to_value};

use crate::config::{Config, Settings};
use crate::control::{Spare, encode};
use crate::job::Owner;
use crate::store::{History, Store};
use crate::sys::socket::Listener;
use crate::sys::{self, ProcessId};
use crate::trace;
use calls::{Call, Calls, Reader};
use follow::Follower;
pub use input::{terminal_of, type_into};
use project::Project;
use protocol::{Envelope, Greeting, Hello, Message, PROTOCOL, Request};
use table::Table;
pub use table::by_name;
use telling::{Receipt, Receipts};

/// As much as the connection to Pi holds.
const INPUT_BYTES: usize = 256 << 10;

struct Engine {
    session: String,
    project: Project,
    store: Store,
    temp_dir: PathBuf,
    config: RwLock<Arc<Config>>,
    history: Mutex<History>,
    table: Table,
    calls: Calls,
    spare: Spare,
    follower: Follower,
    /// Held from the duplicate guard's check until the new job is in the table, or it is clear that there is none.
    starting_job: Mutex<()>,
    prune_is_due: AtomicBool,
}

/// bg-handoff itself failed at a request, and provably did nothing of it.
#[derive(Debug)]
struct Fault(String);

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

fn emit(message: &Message) {
    // If Pi is gone, the end of standard input says so.
    let _ = io::stdout().lock().write_all(&encode(message));
}

fn answer(request: u64, result: Result<impl Serialize>) {
    emit(&match result.and_then(|value| Ok(to_value(value)?)) {
        Ok(value) => Message::Answer { request, value },
        Err(error) if error.is::<Fault>() => {
            trace::fault(&error);
            Message::Fault { request, error: error.to_string(), did_nothing: true }
        }
        Err(error) => Message::Failure { request, error: format!("{error:#}") },
    });
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}

/// `None` after a panic, which has left its trace.
fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// A session may have been edited, or be from a later version.
fn readable(receipts: Vec<Value>) -> impl Iterator<Item = Receipt> {
    receipts.into_iter().filter_map(|receipt| serde_json::from_value(receipt).ok())
}

/// Returns at the end of standard input. Jobs go on under their keepers.
pub fn serve() -> Result<()> {
    sys::resume_when_orphaned();
    let mut input = BufReader::with_capacity(INPUT_BYTES, io::stdin());
    let Some(first) = next_envelope(&mut input)? else { return Ok(()) };
    ensure!(first.protocol.as_deref() == Some(PROTOCOL), "it was built from another version than the extension");
    let Request::Hello(hello) = serde_json::from_value(first.request)? else {
        bail!("The first request must be hello.")
    };
    let (engine, greeting) = match Engine::start(hello) {
        Ok(started) => started,
        Err(error) => {
            answer(first.id, Err::<(), _>(error));
            return Ok(());
        }
    };
    answer(first.id, Ok(greeting));

    let served = engine.take_requests(&mut input);
    // Pi may be gone, and a stopped keeper would not notice.
    engine.resume_keepers();
    served
}

fn next_envelope(input: &mut impl BufRead) -> Result<Option<Envelope>> {
    let mut line = Vec::new();
    if input.read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    serde_json::from_slice(&line).map(Some).inspect_err(|_| trace::fault("an unreadable request")).map_err(Into::into)
}

impl Engine {
    fn start(hello: Hello) -> Result<(Arc<Self>, Greeting)> {
        let agent_dir = path::absolute(&hello.agent_dir)?;
        let store = Store::in_agent_dir(&agent_dir);
        trace::begin(store.root(), "engine");
        let mut config = Config::load(&agent_dir).with_project(hello.cwd.as_ref());
        // One that this version does not know was made by a later one.
        hello.overrides.iter().for_each(|(field, value)| drop(config.set(field, value)));
        let process = ProcessId::of(hello.pid).context("Pi's process cannot be seen. Is /proc mounted?")?;
        trial::ensure_passed(&store)
            .context("it failed a trial on this machine")
            .inspect_err(|it| trace::fault(format_args!("{it:#}")))?;
        let engine = Arc::new(Self {
            session: hello.session,
            project: Project::new(hello.cwd),
            temp_dir: path::absolute(&hello.temp_dir)?,
            config: RwLock::new(Arc::new(config)),
            history: Mutex::new(History::of(&store)),
            store,
            table: Table::new(Owner { process, agent: hello.agent }, hello.siblings),
            calls: Calls::default(),
            spare: Spare::default(),
            follower: Follower::new()?,
            starting_job: Mutex::new(()),
            prune_is_due: AtomicBool::new(false),
        });
        engine.handle_signals()?;
        let follower = engine.clone();
        spawn(move || follower.follow_keepers())?;
        let store_warnings = engine.find_jobs(&hello.anchors.into_iter().collect());
        let sockets = Listener::in_new_folder(&engine.temp_dir).or_else(|_| Listener::in_new_folder(&agent_dir));
        let config = engine.config();
        let greeting = Greeting {
            protocol: PROTOCOL,
            settings: config.settings.clone(),
            wait_tools: config.wait_tools,
            features: config.features.clone(),
            notices_wait_for_run_end: config.settings.profile.notices_wait_for_run_end(),
            config_path: config.path.display().to_string(),
            config_problems: config.problems.clone(),
            store_warnings,
            system_warning: sockets.err().map(|error| wording::no_sockets(&error)),
        };
        Ok((engine, greeting))
    }

    fn take_requests(self: &Arc<Self>, input: &mut BufReader<io::Stdin>) -> Result<()> {
        let (mut in_session, mut arrived) = (Arc::new(Receipts::default()), Vec::new());
        while let Some(Envelope { id, tools, receipts, request, .. }) = next_envelope(input)? {
            trace::step(format_args!("request {id}: {}", request["op"]));
            if receipts.afresh {
                in_session = Arc::default();
            }
            if !receipts.added.is_empty() {
                Arc::make_mut(&mut in_session).extend(readable(receipts.added));
            }
            let mut reader = Reader { tools, in_session: in_session.clone(), under_way: Receipts::default() };
            reader.under_way.extend(readable(receipts.under_way));
            match serde_json::from_value(request) {
                Err(error) => answer(id, Err::<(), _>(anyhow!("Bad argument: {error}"))),
                // These two act on earlier requests, so they are not left to overtake them.
                Ok(Request::Cancel { request }) => {
                    self.calls.cancel(request);
                    answer(id, Ok(()));
                }
                Ok(Request::Hurry { steering }) => answer(id, Ok(self.hurry(steering))),
                Ok(request) => arrived.push((self.calls.open(id, request.holds_agent(), reader), request)),
            }
            // All that has arrived is read first, or a command could start although its abort is here already.
            if input.buffer().is_empty() {
                arrived.drain(..).for_each(|(call, request)| self.dispatch(call, request));
            }
        }
        Ok(())
    }

    fn dispatch(self: &Arc<Self>, call: Arc<Call>, request: Request) {
        let may_take_long = request.holds_agent() || matches!(request, Request::Watch(_) | Request::AwaitOutput { .. });
        let (engine, id) = (self.clone(), call.id);
        let request = Mutex::new(Some(request));
        let work = Arc::new(move || {
            let result = request.lock().take().and_then(|request| guarded(|| engine.handle(request, &call)));
            engine.calls.close(id);
            match result {
                Some(result) => answer(id, result),
                None => {
                    emit(&Message::Fault { request: id, error: "it hit an internal error".into(), did_nothing: false })
                }
            }
        });
        let on_thread = work.clone();
        match spawn(move || on_thread()) {
            Ok(()) => {}
            Err(error) if may_take_long => {
                self.calls.close(id);
                answer(id, Err::<(), _>(Fault(format!("it cannot start a thread: {error}")).into()));
            }
            // At the limit of processes, jobs can still be stopped and told.
            Err(_) => work(),
        }
    }

    fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    fn configure(&self, field: &str, value: &Value) -> Result<Settings> {
        let mut config = self.config.write();
        Arc::make_mut(&mut config).set(field, value)?;
        Ok(config.settings.clone())
    }

    fn handle(self: &Arc<Self>, request: Request, call: &Call) -> Result<Value> {
        let tools = call.tools();
        Ok(match request {
            Request::Hello(_) | Request::Cancel { .. } | Request::Hurry { .. } => {
                bail!("This request is out of place.")
            }
            Request::Configure { field, value } => to_value(self.configure(&field, &value)?),
            Request::Guidance {} => to_value(wording::guidance(&self.config().settings, tools)),
            Request::Run(run) => to_value(self.run(*run, call)?),
            Request::Status { job: Some(job) } => to_value(self.status(&job, call)?),
            Request::Status { job: None } => to_value(self.list(call)),
            Request::Logs(logs) => to_value(self.logs(&logs, call)?),
            Request::Stop { job, by } => to_value(self.stop(&job, by, call)?),
            Request::Input(input) => to_value(self.input(&input, call)?),
            Request::Answer { job, as_path } => to_value(self.answer(&job, as_path, call)?),
            Request::Describe { jobs } => to_value(self.describe(&jobs)),
            Request::Slice { job, bytes, from_end } => to_value(self.slice(job, bytes, from_end)?),
            Request::Type { job, text, keys } => to_value(self.type_for_person(job, &text, &keys)?),
            Request::Detach { job } => to_value(self.detach(job)?),
            Request::Recipe { job } => to_value(self.recipe(job)?),
            Request::Survey { jobs } => to_value(self.survey(&jobs)),
            Request::Aside(request) => to_value(self.aside(&request, call)),
            Request::AwaitStart { job, caller } => to_value(self.await_start(job, caller, call)?),
            Request::Check(watch) => to_value(self.check(&watch, call)?),
            Request::Watch(watch) => to_value(self.watch(&watch, call)?),
            Request::Notice(request) => to_value(self.notice(&request, call)),
            Request::Reminder { jobs } => to_value(wording::reminder(&self.table.jobs(&jobs), tools)),
            Request::Mark { seen, told } => {
                self.mark(&seen, &told);
                to_value(())
            }
            Request::Remove { jobs } => to_value(self.remove(&jobs)),
            Request::View(request) => to_value(self.view(&request, call)?),
            Request::Find { job, text, from, backwards } => to_value(self.find(job, &text, from, backwards)?),
            Request::AwaitOutput { job, past } => to_value(self.await_output(job, past, call)?),
            Request::Export { job, numbered } => to_value(self.export(job, numbered)?),
            Request::Shutdown { reason } => {
                self.shut_down(reason);
                to_value(())
            }
        }?)
    }
}
