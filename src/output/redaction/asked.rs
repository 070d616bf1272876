//! A log as it is left by redactors that can be asked. They are asked about a stretch when one of its lines is first read.

use std::ops::RangeInclusive;

use super::both::keep_what_both_leave;
use super::failure::Failure;
use super::lines::{left_in_answer, redact_lines};
use super::own_words::mark_own_words;
use super::secrets::Secrets;
use super::stretch::{LINE_BYTES, Redactor, Stretch, is_long, may_overwrite, transcript_of, whole_long_line};
use super::unasked::{hide_what_is_overwritten, may_cover_a_label};
use super::verdicts::{Verdict, Verdicts};
use crate::log::{Filtered, LineFilter, Log, RawLine};
use crate::output::clean;

pub struct Redaction {
    redact: Box<Redactor>,
    /// The lines that answer what was typed pass these too.
    replies: Vec<Reply>,
    failure: Option<Failure>,
    /// Further redactors get only the text that is shown.
    pub has_unasked: bool,
    verdicts: Verdicts,
}

/// The lines that answer what was typed.
struct Reply {
    lines: RangeInclusive<u64>,
    /// So many of them are the echo of that.
    echoed_lines: u64,
    redact: Box<Redactor>,
}

impl Redaction {
    pub fn new(redact: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self {
            redact: Box::new(redact),
            replies: Vec::new(),
            failure: None,
            has_unasked: false,
            verdicts: Verdicts::default(),
        }
    }

    pub fn add_failure(&mut self, failure: Failure) {
        self.failure = Some(failure);
    }

    pub fn add_reply(
        &mut self,
        lines: RangeInclusive<u64>,
        echoed_lines: u64,
        redact: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) {
        self.replies.push(Reply { lines, echoed_lines, redact: Box::new(redact) });
    }

    /// The lines around this one within which no reply ends. Each reply is a result of its own, as with `bash`.
    fn reply_around(&self, line: u64) -> RangeInclusive<u64> {
        let ends = || self.replies.iter().map(|reply| *reply.lines.end());
        let first = ends().filter(|&end| end < line).max().map_or(1, |end| end + 1);
        first..=ends().filter(|&end| end >= line).min().unwrap_or(u64::MAX)
    }

    fn judge_stretch(&self, log: &Log, line: u64) -> Verdict {
        let mut stretch = Stretch::redacted(log, line, &self.reply_around(line), &self.redact);
        pass_uncleaned(&mut stretch, 0, &self.redact);
        let printed = stretch.printed();
        if let Some(printed) = &printed {
            stretch.learn_secrets(printed, &self.redact);
            stretch.mask_pieces_of_secrets();
        }
        if let Some(failure) = &self.failure {
            pass_end_as_error(&mut stretch, failure);
        }
        for reply in &self.replies {
            pass_reply(&mut stretch, reply);
        }
        mark_own_words(&stretch.texts, &mut stretch.left);
        if self.has_unasked
            && let Some(printed) = &printed
        {
            hide_what_is_overwritten(&mut stretch, printed);
        }
        stretch.hold_back_what_is_unfinished();
        stretch.into_verdict(|line| is_long(line) || (self.has_unasked && may_cover_a_label(line)))
    }
}

/// A secret from a file that Windows has saved may hold a carriage return or a byte-order mark. A redactor that knows its
/// exact value misses it in cleaned lines, so such lines also pass as they were printed. It begins with the line at `start`.
fn pass_uncleaned(stretch: &mut Stretch, start: usize, redact: &Redactor) {
    // A terminal's lines pass with carriage returns in its transcript.
    if stretch.is_of_terminal() {
        return;
    }
    let texts = &stretch.texts[start..];
    let as_printed = |(line, text): (&RawLine, &String)| {
        let raw = String::from_utf8_lossy(&line.head);
        let is_needed = line.tail.is_empty() && !is_long(line) && raw.contains(['\r', '\u{feff}']);
        if is_needed { raw.into_owned() } else { text.clone() }
    };
    let printed: Vec<String> = stretch.lines[start..].iter().zip(texts).map(as_printed).collect();
    if printed == texts {
        return;
    }
    let whole = printed.join("\n") + "\n";
    // The lines of an answer are compared without their ends.
    let lines: Vec<String> = whole.lines().map(String::from).collect();
    let mut left = left_in_answer(&lines, redact(&whole).as_deref());
    for ((left, line), text) in left.iter_mut().zip(&lines).zip(texts) {
        if let Some(left) = left {
            *left = if left == line { text.clone() } else { clean(left.as_bytes()) };
        }
    }
    keep_what_both_leave(texts, &mut stretch.left[start..], left);
}

