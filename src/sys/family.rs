//! Which processes belong to a command, and the only place that signals them.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Process, ProcessId, ProcessTable, adopts_orphans, os};

/// The means of recognising one command's processes.
#[derive(Clone, Default)]
pub struct Family {
    keeper: Option<i32>,
    /// The shell's pid, which is also the id of its session.
    session: Option<i32>,
    stream: Option<String>,
    /// Members at the last count. Where orphans aren't adopted, this may be the only trace of one.
    known: HashSet<ProcessId>,
    /// Fixed when a stop begins: a process that the stop itself orphans is no daemon.
    spared: Option<HashSet<ProcessId>>,
}

#[derive(Default)]
pub struct Census {
    /// Zombies included, since they give away the group of a process that forks faster than it can be listed.
    members: Vec<Process>,
    /// Processes that left the command for good, with their descendants.
    pub daemons: Vec<Process>,
}

impl Family {
    pub fn under(keeper: i32, shell: i32, stream: Option<String>) -> Self {
        Self { keeper: Some(keeper), session: Some(shell), stream, ..Self::default() }
    }

    /// All that this process, the leader of a session, has started. None of it counts as a daemon.
    pub fn own() -> Self {
        let own = std::process::id() as i32;
        Self { spared: Some(HashSet::new()), ..Self::under(own, own, None) }
    }

    /// For a command whose keeper is gone. The caller vouches that `session` and `stream` are still the command's.
    pub fn orphaned(session: Option<i32>, stream: Option<String>, known: &[ProcessId]) -> Self {
        // Sessions 0 and 1 hold the system's own processes, and only a damaged record can name them.
        let session = session.filter(|&session| session > 1);
        Self { session, stream, known: known.iter().copied().collect(), ..Self::default() }
    }

    pub fn shell(&self) -> Option<i32> {
        self.session
    }

    /// A table that holds all of this family. Where the system can name descendants, its cost doesn't grow with the machine.
    pub fn table(&self) -> ProcessTable {
        let below = self.keeper.filter(|_| adopts_orphans()).and_then(os::descendants);
        below.unwrap_or_else(os::processes).into_iter().collect()
    }

    pub fn count(&mut self, table: &ProcessTable) -> Census {
        let stream = self.stream.clone();
        self.count_with(table, |process| stream.as_ref().is_some_and(|stream| os::holds(process.pid, stream)))
    }

    /// Counts, and from now on spares these daemons and no others.
    pub fn count_for_stop(&mut self, table: &ProcessTable) -> Census {
        let census = self.count(table);
        self.spared.get_or_insert_with(|| census.daemons.iter().map(Process::id).collect());
        census
    }

    fn count_with(&mut self, table: &ProcessTable, holds_output: impl Fn(&Process) -> bool) -> Census {
        let in_session = |process: &Process| Some(process.session) == self.session;
        let mut roots: Vec<&Process> = self.keeper.map_or(&[][..], |keeper| table.children(keeper)).iter().collect();
        if self.keeper.is_none() || !adopts_orphans() {
            // A look at descriptors is dear, and nothing of the command is older than its shell, or else its keeper.
            let start_of = |pid| table.all().find(|process| Some(process.pid) == pid).map(|process| process.started);
            let since = self.keeper.and(start_of(self.session).or(start_of(self.keeper))).unwrap_or(0);
            let may_be_orphan = |process: &Process| process.started >= since;
            roots.extend(table.all().filter(|process| {
                in_session(process)
                    || self.known.contains(&process.id())
                    || (may_be_orphan(process) && holds_output(process))
            }));
        }
        let mut census = Census::default();
        let mut seen: HashSet<i32> = self.keeper.into_iter().chain([std::process::id() as i32]).collect();
        for root in roots {
            let tree = descend(table, root, &mut seen);
            let is_daemon = match &self.spared {
                Some(spared) => spared.iter().any(|daemon| daemon.pid == root.session || *daemon == root.id()),
                None => !(root.zombie || root.exiting || in_session(root) || tree.iter().any(&holds_output)),
            };
            if is_daemon { &mut census.daemons } else { &mut census.members }.extend(tree);
        }
        census.daemons.retain(|daemon| !daemon.zombie);
        self.known = census.members.iter().map(Process::id).collect();
        census
    }
}

