//! What is done for redactors that can't be asked, and that see only the result in which some lines are shown.
//!
//! They know a secret only if the result holds it as it was printed. So the rows of a line are put together again, no
//! number stands before a line, and what they could know only by text that may be missing is hidden here.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::{Regex, bytes};

use super::inserted::InsertedValues;
use super::keys::without_key_bodies;
use super::screen::{drawn_text, redact_screen};
use super::secrets::Secrets;
use super::stretch::{LINE_BYTES, Redactor, Stretch, may_overwrite, transcript_of, whole_long_line};
use super::transcript::{Transcript, without_gutters};
use super::verdicts::{Verdict, Verdicts};
use super::windows::{Borders, columns_of, is_cut_off};
use crate::log::{Filtered, LineFilter, Log, RawLine};
use crate::output::fold::redraws;
use crate::output::{ScreenRow, WIDTH};

/// A log as it may go into such a result.
pub struct StandIn {
    /// All other lines are hidden.
    shown: RangeInclusive<u64>,
    hide: Box<Redactor>,
    verdicts: Verdicts,
}

impl StandIn {
    pub fn showing(lines: RangeInclusive<u64>, inserted: InsertedValues) -> Self {
        Self { shown: lines, hide: stand_in_for(inserted), verdicts: Verdicts::default() }
    }
}

impl LineFilter for StandIn {
    fn judge(&self, log: &Log, line: u64) -> Filtered {
        if !self.shown.contains(&line) {
            return Filtered::Hidden;
        }
        self.verdicts.on(log, line, || judge_stretch(log, line, &self.hide))
    }

    fn longest_whole_line(&self) -> usize {
        LINE_BYTES
    }

    fn judge_whole(&self, log: &Log, number: u64, left: &str, line: &[u8]) -> Option<String> {
        (self.hide)(&whole_long_line(log, number, left, line)?)
    }
}

fn judge_stretch(log: &Log, line: u64, hide: &Redactor) -> Verdict {
    let mut stretch = Stretch::redacted(log, line, &(1..=u64::MAX), hide);
    if let Some(printed) = stretch.printed() {
        stretch.learn_secrets(&printed, hide);
        hide_what_is_overwritten(&mut stretch, &printed);
    }
    stretch.hold_back_what_is_unfinished();
    stretch.into_verdict(may_cover_a_label)
}

/// Masks the pieces of the stretch's secrets, and what is left of any text that another has been written over.
pub(super) fn hide_what_is_overwritten(stretch: &mut Stretch, printed: &Transcript) {
    stretch.secrets.learn_cut_words(&printed.lines, &stretch.texts);
    let output = stretch.lines.iter().zip(&mut stretch.left).filter(|(line, _)| !redraws_paste(line));
    drop_leftovers(output.filter_map(|(_, text)| text.as_mut()), &printed.lines);
    stretch.mask_pieces_of_secrets();
    for (line, text) in stretch.lines.iter().zip(&mut stretch.left) {
        if let Some(text) = text
            && may_overwrite(line)
        {
            mask_damaged_words(text, &transcript_of([line]).lines);
        }
    }
}

/// Such a line is shown by itself, and not drawn over the earlier one.
pub(super) fn may_cover_a_label(line: &RawLine) -> bool {
    may_leave_a_part(&line.head) && !redraws_paste(line)
}

/// Whether a line editor goes up in this line to draw a paste again, now without its highlight. That leaves nothing.
fn redraws_paste(line: &RawLine) -> bool {
    static GOES_UP: LazyLock<bytes::Regex> =
        LazyLock::new(|| bytes::Regex::new(r"\x1b\[27m\r?\x1b\[[0-9]*A").expect("the pattern is tested"));
    GOES_UP.is_match(&line.head)
}

/// Hides what no redactor could know in the result of a later call, or in a part of the output.
fn stand_in_for(inserted: InsertedValues) -> Box<Redactor> {
    Box::new(move |text| Some(without_key_bodies(&inserted.mask(text.to_owned()))))
}

/// The parts of a line that stands behind its number.
pub fn number_and_text(line: &str) -> Option<(u64, &str)> {
    static NUMBERED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([0-9]+)[:|-] ?(.*)").expect("the pattern is tested"));
    let (_, [number, text]) = NUMBERED.captures(line)?.extract();
    Some((number.parse().ok()?, text))
}

