//! Fetching the answer of a job that gives one.

use anyhow::{Result, ensure};

use crate::engine::jobs::{Asker, Jobs};
use crate::engine::messages::answer::{Found, INLINE_BYTES};
use crate::engine::messages::{endings, wording};
use crate::engine::protocol::redacted::{answer_path, text};
use crate::engine::protocol::results::Answer;
use crate::engine::protocol::{Call, Receipt, Reply, Telling};

pub fn answer(jobs: &Jobs, asked: &str, as_path: bool, call: &Call) -> Result<Reply> {
    let job = jobs.lookup(asked, Asker::READER)?.job;
    ensure!(job.record.spec.answer.is_some(), wording::gives_no_answer(&job, call));
    let (state, found) = (wording::named_state(&job, call), Found::of(&job, call));
    let is_inline = found.as_ref().is_some_and(|found| !as_path && found.bytes <= INLINE_BYTES);
    let answer = is_inline.then(|| call.answer_of(&job)).transpose()?;
    let telling = match &found {
        Some(Found { cost, bytes, .. }) => {
            let body = answer.as_ref().map(|answer| text!("{}\n{}", wording::ANSWER_FOLLOWS, answer));
            let body = body.unwrap_or_else(|| wording::answer_elsewhere(&job, *bytes, None));
            Telling::new(text!("[{}]\n{}\n{}", state, cost, body), [Receipt::for_lines(&job, []).with_ending()])
        }
        None => {
            let log = call.log_of(&job).ok().filter(|_| job.ending.is_some() && !endings::is_news(&job, call));
            let why = log.map(|log| log.tail(1, 2, 1000).numbered());
            endings::complete(
                Telling::from(wording::no_answer(&job, call)).then(why),
                &job,
                call,
                endings::DIGEST_BYTES,
            )
        }
    };
    let data = Answer { job_id: job.id(), status: job.status(), answer, answer_path: found.map(|_| answer_path(&job)) };
    Ok(Reply::new(telling, data, state).news_if(job.ending.is_some()))
}
