//! Telling what a job has made of the model's edit.

use super::wording;
use crate::engine::monitor::{Observed, Outcome};
use crate::engine::protocol::{Call, Receipt, Telling};
use crate::output::{LiveError, Verdict};

const ERRORS_BYTES: usize = 2000;

/// With a line for the person. `None` if there is nothing that the model lacks.
pub fn reaction(job: &Observed, withholds: bool, call: &Call) -> Option<(Telling, String)> {
    let (monitor, shown) = (&job.monitor, call.shown(job));
    let name = monitor.outcome_name().filter(|name| !call.has_told(job, name))?;
    let (errors, before) = (&monitor.errors, &monitor.reaction.as_ref()?.first);
    let edit_line = before.end.line();
    let knows_errors = before.error_line.is_some_and(|line| shown.has_shown(line))
        || errors.open.iter().all(|error| call.has_told(job, &error.name()));
    let outcome =
        monitor.outcome().map(|it| if it == Outcome::SameErrors && !knows_errors { Outcome::NewErrors } else { it })?;
    let last_word = errors.open.back().map_or(errors.ended_at, |error| error.line);
    if outcome != Outcome::Rebuilding && last_word >= edit_line && shown.has_shown(last_word) {
        return None;
    }
    let header = wording::reaction(job, outcome, call);
    let (mut lines, mut for_person) = (Telling::default(), header.to_string());
    if outcome == Outcome::NewErrors {
        let (log, first) = (call.log_of(job).ok()?, edit_line.max(errors.began_at));
        let digest = log.digest(first, Verdict::Failed, ERRORS_BYTES, |line| shown.has_whole(&log, line));
        // The session stores this line too.
        let error = log.range(errors.open.front()?.line, 1, 200).plain();
        if !call.gets_only_result(job) {
            for_person = format!("{} printed an error: {error}", wording::plain_name(job));
        }
        lines = Telling::new(digest.text, [Receipt::for_whole_lines(job, &log, digest.spans)]);
    }
    let incidents = errors.open.iter().map(LiveError::name).chain([name]).collect();
    let told = Telling::new(header, [Receipt { incidents, ..Receipt::for_lines(job, []) }]);
    Some((told.then(if withholds { lines.withheld() } else { lines }), for_person))
}
