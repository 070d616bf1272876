//! Some hooks shorten every long result. Such a hook would hide most of a log, of which it lets any few lines pass.
//!
//! It is told from a redactor by a harmless text of the same size, which only it would shorten too. It then gets the lines
//! in parts that it leaves whole, as it would after `sed -n`.

use serde::de::IgnoredAny;

use super::keys::hide_keys_of;
use super::lines::redact_at_once;

/// A hook that takes a line out of so few withholds them, whatever their length.
const FEWEST_LINES: usize = 2;

/// What is left of each line. A line is `None` if it is hidden.
pub fn redact_lines(lines: &[String], redact: &(impl Fn(&str) -> Option<String> + ?Sized)) -> Vec<Option<String>> {
    let left = redact_at_once(lines, redact);
    // A redactor may know JSON only whole.
    if !left.contains(&None) || serde_json::from_str::<IgnoredAny>(&lines.join("\n")).is_ok() {
        return left;
    }
    let Some(size) = size_that_passes(Size::of(lines), redact) else { return left };
    let mut left = redact_in_parts(lines, size, redact);
    // A key may be longer than the lines that two parts share.
    hide_keys_of(lines, &mut left);
    left
}

#[derive(Clone, Copy)]
struct Size {
    lines: usize,
    bytes: usize,
}

impl Size {
    fn of(lines: &[String]) -> Self {
        Self { lines: lines.len(), bytes: lines.iter().map(|line| line.len() + 1).sum() }
    }

    fn half(self) -> Self {
        Self { lines: self.lines / 2, bytes: self.bytes / 2 }
    }

    /// How many of these lines fit.
    fn count_within<'a>(self, lines: impl Iterator<Item = &'a String>) -> usize {
        let mut bytes = 0;
        let fits = |line: &&String| {
            bytes += line.len() + 1;
            bytes <= self.bytes
        };
        lines.take(self.lines).take_while(fits).count()
    }

    /// Its lines all differ, so that no hook drops one as a repeat.
    fn harmless_text(self) -> Vec<String> {
        let padding = "of plain text ".repeat(self.bytes / self.lines);
        let length = self.bytes.div_ceil(self.lines) - 1;
        let line = |number: usize| {
            let start = format!("{number} ");
            format!("{start}{}.", &padding[..length.saturating_sub(start.len() + 1)])
        };
        (1..=self.lines).map(line).collect()
    }
}

/// A size of which the hooks drop no line. `None` if it is not for its size that they drop some of the `whole`.
fn size_that_passes(whole: Size, redact: &(impl Fn(&str) -> Option<String> + ?Sized)) -> Option<Size> {
    let passes = |size: &Size| !redact_at_once(&size.harmless_text(), redact).contains(&None);
    let halves = std::iter::successors(Some(whole.half()), |size| Some(size.half()));
    let smaller: Vec<Size> = halves.take_while(|size| size.lines >= FEWEST_LINES).collect();
    let smallest = smaller.last()?;
    if passes(&whole) || !passes(smallest) {
        return None;
    }
    smaller.into_iter().find(passes)
}

/// The middle half of each part is its own. The quarters on both sides let a secret of several lines be seen whole.
fn redact_in_parts(
    lines: &[String],
    size: Size,
    redact: &(impl Fn(&str) -> Option<String> + ?Sized),
) -> Vec<Option<String>> {
    let margin = size.half().half();
    let mut left = Vec::with_capacity(lines.len());
    while left.len() < lines.len() {
        let start = left.len();
        let end = start + size.half().count_within(lines[start..].iter()).max(1);
        let before = margin.count_within(lines[..start].iter().rev());
        let after = margin.count_within(lines[end..].iter());
        let part = redact_at_once(&lines[start - before..end + after], redact);
        left.extend(part.into_iter().skip(before).take(end - start));
    }
    left
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex::Regex;

    use super::*;

    fn steps(count: usize) -> Vec<String> {
        (0..count).map(|step| format!("step {step} {}", "ok ".repeat(step % 17))).collect()
    }

    /// Hooks that keep a text's start, its end, or both, with the limit in bytes or in lines.
    fn shortened(text: &str, manner: usize, limit: usize) -> String {
        let lines: Vec<&str> = text.lines().collect();
        let count = limit / 30;
        match manner {
            0 if text.len() > limit => format!("{}\n[shortened]", &text[..limit]),
            1 if text.len() > limit => format!("{}[shortened]{}", &text[..limit / 2], &text[text.len() - limit / 2..]),
            2 if lines.len() > count => format!("[shortened]\n{}", lines[lines.len() - count..].join("\n")),
            _ => text.to_owned(),
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]
        #[test]
        fn a_hook_that_shortens_hides_no_line_and_frees_no_secret(manner in 0..3usize, limit in 1000..5000usize, at in 0..600usize) {
            let secrets = Regex::new(r"(?s)-----BEGIN KEY.*?-----END KEY-----|password:\n\w+").unwrap();
            let redact = |text: &str| Some(shortened(&secrets.replace_all(text, "[masked]"), manner, limit));
            let mut lines = steps(600);
            let key = format!("password:\nSECRET\n-----BEGIN KEY\n{}-----END KEY-----", "MIISECRETabc+/\n".repeat(60));
            lines.splice(at..at, key.lines().map(String::from));
            let left: Vec<String> = redact_lines(&lines, &redact).into_iter().flatten().collect();
            prop_assert!(!left.concat().contains("SECRET"));
            let left_steps: Vec<String> = left.into_iter().filter(|line| line.starts_with("step")).collect();
            prop_assert_eq!(left_steps, steps(600));
        }
    }

    #[test]
    fn lines_that_are_dropped_for_what_they_say_or_for_their_command_stay_hidden() {
        let lines = steps(500);
        let by_command = |_: &str| Some("[withheld]".to_owned());
        let by_content = |text: &str| Some(if text.contains("step 7 ") { "[withheld]" } else { text }.to_owned());
        for left in [redact_lines(&lines, &by_command), redact_lines(&lines, &by_content)] {
            assert_eq!(left.into_iter().flatten().collect::<Vec<_>>(), ["[withheld]"]);
        }
    }

    #[test]
    fn json_is_never_parted() {
        let lines: Vec<String> = format!("[\n{}1]", "\"SECRET\",\n".repeat(500)).lines().map(String::from).collect();
        let redact = |text: &str| {
            let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
            Some(shortened(&if is_json { text.replace("SECRET", "[masked]") } else { text.into() }, 0, 1000))
        };
        assert!(!redact_lines(&lines, &redact).into_iter().flatten().any(|line| line.contains("SECRET")));
    }
}
