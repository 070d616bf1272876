//! The edges of the screen and of windows side by side, at which an editor or a multiplexer cuts lines.

use unicode_width::UnicodeWidthChar;

use super::secrets::is_of_a_token;
use crate::output::{ScreenRow, WIDTH};

/// A column is a border if it holds a bar in so many rows.
const BORDER_ROWS: usize = 10;
/// A shorter word, or one with no digit, is taken for ordinary text.
const TOKEN_LENGTH: usize = 12;

/// The columns that part one window from the next.
pub struct Borders(Vec<usize>);

impl Borders {
    pub fn of(rows: &[ScreenRow]) -> Self {
        let is_border = |&column: &usize| {
            let barred = || rows.iter().filter(|row| has_bar_at(row, column));
            // Where the text of every row reaches the bar, that parts the columns of a table.
            let has_room = |row: &ScreenRow| row.text.chars().nth(column - 1) == Some(' ');
            barred().count() >= BORDER_ROWS && barred().any(has_room)
        };
        Self((1..WIDTH).filter(is_border).collect())
    }

    pub fn cross(&self, row: &ScreenRow) -> bool {
        self.0.iter().any(|&column| has_bar_at(row, column))
    }
}

fn has_bar_at(row: &ScreenRow, column: usize) -> bool {
    matches!(row.text.chars().nth(column), Some('|' | '│'))
}

/// A terminal counts each character by itself, so `⚠️` takes one column, though its two characters together are wide.
pub fn columns_of(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// A pager or an editor marks a row whose line it has cut off at the screen's edge.
pub fn is_cut_off(text: &str) -> bool {
    columns_of(text) == WIDTH && text.ends_with(['>', '$'])
}

fn may_be_secret(token: &[char]) -> bool {
    token.len() >= TOKEN_LENGTH && token.iter().any(char::is_ascii_digit)
}

/// The word that the edge of the screen has cut off, if that is marked or the word could be a secret.
pub fn token_cut_off(row: &ScreenRow) -> Option<Vec<char>> {
    if is_cut_off(&row.text) {
        let without_mark = &row.text[..row.text.len() - 1];
        return Some(without_mark.rsplit(' ').next()?.chars().collect());
    }
    if columns_of(&row.text) != WIDTH || row.wraps {
        return None;
    }
    // An address may hold a password with any signs.
    let address = row.text.rsplit(' ').next().filter(|word| word.contains("://"));
    if let Some(address) = address {
        return Some(address.chars().collect());
    }
    let token: Vec<char> = row.text.rsplit(|cell| !is_of_a_token(cell)).next()?.chars().collect();
    may_be_secret(&token).then_some(token)
}

/// The words that could be secrets, and that the edge of a window wraps or cuts off. No redactor can be shown them whole.
pub fn tokens_at_edges(rows: &[ScreenRow]) -> Vec<Vec<char>> {
    let cells: Vec<Vec<char>> = rows.iter().map(|row| format!("{:WIDTH$}", row.text).chars().collect()).collect();
    let Borders(borders) = Borders::of(rows);
    if borders.is_empty() {
        return Vec::new();
    }
    let starts = [0].into_iter().chain(borders.iter().map(|border| border + 1));
    let ends = borders.iter().copied().chain([WIDTH]);
    let mut tokens = Vec::new();
    for (start, end) in starts.zip(ends) {
        let window: Vec<&[char]> = cells.iter().map(|row| &row[start..end]).collect();
        tokens.extend(tokens_at_edge_of(&window));
        tokens.extend(addresses_at_edge_of(&window));
    }
    tokens
}

fn tokens_at_edge_of(window: &[&[char]]) -> Vec<Vec<char>> {
    let mut tokens = Vec::new();
    for [row, next] in window.array_windows() {
        let before = row.rsplit(|&cell| !is_of_a_token(cell)).next().unwrap_or_default();
        let after = next.iter().skip_while(|&&cell| cell == ' ');
        let token: Vec<char> = before.iter().chain(after.take_while(|&&cell| is_of_a_token(cell))).copied().collect();
        if !before.is_empty() && may_be_secret(&token) {
            tokens.push(token);
        }
    }
    tokens
}

/// An address may hold a password with any signs, and wrap more than once.
fn addresses_at_edge_of(window: &[&[char]]) -> Vec<Vec<char>> {
    let mut addresses = Vec::new();
    // The word that has reached the edge in the rows so far.
    let mut word = String::new();
    for row in window {
        let text = String::from_iter(*row);
        let text = text.trim_start();
        if !word.is_empty() {
            word += text.split(' ').next().unwrap_or_default();
            addresses.extend(word.find("://").map(|at| word[at..].chars().collect()));
        }
        if word.is_empty() || text.is_empty() || text.contains(' ') {
            word = text.rsplit(' ').next().unwrap_or_default().to_owned();
        }
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_edge_is_found_by_columns_and_cuts_a_password_with_its_signs() {
        let cut_off = |end: &str| {
            let text = format!("名前⚠️{}{end}", " ".repeat(WIDTH - 5 - end.len()));
            token_cut_off(&ScreenRow { text, wraps: false, ink: None }).map(String::from_iter)
        };
        assert_eq!(cut_off("pass.word!x>").as_deref(), Some("pass.word!x"));
        assert_eq!(cut_off("db://app:pass.word!x").as_deref(), Some("db://app:pass.word!x"));
        assert_eq!(cut_off("key:a1b2c3d4e5f6").as_deref(), Some("a1b2c3d4e5f6"));
        assert_eq!(cut_off("internationalization"), None);
    }
}
