use std::io::{self, Write};
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::control;
use crate::control::wire::{Order, Report};
use crate::engine::jobs::standing::is_unread_failure;
use crate::engine::jobs::{Entry, Jobs};
use crate::engine::messages::wording;
use crate::log::{self, Log};
use crate::output::{self, Keep, Pattern};
use crate::store::Job;
use crate::sys;

/// A terminal can take longer lines than a model should be sent.
pub const LINE_BYTES: usize = 64 << 10;
pub const FOLLOW_PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Options {
    /// The job, such as j3. Of several, each line stands behind its job's name
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<String>,
    /// Go on printing until every job has ended
    #[arg(short, long)]
    pub follow: bool,
    /// Only the last N lines, or with --grep the last N matches
    #[arg(short = 'n', long, value_name = "N")]
    pub lines: Option<u64>,
    /// Only lines that match, with their numbers. Exits with 1 if none does
    #[arg(long, value_name = "RE")]
    pub grep: Option<String>,
    /// Only lines of the last so long, such as 10m or 2h
    #[arg(long, value_name = "TIME")]
    pub since: Option<humantime::Duration>,
}

pub fn print(jobs: &Arc<Jobs>, options: &Options, out: &mut impl Write) -> Result<u8> {
    let [id] = &options.ids[..] else { return super::merged::print(jobs, options, out) };
    let mut job = open(jobs, id)?;
    let pattern = options.grep.as_deref().map(Pattern::new).transpose()?;
    let mut link = if options.follow { control::attach(&mut job) } else { None };
    let first = options.since.map(|since| first_line_within(&job, *since)).transpose()?;
    let (mut next, mut last_count, mut matched) = (first.unwrap_or(1), options.lines, false);
    loop {
        let log = job.log()?;
        // While more may come, an unfinished line waits: a redraw may yet change it.
        let last = if link.is_some() { log.end().newlines } else { log.lines() };
        match (&pattern, last_count.take()) {
            (None, count) => {
                let first = count.map_or(next, |count| (last + 1).saturating_sub(count).max(next));
                output::rows_from(&log, first, last, LINE_BYTES).try_for_each(|row| writeln!(out, "{}", row.text()))?;
            }
            (Some(pattern), Some(count)) => {
                let found = output::search(&log, next, pattern, Keep::Last(count as usize), 0, usize::MAX);
                found.text.lines().try_for_each(|line| writeln!(out, "{line}"))?;
                matched = found.count > 0;
            }
            (Some(pattern), None) => matched |= print_matches(&log, next..=last, pattern, "", out)?,
        }
        out.flush()?;
        next = last + 1;
        let Some(keeper) = &mut link else { return Ok(u8::from(pattern.is_some() && !matched)) };
        std::thread::sleep(FOLLOW_PAUSE);
        keeper.remote().send(&Order::AwaitOutput(log.end().offset));
        if matches!(keeper.receive(), None | Some(Report::Ended(_))) {
            link = None;
        }
    }
}

/// A failure whose log has been read no longer heads the list.
pub fn open(jobs: &Arc<Jobs>, asked: &str) -> Result<Job> {
    let job = super::jobs::find(jobs, asked, false)?.job;
    if is_unread_failure(&job) {
        jobs.mark(&[job.id()], &[]);
    }
    Ok(Job::clone(&job))
}

pub fn first_line_within(job: &Job, time: Duration) -> Result<u64> {
    let at = sys::now_ms().saturating_sub(time.as_millis().try_into().unwrap_or(u64::MAX));
    let past_end = job.log()?.lines() + 1;
    let first = log::first_line_since(&job.folder.log_path(), at).unwrap_or_else(|| match job.last_output_at() < at {
        true => past_end,
        false if job.record.started_at >= at => 1,
        false => {
            super::warn(&format!("the log of {} has no times, so all of it follows.", job.id()));
            1
        }
    });
    Ok(first.min(past_end))
}

/// Oldest job first.
pub fn search(jobs: &Jobs, source: &str, out: &mut impl Write) -> Result<u8> {
    let (pattern, mut matched) = (Pattern::new(source)?, false);
    for Entry { job, .. } in super::jobs::all(jobs).iter().rev() {
        if let Ok(log) = job.log() {
            matched |= print_matches(&log, 1..=u64::MAX, &pattern, &format!("{} ", wording::plain_name(job)), out)?;
        }
    }
    Ok(u8::from(!matched))
}

fn print_matches(
    log: &Log,
    lines: RangeInclusive<u64>,
    pattern: &Pattern,
    prefix: &str,
    out: &mut impl Write,
) -> io::Result<bool> {
    let mut result = Ok(false);
    output::scan(log, log.line_start(*lines.start()), pattern, |number, line| {
        if lines.contains(&number) {
            result = writeln!(out, "{prefix}{}", pattern.row(number, line)).map(|()| true);
        }
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    result
}
