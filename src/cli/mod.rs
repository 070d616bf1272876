//! The command line. It works on the store and its keepers, with or without a Pi running.

mod attach;
mod doctor;
mod explain;
mod jobs;
mod logs;
mod merged;
mod start;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{self, Config};
use crate::engine::jobs::{Jobs, Viewer};
use crate::engine::protocol::Call;
use crate::job::JobId;
use crate::relay::{self, End};
use crate::store::Store;
use crate::{agents, engine};

/// See and control the background jobs of the Pi coding agent.
///
/// Jobs are found under $PI_CODING_AGENT_DIR, or ~/.pi/agent. An id is written j3, J3 or 3, and a job's name does as well.
#[derive(Parser)]
#[command(
    name = "bg-handoff",
    version,
    after_long_help = "Exit codes: 0 success, 1 failure, 2 bad usage. `wait` has its own."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Target {
    /// The job, such as j3
    id: String,
}

#[derive(Subcommand)]
enum Command {
    /// List jobs: those that need attention, then those that run, then the rest
    Ls {
        /// Print a JSON array, newest first
        #[arg(long)]
        json: bool,
        /// Only those that run or are queued
        #[arg(long)]
        running: bool,
    },
    /// Print a job's output, cleaned of escape codes and redraws, or that of several merged by time
    Logs(logs::Options),
    /// Print the lines of all logs that match, each behind its job and its number. Exits with 1 if none does
    Search {
        #[arg(value_name = "RE")]
        pattern: String,
    },
    /// Watch a job live, and type into it if it has a terminal. Ctrl+] leaves
    Attach(Target),
    /// Type standard input into a job that has a terminal
    Send(Target),
    /// Stop a job and start it again with this shell's environment, and print the new id
    Restart(Target),
    /// Wait for a job's end, and exit with its code
    ///
    /// A job with no code of its own gives 128 + its signal, 124 if it timed out, 143 if it was stopped and 125
    /// otherwise.
    Wait(Target),
    /// Stop a job and all its processes: SIGTERM, then SIGKILL after 3 seconds
    Kill(Target),
    /// Start a detached job in this directory, and print its id
    Run {
        #[command(flatten)]
        options: start::Options,
        /// One argument is a shell line; several are a program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Start this project's services that aren't running, with what they need, and print the state of each
    ///
    /// They are declared in .pi/pi-bg-handoff.json or a Procfile, and outlive any Pi. Exits with 1 if one fails to come up.
    Up {
        /// Only these services
        names: Vec<String>,
    },
    /// Stop this project's services, each before what it needs
    Down {
        /// Only these services
        names: Vec<String>,
    },
    /// Show how long a command would stay in the foreground, and why. Runs nothing
    Explain {
        /// Print a JSON object
        #[arg(long)]
        json: bool,
        /// One argument is a shell line; several are a program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Try a command, a handoff, a stop, a terminal and a port here, and print what a bug report needs
    ///
    /// The trials run in a scratch store. Exits with 1 if one fails.
    Doctor,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Serve the Pi extension over standard input and output
    #[command(hide = true)]
    Serve,
    /// Listen on a loopback port for a while, for the doctor
    #[command(hide = true)]
    Listen,
    /// Carry out the plan of an agent's run that is in this file, and remove the file
    #[command(hide = true)]
    Agent {
        plan: std::path::PathBuf,
        /// Only say whether it can be carried out
        #[arg(long)]
        check: bool,
    },
    /// Print the output of a command that another extension runs, and exit with its code
    #[command(hide = true)]
    Relay { socket: std::path::PathBuf, ticket: String },
    /// Succeed once a queued job may start
    #[command(hide = true)]
    Gate { id: JobId },
}

pub fn run() -> ExitCode {
    let result = execute(Arguments::parse().command);
    result.unwrap_or_else(|error| {
        // A reader such as `head` has all it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        warn(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

#[expect(clippy::disallowed_methods, reason = "where a model uses the command line, its shell's result is redacted")]
fn call() -> Call {
    Call::unguarded()
}

fn warn(message: &str) {
    let _ = writeln!(io::stderr(), "bg-handoff: {message}");
}

fn execute(command: Command) -> Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout());
    let store = || anyhow::Ok(Store::in_agent_dir(&config::agent_dir()?));
    let config = || {
        let config = Config::load(&config::agent_dir()?).with_project(".".as_ref());
        config.problems.iter().for_each(|problem| warn(&format!("{}: {problem}", config.path.display())));
        anyhow::Ok(config)
    };
    let open = |config| {
        let viewer = Viewer { agent: None, cwd: current_dir().unwrap_or_default() };
        anyhow::Ok(Jobs::open(store()?, config, viewer, std::env::temp_dir())?)
    };
    let quietly = || open(Config::load(&config::agent_dir()?).with_project(".".as_ref()));
    let find = |id: &str, will_change| quietly().and_then(|jobs| Ok((jobs::find(&jobs, id, will_change)?, jobs)));
    let mut code = 0;
    match command {
        Command::Ls { json, running } => jobs::list(&quietly()?, json, running, out)?,
        Command::Search { pattern } => code = logs::search(&*quietly()?, &pattern, out)?,
        Command::Logs(options) => code = logs::print(&quietly()?, &options, out)?,
        Command::Attach(Target { id }) => attach::attach(find(&id, true)?.0)?,
        Command::Send(Target { id }) => attach::send(find(&id, true)?.0)?,
        Command::Restart(Target { id }) => start::restart(&id, quietly, out)?,
        Command::Up { names } => code = start::up(&*quietly()?, &names, out)?,
        Command::Down { names } => writeln!(out, "{}", engine::services::down(&*quietly()?, &names, &call())?)?,
        Command::Wait(Target { id }) => code = find(&id, false).and_then(|(entry, jobs)| jobs::wait(&jobs, entry))?,
        Command::Kill(Target { id }) => {
            code = find(&id, true).and_then(|(entry, jobs)| jobs::kill(&jobs, entry, out))?
        }
        Command::Run { options, command } => start::run(&*open(config()?)?, options, shell_line(command)?, out)?,
        Command::Gate { id } => code = u8::from(!engine::launch::gate::opens(&*quietly()?, id, &call())?),
        Command::Explain { json, command } => explain::print(&store()?, &config()?, &shell_line(command)?, json, out)?,
        Command::Completions { shell } => {
            // The generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "bg-handoff", &mut script);
            out.write_all(&script)?;
        }
        Command::Doctor => code = doctor::examine(&store()?, &Config::load(&config::agent_dir()?), out)?,
        Command::Agent { plan, check: true } => agents::check(&plan)?,
        Command::Agent { plan, check: false } => code = agents::carry_out(&plan)?,
        Command::Relay { socket, ticket } => {
            let connection =
                relay::connect(&socket, &ticket).context("Pi can't be reached, so the command has not run")?;
            code = if let End::Code(code) = relay::follow(connection, out)? { relay::exit_code(code) } else { 1 };
        }
        Command::Listen => doctor::listen()?,
        Command::Serve => engine::server::serve()?,
    }
    out.flush()?;
    Ok(code.into())
}

fn shell_line(words: Vec<String>) -> Result<String> {
    match <[String; 1]>::try_from(words) {
        Ok([line]) => Ok(line),
        Err(words) => Ok(shlex::try_join(words.iter().map(String::as_str))?),
    }
}

fn current_dir() -> Result<String> {
    std::env::current_dir()?
        .into_os_string()
        .into_string()
        .map_err(|path| anyhow::anyhow!("The path {path:?} is not UTF-8."))
}
