//! Where a job's application can be reached.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use regex::Regex;

use crate::log::Log;
use crate::output::{DEBUGGER, clean};
use crate::sys::{self, Census};

const MAX_ADDRESSES: usize = 8;
/// Of each end of a log.
const PRINTED_BYTES: usize = 32 << 10;
const CONTAINER_CLIENTS: [&str; 5] = ["docker", "docker-compose", "podman", "podman-compose", "nerdctl"];
/// Servers, and their usual ports, that speak something other than HTTP.
const OTHER_PROGRAMS: &str =
    "redis valkey postgres mysqld mariadb mongod memcached ssh nats-server mosquitto rabbitmq kafka";
const OTHER_PORTS: [u16; 12] = [22, 25, 1025, 1883, 3306, 4222, 5432, 5672, 6379, 9092, 11211, 27017];
/// In order of preference. Any other word before an address is just output.
const SCHEMES: [&str; 12] =
    ["https", "http", "wss", "ws", "grpc", "redis", "postgresql", "postgres", "mysql", "mongodb", "amqp", "nats"];
const NODE_DEBUGGER_PORT: u16 = 9229;

/// The start and the end of a job's output, where a server gives its address.
pub fn printed_by(log: &Log) -> String {
    let end = log.bytes_before(
        log.end().offset,
        PRINTED_BYTES.min(log.end().offset.saturating_sub(PRINTED_BYTES as u64) as usize),
    );
    String::from_utf8_lossy(&[log.bytes_at(0, PRINTED_BYTES), end].concat()).into_owned()
}

/// One for each port, in their order. `printed` is asked only if there may be one.
pub fn addresses(census: &Census, printed: impl FnOnce() -> String) -> Vec<String> {
    let is_client = |name: &str| CONTAINER_CLIENTS.contains(&name);
    let (own, has_container) = (census.listening(), census.living().any(|process| is_client(&process.name)));
    if own.is_empty() && !has_container {
        return Vec::new();
    }
    let name_of = |pid| census.living().find(|process| process.pid == pid).map(|process| process.name.clone());
    let own = own.into_iter().map(|(address, pid)| (address, name_of(pid).unwrap_or_default())).collect();
    let commands: Vec<String> = census.living().map(|process| sys::arguments(process.pid).join(" ")).collect();
    let printed: Vec<String> =
        printed().lines().filter(|line| line.contains(':')).map(|line| clean(line.as_bytes())).collect();
    // A container's ports are the daemon's.
    let published = if has_container { sys::all_listening() } else { Vec::new() };
    describe(own, &published, &commands.join("\n"), &printed.join("\n"))
}

/// `own` has the program that listens on each. Of `others`, only those count that the job names.
fn describe(mut own: Vec<(SocketAddr, String)>, others: &[SocketAddr], commands: &str, printed: &str) -> Vec<String> {
    static NAMED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let address = r"(?-u)(?:([a-z][a-z0-9+]*)://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):([0-9]+)";
        [address, r"(?-u) (?:-p|--publish)[ =]?(?:[0-9.]+:)?([0-9]+):[0-9]"]
            .map(|source| Regex::new(source).expect("the pattern is tested"))
    });
    let named: Vec<(Option<&str>, u16)> = NAMED[0]
        .captures_iter(printed)
        .filter_map(|it| Some((it.get(1).map(|scheme| scheme.as_str()), it[2].parse().ok()?)))
        .collect();
    let published = NAMED[1].captures_iter(commands).filter_map(|found| found[1].parse().ok());
    let named_ports: Vec<u16> = named.iter().map(|&(_, port)| port).chain(published).collect();
    let is_local = |ip: IpAddr| ip.is_loopback() || ip.is_unspecified();
    let of_container =
        others.iter().filter(|address| named_ports.contains(&address.port()) && is_local(address.ip().to_canonical()));
    own.extend(of_container.map(|&address| (address, String::new())));

    let debuggers = [commands, printed]
        .into_iter()
        .flat_map(|text| DEBUGGER.groups(text))
        .filter_map(|(port, _)| port.parse().ok());
    let debuggers: Vec<u16> = debuggers.chain(commands.contains(" --inspect").then_some(NODE_DEBUGGER_PORT)).collect();
    own.retain(|(address, _)| !debuggers.contains(&address.port()));
    own.sort_by_key(|(address, _)| (address.port(), address.ip()));
    own.dedup_by_key(|(address, _)| address.port());

    let written = |(address, program): &(SocketAddr, String)| {
        let port = address.port();
        let is_other = OTHER_PORTS.contains(&port) || OTHER_PROGRAMS.split(' ').any(|other| program.starts_with(other));
        let stated = SCHEMES.into_iter().find(|&scheme| named.contains(&(Some(scheme), port)));
        let scheme = stated.or((!is_other).then_some("http")).map(|scheme| format!("{scheme}://")).unwrap_or_default();
        match address.ip().to_canonical() {
            ip if ip.is_unspecified() => format!("{scheme}localhost:{port}"),
            ip => format!("{scheme}{}", SocketAddr::new(ip, port)),
        }
    };
    own.iter().take(MAX_ADDRESSES).map(written).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(own: &[(u16, &str)], others: &[u16], commands: &str, printed: &str) -> Vec<String> {
        let address = |port: u16| SocketAddr::from(([0, 0, 0, 0], port));
        let own = own.iter().map(|&(port, program)| (address(port), program.to_owned())).collect();
        describe(own, &others.iter().copied().map(address).collect::<Vec<_>>(), commands, printed)
    }

    #[test]
    fn a_debuggers_port_is_no_address() {
        for (port, command, printed) in [
            (9229, "node --inspect app.js", ""),
            (7000, "node --inspect=127.0.0.1:7000 app.js", ""),
            (7000, "npm start", "Debugger listening on ws://127.0.0.1:7000/5a1b"),
            (5005, "java -agentlib:jdwp=transport=dt_socket,server=y,address=*:5005 App", ""),
            (5678, "python -m debugpy --listen 5678 app.py", ""),
        ] {
            assert_eq!(found(&[(port, ""), (3000, "")], &[], command, printed), ["http://localhost:3000"], "{command}");
        }
    }

    #[test]
    fn a_scheme_is_the_one_printed_or_a_likely_one() {
        let own = [(443, "node"), (5432, "node"), (7001, "redis-server"), (8080, "node")];
        let expected = ["https://localhost:443", "localhost:5432", "localhost:7001", "http://localhost:8080"];
        assert_eq!(found(&own, &[], "", "ws://localhost:443 https://localhost:443/ token://localhost:8080"), expected);
    }

    #[test]
    fn of_a_daemons_ports_only_those_count_that_the_job_names() {
        let addresses =
            found(&[], &[22, 8080, 8081], "docker run -p 8081:80 web", "on http://0.0.0.0:8080, not localhost:9");
        assert_eq!(addresses, ["http://localhost:8080", "http://localhost:8081"]);
    }
}
