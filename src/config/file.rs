//! Reading a file that people write: a BOM, CRLF and, in JSON, comments and a last comma change nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jsonc_parser::ast::{ObjectProp, Value};
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use crate::output::one_line;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// `None` if there is no such file. Opening a FIFO would never return, and a project's files are not trusted.
pub fn read_project_text(path: &Path) -> Result<Option<String>> {
    ensure!(path.metadata().map_or(true, |found| found.is_file()), "it is not an ordinary file");
    read_text(path)
}

pub fn read_text(path: &Path) -> Result<Option<String>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error).context("the file cannot be read"),
        Ok(_) => decode(&bytes).map(Some),
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<String> {
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "the file is larger than 1 MB");
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed, "the file is not UTF-8 text");
    Ok(text.into_owned())
}

pub fn json_options() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_non_finite_numbers: false,
        ..ParseOptions::default()
    }
}

/// Those of the object that the text holds, in their order, repeats included.
pub fn json_fields(text: &str) -> Result<Vec<ObjectProp<'_>>> {
    let parsed = parse_to_ast(text, &CollectOptions::default(), &json_options())
        .map_err(|error| anyhow!("the file is not valid JSON: {}", one_line(&error.to_string(), 160)))?;
    match parsed.value {
        None => Ok(Vec::new()),
        Some(Value::Object(object)) => Ok(object.properties),
        Some(_) => bail!("the file must hold an object"),
    }
}

/// For a name that is not among `known`, the start of a question, or nothing.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |known: &'a str| (strsim::levenshtein(&known.to_lowercase(), &name.to_lowercase()), known);
    let nearest = known.into_iter().map(distance).min().filter(|&(distance, _)| distance <= 3.min(name.len() / 2));
    nearest.map(|(_, nearest)| format!(" (did you mean {nearest}?)")).unwrap_or_default()
}
