//! One raw line to what a terminal would have left of it.
//!
//! No state passes from line to line, so the result can't depend on how the bytes were split when they were written.

use memchr::{memchr, memchr_iter, memmem};

use super::controls::{ESC, emulate, strip_colours_into, symbol_of};
use super::cut::{cut, join_ends, without_cut_tokens};
use super::returns::{with_overwritten_errors, with_stray_returns};
use crate::log::RawLine;

/// Appends what the line shows. It may still hold invalid UTF-8.
fn fold_into(raw: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    if !strip_colours_into(raw.strip_suffix(b"\r").unwrap_or(raw), out) {
        out.truncate(start);
        let kept = with_stray_returns(raw).or_else(|| with_overwritten_errors(raw));
        out.extend(kept.unwrap_or_else(|| emulate(raw).into_bytes()));
    }
}

/// As `fold_into`, for any number of lines.
pub fn fold_lines_into(block: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    if strip_colours_into(block, out) {
        return;
    }
    out.truncate(start);
    let mut start = 0;
    for newline in memchr_iter(b'\n', block) {
        fold_into(&block[start..newline], out);
        out.push(b'\n');
        start = newline + 1;
    }
    fold_into(&block[start..], out);
}

/// Characters that break a line, reorder text or control a terminal without being ASCII.
fn is_disruptive(character: char) -> bool {
    matches!(character, '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fff9}'..='\u{fffb}')
}

/// `raw` is one line, without its newline.
pub fn clean(raw: &[u8]) -> String {
    let mut folded = Vec::with_capacity(raw.len());
    fold_into(raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw), &mut folded);
    let mut text = String::from_utf8_lossy(&folded).into_owned();
    if !text.is_ascii() {
        text.retain(|character| !is_disruptive(character));
    }
    text
}

/// Cleaned, and at most `max` bytes.
pub fn clean_line(line: &RawLine, max: usize) -> String {
    if line.tail.is_empty() {
        return cut(&clean(&line.head), max).into_owned();
    }
    match memchr(b'\r', line.tail.strip_suffix(b"\r").unwrap_or(&line.tail)) {
        // A progress bar: all before its last frames is overdrawn.
        Some(redraw) => cut(&clean(&line.tail[redraw..]), max).into_owned(),
        None => join_ends(&clean(&line.head), &clean(&line.tail), line.length, max),
    }
}

/// A command or a name, safe to stand within a line. Controls are shown, not obeyed, so that none can hide a part.
pub fn one_line(text: &str, max: usize) -> String {
    let shown = |character: char| match character {
        '\n' => '⏎',
        '\t' => ' ',
        '\0'..='\x1f' => symbol_of(character).unwrap_or('\u{fffd}'),
        _ if character == '\x7f' || is_disruptive(character) => '\u{fffd}',
        _ => character,
    };
    without_cut_tokens(&cut(&text.trim().chars().map(shown).collect::<String>(), max)).into_owned()
}

/// Whether a line is not text. `amid_binary` lowers the bar, since binary data breaks into short lines by chance.
pub fn is_binary(raw: &[u8], amid_binary: bool) -> bool {
    let sample = &raw[..raw.len().min(1024)];
    let controls = sample.iter().filter(|byte| matches!(byte, 0..=6 | 0x10..=0x1a | 0x1c..=0x1f)).count();
    let odd = controls + sample.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>();
    match amid_binary {
        true => odd > 0 && odd * 8 >= sample.len(),
        false => controls > 0 && odd >= 8 && odd * 4 >= sample.len(),
    }
}

