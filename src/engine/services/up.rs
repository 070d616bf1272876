//! Bringing services up: what to start, and how that went.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::setup::line_for_gates;
use super::{declared_to_start, directory_of, job_of};
use crate::engine::jobs::{Entry, Jobs};
use crate::engine::messages::{last_lines, wording};
use crate::engine::monitor::{Observed, State, Turn};
use crate::engine::protocol::hooks::in_directory;
use crate::engine::protocol::redacted::{Part, text};
use crate::engine::protocol::results::{JobReport, Started};
use crate::engine::protocol::{Call, Declared, JobOptions, Receipt, Redacted, Reply, ServiceOptions, Step, Telling};
use crate::job::{Cause, JobId, Ready, Stopper};
use crate::output::{self, Pattern, one_line};
use crate::services::{Declaration, Services};

/// For a queued job to learn that it is skipped.
const SKIP_PATIENCE: Duration = Duration::from_secs(2);
/// How often a wait for a queued service asks whether that can still get its turn.
const QUEUE_LOOK: Duration = Duration::from_secs(1);

/// A step that has succeeded stays done, unless it has changed, what it needs has started since, or none of the project's services runs.
pub fn plan_up(jobs: &Jobs, names: &[String], restart: bool, call: &Call) -> Result<Vec<Step>> {
    jobs.discover();
    let services = declared_to_start(jobs)?;
    let (named, mut steps) = (services.named(names)?, Vec::new());
    let is_stack_up =
        services.all.iter().filter_map(|it| job_of(jobs, &services, it)).any(|entry| !entry.job.is_over());
    let mut starting: Vec<&String> = Vec::new();
    for service in services.needed_by(names)? {
        // A Pi has not taken up the steps that ran long before it.
        let last = job_of(jobs, &services, service)
            .or_else(|| is_stack_up.then(|| jobs.recall(&service.name)).and(job_of(jobs, &services, service)));
        let is_up = last.as_ref().is_some_and(|Entry { job, .. }| match job.monitor.state {
            State::Ended { has_succeeded } => {
                let is_newer = |name: &String| {
                    let before = services.get(name).and_then(|it| job_of(jobs, &services, it));
                    starting.contains(&name) || before.is_some_and(|before| before.job.id() > job.id())
                };
                has_succeeded
                    && is_stack_up
                    && !has_changed(job, &services, service)
                    && !service.after.iter().any(is_newer)
            }
            _ => !(job.record.queued && has_changed(job, &services, service)),
        });
        if let Some(entry) = last.as_ref().filter(|_| is_up && !(restart && named.contains(&service))) {
            ensure_serves_as(jobs, entry, service, call)?;
            continue;
        }
        let (directory, line) = (directory_of(jobs, service), service.line);
        ensure!(
            Path::new(&directory).is_dir(),
            "{}: line {line}: the directory of {} does not exist: {}",
            services.file,
            service.name,
            one_line(&directory, 200)
        );
        let need = |name: &String| {
            let running =
                services.get(name).filter(|_| !starting.contains(&name)).and_then(|it| job_of(jobs, &services, it));
            running.map_or(name.clone(), |entry| entry.job.id().to_string())
        };
        let setup = line_for_gates(&services, service);
        let other_directory = (directory != jobs.table.viewer.cwd).then_some(directory.as_str());
        let key = in_directory(other_directory, &service.command);
        let templates = services.dotenv.templates.iter();
        let declared = Declared {
            templates: templates.map(|(name, template)| (name.clone(), template.pieces.clone())).collect(),
            port_offset: services.port_offset_of(service),
            has_setup: setup.is_some(),
            env_file_hash: services.env_file_hash.clone(),
            is_linked: services.link_target.is_some(),
            inherited: services.dotenv.inherited.iter().cloned().collect(),
            hash: services.hash_of(service),
            needs: service.after.iter().map(need).collect(),
            cwd: service.cwd.as_ref().map(|_| directory),
            written_cwd: service.cwd.clone(),
            env: services.dotenv.variables.clone().into_iter().chain(service.env.clone()).collect(),
        };
        let (ready, is_restarted) = (service.ready.as_ref().map(ToString::to_string), Some(service.restart));
        let job = JobOptions {
            service: Some(ServiceOptions { ready, restart: is_restarted, declared: Some(declared) }),
            name: Some(service.name.clone()),
            tty: Some(service.tty),
            detach: Some(restart && last.as_ref().is_some_and(|entry| entry.job.record.spec.detached)),
            replaces: last.map(|entry| entry.job.id()),
            restart: Some(restart && named.contains(&service)),
            ..JobOptions::default()
        };
        steps.push(Step { command: service.command.clone(), setup, key, job });
        starting.push(&service.name);
    }
    Ok(steps)
}

