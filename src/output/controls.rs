//! What a terminal does with the controls in one line.

use std::ops::Range;

use memchr::memchr;
use unicode_width::UnicodeWidthChar;

use super::WIDTH;

pub const ESC: u8 = 0x1b;
/// The mode that line editors turn on at each prompt.
const BRACKETED_PASTE: usize = 2004;
const FULL_SCREEN: usize = 1049;
/// Cursor movement may pad a line only so far, and to so many times its raw length, so that a few bytes can't ask for
/// much memory or time.
const MAX_COLUMN: usize = 1000;
pub const MAX_STRETCH: usize = 4;
/// It fills the second cell of a wide character.
const SECOND_HALF: char = '\0';

/// Whether these bytes hold nothing that a terminal would act on, other than tabs and newlines.
pub fn is_plain(bytes: &[u8]) -> bool {
    let is_control = |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f);
    // No early exit within a block, so that it compiles to vector instructions.
    bytes.chunks(4096).all(|block| block.iter().fold(0, |found, &byte| found | u8::from(is_control(byte))) == 0)
}

/// Unicode's picture of an ASCII control, such as `␀`.
pub fn symbol_of(control: char) -> Option<char> {
    char::from_u32(0x2400 + u32::from(control))
}

/// The shortcut for text with no control but colours, which is most of a coloured log. False for any other.
pub fn strip_colours_into(mut raw: &[u8], out: &mut Vec<u8>) -> bool {
    let start = out.len();
    while let Some(escape) = memchr(ESC, raw) {
        out.extend_from_slice(&raw[..escape]);
        let Some(sequence) = raw[escape + 1..].strip_prefix(b"[") else { return false };
        let parameters = sequence.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
        let Some(rest) = sequence[parameters..].strip_prefix(b"m") else { return false };
        raw = rest;
    }
    out.extend_from_slice(raw);
    is_plain(&out[start..])
}

/// In UTF-16, nearly every other byte of Latin text is zero.
fn is_utf_16(raw: &[u8]) -> bool {
    let raw = raw.strip_prefix(b"\xff\xfe").unwrap_or(raw);
    let zeros_from = |first: usize| raw.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    memchr(0, raw).is_some() && zeros_from(0).max(zeros_from(1)) * 5 >= raw.len() * 2
}

pub fn emulate(raw: &[u8]) -> String {
    let width = MAX_COLUMN.min(raw.len() * MAX_STRETCH);
    let mut line = TerminalLine { width, is_utf_16: is_utf_16(raw), ..TerminalLine::default() };
    // Some CI systems end their own sequences with a bell, which the parser takes only for the end of a title.
    let raw = String::from_utf8_lossy(raw).replace("\x1b_", "\x1b]");
    vte::Parser::<1024>::new_with_size().advance(&mut line, raw.as_bytes());
    let mut text: String = line.cells.into_iter().filter(|&cell| cell != SECOND_HALF).collect();
    if line.redrawn {
        // Spaces are how a redraw erases.
        text.truncate(text.trim_end_matches(' ').len());
    }
    text
}

#[derive(Default)]
struct TerminalLine {
    cells: Vec<char>,
    cursor: usize,
    width: usize,
    redrawn: bool,
    /// What shows for a control that has come since the last character, and that separates words as `env -0` does.
    separator: Option<char>,
    /// Its zero bytes are halves of letters.
    is_utf_16: bool,
    /// A line editor has taken the line, so it is on a terminal and wraps there.
    is_edited: bool,
    /// Where its first row begins, past any output that zsh has kept from being overwritten by its prompt.
    origin: usize,
    /// What comes back when a full-screen program leaves. `None` while nothing shows that one has drawn in this line.
    before_full_screen: Option<Vec<char>>,
}

impl TerminalLine {
    fn blank(&mut self, columns: Range<usize>) {
        let end = columns.end.min(self.cells.len()).min(columns.start + MAX_COLUMN);
        self.cells[columns.start.min(end)..end].fill(' ');
    }

    fn return_to_start_of_row(&mut self) {
        if let Some(mark) = self.mark_of_zsh().filter(|&mark| mark > self.origin) {
            self.cells.truncate(mark);
            self.cells.push(' ');
            self.origin = self.cells.len();
        }
        let rows_above = if self.is_edited { self.cursor.saturating_sub(self.origin + 1) / WIDTH } else { 0 };
        self.cursor = (self.origin + rows_above * WIDTH).min(self.cells.len());
    }

