//! Harmless commands that show whether bg-handoff works on this machine.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::control::wire::{Finished, Handoff, Launch, Order, Report};
use crate::control::{self, Link, Received};
use crate::engine::messages::wording;
use crate::job::{Cause, Owner, Stopper};
use crate::output::{self, count_of};
use crate::route::Reason;
use crate::store::{Job, Store};
use crate::sys::{self, Family, ProcessId, files};

pub const PATIENCE: Duration = Duration::from_secs(4);

type Trial = fn(&Store) -> Result<()>;
pub const ALL: [(&str, Trial); 5] =
    [("command", command), ("handoff", handoff), ("stop", stop), ("terminal", terminal), ("port", port)];

/// Unless this release has passed on this system before, tries what every command needs. It leaves no job.
pub fn ensure_passed(store: &Store) -> Result<()> {
    let (system, path) = (rustix::system::uname(), store.root().join("passed"));
    let names = [system.sysname(), system.release(), system.machine()].map(|name| name.to_string_lossy());
    let this = format!("{} {} {}\n", env!("CARGO_PKG_VERSION"), names.join(" "), sys::adopts_orphans());
    let passed = std::fs::read_to_string(&path).unwrap_or_default();
    if !passed.contains(&this) {
        command(store)?;
        // Machines may share the store. Where it can't be written, each start tries again.
        let others: String = passed.split_inclusive('\n').take(7).collect();
        let write = |file: &mut std::fs::File| std::io::Write::write_all(file, (this + &others).as_bytes());
        let _ = files::ensure_dir(store.root()).and_then(|()| files::replace(&path, write));
    }
    Ok(())
}

/// A command of a trial. It is stopped when this is dropped, or with this process.
struct Subject(Link);

impl Subject {
    fn start(store: &Store, command: &str, adjust: impl FnOnce(&mut Launch)) -> Result<Self> {
        let mut launch = Launch::plain(store.clone(), "/bin/sh", command.into(), "/".into(), 1 << 20)?;
        launch.spec.owner = ProcessId::of(std::process::id() as i32).map(|process| Owner { process, agent: None });
        (launch.spec.detached, launch.detach_leftovers) = (false, false);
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
                Received::Closed => {
                    self.0.reap();
                    bail!("the keeper ended before the {what}")
                }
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

impl Drop for Subject {
    fn drop(&mut self) {
        self.0.remote().send(&Order::Stop(Stopper::User));
        let _ = self.expect("stop", |_| None::<()>);
    }
}

/// Its output, its exit code and its time limit. The shell's own commands do, whatever the path holds.
fn command(store: &Store) -> Result<()> {
    let run = |command: &str, timeout_ms| -> Result<Box<Finished>> {
        let adjust =
            |launch: &mut Launch| (launch.handoff, launch.timeout_ms, launch.holds_input) = (None, timeout_ms, true);
        let result = |report| if let Report::Finished(result) = report { Some(result) } else { None };
        Subject::start(store, command, adjust)?.expect("result", result)
    };
    let result = run("echo hello; exit 3", None)?;
    let (cause, printed) = (result.cause, result.snapshot.tail);
    ensure!(cause == Cause::Exit(3) && printed.ends_with("hello\n"), "it gave {cause:?} and {printed:?}");
    let result = run("read never", Some(1))?;
    ensure!(result.cause == Cause::Timeout && result.remains.running.count == 0, "a time limit did not stop it");
    Ok(())
}

fn handoff(store: &Store) -> Result<()> {
    let early = Some(Handoff { at_age_ms: 20, reason: Reason::Window });
    let gate = store.root().join("gate");
    let command = format!("until [ -e {} ]; do sleep 0.05; done; echo after", quoted(&gate)?);
    let mut subject = Subject::start(store, &command, |launch| launch.handoff = early)?;
    let job = subject.job(store)?;
    files::create(&gate)?;
    subject.ends_with(&job, 0, "after")
}

fn stop(store: &Store) -> Result<()> {
    let mut subject = Subject::start(store, "(sleep 60 &); echo up; sleep 60", |_| {})?;
    let job = subject.job(store)?;
    let mut client = Subject(Link::connect(&job).context("cannot connect to the keeper")?);
    client.0.remote().send(&Order::AwaitOutput(0));
    client.expect("output", |report| matches!(report, Report::Grew(_)).then_some(()))?;
    client.0.remote().send(&Order::Stop(Stopper::User));
    let remains =
        client.expect("stop", |report| if let Report::Stopped(remains) = report { Some(remains) } else { None })?;
    ensure!(remains.running.count == 0, "{} survived", count_of(remains.running.count, "process"));
    Ok(())
}

fn terminal(store: &Store) -> Result<()> {
    let mut subject =
        Subject::start(store, "[ -t 0 ] && read word && echo got $word", |launch| launch.spec.tty = true)?;
    let job = subject.job(store)?;
    subject.0.remote().send(&Order::Type("it\r".into()));
    subject.ends_with(&job, 0, "got it")
}

fn port(store: &Store) -> Result<()> {
    let mut subject = Subject::start(store, &format!("{} listen", quoted(&std::env::current_exe()?)?), |_| {})?;
    let (job, deadline) = (subject.job(store)?, Instant::now() + PATIENCE);
    let listens = |mut family: Family| !family.count(&family.table()).listening().is_empty();
    while !control::family(&job.record).is_some_and(listens) {
        ensure!(Instant::now() < deadline, "no port was seen in {}s", PATIENCE.as_secs());
        ensure!(
            matches!(subject.0.receive_by(Some(Instant::now() + Duration::from_millis(20))), Received::Nothing),
            "nothing can listen on loopback"
        );
    }
    Ok(())
}

fn quoted(path: &std::path::Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}
