//! What is known of a job before any look at it.

use crate::config::{Settings, to_ms};
use crate::job::{JobSpec, Ready};
use crate::output::Watching;
use crate::route::ENDLESS_MS;

/// How long the start of an unknown command may take.
const UNKNOWN_START_MS: u64 = 3000;

/// What the table of known commands says of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// A build or a test run, which is sure to end.
    Run,
    /// It is meant to run on, and may listen.
    Server,
    /// It builds or tests at each change, and serves nothing.
    Watcher,
    #[default]
    Unknown,
}

/// What a service's `ready` asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Awaited {
    #[default]
    Anything,
    Port(u16),
    Line,
}

#[derive(Clone, Copy, Default)]
pub struct Traits {
    pub kind: Kind,
    pub is_service: bool,
    pub awaited: Awaited,
    pub tty: bool,
    pub by_person: bool,
    /// As far as its command tells.
    pub watching: Watching,
    pub has_incidents: bool,
    pub tells_edits: bool,
    /// For how long it may count as starting.
    pub start_ms: u64,
    pub grace_ms: u64,
    /// `None` for a job of which silence is no sign.
    pub silent_after_ms: Option<u64>,
}

impl Traits {
    pub fn of(spec: &JobSpec, is_leftover: bool, settings: &Settings) -> Self {
        let kind = match spec {
            _ if spec.only_builds => Kind::Watcher,
            _ if spec.endless => Kind::Server,
            _ if spec.ends && !is_leftover => Kind::Run,
            _ => Kind::Unknown,
        };
        let awaited = match spec.ready() {
            None => Awaited::Anything,
            Some(&Ready::Port(port)) => Awaited::Port(port),
            Some(Ready::Pattern(_)) => Awaited::Line,
        };
        let start_ms = match kind {
            // It may be a worker, which will never show that it is ready.
            Kind::Server if spec.service.is_some() && awaited == Awaited::Anything => UNKNOWN_START_MS,
            Kind::Server | Kind::Watcher if settings.grace_ms() > 0 => ENDLESS_MS.min(settings.window_ms()),
            _ if spec.tty || !(spec.slow || spec.endless || is_leftover) => UNKNOWN_START_MS,
            _ => 0,
        };
        // An agent may think for long in silence.
        let has_incidents = settings.profile.is_native() && !is_leftover && spec.answer.is_none();
        let may_be_stuck = has_incidents && !(spec.endless || spec.detached || spec.by_person);
        let silent_after_ms = Some(to_ms(settings.stall_seconds)).filter(|&ms| may_be_stuck && ms > 0);
        let (tty, by_person, grace_ms) = (spec.tty, spec.by_person, settings.grace_ms());
        let watching = if spec.only_builds { Watching::Notified } else { Watching::of(&spec.command) };
        Self {
            kind,
            is_service: spec.service.is_some(),
            awaited,
            tty,
            by_person,
            watching,
            tells_edits: settings.alerts,
            has_incidents,
            start_ms,
            grace_ms,
            silent_after_ms,
        }
    }
}
