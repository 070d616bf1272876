//! What a job's environment has beyond Pi's.

/// Python would hold its output back from a pipe. This changes the order of its output and its errors, so it is only for
/// a server or for what starts as a job.
pub fn prepare_for_job(env: &mut Vec<(String, String)>) {
    if !env.iter().any(|(name, _)| name == "PYTHONUNBUFFERED") {
        env.push(("PYTHONUNBUFFERED".into(), "1".into()));
    }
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
