//! Consecutive lines of a log, each with its source and role.

use std::collections::{BTreeMap, HashMap};

use super::context::{Context, look_back};
use super::line::{Prefix, Role, leading_source, role_of, shape_of};
use crate::log::Log;
use crate::output::json::message_of;
use crate::output::signs::{CHATTER, LOOSE, MARGIN, OPENING, PLACE, SERVING, Sign, VALUE};
use crate::output::{Row, count_of, cut, rows_from};

/// A line of JSON is read whole up to this.
const READ_BYTES: usize = 64 << 10;
const JSON_MARK: &str = "[json…] ";
/// A shorter prefix costs less than its mark would save.
const MIN_ELIDED_BYTES: usize = 8;
/// From this many lines of one shape on, they are what the program prints all the time.
const ROUTINE_LINES: usize = 25;

#[derive(Clone)]
pub struct Entry {
    /// A folded display may have several rows under one number, so the second part orders them.
    pub id: (u64, usize),
    row: Row,
    /// Where its own text begins.
    body_at: usize,
    pub source: String,
    pub role: Role,
    /// Where its words begin, behind any margin.
    pub indent: usize,
    margin_bytes: usize,
    pub is_place: bool,
    pub is_value: bool,
    /// The test whose output follows it.
    pub opens: Option<String>,
    /// How many lines in sight differ from it only in their numbers, with itself.
    pub alike: usize,
    /// How many equal lines follow it.
    repeats: u64,
    /// The last line of its source before it that is not blank; 0 if there is none in sight.
    pub follows: u64,
}

impl Entry {
    pub fn printed(&self) -> &str {
        if let Row::Text { text, .. } = &self.row { text } else { "" }
    }

    pub fn body(&self) -> &str {
        &self.printed()[self.body_at..]
    }

    pub fn is(&self, sign: &Sign) -> bool {
        sign.is_in(self.body())
    }

    /// What it says, which is the same when a tool prints it again.
    pub fn gist(&self) -> &str {
        self.body().get(self.margin_bytes..).unwrap_or_default()
    }

    /// A tool has put a level before it, as before each line of its report.
    pub fn is_tagged(&self) -> bool {
        self.gist().len() < self.body().trim_start().len()
    }

    /// It says nothing of a failure.
    pub fn is_filler(&self) -> bool {
        matches!(self.role, Role::Passing | Role::Step | Role::Detail | Role::Heading)
    }

    /// It says in so many words that something failed.
    pub fn is_strong(&self) -> bool {
        matches!(self.role, Role::Cause | Role::Title | Role::Tally | Role::Wrapper)
    }

    /// A program logged it in passing. A request is more than that, since it may have led to an error.
    pub fn is_chatter(&self) -> bool {
        self.role == Role::Noise && !self.is_place && self.is(&CHATTER) && !self.is(&SERVING)
    }

    pub fn is_binary(&self) -> bool {
        matches!(self.row, Row::Binary { .. })
    }

    pub fn has_words(&self) -> bool {
        self.gist().contains(char::is_alphanumeric)
    }

    pub fn is_routine(&self) -> bool {
        self.alike >= ROUTINE_LINES && !self.is_value
    }

    pub fn last_line(&self) -> u64 {
        self.row.last_line() + self.repeats
    }

    /// With `elided`, a mark stands for the prefix that the row before has shown.
    pub fn text(&self, elided: bool) -> String {
        let row = match self.has_long_prefix() && elided {
            true => format!("{}: … {}", self.id.0, self.body()),
            false => self.row.to_string(),
        };
        if self.repeats == 0 { row } else { format!("{row}\n[repeated {}]", count_of(self.repeats, "more time")) }
    }

    pub fn has_long_prefix(&self) -> bool {
        self.body_at >= MIN_ELIDED_BYTES && !self.printed()[..self.body_at].ends_with(JSON_MARK)
    }

    /// With room for a mark of omission.
    pub fn cost(&self, elided: bool) -> usize {
        self.text(elided).len() + "\n…\n".len()
    }

    pub fn shortened(&self, body_bytes: usize) -> Self {
        let mut entry = self.clone();
        if let Row::Text { text, .. } = &mut entry.row {
            *text = format!("{}{}", &text[..self.body_at], cut(self.body(), body_bytes));
        }
        entry
    }
}

