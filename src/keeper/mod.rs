//! The keeper: one process for each command. It owns the command's processes, output, log and time limit.
//!
//! One thread and one poll loop. This file waits and dispatches, `lifecycle` decides, and `effects` acts.

mod capture;
mod clients;
mod effects;
mod lifecycle;
mod processes;
mod residence;
mod wakeups;

use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;

use crate::control::wire::{Launch, Order, Report};
use crate::job::Stopper;
use crate::route::Reason;
use crate::sys;
use capture::Capture;
use clients::Client;
use lifecycle::{Effect, Event, Lifecycle};
use processes::Processes;
use residence::{Lot, Residence};
use wakeups::{DeathWatch, Signals};

/// A command that ends sooner needs no progress report, and later ones come no more often than Pi draws them.
const FIRST_PROGRESS: Duration = Duration::from_millis(20);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

struct Keeper {
    launch: Launch,
    started_at: u64,
    life: Lifecycle,
    processes: Processes,
    capture: Capture,
    clients: Vec<Client>,
    signals: Signals,
    /// Pi, unless the job is detached.
    owner: Option<DeathWatch>,
    /// One of the leftovers, which may not be a child.
    leftover: Option<DeathWatch>,
    residence: Option<Residence>,
    /// The launcher waits for a result.
    in_foreground: bool,
    handoff_error: Option<String>,
    progress_at: Instant,
    progress_bytes: u64,
}

/// Reads a `Launch` from the socket on standard input, and returns when nothing of that command is left.
pub fn run() -> io::Result<()> {
    sys::become_keeper()?;
    let mut reader = BufReader::new(UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?));
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let launch: Launch = serde_json::from_slice(&line)?;
    // Not before: a signal to a keeper that still waits must end it, rather than stop the command that comes.
    let signals = Signals::install()?;
    let early_orders = reader.buffer().to_vec();
    let mut launcher = Client::new(reader.into_inner(), early_orders, true);

    let at_once = launch.handoff.filter(|handoff| handoff.at_age_ms == 0).map(|handoff| handoff.reason);
    let lot = at_once.map(|reason| (reason, Lot::reserve(&launch)));
    let (started, started_at) = (Instant::now(), sys::now_ms());
    let spawned = match &lot {
        Some((Reason::Requested, Err(problem))) => Err(format!("Nothing was started: {problem}.")),
        _ => Processes::spawn(&launch),
    };
    let processes = match spawned {
        Ok(processes) => processes,
        Err(problem) => {
            drop(lot);
            launcher.send(&Report::NotStarted(problem));
            return Ok(());
        }
    };
    launcher.send(&Report::Started { shell: processes.shell_id, stream: processes.stream.clone() });

    let later_handoff = launch.handoff.filter(|_| at_once.is_none());
    let mut keeper = Keeper {
        started_at,
        life: Lifecycle::new(started, launch.timeout_ms.map(Duration::from_millis), later_handoff),
        processes,
        capture: Capture::new(launch.temp_dir.clone(), launch.log_cap),
        clients: vec![launcher],
        signals,
        owner: launch.spec.owner.map(DeathWatch::on),
        leftover: None,
        residence: None,
        in_foreground: true,
        handoff_error: None,
        progress_at: started + FIRST_PROGRESS,
        progress_bytes: 0,
        launch,
    };
    keeper.launch.env = None;
    if let Some((reason, lot)) = lot {
        keeper.hand_off(lot, reason);
    }
    keeper.serve_clients();
    while !keeper.life.is_done() {
        keeper.turn();
    }
    keeper.flush_last_reports();
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Output,
    Signals,
    Owner,
    Leftover,
    Clients,
}

impl Keeper {
    fn turn(&mut self) {
        let ready = self.wait();
        let is_ready = |source| ready.contains(&source);
        let now = Instant::now();
        let was_open = !self.processes.output_ended;
        if is_ready(Source::Output) {
            self.read_output(1);
            if !self.processes.typed.is_empty() {
                self.processes.type_in(&[]);
            }
        }
        if is_ready(Source::Signals) && self.signals.drain() {
            self.life.handle(Event::Stop(Stopper::System), now);
        }
        let leftover_died = self.leftover.take_if(|watch| watch.has_died(is_ready(Source::Leftover), now)).is_some();
        // Counting processes is dear, and mere output changes nothing about them.
        let only_output = ready == [Source::Output] && was_open != self.processes.output_ended;
        let is_overdue = self.life.wake_at(now).is_some_and(|at| at <= now);
        if (!only_output || leftover_died || is_overdue)
            && let Some(cause) = self.processes.reap()
        {
            self.life.handle(Event::ShellExited(cause), now);
        }
        if self.owner.take_if(|watch| watch.has_died(is_ready(Source::Owner), now)).is_some() {
            self.life.handle(Event::Stop(Stopper::Pi), now);
        }
        if is_ready(Source::Clients) {
            self.serve_clients();
        }
        while let Some(effect) = self.life.step(Instant::now(), &mut self.processes) {
            self.apply(effect);
            if effect == Effect::Kill {
                break;
            }
        }
        if self.life.is_lingering() && self.leftover.is_none() {
            self.leftover = self.processes.census().living().next().map(|process| DeathWatch::on(process.id()));
        }
        self.report_output(now);
    }

