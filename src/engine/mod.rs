//! The engine: serves one load of the extension over standard input and output.
//!
//! It is disposable. Keepers and the store are the truth, and a new engine finds its jobs there. Each request runs on
//! a thread of its own, so that a long search delays nothing.

mod calls;
mod lifetime;
mod protocol;
mod reads;
pub mod report;
mod run;
mod table;
mod watch;
pub mod wording;

use std::io::{self, BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{self, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};

use crate::config::{Config, Settings};
use crate::control::{Spare, encode};
use crate::store::{History, Store};
use crate::sys::ProcessId;
use calls::{Call, Calls};
use protocol::{Greeting, Hello, Message, Request, Vocabulary};
use table::Table;

struct Engine {
    pi: ProcessId,
    session: String,
    store: Store,
    temp_dir: PathBuf,
    config: RwLock<Arc<Config>>,
    history: Mutex<History>,
    table: Table,
    calls: Calls,
    spare: Spare,
    /// Held from the duplicate guard's check until the new job is in the table.
    starting_job: Mutex<()>,
    pruner: lifetime::Pruner,
}

#[derive(Deserialize)]
struct Envelope {
    id: u64,
    #[serde(default)]
    tools: Vocabulary,
    /// Read apart, so that a bad one can be answered.
    request: Value,
}

fn emit(message: &Message) {
    // If Pi is gone, the end of standard input says so.
    let _ = io::stdout().lock().write_all(&encode(message));
}

fn answer(request: u64, result: Result<impl Serialize>) {
    emit(&match result.and_then(|value| Ok(to_value(value)?)) {
        Ok(value) => Message::Answer { request, value },
        Err(error) => Message::Failure { request, error: format!("{error:#}") },
    });
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().spawn(work).map(drop)
}

/// Returns at the end of standard input. Jobs go on under their keepers.
pub fn serve() -> Result<()> {
    let mut envelopes =
        io::stdin().lock().split(b'\n').map(|line| Ok::<Envelope, anyhow::Error>(serde_json::from_slice(&line?)?));
    let Some(first) = envelopes.next().transpose()? else { return Ok(()) };
    let Request::Hello(hello) = serde_json::from_value(first.request)? else {
        bail!("The first request must be hello.")
    };
    let (engine, greeting) = Engine::start(hello)?;
    answer(first.id, Ok(greeting));

    for envelope in envelopes {
        let Envelope { id, tools, request } = envelope?;
        match serde_json::from_value(request) {
            Err(error) => answer(id, Err::<(), _>(anyhow!("Bad argument: {error}"))),
            // These two act on earlier requests, so they are not left to overtake them.
            Ok(Request::Cancel { request }) => {
                engine.calls.cancel(request);
                answer(id, Ok(()));
            }
            Ok(Request::Hurry { steering }) => answer(id, Ok(engine.hurry(steering))),
            Ok(request) => {
                let call = engine.calls.open(id, matches!(request, Request::Run(_)));
                let worker = engine.clone();
                let work = move || {
                    let result = catch_unwind(AssertUnwindSafe(|| worker.handle(request, &call, &tools)));
                    worker.calls.close(id);
                    answer(id, result.unwrap_or_else(|_| Err(anyhow!("bg-handoff hit an internal error."))));
                };
                if let Err(error) = spawn(work) {
                    engine.calls.close(id);
                    answer(id, Err::<(), _>(error).context("bg-handoff cannot start a thread"));
                }
            }
        }
    }
    Ok(())
}

impl Engine {
    fn start(hello: Hello) -> Result<(Arc<Self>, Greeting)> {
        let agent_dir = path::absolute(&hello.agent_dir)?;
        let mut config = Config::load(&agent_dir);
        // One that this version does not know was made by a later one.
        hello.overrides.iter().for_each(|(field, value)| drop(config.set(field, value)));
        let store = Store::in_agent_dir(&agent_dir);
        let pi = ProcessId::of(hello.pid).context("Pi's process cannot be seen. Is /proc mounted?")?;
        let engine = Arc::new(Self {
            pi,
            session: hello.session,
            temp_dir: path::absolute(&hello.temp_dir)?,
            config: RwLock::new(Arc::new(config)),
            history: Mutex::new(History::of(&store)),
            store,
            table: Table::new(pi),
            calls: Calls::default(),
            spare: Spare::default(),
            starting_job: Mutex::new(()),
            pruner: lifetime::Pruner::default(),
        });
        engine.handle_signals()?;
        let store_warnings = engine.find_jobs(&hello.anchors.into_iter().collect());
        let config = engine.config();
        let greeting = Greeting {
            settings: config.settings.clone(),
            wait_tools: config.wait_tools,
            config_path: config.path.display().to_string(),
            config_problems: config.problems.clone(),
            store_warnings,
        };
        Ok((engine, greeting))
    }

    fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    fn configure(&self, field: &str, value: &Value) -> Result<Settings> {
        let mut config = self.config.write();
        Arc::make_mut(&mut config).set(field, value)?;
        Ok(config.settings.clone())
    }

    fn handle(self: &Arc<Self>, request: Request, call: &Call, tools: &Vocabulary) -> Result<Value> {
        Ok(match request {
            Request::Hello(_) | Request::Cancel { .. } | Request::Hurry { .. } => {
                bail!("This request is out of place.")
            }
            Request::Configure { field, value } => to_value(self.configure(&field, &value)?),
            Request::Guidance {} => to_value(wording::guidance(&self.config().settings, tools)),
            Request::Run(run) => to_value(self.run(*run, call, tools)?),
            Request::Status { job } => to_value(self.status(job.as_deref(), tools)?),
            Request::Logs(logs) => to_value(self.logs(&logs)?),
            Request::Stop { job, by } => to_value(self.stop(&job, by)?),
            Request::Input { job, text } => to_value(self.input(&job, &text, call, tools)?),
            Request::Check(watch) => to_value(self.check(&watch)?),
            Request::Watch(watch) => to_value(self.watch(&watch, call)?),
            Request::Notice(request) => to_value(self.notice(&request)),
            Request::Reminder { jobs } => to_value(wording::reminder(&self.table.jobs(&jobs), tools)),
            Request::Mark { seen, told } => {
                self.mark(&seen, &told);
                to_value(())
            }
            Request::Remove { jobs } => to_value(self.remove(&jobs)),
            Request::View(request) => to_value(self.view(&request)?),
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
