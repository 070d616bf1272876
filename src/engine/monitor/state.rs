//! What a job can be doing, and what follows from that for the model and for a queue.

use serde::Serialize;

use super::{Kind, Monitor};
use crate::output::LastWords;

/// How long an unknown command must hold a port to be taken for a server.
const STEADY_MS: u64 = 2000;
/// A question that has been idle for this long is told unasked.
const ASKING_MS: u64 = 1500;
/// An idle server that is not ready by this age holds its queue up.
const LATE_MS: u64 = 10_000;
/// How long a service that must become ready is waited for.
const IDLE_START_MS: u64 = 30_000;
const BUSY_START_MS: u64 = 600_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    #[default]
    Queued,
    Starting,
    Working,
    Ready(Proof),
    Broken(Breakage),
    Asking(Question),
    /// A known run has printed its final tally, and sits idle.
    Hung,
    Silent {
        repeats_itself: bool,
    },
    /// Success is exit code 0, with no failure that a pipe hides.
    Ended {
        has_succeeded: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    Port,
    CleanBuild,
    /// The port or the line that its `ready` names.
    Declared,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Breakage {
    /// A supervisor has said so.
    Crash,
    Traceback,
    FailedBuild,
    /// It has crashed, and its keeper is about to start it again.
    Restarting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Prompt,
    /// An editor waits for a terminal.
    Editor,
}

/// A state that is worth a notice. It is told once under its name, which a receipt holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Incident {
    pub name: String,
    pub audience: Audience,
}

/// When an incident is news to the model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Audience {
    Always,
    Waiting,
    WaitingForReady,
    WaitingForEnd,
    /// Print mode would otherwise stay for the job.
    Unattended,
}

/// What a job means to one that is queued after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    Now,
    Later,
    /// It won't come unless someone acts.
    Held,
    Never,
}

pub fn prompt_name(words: &LastWords) -> String {
    format!("prompt:{}", words.mark())
}

impl Monitor {
    /// A new question, tally or crash has a new name, while a job is silent or listens only once.
    pub fn state_name(&self) -> Option<String> {
        Some(match self.state {
            State::Asking(_) => prompt_name(&self.words),
            State::Broken(_) => format!("crash:{}", self.words.mark()),
            State::Hung | State::Ready(Proof::CleanBuild) => format!("finished:{}", self.words.mark()),
            State::Ready(Proof::Port | Proof::Declared) => "listens".into(),
            State::Silent { .. } => "silent".into(),
            State::Queued | State::Starting | State::Working | State::Ended { .. } => return None,
        })
    }

    pub fn incident(&self) -> Option<Incident> {
        let kind = self.traits.kind;
        let audience = match self.state {
            _ if !self.traits.has_incidents => return None,
            State::Broken(Breakage::Restarting) | State::Ready(Proof::Declared) => return None,
            State::Asking(_) if self.idle_ms() < ASKING_MS => return None,
            State::Asking(_) | State::Hung if self.traits.by_person => Audience::Waiting,
            State::Broken(Breakage::Crash) if matches!(kind, Kind::Run | Kind::Unknown) => Audience::Always,
            State::Broken(Breakage::FailedBuild) => Audience::Waiting,
            State::Broken(_) => Audience::WaitingForReady,
            State::Ready(Proof::CleanBuild) => Audience::WaitingForEnd,
            State::Ready(Proof::Port) if kind == Kind::Unknown && self.listened_ms() >= STEADY_MS => {
                Audience::Unattended
            }
            State::Ready(Proof::Port) => return None,
            _ => Audience::Always,
        };
        Some(Incident { name: self.state_name()?, audience })
    }

    /// For one who has said that the job is a server, and so takes the port of a known run too.
    pub fn is_ready_as_server(&self) -> bool {
        // A server may ask something, such as whether to send usage data, while it serves.
        let asks_aside = self.state == State::Asking(Question::Prompt) && self.has_proof();
        matches!(self.state, State::Ready(_))
            || asks_aside
            || (self.traits.kind == Kind::Run && !self.traits.is_service && self.has_port())
    }

    /// For one who brings services up: waiting longer would tell nothing. One that `must_be_ready` gets more time.
    pub fn is_start_over(&self, must_be_ready: bool) -> bool {
        let patience = match (must_be_ready, self.is_busy()) {
            (true, true) => BUSY_START_MS,
            (true, false) => IDLE_START_MS,
            (false, true) => LATE_MS,
            (false, false) => 0,
        };
        match self.state {
            State::Queued | State::Starting | State::Broken(Breakage::Restarting) => false,
            State::Working => self.traits.kind != Kind::Run && self.age_ms() >= patience,
            State::Asking(_) => self.idle_ms() >= ASKING_MS,
            _ => true,
        }
    }

    /// Only facts give a turn. `is_declared`: the caller has said that this job is a server.
    pub fn turn(&self, is_declared: bool) -> Turn {
        let is_server = is_declared || matches!(self.traits.kind, Kind::Server | Kind::Watcher);
        match self.state {
            State::Ended { has_succeeded: true } => Turn::Now,
            State::Ended { .. } => Turn::Never,
            _ if is_server && self.is_ready_as_server() => Turn::Now,
            State::Ready(_) if self.listened_ms() >= STEADY_MS => Turn::Held,
            State::Broken(Breakage::Restarting) => Turn::Later,
            State::Broken(_) | State::Hung | State::Silent { .. } => Turn::Held,
            State::Asking(_) if self.idle_ms() >= ASKING_MS => Turn::Held,
            State::Working if is_server && self.age_ms() >= LATE_MS && !self.is_busy() => Turn::Held,
            _ => Turn::Later,
        }
    }
}
