//! The services that a project declares, in its settings or a Procfile. Reading them runs nothing.

pub mod dotenv;
mod json;
mod procfile;
mod save;
mod template;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::config::{PROJECT_FILE, file};
use crate::job::{JobId, Ready};
use crate::output::{Pattern, PatternBudget, fingerprint, one_line, sha256};
use dotenv::DotEnv;
#[cfg(test)]
pub use json::schema;
pub use procfile::FIRST_PORT;
pub use save::save;
pub use template::Piece;

const MAX_SERVICES: usize = 200;
const PROCFILES: [&str; 2] = ["Procfile.dev", "Procfile"];
pub const ENV_FILE: &str = ".env";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declaration {
    pub name: String,
    pub command: String,
    /// In `Services`, each is spelled as that service's name is.
    pub after: Vec<String>,
    pub ready: Option<Ready>,
    pub restart: bool,
    pub tty: bool,
    /// From the project's directory.
    pub cwd: Option<String>,
    pub env: Vec<(String, String)>,
    pub line: usize,
}

/// Each comes after all that it needs.
#[derive(Debug, Default)]
pub struct Services {
    pub all: Vec<Declaration>,
    pub file: &'static str,
    /// What a Procfile's `.env` holds. A service's own `env` wins over it.
    pub dotenv: DotEnv,
    /// The SHA-256 of that file, if it has any variable.
    pub env_file_hash: Option<String>,
    /// Where `file` leads in the end, if it or its folder is a link. It is from the project's directory if it lies there.
    pub link_target: Option<String>,
}

impl Services {
    /// Reads only the declarations, which is quick whatever they hold. An error names its place.
    pub fn of(project: &Path) -> Result<Self> {
        let read = |name: &'static str| file::read_project_text(&project.join(name)).context(name);
        let all = json::parse(&read(PROJECT_FILE)?.unwrap_or_default()).context(PROJECT_FILE)?;
        if !all.is_empty() {
            return Ok(Self::declared_in(project, PROJECT_FILE, in_order(all).context(PROJECT_FILE)?));
        }
        for file in PROCFILES {
            let Some(text) = read(file)? else { continue };
            let all = procfile::parse(&text).and_then(in_order).context(file)?;
            return Ok(Self::declared_in(project, file, all));
        }
        Ok(Self::default())
    }

    fn declared_in(project: &Path, file: &'static str, all: Vec<Declaration>) -> Self {
        Self { all, file, link_target: link_target(project, file), ..Self::default() }
    }

    /// The names that a model may be told. Any YAML file reads as a Procfile, so a link to another kind of file gives none.
    pub fn names_to_tell(&self) -> Vec<String> {
        let target = self.link_target.as_ref().and_then(|target| target.rsplit('/').next());
        if PROCFILES.contains(&self.file) && target.is_some_and(|name| !name.contains("Procfile")) {
            return Vec::new();
        }
        self.all.iter().map(|service| service.name.clone()).collect()
    }

    /// The same with all that a start needs: the patterns are checked, and a Procfile gets its `.env` and its ports.
    pub fn to_start(project: &Path) -> Result<Self> {
        let mut services = Self::of(project)?;
        check_patterns(&services.all).context(services.file)?;
        if PROCFILES.contains(&services.file) {
            services.dotenv = read_dotenv(&project.join(ENV_FILE)).context(ENV_FILE)?;
            procfile::assign_ports(&mut services.all, services.dotenv.variables.get("PORT"));
        }
        if !services.dotenv.variables.is_empty() {
            let bytes = std::fs::read(project.join(ENV_FILE)).context(ENV_FILE)?;
            services.env_file_hash = Some(sha256(&bytes));
        }
        Ok(services)
    }

    pub fn get(&self, name: &str) -> Option<&Declaration> {
        self.all.iter().find(|service| service.name.eq_ignore_ascii_case(name.trim()))
    }

    /// How far its port is from the first, where only its shell can tell which that is.
    pub fn port_offset_of(&self, service: &Declaration) -> Option<usize> {
        let place = self.all.iter().position(|other| other.name == service.name)?;
        self.dotenv.templates.contains_key("PORT").then_some(place * procfile::PORT_STEP)
    }

    /// It changes with all that goes into a start.
    pub fn hash_of(&self, service: &Declaration) -> String {
        let Declaration { command, ready, restart, tty, cwd, env, .. } = service;
        let shared: Vec<_> = self.dotenv.variables.iter().collect();
        fingerprint(&serde_json::json!([command, ready, restart, tty, cwd, env, shared]).to_string())
    }

