//! `run` and `restart`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::jobs::{find, kill};
use crate::config::Config;
use crate::control::Link;
use crate::control::wire::{Launch, Report};
use crate::engine::{gate, wording};
use crate::job::{JobId, JobSpec};
use crate::route::{self, Kind};
use crate::store::{Job, Store};

#[derive(clap::Args)]
pub struct Options {
    /// A name that works as its id
    #[arg(short, long)]
    name: Option<String>,
    /// Give it a terminal, for `attach` and `send`
    #[arg(long)]
    tty: bool,
    /// Start it once this job has succeeded, or is ready if it is a server
    #[arg(long, value_name = "JOB")]
    after: Option<String>,
}

/// A detached job in this directory.
fn launch_of(store: Store, config: &Config, command: String) -> Result<Launch> {
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "sh" };
    Ok(Launch::plain(store, shell, command, super::current_dir()?, config.settings.log_cap())?)
}

fn start(mut launch: Launch, config: &Config) -> Result<JobId> {
    let spec = &mut launch.spec;
    let recognised = route::recognise(&spec.command, spec.cwd.as_ref(), config);
    (spec.endless, spec.slow) = (recognised.kind == Kind::Endless, recognised.kind == Kind::Slow);
    (spec.ends, spec.by_person, launch.holds_input) = (recognised.is_sure_to_end, true, recognised.needs_input);
    let text = |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
    let env = launch.env.insert(std::env::vars_os().filter_map(text).collect());
    route::prepare_for_job(env);
    if spec.tty {
        route::prepare_for_terminal(env, &spec.command);
    }
    launch.taps = route::plan_taps(&launch.argv, &spec.command, &recognised, &launch.temp_dir, spec.tty);
    let mut link = Link::spawn()?;
    link.launch(&launch);
    loop {
        match link.receive().context("The job's keeper died at its start.")? {
            Report::HandedOff { record, .. } => return Ok(record.id),
            Report::NotStarted(why) => bail!(wording::not_started(&why)),
            Report::Finished(finished) => bail!(wording::killed_at_start(&finished)),
            _ => {}
        }
    }
}

pub fn run(store: Store, config: &Config, options: Options, command: String, out: &mut impl Write) -> Result<()> {
    // With no Pi about, nothing else would.
    store.prune(&store.load_all().0, config.settings.keep_jobs.into());
    let after = options.after.map(|after| find(&store, &after)).transpose()?.map(|job| job.id());
    let mut launch = launch_of(store, config, command)?;
    launch.gate = after.map(|after| gate::arguments(after, false));
    launch.spec =
        JobSpec { name: options.name.filter(|name| !name.trim().is_empty()), tty: options.tty, after, ..launch.spec };
    Ok(writeln!(out, "{}", start(launch, config)?)?)
}

/// The new job is queued before the old one is stopped, so a failure stops nothing, and an owner finds it at that stop.
pub fn restart(store: Store, config: &Config, id: &str, out: &mut impl Write) -> Result<()> {
    let old = find(&store, id)?;
    let (id, was_running, spec) = (old.id(), !old.is_over(), old.record.spec.clone());
    ensure!(spec.answer.is_none(), wording::no_restart(&old));
    ensure!(old.record.is_local(), wording::unreachable(&old));
    ensure!(Path::new(&spec.cwd).is_dir(), wording::not_restarted(&format!("the directory of {id} is gone")));
    let is_twin = |job: &Job| {
        let (other, runs) = (&job.record.spec, job.ending.is_none() && job.may_have_keeper());
        runs && job.id() != id && other.command == spec.command && other.cwd == spec.cwd
    };
    if let Some(twin) = store.load_all().0.into_iter().find(is_twin) {
        bail!(wording::not_restarted(&format!("that command runs as {} now", twin.id())));
    }
    let after = spec.after.filter(|_| was_running && old.record.queued);
    let mut launch = launch_of(store.clone(), config, spec.command.clone())?;
    let spec = JobSpec { after, replaces: Some(id), tapped: false, ..spec };
    launch.spec = match was_running && spec.owner.as_ref().is_some_and(|owner| owner.process.is_alive()) {
        true => spec,
        false => JobSpec { owner: None, session: None, anchor: None, detached: true, ..spec },
    };
    (launch.detach_leftovers, launch.job_timeout_ms) = (launch.spec.detached, old.record.timeout_ms);
    launch.gate = was_running.then(|| gate::arguments(after.unwrap_or(id), after.is_none()));
    let new = start(launch, config)?;
    if was_running && let Err(error) = kill(&store, &id.to_string(), &mut io::sink()) {
        kill(&store, &new.to_string(), &mut io::sink())?;
        return Err(error);
    }
    Ok(writeln!(out, "{new}")?)
}

/// Returns the exit code. It prints nothing, since that would go into the queued job's log.
pub fn gate(store: &Store, id: &str, until_gone: bool) -> u8 {
    let job = id.parse().ok().and_then(|id| store.load(id).ok().flatten());
    if until_gone {
        job.into_iter().for_each(gate::await_gone);
        return 0;
    }
    u8::from(!job.is_some_and(|job| gate::opens_after(job, store)))
}
