//! The values that each setting may have.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};
use strum::VariantArray;

use super::{ExplicitTimeout, Mode, OnSessionChange, Profile};
use crate::job::Policy;

pub enum Domain {
    Number { low: u32, high: u32, whole: bool },
    Flag,
    Choice(Vec<Value>),
    Texts,
}

impl Domain {
    /// `None` if there is no such setting.
    pub fn of(field: &str) -> Option<Self> {
        let number = |low, high| Self::Number { low, high, whole: false };
        Some(match field {
            "profile" => Self::choice::<Profile>(),
            "mode" => Self::choice::<Mode>(),
            "policy" => Self::choice::<Policy>(),
            "explicitTimeout" => Self::choice::<ExplicitTimeout>(),
            "onSessionChange" => Self::choice::<OnSessionChange>(),
            "windowSeconds" => number(0, 3600),
            "graceSeconds" => number(0, 60),
            "taskTimeoutSeconds" => number(1, 86400),
            "stallSeconds" => number(0, 86400),
            "maxLogMegabytes" => number(1, 65536),
            "keepJobs" => Self::Number { low: 0, high: 1000, whole: true },
            "learn" | "noticeOutput" | "alerts" | "guidance" | "wait" => Self::Flag,
            "digestLongRuns" | "footerHints" | "dock" | "pauseOnSuspend" | "trustOtherShell" => Self::Flag,
            "extraPatterns" => Self::Texts,
            _ => return None,
        })
    }

    fn choice<T: VariantArray + Serialize>() -> Self {
        Self::Choice(T::VARIANTS.iter().map(|variant| json!(variant)).collect())
    }

    /// The value as the setting's type takes it, if it is one of these.
    pub fn admit(&self, value: &Value) -> Option<Value> {
        let fits = match self {
            &Self::Number { low, high, whole } => {
                let number = value.as_f64().filter(|number| (low.into()..=high.into()).contains(number))?;
                if number.fract() == 0.0 {
                    return Some(json!(number as u64));
                }
                !whole
            }
            Self::Flag => value.is_boolean(),
            Self::Choice(choices) => choices.contains(value),
            Self::Texts => value.as_array()?.iter().all(Value::is_string),
        };
        fits.then(|| value.clone())
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number { low, high, whole: false } => write!(out, "a number from {low} to {high}"),
            Self::Number { low, high, whole: true } => write!(out, "a whole number from {low} to {high}"),
            Self::Flag => out.write_str("a boolean"),
            Self::Choice(choices) => {
                let words: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
                write!(out, "one of `{}`", words.join("`, `"))
            }
            Self::Texts => out.write_str("a list of strings"),
        }
    }
}
