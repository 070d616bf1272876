//! Finding the lines whose cleaned text matches, at close to the speed of searching the raw bytes.

use std::ops::{ControlFlow, Range};
use std::thread;
use std::time::Instant;

use memchr::{memchr, memrchr};

use super::clean::fold_lines_into;
use super::controls::is_plain;
use crate::log::{Filtered, Log, Position, count_newlines};

pub const BLOCK_BYTES: usize = 256 << 10;
/// A line longer than a block is searched in parts that overlap by this much.
pub const OVERLAP_BYTES: usize = 4 << 10;
/// A slow pattern takes seconds over a block, so an abandoned search ends between slices of this size.
const SLICE_BYTES: usize = 8 << 10;
/// A second thread pays only for more than this.
const SHARED_BYTES: u64 = 4 << 20;

pub trait Finder: Sync {
    /// In order, and without their newlines.
    fn matching_lines(&self, text: &[u8]) -> Vec<Range<usize>>;
}

/// Where a block begins.
#[derive(Clone, Copy)]
struct Place {
    position: Position,
    mid_line: bool,
}

impl From<Position> for Place {
    fn from(position: Position) -> Self {
        Self { position, mid_line: false }
    }
}

struct Scanner<'a> {
    log: &'a Log,
    raw: Vec<u8>,
    folded: Vec<u8>,
    /// Blocks may overlap, and no line is reported twice.
    last_match: u64,
}

impl<'a> Scanner<'a> {
    fn new(log: &'a Log) -> Self {
        Self { log, raw: vec![0; BLOCK_BYTES], folded: Vec::new(), last_match: 0 }
    }

    /// The text that a block shows, and where the next begins. `None` at the log's end.
    fn read(&mut self, Place { position, mid_line }: Place) -> Option<(&[u8], Place)> {
        let length = self.log.read_at(position.offset, &mut self.raw);
        if length == 0 {
            return Some((&[], self.log.resume_after(position.offset)?.into()));
        }
        let whole_lines = if length < BLOCK_BYTES { Some(length) } else { memrchr(b'\n', &self.raw).map(|at| at + 1) };
        let block = &self.raw[..whole_lines.unwrap_or(length)];
        let position = position.after(&block[..whole_lines.unwrap_or(BLOCK_BYTES - OVERLAP_BYTES)]);
        let next = Place { position, mid_line: whole_lines.is_none() };
        if !mid_line && !next.mid_line && is_plain(block) {
            return Some((block, next));
        }
        // The marks keep `^` and `$` from matching where a part of a line begins or ends.
        let mark = |is_cut: bool| if is_cut { "…".as_bytes() } else { b"" };
        self.folded.clear();
        self.folded.extend_from_slice(mark(mid_line));
        fold_lines_into(block, &mut self.folded);
        self.folded.extend_from_slice(mark(next.mid_line));
        Some((&self.folded, next))
    }

    /// Reports one block's matches. Returns where the next block begins, unless the log ends or `on_match` breaks.
    fn report(&mut self, place: Place, pattern: &dyn Finder, on_match: &mut impl OnMatch) -> Option<Place> {
        let (log, mut last_match) = (self.log, self.last_match);
        let (text, next) = self.read(place)?;
        let flow = search(log, pattern, text, place, &mut |number, line| {
            let is_new = last_match < number;
            last_match = last_match.max(number);
            // What a filter hides can't be found either.
            match is_new.then(|| log.filtered(number)) {
                Some(Filtered::Same) => on_match(number, line),
                Some(Filtered::Changed(left)) => {
                    let matches = |text: &String| !pattern.matching_lines(text.as_bytes()).is_empty();
                    let whole = || log.filter.as_ref()?.judge_whole(log, number, &left, line).filter(matches);
                    let found = if matches(&left) { Some(left.clone()) } else { whole() };
                    found.map_or(ControlFlow::Continue(()), |text| on_match(number, text.as_bytes()))
                }
                _ => ControlFlow::Continue(()),
            }
        });
        self.last_match = last_match;
        flow.is_continue().then_some(next)
    }

    /// The blocks from `place` on that hold a match.
    fn scout(mut self, mut place: Place, pattern: &dyn Finder) -> Vec<Place> {
        let (log, mut found) = (self.log, Vec::new());
        while let Some((text, next)) = self.read(place) {
            if matching_lines(log, pattern, text).next().is_some() {
                found.push(place);
            }
            place = next;
        }
        found
    }
}

