//! How a job stands in the person's lists: the words for its state, and whether it needs their attention.

use crate::engine::monitor::{Breakage, Observed, State};
use crate::engine::protocol::Attention;
use crate::job::{Cause, Status};
use crate::store::Job;

impl Attention {
    /// `has_error`: an open one that the person has not looked at. `later` are the jobs that started after it.
    pub fn of<'a>(job: &Observed, has_error: bool, mut later: impl Iterator<Item = &'a Job>) -> Option<Self> {
        match job.monitor.state {
            State::Asking(_) => Some(Self::Asking),
            State::Broken(_) => Some(Self::Broken),
            State::Hung => Some(Self::Hung),
            _ if has_error && !job.is_over() => Some(Self::Error),
            _ if is_unread_failure(job) && !later.any(|new| takes_place_of(new, job)) => Some(Self::Failure),
            _ => None,
        }
    }
}

pub fn is_unread_failure(job: &Job) -> bool {
    let is_failure = |cause: Cause| cause.status() != Status::Completed && !matches!(cause, Cause::Stopped(_));
    !job.marks.seen && job.cause().is_some_and(is_failure)
}

/// As its restart, or as a new start under its name.
fn takes_place_of(new: &Job, old: &Job) -> bool {
    let (now, was) = (&new.record.spec, &old.record.spec);
    (now.name.is_some() && now.name == was.name && now.cwd == was.cwd)
        || now.first_key.as_ref().is_some_and(|lineage| *lineage == old.record.lineage())
}

/// A list has the lowest first: what needs attention, then what runs, what is queued, and the rest.
pub fn rank(attention: Option<Attention>, job: &Job, is_live: bool) -> u8 {
    let calm = Attention::Failure as u8 + 1;
    match attention {
        Some(attention) => attention as u8,
        None if is_live => calm + u8::from(job.status() == Status::Queued),
        None => calm + 2,
    }
}

/// Short enough for a column.
pub fn state_words(job: &Observed) -> String {
    match (job.cause(), job.record.spec.after) {
        (None, Some(after)) if job.record.queued => format!("queued after {after}"),
        (None, _) if job.monitor.state == State::Broken(Breakage::Restarting) => "crashed".into(),
        (None, _) => {
            let restarts = job.record.crash.map(|crash| format!(" ↻{}", crash.count));
            format!("{}{}", <&str>::from(job.monitor.state), restarts.unwrap_or_default())
        }
        (Some(Cause::Timeout), _) => "timed out".into(),
        (Some(Cause::Stopped(_)), _) => "stopped".into(),
        (Some(Cause::Lost), _) => "lost".into(),
        (Some(Cause::Skipped), _) => "skipped".into(),
        (Some(cause), _) => cause.exit_code().map_or("ended".into(), |code| format!("exit {code}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::monitor::{Monitor, Question};
    use crate::job::Stopper;
    use crate::testing::job;

    #[test]
    fn a_failure_needs_attention_until_it_is_read_or_replaced() {
        let attention = |job: &Job, later: &[Job]| {
            Attention::of(&Observed::new(job.clone(), Monitor::default()), false, later.iter())
        };
        let mut failed = job(1, Some(Cause::Exit(1)));
        failed.record.spec.name = Some("api".into());
        let [other, mut restart, mut namesake] = [2, 3, 4].map(|id| job(id, None));
        restart.record.spec.first_key = Some(failed.record.lineage());
        namesake.record.spec.name = Some("api".into());
        assert_eq!(attention(&failed, &[other]), Some(Attention::Failure));
        assert_eq!([attention(&failed, &[restart]), attention(&failed, &[namesake])], [None, None]);
        failed.marks.seen = true;
        assert_eq!(attention(&failed, &[]), None);
        assert_eq!(attention(&job(1, Some(Cause::Stopped(Stopper::User))), &[]), None);
    }

    #[test]
    fn what_needs_attention_ranks_first() {
        let rank_in = |state, has_error| {
            let mut monitor = Monitor::default();
            monitor.state = state;
            let job = Observed::new(job(1, None), monitor);
            rank(Attention::of(&job, has_error, std::iter::empty()), &job, true)
        };
        let (ended, mut queued) = (job(1, Some(Cause::Exit(1))), job(2, None));
        queued.record.queued = true;
        let ranks = [
            rank_in(State::Asking(Question::Prompt), true),
            rank_in(State::Broken(Breakage::Crash), false),
            rank_in(State::Hung, false),
            rank_in(State::Working, true),
            rank(Some(Attention::Failure), &ended, false),
            rank_in(State::Silent { repeats_itself: false }, false),
            rank(None, &queued, true),
            rank(None, &ended, false),
        ];
        assert!(ranks.is_sorted_by(|a, b| a < b), "{ranks:?}");
    }
}
