//! What `bash` says when a command does not simply end, and the guidance that prepares the model for it.

use super::{id_and_name, named, named_state, unstopped, with_unstopped};
use crate::config::{Mode, Settings};
use crate::control::wire::Finished;
use crate::engine::monitor::Observed;
use crate::engine::protocol::Vocabulary;
use crate::engine::protocol::results::JobReport;
use crate::job::{JobId, JobSpec, Policy, Remains};
use crate::output::{Excerpt, count_of, duration};
use crate::route::{Caller, Reason};
use crate::store::Job;

/// The result's text, and a line for the person.
pub fn handoff(
    job: &Job,
    report: &JobReport,
    reason: Reason,
    output: &str,
    outlook: String,
    tools: &Vocabulary,
) -> (String, String) {
    let (record, id, pid) = (&job.record, job.id(), report.pid);
    let age = duration(job.runtime_ms());
    let mut facts = vec![match reason {
        _ if record.queued => format!("Queued job {}.", id_and_name(job)),
        Reason::Requested => format!("Started job {} (pid {pid}).", id_and_name(job)),
        Reason::Stalled => format!("It has not ended after {age}, and is now job {id} (pid {pid})."),
        _ => format!(
            "Still running, now in the background as job {id} (pid {pid}) after {age}: {}. Do not run it again while it runs.",
            reason.text()
        ),
    }];
    let mut summary = match reason {
        _ if record.queued => {
            format!("{id} queued{}", record.spec.after.map(|after| format!(" after {after}")).unwrap_or_default())
        }
        Reason::Requested => format!("{id} started"),
        _ => format!("{id} went to the background after {age}"),
    };
    if !report.urls.is_empty() {
        facts.push(format!("Listening on {}", report.urls.join(" ")));
        summary = format!("{summary} · {}", report.urls.join(" "));
    }
    // A limit of hours is no news.
    if let Some(limit) = record.timeout_ms.filter(|&ms| ms < 14_400_000) {
        facts.push(format!("It is stopped at its timeout, {} after its start.", duration(limit)));
    }
    if record.spec.detached && !job.is_over() {
        facts.push(format!("It is detached and outlives {}. {}", record.spec.host(), stopping_later(id, tools)));
    }
    facts.extend(super::held_back(job).filter(|_| record.spec.endless || record.spec.watch.is_some()));
    facts.extend((!record.queued).then(|| format!("Log: {}", report.log_path)));
    facts.push(outlook);
    let note = format!("[{}]", facts.join("\n"));
    let text = if output.is_empty() { note } else { format!("{output}\n\n{note}") };
    (text, summary)
}

fn stopping_later(id: JobId, tools: &Vocabulary) -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    let program = program.to_string_lossy();
    let by_tool = tools.stop.as_ref().map(|stop| format!("with {stop}, or later ")).unwrap_or_default();
    format!("Stop it {by_tool}from any shell with: {} kill {id}", shlex::try_quote(&program).unwrap_or_default())
}

/// The state that it is in, and how the model will learn of the job's end.
pub fn outlook(job: &Observed, report: &JobReport, policy: Policy, caller: Caller, tools: &Vocabulary) -> String {
    let spec = &job.record.spec;
    if job.ending.is_some() {
        return if policy == Policy::Silent {
            format!("{}.", named_state(job))
        } else {
            "It has ended; its notice follows.".into()
        };
    }
    let is_ready = report.state == "ready";
    let state = match &tools.input {
        _ if job.record.queued => spec
            .after
            .map(|after| {
                format!(
                    "It starts once {after} {}, and else never. ",
                    if spec.after_ready { "is ready" } else { "succeeds" }
                )
            })
            .unwrap_or_default(),
        _ if is_ready => "It is ready. ".into(),
        Some(input) if spec.tty => format!("It is running; {input} types into it. "),
        _ => String::new(),
    };
    let reports = (policy != Policy::Silent && !job.record.queued).then(|| reports_edits(job)).flatten();
    state
        + &reports.map(|it| format!("{it} ")).unwrap_or_default()
        + &ending_outlook(spec, spec.endless || is_ready, policy, caller, tools)
}

