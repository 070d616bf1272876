//! The settings, and each profile's defaults.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::job::Policy;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub enum Profile {
    BgHandoff,
    BgBash,
    Bg,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub enum Mode {
    Auto,
    Patterns,
    Window,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub enum ExplicitTimeout {
    Handoff,
    Foreground,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub enum OnSessionChange {
    Keep,
    Stop,
}

/// Settings of bg-handoff.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[cfg_attr(test, derive(ts_rs::TS, schemars::JsonSchema))]
pub struct Settings {
    /// The set of tools and defaults.
    pub profile: Profile,
    /// What decides on a handoff: everything, known commands only, the window only, or nothing.
    pub mode: Mode,
    /// How long an unknown command stays in the foreground.
    pub window_seconds: f64,
    /// How long a command known to be slow stays in the foreground.
    pub grace_seconds: f64,
    /// The limit of a job that has no timeout of its own. Servers and watchers get it only if it is set.
    #[cfg_attr(test, schemars(with = "f64"))]
    pub task_timeout_seconds: Option<f64>,
    /// After how long with no output and no use of the CPU a job may be stuck. 0 never says so.
    pub stall_seconds: f64,
    /// Whether an ending starts a turn, only joins the context, or only shows in the footer.
    pub policy: Policy,
    /// Let notices carry output. Without, all of it passes through tool results, where other extensions can redact it.
    pub notice_output: bool,
    /// Where another extension owns bash, let the model read a job's output as that reports it. Set it only if that extension masks nothing in its final result.
    pub trust_other_shell: bool,
    /// Add a running server's or watcher's new errors, and what it makes of an edit, to the model's next request.
    pub alerts: bool,
    /// Give the model the digest of a long build or test run that it has waited for, in place of its output.
    pub digest_long_runs: bool,
    /// Remember how long commands took.
    pub learn: bool,
    /// Tell the model in a few hidden lines how handoffs work.
    pub guidance: bool,
    /// Let the model wait with the wait tools.
    pub wait: bool,
    /// Regular expressions for more commands that are known to be slow.
    pub extra_patterns: Vec<String>,
    /// Whether a call with a timeout may be handed off.
    pub explicit_timeout: ExplicitTimeout,
    /// Show keys in the footer.
    pub footer_hints: bool,
    /// Show each running job's latest output above the editor.
    pub dock: bool,
    /// Pause jobs while Pi is suspended.
    pub pause_on_suspend: bool,
    /// What happens to jobs on /new, /resume and /fork.
    pub on_session_change: OnSessionChange,
    /// Past this size a log keeps only its start and its newest output.
    pub max_log_megabytes: f64,
    /// How many ended jobs keep their logs. 0 removes a session's logs when it ends.
    pub keep_jobs: u16,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            profile: Profile::BgHandoff,
            mode: Mode::Auto,
            window_seconds: 120.0,
            grace_seconds: 2.0,
            task_timeout_seconds: Some(14400.0),
            stall_seconds: 120.0,
            policy: Policy::Wake,
            notice_output: true,
            trust_other_shell: false,
            alerts: true,
            digest_long_runs: true,
            learn: true,
            guidance: true,
            wait: true,
            extra_patterns: Vec::new(),
            explicit_timeout: ExplicitTimeout::Handoff,
            footer_hints: false,
            dock: false,
            pause_on_suspend: false,
            on_session_change: OnSessionChange::Keep,
            max_log_megabytes: 256.0,
            keep_jobs: 50,
        }
    }
}

/// What a notice shows of a job's output.
#[derive(Clone, Copy, PartialEq)]
pub enum NoticeBody {
    Digest,
    Tail { lines: u64, cleaned_copy: bool },
}

impl Profile {
    pub fn defaults(self) -> Settings {
        let usual = Settings { profile: self, alerts: self.is_native(), ..Settings::default() };
        match self {
            Self::BgHandoff => usual,
            Self::BgBash => Settings {
                mode: Mode::Window,
                window_seconds: 10.0,
                task_timeout_seconds: None,
                on_session_change: OnSessionChange::Stop,
                keep_jobs: 0,
                wait: false,
                ..usual
            },
            Self::Bg => Settings {
                mode: Mode::Off,
                policy: Policy::Notify,
                task_timeout_seconds: Some(600.0),
                max_log_megabytes: 10.0,
                pause_on_suspend: true,
                wait: false,
                ..usual
            },
        }
    }

    /// The others keep to what the extensions that they stand in for do: a start returns at once, and only endings are told.
    pub fn is_native(self) -> bool {
        self == Self::BgHandoff
    }

    pub fn notices_wait_for_run_end(self) -> bool {
        self == Self::BgBash
    }

    pub fn notice_body(self) -> NoticeBody {
        match self {
            Self::BgHandoff => NoticeBody::Digest,
            Self::BgBash => NoticeBody::Tail { lines: 40, cleaned_copy: false },
            Self::Bg => NoticeBody::Tail { lines: 400, cleaned_copy: true },
        }
    }
}

pub fn to_ms(seconds: f64) -> u64 {
    (seconds * 1000.0).ceil() as u64
}

impl Settings {
    pub fn window_ms(&self) -> u64 {
        to_ms(self.window_seconds)
    }

    pub fn grace_ms(&self) -> u64 {
        to_ms(self.grace_seconds)
    }

    pub fn log_cap(&self) -> u64 {
        (self.max_log_megabytes * 1_048_576.0) as u64
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Domain;

    #[test]
    fn the_json_schema_is_current() {
        let mut schema = schemars::schema_for!(Settings).to_value();
        let properties = schema["properties"].as_object_mut().unwrap();
        for (field, property) in properties.iter_mut() {
            if let Domain::Number { low, high, .. } = Domain::of(field).expect("every setting has a domain") {
                (property["minimum"], property["maximum"]) = (json!(low), json!(high));
                property.as_object_mut().unwrap().remove("format");
            }
        }
        properties.insert("$schema".into(), json!({ "type": "string" }));
        properties.insert("services".into(), crate::services::schema());
        schema["additionalProperties"] = json!(false);
        crate::testing::assert_generated("config.schema.json", &format!("{schema:#}\n"));
    }
}