pub trait OnMatch: FnMut(u64, &[u8]) -> ControlFlow<()> {}
impl<T: FnMut(u64, &[u8]) -> ControlFlow<()>> OnMatch for T {}

/// In the text of the block at `place`.
fn search(log: &Log, pattern: &dyn Finder, text: &[u8], place: Place, on_match: &mut impl OnMatch) -> ControlFlow<()> {
    let (mut counted_to, mut newlines) = (0, place.position.newlines);
    matching_lines(log, pattern, text).try_for_each(|line| {
        newlines += count_newlines(&text[std::mem::replace(&mut counted_to, line.start)..line.start]);
        on_match(newlines + 1, &text[line])
    })
}

/// Calls `on_match` once for each matching line from `from` on, until it breaks.
pub fn scan(log: &Log, from: Position, pattern: &dyn Finder, mut on_match: impl FnMut(u64, &[u8]) -> ControlFlow<()>) {
    let (mut scanner, mut place) = (Scanner::new(log), Some(from.into()));
    while let Some(at) = place {
        place = scanner.report(at, pattern, &mut on_match);
    }
}

/// One who follows a log for a pattern's matches.
pub struct Reader<'a> {
    pub pattern: &'a dyn Finder,
    /// How far it has read. The line in which that stands is searched again, so a match may span two writes.
    pub cursor: &'a mut Position,
    pub on_match: &'a mut dyn OnMatch,
}

/// Moves all cursors towards the log's end, until `deadline`. Each block is read and cleaned once for all.
pub fn read_on(log: &Log, readers: &mut [Reader], deadline: Instant) {
    let Some(mark) = readers.iter().map(|reader| *reader.cursor).min().filter(|&mark| mark < log.end()) else { return };
    // A long line, such as a progress bar, is not read again from its start.
    let before = log.bytes_before(mark.offset, OVERLAP_BYTES);
    let line_start = memrchr(b'\n', &before).map(|newline| newline + 1);
    let start = line_start.or((before.len() < OVERLAP_BYTES).then_some(0)).or_else(|| memchr(b'\r', &before));
    let position = Position { offset: mark.offset - (before.len() - start.unwrap_or(0)) as u64, ..mark };
    let (mut scanner, mut place) = (Scanner::new(log), Place { position, mid_line: start.is_none() });
    while let Some((text, next)) = scanner.read(place) {
        for reader in readers.iter_mut().filter(|reader| *reader.cursor < next.position) {
            let first = reader.cursor.line();
            let _ = search(log, reader.pattern, text, place, &mut |number, line| match number >= first {
                true => (reader.on_match)(number, line),
                false => ControlFlow::Continue(()),
            });
            if log.is_abandoned() {
                return;
            }
            *reader.cursor = next.position;
        }
        if Instant::now() >= deadline && next.position > mark {
            return;
        }
        place = next;
    }
    // What can't be read is missing.
    readers.iter_mut().filter(|_| !log.is_abandoned()).for_each(|reader| *reader.cursor = log.end());
}

/// They end early if the search is abandoned.
fn matching_lines(log: &Log, pattern: &dyn Finder, text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    let slices = std::iter::from_fn(move || {
        let (start, least) = (end, (end + SLICE_BYTES).min(text.len()));
        end = memchr(b'\n', &text[least..]).map_or(text.len(), |newline| least + newline + 1);
        (start < end && !log.is_abandoned()).then_some(start..end)
    });
    slices.flat_map(|Range { start, end }| {
        pattern.matching_lines(&text[start..end]).into_iter().map(move |line| start + line.start..start + line.end)
    })
}

