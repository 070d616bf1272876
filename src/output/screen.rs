//! A terminal emulator of the size that `tty` jobs get.

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use vt100::{Callbacks, Cell, Color, Parser, Screen};

use super::clean::clean;
use crate::sys::{TERMINAL_COLUMNS, TERMINAL_ROWS};

/// Collects what a terminal would type in answer to a program's questions.
#[derive(Default)]
struct Answers(Vec<u8>);

impl Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut Screen,
        first: Option<u8>,
        second: Option<u8>,
        parameters: &[&[u16]],
        action: char,
    ) {
        let parameter = parameters.first().and_then(|group| group.first()).copied().unwrap_or(0);
        let (row, column) = screen.cursor_position();
        let (row, column) = (row + 1, (column + 1).min(TERMINAL_COLUMNS));
        let answer = match (first, second, action, parameter) {
            (None, _, 'n', 5) => "0n".into(),
            (None, _, 'n', 6) => format!("{row};{column}R"),
            (Some(b'?'), _, 'n', 6) => format!("?{row};{column}R"),
            (None, _, 'c', 0) => "?62;22c".into(),
            (Some(b'>'), _, 'c', 0) => ">1;10;0c".into(),
            (None, _, 't', 18) => format!("8;{TERMINAL_ROWS};{TERMINAL_COLUMNS}t"),
            // No mode is recognised.
            (Some(b'?'), Some(b'$'), 'p', mode) => format!("?{mode};0$y"),
            _ => return,
        };
        self.0.extend(format!("\x1b[{answer}").bytes());
    }

    /// White on black.
    fn unhandled_osc(&mut self, _: &mut Screen, parameters: &[&[u8]]) {
        self.0.extend_from_slice(match parameters {
            [b"10", b"?"] => b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => b"\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => return,
        });
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ScreenRow {
    pub text: String,
    /// It goes on in the next.
    pub wraps: bool,
    /// The highest 24-bit colour among its characters.
    pub ink: Option<u32>,
}

/// A screen as the person sees it: with colours and its cursor, and no other escape code.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ColouredScreen {
    rows: Vec<String>,
    /// Its row and column.
    pub cursor: (usize, usize),
}

impl ColouredScreen {
    /// The last `count` rows in use, or earlier ones if the cursor is there, each with its number.
    pub fn rows_at_cursor(self, count: usize) -> Vec<(u64, String)> {
        let used = self.rows.iter().rposition(|row| !row.is_empty()).unwrap_or(0).max(self.cursor.0) + 1;
        (1..).zip(self.rows).take(used).skip(used.saturating_sub(count).min(self.cursor.0)).take(count).collect()
    }
}

/// What follows a reset in the code that sets a cell's style.
fn style_of(cell: &Cell, is_cursor: bool) -> String {
    let colour = |(layer, colour): (u8, Color)| match colour {
        Color::Default => String::new(),
        Color::Idx(index @ 0..16) => format!(";{}", layer - 8 + index % 8 + index / 8 * 60),
        Color::Idx(index) => format!(";{layer};5;{index}"),
        Color::Rgb(red, green, blue) => format!(";{layer};2;{red};{green};{blue}"),
    };
    let flags = [cell.bold(), cell.dim(), cell.italic(), cell.underline(), cell.inverse() != is_cursor];
    let flags =
        [1, 2, 3, 4, 7].into_iter().zip(flags).filter(|(_, is_set)| *is_set).map(|(code, _)| format!(";{code}"));
    flags.chain([(38, cell.fgcolor()), (48, cell.bgcolor())].map(colour)).collect()
}

/// The first `columns` of a row. Its last style is left open.
fn draw(screen: &Screen, row: u16, columns: u16, cursor: Option<(u16, u16)>) -> String {
    let (mut text, mut style) = (String::new(), String::new());
    let cells = (0..columns).filter_map(|column| Some((column, screen.cell(row, column)?)));
    for (column, cell) in cells.filter(|(_, cell)| !cell.is_wide_continuation()) {
        let own = style_of(cell, cursor == Some((row, column)));
        if own != style {
            text += &format!("\x1b[0{own}m");
            style = own;
        }
        text += &if cell.has_contents() { clean(cell.contents().as_bytes()) } else { " ".into() };
    }
    if style.is_empty() { text.trim_end().into() } else { text }
}

pub struct Emulator {
    parser: Parser<Answers>,
    scrollback: usize,
}

impl Default for Emulator {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Emulator {
    pub fn new(scrollback: usize) -> Self {
        Self::of_size(TERMINAL_ROWS, TERMINAL_COLUMNS, scrollback)
    }

    pub fn of_size(rows: u16, columns: u16, scrollback: usize) -> Self {
        let size = |length| NonZeroU16::new(length).unwrap_or(NonZeroU16::MIN);
        let parser = Parser::new_with_callbacks(size(rows), size(columns), scrollback, Answers::default());
        Self { parser, scrollback }
    }