/// Without this, a model checks each edit itself.
pub fn reports_edits(job: &Observed) -> Option<&'static str> {
    job.monitor
        .is_known_to_reload()
        .then_some("Errors that an edit causes in it come with that edit's result; no word means none.")
}

fn ending_outlook(spec: &JobSpec, is_server: bool, policy: Policy, caller: Caller, tools: &Vocabulary) -> String {
    let watch = tools.watch.as_ref().map(|watch| format!(" {watch} waits for it.")).unwrap_or_default();
    const WAKES: &str = "A notice will wake you when it ends, so don't poll or sleep: do other work, or end your turn.";
    match policy {
        Policy::Wake if !is_server && (caller != Caller::Unattended || !spec.detached) => WAKES.into(),
        _ if caller == Caller::Unattended => {
            format!("Your answer ends this run{}.{watch}", if spec.detached { "" } else { " and stops it" })
        }
        Policy::Silent => format!("No notice will follow.{}", if is_server { "" } else { &watch }),
        _ if is_server => {
            let fate = (!spec.detached).then(|| format!("It stops when {} quits. ", spec.host()));
            format!("{}A notice follows if it ends.", fate.unwrap_or_default())
        }
        Policy::Wake | Policy::Notify => {
            format!("A notice joins your context when it ends, without waking you. Don't poll or sleep.{watch}")
        }
    }
}

/// Unnumbered lines from the end of a log.
pub fn with_omission(output: &Excerpt) -> String {
    match output.span() {
        Some((first @ 2.., _)) => format!("[{} omitted]\n{}", count_of(first - 1, "earlier line"), output.plain()),
        _ => output.plain(),
    }
}

pub fn foreign_duplicate(twin: &Job, urls: &[String], whose: &str) -> String {
    let listening = if urls.is_empty() { String::new() } else { format!(", listening on {}", urls.join(" ")) };
    format!(
        "Nothing was started: this command is already running here as job {} ({whose}){listening}. Use that one, or stop it by its id first.",
        twin.id()
    )
}

/// `asker` is `None` for the command line.
pub fn duplicate(twin: &Job, in_session: bool, asker: Option<(Caller, &Vocabulary)>) -> String {
    let Some((_, tools)) = asker.filter(|&(caller, _)| caller != Caller::Person) else {
        let program = if asker.is_some() { "/bg" } else { "bg-handoff" };
        return format!("That is already running here as {0}. {program} restart {0} starts it afresh.", twin.id());
    };
    let restart = match (&tools.restart, &tools.stop) {
        (Some(restart), _) => format!("To start it afresh, use {restart}."),
        (None, Some(stop)) => format!("To start it afresh, first stop it with {stop}."),
        (None, None) => format!("To start it afresh, ask the user to /kill {}.", twin.id()),
    };
    let (id, age) = (twin.id(), duration(twin.runtime_ms()));
    let foreign = if in_session { "" } else { " Another session started it, so its notice will not come here." };
    format!(
        "Nothing was started: this command is already running here as job {id}, for {age}.{foreign} That run predates any edit made since. {restart}"
    )
}

/// `None` for the usual case, whose result is exactly Pi's.
pub fn foreground_note(finished: &Finished, leftovers: Option<&Job>, tools: &Vocabulary) -> Option<String> {
    let running = &finished.remains.running;
    let left = format!("It left {} running: {}.", count_of(running.count.max(1), "process"), named(running));
    let mut facts = Vec::new();
    if let Some(job) = leftovers {
        let spec = &job.record.spec;
        let fate = if spec.detached { format!("; it is detached and outlives {}", spec.host()) } else { String::new() };
        facts.push(format!("{left} That is now job {}{fate}. Log: {}", job.id(), job.folder.log_path().display()));
        facts.extend(match job.record.spec.detached {
            true => Some(stopping_later(job.id(), tools)),
            false => tools.stop.as_ref().map(|stop| format!("Stop it with {stop}.")),
        });
    } else if finished.cause.exit_code().is_none() {
        facts.extend(unstopped(&finished.remains));
    } else if running.count > 0 {
        facts.push(left);
    }
    facts.extend(finished.handoff_error.iter().map(|error| format!("It could not become a background job: {error}.")));
    (!facts.is_empty()).then(|| format!("[{}]", facts.join("\n")))
}

