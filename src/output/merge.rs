//! Several logs as one, in the order in which their lines came.
//!
//! The times alone give each line its number in the whole, so any part is read without what comes before it.

use std::iter::Peekable;
use std::ops::{ControlFlow, RangeInclusive};

use super::{Pattern, Row, first_match, last_match, rows_from, scan};
use crate::log::{Log, Timeline};

/// So many matches of each log are held at a time.
const MATCHES_AT_ONCE: usize = 1024;

pub struct Source {
    pub log: Log,
    pub timeline: Timeline,
    /// Those that take part.
    pub lines: RangeInclusive<u64>,
}

/// Lines of one log that follow each other in the whole too.
struct Run {
    first_line: u64,
    count: u64,
    first_number: u64,
}

struct Part {
    log: Log,
    runs: Vec<Run>,
}

impl Part {
    fn number_of(&self, line: u64) -> u64 {
        let run = self.runs.get(self.runs.partition_point(|run| run.first_line <= line).saturating_sub(1));
        run.map_or(0, |run| run.first_number + line.saturating_sub(run.first_line).min(run.count - 1))
    }

    /// Its lines that have these numbers in the whole.
    fn lines_among(&self, numbers: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        let (&from, &to) = (numbers.start(), numbers.end());
        let first = self.runs.get(self.runs.partition_point(|run| run.first_number + run.count <= from))?;
        let last = self.runs[..self.runs.partition_point(|run| run.first_number <= to)].last()?;
        let lines = first.first_line + from.saturating_sub(first.first_number)
            ..=last.first_line + (to - last.first_number).min(last.count - 1);
        (!lines.is_empty()).then_some(lines)
    }