/// Takes the number off each line. Where the numbers skip, a line of its own gives the next, as in `[line 7]`.
/// `indent` takes the number's place.
pub fn with_numbers_apart(numbered: &str, noun: &str, indent: &str) -> String {
    let mut lines = Vec::new();
    let mut expected = None;
    for line in numbered.split_terminator('\n') {
        let Some((number, text)) = number_and_text(line) else {
            lines.push(line.to_owned());
            continue;
        };
        if expected != Some(number) {
            lines.push(format!("[{noun} {number}]"));
        }
        expected = Some(number + 1);
        // A carriage return may be read as the start of a line too.
        lines.push(format!("{indent}{}", text.replace('\r', &format!("\r{indent}"))));
    }
    lines.join("\n")
}

/// Where a short text is written over a longer one, this cuts off the rest of that, which has lost its label.
fn drop_leftovers<'a>(shown: impl Iterator<Item = &'a mut String>, printed: &[String]) {
    let whole: HashSet<&str> = printed.iter().map(String::as_str).collect();
    let lengths: BTreeSet<usize> = printed.iter().map(String::len).collect();
    let is_end_of_one = |rest: &str, width: usize| {
        printed.iter().map(|line| line.trim_end()).any(|line| line.ends_with(rest) && line.chars().count() == width)
    };
    let trimmed: HashSet<&str> = printed.iter().map(|line| line.trim_end()).collect();
    for line in shown.filter(|line| !trimmed.contains(line.trim_end())) {
        let is_printed = |&length: &usize| line.get(..length).is_some_and(|start| whole.contains(start));
        let Some(length) = lengths.range(..line.trim_end().len()).rev().copied().find(is_printed) else { continue };
        if is_end_of_one(line[length..].trim_end(), line.trim_end().chars().count()) {
            line.truncate(length);
        }
    }
}

/// A redactor misses a secret of which a part or the label was erased. So each text that was `printed` into this line
/// is masked from the first of its words that no longer stands whole.
///
/// Where the last text has replaced the others, as in a progress bar, only a word that it has shortened is masked.
fn mask_damaged_words(shown: &mut String, printed: &[String]) {
    let is_replaced = printed.last().is_some_and(|last| last.trim() == shown.trim());
    // A sign at a word's end may be a spinner, or the mark that zsh puts behind output with no newline.
    let is_whole = |word: &&str| shown.contains(word.strip_suffix(['|', '/', '-', '\\', '%', '#']).unwrap_or(word));
    let is_shortened = |word: &&str| {
        let is_part = |part: &str| 2 * part.len() > word.len() && word.contains(part);
        !is_whole(word) && shown.split_whitespace().any(is_part)
    };
    let mut secrets = Secrets::default();
    for text in printed {
        let words = text.trim_start_matches('\u{feff}').split_whitespace();
        let damaged: Vec<&str> = match is_replaced {
            true => words.filter(is_shortened).collect(),
            false => words.skip_while(is_whole).collect(),
        };
        damaged.iter().for_each(|word| secrets.add_word(&Vec::from_iter(word.chars())));
    }
    *shown = secrets.mask(shown);
}

/// Whether this line is drawn over an earlier one without erasing that.
fn may_leave_a_part(raw: &[u8]) -> bool {
    static ERASES: LazyLock<bytes::Regex> =
        LazyLock::new(|| bytes::Regex::new(r"\x1b\[[0-2]?[JK]").expect("the pattern is tested"));
    redraws(raw) && !ERASES.is_match(raw)
}

/// The printed line of which a screen's first line is only the last rows, as after a pager has scrolled.
fn line_that_ends_in<'a>(first: &str, printed: &'a [String]) -> Option<&'a String> {
    let ends_in_it = |line: &&String| {
        let start = line.strip_suffix(first.trim_end()).unwrap_or_default();
        // A row that ends in a border or in padding is a whole line.
        start.ends_with(|last: char| last.is_ascii())
            && !start.ends_with(&" ".repeat(WIDTH / 2))
            && columns_of(start).is_multiple_of(WIDTH)
    };
    if first.trim().is_empty() { None } else { printed.iter().rfind(ends_in_it) }
}

