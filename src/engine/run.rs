//! Running one command until it ends in the foreground or becomes a job.

use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};

use super::calls::Call;
use super::ports::PortProbe;
use super::protocol::{Message, Run, RunOutcome};
use super::table::Entry;
use super::telling::Telling;
use super::{Engine, Fault, emit, wording};
use crate::config::{Config, Mode, to_ms};
use crate::control::wire::{Finished, Handoff, Launch, NotStarted, Order, Report, Version};
use crate::control::{self, Link, Received, Traces};
use crate::job::{Cause, JobSpec, Record, Stopper};
use crate::route::{self, Kind, Reason, Route, WAS_QUICK_MS};
use crate::store::{Job, Marks};
use crate::sys::{self, Family, ProcessId};
use crate::trace::OrTrace;

/// Most commands end before this, and never cost a look at the process table.
const FIRST_PROBE: Duration = Duration::from_millis(150);

enum Outcome {
    Finished(Box<Finished>),
    HandedOff(Box<Record>, Reason),
}

impl Engine {
    pub(super) fn run(&self, run: Run, call: &Call) -> Result<RunOutcome> {
        let replaced = self.stop_twins(&run, call)?;
        match self.launch(run, call) {
            Ok(RunOutcome::Job { mut reply }) => {
                reply.telling = replaced.then(reply.telling);
                Ok(RunOutcome::Job { reply })
            }
            Err(error) if !replaced.text().is_empty() => bail!("{}\n{error:#}", replaced.text()),
            outcome => outcome,
        }
    }

    /// For a restart, and only if a new job is likely to take their place.
    fn stop_twins(&self, run: &Run, call: &Call) -> Result<Telling> {
        let restarts = run.job.as_ref().is_some_and(|job| job.restart == Some(true));
        let twins = if restarts { self.twins_of(run) } else { Vec::new() };
        if !twins.is_empty() {
            self.store
                .try_writing()
                .map_err(|error| anyhow!(wording::not_restarted(&self.store.unwritable(&error))))?;
            self.spare.replenish().map_err(no_process)?;
            ensure!(!call.is_cancelled(), wording::not_started(&NotStarted::Aborted));
        }
        let stop = |twin: &Entry| Ok(self.stop(&twin.job.id().to_string(), Stopper::Agent, call)?.telling);
        Ok(Telling::join(twins.iter().map(stop).collect::<Result<Vec<_>>>()?, "\n"))
    }

