//! The errors that a running server or watcher has printed since it last began anew.

use std::collections::VecDeque;

use super::line::{Prefix, Role, judge_alone, without_prefix};
use crate::output::signs::*;
use crate::output::{cut, fingerprint};

const MAX_OPEN: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct LiveError {
    /// The same for its repeats.
    shape: String,
    /// The line of the last clean build before it, or 0 if none was seen.
    clean_at: u64,
    /// The program that printed it, if a runner says so.
    source: String,
    pub line: u64,
    pub text: String,
    pub count: u64,
}

impl LiveError {
    /// After a clean build, the same error is another.
    pub fn name(&self) -> String {
        format!("error:{}:{}", self.clean_at, self.shape)
    }
}

/// What a program has last said of its build, or of its start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Build {
    #[default]
    First,
    Again,
    Over,
}

/// How a program learns of changed files, the slowest last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Watching {
    #[default]
    Unknown,
    Notified,
    Polling,
}

impl Watching {
    /// By a command, or a line of its output.
    pub fn of(text: &str) -> Self {
        match text {
            _ if POLLS.is_in(text) => Self::Polling,
            _ if WATCHES.is_in(text) || REBUILD.is_in(text) => Self::Notified,
            _ => Self::Unknown,
        }
    }
}

#[derive(Clone, Default)]
pub struct LiveErrors {
    pub build: Build,
    pub watching: Watching,
    /// The last lines in which it began a build, and ended one in whatever way. 0 for none.
    pub began_at: u64,
    pub ended_at: u64,
    /// It is one to say when a build has succeeded.
    pub reports_success: bool,
    /// The line that showed the last clean build.
    clean_at: u64,
    /// Oldest first.
    pub open: VecDeque<LiveError>,
}

impl LiveErrors {
    /// It needs only the lines that match `EVENTFUL`.
    pub fn note(&mut self, line: u64, text: &str) {
        let (body, (role, _)) = (without_prefix(text), judge_alone(text));
        // Only the outermost runner's name counts: `[api] [nodemon]` speaks for all of `[api]`.
        let mut is_first = true;
        let program = Prefix::of(text, |rest| std::mem::take(&mut is_first) && !LOOSE.is_in(rest)).source;
        let is_error = matches!(role, Role::Cause | Role::Logged | Role::Title) && !is_harmless(body);
        let is_anothers =
            |error: &LiveError| !(error.source.is_empty() || program.is_empty() || error.source == program);
        let has_crashed = CRASH.is_in(text) || CRASH.is_in(body);
        // A supervisor that waits before restarting has not restarted.
        let begins_anew = REBUILD.is_in(body) && !has_crashed;
        let was_fine = self.open.is_empty();
        if is_error || (was_fine && CRASH.is_in(text)) {
            self.open_one(line, text, body, program);
        } else if CLEAN.is_in(body) && !TALLY.is_in(body) {
            self.open.retain(is_anothers);
            self.clean_at = if self.open.is_empty() { line } else { self.clean_at };
        } else if let Some((files, _)) = PATCH.groups(body).next() {
            let is_patched = |(name, _): (&str, usize)| files.contains(name);
            let is_elsewhere = |text: &str| FILE.is_in(text) && !FILE.groups(text).any(is_patched);
            self.open.retain(|error| is_anothers(error) || is_elsewhere(&error.text));
        } else if begins_anew {
            self.open.retain(is_anothers);
        }
        let (is_over, is_patch) = ([&CLEAN, &BUILT, &STARTED].iter().any(|sign| sign.is_in(body)), PATCH.is_in(body));
        if is_over && !TALLY.is_in(body) {
            self.build = Build::Over;
        } else if begins_anew {
            self.build = Build::Again;
        }
        if is_patch || (begins_anew && !is_over) {
            self.began_at = line;
        }
        if is_over || is_patch || has_crashed || FAILED_BUILD.is_in(body) {
            self.ended_at = line;
        }
        self.reports_success |= is_over;
        self.watching = self.watching.max(Watching::of(text));
        // Some tools never call a build clean. One that passed with no error was.
        if was_fine && self.open.is_empty() && (is_over || is_patch || begins_anew) {
            self.clean_at = line;
        }
    }

    fn open_one(&mut self, line: u64, text: &str, body: &str, source: String) {
        // Times, ids and places differ between repeats.
        let words = body.split(|character: char| !character.is_alphanumeric());
        let words = words.filter(|word| !word.contains(|it: char| it.is_ascii_digit()));
        let shape = fingerprint(&words.chain(PORT.groups(body).map(|(port, _)| port)).collect::<String>());
        match self.open.iter_mut().find(|error| error.shape == shape) {
            Some(error) => error.count += 1,
            None => {
                let (text, clean_at) = (cut(text.trim(), 200).into(), self.clean_at);
                self.open.push_back(LiveError { shape, clean_at, source, line, text, count: 1 });
            }
        }
        self.open.drain(..self.open.len().saturating_sub(MAX_OPEN));
    }
}

