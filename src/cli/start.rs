//! `run` and `restart`.

use std::io::Write;
use std::path::Path;

use anyhow::Result;

use crate::engine::jobs::{Entry, Jobs};
use crate::engine::launch;
use crate::engine::protocol::{Call, JobOptions, Run, RunOutcome};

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
}

pub fn run(jobs: &Jobs, Options { name, tty, after }: Options, command: String, out: &mut impl Write) -> Result<()> {
    // With no Pi about, nothing else would.
    jobs.store.prune(&jobs.store.load_all().0, jobs.config().settings.keep_jobs.into());
    start(
        jobs,
        command,
        super::current_dir()?,
        JobOptions { name, tty: Some(tty), after, ..JobOptions::default() },
        out,
    )
}

pub fn restart(jobs: &Jobs, Entry { job, .. }: Entry, out: &mut impl Write) -> Result<()> {
    let (spec, options) = (&job.record.spec, JobOptions { replaces: Some(job.id()), ..JobOptions::default() });
    start(jobs, spec.command.clone(), spec.cwd.clone(), options, out)
}

fn start(jobs: &Jobs, command: String, cwd: String, options: JobOptions, out: &mut impl Write) -> Result<()> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "sh" };
    let run = Run { job: Some(options), ..Run::in_shell(shell, command, cwd) };
    if let RunOutcome::Job { id, .. } = launch::run(jobs, run, &Call::default())? {
        writeln!(out, "{id}")?;
    }
    Ok(())
}
