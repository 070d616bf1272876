//! What joins a request that is made anyway: starts that the model has not heard of, a service's crash, what came of an
//! edit, a server's new errors, and matches of a `watch`.

use crate::engine::jobs::Jobs;
use crate::engine::messages::matches::{MATCH_BYTES, NewMatches};
use crate::engine::messages::{crash::crash, reaction::reaction, wording};
use crate::engine::monitor::Observed;
use crate::engine::protocol::{Aside, AsideRequest, Call, Receipt, Telling};
use crate::job::JobId;
use crate::log::Filtered;
use crate::output::{self, LiveError};

/// With the preamble and its header, an alert stays under 1 KB.
const ERROR_BYTES: usize = 600;
const MAX_ITEMS: usize = 8;

pub fn aside(jobs: &Jobs, request: &AsideRequest, call: &Call) -> Option<Aside> {
    let current = |id: &JobId| jobs.current(*id, None, call).ok().map(|entry| entry.job);
    let withholds = |job: &Observed| super::withholds_output_of(jobs, job, call);
    let mut has_withheld = false;
    let mut parts: Vec<Telling> =
        request.starts.iter().filter_map(current).take(MAX_ITEMS).map(|job| start(&job, call)).collect();
    let mut alerted = Vec::new();
    let mut lines = Vec::new();
    let mut reacted = Vec::new();
    for job in request.reactions.iter().filter_map(current) {
        let told = crash(&job, withholds(&job), call).or_else(|| reaction(&job, withholds(&job), call));
        if let Some((told, line)) = told.filter(|_| reacted.len() < MAX_ITEMS) {
            has_withheld |= withholds(&job);
            reacted.push(job.id());
            parts.push(told);
            lines.push(line);
        }
    }
    let errors = request.errors.iter().filter(|id| !reacted.contains(id)).filter_map(current).filter(Observed::serves);
    for ((told, line), job) in
        errors.filter_map(|job| Some((new_error(&job, withholds(&job), call)?, job))).take(MAX_ITEMS)
    {
        has_withheld |= withholds(&job);
        alerted.push(job.id());
        parts.push(told);
        lines.push(line);
    }
    let so_far = Telling::join(parts.iter().cloned(), "");
    let matches = |job: Observed| {
        let shown = so_far.shown_after(call.shown(&job), &job);
        Some((NewMatches::of(&job, &shown, MATCH_BYTES, call)?, job))
    };
    for (found, job) in request.matches.iter().filter_map(current).filter_map(matches).take(MAX_ITEMS) {
        has_withheld |= withholds(&job);
        parts.push(found.told(withholds(&job)));
        lines.push(found.for_person);
    }
    let pointer = if has_withheld { wording::withheld(call) } else { None };
    let has_lines =
        parts.iter().flat_map(Telling::receipts).any(|receipt| receipt.shown != receipt.shown.without_lines());
    let preamble = if has_lines { wording::preamble(call) } else { wording::PLAIN_PREAMBLE };
    let preamble = Telling::from(parts.first().map(|_| preamble)?);
    Some(Aside { telling: preamble.then(Telling::join(parts, "\n")).then(pointer), lines, alerted })
}

/// The first that has not been told, and a line for the person. The others count as told with it.
fn new_error(job: &Observed, withholds: bool, call: &Call) -> Option<(Telling, String)> {
    if call.gets_only_result(job) {
        return None;
    }
    let shown = call.shown(job);
    let is_new = |error: &&LiveError| !shown.has_shown(error.line) && !call.has_told(job, &error.name());
    let new: Vec<&LiveError> = job.monitor.errors.open.iter().filter(is_new).collect();
    let log = new.first().and_then(|_| call.log_of(job).ok())?;
    let new: Vec<&LiveError> = new.into_iter().filter(|error| log.filtered(error.line) != Filtered::Hidden).collect();
    let first = new.first()?;
    let brief = log.failure_at(first.line, ERROR_BYTES, |line| shown.has_whole(&log, line));
    let is_left_out = |error: &&&LiveError| !brief.spans.iter().any(|&(from, to)| (from..=to).contains(&error.line));
    let header = wording::new_error(job, first, new[1..].iter().filter(is_left_out).count(), call);
    let text = output::range(&log, first.line, 1, 200).plain();
    let for_person = format!("{} printed an error: {}", wording::plain_name(job), text);
    let receipt = Receipt {
        incidents: new.iter().map(|it| it.name()).collect(),
        ..Receipt::for_whole_lines(job, &log, brief.spans)
    };
    let lines = Telling::new(brief.text, [receipt]);
    Some((Telling::from(header).then(if withholds { lines.withheld() } else { lines }), for_person))
}

fn start(job: &Observed, call: &Call) -> Telling {
    let receipt = Receipt::for_lines(job, []).with_incident(Some("start".into()));
    Telling::new(wording::unheard_start(job, call), [receipt])
}
