//! Stands in for a command that runs elsewhere, and passes on its output and its end. The other side starts the command
//! when this connects, and aborts it when this stops sending.
//!
//! So a command that another extension runs has a keeper, a log and a monitor like any other, and one that the engine
//! runs for a host's own shell tool has a process there.

use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::control::STOP_GRACE;

pub enum End {
    Code(u8),
    Signal(i32),
    /// The other side has not run the command, and won't.
    Declined,
}

pub struct Connection(UnixStream, Signals);

pub fn connect(socket: &Path, ticket: &str) -> io::Result<Connection> {
    let (stream, signals) = (UnixStream::connect(socket)?, Signals::new([SIGTERM])?);
    (&stream).write_all(format!("{ticket}\n").as_bytes())?;
    Ok(Connection(stream, signals))
}

/// Each line that it receives is JSON: a text to print, or at last an exit code, a signal's number negated, or `null`.
pub fn follow(Connection(stream, mut signals): Connection, out: &mut impl Write) -> Result<End> {
    // A stop is over only once the command is.
    let sending = stream.try_clone()?;
    std::thread::Builder::new().spawn(move || signals.forever().next().map(|_| sending.shutdown(Shutdown::Write)))?;
    for line in BufReader::new(stream).lines().map_while(Result::ok) {
        match serde_json::from_str(&line)? {
            Value::String(text) => out.write_all(text.as_bytes()).and_then(|()| out.flush())?,
            Value::Null => return Ok(End::Declined),
            number => {
                return Ok(match number.as_i64().unwrap_or(1) {
                    signal @ -64..0 => End::Signal(-signal as i32),
                    code => End::Code(code.try_into().unwrap_or(1)),
                });
            }
        }
    }
    // If the host has died, the keeper records that.
    std::thread::sleep(STOP_GRACE / 3);
    bail!("the extension that runs this command has gone")
}
