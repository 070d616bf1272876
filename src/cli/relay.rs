//! Stands in for a command that another extension runs, so that its job has a keeper, a log and a monitor like any
//! other. The extension starts the command when this connects, and aborts it when this stops sending.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::control::STOP_GRACE;

/// Each line that it receives is JSON: a text to print, or at last the exit code, which it returns.
pub fn relay(socket: &Path, ticket: &str, out: &mut impl Write) -> Result<u8> {
    let mut signals = Signals::new([SIGTERM])?;
    let stream = UnixStream::connect(socket).context("Pi can't be reached, so the command has not run")?;
    writeln!(&stream, "{ticket}")?;
    // A stop is over only once the command is.
    let sending = stream.try_clone()?;
    std::thread::Builder::new().spawn(move || signals.forever().next().map(|_| sending.shutdown(Shutdown::Write)))?;
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        match serde_json::from_str(&line)? {
            Value::String(text) => out.write_all(text.as_bytes()).and_then(|()| out.flush())?,
            code => return Ok(code.as_u64().and_then(|code| code.try_into().ok()).unwrap_or(1)),
        }
    }
    // If Pi has died, the keeper records that.
    std::thread::sleep(STOP_GRACE / 3);
    bail!("the extension that runs this command has gone")
}