/// For a command that was asked for as a job, and could not become one once it ran.
pub fn killed_at_start(finished: &Finished) -> String {
    let problem = finished.handoff_error.as_deref().unwrap_or_default();
    let killed = format!("The command was killed just after its start, and may have done part of its work: {problem}.");
    with_unstopped(killed, &finished.remains)
}

pub fn unwatched_leftovers(urls: &[String]) -> String {
    match urls {
        [] => "[What it left can't be waited for. For that, start the command without &.]".into(),
        _ => format!("[What it left is listening on {}]", urls.join(" ")),
    }
}

pub fn lost_in_foreground(remains: &Remains) -> String {
    let lost = "The command was lost: its keeper process died, so it was killed. It may have done part of its work.";
    with_unstopped(lost.into(), remains)
}

pub fn not_restarted(problem: &str) -> String {
    format!("Nothing was stopped or started: {problem}.")
}

pub fn waits_for_itself(id: JobId, before: &Job) -> String {
    not_restarted(&format!("{id} would wait for {}, which waits for it", id_and_name(before)))
}

pub fn could_never_start(id: JobId, before: &Job) -> String {
    let problem = not_restarted(&format!("{id} runs after {}, which has not succeeded", id_and_name(before)));
    format!("{problem} Restart that first, or start the command as a new job.")
}

pub fn no_sockets(error: &std::io::Error) -> String {
    format!("bg-handoff can make no socket here ({error}), so commands stay in the foreground and no job can start.")
}

pub fn no_terminal(id: JobId, tools: &Vocabulary) -> String {
    let remedy = tools.run.as_ref().map(|run| format!(" Start the command with {run} and tty: true."));
    format!("{id} has no terminal, and its input is closed.{}", remedy.unwrap_or_default())
}

/// `None` if there is nothing to say.
pub fn guidance(settings: &Settings, tools: &Vocabulary) -> Option<String> {
    let (window, shell) = (duration(settings.window_ms()), tools.shell.as_deref().unwrap_or("bash"));
    let rule = match settings.mode {
        _ if !settings.guidance => return None,
        Mode::Off => format!("Start long commands as background jobs with {}.", tools.run.as_ref()?),
        _ if settings.window_ms() == 0 => format!("Every {shell} command runs as a background job."),
        Mode::Auto => format!("In {shell}, servers, builds, tests and anything past {window} become jobs."),
        Mode::Patterns => format!("Servers, builds and tests in {shell} go on as background jobs."),
        Mode::Window => format!("A {shell} command past {window} goes on as a background job."),
    };
    let ending = match (settings.policy, &tools.watch) {
        (Policy::Wake, _) => "A notice wakes you when one ends.".into(),
        (Policy::Notify, None) => "A notice joins your context when one ends.".into(),
        (Policy::Notify, Some(watch)) => format!("A notice joins your context when one ends; {watch} wakes you."),
        (Policy::Silent, None) => "No notice tells when one ends.".into(),
        (Policy::Silent, Some(watch)) => format!("Only {watch} tells you when one ends."),
    };
    let order = (tools.restart.is_some() && tools.stop.is_some()).then_some(format!(
        " In a message, {shell} calls run side by side but wait for earlier edits, reloads and bg_ calls: one can edit, bg_run a server, check it and bg_kill it."
    ));
    Some(format!("[bg-handoff] {rule} {ending} Never add &, sleep or poll.{}", order.unwrap_or_default()))
}
