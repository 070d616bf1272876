//! From a request to what a keeper is told.

use anyhow::{Result, ensure};

use super::bounds;
use crate::config::{Settings, to_ms};
use crate::control::wire::{Handoff, Launch, PROTOCOL};
use crate::engine::jobs::{Asker, Entry, Jobs};
use crate::engine::messages::wording;
use crate::engine::protocol::{Declared, Run, ServiceOptions};
use crate::job::{JobSpec, Ready, Service};
use crate::output::Pattern;
use crate::route::{self, Caller, Invocation, Kind, Printing, Reason, Recognised, Route};

/// Moves a declared service to its own directory, and then returns the project's.
pub fn apply_declaration(run: &mut Run) -> Option<String> {
    let directory = run.declared()?.cwd.clone().filter(|directory| *directory != run.cwd)?;
    Some(std::mem::replace(&mut run.cwd, directory))
}

pub fn route(jobs: &Jobs, run: &Run) -> (Route, Recognised) {
    let config = jobs.config();
    let mut recognised = match run.job.as_ref().and_then(|job| job.answer) {
        Some(_) => Recognised { kind: Kind::Slow, is_sure_to_end: true, ..Default::default() },
        None => route::recognise(&run.command, run.cwd.as_ref(), &config),
    };
    let facts = route::Call {
        kind: recognised.kind,
        caller: run.caller,
        is_sure_to_end: recognised.is_sure_to_end,
        has_timeout: run.timeout_seconds.is_some(),
        is_awaited: run.wait == Some(true),
        last_run_ms: jobs.history.lock().last_run_ms(&run.cwd, &run.command),
    };
    let at_once = Route { patience_ms: Some(0), reason: Reason::Requested, watches_ports: false };
    let route = if run.job.is_some() { at_once } else { route::route(facts, &config) };
    // Something may come to depend on its success, while a quick command stays as it is.
    if route.is_headed_for_background() || route.reason == Reason::Awaited {
        recognised.stages.append(&mut recognised.other_stages);
    }
    (route, recognised)
}

/// The job that `after` names, and whether it is said to be a server. A job's whole name goes before the suffix.
fn condition(jobs: &Jobs, after: &str, asker: Asker) -> Result<(Entry, bool)> {
    let server = after.trim().rsplit_once(':').filter(|(_, suffix)| suffix.trim().eq_ignore_ascii_case("ready"));
    match (jobs.lookup(after, asker), server) {
        (Err(_), Some((server, _))) => Ok((jobs.lookup(server, asker)?, true)),
        (found, _) => Ok((found?, false)),
    }
}

