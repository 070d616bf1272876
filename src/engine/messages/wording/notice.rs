//! The sentences of a notice.

use super::{
    COMMAND_BYTES, NAME_BYTES, headline, id_and_name, label, labelled, named, piped, reports_edits, unstopped,
};
use crate::config::{NoticeBody, to_ms};
use crate::engine::monitor::{Observed, Outcome};
use crate::engine::protocol::redacted::{cleaned_log_path, count_of, duration, size, text, urls_of};
use crate::engine::protocol::{Call, FinishedWait, Met, Redacted};
use crate::job::{Cause, JobSpec, Status};
use crate::output::LiveError;
use crate::store::Job;

pub const PLAIN_PREAMBLE: &str = "[Automatic notice from bg-handoff, not from the user.]";
pub const WHOLE_ANSWER: &str = "Only your last message is shown, so give your whole answer in it.";
pub const NOT_REPEATED: &str = "[Lines that you have been shown are left out.]";
pub const ELSEWHERE: &str = "[It has ended. From the rest of its log:]";
const PATTERN_BYTES: usize = 120;

/// For a notice that may hold output.
pub fn preamble(call: &Call) -> &'static str {
    if call.indents_output() {
        "[Automatic notice from bg-handoff, not from the user. Indented lines are job output.]"
    } else {
        "[Automatic notice from bg-handoff, not from the user. Numbered lines are job output.]"
    }
}

type Headline = fn(&Job, &Call) -> Redacted;

pub fn wait_over(wait: &FinishedWait, job: Option<&Job>, headline: Headline, call: &Call) -> Redacted {
    let waited = duration(to_ms(wait.seconds));
    match (job, &wait.met, wait.job) {
        (Some(job), Some(Met::Urls(urls)), _) if urls.is_empty() => {
            let state = if job.record.spec.only_builds { "has built cleanly" } else { "is ready" };
            text!("{} {}.", id_and_name(job, call), state)
        }
        (Some(job), Some(Met::Urls(urls)), _) => {
            text!("{} is ready, listening on {}", id_and_name(job, call), call.redact(&urls.join(" ")))
        }
        (Some(job), Some(Met::Line(line)), _) => {
            let until = call.redact(wait.until.as_deref().unwrap_or_default()).one_line(PATTERN_BYTES);
            text!("{} printed a match for /{}/ in line {}.", id_and_name(job, call), until, line)
        }
        (Some(job), None, _) => text!("Your wait of {} ran out. {}", waited, headline(job, call)),
        (None, _, Some(id)) => text!("Your wait is over: {} is no longer known.", id),
        (None, _, None) => match &wait.reason {
            Some(reason) => text!("Your wait of {} is over: {}", waited, call.redact(reason).one_line(COMMAND_BYTES)),
            None => text!("Your wait of {} is over.", waited),
        },
    }
}

/// For a start that the model has not heard of: the person's, or its own whose result a hook has rewritten.
pub fn unheard_start(job: &Observed, call: &Call) -> Redacted {
    if !job.record.spec.by_person {
        let words = text!("A command has not ended, whatever its result said. It goes on as job {}", job.id());
        return text!("{}\nDo not run it again while it runs.", labelled(words, job, COMMAND_BYTES, call));
    }
    let instead = job.record.spec.replaces.map(|old| text!(" in place of {}", old));
    let label = label(job, COMMAND_BYTES, call).non_empty().map(|label| text!(": {}", label));
    let listening = Redacted::join(urls_of(&job.monitor), " ").non_empty().map(|urls| text!(", listening on {}", urls));
    let reports = reports_edits(job).map(|reports| text!("\n{}", reports));
    text!("The user started {}{}{}{}{}", job.id(), instead, label, listening, reports)
}

/// `others` are the further errors that count as told with it.
pub fn new_error(job: &Job, error: &LiveError, others: usize, call: &Call) -> Redacted {
    let times = (error.count > 1).then(|| text!(", {} times", error.count));
    let more = (others > 0).then(|| text!(", and {} of error after it", count_of(others as u64, "other line")));
    let words = text!("{} still runs, and printed a new error in line {}{}{}", job.id(), error.line, times, more);
    labelled(words, job, NAME_BYTES, call)
}

