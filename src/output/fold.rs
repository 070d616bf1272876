//! Folds a display that redraws several rows into what a terminal would have left of it.
//!
//! Lines pass untouched until one moves the cursor up or about. From a screen's height before that one until a screen's
//! height after the last, they go through an emulator, and each row gets the number of the last line that printed it.
//! To know which that was, each line is drawn in a colour of its own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::LazyLock;

use memchr::{memchr, memmem};
use regex::bytes::Regex;

use super::clean::{clean, clean_line, clears_screen, is_binary};
use super::cut::cut;
use super::row::Row;
use super::screen::{Emulator, ScreenRow};
use super::signs::CAUSE;
use crate::log::{Chunk, Filtered, Log, RawLine};
use crate::sys::{TERMINAL_COLUMNS, TERMINAL_ROWS};

const HEIGHT: usize = TERMINAL_ROWS as usize;
const MAX_REMEMBERED_LINES: usize = 2000;
/// Room for the rows that one line of a log can scroll away.
const SCROLLBACK: usize = 1000;
const COLOURS: u64 = 1 << 24;

pub fn redraws(raw: &[u8]) -> bool {
    static MOVES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\x1b(?:\[\d*[AF]|M|\[\?(?:1049|1047|47)h|\[[\d;]*[Hf])").expect("the pattern is tested")
    });
    // A watcher goes home once to wipe the screen, and its earlier builds stay in the log.
    memchr(0x1b, raw).is_some() && MOVES.find_iter(raw).nth(usize::from(clears_screen(raw))).is_some()
}

pub fn takes_full_screen(raw: &[u8]) -> bool {
    memmem::find(raw, b"\x1b[?1049h").is_some()
}

/// What follows in this line once a full-screen program has left. `None` if none has, or another has begun since.
pub fn after_full_screen(raw: &[u8]) -> Option<&[u8]> {
    const LEAVES: &[u8] = b"\x1b[?1049l";
    let rest = &raw[memmem::rfind(raw, LEAVES)? + LEAVES.len()..];
    if takes_full_screen(rest) { None } else { Some(rest) }
}

/// A screen's height before that line, but not within a full-screen program that has left since, and its rows with it.
fn start_of_drawing(log: &Log, line: u64) -> u64 {
    let from = line.saturating_sub(HEIGHT as u64).max(1);
    let earlier = log.unfiltered_from(from).filter_map(Chunk::try_as_line).take_while(|raw| raw.number <= line);
    earlier.filter(|raw| after_full_screen(&raw.head).is_some()).last().map_or(from, |raw| raw.number)
}

/// Lines `first..=last`, each cut to `line_bytes`, with redrawn displays folded and runs of binary lines as one row.
pub fn rows_from(log: &Log, first: u64, last: u64, line_bytes: usize) -> impl Iterator<Item = Row> {
    let within = move |chunk: &Chunk| match chunk {
        Chunk::Line(line) => line.number <= last,
        Chunk::Gap(gap) => gap.first_line <= last,
    };
    // A program on a terminal may redraw only a part of what it drew before.
    let from = if log.is_terminal { start_of_drawing(log, first) } else { first };
    let mut chunks = log.read_from(from).take_while(within).peekable();
    let mut fold = Fold { log, line_bytes, last_line: 0, held: VecDeque::new(), display: None, ready: VecDeque::new() };
    let rows = std::iter::from_fn(move || {
        while fold.ready.is_empty() {
            let other = match chunks.next() {
                Some(Chunk::Line(line)) if is_binary(&line.head, false) => {
                    let (mut last, mut bytes) = (line.number, line.length);
                    let goes_on = |chunk: &Chunk| matches!(chunk, Chunk::Line(line) if is_binary(&line.head, true));
                    while let Some(Chunk::Line(next)) = chunks.next_if(goes_on) {
                        (last, bytes) = (next.number, bytes + next.length + 1);
                    }
                    Some(Row::Binary { first: line.number, last, bytes })
                }
                Some(Chunk::Line(line)) => {
                    fold.push(line);
                    continue;
                }
                Some(Chunk::Gap(gap)) => Some(Row::Dropped(gap)),
                None => None,
            };
            fold.flush();
            fold.ready.extend(other);
            break;
        }
        fold.ready.pop_front()
    });
    rows.filter(move |row| from == first || row.last_line() >= first)
}

/// Stands in the row of a hidden line, and is never shown. It is a character for private use.
const HIDDEN_ROW: &str = "\u{10fffd}";

struct Fold<'a> {
    log: &'a Log,
    line_bytes: usize,
    last_line: u64,
    held: VecDeque<RawLine>,
    display: Option<Display>,
    ready: VecDeque<Row>,
}

