//! Adding services to a project's file, and leaving all else in it as it was written.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstInputValue as Json, CstRootNode};

use super::{Declaration, in_order, json};
use crate::config::{PROJECT_FILE, file};
use crate::job::Ready;
use crate::sys::files;

pub fn save(project: &Path, new: &[Declaration]) -> Result<()> {
    let path = project.join(PROJECT_FILE);
    let old = file::read_project_text(&path)?.unwrap_or_default();
    let root = CstRootNode::parse(&old, &file::json_options())?;
    let services = root.object_value_or_set().object_value_or_set("services");
    new.iter().for_each(|service| drop(services.append(&service.name, json_of(service))));
    let text = root.to_string();
    in_order(json::parse(&text)?)?;

    let bom = fs::read(&path).is_ok_and(|bytes| bytes.starts_with("\u{feff}".as_bytes())).then_some("\u{feff}");
    fs::create_dir_all(path.parent().context("it has no folder")?)?;
    // The file is the project's, so it keeps its mode and any link to it.
    let mode = fs::File::options().append(true).create(true).open(&path)?.metadata()?.permissions();
    Ok(files::replace(&path.canonicalize()?, |file| {
        file.set_permissions(mode).and_then(|()| write!(file, "{}{text}", bom.unwrap_or_default()))
    })?)
}

fn json_of(service: &Declaration) -> Json {
    let text = |text: &String| Json::String(text.clone());
    let after = match &service.after[..] {
        [] => None,
        [one] => Some(text(one)),
        several => Some(Json::Array(several.iter().map(text).collect())),
    };
    let ready = service.ready.as_ref().map(|ready| match ready {
        Ready::Port(port) => Json::Number(port.to_string()),
        Ready::Pattern(pattern) => text(pattern),
    });
    let fields = [
        ("command", Some(text(&service.command))),
        ("after", after),
        ("ready", ready),
        ("restart", service.restart.then_some(Json::Bool(true))),
        ("tty", service.tty.then_some(Json::Bool(true))),
        ("cwd", service.cwd.as_ref().map(text)),
    ];
    let fields: Vec<_> = fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    if fields.len() == 1 { text(&service.command) } else { Json::Object(fields) }
}
