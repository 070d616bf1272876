//! The engine: serves one load of the extension over standard input and output.
//!
//! Each request runs on a thread of its own, so that a long search delays nothing.

mod signals;
pub mod trial;

use std::io::{self, BufRead, BufReader};
use std::path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json, to_value};

use super::jobs::{Agent, Jobs, Viewer, guarded, spawn};
use super::messages::wording;
use super::protocol::hooks::Hooks;
use super::protocol::redacted::{system_error, text};
use super::protocol::{
    Call, Calls, Envelope, Fault, Greeting, Hello, Load, Message, PROTOCOL, Reader, Receipt, Receipts, Request,
    Response, emit, hooks,
};
use super::{launch, requests};
use crate::config::Config;
use crate::job::Owner;
use crate::store::Store;
use crate::sys::socket::Listener;
use crate::sys::{self, ProcessId};
use crate::trace;

/// As much as the connection to Pi holds.
const INPUT_BYTES: usize = 256 << 10;

struct Server {
    jobs: Arc<Jobs>,
    calls: Calls,
}

fn answer(call: &Call, result: Result<Response>) {
    let request = call.id;
    emit(&match result.and_then(|value| Ok(to_value(value)?)) {
        Ok(value) => Message::Answer { request, value },
        Err(error) if error.is::<Fault>() => {
            trace::fault(&error);
            Message::Fault { request, error: call.redact_error(&error), did_nothing: true }
        }
        Err(error) => Message::Failure { request, error: call.redact_error(&error) },
    });
}

/// For a request that can't fail.
fn answer_at_once(request: u64, response: Response) {
    emit(&Message::Answer { request, value: json!(response) });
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
    let (server, greeting) = Server::start(hello).map_or_else(|error| (None, Err(error)), |it| (Some(it.0), Ok(it.1)));
    // No hook can be asked before the engine has started.
    let reader = Reader { hooks: Hooks { is_for_person: true, ..Hooks::default() }, ..Reader::default() };
    answer(&Calls::default().open(first.id, None, reader), greeting.map(Response::Hello));
    let Some(server) = server else { return Ok(()) };
    let served = server.take_requests(&mut input);
    // Pi may be gone, and a stopped keeper would not notice.
    server.resume_keepers();
    served
}

fn next_envelope(input: &mut impl BufRead) -> Result<Option<Envelope>> {
    let mut line = Vec::new();
    if input.read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    serde_json::from_slice(&line).map(Some).inspect_err(|_| trace::fault("an unreadable request")).map_err(Into::into)
}

impl Server {
    fn start(hello: Hello) -> Result<(Arc<Self>, Greeting)> {
        let agent_dir = path::absolute(&hello.agent_dir)?;
        let store = Store::in_agent_dir(&agent_dir);
        trace::begin(store.root(), "engine");
        let mut config = Config::load(&agent_dir).with_project(hello.cwd.as_ref());
        // One that this version does not know was made by a later one.
        hello.overrides.iter().for_each(|(field, value)| drop(config.set(field, value)));
        let process = ProcessId::of(hello.pid).context("Pi's process cannot be seen. Is /proc mounted?")?;
        trial::ensure_passed(&store)
            .map_err(|error| anyhow!("it failed a trial on this machine: {error:#}"))
            .inspect_err(|it| trace::fault(it))?;
        let owner = Owner { process, agent: hello.agent, host: hello.host };
        let agent = Agent {
            owner,
            siblings: hello.siblings,
            session: hello.session,
            is_unattended: hello.unattended,
            since: sys::now_ms(),
        };
        let jobs = Jobs::open(store, config, Viewer { agent: Some(agent), cwd: hello.cwd }, hello.temp_dir.into())?;
        let server = Arc::new(Self { jobs: jobs.clone(), calls: Calls::default() });
        server.handle_signals()?;
        let store_warnings = jobs.resume(&hello.anchors.into_iter().collect());
        let sockets = Listener::in_new_folder(&jobs.temp_dir).or_else(|_| Listener::in_new_folder(&agent_dir));
        let config = jobs.config();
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
        Ok((server, greeting))
    }

    fn take_requests(self: &Arc<Self>, input: &mut BufReader<io::Stdin>) -> Result<()> {
        let (mut in_session, mut arrived) = (Arc::new(Receipts::default()), Vec::new());
        while let Some(Envelope { id, tools, hooks, receipts, request, .. }) = next_envelope(input)? {
            trace::step(format_args!("request {id}: {}", request["op"]));
            if receipts.afresh {
                in_session = Arc::default();
            }
            if !receipts.added.is_empty() {
                Arc::make_mut(&mut in_session).extend(readable(receipts.added));
            }
            let load = self.jobs.agent().map(|agent| Load { since: agent.since, process: agent.owner.process });
            let mut reader =
                Reader { tools, hooks, load, in_session: in_session.clone(), under_way: Receipts::default() };
            reader.under_way.extend(readable(receipts.under_way));
            match serde_json::from_value(request) {
                // These act on earlier requests, so they are not left to overtake them.
                Ok(Request::Cancel { request }) => answer_at_once(id, Response::Cancel(self.calls.cancel(request))),
                Ok(Request::Respond { ticket, texts }) => {
                    answer_at_once(id, Response::Respond(hooks::respond(ticket, texts)))
                }
                Ok(Request::Hurry { steering }) => {
                    let handoff = launch::early_handoff(&self.jobs.config().settings, steering);
                    answer_at_once(id, Response::Hurry(self.calls.hurry(handoff)));
                }
                request => {
                    let request = request.map_err(|error| anyhow!("Bad argument: {error}"));
                    arrived.push((self.calls.open(id, request.as_ref().ok(), reader), request));
                }
            }
            // All that has arrived is read first, or a command could start although its abort is here already.
            if input.buffer().is_empty() {
                arrived.drain(..).for_each(|(call, request)| self.dispatch(call, request));
            }
        }
        Ok(())
    }

    fn dispatch(self: &Arc<Self>, call: Arc<Call>, request: Result<Request>) {
        // One that asks the hooks needs this thread to read their answer.
        let may_take_long = request.as_ref().is_ok_and(Request::holds_agent)
            || call.hooks().redacts
            || matches!(request, Ok(Request::Watch(_) | Request::AwaitOutput { .. }));
        let (server, id) = (self.clone(), call.id);
        let request = Mutex::new(Some(request));
        let work = Arc::new(move || {
            let result =
                request.lock().take().and_then(|request| guarded(|| requests::handle(&server.jobs, request?, &call)));
            server.calls.close(id);
            match result {
                Some(result) => answer(&call, result),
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
                let error = text!("it cannot start a thread: {}", system_error(&error));
                trace::fault(&error);
                emit(&Message::Fault { request: id, error, did_nothing: true });
            }
            // At the limit of processes, jobs can still be stopped and told.
            Err(_) => work(),
        }
    }
}
