use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use procfs::net::TcpState;
use rustix::process::{Pid, PidfdFlags, Signal};
use rustix::time::ClockId;

use super::vitals::Activity;
use super::{Inheritance, Process};

pub const UPTIME_CLOCK: ClockId = ClockId::Boottime;

/// What one read gives of a file in `/proc`.
fn start_of<const BYTES: usize>(path: String) -> String {
    let mut buffer = [0; BYTES];
    let length = File::open(path).and_then(|mut file| file.read(&mut buffer)).unwrap_or(0);
    String::from_utf8_lossy(&buffer[..length]).into_owned()
}

/// The name, and the next 20 fields. `procfs` would parse fifty, and a table has thousands of rows.
fn with_stat<T>(pid: i32, read: impl FnOnce(&str, &[&str]) -> Option<T>) -> Option<T> {
    // qemu makes up a process's own `stat`, with another start time than others see. It leaves that of its thread alone.
    static OWN: LazyLock<i32> = LazyLock::new(|| std::process::id() as i32);
    let path = if pid == *OWN { format!("/proc/{pid}/task/{pid}/stat") } else { format!("/proc/{pid}/stat") };
    let stat = start_of::<1024>(path);
    // The name may hold spaces and brackets of its own.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    read(name, &rest.split(' ').take(20).collect::<Vec<_>>())
}

pub fn process(pid: i32) -> Option<Process> {
    with_stat(pid, |name, fields| process_from(pid, name, fields))
}

pub fn activity(process: &Process) -> Activity {
    let ms = |ticks: u64| ticks * 1000 / rustix::param::clock_ticks_per_second();
    let io = fs::read_to_string(format!("/proc/{}/io", process.pid)).unwrap_or_default();
    let count = |name| io.lines().find_map(|line| line.strip_prefix(name)?.parse::<u64>().ok()).unwrap_or(0);
    // An idle event loop wakes itself with writes of 8 bytes.
    let (stored, written) = (count("write_bytes: "), count("wchar: ").wrapping_sub(8 * count("syscw: ")));
    let activity = with_stat(process.pid, |_, fields| {
        let cpu_ms = ms(fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum());
        let is_runnable = matches!(fields[0], "R" | "D");
        Some(Activity { cpu_ms, is_runnable, started_uptime_ms: ms(process.started), stored, written })
    });
    activity.unwrap_or_default()
}

/// As far as their first 2 KB.
pub fn arguments(pid: i32) -> Vec<String> {
    start_of::<2048>(format!("/proc/{pid}/cmdline")).split_terminator('\0').map(str::to_owned).collect()
}

/// The variables with which it was started, whatever it has made of them since.
pub fn first_environment(pid: i32) -> Vec<(String, String)> {
    let Ok(bytes) = fs::read(format!("/proc/{pid}/environ")) else { return Vec::new() };
    let text = String::from_utf8_lossy(&bytes);
    let pairs = text.split('\0').filter_map(|entry| entry.split_once('='));
    pairs.map(|(name, value)| (name.into(), value.into())).collect()
}

pub fn directory(pid: i32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

pub fn has_pipe_as_input(pid: i32) -> bool {
    fs::read_link(format!("/proc/{pid}/fd/0")).is_ok_and(|target| target.to_string_lossy().starts_with("pipe:"))
}

pub fn ignores(pid: i32, signal: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & (1 << (signal - 1)) != 0)
}

/// False for one that polls, and where the system doesn't let us see.
pub fn reads(pid: i32, terminal: &str) -> bool {
    let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
    let descriptor = call
        .strip_prefix(&format!("{} 0x", libc::SYS_read))
        .and_then(|rest| u32::from_str_radix(rest.split(' ').next()?, 16).ok());
    let target = descriptor.and_then(|fd| fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok());
    target.is_some_and(|target| target.as_os_str() == terminal || target.as_os_str() == "/dev/tty")
}

fn process_from(pid: i32, name: &str, fields: &[&str]) -> Option<Process> {
    let &[state, parent, group, session, _, _, flags, .., threads, _, started] = fields else { return None };
    // A process whose first thread has exited shows as a zombie while its others run on.
    let is_last_thread = matches!(threads, "0" | "1");
    Some(Process {
        pid,
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        session: session.parse().ok()?,
        started: started.parse().ok()?,
        zombie: matches!(state, "Z" | "X") && is_last_thread,
        exiting: flags.parse::<u32>().ok()? & libc::PF_EXITING as u32 != 0 && is_last_thread,
        stopped: state == "T",
        name: name.to_owned(),
    })
}

pub fn processes() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// `None` on a kernel that is built without `CONFIG_PROC_CHILDREN`.
pub fn descendants(keeper: i32) -> Option<Vec<Process>> {
    // A keeper has one thread.
    let mut pending = children(format!("/proc/{keeper}/task/{keeper}").into())?;
    let (mut found, mut seen, own) = (Vec::new(), HashSet::new(), pending.clone());
    while let Some(pid) = pending.pop() {
        if seen.insert(pid) {
            found.extend(process(pid).or_else(|| own.contains(&pid).then(|| Process::hidden(pid, keeper))?));
            let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
            pending.extend(threads.filter_map(|thread| children(thread.path())).flatten());
        }
    }
    Some(found)
}

