//! The scripts of a `package.json`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

const MAX_FILE_BYTES: u64 = 1 << 20;
const DIRECTORY_FLAGS: [&str; 4] = ["--prefix", "-C", "--dir", "--cwd"];
/// With one of these, the script is another package's.
const WORKSPACE_FLAGS: [&str; 8] = ["-w", "--workspace", "--workspaces", "-ws", "--filter", "-F", "-r", "--recursive"];

/// The line that a package manager runs for a script, and where. `command` is all of its words, and `arguments` are
/// those after the script's name.
pub fn script_line(
    directory: &Path,
    command: &[String],
    name: &str,
    arguments: &[String],
) -> Option<(String, PathBuf)> {
    let mut directory = directory.to_owned();
    let mut own = command.iter().take_while(|word| *word != "--");
    while let Some(word) = own.next() {
        let (flag, value) = word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
        if WORKSPACE_FLAGS.contains(&flag) {
            return None;
        } else if DIRECTORY_FLAGS.contains(&flag) {
            directory.push(value.or_else(|| own.next().map(String::as_str))?);
        }
    }
    let directory = directory.canonicalize().ok()?;
    let (root, file) =
        directory.ancestors().find_map(|root| Some((root, fs::metadata(root.join("package.json")).ok()?)))?;
    let bytes = (file.is_file() && file.len() <= MAX_FILE_BYTES).then(|| fs::read(root.join("package.json")))?.ok()?;
    let package: Value = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).ok()?;
    let passed_on = shlex::try_join(arguments.iter().map(String::as_str).filter(|&word| word != "--")).ok()?;
    Some((format!("{} {passed_on}", package["scripts"][name].as_str()?), root.to_owned()))
}