pub fn reaction(job: &Observed, outcome: Outcome, call: &Call) -> Redacted {
    let what = match outcome {
        Outcome::Rebuilding => "is still rebuilding after your edit",
        Outcome::NewErrors => "reports errors after your edit",
        Outcome::SameErrors => "reports the same errors after your edit",
        Outcome::Mended if job.record.spec.only_builds => "builds cleanly after your edit",
        Outcome::Mended => "has reloaded with no error after your edit",
    };
    labelled(text!("{} {}", job.id(), what), job, NAME_BYTES, call)
}

pub fn watch_matched(job: &Job, count: u64, call: &Call) -> Redacted {
    let pattern = call.redact(job.record.spec.watch.as_deref().unwrap_or_default()).one_line(PATTERN_BYTES);
    text!("{} printed {} for /{}/", id_and_name(job, call), count_of(count, "new match"), pattern)
}

/// `None` if the model has no tool that reads a log.
pub fn withheld(call: &Call) -> Option<Redacted> {
    let logs = call.tools().logs.as_ref()?;
    let outside = call.hooks().has_other_shell.then_some(", or says how to");
    Some(text!("Notices carry no output here; {} reads it{}.", logs, outside))
}

pub fn outside_shell(job: &Job, call: &Call) -> Redacted {
    text!(
        "Another extension runs the shell here and has not run this job, so read {} with bash.",
        call.log_path_of(job)
    )
}

/// In place of the output of a job whose secrets the redactors may have forgotten, or that the shell's owner has not run.
pub fn left_out_output(job: &Job, call: &Call) -> Option<Redacted> {
    if call.is_outside_shell(job) {
        return Some(text!("[{}]", outside_shell(job, call)));
    }
    let advice = call.tools().logs.as_ref().map(|logs| text!("; {} reads it", logs));
    call.leaves_out_output_of(job).then(|| text!("[Its output is left out here{}.]", advice))
}

/// The path is for one who may need more of the log than a digest.
pub fn ending_header(job: &Job, body: NoticeBody, call: &Call) -> Redacted {
    let has_copy =
        matches!(body, NoticeBody::Tail { cleaned_copy: true, .. }) && job.folder.cleaned_log_path().exists();
    let mut lines = vec![headline(job, call)];
    if body != NoticeBody::Digest || (job.status() == Status::Failed && !job.record.queued) {
        lines.push(text!("Log: {}", if has_copy { cleaned_log_path(job) } else { call.log_path_of(job) }));
    }
    match &job.ending {
        Some(ending) if ending.cause.exit_code().is_none() => lines.extend(unstopped(&ending.remains, call)),
        Some(ending) if job.left_processes() => {
            let running = &ending.remains.running;
            let count = count_of(running.count, "process");
            lines.push(text!("It left {} running, still part of the job: {}.", count, named(running, call)));
        }
        Some(ending) if ending.cause == Cause::Signal(libc::SIGKILL) => {
            lines.push("bg-handoff sent no SIGKILL; the system sends one when memory runs out.".into());
        }
        _ => {}
    }
    // The headline has it only if it makes a failure of a success.
    let ended_server = job.ending.iter().flat_map(|ending| &ending.piped).find(|it| it.ended_by.is_some());
    if let (Some(server), None) = (ended_server, job.hidden_failure()) {
        lines.push(text!("Note that {}.", piped(server, &job.record.spec, call)));
    }
    lines.extend(super::given_up(job));
    lines.extend(job.cause().and_then(|cause| quit_unasked(&job.record.spec, cause)).map(Redacted::from));
    Redacted::join(lines, "\n")
}

/// For a watcher that has ended well, as some do when they have no input.
pub fn quit_unasked(spec: &JobSpec, cause: Cause) -> Option<&'static str> {
    let watches = spec.only_builds || (spec.endless && spec.command.contains("watch"));
    (watches && !spec.tty && cause == Cause::Exit(0)).then_some(
        "A watcher that ends by itself may have quit because its input is closed. Run it with a terminal, or behind `tail -f /dev/null |`.",
    )
}

pub fn gap(dropped_bytes: u64) -> Option<Redacted> {
    (dropped_bytes > 0).then(|| text!("[{} dropped from the log's middle]", size(dropped_bytes)))
}
