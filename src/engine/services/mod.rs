//! A project's declared services as jobs. `plan_up` says what to start, and each way in starts that as it does any job.

mod save;
mod up;

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;

use super::jobs::{Entry, Jobs};
use super::launch::twins;
use super::messages::wording;
use crate::job::Stopper;
use crate::services::{Declaration, Services};
pub use save::save;
pub use up::{await_up, plan_up};

fn declared(jobs: &Jobs) -> Result<Services> {
    Services::of(jobs.table.viewer.cwd.as_ref())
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
        return Ok(services.named(&[name])?.first().map(|service| service.name.clone()));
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
fn job_of(jobs: &Jobs, service: &Declaration) -> Option<Entry> {
    let key = twins::key(&directory_of(jobs, service), &service.command);
    let is_it = |Entry { job, .. }: &Entry| {
        let spec = &job.record.spec;
        let is_twin = || job.ending.is_none() && !spec.is_declared() && twins::key(&spec.cwd, &spec.command) == key;
        jobs.table.viewer.is_near(job)
            && job.record.is_local()
            && !spec.hidden
            && (job.is_named(&service.name) || is_twin())
    };
    jobs.table.select(is_it).into_iter().min_by_key(|entry| entry.job.ending.is_some())
}

/// Each before what it needs. With no names, also those that are declared no longer, or in a file that is now broken.
pub fn down(jobs: &Jobs, names: &[String]) -> Result<String> {
    jobs.discover();
    let services =
        declared(jobs).or_else(|error| if names.is_empty() { Ok(Services::default()) } else { Err(error) })?;
    let named = if names.is_empty() { services.all.iter().collect() } else { services.named(names)? };
    let mut running: Vec<Entry> = named.into_iter().filter_map(|service| job_of(jobs, service)).collect();
    let is_stray = |Entry { job, .. }: &Entry| {
        let is_listed = running.iter().any(|entry| entry.job.id() == job.id());
        names.is_empty() && job.record.spec.is_declared() && jobs.table.viewer.is_near(job) && !is_listed
    };
    let strays = jobs.table.select(is_stray);
    running.extend(strays.into_iter().rev());
    running.retain(|entry| !entry.job.is_over());
    running.reverse();
    // One that is still queued would be skipped by the stop of another, and so seem to have failed.
    running.sort_by_key(|entry| Reverse(entry.job.record.queued));
    let mut lines = vec![wording::stopped_services(&running.iter().map(|entry| &*entry.job).collect::<Vec<_>>())];
    for entry in &running {
        let Entry { job, stopped, .. } = jobs.stop(&jobs.attach(entry.job.id())?, Stopper::User)?;
        jobs.table.mark(job.id(), |marks| marks.seen = true);
        lines.extend(
            wording::stopped(&job, stopped.as_ref()).1.iter().map(|warning| format!("{}: {warning}", job.id())),
        );
    }
    Ok(lines.join("\n"))
}