/// A row that ends in a border or in blanks is a whole line, however wide it is.
fn goes_on(row: &ScreenRow) -> bool {
    let text = row.text.trim_end();
    let is_full = text.chars().count() + 1 >= WIDTH;
    row.wraps || (is_full && !is_cut_off(text) && text.ends_with(|last: char| last.is_ascii_graphic()))
}

/// `left` is what is left of each row. Each line then stands whole in its first row, and its other rows are empty.
fn with_rows_joined(rows: &[ScreenRow], left: Vec<String>) -> Vec<String> {
    let mut left = left.into_iter();
    let mut lines = Vec::new();
    let borders = Borders::of(rows);
    for own_rows in rows.chunk_by(|row, next| goes_on(row) && !(borders.cross(row) && borders.cross(next))) {
        let line: String = left.by_ref().take(own_rows.len()).collect();
        lines.push(without_gutters(&line).into_owned());
        lines.extend(own_rows[1..].iter().map(|_| String::new()));
    }
    lines
}

/// A screen whose lines stand whole, without the pieces of words that its edges have cut.
pub fn screen_in_whole_lines(log: &Log, rows: &[ScreenRow], inserted: InsertedValues) -> Vec<String> {
    let mut lines = with_rows_joined(rows, redact_screen(log, rows, &stand_in_for(inserted)));
    let borders = Borders::of(rows);
    let printed = drawn_text(log).lines;
    if rows.first().is_some_and(|row| !borders.cross(row))
        && let Some(whole) = line_that_ends_in(&lines[0], &printed)
    {
        lines[0].clone_from(whole);
    }
    without_parts_of_words(&printed, lines)
}

/// The same for what other redactors have `left` of each row. No line is completed from the log, which they have not passed.
pub fn rows_in_whole_lines(log: &Log, rows: &[ScreenRow], left: Vec<String>) -> Vec<String> {
    without_parts_of_words(&drawn_text(log).lines, with_rows_joined(rows, left))
}

