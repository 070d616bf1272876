//! Running one command until it ends in the foreground or becomes a job.

use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::calls::Call;
use super::foreground::{Foreground, Outcome};
use super::protocol::{Message, Run, RunOutcome};
use super::report::JobReport;
use super::stall::Traits;
use super::start::Arrival;
use super::telling::Telling;
use super::{Engine, Fault, emit, gate, tail, wording};
use crate::config::{Config, to_ms};
use crate::control::Link;
use crate::control::wire::{Handoff, Launch, NotStarted, Version};
use crate::job::{Cause, JobId, JobSpec, Record};
use crate::output::Pattern;
use crate::route::{self, Caller, Kind, Reason, Route};
use crate::store::{Job, Marks};
use crate::sys;

impl Engine {
    pub(super) fn run(&self, run: Run, call: &Call) -> Result<RunOutcome> {
        self.look_around();
        let options = run.job.as_ref();
        options.and_then(|job| job.watch.as_deref()).map(Pattern::new).transpose()?;
        let after = options.and_then(|job| job.after.as_deref()).map(|after| self.table.resolve(after)).transpose()?;
        let replaced = self.stop_twins(&run, call)?;
        match self.launch(run, after.map(|entry| entry.job.id()), call) {
            Ok(RunOutcome::Job { id, reply, is_starting, .. }) => {
                Ok(RunOutcome::Job { id, reply, replaced, is_starting })
            }
            Err(error) if !replaced.text().is_empty() => bail!("{}\n{error:#}", replaced.text()),
            outcome => outcome,
        }
    }

    fn launch(&self, run: Run, after: Option<JobId>, call: &Call) -> Result<RunOutcome> {
        let (config, tools) = (self.config(), call.tools());
        let recognised = match run.answer() {
            Some(_) => route::Recognised { kind: Kind::Slow, is_sure_to_end: true, ..Default::default() },
            None => route::recognise(&run.command, run.cwd.as_ref(), &config),
        };
        let last_run_ms = self.history.lock().last_run_ms(&run.cwd, &run.command);
        let facts = route::Call {
            kind: recognised.kind,
            caller: run.caller,
            is_sure_to_end: recognised.is_sure_to_end,
            has_timeout: run.timeout_seconds.is_some(),
            is_awaited: run.wait == Some(true),
            last_run_ms,
        };
        let route = match run.job {
            Some(_) => Route { patience_ms: Some(0), reason: Reason::Requested, watches_ports: false },
            None => route::route(facts, &config),
        };
        let mut one_at_a_time = (route.patience_ms == Some(0)).then(|| self.starting_job.lock());
        match route.reason {
            Reason::Person => call.ignore_steering(),
            _ => self.refuse_duplicate(&run, &[], call)?,
        }
        ensure!(!call.is_cancelled(), wording::not_started(&NotStarted::Aborted));

        let room = self.table.reserve();
        let (command, cwd, caller) = (run.command.clone(), run.cwd.clone(), run.caller);
        let mut launch = self.plan(run, after, &config, route, &recognised);
        launch.refusal = room.as_ref().err().cloned();
        static FIRST_COMMAND: Once = Once::new();
        FIRST_COMMAND.call_once(|| sys::withhold_stray_descriptors(self.table.owner.process.pid));
        let mut link = self.spare.take().map_err(no_process)?;
        emit(&Message::Starting { request: call.id });
        let began = Instant::now();
        link.launch(&launch);
        call.relay_to(link.remote());
        let grace = Duration::from_millis(config.settings.grace_ms());
        let traits = (route.reason == Reason::Awaited).then(|| Traits::of(&launch.spec, &config.settings));
        let outcome = Foreground::new(route, grace, traits).follow(&mut link, call, || one_at_a_time = None);

        let is_known_slow = recognised.kind == Kind::Slow;
        let learn = |cause| self.learn(&cwd, &command, is_known_slow, began.elapsed().as_millis() as u64, cause);
        match outcome {
            Ok(Outcome::HandedOff(record, reason, stall)) => {
                let job = self.admit(*record, link);
                drop((one_at_a_time, room));
                learn(None);
                // A job that was started as one has not been waited for, so it has no output or port to speak of.
                let waited = reason != Reason::Requested;
                let report = if waited { JobReport::of_one(&job) } else { JobReport::of(&job, None) };
                Ok(RunOutcome::Job {
                    id: job.id(),
                    reply: self.start_reply(
                        &job,
                        &report,
                        Arrival { reason, stall, shows_output: waited },
                        caller,
                        call,
                    ),
                    replaced: Telling::default(),
                    is_starting: !waited && self.start_patience_ms(&job).is_some(),
                })
            }
            Ok(Outcome::Finished(mut finished)) => {
                learn(Some(finished.cause));
                let leftovers = match finished.leftovers.take() {
                    Some(record) => Some(self.admit(record, link)),
                    None => {
                        self.follower.retire(link);
                        None
                    }
                };
                let notes = [
                    wording::quit_unasked(&launch.spec, finished.cause).map(|advice| format!("[{advice}]")),
                    tail::result_note(&finished, leftovers.is_some()),
                    wording::foreground_note(&finished, leftovers.as_ref(), tools),
                ];
                Ok(RunOutcome::Finished {
                    note: notes.into_iter().flatten().reduce(|first, second| format!("{first}\n\n{second}")),
                    leftovers: leftovers.map(|job| job.id()),
                    exit_code: finished.cause.exit_code(),
                    timed_out: finished.cause == Cause::Timeout,
                    snapshot: finished.snapshot,
                    long_output: finished.long_output,
                })
            }
            Err(error) => {
                self.follower.retire(link);
                Err(error)
            }
        }
    }

