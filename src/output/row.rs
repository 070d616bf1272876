//! One row of what is shown of a log.

use std::fmt;

use super::{count_of, size};
use crate::log::Gap;

#[derive(Clone, Debug, PartialEq)]
pub enum Row {
    Text { number: u64, text: String },
    Binary { first: u64, last: u64, bytes: u64 },
    Dropped(Gap),
}

impl Row {
    pub fn first_line(&self) -> u64 {
        match *self {
            Self::Text { number: first, .. } | Self::Binary { first, .. } => first,
            Self::Dropped(gap) => gap.first_line,
        }
    }

    pub fn last_line(&self) -> u64 {
        match *self {
            Self::Text { number: last, .. } | Self::Binary { last, .. } => last,
            Self::Dropped(gap) => gap.first_line + gap.lines.saturating_sub(1),
        }
    }

    /// Without a line number.
    pub fn text(&self) -> String {
        match *self {
            Self::Text { ref text, .. } => text.clone(),
            Self::Binary { first, last, bytes } => {
                format!("[binary output: {} in {}]", size(bytes), count_of(last - first + 1, "line"))
            }
            Self::Dropped(Gap { bytes, lines: 0, first_line }) => {
                format!("[{} of line {first_line} dropped from the log]", size(bytes))
            }
            Self::Dropped(gap) => {
                format!("[lines {}-{} dropped from the log: {}]", gap.first_line, self.last_line(), size(gap.bytes))
            }
        }
    }

    pub fn cost(&self) -> usize {
        self.to_string().len() + 1
    }
}

/// Output always stands behind its line number, so that it can't pass for our own words.
impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Text { number, text } if text.is_empty() => write!(out, "{number}:"),
            Self::Text { number, text } => write!(out, "{number}: {text}"),
            Self::Binary { first, .. } => write!(out, "{first}: {}", self.text()),
            Self::Dropped(_) => out.write_str(&self.text()),
        }
    }
}