/// The lines of a screen without the words that are overwritten or cut there.
fn without_parts_of_words(printed: &[String], mut lines: Vec<String>) -> Vec<String> {
    drop_leftovers(lines.iter_mut(), printed);
    let mut secrets = Secrets::default();
    secrets.learn_cut_words(printed, &lines);
    lines.iter().map(|line| secrets.mask(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::{self, Emulator};
    use crate::testing::log_of;

    /// The screen that this output draws, and its log.
    fn on_terminal(output: &str) -> (String, String) {
        let mut emulator = Emulator::default();
        emulator.feed(output.as_bytes());
        let mut log = log_of(output.as_bytes());
        log.is_terminal = true;
        let screen =
            screen_in_whole_lines(&log, &emulator.rows().collect::<Vec<_>>(), InsertedValues::default()).join("\n");
        log.filter = Some(Box::new(StandIn::showing(1..=u64::MAX, InsertedValues::default())));
        (screen, output::tail(&log, 1, 999, 1 << 20).plain())
    }

    #[test]
    fn a_secret_is_shown_whole_or_not_at_all() {
        let start = format!("\x1b[?1049h{} sk-SECRETSECRET", "x".repeat(104));
        let body = "MIIsecretSECRET+/\r\n".repeat(30);
        let outputs = [
            format!("{start}\r\nSECRETSECRET after\r\n"),
            format!("{start}SECRETSECRET after\r\n{}", "more\r\n".repeat(38)),
            format!("{start}\r\nSECRETSECRET after\r\n{}", "more\r\n".repeat(38)),
            format!("{} \x08SECRETSECRET after\r\n{}", start.replacen("xx", "名", 1), "more\r\n".repeat(38)),
            "\x1b[?1049hafter\r\nGet sk-SECRETSECRETSECRETSECRET\rGet done\r\n".to_owned(),
            format!("\x1b[?1049hafter\r\n-----BEGIN KEY-----\r\n{body}:"),
            format!("\x1b[?1049h-----BEGIN KEY-----\r\n{body}{body}-----END KEY-----\r\nafter\r\n"),
        ];
        for output in outputs {
            let (screen, log) = on_terminal(&output);
            let result = format!("{screen}\n{log}").replace("sk-SECRETSECRETSECRETSECRET", "[masked]");
            assert!(screen.contains("after") && !result.contains("CRE"), "{result}");
        }
    }

    #[test]
    fn a_long_address_and_the_rows_of_a_box_stay_as_they_are() {
        let address = format!("https://example.test/{}", "abcdefg/".repeat(40));
        let (screen, log) = on_terminal(&format!("{address}\r\n"));
        assert_eq!([screen.trim_end(), &log], [&address; 2]);
        let row = format!("│{}│", " ".repeat(118));
        assert_eq!(on_terminal(&format!("{row}\r\n{row}")).0.trim_end(), format!("{row}\n{row}"));
    }

    #[test]
    fn a_wide_table_keeps_its_columns_and_a_label_stays_after_a_row_that_is_cut_off() {
        let table: String = (1..=20).map(|number| format!("{number:7} ")).collect();
        assert_eq!(on_terminal(&format!("{table}\r\n")).1.trim_end(), table.trim_end());
        let (screen, log) = on_terminal(&format!("{} abc>\r\npassword: SECRET\r\n", "x".repeat(115)));
        assert!(screen.contains("password: SECRET") && log.contains("password: SECRET"), "{screen}");
    }

    #[test]
    fn the_rows_of_windows_side_by_side_are_not_joined() {
        let row = format!("{:59}|{}", "left", "-".repeat(60));
        let (screen, _) = on_terminal(&format!("\x1b[?1049h{}", row.repeat(20)));
        assert_eq!(screen.trim_end(), [&*row; 20].join("\n"));
    }

    #[test]
    fn a_row_of_a_table_that_wraps_is_joined() {
        let table = " 1 | row\r\n".repeat(12);
        let (screen, _) = on_terminal(&format!("\x1b[?1049h{table} 2 | {} Bearer SECRET\r\n", "x".repeat(107)));
        assert!(screen.contains("Bearer SECRET"), "{screen}");
    }

    #[test]
    fn a_paste_that_a_line_editor_draws_again_stands_once() {
        let paste = "\x1b[?2004h$ \x1b[7mif a\x1b[27m\r\n\r\x1b[7mfi\x1b[27m\x1b[Aif a\r\n\rfi\r\n\x1b[?2004l\rok\r\n";
        assert_eq!(on_terminal(paste).1, "$ if a\nfi\nok");
    }

    #[test]
    fn a_row_that_a_pager_has_cut_off_loses_its_last_word() {
        let (screen, _) = on_terminal(&format!("{} sk-SECRETSECRE>\r\nnext", "x".repeat(104)));
        assert!(screen.trim_end().ends_with("x **************>\nnext"), "{screen}");
    }

    #[test]
    fn no_secret_is_shown_without_its_label() {
        let outputs = [
            "fetch with KEY=SECRET\rfetch is finished\n".to_owned(),
            "KEY=SECRET\x1b[1GOK: \n".to_owned(),
            "KEY=SECRET\n\x1b[1Aok\n".to_owned(),
            format!("{} KEY=SECRET\r\n{}", "x".repeat(117), "more\r\n".repeat(38)),
        ];
        for output in outputs {
            let (screen, log) = on_terminal(&output);
            let left = format!("{screen}\n{log}").replace("KEY=SECRET", "");
            assert!(!left.contains("CRET"), "{output:?}: {left}");
        }
    }

    #[test]
    fn a_word_that_has_lost_a_part_is_masked_and_the_words_before_a_spinner_are_not() {
        assert_eq!(on_terminal("token sk-SECRETSECRET\x08 \x08^C\r\n").1, "token **************^C");
        assert_eq!(on_terminal("a KEY=SECRET1234\x1b[14D# \r\n").1, "a # ************");
        assert_eq!(on_terminal("key: sk-SECRETSECRET\x1b[1G\x1b[Jkey: sk-SECRETSECRE\r\n").1, "key: **************");
        assert_eq!(on_terminal("1 src/parts/a.ts\r2 src/parts/b.ts\r\n").1, "2 src/parts/b.ts");
        let before_zsh = format!("{{\"status\":1}}%{}\r \r\r$ ", " ".repeat(WIDTH - 1));
        assert_eq!(on_terminal(&before_zsh).1.trim_end(), "{\"status\":1} $");
        assert_eq!(on_terminal("Compiling -\x08|\x08done\r\n").1, "Compiling done");
    }

    #[test]
    fn a_secret_that_has_lost_only_its_last_sign_is_masked() {
        let mut shown = "key: c2VjcmV0LXZhbHVl=".to_owned();
        mask_damaged_words(&mut shown, &["key: c2VjcmV0LXZhbHVl==".to_owned()]);
        assert!(!shown.contains("c2Vj"), "{shown}");
    }

    #[test]
    fn a_padded_line_and_a_rule_are_no_leftovers() {
        let rule = "=".repeat(WIDTH);
        let (screen, log) = on_terminal(&format!(
            "Build\r\nworking on it...\rBuild failed    \r\n{rule}\r\nwordswords\r\n== a ==========\r\n"
        ));
        for text in [screen, log] {
            assert!(text.contains("Build failed") && !text.contains('*'), "{text}");
        }
    }

    #[test]
    fn lines_stand_as_they_were_printed() {
        assert_eq!(
            with_numbers_apart("1: A=b\n2:\n…\n9- 3: c\n10: d", "line", ""),
            "[line 1]\nA=b\n\n…\n[line 9]\n3: c\nd"
        );
        let cut = "a sk-SEC …[5 bytes cut]… RET b\n[cut]… RET c sk-SEC …[cut]";
        assert_eq!(output::without_cut_words(cut), "a  …[14 bytes cut]…  b\n[cut]…  c  …[cut]");
        assert_eq!(output::without_cut_words("a u://b:c …[5 bytes cut]… d@e.f/g,h"), "a  …[19 bytes cut]… ,h");
    }

    #[test]
    fn no_cut_parts_a_value_from_its_label_or_a_key_from_its_ends() {
        let line = r#"{"password": "SECRET word", "token" : SECRET, "user": "last"}"#;
        for label in ["password", "token"] {
            let start = line.find(label).unwrap();
            for at in start + 1..=start + line[start..].find("SECRET").unwrap() + 2 {
                let shown = output::without_cut_words(&format!("[cut]… {}", &line[at..])).into_owned();
                let unlabelled = shown.replace(r#""token" : SECRET"#, "");
                assert!(!unlabelled.contains("RET") && shown.contains("last"), "{shown}");
            }
        }
        for shown in ["[cut]… k=v&needle=42", "[cut]… 错误错误"] {
            assert!(output::without_cut_words(shown).ends_with(&shown[shown.len() - 9..]), "{shown}");
        }
        let key = format!(r"-----BEGIN PRIVATE KEY-----\n{}-----END PRIVATE KEY-----", r"MIIsecret+/\n".repeat(99));
        assert!(!without_key_bodies(&key).contains("secret"));
    }

    #[test]
    fn a_key_loses_its_body_behind_a_label_and_after_a_public_key_in_one_line() {
        let public = r"PUBLIC='-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----'";
        let body = format!("web | {}\nweb | SECRET==\nweb | =CRET\n", "SECRET+/".repeat(8));
        let text = format!("{public}\nweb | -----BEGIN PRIVATE KEY-----\n{body}web | -----END PRIVATE KEY-----\n");
        assert_eq!(without_key_bodies(&text), text.replace(&body, "[Its body is left out.]\n"));
        let begun = format!("-----BEGIN KEY-----\nweb | {0}a\ndb | ready\nweb | {0}b\n", "SECRET+/".repeat(3));
        assert!(!without_key_bodies(&format!("{begun}{begun}-----END KEY-----")).contains("CRET"));
    }

    #[test]
    fn a_long_name_between_two_marks_is_no_key() {
        let name = "TestParsePKCS8PrivateKeyFromPEM";
        let between = format!("=== RUN {name}\n--- FAIL: {name}\nsum_test.go:9: got 3, want 4");
        for second in ["-----BEGIN EC PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----"] {
            let text = format!("want -----BEGIN RSA PRIVATE KEY-----\n{between}\nwant {second}");
            assert_eq!(without_key_bodies(&text), text);
        }
    }

    #[test]
    fn no_excerpt_holds_the_body_of_a_key() {
        let mut log =
            log_of(format!("a\n-----BEGIN KEY-----\n{}-----END KEY-----\nb\n", "body\n".repeat(9)).as_bytes());
        log.filter = Some(Box::new(StandIn::showing(1..=u64::MAX, InsertedValues::default())));
        let whole = "a\n-----BEGIN KEY-----\n[Its body is left out.]\n-----END KEY-----\nb";
        assert_eq!(output::tail(&log, 1, 99, 999).plain(), whole);
        assert_eq!(output::range(&log, 5, 2, 999).plain(), "");
    }
}
