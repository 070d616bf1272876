//! What each request of the extension does.

mod answer;
mod aside;
mod describe;
mod for_hooks;
pub mod input;
mod keys;
mod notice;
mod reads;
mod statement;
mod unknowable;
mod view;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::jobs::{Asker, Entry, Jobs};
use super::messages::wording;
use super::protocol::{Call, Redacted, Request, Response};
use super::{launch, services};
use crate::control::wire::Order;
use crate::job::{JobId, Stopper};
use crate::store::Job;

const DETACH_PATIENCE: Duration = Duration::from_secs(3);

pub fn handle(jobs: &Arc<Jobs>, request: Request, call: &Call) -> Result<Response> {
    Ok(match request {
        Request::Hello(_) | Request::Cancel { .. } | Request::Respond { .. } | Request::Hurry { .. } => {
            bail!("This request is out of place.")
        }
        Request::Configure { field, value } => Response::Configure(jobs.configure(&field, &value)?),
        Request::Guidance {} => Response::Guidance(guidance(jobs, call)),
        Request::Redact { text } => Response::Redact(call.redact_error(&anyhow!(text))),
        Request::Services {} => Response::Services(services::names(jobs)),
        Request::ServiceOf { name, command } => Response::ServiceOf(services::meant_by(jobs, name, command)?),
        Request::PlanUp { names, restart } => Response::PlanUp(services::plan_up(jobs, &names, restart, call)?),
        Request::ServiceScript { declared, command, by_person } => {
            Response::ServiceScript(services::script_for_another_shell(&declared, &command, by_person))
        }
        Request::AwaitUp { names } => Response::AwaitUp(services::await_up(jobs, &names, call)?),
        Request::Down { names } => Response::Down(services::down(jobs, &names, call)?),
        Request::Save {} => Response::Save(services::save(jobs, call)?),
        Request::Run(run) => Response::Run(launch::run(jobs, *run, call)?),
        Request::DirectoryOf { command, name } => {
            Response::DirectoryOf(launch::twins::directory_of(jobs, &command, name.as_deref())?)
        }
        Request::AwaitStart { job, caller } => {
            Response::AwaitStart(launch::start::await_start(jobs, job, caller, call)?)
        }
        Request::Status { job: Some(job) } => Response::Status(reads::status(jobs, &job, call)?),
        Request::Status { job: None } => Response::Status(reads::list(jobs, call)),
        Request::Logs(logs) => Response::Logs(reads::logs(jobs, &logs, call)?),
        Request::EnsureMayStop { job } => Response::EnsureMayStop(jobs.ensure_may_stop(&jobs.table.get(job)?, call)?),
        Request::Stop { job, by } => {
            let entry = jobs.lookup(&job, Asker { is_person: by == Stopper::User, will_change: true })?;
            Response::Stop(jobs.stop_and_tell(&entry, by, call)?)
        }
        Request::Lookup { job, by_person, to_change } => {
            Response::Lookup(jobs.lookup(&job, Asker { is_person: by_person, will_change: to_change })?.job.id())
        }
        Request::Input(input) => Response::Input(input::input(jobs, &input, call)?),
        Request::LinesOf(input) => Response::LinesOf(input::lines_of(jobs, &input)?),
        Request::JobForHooks { job, offset } => Response::JobForHooks(for_hooks::job_for_hooks(jobs, job, offset)?),
        Request::Type { job, text, keys } => {
            Response::Type(input::type_for_person(&jobs.table.get(job)?, &text, &keys, call)?)
        }
        Request::Answer { job, as_path } => Response::Answer(answer::answer(jobs, &job, as_path, call)?),
        Request::Describe { jobs: ids } => {
            Response::Describe(jobs.table.jobs(&ids).iter().map(|job| describe::job(job, call)).collect())
        }
        Request::Slice { job, bytes, from_end } => {
            Response::Slice(describe::slice(&jobs.table.get(job)?.job, bytes, from_end, call)?)
        }
        Request::Detach { job } => Response::Detach(detach(jobs, job)?),
        Request::Survey { jobs: ids } => Response::Survey(view::survey(jobs, &ids, call)),
        Request::Edit { path, is_done } => {
            jobs.discover();
            let entries = jobs.may_react(path.as_deref().map(Path::new));
            (if is_done { Jobs::after_edit } else { Jobs::before_edit })(jobs, &entries, call);
            Response::Edit(!entries.is_empty())
        }
        Request::AwaitReactions {} => {
            jobs.await_reactions(call);
            Response::AwaitReactions(())
        }
        Request::Aside(request) => Response::Aside(aside::aside(jobs, &request, call)),
        Request::Check(watch) => Response::Check(watch::check(jobs, &watch, call)?),
        Request::Watch(watch) => Response::Watch(watch::watch(jobs, &watch, call)?),
        Request::Notice(request) => Response::Notice(notice::notice(jobs, &request, call)),
        Request::Reminder { jobs: ids } => {
            let entries = jobs.all_current(|entry| ids.contains(&entry.job.id()), call);
            Response::Reminder(wording::reminder(&entries.iter().map(|entry| &*entry.job).collect::<Vec<_>>(), call))
        }
        Request::Mark { seen, told } => {
            jobs.mark(&seen, &told);
            Response::Mark(())
        }
        Request::Remove { jobs: ids } => Response::Remove(jobs.remove(&ids)),
        Request::View(request) => Response::View(view::view(&view::all_of(jobs, &request.jobs)?, &request, call)?),
        Request::Find { jobs: ids, text, from, backwards } => {
            Response::Find(view::find(&view::all_of(jobs, &ids)?, &text, from, backwards, call)?)
        }
        Request::AwaitOutput { job, past } => Response::AwaitOutput(jobs.await_output(job, past, call)?),
        Request::Export { job, numbered } => Response::Export(view::export(&jobs.table.get(job)?.job, numbered, call)?),
        Request::Shutdown { reason } => {
            jobs.shut_down(reason);
            Response::Shutdown(())
        }
    })
}

fn guidance(jobs: &Jobs, call: &Call) -> Option<Redacted> {
    let rules = wording::guidance(&jobs.config().settings, call.tools())?;
    Some(Redacted::join([Some(rules), wording::service_names(&services::names_to_tell(jobs), call)], "\n"))
}

fn detach(jobs: &Jobs, id: JobId) -> Result<()> {
    let Entry { job, keeper, .. } = jobs.table.get(id)?;
    ensure!(!job.is_over(), "{id} has ended.");
    ensure!(!job.record.spec.relayed, wording::not_when_relayed("outlive Pi"));
    keeper.with_context(|| wording::unreachable(&job))?.send(&Order::Detach);
    let is_done = |entry: &Entry| entry.job.record.spec.detached || entry.keeper.is_none();
    let entry = jobs.table.await_entry(id, Some(Instant::now() + DETACH_PATIENCE), is_done)?;
    ensure!(entry.job.record.spec.detached, wording::unreachable(&job));
    Ok(())
}

/// Whether the job's output may go only in tool results.
fn withholds_output_of(jobs: &Jobs, job: &Job, call: &Call) -> bool {
    !jobs.config().settings.notice_output || call.hooks().are_out_of_reach || call.leaves_out_output_of(job)
}
