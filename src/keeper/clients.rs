//! The keeper's connections. None can block it.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use crate::control::encode;
use crate::control::wire::{Launch, Order, Report};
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
    pub fn new(stream: UnixStream, is_launcher: bool) -> Self {
        let closed = stream.set_nonblocking(true).is_err();
        Self {
            stream,
            incoming: Vec::new(),
            outgoing: Vec::new(),
            closed,
            is_launcher,
            paused_the_job: false,
            awaits_output_past: None,
        }
    }

    fn receive(&mut self) {
        let read = self.stream.read_to_end(&mut self.incoming);
        self.closed |= !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
    }

    fn next_line(&mut self) -> Option<Vec<u8>> {
        let newline = memchr::memchr(b'\n', &self.incoming)?;
        Some(self.incoming.drain(..=newline).collect())
    }

    pub fn orders(&mut self) -> Vec<Order> {
        self.receive();
        let order = |line: Vec<u8>| {
            serde_json::from_slice(&line).inspect_err(|_| trace::fault("skipped an unknown order")).ok()
        };
        std::iter::from_fn(|| self.next_line()).filter_map(order).collect()
    }

    /// If it has arrived. Orders before it were meant for the last command.
    pub fn launch(&mut self) -> serde_json::Result<Option<Launch>> {
        self.receive();
        let mut lines = std::iter::from_fn(|| self.next_line());
        let line = lines.find(|line| serde_json::from_slice::<Order>(line).is_err());
        line.map(|line| serde_json::from_slice(&line)).transpose()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiting_keeper_drops_the_last_commands_orders_even_if_they_come_in_pieces() {
        let (mut engine, keeper) = UnixStream::pair().unwrap();
        let (mut client, abort) = (Client::new(keeper, true), encode(&Order::Abort));
        engine.write_all(&[&abort, &abort[..3]].concat()).unwrap();
        assert!(client.launch().unwrap().is_none());
        engine.write_all(&abort[3..]).unwrap();
        assert!(client.launch().unwrap().is_none());
        assert!(client.orders().is_empty() && !client.closed);
        engine.write_all(b"{}\n").unwrap();
        assert!(client.launch().is_err());
    }
}
