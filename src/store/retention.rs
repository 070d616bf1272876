//! Which ended jobs to keep.

use std::collections::HashSet;

use super::{Job, Store};
use crate::job::{JobId, Owner};
use crate::sys;

const MAX_NAMES: usize = 100;
const MAX_LOG_BYTES: u64 = 2 << 30;
const UNTOLD_RECORD_MS: u64 = 30 * 24 * 3600 * 1000;
/// A notice that waits for a busy agent still needs its log.
const PENDING_NOTICE_MS: u64 = 10 * 60 * 1000;

struct Ended {
    age_ms: u64,
    /// Since its ending was told, or else since its end.
    told_ms: u64,
    /// Another job names it in `after`, or it is the one that its name restarts.
    is_followed: bool,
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
        // Only those count that ended after its notice, so a log that has just been named can be read.
        let later = jobs[..rank].partition_point(|other| other.age_ms <= job.told_ms);
        bytes += job.log_bytes;
        let is_wanted = if keep == 0 { job.log_bytes > 0 && job.age_ms < UNTOLD_RECORD_MS } else { later < keep };
        let within_limits = is_wanted && (rank == 0 || bytes <= MAX_LOG_BYTES);
        if within_limits || (job.untold && job.owner_alive && job.age_ms < PENDING_NOTICE_MS) {
            Fate::Keep
        } else if job.is_followed || ((job.untold || keep == 0) && job.age_ms < UNTOLD_RECORD_MS) {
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
        let followed: HashSet<_> =
            jobs.iter().flat_map(|job| job.record.spec.conditions()).map(|(lineage, _)| lineage).collect();
        let mut names = HashSet::new();
        let is_latest = |job: &&Job| {
            let spec = &job.record.spec;
            let is_worth_keeping = spec.by_person || spec.endless || spec.service.is_some();
            spec.name.clone().is_some_and(|name| is_worth_keeping && names.insert((spec.project().to_owned(), name)))
        };
        let named: HashSet<JobId> = jobs.iter().filter(is_latest).take(MAX_NAMES).map(Job::id).collect();
        let facts = |job: &&Job| {
            let untold = !job.marks.told && job.record.spec.anchor.is_some();
            let may_live = |owner: &Owner| !job.record.is_local() || owner.process.is_alive();
            Ended {
                age_ms: age_ms(job),
                told_ms: age_ms(job).min(sys::now_ms().saturating_sub(job.marks.told_at)),
                is_followed: followed.contains(&job.record.lineage())
                    || (keep > 0 && named.contains(&job.id()) && age_ms(job) < UNTOLD_RECORD_MS),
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

    const TOLD: Ended =
        Ended { age_ms: 0, told_ms: u64::MAX, is_followed: false, log_bytes: 10, untold: false, owner_alive: false };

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
    fn a_log_stays_until_others_have_ended_after_its_notice_and_a_record_while_a_job_follows_it() {
        let told = |age_ms, told_ms| Ended { age_ms, told_ms, ..TOLD };
        assert_eq!(fates(&[told(20, 10), told(30, 10), told(40, 10)], 1), [Keep, Keep, Keep]);
        assert_eq!(fates(&[told(5, 1), told(30, 10), told(40, 10)], 1), [Keep, Remove, Remove]);
        assert_eq!(fates(&[TOLD, Ended { is_followed: true, ..TOLD }], 1), [Keep, KeepRecord]);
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
