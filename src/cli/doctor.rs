//! Tries on this machine what bg-handoff relies on, and prints what a bug report needs.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

use crate::config::Config;
use crate::control::wire::PROTOCOL;
use crate::engine::server::trial;
use crate::output::{count_of, duration, one_line};
use crate::store::Store;
use crate::sys::{self, files};
use crate::trace;

const FAULTS_SHOWN: usize = 10;

/// Returns the exit code.
pub fn examine(store: &Store, config: &Config, out: &mut impl Write) -> Result<u8> {
    let (release, system) = (env!("CARGO_PKG_VERSION"), rustix::system::uname());
    let [name, kernel, processor] =
        [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    writeln!(out, "bg-handoff {release}, keeper protocol {PROTOCOL}, on {name} {kernel} {processor}")?;
    let yes_no = |holds| if holds { "yes" } else { "no" };
    let has_exit_watch = sys::exit_watch(std::process::id() as i32).is_ok();
    writeln!(out, "adopts orphans: {}; told of exits: {}", yes_no(sys::adopts_orphans()), yes_no(has_exit_watch))?;

    let scratch = std::path::absolute(std::env::temp_dir())?.join(format!("bg-handoff-doctor-{:x}", fastrand::u64(..)));
    let trials = trial::ALL.map(|(name, trial)| {
        let made = files::ensure_dir(&scratch).with_context(|| format!("cannot make {}", scratch.display()));
        (name, made.and_then(|()| trial::attempt(trial, Store::in_agent_dir(&scratch))))
    });
    let _ = std::fs::remove_dir_all(&scratch);
    let writable = ("store", store.try_writing().map_err(|error| anyhow::anyhow!(store.unwritable(&error))));
    let mut code = 0;
    for (name, result) in trials.into_iter().chain([writable]) {
        code |= u8::from(result.is_err());
        writeln!(out, "{name:<9} {}", result.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into()))?;
    }

    let (jobs, warnings) = store.load_all();
    writeln!(out, "{} in {}", count_of(jobs.len() as u64, "job"), store.root().display())?;
    for job in jobs.iter().filter(|job| !job.is_over()).take(20) {
        writeln!(out, "  {}: keeper protocol {}", job.id(), job.record.protocol)?;
    }
    let problems = config.problems.iter().map(|problem| format!("{}: {problem}", config.path.display()));
    warnings.into_iter().chain(problems).try_for_each(|line| writeln!(out, "{}", one_line(&line, 500)))?;
    let faults = trace::recent_faults(store.root(), FAULTS_SHOWN);
    writeln!(out, "recent faults:{}", if faults.is_empty() { " none" } else { "" })?;
    for (at, what) in faults.iter().filter_map(|line| line.split_once(' ')) {
        let ago = duration(sys::now_ms().saturating_sub(at.parse().unwrap_or(0)));
        writeln!(out, "  {ago} ago: {}", one_line(what, 500))?;
    }
    Ok(code)
}

pub fn listen() -> Result<()> {
    let _socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    std::thread::sleep(2 * trial::PATIENCE);
    Ok(())
}
