//! Fetching the answer of a job that gives one.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::engine::jobs::{Asker, Jobs};
use crate::engine::messages::answer::{Found, INLINE_BYTES};
use crate::engine::messages::{endings, wording};
use crate::engine::protocol::results::Answer;
use crate::engine::protocol::{Call, Receipt, Reply, Telling};
use crate::output;

pub fn answer(jobs: &Jobs, asked: &str, as_path: bool, call: &Call) -> Result<Reply> {
    let job = jobs.lookup(asked, Asker::READER)?.job;
    ensure!(job.record.spec.answer.is_some(), wording::gives_no_answer(&job, call.tools()));
    let (state, found) = (wording::named_state(&job), Found::of(&job, call));
    let inline = found.as_ref().filter(|found| !as_path && found.bytes <= INLINE_BYTES);
    let answer = inline.map(Found::read).transpose()?;
    let telling = match &found {
        Some(Found { cost, bytes, path, .. }) => {
            let body = answer.as_ref().map(|answer| format!("{}\n{answer}", wording::ANSWER_FOLLOWS));
            let body = body.unwrap_or_else(|| wording::answer_elsewhere(*bytes, path, None));
            Telling::new(format!("[{state}]\n{cost}\n{body}"), [Receipt::for_lines(&job, []).with_ending()])
        }
        None => {
            let log = call.log_of(&job).ok().filter(|_| job.ending.is_some() && !endings::is_news(&job, call));
            let why = log.map(|log| output::tail(&log, 1, 2, 1000).numbered());
            endings::complete(Telling::from(wording::no_answer(&job)).then(why), &job, call, endings::DIGEST_BYTES)
        }
    };
    let answer_path = found.map(|found| found.path.display().to_string());
    let data = Answer { job_id: job.id(), status: job.status(), answer, answer_path };
    Ok(Reply::new(telling, json!(data), state).news_if(job.ending.is_some()))
}
