//! What a job's environment has beyond Pi's.

/// Python would hold its output back from a pipe.
pub fn prepare_for_job(env: &mut Vec<(String, String)>) {
    if !env.iter().any(|(name, _)| name == "PYTHONUNBUFFERED") {
        env.push(("PYTHONUNBUFFERED".into(), "1".into()));
    }
}

/// Whether some output goes to a filter, a file or a variable, where its order decides what the line does.
/// It goes by the text, so it also holds for a line that can't be parsed. A wrong yes only leaves a buffer as it is.
pub fn passes_output_on(command: &str) -> bool {
    let rest = command.replace("||", "").replace("2>&1", "").replace("2>/dev/null", "");
    rest.contains(['|', '>', '`']) || rest.contains("$(") || rest.contains("<(")
}

/// The terminal is ours, whatever Pi's is, and a pager would only wait there.
pub fn prepare_for_terminal(env: &mut Vec<(String, String)>, command: &str) {
    const PAGERS: [&str; 8] =
        ["PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER", "SYSTEMD_PAGER", "PSQL_PAGER", "BAT_PAGER"];
    // Ours would win over git's options, and each program's own variable over a `PAGER` that the line sets.
    let sets_pager =
        command.split_whitespace().any(|word| word.starts_with("PAGER=") && !["PAGER=", "PAGER=cat"].contains(&word));
    let git_pages = ["--paginate", "git -p ", "core.pager="]
        .iter()
        .any(|word| command.replace("core.pager=cat", "").contains(word));
    let is_asked_for =
        |name: &str| (git_pages && ["PAGER", "GIT_PAGER"].contains(&name)) || (name != "PAGER" && sets_pager);
    let pagers = PAGERS.iter().filter(|name| !is_asked_for(name)).map(|&name| (name, "cat"));
    // The emulator has no second character set, in which curses would draw its lines.
    let ours: Vec<(&str, &str)> = pagers.chain([("TERM", "xterm-256color"), ("NCURSES_NO_UTF8_ACS", "1")]).collect();
    env.retain(|(name, _)| !["COLUMNS", "LINES"].contains(&name.as_str()) && ours.iter().all(|(own, _)| own != name));
    env.extend(ours.into_iter().map(|(name, value)| (name.into(), value.into())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_passed_on_by_a_pipe_a_file_or_a_substitution() {
        for command in ["a | b", "a > file", "b $(a)", "b `a`", "b <(a)"] {
            assert!(passes_output_on(command), "{command}");
        }
        assert!(!passes_output_on("a 2>&1 || b < file"));
    }
}
