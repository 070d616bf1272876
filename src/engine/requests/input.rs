//! Typing into a job's terminal.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;

use super::keys::strokes;
use super::statement::lines_before;
use super::unknowable;
use crate::control::terminal_of;
use crate::control::typed::{ERASE, TypedLine, texts_in, whole_lines};
use crate::control::wire::{Order, TerminalState};
use crate::engine::jobs::{Asker, Entry, Jobs};
use crate::engine::launch::bounds;
use crate::engine::messages::endings::{self, DIGEST_BYTES};
use crate::engine::messages::{split_at_screen, wording};
use crate::engine::monitor::State;
use crate::engine::protocol::hooks::Typing;
use crate::engine::protocol::redacted::typed::{History, Typed};
use crate::engine::protocol::redacted::{prompt, text};
use crate::engine::protocol::results::Output;
use crate::engine::protocol::{Call, CompletedLines, Input, Receipt, Redacted, Reply, Telling};
use crate::log::Filtered;
use crate::store::Job;
use crate::sys::directory_of_reader;

const UNKNOWN_LINE: &str = "A permission gate must see each line, and after Tab, an arrow or the like it can't be known. Send Ctrl+C, or Escape in an editor, and type the whole line as text.";
const NOT_FOR_THIS_JOB: &str = "Another extension does not allow that line for this program.";
const REPLY_LIMIT: Duration = Duration::from_secs(30);
/// Where no prompt is to be expected, a reply is over after this much quiet.
const REPLY_QUIET_MS: u64 = 600;
/// Keys that come in one read may be taken for one, as Escape and a letter are.
const KEY_PAUSE: Duration = Duration::from_millis(50);
/// A screen that is redrawn all the time is read after this.
const SCREEN_LIMIT: Duration = Duration::from_secs(1);

pub fn type_for_person(entry: &Entry, text: &str, keys: &str, call: &Call) -> Result<()> {
    type_into(entry, text, keys, call).map(drop)
}

/// Ctrl+C alone runs nothing.
fn is_only_interrupt(text: &str, keys: &str) -> bool {
    (text.is_empty() && keys.eq_ignore_ascii_case("ctrl+c")) || (text == "\x03" && keys.is_empty())
}

/// Returns whether the last key has ended a line.
fn type_into(Entry { job, keeper, .. }: &Entry, text: &str, keys: &str, call: &Call) -> Result<bool> {
    // Two calls of a script could each type a half of a line.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    ensure!(job.ending.is_none(), "{} has ended, so nothing was typed.", job.id());
    ensure!(job.record.spec.tty, "{} has no terminal, so nothing was typed. Start it with --tty.", job.id());
    ensure!(!job.record.queued, "{} is queued, so nothing was typed.", job.id());
    let is_gated = call.hooks().gates && !is_only_interrupt(text, keys);
    let _turn = is_gated.then(|| ONE_AT_A_TIME.lock());
    let (keeper, terminal) = keeper.as_ref().zip(terminal_of(job)).with_context(|| wording::unreachable(job))?;
    ensure!(!terminal.is_being_stopped, "{} is being stopped, so nothing was typed.", job.id());
    let mut strokes = strokes(text, keys, &terminal)?;
    let is_guarded = is_gated || call.may_have_redactors();
    let refusal = if is_guarded { pass_hooks(job, &terminal, &strokes, is_gated, call)? } else { None };
    if refusal.is_some() {
        strokes.retain(|stroke| stroke == "\x03");
        strokes.splice(..0, erasure(&terminal).iter().map(|key| key.to_string()));
    }
    let ends_line = strokes.last().is_some_and(|last| last.contains(['\r', '\x03', '\x04']));
    for (index, stroke) in strokes.into_iter().enumerate().take_while(|_| !call.is_cancelled()) {
        std::thread::sleep(if index > 0 { KEY_PAUSE } else { Duration::ZERO });
        keeper.send(&Order::Type(stroke));
    }
    // Its answer shows that the keeper has taken the keys.
    terminal_of(job);
    refusal.map_or(Ok(ends_line), |reason| Err(anyhow!("Nothing was typed, and the line did not run. {reason}")))
}