fn has_changed(job: &Observed, services: &Services, service: &Declaration) -> bool {
    match job.record.spec.service.as_ref().and_then(|it| it.declaration.as_ref()) {
        Some(hash) => *hash != services.hash_of(service),
        None => {
            let forms = [&job.record.spec.command, job.record.spec.as_written()];
            forms.iter().all(|command| command.trim() != service.command.trim()) || !service.env.is_empty()
        }
    }
}

/// The monitor of a job that was started in another way knows nothing of the declared `ready`.
fn ensure_serves_as(jobs: &Jobs, entry: &Entry, service: &Declaration, call: &Call) -> Result<()> {
    let spec = &entry.job.record.spec;
    let is_unchecked = !spec.is_declared() && entry.job.ending.is_none() && spec.ready() != service.ready.as_ref();
    let Some(ready) = service.ready.as_ref().filter(|_| is_unchecked) else { return Ok(()) };
    let id = jobs.attach(entry.job.id())?.job.id();
    let job = jobs.await_state(id, None, call, |entry| entry.job.monitor.is_start_over(false))?.job;
    let is_met = match ready {
        Ready::Port(port) => job.monitor.listens_on(*port),
        Ready::Pattern(source) => output::first_match(&*call.log_of(&job)?, 1, &Pattern::new(source)?).is_some(),
    };
    ensure!(is_met && job.monitor.is_ready_as_server(), wording::not_as_declared(&job, &service.name, ready));
    Ok(())
}

