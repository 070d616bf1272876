//! What keeps the model within the bounds of its shell, which a prefix, a script or another extension may set.
//!
//! A service's files are read outside that shell, and the model can write them. A terminal may run outside it altogether.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;

use anyhow::{Result, bail, ensure};

use crate::engine::protocol::{Declared, Run, ShellSetup};
use crate::engine::services::{BehindPrefix, behind_prefix, is_of_the_shell};
use crate::job::JobSpec;
use crate::output::sha256;
use crate::route::Caller;
use crate::sys;

const ADVICE: &str = "This service was not started, so ask the user to start it.";
/// These hold no secret, so it doesn't matter if the host or a prefix changes them.
const PUBLIC_NAMES: [&str; 12] =
    ["PATH", "HOME", "PWD", "OLDPWD", "USER", "LOGNAME", "UID", "SHELL", "TMPDIR", "LANG", "HOSTNAME", "TERM"];
/// A host or a terminal sets these by itself.
const NAMES_OF_HOSTS: [&str; 5] = ["AI_AGENT", "PI_OFFLINE", "SHLVL", "TMUX_PANE", "_"];
/// A `.env` often has these names of the shell's own, and no shell acts on them in a script.
const HARMLESS_NAMES: [&str; 10] =
    ["ERRNO", "UID", "GID", "GROUPS", "EUID", "EGID", "USERNAME", "COLUMNS", "LINES", "WATCH"];
/// A shell resets `IFS` as it starts, and `PWD` unless that names its directory. The latter may well hold a password.
const REPLACED_NAMES: [&str; 2] = ["IFS", "PWD"];

/// The text that the host or a gate has put before a command, and the rest of the script.
fn split_at_prefix(run: &Run) -> (&str, &str) {
    let script = run.argv.last().map_or("", String::as_str);
    let before_written = run.written.as_ref().and_then(|written| script.strip_suffix(written));
    let of_gate = before_written.filter(|prefix| prefix.ends_with('\n') || prefix.trim_end().ends_with([';', '&']));
    let prefix = of_gate.unwrap_or(prefix_of_host(run));
    script.split_at(prefix.len())
}

fn prefix_of_host(run: &Run) -> &str {
    run.argv.last().and_then(|script| script.strip_suffix(&run.command)).unwrap_or_default()
}

/// Such a prefix makes the command a part of its own last one, so no statement can stand between them.
fn is_unfinished(prefix: &str) -> bool {
    prefix.trim_end().ends_with(['\\', '|'])
}

/// Only the shell knows the environment to which `.env` refers, and its start file could replace a service's variables.
fn must_be_set_in_shell(declared: &Declared, run: &Run) -> bool {
    let has_references = !declared.templates.is_empty();
    match run.argv.first().and_then(|shell| shell.rsplit('/').next()) {
        _ if run.relayed == Some(true) => false,
        Some("zsh") => true,
        Some("bash") => has_references || run.env.iter().any(|(name, _)| name == "BASH_ENV"),
        Some("dash" | "sh") => has_references,
        _ => false,
    }
}

/// Gives `run` the variables of its service, if it is one. Behind a prefix, they and the directory are set after that.
pub fn set_up_service(run: &mut Run, project: &str) -> Result<()> {
    let Some(declared) = run.declared() else { return Ok(()) };
    let by_person = run.caller == Caller::Person;
    if !by_person {
        ensure_stays_within_shell(declared, run)?;
    }
    let (prefix, command) = split_at_prefix(run);
    let mut own_env = declared.env.clone();
    let sets_anything = declared.has_setup || !own_env.is_empty();
    let waits_for_shell = if prefix.is_empty() { must_be_set_in_shell(declared, run) } else { !is_unfinished(prefix) };
    if sets_anything && waits_for_shell {
        let checks_file = !prefix.is_empty() && !by_person;
        let BehindPrefix { script, env } = behind_prefix(declared, project, prefix, command, checks_file);
        own_env = env;
        run.argv.pop();
        run.argv.push(script);
    }
    run.env.retain(|(name, _)| own_env.iter().all(|(own, _)| own != name));
    run.env.extend(own_env);
    Ok(())
}

