//! A project's declared services as jobs. `plan_up` says what to start, and each way in starts that as it does any job.

mod prefix;
mod save;
mod setup;
mod up;

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::jobs::{Entry, Jobs};
use super::launch::twins;
use super::messages::wording;
use super::protocol::Call;
use crate::job::Stopper;
use crate::services::{Declaration, Services};
pub use prefix::{BehindPrefix, behind_prefix};
pub use save::save;
pub use setup::{is_of_the_shell, script_for_another_shell};
pub use up::{await_up, plan_up};

fn declared(jobs: &Jobs) -> Result<Services> {
    Services::of(jobs.table.viewer.cwd.as_ref())
}

fn declared_to_start(jobs: &Jobs) -> Result<Services> {
    Services::to_start(jobs.table.viewer.cwd.as_ref())
}

pub fn names_to_tell(jobs: &Jobs) -> Vec<String> {
    declared(jobs).unwrap_or_default().names_to_tell()
}

pub fn names(jobs: &Jobs) -> Vec<String> {
    declared(jobs).unwrap_or_default().all.into_iter().map(|service| service.name).collect()
}

/// A start means a service if it gives that name and no other command. The name may stand as the command too, unless
/// there is such a program: a project's file must not change what a plain command does.
pub fn meant_by(jobs: &Jobs, name: Option<String>, command: Option<String>) -> Result<Option<String>> {
    let Some(command) = command.as_deref().map(str::trim).filter(|command| !command.is_empty()) else {
        let Some((name, services)) = name.zip(Some(declared(jobs)?).filter(|it| !it.all.is_empty())) else {
            return Ok(None);
        };
        let named = services.named(&[name]).map_err(|error| anyhow!("{error} Any other job needs its command."))?;
        return Ok(named.first().map(|service| service.name.clone()));
    };
    let services = declared(jobs).unwrap_or_default();
    let is_program =
        || std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|it| it.join(command).is_file());
    let named = name.and_then(|name| services.get(&name)).filter(|it| it.command == command || it.name == command);
    Ok(named.or_else(|| services.get(command).filter(|_| !is_program())).map(|service| service.name.clone()))
}

fn directory_of(jobs: &Jobs, service: &Declaration) -> String {
    let project = &jobs.table.viewer.cwd;
    let joined = service.cwd.as_ref().map(|cwd| Path::new(project).join(cwd));
    joined.map_or(project.clone(), |path| path.canonicalize().unwrap_or(path).display().to_string())
}

/// The one that runs under its name or with its command, or else the last that did.
fn job_of(jobs: &Jobs, services: &Services, service: &Declaration) -> Option<Entry> {
    let key = twins::key(&directory_of(jobs, service), &service.command);
    let is_it = |Entry { job, .. }: &Entry| {
        let spec = &job.record.spec;
        let is_another = spec.is_declared() && spec.name.as_ref().is_some_and(|name| services.get(name).is_some());
        let is_twin = || job.ending.is_none() && !is_another && twins::key(&spec.cwd, &spec.command) == key;
        jobs.table.viewer.is_near(job)
            && job.record.is_local()
            && !spec.hidden
            && (job.is_named(&service.name) || is_twin())
    };
    jobs.table.select(is_it).into_iter().min_by_key(|entry| entry.job.ending.is_some())
}

/// Each before what it needs. It takes those too that no file declares, or one that is now broken.
pub fn down(jobs: &Jobs, names: &[String], call: &Call) -> Result<String> {
    jobs.discover();
    let services = declared(jobs).unwrap_or_default();
    let is_named = |name: &str| names.is_empty() || names.iter().any(|asked| asked.eq_ignore_ascii_case(name));
    let named = services.all.iter().filter(|service| is_named(&service.name));
    let mut running: Vec<Entry> = named.filter_map(|service| job_of(jobs, &services, service)).collect();
    let others = jobs.table.select(|Entry { job, .. }| {
        let (spec, is_listed) = (&job.record.spec, running.iter().any(|entry| entry.job.id() == job.id()));
        let is_service = spec.service.is_some() && jobs.table.viewer.is_near(job) && job.record.is_local();
        is_service && !is_listed && is_named(spec.name.as_deref().unwrap_or_default())
    });
    let is_unknown = |name: &&String| !others.iter().any(|entry| entry.job.is_named(name));
    for name in names.iter().filter(is_unknown) {
        declared(jobs)?.named(std::slice::from_ref(name))?;
    }
    running.extend(others.into_iter().rev());
    running.retain(|entry| !entry.job.is_over());
    running.reverse();
    // One that is still queued would be skipped by the stop of another, and so seem to have failed.
    running.sort_by_key(|entry| Reverse(entry.job.record.queued));
    let mut lines =
        vec![wording::stopped_services(&running.iter().map(|entry| &*entry.job).collect::<Vec<_>>(), call).to_string()];
    for entry in &running {
        let Entry { job, stopped, .. } = jobs.stop(&jobs.attach(entry.job.id())?, Stopper::User)?;
        jobs.table.mark(job.id(), |marks| marks.seen = true);
        lines.extend(
            wording::stopped(&job, stopped.as_ref(), call).1.iter().map(|warning| format!("{}: {warning}", job.id())),
        );
    }
    Ok(lines.join("\n"))
}
