//! Tries on this machine what bg-handoff relies on, and prints what a bug report needs.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::start::launch_of;
use crate::config::Config;
use crate::control::wire::{Handoff, Launch, Order, Report, Version};
use crate::control::{Link, Received};
use crate::engine::probe::Probe;
use crate::engine::wording;
use crate::job::{Cause, Owner, Stopper};
use crate::output::{self, count_of, duration, one_line};
use crate::route::Reason;
use crate::store::{Job, Store};
use crate::sys::{self, ProcessId, files};
use crate::trace;

const PATIENCE: Duration = Duration::from_secs(10);
const FAULTS_SHOWN: usize = 10;

type Trial = fn(&Store) -> Result<()>;
const TRIALS: [(&str, Trial); 5] =
    [("command", command), ("handoff", handoff), ("stop", stop), ("terminal", terminal), ("port", port)];

/// Returns the exit code.
pub fn examine(store: &Store, config: &Config, out: &mut impl Write) -> Result<u8> {
    let (Version { protocol, release }, system) = (Version::own(), rustix::system::uname());
    let [name, kernel, processor] =
        [system.sysname(), system.release(), system.machine()].map(|it| it.to_string_lossy());
    writeln!(out, "bg-handoff {release}, keeper protocol {protocol}, on {name} {kernel} {processor}")?;
    let yes_no = |holds| if holds { "yes" } else { "no" };
    let has_exit_watch = sys::exit_watch(std::process::id() as i32).is_ok();
    writeln!(out, "adopts orphans: {}; told of exits: {}", yes_no(sys::adopts_orphans()), yes_no(has_exit_watch))?;

    let scratch = std::path::absolute(std::env::temp_dir())?.join(format!("bg-handoff-doctor-{:x}", fastrand::u64(..)));
    let trials = TRIALS.map(|(name, trial)| {
        let made = files::ensure_dir(&scratch).with_context(|| format!("cannot make {}", scratch.display()));
        (name, made.and_then(|()| trial(&Store::in_agent_dir(&scratch))))
    });
    let _ = std::fs::remove_dir_all(&scratch);
    let writable = ("store", store.try_writing().map_err(|error| anyhow::anyhow!(store.unwritable(&error))));
    let mut code = 0;
    for (name, result) in trials.into_iter().chain([writable]) {
        code |= u8::from(result.is_err());
        writeln!(out, "{name:<9} {}", result.map_or_else(|error| format!("FAILED: {error:#}"), |()| "ok".into()))?;
    }

    let (jobs, warnings) = store.load_all();
    writeln!(out, "{} in {}", count_of(jobs.len() as u64, "job"), store.root().display())?;
    for job in jobs.iter().filter(|job| !job.is_over()).take(20) {
        writeln!(out, "  {}: {}", job.id(), keeper_version(job))?;
    }
    let problems = config.problems.iter().map(|problem| format!("{}: {problem}", config.path.display()));
    warnings.into_iter().chain(problems).try_for_each(|line| writeln!(out, "{}", one_line(&line, 500)))?;
    let faults = trace::recent_faults(store.root(), FAULTS_SHOWN);
    writeln!(out, "recent faults:{}", if faults.is_empty() { " none" } else { "" })?;
    for (at, what) in faults.iter().filter_map(|line| line.split_once(' ')) {
        let ago = duration(sys::now_ms().saturating_sub(at.parse().unwrap_or(0)));
        writeln!(out, "  {ago} ago: {}", one_line(what, 500))?;
    }
    Ok(code)
}

fn keeper_version(job: &Job) -> String {
    let Ok(mut link) = Link::connect(job) else { return "its keeper can't be reached".into() };
    link.receive_by(Some(Instant::now() + Duration::from_millis(100)));
    link.version.map_or("its keeper states no version".into(), |version| {
        format!("keeper {}, protocol {}", version.release, version.protocol)
    })
}

/// A command of a trial. It is stopped when this is dropped, or with this process.
struct Patient(Link);

impl Patient {
    fn start(store: &Store, command: &str, adjust: impl FnOnce(&mut Launch)) -> Result<Self> {
        let mut launch = launch_of(store.clone(), &Config::default(), command.into())?;
        launch.spec.owner = ProcessId::of(std::process::id() as i32).map(|process| Owner { process, agent: None });
        (launch.spec.detached, launch.detach_leftovers, launch.spec.cwd) = (false, false, "/".into());
        adjust(&mut launch);
        let link = Link::spawn().context("cannot start a keeper")?;
        link.launch(&launch);
        Ok(Self(link))
    }

