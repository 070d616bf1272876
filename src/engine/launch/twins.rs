//! Jobs that stand in a new one's way: those of the same command and directory, and those that hold its port.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::engine::jobs::{Entry, Jobs};
use crate::engine::messages::wording;
use crate::engine::protocol::redacted::urls_of;
use crate::engine::protocol::{Call, Redacted, Run};
use crate::output::IN_USE;
use crate::route::Caller;

/// The directory and the command, without what makes no difference to what runs.
pub fn key(cwd: &str, command: &str) -> (String, String) {
    let command = command.trim();
    let change = command.strip_prefix("cd ").and_then(|rest| rest.split_once("&&"));
    if let Some((target, rest)) = change
        && let Some([target]) = shlex::split(target).as_deref()
        && let Ok(target) = Path::new(cwd).join(target).canonicalize()
    {
        let is_the_same = Path::new(cwd).canonicalize().is_ok_and(|here| here == target);
        return key(if is_the_same { cwd } else { target.to_str().unwrap_or(cwd) }, rest);
    }
    let command = command.strip_suffix(" 2>&1").filter(|rest| !rest.contains('>')).unwrap_or(command);
    let has_quotes = command.contains(['"', '\'', '\\', '\n']);
    (
        cwd.into(),
        if has_quotes { command.trim_end().into() } else { command.split_whitespace().collect::<Vec<_>>().join(" ") },
    )
}

/// Those of which some process still runs, newest first.
pub fn of(jobs: &Jobs, run: &Run, counts: impl Fn(&Entry) -> bool) -> Vec<Entry> {
    let is_visible = |entry: &Entry| !entry.job.record.spec.hidden || run.caller == Caller::Person;
    let is_command = run.job.as_ref().is_none_or(|job| job.answer.is_none());
    let mut twins = jobs.table.select(|it| is_command && is_visible(it) && !it.job.is_over() && counts(it));
    let own = (!twins.is_empty()).then(|| key(&run.cwd, &run.command));
    // Two services may differ only in their variables.
    twins.retain(|twin| {
        run.declared()
            .zip(run.name())
            .is_none_or(|(_, name)| !twin.job.record.spec.is_declared() || twin.job.is_named(name))
    });
    twins.retain(|twin| Some(key(&twin.job.record.spec.cwd, &twin.job.record.spec.command)) == own);
    twins
}

/// Where the agent's job of that command runs, or else last ran, if that is not the project's directory. A name picks
/// among several, and stands in for a command that has changed.
pub fn directory_of(jobs: &Jobs, command: &str, name: Option<&str>) -> Result<Option<String>> {
    let viewer = &jobs.table.viewer;
    let is_named = |entry: &Entry| name.is_some_and(|name| entry.job.is_named(name));
    let is_twin = |Entry { job, .. }: &Entry| {
        let spec = &job.record.spec;
        key(&spec.cwd, &spec.command) == key(&spec.cwd, command)
    };
    let mut found = jobs.table.select(|entry| viewer.owns(&entry.job) && !entry.job.record.spec.is_declared());
    let runs_by_name = |entry: &Entry| name.is_some_and(|name| entry.job.runs_as(name));
    if found.iter().any(runs_by_name) {
        found.retain(runs_by_name);
    }
    if found.iter().any(is_twin) {
        found.retain(is_twin);
        if found.iter().any(is_named) {
            found.retain(is_named);
        }
    } else {
        found.retain(is_named);
    }
    if found.iter().all(|entry| entry.job.is_over()) {
        found.truncate(1);
    } else {
        found.retain(|entry| !entry.job.is_over());
    }
    let directories: BTreeSet<&String> = found.iter().map(|entry| &entry.job.record.spec.cwd).collect();
    if directories.contains(&viewer.cwd) {
        return Ok(None);
    }
    ensure!(
        directories.len() <= 1,
        wording::not_restarted("that command runs in several directories, so give workdir")
    );
    Ok(directories.first().map(|directory| directory.to_string()))
}

/// A service that another `up` has started since this one made its plan.
pub fn started_meanwhile(jobs: &Jobs, run: &Run) -> Option<Entry> {
    let job = run.job.as_ref().filter(|job| run.declared().is_some() && job.restart != Some(true))?;
    of(jobs, run, |twin| twin.job.ending.is_none() && Some(twin.job.id()) != job.replaces).into_iter().next()
}

/// The guard lifts when the shell exits, though a restart also stops what that left. Of others' jobs, only servers
/// count, and the restarts of the job that is being restarted.
pub fn refuse(jobs: &Jobs, run: &Run, leaving: &[Entry], call: &Call) -> Result<()> {
    let stays = |twin: &Entry| leaving.iter().all(|other| other.job.id() != twin.job.id());
    for twin in of(jobs, run, |twin| twin.job.ending.is_none() && !twin.job.record.leftover && stays(twin)) {
        let (viewer, is_restart) = (&jobs.table.viewer, leaving.iter().any(|old| old.lineage == twin.lineage));
        let is_own = is_restart || viewer.agent.is_none() || viewer.owns(&twin.job);
        let advice = viewer.agent.as_ref().map(|_| (run.caller, call.tools()));
        ensure!(!is_own, wording::duplicate(&twin.job, twin.in_session, advice));
        let Entry { job, keeper, .. } = jobs.current(twin.job.id(), None, call)?;
        let whose = viewer.foreign(&twin).unwrap_or("another Pi");
        ensure!(keeper.is_none() || !job.serves(), wording::foreign_duplicate(&job, &job.monitor.urls, whose));
    }
    Ok(())
}

/// For a command that has failed with this output, the job that listens on the port that it wanted.
pub fn port_holder(jobs: &Jobs, command: &str, output: &str, call: &Call) -> Option<Redacted> {
    let last_lines: Vec<&str> = output.lines().rev().take(60).collect();
    last_lines.iter().find(|line| IN_USE.is_in(line))?;
    let numbers = || last_lines.iter().chain([&command]).flat_map(|line| line.split(|it: char| !it.is_ascii_digit()));
    let is_wanted = |url: &Redacted| numbers().any(|number| url.trim_end_matches('/').ends_with(&format!(":{number}")));
    let running = jobs.all_current(|entry| !entry.job.is_over() && !entry.job.record.spec.hidden, call);
    running.iter().find_map(|it| {
        Some(wording::port_holder(&it.job, &urls_of(&it.job.monitor).into_iter().find(is_wanted)?, call))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_makes_no_difference_is_left_out() {
        let same =
            ["npm  run dev ", "npm run dev 2>&1", "cd /usr && npm run dev", "cd . && cd '../usr/' && npm run dev 2>&1"];
        same.iter().for_each(|command| assert_eq!(key("/usr", command), key("/usr", "npm run dev"), "{command}"));
        assert_eq!(key("/", "cd usr && npm run dev"), key("/usr", "npm run dev"));
        let others = ["cd bin && npm run dev", "cd $DIR && npm run dev", "cd .; npm run dev", "npm run dev >log 2>&1"];
        others.iter().for_each(|command| assert_ne!(key("/usr", command), key("/usr", "npm run dev"), "{command}"));
        assert_ne!(key("/", "echo 'a  b'"), key("/", "echo 'a b'"));
        assert_ne!(key("/", "make >log 2>&1"), key("/", "make >log"));
    }
}
