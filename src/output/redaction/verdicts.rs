//! Remembers what has become of each line, so that a stretch is redacted once however often it is read.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use parking_lot::Mutex;

use crate::log::{Filtered, Log};

/// What the verdicts that are kept may take, and what each of their changed lines takes besides its text.
const KEPT_BYTES: usize = 8 << 20;
const KEPT_LINE_BYTES: usize = 64;

/// What has become of the lines of one stretch.
pub struct Verdict {
    pub lines: RangeInclusive<u64>,
    /// Those of them that have not been left as they were.
    pub changed: BTreeMap<u64, Filtered>,
}

impl Verdict {
    fn on(&self, line: u64) -> Option<Filtered> {
        self.lines.contains(&line).then(|| self.changed.get(&line).cloned().unwrap_or(Filtered::Same))
    }

    fn bytes(&self) -> usize {
        let text_of = |line: &Filtered| if let Filtered::Changed(text) = line { text.len() } else { 0 };
        KEPT_LINE_BYTES + self.changed.values().map(|line| KEPT_LINE_BYTES + text_of(line)).sum::<usize>()
    }
}

#[derive(Default)]
pub struct Verdicts(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    by_first_line: BTreeMap<u64, Verdict>,
    bytes: usize,
}

impl Verdicts {
    /// `judge` is called only if no verdict that is kept covers the line.
    pub fn on(&self, log: &Log, line: u64, judge: impl FnOnce() -> Verdict) -> Filtered {
        let mut kept = self.0.lock();
        let nearest = kept.by_first_line.range(..=line).next_back();
        if let Some(known) = nearest.and_then(|(_, verdict)| verdict.on(line)) {
            return known;
        }
        if line > log.lines() {
            return Filtered::Hidden;
        }
        let verdict = judge();
        let filtered = verdict.on(line).unwrap_or(Filtered::Hidden);
        if kept.bytes + verdict.bytes() > KEPT_BYTES {
            *kept = Kept::default();
        }
        kept.bytes += verdict.bytes();
        kept.by_first_line.insert(*verdict.lines.start(), verdict);
        filtered
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::log_of;

    #[test]
    fn verdicts_are_kept_in_bounded_amounts() {
        let log = log_of("x\n".repeat(1000).as_bytes());
        let verdicts = Verdicts::default();
        let long_line = Filtered::Changed("y".repeat(15_000));
        for line in 1..=1000 {
            let judge = || Verdict { lines: line..=line, changed: [(line, long_line.clone())].into() };
            assert_eq!(verdicts.on(&log, line, judge), long_line);
            assert_eq!(verdicts.on(&log, line, || unreachable!("the verdict is kept")), long_line);
            assert!(verdicts.0.lock().bytes <= KEPT_BYTES);
        }
    }
}
