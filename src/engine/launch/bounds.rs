//! What keeps the model within the bounds of its shell, which a prefix, a script or another extension may set.
//!
//! A service's files are read, and its directory and variables are set, outside that shell, and the model can write
//! those files. Another's terminal runs outside it altogether.

use std::fs::File;
use std::io::Read;

use anyhow::{Result, bail, ensure};

use crate::engine::protocol::{Run, ShellSetup};
use crate::engine::services::check_of_env_file;
use crate::route::Caller;
use crate::services::ENV_FILE;

const ADVICE: &str = "This service was not started, so ask the user to start it.";
/// With these a variable runs code as a shell starts, or picks the programs of the text before the command.
const EARLY_NAMES: [&str; 7] = ["BASH_ENV", "ZDOTDIR", "HOME", "PATH", "SHELLOPTS", "BASHOPTS", "PS4"];
const EARLY_PREFIXES: [&str; 3] = ["LD_", "DYLD_", "BASH_FUNC_"];

pub fn ensure_service_stays_within_shell(run: &Run) -> Result<()> {
    let Some(declared) = run.declared() else { return Ok(()) };
    if run.caller == Caller::Person {
        return Ok(());
    }
    let is_relayed = run.relayed == Some(true);
    let shell_has = |name: &String| {
        let variable = (name.clone(), std::env::var(name).unwrap_or_default());
        !is_relayed && run.env.contains(&variable)
    };
    if let Some(name) = declared.inherited.iter().find(|name| !shell_has(name)) {
        bail!(".env takes {name} from the environment, which another extension's shell may hide. {ADVICE}");
    }
    let may_hide_files = is_relayed || has_prefix(run);
    ensure!(
        !(may_hide_files && declared.is_linked),
        "Its file is a link, and the shell may hide where that leads. {ADVICE}"
    );
    if is_relayed {
        return Ok(());
    }
    if declared.has_setup && run.argv.first().is_some_and(|shell| is_script(shell)) {
        bail!("The shell here is a script, and the service's .env, cwd or env would hold outside that. {ADVICE}");
    }
    if has_prefix(run)
        && let Some((name, _)) = declared.env.iter().find(|(name, _)| acts_early(name))
    {
        bail!("The service's {name} would act before the prefix that each command has here. {ADVICE}");
    }
    Ok(())
}

/// A prefix may put the rest of its script into a sandbox, so the model's service first looks at `.env` from there.
pub fn check_env_file_behind_prefix(run: &mut Run) {
    if run.caller == Caller::Person || run.relayed == Some(true) || !has_prefix(run) {
        return;
    }
    let Some(hash) = run.declared().and_then(|declared| declared.env_file_hash.as_ref()) else { return };
    let check = check_of_env_file(&format!("{}/{ENV_FILE}", run.cwd), hash);
    if let Some(script) = run.argv.last_mut()
        && let Some(prefix) = script.strip_suffix(&run.command)
    {
        *script = format!("{prefix}{check}; {}", run.command);
    }
}

pub fn ensure_may_type_into_anothers_job(shell: &ShellSetup) -> Result<()> {
    ensure!(
        !shell.has_prefix && !is_script(&shell.program),
        "Nothing was typed. Your commands run behind a prefix or in a shell script here, and that terminal may not. Start one of your own."
    );
    Ok(())
}

fn has_prefix(run: &Run) -> bool {
    run.argv.last() != Some(&run.command)
}

fn acts_early(name: &str) -> bool {
    EARLY_NAMES.contains(&name) || EARLY_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn is_script(program: &str) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}