/// Whether the line wipes the screen, as a watcher does before each new build.
pub fn clears_screen(raw: &[u8]) -> bool {
    let wipes: [&[u8]; 5] = [b"\x1b[2J", b"\x1bc", b"\x1b[H\x1b[J", b"\x1b[1;1H\x1b[0J", b"\x1b[3J"];
    memchr(ESC, raw).is_some() && wipes.iter().any(|wipe| memmem::find(raw, wipe).is_some())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::output::WIDTH;
    use crate::output::controls::MAX_STRETCH;
    use crate::testing::seeded;

    #[test]
    fn a_line_is_what_a_terminal_would_leave() {
        let cases: [(&[u8], &str); 16] = [
            (b"disk is full\x1b[?1049l", "disk is full"),
            (b"\x1b_ci;t=17\x07Error: no\x1b_x\x1b\\ disk", "Error: no disk"),
            (b"\x1b[1;31merr\x1b[0mor\r", "error"),
            (b"\r\x1b[32m1/500\x1b[0m\r\x1b[32m500/500\x1b[0m", "500/500"),
            (b"abcdef\rXY", "XYcdef"),
            (b"working...\r\x1b[Kdone", "done"),
            (b"long frame\rok        ", "ok"),
            (b"-\x08\\\x08|\x08ok", "ok"),
            (b"spin\x1b[1G\x1b[0Kname: \x1b[7G", "name: "),
            (b"\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07after", "link after"),
            (b"caf\xc3\xa9 \xff\0 ok", "café \u{fffd} ok"),
            ("a\u{2028}b\u{9b}c\u{202e}d".as_bytes(), "abcd"),
            (b">>> abcdef\x08\x08\x08\x08\x08\x08\x1b[3Pdef", ">>> def"),
            (b"ad\x08\x1b[2@bc", "abcd"),
            (b"a\tb", "a\tb"),
            (b"old\x1b[2J\x1b[Hnew", "new"),
        ];
        for (raw, shown) in cases {
            assert_eq!(clean(raw), shown);
        }
    }

    #[test]
    fn a_cursor_move_pads_a_line_in_proportion_to_its_bytes() {
        assert_eq!(clean(b"Starting\x1b[41G[ OK ]"), format!("{:40}[ OK ]", "Starting"));
        for raw in ["\x1b[999Cx", "\x1b[999Gx", "\x1b[1;999Hx", "x\r\x1b[999@"] {
            assert!(clean(raw.as_bytes()).len() <= raw.len() * MAX_STRETCH + 1);
        }
    }

    #[test]
    fn a_command_shows_its_controls() {
        assert_eq!(one_line("rm x\r\x1b[2Kls\necho\n", 80), "rm x␍␛[2Kls⏎echo");
    }

    fn terminal_output() -> impl Strategy<Value = Vec<u8>> {
        let part = prop_oneof![
            "[a-z é漢\r\t\x08]{0,6}".prop_map(String::into_bytes),
            "\x1b\\[[0-9;]{0,6}[mmmKJGCDHXP@]".prop_map(String::into_bytes),
            prop::collection::vec(any::<u8>(), 0..3),
        ];
        prop::collection::vec(part, 0..12)
            .prop_map(|parts| parts.concat().into_iter().filter(|&b| b != b'\n').collect())
    }

    proptest! {
        #![proptest_config(seeded(2000))]
        #[test]
        fn no_control_survives(raw in terminal_output()) {
            prop_assert!(clean(&raw).chars().all(|character| character == '\t' || !character.is_control()));
        }

        #[test]
        fn the_colour_shortcut_agrees_with_the_parser(raw in "([a-z é\t]{0,6}|\x1b\\[[0-9;:]{0,8}m){0,10}\r?") {
            prop_assert_eq!(clean(raw.as_bytes()), emulate(raw.as_bytes()));
        }
    }

    #[test]
    fn a_zero_byte_parts_words_but_not_the_letters_of_utf_16() {
        assert_eq!(clean(b"A=1\0B=2\0"), "A=1␀B=2");
        assert_eq!(clean(b"o\0k\0"), "ok");
        assert_eq!(clean(b"8\09\x0010\x0011\0"), "8␀9␀10␀11");
        assert_eq!(clean("данные\0отчёт\0".as_bytes()), "данные␀отчёт");
    }

    #[test]
    fn a_line_editor_wraps_a_wide_character_by_its_columns() {
        let first_row = format!("% ✅{}", "1".repeat(WIDTH - 4));
        let raw = format!("\x1b[?2004h{first_row} \r\x1b[K2\r23");
        assert_eq!(clean(raw.as_bytes()), format!("{first_row}23"));
    }
}
