//! What the model and the person are told of jobs, with the receipts for it. Nothing here changes a job.

pub mod answer;
pub mod budget;
pub mod crash;
pub mod endings;
pub mod incidents;
pub mod labels;
pub mod long_run;
pub mod matches;
pub mod reaction;
pub mod tail;
pub mod wording;

use super::protocol::{Call, Telling};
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
pub fn gist_of(job: &Job, call: &Call) -> Option<String> {
    output::gist(&call.log_of(job).ok()?, job.status() == Status::Failed)
}

/// Where a full-screen program runs, its screen takes the place of the lines that it has drawn.
pub fn split_at_screen(job: &Job, log: &Log, mut excerpt: Excerpt, call: &Call) -> (Excerpt, Option<String>) {
    let screen = control::terminal_of(job)
        .and_then(|it| Some(wording::screen(&call.lines_of(job, it.screen?), it.coloured.cursor.0)));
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

#[cfg(test)]
mod tests {
    #[test]
    fn no_request_opens_a_log_but_through_its_call() {
        let mut folders: Vec<_> =
            ["launch", "messages", "protocol", "requests", "server"].map(|it| format!("src/engine/{it}").into()).into();
        let mut openers = Vec::new();
        while let Some::<std::path::PathBuf>(path) = folders.pop() {
            folders.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
            let source = std::fs::read_to_string(&path).unwrap_or_default();
            let source = source.split("#[cfg(test)]\nmod tests").next().unwrap();
            openers.extend(
                [".log()", "Log::open", "unfiltered_from"].iter().any(|way| source.contains(way)).then_some(path),
            );
        }
        openers.sort();
        assert_eq!(
            openers,
            ["src/engine/protocol/call.rs", "src/engine/server/trial.rs"].map(std::path::PathBuf::from)
        );
    }
}
