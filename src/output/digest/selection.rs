//! The lines that have been chosen, within a budget, and how they are shown.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::line::Role;
use super::passage::Entry;

const EARLIER: &str = "[Earlier, before it ran on:]";
/// How much more a line must be worth in a full digest than in an empty one. A small one is never full.
const RISE: f32 = 0.18;
pub const USUAL_BYTES: usize = 4096;
/// How much is shown of a line of at least that worth, and of any other.
const LINE_BYTES: [(f32, usize); 2] = [(0.7, 700), (0.45, 360)];
const SHORT_BYTES: usize = 220;
const GAP_BYTES: usize = 40;

pub struct Digest {
    pub text: String,
    /// The first and last line of each of its rows.
    pub spans: Vec<(u64, u64)>,
    /// Some lines were left out because the reader has them.
    pub repeats_some: bool,
}

#[derive(Clone)]
pub struct Selection {
    taken: BTreeMap<(u64, usize), Entry>,
    budget: usize,
    spent: usize,
    /// The lines from this one on are shown first.
    lead: u64,
    remark: Option<String>,
    /// Those whose prefix has been paid for, in either part.
    sources: HashMap<(bool, String), usize>,
}

impl Selection {
    pub fn new(budget: usize) -> Self {
        Self { taken: BTreeMap::new(), budget, spent: 0, lead: 0, remark: None, sources: HashMap::new() }
    }

    fn pay(&mut self, cost: usize) -> bool {
        let fits = self.spent + cost <= self.budget;
        self.spent += if fits { cost } else { 0 };
        fits
    }

    /// Call it before any line is offered.
    pub fn lead_from(&mut self, line: u64) {
        self.lead = if self.pay(EARLIER.len() + 1) { line } else { 0 };
    }

    pub fn remark(&mut self, remark: String) {
        self.remark = self.pay(remark.len() + 1).then_some(remark);
    }

    fn group_of(&self, entry: &Entry) -> (bool, String) {
        (entry.id.0 < self.lead, entry.source.clone())
    }

    /// Takes the entries that fit, spending no more than `share`, or one line if that costs more.
    pub fn offer<'a>(&mut self, entries: impl IntoIterator<Item = &'a Entry>, share: usize) {
        let before = self.spent;
        for entry in entries {
            // One row of a group shows its prefix, and that may be any of them.
            let (group, prefix) = (self.group_of(entry), entry.cost(false) - entry.cost(true));
            let paid = self.sources.get(&group).copied().unwrap_or(0);
            let cost = entry.cost(true) + prefix.saturating_sub(paid);
            let is_in_share = self.spent == before || self.spent - before + cost <= share;
            if !self.taken.contains_key(&entry.id) && is_in_share && self.pay(cost) {
                self.taken.insert(entry.id, entry.clone());
                self.sources.insert(group, paid.max(prefix));
            }
        }
    }

    /// The fuller the digest, the more a line must be worth, so that room is not filled for its own sake.
    pub fn offer_ranked(&mut self, ranked: &[(f32, &Entry)], least: f32) {
        for &(worth, entry) in ranked {
            if worth < least + RISE * self.spent as f32 / self.budget.max(USUAL_BYTES) as f32 {
                break;
            }
            let bytes = LINE_BYTES.iter().find(|(from, _)| worth >= *from).map_or(SHORT_BYTES, |(_, bytes)| *bytes);
            self.offer([&entry.shortened(bytes)], usize::MAX);
        }
    }

    /// A short line between two that are shown costs little more than the mark of its omission.
    pub fn close_gaps(&mut self, passage: &[Entry]) {
        for three in passage.windows(3) {
            let is_between =
                [&three[0], &three[2]].iter().all(|it| self.taken.contains_key(&it.id) && it.source == three[1].source);
            if is_between && three[1].role != Role::Step && three[1].cost(true) <= GAP_BYTES {
                self.offer([&three[1]], usize::MAX);
            }
        }
    }

    /// Takes all of them or none.
    pub fn take_all(&mut self, entries: &[Entry]) -> bool {
        let mut trial = self.clone();
        trial.offer(entries, usize::MAX);
        let fits = trial.taken.len() == entries.len();
        if fits {
            *self = trial;
        }
        fits
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.taken.values()
    }

    pub fn render(&self, is_wanted: impl Fn(&Entry) -> bool) -> Digest {
        let mut entries: Vec<&Entry> = self.entries().filter(|entry| is_wanted(entry)).collect();
        // A runner's own summary comes last.
        let last_lines: HashMap<_, _> = entries.iter().map(|entry| (self.group_of(entry), entry.id)).collect();
        entries.sort_by_cached_key(|entry| (entry.id.0 < self.lead, last_lines[&self.group_of(entry)]));
        let (mut lines, mut prefixed, mut run) = (Vec::new(), HashSet::new(), 0);
        for (index, entry) in entries.iter().enumerate() {
            let previous = index.checked_sub(1).map(|index| entries[index]);
            if entry.id.0 < self.lead && previous.is_none_or(|previous| previous.id.0 >= self.lead) {
                lines.push(EARLIER.to_owned());
            } else if previous
                .is_some_and(|previous| previous.source != entry.source || previous.last_line() < entry.follows)
            {
                // Between single lines, their numbers are mark enough.
                lines.extend((std::mem::take(&mut run) > 1).then(|| "…".to_owned()));
            }
            run += 1;
            lines.push(entry.text(entry.has_long_prefix() && !prefixed.insert(self.group_of(entry))));
        }
        Digest {
            text: lines.into_iter().chain(self.remark.clone()).collect::<Vec<_>>().join("\n"),
            spans: entries.iter().map(|entry| (entry.id.0, entry.last_line())).collect(),
            repeats_some: entries.len() < self.taken.len(),
        }
    }
}
