//! What each request of the extension does.

mod answer;
mod aside;
mod describe;
pub mod input;
mod keys;
mod notice;
mod reads;
mod view;
mod watch;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, to_value};

use super::jobs::{Asker, Entry, Jobs};
use super::messages::wording;
use super::protocol::{Call, Request, Telling};
use super::{launch, services};
use crate::control::wire::Order;
use crate::job::{JobId, Stopper};

const DETACH_PATIENCE: Duration = Duration::from_secs(3);

pub fn handle(jobs: &Arc<Jobs>, request: Request, call: &Call) -> Result<Value> {
    let tools = call.tools();
    Ok(match request {
        Request::Hello(_) | Request::Cancel { .. } | Request::Respond { .. } | Request::Hurry { .. } => {
            bail!("This request is out of place.")
        }
        Request::Configure { field, value } => to_value(jobs.configure(&field, &value)?),
        Request::Guidance {} => {
            let services =
                wording::service_names(&services::names(jobs), tools).filter(|_| jobs.config().settings.guidance);
            to_value(
                wording::guidance(&jobs.config().settings, tools)
                    .map(|text| Telling::from(text).then(services).text().to_owned()),
            )
        }
        Request::Services {} => to_value(services::names(jobs)),
        Request::ServiceOf { name, command } => to_value(services::meant_by(jobs, name, command)?),
        Request::PlanUp { names, restart } => to_value(services::plan_up(jobs, &names, restart, call)?),
        Request::ServiceScript { declared, command } => {
            to_value(services::script_for_another_shell(&declared, &command))
        }
        Request::AwaitUp { names } => to_value(services::await_up(jobs, &names, call)?),
        Request::Down { names } => to_value(services::down(jobs, &names)?),
        Request::Save {} => to_value(services::save(jobs, call)?),
        Request::Run(run) => to_value(launch::run(jobs, *run, call)?),
        Request::AwaitStart { job, caller } => to_value(launch::start::await_start(jobs, job, caller, call)?),
        Request::Status { job: Some(job) } => to_value(reads::status(jobs, &job, call)?),
        Request::Status { job: None } => to_value(reads::list(jobs, call)),
        Request::Logs(logs) => to_value(reads::logs(jobs, &logs, call)?),
        Request::Stop { job, by } => {
            let entry = jobs.lookup(&job, Asker { is_person: by == Stopper::User, will_change: true })?;
            to_value(jobs.stop_and_tell(&entry, by, call)?)
        }
        Request::Lookup { job, by_person, to_change } => {
            to_value(jobs.lookup(&job, Asker { is_person: by_person, will_change: to_change })?.job.id())
        }
        Request::Input(input) => to_value(input::input(jobs, &input, call)?),
        Request::Type { job, text, keys } => to_value(input::type_for_person(&jobs.table.get(job)?, &text, &keys)?),
        Request::Answer { job, as_path } => to_value(answer::answer(jobs, &job, as_path, call)?),
        Request::Describe { jobs: ids } => {
            to_value(jobs.table.jobs(&ids).into_iter().map(|job| describe::job(job, call)).collect::<Vec<_>>())
        }
        Request::Slice { job, bytes, from_end } => {
            to_value(describe::slice(&jobs.table.get(job)?.job, bytes, from_end, call)?)
        }
        Request::Detach { job } => to_value(detach(jobs, job)?),
        Request::Survey { jobs: ids } => to_value(view::survey(jobs, &ids, call)),
        Request::Edit { path, is_done } => {
            jobs.discover();
            let entries = jobs.may_react(path.as_deref().map(Path::new));
            (if is_done { Jobs::after_edit } else { Jobs::before_edit })(jobs, &entries, call);
            to_value(!entries.is_empty())
        }
        Request::AwaitReactions {} => {
            jobs.await_reactions(call);
            to_value(())
        }
        Request::Aside(request) => to_value(aside::aside(jobs, &request, call)),
        Request::Check(watch) => to_value(watch::check(jobs, &watch, call)?),
        Request::Watch(watch) => to_value(watch::watch(jobs, &watch, call)?),
        Request::Notice(request) => to_value(notice::notice(jobs, &request, call)),
        Request::Reminder { jobs: ids } => to_value(wording::reminder(
            &jobs
                .all_current(|entry| ids.contains(&entry.job.id()), call)
                .iter()
                .map(|entry| &*entry.job)
                .collect::<Vec<_>>(),
            tools,
        )),
        Request::Mark { seen, told } => {
            jobs.mark(&seen, &told);
            to_value(())
        }
        Request::Remove { jobs: ids } => to_value(jobs.remove(&ids)),
        Request::View(request) => to_value(view::view(&view::all_of(jobs, &request.jobs)?, &request, call)?),
        Request::Find { jobs: ids, text, from, backwards } => {
            to_value(view::find(&view::all_of(jobs, &ids)?, &text, from, backwards, call)?)
        }
        Request::AwaitOutput { job, past } => to_value(jobs.await_output(job, past, call)?),
        Request::Export { job, numbered } => {
            to_value(view::export(&call.redacted(jobs.table.get(job)?.job), numbered, call)?)
        }
        Request::Shutdown { reason } => {
            jobs.shut_down(reason);
            to_value(())
        }
    }?)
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

/// Whether output may go only in tool results.
fn withholds_output(jobs: &Jobs, call: &Call) -> bool {
    !jobs.config().settings.notice_output || call.hooks().are_out_of_reach
}
