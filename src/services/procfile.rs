//! A Procfile and its `.env`, as foreman and overmind read them.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow};
use regex::{Captures, Regex};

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

/// The library would refuse a bare value with a space in it, and take any `$` of a password for a variable.
fn literal(line: &str) -> String {
    static DOLLAR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\\.|\$\{[A-Za-z0-9_]+\})|\$").expect("it is tested"));
    let Some((name, value)) = line.split_once('=').filter(|(_, value)| !value.trim_start().starts_with('\'')) else {
        return line.into();
    };
    let value =
        DOLLAR.replace_all(value, |found: &Captures| found.get(1).map_or(r"\$", |kept| kept.as_str()).to_owned());
    let bare = value.split(" #").next().unwrap_or_default().trim();
    if bare.contains(' ') && !bare.contains('"') { format!("{name}=\"{bare}\"") } else { format!("{name}={value}") }
}

pub fn parse_env(text: &str) -> Result<Vec<(String, String)>> {
    let text: String = text.lines().map(|line| literal(line) + "\n").collect();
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
