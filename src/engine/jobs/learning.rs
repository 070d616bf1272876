//! Which runs are worth remembering for routing.

use super::Jobs;
use crate::config::Mode;
use crate::job::{Cause, JobSpec};
use crate::route::WAS_QUICK_MS;
use crate::store::History;
use crate::trace::OrTrace;

impl Jobs {
    /// `cause` is `None` while the command still runs. History is a convenience, so a failure to write it is let go.
    pub fn learn(&self, history: &mut History, spec: &JobSpec, ms: u64, cause: Option<Cause>) {
        let config = self.config();
        let window = config.settings.window_ms();
        if !config.settings.learn || config.settings.mode != Mode::Auto || window == 0 {
            return;
        }
        let JobSpec { cwd, command, slow: is_known_slow, .. } = spec;
        let last = history.last_run_ms(cwd, command);
        let worth_knowing = *is_known_slow || ms >= window || last.is_some();
        // A run that was cut short shows only that the command takes at least so long.
        let is_telling = matches!(cause, Some(Cause::Exit(_))) || (ms >= window.min(WAS_QUICK_MS) && last < Some(ms));
        if worth_knowing && is_telling {
            history.record(cwd, command, ms).or_trace("writing the history");
        }
    }
}