/// Calls `on_match` for every matching line from line `first` on, in order. While the first half of a large log is
/// searched, another thread finds the blocks of the second that are worth searching.
pub fn scan_all(log: &Log, first: u64, pattern: &dyn Finder, mut on_match: impl FnMut(u64, &[u8])) {
    let mut on_match = |number, line: &[u8]| {
        on_match(number, line);
        ControlFlow::Continue(())
    };
    let (from, middle) = (log.line_start(first), log.line_start(first.midpoint(log.lines()).max(first)));
    thread::scope(|scope| {
        let is_large = log.end().offset.saturating_sub(middle.offset) > SHARED_BYTES;
        let scout = || Scanner::new(log).scout(middle.into(), pattern);
        let scout = is_large.then(|| thread::Builder::new().spawn_scoped(scope, scout).ok()).flatten();
        let end = if scout.is_some() { middle.offset } else { u64::MAX };
        let (mut scanner, mut place) = (Scanner::new(log), Some(Place::from(from)));
        while let Some(at) = place.filter(|at| at.position.offset < end) {
            place = scanner.report(at, pattern, &mut on_match);
        }
        for at in scout.into_iter().flat_map(|scout| scout.join().expect("scouting doesn't panic")) {
            scanner.report(at, pattern, &mut on_match);
        }
    });
}

/// The number of the first matching line from line `first` on.
pub fn first_match(log: &Log, first: u64, pattern: &dyn Finder) -> Option<u64> {
    let mut found = None;
    scan(log, log.line_start(first), pattern, |number, _| {
        found = Some(number).filter(|&number| number >= first);
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    found
}

/// The number of the last matching line before line `end`.
pub fn last_match(log: &Log, end: u64, pattern: &dyn Finder) -> Option<u64> {
    let mut found = None;
    scan(log, Position::default(), pattern, |number, _| {
        found = Some(number).filter(|&number| number < end).or(found);
        if number < end { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::Pattern;
    use crate::testing::log_of;

    #[test]
    fn the_last_match_is_found_on_either_side_of_a_block_boundary() {
        let per_block = BLOCK_BYTES as u64 / 2;
        let (log, pattern) = (log_of(&b"x\n".repeat(BLOCK_BYTES)), Pattern::new("x").unwrap());
        assert_eq!(last_match(&log, 1, &pattern), None);
        for end in [2, per_block, per_block + 1, per_block + 2, log.lines() + 1] {
            assert_eq!(last_match(&log, end, &pattern), Some(end - 1));
        }
    }

    #[test]
    fn a_watch_reads_only_what_is_new_of_a_long_line_and_matches_across_writes() {
        let after = |old: &str, new: &str, pattern: &str| {
            let log = log_of(format!("{old}{new}").as_bytes());
            let (cursor, mut found) = (&mut Position::default().after(old.as_bytes()), None);
            let first = log.first_line_after(*cursor);
            let on_match = &mut |number, _: &[u8]| {
                found = found.or(Some(number).filter(|&number| number >= first));
                ControlFlow::Continue(())
            };
            let deadline = Instant::now() + std::time::Duration::from_secs(60);
            read_on(&log, &mut [Reader { pattern: &Pattern::new(pattern).unwrap(), cursor, on_match }], deadline);
            assert_eq!(*cursor, log.end());
            found
        };
        let bar = format!("first\n{:40}stale{}", "", "\r12%".repeat(1 << 20));
        assert_eq!(after(&bar, "\r13%", "stale"), None);
        assert_eq!(after(&format!("{bar}\rdo"), "ne", "^done$"), Some(2));
        assert_eq!(after("a\nacc", "epting\n", "^accepting$"), Some(2));
        assert_eq!(after("a\nb", "\nb\n", "b"), Some(3));
        assert_eq!(after(&"x".repeat(9000), "y", "^x"), None);
    }

    #[test]
    fn an_abandoned_search_ends_within_a_slice() {
        let (log, mut found) = (log_of(&b"x\n".repeat(BLOCK_BYTES)), 0);
        scan_all(&log, 1, &Pattern::new("x").unwrap(), |_, _| {
            log.abandoned.store(true, std::sync::atomic::Ordering::Relaxed);
            found += 1;
        });
        assert_eq!(found, SLICE_BYTES / 2 + 1);
    }

    #[test]
    fn two_threads_find_each_line_once_and_in_order() {
        let lines = 1_300_000;
        let log = log_of((1..=lines).map(|number| format!("{number}\x1b[m.\n")).collect::<String>().as_bytes());
        assert!(log.end().offset > 3 * SHARED_BYTES);
        for (pattern, step) in [(r"000\.$", 1000), (r"00000\.$", 100_000)] {
            let mut found = Vec::new();
            scan_all(&log, 1, &Pattern::new(pattern).unwrap(), |number, _| found.push(number));
            assert_eq!(found, (step..=lines).step_by(step as usize).collect::<Vec<u64>>());
        }
    }
}
