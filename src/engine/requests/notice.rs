//! The message that tells of endings, of incidents and of waits that are over.

use std::io::{BufWriter, Write};

use anyhow::Result;

use super::watch::wait_output;
use super::withholds_output_of;
use crate::config::NoticeBody;
use crate::engine::jobs::{Entry, Jobs};
use crate::engine::launch::port_holder;
use crate::engine::messages::answer::delivered_bytes;
use crate::engine::messages::budget::{self, Item};
use crate::engine::messages::matches::{MATCH_BYTES, NewMatches};
use crate::engine::messages::{endings, gist_of, incidents, last_lines, where_logs_are, wording};
use crate::engine::monitor::{Observed, State};
use crate::engine::protocol::{
    Call, FinishedWait, Met, Notice, NoticeRequest, Receipt, Redacted, Telling, ToldIncident,
};
use crate::job::{JobId, Status};
use crate::output;
use crate::store::Job;
use crate::sys::files;
use crate::trace::OrTrace;

const NOTICE_BYTES: usize = 16_000;
/// What answers may add to that.
const ANSWERS_BYTES: usize = 64 << 10;

pub fn notice(jobs: &Jobs, request: &NoticeRequest, call: &Call) -> Notice {
    let settings = &jobs.config().settings;
    let body = settings.profile.notice_body();
    // One rule for all its jobs keeps its closing line true.
    let waited_for = request.waits.iter().filter_map(|wait| wait.job.as_ref());
    let told = request.endings.iter().chain(&request.incidents).chain(&request.matches).chain(waited_for);
    let withholds =
        told.filter_map(|&id| jobs.table.get(id).ok()).any(|entry| withholds_output_of(jobs, &entry.job, call));
    let current = |id: &JobId| jobs.current(*id, None, call).ok().map(|entry| entry.job);
    let ended: Vec<Observed> = request.endings.iter().filter_map(current).collect();
    if let NoticeBody::Tail { cleaned_copy: true, .. } = body {
        // Without the copy, the notice names the raw log.
        ended.iter().for_each(|job| _ = write_cleaned_copy(job, call).or_trace("writing a cleaned copy"));
    }
    let mut shown = request.incidents.clone();
    let troubled = request.incidents.iter().filter_map(|&id| jobs.table.get(id).ok());
    let (troubles, told_incidents): (Vec<_>, Vec<_>) =
        troubled.filter_map(|entry| incident_item(jobs, &entry, &mut shown, call)).unzip();
    let new_matches = |job: Observed| NewMatches::of(&job, &call.shown(&job), MATCH_BYTES, call);
    let matches: Vec<NewMatches> = request.matches.iter().filter_map(current).filter_map(new_matches).collect();

    let mut items: Vec<Item> = request.waits.iter().map(|wait| wait_item(jobs, wait, call)).chain(troubles).collect();
    if withholds {
        items.iter_mut().for_each(|item| item.output = Box::new(|_| Telling::default()));
    }
    items.extend(matches.iter().map(|found| Item {
        header: found.told(withholds),
        brief: found.told(withholds),
        needs_little: true,
        output: Box::new(|_| Telling::default()),
    }));
    items.extend(ended.iter().map(|job| ending_item(jobs, job, ended.len(), withholds, call)));
    let pointer = if withholds { wording::withheld(call) } else { None };
    let logs = where_logs_are(&jobs.store, ended.iter().map(|job| &**job), call);
    let frame = [
        wording::preamble(call),
        logs.as_deref().unwrap_or_default(),
        wording::WHOLE_ANSWER,
        pointer.as_deref().unwrap_or_default(),
    ];
    let room = NOTICE_BYTES + ended.iter().map(|job| delivered_bytes(job, call)).sum::<usize>().min(ANSWERS_BYTES);
    let fitted = budget::fit(&items, room.saturating_sub(frame.iter().map(|part| part.len() + 2).sum()));

    let mut left = fitted.parts.len();
    let [waits_told, incidents_told, matches_told, endings_told] =
        [request.waits.len(), told_incidents.len(), matches.len(), ended.len()].map(|count| {
            let told = count.min(left);
            left -= told;
            told
        });
    let closing = [
        if fitted.is_brief && !ended.is_empty() { logs } else { None },
        pointer,
        jobs.is_unattended().then(|| wording::WHOLE_ANSWER.into()),
    ];
    let parts = fitted.parts.into_iter().chain(closing.map(Telling::from));
    let first_untold = ended.get(endings_told).map(|job| job.id());
    let cause_of =
        |&id: &JobId| gist_of(ended.iter().find(|job| job.id() == id && job.status() == Status::Failed)?, call);
    let summary = |(item, wait): (&Item, _)| wait_summary(jobs, item.header.text(), wait, call);
    Notice {
        telling: Telling::from(wording::preamble(call)).then(Telling::join(parts, "\n\n")),
        endings: request.endings.iter().take_while(|&&id| Some(id) != first_untold).map(cause_of).collect(),
        waits: items[..waits_told].iter().zip(&request.waits).map(summary).collect(),
        matches: matches[..matches_told].iter().map(|found| found.for_person.clone()).collect(),
        incidents: told_incidents.into_iter().take(incidents_told).collect(),
    }
}