    fn matches(&self, lines: RangeInclusive<u64>, pattern: &Pattern) -> impl Iterator<Item = Row> {
        let (mut next, last) = (Some(*lines.start()), *lines.end());
        let batch = move || {
            let (first, mut rows) = (next?, Vec::new());
            scan(&self.log, self.log.line_start(first), pattern, |number, line| {
                rows.extend((first..=last).contains(&number).then(|| pattern.row(number, line)));
                if number < last && rows.len() < MATCHES_AT_ONCE {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
            next = rows.get(MATCHES_AT_ONCE - 1).map(|row| row.last_line() + 1);
            Some(rows)
        };
        std::iter::from_fn(batch).flatten()
    }
}

pub struct MergedRow {
    /// The place of its log among the sources.
    pub source: usize,
    /// In the whole. The row has the number in its own log.
    pub number: u64,
    pub row: Row,
}

pub struct Merged {
    parts: Vec<Part>,
    lines: u64,
}

impl Merged {
    /// Of lines with one time, those of the earlier source come first.
    pub fn of(sources: Vec<Source>) -> Self {
        let mut runs = Vec::new();
        for (source, Source { timeline, lines, .. }) in sources.iter().enumerate() {
            runs.extend(timeline.runs(lines.clone()).map(|(at, lines)| (at, source, lines)));
        }
        runs.sort_by_key(|&(at, ..)| at);
        let mut parts: Vec<Part> =
            sources.into_iter().map(|Source { log, .. }| Part { log, runs: Vec::new() }).collect();
        let mut lines = 0;
        for (_, source, run) in runs {
            let count = run.end() - run.start() + 1;
            parts[source].runs.push(Run { first_line: *run.start(), count, first_number: lines + 1 });
            lines += count;
        }
        Self { parts, lines }
    }

    pub fn lines(&self) -> u64 {
        self.lines
    }

    pub fn logs(&self) -> impl Iterator<Item = &Log> {
        self.parts.iter().map(|part| &part.log)
    }

    pub fn rows(&self, numbers: RangeInclusive<u64>, line_bytes: usize) -> impl Iterator<Item = MergedRow> {
        self.interleave(numbers, move |part, lines| rows_from(&part.log, *lines.start(), *lines.end(), line_bytes))
    }

    pub fn matches(&self, pattern: &Pattern) -> impl Iterator<Item = MergedRow> {
        self.interleave(1..=u64::MAX, move |part, lines| part.matches(lines, pattern))
    }

    fn interleave<'a, Rows: Iterator<Item = Row>>(
        &'a self,
        numbers: RangeInclusive<u64>,
        read: impl Fn(&'a Part, RangeInclusive<u64>) -> Rows,
    ) -> impl Iterator<Item = MergedRow> {
        let open = |(source, part): (usize, &'a Part)| {
            let lines = part.lines_among(&numbers)?;
            // A gap may begin before the first line that is wanted.
            let first = *lines.start();
            let place = move |row: Row| MergedRow { source, number: part.number_of(row.first_line().max(first)), row };
            Some(read(part, lines).map(place).peekable())
        };
        let mut readers: Vec<Peekable<_>> = self.parts.iter().enumerate().filter_map(open).collect();
        std::iter::from_fn(move || {
            let heads = readers.iter_mut().filter_map(|reader| Some((reader.peek()?.number, reader)));
            heads.min_by_key(|&(number, _)| number)?.1.next()
        })
    }

    /// The number of the first matching line from `first` on.
    pub fn first_match(&self, first: u64, pattern: &Pattern) -> Option<u64> {
        let find = |part: &Part| {
            let line = first_match(&part.log, *part.lines_among(&(first..=u64::MAX))?.start(), pattern)?;
            Some(part.number_of(line))
        };
        self.parts.iter().filter_map(find).min()
    }

    /// The number of the last matching line before `end`.
    pub fn last_match(&self, end: u64, pattern: &Pattern) -> Option<u64> {
        let find = |part: &Part| {
            let line = last_match(&part.log, part.lines_among(&(1..=end.checked_sub(1)?))?.end() + 1, pattern)?;
            Some(part.number_of(line))
        };
        self.parts.iter().filter_map(find).max()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{log_of, seeded};

    fn source(text: &str, times: Vec<[u64; 2]>) -> Source {
        let log = log_of(text.as_bytes());
        Source { lines: 1..=log.lines(), log, timeline: Timeline([[0, 0]].into_iter().chain(times).collect()) }
    }

    proptest! {
        #![proptest_config(seeded(40))]
        #[test]
        fn any_part_reads_in_the_order_of_printing(printers in prop::collection::vec(0..3usize, 0..60), first in 1..70u64, count in 0..20u64) {
            let mut logs: [(String, Vec<[u64; 2]>); 3] = Default::default();
            for (number, &printer) in (1..).zip(&printers) {
                let (text, times) = &mut logs[printer];
                if number == 1 || printers[number as usize - 2] != printer {
                    times.push([number, text.lines().count() as u64]);
                }
                *text += &format!("{number}\n");
            }
            let merged = Merged::of(logs.map(|(text, times)| source(&text, times)).into());
            let all = 1..=printers.len() as u64;
            let read: Vec<_> = merged.rows(first..=first + count, 100).map(|it| (it.number, it.source, it.row.text())).collect();
            let wanted = all.clone().filter(|number| (first..=first + count).contains(number));
            prop_assert_eq!(read, wanted.map(|it| (it, printers[it as usize - 1], it.to_string())).collect::<Vec<_>>());
            let (pattern, mut sevens) = (Pattern::new("7$").unwrap(), all.filter(|number| number % 10 == 7));
            prop_assert_eq!(merged.first_match(first, &pattern), sevens.clone().find(|&number| number >= first));
            prop_assert_eq!(merged.last_match(first, &pattern), sevens.rfind(|&number| number < first));
        }

        #[test]
        fn damaged_times_lose_no_line(times in prop::collection::vec((any::<u64>(), prop_oneof![0..9u64, any::<u64>()]), 0..9)) {
            let times = times.into_iter().map(<[u64; 2]>::from).collect();
            let merged = Merged::of(vec![source("a\nb\nc\nd\ne", times), source("x\n", Vec::new())]);
            let first: String = merged.rows(1..=u64::MAX, 100).filter(|it| it.source == 0).map(|it| it.row.text()).collect();
            prop_assert_eq!((merged.lines(), &*first), (6, "abcde"));
        }
    }

    #[test]
    fn matches_go_on_past_a_batch() {
        let count = 2 * MATCHES_AT_ONCE;
        let merged = Merged::of(vec![source(&"x\n".repeat(count), vec![[9, 1500]]), source("y\nx\n", vec![[5, 0]])]);
        let sources: Vec<usize> = merged.matches(&Pattern::new("x").unwrap()).map(|it| it.source).collect();
        assert_eq!((sources.len(), sources.iter().position(|&it| it == 1)), (count + 1, Some(1500)));
    }
}
