//! Which ended jobs to keep.

use super::{Job, Store};
use crate::job::{JobId, Owner};

const MAX_LOG_BYTES: u64 = 2 << 30;
const UNTOLD_RECORD_MS: u64 = 30 * 24 * 3600 * 1000;
/// A notice that waits for a busy agent still needs its log.
const PENDING_NOTICE_MS: u64 = 10 * 60 * 1000;

struct Ended {
    age_ms: u64,
    log_bytes: u64,
    untold: bool,
    owner_alive: bool,
}

#[derive(Debug, PartialEq)]
enum Fate {
    Keep,
    KeepRecord,
    Remove,
}

/// `jobs` come newest first. With `keep` 0, each session removes its own logs, and only size and age remove one here.
fn fates(jobs: &[Ended], keep: usize) -> Vec<Fate> {
    let mut bytes = 0;
    let fate = |(rank, job): (usize, &Ended)| {
        bytes += job.log_bytes;
        let is_wanted = if keep == 0 { job.log_bytes > 0 && job.age_ms < UNTOLD_RECORD_MS } else { rank < keep };
        let within_limits = is_wanted && (rank == 0 || bytes <= MAX_LOG_BYTES);
        if within_limits || (job.untold && job.owner_alive && job.age_ms < PENDING_NOTICE_MS) {
            Fate::Keep
        } else if (job.untold || keep == 0) && job.age_ms < UNTOLD_RECORD_MS {
            Fate::KeepRecord
        } else {
            Fate::Remove
        }
    };
    jobs.iter().enumerate().map(fate).collect()
}

impl Store {
    /// Returns the jobs that it removed whole.
    pub fn prune(&self, jobs: &[Job], keep: usize) -> Vec<JobId> {
        let age_ms =
            |job: &Job| job.record.age_ms().saturating_sub(job.runtime_ms()).saturating_sub(job.record.queued_ms);
        let mut ended: Vec<&Job> = jobs.iter().filter(|job| job.is_over()).collect();
        ended.sort_by_cached_key(|job| age_ms(job));
        let facts = |job: &&Job| {
            let untold = !job.marks.told && job.record.spec.anchor.is_some();
            let may_live = |owner: &Owner| !job.record.is_local() || owner.process.is_alive();
            Ended {
                age_ms: age_ms(job),
                log_bytes: job.folder.output_bytes(),
                untold,
                owner_alive: untold && job.record.spec.owner.as_ref().is_some_and(may_live),
            }
        };
        let mut removed = Vec::new();
        for (job, fate) in ended.iter().zip(fates(&ended.iter().map(facts).collect::<Vec<_>>(), keep)) {
            match fate {
                Fate::Keep => {}
                _ if !job.may_be_removed() => {}
                Fate::KeepRecord => job.folder.remove_log(),
                Fate::Remove => {
                    job.folder.remove();
                    removed.push(job.id());
                }
            }
        }
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::Fate::*;
    use super::*;

    const TOLD: Ended = Ended { age_ms: 0, log_bytes: 10, untold: false, owner_alive: false };

    #[test]
    fn the_newest_logs_stay_within_a_count_and_a_size() {
        assert_eq!(fates(&[TOLD, TOLD, TOLD], 2), [Keep, Keep, Remove]);
        let large = || Ended { log_bytes: 900 << 20, ..TOLD };
        assert_eq!(fates(&[large(), large(), large()], 50), [Keep, Keep, Remove]);
        assert_eq!(fates(&[TOLD, TOLD], 0), [Keep, Keep]);
        let old = Ended { age_ms: UNTOLD_RECORD_MS, ..TOLD };
        assert_eq!(fates(&[large(), large(), large(), old], 0), [Keep, Keep, KeepRecord, Remove]);
    }

    #[test]
    fn an_untold_ending_keeps_its_record_for_thirty_days() {
        let untold = |age_ms, owner_alive| Ended { age_ms, untold: true, owner_alive, ..TOLD };
        let jobs = [
            TOLD,
            untold(0, true),
            untold(0, false),
            untold(UNTOLD_RECORD_MS - 1, true),
            untold(UNTOLD_RECORD_MS, true),
        ];
        assert_eq!(fates(&jobs, 1), [Keep, Keep, KeepRecord, KeepRecord, Remove]);
    }
}
