//! What the model and the person are told of jobs, with the receipts for it. Nothing here changes a job.

pub mod answer;
pub mod budget;
pub mod endings;
pub mod incidents;
pub mod matches;
pub mod tail;
pub mod wording;

use crate::control;
use crate::job::Status;
use crate::log::Log;
use crate::output::{self, Excerpt};
use crate::store::Job;

/// As a handoff shows them.
pub fn last_lines(log: &Log) -> Excerpt {
    output::tail(log, 1, 40, 8 << 10)
}

/// Why it failed, or else its latest line.
pub fn gist_of(job: &Job) -> Option<String> {
    output::gist(&job.log().ok()?, job.status() == Status::Failed)
}

/// Where a full-screen program runs, its screen takes the place of the lines that it has drawn.
pub fn split_at_screen(job: &Job, log: &Log, mut excerpt: Excerpt) -> (Excerpt, Option<String>) {
    let screen = control::terminal_of(job).and_then(|it| Some(wording::screen(&it.screen?, it.coloured.cursor.0)));
    if screen.is_some() {
        let drawn_from = excerpt.span().and_then(|(first, _)| output::full_screen_from(log, first));
        excerpt.0.retain(|row| Some(row.last_line()) < drawn_from);
    }
    (excerpt, screen)
}

/// The parts that have any text, each on its own line.
pub fn stacked(lines: String, screen: Option<String>) -> String {
    super::protocol::Telling::from(lines).then(screen).text().to_owned()
}
