//! A log or a screen as redactors leave it, with its line numbers kept.
//!
//! `asked.rs` is for redactors that can be asked about any text, and `unasked.rs` for those that see only a result.

mod asked;
mod both;
mod drawings;
mod failure;
mod inserted;
mod keys;
mod labels;
mod lines;
mod marks;
mod own_words;
mod screen;
mod secrets;
mod stretch;
mod transcript;
mod unasked;
mod verdicts;
mod windows;

pub use asked::Redaction;
pub use both::{both, left_by_both};
pub use failure::{Failure, names_secrets};
pub use inserted::InsertedValues;
pub use labels::hide_what_spans_lines;
pub use lines::redact_lines;
pub use marks::{numbered_with_marks, put_marks_into_rows, with_blank_lines};
pub use screen::redact_screen;
pub use stretch::Redactor;
pub use unasked::{StandIn, rows_in_whole_lines, screen_in_whole_lines, with_numbers_apart};
