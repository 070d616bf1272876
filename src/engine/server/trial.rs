//! Harmless commands that show whether bg-handoff works on this machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::config::Config;
use crate::control::wire::Order;
use crate::engine::jobs::{Entry, Jobs, Viewer};
use crate::engine::launch;
use crate::engine::protocol::{Call, JobOptions, Run, RunOutcome};
use crate::job::{Cause, Stopper};
use crate::output::{self, count_of};
use crate::store::Store;
use crate::sys::{self, files};

pub const PATIENCE: Duration = Duration::from_secs(4);

type Trial = fn(&Jobs) -> Result<()>;
pub const ALL: [(&str, Trial); 5] =
    [("command", command), ("handoff", handoff), ("stop", stop), ("terminal", terminal), ("port", port)];

/// Unless this release has passed on this system before, tries what every command needs. It leaves no job.
pub fn ensure_passed(store: &Store) -> Result<()> {
    let (system, path) = (rustix::system::uname(), store.root().join("passed"));
    let names = [system.sysname(), system.release(), system.machine()].map(|name| name.to_string_lossy());
    let this = format!("{} {} {}\n", env!("CARGO_PKG_VERSION"), names.join(" "), sys::adopts_orphans());
    let passed = std::fs::read_to_string(&path).unwrap_or_default();
    if !passed.contains(&this) {
        attempt(command, store.clone())?;
        // Machines may share the store. Where it can't be written, each start tries again.
        let others: String = passed.split_inclusive('\n').take(7).collect();
        let write = |file: &mut std::fs::File| std::io::Write::write_all(file, (this + &others).as_bytes());
        let _ = files::ensure_dir(store.root()).and_then(|()| files::replace(&path, write));
    }
    Ok(())
}

pub fn attempt(trial: Trial, store: Store) -> Result<()> {
    trial(&*Jobs::open(store, Config::default(), Viewer::default(), std::env::temp_dir())?)
}

#[expect(clippy::disallowed_methods, reason = "no model reads what a trial's jobs print")]
fn call() -> Call {
    Call::unguarded()
}

fn run(jobs: &Jobs, command: &str, limit: Duration, job: Option<JobOptions>) -> Result<RunOutcome> {
    let run =
        Run { timeout_seconds: Some(limit.as_secs_f64()), job, ..Run::in_shell("/bin/sh", command.into(), "/".into()) };
    launch::run(jobs, run, &call())
}

/// Starts a job, and returns it once it `is_done` or has ended.
fn job(jobs: &Jobs, command: &str, tty: bool, is_done: impl Fn(&Entry) -> bool) -> Result<Entry> {
    let options = JobOptions { tty: Some(tty), ..JobOptions::default() };
    let RunOutcome::Job { id, .. } = run(jobs, command, PATIENCE, Some(options))? else {
        bail!("it did not become a job")
    };
    jobs.await_state(id, Some(Instant::now() + PATIENCE), &call(), is_done)
}

fn ends_with(jobs: &Jobs, entry: &Entry, last_line: &str) -> Result<()> {
    let job = jobs.await_state(entry.job.id(), Some(Instant::now() + PATIENCE), &call(), |_| false)?.job;
    let (cause, printed) = (job.cause().context("it did not end")?, output::tail(&job.log()?, 1, 1, 200).plain());
    ensure!(cause == Cause::Exit(0) && printed == last_line, "it gave {cause:?} and {printed:?}");
    Ok(())
}

/// Its output, its exit code and its time limit. The shell's own commands do, whatever the path holds.
fn command(jobs: &Jobs) -> Result<()> {
    let is_right = matches!(run(jobs, "echo hello; exit 3", PATIENCE, None)?,
        RunOutcome::Finished { exit_code: Some(3), snapshot, .. } if snapshot.tail.ends_with("hello\n"));
    ensure!(is_right, "its output or its exit code was wrong");
    let endless = run(jobs, "kill -STOP $$", Duration::from_millis(1), None)?;
    ensure!(
        matches!(endless, RunOutcome::Finished { timed_out: true, note: None, .. }),
        "a time limit did not stop it"
    );
    Ok(())
}

fn handoff(jobs: &Jobs) -> Result<()> {
    ends_with(jobs, &job(jobs, "sleep 0.1; echo after", false, |_| true)?, "after")
}

fn stop(jobs: &Jobs) -> Result<()> {
    let entry = job(jobs, "(sleep 60 &); echo up; sleep 60", false, |entry| entry.job.monitor.printed.bytes > 0)?;
    let survivors = jobs.stop(&entry, Stopper::User)?.stopped.context("it ended unasked")?.running.count;
    ensure!(survivors == 0, "{} survived", count_of(survivors, "process"));
    Ok(())
}

fn terminal(jobs: &Jobs) -> Result<()> {
    let entry = job(jobs, "[ -t 0 ] && read word && echo got $word", true, |_| true)?;
    entry.keeper.iter().for_each(|keeper| keeper.send(&Order::Type("it\r".into())));
    ends_with(jobs, &entry, "got it")
}

fn port(jobs: &Jobs) -> Result<()> {
    let command = format!("{} listen", shlex::try_quote(&std::env::current_exe()?.to_string_lossy())?);
    let entry = job(jobs, &command, false, |entry| entry.job.monitor.serves())?;
    jobs.stop(&entry, Stopper::User)?;
    ensure!(entry.job.monitor.serves(), "no port was seen");
    Ok(())
}