/// Puts these strokes to the gates, and returns their reason if they refuse. Otherwise it stores the lines for later
/// questions. It fails for strokes whose effect no hook could be shown.
fn pass_hooks(
    job: &Job,
    terminal: &TerminalState,
    strokes: &[String],
    is_gated: bool,
    call: &Call,
) -> Result<Option<String>> {
    let keys = strokes.concat();
    if is_gated {
        unknowable::refuse_keys_past_exit(&keys, terminal)?;
        unknowable::refuse_keys_past_answer(&keys, terminal, job)?;
    }
    if call.hooks().are_out_of_reach {
        unknowable::refuse_scrolling_sideways(&keys, terminal)?;
    }
    let lines = completed_lines(strokes, terminal);
    // Finding it reads the whole table of processes, and only a line needs it.
    let directory = if lines.is_empty() { None } else { terminal.foreground.and_then(directory_of_reader) };
    let typing = Typing {
        job: job.id(),
        job_command: job.record.spec.command.clone(),
        is_for_program: is_for_program(job, terminal),
        directory,
    };
    if !typing.is_for_program {
        unknowable::refuse_history(&lines)?;
    }
    if is_gated && let Some(reason) = refusal(&lines, &typing, call) {
        return Ok(Some(reason));
    }
    let needs_context = is_gated && call.hooks().gates_take_context;
    if !needs_context && !call.may_have_redactors() {
        return Ok(None);
    }
    let Some(typed) = Typed::now(job, terminal, &keys, &lines, typing.directory.as_deref())? else { return Ok(None) };
    if needs_context {
        unknowable::refuse_lines_past_interrupt(&keys, typed.is_at_shell)?;
        if let Some(reason) = refusal_in_context(job, &lines, &typed, &typing, call) {
            return Ok(Some(reason));
        }
    }
    typed.store(job)?;
    Ok(None)
}

/// The keys that take back what has been typed of a line.
fn erasure(terminal: &TerminalState) -> &'static [&'static str] {
    // In an editor, or after a key that waits for another, they would do something else.
    if terminal.line.text.is_empty() || terminal.line.is_unknown || terminal.screen.is_some() {
        return &[];
    }
    if terminal.is_raw { &ERASE } else { &ERASE[1..] }
}

/// The lines that these strokes complete, with `None` for one that can't be known.
///
/// A full-screen program acts on keys with no Enter, as `v` in a pager starts an editor. So there, all text
/// counts, and is put to the gates as one.
fn completed_lines(strokes: &[String], terminal: &TerminalState) -> Vec<Option<String>> {
    let completed = |mut line: TypedLine| line.feed(&strokes.concat(), &mut terminal.reading.clone());
    let mut lines = completed(terminal.line.clone());
    // A program may have taken what was typed before as single keys, so that the line begins later.
    if let Some(part) = terminal.shown_part.as_deref() {
        let alone = completed(part.clone()).into_iter().next();
        lines.extend(alone.filter(|line| lines.first() != Some(line)));
    }
    if terminal.screen.is_some() {
        let mut texts = texts_in(&strokes.concat());
        texts.retain(|text| {
            !["", "q"].contains(&text.trim()) && !lines.iter().flatten().any(|line| line.contains(text))
        });
        lines.extend(texts.into_iter().map(Some));
        if lines.len() > 1 {
            return vec![all_known(&lines).map(|lines| lines.join("\n"))];
        }
    }
    lines
}

fn all_known(lines: &[Option<String>]) -> Option<Vec<String>> {
    lines.iter().cloned().collect()
}

/// What is typed goes to no shell.
fn is_for_program(job: &Job, terminal: &TerminalState) -> bool {
    terminal.screen.is_some() || prompt::is_asked_by_program(job, terminal)
}

/// Why those lines may not run. The gates see each as a command.
fn refusal(lines: &[Option<String>], typing: &Typing, call: &Call) -> Option<String> {
    let Some(lines) = all_known(lines) else { return Some(UNKNOWN_LINE.into()) };
    lines.iter().find_map(|line| call.blocks(line, typing))
}

/// The same, where the gates see the lines as one, behind their directory and the statement that they continue.
fn refusal_in_context(
    job: &Job,
    lines: &[Option<String>],
    typed: &Typed,
    typing: &Typing,
    call: &Call,
) -> Option<String> {
    let spec = &job.record.spec;
    let lines = all_known(lines)?;
    let (last, others) = lines.split_last()?;
    let directory = typed.directory.as_deref();
    if directory.is_some()
        && let Some(reason) = lines.iter().find_map(|line| call.blocks_behind(directory, "", line, typing))
    {
        return Some(reason);
    }
    let earlier = lines_before(typed, &History::of(job).0, &spec.command);
    let command = whole_lines(others.iter()) + last;
    if earlier.is_empty() && command == *last {
        return None;
    }
    let reason = call.blocks_behind(directory, &earlier, &command, typing)?;
    // The reason may quote what a gate has put into the job's command.
    let may_hold_secret = spec.written.is_some() && earlier.starts_with(&spec.command);
    Some(if may_hold_secret { NOT_FOR_THIS_JOB.into() } else { reason })
}

/// `None` if the job has no terminal to type into. A line that can't be known leaves it with no lines.
pub fn lines_of(jobs: &Jobs, Input { job, text, keys, .. }: &Input) -> Result<Option<CompletedLines>> {
    let job = jobs.lookup(job, Asker::CHANGER)?.job;
    let Some(terminal) = terminal_of(&job) else { return Ok(None) };
    let lines = completed_lines(&strokes(text, keys, &terminal)?, &terminal);
    Ok(Some(CompletedLines {
        lines: all_known(&lines).unwrap_or_default(),
        job_command: job.record.spec.command.clone(),
        directory: terminal.foreground.and_then(directory_of_reader),
    }))
}

