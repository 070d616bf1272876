//! A log as a redactor leaves it, with its line numbers kept.
//!
//! A stretch is redacted when one of its lines is first read, together with a margin on both sides, so that a secret of
//! several lines is seen whole.

mod keys;
mod lines;
mod screen;
mod secrets;
mod stretch;
mod transcript;
mod unasked;
mod windows;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use keys::hide_unfinished_key;
pub use lines::redact_lines;
use parking_lot::Mutex;
pub use screen::redact_screen;
use secrets::Secrets;
use stretch::read_around;
use transcript::transcript;
use unasked::{drop_leftovers, hide_key_bodies, may_leave_a_part};
pub use unasked::{screen_in_whole_lines, with_numbers_apart};

use super::clean::{clean_line, without_cut_words};
use super::fold::{after_full_screen, redraws};
use crate::log::{Filtered, LineFilter, Log, RawLine};

const LINE_BYTES: usize = 16 << 10;
const CUT_MARK: &str = " cut]… ";
/// What the stretches that are kept may take, and what each of their changed lines takes besides its text.
const KEPT_BYTES: usize = 8 << 20;
const KEPT_LINE_BYTES: usize = 64;

/// `None` if it has failed, which hides all.
type Redactor = dyn Fn(&str) -> Option<String> + Send + Sync;

pub struct Redaction {
    redact: Box<Redactor>,
    /// Those lines pass these too.
    for_lines: Vec<(RangeInclusive<u64>, Box<Redactor>)>,
    /// The real redactors will see only what is shown, so that must hold no half of a word.
    is_stand_in: bool,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    /// By their first lines.
    stretches: BTreeMap<u64, Stretch>,
    bytes: usize,
}

struct Stretch {
    lines: RangeInclusive<u64>,
    /// Those of them that the redactor has not left as they were.
    changed: BTreeMap<u64, Filtered>,
}

impl Stretch {
    fn judge(&self, line: u64) -> Option<Filtered> {
        self.lines.contains(&line).then(|| self.changed.get(&line).cloned().unwrap_or(Filtered::Same))
    }

    fn bytes(&self) -> usize {
        let text_of = |line: &Filtered| if let Filtered::Changed(text) = line { text.len() } else { 0 };
        KEPT_LINE_BYTES + self.changed.values().map(|line| KEPT_LINE_BYTES + text_of(line)).sum::<usize>()
    }
}

fn may_overwrite(raw: &[u8]) -> bool {
    let raw = raw.strip_suffix(b"\r").unwrap_or(raw);
    memchr::memchr2(b'\r', 0x08, raw).is_some() || redraws(raw) || memchr::memmem::find(raw, b"\x1b[1G").is_some()
}

/// The redactor gets only the two ends of such a line.
fn is_long(line: &RawLine) -> bool {
    line.length >= LINE_BYTES as u64
}

fn bytes_of(line: &RawLine) -> Vec<u8> {
    [&line.head[..], &line.tail, b"\n"].concat()
}

impl Redaction {
    pub fn new(redact: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { redact: Box::new(redact), for_lines: Vec::new(), is_stand_in: false, kept: Mutex::default() }
    }

    /// For redactors that can't be asked. `unasked.rs` says what is done for them.
    pub fn unasked() -> Self {
        Self { is_stand_in: true, ..Self::new(hide_key_bodies) }
    }

    pub fn add_for_lines(
        &mut self,
        lines: RangeInclusive<u64>,
        redact: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) {
        self.for_lines.push((lines, Box::new(redact)));
    }

    pub fn hide_all_but(&mut self, lines: &RangeInclusive<u64>) {
        self.add_for_lines(0..=lines.start().saturating_sub(1), |_| None);
        self.add_for_lines(lines.end().saturating_add(1)..=u64::MAX, |_| None);
    }

    /// Puts what is left of `lines` to each further redactor that has a say in one of the stretch's `own` lines.
    fn redact_further(&self, own: &RangeInclusive<u64>, lines: &[RawLine], left: &mut [Option<String>]) {
        for (its_lines, redact) in &self.for_lines {
            if its_lines.end() < own.start() || own.end() < its_lines.start() {
                continue;
            }
            let is_its = |&at: &usize| its_lines.contains(&lines[at].number) && left[at].is_some();
            let places: Vec<usize> = (0..lines.len()).filter(is_its).collect();
            let texts: Vec<String> = places.iter().filter_map(|&at| left[at].take()).collect();
            let redacted = redact_lines(&texts, redact);
            let mut secrets = Secrets::default();
            if redacted.iter().any(Option::is_some) && places.iter().any(|&at| may_overwrite(&lines[at].head)) {
                let raw: Vec<u8> = places.iter().flat_map(|&at| bytes_of(&lines[at])).collect();
                secrets = Secrets::of_output(&transcript(&raw), false, redact);
            }
            for (at, text) in places.into_iter().zip(redacted) {
                left[at] = text.map(|text| secrets.mask(&text));
            }
        }
    }

