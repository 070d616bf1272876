//! Folds a display that redraws several rows into what a terminal would have left of it.
//!
//! Lines pass untouched until one moves the cursor up or about. From a screen's height before that one until a screen's
//! height after the last, they go through an emulator, and each row gets the number of the last line that printed it.

use std::collections::{HashMap, VecDeque};
use std::sync::LazyLock;

use memchr::memchr;
use regex::bytes::Regex;

use super::clean::{clean, clean_line, clears_screen, cut};
use super::excerpt::Row;
use super::screen::Emulator;
use crate::log::RawLine;
use crate::sys::TERMINAL_ROWS;

pub const HEIGHT: usize = TERMINAL_ROWS as usize;
const SCROLLBACK: usize = 1000;
const MAX_REMEMBERED_LINES: usize = 2000;

fn redraws(raw: &[u8]) -> bool {
    static MOVES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\x1b(?:\[\d*[AF]|M|\[\?(?:1049|1047|47)h|\[[\d;]*[Hf])").expect("the pattern is tested")
    });
    // A watcher goes home once to wipe the screen, and its earlier builds stay in the log.
    memchr(0x1b, raw).is_some() && MOVES.find_iter(raw).nth(usize::from(clears_screen(raw))).is_some()
}

pub struct Fold {
    line_bytes: usize,
    /// A terminal's output has its own carriage returns.
    is_terminal: bool,
    held: VecDeque<(RawLine, bool)>,
    display: Option<Box<Display>>,
    pub ready: VecDeque<Row>,
}

struct Display {
    emulator: Emulator,
    /// The number and text of the last line with these visible characters.
    printed: HashMap<String, (u64, String)>,
    /// The beginning of a row that wraps.
    partial: String,
    reached: u64,
    latest: u64,
    since_redraw: usize,
}

fn visible(text: &str) -> String {
    text.split_whitespace().collect()
}

impl Fold {
    pub fn new(line_bytes: usize, is_terminal: bool) -> Self {
        Self { line_bytes, is_terminal, held: VecDeque::new(), display: None, ready: VecDeque::new() }
    }

    pub fn push(&mut self, line: RawLine, is_finished: bool) {
        let moves = redraws(&line.head) || redraws(&line.tail);
        let is_over = |display: &Display| {
            !display.emulator.is_full_screen() && (display.since_redraw > HEIGHT || clears_screen(&line.head))
        };
        if self.display.as_deref().map_or(moves && clears_screen(&line.head), is_over) {
            self.flush();
        }
        self.held.push_back((line, is_finished));
        if moves {
            let first = self.held[0].0.number;
            let new = || Display {
                emulator: Emulator::new(SCROLLBACK),
                printed: HashMap::new(),
                partial: String::new(),
                reached: first,
                latest: first,
                since_redraw: 0,
            };
            self.display.get_or_insert_with(|| Box::new(new())).since_redraw = 0;
        }
        let Some(display) = &mut self.display else { return self.release(HEIGHT) };
        for (line, is_finished) in self.held.drain(..) {
            display.feed(
                &line,
                if !is_finished {
                    b""
                } else if self.is_terminal {
                    b"\n"
                } else {
                    b"\r\n"
                },
            );
            let scrolled = display.emulator.take_scrolled();
            self.ready.extend(scrolled.into_iter().filter_map(|row| display.number(row, self.line_bytes)));
        }
        display.since_redraw += 1;
    }

    fn release(&mut self, keep: usize) {
        let lines = self.held.drain(..self.held.len().saturating_sub(keep));
        self.ready
            .extend(lines.map(|(line, _)| Row::Text { number: line.number, text: clean_line(&line, self.line_bytes) }));
    }

    pub fn flush(&mut self) {
        self.release(0);
        let Some(mut display) = self.display.take() else { return };
        let mut rows = display.emulator.rows();
        rows.truncate(rows.iter().rposition(|(text, _)| !text.trim().is_empty()).map_or(0, |last| last + 1));
        rows.last_mut().into_iter().for_each(|(_, wraps)| *wraps = false);
        self.ready.extend(rows.into_iter().filter_map(|row| display.number(row, self.line_bytes)));
    }
}

impl Display {
    fn feed(&mut self, line: &RawLine, newline: &[u8]) {
        if self.printed.len() > MAX_REMEMBERED_LINES {
            self.printed.retain(|_, (number, _)| *number + MAX_REMEMBERED_LINES as u64 / 2 > line.number);
        }
        let text = clean(&line.head);
        self.printed.insert(visible(&text), (line.number, text));
        self.latest = line.number;
        for bytes in [&line.head[..], &line.tail, newline] {
            self.emulator.feed(bytes);
        }
    }

    /// `None` while the row goes on in the next.
    fn number(&mut self, (text, wraps): (String, bool), line_bytes: usize) -> Option<Row> {
        self.partial += &text;
        if wraps && self.partial.len() < 64 << 10 {
            return None;
        }
        let shown = std::mem::take(&mut self.partial);
        let (number, text) = match self.printed.get(&visible(&shown)) {
            _ if shown.trim().is_empty() => (self.reached, String::new()),
            Some((number, text)) => (*number, text.clone()),
            None => (self.latest, clean(shown.as_bytes())),
        };
        self.reached = self.reached.max(number);
        Some(Row::Text { number: self.reached, text: cut(&text, line_bytes).into_owned() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::output::tail;
    use crate::testing::{log_of, seeded};

    fn shown(raw: &str, first: u64) -> String {
        tail(&log_of(raw.as_bytes()), first, 1000, 50_000).numbered()
    }

    #[test]
    fn bars_that_are_redrawn_leave_their_last_frame_between_the_lines_around() {
        let frame =
            |step: u32| format!("{}\x1b[2Ka {step}%\n\x1b[2Kb {step}%\n", if step > 0 { "\x1b[2A" } else { "" });
        let raw = format!("start\ttab\n{}done\n", (0..=100).map(frame).collect::<String>());
        assert_eq!(shown(&raw, 1), "1: start\ttab\n202: a 100%\n203: b 100%\n204: done");
        assert_eq!(shown(&raw, 101), "202: a 100%\n203: b 100%\n204: done");
    }

    #[test]
    fn lines_that_are_printed_above_a_display_keep_their_numbers() {
        let raw: String = (1..=100).map(|step| format!("\x1b[1A\x1b[Jlog {step}\nbar {step}\n")).collect();
        let expected: String = (1..=100).map(|step| format!("{}: log {step}\n", 2 * step - 1)).collect();
        assert_eq!(shown(&raw, 1), format!("{expected}200: bar 100"));
    }

    #[test]
    fn a_full_screen_program_leaves_nothing_but_a_watcher_its_earlier_builds() {
        assert_eq!(shown("a\n\x1b[?1049h\x1b[5;5Hmenu\nmore\x1b[?1049lb\n", 1), "1: a\n3: b");
        assert_eq!(shown("old\n\x1b[2J\x1b[Hnew\n", 1), "1: old\n2: new");
    }

    proptest! {
        #![proptest_config(seeded(300))]
        #[test]
        fn any_display_gives_numbers_in_order_and_no_control(raw in "(\x1b\\[[0-9;]{0,5}[AFHJKLMSb]|\x1b\\[\\?1049[hl]|[a漢\u{202e}\r\n ]{0,70}){0,30}") {
            let rows = tail(&log_of(raw.as_bytes()), 1, 1000, 50_000).0;
            prop_assert!(rows.is_sorted_by_key(|row| row.first_line()));
            let is_unsafe = |character: char| character.is_control() || character == '\u{202e}';
            prop_assert!(rows.iter().all(|row| !row.text().contains(is_unsafe)));
        }
    }
}
