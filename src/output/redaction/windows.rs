//! Windows side by side, as an editor or a multiplexer draws them. Their rows come in no order that shows a line whole.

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
        for pair in cells.windows(2) {
            let before = pair[0][start..end].rsplit(|&cell| !is_of_a_token(cell)).next().unwrap_or_default();
            let after = pair[1][start..end].iter().skip_while(|&&cell| cell == ' ');
            let token: Vec<char> =
                before.iter().chain(after.take_while(|&&cell| is_of_a_token(cell))).copied().collect();
            if !before.is_empty() && token.len() >= TOKEN_LENGTH && token.iter().any(char::is_ascii_digit) {
                tokens.push(token);
            }
        }
    }
    tokens
}
