//! A terminal emulator of the size that `tty` jobs get.

use std::num::NonZeroU16;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use regex::bytes::Regex;
use vt100::{Callbacks, Color, Parser, Screen};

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

pub struct ScreenRow {
    pub text: String,
    /// It goes on in the next.
    pub wraps: bool,
    /// The highest 24-bit colour among its characters.
    pub ink: Option<u32>,
}

pub struct Emulator {
    parser: Parser<Answers>,
    scrollback: usize,
}

impl Emulator {
    pub fn new(scrollback: usize) -> Self {
        Self::of_size(TERMINAL_ROWS, TERMINAL_COLUMNS, scrollback)
    }

    pub fn of_size(rows: u16, columns: u16, scrollback: usize) -> Self {
        let size = |length| NonZeroU16::new(length).unwrap_or(NonZeroU16::MIN);
        Self {
            parser: Parser::new_with_callbacks(size(rows), size(columns), scrollback, Answers::default()),
            scrollback,
        }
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
        let arrows: &[u8] = if self.has_application_arrows() { b"\x1b[?1h" } else { b"\x1b[?1l" };
        [self.parser.screen().contents_formatted().as_ref(), arrows].concat()
    }

    pub fn is_full_screen(&self) -> bool {
        self.parser.screen().alternate_screen()
    }

    pub fn has_application_arrows(&self) -> bool {
        self.parser.screen().application_cursor()
    }

    pub fn takes_pastes(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    pub fn cursor_row(&self) -> usize {
        self.parser.screen().cursor_position().0.into()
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

    #[test]
    fn questions_are_answered_however_they_are_split() {
        let mut terminal = Emulator::new(0);
        let answers: Vec<u8> =
            b"a\r\nbc\x1b[6n\x1b[c\x1b[18t\x1b]11;?\x07".iter().flat_map(|&byte| terminal.feed(&[byte])).collect();
        assert_eq!(answers, b"\x1b[2;3R\x1b[?62;22c\x1b[8;40;120t\x1b]11;rgb:0000/0000/0000\x1b\\");
    }
}
