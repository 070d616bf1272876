//! Reads the table in `signs.txt`.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::sieve::Sieve;

/// Hundreds of real logs together need 6 MB. With too little, a search is five times slower.
const SIEVE_BYTES: usize = 8 << 20;

fn union(signs: &[&str]) -> String {
    let rows = include_str!("signs.txt").lines().filter_map(|row| row.split_once(' '));
    let patterns = rows.filter(|(sign, _)| signs.contains(sign)).map(|(_, pattern)| format!("(?:{})", pattern.trim()));
    patterns.collect::<Vec<_>>().join("|")
}

/// Compiled when it is first used.
pub struct Sign(LazyLock<Regex>);

impl Sign {
    pub fn is_in(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    /// Where its first match lies.
    pub fn find(&self, text: &str) -> Option<std::ops::Range<usize>> {
        let found = self.0.find(text.as_bytes())?;
        Some(text.floor_char_boundary(found.start())..text.ceil_char_boundary(found.end()))
    }

    /// For each match, what its group holds and where the match ends.
    pub fn groups<'t>(&self, text: &'t str) -> impl Iterator<Item = (&'t str, usize)> {
        self.0.captures_iter(text.as_bytes()).filter_map(|groups| {
            Some((text.get(groups.iter().skip(1).flatten().next()?.range())?, groups.get_match().end()))
        })
    }
}

macro_rules! signs {
    ($($name:ident)*) => {
        $(pub static $name: Sign = Sign(LazyLock::new(|| {
            RegexBuilder::new(&union(&[&stringify!($name).to_lowercase()])).unicode(false).build().expect("the table is tested")
        }));)*

        #[test]
        fn each_sign_has_rows_that_compile() {
            $(assert!($name.find("plain words").is_none_or(|found| found.is_empty()), stringify!($name));)*
        }
    };
}

signs! {
    STAMP TIME SOURCE LOOSE LEVEL PASSING OPENING STEP ALARM WARNING NOISE WRAPPER LOGGED CAUSE GRAVE HINT TITLE VALUE
    STRICT SERVING USAGE COMPLAINT TALLY SUMMARY SUCCESS PLACE LIBRARY BELOW HEADING DEBUGGER QUESTION MENU PROGRESS
    FINALE TRAILER EDITOR FRAME CRASH CLEAN BUILT IN_USE STARTED REBUILD PATCH FILE HARMLESS PORT
    FAILED_BUILD WATCHES POLLS
    MARGIN CALL PACKAGE QUOTE TRACEBACK SURE FUNCTION DONE DOUBT CHATTER FINDING OUTCOME
}

/// These find the lines that are worth a closer look, in a run that has ended and in one that goes on.
pub static NOTABLE: LazyLock<Sieve> =
    LazyLock::new(|| finder(&["wrapper", "alarm", "cause", "hint", "title", "tally"]));
pub static EVENTFUL: LazyLock<Sieve> = LazyLock::new(|| {
    let builds = ["crash", "clean", "built", "failed_build", "started", "rebuild", "patch", "watches", "polls"];
    finder(&[["alarm", "cause", "title"].as_slice(), &builds].concat())
});

/// For lines with any of these signs, behind whatever prefix, and for logged errors. Those are found by their level
/// alone: with the counted gap in their row, the search would outgrow its cache and be ten times slower.
fn finder(signs: &[&str]) -> Sieve {
    let signs = union(signs);
    let unanchored = signs.replace("[^", "\0").replace(r"^\s*", "^").replace('^', "(?:^|[ \t])").replace('\0', "[^");
    Sieve::new(&format!(r#"{unanchored}|\bERROR\b|level=error|"level": ?[56]0"#), SIEVE_BYTES)
        .expect("the table is tested")
}
