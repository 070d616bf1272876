//! The keeper's connections. None can block it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use crate::control::encode;
use crate::control::wire::{Order, Report};
use crate::trace;

pub struct Client {
    pub stream: UnixStream,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    pub closed: bool,
    /// It started the keeper, and waits for a foreground result.
    pub is_launcher: bool,
    pub paused_the_job: bool,
    pub awaits_output_past: Option<u64>,
}

impl Client {
    /// `incoming` is what has been read from `stream` already.
    pub fn new(stream: UnixStream, incoming: Vec<u8>, is_launcher: bool) -> Self {
        let closed = stream.set_nonblocking(true).is_err();
        Self {
            stream,
            incoming,
            outgoing: Vec::new(),
            closed,
            is_launcher,
            paused_the_job: false,
            awaits_output_past: None,
        }
    }

    pub fn orders(&mut self) -> Vec<Order> {
        let read = self.stream.read_to_end(&mut self.incoming);
        self.closed |= !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        let whole = memchr::memrchr(b'\n', &self.incoming).map_or(0, |newline| newline + 1);
        let lines: Vec<u8> = self.incoming.drain(..whole).collect();
        let order = |line| serde_json::from_slice(line).inspect_err(|_| trace::fault("skipped an unknown order")).ok();
        lines.split_inclusive(|&byte| byte == b'\n').filter_map(order).collect()
    }

    pub fn send(&mut self, report: &Report) {
        self.outgoing.extend(encode(report));
        self.flush();
    }

    pub fn is_behind(&self) -> bool {
        !self.outgoing.is_empty()
    }

    pub fn flush(&mut self) {
        while self.is_behind() {
            match self.stream.write(&self.outgoing) {
                Ok(written) => self.outgoing = self.outgoing.split_off(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                // The next read finds it closed.
                Err(_) => self.outgoing = Vec::new(),
            }
        }
    }
}
