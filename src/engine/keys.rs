//! What a terminal sends for typed text and for named keys.

use anyhow::{Result, bail, ensure};

use crate::control::wire::TerminalState;
use crate::output::one_line;
use crate::sys::TERMINAL_LINE_BYTES;

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_KEYS: usize = 200;

const NAMED: [(&str, &str); 11] = [
    ("enter", "\r"),
    ("return", "\r"),
    ("tab", "\t"),
    ("shift+tab", "\x1b[Z"),
    ("space", " "),
    ("escape", "\x1b"),
    ("esc", "\x1b"),
    ("backspace", "\x7f"),
    ("delete", "\x1b[3~"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
];
const ARROWS: [(&str, char); 6] =
    [("up", 'A'), ("down", 'B'), ("right", 'C'), ("left", 'D'), ("home", 'H'), ("end", 'F')];

fn key(name: &str, terminal: &TerminalState) -> Result<String> {
    let lower = name.to_lowercase();
    let plain = lower.trim_matches(['<', '>']).trim_start_matches("arrow");
    let control = ["ctrl+", "ctrl-", "c-", "^"].iter().find_map(|prefix| plain.strip_prefix(prefix));
    if let Some((_, sent)) = NAMED.iter().find(|(known, _)| *known == plain) {
        Ok(sent.to_string())
    } else if let Some((_, letter)) = ARROWS.iter().find(|(known, _)| *known == plain) {
        Ok(format!("\x1b{}{letter}", if terminal.has_application_arrows { 'O' } else { '[' }))
    } else if let Some(&[letter @ (b'a'..=b'z' | b'['..=b'_')]) = control.map(str::as_bytes) {
        Ok(char::from(letter & 0x1f).into())
    } else if name.chars().count() == 1 {
        Ok(name.into())
    } else {
        bail!(
            "Nothing was typed: there is no key \"{}\". Keys are Up, Down, Left, Right, Enter, Escape, Tab, Space, Backspace, Delete, Home, End, PageUp, PageDown, Ctrl+<letter> and single characters.",
            one_line(name, 40)
        )
    }
}

/// The text, and then each key, to be typed one by one. It is refused unless all of it would arrive.
pub fn strokes(text: &str, keys: &str, terminal: &TerminalState) -> Result<Vec<String>> {
    let length = text.len();
    ensure!(length <= MAX_TEXT_BYTES, "The text has {length} bytes; the limit is {MAX_TEXT_BYTES}.");
    ensure!(
        length + terminal.unread_bytes <= 2 * MAX_TEXT_BYTES,
        "Nothing was typed: the job has not read what was typed before."
    );
    // The Enter key sends a carriage return, and programs in raw mode expect no other.
    let text = text.replace("\r\n", "\r").replace('\n', "\r");
    // After its first line, a program that reads keys may run one that reads lines.
    let lengths =
        text.split('\r').enumerate().map(|(at, line)| line.len() + if at == 0 { terminal.line_bytes } else { 0 });
    if let Some(length) = lengths.skip(usize::from(terminal.is_raw)).find(|&length| length > TERMINAL_LINE_BYTES) {
        bail!(
            "Nothing was typed: a line of {length} bytes would be cut, since the terminal takes {TERMINAL_LINE_BYTES} at most. Put it in a file."
        );
    }
    let names_in = |word| if word == "," { vec![word] } else { str::split(word, ',').collect() };
    let keys: Vec<&str> = keys.split(' ').flat_map(names_in).filter(|name| !name.is_empty()).collect();
    ensure!(keys.len() <= MAX_KEYS, "Nothing was typed: there are {} keys, and the limit is {MAX_KEYS}.", keys.len());
    (!text.is_empty()).then_some(Ok(text)).into_iter().chain(keys.iter().map(|name| key(name, terminal))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_follow_the_text_and_the_programs_mode() {
        let typed = strokes("a\n", "Down, ArrowUp <Esc> Ctrl+C ^d , q", &TerminalState::default()).unwrap();
        assert_eq!(typed, ["a\r", "\x1b[B", "\x1b[A", "\x1b", "\x03", "\x04", ",", "q"]);
        let application = TerminalState { has_application_arrows: true, ..TerminalState::default() };
        assert_eq!(strokes("", "up", &application).unwrap(), ["\x1bOA"]);
        assert!(strokes("a", "Upp", &application).unwrap_err().to_string().contains("no key \"Upp\""));
    }

    #[test]
    fn a_line_that_the_terminal_would_cut_is_refused() {
        let (most, lines, keys) = (
            "x".repeat(TERMINAL_LINE_BYTES),
            TerminalState::default(),
            TerminalState { is_raw: true, ..TerminalState::default() },
        );
        let arrives = |text: &str, terminal: &TerminalState| strokes(text, "", terminal).is_ok();
        assert!(arrives(&format!("{most}\n{most}"), &lines) && arrives(&format!("{most}x\n"), &keys));
        assert!(!arrives(&format!("{most}x"), &lines) && !arrives(&format!("cat\n{most}x"), &keys));
        assert!(!arrives(&most, &TerminalState { line_bytes: 1, ..lines }));
    }
}