#[derive(Default)]
struct Display {
    emulator: Emulator,
    /// The last lines as they read alone, with their tabs.
    printed: BTreeMap<u64, String>,
    /// The error with which a full-screen program ended, which goes when its screen does.
    last_words: VecDeque<(u64, String)>,
    /// The beginning of a row that wraps, and its ink.
    partial: (String, Option<u32>),
    line_bytes: usize,
    first: u64,
    last_fed: Option<u64>,
    reached: u64,
    has_rows: bool,
    since_redraw: usize,
}

fn visible(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Whether `shown` is that line, or its last rows when the first have left the screen.
fn is_drawn_from(shown: &str, line: &str) -> bool {
    let shown = visible(shown);
    let mut row_starts = line.char_indices().step_by(TERMINAL_COLUMNS.into()).take(HEIGHT);
    visible(line) == shown || (!shown.is_empty() && row_starts.any(|(at, _)| visible(&line[at..]) == shown))
}

impl Fold<'_> {
    fn push(&mut self, line: RawLine) {
        let moves = redraws(&line.head) || redraws(&line.tail);
        let is_over = |display: &Display| {
            let has_settled = display.since_redraw > HEIGHT || clears_screen(&line.head);
            (has_settled && !display.emulator.is_full_screen()) || line.number - display.first >= COLOURS
        };
        // A full-screen program puts the cursor back as it leaves. If its start is hidden, that would be on other text.
        let follows_hidden = line.number > self.last_line + 1;
        let is_full_screen = self.display.as_ref().is_some_and(|display| display.emulator.is_full_screen());
        let leaves_unseen = follows_hidden && !is_full_screen && after_full_screen(&line.head).is_some();
        self.last_line = line.number;
        if leaves_unseen || self.display.as_ref().map_or(moves && clears_screen(&line.head), is_over) {
            self.flush();
        }
        self.held.push_back(line);
        if moves {
            let (first, line_bytes) = (self.held[0].number, self.line_bytes);
            let new = || Display {
                emulator: Emulator::new(SCROLLBACK),
                line_bytes,
                first,
                reached: first,
                ..Display::default()
            };
            self.display.get_or_insert_with(new).since_redraw = 0;
        }
        let Some(display) = &mut self.display else { return self.release(HEIGHT) };
        for line in self.held.drain(..) {
            // A terminal's output has its own carriage returns, unless a redactor has put a text in its place.
            let has_return = self.log.is_terminal && self.log.filtered(line.number) == Filtered::Same;
            let newline: &[u8] = if has_return { b"\n" } else { b"\r\n" };
            display.make_room_before(line.number);
            display.feed(&line, if line.number <= self.log.end().newlines { newline } else { b"" });
            for row in display.emulator.take_scrolled() {
                display.emit(row, &mut self.ready);
            }
        }
        display.since_redraw += 1;
    }

    fn release(&mut self, keep: usize) {
        let lines = self.held.drain(..self.held.len().saturating_sub(keep));
        self.ready
            .extend(lines.map(|line| Row::Text { number: line.number, text: clean_line(&line, self.line_bytes) }));
    }

    fn flush(&mut self) {
        self.release(0);
        let Some(mut display) = self.display.take() else { return };
        let mut rows = display.filled_rows();
        if display.emulator.is_full_screen() {
            display.emulator.feed(b"\x18\x1b[?1049l");
            rows.splice(..0, display.filled_rows());
        }
        rows.into_iter().for_each(|row| display.emit(row, &mut self.ready));
        display.emit_last_words(u64::MAX, &mut self.ready);
    }
}

