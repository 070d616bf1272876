//! `ls`, `wait` and `kill`.

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::control::wire::{Order, Report};
use crate::control::{self, Received, STOP_DEADLINE};
use crate::engine::report::JobReport;
use crate::engine::{by_name, wording};
use crate::job::{Cause, Stopper};
use crate::output::{duration, one_line};
use crate::store::{Job, Store};
use crate::sys;

/// Pi sets this variable for the model's commands.
fn is_visible(job: &Job) -> bool {
    !job.record.spec.hidden || std::env::var_os("PI_SESSION_ID").is_none()
}

/// Newest first, and warnings.
pub fn all(store: &Store) -> (Vec<Job>, Vec<String>) {
    let (jobs, warnings) = store.load_all();
    (jobs.into_iter().filter(is_visible).collect(), warnings)
}

/// A name means a job of this directory before any other.
pub fn find(store: &Store, id: &str) -> Result<Job> {
    if let Some(job) = id.parse().ok().map(|id| store.load(id)).transpose()?.flatten().filter(is_visible) {
        return Ok(job);
    }
    let (jobs, cwd) = (all(store).0, super::current_dir().unwrap_or_default());
    let here: Vec<&Job> = jobs.iter().filter(|job| job.record.spec.cwd == cwd).collect();
    by_name(id, &here).or_else(|_| by_name(id, &jobs.iter().collect::<Vec<_>>())).cloned()
}

pub fn list(store: &Store, as_json: bool, only_running: bool, out: &mut impl Write) -> Result<()> {
    let (mut jobs, warnings) = all(store);
    warnings.iter().for_each(|warning| super::warn(warning));
    for job in jobs.iter_mut().filter(|job| job.ending.is_none() && !job.may_have_keeper()) {
        control::attach(job);
    }
    jobs.retain(|job| !(only_running && job.is_over()));
    let reports = JobReport::of_all(&jobs);
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&reports)?)?);
    }
    let head = ["ID", "STATUS", "ENDING", "TIME", "NAME", "STARTED", "DIRECTORY", "COMMAND"].map(String::from);
    let rows: Vec<[String; 8]> = [head].into_iter().chain(jobs.iter().zip(reports).map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    for [cells @ .., command] in &rows {
        cells.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:<width$}  "))?;
        writeln!(out, "{command}")?;
    }
    Ok(())
}

fn row((job, report): (&Job, JobReport)) -> [String; 8] {
    let ending = report.exit_code.map(|code| format!("exit {code}")).or(report.reason.map(|it| it.replace('_', " ")));
    [
        job.id().to_string(),
        report.status.to_string(),
        ending.unwrap_or("-".into()),
        duration(job.runtime_ms()),
        one_line(report.name.as_deref().unwrap_or("-"), 60),
        format!("{} ago", duration(sys::now_ms().saturating_sub(report.started_at_ms))),
        one_line(&report.cwd, 100),
        [one_line(&report.command, 120)].into_iter().chain(report.urls).collect::<Vec<_>>().join("  "),
    ]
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
