//! Stands in for a command that runs elsewhere, and passes on its output and its end. The other side starts the command
//! when this connects, and aborts it when this stops sending.
//!
//! So a command that another extension runs has a keeper, a log and a monitor like any other, and one that the engine
//! runs for a host's own shell tool has a process there.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::control::STOP_GRACE;
use crate::job::RESULT_VARIABLE;
use crate::sys::files;

/// A line of JSON from the other side.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Frame {
    /// So many bytes of output follow the line.
    Output(u64),
    /// What the extension that has run the command has returned.
    Result(String),
    End(End),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum End {
    Code(i32),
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

/// Writes the command's output to `out`, and returns how the command has ended.
pub fn follow(Connection(stream, mut signals): Connection, out: &mut impl Write) -> Result<End> {
    // A stop is over only once the command is.
    let sending = stream.try_clone()?;
    std::thread::Builder::new().spawn(move || signals.forever().next().map(|_| sending.shutdown(Shutdown::Write)))?;
    let mut incoming = BufReader::with_capacity(64 << 10, stream);
    while let Some(Ok(line)) = incoming.by_ref().lines().next() {
        match serde_json::from_str(&line)? {
            Frame::Output(length) => {
                io::copy(&mut incoming.by_ref().take(length), out)?;
                out.flush()?;
            }
            Frame::Result(text) => {
                // Without the file the job has no result to show, but it still has its exit code.
                if let Err(error) = leave_result(&text) {
                    writeln!(out, "bg-handoff: the result cannot be saved: {error}")?;
                }
            }
            Frame::End(end) => return Ok(end),
        }
    }
    // If the host has died, the keeper records that.
    std::thread::sleep(STOP_GRACE / 3);
    bail!("the extension that runs this command has gone")
}

fn leave_result(text: &str) -> io::Result<()> {
    let Some(path) = std::env::var_os(RESULT_VARIABLE) else { return Ok(()) };
    files::create(path.as_ref())?.write_all(text.as_bytes())
}

/// A code that no process can exit with is a failure.
pub fn exit_code(code: i32) -> u8 {
    code.try_into().unwrap_or(1)
}
