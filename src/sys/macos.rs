use std::ffi::{c_int, c_void};
use std::io;
use std::mem::{MaybeUninit, size_of};
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use rustix::time::ClockId;

use super::vitals::Activity;
use super::{Inheritance, Process};

pub const UPTIME_CLOCK: ClockId = ClockId::Monotonic;

/// `struct pipe_fdinfo` of <sys/proc_info.h>.
#[repr(C)]
struct PipeInfo {
    file: [u64; 3],
    stat: libc::vinfo_stat,
    handle: u64,
    peer_handle: u64,
    status: [i32; 2],
}
const PROC_PIDFDPIPEINFO: c_int = 6;

/// # Safety
/// `T` must be plain data, and `fill` must write no more than the size it is given.
unsafe fn query<T>(fill: impl FnOnce(*mut c_void, c_int) -> c_int) -> Option<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as c_int;
    // SAFETY: any bytes are a valid `T`.
    (fill(value.as_mut_ptr().cast(), size) == size).then(|| unsafe { value.assume_init() })
}

pub fn process(pid: i32) -> Option<Process> {
    // SAFETY: this flavour fills a `proc_bsdinfo`. The argument 1 includes zombies.
    let info: libc::proc_bsdinfo =
        unsafe { query(|buffer, size| libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 1, buffer, size)) }?;
    let name: Vec<u8> = info.pbi_comm.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect();
    Some(Process {
        pid,
        parent: info.pbi_ppid as i32,
        group: info.pbi_pgid as i32,
        // SAFETY: takes no pointer.
        session: unsafe { libc::getsid(pid) },
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        zombie: info.pbi_status == libc::SZOMB,
        stopped: info.pbi_status == libc::SSTOP,
        name: String::from_utf8_lossy(&name).into_owned(),
    })
}

#[expect(deprecated, reason = "libc points to another crate for this one call")]
pub fn activity(process: &Process) -> Activity {
    let mut unit = libc::mach_timebase_info { numer: 1, denom: 1 };
    // SAFETY: the first fills `unit`, and this flavour fills a `proc_taskinfo`.
    let task: Option<libc::proc_taskinfo> = unsafe {
        libc::mach_timebase_info(&mut unit);
        query(|buffer, size| libc::proc_pidinfo(process.pid, libc::PROC_PIDTASKINFO, 0, buffer, size))
    };
    let ticks = task.map_or(0, |task| task.pti_total_user + task.pti_total_system);
    Activity {
        cpu_ms: ticks / u64::from(unit.denom) * u64::from(unit.numer) / 1_000_000,
        is_runnable: task.is_some_and(|task| task.pti_numrunning > 0),
        started_uptime_ms: super::uptime_ms().saturating_sub(super::now_ms().saturating_sub(process.started / 1000)),
    }
}

/// Not read here, so a `sleep` counts as short.
pub fn arguments(_pid: i32) -> Vec<String> {
    Vec::new()
}

/// The system doesn't tell.
pub fn reads(_pid: i32, _terminal: &str) -> bool {
    false
}

pub fn processes() -> Vec<Process> {
    // SAFETY: a null buffer asks for the count; the second call is given its buffer's true size.
    let (mut pids, count) = unsafe {
        let mut pids = vec![0i32; libc::proc_listallpids(null_mut(), 0).max(0) as usize + 256];
        let count = libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(pids.as_slice()) as c_int);
        (pids, count)
    };
    pids.truncate(count.max(0) as usize);
    pids.into_iter().filter(|&pid| pid > 0).filter_map(process).collect()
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

fn pipe_name(pid: i32, fd: c_int) -> Option<String> {
    // SAFETY: this flavour fills a `pipe_fdinfo`.
    let info: PipeInfo =
        unsafe { query(|buffer, size| libc::proc_pidfdinfo(pid, fd, PROC_PIDFDPIPEINFO, buffer, size)) }?;
    Some(format!("pipe:[{}]", info.handle))
}

/// A name for the pipe behind `fd`, for `holds`. A terminal has none.
pub fn stream_name(fd: BorrowedFd) -> Option<String> {
    pipe_name(std::process::id() as i32, fd.as_raw_fd())
}

/// Looks at stdout and stderr alone: every orphan of the machine is asked.
pub fn holds(pid: i32, stream: &str) -> bool {
    [1, 2].into_iter().any(|fd| pipe_name(pid, fd).is_some_and(|name| name == stream))
}

/// Node passes none on here.
pub fn withhold_stray_descriptors(_parent: i32) {}

fn listeners() -> impl Iterator<Item = (SocketAddr, i32)> {
    let sockets = listeners::get_all().unwrap_or_default().into_iter();
    sockets
        .filter(|socket| socket.state == listeners::SocketState::Listen)
        .map(|socket| (socket.socket, socket.process.pid as i32))
}

/// The TCP addresses on which any of these processes listens, and which.
pub fn listening(pids: &[i32]) -> Vec<(SocketAddr, i32)> {
    listeners().filter(|(_, pid)| pids.contains(pid)).collect()
}

pub fn all_listening() -> Vec<SocketAddr> {
    listeners().map(|(address, _)| address).collect()
}

/// A descriptor that becomes readable when the process exits.
pub fn exit_watch(pid: i32) -> io::Result<OwnedFd> {
    let checked = |result: c_int| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    let exit = libc::kevent {
        ident: pid as usize,
        filter: libc::EVFILT_PROC,
        flags: libc::EV_ADD,
        fflags: libc::NOTE_EXIT,
        data: 0,
        udata: null_mut(),
    };
    // SAFETY: the new descriptor is ours alone, and `exit` outlives the call.
    unsafe {
        let queue = OwnedFd::from_raw_fd(checked(libc::kqueue())?);
        checked(libc::kevent(queue.as_raw_fd(), &exit, 1, null_mut(), 0, null()))?;
        Ok(queue)
    }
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
pub fn widen_pipe(_pipe: BorrowedFd) {}

/// Async-signal-safe.
pub fn reset_signal_dispositions() {
    for signal in 1..32 {
        // SAFETY: installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}
