//! The sentences of a notice.

use super::{COMMAND_BYTES, headline, id_and_name, label, named, reports_edits, unstopped};
use crate::config::{NoticeBody, to_ms};
use crate::engine::monitor::{Observed, Outcome};
use crate::engine::protocol::{FinishedWait, Met};
use crate::job::{Cause, JobSpec, Status};
use crate::output::{LiveError, count_of, duration, one_line, size};
use crate::store::Job;

pub const PREAMBLE: &str = "[Automatic notice from bg-handoff, not from the user. Numbered lines are job output.]";
pub const PLAIN_PREAMBLE: &str = "[Automatic notice from bg-handoff, not from the user.]";
pub const WHOLE_ANSWER: &str = "Only your last message is shown, so give your whole answer in it.";
pub const NOT_REPEATED: &str = "[Lines that you have been shown are left out.]";
pub const ELSEWHERE: &str = "[It has ended. From the rest of its log:]";

pub fn wait_over(wait: &FinishedWait, job: Option<&Job>, headline: fn(&Job) -> String) -> String {
    let waited = duration(to_ms(wait.seconds));
    let until = one_line(wait.until.as_deref().unwrap_or_default(), 120);
    match (job, &wait.met, wait.job) {
        (Some(job), Some(Met::Urls(urls)), _) if urls.is_empty() => {
            format!(
                "{} {}.",
                id_and_name(job),
                if job.record.spec.only_builds { "has built cleanly" } else { "is ready" }
            )
        }
        (Some(job), Some(Met::Urls(urls)), _) => {
            format!("{} is ready, listening on {}", id_and_name(job), urls.join(" "))
        }
        (Some(job), Some(Met::Line(line)), _) => {
            format!("{} printed a match for /{until}/ in line {line}.", id_and_name(job))
        }
        (Some(job), None, _) => format!("Your wait of {waited} ran out. {}", headline(job)),
        (None, _, Some(id)) => format!("Your wait is over: {id} is no longer known."),
        (None, _, None) => match &wait.reason {
            Some(reason) => format!("Your wait of {waited} is over: {}", one_line(reason, COMMAND_BYTES)),
            None => format!("Your wait of {waited} is over."),
        },
    }
}

pub fn started_by_person(job: &Observed) -> String {
    let (urls, reports) = (&job.monitor.urls, reports_edits(job).map(|it| format!("\n{it}")).unwrap_or_default());
    let instead = job.record.spec.replaces.map(|old| format!(" in place of {old}")).unwrap_or_default();
    let listening = if urls.is_empty() { String::new() } else { format!(", listening on {}", urls.join(" ")) };
    format!("The user started {}{instead}: {}{listening}{reports}", job.id(), label(job, COMMAND_BYTES))
}

/// `others` are the further errors that count as told with it.
pub fn new_error(job: &Job, error: &LiveError, others: usize) -> String {
    let times = if error.count > 1 { format!(", {} times", error.count) } else { String::new() };
    let more = if others > 0 {
        format!(", and {} of error after it", count_of(others as u64, "other line"))
    } else {
        String::new()
    };
    format!("{} still runs, and printed a new error in line {}{times}{more} · {}", job.id(), error.line, label(job, 60))
}

pub fn reaction(job: &Observed, outcome: Outcome) -> String {
    let what = match outcome {
        Outcome::Rebuilding => "is still rebuilding after your edit",
        Outcome::NewErrors => "reports errors after your edit",
        Outcome::SameErrors => "reports the same errors after your edit",
        Outcome::Mended if job.record.spec.only_builds => "builds cleanly after your edit",
        Outcome::Mended => "has reloaded with no error after your edit",
    };
    format!("{} {what} · {}", job.id(), label(job, 60))
}

pub fn watch_matched(job: &Job, count: u64) -> String {
    let pattern = one_line(job.record.spec.watch.as_deref().unwrap_or_default(), 120);
    format!("{} printed {} for /{pattern}/", id_and_name(job), count_of(count, "new match"))
}

pub fn withheld(logs: &str) -> String {
    format!("Notices carry no output here; {logs} reads it.")
}

/// The path is for one who may need more of the log than a digest.
pub fn ending_header(job: &Job, body: NoticeBody) -> String {
    let cleaned = Some(job.folder.cleaned_log_path())
        .filter(|path| matches!(body, NoticeBody::Tail { cleaned_copy: true, .. }) && path.exists());
    let path = (body != NoticeBody::Digest || (job.status() == Status::Failed && !job.record.queued))
        .then(|| format!("Log: {}", cleaned.unwrap_or_else(|| job.folder.log_path()).display()));
    let mut lines: Vec<String> = [headline(job)].into_iter().chain(path).collect();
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
        Some(ending) if ending.cause == Cause::Signal(libc::SIGKILL) => {
            lines.push("bg-handoff did not send that signal; the system does when memory runs out.".into());
        }
        _ => {}
    }
    lines.extend(super::given_up(job));
    lines.extend(job.cause().and_then(|cause| quit_unasked(&job.record.spec, cause)));
    lines.join("\n")
}

/// For a watcher that has ended well, as some do when they have no input.
pub fn quit_unasked(spec: &JobSpec, cause: Cause) -> Option<String> {
    let watches = spec.only_builds || (spec.endless && spec.command.contains("watch"));
    (watches && !spec.tty && cause == Cause::Exit(0)).then(|| {
        "A watcher that ends by itself may have quit because its input is closed. Run it with a terminal, or behind `tail -f /dev/null |`.".into()
    })
}

pub fn gap(dropped_bytes: u64) -> Option<String> {
    (dropped_bytes > 0).then(|| format!("[{} dropped from the log's middle]", size(dropped_bytes)))
}
