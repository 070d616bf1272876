//! The message that tells of endings and of waits that are over.

use super::{COMMAND_BYTES, headline, label, log_failure, named, state, unstopped};
use crate::config::{NoticeBody, to_ms};
use crate::engine::protocol::{FinishedWait, Met};
use crate::job::{Cause, Stopper};
use crate::log::Log;
use crate::output::{self, Verdict, count_of, duration, one_line, size};
use crate::store::{Job, Store};

pub const DIGEST_BYTES: usize = 4000;
const NOTICE_BYTES: usize = 16_000;
/// Less than this shows nothing useful.
pub const MIN_OUTPUT_BYTES: usize = 80;
const PREAMBLE: &str = "[Automatic notice from bg-handoff, not from the user. Numbered lines are job output.]";
const WHOLE_ANSWER: &str = "Only your last message is shown, so give your whole answer in it.";

pub struct WaitReport {
    pub headline: String,
    pub output: String,
}

pub fn wait_over(wait: &FinishedWait, job: Option<&Job>) -> String {
    let waited = duration(to_ms(wait.seconds));
    let until = one_line(wait.until.as_deref().unwrap_or_default(), 120);
    match (job, &wait.met, wait.job) {
        (Some(job), Some(Met::Urls(urls)), _) => format!("{} is ready, listening on {}", job.id(), urls.join(" ")),
        (Some(job), Some(Met::Line(line)), _) => format!("{} printed a match for /{until}/ in line {line}.", job.id()),
        (Some(job), None, _) => format!("Your wait of {waited} ran out. {}", headline(job)),
        (None, _, Some(id)) => format!("Your wait is over: {id} is no longer known."),
        (None, _, None) => match &wait.reason {
            Some(reason) => format!("Your wait of {waited} is over: {}", one_line(reason, COMMAND_BYTES)),
            None => format!("Your wait of {waited} is over."),
        },
    }
}

pub fn ending_header(job: &Job, body: NoticeBody) -> String {
    let cleaned = Some(job.folder.cleaned_log_path())
        .filter(|path| matches!(body, NoticeBody::Tail { cleaned_copy: true, .. }) && path.exists());
    let mut lines = vec![headline(job), format!("Log: {}", cleaned.unwrap_or_else(|| job.folder.log_path()).display())];
    match &job.ending {
        Some(ending) if ending.cause.exit_code().is_none() => lines.extend(unstopped(&ending.remains)),
        Some(ending) if job.left_processes() => {
            let running = &ending.remains.running;
            lines.push(format!(
                "It left {} running, still part of the job: {}.",
                count_of(running.count, "process"),
                named(running)
            ));
        }
        _ => {}
    }
    lines.join("\n")
}

/// About `budget` bytes at most.
pub fn ending_output(job: &Job, body: NoticeBody, budget: usize) -> String {
    let failure = log_failure(job).filter(|failure| failure.len() < budget);
    let log = job.log();
    // The lines chosen may be far from the gap, and the cause may have been in it.
    let dropped = log.as_ref().map_or(0, Log::dropped_bytes);
    let gap = (dropped > 0 && failure.is_none()).then(|| format!("[{} dropped from the log's middle]", size(dropped)));
    let budget = budget.saturating_sub(failure.iter().chain(&gap).map(|remark| remark.len() + 1).sum());
    // A job that someone stopped has not failed, so its last lines say more than its errors.
    let verdict = match job.cause() {
        Some(Cause::Exit(0) | Cause::Stopped(Stopper::Agent | Stopper::User | Stopper::Pi | Stopper::Session)) => {
            Verdict::Fine
        }
        _ => Verdict::Failed,
    };
    let output = match (log, body) {
        (Err(error), _) => format!("[{error}]"),
        (Ok(log), _) if log.lines() == 0 && failure.is_none() => "[no output]".into(),
        (Ok(log), NoticeBody::Digest) => output::digest(&log, 1, verdict, budget.min(DIGEST_BYTES)).text,
        (Ok(log), NoticeBody::Tail { lines, .. }) => output::tail(&log, 1, lines, budget).numbered(),
    };
    gap.into_iter().chain([output]).filter(|part| !part.is_empty()).chain(failure).collect::<Vec<_>>().join("\n")
}

/// The text, and how many of the jobs it tells. The rest did not fit.
pub fn notice(
    jobs: &[Job],
    waits: &[WaitReport],
    body: NoticeBody,
    whole_answer: bool,
    store: &Store,
) -> (String, usize) {
    let mut parts = vec![PREAMBLE.to_owned()];
    let room_after = |parts: &[String]| {
        (NOTICE_BYTES - WHOLE_ANSWER.len()).saturating_sub(parts.iter().map(|part| part.len() + 2).sum())
    };
    parts.extend(waits.iter().map(|wait| wait.headline.clone()));
    for (index, wait) in waits.iter().enumerate() {
        if !wait.output.is_empty() && wait.output.len() < room_after(&parts) / 2 {
            parts[index + 1] += &format!("\n{}", wait.output);
        }
    }

    let mut headers: Vec<String> = jobs.iter().map(|job| ending_header(job, body)).collect();
    let cost = |headers: &[String]| headers.iter().map(|header| header.len() + 3).sum::<usize>();
    if cost(&headers) > room_after(&parts) / 2 {
        parts.push(format!("Logs: {}", store.log_path_pattern()));
        headers = jobs.iter().map(|job| format!("{} · {}", state(job), label(job, 60))).collect();
        // At least one, or the endings would never be told.
        while headers.len() > 1 && cost(&headers) > room_after(&parts) {
            headers.pop();
        }
    }
    // Successes need little, so they go first and leave what they don't use to the failures.
    let mut room = room_after(&parts).saturating_sub(cost(&headers));
    let mut order: Vec<usize> = (0..headers.len()).collect();
    order.sort_by_key(|&index| jobs[index].cause() != Some(Cause::Exit(0)));
    for (served, &index) in order.iter().enumerate() {
        let share = room / (order.len() - served);
        let output = (share >= MIN_OUTPUT_BYTES).then(|| ending_output(&jobs[index], body, share));
        if let Some(output) = output.filter(|output| !output.is_empty() && output.len() <= room) {
            room -= output.len();
            headers[index] += &format!("\n{output}");
        }
    }
    let told = headers.len();
    parts.extend(headers);
    parts.extend(whole_answer.then(|| WHOLE_ANSWER.to_owned()));
    (parts.join("\n\n").replacen("]\n\n", "]\n", 1), told)
}
