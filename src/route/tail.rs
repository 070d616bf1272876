//! A `| tail` that ends a pipeline, and how to see what enters it without changing what the line does.

use std::ops::Range;
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub struct Tail {
    /// Where it stands in the line.
    pub at: Range<usize>,
    pub lines: usize,
}

impl Tail {
    /// Only a `tail` that prints the last lines of its input, straight to the line's output.
    pub(super) fn of(line: &str, at: Range<usize>, words: &[String]) -> Option<Self> {
        let count = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["tail"] => "10",
            ["tail", "-n" | "--lines", count] => count.strip_prefix('-').unwrap_or(count),
            ["tail", flag] => ["--lines=", "-n", "-"].iter().find_map(|prefix| flag.strip_prefix(prefix))?,
            _ => return None,
        };
        let rest = line[at.end..].trim_start_matches([' ', '\t']);
        let is_last_stage = rest.is_empty() || [";", "\n", "&&", "||", "#"].iter().any(|end| rest.starts_with(end));
        let is_plain = line[at.clone()].starts_with("tail") && !line[at.clone()].contains(['<', '>']);
        let lines = count.parse().ok().filter(|&lines| lines > 0 && !count.starts_with('+'))?;
        (is_last_stage && is_plain).then_some(Self { at, lines })
    }
}

/// `script` ends with `line`. Each `tail` becomes a group, which is still one stage with tail's exit code, in which
/// `tee` copies the input to a FIFO. If `tee` fails or is missing, `cat` passes on what is left.
///
/// `None` where the change could show: in a trace, a trap, a redirected shell or a `tail` of its own.
pub fn tapped_script<'a>(
    script: &str,
    line: &str,
    tails: impl DoubleEndedIterator<Item = (&'a Tail, &'a Path)>,
) -> Option<String> {
    let is_trace = |word: &str| word.starts_with('-') && word.contains(['x', 'v']) && !word.starts_with("--");
    let traces = |statement: &str| {
        let mut words = statement.split_whitespace();
        match words.next() {
            Some("set") => words.any(|word| is_trace(word) || ["xtrace", "verbose"].contains(&word)),
            first => matches!(first, Some("trap" | "exec" | "alias")),
        }
    };
    if script.replace(' ', "").contains("tail()") || script.split([';', '\n', '&', '|', '{']).any(traces) {
        return None;
    }
    let (prefix, mut tapped) = (script.strip_suffix(line)?, line.to_owned());
    for (tail, fifo) in tails.rev() {
        let fifo = shlex::try_quote(fifo.to_str()?).ok()?;
        let group =
            format!("{{ {{ command -p tee {fifo} 2>/dev/null || command -p cat; }} | {}; }}", &line[tail.at.clone()]);
        tapped.replace_range(tail.at.clone(), &group);
    }
    Some(format!("{prefix}{tapped}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::route::recognise;

    fn tapped(line: &str) -> Vec<usize> {
        let tails = recognise(line, Path::new("/nowhere"), &Config::default()).tails;
        let script = tapped_script(line, line, tails.iter().map(|tail| (tail, Path::new("fifo"))));
        tails.iter().map(|tail| tail.lines).filter(|_| script.is_some()).collect()
    }

    #[test]
    fn a_final_tail_behind_a_known_command_is_tapped() {
        for (line, expected) in [
            ("npm test 2>&1 | tail -60", &[60][..]),
            ("cd é && cargo test 2>&1 | grep -v ok | tail -n 5; echo ${PIPESTATUS[0]}", &[5]),
            ("make 2>&1 | tail -3 && pytest -x 2>&1 |& tail --lines=20", &[3, 20]),
            ("set -eo pipefail\n(cd web && npm test) |\n tail # end", &[10]),
            ("cat >a.py <<E\ndef f(): make | tail\nE\npytest -k 'f()' | tail -7", &[7]),
            ("git log | tail -3; make | tail -n4", &[4]),
        ] {
            assert_eq!(tapped(line), expected, "{line}");
        }
    }

    #[test]
    fn any_other_line_is_left_alone() {
        for line in [
            "make; cat log | tail -5",
            "make || tail -5",
            "make | tail -5 | wc -l",
            "make | tail -5 > out",
            "make | tail -n +5",
            "make | tail -f",
            "make | tail -5 log",
            "make | tail -$N",
            "make | tail -5 &",
            "make | tail -5 && echo done & wait",
            "x=$(make | tail -5)",
            "for i in 1 2; do make | tail -5; done",
            "{ make | tail -5; } > out",
            "(make | tail -5; ) | cat",
            "bash -c 'make | tail -5'",
            "set -ex; make | tail -5",
            "exec >log; make | tail -5",
            "tail() { cat; }; make | tail -5",
            "make | tail -5; fi",
        ] {
            assert_eq!(tapped(line), [0; 0], "{line}");
        }
    }
}
