use std::io::Write;

use anyhow::Result;
use serde_json::json;

use crate::config::Config;
use crate::output::{duration, one_line};
use crate::route::{self, Call, Reason};
use crate::store::{History, Store};

pub fn print(store: &Store, config: &Config, command: &str, as_json: bool, out: &mut impl Write) -> Result<()> {
    let cwd = super::current_dir()?;
    let recognised = route::recognise(command, cwd.as_ref(), config);
    let last_run_ms = History::of(store).last_run_ms(&cwd, command);
    let route = route::route(Call { kind: recognised.kind, last_run_ms, ..Call::default() }, config);
    let reason =
        if route.reason == Reason::Window { "it gets the whole foreground window" } else { route.reason.text() };
    let seconds = |ms: u64| ms as f64 / 1000.0;
    let explanation = json!({
        "kind": recognised.kind,
        "matched": recognised.by,
        "patience_seconds": route.patience_ms.map(seconds),
        "rule": route.reason,
        "reason": reason,
        "last_run_seconds": last_run_ms.map(seconds),
    });
    if as_json {
        return Ok(writeln!(out, "{explanation}")?);
    }
    let grace = duration(config.settings.grace_ms());
    let sooner = match route.reason {
        Reason::Endless => format!(", or until it listens on a port or is silent and idle for {grace}"),
        _ if route.watches_ports => format!(", or until it has listened on a port in silence for {grace}"),
        _ => String::new(),
    };
    let matched = recognised.by.map(|by| format!(" (`{}`)", one_line(&by, 200))).unwrap_or_default();
    writeln!(out, "kind:     {}{matched}", explanation["kind"].as_str().unwrap_or_default())?;
    writeln!(out, "patience: {}{sooner}", route.patience_ms.map_or("unlimited".into(), duration))?;
    writeln!(out, "reason:   {reason}")?;
    Ok(last_run_ms.iter().try_for_each(|&ms| writeln!(out, "last run: {}", duration(ms)))?)
}
