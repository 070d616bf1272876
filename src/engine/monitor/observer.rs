//! Gathers a monitor's observations: the output, read once from a cursor, and the processes.

use std::ops::{ControlFlow, Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::addresses::{addresses, printed_by};
use super::{Awaited, Kind, Monitor, Observation, State, Traits};
use crate::config::Settings;
use crate::control::{self, wire::Printed};
use crate::job::{Cause, Ready};
use crate::log::{Log, Position};
use crate::output::{self, EVENTFUL, LastWords, Pattern, Reader};
use crate::store::Job;
use crate::sys::{self, Family, ProcessTable, Vitals};

/// One look reads for no longer than this, and the next goes on from there.
const READ_TIME: Duration = Duration::from_millis(100);
/// Of more matches in one look, the rest are only counted.
const ROWS_A_LOOK: usize = 64;

/// A job with its monitor, as of the last look.
#[derive(Clone)]
pub struct Observed {
    job: Job,
    pub monitor: Arc<Monitor>,
}

impl Observed {
    pub fn new(job: Job, monitor: Monitor) -> Self {
        let mut observed = Self { job, monitor: monitor.into() };
        observed.follow_record();
        observed
    }

    /// A start, a crash and an exit need no look.
    pub fn follow_record(&mut self) {
        while let Some((observation, at)) = from_record(&self.job, &self.monitor) {
            Arc::make_mut(&mut self.monitor).step(observation, at);
        }
    }

    /// What its shell has left is meant to run on too.
    pub fn serves(&self) -> bool {
        match self.job.ending {
            None => self.monitor.serves() || self.job.record.leftover,
            Some(_) => !self.job.is_over(),
        }
    }
}

impl Deref for Observed {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl DerefMut for Observed {
    fn deref_mut(&mut self) -> &mut Job {
        &mut self.job
    }
}

fn from_record(job: &Job, monitor: &Monitor) -> Option<(Observation, u64)> {
    let (record, crash) = (&job.record, job.record.crash);
    let started = |after_ms: u64| {
        (Observation::Started, sys::uptime_ms().saturating_sub(record.age_ms().saturating_sub(after_ms)))
    };
    match (job.cause(), monitor.state, crash) {
        (_, State::Ended { .. }, _) => None,
        (Some(cause), ..) => {
            // A port is no more use once its server has gone.
            let was_to_listen = matches!(record.spec.ready(), Some(Ready::Port(_)));
            let has_succeeded = cause == Cause::Exit(0) && job.hidden_failure().is_none() && !was_to_listen;
            Some((Observation::Exit { has_succeeded }, 0))
        }
        (_, _, Some(crash)) if crash.count > monitor.crashes => {
            Some((Observation::Crashed(crash.count, crash.last_line), 0))
        }
        _ if !monitor.is_to_start() || record.queued => None,
        (_, _, Some(crash)) => crash.restarted_ms.filter(|_| crash.count == monitor.crashes).map(started),
        (_, _, None) => Some(started(record.queued_ms)),
    }
}

/// A wait for the first line that matches, from some place on.
pub struct Search {
    pub pattern: Pattern,
    pub from: Position,
    pub cursor: Position,
    pub found: Option<u64>,
}

#[derive(Default)]
pub struct Look<'a> {
    /// As the keeper has last reported it.
    pub printed: Printed,
    /// Someone waits for a change of state.
    pub is_awaited: bool,
    /// The processes are looked at even if that is not due, in this table if there is one.
    pub is_fresh: bool,
    pub processes: Option<&'a ProcessTable>,
    pub search: Option<&'a mut Search>,
}

#[derive(Default)]
pub struct Observer {
    pub monitor: Monitor,
    watch: Option<Pattern>,
    ready: Option<Pattern>,
    /// How far the output has been read for each of its readers, and where it ended at the last look.
    watch_cursor: Position,
    error_cursor: Position,
    ready_cursor: Position,
    end: Position,
}

impl Observer {
    pub fn of(job: &Job, settings: &Settings) -> Self {
        Self::with(Traits::of(&job.record.spec, job.record.leftover, settings))
    }

    pub fn with(traits: Traits) -> Self {
        Self { monitor: Monitor::new(traits), ..Self::default() }
    }

    /// Returns whether it has read all that there is.
    pub fn look(&mut self, job: &Observed, log: Option<&Log>, mut look: Look) -> bool {
        while let Some((observation, at)) = from_record(job, &self.monitor) {
            self.monitor.step(observation, at);
        }
        let now = sys::uptime_ms();
        if let Some(log) = log {
            self.see_end(job, log, look.printed, now);
        }
        let is_due = look.is_fresh || self.monitor.next_look(look.is_awaited).is_some_and(|at| at <= now);
        let family = is_due.then(|| control::family(&job.record));
        let terminal = job.record.stream.as_deref().filter(|_| job.record.spec.tty);
        // A container's port is the job's only if the job names it.
        let declared = if let Awaited::Port(port) = self.monitor.traits.awaited {
            format!("\nlocalhost:{port}")
        } else {
            String::new()
        };
        let named_addresses = || log.map(printed_by).unwrap_or_default() + &declared;
        let processes = family.map(|family| match family {
            Some(family) => processes_of(family, look.processes, terminal, named_addresses),
            None => Observation::Processes(Vitals::default(), Vec::new()),
        });
        let has_port = matches!(&processes, Some(Observation::Processes(_, urls)) if !urls.is_empty());
        let reads_errors = job.serves() || (has_port && !job.record.spec.ends);
        let has_read_all = log.is_none_or(|log| self.read(job, log, reads_errors, look.search.take()));
        // A verdict may stand in what is left to read.
        if let Some(processes) = processes.filter(|_| has_read_all || self.monitor.traits.kind != Kind::Watcher) {
            self.monitor.step(processes, now);
        }
        has_read_all
    }

    fn see_end(&mut self, job: &Job, log: &Log, mut printed: Printed, now: u64) {
        let has_grown = self.end != log.end();
        // The keeper's report follows, and sets this right.
        if printed.bytes < log.end().offset {
            let at = || now.saturating_sub(sys::now_ms().saturating_sub(job.last_output_at()));
            printed =
                if has_grown { Printed { bytes: log.end().offset, at: at(), ..printed } } else { self.monitor.printed };
        }
        self.monitor.step(Observation::Printed(printed), now);
        if let Some(words) = has_grown.then(|| LastWords::of(log)).filter(|_| !log.is_abandoned()) {
            self.end = log.end();
            self.monitor.step(Observation::LastWords(words), now);
        }
    }

    fn read(&mut self, job: &Job, log: &Log, reads_errors: bool, search: Option<&mut Search>) -> bool {
        self.watch = self.watch.take().or_else(|| Pattern::new(job.record.spec.watch.as_deref()?).ok());
        if let (None, Some(Ready::Pattern(source))) = (&self.ready, job.record.spec.ready()) {
            self.ready = Pattern::new(source).ok();
        }
        let ready = self.ready.as_ref().filter(|_| self.monitor.awaits_line());
        let (monitor, mut rows) = (std::cell::RefCell::new(&mut self.monitor), 0);
        let observe = |observation| {
            monitor.borrow_mut().step(observation, 0);
            ControlFlow::Continue(())
        };
        let on_line = &mut |number, line: &[u8]| match number <= log.end().newlines {
            true => observe(Observation::Line(number, output::clean(&line[..line.len().min(1000)]))),
            false => ControlFlow::Break(()),
        };
        let on_match = &mut |number, line: &[u8]| {
            rows += 1;
            let row = self.watch.as_ref().filter(|_| rows <= ROWS_A_LOOK).map(|watch| watch.row(number, line));
            observe(Observation::Match(number, row))
        };
        let on_ready = &mut |number, _: &[u8]| observe(Observation::ReadyLine(number));
        let mut on_found;
        let mut readers = Vec::new();
        if reads_errors && log.end() > self.error_cursor {
            readers.push(Reader { pattern: &*EVENTFUL, cursor: &mut self.error_cursor, on_match: on_line });
        }
        if let Some(pattern) = ready {
            readers.push(Reader { pattern, cursor: &mut self.ready_cursor, on_match: on_ready });
        }
        if let Some(pattern) = &self.watch {
            readers.push(Reader { pattern, cursor: &mut self.watch_cursor, on_match });
        }
        if let Some(Search { pattern, from, cursor, found: found @ None }) = search {
            let first_line = log.first_line_after(*from);
            on_found = move |number, _: &[u8]| {
                *found = found.or(Some(number).filter(|&number| number >= first_line));
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            readers.push(Reader { pattern, cursor, on_match: &mut on_found });
        }
        output::read_on(log, &mut readers, Instant::now() + READ_TIME);
        readers.iter().all(|reader| *reader.cursor >= log.end())
    }

    pub fn expect_edit(&mut self) {
        self.monitor.step(Observation::Editing(self.end), sys::uptime_ms());
    }

    /// For a command in the foreground, whose output so far ends in `text`.
    pub fn look_at_foreground(&mut self, family: Family, printed: Printed, text: &str) {
        let now = sys::uptime_ms();
        if self.monitor.printed != printed {
            self.monitor.step(Observation::Printed(printed), now);
            self.monitor.step(Observation::LastWords(LastWords::of_text(text)), now);
        }
        self.monitor.step(processes_of(family, None, None, || text.into()), now);
    }

    /// For one who looks once, and so takes what is idle now for idle since its last output.
    pub fn glance(mut self, job: &Observed, processes: &ProcessTable) -> Monitor {
        const LINES: u64 = 5000;
        let log = job.log().ok();
        self.error_cursor =
            log.as_ref().map(|log| log.line_start(log.lines().saturating_sub(LINES))).unwrap_or_default();
        self.watch_cursor = log.as_ref().map(Log::end).unwrap_or_default();
        self.look(job, log.as_ref(), Look { is_fresh: true, processes: Some(processes), ..Look::default() });
        self.monitor.assume_no_change();
        self.monitor
    }
}

fn processes_of(
    mut family: Family,
    table: Option<&ProcessTable>,
    terminal: Option<&str>,
    printed: impl FnOnce() -> String,
) -> Observation {
    let census = match table {
        Some(table) => family.count(table),
        None => family.count(&family.table()),
    };
    Observation::Processes(census.vitals(family.shell(), terminal), addresses(&census, printed))
}
