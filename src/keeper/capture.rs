//! A command's output: its newest part in memory, and all of it in a log once it is long or the command is a job.

use std::io::{self, Read};
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{CoderResult, Decoder, UTF_8};
use memchr::{memchr, memrchr};

use crate::control::wire::{RawOutput, Snapshot};
use crate::job::LogFailure;
use crate::log::{Log, LogWriter, Position, count_newlines};
use crate::output::{clean, cut};
use crate::sys::files::output_path_in;

/// Pi truncates a result that passes either.
const PI_MAX_BYTES: u64 = 50 << 10;
const PI_MAX_LINES: u64 = 2000;
/// What Pi keeps of a long output in memory. It trims to this on passing twice as much.
const PI_TAIL_BYTES: usize = 100 << 10;
/// What Pi gives a script.
const PI_SCRIPT_BYTES: usize = 1 << 20;
const RING_BYTES: usize = 256 << 10;

pub struct Capture {
    /// Output is read straight into it, so keeping the newest part costs no copy. It grows to its size before it wraps.
    ring: Vec<u8>,
    pub end: Position,
    /// `None` once nobody needs a foreground result.
    text: Option<TextCount>,
    log: Destination,
    temp_dir: PathBuf,
    cap: u64,
}

enum Destination {
    Memory,
    Log(LogWriter),
    /// With the reason.
    Nowhere(String),
}

struct TextCount {
    decoder: Decoder,
    bytes: u64,
    last_line_bytes: u64,
}

impl TextCount {
    fn add(&mut self, mut raw: &[u8], is_last: bool) {
        let mut text = [0; 8192];
        loop {
            let (result, read, written, _) = self.decoder.decode_to_utf8(raw, &mut text, is_last);
            self.bytes += written as u64;
            self.last_line_bytes = match memrchr(b'\n', &text[..written]) {
                Some(newline) => (written - newline - 1) as u64,
                None => self.last_line_bytes + written as u64,
            };
            raw = &raw[read..];
            if result == CoderResult::InputEmpty {
                return;
            }
        }
    }
}

/// As JavaScript's `TextDecoder` does. With `is_last` false, a character that the end cuts in two is held back.
fn decode(raw: &[u8], is_last: bool) -> String {
    let mut text = String::with_capacity(raw.len() * 3 + 8);
    let _ = UTF_8.new_decoder_with_bom_removal().decode_to_string(raw, &mut text, is_last);
    text
}

fn from_char_boundary(raw: &[u8]) -> &[u8] {
    &raw[raw.iter().take_while(|&&byte| byte & 0xc0 == 0x80).count()..]
}

impl Capture {
    pub fn new(temp_dir: PathBuf, cap: u64) -> Self {
        let text = TextCount { decoder: UTF_8.new_decoder_with_bom_removal(), bytes: 0, last_line_bytes: 0 };
        Self { ring: Vec::new(), end: Position::default(), text: Some(text), log: Destination::Memory, temp_dir, cap }
    }

    pub fn is_flooding(&self) -> bool {
        self.end.offset > RING_BYTES as u64
    }

    pub fn read_from(&mut self, source: &mut impl Read) -> io::Result<usize> {
        let at = (self.end.offset % RING_BYTES as u64) as usize;
        if at == self.ring.len() {
            self.ring.resize((4 * at).clamp(4096, RING_BYTES), 0);
        }
        let length = source.read(&mut self.ring[at..])?;
        let chunk = &self.ring[at..at + length];
        if let Some(text) = &mut self.text {
            text.add(chunk, false);
        }
        match &mut self.log {
            Destination::Log(log) => {
                log.append(chunk);
                self.end = log.end();
            }
            _ => self.end = self.end.after(chunk),
        }
        self.spill_if_long();
        Ok(length)
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && self.read_from(&mut bytes).is_ok() {}
    }

    fn lines(&self) -> u64 {
        self.end.newlines + u64::from(self.text.as_ref().is_some_and(|text| text.last_line_bytes > 0))
    }

    fn spill_if_long(&mut self) {
        let is_long = |text: &TextCount| text.bytes.max(self.end.offset) > PI_MAX_BYTES || self.lines() > PI_MAX_LINES;
        if self.text.as_ref().is_some_and(is_long) {
            self.spill();
        }
    }

    /// Into the temporary folder, unless it has a file already.
    pub fn spill(&mut self) {
        if matches!(self.log, Destination::Memory) {
            let path = output_path_in(&self.temp_dir);
            if let Err(error) = self.move_to(path.clone(), false) {
                self.log = Destination::Nowhere(format!("{error}, open '{}'", path.display()));
            }
        }
    }

    /// Once this returns true, the output is at `path`, as far as it is known. With `may_drop`, a log that can't be
    /// moved there gives way to one that begins with what is in memory.
    pub fn move_to(&mut self, path: PathBuf, may_drop: bool) -> io::Result<bool> {
        let problem = match &mut self.log {
            Destination::Memory => None,
            Destination::Nowhere(problem) => Some(problem.clone()),
            Destination::Log(log) => match log.relocate(path.clone()) {
                Err(error) if may_drop => Some(error.to_string()),
                moved => return moved,
            },
        };
        let mut log = LogWriter::create(path, self.cap)?;
        let (start, recent) = self.recent(RING_BYTES);
        if let (Some(problem), 1..) = (problem, start.offset) {
            log.miss(start, problem);
        }
        log.append(&recent);
        if let Destination::Log(old) = std::mem::replace(&mut self.log, Destination::Log(log)) {
            old.remove();
        }
        Ok(true)
    }

