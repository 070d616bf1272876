//! One pass over a whole log for the lines that signal something.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::BuildHasher;

use super::line::{Role, judge_alone};
use crate::log::Log;
use crate::output::scan::scan_all;
use crate::output::signs::NOTABLE;

/// Of each role.
const MAX_LINES: usize = 40;
const MAX_TALLIES: usize = 5;
const MAX_REMEMBERED_SHAPES: usize = 10_000;

/// Line numbers, in order.
#[derive(Default)]
pub struct Findings {
    /// The first of each shape.
    lines: Vec<(Role, u64)>,
    pub last_cause: Option<u64>,
    pub last_logged: Option<u64>,
    /// The last few that count a failure. The very last summary may be of a part that passed.
    pub tallies: VecDeque<u64>,
}

impl Findings {
    pub fn collect(log: &Log, first: u64) -> Self {
        let (mut found, mut judged, mut counts) = (Self::default(), HashMap::new(), [0; Role::Plain as usize]);
        let (mut shape, mut listed) = (Vec::new(), HashSet::new());
        scan_all(log, first, &NOTABLE, |number, line| {
            // A count of none is no failure, so a shape keeps a lone zero apart from other numbers.
            shape.clear();
            for run in line.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
                let is_any_number = run[0].is_ascii_digit() && !matches!(run, b"0" | b"50" | b"60");
                shape.extend_from_slice(if is_any_number { b"1" } else { run });
            }
            let hash = judged.hasher().hash_one(&shape);
            if judged.len() > MAX_REMEMBERED_SHAPES {
                judged.clear();
            }
            let (role, is_tally) = *judged.entry(hash).or_insert_with(|| judge_alone(&String::from_utf8_lossy(line)));
            if is_tally {
                found.tallies.push_back(number);
                found.tallies.drain(..found.tallies.len().saturating_sub(MAX_TALLIES));
            }
            match role {
                Role::Cause => found.last_cause = Some(number),
                Role::Logged => found.last_logged = Some(number),
                Role::Wrapper | Role::Title | Role::Hint => {}
                _ => return,
            }
            if counts[role as usize] < MAX_LINES && listed.insert(hash) {
                counts[role as usize] += 1;
                found.lines.push((role, number));
            }
        });
        found
    }

    pub fn of(&self, roles: &[Role]) -> Vec<u64> {
        self.lines.iter().filter(|(role, _)| roles.contains(role)).map(|&(_, line)| line).collect()
    }
}
