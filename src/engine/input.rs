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
use super::telling::{Receipt, Telling};
use super::{Engine, wording};
use crate::control::wire::{Order, Report, TerminalState};
use crate::control::{Link, Received};
use crate::output;
use crate::store::Job;

const REPLY_LIMIT: Duration = Duration::from_secs(30);
/// Where no prompt is to be expected, a reply is over after this much quiet.
const REPLY_QUIET_MS: u64 = 600;
/// Keys that come in one read may be taken for one, as Escape and a letter are.
const KEY_PAUSE: Duration = Duration::from_millis(50);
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
    terminal_of(job).and_then(|terminal| Some(wording::screen(&terminal.screen?, terminal.cursor_row)))
}

impl Engine {
    pub(super) fn input(&self, Input { job, text, keys, by_script }: &Input, call: &Call) -> Result<Reply> {
        let entry = self.table.resolve(job)?;
        let (id, job) = (entry.job.id(), entry.job);
        ensure!(job.ending.is_none(), "{id} has ended, so nothing was typed.");
        ensure!(job.record.spec.tty, wording::no_terminal(id, call.tools()));
        let keeper = entry.keeper.with_context(|| wording::unreachable(&job))?;
        let strokes = strokes(text, keys, &terminal_of(&job).unwrap_or_default())?;
        let is_half_a_line = !strokes.last().is_some_and(|last| last.contains(['\r', '\x03', '\x04']));
        let before = job.log()?.end();
        for (index, stroke) in strokes.into_iter().enumerate().take_while(|_| !call.is_cancelled()) {
            std::thread::sleep(if index > 0 { KEY_PAUSE } else { Duration::ZERO });
            keeper.send(&Order::Type(stroke));
        }

        let mut vigil = Vigil::new(&job, before.line());
        let (deadline, mut asks) = (Instant::now() + REPLY_LIMIT, false);
        while let Some(job) = self.next_look(id, deadline, call) {
            asks = vigil.sees_prompt(&job);
            let is_settled = !vigil.probe.is_busy() && vigil.quiet_ms() >= REPLY_QUIET_MS;
            if asks
                || (is_settled
                    && (is_half_a_line
                        || screen_of(&job).is_some()
                        || job.record.spec.endless
                        || vigil.probe.look().is_some()))
            {
                break;
            }
        }
        let job = self.table.get(id)?.job;
        let log = job.log()?;
        let from = if *by_script { before } else { call.shown(&job).shown_to };
        let excerpt = output::tail(&log, log.first_line_after(from), 100, 8 << 10);
        let receipt = Receipt::for_lines(&job, excerpt.span()).up_to(&job, &log);
        let summary =
            wording::named_state(&job) + if asks && job.ending.is_none() { ", waiting for input" } else { "" };
        let output = screen_of(&job).unwrap_or_else(|| excerpt.numbered());
        let text = format!("[{summary}]\n{}", if output.is_empty() { "It printed nothing in reply." } else { &output });
        let data = Output { job_id: id, status: job.status(), lines: log.lines(), output, matches: None };
        Ok(Reply::new(endings::complete(Telling::new(text, [receipt]), &job, call, DIGEST_BYTES), json!(data), summary)
            .news_if(asks || job.ending.is_some()))
    }
}
