//! A line of JSON, read by its message.

use serde_json::Value;

const MESSAGES: [&str; 8] = ["rendered", "message", "msg", "Output", "output", "stdout", "text", "event"];
const LEVELS: [&str; 4] = ["level", "severity", "levelname", "lvl"];
const ERRORS: [&str; 5] = ["err", "error", "exception", "exc_info", "stack"];
const FILES: [&str; 6] = ["file", "filename", "file_name", "filePath", "path", "caller"];
const LINES: [&str; 5] = ["line", "lineno", "line_start", "row", "lineNumber"];
/// Where a place may stand apart from its message.
const PLACES: [&str; 4] = ["location", "source", "start", "spans"];

fn field<'a>(value: &'a Value, names: &[&str]) -> Option<&'a Value> {
    names.iter().find_map(|name| value.get(name).filter(|found| !found.is_null()))
}

/// The object that holds the text under one of these names, and that text.
fn text_under<'a>(object: &'a Value, names: &[&str]) -> Option<(&'a Value, &'a str)> {
    let found = field(object, names)?;
    found.as_str().map(|text| (object, text)).or_else(|| text_under(found, &[&["stack"], &MESSAGES[..]].concat()))
}

fn place_in(object: &Value) -> Option<String> {
    let inner = field(object, &PLACES).map(|inner| inner.get(0).unwrap_or(inner));
    let find = |names: &[&str]| field(object, names).or_else(|| field(inner?, names));
    let file = find(&FILES)?.as_str()?;
    Some(find(&LINES).map_or(file.to_owned(), |line| format!("{file}:{line}")))
}

/// Its level, message, error and place on one line. `None` for any other line.
pub fn message_of(line: &str) -> Option<String> {
    let object: Value = line.starts_with("{\"").then(|| serde_json::from_str(line).ok())??;
    let error = text_under(&object, &ERRORS);
    let (holder, message) = text_under(&object, &MESSAGES).or(error)?;
    let level = field(holder, &LEVELS).or_else(|| field(&object, &LEVELS)).map(|level| match level.as_u64() {
        Some(number) => ["info", "warn", "error", "fatal"][(number / 10).clamp(3, 6) as usize - 3].to_owned(),
        None => level.as_str().unwrap_or_default().to_lowercase(),
    });
    // A logger's level goes in brackets, and that of a tool's finding before a colon.
    let place = place_in(holder).filter(|place| !message.contains(place.as_str()));
    let is_finding = place.is_some() && field(&object, &["time", "ts", "timestamp", "asctime"]).is_none();
    let level = level.filter(|level| !message.starts_with(level.as_str()));
    let level = level.map(|level| if is_finding { format!("{level}: ") } else { format!("[{level}] ") });
    let error = error.map(|(_, error)| error).filter(|&error| error != message);
    let lines = [message].into_iter().chain(place.as_deref()).chain(error).flat_map(str::lines);
    let lines =
        lines.map(|line| super::clean(line.trim().as_bytes())).filter(|line| line.contains(char::is_alphanumeric));
    Some(level.unwrap_or_default() + &lines.take(8).collect::<Vec<_>>().join(" ⏎ "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_gives_its_level_message_error_and_place() {
        for (line, expected) in [
            (
                r#"{"level":60,"time":1,"err":{"stack":"E: x\n  at a.js:1"},"msg":"died"}"#,
                Some("[fatal] died ⏎ E: x ⏎ at a.js:1"),
            ),
            (r#"{"file":"a.py","line":3,"message":"bad type","severity":"error"}"#, Some("error: bad type ⏎ a.py:3")),
            (r#"{"code":"F821","filename":"a.py","location":{"row":7},"message":"no name"}"#, Some("no name ⏎ a.py:7")),
            (r#"{"Action":"output","Output":"--- FAIL: \u001b[1mTestA\n"}"#, Some("--- FAIL: TestA")),
            (r#"{"reason":"build-finished","success":false}"#, None),
            (r#"{"message": "cut off"#, None),
        ] {
            assert_eq!(super::message_of(line).as_deref(), expected);
        }
    }
}
