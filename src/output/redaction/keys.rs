//! A private key takes many lines, and a redactor knows it only whole. This hides one of which a part is missing.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const LEFT_OUT: &str = "[Its body is left out.]";
/// A full line of a key has 64 characters or more, and an ordinary word far fewer.
const LONG_RUN: usize = 40;
/// Some programs print a key in shorter lines.
const SHORTEST_ROW: usize = 24;
/// A hash or a path of that length has fewer.
const MANY_CAPITALS: usize = 6;

/// `mark` is `-----BEGIN ` or `-----END `.
fn is_edge_of_key(line: &str, mark: &str) -> bool {
    line.split_once(mark).is_some_and(|(_, kind)| kind.contains("KEY"))
}

fn is_of_base64(character: char) -> bool {
    character.is_ascii_alphanumeric() || "+/=".contains(character)
}

/// For redactors that can't be asked. An excerpt or a screen may hold a private key's body without its first and last line.
pub fn without_key_bodies(text: &str) -> String {
    // JSON holds a key in one line, of which only a part may be shown.
    static KEY_IN_A_LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(-----BEGIN [A-Z0-9 ]*KEY[A-Z ]*-----)[A-Za-z0-9+/=\\ ]{40,}(-----END )")
            .expect("the pattern is tested")
    });
    let mut left: Vec<&str> = Vec::new();
    let mut body_begins = None;
    for line in text.split('\n') {
        if let Some(first) = body_begins.take_if(|_| line.contains("-----END ") || line.contains("-----BEGIN "))
            && holds_a_body(&left[first..])
        {
            left.truncate(first);
            left.push(LEFT_OUT);
        }
        left.push(line);
        if begins_private_key(line) {
            body_begins = Some(left.len());
        }
    }
    let without_body = |key: &Captures| match begins_private_key(&key[1]) {
        true => format!("{}{LEFT_OUT}{}", &key[1], &key[2]),
        false => key[0].to_owned(),
    };
    KEY_IN_A_LINE.replace_all(&left.join("\n"), without_body).into_owned()
}

fn begins_private_key(line: &str) -> bool {
    let Some((_, rest)) = line.rsplit_once("-----BEGIN ") else { return false };
    let Some((kind, _)) = rest.split_once("-----") else { return false };
    kind.contains("KEY") && !kind.contains("PUBLIC") && !rest.contains("-----END ")
}

/// Code that handles keys may print both marks, with other lines between them.
fn holds_a_body(lines: &[&str]) -> bool {
    let mut rows: Vec<&str> = lines.iter().map(|line| longest_run_of_a_key(line)).collect();
    // Another program's lines may stand between them.
    rows.retain(|row| row.len() >= SHORTEST_ROW);
    // A long name in camel case looks like one short row, but a key has several of one width.
    let are_short_rows = |pair: &[&str]| pair[0].len() == pair[1].len() && pair[0] != pair[1];
    let is_one_run = |line: &&str| line.trim().chars().all(is_of_base64);
    rows.iter().any(|row| row.len() >= LONG_RUN)
        || rows.windows(2).any(are_short_rows)
        || (!lines.is_empty() && lines.iter().all(is_one_run))
}

fn longest_run_of_a_key(line: &str) -> &str {
    let runs = line.split(|sign| !is_of_base64(sign));
    let with_capitals = runs.filter(|run| run.matches(char::is_uppercase).count() >= MANY_CAPITALS);
    with_capitals.max_by_key(|run| run.len()).unwrap_or_default()
}

/// For each line, whether it is of a key, from its first line to its last.
pub fn lines_of_keys(lines: &[String]) -> Vec<bool> {
    let mut marks = vec![false; lines.len()];
    // The lines may begin within a key.
    let mut first = 0;
    for (at, line) in lines.iter().enumerate() {
        if is_edge_of_key(line, "-----BEGIN ") {
            first = at;
        }
        if is_edge_of_key(line, "-----END ") {
            marks[first..=at].fill(true);
            first = at + 1;
        }
    }
    marks
}

/// A redactor knows a key by both its first and its last line, and a pager may have drawn only one of them. It draws in
/// any order, so every line that could be of that key's body is hidden.
pub fn hide_part_of_key(lines: &mut [Option<String>]) {
    let count = |mark| lines.iter().flatten().filter(|line| is_edge_of_key(line, mark)).count();
    if count("-----BEGIN ") == count("-----END ") {
        return;
    }
    hide_bodies_of_keys(lines);
}

/// Hides each line that could be of a key's body.
fn hide_bodies_of_keys(lines: &mut [Option<String>]) {
    let has_inner_capital = |text: &str| text.chars().skip(1).any(|character| character.is_ascii_uppercase());
    let is_of_a_body = |line: &String| {
        // A line's number may stand before it, and any label before a full one.
        let text = line.trim_start_matches(|it: char| it.is_ascii_digit() || it.is_whitespace()).trim_end();
        let is_most_of_a_line = |run: &&str| run.len() == text.len() || run.len() >= LONG_RUN;
        text.split(|character| !is_of_base64(character)).filter(is_most_of_a_line).any(has_inner_capital)
    };
    lines.iter_mut().for_each(|line| drop(line.take_if(|text| is_of_a_body(text))));
}

/// A redactor knows a key only once all of it is there.
pub fn hide_unfinished_key(lines: &mut [Option<String>]) {
    let last_with = |mark| lines.iter().rposition(|line| line.as_ref().is_some_and(|text| is_edge_of_key(text, mark)));
    if let Some(begun) = last_with("-----BEGIN ").filter(|&begun| Some(begun) > last_with("-----END ")) {
        hide_bodies_of_keys(&mut lines[begun + 1..]);
    }
}
