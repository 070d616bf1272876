//! What enters the line's `tail`s. The log gets that in place of what they print, and a result gets the line's own output.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use memchr::{memchr_iter, memmem};

use super::capture::Capture;
use crate::sys::files;

/// If `tail` prints more than this, the log has those lines twice.
const ECHO_BYTES: usize = 256 << 10;
/// As much as a pipe may hold before what `tail` prints.
const SLACK_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 64 << 10;

struct Tap {
    path: PathBuf,
    reader: File,
    /// Held until `tee` has opened its own.
    writer: Option<File>,
    lines: usize,
    recent: Vec<u8>,
}

impl Drop for Tap {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub struct Taps {
    open: Vec<Tap>,
    /// The line's own output, for as long as a result may be needed.
    pub own: Option<Capture>,
    echoes: Echoes,
    pub hid_some: bool,
}

impl Taps {
    pub fn create(fifos: &[(PathBuf, usize)], own: Capture) -> io::Result<Self> {
        let tap = |(path, lines): &(PathBuf, usize)| {
            let (reader, writer) = files::create_fifo(path)?;
            Ok(Tap { path: path.clone(), reader, writer: Some(writer), lines: *lines, recent: Vec::new() })
        };
        let open = fifos.iter().map(tap).collect::<io::Result<_>>()?;
        Ok(Self { open, own: Some(own), echoes: Echoes::default(), hid_some: false })
    }

    pub fn readers(&self) -> impl Iterator<Item = &File> {
        self.open.iter().map(|tap| &tap.reader)
    }

    /// As a read of `output`, but it counts what the taps gave too.
    pub fn read(&mut self, mut output: &File, log: &mut Capture) -> io::Result<usize> {
        let mut buffer = vec![0; READ_BYTES];
        let read = output.read(&mut buffer);
        let own = &buffer[..*read.as_ref().unwrap_or(&0)];
        self.own.iter_mut().for_each(|capture| capture.append(own));
        // A tail prints only when its tap has ended, so with the taps read second its echo is always foreseen.
        let expected_before = self.echoes.expected.len();
        let tapped = self.drain();
        let own_is_older = self.echoes.expected.len() == expected_before;
        let own = self.echoes.filter(own);
        let in_order = if own_is_older { [&own, &tapped] } else { [&tapped, &own] };
        in_order.into_iter().for_each(|bytes| log.append(bytes));
        if tapped.is_empty() { read } else { Ok(tapped.len()) }
    }

    fn drain(&mut self) -> Vec<u8> {
        let mut tapped = Vec::new();
        self.open.retain_mut(|tap| {
            let start = tapped.len();
            let has_ended =
                (&tap.reader).take(SLACK_BYTES as u64).read_to_end(&mut tapped).is_ok_and(|read| read < SLACK_BYTES);
            tap.writer.take_if(|_| tapped.len() > start);
            tap.recent.extend_from_slice(&tapped[start..]);
            if tap.recent.len() > 2 * ECHO_BYTES {
                tap.recent.drain(..tap.recent.len() - ECHO_BYTES);
                self.hid_some = true;
            }
            if has_ended {
                let echo = last_lines(&tap.recent, tap.lines);
                self.hid_some |= echo.len() < tap.recent.len();
                self.echoes.expected.extend((!echo.is_empty()).then(|| echo.to_vec()));
            }
            !has_ended
        });
        tapped
    }

    /// For the end of the command.
    pub fn flush(&mut self, log: &mut Capture) {
        log.append(&std::mem::take(&mut self.echoes).held);
        // A tail that was killed has printed nothing.
        self.hid_some |= self.open.iter().any(|tap| !tap.recent.is_empty());
    }
}

fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let newlines = memchr_iter(b'\n', bytes.strip_suffix(b"\n").unwrap_or(bytes));
    &bytes[newlines.rev().nth(count.saturating_sub(1)).map_or(0, |newline| newline + 1)..]
}

/// Takes out of the line's own output what its tails print.
#[derive(Default)]
struct Echoes {
    expected: Vec<Vec<u8>>,
    held: Vec<u8>,
}

impl Echoes {
    fn filter(&mut self, own: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(own);
        while let Some(echo) = self.expected.first() {
            match memmem::find(&self.held, echo) {
                Some(at) => drop(self.held.drain(at..at + echo.len())),
                None if self.held.len() < echo.len() + SLACK_BYTES => return Vec::new(),
                None => {}
            }
            self.expected.remove(0);
        }
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_last_lines_are_those_that_tail_prints() {
        assert_eq!(
            [&b"a\nb\nc\n"[..], b"a\nb\nc", b"c\n", b"\n\n\n"].map(|bytes| last_lines(bytes, 2)),
            [&b"b\nc\n"[..], b"b\nc", b"c\n", b"\n\n"]
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]
        #[test]
        fn an_echo_is_taken_out_however_it_is_split(before in "[xy\n]{0,9}", echo in "a[ab\n]{0,20}", after in "[ab\n]{0,9}", size in 1..9usize) {
            let mut echoes = Echoes { expected: vec![echo.clone().into()], held: Vec::new() };
            let logged: Vec<u8> = format!("{before}{echo}{after}").as_bytes().chunks(size).flat_map(|own| echoes.filter(own)).collect();
            prop_assert_eq!(logged, format!("{before}{after}").into_bytes());
        }
    }
}
