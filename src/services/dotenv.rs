//! Reads a `.env` file as the app itself would. It runs nothing, and no message of its own quotes a value.
//!
//! A value is what python-dotenv and Node's `--env-file` both make of it. Where they differ it stays as it was written,
//! with two exceptions that Node lacks: `${NAME}` expands, and a backslash may escape the value's own quote.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::Regex;

use super::template::Template;

/// All names and values together, after expansion. Linux takes no more than this for one variable.
const MAX_BYTES: usize = 128 << 10;
/// A service's shell looks up each. One that a value takes over from another counts again.
const MAX_REFERENCES: usize = 500;
const BLANKS: [char; 2] = [' ', '\t'];

/// The escapes of python-dotenv within double quotes. Node has only `\n`.
const ESCAPES: [(char, char); 10] = [
    ('n', '\n'),
    ('\\', '\\'),
    ('"', '"'),
    ('\'', '\''),
    ('a', '\x07'),
    ('b', '\x08'),
    ('f', '\x0c'),
    ('r', '\r'),
    ('t', '\t'),
    ('v', '\x0b'),
];

#[derive(Debug, Default, PartialEq)]
pub struct DotEnv {
    /// The last value of each name.
    pub variables: BTreeMap<String, String>,
    /// The numbers of the lines that are no assignment, which both libraries pass over too.
    pub skipped_lines: Vec<usize>,
    /// The numbers of the lines whose values stay as written because the libraries differ on them.
    pub unclear_lines: Vec<usize>,
    /// The names whose values it has taken from the environment.
    pub inherited: BTreeSet<String>,
    /// Those of `variables` that refer to the environment.
    pub templates: BTreeMap<String, Template>,
}

/// `inherited` gives the variables of the environment, which `${NAME}` means unless the file has set that name.
pub fn parse(text: &str, inherited: impl Fn(&str) -> Option<String>) -> Result<DotEnv> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut file = DotEnv::default();
    let mut templates: BTreeMap<String, Template> = BTreeMap::new();
    let mut room = MAX_BYTES;
    let mut references = 0;
    let mut number = 1;
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let line = first_line(rest);
        let mut length = line.len();
        if let Some((name, value_at)) = name_in(line) {
            let value = Value::at_start_of(&rest[value_at..]);
            length = value_at + value.length;
            let mut template = Template::default();
            if value.expands {
                template.add_expanded(&value.text, &|name| templates.get(name), room);
            } else {
                template = Template::of_text(&value.text);
            }
            let inherit = |name: &str| {
                let value = inherited(name)?;
                file.inherited.insert(name.to_owned());
                Some(value)
            };
            let text = template.value(inherit, room);
            ensure!(!name.contains('\0') && !text.contains('\0'), "line {number} holds a zero byte");
            let bytes = name.len() + text.len().max(template.bytes) + "=\0".len();
            ensure!(bytes <= room, "line {number}: the variables take more than {} KB", MAX_BYTES >> 10);
            room -= bytes;
            references += template.references();
            ensure!(
                references <= MAX_REFERENCES,
                "line {number}: the values refer to the environment more than {MAX_REFERENCES} times"
            );
            let is_set = |name: &str| templates.contains_key(name) || inherited(name).is_some();
            let keeps_reference = value.expands && (text.contains("${") || has_bare_reference(&value.text, is_set));
            if value.is_unclear || keeps_reference {
                file.unclear_lines.push(number);
            }
            file.variables.insert(name.to_owned(), text);
            templates.insert(name.to_owned(), template);
        } else if !is_blank_or_comment(line) {
            file.skipped_lines.push(number);
        }
        number += rest[..length].matches('\n').count() + 1;
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    templates.retain(|_, template| template.references() > 0);
    Ok(DotEnv { templates, ..file })
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or_default()
}

fn is_blank_or_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.is_empty() || line.starts_with('#')
}

/// The name that the line assigns to, and where its value begins.
fn name_in(line: &str) -> Option<(&str, usize)> {
    let (before, _) = line.split_once('=')?;
    let words: Vec<&str> = before.split_whitespace().take(3).collect();
    match words[..] {
        [name] | ["export", name] if !name.contains('#') => Some((name, before.len() + 1)),
        _ => None,
    }
}

struct Value {
    text: String,
    /// How many bytes of the file it takes, to the end of its last line.
    length: usize,
    expands: bool,
    is_unclear: bool,
}

