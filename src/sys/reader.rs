//! Which process reads a terminal.

use super::{Process, SHELLS, arguments, directory, has_pipe_as_input, processes_in_group};

/// Where the program is that reads a terminal with this foreground group. A typed `cd` holds for later lines, unlike
/// one in a call of the host's shell.
///
/// The reader is the newest in the group whose input is no pipe. But an interactive shell gives each command a group of
/// its own, so what shares the shell's group is only a process substitution.
pub fn directory_of_reader(foreground: i32) -> Option<String> {
    let rank = |it: &Process| (is_interactive_shell(it), !has_pipe_as_input(it.pid), it.started, it.pid);
    let reader = processes_in_group(foreground).into_iter().max_by_key(rank)?;
    let directory = directory(reader.pid)?;
    // The system also names a directory that has been removed.
    Some(directory.ancestors().find(|directory| directory.is_dir())?.display().to_string())
}

fn is_interactive_shell(process: &Process) -> bool {
    process.pid == process.group && SHELLS.contains(&process.name.as_str()) && has_only_options(&arguments(process.pid))
}

/// Whether a shell with these arguments has been given neither a command nor a script.
fn has_only_options(arguments: &[String]) -> bool {
    let takes_value = |option: &str| ["--rcfile", "--init-file", "-o", "-O"].contains(&option);
    arguments.windows(2).all(|pair| pair[1].starts_with('-') || takes_value(&pair[0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_of_an_option_is_no_script() {
        let lines = ["bash", "bash --rcfile rc -i", "bash -o vi", "bash -c vite", "bash --rcfile rc start.sh"];
        assert_eq!(lines.map(|line| has_only_options(&shlex::split(line).unwrap())), [true, true, true, false, false]);
    }
}
