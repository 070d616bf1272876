//! The lines of a log that are redacted together, and the steps that hide parts of them.
//!
//! A stretch is read with a margin on both sides, so that a secret of several lines is seen whole.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::drawings::{Drawing, drawings_around};
use super::keys::hide_unfinished_key;
use super::lines::redact_lines;
use super::secrets::Secrets;
use super::transcript::{Transcript, transcript};
use super::verdicts::Verdict;
use crate::log::{Chunk, Filtered, Log, RawLine, count_newlines};
use crate::output::clean::clean_line;
use crate::output::cut::without_cut_words;
use crate::output::fold::{after_full_screen, redraws};
use crate::output::{HOST_BYTES, HOST_LINES};

/// A stretch, and each of its margins, ends at whichever of its two limits comes first. Output that Pi would show
/// whole is one stretch, since a redactor may parse all of it.
const STRETCH_LINES: u64 = 2000;
const STRETCH_BYTES: u64 = 256 << 10;
const MARGIN_LINES: u64 = 300;
const MARGIN_BYTES: u64 = 64 << 10;

/// A redactor gets only the two ends of a longer line, which no host shows whole either.
pub const LINE_BYTES: usize = 50 << 10;
const CUT_MARK: &str = " cut]… ";

/// It answers `None` if it has failed, which hides all.
pub type Redactor = dyn Fn(&str) -> Option<String> + Send + Sync;

pub struct Stretch<'a> {
    log: &'a Log,
    /// Its lines without the margins.
    pub own: RangeInclusive<u64>,
    pub lines: Vec<RawLine>,
    /// Each of the lines, cleaned.
    pub texts: Vec<String>,
    /// What is left of each text so far.
    pub left: Vec<Option<String>>,
    /// What is masked wherever a piece of it is drawn.
    pub secrets: Secrets,
}

impl<'a> Stretch<'a> {
    /// The stretch that holds `line` and stays `within` those lines, as `redact` leaves it.
    pub fn redacted(log: &'a Log, line: u64, within: &RangeInclusive<u64>, redact: &Redactor) -> Self {
        let (own, lines) = read_around(log, line, within);
        let texts: Vec<String> = lines.iter().map(|line| clean_line(line, LINE_BYTES)).collect();
        let left = redact_lines(&texts, redact);
        let mut stretch = Self { log, own, lines, texts, left, secrets: Secrets::default() };
        stretch.drop_cut_words();
        stretch
    }

    /// A redactor has had only a part of the words at which a long line is cut.
    pub fn drop_cut_words(&mut self) {
        for (line, text) in self.lines.iter().zip(&mut self.left) {
            if let Some(text) = text
                && is_long(line)
            {
                *text = without_cut_words(text).into_owned();
            }
        }
    }

    /// The place of the first of its lines that the host would show, if that would show any.
    pub fn start_of_shown_end(&self) -> Option<usize> {
        let last = self.lines.last()?.number;
        let later_lines = self.log.lines().saturating_sub(last);
        let mut bytes = self.log.end().offset.saturating_sub(self.log.line_start(last + 1).offset);
        let fits = |line: &&RawLine| {
            bytes += line.length + 1;
            // No newline stands behind the last line.
            bytes <= HOST_BYTES as u64 + 1
        };
        let most = HOST_LINES.saturating_sub(later_lines) as usize;
        let count = self.lines.iter().rev().take(most).take_while(fits).count();
        // Of a last line that is too long, the host shows the end.
        let count = if later_lines == 0 { count.max(1) } else { count };
        (count > 0).then(|| self.lines.len() - count)
    }

    /// It ends where a running job may print more.
    fn may_go_on(&self) -> bool {
        self.log.may_grow && self.lines.last().is_some_and(|line| line.number == self.log.lines())
    }

    /// The last line of the log that has ended.
    pub fn last_whole_line(&self) -> u64 {
        self.log.end().newlines
    }

    pub fn is_of_terminal(&self) -> bool {
        self.log.is_terminal
    }

    /// Something in it may wrap or be overwritten.
    pub fn is_drawn(&self) -> bool {
        self.log.is_terminal || self.lines.iter().any(may_overwrite)
    }

    /// The text in the order of writing. `None` if it is not drawn, so that its lines say the same.
    pub fn printed(&self) -> Option<Transcript> {
        self.is_drawn().then(|| transcript_of(&self.lines))
    }

    /// Notes what `redact` takes out of that text, and what it has taken out of the lines.
    pub fn learn_secrets(&mut self, printed: &Transcript, redact: &Redactor) {
        self.secrets = Secrets::of_output(printed, self.may_go_on(), redact);
        self.secrets.learn(&self.texts, &self.left);
    }

    /// A line that was printed plainly, whole and once holds no piece of another, even if it has the same word.
    pub fn mask_pieces_of_secrets(&mut self) {
        let mut is_drawing = false;
        for (line, text) in self.lines.iter().zip(&mut self.left) {
            is_drawing = (is_drawing || redraws(&line.head)) && after_full_screen(&line.head).is_none();
            let is_printed_again = || may_overwrite(line) && transcript_of([line]).lines.len() > 1;
            if let Some(text) = text
                && (is_drawing || !self.secrets.passed_lines.contains(text) || is_printed_again())
            {
                *text = self.secrets.mask(text);
            }
        }
    }

