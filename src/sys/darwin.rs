//! Reads the records that macOS gives. It makes no call, so its tests run anywhere.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::Process;

// `npm run dist` checks each number against the C expression beside it, in Apple's headers, for both processors.
pub const PROCESS_BYTES: usize = 648; // sizeof(struct kinfo_proc)
const START_SECONDS: usize = 0; // offsetof(struct kinfo_proc, kp_proc.p_starttime.tv_sec)
const START_MICROS: usize = 8; // offsetof(struct kinfo_proc, kp_proc.p_starttime.tv_usec)
const FLAGS: usize = 32; // offsetof(struct kinfo_proc, kp_proc.p_flag)
const STATE: usize = 36; // offsetof(struct kinfo_proc, kp_proc.p_stat)
const PID: usize = 40; // offsetof(struct kinfo_proc, kp_proc.p_pid)
const NAME: usize = 243; // offsetof(struct kinfo_proc, kp_proc.p_comm)
const NAME_BYTES: usize = 16; // MAXCOMLEN
const PARENT: usize = 560; // offsetof(struct kinfo_proc, kp_eproc.e_ppid)
const GROUP: usize = 564; // offsetof(struct kinfo_proc, kp_eproc.e_pgid)
const EXITING: i32 = 0x2000; // P_WEXIT
const STOPPED: u8 = 4; // SSTOP
const ZOMBIE: u8 = 5; // SZOMB

pub const SOCKET_FLAVOUR: i32 = 3; // PROC_PIDFDSOCKETINFO
pub const SOCKET_BYTES: usize = 792; // sizeof(struct socket_fdinfo)
const KIND: usize = 256; // offsetof(struct socket_fdinfo, psi.soi_kind)
const PORT: usize = 268; // offsetof(struct socket_fdinfo, psi.soi_proto.pri_tcp.tcpsi_ini.insi_lport)
const VERSIONS: usize = 288; // offsetof(struct socket_fdinfo, psi.soi_proto.pri_tcp.tcpsi_ini.insi_vflag)
const ADDRESS_6: usize = 312; // offsetof(struct socket_fdinfo, psi.soi_proto.pri_tcp.tcpsi_ini.insi_laddr)
const ADDRESS_4: usize = 324; // offsetof(struct socket_fdinfo, psi.soi_proto.pri_tcp.tcpsi_ini.insi_laddr.ina_46.i46a_addr4)
const TCP_STATE: usize = 344; // offsetof(struct socket_fdinfo, psi.soi_proto.pri_tcp.tcpsi_state)
const TCP: i32 = 2; // SOCKINFO_TCP
const LISTENING: i32 = 1; // TSI_S_LISTEN
const VERSION_6: u8 = 2; // INI_IPV6

pub const PIPE_FLAVOUR: i32 = 6; // PROC_PIDFDPIPEINFO
pub const PIPE_BYTES: usize = 184; // sizeof(struct pipe_fdinfo)
const PEER: usize = 168; // offsetof(struct pipe_fdinfo, pipeinfo.pipe_peerhandle)

fn field<const N: usize>(record: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| record[at + index])
}

fn int(record: &[u8], at: usize) -> i32 {
    i32::from_le_bytes(field(record, at))
}

/// `session_of` gives -1 for a process that has begun to exit.
pub fn processes(records: &[u8], session_of: impl Fn(i32) -> i32) -> Vec<Process> {
    let process = |record: &[u8; PROCESS_BYTES]| {
        let (pid, name) = (int(record, PID), &record[NAME..NAME + NAME_BYTES]);
        // The kernel's own process has the pid 0, which to any other call means the caller.
        let session = (pid > 0).then(|| session_of(pid))?;
        Some(Process {
            pid,
            parent: int(record, PARENT),
            group: int(record, GROUP),
            session,
            started: u64::from_le_bytes(field(record, START_SECONDS)) * 1_000_000 + int(record, START_MICROS) as u64,
            zombie: record[STATE] == ZOMBIE,
            exiting: int(record, FLAGS) & EXITING != 0 || session < 0,
            stopped: record[STATE] == STOPPED,
            name: String::from_utf8_lossy(name.split(|&byte| byte == 0).next()?).into_owned(),
        })
    };
    records.as_chunks().0.iter().filter_map(process).collect()
}

