//! Looks for a running server's errors after it has printed, so an idle one costs nothing and a flood little.

use std::time::{Duration, Instant};

use super::Engine;
use super::report::JobReport;
use super::table::Entry;
use crate::control::wire::Order;
use crate::job::JobId;

/// Between two looks at a job that never falls quiet.
pub const LOOK_PAUSE: Duration = Duration::from_secs(2);

impl Engine {
    /// Returns when to look again, if it goes on printing.
    pub(super) fn look_out(&self, id: JobId) -> Option<Instant> {
        let entry =
            self.table.get(id).ok().filter(|entry| entry.job.ending.is_none() && !entry.job.record.spec.ends)?;
        // A server says so when it listens.
        if entry.urls.is_empty() {
            self.note_urls(id, &JobReport::of_one(&entry.job).urls);
        }
        self.read_errors(&self.table.get(id).ok()?).then(|| Instant::now() + LOOK_PAUSE)
    }

    /// Whether there were new lines to read.
    pub(super) fn read_errors(&self, entry: &Entry) -> bool {
        let Some(log) = (entry.serves() && self.config().settings.alerts).then(|| entry.job.log().ok()).flatten()
        else {
            return false;
        };
        let mut errors = entry.errors.lock();
        let has_read = errors.catch_up(&log);
        let unseen = errors.open.iter().find(|error| error.line > entry.error_seen_to).map(|error| error.text.clone());
        if unseen != entry.error {
            self.table.update(entry.job.id(), |entry| entry.error = unseen);
        }
        has_read
    }

    /// A job that turns out to be a server loses a limit that nobody asked for.
    pub(super) fn note_urls(&self, id: JobId, urls: &[String]) {
        let Some(Entry { job, keeper, .. }) = self.table.get(id).ok().filter(|entry| entry.urls != urls) else {
            return;
        };
        self.table.update(id, |entry| entry.urls = urls.to_vec());
        let (spec, is_limited) = (&job.record.spec, job.record.timeout_ms.is_some() && !self.config().limits_endless);
        if is_limited && !(urls.is_empty() || spec.ends || spec.slow) && self.table.is_own(&job) {
            keeper.iter().for_each(|keeper| keeper.send(&Order::Unlimit));
        }
    }
}