    fn expect<T>(&mut self, what: &str, pick: impl Fn(Report) -> Option<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.0.receive_by(Some(deadline)) {
                Received::Report(Report::NotStarted(why)) => bail!(wording::not_started(&why)),
                Received::Report(Report::Finished(finished)) if finished.handoff_error.is_some() => {
                    bail!(finished.handoff_error.unwrap_or_default())
                }
                Received::Report(report) => match pick(report) {
                    Some(picked) => return Ok(picked),
                    None => continue,
                },
                Received::Nothing => bail!("no {what} in {}s", PATIENCE.as_secs()),
                Received::Closed => bail!("the keeper ended before the {what}"),
            }
        }
    }

    fn job(&mut self, store: &Store) -> Result<Job> {
        let id =
            self.expect(
                "handoff",
                |report| if let Report::HandedOff { record, .. } = report { Some(record.id) } else { None },
            )?;
        store.load(id)?.context("the job's record is missing")
    }

    fn ends_with(&mut self, job: &Job, code: i32, last_line: &str) -> Result<()> {
        let cause =
            self.expect("ending", |report| if let Report::Ended(ending) = report { Some(ending.cause) } else { None })?;
        let printed = output::tail(&job.log()?, 1, 1, 200).plain();
        ensure!(cause == Cause::Exit(code) && printed == last_line, "it gave {cause:?} and {printed:?}");
        Ok(())
    }
}

impl Drop for Patient {
    fn drop(&mut self) {
        self.0.remote().send(&Order::Stop(Stopper::User));
        let _ = self.expect("stop", |_| None::<()>);
    }
}

fn command(store: &Store) -> Result<()> {
    let mut patient = Patient::start(store, "echo hello; exit 3", |launch| launch.handoff = None)?;
    let result =
        patient.expect("result", |report| if let Report::Finished(result) = report { Some(result) } else { None })?;
    let (cause, printed) = (result.cause, result.snapshot.tail);
    ensure!(cause == Cause::Exit(3) && printed == "hello\n", "it gave {cause:?} and {printed:?}");
    Ok(())
}

fn handoff(store: &Store) -> Result<()> {
    let early = Some(Handoff { at_age_ms: 20, reason: Reason::Window });
    let gate = store.root().join("gate");
    let command = format!("until [ -e {} ]; do sleep 0.05; done; echo after", quoted(&gate)?);
    let mut patient = Patient::start(store, &command, |launch| launch.handoff = early)?;
    let job = patient.job(store)?;
    files::create(&gate)?;
    patient.ends_with(&job, 0, "after")
}

fn stop(store: &Store) -> Result<()> {
    let mut patient = Patient::start(store, "(sleep 60 &); echo up; sleep 60", |_| {})?;
    let job = patient.job(store)?;
    let mut client = Patient(Link::connect(&job).context("cannot connect to the keeper")?);
    client.0.remote().send(&Order::AwaitOutput(0));
    client.expect("output", |report| matches!(report, Report::Grew).then_some(()))?;
    client.0.remote().send(&Order::Stop(Stopper::User));
    let remains =
        client.expect("stop", |report| if let Report::Stopped(remains) = report { Some(remains) } else { None })?;
    ensure!(remains.running.count == 0, "{} survived", count_of(remains.running.count, "process"));
    Ok(())
}

fn terminal(store: &Store) -> Result<()> {
    let mut patient =
        Patient::start(store, "[ -t 0 ] && read word && echo got $word", |launch| launch.spec.tty = true)?;
    let job = patient.job(store)?;
    patient.0.remote().send(&Order::Type("it\r".into()));
    patient.ends_with(&job, 0, "got it")
}

fn port(store: &Store) -> Result<()> {
    let mut patient = Patient::start(store, &format!("{} listen", quoted(&std::env::current_exe()?)?), |_| {})?;
    let (mut probe, deadline) = (Probe::of(&patient.job(store)?, Duration::from_secs(1)), Instant::now() + PATIENCE);
    while probe.look().is_none() {
        ensure!(Instant::now() < deadline, "no port was seen in {}s", PATIENCE.as_secs());
        ensure!(matches!(patient.0.receive_by(Some(probe.due())), Received::Nothing), "nothing can listen on loopback");
    }
    Ok(())
}

fn quoted(path: &std::path::Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

pub fn listen() -> Result<()> {
    let _socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    std::thread::sleep(2 * PATIENCE);
    Ok(())
}
