//! The state of jobs, and the frame around lines from a log.

use std::sync::LazyLock;

use regex::Regex;

use super::{COMMAND_BYTES, headline, label, state};
use crate::engine::protocol::Vocabulary;
use crate::engine::protocol::results::JobReport;
use crate::job::Cause;
use crate::log::Log;
use crate::output::{Excerpt, Keep, Matches, clean, count_of, duration, one_line, rows_from, size};
use crate::route;
use crate::store::Job;

fn facts(report: &JobReport) -> Vec<String> {
    let mut facts = vec![format!("pid {}", report.pid), count_of(report.lines, "line")];
    facts.extend((!["queued", "working", "ended"].contains(&report.state)).then(|| report.state.into()));
    facts.extend(
        report
            .silent_seconds
            .filter(|&seconds| seconds >= 1.0)
            .map(|seconds| format!("silent for {}", duration((seconds * 1000.0) as u64))),
    );
    facts.extend((report.dropped_bytes > 0).then(|| format!("{} dropped from the log", size(report.dropped_bytes))));
    facts.extend((report.leftovers > 0).then(|| format!("{} running", count_of(report.leftovers, "leftover process"))));
    facts.extend(report.detached.then(|| "detached".into()));
    facts.extend((!report.urls.is_empty()).then(|| format!("listening on {}", report.urls.join(" "))));
    facts
}

pub fn list_line(job: &Job, report: &JobReport, whose: Option<&str>) -> String {
    let foreign = whose.map(|whose| format!(" ({whose})")).unwrap_or_default();
    format!("{}{foreign} · {} · {}", state(job), label(job, COMMAND_BYTES / 2), facts(report).join(", "))
}

pub fn list_closing(listed: usize, all: usize, log_path_pattern: &str) -> String {
    match all - listed {
        _ if all == 0 => "There are no jobs.".into(),
        0 => format!("Logs: {log_path_pattern}"),
        older => format!("[{older} older jobs are not listed; ask for one by its id.]\nLogs: {log_path_pattern}"),
    }
}

pub fn status(job: &Job, report: &JobReport, tools: &Vocabulary) -> String {
    let mut lines = vec![headline(job), facts(report).join(", "), format!("Log: {}", report.log_path)];
    if let Some(line) = &report.unfinished_line {
        let remedy = match (&tools.input, job.record.spec.tty) {
            (Some(input), true) => format!("; answer with {input}"),
            _ => String::new(),
        };
        lines.push(format!("Its last line is unfinished and may be a prompt{remedy}:\n{}: {line}", report.lines));
    }
    lines.extend(why_silent(job, report.lines));
    lines.join("\n")
}

/// Each row stands behind its number, like a line of a log.
pub fn screen(rows: &[String], cursor_row: usize) -> String {
    let shown = rows.iter().zip(1..).filter(|(text, _)| !text.trim().is_empty());
    let shown = shown.map(|(text, number)| format!("\n{number}| {}", clean(text.trim_end().as_bytes())));
    format!("[Its screen, by row; the cursor is in row {}.]{}", cursor_row + 1, shown.collect::<String>())
}

/// In place of the output of a job that has ended with none.
pub fn no_output(job: &Job) -> String {
    if job.record.queued {
        return String::new();
    }
    let targets = route::output_files(&job.record.spec.command);
    let why = match (&targets[..], holding_filter(job)) {
        ([_, ..], _) => format!(": the command sends it to {}", one_line(&targets.join(", "), 300)),
        _ if matches!(job.cause(), Some(Cause::Exit(_))) => String::new(),
        (_, Some(filter)) => format!(": `| {filter}` may have held it back"),
        _ if !job.record.spec.tty => ": it printed none, or had it in a buffer when it was ended".into(),
        _ => String::new(),
    };
    format!("[no output{why}]")
}

