//! What the person's screens show of a log.

use anyhow::Result;

use crate::control;
use crate::engine::jobs::Jobs;
use crate::engine::messages::{gist_of, labels, last_lines, wording};
use crate::engine::monitor::State;
use crate::engine::protocol::redacted::text;
use crate::engine::protocol::{Call, Redacted, View, ViewRequest};
use crate::job::JobId;
use crate::output::{self, Merged, Pattern, Row, Source};
use crate::store::Job;

const CLIPBOARD_BYTES: usize = 1 << 20;

pub fn all_of(jobs: &Jobs, ids: &[JobId]) -> Result<Vec<Job>> {
    ids.iter().map(|&id| Ok(Job::clone(&jobs.table.get(id)?.job))).collect()
}

pub fn view(jobs: &[Job], request: &ViewRequest, call: &Call) -> Result<View> {
    let [job] = jobs else { return Ok(merged_view(jobs, request, call)) };
    let log = call.log_of(job)?;
    let (lines, bytes, labels) = (log.lines(), vec![log.end().offset], Vec::new());
    if let Some(screen) = request.screen.then(|| control::terminal_of(job)).flatten().map(|it| it.coloured) {
        let cursor = Some(screen.cursor.1);
        return Ok(View { rows: screen.rows_at_cursor(request.count as usize), labels, cursor, lines, bytes });
    }
    let rows = match request.first {
        None => output::tail(&log, 1, request.count, CLIPBOARD_BYTES).0,
        // By rows rather than lines, since one row may stand for a whole gap.
        Some(first) => output::rows_from(&log, first.max(1), first + 20 * request.count, output::LINE_BYTES)
            .take(request.count as usize)
            .collect(),
    };
    let rows = rows.iter().map(Row::first_line).zip(output::coloured(&log, &rows)).collect();
    Ok(View { rows, labels, cursor: None, lines, bytes })
}

/// A log that has been removed leaves the others to be read.
fn merge(jobs: &[Job], call: &Call) -> Merged {
    let source = |job: &Job| {
        let log = call.log_of_or_empty(job).into_log();
        Source { lines: 1..=log.lines(), log, timeline: job.timeline() }
    };
    Merged::of(jobs.iter().map(source).collect())
}

fn merged_view(jobs: &[Job], &ViewRequest { first, count, .. }: &ViewRequest, call: &Call) -> View {
    let (merged, names) = (merge(jobs, call), labels::of(jobs, true));
    let first = first.unwrap_or((merged.lines() + 1).saturating_sub(count)).max(1);
    let shown: Vec<_> = merged.rows(first..=first + 20 * count, output::LINE_BYTES).take(count as usize).collect();
    let texts_of = |(source, log)| {
        let rows: Vec<Row> = shown.iter().filter(|it| it.source == source).map(|it| it.row.clone()).collect();
        output::coloured(log, &rows).into_iter()
    };
    let mut texts: Vec<_> = merged.logs().enumerate().map(texts_of).collect();
    View {
        rows: shown.iter().map(|it| (it.number, texts[it.source].next().unwrap_or_default())).collect(),
        labels: shown.iter().map(|it| names[it.source].clone()).collect(),
        cursor: None,
        lines: merged.lines(),
        bytes: merged.logs().map(|log| log.end().offset).collect(),
    }
}

pub fn survey(jobs: &Jobs, ids: &[JobId], call: &Call) -> Vec<(JobId, String)> {
    jobs.discover();
    let gist = |&id: &JobId| {
        let job = jobs.table.get(id).ok()?.job;
        // The last line of a broken job says only that it waits.
        let cause = job.monitor.errors.open.front().filter(|_| matches!(job.monitor.state, State::Broken(_)));
        Some((id, cause.map(|error| output::one_line(&error.text, 300)).or_else(|| gist_of(&job, call))?))
    };
    ids.iter().filter_map(gist).collect()
}

/// Wraps around at either end.
pub fn find(jobs: &[Job], text: &str, from: u64, backwards: bool, call: &Call) -> Result<Option<u64>> {
    let (merged, pattern) = (merge(jobs, call), Pattern::literal_ignoring_case(text)?);
    let first_from = |line: u64| merged.first_match(line, &pattern);
    let last_before = |line: u64| merged.last_match(line, &pattern);
    Ok(match backwards {
        true => last_before(from).or_else(|| last_before(u64::MAX)),
        false => first_from(from + 1).or_else(|| first_from(1)),
    })
}

pub fn export(job: &Job, numbered: bool, call: &Call) -> Result<Redacted> {
    let log = call.log_of(job)?;
    Ok(match numbered {
        _ if call.hooks().are_out_of_reach => wording::headline(job, call),
        true => text!("{}\n{}", wording::headline(job, call), last_lines(&log).numbered()),
        false => wording::with_omission(&log.tail(1, u64::MAX, CLIPBOARD_BYTES)),
    })
}