/// Only the end that the host would show passes so, since a model could read the rest only in a result that succeeds.
fn pass_end_as_error(stretch: &mut Stretch, failure: &Failure) {
    let Some(start) = stretch.start_of_shown_end() else { return failure.pass_without_output() };
    let has_passed_afresh = failure.pass(&stretch.texts[start..], &mut stretch.left[start..]);
    if has_passed_afresh {
        pass_uncleaned(stretch, start, &failure.redact);
    }
    stretch.drop_cut_words();
    let raw_lines = &stretch.lines[start..];
    if has_passed_afresh && stretch.is_drawn() {
        let secrets = Secrets::of_output(&transcript_of(raw_lines), false, &failure.redact);
        for text in stretch.left[start..].iter_mut().flatten() {
            *text = secrets.mask(text);
        }
    }
}

/// A redactor may know an output only by its start, or as one whole document. So a reply that the hooks leave as it is
/// passes again without its echo and the next prompt.
fn pass_reply(stretch: &mut Stretch, Reply { lines, echoed_lines, redact }: &Reply) {
    let output = lines.start() + echoed_lines..=stretch.last_whole_line().min(*lines.end());
    let has_changed = redact_further(stretch, lines, redact);
    if !has_changed && output != *lines {
        redact_further(stretch, &output, redact);
    }
}

/// Puts what is left of those lines to one more redactor, and returns whether that has changed any. What is withheld for
/// its command is no secret elsewhere, so what that takes out is masked only in these lines.
fn redact_further(stretch: &mut Stretch, its_lines: &RangeInclusive<u64>, redact: &Redactor) -> bool {
    let Stretch { own, lines, left, .. } = stretch;
    if its_lines.end() < own.start() || own.end() < its_lines.start() {
        return false;
    }
    let is_its = |&at: &usize| its_lines.contains(&lines[at].number) && left[at].is_some();
    let places: Vec<usize> = (0..lines.len()).filter(is_its).collect();
    let texts: Vec<String> = places.iter().filter_map(|&at| left[at].take()).collect();
    let redacted = redact_lines(&texts, redact);
    let raw_lines = || places.iter().map(|&at| &lines[at]);
    let mut secrets = Secrets::default();
    if redacted.iter().any(Option::is_some) && raw_lines().any(may_overwrite) {
        secrets = Secrets::of_output(&transcript_of(raw_lines()), false, redact);
    }
    let has_changed = texts.iter().zip(&redacted).any(|(text, left)| left.as_ref() != Some(text));
    for (at, text) in places.into_iter().zip(redacted) {
        left[at] = text.map(|text| secrets.mask(&text));
    }
    has_changed
}

impl LineFilter for Redaction {
    fn judge(&self, log: &Log, line: u64) -> Filtered {
        self.verdicts.on(log, line, || self.judge_stretch(log, line))
    }

    fn longest_whole_line(&self) -> usize {
        if self.has_unasked { LINE_BYTES } else { 0 }
    }

