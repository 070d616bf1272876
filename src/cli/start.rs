//! `run`, `restart` and `up`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::engine::jobs::Jobs;
use crate::engine::protocol::{JobOptions, Run, RunOutcome, ServiceOptions, Step};
use crate::engine::{launch, services};
use crate::job::JobId;

#[derive(clap::Args)]
pub struct Options {
    /// A name that works as its id
    #[arg(short, long)]
    name: Option<String>,
    /// Give it a terminal, for `attach` and `send`
    #[arg(long)]
    tty: bool,
    /// Start it once this job has succeeded, or is ready if it is a known server. Write JOB:ready for any other server
    #[arg(long, value_name = "JOB")]
    after: Option<String>,
    /// It is meant to run on: it gets no time limit, and its errors are looked for
    #[arg(long)]
    service: bool,
    /// The same, and it is ready once it listens on this port, or prints a line that matches this pattern
    #[arg(long, value_name = "PORT|RE")]
    ready: Option<String>,
}

pub fn run(jobs: &Jobs, options: Options, command: String, out: &mut impl Write) -> Result<()> {
    let Options { name, tty, after, service, ready } = options;
    prune(jobs);
    let service = (service || ready.is_some()).then(|| ServiceOptions { ready, ..ServiceOptions::default() });
    let options = JobOptions { name, tty: Some(tty), after, service, ..JobOptions::default() };
    Ok(writeln!(out, "{}", start(jobs, command, super::current_dir()?, options)?)?)
}

/// A declared service starts as its project now declares it, with what it needs.
pub fn restart(asked: &str, open: impl Fn() -> Result<Arc<Jobs>>, out: &mut impl Write) -> Result<()> {
    let jobs = open()?;
    let job = super::jobs::find(&jobs, asked, true)?.job;
    let (spec, options) = (&job.record.spec, JobOptions { replaces: Some(job.id()), ..JobOptions::default() });
    let id = match spec.name.clone().filter(|_| spec.is_declared()) {
        Some(name) => {
            std::env::set_current_dir(spec.project())?;
            start_services(&*open()?, &[name], true)?
        }
        None => Some(start(&jobs, spec.command.clone(), spec.cwd.clone(), options)?),
    };
    Ok(id.iter().try_for_each(|id| writeln!(out, "{id}"))?)
}

/// Fails if a service does not come up.
pub fn up(jobs: &Jobs, names: &[String], out: &mut impl Write) -> Result<u8> {
    prune(jobs);
    start_services(jobs, names, false)?;
    let reply = services::await_up(jobs, names, &super::call())?;
    writeln!(out, "{}", reply.telling.text())?;
    Ok(reply.is_news.into())
}

/// Returns the last that it has started.
fn start_services(jobs: &Jobs, names: &[String], restart: bool) -> Result<Option<JobId>> {
    let project = super::current_dir()?;
    // Or two at once could each run a quick step.
    let _alone = jobs.store.lock_start(&project, "", || false);
    let start = |_, Step { command, job, .. }| start(jobs, command, project.clone(), job).map(Some);
    services::plan_up(jobs, names, restart, &super::call())?.into_iter().try_fold(None, start)
}

/// With no Pi about, nothing else would.
fn prune(jobs: &Jobs) {
    jobs.store.prune(&jobs.store.load_all().0, jobs.config().settings.keep_jobs.into());
}

fn start(jobs: &Jobs, command: String, cwd: String, options: JobOptions) -> Result<JobId> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "sh" };
    let options = JobOptions { keeps_shell: Some(true), ..options };
    match launch::run(jobs, Run { job: Some(options), ..Run::in_shell(shell, command, cwd) }, &super::call())? {
        RunOutcome::Job { id, .. } => Ok(id),
        RunOutcome::Finished { .. } => bail!("The command has ended without becoming a job."),
    }
}
