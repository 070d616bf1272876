//! What a watcher or a reloading server makes of the model's edit, and when it has done so.

use super::{Kind, Monitor, State};
use crate::log::Position;
use crate::output::{Watching, without_prefix};
use crate::sys::Vitals;

/// No edit holds anything up for longer.
const LIMIT_MS: u64 = 5000;
/// After its own word that a build is over, for the rest of that report.
const REPORT_MS: u64 = 100;
/// With no such word, a job has settled once it has done nothing for so long.
const CALM_MS: u64 = 300;
/// The same for one that has printed errors and has yet to listen again.
const DOWN_MS: u64 = 1000;
pub(super) const LOOK_MS: u64 = 50;

/// A job as it was just before an edit.
#[derive(Clone)]
pub struct Before {
    pub end: Position,
    /// The text of each open error with its count, and the line of the first.
    errors: Vec<(String, u64)>,
    pub error_line: Option<u64>,
    /// Otherwise, its output and its use of the CPU say nothing of an edit.
    was_quiet: bool,
    was_idle: bool,
}

#[derive(Clone)]
pub struct Reaction {
    /// The first edit of those that have not been told of, and the last.
    pub first: Before,
    last: Before,
    edited_at: u64,
    active_at: u64,
    /// The line that began the latest build, as of the last look at the processes.
    began_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Rebuilding,
    NewErrors,
    SameErrors,
    Mended,
}

impl Monitor {
    pub(super) fn before_edit(&self, end: Position) -> Before {
        Before {
            end,
            errors: self.open_errors(),
            error_line: self.errors.open.front().map(|error| error.line),
            was_quiet: self.traits.kind == Kind::Watcher || self.quiet_ms() >= CALM_MS,
            was_idle: self.traits.kind == Kind::Watcher || !self.was_busy,
        }
    }

    fn open_errors(&self) -> Vec<(String, u64)> {
        self.errors.open.iter().map(|error| (without_prefix(&error.text).into(), error.count)).collect()
    }

    pub(super) fn after_edit(&mut self, is_last_told: bool, now: u64) {
        let Some(last) = self.before.clone() else { return };
        let last_line = last.end.newlines;
        let is_untold = !is_last_told && (self.is_reacting() || self.outcome().is_some());
        let first = self.reaction.take().filter(|_| is_untold).map_or(last.clone(), |it| it.first);
        self.reaction = Some(Reaction { first, last, edited_at: now, active_at: 0, began_at: last_line });
    }

    /// Call it before `vitals` become the monitor's own.
    pub(super) fn see_reaction(&mut self, vitals: &Vitals, now: u64) {
        let is_busy = vitals.is_runnable || vitals.cpu_ms > self.vitals.cpu_ms + now.saturating_sub(self.looked_at) / 2;
        let (is_reacting, began_at) = (self.is_reacting(), self.errors.began_at);
        let Some(reaction) = &mut self.reaction else { return };
        let counts_work = reaction.last.was_idle || began_at > reaction.last.end.newlines;
        if began_at > reaction.began_at || (is_reacting && counts_work && (is_busy || vitals.pids != self.vitals.pids))
        {
            (reaction.active_at, reaction.began_at) = (now, began_at.max(reaction.began_at));
        } else if is_reacting && reaction.last.was_quiet && self.printed.at >= reaction.edited_at {
            reaction.active_at = self.printed.at.max(reaction.active_at);
        }
    }

    fn watching(&self) -> Watching {
        self.errors.watching.max(self.traits.watching)
    }

    pub fn is_known_to_reload(&self) -> bool {
        self.traits.tells_edits && self.serves() && self.watching() != Watching::Unknown
    }

    /// How long it may take to notice an edit.
    fn notice_ms(&self) -> u64 {
        match self.watching() {
            Watching::Unknown => 200,
            Watching::Notified => 600,
            Watching::Polling => 1300,
        }
    }

