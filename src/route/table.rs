//! Reads and applies the table in `known.txt`, which describes its own syntax.

use std::collections::HashMap;
use std::sync::LazyLock;

use wildmatch::WildMatch;

use super::Kind;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table::parse(include_str!("known.txt")));

pub enum Outcome {
    Is(Kind),
    /// It is slow, and is run for what it prints.
    Reports,
    /// It stands for another simple command.
    Runs {
        inner: Vec<String>,
        bounded: bool,
    },
    /// It stands for a whole line.
    Script(String),
    /// It runs a script of `package.json`. The words are the script's name and arguments.
    Package(Vec<String>),
    /// It is endless more often than not.
    Likely,
    Endless {
        only_builds: bool,
        needs_input: bool,
        only_follows: bool,
    },
}

#[derive(Clone, Copy)]
struct Rule {
    action: &'static str,
    terms: &'static str,
}

impl Rule {
    /// Its flags end at the next operand, and those after it are another command's.
    fn is_wrapper(&self) -> bool {
        matches!(self.action, "runs" | "bounds" | "shell") || self.terms.ends_with(" ...")
    }
}

#[derive(Default)]
pub struct Table {
    rules: HashMap<&'static str, Vec<Rule>>,
}

fn matches(alternatives: &str, word: &str) -> bool {
    alternatives.split('|').any(|pattern| match pattern.contains('*') {
        true => WildMatch::new(pattern).matches(word),
        false => pattern == word,
    })
}

