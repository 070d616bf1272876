//! Reading the settings. No problem is fatal: that field keeps its default, and the problem is reported.

mod domain;
pub mod file;
mod settings;

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::output::{PatternBudget, compile_either, one_line};
pub use domain::Domain;
pub use settings::*;

const FILE_NAME: &str = "pi-bg-handoff.json";
pub const PROJECT_FILE: &str = ".pi/pi-bg-handoff.json";
/// Pi trusts a project's file without asking, so it may set nothing that hides output or stops a job. Its `services`
/// run only when someone asks for them.
const PROJECT_FIELDS: [&str; 8] =
    ["mode", "windowSeconds", "graceSeconds", "extraPatterns", "learn", "explicitTimeout", "stallSeconds", "dock"];
const FEATURES: [&str; 3] = ["delegate", "fusion", "attested"];
const MAX_PROJECT_PATTERNS: usize = 200;
/// The user's and the project's together.
const MAX_PATTERNS: usize = 1000;
/// Several times as many as there are settings.
const MAX_FIELDS: usize = 100;
/// What a pattern may keep of its searches.
const SEARCH_CACHE_BYTES: usize = 64 << 10;
/// Bounds what a pattern with look-around can cost on a hostile line.
const BACKTRACK_LIMIT: usize = 100_000;

#[derive(Clone, Default)]
pub struct Config {
    pub settings: Settings,
    /// `settings.extra_patterns`, compiled.
    pub patterns: Vec<fancy_regex::Regex>,
    pub path: PathBuf,
    pub problems: Vec<String>,
    /// Whether the wait tools exist at all. `settings.wait` can be switched while they do.
    pub wait_tools: bool,
    /// Those of `FEATURES` that are switched on.
    pub features: Vec<String>,
    /// The time limit was asked for, and so holds for servers and watchers too.
    pub limits_endless: bool,
}

/// As Pi finds it.
pub fn agent_dir() -> Result<PathBuf> {
    path_from_env("PI_CODING_AGENT_DIR").unwrap_or_else(|| expand(Path::new("~/.pi/agent")))
}

fn path_from_env(name: &str) -> Option<Result<PathBuf>> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| expand(Path::new(&value)))
}

fn expand(path: &Path) -> Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(std::path::absolute(path)?) };
    Ok(Path::new(&env::var_os("HOME").filter(|home| !home.is_empty()).context("HOME is not set.")?).join(rest))
}

impl Config {
    pub fn load(agent_dir: &Path) -> Self {
        let path = path_from_env("PI_BG_HANDOFF_CONFIG").and_then(Result::ok);
        let path = path.unwrap_or_else(|| agent_dir.join(FILE_NAME));
        let mut config = Self { path: path.clone(), ..Self::from_fields(file::read_text(&path).and_then(fields_of)) };
        config.apply_environment(|name| env::var(name).ok());
        config
    }

    /// Lays a project's file over these settings. Its patterns are added to the user's.
    pub fn with_project(mut self, directory: &Path) -> Self {
        let (fields, known) =
            (file::read_project_text(&directory.join(PROJECT_FILE)).and_then(fields_of), self.problems.len());
        let fields = fields.map_err(|error| self.problems.push(format!("{error:#}"))).unwrap_or_default();
        let fields = self.without_repeats(fields);
        for (field, value) in fields.into_iter().filter(|(field, _)| field != "$schema" && field != "services") {
            self.set_for_project(&field, value).unwrap_or_else(|error| self.problems.push(error.to_string()));
        }
        self.problems[known..].iter_mut().for_each(|problem| *problem = format!("in {PROJECT_FILE}: {problem}"));
        self
    }

    fn set_for_project(&mut self, field: &str, mut value: Value) -> Result<()> {
        let is_allowed = PROJECT_FIELDS.contains(&field) || Domain::of(field).is_none();
        ensure!(is_allowed, "{field} can be set only in your own file");
        ensure!(
            field != "mode" || self.settings.mode != Mode::Off || value == "off",
            "your own mode is off, and stays so"
        );
        if let ("extraPatterns", Some(patterns)) = (field, value.as_array_mut()) {
            ensure!(patterns.len() <= MAX_PROJECT_PATTERNS, "{field} may hold {MAX_PROJECT_PATTERNS} patterns at most");
            patterns.splice(..0, self.settings.extra_patterns.iter().map(|own| own.as_str().into()));
        }
        self.set(field, &value)
    }

    /// The limit of a job that has no timeout of its own.
    pub fn job_timeout_ms(&self, is_endless: bool) -> Option<u64> {
        self.settings.task_timeout_seconds.filter(|_| !is_endless || self.limits_endless).map(to_ms)
    }

