//! A line with its colours, and no other escape code.

use super::Row;
use crate::log::{Chunk, Log};

#[derive(Default)]
struct Painter {
    plain: String,
    painted: String,
}

impl vte::Perform for Painter {
    fn print(&mut self, character: char) {
        self.plain.push(character);
        self.painted.push(character);
    }

    fn execute(&mut self, control: u8) {
        if control == b'\t' {
            self.print('\t');
        }
    }

    fn csi_dispatch(&mut self, parameters: &vte::Params, intermediates: &[u8], _ignore: bool, action: char) {
        let mut codes = parameters.iter().filter(|_| action == 'm' && intermediates.is_empty());
        while let Some(code) = codes.next() {
            let mut next = || codes.next().and_then(|group| group.first().copied()).unwrap_or(0).min(255);
            // Blinking and hiding are left out.
            let kept = match *code {
                [layer @ (38 | 48)] => match next() {
                    5 => format!("{layer};5;{}", next()),
                    2 => format!("{layer};2;{};{};{}", next(), next(), next()),
                    _ => continue,
                },
                [code @ (0..=4 | 7 | 22..=24 | 27 | 30..=49 | 90..=97 | 100..=107)] => code.to_string(),
                _ => continue,
            };
            self.painted += &format!("\x1b[{kept}m");
        }
    }
}

/// `None` unless the line's last frame reads exactly as `text`, which is clean.
fn paint(raw: &[u8], text: &str) -> Option<String> {
    let frame = raw.rsplit(|&byte| byte == b'\r').find(|frame| !frame.is_empty())?;
    let mut painter = Painter::default();
    vte::Parser::<1024>::new_with_size().advance(&mut painter, frame);
    let has_colour = painter.painted.len() > painter.plain.len() && painter.painted.len() < 16 << 10;
    (has_colour && painter.plain.trim_end_matches(' ') == text.trim_end_matches(' '))
        .then(|| painter.painted + "\x1b[0m")
}

/// The text of each row, which are in order.
pub fn coloured(log: &Log, rows: &[Row]) -> Vec<String> {
    let (first, last) = (rows.first().map_or(1, Row::first_line), rows.last().map_or(0, Row::first_line));
    let mut texts: Vec<String> = rows.iter().map(Row::text).collect();
    for line in log.read_from(first).filter_map(Chunk::into_line).take_while(|line| line.number <= last) {
        if let Ok(at) = rows.binary_search_by_key(&line.number, Row::first_line)
            && let Some(painted) = paint(&line.head, &texts[at])
        {
            texts[at] = painted;
        }
    }
    texts
}

#[test]
fn only_colours_are_kept() {
    let painted = |raw: &str| paint(raw.as_bytes(), &super::clean(raw.as_bytes()));
    assert_eq!(
        painted("\x1b]0;title\x07\x1b[2K\x1b[1;5;8;31ma\x1b[39m b\r").unwrap(),
        "\x1b[1m\x1b[31ma\x1b[39m b\x1b[0m"
    );
    assert_eq!(painted("1%\r\x1b[38;5;8;48;2;1;5;3m2%").unwrap(), "\x1b[38;5;8m\x1b[48;2;1;5;3m2%\x1b[0m");
    for plain in ["a", "\x1b[31ma\u{202e}b", "\x1b[31mab\x08c", "\x1b[>4;2ma"] {
        assert_eq!(painted(plain), None, "{plain:?}");
    }
}