/// `--name=value` counts as `--name` unless the value is `false`, and `-abc` as each of its letters.
fn is_flag(alternatives: &str, word: &str) -> bool {
    let name = word.split_once('=').filter(|(_, value)| *value != "false").map_or(word, |(name, _)| name);
    let letters = word
        .strip_prefix('-')
        .filter(|letters| letters.len() <= 3 && letters.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let mut singles = letters.unwrap_or_default().chars().map(|letter| format!("-{letter}"));
    matches(alternatives, name) || matches(alternatives, word) || singles.any(|single| matches(alternatives, &single))
}

/// `./node_modules/.bin/vite@5` is `vite`, and `python3.12` is `python`.
pub fn program_names(word: &str) -> [&str; 2] {
    let name = word.rsplit('/').next().unwrap_or(word);
    let name = name.rsplit_once('@').filter(|(name, _)| !name.is_empty()).map_or(name, |(name, _)| name);
    [name, name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.')]
}

impl Table {
    fn parse(text: &'static str) -> Self {
        let mut table = Self::default();
        for row in text.lines().filter(|row| !row.starts_with('#')) {
            let Some((action, rest)) = row.split_once(' ') else { continue };
            let (programs, terms) = rest.trim().split_once(' ').unwrap_or((rest.trim(), ""));
            for program in programs.split('|') {
                table.rules.entry(program).or_default().push(Rule { action, terms });
            }
        }
        table
    }

    pub fn look_up(&self, words: &[String]) -> Outcome {
        let Some((program, arguments)) = words.split_first() else { return Outcome::Is(Kind::Other) };
        let rules = [program.as_str()].iter().chain(&program_names(program)).find_map(|name| self.rules.get(name));
        let rules = rules.or_else(|| self.rules.get(format!("*.{}", program.rsplit_once('.')?.1).as_str()));
        let Some(rules) = rules else { return Outcome::Is(Kind::Other) };
        let operands = operands(arguments, rules);
        let command = Command { program, arguments, operands };
        let mut applying = rules.iter().filter(|rule| !matches!(rule.action, "values" | "switches"));
        match applying.find_map(|rule| Some((rule, command.apply(rule)?))) {
            // Among a wrapper's arguments, such a flag may be the wrapped command's.
            Some((_, Outcome::Is(Kind::Slow)))
                if !self.only_asks(arguments) && self.has_flag_of("@report", arguments) =>
            {
                Outcome::Reports
            }
            Some((rule, outcome)) if rule.is_wrapper() || !self.only_asks(arguments) => outcome,
            _ => Outcome::Is(Kind::Other),
        }
    }

    fn only_asks(&self, arguments: &[String]) -> bool {
        // Elsewhere than at the end, `-h` names a host.
        arguments.last().is_some_and(|last| last == "-h") || self.has_flag_of("@any", arguments)
    }

    fn has_flag_of(&self, row: &str, arguments: &[String]) -> bool {
        self.rules.get(row).into_iter().flatten().any(|rule| arguments.iter().any(|word| matches(rule.terms, word)))
    }
}

/// The indexes of the arguments that are neither flags, nor their values, nor assignments.
fn operands(arguments: &[String], rules: &[Rule]) -> Vec<usize> {
    let takes_value = |word: &str| {
        rules.iter().any(|rule| match (rule.action, word.strip_prefix('-')) {
            ("values", _) => matches(rule.terms, word),
            ("switches", Some(long)) if long.starts_with('-') => !long.contains('=') && !matches(rule.terms, word),
            // In `-itp80:80`, the first letter that is no switch has the rest for its value.
            ("switches", Some(letters)) => {
                letters.trim_start_matches(|c| matches(rule.terms, &format!("-{c}"))).len() == 1
            }
            _ => false,
        })
    };
    let is_assignment = |word: &str| {
        word.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    let mut is_value = false;
    let is_operand = |&index: &usize| {
        let word = &arguments[index];
        if std::mem::take(&mut is_value) {
            return false;
        }
        is_value = takes_value(word);
        !word.starts_with(['-', '+']) && !is_assignment(word)
    };
    (0..arguments.len()).filter(is_operand).collect()
}

struct Command<'a> {
    program: &'a str,
    arguments: &'a [String],
    operands: Vec<usize>,
}

impl Command<'_> {
    fn apply(&self, rule: &Rule) -> Option<Outcome> {
        let mut terms = rule.terms.split_whitespace().filter(|term| !term.starts_with(['+', '!']) && *term != "...");
        let mut operands = self.operands.iter().copied();
        terms.try_for_each(|term| {
            let next = operands.clone().next();
            let mut words = operands.by_ref().map(|index| self.arguments[index].as_str());
            let holds = match term.split_at(1) {
                ("=", wanted) => next.is_some_and(|index| matches(wanted, &self.arguments[index])),
                ("$", "") => words.next().is_none(),
                ("~", wanted) => words.any(|word| matches(wanted, word)),
                ("&", wanted) => words.all(|word| matches(wanted, word)),
                ("^", wanted) => matches(wanted, program_names(self.program)[0]),
                _ => words.next().is_some_and(|word| matches(term, word)),
            };
            holds.then_some(())
        })?;

        let rest_at = operands.next().unwrap_or(self.arguments.len());
        let (own, rest) = self.arguments.split_at(rest_at);
        let flags = if rule.is_wrapper() { own } else { self.arguments };
        let flags_hold = rule.terms.split_whitespace().all(|term| match term.split_at(1) {
            ("+", wanted) => flags.iter().any(|word| is_flag(wanted, word)),
            ("!", unwanted) => !flags.iter().any(|word| is_flag(unwanted, word)),
            _ => true,
        });
        flags_hold.then(|| match rule.action {
            "endless" | "follower" | "watcher" | "tethered" | "tethered-watcher" => Outcome::Endless {
                only_builds: rule.action.ends_with("watcher"),
                needs_input: rule.action.starts_with("tethered"),
                only_follows: rule.action == "follower",
            },
            "likely" => Outcome::Likely,
            "package" => Outcome::Package(rest.to_vec()),
            "slow" => Outcome::Is(Kind::Slow),
            "reports" => Outcome::Reports,
            "quick" => Outcome::Is(Kind::Other),
            "runs" | "bounds" => Outcome::Runs { inner: rest.to_vec(), bounded: rule.action == "bounds" },
            "shell" => Outcome::Script(rest.first().cloned().unwrap_or_default()),
            other => {
                let inner = [other.to_owned()].into_iter().chain(rest.iter().cloned()).collect();
                Outcome::Runs { inner, bounded: false }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_has_a_known_action() {
        for rule in TABLE.rules.values().flatten() {
            let actions = "endless|follower|watcher|tethered|tethered-watcher|likely|package|slow|reports|quick|runs|bounds|shell|values|switches";
            let built_in = matches(actions, rule.action);
            assert!(
                built_in || (rule.action.starts_with('@') && TABLE.rules.contains_key(rule.action)),
                "{}",
                rule.action
            );
        }
    }
}
