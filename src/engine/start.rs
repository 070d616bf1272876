//! The result of a command that has become a job, with what the model would ask next.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::calls::Call;
use super::input::{screen_of, split_at_screen, stacked};
use super::probe::Probe;
use super::protocol::Reply;
use super::reads::glimpse;
use super::report::{JobReport, Started};
use super::stall::{Quiet, Stall, Traits};
use super::telling::{Receipt, Telling};
use super::{Engine, wording};
use crate::job::JobId;
use crate::output::LastWords;
use crate::route::{Caller, ENDLESS_MS, Reason};
use crate::store::Job;
use crate::sys::{self, Vitals};

/// How long the start of an unknown command is waited for.
const UNKNOWN_MS: u64 = 3000;
/// A prompt counts once nothing has followed it for so long.
const PROMPT_QUIET_MS: u64 = 150;
const LOOK_PAUSE: Duration = Duration::from_millis(60);

/// A job's output and processes, as a call that waits on them sees them from look to look.
pub struct Vigil {
    pub probe: Probe,
    /// The line that was typed into. Once it is finished, neither it nor any before it is a prompt.
    answered_line: u64,
    bytes: u64,
    /// By `uptime_ms`.
    last_output: u64,
}

impl Vigil {
    pub fn new(job: &Job, answered_line: u64) -> Self {
        Self { probe: Probe::of(job, 2 * LOOK_PAUSE), answered_line, bytes: 0, last_output: sys::uptime_ms() }
    }

    pub fn quiet_ms(&self) -> u64 {
        sys::uptime_ms() - self.last_output
    }

    /// Takes note of new output, and says whether the job now waits for input.
    pub fn sees_prompt(&mut self, job: &Job) -> bool {
        let Ok(log) = job.log() else { return false };
        if std::mem::replace(&mut self.bytes, log.end().offset) != self.bytes {
            self.last_output = sys::uptime_ms();
        }
        let (spec, first) =
            (&job.record.spec, self.answered_line + u64::from(log.end().newlines >= self.answered_line));
        let hint = (self.quiet_ms() >= PROMPT_QUIET_MS).then(|| LastWords::of(&log, first).hint(spec.tty));
        hint.filter(|hint| hint.is_some() || spec.tty).is_some_and(|hint| {
            let printed_at = sys::uptime_ms().saturating_sub(sys::now_ms().saturating_sub(job.last_output_at()));
            let traits = Traits { tty: spec.tty, endless: spec.endless, stuck_after_ms: None };
            Quiet::new(printed_at, hint, traits).asks(&self.probe.vitals())
        })
    }
}

/// Nothing but a `sleep` runs, and that outlasts the wait.
fn only_sleeps(vitals: &Vitals) -> bool {
    let outlasts = |&seconds: &f64| seconds * 1000.0 > 2.0 * UNKNOWN_MS as f64;
    vitals.latest_start.is_none()
        && !vitals.is_runnable
        && !vitals.sleeps.is_empty()
        && vitals.sleeps.iter().all(outlasts)
}

impl Engine {
    /// Waits a little, and returns the job as it is then. `None` if the call should return now.
    pub(super) fn next_look(&self, id: JobId, deadline: Instant, call: &Call) -> Option<Job> {
        let job = self.table.await_ending(id, deadline.min(Instant::now() + LOOK_PAUSE));
        job.filter(|job| job.ending.is_none() && Instant::now() < deadline && !call.is_cut_short())
    }

    /// For how long a job's start is worth waiting, if at all.
    pub(super) fn start_patience_ms(&self, job: &Job) -> Option<u64> {
        let (spec, settings) = (&job.record.spec, &self.config().settings);
        let patience = match spec {
            _ if !settings.profile.is_native() => 0,
            _ if spec.endless && settings.grace_ms() > 0 => ENDLESS_MS.min(settings.window_ms()),
            _ if spec.tty || !(spec.slow || spec.endless) => UNKNOWN_MS,
            _ => 0,
        };
        (patience > 0).then_some(patience)
    }