impl Display {
    /// Gives each hidden line before this one a row, so that a move of the cursor past them lands where it did.
    fn make_room_before(&mut self, number: u64) {
        let hidden = self.last_fed.map_or(0, |last| number.saturating_sub(last + 1));
        self.last_fed = Some(number);
        if hidden > 0 && !self.emulator.is_full_screen() {
            // The mark goes into the last column with no ink, where it spares all of a row that is not full.
            let rows = format!("\x18\x1b[39m\x1b[{TERMINAL_COLUMNS}G{HIDDEN_ROW}\r\n")
                .repeat(hidden.min(HEIGHT as u64) as usize);
            self.emulator.feed(rows.as_bytes());
        }
    }

    fn feed(&mut self, line: &RawLine, newline: &[u8]) {
        static SETS_COLOUR: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u)\x1b(?:\[[\d;:]*m|\[\?1049[hl]|\[u|[8c])").expect("the pattern is tested")
        });
        let [.., red, green, blue] = (line.number - self.first).to_be_bytes();
        let ink = format!("\x1b[38;2;{red};{green};{blue}m");
        // An escape sequence that the line before left open is cancelled.
        self.emulator.feed(format!("\x18{ink}").as_bytes());
        let and_ink = format!("${{0}}{ink}");
        // The rows of a program whose start was not replayed must not land on the screen that it has left.
        let has_start = self.emulator.is_full_screen() || takes_full_screen(&line.head);
        let head = match after_full_screen(&line.head) {
            Some(rest) if !has_start && redraws(&line.head) => rest,
            _ => &line.head,
        };
        for bytes in [head, &line.tail, newline] {
            self.emulator.feed(&SETS_COLOUR.replace_all(bytes, and_ink.as_bytes()));
        }

        let text = clean(&line.head);
        if self.emulator.is_full_screen() {
            if redraws(&line.head) {
                self.last_words.clear();
            } else if self.last_words.len() < HEIGHT && (!self.last_words.is_empty() || CAUSE.is_in(&text)) {
                self.last_words.push_back((line.number, text.clone()));
            }
        }
        if self.printed.len() == MAX_REMEMBERED_LINES {
            self.printed.pop_first();
        }
        self.printed.insert(line.number, text);
    }

    fn filled_rows(&self) -> Vec<ScreenRow> {
        let mut rows: Vec<ScreenRow> = self.emulator.rows().collect();
        rows.truncate(rows.iter().rposition(|row| !row.text.trim().is_empty()).map_or(0, |last| last + 1));
        rows.last_mut().into_iter().for_each(|row| row.wraps = false);
        rows
    }

    /// Nothing comes of a row that goes on in the next.
    fn emit(&mut self, row: ScreenRow, ready: &mut VecDeque<Row>) {
        if row.text.trim() == HIDDEN_ROW {
            return;
        }
        self.partial.0 += row.text.strip_suffix(HIDDEN_ROW).map_or(row.text.as_str(), str::trim_end);
        self.partial.1 = self.partial.1.max(row.ink);
        if row.wraps && self.partial.0.len() < 64 << 10 {
            return;
        }
        let (shown, ink) = std::mem::take(&mut self.partial);
        let number = ink.map_or_else(|| self.number_of_blank_row(), |ink| self.first + u64::from(ink));
        self.emit_last_words(number, ready);
        let printed = self.printed.get(&number).filter(|printed| is_drawn_from(&shown, printed));
        self.push_row(number, &printed.cloned().unwrap_or_else(|| clean(shown.as_bytes())), ready);
    }

