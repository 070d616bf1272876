//! Generates what the extension knows of the Rust types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ts_rs::TS;

use super::hooks::{OutputOf, Question, Typing};
use super::results::{Answer, JobList, JobReport, Output, Started, Waiting};
use super::*;
use crate::config::{Domain, ExplicitTimeout, Mode, OnSessionChange, Profile, Settings};
use crate::control::wire::{RawOutput, Snapshot};
use crate::engine::monitor::{Audience, Incident};
use crate::job::{Delivery, JobId, Policy, Status, Stopper};
use crate::relay::{End, Frame};
use crate::route::Caller;
use crate::services::Piece;
use crate::testing::assert_generated;

const HEADER: &str = "// Generated from the Rust types by `npm run generate`.\n";

#[test]
fn the_types_are_current() {
    let config = ts_rs::Config::new().with_large_int("number");
    macro_rules! declare {
        ($($type:ty)*) => { [$(format!("export {}\n", <$type>::decl(&config))),*].concat() };
    }
    let types = declare! {
        Value Redacted ToolName JobId Delivery Description JobForHooks CompletedLines Typing OutputOf Slice Piece Policy Status Stopper Caller Profile Mode ExplicitTimeout OnSessionChange Settings Snapshot RawOutput Frame End
        Request Hooks Question ReceiptUpdate ShutdownReason Vocabulary Hello Run ServiceOptions Declared Step JobOptions Logs Input ShellSetup Watch NoticeRequest FinishedWait
        ViewRequest AsideRequest Aside Met Greeting Audience Incident ToldIncident Attention JobView Receipt Telling Reply RunOutcome Checked Watched Notice View Message
        JobReport JobList Started Output Answer Waiting
    };
    let field = |(name, answer): (&str, String)| format!("  {}{}: {answer};\n", name[..1].to_lowercase(), &name[1..]);
    let types = format!(
        "{types}export interface Answers {{\n{}}}\n",
        answers(&config).into_iter().map(field).collect::<String>()
    );
    assert_generated("extension/engine/protocol.ts", &format!("{HEADER}{types}"));

    let hash: String = Sha256::digest(&types)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_generated("src/engine/protocol/protocol.hash", &hash);
    let constants = [
        ("PROTOCOL", json!(hash)),
        ("VARIABLES_MARKS", json!(VARIABLES_MARKS)),
        ("CHOICES", choices()),
        ("JOB", schema::<JobReport>()),
        ("JOBS", schema::<JobList>()),
        ("STARTED", schema::<Started>()),
        ("OUTPUT", schema::<Output>()),
        ("ANSWER", schema::<Answer>()),
        ("WAITING", schema::<Waiting>()),
    ];
    let constants = constants.map(|(name, value)| format!("export const {name} = {value};\n")).concat();
    assert_generated("extension/engine/constants.ts", &format!("{HEADER}{constants}"));
}

/// Of each setting that is one of some words.
fn choices() -> Value {
    let settings = json!(Settings::default());
    let choices = |field: &String| match Domain::of(field)? {
        Domain::Choice(words) => Some((field.clone(), Value::from(words))),
        _ => None,
    };
    settings.as_object().unwrap().keys().filter_map(choices).collect()
}

/// Only what a script's types need, since codemode puts it in its prompt. An absent field is left out, never null.
fn schema<T: JsonSchema>() -> Value {
    let plain = |schema: &mut Schema| {
        ["title", "description", "format", "minimum"].iter().for_each(|&key| drop(schema.remove(key)));
        if let Some(kind) = schema.get_mut("type") {
            let first = kind.get(0).unwrap_or(kind).clone();
            *kind = if first == "integer" { json!("number") } else { first };
        }
    };
    let settings = SchemaSettings::default().for_serialize().with_transform(RecursiveTransform(plain));
    let settings = settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