/// Its matches go with its header, since nothing of a job is told after its ending. They share room with `others`.
fn ending_item<'a>(jobs: &Jobs, job: &'a Observed, others: usize, withholds: bool, call: &'a Call) -> Item<'a> {
    let body = jobs.config().settings.profile.notice_body();
    let matches = NewMatches::of(job, &call.shown(job), (NOTICE_BYTES / 4 / others).clamp(300, MATCH_BYTES), call);
    let matches = matches.map(|found| found.told(withholds)).unwrap_or_default();
    let shown = matches.shown_after(call.shown(job), job);
    let last_lines =
        call.log_of(job).ok().filter(|_| job.status() == Status::Failed).map(|log| last_lines(&log).plain());
    let holder = last_lines.and_then(|lines| port_holder(jobs, &job.record.spec.command, &lines, call));
    Item {
        header: Telling::from(wording::ending_header(job, body, call)).then(holder).then(matches.clone()),
        brief: Telling::from(wording::brief_headline(job, call)).then(matches),
        needs_little: job.monitor.state == State::Ended { has_succeeded: true } && job.record.spec.answer.is_none(),
        output: Box::new(move |budget| match withholds {
            true => endings::remark(job, call).into(),
            false => endings::output(job, call, body, budget, &shown),
        }),
    }
}

/// The lines of a job that holds a queue up come once, so it joins those that are `shown`.
fn incident_item<'a>(
    jobs: &Jobs,
    entry: &Entry,
    shown: &mut Vec<JobId>,
    call: &'a Call,
) -> Option<(Item<'a>, ToldIncident)> {
    let (job, tools) = (&entry.job, call.tools());
    let holder = jobs.table.holder_of(entry);
    let is_left = jobs.is_unattended() && incidents::may_be_left(job, holder.as_ref());
    let (incident, (state, mut advice), witness) = match holder {
        Some(holder) => {
            let is_new = !shown.contains(&holder.id());
            shown.push(holder.id());
            (incidents::hold_by(&holder), wording::hold(job, &holder, call), is_new.then_some(holder))
        }
        None => (job.monitor.incident()?, wording::diagnosis(job, call), Some(job.clone())),
    };
    if is_left {
        advice = Redacted::join([advice, wording::left_behind(tools)], " ");
    }
    let (header, brief) = wording::incident_headers(job, (state, advice), call);
    let receipt = Receipt::for_lines(job, []).with_incident(Some(incident.name.clone()));
    let item = Item {
        header: Telling::new(header, [receipt.clone()]),
        brief: Telling::new(brief.clone(), [receipt]),
        needs_little: matches!(job.monitor.state, State::Asking(_) | State::Silent { .. }),
        output: Box::new(move |budget| {
            witness.as_ref().and_then(|it| incidents::evidence(it, call, budget)).unwrap_or_default()
        }),
    };
    Some((item, ToldIncident { key: job.record.key(), name: incident.name, summary: brief.to_string() }))
}

/// For the person, with the line that matched.
fn wait_summary(jobs: &Jobs, header: &str, wait: &FinishedWait, call: &Call) -> String {
    let line = || {
        let Met::Line(number) = wait.met.clone()? else { return None };
        Some(output::range(&*call.log_of(&jobs.table.get(wait.job?).ok()?.job).ok()?, number, 1, 300).plain())
    };
    line().map_or(header.into(), |line| format!("{}: {}", header.trim_end_matches('.'), line.trim()))
}

fn wait_item<'a>(jobs: &Jobs, wait: &'a FinishedWait, call: &'a Call) -> Item<'a> {
    let job = wait.job.and_then(|id| jobs.table.get(id).ok()).map(|entry| entry.job);
    Item {
        header: wording::wait_over(wait, job.as_deref(), wording::headline, call).into(),
        brief: wording::wait_over(wait, job.as_deref(), wording::brief_headline, call).into(),
        needs_little: wait.met.is_none(),
        output: Box::new(move |budget| {
            job.as_ref().map(|job| wait_output(job, wait.met.as_ref(), call, budget)).unwrap_or_default()
        }),
    }
}

/// It is there for the model to read, so it holds what the redactors leave.
fn write_cleaned_copy(job: &Job, call: &Call) -> Result<()> {
    let log = call.log_of(job)?;
    Ok(files::replace(&job.folder.cleaned_log_path(), |file| {
        let mut file = BufWriter::new(file);
        output::rows_from(&log, 1, u64::MAX, output::LINE_BYTES)
            .try_for_each(|row| writeln!(file, "{}", row.text()))?;
        file.flush()
    })?)
}
