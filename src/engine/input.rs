//! Typing into a job's terminal.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::calls::Call;
use super::endings::{self, DIGEST_BYTES};
use super::protocol::Reply;
use super::report::Output;
use super::start::Vigil;
use super::telling::{Receipt, Telling};
use super::{Engine, wording};
use crate::control::wire::Order;
use crate::output;

const REPLY_LIMIT: Duration = Duration::from_secs(30);
/// Where no prompt is to be expected, a reply is over after this much quiet.
const REPLY_QUIET_MS: u64 = 600;
const MAX_INPUT_BYTES: usize = 64 << 10;

impl Engine {
    pub(super) fn input(&self, id: &str, text: &str, by_script: bool, call: &Call) -> Result<Reply> {
        let entry = self.table.resolve(id)?;
        let (id, job) = (entry.job.id(), entry.job);
        ensure!(job.ending.is_none(), "{id} has ended, so nothing was typed.");
        ensure!(job.record.spec.tty, wording::no_terminal(id, call.tools()));
        ensure!(text.len() <= MAX_INPUT_BYTES, "The text has {} bytes; the limit is {MAX_INPUT_BYTES}.", text.len());
        let before = job.log()?.end();
        // The Enter key sends a carriage return, and programs in raw mode expect no other.
        let keys = text.replace("\r\n", "\r").replace('\n', "\r");
        let is_half_a_line = !keys.contains(char::is_control);
        let mut vigil = Vigil::new(&job, before.line());
        entry.keeper.with_context(|| wording::unreachable(&job))?.send(&Order::Type(keys));

        let (deadline, mut asks) = (Instant::now() + REPLY_LIMIT, false);
        while let Some(job) = self.next_look(id, deadline, call) {
            asks = vigil.sees_prompt(&job);
            let is_settled = !vigil.probe.is_busy() && vigil.quiet_ms() >= REPLY_QUIET_MS;
            if asks || (is_settled && (is_half_a_line || job.record.spec.endless || vigil.probe.look().is_some())) {
                break;
            }
        }
        let job = self.table.get(id)?.job;
        let log = job.log()?;
        let from = if by_script { before } else { call.shown(&job).shown_to };
        let excerpt = output::tail(&log, log.first_line_after(from), 100, 8 << 10);
        let receipt = Receipt::for_lines(&job, excerpt.span()).up_to(&job, &log);
        let summary =
            wording::named_state(&job) + if asks && job.ending.is_none() { ", waiting for input" } else { "" };
        let text = format!(
            "[{summary}]\n{}",
            if excerpt.0.is_empty() { "It printed nothing in reply.".into() } else { excerpt.numbered() }
        );
        let data =
            Output { job_id: id, status: job.status(), lines: log.lines(), output: excerpt.numbered(), matches: None };
        Ok(Reply::new(endings::complete(Telling::new(text, [receipt]), &job, call, DIGEST_BYTES), json!(data), summary))
    }
}
