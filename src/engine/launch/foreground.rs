//! Following a command in the foreground: relays its progress, and asks for a handoff when its state calls for one. The
//! keeper decides every race.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::control::wire::{Finished, Handoff, NotStarted, Order, Printed, Report};
use crate::control::{self, Link, Received, Traces};
use crate::engine::messages::wording;
use crate::engine::monitor::{Audience, Monitor, Observation, Observer, State, Traits};
use crate::engine::protocol::{Call, Fault, Message};
use crate::job::Record;
use crate::route::{Reason, Route};
use crate::sys::{self, Family};

/// Most commands end before this, and never cost a look at the process table.
const FIRST_LOOK_MS: u64 = 150;
/// An awaited command that has held a port for this long is a server, even if it never falls silent.
const CHATTY_SERVER_MS: u64 = 30_000;

pub enum Outcome {
    Finished(Box<Finished>),
    HandedOff(Box<Record>, Reason),
}

pub struct Foreground {
    pub observer: Observer,
    route: Route,
    /// Present for as long as its state may end its patience.
    family: Option<Family>,
    printed: (Printed, String),
    started_at: u64,
}

impl Foreground {
    pub fn new(route: Route, traits: Traits) -> Self {
        Self { observer: Observer::with(traits), route, family: None, printed: Default::default(), started_at: 0 }
    }

    /// `on_stay` is called when it turns out that the command can't become a job.
    pub fn follow(&mut self, link: &mut Link, call: &Call, mut on_stay: impl FnMut()) -> Result<Outcome> {
        let (mut may_have_started, mut traces) = (false, None);
        loop {
            let pause = self.look_at().map(|at| Duration::from_millis(at.saturating_sub(sys::uptime_ms())));
            match link.receive_by(pause.map(|pause| Instant::now() + pause)) {
                Received::Report(Report::NotStarted(NotStarted::Fault(problem))) => bail!(Fault(problem)),
                Received::Report(Report::NotStarted(why)) => return Err(wording::not_started(&why)),
                Received::Closed if !may_have_started => {
                    bail!(Fault("a keeper ended before it started the command".into()))
                }
                Received::Closed => {
                    let remains = traces.map(|traces| control::kill_orphans(traces, true));
                    bail!(wording::lost_in_foreground(&remains.unwrap_or_default(), call));
                }
                Received::Report(Report::Starting) => may_have_started = true,
                Received::Report(Report::Started { shell: Some(shell), stream }) => {
                    let is_observed = self.route.watches_ports || self.is_looked_at_closely();
                    let keeper = link.keeper_pid().filter(|_| is_observed);
                    self.family = keeper.map(|keeper| Family::under(keeper, shell.pid, stream.clone()));
                    (self.started_at, traces) = (sys::uptime_ms(), Some(Traces { shell, stream, left: &[] }));
                    self.observer.monitor.step(Observation::Started, self.started_at);
                }
                Received::Report(Report::Stays) => on_stay(),
                Received::Report(Report::Progress(snapshot, printed)) => {
                    self.printed = (printed, self.family.as_ref().map(|_| snapshot.tail.clone()).unwrap_or_default());
                    call.report(&Message::Progress { request: call.id, snapshot });
                }
                Received::Report(Report::Finished(finished)) if self.route.reason == Reason::Requested => {
                    bail!(wording::killed_at_start(&finished, call))
                }
                Received::Report(Report::Finished(finished)) => return Ok(Outcome::Finished(finished)),
                Received::Report(Report::HandedOff { record, reason }) => {
                    return Ok(Outcome::HandedOff(record, reason));
                }
                Received::Report(_) | Received::Nothing => {}
            }
            if let Some(family) =
                self.family.clone().filter(|_| self.look_at().is_some_and(|at| at <= sys::uptime_ms()))
            {
                self.observer.look_at_foreground(family, self.printed.0, &self.printed.1);
                if let Some(reason) = reason_to_hand_off(self.route, &self.observer.monitor) {
                    link.remote().send(&Order::HandOff(Handoff { at_age_ms: 0, reason }));
                    self.family = None;
                }
            }
        }
    }

    fn is_looked_at_closely(&self) -> bool {
        matches!(self.route.reason, Reason::Endless | Reason::Awaited)
    }

    /// Of any other command only a port amid silence counts, so a flood costs no look.
    fn look_at(&self) -> Option<u64> {
        let since = if self.is_looked_at_closely() { self.started_at } else { self.started_at.max(self.printed.0.at) };
        Some(self.family.as_ref().and(self.observer.monitor.next_look(true))?.max(since + FIRST_LOOK_MS))
    }
}

pub fn reason_to_hand_off(route: Route, monitor: &Monitor) -> Option<Reason> {
    let (is_awaited, grace) = (route.reason == Reason::Awaited, monitor.traits.grace_ms);
    let is_settled = monitor.quiet_ms().min(monitor.listened_ms()) >= grace;
    let is_server = is_settled || (is_awaited && monitor.listened_ms() >= CHATTY_SERVER_MS);
    match monitor.state {
        state if route.reason == Reason::Endless => (state != State::Starting).then_some(Reason::Endless),
        State::Ready(_) => (route.watches_ports && is_server).then_some(Reason::Listening),
        _ => monitor.incident().filter(|it| is_awaited && it.audience == Audience::Always).map(|_| Reason::Stalled),
    }
}