    fn launch(&self, run: Run, call: &Call) -> Result<RunOutcome> {
        let (config, tools) = (self.config(), call.tools());
        let recognised = route::recognise(&run.command, &config);
        let last_run_ms = self.history.lock().last_run_ms(&run.cwd, &run.command);
        let facts = route::Call {
            kind: recognised.kind,
            caller: run.caller,
            has_timeout: run.timeout_seconds.is_some(),
            last_run_ms,
        };
        let route = match run.job {
            Some(_) => Route { patience_ms: Some(0), reason: Reason::Requested, watches_ports: false },
            None => route::route(facts, &config),
        };
        let mut one_at_a_time = (route.patience_ms == Some(0)).then(|| self.starting_job.lock());
        // The guard lifts when the shell exits, though a restart also stops what that left.
        let shell_runs = |twin: &&Entry| twin.job.ending.is_none() && !twin.job.record.leftover;
        if let Some(twin) = self.twins_of(&run).iter().find(shell_runs) {
            bail!(wording::duplicate(&twin.job, twin.in_session, tools));
        }
        ensure!(!call.is_cancelled(), wording::not_started(&NotStarted::Aborted));

        let room = self.table.reserve();
        let (command, cwd, caller) = (run.command.clone(), run.cwd.clone(), run.caller);
        let mut launch = self.plan(run, &config, route, &recognised);
        launch.refusal = room.as_ref().err().cloned();
        static FIRST_COMMAND: Once = Once::new();
        FIRST_COMMAND.call_once(|| sys::withhold_stray_descriptors(self.table.owner.process.pid));
        let mut link = self.spare.take().map_err(no_process)?;
        emit(&Message::Starting { request: call.id });
        let began = Instant::now();
        link.launch(&launch);
        call.relay_to(link.remote());
        let grace = Duration::from_millis(config.settings.grace_ms());
        let outcome = follow_foreground(&mut link, call, route, grace, || one_at_a_time = None);

        let is_known_slow = recognised.kind == Kind::Slow;
        let learn = |cause| self.learn(&cwd, &command, is_known_slow, began.elapsed().as_millis() as u64, cause);
        match outcome {
            Ok(Outcome::HandedOff(record, reason)) => {
                let job = self.admit(*record, link, is_known_slow);
                drop((one_at_a_time, room));
                learn(None);
                Ok(RunOutcome::Job { reply: self.handoff_reply(&job, reason, caller, call) })
            }
            Ok(Outcome::Finished(mut finished)) => {
                learn(Some(finished.cause));
                let leftovers = match finished.leftovers.take() {
                    Some(record) => Some(self.admit(record, link, false)),
                    None => {
                        self.follower.retire(link);
                        None
                    }
                };
                Ok(RunOutcome::Finished {
                    note: wording::foreground_note(&finished, leftovers.as_ref(), tools),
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

    /// This agent's jobs of the same command and directory, of which some process still runs.
    fn twins_of(&self, run: &Run) -> Vec<Entry> {
        self.table.select(|entry| {
            let spec = &entry.job.record.spec;
            let is_same = spec.cwd == run.cwd && spec.command.trim() == run.command.trim();
            is_same && self.table.is_own(&entry.job) && !entry.job.is_over()
        })
    }

    fn plan(&self, run: Run, config: &Config, route: Route, recognised: &route::Recognised) -> Launch {
        let (settings, options) = (&config.settings, run.job.as_ref());
        let tty = options.and_then(|job| job.tty).unwrap_or(false);
        let mut env = run.env;
        let mut set_unless_set = |name: &str, value: &str| {
            if !env.iter().any(|(present, _)| present == name) {
                env.push((name.into(), value.into()));
            }
        };
        if route.is_headed_for_background() {
            set_unless_set("PYTHONUNBUFFERED", "1");
        }
        if tty {
            set_unless_set("TERM", "xterm-256color");
        }
        let patience = route.patience_ms.map(|at_age_ms| Handoff { at_age_ms, reason: route.reason });
        let steering = run.steered.then(|| self.early_handoff(true));
        Launch {
            version: Version::own(),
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
            },
            timeout_ms: run.timeout_seconds.map(to_ms),
            job_timeout_ms: settings.task_timeout_seconds.map(to_ms),
            handoff: patience.into_iter().chain(steering).min_by_key(|handoff| handoff.at_age_ms),
            refusal: None,
            detach_leftovers: recognised.disowns,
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

    fn admit(&self, record: Record, link: Link, is_known_slow: bool) -> Job {
        let job = Job { folder: self.store.folder(record.id), record, ending: None, marks: Marks::default() };
        self.follow(job.clone(), Some(link), true, is_known_slow);
        job
    }

    /// `cause` is `None` while the command still runs. History is a convenience, so a failure to write it is let go.
    pub(super) fn learn(&self, cwd: &str, command: &str, is_known_slow: bool, ms: u64, cause: Option<Cause>) {
        let config = self.config();
        let window = config.settings.window_ms();
        if !config.settings.learn || config.settings.mode != Mode::Auto || window == 0 {
            return;
        }
        let mut history = self.history.lock();
        let last = history.last_run_ms(cwd, command);
        let worth_knowing = is_known_slow || ms >= window || last.is_some();
        // A run that was cut short shows only that the command takes at least so long.
        let is_telling = matches!(cause, Some(Cause::Exit(_))) || (ms >= window.min(WAS_QUICK_MS) && last < Some(ms));
        if worth_knowing && is_telling {
            history.record(cwd, command, ms).or_trace("writing the history");
        }
    }
}

fn no_process(error: std::io::Error) -> Fault {
    Fault(format!("it cannot start a process: {error}"))
}

/// Relays progress, and asks for a handoff when ports or silence call for one. The keeper decides every race.
fn follow_foreground(
    link: &mut Link,
    call: &Call,
    route: Route,
    grace: Duration,
    mut on_stay: impl FnMut(),
) -> Result<Outcome> {
    let mut may_have_started = false;
    let is_endless = route.reason == Reason::Endless;
    let mut shell: Option<(ProcessId, Option<String>)> = None;
    let mut probe: Option<PortProbe> = None;
    let mut last_output = Instant::now();
    loop {
        // A server's port counts at once. An unknown command's counts only amid silence.
        let probe_at = probe.as_ref().map(|probe| match is_endless {
            true => probe.due().min(last_output + grace),
            false => probe.due().max(last_output + FIRST_PROBE),
        });
        match link.receive_by(probe_at) {
            Received::Report(Report::NotStarted(NotStarted::Fault(problem))) => bail!(Fault(problem)),
            Received::Report(Report::NotStarted(why)) => bail!(wording::not_started(&why)),
            Received::Closed if !may_have_started => {
                bail!(Fault("a keeper ended before it started the command".into()))
            }
            Received::Report(Report::Starting) => may_have_started = true,
            Received::Report(Report::Stays) => on_stay(),
            Received::Report(Report::Started { shell: id, stream }) => {
                if let (Some(keeper), Some(id), true) = (link.keeper_pid(), id, is_endless || route.watches_ports) {
                    let slowest = Duration::from_millis(if is_endless { 100 } else { 1000 });
                    probe = Some(PortProbe::new(Family::under(keeper, id.pid, stream.clone()), FIRST_PROBE, slowest));
                }
                shell = id.map(|id| (id, stream));
            }
            Received::Report(Report::Progress(snapshot)) => {
                last_output = Instant::now();
                emit(&Message::Progress { request: call.id, snapshot });
            }
            Received::Report(Report::Finished(finished)) if route.reason == Reason::Requested => {
                bail!(wording::killed_at_start(&finished))
            }
            Received::Report(Report::Finished(finished)) => return Ok(Outcome::Finished(finished)),
            Received::Report(Report::HandedOff { record, reason }) => return Ok(Outcome::HandedOff(record, reason)),
            Received::Closed => {
                let remains =
                    shell.map(|(shell, stream)| control::kill_orphans(Traces { shell, stream, left: &[] }, true));
                bail!(wording::lost_in_foreground(&remains.unwrap_or_default()));
            }
            Received::Report(_) | Received::Nothing => {}
        }
        let Some(ports) = probe.as_mut().filter(|_| probe_at.is_some_and(|at| at <= Instant::now())) else { continue };
        let (held_for, is_silent) = (ports.look().map(|(_, held_for)| held_for), last_output.elapsed() >= grace);
        let (is_due, reason) = match is_endless {
            // A server prints its address just after it binds it.
            true => (is_silent || held_for >= Some(FIRST_PROBE / 2), Reason::Endless),
            false => (is_silent && held_for >= Some(grace), Reason::Listening),
        };
        if is_due {
            link.remote().send(&Order::HandOff(Handoff { at_age_ms: 0, reason }));
            probe = None;
        }
    }
}