    fn wait(&self) -> Vec<Source> {
        let and_out = |pending: bool| if pending { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let mut sources: Vec<(Source, BorrowedFd, PollFlags)> =
            vec![(Source::Signals, self.signals.readable.as_fd(), PollFlags::IN)];
        if !self.processes.output_ended {
            sources.push((Source::Output, self.processes.output.as_fd(), and_out(!self.processes.typed.is_empty())));
        }
        let watches = [(Source::Owner, &self.owner), (Source::Leftover, &self.leftover)];
        let watch_fds =
            watches.iter().filter_map(|&(source, watch)| Some((source, watch.as_ref()?.fd.as_ref()?.as_fd())));
        let listener = self.residence.iter().map(|residence| (Source::Clients, residence.listener.as_fd()));
        sources.extend(watch_fds.chain(listener).map(|(source, fd)| (source, fd, PollFlags::IN)));
        sources.extend(
            self.clients.iter().map(|client| (Source::Clients, client.stream.as_fd(), and_out(client.is_behind()))),
        );

        let now = Instant::now();
        let checks = watches.iter().filter_map(|(_, watch)| watch.as_ref()?.check_at);
        let wake_at =
            checks.chain(self.life.wake_at(now)).chain(self.owes_progress().then_some(self.progress_at)).min();
        let timeout =
            wake_at.and_then(|at| at.saturating_duration_since(now).min(Duration::from_secs(86400)).try_into().ok());
        let mut fds: Vec<PollFd> = sources.iter().map(|&(_, fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
        // An interrupting signal has also made its socket readable.
        let _ = poll(&mut fds, timeout.as_ref());
        sources.iter().zip(&fds).filter(|(_, fd)| !fd.revents().is_empty()).map(|(source, _)| source.0).collect()
    }

    fn read_output(&mut self, most_reads: usize) {
        for _ in 0..most_reads {
            let was_flooding = self.capture.is_flooding();
            match self.capture.read_from(&mut self.processes.output) {
                Ok(1..) => self.life.handle(Event::Output, Instant::now()),
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => return,
                // A terminal ends with an error rather than an empty read.
                Ok(0) | Err(_) => return self.processes.output_ended = true,
            }
            if self.capture.is_flooding() && !was_flooding {
                sys::widen_pipe(self.processes.output.as_fd());
            }
        }
    }

    fn owes_progress(&self) -> bool {
        self.in_foreground && self.capture.bytes() > self.progress_bytes
    }

    fn report_output(&mut self, now: Instant) {
        let bytes = self.capture.bytes();
        if self.owes_progress() && self.progress_at <= now {
            self.progress_at = now + PROGRESS_INTERVAL;
            if let Some(launcher) = self.clients.iter_mut().find(|client| client.is_launcher && !client.is_behind()) {
                launcher.send(&Report::Progress(self.capture.snapshot(false)));
                self.progress_bytes = bytes;
            }
        }
        for client in &mut self.clients {
            if client.awaits_output_past.take_if(|past| bytes > *past).is_some() {
                client.send(&Report::Grew);
            }
        }
    }

    fn serve_clients(&mut self) {
        if let Some(residence) = &self.residence {
            while let Ok((stream, _)) = residence.listener.accept() {
                let mut client = Client::new(stream, Vec::new(), false);
                residence.ending.iter().for_each(|ending| client.send(&Report::Ended(ending.clone())));
                self.clients.push(client);
            }
        }
        for index in 0..self.clients.len() {
            self.clients[index].flush();
            for order in self.clients[index].orders() {
                self.obey(index, order);
            }
            if self.clients[index].closed {
                self.obey(index, Order::Resume);
                if self.clients[index].is_launcher {
                    self.obey(index, Order::Abort);
                }
            }
        }
        self.clients.retain(|client| !client.closed);
    }

    fn obey(&mut self, client: usize, order: Order) {
        let (now, client) = (Instant::now(), &mut self.clients[client]);
        match order {
            Order::HandOff(handoff) => self.life.handle(Event::HandOff(handoff), now),
            Order::Abort => self.life.handle(Event::Abort, now),
            Order::Stop(by) => self.life.handle(Event::Stop(by), now),
            Order::Pause => {
                client.paused_the_job = true;
                self.processes.signal(&[Signal::STOP]);
            }
            Order::Resume if std::mem::take(&mut client.paused_the_job) => self.processes.signal(&[Signal::CONT]),
            Order::Type(text) if self.launch.spec.tty => self.processes.type_in(text.as_bytes()),
            Order::Adopt(owner) => self.adopt(owner),
            Order::AwaitOutput(past) => client.awaits_output_past = Some(past),
            Order::Resume | Order::Type(_) => {}
        }
    }

    fn broadcast(&mut self, report: &Report) {
        self.clients.iter_mut().for_each(|client| client.send(report));
    }

    /// Nothing is left to keep, so it may block now, though not for ever.
    fn flush_last_reports(&mut self) {
        self.residence = None;
        for client in self.clients.iter_mut().filter(|client| client.is_behind()) {
            let _ = client.stream.set_nonblocking(false);
            let _ = client.stream.set_write_timeout(Some(Duration::from_secs(30)));
            client.flush();
        }
    }
}
