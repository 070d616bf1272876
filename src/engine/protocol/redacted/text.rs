//! The type of text that may reach the model, and the ways to put such texts together.

use std::fmt;
use std::ops::Deref;

use serde::Serialize;

use crate::job::{JobId, Status};
use crate::output;

/// Text that has passed the redactors, or in which no command or output has a part.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema), ts(type = "string & { readonly isRedacted: true }"))]
pub struct Redacted(String);

/// As `format!` with only `{}` in it, but each argument must be a [`Part`]. A `String` is none, so it doesn't compile.
macro_rules! text {
    ($template:literal $(, $part:expr)* $(,)?) => {{
        use $crate::engine::protocol::redacted::{Redacted, count_gaps};
        const _: () = assert!(count_gaps($template) == <[&str]>::len(&[$(stringify!($part)),*]));
        Redacted::fill($template, &[$(&$part),*])
    }};
}
pub(crate) use text;

/// How many `{` a template has, each of which must begin a `{}`.
pub const fn count_gaps(template: &str) -> usize {
    let bytes = template.as_bytes();
    let mut count = 0;
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at] == b'{' {
            assert!(bytes[at + 1] == b'}', "a gap takes no name");
            count += 1;
        }
        at += 1;
    }
    count
}

/// What may stand in a text for the model.
pub trait Part {
    fn text(&self) -> Redacted;
}

macro_rules! parts_by_display {
    ($($type:ty),*) => {
        $(impl Part for $type {
            fn text(&self) -> Redacted {
                Redacted(self.to_string())
            }
        })*
    };
}
parts_by_display!(&'static str, Redacted, i32, u16, u32, u64, usize, JobId, Status);

impl<T: Part> Part for &T {
    fn text(&self) -> Redacted {
        T::text(self)
    }
}

/// `None` is no text.
impl<T: Part> Part for Option<T> {
    fn text(&self) -> Redacted {
        self.as_ref().map(T::text).unwrap_or_default()
    }
}

impl Redacted {
    /// The caller has put the text to the redactors, or knows that it has no need to.
    pub(super) fn vouched(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// Use [`text!`], which checks that there is a part for each gap.
    pub fn fill(template: &'static str, parts: &[&dyn Part]) -> Self {
        let mut parts = parts.iter();
        let mut filled = String::new();
        for words in template.split("{}") {
            filled += words;
            filled.extend(parts.next().map(|part| part.text().0));
        }
        Self(filled)
    }

    /// Parts with no text are left out.
    pub fn join(parts: impl IntoIterator<Item = impl Part>, separator: &'static str) -> Self {
        let texts: Vec<String> = parts.into_iter().map(|part| part.text().0).filter(|text| !text.is_empty()).collect();
        Self(texts.join(separator))
    }

    /// The piece of it that a function such as `str::trim` picks.
    pub fn piece(&self, pick: fn(&str) -> &str) -> Self {
        Self(pick(&self.0).to_owned())
    }

    /// Its lines, as any reader might split them.
    pub fn each_line(&self) -> impl Iterator<Item = Self> {
        self.0.lines().flat_map(|line| line.split(['\u{2028}', '\u{2029}'])).map(Self::vouched)
    }

    /// As [`output::one_line`].
    pub fn one_line(&self, max: usize) -> Self {
        Self(output::one_line(&self.0, max))
    }

    pub fn padded(&self, width: usize) -> Self {
        Self(format!("{:width$}", self.0))
    }

    pub fn non_empty(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }

    #[cfg(test)]
    pub fn for_test(text: String) -> Self {
        Self(text)
    }
}

impl From<&'static str> for Redacted {
    fn from(literal: &'static str) -> Self {
        Self(literal.to_owned())
    }
}

impl Deref for Redacted {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Redacted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// Such an error is not put to the redactors again.
impl std::error::Error for Redacted {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_never_read_as_a_template() {
        let absent: Option<Redacted> = None;
        assert_eq!(&*text!("{} has {}{}{}.", JobId(3), "{}", absent, 2u64), "j3 has {}2.");
    }
}
