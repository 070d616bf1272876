//! The errors that a running server or watcher has printed since it last began anew.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use super::line::{Role, judge_alone, without_prefix};
use crate::log::Log;
use crate::output::signs::{CLEAN, CRASH, EVENTFUL, REBUILD, TALLY};
use crate::output::{clean, cut, fingerprint, scan};

/// One look reads no more of a flood than this.
const MAX_LINES: u64 = 5000;
const MAX_BYTES: u64 = 2 << 20;
const MAX_OPEN: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveError {
    /// The same for its repeats, until a build has been clean.
    pub name: String,
    pub line: u64,
    pub text: String,
    pub count: u64,
}

#[derive(Default)]
pub struct LiveErrors {
    read_lines: u64,
    /// The line that showed the last clean build.
    clean_at: u64,
    /// Oldest first.
    pub open: VecDeque<LiveError>,
}

impl LiveErrors {
    /// Reads the lines that have been finished since the last call. Returns whether there were any.
    pub fn catch_up(&mut self, log: &Log) -> bool {
        let last = log.end().newlines;
        let first = (std::mem::replace(&mut self.read_lines, last) + 1).max((last + 1).saturating_sub(MAX_LINES));
        let is_near = |line: &u64| log.end().offset.saturating_sub(log.line_start(*line).offset) <= MAX_BYTES;
        let mut starts = std::iter::successors(Some(first), |&line| (line < last).then(|| (line + 1).midpoint(last)));
        if let Some(from) = starts.find(is_near).filter(|_| first <= last) {
            scan(log, log.line_start(from), &EVENTFUL, |number, line| {
                if number > last {
                    return ControlFlow::Break(());
                }
                self.note(number, &clean(&line[..line.len().min(1000)]));
                ControlFlow::Continue(())
            });
        }
        first <= last
    }

    fn note(&mut self, line: u64, text: &str) {
        let (body, (role, _)) = (without_prefix(text), judge_alone(text));
        let is_error = matches!(role, Role::Cause | Role::Logged | Role::Title);
        if is_error || (self.open.is_empty() && CRASH.is_in(text)) {
            // Times, ids and places differ between repeats.
            let words = body.split(|character: char| !character.is_alphanumeric());
            let shape: String = words.filter(|word| !word.contains(|it: char| it.is_ascii_digit())).collect();
            let name = format!("error:{}:{}", self.clean_at, fingerprint(&shape));
            match self.open.iter_mut().find(|error| error.name == name) {
                Some(error) => error.count += 1,
                None => self.open.push_back(LiveError { name, line, text: cut(text.trim(), 200).into(), count: 1 }),
            }
            self.open.drain(..self.open.len().saturating_sub(MAX_OPEN));
        } else if CLEAN.is_in(body) && !TALLY.is_in(body) {
            self.clean_at = line;
            self.open.clear();
        } else if REBUILD.is_in(body) {
            // Some tools never call a build clean. One that passed with no error was.
            self.clean_at = if self.open.is_empty() { line } else { self.clean_at };
            self.open.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::log_of;

    fn open_in(text: &str) -> Vec<LiveError> {
        let mut errors = LiveErrors::default();
        errors.catch_up(&log_of(text.as_bytes()));
        errors.open.into()
    }

    const TSC: &str = "a.ts(1,7): error TS2322: Type 'string' is not assignable.\n1:02:03 PM - Found 1 error. Watching for file changes.\n";
    const VITE: &str = "1:02:03 PM [vite] Internal server error: Failed to resolve import\n";
    const EDIT: &str = "1:02:03 PM [vite] (client) hmr update /main.js\n";

    #[test]
    fn errors_stay_open_until_the_program_begins_anew() {
        let cases = [
            ("GET /errors 200 3ms\nwarning: slow\nINFO error_count=0\n", vec![]),
            ("Error: unfinished", vec![]),
            ("ok\n12:00:01 ERROR request 7f3a failed\n12:00:02 ERROR request 9b21 failed\n", vec![(2, 2)]),
            ("{\"level\":50,\"msg\":\"no database\"}\n{\"level\":30,\"msg\":\"fine\"}\n", vec![(1, 1)]),
            ("[nodemon] app crashed - waiting for file changes before starting...\n", vec![(1, 1)]),
            (TSC, vec![(1, 1)]),
            (&format!("{TSC}1:02:09 PM - Found 0 errors. Watching for file changes.\n"), vec![]),
            ("ERROR in ./a.js\nwebpack 5.1.0 compiled with 1 error in 20 ms\n", vec![(1, 1)]),
            ("api | TypeError: x\napi | Listening on port 80\n", vec![]),
            (&format!("{VITE}{EDIT}"), vec![]),
        ];
        for (text, expected) in cases {
            assert_eq!(open_in(text).iter().map(|it| (it.line, it.count)).collect::<Vec<_>>(), expected, "{text}");
        }
    }

    #[test]
    fn an_error_is_a_new_one_only_after_a_clean_build() {
        let name = |text: String| open_in(&text)[0].name.clone();
        assert_eq!(name(VITE.into()), name(format!("{VITE}{EDIT}{VITE}")));
        assert_ne!(name(VITE.into()), name(format!("{VITE}{EDIT}{EDIT}{VITE}")));
    }

    #[test]
    fn of_a_flood_only_the_end_is_read() {
        for line in ["x".repeat(9), "x".repeat(900)] {
            let open = open_in(&format!("Error: early\n{}Error: late\n", format!("{line}\n").repeat(6000)));
            assert_eq!(open.iter().map(|error| error.line).collect::<Vec<_>>(), [6002]);
        }
    }
}
