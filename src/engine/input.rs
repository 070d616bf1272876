//! Typing into a job's terminal.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::calls::Call;
use super::endings::{self, DIGEST_BYTES};
use super::protocol::Reply;
use super::report::Output;
use super::telling::{Receipt, Telling};
use super::watch::SEARCH_PAUSE;
use super::{Engine, wording};
use crate::control::wire::{Order, Report};
use crate::control::{Link, Received};
use crate::output;

/// A reply to typed text is over after this much quiet. It gets longer to begin, and has a limit.
const REPLY_QUIET: Duration = Duration::from_millis(400);
const REPLY_BEGINS_WITHIN: Duration = Duration::from_secs(2);
const REPLY_LIMIT: Duration = Duration::from_secs(5);
const MAX_INPUT_BYTES: usize = 64 << 10;

impl Engine {
    pub(super) fn input(&self, id: &str, text: &str, call: &Call) -> Result<Reply> {
        let job = self.table.resolve(id)?.job;
        let id = job.id();
        ensure!(job.ending.is_none(), "{id} has ended, so nothing was typed.");
        ensure!(job.record.spec.tty, wording::no_terminal(id, call.tools()));
        ensure!(text.len() <= MAX_INPUT_BYTES, "The text has {} bytes; the limit is {MAX_INPUT_BYTES}.", text.len());
        let before = job.log()?.end();
        let mut link = Link::connect(&job).with_context(|| wording::unreachable(&job))?;
        call.relay_to(link.remote());
        // The Enter key sends a carriage return, and programs in raw mode expect no other.
        link.remote().send(&Order::Type(text.replace("\r\n", "\r").replace('\n', "\r")));

        let (began, mut seen) = (Instant::now(), before.offset);
        let mut quiet_at = began + REPLY_BEGINS_WITHIN;
        loop {
            link.remote().send(&Order::AwaitOutput(seen));
            match link.receive_by(Some(quiet_at.min(began + REPLY_LIMIT))) {
                Received::Report(Report::Grew) if began.elapsed() < REPLY_LIMIT => {
                    std::thread::sleep(SEARCH_PAUSE);
                    (seen, quiet_at) = (job.log()?.end().offset, Instant::now() + REPLY_QUIET);
                }
                Received::Report(Report::Ended(ending)) => {
                    break self.table.update(id, |entry| entry.job.ending = Some(ending));
                }
                _ => break,
            }
        }
        let job = self.table.get(id)?.job;
        let log = job.log()?;
        let excerpt = output::tail(&log, log.first_line_after(before), 100, 8 << 10);
        let receipt = Receipt::for_lines(&job, excerpt.span()).up_to(log.end());
        let summary = wording::state(&job);
        let text = format!(
            "[{summary}]\n{}",
            if excerpt.0.is_empty() { "It printed nothing in reply.".into() } else { excerpt.numbered() }
        );
        let data =
            Output { job_id: id, status: job.status(), lines: log.lines(), output: excerpt.numbered(), matches: None };
        Ok(Reply::new(endings::complete(Telling::new(text, [receipt]), &job, call, DIGEST_BYTES), json!(data), summary))
    }
}
