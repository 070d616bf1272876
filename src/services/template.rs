//! A value of `.env` before the environment has been put into it.
//!
//! The app would take `${NAME}` from the shell that runs it, and a prefix or a start file may set that name only there.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Piece {
    Text(String),
    /// The environment's value of that name. If it has none, the pieces up to the matching `End` stand for it.
    Begin(String),
    End,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    pub pieces: Vec<Piece>,
    /// The length of all its texts and names.
    pub bytes: usize,
}

impl Template {
    pub fn of_text(text: &str) -> Self {
        let mut template = Self::default();
        template.add_text(text);
        template
    }

    /// Reads `${NAME}` and `${NAME:-default}`. One behind a backslash is text, and so is one that has neither a value nor a
    /// default. `earlier` gives the file's own variables. It stops early once it is past `limit` bytes.
    pub fn add_expanded<'a>(&mut self, text: &str, earlier: &impl Fn(&str) -> Option<&'a Self>, limit: usize) {
        static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(\\)?\$\{([A-Za-z0-9_][A-Za-z0-9_.-]*)(?::-((?:[^{}]|\$\{[^{}]*\})*))?\}";
            Regex::new(pattern).expect("the pattern is tested")
        });
        let mut copied_to = 0;
        for reference in REFERENCE.captures_iter(text).filter(|reference| reference.get(1).is_none()) {
            let place = reference.get_match();
            self.add_text(&text[copied_to..place.start()]);
            copied_to = place.end();
            if let Some(own) = earlier(&reference[2]) {
                own.pieces.iter().for_each(|piece| self.add(piece));
            } else {
                self.add(&Piece::Begin(reference[2].to_owned()));
                match reference.get(3) {
                    Some(default) => self.add_expanded(default.as_str(), earlier, limit),
                    None => self.add_text(place.as_str()),
                }
                self.add(&Piece::End);
            }
            if self.bytes > limit {
                return;
            }
        }
        self.add_text(&text[copied_to..]);
    }

    fn add(&mut self, piece: &Piece) {
        match piece {
            Piece::Text(text) => return self.add_text(text),
            Piece::Begin(name) => self.bytes += name.len(),
            Piece::End => {}
        }
        self.pieces.push(piece.clone());
    }

    fn add_text(&mut self, text: &str) {
        self.bytes += text.len();
        match self.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    /// How often it refers to the environment.
    pub fn references(&self) -> usize {
        self.pieces.iter().filter(|piece| **piece == Piece::End).count()
    }

    /// It stops early once the value is past `limit` bytes.
    pub fn value(&self, mut environment: impl FnMut(&str) -> Option<String>, limit: usize) -> String {
        let mut value = String::new();
        // How many references are open, from one that the environment has answered.
        let mut skipped = 0_usize;
        for piece in &self.pieces {
            match piece {
                _ if value.len() > limit => break,
                Piece::End => skipped = skipped.saturating_sub(1),
                Piece::Begin(_) if skipped > 0 => skipped += 1,
                Piece::Text(_) if skipped > 0 => {}
                Piece::Text(text) => value.push_str(text),
                Piece::Begin(name) => {
                    let Some(found) = environment(name) else { continue };
                    value.push_str(&found);
                    skipped = 1;
                }
            }
        }
        value
    }
}
