//! bg-handoff hands a coding agent's slow shell commands to the background. `docs/architecture.md` maps the code.

mod agents;
mod cli;
mod config;
mod control;
mod engine;
mod job;
mod keeper;
mod log;
mod output;
mod relay;
mod route;
mod services;
mod shell;
mod store;
mod sys;
#[cfg(test)]
mod testing;
mod trace;

use std::process::ExitCode;

use trace::OrTrace;

fn main() -> ExitCode {
    // These start for every command, so they skip the argument parser.
    match std::env::args_os().nth(1).as_ref().and_then(|argument| argument.to_str()) {
        Some("keep") => keeper::run().or_trace("setting up").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Some("-c") => shell::run(std::env::args_os().skip(1).collect()),
        _ => cli::run(),
    }
}