fn ensure_stays_within_shell(declared: &Declared, run: &Run) -> Result<()> {
    let is_relayed = run.relayed == Some(true);
    let (prefix, _) = split_at_prefix(run);
    let is_changed = !prefix.is_empty() || run.written.as_ref().is_some_and(|written| *written != run.command);
    let shell_has = |name: &str| {
        let Some((_, value)) = run.env.iter().find(|(own, _)| own == name) else { return false };
        let is_same = !is_changed && std::env::var(name).as_ref() == Ok(value);
        is_same || PUBLIC_NAMES.contains(&name)
    };
    if let Some(name) = declared.inherited.iter().find(|name| is_relayed || !shell_has(name)) {
        bail!(".env takes {name} from the environment, which a prefix or another extension may hide. {ADVICE}");
    }
    // Its command would show in the job, whatever the shell then refuses.
    let may_hide_files = is_relayed || !prefix_of_host(run).is_empty();
    ensure!(
        !(may_hide_files && declared.is_linked),
        "Its file is a link, and the shell may hide where that leads. {ADVICE}"
    );
    if is_relayed {
        return Ok(());
    }
    let is_wrapped = is_unfinished(prefix) || run.argv.first().is_some_and(|shell| is_script(shell));
    ensure!(
        !(is_wrapped && declared.has_setup),
        "The shell here is a script or wraps each command, and the service's .env, cwd or env would hold outside that. {ADVICE}"
    );
    if !prefix.is_empty()
        && let Some((name, _)) = declared.env.iter().find(|(name, value)| acts_as_shell_starts(name, value))
    {
        bail!("The service's {name} would act before the prefix that each command has here. {ADVICE}");
    }
    Ok(())
}

/// A name that no shell can export is set from the start. One of the shell's own may then run code, as `BASH_ENV` does,
/// or keep a prefix from working, as `FUNCNEST` does.
fn acts_as_shell_starts(name: &str, value: &str) -> bool {
    let is_plain_value = value.chars().all(|character| character.is_alphanumeric() || " -_.@+/,:".contains(character));
    let is_harmless = REPLACED_NAMES.contains(&name) || (HARMLESS_NAMES.contains(&name) && is_plain_value);
    is_of_the_shell(name) && !is_harmless
}

fn mark_of(program: &str, prefix: &str) -> String {
    sha256(format!("{program}\0{prefix}").as_bytes())[..16].to_owned()
}

/// It is the same for two terminals only if a host has started both in the same shell and behind the same prefix.
pub fn shell_mark(run: &Run) -> Option<String> {
    let has_terminal = run.job.as_ref()?.tty?;
    let program = run.argv.first()?;
    has_terminal.then(|| mark_of(program, prefix_of_host(run)))
}

/// Whether the host or an extension has taken a variable from the model's commands, or replaced its value.
fn hides_variables(shell: &ShellSetup) -> bool {
    let Some(env) = &shell.env else { return false };
    let is_kept = |(name, value): (String, String)| {
        let is_within = |(own, in_shell): &(String, String)| *own == name && in_shell.contains(&value);
        let is_public = PUBLIC_NAMES.iter().chain(&NAMES_OF_HOSTS).any(|public| *public == name);
        is_public || env.iter().any(is_within)
    };
    let as_text = |text: OsString| text.to_string_lossy().into_owned();
    let of_engine = std::env::vars_os().map(|(name, value)| (as_text(name), as_text(value)));
    // An extension may have removed one from the host before that has started the engine.
    let of_host = sys::first_environment(std::os::unix::process::parent_id() as i32);
    !of_engine.chain(of_host).all(is_kept)
}

/// Where the model's own shell has bounds, it types only into a terminal that its host has started within them.
pub fn ensure_may_type(spec: &JobSpec, is_foreign: bool, shell: &ShellSetup) -> Result<()> {
    let has_bounds = !shell.prefix.is_empty() || is_script(&shell.program) || hides_variables(shell);
    let is_within = !is_foreign && spec.shell_mark == Some(mark_of(&shell.program, &shell.prefix));
    ensure!(
        !has_bounds || is_within,
        "Nothing was typed. Your commands run behind a prefix, in a shell script or without some variables here, and that terminal may not. Start one of your own."
    );
    Ok(())
}

fn is_script(program: &str) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
