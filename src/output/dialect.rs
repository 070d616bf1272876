//! People and models write regular expressions as JavaScript takes them, and Rust's engines are stricter.

/// Compiles `source` as it stands, or else as JavaScript reads it. An error is about the pattern as it was written.
pub fn compile_either<T, E>(source: &str, compile: impl Fn(&str) -> Result<T, E>) -> Result<T, E> {
    compile(source).or_else(|error| compile(&from_javascript(source)).map_err(|_| error))
}

/// Escapes what is a plain character there and syntax here.
fn from_javascript(source: &str) -> String {
    let is_class_escape = |text: &str| ["\\d", "\\D", "\\s", "\\S", "\\w", "\\W"].iter().any(|it| text.starts_with(it));
    let is_count = |text: &str| {
        let inner = text.split_once('}').map_or("", |(inner, _)| inner);
        inner.starts_with(|first: char| first.is_ascii_digit())
            && inner.bytes().all(|byte| byte.is_ascii_digit() || byte == b',')
    };
    let (mut out, mut rest, mut previous, mut in_class) = (String::new(), source, "", false);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' if rest.starts_with("\\p{") || rest.starts_with("\\P{") => rest.find('}').map_or(2, |end| end + 1),
            '\\' => rest.ceil_char_boundary(2),
            '[' if !in_class && rest.starts_with("[^]") => 3,
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        match token {
            "[^]" => out.push('.'),
            "\\0" => out.push_str("\\x00"),
            "\\b" if in_class => out.push_str("\\x08"),
            "-" if in_class && (is_class_escape(previous) || is_class_escape(after)) => out.push_str("\\-"),
            "[" | "&" | "~" if in_class => out.extend(["\\", token]),
            "{" if !is_count(after) => out.push_str("\\{"),
            _ => out.push_str(token),
        }
        in_class = (in_class || token == "[") && token != "]";
        (previous, rest) = (token, after);
    }
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn javascripts_habits_mean_what_they_do_there() {
        for (source, hit, miss) in [
            (r"^[\w-.]+$", "a-b.c", "a/b"),
            (r"^[.-\d]+$", "1-2.", "a"),
            (r"^[[a]+$", "[a", "b"),
            (r"^\p{Lu}{x}{2}", "A{x}}", "a{x}}"),
            (r"a[^]b{", "a-b{", "ab{"),
        ] {
            let pattern = compile_either(source, regex::Regex::new).unwrap();
            assert!(pattern.is_match(hit) && !pattern.is_match(miss), "{source}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(500))]
        #[test]
        fn a_rewrite_only_adds_escapes(source in r"([\\\[\]{}é,pw1-]|\\p\{){0,12}") {
            prop_assert_eq!(from_javascript(&source).replace('\\', ""), source.replace('\\', ""));
        }
    }
}