    /// Up to `length` of the newest bytes, and where they begin.
    pub fn recent(&self, length: usize) -> (Position, Vec<u8>) {
        let length = self.end.offset.min(length as u64) as usize;
        let (newer, older) = self.ring.split_at((self.end.offset % RING_BYTES as u64) as usize);
        let from_older = length.saturating_sub(newer.len());
        let bytes = [&older[older.len() - from_older..], &newer[newer.len() + from_older - length..]].concat();
        (
            Position { offset: self.end.offset - length as u64, newlines: self.end.newlines - count_newlines(&bytes) },
            bytes,
        )
    }

    pub fn snapshot(&mut self, is_last: bool) -> Snapshot {
        if is_last && let Some(text) = &mut self.text {
            text.add(&[], true);
            self.spill_if_long();
        }
        let tail = if self.end.offset <= 2 * PI_TAIL_BYTES as u64 {
            decode(&self.recent(RING_BYTES).1, is_last)
        } else {
            let text = decode(from_char_boundary(&self.recent(PI_TAIL_BYTES).1), is_last);
            let whole_lines = text.split_once('\n').map(|(_, rest)| rest).filter(|rest| !rest.trim().is_empty());
            whole_lines.map(str::to_owned).unwrap_or(text)
        };
        let (path, error) = match &self.log {
            Destination::Memory => (None, None),
            Destination::Nowhere(problem) => (None, Some(problem.as_str())),
            Destination::Log(log) => (log.problem().is_none().then(|| log.path.display().to_string()), log.problem()),
        };
        Snapshot {
            tail,
            total_bytes: self.text.as_ref().map_or(0, |text| text.bytes),
            total_lines: self.lines(),
            last_line_bytes: self.text.as_ref().map_or(0, |text| text.last_line_bytes),
            full_output_path: path,
            full_output_error: error.map(str::to_owned),
            raw: None,
        }
    }

    pub fn raw_output(&self) -> RawOutput {
        let log = if let Destination::Log(log) = &self.log { Some(log) } else { None };
        RawOutput {
            length: self.end.offset,
            newest: BASE64_STANDARD.encode(self.recent(PI_TAIL_BYTES).1),
            path: log.map(|log| log.path.display().to_string()),
            saved_length: log.map_or(0, LogWriter::unbroken_bytes),
        }
    }

    /// What Pi gives a script, and whether that is less than all. `None` if the snapshot's tail is the whole.
    pub fn long_output(&self, snapshot: &Snapshot) -> Option<(String, bool)> {
        if self.end.offset <= 2 * PI_TAIL_BYTES as u64 {
            return None;
        }
        let Some(log) = snapshot.full_output_path.as_ref().and_then(|path| Log::open(path.as_ref()).ok()) else {
            let omitted = snapshot.total_bytes.saturating_sub(snapshot.tail.len() as u64);
            return Some((format!("[... {omitted} bytes omitted ...]\n\n{}", snapshot.tail), true));
        };
        let total = log.end().offset;
        if total <= PI_SCRIPT_BYTES as u64 {
            return Some((decode(&log.bytes_at(0, PI_SCRIPT_BYTES), true), false));
        }
        let (head, tail) = (log.bytes_at(0, PI_SCRIPT_BYTES / 2), log.bytes_before(total, PI_SCRIPT_BYTES / 2));
        let omitted = total - (head.len() + tail.len()) as u64;
        let (head, tail) = (decode(&head, false), decode(from_char_boundary(&tail), true));
        Some((format!("{head}\n\n[... {omitted} bytes omitted ...]\n\n{tail}"), true))
    }

    /// No result is needed any more, and the log is known as `path` from here on.
    pub fn leave_foreground(&mut self, path: PathBuf) {
        self.text = None;
        if let Destination::Log(log) = &mut self.log {
            log.path = path;
        }
    }

    /// Finishes a foreground command's file, and returns it. A part would pass for the whole, so none is left if
    /// writing failed, or unless it `is_wanted`.
    pub fn close_temp_file(&mut self, is_wanted: bool) -> Option<PathBuf> {
        let Destination::Log(mut log) = std::mem::replace(&mut self.log, Destination::Nowhere(String::new())) else {
            return None;
        };
        log.finish();
        if is_wanted && log.problem().is_none() {
            return Some(log.path);
        }
        log.remove();
        None
    }

    pub fn finish_log(&mut self) {
        if let Destination::Log(log) = &mut self.log {
            log.finish();
        }
    }

    /// Small enough for the block that is reserved for the ending.
    pub fn log_failure(&self) -> Option<LogFailure> {
        let Destination::Log(log) = &self.log else { return None };
        let error = log.problem()?.to_owned();
        let missing_bytes = log.missing_bytes();
        let (start, recent) = self.recent(missing_bytes.min(1200) as usize);
        let skipped = memchr(b'\n', recent.trim_ascii_end()).filter(|_| missing_bytes > 1200).map_or(0, |at| at + 1);
        let lines = recent[skipped..].trim_ascii_end().split(|&byte| byte == b'\n').filter(|_| missing_bytes > 0);
        let numbered =
            (start.after(&recent[..skipped]).line()..).zip(lines.map(|line| cut(&clean(line), 200).into_owned()));
        let mut last_lines: Vec<_> = numbered.collect();
        last_lines.drain(..last_lines.len().saturating_sub(10));
        Some(LogFailure { error, missing_bytes, last_lines })
    }
}
