//! A line of JSON, read by its message.

use serde_json::Value;

use super::signs::{CAUSE, LIBRARY};

const MESSAGES: [&str; 8] = ["rendered", "message", "msg", "Output", "output", "stdout", "text", "event"];
const LEVELS: [&str; 4] = ["level", "severity", "levelname", "lvl"];
const ERRORS: [&str; 5] = ["err", "error", "exception", "exc_info", "stack"];
const FILES: [&str; 6] = ["file", "filename", "file_name", "filePath", "path", "caller"];
const LINES: [&str; 5] = ["line", "lineno", "line_start", "row", "lineNumber"];
/// Where a place may stand apart from its message.
const PLACES: [&str; 4] = ["location", "source", "start", "spans"];
const MAX_LINES: usize = 8;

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
    let level = field(holder, &LEVELS).or_else(|| field(&object, &LEVELS)).and_then(|level| match level.as_u64() {
        Some(number @ 10..=60) => {
            Some(["info", "warn", "error", "fatal"][(number / 10).max(3) as usize - 3].to_owned())
        }
        // Other loggers count in other ways.
        Some(number) => Some(format!("level {number}")),
        None => level.as_str().map(str::to_lowercase),
    });
    // A logger's level goes in brackets, and that of a tool's finding before a colon.
    let place = place_in(holder).filter(|place| !message.contains(place.as_str()));
    let is_finding = place.is_some() && field(&object, &["time", "ts", "timestamp", "asctime"]).is_none();
    let level = level.filter(|level| !message.starts_with(level.as_str()));
    let level = level.map(|level| if is_finding { format!("{level}: ") } else { format!("[{level}] ") });
    let textless = || field(&object, &ERRORS).filter(|error| error.is_object()).map(Value::to_string);
    let error = error.map(|(_, error)| error.to_owned()).or_else(textless).filter(|error| error != message);
    let lines = [message].into_iter().chain(place.as_deref()).chain(error.as_deref()).flat_map(str::lines);
    let lines =
        lines.map(|line| super::clean(line.trim().as_bytes())).filter(|line| !["", "|"].contains(&line.as_str()));
    let is_library_frame = |line: &str| {
        (line.starts_with("at ") || line.starts_with("File ")) && LIBRARY.is_in(line) && !CAUSE.is_in(line)
    };
    let mut lines: Vec<String> =
        lines.enumerate().filter(|(at, line)| *at == 0 || !is_library_frame(line)).map(|(_, line)| line).collect();
    // A traceback's cause is at its end.
    if lines.len() > MAX_LINES {
        lines.splice(MAX_LINES - 3..lines.len() - 2, ["…".to_owned()]);
    }
    Some(level.unwrap_or_default() + &lines.join(" ⏎ "))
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
            (
                r#"{"level":3,"message":"Expected:\n[]\nReceived:\n{}"}"#,
                Some("[level 3] Expected: ⏎ [] ⏎ Received: ⏎ {}"),
            ),
            (r#"{"msg":"failed","error":{"port":5432}}"#, Some(r#"failed ⏎ {"port":5432}"#)),
            (r#"{"msg":"1\n2\n3\n4\n5\n6\n7\n8\n9"}"#, Some("1 ⏎ 2 ⏎ 3 ⏎ 4 ⏎ 5 ⏎ … ⏎ 8 ⏎ 9")),
            (r#"{"reason":"build-finished","success":false}"#, None),
            (r#"{"message": "cut off"#, None),
        ] {
            assert_eq!(super::message_of(line).as_deref(), expected);
        }
    }
}
