//! Runs child Pis as the command of one job. What it prints is the job's log, and it ends with 0 only if there is a
//! whole answer.

mod attest;
mod child;
mod fetch;
mod fusion;
mod plan;
mod prompt;
mod public;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::control::{self, Traces};
use crate::job::{ANSWER_FILE, FOLDER_VARIABLE};
use crate::output::one_line;
use crate::sys::{ProcessId, files};
use child::Runner;
use plan::{Plan, Work};

fn read(path: &Path) -> Result<Plan> {
    files::read_json(path)?.context("The plan is missing.")
}

/// Finds what would make the run fail, and starts nothing.
pub fn check(path: &Path) -> Result<()> {
    match read(path)?.work {
        Work::Delegate { child, task } => child.ensure_fits(&prompt::for_child(&task, &[])),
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
    let answer = match work {
        Work::Delegate { child, task } => {
            runner.ask("delegate", &child, &prompt::for_child(&task, &[])).map(|reply| reply.text)
        }
        Work::Fusion(fusion) => fusion.run(&runner),
        Work::Attested(attested) => attested.run(&runner),
    };
    let write = |answer: String| files::replace(&folder.join(ANSWER_FILE), |file| file.write_all(answer.as_bytes()));
    let outcome = answer.and_then(|answer| write(answer).context("the answer can't be written"));
    if let Err(error) = &outcome {
        stop_children();
        say(&format!("Error: {error:#}"));
    }
    say(&runner.cost());
    Ok(outcome.is_err().into())
}

/// One line of the log.
fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", one_line(line, 900));
}

/// This process leads the job's session, and so finds all that it has started.
fn stop_children() {
    if let Some(shell) = ProcessId::of(std::process::id() as i32) {
        control::kill_orphans(Traces { shell, stream: None, left: &[] }, false);
    }
}
