//! Thin calls. `darwin.rs` reads what they give.

use std::ffi::{OsString, c_int, c_void};
use std::io;
use std::mem::{MaybeUninit, size_of};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use rustix::time::ClockId;

use super::vitals::Activity;
use super::{Inheritance, Process, darwin};

pub const UPTIME_CLOCK: ClockId = ClockId::Monotonic;

/// # Safety
/// `T` must be plain data, and `fill` must write no more than the size it is given.
unsafe fn query<T>(fill: impl FnOnce(*mut c_void, c_int) -> c_int) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as c_int;
    // SAFETY: any bytes are a valid `T`.
    (fill(value.as_mut_ptr().cast(), size) == size).then(|| unsafe { value.assume_init() })
}

/// With no `room`, it gives the size that is needed instead.
fn sysctl(name: &[c_int], room: usize) -> Option<(usize, Vec<u8>)> {
    let (mut name, mut length, mut bytes) = (name.to_vec(), room, vec![0u8; room]);
    let buffer = if room == 0 { null_mut() } else { bytes.as_mut_ptr().cast() };
    // SAFETY: it is given the true sizes of the name and the buffer.
    let result = unsafe { libc::sysctl(name.as_mut_ptr(), name.len() as u32, buffer, &mut length, null_mut(), 0) };
    bytes.truncate(length);
    (result == 0).then_some((length, bytes))
}

/// Unlike `proc_pidinfo`, this shows the processes of other users too.
fn table(selector: c_int, which: i32, room: usize) -> Option<Vec<Process>> {
    let (_, records) = sysctl(&[libc::CTL_KERN, libc::KERN_PROC, selector, which], room)?;
    // SAFETY: takes no pointer.
    Some(darwin::processes(&records, |pid| unsafe { libc::getsid(pid) }))
}

pub fn process(pid: i32) -> Option<Process> {
    table(libc::KERN_PROC_PID, pid, darwin::PROCESS_BYTES)?.pop()
}

pub fn processes() -> Vec<Process> {
    let needed = || Some(sysctl(&[libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_ALL, 0], 0)?.0);
    // The table may grow between the two calls.
    (2..5).find_map(|factor| table(libc::KERN_PROC_ALL, 0, needed()? * factor)).unwrap_or_default()
}

#[expect(deprecated, reason = "libc points to another crate for this one call")]
pub fn activity(process: &Process) -> Activity {
    let mut unit = libc::mach_timebase_info { numer: 1, denom: 1 };
    // SAFETY: the first fills `unit`, and this flavour fills a `proc_taskinfo`.
    let task: Option<libc::proc_taskinfo> = unsafe {
        libc::mach_timebase_info(&mut unit);
        query(|buffer, size| libc::proc_pidinfo(process.pid, libc::PROC_PIDTASKINFO, 0, buffer, size))
    };
    // SAFETY: all zeros are a valid `rusage_info_v4`, which this flavour fills.
    let usage = unsafe {
        let mut usage: libc::rusage_info_v4 = std::mem::zeroed();
        libc::proc_pid_rusage(process.pid, libc::RUSAGE_INFO_V4, (&raw mut usage).cast());
        usage
    };
    let ticks = task.map_or(0, |task| task.pti_total_user + task.pti_total_system);
    Activity {
        cpu_ms: ticks / u64::from(unit.denom) * u64::from(unit.numer) / 1_000_000,
        stored: usage.ri_logical_writes,
        written: 0,
        is_runnable: task.is_some_and(|task| task.pti_numrunning > 0),
        started_uptime_ms: super::uptime_ms().saturating_sub(super::now_ms().saturating_sub(process.started / 1000)),
    }
}

pub fn arguments(pid: i32) -> Vec<String> {
    let name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    // Too small a buffer would get the end of the environment.
    let record = sysctl(&name, 0).and_then(|(needed, _)| sysctl(&name, needed + 4096));
    record.map(|(_, record)| darwin::arguments(&record)).unwrap_or_default()
}

/// It is not known, since the system's record does not say where it begins once a process has set its title.
pub fn first_environment(_pid: i32) -> Vec<(String, String)> {
    Vec::new()
}

pub fn directory(pid: i32) -> Option<PathBuf> {
    // SAFETY: this flavour fills a `proc_vnodepathinfo`.
    let paths: libc::proc_vnodepathinfo =
        unsafe { query(|buffer, size| libc::proc_pidinfo(pid, libc::PROC_PIDVNODEPATHINFO, 0, buffer, size)) }?;
    let bytes = paths.pvi_cdir.vip_path.as_flattened().iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0);
    Some(OsString::from_vec(bytes.collect()).into())
}

/// The system doesn't tell.
pub fn reads(_pid: i32, _terminal: &str) -> bool {
    false
}

/// Orphans pass to `launchd` here, so only the whole table shows them.
pub fn descendants(_keeper: i32) -> Option<Vec<Process>> {
    None
}

/// Start times are absolute here.
pub fn boot() -> u32 {
    0
}

pub fn boot_id() -> String {
    let mut id = [0u8; 64];
    let mut length = id.len();
    // SAFETY: it is given the buffer's true size.
    unsafe { libc::sysctlbyname(c"kern.bootsessionuuid".as_ptr(), id.as_mut_ptr().cast(), &mut length, null_mut(), 0) };
    String::from_utf8_lossy(&id).trim_end_matches('\0').to_owned()
}

