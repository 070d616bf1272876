//! The state of jobs, and the frame around lines from a log.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::{COMMAND_BYTES, headline, label, state};
use crate::engine::protocol::redacted::{RedactedLog, count_of, duration, size, text};
use crate::engine::protocol::results::JobReport;
use crate::engine::protocol::{Call, Redacted};
use crate::job::Cause;
use crate::log::{Filtered, Log};
use crate::output::{Excerpt, Keep, Matches, rows_from};
use crate::route;
use crate::store::Job;

const ONLY_RESULT: &str =
    "Another extension ran it, so only that one's own result can be read, which may be cut or missing.";
pub const OUTPUT_AT_END: &str = "Another extension runs it, so its output comes only once it has ended or is stopped.";

/// The filters that may keep output in a buffer.
const HOLDING_FILTERS: [&str; 11] = ["tail", "sort", "wc", "tac", "head", "grep", "sed", "awk", "cut", "tr", "uniq"];

fn facts(job: &Job, report: &JobReport, call: &Call) -> Redacted {
    let mut facts = vec![text!("pid {}", report.pid)];
    if job.ending.is_some() || !call.gets_only_result(job) {
        facts.push(count_of(report.lines, "line"));
    }
    facts.extend((!["queued", "working", "ended"].contains(&report.state)).then(|| report.state.into()));
    facts.extend(
        report
            .silent_seconds
            .filter(|&seconds| seconds >= 1.0)
            .map(|seconds| text!("silent for {}", duration((seconds * 1000.0) as u64))),
    );
    facts.extend((report.dropped_bytes > 0).then(|| text!("{} dropped from the log", size(report.dropped_bytes))));
    facts.extend((report.leftovers > 0).then(|| text!("{} running", count_of(report.leftovers, "leftover process"))));
    facts.extend(report.detached.then(|| "detached".into()));
    facts.extend((!report.urls.is_empty()).then(|| text!("listening on {}", Redacted::join(&report.urls, " "))));
    Redacted::join(facts, ", ")
}

pub fn list_line(job: &Job, report: &JobReport, whose: Option<&'static str>, call: &Call) -> Redacted {
    let state = text!("{}{}", state(job, call), whose.map(|whose| text!(" ({})", whose)));
    Redacted::join([state, label(job, COMMAND_BYTES / 2, call), facts(job, report, call)], " · ")
}

/// `logs` says where the logs are.
pub fn list_closing(listed: usize, all: usize, logs: Option<Redacted>) -> Redacted {
    if all == 0 {
        return "There are no jobs.".into();
    }
    let older = (all > listed).then(|| text!("[{} older jobs are not listed; ask for one by its id.]", all - listed));
    Redacted::join([older, logs], "\n")
}

pub fn status(job: &Job, report: &JobReport, call: &Call) -> Redacted {
    let mut lines = vec![headline(job, call), facts(job, report, call)];
    if job.ending.is_some() || !call.gets_only_result(job) {
        lines.push(text!("Log: {}", report.log_path));
    }
    if let Some(line) = &report.unfinished_line {
        let input = if job.record.spec.tty { call.tools().input.as_ref() } else { None };
        let remedy = input.map(|input| text!("; answer with {}", input));
        lines.push(text!("Its last line is unfinished and may be a prompt{}:\n{}: {}", remedy, report.lines, line));
    }
    if !call.may_pick_lines() && job.ending.is_none() && call.log_of_or_empty(job).ends_mid_line() {
        lines.push("Its last line is unfinished and may be a prompt.".into());
    }
    lines.extend(why_silent(job, report.lines, call));
    Redacted::join(lines, "\n")
}

/// Each row stands behind its number, like a line of a log.
pub fn screen(rows: Redacted, cursor_row: usize) -> Redacted {
    Redacted::join([text!("[Its screen, by row; the cursor is in row {}.]", cursor_row + 1), rows], "\n")
}

