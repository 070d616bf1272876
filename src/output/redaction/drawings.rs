//! Where full-screen programs have drawn in a log.

use std::ops::{Range, RangeInclusive};

use crate::log::{Chunk, Log};
use crate::output::clean::clean;
use crate::output::fold::{after_full_screen, redraws, takes_full_screen};
use crate::output::signs::CAUSE;

/// How many lines on each side are searched for the start and the end of a program.
const REACH: u64 = 2000;

pub struct Drawing {
    /// Up to the line in which the program leaves. Those of one that has not left have no end.
    pub lines: Range<u64>,
    /// The first line of an error after which the program has drawn nothing more.
    pub error_at: Option<u64>,
}

impl Drawing {
    pub fn has_ended(&self) -> bool {
        self.lines.end != u64::MAX
    }
}

/// Those in and near these lines. One program may draw through many replies, of which each is redacted by itself.
pub fn drawings_around(log: &Log, lines: &RangeInclusive<u64>) -> Vec<Drawing> {
    let reach = if log.is_terminal { REACH } else { 0 };
    let first = lines.start().saturating_sub(reach).max(1);
    let near = log.unfiltered_from(first).filter_map(Chunk::try_as_line);
    let mut drawings = Vec::new();
    let mut open: Option<Drawing> = None;
    for line in near.take_while(|line| line.number <= lines.end() + reach) {
        if after_full_screen(&line.head).is_some() {
            let ended = |drawing: Drawing| Drawing { lines: drawing.lines.start..line.number, ..drawing };
            drawings.extend(open.take().map(ended));
        } else if let Some(drawing) = &mut open {
            if redraws(&line.head) {
                drawing.error_at = None;
            } else if drawing.error_at.is_none() && CAUSE.is_in(&clean(&line.head)) {
                drawing.error_at = Some(line.number);
            }
        } else if takes_full_screen(&line.head) {
            open = Some(Drawing { lines: line.number..u64::MAX, error_at: None });
        }
    }
    drawings.extend(open);
    drawings
}