    /// Returns what the terminal answers. Output is untrusted, so a panic costs only the screen.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        static HUGE_REPEAT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?-u)\x1b\[\d{4,}[\d;:]*[b@LMST]").expect("the pattern is tested"));
        let bytes = HUGE_REPEAT.replace_all(bytes, b"");
        if catch_unwind(AssertUnwindSafe(|| self.parser.process(&bytes))).is_err() {
            *self = Self::new(self.scrollback);
        }
        std::mem::take(&mut self.parser.callbacks_mut().0)
    }

    /// What draws its screen on a real terminal, and sets how that sends arrows.
    pub fn picture(&self) -> Vec<u8> {
        let arrows: &[u8] = if self.screen().application_cursor() { b"\x1b[?1h" } else { b"\x1b[?1l" };
        [self.parser.screen().contents_formatted().as_ref(), arrows].concat()
    }

    pub fn is_full_screen(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    pub fn screen(&self) -> &Screen {
        self.parser.screen()
    }

    pub fn coloured(&self) -> ColouredScreen {
        let screen = self.parser.screen();
        let cursor = (screen.cursor_position().0, screen.cursor_position().1.min(TERMINAL_COLUMNS - 1));
        let rows = (0..TERMINAL_ROWS)
            .map(|row| draw(screen, row, TERMINAL_COLUMNS, (!screen.hide_cursor()).then_some(cursor)));
        ColouredScreen { rows: rows.collect(), cursor: (cursor.0.into(), cursor.1.into()) }
    }

    /// A row as far as its last character.
    pub fn coloured_row(&self, row: u16) -> String {
        let screen = self.parser.screen();
        let last = (0..).map_while(|column| screen.cell(row, column)).zip(1..).filter(|(cell, _)| cell.has_contents());
        draw(screen, row, last.last().map_or(0, |(_, columns)| columns), None)
    }

    pub fn rows(&self) -> impl Iterator<Item = ScreenRow> {
        let screen = self.parser.screen();
        let ink_at = |row, column| match screen.cell(row, column).filter(|cell| cell.has_contents())?.fgcolor() {
            Color::Rgb(red, green, blue) => Some(u32::from_be_bytes([0, red, green, blue])),
            _ => None,
        };
        (0..).zip(screen.rows(0, TERMINAL_COLUMNS)).map(move |(row, text)| ScreenRow {
            text,
            wraps: screen.row_wrapped(row),
            ink: (0..TERMINAL_COLUMNS).filter_map(|column| ink_at(row, column)).max(),
        })
    }

    /// The rows that have left the screen since the last call.
    pub fn take_scrolled(&mut self) -> Vec<ScreenRow> {
        let (mut scrolled, count) = (Vec::new(), self.parser.screen().scrollback_len());
        while scrolled.len() < count {
            let remaining = count - scrolled.len();
            self.parser.screen_mut().set_scrollback(remaining);
            scrolled.extend(self.rows().take(remaining));
        }
        self.parser.screen_mut().set_scrollback(0);
        self.parser.screen_mut().clear_scrollback();
        scrolled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(output: &str, count: usize) -> Vec<(u64, String)> {
        let mut terminal = Emulator::new(0);
        terminal.feed(output.as_bytes());
        terminal.coloured().rows_at_cursor(count)
    }

    #[test]
    fn the_person_gets_colours_and_the_cursor_and_no_other_code() {
        let line = "\x1b]0;title\x07\x1b[1;5;31m漢\u{202e}\x1b[m ab\x08\x08";
        assert_eq!(shown(line, 9), [(1, "\x1b[0;1;31m漢\x1b[0m \x1b[0;7ma\x1b[0mb".into())]);
        assert_eq!(shown("ab\x08\x1b[?25l", 9), [(1, "ab".into())]);
        assert!(shown(&"x".repeat(120), 9)[0].1.ends_with("x\x1b[0;7mx"));
    }

    #[test]
    fn the_rows_that_fit_hold_the_cursor() {
        let numbers = |output: &str| shown(output, 2).iter().map(|row| row.0).collect::<Vec<_>>();
        assert_eq!(["a\n\n\n\x1b[?25l", "a\nb\nc\nd\x1b[A", "a\nb\nc\nd\x1b[H"].map(numbers), [[3, 4], [3, 4], [1, 2]]);
    }

    #[test]
    fn questions_are_answered_however_they_are_split() {
        let mut terminal = Emulator::new(0);
        let answers: Vec<u8> =
            b"a\r\nbc\x1b[6n\x1b[c\x1b[18t\x1b]11;?\x07".iter().flat_map(|&byte| terminal.feed(&[byte])).collect();
        assert_eq!(answers, b"\x1b[2;3R\x1b[?62;22c\x1b[8;40;120t\x1b]11;rgb:0000/0000/0000\x1b\\");
    }
}
