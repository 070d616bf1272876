//! Secrets that stand below their label. A redactor misses those where each line stands behind its number.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::keys::without_key_bodies;

/// Hides what a redactor could know only by an earlier line, where it gets each line behind a number.
pub fn hide_what_spans_lines(text: &str) -> String {
    static BELOW_LABEL: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:unexpected )?token|(?:password|passwd|secret|token[_-]|api[_ -]?key)[\w-]*";
        let label = format!(r#"(?:(?:{name})["']?[ \t]*[:=]|\bbearer)"#);
        let end = r",?[ \t]*(?:[ \t](?:#|//).*)?\r?$";
        Regex::new(&format!(r#"(?im)({label}\s*\n[ \t]*["']?)([^\s"',]{{8,}})(["']|{end})"#))
            .expect("the pattern is tested")
    });
    // A key may follow another in YAML, and a place in a file may follow "Unexpected token:".
    static KEY_OR_PLACE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r":$|\.[a-z]+(:[0-9]+)+$").expect("the pattern is tested"));
    let is_secret = |found: &Captures| {
        let is_quoted = found[1].ends_with(['"', '\'']);
        let has_digit = found[2].contains(|character: char| character.is_ascii_digit());
        let rest_of_line = text[found.get_match().end()..].lines().next().unwrap_or_default();
        let is_key = KEY_OR_PLACE.is_match(&found[2]) || rest_of_line.starts_with(':');
        let is_error = found[1].to_lowercase().starts_with("unexpected");
        let is_alone = rest_of_line.trim_matches(['"', '\'', ',']).is_empty();
        // A plain word may follow a question for a password.
        let is_value = if is_quoted { has_digit || !is_error } else { has_digit && is_alone };
        is_value && !is_key
    };
    let mut left = String::new();
    let mut copied_to = 0;
    let mut searched_to = 0;
    while let Some(found) = BELOW_LABEL.captures_at(text, searched_to) {
        // A word that is no secret may be the next label.
        searched_to = found.get_match().start() + found[1].len();
        if is_secret(&found) {
            left += &text[copied_to..searched_to];
            left += "[REDACTED]";
            searched_to += found[2].len();
            copied_to = searched_to;
        }
    }
    without_key_bodies(&(left + &text[copied_to..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_below_its_label_is_hidden_and_a_public_key_is_not() {
        assert_eq!(hide_what_spans_lines("Token:\n  \"abc123def\",\n"), "Token:\n  \"[REDACTED]\",\n");
        for form in [
            "{'password':\n 'VALUE'}",
            "const DB_PASSWORD =\n  \"VALUE\";",
            "password:\n  VALUE # live",
            "Bearer\nVALUE",
            "secret:\n 'password':\n  'VALUE'",
            "secret:\n password:\n  VALUE",
            "'bad password:\nVALUE'",
        ] {
            assert_eq!(
                hide_what_spans_lines(&form.replace("VALUE", "madeup12345")),
                form.replace("VALUE", "[REDACTED]")
            );
        }
        assert_eq!(hide_what_spans_lines("password:\n 'nodigitshere',"), "password:\n '[REDACTED]',");
        for label in ["secretKey", "SecretAccessKey", "secret-key", "bot token"] {
            assert_eq!(hide_what_spans_lines(&format!("{label}:\n123456:madeup")), format!("{label}:\n[REDACTED]"));
        }
        let public = "-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----\n";
        let others = [
            "Password:\nAuthenticated\n",
            "secret:\n  database1:\n",
            "if secret:\n  base64.b64decode('abc')\n",
            "Unexpected token:\n  'function'\n",
            "secret:\n  'database': main\n",
            "token:\nline12345 of text\n",
            "Unexpected token:\n  src/parser.ts:12:3\n",
            "max_tokens:\n  10000000\n",
            "head = '-----BEGIN PRIVATE KEY-----'\nerror: the real cause\ntail = '-----END PRIVATE KEY-----'\n",
            public,
        ];
        for text in others {
            assert_eq!(hide_what_spans_lines(text), text);
        }
    }
}
