//! One pass over a whole log for the lines that signal something.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::BuildHasher;

use super::line::{Role, judge_alone};
use crate::log::Log;
use crate::output::scan::scan_all;
use crate::output::signs::NOTABLE;

/// Of each role, at either end.
const MAX_LINES: usize = 20;
const ROLES: usize = Role::Plain as usize;
const MAX_TALLIES: usize = 5;
const MAX_REMEMBERED_SHAPES: usize = 10_000;

/// Line numbers, in order.
#[derive(Default)]
pub struct Findings {
    /// For each role, the first lines of its first shapes.
    first: [Vec<u64>; ROLES],
    /// And the last lines of its last shapes, each with its shape.
    last: [VecDeque<(u64, u64)>; ROLES],
    /// The last few that count a failure. The very last summary may be of a part that passed.
    pub tallies: VecDeque<u64>,
}

impl Findings {
    pub fn collect(log: &Log, first: u64) -> Self {
        let (mut found, mut judged) = (Self::default(), HashMap::new());
        let (mut shape, mut listed) = (Vec::new(), HashSet::new());
        scan_all(log, first, &*NOTABLE, |number, line| {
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
            if !matches!(role, Role::Cause | Role::Logged | Role::Wrapper | Role::Title | Role::Hint) {
                return;
            }
            let (first, last) = (&mut found.first[role as usize], &mut found.last[role as usize]);
            if first.len() < MAX_LINES && listed.insert(hash) {
                first.push(number);
            }
            match last.iter_mut().rfind(|(shape, _)| *shape == hash) {
                Some((_, line)) => *line = number,
                None => last.push_back((hash, number)),
            }
            last.drain(..last.len().saturating_sub(MAX_LINES));
        });
        found
    }

    pub fn of(&self, roles: &[Role]) -> Vec<u64> {
        let of_role = |&role: &Role| {
            self.first[role as usize].iter().copied().chain(self.last[role as usize].iter().map(|&(_, line)| line))
        };
        let lines: BTreeSet<u64> = roles.iter().flat_map(of_role).collect();
        lines.into_iter().collect()
    }
}