    fn stretch_at(&self, log: &Log, line: u64) -> Stretch {
        let (own, lines) = read_around(log, line);
        let texts: Vec<String> = lines.iter().map(|line| clean_line(line, LINE_BYTES)).collect();
        let mut left = redact_lines(&texts, &self.redact);
        for (line, text) in lines.iter().zip(&mut left) {
            if let Some(text) = text.as_mut().filter(|text| is_long(line) && text.contains(CUT_MARK)) {
                *text = without_cut_words(text).into_owned();
            }
        }
        let may_go_on = log.may_grow && lines.last().is_some_and(|line| line.number == log.lines());
        let mut secrets = Secrets::default();
        if log.is_terminal || lines.iter().any(|line| may_overwrite(&line.head) || may_overwrite(&line.tail)) {
            let raw: Vec<u8> = lines.iter().flat_map(bytes_of).collect();
            let printed = transcript(&raw);
            secrets = Secrets::of_output(&printed, may_go_on, &self.redact);
            secrets.learn(&texts, &left);
            if self.is_stand_in {
                secrets.learn_cut_words(&printed.lines, &texts);
                drop_leftovers(left.iter_mut().flatten(), &printed.lines);
            }
            // A line that was printed plainly and whole holds no piece of another, even if it has the same word.
            let mut is_drawing = false;
            for (line, text) in lines.iter().zip(&mut left) {
                is_drawing = (is_drawing || redraws(&line.head)) && after_full_screen(&line.head).is_none();
                if let Some(text) = text.as_mut().filter(|text| is_drawing || !secrets.passed_lines.contains(*text)) {
                    *text = secrets.mask(text);
                }
            }
        }
        // What is withheld for its command is no secret elsewhere, so what these take out is masked only in their own lines.
        self.redact_further(&own, &lines, &mut left);
        if may_go_on && !log.is_terminal {
            hide_unfinished_key(&mut left);
        }
        if may_go_on && log.ends_mid_line() {
            hide_unfinished_word(&mut left);
        }
        // The bytes of a line that counts as the same may be drawn again, and then show more than its text.
        let was_judged = |line: &RawLine| if self.is_stand_in { !may_leave_a_part(&line.head) } else { !is_long(line) };
        let is_harmless = |line: &RawLine| was_judged(line) && !secrets.are_drawn_by(&bytes_of(line));
        let change = |((line, text), left): ((&RawLine, String), Option<String>)| match left {
            _ if !own.contains(&line.number) => None,
            Some(same) if same == text && is_harmless(line) => None,
            left => Some((line.number, left.map_or(Filtered::Hidden, Filtered::Changed))),
        };
        let changed = lines.iter().zip(texts).zip(left).filter_map(change).collect();
        Stretch { lines: own, changed }
    }
}

impl LineFilter for Redaction {
    fn judge(&self, log: &Log, line: u64) -> Filtered {
        let mut kept = self.kept.lock();
        if let Some(known) = kept.stretches.range(..=line).next_back().and_then(|(_, stretch)| stretch.judge(line)) {
            return known;
        }
        if line > log.lines() {
            return Filtered::Hidden;
        }
        let stretch = self.stretch_at(log, line);
        let verdict = stretch.judge(line).unwrap_or(Filtered::Hidden);
        if kept.bytes + stretch.bytes() > KEPT_BYTES {
            *kept = Kept::default();
        }
        kept.bytes += stretch.bytes();
        kept.stretches.insert(*stretch.lines.start(), stretch);
        verdict
    }

    fn longest_whole_line(&self) -> usize {
        if self.is_stand_in { LINE_BYTES } else { 0 }
    }

    fn judge_whole(&self, log: &Log, number: u64, left: &str, line: &[u8]) -> Option<String> {
        let line = String::from_utf8_lossy(line);
        // A line that is longer than a search's block comes in parts, and a secret may be cut at their ends.
        let is_part = line.starts_with('…') || line.ends_with('…');
        let is_unfinished = log.may_grow && number == log.lines() && log.ends_mid_line();
        if is_part || is_unfinished || log.is_terminal || line.len() < LINE_BYTES || !left.contains(CUT_MARK) {
            return None;
        }
        let further = self.for_lines.iter().filter(|(lines, _)| lines.contains(&number)).map(|(_, redact)| redact);
        let mut redactors = [&self.redact].into_iter().chain(further);
        redactors.try_fold(line.into_owned(), |text, redact| redact_lines(&[text], redact).pop().flatten())
    }
}

