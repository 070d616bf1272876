//! Recognising known commands in a line.

use std::time::{Duration, Instant};

use super::Kind;
use super::parse::{Surroundings, simple_commands};
use super::table::{Outcome, TABLE, program_names};
use crate::config::Config;

const ROUTED_BYTES: usize = 64 << 10;
const TIME_LIMIT: Duration = Duration::from_millis(250);
/// How many wrappers and nested shells are seen through.
const MAX_DEPTH: usize = 16;

#[derive(Debug, Default)]
pub struct Recognised {
    pub kind: Kind,
    /// The simple command that gave the kind.
    pub by: Option<String>,
    /// The line uses `nohup` or `disown`, so what it leaves running is meant to stay.
    pub disowns: bool,
}

pub fn recognise(command: &str, config: &Config) -> Recognised {
    let line = &command[..command.floor_char_boundary(ROUTED_BYTES)];
    let mut walk = Walk { config, deadline: Instant::now() + TIME_LIMIT, found: Recognised::default() };
    walk.line(line, Surroundings::default(), 0);
    walk.try_patterns(line);
    walk.found
}

struct Walk<'a> {
    config: &'a Config,
    deadline: Instant,
    found: Recognised,
}

impl Walk<'_> {
    fn line(&mut self, line: &str, outer: Surroundings, depth: usize) {
        for simple in simple_commands(line, outer, self.deadline) {
            self.command(simple.text, simple.words, simple.surroundings, depth);
        }
    }

    fn command(&mut self, text: &str, mut words: Vec<String>, mut surroundings: Surroundings, depth: usize) {
        if !surroundings.backgrounded {
            self.try_patterns(text);
        }
        for depth in depth..MAX_DEPTH {
            let program = words.first().map(|program| program_names(program)[0]);
            self.found.disowns |= matches!(program, Some("nohup" | "gnohup" | "disown"));
            if !surroundings.backgrounded {
                self.try_patterns(&words.join(" "));
            }
            match TABLE.look_up(&words) {
                Outcome::Runs { inner, bounded } => {
                    words = inner;
                    surroundings.bounded |= bounded;
                }
                Outcome::Script(script) => return self.line(&script, surroundings, depth + 1),
                Outcome::Is(_) if surroundings.backgrounded => return,
                Outcome::Is(Kind::Endless) if surroundings.bounded => return,
                Outcome::Is(kind) => return self.note(kind, text),
            }
        }
    }

    fn try_patterns(&mut self, text: &str) {
        let mut in_time = self.config.patterns.iter().take_while(|_| Instant::now() < self.deadline);
        if self.found.kind < Kind::Slow && in_time.any(|pattern| pattern.is_match(text).unwrap_or(false)) {
            self.note(Kind::Slow, text);
        }
    }

    fn note(&mut self, kind: Kind, text: &str) {
        if kind > self.found.kind {
            (self.found.kind, self.found.by) = (kind, Some(text.to_owned()));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn kind(command: &str) -> Kind {
        recognise(command, &Config::default()).kind
    }

    #[test]
    fn lines_as_agents_write_them() {
        let rows = include_str!("../../tests/fixtures/commands.tsv").lines().filter_map(|row| row.split_once('\t'));
        let rows: Vec<(&str, String)> =
            rows.map(|(expected, command)| (expected, command.replace('⏎', "\n"))).collect();
        let wrong: Vec<_> =
            rows.iter().filter(|(expected, command)| serde_json::json!(kind(command)) != *expected).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
        assert!(
            rows.len() >= 200 && rows.iter().filter(|(expected, _)| *expected == "other").count() * 3 >= rows.len()
        );
    }

    #[test]
    fn extra_patterns_see_the_line_and_each_command() {
        let mut config = Config::default();
        config.set("extraPatterns", &serde_json::json!(["^deploy(?! --dry)", "(?<=a )\\| b$"])).unwrap();
        let kinds = ["cd x && A=1 nice deploy", "a | b", "deploy --dry", "echo deploy"]
            .map(|line| recognise(line, &config).kind);
        assert_eq!(kinds, [Kind::Slow, Kind::Slow, Kind::Other, Kind::Other]);
    }

    #[test]
    fn nohup_and_disown_count_as_commands_only() {
        let disowns = |line: &&str| recognise(line, &Config::default()).disowns;
        let seen_through = ["/usr/bin/nohup x &", "env A=1 nohup x &", "x & builtin disown", "sh -c '\\nohup x &'"];
        assert!(["A=1 nohup x &", "x & disown"].iter().chain(&seen_through).all(disowns));
        assert!(!["echo nohup &", "cat nohup.out", "command -v nohup"].iter().any(disowns));
    }

    #[test]
    fn the_parsers_known_traps_end() {
        let heredoc = format!("cat <<E\n{}\nE", "$x ".repeat(40_000));
        for line in ["{\u{f0001}".into(), "$(".repeat(30_000), heredoc, "env ".repeat(20_000), "a|".repeat(30_000)] {
            assert_eq!(kind(&line), Kind::Other);
        }
    }

    proptest! {
        #![proptest_config(seeded(600))]
        #[test]
        fn any_string_is_routed_and_quoted_text_is_no_command(
            line in r#"(npm|run|dev|bash -c|cargo test|while|do|done|<<E|\$\(|[ \n"'`(){}|&;<>$\\=-]|\PC){0,40}"#,
        ) {
            let found = recognise(&line, &Config::default());
            prop_assert_eq!(found.by.is_some(), found.kind != Kind::Other);
            prop_assert_eq!(kind(&format!("echo '{}'", line.replace('\'', ""))), Kind::Other);
        }
    }
}