    /// A redactor knows a key or a token only once all of it is there.
    pub fn hold_back_what_is_unfinished(&mut self) {
        if !self.may_go_on() {
            return;
        }
        if !self.log.is_terminal {
            hide_unfinished_key(&mut self.left);
        }
        if self.log.ends_mid_line()
            && let Some(Some(text)) = self.left.last_mut()
            && text.ends_with(|last: char| last.is_alphanumeric() || "-_+/".contains(last))
        {
            *text = format!("{}…", text.trim_end_matches(|character: char| !character.is_whitespace()));
        }
    }

    /// The bytes of a line that counts as the same may be drawn again, and then show more than its text. So a line
    /// is given as its text if it draws a secret, or if `may_show_more` holds for it.
    pub fn into_verdict(self, may_show_more: impl Fn(&RawLine) -> bool) -> Verdict {
        let is_harmless = |line: &RawLine| !may_show_more(line) && !self.secrets.are_drawn_by(&bytes_of(line));
        let mut verdict = Verdict { lines: self.own.clone(), changed: Default::default() };
        let drawings = drawings_around(self.log, &self.own);
        for ((line, text), left) in self.lines.iter().zip(self.texts).zip(self.left) {
            let is_full_screen = drawings.iter().any(|drawing| drawing.lines.contains(&line.number));
            let filtered = match left {
                _ if !self.own.contains(&line.number) => continue,
                Some(left) if left == text && is_harmless(line) => continue,
                // Its text has the rows of a screen drawn over each other, and so the ends of words without their starts.
                Some(_) if is_full_screen && redraws(&line.head) => Filtered::Hidden,
                Some(left) => Filtered::Changed(left),
                None => Filtered::Hidden,
            };
            verdict.changed.insert(line.number, filtered);
        }
        // Without the bytes of a changed line, a program's rows would not go with its screen when it leaves.
        for Drawing { lines, error_at } in drawings.into_iter().filter(Drawing::has_ended) {
            let may_be_changed_elsewhere = !self.own.contains(&lines.start) || !self.own.contains(&lines.end);
            if may_be_changed_elsewhere || verdict.changed.range(lines.start..=lines.end).next().is_some() {
                let own = (lines.start..error_at.unwrap_or(lines.end)).filter(|number| self.own.contains(number));
                verdict.changed.extend(own.map(|number| (number, Filtered::Hidden)));
            }
        }
        verdict
    }
}

pub fn is_long(line: &RawLine) -> bool {
    line.length >= LINE_BYTES as u64
}

pub fn may_overwrite(line: &RawLine) -> bool {
    static GOES_BACK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[\r\x08]|\x1b\[[0-9]*[DG]").expect("the pattern is tested"));
    [&line.head, &line.tail].into_iter().any(|raw| {
        let raw = raw.strip_suffix(b"\r").unwrap_or(raw);
        GOES_BACK.is_match(raw) || redraws(raw)
    })
}

fn bytes_of(line: &RawLine) -> Vec<u8> {
    [&line.head[..], &line.tail, b"\n"].concat()
}

pub fn transcript_of<'a>(lines: impl IntoIterator<Item = &'a RawLine>) -> Transcript {
    let raw: Vec<u8> = lines.into_iter().flat_map(bytes_of).collect();
    transcript(&raw)
}

/// The text of a long line that a search has read, if that is all of a line of which only the ends are `left`.
pub fn whole_long_line(log: &Log, number: u64, left: &str, line: &[u8]) -> Option<String> {
    if log.is_terminal || line.len() < LINE_BYTES || !left.contains(CUT_MARK) {
        return None;
    }
    let line = String::from_utf8_lossy(line);
    // A line that is longer than a search's block comes in parts, and a secret may be cut at their ends.
    let is_part = line.starts_with('…') || line.ends_with('…');
    let is_unfinished = log.may_grow && number == log.lines() && log.ends_mid_line();
    if is_part || is_unfinished { None } else { Some(line.into_owned()) }
}

/// The lines of the stretch that holds `line`, and then those with their margins.
fn read_around(log: &Log, line: u64, within: &RangeInclusive<u64>) -> (RangeInclusive<u64>, Vec<RawLine>) {
    // Stretches are counted from the end, since a redactor that withholds a whole text leaves its reason there.
    let end = log.lines().min(*within.end());
    let mut last = end - end.saturating_sub(line) / STRETCH_LINES * STRETCH_LINES;
    let mut first = (last.saturating_sub(STRETCH_LINES) + 1).max(*within.start());
    if log.line_start(line).offset.saturating_sub(log.line_start(first).offset) > STRETCH_BYTES / 2 {
        first = line;
    }
    let before = log.bytes_before(log.line_start(first).offset, MARGIN_BYTES as usize);
    let margin = count_newlines(&before).min(MARGIN_LINES);

    let mut lines = Vec::new();
    let mut own_bytes = 0;
    let mut margin_bytes = 0;
    for raw in log.unfiltered_from(first.saturating_sub(margin).max(*within.start())).filter_map(Chunk::try_as_line) {
        let bytes = (raw.head.len() + raw.tail.len()) as u64;
        if raw.number > (last + MARGIN_LINES).min(*within.end()) || margin_bytes > MARGIN_BYTES {
            break;
        } else if raw.number > last {
            margin_bytes += bytes;
        } else if raw.number >= first {
            own_bytes += bytes;
            if own_bytes >= STRETCH_BYTES && raw.number >= line {
                last = raw.number;
            }
        }
        lines.push(raw);
    }
    // A log that has been abandoned reads as empty, and then no line counts as judged.
    let last_read = lines.last().map_or(0, |raw| raw.number);
    (first..=last.min(last_read), lines)
}
