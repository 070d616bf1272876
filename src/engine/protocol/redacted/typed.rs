//! The lines that have been typed into each job. A redactor may go by the command, and in a shell each line is one.
//!
//! They may hold a password, so they are kept only in memory.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use parking_lot::Mutex;

use crate::store::Job;

/// For each job's key, what was typed, with the line of its log from which on the reply stands.
#[derive(Default)]
pub struct Typed(Mutex<HashMap<String, Vec<(u64, String)>>>);

impl Typed {
    pub fn add(&self, job: &Job, first_line: u64, command: String) {
        self.0.lock().entry(job.record.key()).or_default().push((first_line, command));
    }

    /// Each command with the lines of the log that answer it: those up to the next, or all that follow.
    pub fn replies_in(&self, job: &Job) -> Vec<(RangeInclusive<u64>, String)> {
        let typed = self.0.lock().get(&job.record.key()).cloned().unwrap_or_default();
        let last_lines = typed.iter().skip(1).map(|(next, _)| next.saturating_sub(1)).chain([u64::MAX]);
        typed.iter().zip(last_lines).map(|((first, command), last)| (*first..=last, command.clone())).collect()
    }
}
