use std::io::{self, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;

use crate::control;
use crate::control::wire::{Order, Report};
use crate::log::Log;
use crate::output::{self, Keep, Pattern};
use crate::store::Store;

/// A terminal can take longer lines than a model should be sent.
const LINE_BYTES: usize = 64 << 10;
const FOLLOW_PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Options {
    /// The job, such as j3
    id: String,
    /// Go on printing until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Only the last N lines, or with --grep the last N matches
    #[arg(short = 'n', long, value_name = "N")]
    lines: Option<u64>,
    /// Only lines that match, with their numbers. Exits with 1 if none does
    #[arg(long, value_name = "RE")]
    grep: Option<String>,
}

pub fn print(store: &Store, options: &Options, out: &mut impl Write) -> Result<u8> {
    let mut job = super::jobs::find(store, &options.id)?;
    let pattern = options.grep.as_deref().map(Pattern::new).transpose()?;
    let mut link = if options.follow { control::attach(&mut job) } else { None };
    let (mut next, mut last_count, mut matched) = (1, options.lines, false);
    loop {
        let log = job.log()?;
        // While more may come, an unfinished line waits: a redraw may yet change it.
        let last = if link.is_some() { log.end().newlines } else { log.lines() };
        match (&pattern, last_count.take()) {
            (None, count) => {
                let first = count.map_or(next, |count| (last + 1).saturating_sub(count).max(1));
                output::rows_from(&log, first, last, LINE_BYTES).try_for_each(|row| writeln!(out, "{}", row.text()))?;
            }
            (Some(pattern), Some(count)) => {
                let found = output::search(&log, 1, pattern, Keep::Last(count as usize), 0, usize::MAX);
                found.text.lines().try_for_each(|line| writeln!(out, "{line}"))?;
                matched = found.count > 0;
            }
            (Some(pattern), None) => matched |= print_matches(&log, next, last, pattern, out)?,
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

fn print_matches(log: &Log, first: u64, last: u64, pattern: &Pattern, out: &mut impl Write) -> io::Result<bool> {
    let mut result = Ok(false);
    output::scan(log, log.line_start(first), pattern, |number, line| {
        if (first..=last).contains(&number) {
            result = writeln!(out, "{}", pattern.row(number, line)).map(|()| true);
        }
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    result
}