fn holding_filter(job: &Job) -> Option<&str> {
    static HOLDS_BACK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[^|]\|&?\s*(tail|sort|wc|tac|head|grep|sed|awk|cut|tr|uniq)(?-u:\b)")
            .expect("the pattern is tested")
    });
    let mut filters = HOLDS_BACK.captures_iter(&job.record.spec.command).map(|found| found.extract::<1>().1[0]);
    filters.find(|&filter| !(filter == "tail" && job.record.spec.tapped))
}

/// For a running job whose output the model waits for.
pub fn held_back(job: &Job) -> Option<String> {
    let filter = holding_filter(job).filter(|_| job.ending.is_none() && !job.record.queued)?;
    Some(format!("`| {filter}` may hold its output back until the command ends."))
}

fn why_silent(job: &Job, lines: u64) -> Option<String> {
    if job.ending.is_some() || job.record.queued {
        return None;
    }
    match holding_filter(job) {
        Some(filter) if lines == 0 || filter == "tail" => held_back(job),
        _ if lines == 0 && !job.record.spec.tty => Some("It is alive, and may be buffering its output.".into()),
        _ => None,
    }
}

/// A header, and what to say after the lines.
pub fn lines(job: &Job, excerpt: &Excerpt, wanted_from: u64, is_new: bool, log: &Log) -> (String, Option<String>) {
    let total = log.lines();
    let Some((first, last)) = excerpt.span() else {
        let header = match total {
            0 => "no output".into(),
            _ if is_new => format!("no new output after line {total}"),
            _ => format!("nothing there: the log has {}", count_of(total, "line")),
        };
        return (header, why_silent(job, total));
    };
    let header = format!("{}lines {first}-{last} of {total}", if is_new { "new " } else { "" });
    let rest = || has_row(log, last + 1, total, total).then(|| format!("[Continue with offset: {}.]", last + 1));
    (header, skipped(excerpt, wanted_from, log).or_else(rest))
}

pub fn skipped(excerpt: &Excerpt, wanted_from: u64, log: &Log) -> Option<String> {
    let (first, last) = excerpt.span()?;
    has_row(log, wanted_from, first - 1, last)
        .then(|| format!("[Skipped lines {wanted_from}-{}; read them with offset: {wanted_from}, or grep.]", first - 1))
}

/// Whether anything is left of lines `first..=last` when those up to `drawn_to` have been drawn over them.
fn has_row(log: &Log, first: u64, last: u64, drawn_to: u64) -> bool {
    const MAX_DRAWN_LINES: u64 = 20_000;
    let rows = || rows_from(log, first, drawn_to.min(first + MAX_DRAWN_LINES), 100);
    first <= last && rows().next().is_some_and(|row| row.first_line() <= last)
}

pub fn matches(found: &Matches, keep: Keep, log: &Log) -> (String, Option<String>) {
    let dropped = if log.dropped_bytes() > 0 {
        format!(" ({} were dropped from the log)", size(log.dropped_bytes()))
    } else {
        String::new()
    };
    let header = format!("{} in {}{dropped}", count_of(found.count, "match"), count_of(log.lines(), "line"));
    let shown = found.shown.len();
    let hint = found.shown.last().filter(|_| (shown as u64) < found.count).map(|last| match keep {
        Keep::First(_) => format!("[Showing the first {shown}; continue with offset: {}.]", last + 1),
        Keep::Last(_) => format!("[Showing the last {shown}.]"),
    });
    (header, hint)
}

/// `None` if none of them runs.
pub fn reminder(jobs: &[&Job], tools: &Vocabulary) -> Option<String> {
    let running: Vec<&Job> = jobs.iter().copied().filter(|job| job.ending.is_none()).collect();
    let max = if running.len() > 20 { 40 } else { COMMAND_BYTES };
    let lines = running.iter().map(|job| format!("{} `{}`", job.id(), one_line(&job.record.spec.command, max)));
    let logs = tools.logs.as_ref().map(|logs| format!(" {logs} reads their output.")).unwrap_or_default();
    let header = format!(
        "[Automatic note from bg-handoff, not from the user.] These jobs were running at this point; do not start them again.{logs}"
    );
    (!running.is_empty()).then(|| [header].into_iter().chain(lines).collect::<Vec<_>>().join("\n"))
}