/// In place of the output of a job that has ended with none.
pub fn no_output(job: &Job, call: &Call) -> Redacted {
    if job.record.queued {
        return Redacted::default();
    }
    if call.gets_only_result(job) && !job.folder.result_path().exists() {
        return "[The extension that ran it has given no result.]".into();
    }
    let command = call.command_of(&job.record.spec).unwrap_or_default();
    // What these write is data, in which no cause of an ending is to be found.
    let targets = route::output_files(&command, &["echo", "printf", "cat"]);
    let has_exited =
        job.ending.as_ref().is_some_and(|ending| matches!(ending.cause, Cause::Exit(_)) || ending.is_signal_guessed);
    let why = match (&targets[..], holding_filter(job)) {
        ([_, ..], _) => text!(": the command sends it to {}", call.redact(&targets.join(", ")).one_line(300)),
        _ if has_exited => Redacted::default(),
        (_, Some(filter)) => text!(": `| {}` may have held it back", filter),
        _ if !job.record.spec.tty => ": it printed none, or had it in a buffer when it was ended".into(),
        _ => Redacted::default(),
    };
    text!("[no output{}]", why)
}

fn holding_filter(job: &Job) -> Option<&'static str> {
    static AFTER_PIPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[^|]\|&?\s*([a-z]+)(?-u:\b)").expect("the pattern is tested"));
    let readers = AFTER_PIPE.captures_iter(&job.record.spec.command).map(|found| found.extract::<1>().1[0]);
    let mut filters = readers.filter_map(|reader| HOLDING_FILTERS.into_iter().find(|&filter| filter == reader));
    filters.find(|&filter| !(filter == "tail" && job.record.spec.tapped))
}

/// For a running job whose output the model waits for.
pub fn held_back(job: &Job) -> Option<Redacted> {
    let filter = holding_filter(job).filter(|_| job.ending.is_none() && !job.record.queued)?;
    Some(text!("`| {}` may hold its output back until the command ends.", filter))
}

pub fn why_silent(job: &Job, lines: u64, call: &Call) -> Option<Redacted> {
    if call.is_outside_shell(job) {
        return super::left_out_output(job, call);
    }
    if job.ending.is_some() && call.gets_only_result(job) {
        return Some(ONLY_RESULT.into());
    }
    if job.ending.is_some() || job.record.queued {
        return None;
    }
    match holding_filter(job) {
        _ if call.gets_only_result(job) => Some(OUTPUT_AT_END.into()),
        Some(filter) if lines == 0 || filter == "tail" => held_back(job),
        _ if lines == 0 && !job.record.spec.tty => Some("It is alive, and may be buffering its output.".into()),
        _ => None,
    }
}

/// A header, and what to say after the lines.
pub fn lines(
    job: &Job,
    excerpt: &Excerpt,
    wanted_from: u64,
    is_new: bool,
    log: &Log,
    call: &Call,
) -> (Redacted, Option<Redacted>) {
    let total = log.lines();
    let Some((first, last)) = excerpt.span() else {
        let header = match total {
            0 if call.gets_only_result(job) && !job.folder.result_path().exists() => "its output is withheld".into(),
            0 => "no output".into(),
            _ if is_new => text!("no new output after line {}", total),
            _ if wanted_from <= total && log.filtered(wanted_from) == Filtered::Hidden => {
                "those lines are withheld".into()
            }
            _ => text!("nothing there: the log has {}", count_of(total, "line")),
        };
        return (header, why_silent(job, total, call));
    };
    let header = text!("{}lines {}-{} of {}", if is_new { "new " } else { "" }, first, last, total);
    let rest = || has_row(log, last + 1, total, total).then(|| text!("[Continue with offset: {}.]", last + 1));
    (header, skipped(excerpt, wanted_from, log).or_else(rest))
}

