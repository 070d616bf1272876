//! From the jobs that run to declarations that would start them again.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::declared;
use crate::config::PROJECT_FILE;
use crate::engine::jobs::{Entry, Jobs};
use crate::engine::protocol::Call;
use crate::services::{self, Declaration, is_name};

/// Saves each service, and each named server or watcher, with the jobs that it comes after. A name that the file has
/// already stays as it is.
pub fn save(jobs: &Jobs, call: &Call) -> Result<String> {
    jobs.discover();
    let (known, viewer) = (declared(jobs)?, &jobs.table.viewer);
    let is_here = |Entry { job, .. }: &Entry| viewer.is_near(job) && job.ending.is_none() && !job.record.spec.hidden;
    let mut saved = jobs.all_current(is_here, call);
    saved.retain(|Entry { job, .. }| {
        job.record.spec.service.is_some() || (job.record.spec.name.is_some() && job.serves())
    });
    let before = |entry: &Entry| -> Vec<Entry> {
        entry.job.record.spec.conditions().filter_map(|(lineage, _)| jobs.table.latest_of(lineage)).collect()
    };
    let mut next = 0;
    while let Some(needed) = saved.get(next).map(before) {
        for entry in needed {
            if !entry.job.record.spec.hidden && saved.iter().all(|other| other.lineage != entry.lineage) {
                saved.push(entry);
            }
        }
        next += 1;
    }
    saved.sort_by_key(|entry| entry.job.id());

    let mut names: Vec<String> = Vec::new();
    for Entry { job, .. } in &saved {
        let spec = &job.record.spec;
        let words = spec
            .name
            .as_deref()
            .unwrap_or(spec.as_written())
            .split(|it: char| !it.is_ascii_alphanumeric() && !"_-".contains(it));
        let made =
            words.filter(|word| !word.is_empty() && !word.starts_with('-')).take(3).collect::<Vec<_>>().join("-");
        let name = spec.name.clone().filter(|name| is_name(name)).unwrap_or(made);
        let is_free = is_name(&name) && !names.iter().any(|other| other.eq_ignore_ascii_case(&name));
        names.push(if is_free { name } else { format!("service-{}", job.id().0) });
    }
    let name_of =
        |entry: Entry| saved.iter().position(|other| other.lineage == entry.lineage).map(|at| names[at].clone());
    let declare = |(entry, name): (&Entry, &String)| {
        let spec = &entry.job.record.spec;
        let cwd =
            Path::new(&spec.cwd).strip_prefix(&viewer.cwd).map_or(spec.cwd.clone(), |it| it.display().to_string());
        Declaration {
            name: name.clone(),
            command: spec.as_written().to_owned(),
            after: before(entry).into_iter().filter_map(name_of).collect(),
            ready: spec.ready().cloned(),
            restart: spec.restarts(),
            tty: spec.tty,
            cwd: Some(cwd).filter(|cwd| !cwd.is_empty()),
            ..Declaration::default()
        }
    };
    let new: Vec<Declaration> =
        saved.iter().zip(&names).filter(|(_, name)| known.get(name).is_none()).map(declare).collect();
    let listed = new.iter().map(|service| service.name.as_str()).collect::<Vec<_>>().join(", ");
    ensure!(!saved.is_empty(), "No service is running. Start one with --service, or give a server a name.");
    if new.is_empty() {
        return Ok(format!("{} has all the running services already.", known.file));
    }
    ensure!(
        known.all.is_empty() || known.file == PROJECT_FILE,
        "Nothing was saved: {} has this project's services, and would no longer count. Add {listed} there.",
        known.file
    );
    services::save(viewer.cwd.as_ref(), &new).with_context(|| format!("Nothing was saved: {PROJECT_FILE}"))?;
    Ok(format!("Saved {listed} in {PROJECT_FILE}."))
}