fn descend(table: &ProcessTable, root: &Process, seen: &mut HashSet<i32>) -> Vec<Process> {
    let mut tree = Vec::new();
    let mut pending = vec![root];
    while let Some(process) = pending.pop() {
        if seen.insert(process.pid) {
            tree.push(process.clone());
            pending.extend(table.children(process.pid));
        }
    }
    tree
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Target {
    Group(i32),
    Process(i32),
}

impl Census {
    pub fn living(&self) -> impl Iterator<Item = &Process> {
        self.members.iter().filter(|process| !process.zombie)
    }

    /// A living member whose parent is none, and whose end is therefore not a mere step of another's.
    pub fn eldest(&self) -> Option<&Process> {
        let pids: HashSet<i32> = self.living().map(|process| process.pid).collect();
        self.living().find(|process| process.started > 0 && !pids.contains(&process.parent))
    }

    /// The caller has not reaped this shell, so its pid and group are its own, whatever the table shows.
    pub fn vouch_for(&mut self, shell: i32, has_exited: bool) {
        if self.members.iter().all(|member| member.pid != shell) {
            let hidden = Process::hidden(shell, std::process::id() as i32);
            self.members.extend(hidden.map(|process| Process { zombie: has_exited, ..process }));
        }
    }

    /// Each with the pid that holds it.
    pub fn listening(&self) -> Vec<(SocketAddr, i32)> {
        os::listening(&self.living().map(|process| process.pid).collect::<Vec<_>>())
    }

    /// Whole groups where possible, since the kernel lets no fork slip past a signal to a group. Parents come first.
    fn targets(&self) -> Vec<Target> {
        // SAFETY: takes no argument, and can't fail.
        let own_group = unsafe { libc::getpgrp() };
        let shared = |group: i32| group == own_group || self.daemons.iter().any(|daemon| daemon.group == group);
        let target = |process: &Process| match shared(process.group) {
            true => Target::Process(process.pid),
            false => Target::Group(process.group),
        };
        // 0 means our own group, 1 is init, and the group 1 is written -1: everything.
        let is_one_of_ours = |(Target::Group(id) | Target::Process(id)): &Target| *id > 1;
        let parents: HashMap<i32, i32> = self.members.iter().map(|process| (process.pid, process.parent)).collect();
        let depth = |pid| std::iter::successors(Some(pid), |pid| parents.get(pid).copied()).take(64).count();
        let mut by_depth: Vec<&Process> = self.members.iter().collect();
        by_depth.sort_by_cached_key(|process| depth(process.pid));
        let mut seen = HashSet::new();
        by_depth.into_iter().map(target).filter(|target| is_one_of_ours(target) && seen.insert(*target)).collect()
    }

    /// A process that refuses the signal shows in the next count.
    pub fn signal(&self, signal: Signal) {
        let mut targets = self.targets();
        // A shell goes on to its next command when its child is paused. But a group that is still paused when its
        // parent dies gets a SIGHUP.
        if signal == Signal::CONT {
            targets.reverse();
        }
        targets.into_iter().for_each(|target| target.signal(signal));
    }

    /// It does nothing unless that whole group is among the members.
    pub fn signal_group(&self, group: i32, signal: Signal) {
        if self.targets().contains(&Target::Group(group)) {
            Target::Group(group).signal(signal);
        }
    }
}

impl Target {
    fn signal(self, signal: Signal) {
        let _ = match self {
            Self::Group(id) => Pid::from_raw(id).map(|group| kill_process_group(group, signal)),
            Self::Process(id) => Pid::from_raw(id).map(|pid| kill_process(pid, signal)),
        };
    }
}

impl ProcessId {
    /// For our own processes, which a SIGSTOP would keep from enforcing a limit or obeying a stop.
    pub fn resume(&self) {
        self.signal_if(Signal::CONT, |process| process.stopped);
    }

    /// For a keeper, which then stops its job.
    pub fn terminate(&self) {
        self.signal_if(Signal::TERM, |_| true);
        self.resume();
    }

    fn signal_if(&self, signal: Signal, applies: impl Fn(&Process) -> bool) {
        let found = self.find().filter(|process| applies(process) && process.pid > 1);
        if let Some(pid) = found.and_then(|process| Pid::from_raw(process.pid)) {
            let _ = kill_process(pid, signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;
    use std::process::Command;

    use super::*;

    // Above any real pid. Nothing here sends a signal.
    const KEEPER: i32 = 9_000_000;
    const SHELL: i32 = KEEPER + 1;
    const OTHER: i32 = KEEPER + 2;

    fn process(pid: i32, parent: i32, session: i32) -> Process {
        Process {
            pid,
            parent,
            group: session,
            session,
            started: 1,
            zombie: false,
            exiting: false,
            stopped: false,
            name: String::new(),
        }
    }

    fn pids(processes: &[Process]) -> BTreeSet<i32> {
        processes.iter().map(|process| process.pid).collect()
    }

    #[test]
    fn a_daemon_has_its_own_session_no_parent_and_no_hold_on_the_output() {
        for (parent, session, holds, is_daemon) in [
            (KEEPER, OTHER, false, true),
            (SHELL, OTHER, false, false),
            (KEEPER, SHELL, false, false),
            (KEEPER, OTHER, true, false),
        ] {
            let table = [process(SHELL, KEEPER, SHELL), process(OTHER, parent, session)].into_iter().collect();
            let census = Family::under(KEEPER, SHELL, None).count_with(&table, |_| holds);
            assert_eq!(pids(&census.daemons).contains(&OTHER), is_daemon);
            assert_eq!(pids(&census.members).contains(&OTHER), !is_daemon);
        }
    }

    #[test]
    fn a_process_that_the_stop_orphans_is_not_spared() {
        let mut family = Family::under(KEEPER, SHELL, None);
        family.count_for_stop(&[process(SHELL, KEEPER, SHELL), process(OTHER, SHELL, OTHER)].into_iter().collect());
        let census = family.count(&[process(OTHER, KEEPER, OTHER)].into_iter().collect());
        assert_eq!(pids(&census.members), BTreeSet::from([OTHER]));
    }

    #[test]
    fn a_process_that_has_begun_to_exit_is_no_daemon() {
        let table = [Process { exiting: true, ..process(OTHER, KEEPER, -1) }].into_iter().collect();
        assert_eq!(pids(&Family::under(KEEPER, SHELL, None).count(&table).members), BTreeSet::from([OTHER]));
    }

    #[test]
    fn the_eldest_is_the_subshell_and_not_its_command() {
        let members = vec![process(OTHER + 1, OTHER, SHELL), process(OTHER, 1, SHELL)];
        assert_eq!(Census { members, daemons: Vec::new() }.eldest().map(|it| it.pid), Some(OTHER));
    }

    #[test]
    fn a_shell_that_the_table_hides_still_counts() {
        let (mut census, own) = (Census::default(), std::process::id() as i32);
        census.vouch_for(own, false);
        assert_eq!(census.living().map(|it| it.pid).collect::<Vec<_>>(), [own]);
        assert!(census.eldest().is_none(), "it can't be watched");
    }

    #[test]
    fn a_group_and_a_session_may_have_begun_outside_the_pid_namespace() {
        let in_namespace = |program: &Path, tests: &[&str]| {
            Command::new("unshare").args(["-rpf", "--mount-proc"]).arg(program).args(tests).output()
        };
        if in_namespace(Path::new("true"), &[]).is_ok_and(|allowed| allowed.status.success()) {
            let tests = ["a_shell_that_the_table_hides_still_counts", "no_target_is_zero_one_or_negative"];
            let report = in_namespace(&std::env::current_exe().unwrap(), &tests).unwrap().stdout;
            let report = String::from_utf8_lossy(&report);
            assert!(report.contains("ok. 2 passed"), "{report}");
        }
    }

    #[test]
    fn the_sessions_of_the_system_are_nobodys() {
        for session in [0, 1] {
            let table = [process(OTHER, 1, session)].into_iter().collect();
            assert!(Family::orphaned(Some(session), None, &[]).count(&table).members.is_empty());
        }
    }

    #[test]
    fn no_target_is_zero_one_or_negative() {
        let members = [-1, 0, 1, SHELL].map(|id| process(id, KEEPER, id)).to_vec();
        assert_eq!(Census { members, daemons: Vec::new() }.targets(), [Target::Group(SHELL)]);
    }

    #[test]
    fn a_group_comes_after_that_of_its_parent() {
        let [child, grandchild] = [OTHER + 1, OTHER];
        let deep = process(OTHER + 2, grandchild, SHELL);
        let members = vec![
            process(child, SHELL, child),
            process(SHELL, KEEPER, SHELL),
            deep,
            process(grandchild, child, grandchild),
        ];
        assert_eq!(Census { members, daemons: Vec::new() }.targets(), [SHELL, child, grandchild].map(Target::Group));
    }
}