    /// Before a prompt, zsh prints a mark and blanks that fill a row. After output with no newline they wrap, and it stays.
    fn mark_of_zsh(&self) -> Option<usize> {
        let mark = self.cells.len().checked_sub(WIDTH)?;
        let is_padded = self.cursor == self.cells.len() && self.cells[mark + 1..].iter().all(|&cell| cell == ' ');
        (is_padded && ['%', '#'].contains(&self.cells[mark])).then_some(mark)
    }

    fn move_to(&mut self, column: usize) {
        self.cursor = column.min(self.cells.len().max(self.width));
    }
}

impl vte::Perform for TerminalLine {
    fn print(&mut self, character: char) {
        if character == '\x7f' {
            return;
        }
        let joins_words = self.cursor == self.cells.len() && self.cells.last().is_some_and(|last| *last != ' ');
        if let Some(separator) = self.separator.take()
            && joins_words
            && character != ' '
        {
            self.print(separator);
        }
        self.redrawn |= self.cursor < self.cells.len();
        if self.cursor >= self.cells.len() {
            self.cells.resize(self.cursor + 1, ' ');
        }
        self.cells[self.cursor] = character;
        self.cursor += 1;
        // A line editor counts columns when it wraps.
        if self.is_edited && character.width() == Some(2) {
            self.print(SECOND_HALF);
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\r' => self.return_to_start_of_row(),
            b'\t' => self.print('\t'),
            0x08 => self.cursor = self.cursor.saturating_sub(1),
            0x00 if self.is_utf_16 => {}
            0x0b | 0x0c => self.separator = Some(' '),
            // To a redactor's pattern these are neither blanks nor letters, and so are their symbols.
            0x00 | 0x1c..=0x1f => self.separator = symbol_of(control.into()),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, parameters: &vte::Params, intermediates: &[u8], _ignore: bool, action: char) {
        let parameter = |index: usize| parameters.iter().nth(index).and_then(|group| group.first().copied());
        let (first, length) = (usize::from(parameter(0).unwrap_or(0)), self.cells.len());
        match (action, first) {
            ('h', BRACKETED_PASTE) if intermediates == b"?" => self.is_edited = true,
            ('h', FULL_SCREEN) if intermediates == b"?" => {
                self.before_full_screen = Some(self.cells.iter().copied().take(MAX_COLUMN).collect())
            }
            ('l', FULL_SCREEN) if intermediates == b"?" => {
                let Some(before) = self.before_full_screen.take() else { return };
                self.cells = before;
                self.cursor = self.cells.len();
                self.origin = 0;
                self.redrawn = false;
            }
            _ if !intermediates.is_empty() => {}
            ('A', rows) if self.is_edited => {
                self.cursor = self.cursor.checked_sub(rows.max(1) * WIDTH).unwrap_or(self.cursor)
            }
            ('K' | 'J', 0) => self.cells.truncate(self.cursor),
            ('K' | 'J', 1) => self.blank(0..self.cursor + 1),
            ('K' | 'J', 2) => self.cells.clear(),
            ('X', count) => self.blank(self.cursor..self.cursor + count.max(1)),
            // Each moves the rest of the line, which would be slow in a huge one.
            ('P' | '@', _) if self.cursor >= length || length > MAX_COLUMN => {}
            ('P', count) => drop(self.cells.drain(self.cursor..length.min(self.cursor + count.max(1)))),
            ('@', count) => {
                let count = count.max(1).min(self.width.saturating_sub(length));
                self.cells.splice(self.cursor..self.cursor, std::iter::repeat_n(' ', count));
            }
            ('C', count) => self.move_to(self.cursor + count.max(1)),
            ('D', count) => self.move_to(self.cursor.saturating_sub(count.max(1))),
            ('G', column) => self.move_to(column.saturating_sub(1)),
            ('H' | 'f', _) => {
                self.before_full_screen.get_or_insert_default();
                self.move_to(usize::from(parameter(1).unwrap_or(0)).saturating_sub(1));
            }
            ('E' | 'F', _) => self.cursor = 0,
            _ => {}
        }
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _ignore: bool, action: u8) {
        if intermediates.is_empty() && action == b'c' {
            *self = Self { width: self.width, ..Self::default() };
        }
    }
}