    /// Those of these names, or all for none.
    pub fn named(&self, names: &[String]) -> Result<Vec<&Declaration>> {
        ensure!(
            !self.all.is_empty(),
            "This project has no services. Declare them under \"services\" in {PROJECT_FILE}, or in a Procfile."
        );
        if let Some(name) = names.iter().find(|name| self.get(name).is_none()) {
            let known = self.names_to_tell().join(", ");
            ensure!(!known.is_empty(), "There is no service \"{}\" in {}.", one_line(name, 60), self.file);
            bail!("There is no service \"{}\". {} has: {known}.", one_line(name, 60), self.file);
        }
        let is_named = |service: &&Declaration| names.iter().any(|name| service.name.eq_ignore_ascii_case(name.trim()));
        Ok(self.all.iter().filter(|service| names.is_empty() || is_named(service)).collect())
    }

    /// The same with all that they need.
    pub fn needed_by(&self, names: &[String]) -> Result<Vec<&Declaration>> {
        let mut wanted: Vec<&String> = self.named(names)?.into_iter().map(|service| &service.name).collect();
        for service in self.all.iter().rev() {
            if wanted.contains(&&service.name) {
                wanted.extend(&service.after);
            }
        }
        Ok(self.all.iter().filter(|service| wanted.contains(&&service.name)).collect())
    }
}

fn link_target(project: &Path, file: &str) -> Option<String> {
    let project = project.canonicalize().ok()?;
    let target = project.join(file).canonicalize().ok()?;
    let target = target.strip_prefix(&project).unwrap_or(&target);
    (target != Path::new(file)).then(|| target.display().to_string())
}

/// A folder of that name is a Python environment.
fn read_dotenv(path: &Path) -> Result<DotEnv> {
    if path.is_dir() {
        return Ok(DotEnv::default());
    }
    dotenv::parse(&file::read_project_text(path)?.unwrap_or_default(), |name| std::env::var(name).ok())
}

fn check_patterns(all: &[Declaration]) -> Result<()> {
    let mut budget = PatternBudget::default();
    for Declaration { name, ready, line, .. } in all {
        if let Some(Ready::Pattern(source)) = ready {
            let checked = budget.spend_on(source).and_then(|()| Pattern::new(source));
            checked.with_context(|| format!("line {line}: services.{name}: ready"))?;
        }
    }
    Ok(())
}

/// A name is typed into commands and shown to the model, and must not pass for an id.
pub fn is_name(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    is_plain && (1..=60).contains(&name.len()) && !name.starts_with('-') && name.parse::<JobId>().is_err()
}

/// Otherwise as they were declared.
fn in_order(mut all: Vec<Declaration>) -> Result<Vec<Declaration>> {
    ensure!(all.len() <= MAX_SERVICES, "there are {} services; the limit is {MAX_SERVICES}", all.len());
    let names: Vec<String> = all.iter().map(|service| service.name.clone()).collect();
    let spelled = |name: &str| names.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
    for (at, Declaration { name, after, line, .. }) in all.iter_mut().enumerate() {
        let shown = one_line(name, 60);
        ensure!(
            is_name(name),
            "line {line}: \"{shown}\" can't be a service's name: use letters, digits and _-. and no id"
        );
        ensure!(spelled(name) == Some(at), "line {line}: {name} is declared twice");
        for before in after {
            let shown = one_line(before, 60);
            let unknown = || {
                let suggestion = file::suggestion(&shown, names.iter().map(String::as_str));
                format!("line {line}: {name} is after \"{shown}\", which is no service{suggestion}")
            };
            *before = names[spelled(before.strip_suffix(":ready").unwrap_or(before)).with_context(unknown)?].clone();
        }
    }
    let mut ordered: Vec<Declaration> = Vec::new();
    while !all.is_empty() {
        let is_placed = |name: &String| ordered.iter().any(|service| service.name == *name);
        let Some(next) = all.iter().position(|service| service.after.iter().all(is_placed)) else {
            bail!(cycle_in(&all))
        };
        ordered.push(all.remove(next));
    }
    Ok(ordered)
}

/// Each of these waits for another of them.
fn cycle_in(stuck: &[Declaration]) -> String {
    let awaited = |service: &&Declaration| stuck.iter().find(|other| service.after.contains(&other.name));
    // After as many steps as there are services, the path has entered the cycle.
    let mut path = std::iter::successors(stuck.first(), awaited).skip(stuck.len());
    let Some(first) = path.next() else { return String::new() };
    let others = path.take_while(|service| service.name != first.name);
    let names: Vec<&str> = [first].into_iter().chain(others).chain([first]).map(|it| it.name.as_str()).collect();
    format!("line {}: these form a cycle: {}", first.line, names.join(" after "))
}
