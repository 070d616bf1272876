//! Carriage returns that are shown and not obeyed, because a terminal would write over what the reader needs.

use std::sync::LazyLock;

use memchr::memrchr;
use regex::bytes;

use super::controls::{emulate, is_plain, strip_colours_into};

/// What shows for a carriage return that is no redraw. A line with more than a few is taken for a display.
pub const STRAY_RETURN: &str = "␍";
const MAX_STRAY_RETURNS: usize = 6;

static ERROR_WORD: LazyLock<bytes::Regex> = LazyLock::new(|| pattern(r"(?i-u)error|fatal|failed"));
/// A number behind the word is a counter of the display, unless a sentence goes on after it.
static ERROR: LazyLock<bytes::Regex> =
    LazyLock::new(|| pattern(r"(?i-u)\b((error|fatal|failed): [^0-9\s]|(error|fatal): [0-9]+ [a-z]+($|[^a-z:=])).*"));
/// A colour, the erasing of a line, or the code with which a line editor gives up the terminal.
static CODE_OF_PROGRESS: LazyLock<bytes::Regex> = LazyLock::new(|| pattern(r"\x1b\[([0-9;]*[mK]|\?2004l)"));

fn pattern(source: &str) -> bytes::Regex {
    bytes::Regex::new(source).expect("the pattern is tested")
}

/// A line whose carriage returns stand within a sentence, with a symbol for each. `None` for any other.
///
/// A value from a file that Windows has saved ends in one. It is often the cause of the error that quotes it, and a
/// terminal would write the rest of that error over its start.
pub fn with_stray_returns(raw: &[u8]) -> Option<Vec<u8>> {
    static GOES_ON: LazyLock<bytes::Regex> = LazyLock::new(|| pattern(r#"^(?:[:;,.@'"’)\]]|[ /]\S)"#));
    // A line editor gives up the terminal with this, at the start of its command's output.
    let raw = raw.strip_prefix(b"\x1b[?2004l\r").unwrap_or(raw);
    let mut parts = Vec::new();
    for raw_part in raw.split(|&byte| byte == b'\r') {
        let mut part = Vec::new();
        if parts.len() > MAX_STRAY_RETURNS || !strip_colours_into(raw_part, &mut part) {
            return None;
        }
        parts.push(part);
    }
    while parts.pop_if(|last| last.is_empty()).is_some() {}
    let (first, later) = parts.split_first()?;
    // The frames of a progress bar begin alike.
    let goes_on = |part: &Vec<u8>| GOES_ON.is_match(part) && part.first() != first.first();
    let is_sentence = !first.trim_ascii().is_empty() && !later.is_empty() && later.iter().all(goes_on);
    is_sentence.then(|| parts.join(STRAY_RETURN.as_bytes()))
}

/// The first frames of a line that report an error, before what a terminal leaves of it. `None` if that loses no error.
///
/// A program that prints an error with no newline while it draws its progress writes the next frame over it.
pub fn with_overwritten_errors(raw: &[u8]) -> Option<Vec<u8>> {
    let (earlier, last) = raw.split_at(memrchr(b'\r', raw.trim_ascii_end())?);
    if !ERROR_WORD.is_match(earlier) {
        return None;
    }
    let earlier = CODE_OF_PROGRESS.replace_all(earlier, b"");
    let mut errors = Vec::new();
    let mut frames = Vec::new();
    for frame in earlier.split(|&byte| byte == b'\r').map(<[u8]>::trim_ascii_end) {
        // Any other code is that of a line editor or a whole screen, which means to remove what it has drawn.
        if !is_plain(frame) {
            return None;
        }
        let Some(error) = ERROR.find(frame).map(|error| error.as_bytes()) else { continue };
        if frames.len() < MAX_STRAY_RETURNS && !errors.contains(&error) {
            errors.push(error);
            frames.push(frame);
        }
    }
    let last = emulate(last).into_bytes();
    frames.retain(|frame| *frame != last);
    if frames.is_empty() {
        return None;
    }
    if !last.is_empty() {
        frames.push(&last);
    }
    Some(frames.join(STRAY_RETURN.as_bytes()))
}

#[cfg(test)]
mod tests {
    use crate::output::clean::clean;

    #[test]
    fn a_carriage_return_within_a_sentence_shows_and_one_of_a_display_redraws() {
        for sentence in ["set: -\r: invalid option", "no route to db\r:5432\r (timeout)", "can't stat ‘a\r’: gone"]
        {
            for raw in [format!("{sentence}\r"), format!("\x1b[?2004l\r\x1b[31m{sentence}\x1b[m\r\r")] {
                assert_eq!(clean(raw.as_bytes()), sentence.replace('\r', "␍"));
            }
        }
        for (display, shown) in
            [(" 5%\r 9%", " 9%"), ("| a\r/ b", "/ b"), ("wait\r    \rok", "ok"), ("a\r.\x1b[K", ".")]
        {
            assert_eq!(clean(display.as_bytes()), shown);
        }
    }

    #[test]
    fn a_frame_of_progress_does_not_overwrite_an_error() {
        let cases = [
            ("1%\r2% Error: bad row\r3%\r100%\r", "2% Error: bad row␍100%"),
            ("\x1b[31mfatal: no disk\x1b[0m\rfatal: no disk\rretrying", "fatal: no disk␍retrying"),
            ("error: gone\rerror: gone", "error: gone"),
            ("error: gone\r\x1b[0m", "error: gone"),
            ("\x1b[?2004l\r1% error: 404 Gone\r\x1b[K2% error: 404 Gone\r\x1b[Kdone", "1% error: 404 Gone␍done"),
            ("fatal: 3 files are corrupt\r\x1b[Kdone", "fatal: 3 files are corrupt␍done"),
            ("error: 1 rows: 5\rerror: 2 rows: 9", "error: 2 rows: 9"),
            ("epoch 1 error: 9.5%\repoch 2 error: 1.5%", "epoch 2 error: 1.5%"),
            ("ok: 1 failed: 0\rok: 2 failed: 0", "ok: 2 failed: 0"),
            ("\x1b[?2004h$ echo error: a\r\x1b[K$ ls", "$ ls"),
        ];
        for (raw, shown) in cases {
            assert_eq!(clean(raw.as_bytes()), shown);
        }
    }
}