/// Without the blank lines, and with repeats collapsed.
pub fn read_passage(log: &Log, first: u64, last: u64, line_bytes: usize) -> Vec<Entry> {
    let (rows, messages): (Vec<Row>, Vec<_>) =
        rows_from(log, first, last, READ_BYTES).map(|row| shorten(row, line_bytes)).unzip();
    let is_source = source_test(&rows);
    let (mut entries, mut streams): (Vec<Entry>, HashMap<String, (u64, Context)>) = Default::default();
    for (mut row, message) in rows.into_iter().zip(messages) {
        let (mut prefix, mut role) = (Prefix::default(), Role::Plain);
        if let Row::Text { text, .. } = &mut row {
            prefix = Prefix::of(text, &is_source);
            let mut body = text.split_off(prefix.bytes);
            if let Some((_, message)) = message.filter(|(start, _)| *start == prefix.bytes) {
                (body, prefix.bytes) = (message, prefix.bytes + JSON_MARK.len());
                prefix.runner_bytes = prefix.bytes;
                text.push_str(JSON_MARK);
            }
            if body.trim().is_empty() {
                continue;
            }
            text.push_str(&cut(body.trim_end(), line_bytes));
            role = role_of(&text[prefix.bytes..], &text[prefix.runner_bytes..]);
        }
        let (last_line, context) =
            streams.entry(prefix.source.clone()).or_insert_with(|| (first.saturating_sub(1), Context::default()));
        let (number, follows) = (row.first_line(), std::mem::replace(last_line, row.last_line()));
        let part = entries.last().filter(|last| last.id.0 == number).map_or(0, |last| last.id.1 + 1);
        let mut entry = Entry {
            id: (number, part),
            row,
            body_at: prefix.bytes,
            source: prefix.source,
            role,
            indent: 0,
            margin_bytes: 0,
            is_place: false,
            is_value: false,
            opens: None,
            alike: 1,
            repeats: 0,
            follows,
        };
        let (tag, margin) = MARGIN.groups(entry.body()).next().map_or((0, 0), |(space, end)| (end - space.len(), end));
        entry.indent = entry.body()[tag..margin].chars().map(|space| if space == '\t' { 4 } else { 1 }).sum();
        entry.margin_bytes = margin;
        (entry.is_place, entry.is_value) = (entry.is(&PLACE), VALUE.is_in(entry.gist()));
        if entry.role == Role::Passing {
            let name = OPENING.groups(entry.body()).next().map(|(name, _)| name.to_owned());
            entry.opens = name;
        }
        context.judge(&mut entry);
        let is_twin = |last: &&mut Entry| {
            last.last_line() + 1 == number && !last.printed().is_empty() && last.printed() == entry.printed()
        };
        match entries.last_mut().filter(is_twin) {
            Some(twin) => twin.repeats += 1,
            None => entries.push(entry),
        }
    }
    look_back(&mut entries);
    count_alike(&mut entries);
    entries
}

/// The lines of each program.
pub fn streams_of(passage: &[Entry]) -> impl Iterator<Item = Vec<&Entry>> {
    let mut streams: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    passage.iter().for_each(|entry| streams.entry(&entry.source).or_default().push(entry));
    streams.into_values()
}

fn count_alike(entries: &mut [Entry]) {
    let mut alike: HashMap<String, Vec<&mut Entry>> = HashMap::new();
    for entry in entries.iter_mut().filter(|entry| !entry.is_filler()) {
        // A logger puts its own place before each message.
        let is_logged = entry.is_place && matches!(entry.role, Role::Plain | Role::Hint);
        let message = entry.gist().split_once(": ").filter(|_| is_logged).map_or(entry.gist(), |(_, message)| message);
        alike.entry(shape_of(message)).or_default().push(entry);
    }
    for group in alike.into_values() {
        let count = group.len();
        group.into_iter().for_each(|entry| entry.alike = count);
    }
}

/// A long line is cut early, so that a passage stays small. If it ends in JSON, that gives its start and its message.
fn shorten(mut row: Row, line_bytes: usize) -> (Row, Option<(usize, String)>) {
    let Row::Text { text, .. } = &mut row else { return (row, None) };
    let read = |start: usize| Some((start, cut(&message_of(&text[start..])?, line_bytes).into_owned()));
    let message = text.find("{\"").filter(|_| text.ends_with('}')).and_then(read);
    *text = cut(text, line_bytes + 100).into_owned();
    (row, message)
}

#[derive(Default)]
struct Evidence {
    lines: usize,
    /// A runner marks blank lines too.
    has_blank: bool,
    last_row: usize,
    run: usize,
    has_run: bool,
}

/// What looks like a source is one if other lines bear it out.
fn source_test(rows: &[Row]) -> impl Fn(&str) -> bool + use<> {
    let mut found: HashMap<String, Evidence> = HashMap::new();
    for (index, row) in rows.iter().enumerate() {
        let Row::Text { text, .. } = row else { continue };
        Prefix::of(text, |rest| {
            let Some((source, length)) = leading_source(rest) else { return false };
            let evidence = found.entry(source.to_owned()).or_default();
            evidence.run = if evidence.last_row + 1 == index { evidence.run + 1 } else { 1 };
            (evidence.lines, evidence.last_row) = (evidence.lines + 1, index);
            evidence.has_blank |= rest.len() == length && rest.ends_with(' ');
            evidence.has_run |= evidence.run >= 5;
            true
        });
    }
    move |rest| {
        leading_source(rest).and_then(|(source, _)| found.get(source)).is_some_and(|evidence| {
            evidence.has_run || (evidence.lines >= 3 && (evidence.has_blank || !LOOSE.is_in(rest)))
        })
    }
}
