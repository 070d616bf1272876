//! Finds the lines that match a large pattern, in which no literal is rare enough to search for.
//!
//! The regex library's automaton waits for each of its steps before the next. Here the steps that it has worked out are
//! copied into a plain table, and several lines go through that side by side.

use std::array::from_fn;
use std::collections::HashMap;
use std::ops::Range;

use memchr::{memchr, memrchr};
use parking_lot::Mutex;
use regex_automata::Input;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

use super::scan::Finder;

const LANES: usize = 4;
/// A state is the place of its row in the table.
const ROW: usize = 256;
const LINE_START: usize = 0;
/// The table's entry for a step that is new, or that finds a match.
const ASK: u32 = u32::MAX;

/// An ASCII pattern.
pub struct Sieve {
    dfa: DFA,
    /// Whichever thread comes next goes on with what these have worked out.
    idle: Mutex<Vec<Automaton>>,
}

impl Sieve {
    /// The automaton is worked out as it is needed, and begun afresh whenever it passes `cache_bytes`.
    pub fn new(source: &str, cache_bytes: usize) -> anyhow::Result<Self> {
        let dfa = DFA::builder()
            .configure(DFA::config().cache_capacity(cache_bytes).skip_cache_capacity_check(true))
            .syntax(syntax::Config::new().multi_line(true).unicode(false).utf8(false))
            .thompson(thompson::Config::new().utf8(false))
            .build(source)?;
        Ok(Self { dfa, idle: Mutex::default() })
    }
}

impl Finder for Sieve {
    fn matching_lines(&self, text: &[u8]) -> Vec<Range<usize>> {
        let (fresh, idle) = (|| Automaton::new(self.dfa.clone()), self.idle.lock().pop());
        let (mut automaton, mut found) = (idle.unwrap_or_else(fresh), Vec::new());
        // A match shows one byte late, so a last line with no newline is left out of the lanes.
        let bound = |at: usize| line_at(text, text.len() * at / LANES).start;
        let mut lanes = from_fn(|at| bound(at)..bound(at + 1));
        if automaton.take_abreast(text, &mut lanes, &mut found).is_none() {
            automaton = fresh();
        }
        for mut lane in lanes.into_iter().chain(Some(bound(LANES)..text.len())) {
            while !lane.is_empty() {
                let line = line_at(text, lane.start);
                lane.start = line.end + 1;
                found.extend(automaton.is_in(&text[line.clone()]).then_some(line));
            }
        }
        self.idle.lock().push(automaton);
        found.sort_unstable_by_key(|line| line.start);
        found
    }
}

fn line_at(text: &[u8], at: usize) -> Range<usize> {
    let start = memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    start..memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline)
}

struct Automaton {
    dfa: DFA,
    cache: Cache,
    /// For each state and byte, the next state.
    table: Vec<u32>,
    /// The library's names for the table's rows, and the reverse.
    names: Vec<LazyStateID>,
    states: HashMap<LazyStateID, usize>,
}

impl Automaton {
    fn new(dfa: DFA) -> Self {
        Self { cache: dfa.create_cache(), dfa, table: Vec::new(), names: Vec::new(), states: HashMap::new() }
    }

    fn is_in(&mut self, line: &[u8]) -> bool {
        matches!(self.dfa.try_search_fwd(&mut self.cache, &Input::new(line).earliest(true)), Ok(Some(_)))
    }

    /// `None` once the library has emptied its cache, and so voided its names.
    fn state_of(&mut self, name: LazyStateID) -> Option<usize> {
        (self.cache.clear_count() == 0).then(|| {
            *self.states.entry(name).or_insert_with(|| {
                self.names.push(name);
                self.table.extend([ASK; ROW]);
                self.table.len() - ROW
            })
        })
    }

    /// Until one lane has ended. `None` if the automaton must begin afresh first.
    fn take_abreast(
        &mut self,
        text: &[u8],
        lanes: &mut [Range<usize>; LANES],
        found: &mut Vec<Range<usize>>,
    ) -> Option<()> {
        let start = self.dfa.start_state(&mut self.cache, &start::Config::new()).ok()?;
        let mut states = [self.state_of(start)?; LANES];
        while let Some(length @ 1..) = lanes.iter().map(Range::len).min() {
            let steps = take_known_steps(&self.table, from_fn(|at| &text[lanes[at].start..][..length]), &mut states);
            lanes.iter_mut().for_each(|lane| lane.start += steps);
            for (lane, state) in lanes.iter_mut().zip(&mut states).filter(|_| steps < length) {
                let byte = text[lane.start];
                let name = self.dfa.next_state(&mut self.cache, self.names[*state / ROW], byte).ok()?;
                let next = self.state_of(if byte == b'\n' { start } else { name })?;
                if name.is_match() {
                    let line = line_at(text, lane.start);
                    (lane.start, *state) = (line.end + 1, LINE_START);
                    found.push(line);
                } else {
                    self.table[*state + usize::from(byte)] = next as u32;
                }
            }
        }
        Some(())
    }
}

/// Returns how many steps all lanes could take. They have one length.
fn take_known_steps(table: &[u32], lanes: [&[u8]; LANES], states: &mut [usize; LANES]) -> usize {
    let length = lanes[0].len();
    let (lanes, mut now, mut steps) = (lanes.map(|lane| &lane[..length]), *states, 0);
    while steps < length {
        let next: [usize; LANES] = from_fn(|at| table[now[at] + usize::from(lanes[at][steps])] as usize);
        if next.contains(&(ASK as usize)) {
            break;
        }
        (now, steps) = (next, steps + 1);
    }
    *states = now;
    steps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::output::Pattern;

    #[test]
    fn it_finds_the_lines_that_a_pattern_does_however_small_its_cache() {
        for source in [r"^ab|ba$", r"a\s+b\b", r"a[ab]{6}b$", r"[^a]{4}", r"^b\W*$"] {
            let pattern = Pattern::new(&format!("(?-u){source}")).unwrap();
            let sieves = [0, 3000, 1 << 20].map(|cache_bytes| Sieve::new(source, cache_bytes).unwrap());
            proptest!(crate::testing::seeded(100), |(text in "([ab ]{0,12}\n){0,60}[ab ]{0,5}")| {
                for sieve in &sieves {
                    prop_assert_eq!(sieve.matching_lines(text.as_bytes()), pattern.matching_lines(text.as_bytes()), "{}", source);
                }
            });
        }
    }
}