impl Value {
    /// `source` is all of the file that follows the `=`.
    fn at_start_of(source: &str) -> Self {
        Self::quoted(source).unwrap_or_else(|| Self::bare(first_line(source)))
    }

    /// A comment begins only after a blank, so `#fff` and `pa#ss` are values.
    fn bare(line: &str) -> Self {
        let comment_at = line.match_indices('#').map(|(at, _)| at).find(|&at| line[..at].ends_with(BLANKS));
        let text = line[..comment_at.unwrap_or(line.len())].trim_matches(BLANKS);
        // Node ends a value at any `#`, and takes backticks for quotes. Python refuses quotes around only a part of it.
        let is_unclear = text.contains('#') || text.starts_with(['`', '"', '\'']);
        Self { text: text.to_owned(), length: line.len(), expands: true, is_unclear }
    }

    /// `None` unless quotes stand around the whole value.
    fn quoted(source: &str) -> Option<Self> {
        let opened = source.trim_start_matches(BLANKS);
        let quote = opened.chars().next().filter(|first| ['"', '\''].contains(first))?;
        let inside = &opened[1..];
        // The second reading is for a path that ends in a backslash.
        let readings = [first_unescaped(inside, quote), inside.find(quote)];
        let end = readings.into_iter().flatten().find(|&at| is_blank_or_comment(first_line(&inside[at + 1..])))?;
        let unescaped = unescape(&inside[..end], quote);
        Some(Self {
            is_unclear: unescaped.is_none(),
            text: unescaped.unwrap_or_else(|| inside[..end].to_owned()),
            length: source.len() - inside.len() + end + first_line(&inside[end..]).len(),
            expands: quote == '"',
        })
    }
}

