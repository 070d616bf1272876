//! Typing into a job's terminal.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::calls::Call;
use super::endings::{self, DIGEST_BYTES};
use super::keys::strokes;
use super::protocol::{Input, Reply};
use super::report::Output;
use super::start::Vigil;
use super::table::Entry;
use super::telling::{Receipt, Telling};
use super::{Engine, wording};
use crate::control::wire::{Order, Report, TerminalState};
use crate::control::{Link, Received, Remote};
use crate::log::Log;
use crate::output::{self, Excerpt};
use crate::store::Job;

const REPLY_LIMIT: Duration = Duration::from_secs(30);
/// Where no prompt is to be expected, a reply is over after this much quiet.
const REPLY_QUIET_MS: u64 = 600;
/// Keys that come in one read may be taken for one, as Escape and a letter are.
const KEY_PAUSE: Duration = Duration::from_millis(50);
/// A screen that is redrawn all the time is read after this.
const SCREEN_LIMIT: Duration = Duration::from_secs(1);
const DESCRIPTION_LIMIT: Duration = Duration::from_secs(1);

/// `None` for a job with no terminal, or whose keeper is gone or too old to say.
pub fn terminal_of(job: &Job) -> Option<TerminalState> {
    let mut link = (job.record.spec.tty && job.ending.is_none()).then(|| Link::connect(job))?.ok()?;
    link.remote().send(&Order::DescribeTerminal);
    let deadline = Instant::now() + DESCRIPTION_LIMIT;
    loop {
        match link.receive_by(Some(deadline)) {
            Received::Report(Report::Terminal(state)) => return Some(state),
            Received::Report(_) => {}
            Received::Nothing | Received::Closed => return None,
        }
    }
}

/// What a full-screen program shows, if one runs.
pub fn screen_of(job: &Job) -> Option<String> {
    terminal_of(job).and_then(|terminal| Some(wording::screen(&terminal.screen?, terminal.coloured.cursor.0)))
}

/// Where a full-screen program runs, its screen takes the place of the lines that it has drawn.
pub fn split_at_screen(job: &Job, log: &Log, mut excerpt: Excerpt) -> (Excerpt, Option<String>) {
    let screen = screen_of(job);
    if screen.is_some() {
        let drawn_from = excerpt.span().and_then(|(first, _)| output::full_screen_from(log, first));
        excerpt.0.retain(|row| Some(row.last_line()) < drawn_from);
    }
    (excerpt, screen)
}

/// The parts that have any text, each on its own line.
pub fn stacked(lines: String, screen: Option<String>) -> String {
    Telling::from(lines).then(screen).text().to_owned()
}

/// Returns whether the last of it ends a line.
pub fn type_into(
    job: &Job,
    keeper: Option<Remote>,
    text: &str,
    keys: &str,
    is_cancelled: impl Fn() -> bool,
) -> Result<bool> {
    ensure!(job.ending.is_none(), "{} has ended, so nothing was typed.", job.id());
    ensure!(job.record.spec.tty, "{} has no terminal, so nothing was typed. Start it with --tty.", job.id());
    ensure!(!job.record.queued, "{} is queued, so nothing was typed.", job.id());
    let keeper = keeper.with_context(|| wording::unreachable(job))?;
    let strokes = strokes(text, keys, &terminal_of(job).unwrap_or_default())?;
    let ends_line = strokes.last().is_some_and(|last| last.contains(['\r', '\x03', '\x04']));
    for (index, stroke) in strokes.into_iter().enumerate().take_while(|_| !is_cancelled()) {
        std::thread::sleep(if index > 0 { KEY_PAUSE } else { Duration::ZERO });
        keeper.send(&Order::Type(stroke));
    }
    Ok(ends_line)
}

impl Engine {
    pub(super) fn input(&self, Input { job, text, keys, by_script }: &Input, call: &Call) -> Result<Reply> {
        let Entry { job, keeper, .. } = self.table.named_for_change(self.resolve(job)?, job)?;
        let (id, before) = (job.id(), job.log()?.end());
        ensure!(job.record.spec.tty || job.ending.is_some(), wording::no_terminal(id, call.tools()));
        let is_half_a_line = !type_into(&job, keeper, text, keys, || call.is_cancelled())?;

        let mut vigil = Vigil::new(&job, before.line());
        let (typed_at, mut asks) = (Instant::now(), false);
        while let Some(job) = self.next_look(id, typed_at + REPLY_LIMIT, call) {
            asks = vigil.sees_prompt(&job);
            let is_settled = !vigil.probe.is_busy() && vigil.quiet_ms() >= REPLY_QUIET_MS;
            let has_drawn = || (is_settled || typed_at.elapsed() >= SCREEN_LIMIT) && screen_of(&job).is_some();
            let expects_no_prompt = is_half_a_line || job.record.spec.endless;
            if asks || (is_settled && (expects_no_prompt || vigil.probe.look().is_some())) || has_drawn() {
                break;
            }
        }
        let job = self.table.get(id)?.job;
        let log = job.log()?;
        let from = if *by_script { before } else { call.shown(&job).shown_to };
        let first_new = log.first_line_after(from);
        let (excerpt, screen) = split_at_screen(&job, &log, output::tail(&log, first_new, 100, 8 << 10));
        let skipped = wording::skipped(&excerpt, first_new, &log);
        let receipt = Receipt::for_lines(&job, excerpt.span()).up_to(&job, &log);
        let summary =
            wording::named_state(&job) + if asks && job.ending.is_none() { ", waiting for input" } else { "" };
        let output = stacked(excerpt.numbered(), screen);
        let text = format!("[{summary}]\n{}", if output.is_empty() { "It printed nothing in reply." } else { &output });
        let data = Output { job_id: id, status: job.status(), lines: log.lines(), output, matches: None };
        Ok(Reply::new(
            endings::complete(Telling::new(text, [receipt]).then(skipped), &job, call, DIGEST_BYTES),
            json!(data),
            summary,
        )
        .news_if(asks || job.ending.is_some()))
    }
}
