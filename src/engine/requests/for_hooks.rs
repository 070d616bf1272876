//! What hooks are to be told of a job, in a host that gives a tool's call and result to them itself.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::engine::jobs::Jobs;
use crate::engine::protocol::JobForHooks;
use crate::engine::protocol::redacted::exit_code_for_hooks;
use crate::engine::protocol::redacted::typed::{self, History};
use crate::job::JobId;

static BARE_SHELL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[\s/])(ba|da|z|k|fi)?sh(\s+-\S+)*\s*$").expect("the pattern is tested"));

/// `offset` is the first line of the read that the hooks will get. With none, that read is of the end and the screen.
pub fn job_for_hooks(jobs: &Jobs, id: JobId, offset: Option<u64>) -> Result<JobForHooks> {
    let job = jobs.table.get(id)?.job;
    let spec = &job.record.spec;
    let history = History::of(&job);
    let part = history.part_around(offset.unwrap_or(u64::MAX));
    let reply = if is_only_shell(&spec.command) { history.replies_behind(&part).into_iter().next() } else { None };
    let cwd = match &reply {
        Some(reply) => reply.directory.as_deref().unwrap_or(spec.project()),
        None => &spec.cwd,
    };
    let mut typed_lines = history.commands_behind(&part);
    if offset.is_none() && job.monitor.printed.is_full_screen {
        let mut on_screen = history.commands_behind(&typed::lines_of_screen(&job.log().unwrap_or_default()));
        on_screen.retain(|command| !typed_lines.contains(command));
        typed_lines.extend(on_screen);
    }
    Ok(JobForHooks {
        command: spec.command.clone(),
        written: spec.written.clone(),
        cwd: cwd.to_owned(),
        typed: reply.map(|reply| reply.command),
        printed_by: with_typed_lines(&spec.command, typed_lines),
        exit_code: exit_code_for_hooks(&job),
    })
}

/// It is a shell with nothing before it, and only options after it.
fn is_only_shell(command: &str) -> bool {
    BARE_SHELL.is_match(command) && command.split_whitespace().skip(1).all(|word| word.starts_with('-'))
}

/// A redactor may know a command only by its start, so one that only starts a shell comes last.
fn with_typed_lines(command: &str, mut lines: Vec<String>) -> String {
    let place = if BARE_SHELL.is_match(command) { lines.len() } else { 0 };
    lines.insert(place, command.to_owned());
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typed_line_leads_only_the_command_of_a_bare_shell() {
        let joined = |command| with_typed_lines(command, vec!["env".into()]);
        assert_eq!(joined("/bin/zsh -f -i"), "env\n/bin/zsh -f -i");
        assert_eq!(joined("psql app"), "psql app\nenv");
        assert_eq!(joined("./deploy.sh"), "./deploy.sh\nenv");
    }
}
