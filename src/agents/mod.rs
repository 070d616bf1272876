//! Runs child Pis as the command of one job. What it prints is the job's log, and it ends with 0 only if there is a
//! whole answer.

mod attest;
mod child;
mod fusion;
mod plan;
mod prompt;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::control;
use crate::job::{ANSWER_FILE, FOLDER_VARIABLE};
use crate::output::one_line;
use crate::sys::{self, Family, files};
use child::Runner;
use plan::{Plan, Work};

fn read(path: &Path) -> Result<Plan> {
    files::read_json(path)?.context("The plan is missing.")
}

/// Finds what would make the run fail, and starts nothing.
pub fn check(path: &Path) -> Result<()> {
    match read(path)?.work {
        Work::Delegate { child, task } => child.ensure_fits(&prompt::for_child(&task, &[]), 0),
        Work::Fusion(fusion) => fusion.check(),
        Work::Attested(attested) => attested.check().map(drop),
    }
}

/// Returns the exit code.
pub fn carry_out(path: &Path) -> Result<u8> {
    let Plan { pi, work } = read(path)?;
    std::fs::remove_file(path)?;
    let folder = PathBuf::from(std::env::var_os(FOLDER_VARIABLE).context("This must run as a job.")?);
    let runner = Runner::new(pi, folder.clone());
    // A child's commands run in sessions of their own, and would pass for daemons once orphaned.
    sys::adopt_orphans();
    say_cost_if_stopped(runner.clone())?;
    let answer = match work {
        Work::Delegate { child, task } => {
            runner.ask("delegate", &child, &prompt::for_child(&task, &[])).map(|reply| reply.text)
        }
        Work::Fusion(fusion) => fusion.run(&runner),
        Work::Attested(attested) => attested.run(&runner),
    };
    let write = |answer: String| files::replace(&folder.join(ANSWER_FILE), |file| file.write_all(answer.as_bytes()));
    let outcome = answer.and_then(|answer| write(answer).context("the answer can't be written"));
    stop_children();
    if let Err(error) = &outcome {
        say(&format!("Error: {error:#}"));
    }
    say(&runner.cost());
    Ok(outcome.is_err().into())
}

fn say_cost_if_stopped(runner: Runner) -> Result<()> {
    let mut signals = Signals::new([SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        signals.forever().next();
        // Held, so that this line is the last.
        let _log = std::io::stdout().lock();
        say(&runner.cost());
        signal_hook::low_level::emulate_default_handler(SIGTERM)
    })?;
    Ok(())
}

/// One line of the log.
fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", one_line(line, 900));
}

fn stop_children() {
    control::kill_all(Family::own());
}
