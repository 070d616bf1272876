//! Jobs of the same command and directory: a start is refused beside one, and a restart stops it.

use anyhow::{Result, anyhow, ensure};

use super::calls::Call;
use super::protocol::Run;
use super::report::JobReport;
use super::run::no_process;
use super::table::Entry;
use super::telling::Telling;
use super::{Engine, wording};
use crate::control::wire::NotStarted;
use crate::job::Stopper;
use crate::route::Caller;

impl Engine {
    /// For a restart, and only if a new job is likely to take their place.
    pub(super) fn stop_twins(&self, run: &Run, call: &Call) -> Result<Telling> {
        let restarts = run.job.as_ref().is_some_and(|job| job.restart == Some(true));
        let (twins, by) = match run.job.as_ref().and_then(|job| job.replaces) {
            Some(old) => (self.table.select(|entry| entry.job.id() == old && !entry.job.is_over()), Stopper::User),
            None => (self.twins_of(run, |entry| restarts && self.table.is_own(&entry.job)), Stopper::Agent),
        };
        if !twins.is_empty() {
            self.refuse_duplicate(run, &twins, call)?;
            self.store
                .try_writing()
                .map_err(|error| anyhow!(wording::not_restarted(&self.store.unwritable(&error))))?;
            self.spare.replenish().map_err(no_process)?;
            ensure!(!call.is_cancelled(), wording::not_started(&NotStarted::Aborted));
        }
        let stop = |twin: &Entry| Ok(self.stop(&twin.job.id().to_string(), by, call)?.telling);
        Ok(Telling::join(twins.iter().map(stop).collect::<Result<Vec<_>>>()?, "\n"))
    }

    /// The guard lifts when the shell exits, though a restart also stops what that left. Of others' jobs, only servers count.
    pub(super) fn refuse_duplicate(&self, run: &Run, leaving: &[Entry], call: &Call) -> Result<()> {
        let stays = |twin: &Entry| leaving.iter().all(|other| other.job.id() != twin.job.id());
        for twin in self.twins_of(run, |twin| twin.job.ending.is_none() && !twin.job.record.leftover && stays(twin)) {
            ensure!(
                !self.table.is_own(&twin.job),
                wording::duplicate(&twin.job, twin.in_session, run.caller, call.tools())
            );
            let urls = JobReport::of_one(&twin.job).urls;
            let is_server = twin.keeper.is_some() && twin.job.record.spec.serves(&urls);
            ensure!(
                !is_server,
                wording::foreign_duplicate(&twin.job, &urls, self.table.foreign(&twin).unwrap_or("another Pi"))
            );
        }
        Ok(())
    }

    /// Those of which some process still runs.
    fn twins_of(&self, run: &Run, counts: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.table.select(|entry| {
            let spec = &entry.job.record.spec;
            let is_same = run.answer().is_none() && spec.cwd == run.cwd && spec.command.trim() == run.command.trim();
            is_same && (!spec.hidden || run.caller == Caller::Person) && counts(entry) && !entry.job.is_over()
        })
    }
}
