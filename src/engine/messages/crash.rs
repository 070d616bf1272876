//! Telling of a crash after which a service is started again.

use super::wording;
use crate::engine::monitor::Observed;
use crate::engine::protocol::{Call, Receipt, Telling};
use crate::output::{self, Verdict};

const CAUSE_BYTES: usize = 1000;

/// With a line for the person. A cause is told once, however often it strikes.
pub fn crash(job: &Observed, withholds: bool, call: &Call) -> Option<(Telling, String)> {
    let crash = job.record.crash.filter(|_| job.ending.is_none())?;
    let name = Some(format!("restart:{}", crash.count)).filter(|name| !call.has_told(job, name))?;
    let (log, shown) = (call.log_of(job).ok()?, call.shown(job));
    let gist = output::cause_within(&log, crash.first_line, crash.last_line).unwrap_or_default();
    let cause = format!("cause:{}", output::fingerprint(&gist.replace(|it: char| it.is_ascii_digit(), "")));
    let (header, is_known) = (wording::crashed(job, crash, call), call.has_told(job, &cause));
    let told = Telling::new(header, [Receipt { incidents: vec![name, cause], ..Receipt::for_lines(job, []) }]);
    let for_person = format!("{} crashed, and is started again: {gist}", wording::plain_name(job));
    if is_known {
        return Some((told.then("The cause is as before."), for_person));
    }
    let has = |line| line > crash.last_line || shown.has_whole(&log, line);
    let digest = log.digest(crash.first_line, Verdict::Died, CAUSE_BYTES, has);
    let lines = Telling::new(digest.text, [Receipt::for_whole_lines(job, &log, digest.spans)]);
    Some((told.then(if withholds { lines.withheld() } else { lines }), for_person))
}