fn children(thread: PathBuf) -> Option<Vec<i32>> {
    let pids = fs::read_to_string(thread.join("children")).ok()?;
    Some(pids.split_whitespace().filter_map(|pid| pid.parse().ok()).collect())
}

/// Start times count from boot, so they tell processes apart only within one.
pub fn boot() -> u32 {
    boot_id().get(..8).and_then(|prefix| u32::from_str_radix(prefix, 16).ok()).unwrap_or(0)
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

/// Containers of one image share its machine id, but not their names.
pub fn host() -> Vec<u8> {
    [&fs::read("/etc/machine-id").unwrap_or_default(), rustix::system::uname().nodename().to_bytes()].concat()
}

pub fn pid_namespace() -> u64 {
    fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}

/// What a child of `parent` would begin with now.
pub fn inheritance(parent: i32) -> Inheritance {
    const RESOURCES: i32 = 16;
    let status = start_of::<256>(format!("/proc/{parent}/status"));
    let umask = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    let limit = |resource: i32| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: sets nothing, and fills `limit`.
        (unsafe { libc::prlimit(parent, resource as _, std::ptr::null(), &mut limit) } == 0)
            .then_some((resource, limit))
    };
    Inheritance { umask, limits: (0..RESOURCES).filter_map(limit).collect(), niceness: None }
}

fn descriptors(pid: i32) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| fs::read_link(entry.path()).ok()?.into_os_string().into_string().ok())
}

/// A name for the pipe or terminal behind `fd`, for `holds`.
pub fn stream_name(fd: BorrowedFd) -> Option<String> {
    fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).ok()?.into_os_string().into_string().ok()
}

pub fn holds(pid: i32, stream: &str) -> bool {
    descriptors(pid).any(|target| target == stream)
}

/// Keeps from our children every inherited descriptor that `parent` has closed since. A thread of Node may have a file
/// open for a moment, without close-on-exec, just as another starts the engine.
pub fn withhold_stray_descriptors(parent: i32) {
    for entry in fs::read_dir("/proc/self/fd").into_iter().flatten().flatten() {
        let Some(fd) = entry.file_name().to_str().and_then(|name| name.parse::<i32>().ok()) else { continue };
        if fd > 2 && fs::read_link(entry.path()).ok() != fs::read_link(format!("/proc/{parent}/fd/{fd}")).ok() {
            // SAFETY: takes no pointer, and every descriptor of our own has this flag already.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// With the inode of each socket.
fn listeners() -> impl Iterator<Item = (SocketAddr, u64)> {
    let entries = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    entries.filter(|entry| entry.state == TcpState::Listen).map(|entry| (entry.local_address, entry.inode))
}

/// The TCP addresses on which any of these processes listens, and which.
pub fn listening(pids: &[i32]) -> Vec<(SocketAddr, i32)> {
    let inode = |target: String| target.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok();
    let holders: HashMap<u64, i32> =
        pids.iter().flat_map(|&pid| descriptors(pid).filter_map(inode).map(move |inode| (inode, pid))).collect();
    if holders.is_empty() {
        return Vec::new();
    }
    listeners().filter_map(|(address, inode)| Some((address, *holders.get(&inode)?))).collect()
}

pub fn all_listening() -> Vec<SocketAddr> {
    listeners().map(|(address, _)| address).collect()
}

/// A descriptor that becomes readable when the process exits.
pub fn exit_watch(pid: i32) -> io::Result<OwnedFd> {
    let pid = Pid::from_raw(pid.max(0)).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::process::pidfd_open(pid, PidfdFlags::empty())?)
}

/// Only a parent learns it.
pub fn exit_status(_watch: BorrowedFd) -> Option<i32> {
    None
}

/// Started as /proc/self/exe, it would be listed as "exe".
pub fn name_keeper() {
    let _ = rustix::thread::set_name(c"bg-handoff");
}

/// Whether the system allows it.
pub fn set_adopting(adopts: bool) -> bool {
    rustix::process::set_child_subreaper(adopts.then(rustix::process::getpid)).is_ok()
}

/// A process that has had SIGSTOP would never notice that its parent is gone.
pub fn resume_when_orphaned() {
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::CONT));
}

/// This very build, even after an upgrade has replaced its file.
pub fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Large pipes count against a limit for each user, past which a pipe keeps its size.
pub fn widen_pipe(pipe: BorrowedFd, bytes: usize) {
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, bytes);
}

/// A second writer of the same pipe, with flags of its own. Without `/proc` it shares the first one's.
pub fn open_again(writer: &OwnedFd) -> io::Result<OwnedFd> {
    let opened = File::options().write(true).open(format!("/proc/self/fd/{}", writer.as_raw_fd()));
    opened.map(OwnedFd::from).or_else(|_| writer.try_clone())
}

/// Async-signal-safe. It asks the kernel directly, because glibc's `posix_spawn` leaves two signals ignored that
/// its `sigaction` refuses to touch.
pub fn reset_signal_dispositions() {
    let default_action = [0u64; 4];
    for signal in 1..=64 {
        // SAFETY: the zeroed buffer is a valid kernel `sigaction` (SIG_DFL) and outlives the call.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default_action.as_ptr(), std::ptr::null::<u8>(), 8) };
    }
}
