//! Reads the table in `signs.txt`.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::Pattern;

pub struct Signs {
    pub passing: Regex,
    pub noise: Regex,
    pub logged: Regex,
    pub wrapper: Regex,
    pub cause: Regex,
    pub hint: Regex,
    pub casualty: Regex,
    pub tally: Regex,
    pub summary: Regex,
    pub success: Regex,
    pub place: Regex,
    pub library: Regex,
    /// Finds the lines that are worth a closer look.
    pub notable: Pattern,
}

fn union(signs: &[&str]) -> String {
    let rows = include_str!("signs.txt").lines().filter_map(|row| row.split_once(' '));
    let patterns = rows.filter(|(sign, _)| signs.contains(sign)).map(|(_, pattern)| format!("(?:{})", pattern.trim()));
    patterns.collect::<Vec<_>>().join("|")
}

pub fn sign(name: &str) -> Regex {
    RegexBuilder::new(&union(&[name])).unicode(false).build().expect("the table is tested")
}

pub static SIGNS: LazyLock<Signs> = LazyLock::new(|| {
    let notable = format!("(?-u){}", union(&["wrapper", "logged", "cause", "hint", "casualty", "tally"]));
    Signs {
        passing: sign("passing"),
        noise: sign("noise"),
        logged: sign("logged"),
        wrapper: sign("wrapper"),
        cause: sign("cause"),
        hint: sign("hint"),
        casualty: sign("casualty"),
        tally: sign("tally"),
        summary: sign("summary"),
        success: sign("success"),
        place: sign("place"),
        library: sign("library"),
        notable: Pattern::new(&notable).expect("the table is tested"),
    }
});