    fn from_fields(fields: Result<Fields>) -> Self {
        let mut config = Self { wait_tools: true, ..Self::default() };
        let fields = fields.unwrap_or_else(|error| {
            config.problems.push(format!("{error:#}; the defaults apply"));
            Vec::new()
        });
        let mut fields = config.without_repeats(fields);
        // The profile supplies the defaults that the other fields replace.
        fields.sort_by_key(|(field, _)| field != "profile");
        for (field, value) in fields.iter().filter(|(field, _)| field != "$schema") {
            if let Err(error) = config.set(field, value) {
                config.problems.push(error.to_string());
            }
        }
        config
    }

    /// Keeps the last of each field.
    fn without_repeats(&mut self, fields: Fields) -> Fields {
        let mut kept = Fields::new();
        for (field, value) in fields {
            let problem = format!("{} is set twice; the last applies", one_line(&field, 60));
            if kept.iter().any(|(earlier, _)| *earlier == field) && !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
            kept.retain(|(earlier, _)| *earlier != field);
            kept.push((field, value));
        }
        kept
    }

    /// A bad value changes nothing. Of a list of patterns, the good ones apply.
    pub fn set(&mut self, field: &str, value: &Value) -> Result<()> {
        let shown = one_line(&value.to_string(), 60);
        let mut fields = serde_json::to_value(&self.settings)?;
        let Some(domain) = Domain::of(field) else { bail!(unknown_field(field, &fields)) };
        fields[field] = domain.admit(value).with_context(|| format!("{field} must be {domain}, not {shown}"))?;
        let settings: Settings = serde_json::from_value(fields)?;
        if field == "extraPatterns" {
            ensure_affordable(&settings.extra_patterns).map_err(|error| anyhow!("{field}: {error}"))?;
        }
        self.settings = settings;
        match field {
            "profile" => {
                self.settings = self.settings.profile.defaults();
                self.limits_endless = self.settings.profile == Profile::Bg;
            }
            "taskTimeoutSeconds" => self.limits_endless = true,
            "extraPatterns" => self.compile_patterns(),
            _ => {}
        }
        Ok(())
    }

    fn compile_patterns(&mut self) {
        self.patterns.clear();
        let compile = |source: &str| {
            let mut builder = fancy_regex::RegexBuilder::new(source);
            builder.backtrack_limit(BACKTRACK_LIMIT).delegate_dfa_size_limit(SEARCH_CACHE_BYTES).build()
        };
        self.settings.extra_patterns.retain(|source| {
            let report = |error: fancy_regex::Error| {
                let (source, error) = (one_line(source, 60), one_line(&error.to_string(), 160));
                self.problems.push(format!("extraPatterns: `{source}` does not compile: {error}"));
            };
            compile_either(source, compile).map(|pattern| self.patterns.push(pattern)).map_err(report).is_ok()
        });
    }

    fn apply_environment(&mut self, variable: impl Fn(&str) -> Option<String>) {
        let mut switch = |name: &str| match variable(name)?.trim().to_lowercase().as_str() {
            "" => None,
            "1" | "on" | "true" => Some(true),
            "0" | "off" | "false" => Some(false),
            other => {
                self.problems.push(format!("{name} must be on or off, not {}", one_line(other, 60)));
                None
            }
        };
        self.wait_tools = switch("PI_BG_HANDOFF_WAIT").unwrap_or(true);
        self.settings.footer_hints = switch("PI_BG_FOOTER_HINTS").unwrap_or(self.settings.footer_hints);
        self.settings.wait &= self.wait_tools;
        let features = variable("PI_BG_FEATURES").unwrap_or_default();
        for feature in features.split(',').map(str::trim).filter(|&feature| !["", "process"].contains(&feature)) {
            if FEATURES.contains(&feature) {
                self.features.push(feature.into());
            } else {
                let (feature, known) = (one_line(feature, 60), FEATURES.join(", "));
                self.problems.push(format!("PI_BG_FEATURES: {feature} is not available; there are process, {known}"));
            }
        }
    }
}

fn ensure_affordable(patterns: &[String]) -> Result<()> {
    ensure!(patterns.len() <= MAX_PATTERNS, "there are {} patterns; the limit is {MAX_PATTERNS}", patterns.len());
    let mut budget = PatternBudget::default();
    patterns.iter().try_for_each(|source| budget.spend_on(source))
}

