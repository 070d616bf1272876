//! The `services` of a project's settings.

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::ast::{self, ObjectProp};
use jsonc_parser::common::Ranged;
use serde_json::Value;

use super::{Declaration, MAX_SERVICES};
use crate::config::file::{json_fields, suggestion};
use crate::job::Ready;
use crate::output::one_line;

const MAX_VARIABLES: usize = 1000;
const FIELDS: [&str; 7] = ["command", "after", "ready", "restart", "tty", "cwd", "env"];

pub fn parse(text: &str) -> Result<Vec<Declaration>> {
    let starts: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line_of = |field: &ObjectProp| starts.partition_point(|&at| at < field.start()) + 1;
    let mut all = Vec::new();
    for services in json_fields(text)?.into_iter().filter(|field| field.name.as_str().eq_ignore_ascii_case("services"))
    {
        let line = line_of(&services);
        ensure!(services.name.as_str() == "services", "line {line}: write \"services\" in lower case");
        let ast::Value::Object(services) = services.value else {
            bail!("line {line}: services must be an object, by name")
        };
        for entry in services.properties {
            let mut service =
                Declaration { line: line_of(&entry), name: entry.name.into_string(), ..Default::default() };
            let name = one_line(&service.name, 60);
            let fields = match entry.value {
                ast::Value::Object(object) => {
                    object.properties.into_iter().map(|it| (line_of(&it), it.name.into_string(), it.value)).collect()
                }
                command => vec![(service.line, "command".into(), command)],
            };
            for (line, field, value) in fields {
                set(&mut service, &field, value.into()).with_context(|| format!("line {line}: services.{name}"))?;
            }
            ensure!(!service.command.is_empty(), "line {}: services.{name} has no command", service.line);
            all.push(service);
        }
    }
    Ok(all)
}

fn set(service: &mut Declaration, field: &str, value: Value) -> Result<()> {
    let must_be = |what: &str| format!("{field} must be {what}");
    let text =
        |value: &Value| value.as_str().filter(|it| !it.trim().is_empty() && !it.contains('\0')).map(String::from);
    match (field, &value) {
        (_, Value::Null) if FIELDS.contains(&field) => {}
        ("command", _) => service.command = text(&value).with_context(|| must_be("a shell command, as a string"))?,
        ("after", _) => {
            let names = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            ensure!(names.len() <= MAX_SERVICES, "after has {} names; the limit is {MAX_SERVICES}", names.len());
            service.after =
                names.iter().map(text).collect::<Option<_>>().with_context(|| must_be("a name or a list of names"))?;
        }
        ("ready", _) => {
            let ready = value.as_number().map(|port| port.to_string()).or_else(|| text(&value));
            service.ready =
                Some(Ready::parse(&ready.with_context(|| must_be("a port or a pattern"))?).context("ready")?);
        }
        ("restart", _) => service.restart = value.as_bool().with_context(|| must_be("true or false"))?,
        ("tty", _) => service.tty = value.as_bool().with_context(|| must_be("true or false"))?,
        ("cwd", _) => service.cwd = Some(text(&value).with_context(|| must_be("a path"))?),
        ("env", _) => {
            let variable = |(name, value): (&String, &Value)| {
                let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                let value = match value {
                    Value::Number(_) | Value::Bool(_) => value.to_string(),
                    _ => value.as_str().filter(|text| !text.contains('\0'))?.into(),
                };
                is_name.then(|| (name.clone(), value))
            };
            let variables = value.as_object().and_then(|env| env.iter().map(variable).collect());
            service.env = variables.with_context(|| must_be("an object of variables' names, each with a string"))?;
            ensure!(
                service.env.len() <= MAX_VARIABLES,
                "env has {} variables; the limit is {MAX_VARIABLES}",
                service.env.len()
            );
        }
        _ => {
            let field = one_line(field, 60);
            bail!("unknown field {field}{}; there are {}", suggestion(&field, FIELDS), FIELDS.join(", "))
        }
    }
    Ok(())
}

#[cfg(test)]
pub fn schema() -> Value {
    let properties = serde_json::json!({
        "command": { "type": "string", "description": "A shell command." },
        "after": {
            "type": ["string", "array"], "items": { "type": "string" },
            "description": "The services that must be ready first.",
        },
        "ready": {
            "type": ["integer", "string"], "minimum": 1, "maximum": 65535,
            "description": "The port on which it listens when it is ready, or a regular expression for a line that it then prints. Without, it is ready when it listens on any port or has succeeded.",
        },
        "restart": { "type": "boolean", "description": "Start it again after a crash." },
        "tty": { "type": "boolean", "description": "Give it a terminal." },
        "cwd": { "type": "string", "description": "Its directory, from the project's." },
        "env": {
            "type": "object", "additionalProperties": { "type": ["string", "number", "boolean"] },
            "description": "Variables to add to its environment.",
        },
    });
    assert!(FIELDS.iter().all(|field| properties.get(field).is_some()));
    serde_json::json!({
        "description": "A project's services, by name. None runs until someone asks for it. Only in a project's file.",
        "type": "object",
        "propertyNames": { "pattern": "^[A-Za-z0-9_.][A-Za-z0-9_.-]*$" },
        "additionalProperties": { "anyOf": [
            { "type": "string", "description": "A shell command." },
            { "type": "object", "required": ["command"], "additionalProperties": false, "properties": properties },
        ]},
    })
}
