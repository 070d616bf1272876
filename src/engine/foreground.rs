//! Following a command in the foreground: relays its progress, and asks for a handoff when its ports, its silence or a
//! stall call for one. The keeper decides every race.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::calls::Call;
use super::probe::Probe;
use super::protocol::Message;
use super::stall::{Stall, Traits};
use super::stall_watch::StallWatch;
use super::{Fault, emit, wording};
use crate::control::wire::{Finished, Handoff, NotStarted, Order, Report};
use crate::control::{self, Link, Received, Traces};
use crate::job::Record;
use crate::output::LastWords;
use crate::route::{Reason, Route};
use crate::sys::{Family, ProcessId};

/// Most commands end before this, and never cost a look at the process table.
const FIRST_PROBE: Duration = Duration::from_millis(150);

/// An awaited command that has held a port for this long is a server, even if it never falls silent.
const CHATTY_SERVER: Duration = Duration::from_secs(30);

pub enum Outcome {
    Finished(Box<Finished>),
    HandedOff(Box<Record>, Reason, Option<Stall>),
}

pub struct Foreground {
    route: Route,
    grace: Duration,
    /// Present if a stall ends its patience.
    traits: Option<Traits>,
    shell: Option<(ProcessId, Option<String>)>,
    ports: Option<Probe>,
    stall_watch: Option<StallWatch>,
    stall: Option<Stall>,
    last_output: (Instant, String),
}

impl Foreground {
    pub fn new(route: Route, grace: Duration, traits: Option<Traits>) -> Self {
        Self {
            route,
            grace,
            traits,
            shell: None,
            ports: None,
            stall_watch: None,
            stall: None,
            last_output: (Instant::now(), String::new()),
        }
    }

    /// `on_stay` is called when it turns out that the command can't become a job.
    pub fn follow(mut self, link: &mut Link, call: &Call, mut on_stay: impl FnMut()) -> Result<Outcome> {
        let mut may_have_started = false;
        loop {
            let deadline =
                self.ports_due().into_iter().chain(self.stall_watch.as_ref().and_then(StallWatch::due)).min();
            match link.receive_by(deadline) {
                Received::Report(Report::NotStarted(NotStarted::Fault(problem))) => bail!(Fault(problem)),
                Received::Report(Report::NotStarted(why)) => bail!(wording::not_started(&why)),
                Received::Closed if !may_have_started => {
                    bail!(Fault("a keeper ended before it started the command".into()))
                }
                Received::Closed => {
                    let kill = |(shell, stream)| control::kill_orphans(Traces { shell, stream, left: &[] }, true);
                    bail!(wording::lost_in_foreground(&self.shell.map(kill).unwrap_or_default()));
                }
                Received::Report(Report::Starting) => may_have_started = true,
                Received::Report(Report::Started { shell: Some(shell), stream }) => self.begin(link, shell, stream),
                Received::Report(Report::Stays) => on_stay(),
                Received::Report(Report::Progress(snapshot)) => {
                    self.last_output =
                        (Instant::now(), self.stall_watch.as_ref().map(|_| snapshot.tail.clone()).unwrap_or_default());
                    self.ports.iter_mut().for_each(|ports| ports.printed.clone_from(&snapshot.tail));
                    emit(&Message::Progress { request: call.id, snapshot });
                }
                Received::Report(Report::Finished(finished)) if self.route.reason == Reason::Requested => {
                    bail!(wording::killed_at_start(&finished))
                }
                Received::Report(Report::Finished(finished)) => return Ok(Outcome::Finished(finished)),
                Received::Report(Report::HandedOff { record, reason }) => {
                    return Ok(Outcome::HandedOff(record, reason, self.stall));
                }
                Received::Report(report) => {
                    let words = || Some(LastWords::of_text(&self.last_output.1));
                    self.stall_watch.iter_mut().for_each(|stall_watch| stall_watch.hear(&report, words));
                }
                Received::Nothing => {}
            }
            if let Some(reason) = self.reason_to_hand_off() {
                link.remote().send(&Order::HandOff(Handoff { at_age_ms: 0, reason }));
                (self.ports, self.stall_watch) = (None, None);
            }
        }
    }

    fn is_endless(&self) -> bool {
        self.route.reason == Reason::Endless
    }

    fn begin(&mut self, link: &Link, shell: ProcessId, stream: Option<String>) {
        let slowest = Duration::from_millis(if self.is_endless() { 100 } else { 1000 });
        let probe =
            || Some(Probe::new(Family::under(link.keeper_pid()?, shell.pid, stream.clone()), FIRST_PROBE, slowest));
        self.ports = probe().filter(|_| self.is_endless() || self.route.watches_ports);
        self.stall_watch = self.traits.and_then(|traits| Some(StallWatch::new(link.remote(), probe()?, traits)));
        self.shell = Some((shell, stream));
    }

    /// A server's port counts at once. An unknown command's counts only amid silence, unless the wait would be long.
    fn ports_due(&self) -> Option<Instant> {
        let due = self.ports.as_ref()?.due();
        Some(if self.is_endless() || self.traits.is_some() { due } else { due.max(self.last_output.0 + FIRST_PROBE) })
    }

    fn reason_to_hand_off(&mut self) -> Option<Reason> {
        // A test may log a traceback and go on.
        if let Some(stall) =
            self.stall_watch.as_mut().and_then(StallWatch::look).filter(|&stall| stall != Stall::Raised)
        {
            self.stall = Some(stall);
            return Some(Reason::Stalled);
        }
        self.ports_due().filter(|&at| at <= Instant::now())?;
        let (is_endless, is_silent) = (self.is_endless(), self.last_output.0.elapsed() >= self.grace);
        let ports = self.ports.as_mut()?;
        if is_endless {
            return ports.has_started(is_silent).then_some(Reason::Endless);
        }
        let (_, held_for) = ports.look()?;
        let is_chatty_server = self.traits.is_some() && held_for >= CHATTY_SERVER;
        ((is_silent && held_for >= self.grace) || is_chatty_server).then_some(Reason::Listening)
    }
}