/// A redactor knows a token only once all of it is there, so the last word of a line that may go on is hidden.
fn hide_unfinished_word(lines: &mut [Option<String>]) {
    if let Some(Some(text)) = lines.last_mut()
        && text.ends_with(|last: char| last.is_alphanumeric() || "-_+/".contains(last))
    {
        *text = format!("{}…", text.trim_end_matches(|character: char| !character.is_whitespace()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;
    use crate::output::{self, Keep, Pattern, Verdict};
    use crate::testing::log_of;

    /// A log beside a redactor that puts `mask` in the place of each secret.
    fn replacing(output: &[u8], secret: Regex, mask: &'static str) -> Log {
        let mut log = log_of(output);
        log.filter = Some(Box::new(Redaction::new(move |text| Some(secret.replace_all(text, mask).into()))));
        log
    }

    fn redacted(text: &str) -> Log {
        let secrets = Regex::new(r"(?s)-----BEGIN KEY.*?-----END KEY-----|sk-\w{8}").unwrap();
        replacing(text.as_bytes(), secrets, "[masked]")
    }

    #[test]
    fn a_search_finds_only_what_is_left() {
        let log = redacted("a\nerror: sk-12\x1b[1m345678 is bad\n");
        let count = |source| output::search(&log, 1, &Pattern::new(source).unwrap(), Keep::First(0), 0, 99).count;
        assert_eq!(["sk-1", "sk-2", "error.*5", "is bad"].map(count), [0, 0, 0, 1]);
        assert_eq!(output::last_match(&log, 9, &Pattern::new("sk-").unwrap()), None);
        assert_eq!(output::tail(&log, 1, 9, 99).numbered(), "1: a\n2: error: [masked] is bad");
    }

    #[test]
    fn a_secret_that_is_still_being_printed_is_held_back() {
        for (text, shown) in
            [("a\ntoken sk-1234", "a\ntoken …"), ("-----BEGIN KEY\nMII\n", "-----BEGIN KEY"), ("Go on? ", "Go on? ")]
        {
            let mut log = redacted(text);
            log.may_grow = true;
            assert_eq!(output::tail(&log, 1, 9, 99).plain(), shown);
        }
    }

    #[test]
    fn long_lines_are_put_to_the_redactor_and_kept_in_bounded_amounts() {
        let log = log_of(format!("{}\n", "x".repeat(15_000)).repeat(1000).as_bytes());
        let redaction = Redaction::new(|text| {
            assert!(text.len() < 512 << 10);
            Some(text.replace("x\n", "y\n"))
        });
        for line in 1..=1000 {
            assert!(matches!(redaction.judge(&log, line), Filtered::Changed(text) if text.ends_with('y')));
            assert!(redaction.kept.lock().bytes <= KEPT_BYTES);
        }
    }

    /// The screen that this output draws, and all that can be read in its log.
    fn on_terminal(output: &str) -> (String, String) {
        let secrets = Regex::new(r"(?s)-----BEGIN KEY.*?-----END KEY-----|sk-\w{24}").unwrap();
        let redact = move |text: &str| Some(secrets.replace_all(text, "[masked]").into());
        let mut emulator = output::Emulator::default();
        emulator.feed(output.as_bytes());
        let mut log = log_of(output.as_bytes());
        (log.is_terminal, log.may_grow) = (true, true);
        let screen = redact_screen(&log, &emulator.rows().collect::<Vec<_>>(), &redact).join("\n");
        log.filter = Some(Box::new(Redaction::new(redact)));
        let found = output::search(&log, 1, &Pattern::new(".").unwrap(), Keep::First(999), 0, 1 << 20).text;
        (screen, found + &output::tail(&log, 1, 999, 1 << 20).plain())
    }

    #[test]
    fn no_row_shows_a_piece_of_what_the_whole_text_hides() {
        let full_row = format!("{} sk-SECRETSECRET", "x".repeat(104));
        let start = format!("\x1b[?1049h{full_row}");
        let rest = "SECRETSECRET after\r\n";
        let body = "MIIsecretSECRET+/\r\n".repeat(30);
        let outputs = [
            format!("{start} \x08{rest}"),
            format!("{start}T\x1b[2;1H{rest}"),
            format!("{start}\r\n{rest}{}", "more\r\n".repeat(38)),
            format!("\x1b[?1049hafter\r\n{}{full_row}\r\n:", "more\r\n".repeat(30)),
            format!("{start} \x08{rest}\x1b[H\x1bM{rest}\x1b[H\x1bM{full_row}\x1b[40;1H\r\x1b[K:"),
            format!("\x1b[?1049hafter\r\n-----BEGIN KEY\r\n{body}:"),
            format!("{start} \x08:\x1b[K\r\x1b[K{rest}"),
            format!("\x1b[?1049h      1 {}\r\n      1 {rest}", &full_row[8..]),
            format!("\x1b[?1049h  1 {}\x1b[2;1H    {rest}", &full_row[4..]),
            format!("\x1b[?1049h{body}-----END KEY-----\r\nafter\r\n"),
            format!("\x1b[?1049h-----BEGIN KEY\r\n{body}{body}-----END KEY-----\r\nafter\r\n"),
        ];
        for output in outputs {
            let (screen, log) = on_terminal(&output);
            assert!(screen.contains("after") && !screen.contains("CRE") && !log.contains("CRE"), "{screen}\n{log}");
        }
    }

    #[test]
    fn a_secret_that_wraps_in_a_window_beside_another_is_masked() {
        let row = |left: &str, right: &str| format!("{left:59}|{right:59}\r\n");
        let start = format!("{} sk-SECRET1SECRET", "x".repeat(42));
        let rows = [row(&start, "after"), row("SECRET2SECR", "other"), row("~", "~").repeat(30)].concat();
        let (screen, _) = on_terminal(&format!("\x1b[?1049h{rows}"));
        assert!(screen.contains("after") && !screen.contains("CRE"), "{screen}");
    }

    #[test]
    fn a_plain_line_keeps_a_word_that_is_a_secret_elsewhere() {
        let mut log = masking_passwords("PASSWORD=postgres\r\nimage: postgres:16\r\n");
        log.is_terminal = true;
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "[hidden]\nimage: postgres:16");
    }

    #[test]
    fn what_is_left_of_an_overwritten_secret_is_masked() {
        let secret = Regex::new(r"sk-\w{24}").unwrap();
        let log = replacing(b"Get sk-SECRETSECRETSECRETSECRET now\rGet done\n", secret, "[masked]");
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), format!("Get {} now", "*".repeat(27)));
    }

    fn masking_passwords(output: &str) -> Log {
        let password = Regex::new(r"\bPASSWORD=\S+").unwrap();
        replacing(output.as_bytes(), password, "[hidden]")
    }

    #[test]
    fn no_joint_or_cut_of_ours_hides_a_secret_from_the_redactor() {
        for output in ["A=1\0PASSWORD=SECRET\0B=2\n".to_owned(), format!("PASSWORD={}\n", "SECRET".repeat(4000))] {
            let shown = output::tail(&masking_passwords(&output), 1, 9, 1 << 20).plain();
            assert!(shown.contains("[hidden]") && !shown.contains("SEC"), "{shown}");
        }
    }

    #[test]
    fn a_search_finds_what_is_left_of_the_middle_of_a_long_line() {
        let log = masking_passwords(&format!("{0} needle PASSWORD=SECRET {0}\n", "hay ".repeat(5000)));
        let search = |pattern| output::search(&log, 1, &Pattern::new(pattern).unwrap(), Keep::First(9), 0, 9000);
        assert!(search("needle").text.contains("needle [hidden] hay"));
        assert_eq!(search("SECRET").count, 0);

        let mut growing = masking_passwords(&format!("{} tok_HALF", "hay ".repeat(9000)));
        growing.may_grow = true;
        assert_eq!(output::search(&growing, 1, &Pattern::new("tok_").unwrap(), Keep::First(9), 0, 9000).count, 0);
    }

    #[test]
    fn a_line_that_only_names_a_key_holds_nothing_back() {
        let output = "a.js:3: starts(\"-----BEGIN PRIVATE KEY-----\")\nerror: in HttpClient\nlistening";
        let mut log = masking_passwords(&format!("{output}\nweb | {}\n", "MIIEvQ".repeat(9)));
        log.may_grow = true;
        assert_eq!(output::tail(&log, 1, 9, 999).plain(), output);
    }

    #[test]
    fn a_long_last_line_is_no_secret() {
        let address = format!("https://example.test/{}", "abcdefg/".repeat(40));
        assert!(on_terminal(&format!("{address}\r\n")).1.ends_with(&address));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(25))]
        #[test]
        fn no_read_cuts_a_key_out_of_its_pattern(before in 0..900usize, body in 1..280usize, after in 1650..2100usize, at in 0..280u64) {
            let key = format!("-----BEGIN KEY\n{}-----END KEY-----\n", "error: SECRET\n".repeat(body));
            let log = redacted(&format!("{}{key}{}error: the cause\n", "fine\n".repeat(before), "well\n".repeat(after)));
            let digest = output::digest(&log, 1, Verdict::Failed, 4000, |_| false).text;
            let cause = format!("{}: error: the cause", before + body + after + 3);
            prop_assert!(digest.contains(&cause));
            let found = output::search(&log, 1, &Pattern::new("SECRET|masked|fine|well").unwrap(), Keep::Last(5000), 3, 1 << 20);
            prop_assert_eq!(found.count as usize, before + after + found.text.matches(": [masked]").count());
            let reads = [digest, found.text, output::range(&log, before as u64 + at + 1, 3, 999).plain()];
            prop_assert!(reads.iter().all(|text| !text.contains("SECRET")));
        }
    }
}
