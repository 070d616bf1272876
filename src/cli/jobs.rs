//! `ls`, `wait` and `kill`.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::engine::jobs::{Asker, Entry, Jobs, standing};
use crate::engine::messages::wording;
use crate::engine::monitor::{Observed, Observer};
use crate::engine::protocol::Attention;
use crate::engine::protocol::results::JobReport;
use crate::job::{Cause, Stopper};
use crate::output::{duration, one_line};
use crate::sys::{self, ProcessTable};

pub fn find(jobs: &Jobs, asked: &str, will_change: bool) -> Result<Entry> {
    // A job that can't be read says why.
    asked.parse().ok().map(|id| jobs.store.load(id)).transpose()?;
    jobs.lookup(asked, Asker { is_person: true, will_change })
}

/// Newest first.
pub fn all(jobs: &Jobs) -> Vec<Entry> {
    jobs.discover();
    jobs.table.select(|_| true)
}

pub fn list(jobs: &Arc<Jobs>, as_json: bool, only_running: bool, out: &mut impl Write) -> Result<()> {
    jobs.resume(&HashSet::new()).iter().for_each(|warning| super::warn(warning));
    let (processes, settings) = (ProcessTable::read(), &jobs.config().settings);
    let glance = |Entry { mut job, .. }| {
        if !job.is_over() {
            job.monitor = Observer::of(&job, settings).glance(&job, &processes).into();
        }
        job
    };
    let jobs: Vec<Observed> =
        all(jobs).into_iter().map(glance).filter(|job| !(only_running && job.is_over())).collect();
    let reports: Vec<JobReport> = jobs.iter().map(|job| JobReport::of(job, &super::call())).collect();
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string(&reports)?)?);
    }
    let attention_of = |at: usize| {
        let has_error = settings.alerts && !jobs[at].monitor.errors.open.is_empty();
        Attention::of(&jobs[at], has_error, jobs[..at].iter().map(|later| &**later))
    };
    let mut listed: Vec<_> =
        reports.into_iter().enumerate().map(|(at, it)| (&jobs[at], it, attention_of(at))).collect();
    listed.sort_by_cached_key(|&(job, _, attention)| standing::rank(attention, job, !job.is_over()));
    let head = ["ID", "STATUS", "STATE", "TIME", "NAME", "STARTED", "DIRECTORY", "COMMAND"].map(String::from);
    let rows: Vec<[String; 8]> = [head].into_iter().chain(listed.into_iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; 7] = std::array::from_fn(width);
    for [cells @ .., command] in &rows {
        cells.iter().zip(widths).try_for_each(|(cell, width)| write!(out, "{cell:<width$}  "))?;
        writeln!(out, "{command}")?;
    }
    Ok(())
}

fn row((job, report, attention): (&Observed, JobReport, Option<Attention>)) -> [String; 8] {
    [
        job.id().to_string(),
        report.status.to_string(),
        standing::state_words(job) + if attention == Some(Attention::Error) { ", error" } else { "" },
        duration(job.runtime_ms()),
        one_line(report.name.as_deref().unwrap_or("-"), 60),
        format!("{} ago", duration(sys::now_ms().saturating_sub(report.started_at_ms))),
        one_line(&report.cwd, 100),
        [one_line(&report.command, 120)]
            .into_iter()
            .chain(report.urls.iter().map(ToString::to_string))
            .collect::<Vec<_>>()
            .join("  "),
    ]
}

pub fn wait(jobs: &Jobs, Entry { job, .. }: Entry) -> Result<u8> {
    let job = jobs.table.await_entry(job.id(), None, |entry| entry.job.ending.is_some() || entry.keeper.is_none())?.job;
    Ok(match job.cause().with_context(|| wording::unreachable(&job))? {
        Cause::Timeout => 124,
        Cause::Stopped(_) => 143,
        cause => cause.exit_code().map_or(125, |code| code as u8),
    })
}

/// Fails if a process could not be ended.
pub fn kill(jobs: &Jobs, entry: Entry, out: &mut impl Write) -> Result<u8> {
    let Entry { job, stopped: remains, .. } = jobs.stop(&entry, Stopper::User)?;
    let (sentence, warnings) = wording::stopped(&job, remains.as_ref(), &super::call());
    [sentence].iter().chain(&warnings).try_for_each(|line| writeln!(out, "{line}"))?;
    Ok(u8::from(remains.is_some_and(|remains| remains.running.count > 0)))
}