fn first_unescaped(text: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if character == quote && !is_escaped {
            return Some(at);
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    None
}

/// `None` if the libraries differ.
fn unescape(written: &str, quote: char) -> Option<String> {
    let escapes: &[(char, char)] = if quote == '"' { &ESCAPES } else { &[('\\', '\\'), ('\'', '\'')] };
    let mut by_python = String::new();
    let mut characters = written.chars().peekable();
    while let Some(character) = characters.next() {
        let escape = escapes.iter().find(|(letter, _)| character == '\\' && characters.peek() == Some(letter));
        if escape.is_some() {
            characters.next();
        }
        by_python.push(escape.map_or(character, |&(_, meaning)| meaning));
    }
    let by_node = if quote == '"' { written.replace("\\n", "\n") } else { written.to_owned() };
    // Node cuts a value at an escaped quote, so a file that has one is not written for Node.
    (by_python == by_node || written.contains(quote)).then_some(by_python)
}

/// Some libraries and every shell would expand such a name without braces, as in `PATH=./bin:$PATH`.
fn has_bare_reference(text: &str, is_set: impl Fn(&str) -> bool) -> bool {
    static BARE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([A-Za-z_]\w*)").expect("the pattern is tested"));
    BARE.captures_iter(text).any(|found| is_set(&found[1]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<DotEnv> {
        parse(text, |name| (name == "USER").then(|| "login".to_owned()))
    }

    fn value_of_a(text: &str) -> String {
        let file = read(text).unwrap();
        assert_eq!(file.skipped_lines, [0; 0], "{text}");
        file.variables["A"].clone()
    }

    #[test]
    fn a_bare_value_stays_as_it_is_written() {
        let values = [
            r#"["http://a","http://b"]"#,
            r#"{"host":"db"}"#,
            r#"{"a": 1}"#,
            "it's",
            r"^\d+$",
            r"C:\tools\new",
            "hello touch ran",
            "pa$$w0rd",
            "$USER $(id) `id`",
            "#fff",
            "pa#ss",
            "a=b",
            r#""a" and "b""#,
            r#""unclosed"#,
            "",
        ];
        for value in values {
            assert_eq!(value_of_a(&format!("A={value}\nB=\"x\"\n")), value);
            assert_eq!(value_of_a(&format!("  export A = {value}")), if value == "#fff" { "" } else { value });
        }
        assert_eq!(value_of_a("A=two words  # why"), "two words");
        assert_eq!(read("my-key=1\na.b=2").unwrap().variables.keys().collect::<Vec<_>>(), ["a.b", "my-key"]);
    }

    #[test]
    fn an_escape_counts_where_both_libraries_read_it_alike() {
        let rows = [
            (r#""a\nb""#, "a\nb"),
            (r#""a\tb""#, r"a\tb"),
            (r#""C:\tools\new""#, r"C:\tools\new"),
            (r#""C:\dir\""#, r"C:\dir\"),
            (r#""^\d+\$""#, r"^\d+\$"),
            (r#""{\"key\":\"a\\nb\"}""#, r#"{"key":"a\nb"}"#),
            (r"'a\nb'", r"a\nb"),
            (r"'it\'s'", "it's"),
            (r#"" a # b " # why"#, " a # b "),
            ("\"one\r\ntwo=2\"", "one\ntwo=2"),
        ];
        for (written, value) in rows {
            assert_eq!(value_of_a(&format!("A={written}\nB=\"\"")), value, "{written}");
        }
    }

    #[test]
    fn a_reference_means_the_files_own_value_first() {
        let rows = [
            ("USER=app\nA=postgres://${USER}@db", "postgres://app@db"),
            ("A=\"${USER}\"\nUSER=app", "login"),
            ("A=${B:-b}", "b"),
            ("B=set\nA=${B:-b}", "set"),
            ("A=${B:-${USER}}!", "login!"),
            ("A=a\nA=${A}${A}", "aa"),
            ("A=${UNSET}", "${UNSET}"),
            ("A='${USER}'", "${USER}"),
            (r"A=\${USER}", r"\${USER}"),
        ];
        for (text, value) in rows {
            assert_eq!(value_of_a(text), value, "{text}");
        }
    }

    #[test]
    fn a_line_that_assigns_nothing_is_passed_over_and_counted() {
        let file = read("A=\"1\n2\"\n\n# B=2\nsecret words\nC: 3\nD=4").unwrap();
        assert_eq!(file.skipped_lines, [5, 6]);
        assert_eq!(file.variables.keys().collect::<Vec<_>>(), ["A", "D"]);
    }

    #[test]
    fn a_value_on_which_the_libraries_differ_is_counted() {
        let unclear = ["8080#web", "`a`", r#""\\d""#, "${UNSET}", "a:$USER"];
        let clear = ["8080 # web", "'a#b'", r#""\d\n""#, "${USER}", "${UNSET:-a}", "pa$word"];
        let is_counted = |value: &str| read(&format!("A={value}")).unwrap().unclear_lines == [1];
        assert_eq!((unclear.map(is_counted), clear.map(is_counted)), ([true; 5], [false; 6]));
    }

    #[test]
    fn variables_past_the_limit_are_refused() {
        let doubling = format!("A=x\n{}", "A=${A}${A}\n".repeat(40));
        let wide = format!("A={}\nB={}", "x".repeat(60_000), "${A}".repeat(200_000));
        let empty_now = format!("A=${{B:-}}\n{}", "A=${A}${A}\n".repeat(40));
        let error = read(&empty_now).unwrap_err().to_string();
        assert_eq!(error, "line 9: the values refer to the environment more than 500 times");
        for (text, line) in [(doubling, 17), (wide, 2)] {
            let error = read(&text).unwrap_err().to_string();
            assert_eq!(error, format!("line {line}: the variables take more than 128 KB"));
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]
        #[test]
        fn any_value_can_be_written_in_quotes(values in prop::collection::vec(r#"[a"'\\\n#= n$é]{0,9}"#, 1..4)) {
            // With a quote in it, a value is read with all of python-dotenv's escapes.
            let values: Vec<String> = values.iter().map(|value| format!("{value}\"")).collect();
            let escaped = |value: &String| value.replace('\\', r"\\").replace('"', "\\\"");
            let text: String = values.iter().zip(0..).map(|(it, at)| format!("V{at}=\"{}\"\n", escaped(it))).collect();
            prop_assert_eq!(read(&text).unwrap().variables.into_values().collect::<Vec<_>>(), values);
        }

        #[test]
        fn line_ends_and_blank_lines_make_no_difference(text in r#"(A=|B=|export |[a"'\\\n#= é]|\$\{A|:-|\}){0,24}"#) {
            let plain = read(&text).unwrap().variables;
            prop_assert_eq!(&read(&text.replace('\n', "\r\n")).unwrap().variables, &plain);
            prop_assert_eq!(&read(&format!("\n# A=1\n{text}\n\n")).unwrap().variables, &plain);
        }
    }
}