/// Nothing but such words makes it look like an error.
fn is_harmless(body: &str) -> bool {
    let is_error = |text| matches!(judge_alone(text).0, Role::Cause | Role::Logged | Role::Title);
    !body.starts_with("{\"")
        && HARMLESS.find(body).is_some_and(|at| body[at.clone()].starts_with('[') || !is_error(&body[..at.start]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_in(text: &str) -> Vec<LiveError> {
        let mut errors = LiveErrors::default();
        (1..).zip(text.lines()).for_each(|(number, line)| errors.note(number, line));
        errors.open.into()
    }

    const TSC: &str = "a.ts(1,7): error TS2322: Type 'string' is not assignable.\n1:02:03 PM - Found 1 error. Watching for file changes.\n";
    const VITE: &str = "1:02:03 PM [vite] Internal server error: Failed to resolve import\n";
    const EDIT: &str = "1:02:03 PM [vite] (client) hmr update /main.js\n";

    #[test]
    fn errors_stay_open_until_the_program_begins_anew() {
        let cases = [
            ("GET /errors 200 3ms\nwarning: slow\nINFO error_count=0\n", vec![]),
            ("✘ [ERROR] Could not resolve \"x\"\n[watch] build finished, watching for changes...\n", vec![(1, 1)]),
            ("ok\n12:00:01 ERROR request 7f3a failed\n12:00:02 ERROR request 9b21 failed\n", vec![(2, 2)]),
            ("{\"level\":50,\"msg\":\"no database\"}\n{\"level\":30,\"msg\":\"fine\"}\n", vec![(1, 1)]),
            ("[nodemon] app crashed - waiting for file changes before starting...\n", vec![(1, 1)]),
            ("Error: x\nFailed running 'a.js'. Waiting for file changes before restarting...\n", vec![(1, 1)]),
            (TSC, vec![(1, 1)]),
            (&format!("{TSC}1:02:09 PM - Found 0 errors. Watching for file changes.\n"), vec![]),
            ("ERROR in ./a.js\nwebpack 5.1.0 compiled with 1 error in 20 ms\n", vec![(1, 1)]),
            ("Error: connect ECONNREFUSED 127.0.0.1:6379\nListening on port 80\n", vec![(1, 1)]),
            ("Error: refused 127.0.0.1:6379\nError: refused 127.0.0.1:5432\n", vec![(1, 1), (2, 1)]),
            ("[api] TypeError: x\n[web] VITE ready in 300 ms\nGET /reloading 200\n", vec![(1, 1)]),
            ("[api] TypeError: x\n[api] [nodemon] restarting due to changes...\n", vec![]),
            (" ⨯ ./app/page.tsx:3:1\n ✓ Compiled /favicon.ico in 200ms\n", vec![(1, 1)]),
            ("Completed 500 Internal Server Error in 5ms\nNoMethodError (undefined):\n", vec![(1, 1), (2, 1)]),
            ("TypeError: x\n1:02:03 PM [tsx] change in ./a.ts Rerunning...\n", vec![]),
            ("Error: x\nTests: 1 skipped, 3 passed, 4 total\n", vec![]),
            ("{ data: [ 1 ], error: null }\nSELECT 1 WHERE status = 'FAILED'\na.js:1:7: unused [Warning/x]\n", vec![]),
            ("TypeError: no status 'failed'\n", vec![(1, 1)]),
            ("[vite] Internal server error: no import in src/a.js\n[vite] hmr update /s.css\n", vec![(1, 1)]),
            ("[vite] Internal server error: no import in src/a.js\n[vite] hmr update /s.css, /src/a.js\n", vec![]),
            (&format!("{VITE}{EDIT}"), vec![]),
        ];
        for (text, expected) in cases {
            assert_eq!(open_in(text).iter().map(|it| (it.line, it.count)).collect::<Vec<_>>(), expected, "{text}");
        }
    }

    #[test]
    fn an_error_is_a_new_one_only_after_a_clean_build() {
        let name = |text: String| open_in(&text)[0].name();
        assert_eq!(name(VITE.into()), name(format!("{VITE}{EDIT}{VITE}")));
        assert_ne!(name(VITE.into()), name(format!("{VITE}{EDIT}{EDIT}{VITE}")));
    }
}