pub fn launch(jobs: &Jobs, mut run: Run, route: Route, recognised: &Recognised) -> Result<Launch> {
    let shell_mark = jobs.agent().and(bounds::shell_mark(&run));
    bounds::set_up_service(&mut run, &jobs.table.viewer.cwd)?;
    let is_job = run.job.is_some();
    let (config, options) = (jobs.config(), run.job.unwrap_or_default());
    let (tty, by_person, agent) = (options.tty == Some(true), run.caller == Caller::Person, jobs.agent());
    options.watch.as_deref().map(Pattern::new).transpose()?;
    let asker = Asker { is_person: by_person, will_change: false };
    let ServiceOptions { ready, restart, declared } = options.service.clone().unwrap_or_default();
    let (ready, is_declared) = (ready.as_deref().map(Ready::parse).transpose()?, declared.is_some());
    if let Some(Ready::Pattern(source)) = &ready {
        Pattern::new(source)?;
    }
    let Declared { hash, needs, .. } = declared.unwrap_or_default();
    let service = options.service.map(|_| Service {
        ready,
        restart: restart == Some(true),
        declaration: is_declared.then_some(hash),
    });
    // A known build among a project's services is a step, whose port means nothing.
    let is_step = recognised.is_sure_to_end && recognised.printing == Printing::Progress && is_declared;
    let is_service = service.as_ref().is_some_and(|service| !is_step || service.ready.is_some());
    let endless = recognised.kind == Kind::Endless || is_service;
    let named = options.after.iter().map(|after| condition(jobs, after, asker));
    let needed = needs.iter().map(|need| Ok((jobs.lookup(need, asker)?, true)));
    let conditions: Vec<(Entry, bool)> = named.chain(needed).collect::<Result<_>>()?;
    let after = conditions.first();
    let relayed = run.relayed == Some(true);
    ensure!(!(relayed && tty), wording::not_when_relayed("have a terminal"));
    ensure!(!(relayed && options.detach == Some(true)), wording::not_when_relayed("outlive Pi"));
    ensure!(!(relayed && restart == Some(true)), wording::not_when_relayed("be started again after a crash"));
    let shows_live_output = relayed && config.settings.trust_other_shell;
    let is_blind = relayed && !shows_live_output;
    ensure!(!(is_blind && options.watch.is_some()), wording::not_when_relayed("be watched for a line"));
    let awaits_port = |(before, is_declared): &(Entry, bool)| {
        let spec = &before.job.record.spec;
        let shows_otherwise =
            spec.only_builds || spec.service.as_ref().is_some_and(|it| !matches!(it.ready, Some(Ready::Port(_))));
        spec.relayed && (*is_declared || spec.endless) && !shows_otherwise
    };
    ensure!(
        !conditions.iter().any(awaits_port),
        wording::not_when_relayed("be queued after a server, whose port can't be seen")
    );
    let mut env = run.env;
    if is_job || endless {
        route::prepare_for_job(&mut env);
    }
    if tty {
        route::prepare_for_terminal(&mut env, &run.command);
    }
    let patience = route.patience_ms.map(|at_age_ms| Handoff { at_age_ms, reason: route.reason });
    // `!command` behaves as Pi's own until it is handed off.
    let is_plain = route.reason == Reason::Person;
    let steering = (run.steered && !is_plain).then(|| early_handoff(&config.settings, true));
    let invocation = Invocation {
        argv: &run.argv,
        line: &run.command,
        cwd: run.cwd.as_ref(),
        env: &env,
        has_terminal: tty,
        is_declared,
    };
    let may_tap = !is_plain && !relayed && restart != Some(true);
    let shell_program = match &run.argv[..] {
        [program, flag, _script] if flag == "-c" && !relayed => Some(program.clone()),
        _ => None,
    };
    let taps = if may_tap { route::plan_taps(&invocation, recognised, &jobs.temp_dir) } else { None };
    Ok(Launch {
        protocol: PROTOCOL,
        holds_input: recognised.needs_input,
        // A digest needs the bytes, to save the whole output.
        reports_bytes: run.streams == Some(true) || run.takes_digest == Some(true),
        taps,
        is_queued: after.is_some(),
        argv: run.argv,
        umask: run.umask,
        env,
        spec: JobSpec {
            written: run.written.filter(|written| *written != run.command),
            command: run.command,
            cwd: run.cwd,
            name: options.name.filter(|name| !name.trim().is_empty()),
            owner: agent.map(|agent| agent.owner.clone()),
            session: agent.map(|agent| agent.session.clone()),
            anchor: run.anchor,
            policy: options.policy,
            detached: options.detach == Some(true) || agent.is_none(),
            tty,
            shell_program,
            shell_mark,
            endless,
            only_builds: recognised.only_builds,
            slow: recognised.kind == Kind::Slow && !endless,
            ends: recognised.is_sure_to_end && !endless,
            by_person,
            hidden: run.hidden == Some(true),
            relayed,
            shows_live_output,
            watch: options.watch,
            after: after.map(|(before, _)| before.job.id()),
            after_ready: after.is_some_and(|&(_, is_server)| is_server),
            after_lineage: after.map(|(before, _)| before.lineage.clone()),
            also_after: conditions.iter().skip(1).map(|(before, _)| before.lineage.clone()).collect(),
            service,
            answer: options.answer,
            is_agent: options.is_agent == Some(true) || options.answer.is_some(),
            ..JobSpec::default()
        },
        timeout_ms: run.timeout_seconds.map(to_ms),
        job_timeout_ms: config.job_timeout_ms(endless || is_plain).filter(|_| !is_service),
        handoff: patience.into_iter().chain(steering).min_by_key(|handoff| handoff.at_age_ms),
        refusal: None,
        detach_leftovers: recognised.disowns || is_plain,
        store: jobs.store.clone(),
        id_floor: jobs.table.highest_id(),
        log_cap: config.settings.log_cap(),
        temp_dir: jobs.temp_dir.clone(),
    })
}

/// For the person's message, or else for their key.
pub fn early_handoff(settings: &Settings, steering: bool) -> Handoff {
    match steering {
        true => Handoff { at_age_ms: settings.grace_ms(), reason: Reason::Steering },
        false => Handoff { at_age_ms: 0, reason: Reason::Key },
    }
}
