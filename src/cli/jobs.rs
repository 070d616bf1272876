//! `ls`, `wait`, `kill` and `run`.

use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::config::Config;
use crate::control::wire::{Handoff, Launch, Order, Report, Version};
use crate::control::{self, Link, Received, STOP_DEADLINE};
use crate::engine::report::JobReport;
use crate::engine::{by_name, wording};
use crate::job::{Cause, JobId, JobSpec, Stopper};
use crate::output::{duration, one_line};
use crate::route::Reason;
use crate::store::{Job, Store};

pub fn find(store: &Store, id: &str) -> Result<Job> {
    match id.parse().ok().map(|id| store.load(id)).transpose()?.flatten() {
        Some(job) => Ok(job),
        None => by_name(id, &store.load_all().0.iter().collect::<Vec<_>>()).cloned(),
    }
}

pub fn list(store: &Store, as_json: bool, out: &mut impl Write) -> Result<()> {
    let (mut jobs, warnings) = store.load_all();
    warnings.iter().for_each(|warning| super::warn(warning));
    for job in jobs.iter_mut().filter(|job| job.ending.is_none() && !job.may_have_keeper()) {
        control::attach(job);
    }
    let reports = JobReport::of_all(&jobs);
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&reports)?)?);
    }
    writeln!(out, "{:<6} {:<10} {:<20} {:>7}  COMMAND", "ID", "STATUS", "ENDING", "TIME")?;
    for (job, report) in jobs.iter().zip(reports) {
        let ending = report
            .exit_code
            .map(|code| format!("exit {code}"))
            .or(report.reason.map(|reason| reason.replace('_', " ")));
        let (id, runtime) = (job.id().to_string(), duration(job.runtime_ms()));
        let rest = [one_line(&report.command, 120)].into_iter().chain(report.urls).collect::<Vec<_>>().join("  ");
        writeln!(out, "{id:<6} {:<10} {:<20} {runtime:>7}  {rest}", report.status, ending.as_deref().unwrap_or("-"))?;
    }
    Ok(())
}

pub fn wait(store: &Store, id: &str) -> Result<u8> {
    let mut job = find(store, id)?;
    if let Some(mut link) = control::attach(&mut job) {
        let ended = |report| if let Report::Ended(ending) = report { Some(ending) } else { None };
        job.ending =
            std::iter::from_fn(|| link.receive()).find_map(ended).or_else(|| Some(control::settle(&job, true)));
    }
    Ok(match job.cause().with_context(|| wording::unreachable(&job))? {
        Cause::Timeout => 124,
        Cause::Stopped(_) => 143,
        cause => cause.exit_code().map_or(125, |code| code as u8),
    })
}

/// Fails if a process could not be ended.
pub fn kill(store: &Store, id: &str, out: &mut impl Write) -> Result<u8> {
    let mut job = find(store, id)?;
    let mut remains = None;
    if let Some(mut link) = control::attach(&mut job) {
        link.remote().send(&Order::Stop(Stopper::User));
        let deadline = Instant::now() + STOP_DEADLINE;
        loop {
            match link.receive_by(Some(deadline)) {
                Received::Report(Report::Ended(ending)) => job.ending = Some(ending),
                Received::Report(Report::Stopped(left)) => remains = Some(left),
                Received::Report(_) => {}
                Received::Nothing => bail!(wording::unreachable(&job)),
                Received::Closed => break,
            }
        }
        job.ending = job.ending.clone().or_else(|| Some(control::settle(&job, true)));
    }
    ensure!(job.ending.is_some(), wording::unreachable(&job));
    let (sentence, warnings) = wording::stopped(&job, remains.as_ref());
    [sentence].iter().chain(&warnings).try_for_each(|line| writeln!(out, "{line}"))?;
    Ok(u8::from(remains.is_some_and(|remains| remains.running.count > 0)))
}

/// A detached job in this directory.
pub fn launch_of(store: Store, config: &Config, command: String) -> Result<Launch> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "sh" };
    Ok(Launch {
        version: Version::own(),
        argv: vec![shell.into(), "-c".into(), command.clone()],
        env: None,
        umask: None,
        taps: None,
        holds_input: false,
        spec: JobSpec { command, cwd: super::current_dir()?, detached: true, ..JobSpec::default() },
        timeout_ms: None,
        job_timeout_ms: None,
        handoff: Some(Handoff { at_age_ms: 0, reason: Reason::Requested }),
        refusal: None,
        detach_leftovers: true,
        store,
        id_floor: JobId::default(),
        log_cap: config.settings.log_cap(),
        temp_dir: std::path::absolute(std::env::temp_dir())?,
    })
}

pub fn start(store: Store, config: &Config, command: String, out: &mut impl Write) -> Result<()> {
    // With no Pi about, nothing else would.
    store.prune(&store.load_all().0, config.settings.keep_jobs.into());
    let mut link = Link::spawn()?;
    link.launch(&launch_of(store, config, command)?);
    loop {
        match link.receive().context("The job's keeper died at its start.")? {
            Report::HandedOff { record, .. } => return Ok(writeln!(out, "{}", record.id)?),
            Report::NotStarted(why) => bail!(wording::not_started(&why)),
            Report::Finished(finished) => bail!(wording::killed_at_start(&finished)),
            _ => {}
        }
    }
}
