//! What the last lines of a job that has gone quiet suggest.

use super::signs::{CRASH, FINALE, MENU, PASSING, PROGRESS, QUESTION, Sign};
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
    /// A run's final tally.
    Finale {
        lines_after: u64,
    },
    Crash,
    /// The program may have died of it, or gone on.
    Traceback,
}

pub struct LastWords {
    /// Numbered and cleaned, without the blank ones.
    lines: Vec<(u64, String)>,
    is_unfinished: bool,
    /// The number of the last finished line.
    newlines: u64,
}

impl LastWords {
    /// None before line `first`.
    pub fn of(log: &Log, first: u64) -> Self {
        let rows = tail(log, first, LINES as u64, 16 << 10).0;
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

    /// `tty` is whether the job has a terminal. Without one, a question that has been ended was not waited on.
    pub fn hint(&self, tty: bool) -> Option<Hint> {
        let (_, last) = self.lines.last()?;
        let from_end = || self.lines.iter().rev().map(|(_, text)| without_prefix(text));
        let among_last = |count: usize, sign: &Sign| from_end().take(count).any(|line| sign.is_in(line));
        // A test that passes after a tally shows that the run goes on.
        let since_last_test = || from_end().take_while(|line| FINALE.is_in(line) || !PASSING.is_in(line)).count();
        if among_last(CRASH_LINES, &CRASH) {
            Some(Hint::Crash)
        } else if (tty || self.is_unfinished) && among_last(1, &QUESTION) && !among_last(8, &FINALE) {
            Some(Hint::Question)
        } else if among_last(LINES, &FINALE) && among_last(since_last_test(), &FINALE) && !(tty && self.is_unfinished) {
            let tally = self.lines.iter().rfind(|(_, text)| FINALE.is_in(without_prefix(text)))?;
            Some(Hint::Finale { lines_after: self.newlines.saturating_sub(tally.0) })
        } else if tty && (among_last(MENU_LINES, &MENU) || (self.is_unfinished && !among_last(1, &PROGRESS))) {
            Some(Hint::OpenLine)
        } else {
            let is_raised = !last.starts_with(' ') && from_end().any(|line| line.starts_with("Traceback (most recent"));
            (is_raised && from_end().nth(1).is_some_and(|frame| frame.starts_with(' '))).then_some(Hint::Traceback)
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
            (
                "Tests:       1 failed, 2 passed, 3 total\nTime: 1 s\nRan all test suites.\n",
                false,
                Some(Finale { lines_after: 2 }),
            ),
            ("===== 1 failed, 3 passed in 0.12s =====\n", false, Some(Finale { lines_after: 0 })),
            ("2 passed in 0.01s\n", false, Some(Finale { lines_after: 0 })),
            ("  3 passing (9ms)\n\n", false, Some(Finale { lines_after: 1 })),
            (
                "Watch Usage\n › Press q to quit watch mode.\n › Press Enter to trigger a test run.\n",
                true,
                Some(Finale { lines_after: 1 }),
            ),
            ("test result: ok. 3 passed; 0 failed\n\nrunning 9 tests\ntest a ... ok\n", false, None),
            ("Error: boom\n[nodemon] app crashed - waiting for file changes before starting...\n", false, Some(Crash)),
            ("Failed running 'app.js'. Waiting for file changes before restarting...\n", false, Some(Crash)),
            ("[nodemon] app crashed\n[nodemon] restarting\n[nodemon] starting `node a.js`\n", false, None),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1\nNameError: x\n", false, Some(Traceback)),
            ("Traceback (most recent call last):\n  File \"a.py\", line 1\nOSError: x\nretrying\n", false, None),
            ("", true, None),
        ] {
            assert_eq!(LastWords::of_text(text).hint(tty), expected, "{text}");
        }
    }
}