/// It asks for bracketed pastes only while it reads, whatever runs in the background.
fn is_line_editor_reading(terminal: &TerminalState) -> bool {
    terminal.reading.takes_pastes && terminal.is_raw && terminal.screen.is_none()
}

/// Whether this input may end the job in a way that no gate sees as a line: by a signal, or by a key such as `q`.
fn may_end_job(terminal: &TerminalState, text: &str, keys: &str) -> bool {
    // Input that can't be typed is refused for that.
    let Ok(sent) = strokes(text, keys, terminal).map(|strokes| strokes.concat()) else { return false };
    let has_signal = sent.contains(['\x03', '\x04', '\x1a', '\x1c']);
    let is_whole_line = is_line_editor_reading(terminal) && sent.ends_with('\r');
    let has_single_keys = terminal.is_raw && !sent.is_empty() && !is_whole_line;
    has_signal || has_single_keys
}

pub fn input(jobs: &Jobs, Input { job, text, keys, by_script, shell }: &Input, call: &Call) -> Result<Reply> {
    let entry = jobs.lookup(job, Asker::CHANGER)?;
    let id = entry.job.id();
    let before = call.log_of(&entry.job)?.end();
    ensure!(entry.job.record.spec.tty || entry.job.ending.is_some(), wording::no_terminal(id, call.tools()));
    if let Some(shell) = shell
        && entry.job.ending.is_none()
        && !is_only_interrupt(text, keys)
    {
        bounds::ensure_may_type(&entry.job.record.spec, jobs.table.viewer.foreign(&entry).is_some(), shell)?;
    }
    let is_anothers = jobs.table.viewer.stop_command(&entry).is_some();
    if is_anothers && terminal_of(&entry.job).is_some_and(|terminal| may_end_job(&terminal, text, keys)) {
        let explain = |refusal| anyhow!("Nothing was typed, since that input could stop the job. {refusal}");
        jobs.ensure_may_stop(&entry, call).map_err(explain)?;
    }
    jobs.note_typing(&entry)?;
    let is_half_a_line = !type_into(&entry, text, keys, call)?;
    let typed_at = Instant::now();
    let has_replied = |Entry { job, .. }: &Entry| {
        let (monitor, waited) = (&job.monitor, typed_at.elapsed());
        let is_quiet = monitor.quiet_ms().min(waited.as_millis() as u64) >= REPLY_QUIET_MS;
        let is_settled = is_quiet && !monitor.is_busy();
        matches!(monitor.state, State::Asking(_))
            || (is_settled && (is_half_a_line || monitor.serves()))
            || (is_quiet && terminal_of(job).is_some_and(|terminal| is_line_editor_reading(&terminal)))
            || ((is_settled || waited >= SCREEN_LIMIT) && monitor.printed.is_full_screen)
    };
    jobs.await_state(id, Some(typed_at + REPLY_LIMIT), call, has_replied)?;
    let job = jobs.current(id, None, call)?.job;
    let asks = matches!(job.monitor.state, State::Asking(_));
    let log = call.log_of(&job)?;
    let from = if *by_script { before } else { call.shown(&job).shown_to };
    let first_new = log.first_line_after(from);
    let (excerpt, screen) = split_at_screen(&job, &log, log.latest(first_new, 100, 8 << 10), call);
    let skipped =
        wording::other_parts(&log, first_new..=log.lines()).or_else(|| wording::skipped(&excerpt, first_new, &log));
    let hidden = if screen.is_some() { None } else { wording::hidden_among(&log, first_new..=log.lines()) };
    let receipt = Receipt::for_lines(&job, excerpt.span()).up_to(&job, &log);
    let summary = text!("{}{}", wording::named_state(&job, call), asks.then_some(", waiting for input"));
    let output = Redacted::join([Some(excerpt.numbered()), screen], "\n");
    let has_own_line = log.part.as_ref().is_none_or(|part| part.contains(&log.lines()));
    let is_withheld = has_own_line && log.end() != before && log.filtered(log.lines()) == Filtered::Hidden;
    let no_reply = if is_withheld { "Another extension withholds its reply." } else { "It printed nothing in reply." };
    let text = text!("[{}]\n{}", summary, output.clone().non_empty().unwrap_or(no_reply.into()));
    let data = Output { job_id: id, status: job.status(), lines: log.lines(), output, matches: None };
    Ok(Reply::new(
        endings::complete(Telling::new(text, [receipt]).then(skipped).then(hidden), &job, call, DIGEST_BYTES),
        data,
        summary,
    )
    .news_if(asks || job.ending.is_some()))
}