/// A line for each service. It is news if one has failed to come up, and its data is the start of the last.
pub fn await_up(jobs: &Jobs, names: &[String], call: &Call) -> Result<Reply> {
    jobs.discover();
    let services = declared_to_start(jobs)?;
    let wanted = services.needed_by(names)?;
    let (mut down, mut ids): (Vec<&String>, _) = (Vec::new(), Vec::new());
    let must_be_ready = |service: &Declaration| {
        service.ready.is_some() || wanted.iter().any(|other| other.after.contains(&service.name))
    };
    for service in &wanted {
        let id = job_of(jobs, &services, service)
            .with_context(|| format!("{} has not been started.", service.name))?
            .job
            .id();
        let (entry, must_be_ready) = (jobs.attach(id)?, must_be_ready(service));
        let is_held = entry.job.record.queued && service.after.iter().any(|name| down.contains(&name));
        let is_doomed = jobs.table.queue_before(&entry).iter().any(|&(_, turn)| turn == Turn::Never);
        let is_worth_waiting =
            must_be_ready && !(entry.job.record.spec.is_declared() && has_changed(&entry.job, &services, service));
        let entry = if is_held {
            let patience = if is_doomed { SKIP_PATIENCE } else { Duration::ZERO };
            jobs.await_state(id, Some(Instant::now() + patience), call, |entry| !entry.job.record.queued)?
        } else {
            await_start(jobs, id, is_worth_waiting, call)?
        };
        down.extend((!is_up(&entry, must_be_ready)).then_some(&service.name));
        ids.push(id);
    }

    let widest = |lengths: &mut dyn Iterator<Item = usize>| lengths.max().unwrap_or(0);
    let name_width = widest(&mut wanted.iter().map(|service| service.name.len()));
    let id_width = widest(&mut ids.iter().map(|id| id.to_string().len()));
    let (mut told, mut data, mut failed) = (Telling::default(), None, Vec::new());
    let current = jobs.all_current(|entry| ids.contains(&entry.job.id()), call);
    for (service, id) in wanted.iter().zip(&ids) {
        let Some(entry) = current.iter().find(|entry| entry.job.id() == *id) else { continue };
        let (job, is_up) = (&entry.job, is_up(entry, must_be_ready(service)));
        let log = if is_up || job.record.queued { None } else { call.log_of(job).ok() };
        let has_error = job.ending.is_some() || !job.monitor.errors.open.is_empty();
        let cause = log.as_ref().and_then(|log| log.gist(has_error));
        let output = log.filter(|log| !log.may_pick_lines()).map(|log| last_lines(&log).numbered());
        let changed = (job.ending.is_none() && has_changed(job, &services, service)).then(|| wording::CHANGED.into());
        let state = Redacted::join([Some(wording::service_state(job, is_up, call)), cause, changed], " · ");
        let name = call.redact(&service.name);
        let line = text!("{}  {}  {}", name.padded(name_width), id.text().padded(id_width), state);
        // A step's success needs no notice of its own.
        let receipt = (is_up && job.ending.is_some()).then(|| Receipt::for_lines(job, []).with_ending());
        told = told.then(Telling::new(line, receipt)).then(output).then(stop_of_replaced(jobs, job, call));
        failed.extend((!is_up).then_some(name));
        let JobReport { id, pid, log_path, urls, .. } = JobReport::of(job, call);
        data = Some(Started { job_id: id, running: true, pid, log_path, output: Redacted::default(), urls });
    }
    told = told.then(wording::skipped_lines(&services.dotenv.skipped_lines));
    told = told.then(wording::unclear_lines(&services.dotenv.unclear_lines));
    let summary = match failed[..] {
        [] => text!("{} up", Redacted::join(wanted.iter().map(|service| call.redact(&service.name)), ", ")),
        _ => text!("not up: {}", Redacted::join(&failed, ", ")),
    };
    Ok(Reply::new(told, data, summary).news_if(!failed.is_empty()))
}

/// What it needs may have been up at our look and down again at its own, so the wait also ends when it is held in the queue.
fn await_start(jobs: &Jobs, id: JobId, must_be_ready: bool, call: &Call) -> Result<Entry> {
    let is_over = |entry: &Entry| entry.job.monitor.is_start_over(must_be_ready);
    loop {
        let next_look = Instant::now() + QUEUE_LOOK;
        let entry = jobs.await_state(id, Some(next_look), call, is_over)?;
        let has_returned_early = Instant::now() < next_look;
        if has_returned_early || jobs.table.holder_of(&entry).is_some() {
            return Ok(entry);
        }
    }
}

/// The model's restart has stopped that job, so its result says so in place of a notice.
fn stop_of_replaced(jobs: &Jobs, new: &Observed, call: &Call) -> Telling {
    let Some(old) = new.record.spec.replaces.and_then(|id| jobs.table.get(id).ok()) else { return Telling::default() };
    let is_stopped_by_model = old.in_session && old.job.cause() == Some(Cause::Stopped(Stopper::Agent));
    if !is_stopped_by_model || call.has_ending(&old.job) || call.hooks().is_for_person {
        return Telling::default();
    }
    Telling::new(wording::was_replaced(&old.job, new), [Receipt::for_lines(&old.job, []).with_ending()])
}

fn is_up(Entry { job, .. }: &Entry, must_be_ready: bool) -> bool {
    job.monitor.turn(true) == Turn::Now || (job.monitor.state == State::Working && !must_be_ready)
}