/// Not its name, which changes with the network.
pub fn host() -> Vec<u8> {
    let mut id = vec![0; 16];
    // SAFETY: the buffer has the size of a `uuid_t`.
    unsafe { libc::gethostuuid(id.as_mut_ptr(), &libc::timespec { tv_sec: 1, tv_nsec: 0 }) };
    id
}

pub fn pid_namespace() -> u64 {
    0
}

/// No process can read another's umask here, or change its limits.
pub fn inheritance(_parent: i32) -> Inheritance {
    Inheritance::default()
}

fn descriptor<const N: usize>(pid: i32, fd: c_int, flavour: c_int) -> Option<[u8; N]> {
    // SAFETY: it is given the buffer's true size.
    unsafe { query(|buffer, size| libc::proc_pidfdinfo(pid, fd, flavour, buffer, size)) }
}

fn pipe_name(pid: i32, fd: c_int) -> Option<String> {
    darwin::pipe_name(&descriptor(pid, fd, darwin::PIPE_FLAVOUR)?)
}

/// A name for the pipe behind `fd`, for `holds`. A terminal has none.
pub fn stream_name(fd: BorrowedFd) -> Option<String> {
    pipe_name(std::process::id() as i32, fd.as_raw_fd())
}

/// Looks at stdout and stderr alone: every orphan of the machine is asked.
pub fn holds(pid: i32, stream: &str) -> bool {
    [1, 2].into_iter().any(|fd| pipe_name(pid, fd).is_some_and(|name| name == stream))
}

pub fn has_pipe_as_input(pid: i32) -> bool {
    pipe_name(pid, 0).is_some()
}

/// `proc_pidinfo` does not tell.
pub fn ignores(_pid: i32, _signal: c_int) -> bool {
    false
}

/// Node passes none on here.
pub fn withhold_stray_descriptors(_parent: i32) {}

fn sockets(pid: i32) -> impl Iterator<Item = c_int> {
    const EACH: usize = size_of::<libc::proc_fdinfo>();
    // SAFETY: a null buffer asks for the size; the second call is given its buffer's true size.
    let (all, bytes) = unsafe {
        let needed = libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, null_mut(), 0).max(0);
        let mut all = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; needed as usize / EACH + 1];
        let bytes = libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, all.as_mut_ptr().cast(), needed);
        (all, bytes.max(0) as usize)
    };
    all.into_iter()
        .take(bytes / EACH)
        .filter(|fd| fd.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32)
        .map(|fd| fd.proc_fd)
}

/// The TCP addresses on which any of these processes listens, and which.
pub fn listening(pids: &[i32]) -> Vec<(SocketAddr, i32)> {
    let address = |pid, fd| Some((darwin::listening_address(&descriptor(pid, fd, darwin::SOCKET_FLAVOUR)?)?, pid));
    pids.iter().flat_map(|&pid| sockets(pid).filter_map(move |fd| address(pid, fd))).collect()
}

pub fn all_listening() -> Vec<SocketAddr> {
    let pids: Vec<i32> = processes().iter().map(|process| process.pid).collect();
    listening(&pids).into_iter().map(|(address, _)| address).collect()
}

fn exit_event(pid: i32, fflags: u32) -> libc::kevent {
    libc::kevent {
        ident: pid as usize,
        filter: libc::EVFILT_PROC,
        flags: libc::EV_ADD,
        fflags,
        data: 0,
        udata: null_mut(),
    }
}

/// A descriptor that becomes readable when the process exits.
pub fn exit_watch(pid: i32) -> io::Result<OwnedFd> {
    let checked = |result: c_int| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    // SAFETY: the new descriptor is ours alone.
    let queue = unsafe { OwnedFd::from_raw_fd(checked(libc::kqueue())?) };
    // SAFETY: the event outlives the call.
    let ask =
        |notes| checked(unsafe { libc::kevent(queue.as_raw_fd(), &exit_event(pid, notes), 1, null_mut(), 0, null()) });
    // The status is refused for a process that we may not signal.
    ask(libc::NOTE_EXIT | libc::NOTE_EXITSTATUS).or_else(|_| ask(libc::NOTE_EXIT))?;
    Ok(queue)
}

/// As `wait` would give it, once the watch is readable.
pub fn exit_status(watch: BorrowedFd) -> Option<i32> {
    let (mut event, at_once) = (exit_event(0, 0), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: fills the one event.
    let count = unsafe { libc::kevent(watch.as_raw_fd(), null(), 0, &mut event, 1, &at_once) };
    (count == 1 && event.fflags & libc::NOTE_EXITSTATUS != 0).then_some(event.data as i32)
}

pub fn name_keeper() {}

pub fn set_adopting(_adopts: bool) -> bool {
    false
}

pub fn resume_when_orphaned() {}

pub fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// Pipes grow by themselves here.
pub fn widen_pipe(_pipe: BorrowedFd, _bytes: usize) {}

/// A pipe can't be opened by a name here, so this second writer shares the first one's flags.
pub fn open_again(writer: &OwnedFd) -> io::Result<OwnedFd> {
    writer.try_clone()
}

/// Async-signal-safe.
pub fn reset_signal_dispositions() {
    for signal in 1..32 {
        // SAFETY: installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}
