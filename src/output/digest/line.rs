//! One line as the digest judges it: without what a runner put before it, and by its message if it is JSON.

use crate::output::json::message_of;
use crate::output::signs::*;

/// How many runners may be nested.
const MAX_PREFIXES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Passing,
    Step,
    /// What a warning, a passed test or a stack has besides.
    Detail,
    /// The name of a suite.
    Heading,
    Warning,
    Noise,
    Wrapper,
    Logged,
    Title,
    Cause,
    Tally,
    Hint,
    Plain,
}

/// What stands before a line's own text.
#[derive(Default)]
pub struct Prefix {
    /// The program that printed it, if a runner says so.
    pub source: String,
    /// Up to the end of the runner's part, and up to the end of a time that the program itself gave.
    pub runner_bytes: usize,
    pub bytes: usize,
}

/// The first source at the start of `text`, and its length.
pub fn leading_source(text: &str) -> Option<(&str, usize)> {
    SOURCE.groups(text).next().filter(|(source, _)| !LEVEL.is_in(source))
}

impl Prefix {
    /// `is_source` says whether what looks like a source is one. It gets the line from there on.
    pub fn of(line: &str, mut is_source: impl FnMut(&str) -> bool) -> Self {
        let mut prefix = Self::default();
        for _ in 0..MAX_PREFIXES {
            let rest = &line[prefix.runner_bytes..];
            let stamp = STAMP.find(rest).map_or(0, |stamp| stamp.end);
            // A time before a source is the runner's.
            let time = TIME.find(&rest[stamp..]).map_or(0, |time| time.end);
            prefix.runner_bytes += stamp;
            prefix.bytes = prefix.runner_bytes + time;
            let rest = &line[prefix.bytes..];
            let Some((source, length)) = leading_source(rest).filter(|_| is_source(rest)) else { break };
            prefix.source += source;
            prefix.bytes += length;
            prefix.runner_bytes = prefix.bytes;
        }
        prefix
    }
}

/// With no other lines to go by, only what is hardly anything else counts as a prefix.
pub fn without_prefix(line: &str) -> &str {
    &line[Prefix::of(line, |rest| !LOOSE.is_in(rest)).bytes..]
}

/// `body` is the line's own text, and `timed` the same with any time before it.
pub fn role_of(body: &str, timed: &str) -> Role {
    let signs = [
        (&PASSING, Role::Passing),
        (&STEP, Role::Step),
        (&ALARM, Role::Cause),
        (&WARNING, Role::Warning),
        (&NOISE, Role::Noise),
        (&CHATTER, Role::Noise),
        (&WRAPPER, Role::Wrapper),
    ];
    match signs.into_iter().find(|(sign, _)| sign.is_in(body)) {
        Some((_, role)) => role,
        None if LOGGED.is_in(timed) => Role::Logged,
        None if TITLE.is_in(body) && !TALLY.is_in(body) => Role::Title,
        None if CAUSE.is_in(body) => Role::Cause,
        None if TALLY.is_in(body) => Role::Tally,
        None if HINT.is_in(body) || DOUBT.is_in(body) || FINDING.is_in(body) => Role::Hint,
        None => Role::Plain,
    }
}

/// The role of a line that is seen alone, and whether it counts failures.
pub fn judge_alone(line: &str) -> (Role, bool) {
    let judge = |prefix: Prefix| {
        let message = message_of(&line[prefix.bytes..]);
        let cap = |text| str::split_at(text, str::floor_char_boundary(text, 1000)).0;
        let (body, timed) =
            message.as_deref().map_or((&line[prefix.bytes..], &line[prefix.runner_bytes..]), |it| (it, it));
        let role = role_of(cap(body), cap(timed));
        (role, !matches!(role, Role::Passing | Role::Step | Role::Warning | Role::Noise) && TALLY.is_in(cap(body)))
    };
    let stripped = Prefix::of(line, |_| true);
    let had_source = !stripped.source.is_empty();
    match judge(stripped) {
        // What looked like a source may have been the line's own first word.
        (Role::Plain | Role::Hint | Role::Tally, _) if had_source && role_of(line, line) == Role::Wrapper => {
            (Role::Wrapper, false)
        }
        (Role::Plain | Role::Hint, false) if had_source => judge(Prefix::of(line, |_| false)),
        judged => judged,
    }
}

/// The same wherever a runner names one test: as it goes, and in its report. A dot parts it from its suite.
pub fn test_name(title: &str) -> String {
    let mut name = title.trim();
    if name.starts_with("FAILED ") {
        name = name.split_once(" - ").map_or(name, |(name, _reason)| name);
    }
    while let Some(mark) = OUTCOME.find(name).filter(|mark| !mark.is_empty()) {
        name = if mark.start == 0 { &name[mark.end..] } else { &name[..mark.start] };
    }
    ["::", " › ", " > "].iter().fold(name.to_owned(), |name, separator| name.replace(separator, "."))
}

/// Lines that differ only in their numbers have one shape.
pub fn shape_of(text: &str) -> String {
    text.chars().filter(|character| !character.is_ascii_digit() && !character.is_whitespace()).collect()
}
