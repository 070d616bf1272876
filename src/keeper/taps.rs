//! What enters the line's `tail`s, which the log gets in place of what they print, and the exit codes behind its pipes.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

use memchr::memchr_iter;

use super::capture::Capture;
use crate::job::Piped;
use crate::sys::files::{self, TempPath};

/// If `tail` prints more than this, the log has those lines twice.
const ECHO_BYTES: usize = 256 << 10;
/// As much as a pipe may hold.
const PIPE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 64 << 10;

struct Tap {
    _path: TempPath,
    reader: File,
    /// Held until `tee` has opened its own.
    writer: Option<File>,
    lines: usize,
    recent: Vec<u8>,
}

/// The first failure that piped commands have reported to the file. One that may only have been cut short comes after
/// the others, and a server that has exited with 0 comes last.
pub fn piped_failure(codes: Option<TempPath>) -> Option<Piped> {
    let reports = fs::read_to_string(&codes?.0).ok()?;
    let ended = reports.lines().filter_map(|line| serde_json::from_str::<Piped>(line).ok());
    ended
        .filter(|piped| piped.code != 0 || piped.ended_by.is_some())
        .min_by_key(|piped| (piped.code == 0, piped.may_be_cut))
}

pub struct Taps {
    open: Vec<Tap>,
    /// The line's own output, for as long as a result may be needed.
    pub own: Option<Capture>,
    echoes: Echoes,
    hid_some: bool,
}

impl Taps {
    pub fn create(fifos: &[(PathBuf, usize)], own: Capture) -> io::Result<Self> {
        let tap = |(path, lines): &(PathBuf, usize)| {
            let (reader, writer) = files::create_fifo(path)?;
            Ok(Tap { _path: TempPath(path.clone()), reader, writer: Some(writer), lines: *lines, recent: Vec::new() })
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
        let open_before = self.open.len();
        let tapped = self.drain();
        let own_is_older = self.open.len() == open_before;
        let own = self.echoes.filter(own);
        let in_order = if own_is_older { [&own, &tapped] } else { [&tapped, &own] };
        in_order.into_iter().for_each(|bytes| log.append(bytes));
        if tapped.is_empty() { read } else { Ok(tapped.len()) }
    }

    fn drain(&mut self) -> Vec<u8> {
        let mut tapped = Vec::new();
        self.open.retain_mut(|tap| {
            let start = tapped.len();
            let read = |into: &mut Vec<u8>| {
                (&tap.reader).take(PIPE_BYTES as u64).read_to_end(into).is_ok_and(|read| read < PIPE_BYTES)
            };
            // Our own writer may have been the last.
            let has_ended =
                read(&mut tapped) || (tap.writer.take_if(|_| tapped.len() > start).is_some() && read(&mut tapped));
            tap.recent.extend_from_slice(&tapped[start..]);
            if tap.recent.len() > 2 * ECHO_BYTES {
                tap.recent.drain(..tap.recent.len() - ECHO_BYTES);
                self.hid_some = true;
            }
            if has_ended {
                let echo = last_lines(&tap.recent, tap.lines);
                self.hid_some |= echo.len() < tap.recent.len();
                self.echoes.0.push(echo.iter().copied().collect());
            }
            !has_ended
        });
        tapped
    }

    /// For the end of the command, when a tail that is still open was killed before it printed.
    pub fn hid_some(&self) -> bool {
        self.hid_some || self.open.iter().any(|tap| !tap.recent.is_empty())
    }
}

fn last_lines(bytes: &[u8], count: usize) -> &[u8] {
    let newlines = memchr_iter(b'\n', bytes.strip_suffix(b"\n").unwrap_or(bytes));
    &bytes[newlines.rev().nth(count.saturating_sub(1)).map_or(0, |newline| newline + 1)..]
}

/// What each tail has yet to print. The log has those lines already.
#[derive(Default)]
struct Echoes(Vec<VecDeque<u8>>);

impl Echoes {
    /// Judges each line as it comes, and waits for none: a `tail` of the user's own may print anything.
    fn filter(&mut self, own: &[u8]) -> Vec<u8> {
        let mut rest = Vec::new();
        for line in own.split_inclusive(|&byte| byte == b'\n') {
            self.0.retain(|echo| !echo.is_empty());
            let echo = self.0.iter_mut().find(|echo| echo.iter().zip(line).all(|(due, came)| due == came));
            let echoed = echo.map_or(0, |echo| echo.drain(..echo.len().min(line.len())).len());
            rest.extend_from_slice(&line[echoed..]);
        }
        rest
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

    #[test]
    fn an_echo_that_never_comes_holds_nothing_back() {
        assert_eq!(Echoes(vec![b"a\nb\n".to_vec().into()]).filter(b"A\nB\nlater"), b"A\nB\nlater");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]
        #[test]
        fn an_echo_is_taken_out_however_it_is_split(before in "([xy]{1,3}\n){0,3}", echo in "a[ab\n]{0,20}", after in "[ab\n]{0,9}", size in 1..9usize) {
            let mut echoes = Echoes(vec![echo.bytes().collect()]);
            let logged: Vec<u8> = format!("{before}{echo}{after}").as_bytes().chunks(size).flat_map(|own| echoes.filter(own)).collect();
            prop_assert_eq!(logged, format!("{before}{after}").into_bytes());
        }
    }
}