    fn judge_whole(&self, log: &Log, number: u64, left: &str, line: &[u8]) -> Option<String> {
        let line = whole_long_line(log, number, left, line)?;
        let further = self.replies.iter().filter(|reply| reply.lines.contains(&number)).map(|reply| &reply.redact);
        let failure = if number == log.lines() { self.failure.as_ref() } else { None };
        let as_error = failure.map(|failure| &failure.redact);
        let mut redactors = [&self.redact].into_iter().chain(as_error).chain(further);
        redactors.try_fold(line, |text, redact| redact_lines(&[text], redact).pop().flatten())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;
    use crate::output::{self, Keep, Pattern, Verdict, redact_screen};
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
    fn a_paste_is_drawn_over_no_other_line_after_a_masked_line_or_a_hidden_pager() {
        let paste = "$ cat <<EOF\r\n\rEOF\x1b[A\r$ cat <<EOF\r\n\rEOF\r\n";
        for pager in ["", "\x1b[?1049hsk-12345678\r\n(END)\r\x1b[K\x1b[?1049l"] {
            let mut log = redacted(&format!("a long first line\r\nkey=sk-12345678\r\n{pager}{paste}"));
            log.is_terminal = true;
            assert_eq!(output::tail(&log, 1, 99, 999).plain(), "a long first line\nkey=[masked]\n$ cat <<EOF\nEOF");
        }
    }

    #[test]
    fn a_move_past_a_dropped_line_leaves_the_lines_around_it() {
        let output = b"first\r\npulling\r\ndebug\r\nerror: full\r\n\x1b[3A\x1b[2Kpulled\x1b[3B\r";
        let mut log = replacing(output, Regex::new("debug\r?\n").unwrap(), "");
        log.is_terminal = true;
        assert_eq!(output::tail(&log, 1, 99, 999).plain(), "first\npulled\nerror: full");
        let steps_over = b"web: waiting\ndb: failed\ncache: waiting\n\x1b[3A\x1b[2Kweb: done\n\n\x1b[2Kcache: done\n";
        let log = replacing(steps_over, Regex::new("\n\n").unwrap(), "\n");
        assert_eq!(output::tail(&log, 1, 99, 999).plain(), "web: done\ndb: failed\ncache: done");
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
    fn a_secret_with_a_character_that_is_cleaned_away_is_masked() {
        for secret in ["SECRET\r", "\u{feff}SECRET", "SECRET one\r\nSECRET two\r\nSECRET three"] {
            let output = format!("before\r\nkey={secret}\nafter\r\n");
            let log = replacing(output.as_bytes(), Regex::new(secret).unwrap(), "[key]");
            assert_eq!(output::tail(&log, 1, 9, 999).plain(), "before\nkey=[key]\nafter");
        }
    }

    #[test]
    fn such_a_secret_is_masked_on_a_terminal_too() {
        for secret in ["SECRETSECRET\r", "\u{feff}SECRETSECRET", "SECRETSECRET1\r\nSECRETSECRET2"] {
            let output = format!("before\n{secret}\nafter\n").replace('\n', "\r\n");
            let mut log = replacing(output.as_bytes(), Regex::new(secret).unwrap(), "[key]");
            log.is_terminal = true;
            let shown = output::tail(&log, 1, 9, 999).plain();
            assert!(shown.starts_with("before\n") && shown.ends_with("\nafter") && !shown.contains("CRE"), "{shown}");
        }
    }

    #[test]
    fn such_a_secret_is_masked_though_a_pager_drops_its_return_or_a_quiet_hook_leaves_only_the_error() {
        let masks = |text: &str| Some(text.replace("SECRETSECRET\r", "[key]"));
        let output = b"\x1b[?1049hkey=SECRETSECRET\x1b[m\r\nafter\r\n:";
        let mut emulator = output::Emulator::default();
        emulator.feed(output);
        let screen = redact_screen(&log_of(output), &emulator.rows().collect::<Vec<_>>(), &masks).join("\n");
        assert!(screen.contains("after") && !screen.contains("CRE"), "{screen}");

        let mut log = log_of(b"refused for SECRETSECRET\r\n");
        let mut redaction = Redaction::new(|_| Some("ok".into()));
        redaction.add_failure(Failure { redact: Box::new(masks), may_be_secret: false });
        log.filter = Some(Box::new(redaction));
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "refused for [key]");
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
    fn long_lines_are_put_to_the_redactor_in_bounded_amounts() {
        let log = log_of(format!("{}\n", "x".repeat(15_000)).repeat(1000).as_bytes());
        let redaction = Redaction::new(|text| {
            assert!(text.len() < 512 << 10);
            Some(text.replace("x\n", "y\n"))
        });
        for line in 1..=1000 {
            assert!(matches!(redaction.judge(&log, line), Filtered::Changed(text) if text.ends_with('y')));
        }
    }

    /// The screen that this output draws, and all that can be read in its log.
    fn on_terminal(output: &str) -> (String, String) {
        let secrets = Regex::new(r"(?s)-----BEGIN KEY.*?-----END KEY-----|sk-\w{24}").unwrap();
        let redact = move |text: &str| Some(secrets.replace_all(text, "[masked]").into());
        let mut emulator = output::Emulator::default();
        emulator.feed(output.as_bytes());
        let mut log = log_of(output.as_bytes());
        log.is_terminal = true;
        log.may_grow = true;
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
    fn a_secret_that_the_edge_of_the_screen_cuts_off_is_masked() {
        for end in ["pw:SECRETSECRET\x1b[7m>\x1b[m", "sk-SECRET1SECRET"] {
            let (screen, _) = on_terminal(&format!("\x1b[?1049h{} {end}\x1b[2;1H after", "x".repeat(103)));
            assert!(screen.contains("after") && !screen.contains("CRE"), "{screen}");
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
    fn rows_that_are_drawn_over_a_secret_leave_no_end_of_it_in_the_log() {
        let secret = format!("sk-{}", "SECRET".repeat(4));
        let rows = format!("\x1b[1;1H{secret}\x1b[2;1H{}", "x".repeat(21));
        let (_, log) = on_terminal(&format!("\x1b[?1049h\r\n{rows}\r\n\x1b[?1049lafter\r\n"));
        assert!(log.ends_with("after") && !log.contains("CRE"), "{log}");
    }

    #[test]
    fn a_pager_that_has_shown_a_secret_leaves_no_row_behind() {
        let secret = format!("sk-{}", "SECRET".repeat(4));
        let (_, log) = on_terminal(&format!("before\r\n\x1b[?1049h{secret}\r\n~\r\n~\r\n\x1b[?1049lafter\r\n"));
        assert!(log.ends_with("before\nafter") && !log.contains('~'), "{log}");
    }

    #[test]
    fn the_columns_of_a_table_are_no_windows() {
        let rows: String = (10..30).map(|number| format!("order-2024-100{number}|shipped\r\n")).collect();
        assert!(!on_terminal(&format!("\x1b[?1049h{rows}")).0.contains('*'));
    }

    #[test]
    fn a_plain_line_keeps_a_word_that_is_a_secret_elsewhere() {
        let mut log = masking_passwords("PASSWORD=postgres\r\nimage: postgres:16\r\n");
        log.is_terminal = true;
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "[hidden]\nimage: postgres:16");
    }

    #[test]
    fn the_text_between_two_secrets_is_no_secret() {
        let secret = format!("sk-{}", "SECRET".repeat(4));
        let (screen, log) =
            on_terminal(&format!("a={secret},host=db.internal,b={secret}\r\n\x1b[?1049hno db.internal"));
        assert!(screen.starts_with("no db.internal"), "{screen}");
        assert!(log.contains("a=[masked],host=db.internal,b=[masked]"), "{log}");
    }

    #[test]
    fn what_is_withheld_of_one_reply_leaves_the_next() {
        let mut log = log_of(b"$ cat\nSECRET\n$ ls\nfile\n");
        let withholds = |text: &str| Some(if text.contains("SECRET") { "[withheld]" } else { text }.to_owned());
        let mut redaction = Redaction::new(withholds);
        redaction.add_reply(1..=2, 1, |text| Some(text.to_owned()));
        log.filter = Some(Box::new(redaction));
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "[withheld]\n$ ls\nfile");
    }

    #[test]
    fn a_redactor_that_knows_only_a_whole_document_masks_it_in_a_reply() {
        let mut log = log_of(b"$ cat a.json\n{\n\"key\": \"SECRET\"\n}\n$ ");
        let mut redaction = Redaction::new(|text| Some(text.to_owned()));
        redaction.add_reply(1..=u64::MAX, 1, |text| {
            let is_json = serde_json::from_str::<serde_json::Value>(text).is_ok();
            Some(if is_json { text.replace("SECRET", "x") } else { text.to_owned() })
        });
        log.filter = Some(Box::new(redaction));
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "$ cat a.json\n{\n\"key\": \"x\"\n}\n$ ");
    }

    #[test]
    fn a_line_that_loses_its_overwritten_rest_is_still_the_programs_own() {
        let mut log = log_of(b"Downloading the package index\rDone\n");
        let mut redaction = Redaction::new(|text| Some(text.to_owned()));
        redaction.has_unasked = true;
        log.filter = Some(Box::new(redaction));
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "Done");
    }

    #[test]
    fn what_is_left_of_an_overwritten_secret_is_masked() {
        let secret = Regex::new(r"sk-\w{24}").unwrap();
        let output = b"Get sk-SECRETSECRETSECRETSECRET now\rGet done\n";
        assert_eq!(output::tail(&replacing(output, secret.clone(), "****"), 1, 9, 99).plain(), "Get done now");
        let mut log = replacing(output, secret, "[masked]");
        log.is_terminal = true;
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), format!("Get {} now", "*".repeat(27)));
    }

    #[test]
    fn what_is_left_of_a_secret_that_is_partly_erased_is_masked() {
        let secret = Regex::new(r"sk-\w{24}\b").unwrap();
        let redraw = "\x1b[1G\x1b[JGet sk-SECRETSECRETSECRETSECRE";
        for erasure in [redraw, "\x08 \x08", "\x1b[3D\x1b[K", "\x1b[25Gok", &format!("{}^C", "\x08".repeat(27))] {
            let output = format!("Get sk-SECRETSECRETSECRETSECRET{erasure}\n");
            let log = replacing(output.as_bytes(), secret.clone(), "[masked]");
            let shown = output::tail(&log, 1, 9, 99).plain();
            assert!(shown.starts_with("Get ") && !shown.contains("CRE"), "{shown}");
        }
    }

    #[test]
    fn a_hook_that_keeps_the_last_frame_of_each_line_masks_nothing_on_a_terminal() {
        let frames = Regex::new(r".*\r").unwrap();
        for footer in ["", "[frames removed]"] {
            let mut log = log_of(b"hello wonderful world\r\n");
            log.is_terminal = true;
            let frames = frames.clone();
            log.filter =
                Some(Box::new(Redaction::new(move |text| Some(frames.replace_all(text, "").into_owned() + footer))));
            assert_eq!(output::tail(&log, 1, 9, 99).plain(), "hello wonderful world");
        }
    }

    #[test]
    fn a_line_that_a_hook_picks_is_no_secret_on_a_terminal() {
        let mut log = log_of(b"running\r\nFAIL: the total is wrong\r\nmake: error\r\n");
        log.is_terminal = true;
        let picks = |text: &str| Some(text.split('\n').filter(|line| line.starts_with("FAIL")).collect());
        log.filter = Some(Box::new(Redaction::new(picks)));
        assert_eq!(output::tail(&log, 1, 9, 99).plain(), "FAIL: the total is wrong");
    }

    fn masking_passwords(output: &str) -> Log {
        let password = Regex::new(r"\bPASSWORD=\S+").unwrap();
        replacing(output.as_bytes(), password, "[hidden]")
    }

    #[test]
    fn no_joint_or_cut_of_ours_hides_a_secret_from_the_redactor() {
        for output in ["A=1\0PASSWORD=SECRET\0B=2\n".to_owned(), format!("PASSWORD={}\n", "SECRET".repeat(10_000))] {
            let shown = output::tail(&masking_passwords(&output), 1, 9, 1 << 20).plain();
            assert!(shown.contains("[hidden]") && !shown.contains("SEC"), "{shown}");
        }
    }

    #[test]
    fn a_search_finds_what_is_left_of_the_middle_of_a_long_line() {
        let log = masking_passwords(&format!("{0} needle PASSWORD=SECRET {0}\n", "hay ".repeat(8000)));
        let search = |pattern| output::search(&log, 1, &Pattern::new(pattern).unwrap(), Keep::First(9), 0, 9000);
        assert!(search("needle").text.contains("needle [hidden] hay"));
        assert_eq!(search("SECRET").count, 0);

        let mut growing = masking_passwords(&format!("{} tok_HALF", "hay ".repeat(15_000)));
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