    /// A queued job's start is waited for as long as that of the job before it would be.
    fn await_turn(&self, id: JobId, call: &Call) -> Result<Job> {
        let job = self.table.get(id)?.job;
        let before = job.record.spec.after.and_then(|after| self.table.get(after).ok());
        let patience = before.and_then(|before| self.start_patience_ms(&before.job)).map_or(0, |_| ENDLESS_MS);
        let deadline = Instant::now() + Duration::from_millis(patience.max(PROMPT_QUIET_MS));
        while job.record.queued && self.next_look(id, deadline, call).is_some_and(|job| job.record.queued) {}
        Ok(self.table.get(id)?.job)
    }

    pub(super) fn await_start(&self, id: JobId, caller: Caller, call: &Call) -> Result<Reply> {
        let job = self.await_turn(id, call)?;
        let patience =
            self.start_patience_ms(&job).filter(|_| !job.record.queued).unwrap_or(0).saturating_sub(job.runtime_ms());
        let (deadline, grace) = (Instant::now() + Duration::from_millis(patience), self.config().settings.grace_ms());
        let (mut vigil, mut stall) = (Vigil::new(&job, 0), None);
        while let Some(job) = self.next_look(id, deadline, call) {
            stall = vigil.sees_prompt(&job).then_some(Stall::Prompt);
            let has_started = match job.record.spec.endless {
                true => vigil.probe.has_started(vigil.quiet_ms() >= grace),
                false => {
                    vigil.probe.has_listened()
                        || (!job.record.spec.tty
                            && vigil.quiet_ms() >= if vigil.bytes == 0 { 0 } else { 2 * PROMPT_QUIET_MS }
                            && only_sleeps(&vigil.probe.vitals()))
                }
            };
            let has_drawn = || vigil.quiet_ms() >= 2 * PROMPT_QUIET_MS && screen_of(&job).is_some();
            if stall.is_some() || has_started || has_drawn() {
                break;
            }
        }
        let job = self.table.get(id)?.job;
        let shows_output =
            job.ending.is_none() && (job.record.spec.endless || stall.is_some() || screen_of(&job).is_some());
        Ok(self.start_reply(
            &job,
            &JobReport::of_one(&job),
            Arrival { reason: Reason::Requested, stall, shows_output },
            caller,
            call,
        ))
    }

    pub(super) fn start_reply(
        &self,
        job: &Job,
        report: &JobReport,
        arrival: Arrival,
        caller: Caller,
        call: &Call,
    ) -> Reply {
        let log = job.log().ok().filter(|_| arrival.shows_output);
        let (excerpt, screen) = log.as_ref().map(|log| split_at_screen(job, log, glimpse(log))).unwrap_or_default();
        let receipt =
            log.map(|log| Receipt::for_lines(job, excerpt.span()).up_to(job, &log).with_stall(arrival.stall, &log));
        let outlook = match arrival.stall.filter(|_| job.ending.is_none()) {
            Some(stall) => format!("It {}", wording::stall(job, stall, &self.config().settings, call.tools())),
            None => wording::outlook(job, report, self.policy_of(job), caller, call.tools()),
        };
        self.note_urls(job.id(), &report.urls);
        let shown = stacked(wording::with_omission(&excerpt), screen);
        let (text, summary) = wording::handoff(job, report, arrival.reason, &shown, outlook, call.tools());
        let JobReport { id, pid, log_path, urls, .. } = report;
        let data = Started {
            job_id: *id,
            running: true,
            pid: *pid,
            log_path: log_path.clone(),
            output: excerpt.plain(),
            urls: urls.clone(),
        };
        Reply::new(Telling::new(text, receipt), json!(data), summary).news_if(arrival.stall.is_some())
    }
}

/// How a command came to be a job.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub reason: Reason,
    pub stall: Option<Stall>,
    pub shows_output: bool,
}
