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
mod route;
mod services;
mod store;
mod sys;
#[cfg(test)]
mod testing;
mod trace;

use std::process::ExitCode;

use trace::OrTrace;

fn main() -> ExitCode {
    // A keeper starts for every command, so it skips the argument parser.
    if std::env::args_os().nth(1).is_some_and(|argument| argument == "keep") {
        return keeper::run().or_trace("setting up").map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    cli::run()
}