pub fn skipped(excerpt: &Excerpt, wanted_from: u64, log: &Log) -> Option<Redacted> {
    let (first, last) = excerpt.span()?;
    has_row(log, wanted_from, first - 1, last).then(|| {
        text!("[Skipped lines {}-{}; read them with offset: {}, or grep.]", wanted_from, first - 1, wanted_from)
    })
}

pub const HIDDEN: &str = "[Another extension hides some lines of this output.]";
pub const HIDDEN_EARLIER: &str = "[Another extension hid lines while it ran. A read with offset: 1 may show more now.]";
pub const UNSEARCHED: &str = "[What another extension hides of the output is not searched.]";

/// `None` unless the hooks drop some of the wanted lines.
pub fn hidden_among(log: &RedactedLog, wanted: RangeInclusive<u64>) -> Option<Redacted> {
    log.hooks_drop_any_of(wanted).then(|| HIDDEN.into())
}

/// `None` unless some of the wanted lines are left out because another typed command has printed them.
pub fn other_parts(log: &RedactedLog, wanted: RangeInclusive<u64>) -> Option<Redacted> {
    let part = log.part.as_ref().filter(|part| wanted.start() < part.start() || part.end() < wanted.end())?;
    let next = if wanted.start() < part.start() { *wanted.start() } else { part.end() + 1 };
    Some(text!(
        "[Beside another plugin, a read holds the reply to one typed command, here {}. Line {} is not in it; read from there with offset: {}.]",
        lines_of_part(part, log),
        next,
        next
    ))
}

/// The newest command may have printed nothing yet.
fn lines_of_part(part: &RangeInclusive<u64>, log: &Log) -> Redacted {
    let first = *part.start();
    let total = log.lines();
    if first > total {
        return text!("no line after line {}", total);
    }
    text!("lines {}-{} of {}", first, total.min(*part.end()), total)
}

/// Whether anything is left of lines `first..=last` when those up to `drawn_to` have been drawn over them.
fn has_row(log: &Log, first: u64, last: u64, drawn_to: u64) -> bool {
    const MAX_DRAWN_LINES: u64 = 20_000;
    let rows = || rows_from(log, first, drawn_to.min(first + MAX_DRAWN_LINES), 100);
    first <= last && rows().next().is_some_and(|row| row.first_line() <= last)
}

pub fn matches(found: &Matches, keep: Keep, log: &RedactedLog) -> (Redacted, Option<Redacted>) {
    let dropped =
        (log.dropped_bytes() > 0).then(|| text!(" ({} were dropped from the log)", size(log.dropped_bytes())));
    let searched = match &log.part {
        Some(part) => lines_of_part(part, log),
        None => count_of(log.lines(), "line"),
    };
    let header = text!("{} in {}{}", count_of(found.count, "match"), searched, dropped);
    let shown = found.shown.len();
    let hint = found.shown.last().filter(|_| (shown as u64) < found.count).map(|last| match keep {
        Keep::First(_) => text!("[Showing the first {}; continue with offset: {}.]", shown, last + 1),
        Keep::Last(_) => text!("[Showing the last {}.]", shown),
    });
    (header, hint)
}

/// `None` if none of them runs.
pub fn reminder(jobs: &[&Job], call: &Call) -> Option<Redacted> {
    let running: Vec<&Job> = jobs.iter().copied().filter(|job| job.ending.is_none()).collect();
    let max = if running.len() > 20 { 40 } else { COMMAND_BYTES };
    let line = |job: &&Job| match call.short_command_of(&job.record.spec, max) {
        Some(command) => text!("{} `{}`", job.id(), command),
        None => super::id_and_name(job, call),
    };
    let lines = Redacted::join(running.iter().map(line), "\n").non_empty()?;
    let logs = call.tools().logs.as_ref().map(|logs| text!(" {} reads their output.", logs));
    Some(text!(
        "[Automatic note from bg-handoff, not from the user.] These jobs were running at this point; do not start them again.{}\n{}",
        logs,
        lines
    ))
}
