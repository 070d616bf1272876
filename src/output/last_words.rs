//! What the last lines of a job that has gone quiet suggest.

use super::signs::{CRASH, EDITOR, FINALE, FRAME, MENU, PASSING, PROGRESS, QUESTION, Sign, TRAILER};
use super::{clean, fingerprint, tail, without_prefix};
use crate::log::Log;

const LINES: usize = 40;
/// How many lines may follow a menu's head, and a supervisor's word.
const MENU_LINES: usize = 12;
const CRASH_LINES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    Question,
    /// An unfinished line on a terminal, which may be a prompt.
    OpenLine,
    /// An editor has said that it has no terminal.
    Editor,
    /// A run's final tally, or its word that it now watches.
    Finale,
    Crash,
    /// The program may have died of it, or gone on.
    Traceback,
}

#[derive(Clone, Default)]
pub struct LastWords {
    /// Numbered and cleaned, without the blank ones.
    lines: Vec<(u64, String)>,
    is_unfinished: bool,
    /// The number of the last finished line.
    newlines: u64,
}

impl LastWords {
    pub fn of(log: &Log) -> Self {
        let rows = tail(log, 1, LINES as u64, 16 << 10).0;
        Self::new(
            rows.iter().map(|row| (row.last_line(), row.text())).collect(),
            log.ends_mid_line(),
            log.end().newlines,
        )
    }

    /// Its lines have no true numbers.
    pub fn of_text(text: &str) -> Self {
        let lines: Vec<&str> = text.lines().rev().take(LINES).collect();
        let is_unfinished = !text.ends_with('\n');
        let newlines = (lines.len() as u64).saturating_sub(is_unfinished.into());
        Self::new((1..).zip(lines.iter().rev().map(|line| clean(line.as_bytes()))).collect(), is_unfinished, newlines)
    }

    fn new(mut lines: Vec<(u64, String)>, ends_mid_line: bool, newlines: u64) -> Self {
        let is_unfinished = ends_mid_line && lines.last().is_some_and(|(_, text)| !text.trim().is_empty());
        lines.retain(|(_, text)| !text.trim().is_empty());
        Self { lines, is_unfinished, newlines }
    }

    /// Tells the last line from any other, but not from a redraw of itself.
    pub fn mark(&self) -> String {
        let (number, text) = self.lines.last().map_or((0, ""), |(number, text)| (*number, text.trim()));
        format!("{number}:{}", fingerprint(text))
    }

    /// The line in which typed text would appear.
    pub fn current_line(&self) -> u64 {
        self.newlines + 1
    }

    /// What each line says, without a time before it or a spinner.
    pub fn sayings(&self) -> impl Iterator<Item = String> {
        let counts = |character: char| character.is_alphanumeric() || ".#=*█".contains(character);
        self.lines.iter().map(move |(_, text)| without_prefix(text).matches(counts).collect())
    }

