//! A Procfile and its `.env`, as foreman and overmind read them.

use anyhow::{Context, Result, anyhow};

use super::{Declaration, is_name};
use crate::output::one_line;

const FIRST_PORT: u16 = 5000;
const PORT_STEP: usize = 100;

/// Each with its number.
fn statements(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub fn parse(text: &str, first_port: u16) -> Result<Vec<Declaration>> {
    let declare = |(at, (line, text)): (usize, (usize, &str))| {
        let parts = text.split_once(':').map(|(name, command)| (name, command.trim()));
        let (name, command) = parts
            .filter(|(name, command)| is_name(name) && !command.is_empty() && !command.contains('\0'))
            .with_context(|| format!("line {line}: `{}` is not of the form name: command", one_line(text, 60)))?;
        let env = vec![("PORT".into(), (usize::from(first_port) + at * PORT_STEP).to_string())];
        Ok(Declaration { name: name.into(), command: command.into(), env, line, ..Declaration::default() })
    };
    statements(text).enumerate().map(declare).collect()
}

/// `PORT` in `.env`, or else in the environment, moves all ports.
pub fn first_port(env: &[(String, String)]) -> Result<u16> {
    let given = env.iter().rfind(|(name, _)| name == "PORT").map(|(_, port)| port.clone());
    let given = given.or_else(|| std::env::var("PORT").ok()).filter(|port| !port.trim().is_empty());
    given.map_or(Ok(FIRST_PORT), |port| port.trim().parse().context("PORT is not a port's number"))
}

pub fn parse_env(text: &str) -> Result<Vec<(String, String)>> {
    // The library would refuse a bare value with a space in it, which foreman takes.
    let quoted = |line: &str| match line
        .split_once('=')
        .map(|(name, value)| (name, value.split(" #").next().unwrap_or(value).trim()))
    {
        Some((name, value)) if value.contains(' ') && !line.contains(['"', '\'', '\\']) => {
            format!("{name}=\"{value}\"\n")
        }
        _ => format!("{line}\n"),
    };
    let text: String = text.lines().map(quoted).collect();
    // Its error quotes the line, which may hold a secret.
    let place = |error| match error {
        dotenvy::Error::LineParse(part, _) => {
            let part = part.trim().lines().next().unwrap_or_default();
            let line = statements(&text).find(|(_, line)| line.ends_with(part)).map_or(1, |(number, _)| number);
            anyhow!("line {line} is not of the form NAME=value")
        }
        other => other.into(),
    };
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(place)
}