    /// Such a row has no ink. It is taken for the line after the last row's, if that is blank.
    fn number_of_blank_row(&self) -> u64 {
        let next = self.reached + u64::from(self.has_rows);
        let is_blank = self.printed.get(&next).is_some_and(|text| text.trim().is_empty());
        if is_blank { next } else { self.reached }
    }

    fn emit_last_words(&mut self, up_to: u64, ready: &mut VecDeque<Row>) {
        while let Some((number, text)) = self.last_words.pop_front_if(|(number, _)| *number <= up_to) {
            if number < up_to {
                self.push_row(number, &text, ready);
            }
        }
    }

    fn push_row(&mut self, number: u64, text: &str, ready: &mut VecDeque<Row>) {
        self.reached = self.reached.max(number);
        self.has_rows = true;
        ready.push_back(Row::Text { number: self.reached, text: cut(text, self.line_bytes).into_owned() });
    }
}

/// The line, of those from `first` on, in which a program last took the whole screen.
pub fn full_screen_from(log: &Log, first: u64) -> Option<u64> {
    let takes_screen = |line: &RawLine| takes_full_screen(&line.head) || takes_full_screen(&line.tail);
    log.read_from(first).filter_map(Chunk::try_as_line).filter(takes_screen).last().map(|line| line.number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::output::tail;
    use crate::testing::{log_of, seeded};

    #[test]
    fn a_blank_line_beside_a_redraw_keeps_its_number() {
        let log = log_of(b"\ndb: waiting\n\x1b[1A\x1b[2Kdb: started\n\n\nend\n");
        assert_eq!(tail(&log, 1, 99, 999).numbered(), "1:\n3: db: started\n4:\n5:\n6: end");
    }

    fn shown(raw: &str, first: u64) -> String {
        tail(&log_of(raw.as_bytes()), first, 1000, 50_000).numbered()
    }

    #[test]
    fn nothing_of_a_full_screen_program_stays_in_the_lines_after_it() {
        let drawing = "\x1b[2;1HSECRET\x1b[3;1H~\x1b[40;1H:q";
        for start in ["\x1b[?1049h", "\x1b[?1049hrow\r\n"] {
            let mut log = log_of(format!("$ vim\r\n{start}{drawing}\x1b[?1049l$ echo hi\r\nhi\r\n$ ").as_bytes());
            log.is_terminal = true;
            let shown = tail(&log, 1, 3, 50_000).plain();
            assert_eq!(shown.trim_end(), "$ echo hi\nhi\n$");
        }
        assert_eq!(crate::output::clean(format!("a \x1b[?1049h{drawing}\x1b[?1049lb").as_bytes()), "a b");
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

    #[test]
    fn lines_that_are_alike_keep_their_own_numbers_and_spaces() {
        let raw = "dl 1\n\x1b[1Adl 2\nok\n\x1b[31merror\x1b[0m: boom\nok\n  a b\n  a  b\n\x1b]0;open\nlast\n";
        assert_eq!(shown(raw, 1), "2: dl 2\n3: ok\n4: error: boom\n5: ok\n6:   a b\n7:   a  b\n9: last");
    }

    #[test]
    fn a_full_screen_hides_neither_the_lines_before_it_nor_its_error() {
        assert_eq!(shown("before\n\x1b[?1049hui\n", 1), "1: before\n2: ui");
        let dies = "a\n\x1b[?1049hui\nError: no config\n  at main\n";
        assert_eq!(shown(dies, 1), "1: a\n2: ui\n3: Error: no config\n4:   at main");
        assert_eq!(shown(&format!("{dies}\x1b[?1049l"), 1), "1: a\n3: Error: no config\n4:   at main");
        assert_eq!(shown(&format!("{dies}\x1b[Hredrawn\n\x1b[?1049l"), 1), "1: a");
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