fn unknown_field(field: &str, fields: &Value) -> String {
    let (field, known) = (one_line(field, 60), fields.as_object().into_iter().flat_map(|fields| fields.keys()));
    match field.as_str() {
        "services" => format!("services belong in a project's {PROJECT_FILE}"),
        _ => {
            format!("unknown field {field}{}", file::suggestion(&field, known.map(String::as_str).chain(["services"])))
        }
    }
}

/// In the file's order, repeats included.
type Fields = Vec<(String, Value)>;

fn fields_of(text: Option<String>) -> Result<Fields> {
    let text = text.unwrap_or_default();
    let fields = file::json_fields(&text)?;
    ensure!(fields.len() <= MAX_FIELDS, "the file has {} fields; the limit is {MAX_FIELDS}", fields.len());
    Ok(fields.into_iter().map(|field| (field.name.into_string(), field.value.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config {
        Config::from_fields(file::decode(text.as_bytes()).map(Some).and_then(fields_of))
    }

    #[test]
    fn good_fields_apply_and_each_problem_is_named() {
        let config = config(
            "\u{feff}{\r\n\"$schema\": \"x\", \"windowSecond\": 1, \"graceSeconds\": 61, \"keepJobs\": 1.5, \"learn\": \"no\",\r\n\
             \"mode\": \"fast\", \"policy\": \"notify\", \"extraPatterns\": [\"(\", \"^a(?!b)\"], \"policy\": \"silent\"}\r\n",
        );
        let expected = Settings {
            policy: crate::job::Policy::Silent,
            extra_patterns: vec!["^a(?!b)".into()],
            ..Settings::default()
        };
        assert_eq!(config.settings, expected);
        let starts = [
            "policy is set twice",
            "unknown field windowSecond (did you mean windowSeconds?)",
            "graceSeconds must be a number from 0 to 60, not 61",
            "keepJobs must be a whole number from 0 to 1000, not 1.5",
            "learn must be a boolean, not \"no\"",
            "mode must be one of `auto`, `patterns`, `window`, `off`, not \"fast\"",
            "extraPatterns: `(` does not compile",
        ];
        assert_eq!(config.problems.len(), starts.len(), "{:?}", config.problems);
        for (problem, start) in config.problems.iter().zip(starts) {
            assert!(problem.starts_with(start), "{problem}");
        }
    }

    #[test]
    fn a_choice_of_the_wrong_type_lists_the_choices() {
        for value in ["null", "1", "true", "[]", r#"{"wake":null}"#] {
            let problems = config(&format!(r#"{{"policy": {value}}}"#)).problems;
            assert_eq!(problems, [format!("policy must be one of `wake`, `notify`, `silent`, not {value}")]);
        }
    }

    #[test]
    fn a_pattern_may_be_written_as_in_javascript() {
        let config = config(r#"{"extraPatterns": ["^[\\w-.]+ deploy$"]}"#);
        assert!(config.problems.is_empty() && config.patterns[0].is_match("a-b.sh deploy").unwrap());
    }

    #[test]
    fn a_field_wins_over_its_profile_wherever_it_stands() {
        let settings = config(r#"{"windowSeconds": 3, "profile": "bg-bash", "keepJobs": 7.0}"#).settings;
        assert_eq!((settings.mode, settings.window_seconds, settings.keep_jobs), (Mode::Window, 3.0, 7));
    }

    #[test]
    fn an_unusable_file_leaves_the_defaults() {
        for (text, cause) in
            [("{\"mode\": ", "line 1"), ("[]", "an object"), ("{} {}", "more than one"), (&" ".repeat(2 << 20), "1 MB")]
        {
            let config = config(text);
            assert!(
                config.settings == Settings::default() && config.problems[0].contains(cause),
                "{:?}",
                config.problems
            );
        }
    }

    #[test]
    fn the_environment_wins_over_the_file() {
        let mut config = config(r#"{"footerHints": true}"#);
        config.apply_environment(|name| {
            Some(if name == "PI_BG_FEATURES" { "process, delegate,attribution" } else { "off" }.into())
        });
        assert!(!config.settings.footer_hints && !config.wait_tools && !config.settings.wait);
        let problem = "PI_BG_FEATURES: attribution is not available; there are process, delegate, fusion, attested";
        assert_eq!((config.features, config.problems), (vec!["delegate".to_owned()], vec![problem.to_owned()]));
    }

    #[test]
    fn a_project_cannot_switch_handoffs_back_on() {
        assert!(config(r#"{"mode": "off"}"#).set_for_project("mode", "auto".into()).is_err());
        assert!(config("{}").set_for_project("mode", "off".into()).is_ok());
    }
}