    /// It has begun a build since that line, and has not shown how that went.
    fn is_building_since(&self, line: u64) -> bool {
        let errors = &self.errors;
        let is_to_report = errors.reports_success || self.traits.kind == Kind::Watcher && errors.ended_at > 0;
        errors.began_at > line.max(errors.ended_at) && errors.open.is_empty() && (is_to_report || self.is_down())
    }

    fn is_down(&self) -> bool {
        self.has_listened && self.urls.is_empty()
    }

    /// More output may show that it is reacting after all.
    pub fn has_recent_edit(&self) -> bool {
        self.reaction.as_ref().is_some_and(|it| self.looked_at < it.edited_at + LIMIT_MS)
    }

    /// It may yet react to the last edit, or has not settled since.
    pub fn is_reacting(&self) -> bool {
        let Some(Reaction { last, edited_at, active_at, began_at, .. }) = &self.reaction else { return false };
        let (line, errors, now) = (last.end.newlines, &self.errors, self.looked_at);
        let has_begun = errors.began_at > line;
        // A build that was under way at the edit has not seen it.
        let has_ended =
            errors.ended_at > line && (errors.began_at == 0 || has_begun && errors.ended_at >= errors.began_at);
        let is_restarting = self.is_down() && (has_begun || *active_at > 0);
        let calm_ms = now.saturating_sub(*active_at.max(edited_at));
        match errors.open.is_empty() {
            _ if !self.has_recent_edit() || matches!(self.state, State::Ended { .. }) => false,
            _ if errors.began_at > *began_at => true,
            true if is_restarting || self.is_building_since(line) => true,
            _ if has_ended => now < edited_at + REPORT_MS || (last.was_quiet && self.quiet_ms() < REPORT_MS),
            _ if is_restarting => calm_ms < DOWN_MS,
            _ if has_begun => calm_ms < CALM_MS,
            _ => now < edited_at + self.notice_ms() || now < active_at + CALM_MS,
        }
    }

    /// `None` if it has not reacted, or was and is without error.
    pub fn outcome(&self) -> Option<Outcome> {
        let (Before { end, errors: before, .. }, errors) = (&self.reaction.as_ref()?.first, &self.errors);
        let has_begun = errors.began_at > end.newlines;
        let has_reacted = has_begun || errors.ended_at > end.newlines;
        match errors.open.back() {
            None if has_begun && self.is_reacting() && (errors.began_at > errors.ended_at || self.is_down()) => {
                Some(Outcome::Rebuilding)
            }
            // The edit may have changed the very words with which a server reports its start.
            None if self.is_building_since(end.newlines) => {
                (self.urls.is_empty() || self.is_busy()).then_some(Outcome::Rebuilding)
            }
            None => (has_reacted && !before.is_empty()).then_some(Outcome::Mended),
            Some(_) if has_begun && *before == self.open_errors() => Some(Outcome::SameErrors),
            Some(latest) => (has_reacted || latest.line > end.newlines).then_some(Outcome::NewErrors),
        }
    }

    /// Under which a receipt holds that the outcome has been told.
    pub fn outcome_name(&self) -> Option<String> {
        let state = if self.outcome()? == Outcome::Rebuilding { "rebuilding" } else { "edit" };
        Some(format!("{state}:{}", self.reaction.as_ref()?.last.end.offset))
    }

    /// The last line that is of a build from before the last edit, or 0.
    pub fn outdated_to(&self) -> u64 {
        let Some(Reaction { last, edited_at, .. }) = &self.reaction else { return 0 };
        let (line, errors) = (last.end.newlines, &self.errors);
        let is_bound_to_build = self.traits.kind == Kind::Watcher && self.looked_at < edited_at + 2 * LIMIT_MS;
        let has_reacted = errors.began_at.max(errors.ended_at) > line;
        // A build may have begun just before the file was written, and another have followed.
        if is_bound_to_build || has_reacted { line.max(errors.began_at.saturating_sub(1)) } else { 0 }
    }
}