pub fn listening_address(record: &[u8; SOCKET_BYTES]) -> Option<SocketAddr> {
    let address = match record[VERSIONS] & VERSION_6 {
        0 => IpAddr::from(Ipv4Addr::from(field(record, ADDRESS_4))),
        _ => IpAddr::from(Ipv6Addr::from(field(record, ADDRESS_6))),
    };
    let listens = int(record, KIND) == TCP && int(record, TCP_STATE) == LISTENING;
    listens.then(|| SocketAddr::new(address, u16::from_be_bytes(field(record, PORT))))
}

/// Named by its other end, which the keeper holds, so that no other pipe can get that name meanwhile.
pub fn pipe_name(record: &[u8; PIPE_BYTES]) -> Option<String> {
    Some(u64::from_le_bytes(field(record, PEER))).filter(|&peer| peer != 0).map(|peer| format!("peer:[{peer}]"))
}

/// Their count comes first, then the program's path and padding. The environment follows them.
pub fn arguments(record: &[u8]) -> Vec<String> {
    let Some((&count, rest)) = record.split_first_chunk() else { return Vec::new() };
    let words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    words.take(i32::from_le_bytes(count).max(0) as usize).map(|word| String::from_utf8_lossy(word).into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record<const N: usize>(fields: &[(usize, &[u8])]) -> [u8; N] {
        let mut record = [0; N];
        fields.iter().for_each(|&(at, bytes)| record[at..at + bytes.len()].copy_from_slice(bytes));
        record
    }

    #[test]
    fn a_process_without_a_session_is_exiting_and_the_kernel_is_none() {
        let row = |pid: u8, flags: i32, state: u8| {
            let times: [(usize, &[u8]); 2] = [(START_SECONDS, &[2]), (START_MICROS, &[5])];
            let ids: [(usize, &[u8]); 3] = [(PID, &[pid]), (PARENT, &[1]), (GROUP, &[7])];
            let rest: [(usize, &[u8]); 3] = [(FLAGS, &flags.to_le_bytes()), (STATE, &[state]), (NAME, b"sh\0old")];
            record::<PROCESS_BYTES>(&[&times[..], &ids, &rest].concat())
        };
        let rows = [row(0, 0, 2), row(7, 0, STOPPED), row(8, EXITING, 2), row(9, 0, 2), row(10, 0, ZOMBIE)];
        let found = processes(rows.as_flattened(), |pid| if pid < 9 { 7 } else { -1 });
        let states: Vec<_> = found.iter().map(|it| (it.pid, it.stopped, it.exiting, it.zombie)).collect();
        let expected =
            [(7, true, false, false), (8, false, true, false), (9, false, true, false), (10, false, true, true)];
        assert_eq!(states, expected);
        assert_eq!((found[0].parent, found[0].group, found[0].started, &*found[0].name), (1, 7, 2_000_005, "sh"));
    }

    #[test]
    fn only_a_listening_tcp_socket_has_an_address() {
        let address = |kind: i32, state: i32, versions: u8, ip: (usize, &[u8])| {
            let head: [(usize, &[u8]); 2] = [(KIND, &kind.to_le_bytes()), (TCP_STATE, &state.to_le_bytes())];
            let fields = [head[0], head[1], (PORT, &[0x1f, 0x90]), (VERSIONS, &[versions]), ip];
            listening_address(&record(&fields)).map(|address| address.to_string())
        };
        let (four, six) = ((ADDRESS_4, &[127, 0, 0, 1][..]), (ADDRESS_6 + 15, &[1][..]));
        assert_eq!(address(TCP, LISTENING, 1, four).as_deref(), Some("127.0.0.1:8080"));
        assert_eq!(address(TCP, LISTENING, 3, six).as_deref(), Some("[::1]:8080"));
        assert_eq!([address(TCP, 4, 1, four), address(1, LISTENING, 1, four)], [None, None]);
    }

    #[test]
    fn a_pipe_whose_reader_is_gone_has_no_name() {
        assert_eq!([9, 0].map(|peer| pipe_name(&record(&[(PEER, &[peer])]))), [Some("peer:[9]".into()), None]);
    }

    #[test]
    fn arguments_leave_out_the_path_and_the_environment() {
        assert_eq!(arguments(b"\x03\0\0\0/bin/sleep\0\0\0sleep\0\x005\0SECRET=1\0"), ["sleep", "", "5"]);
        assert!(arguments(b"\x01").is_empty());
    }
}