    /// `tty` is whether the job has a terminal. Without one, a question that has been ended was not waited on. Once
    /// the line that was `typed_into` is finished, neither it nor any before it counts.
    pub fn hint(&self, tty: bool, typed_into: u64) -> Option<Hint> {
        let first = typed_into + u64::from(self.newlines >= typed_into);
        let from_end =
            || self.lines.iter().rev().take_while(|line| line.0 >= first).map(|line| without_prefix(&line.1));
        let (last, is_indented) = (from_end().next()?, |line: &str| line.starts_with([' ', '\t']));
        let among_last = |count: usize, sign: &Sign| from_end().take(count).any(|line| sign.is_in(line));
        let trails = |line: &&str| (is_indented(line) && !PASSING.is_in(line)) || TRAILER.is_in(line);
        if among_last(CRASH_LINES, &CRASH) {
            Some(Hint::Crash)
        } else if !tty && among_last(LINES, &EDITOR) {
            Some(Hint::Editor)
        } else if (tty || self.is_unfinished) && QUESTION.is_in(last) && !among_last(8, &FINALE) {
            Some(Hint::Question)
        } else if among_last(from_end().take_while(trails).count() + 1, &FINALE) && !(tty && self.is_unfinished) {
            Some(Hint::Finale)
        } else if tty && (among_last(MENU_LINES, &MENU) || (self.is_unfinished && !PROGRESS.is_in(last))) {
            Some(Hint::OpenLine)
        } else {
            let mut frames = from_end().skip(1).take_while(|line| is_indented(line));
            (!is_indented(last) && frames.any(|line| FRAME.is_in(line))).then_some(Hint::Traceback)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Hint::*;
    use super::*;

    #[test]
    fn last_lines_are_read_for_what_they_are() {
        for (text, tty, expected) in [
            ("Overwrite config.json? ", false, Some(Question)),
            ("Need to install x\nOk to proceed? (y) ", false, Some(Question)),
            ("Do you want to continue? [Y/n] ", false, Some(Question)),
            ("Stage this hunk [y,n,q,a,d,e,?]? ", true, Some(Question)),
            ("[sudo] password for me: ", true, Some(Question)),
            ("Continue? [y/N]\r\n", true, Some(Question)),
            ("Continue? [y/N]\n", false, None),
            (">>> if a:\r\n... ", true, Some(Question)),
            ("Continue? [y/N] y\r\n", true, None),
            ("package name: (shop) ", true, Some(OpenLine)),
            ("? Pick one\r\n❯ red\r\n  green\r\n", true, Some(OpenLine)),
            ("version: (1.0.0) ", true, Some(OpenLine)),
            ("Port (3000) ", true, Some(OpenLine)),
            ("Refreshing access token: ", false, None),
            ("Failed to build lxml\nInstalling collected packages\n", false, None),
            ("Step 2: ", false, None),
            ("Building... ", true, None),
            ("test slow_one ... ", true, None),
            ("\r 45%", true, None),
            ("⠹ installing", true, None),
            ("tests/test_api.py ..", true, None),
            ("Tests:       1 failed, 2 passed, 3 total\nTime: 1 s\nRan all test suites.\n", false, Some(Finale)),
            ("===== 1 failed, 3 passed in 0.12s =====\n", false, Some(Finale)),
            ("2 passed in 0.01s\n", false, Some(Finale)),
            ("  3 passing (9ms)\n\n", false, Some(Finale)),
            (
                "Watch Usage\n › Press q to quit watch mode.\n › Press Enter to trigger a test run.\n",
                true,
                Some(Finale),
            ),
            ("test result: ok. 3 passed; 0 failed\n\nrunning 9 tests\ntest a ... ok\n", false, None),
            ("Error: boom\n[nodemon] app crashed - waiting for file changes before starting...\n", false, Some(Crash)),
            ("Failed running 'app.js'. Waiting for file changes before restarting...\n", false, Some(Crash)),
            ("[nodemon] app crashed\n[nodemon] restarting\n[nodemon] starting `node a.js`\n", false, None),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1\nNameError: x\n", false, Some(Traceback)),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1\nOSError: x\nretrying\n", false, None),
            ("12 passed\nUploading release\n", false, None),
            ("Waiting for changes to propagate...\n", false, None),
            ("  1 failing\n\n  1) adds:\n     AssertionError: no\n", false, Some(Finale)),
            ("Ran 3 tests in 0.1s\n\nFAILED (failures=1)\n", false, Some(Finale)),
            (&format!("{}ImportError: x\n", "  File \"a.py\", line 1\n    a()\n".repeat(30)), false, Some(Traceback)),
            ("Vim: Warning: Output is not to a terminal\n~\n~", false, Some(Editor)),
            ("", true, None),
        ] {
            assert_eq!(LastWords::of_text(text).hint(tty, 0), expected, "{text}");
        }
    }
}