    fn plan(
        &self,
        run: Run,
        after: Option<JobId>,
        config: &Config,
        route: Route,
        recognised: &route::Recognised,
    ) -> Launch {
        let (settings, options) = (&config.settings, run.job.as_ref());
        let tty = options.and_then(|job| job.tty).unwrap_or(false);
        let replaced = options.and_then(|job| self.table.get(job.replaces?).ok());
        let mut env = run.env;
        if route.is_headed_for_background()
            || (recognised.kind == Kind::Slow && (run.caller == Caller::Model || route.reason == Reason::Awaited))
        {
            route::prepare_for_job(&mut env);
        }
        if tty {
            route::prepare_for_terminal(&mut env, &run.command);
        }
        let patience = route.patience_ms.map(|at_age_ms| Handoff { at_age_ms, reason: route.reason });
        // `!command` behaves as Pi's own until it is handed off.
        let is_plain = route.reason == Reason::Person;
        let steering = (run.steered && !is_plain).then(|| self.early_handoff(true));
        Launch {
            version: Version::own(),
            holds_input: recognised.needs_input,
            taps: route::plan_taps(&run.argv, &run.command, recognised, &self.temp_dir, tty).filter(|_| !is_plain),
            gate: after.map(|after| gate::arguments(after, false)),
            argv: run.argv,
            umask: run.umask,
            env: Some(env),
            spec: JobSpec {
                command: run.command,
                cwd: run.cwd,
                name: options.and_then(|job| job.name.clone()).filter(|name| !name.trim().is_empty()),
                owner: Some(self.table.owner.clone()),
                session: Some(self.session.clone()),
                anchor: run.anchor,
                policy: options.and_then(|job| job.policy),
                detached: options.and_then(|job| job.detach).unwrap_or(false),
                tty,
                endless: recognised.kind == Kind::Endless,
                slow: recognised.kind == Kind::Slow,
                ends: recognised.is_sure_to_end,
                by_person: run.caller == Caller::Person,
                tapped: false,
                hidden: run.hidden == Some(true) || replaced.is_some_and(|old| old.job.record.spec.hidden),
                watch: options.and_then(|job| job.watch.clone()),
                after,
                replaces: options.and_then(|job| job.replaces),
                answer: options.and_then(|job| job.answer),
                is_agent: options.is_some_and(|job| job.is_agent == Some(true) || job.answer.is_some()),
            },
            timeout_ms: run.timeout_seconds.map(to_ms),
            job_timeout_ms: config.job_timeout_ms(recognised.kind == Kind::Endless || is_plain),
            handoff: patience.into_iter().chain(steering).min_by_key(|handoff| handoff.at_age_ms),
            refusal: None,
            detach_leftovers: recognised.disowns || is_plain,
            store: self.store.clone(),
            id_floor: self.table.highest_id(),
            log_cap: settings.log_cap(),
            temp_dir: self.temp_dir.clone(),
        }
    }

    fn early_handoff(&self, steering: bool) -> Handoff {
        match steering {
            true => Handoff { at_age_ms: self.config().settings.grace_ms(), reason: Reason::Steering },
            false => Handoff { at_age_ms: 0, reason: Reason::Key },
        }
    }

    pub(super) fn hurry(&self, steering: bool) -> usize {
        self.calls.hurry(self.early_handoff(steering))
    }

    fn admit(&self, record: Record, link: Link) -> Job {
        let job = Job { folder: self.store.folder(record.id), record, ending: None, marks: Marks::default() };
        self.follow(job.clone(), Some(link), true);
        job
    }
}

pub(super) fn no_process(error: std::io::Error) -> Fault {
    Fault(format!("it cannot start a process: {error}"))
}
