//! A line with its colours, and no other escape code.

use super::{Emulator, LINE_BYTES, Row};
use crate::log::{Chunk, Log};

/// `None` unless the line's last frame reads exactly as `text`, which is clean.
fn paint(raw: &[u8], text: &str) -> Option<String> {
    let frame = raw.rsplit(|&byte| byte == b'\r').find(|frame| !frame.is_empty()).filter(|it| it.contains(&0x1b))?;
    let [frame, text] = [&String::from_utf8_lossy(frame), text].map(|line| line.replace('\t', "    "));
    // As wide as any line that is shown. A longer one wraps, and then reads otherwise.
    let mut terminal = Emulator::of_size(2, frame.len().min(2 * LINE_BYTES) as u16, 0);
    terminal.feed(frame.as_bytes());
    let painted = terminal.coloured_row(0) + &terminal.coloured_row(1);
    (painted.len() < 16 << 10 && super::clean(painted.as_bytes()).trim_end() == text.trim_end()).then_some(painted)
}

/// The text of each row, which are in order.
pub fn coloured(log: &Log, rows: &[Row]) -> Vec<String> {
    let (first, last) = (rows.first().map_or(1, Row::first_line), rows.last().map_or(0, Row::first_line));
    let mut texts: Vec<String> = rows.iter().map(Row::text).collect();
    for line in log.read_from(first).filter_map(Chunk::try_as_line).take_while(|line| line.number <= last) {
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
    for (raw, expected) in [
        ("\x1b]0;title\x07\x1b[2K\x1b[1;3;5;8;31ma\x1b[39m b\r", "\x1b[0;1;3;31ma\x1b[0;1;3m b"),
        ("1%\r\x1b[38;5;80;48;2;1;5;3m2%\x1b[K", "\x1b[0;38;5;80;48;2;1;5;3m2%"),
        ("\x1b[9;1H\x1b[92;44m漢\te\u{301}\x1b[m!", "\x1b[0;92;44m漢    e\u{301}\x1b[0m!"),
        ("\x1b[31mab\x08c\u{202e}", "\x1b[0;31mac"),
        ("\x1b[31mup\x1b[1A\x1b[G", "\x1b[0;31mup"),
        ("\x1b[>4;2ma", "a"),
    ] {
        assert_eq!(painted(raw).as_deref(), Some(expected), "{raw:?}");
    }
    assert_eq!([painted("a"), painted("abc\r\x1b[31mx"), paint(b"\x1b[31ma long line", "a")], [None, None, None]);
    assert_eq!(paint(format!("\x1b[31m{}", "漢x".repeat(9000)).as_bytes(), "cut"), None);
}
