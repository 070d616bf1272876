use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use memchr::{memchr, memchr_iter};

use super::{INDEX_ENTRY_BYTES, Piece, Position, index_path, layout_path, piece_path};
use crate::sys::files;

const READ_BYTES: usize = 32 << 10;
/// Of a longer line, only the ends are read.
const WHOLE_LINE_BYTES: usize = 64 << 10;
const LINE_END_BYTES: usize = 8 << 10;

/// A log as it stood when it was opened.
#[derive(Default)]
pub struct Log {
    pieces: Vec<OpenPiece>,
    index: Option<File>,
    end: Position,
    /// More may come, so a character that the end cuts in two is held back.
    pub may_grow: bool,
    pub is_terminal: bool,
    /// Once this is set, the log reads as empty, which ends any work on it.
    pub abandoned: Arc<AtomicBool>,
    /// Every line that is read or found passes it.
    pub filter: Option<Box<dyn LineFilter>>,
}

pub trait LineFilter: Send + Sync {
    fn judge(&self, log: &Log, line: u64) -> Filtered;

    /// A line of up to so many bytes must not be cut, since it is redacted only after it is read.
    fn longest_whole_line(&self) -> usize;

    /// What is left of the whole text of a line of which `judge` has `left` only the two ends. `None` for any other.
    fn judge_whole(&self, log: &Log, number: u64, left: &str, line: &[u8]) -> Option<String>;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Filtered {
    Same,
    Changed(String),
    Hidden,
}

struct OpenPiece {
    file: File,
    at: u64,
    start: Position,
    end: u64,
}

#[derive(strum::EnumTryAs)]
pub enum Chunk {
    Line(RawLine),
    Gap(Gap),
}

/// Without its newline.
pub struct RawLine {
    pub number: u64,
    pub length: u64,
    pub head: Vec<u8>,
    /// Empty if `head` is the whole line.
    pub tail: Vec<u8>,
}

/// Output that the log does not hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    pub first_line: u64,
    pub lines: u64,
    pub bytes: u64,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        // Under a flood, a segment can be dropped between reading the layout and opening what it names.
        (0..8).fold(Self::open_once(path), |result, _| result.or_else(|_| Self::open_once(path)))
    }

    fn open_once(path: &Path) -> io::Result<Self> {
        let open = |piece: Piece| {
            let file = File::open(piece_path(path, piece.file))?;
            let length = file.metadata()?.len().saturating_sub(piece.at).min(piece.length.unwrap_or(u64::MAX));
            Ok(OpenPiece { file, at: piece.at, start: piece.start, end: piece.start.offset.saturating_add(length) })
        };
        // Measured before the layout is looked for, so that nothing written after a first roll is taken for output.
        let whole = open(Piece::default())?;
        let pieces = match files::read_json::<Vec<Piece>>(&layout_path(path))? {
            Some(layout) => layout.into_iter().map(open).collect::<io::Result<_>>()?,
            None => vec![whole],
        };
        let mut log = Self { pieces, index: File::open(index_path(path)).ok(), ..Self::default() };
        log.end = log.after_newline(u64::MAX);
        Ok(log)
    }

    pub fn end(&self) -> Position {
        self.end
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Relaxed)
    }

    pub fn is_mid_line(&self, offset: u64) -> bool {
        offset > 0 && self.bytes_at(offset - 1, 1).first().is_some_and(|&byte| byte != b'\n')
    }

    pub fn ends_mid_line(&self) -> bool {
        self.is_mid_line(self.end.offset)
    }

    /// The first line with something new since `mark`. An unfinished line counts again once it has grown.
    pub fn first_line_after(&self, mark: Position) -> u64 {
        let only_ended = self.is_mid_line(mark.offset) && self.bytes_at(mark.offset, 1) == b"\n";
        if mark.offset >= self.end.offset { self.lines() + 1 } else { mark.line() + u64::from(only_ended) }
    }

    pub fn lines(&self) -> u64 {
        self.end.newlines + u64::from(self.ends_mid_line())
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.end.offset.saturating_sub(self.pieces.iter().map(|piece| piece.end - piece.start.offset).sum())
    }

    /// Fills `buffer` unless a gap or the end comes first. What can't be read is treated as missing.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        for piece in self.pieces.iter().filter(|_| !self.is_abandoned()) {
            let offset = offset + filled as u64;
            if (piece.start.offset..piece.end).contains(&offset) {
                let wanted = (piece.end - offset).min((buffer.len() - filled) as u64) as usize;
                let at = piece.at + offset - piece.start.offset;
                if piece.file.read_exact_at(&mut buffer[filled..filled + wanted], at).is_ok() {
                    filled += wanted;
                }
            }
        }
        filled
    }

    /// Up to `length` bytes from `offset`.
    pub fn bytes_at(&self, offset: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let filled = self.read_at(offset, &mut bytes);
        bytes.truncate(filled);
        bytes
    }

    /// Up to `length` unbroken bytes that end at `end`.
    pub fn bytes_before(&self, end: u64, length: usize) -> Vec<u8> {
        let after_gap = self.pieces.windows(2).filter(|pair| pair[0].end < pair[1].start.offset);
        let unbroken_from = after_gap.map(|pair| pair[1].start.offset).rfind(|&start| start < end);
        let start = end.saturating_sub(length as u64).max(unbroken_from.unwrap_or(0));
        self.bytes_at(start, (end - start) as usize)
    }

    /// Where output resumes after a gap that begins at `offset`.
    pub fn resume_after(&self, offset: u64) -> Option<Position> {
        self.pieces.iter().map(|piece| piece.start).find(|start| start.offset > offset)
    }

    /// Where a line begins, or the gap that holds it.
    pub fn line_start(&self, number: u64) -> Position {
        self.after_newline(number.saturating_sub(1))
    }

    /// The place after the `count`th newline. Short of that, where the gap that holds it begins, or the end.
    fn after_newline(&self, count: u64) -> Position {
        let piece_start = self.pieces.iter().map(|piece| piece.start).rfind(|start| start.newlines < count);
        let known = [piece_start, self.checkpoint_before(count)].into_iter().flatten();
        let mut position = known.max_by_key(|position| position.offset).unwrap_or_default();
        let mut buffer = vec![0; READ_BYTES];
        while position.newlines < count {
            let length = self.read_at(position.offset, &mut buffer);
            if length == 0 {
                break;
            }
            let next = position.after(&buffer[..length]);
            if next.newlines >= count {
                let newline = memchr_iter(b'\n', &buffer).nth((count - position.newlines - 1) as usize);
                return Position { offset: position.offset + newline.unwrap_or(0) as u64 + 1, newlines: count };
            }
            position = next;
        }
        position
    }

    fn checkpoint_before(&self, newlines: u64) -> Option<Position> {
        let (index, indexed_end) = (self.index.as_ref()?, self.pieces.first()?.end);
        let (mut low, mut high, mut best) = (0, index.metadata().ok()?.len() / INDEX_ENTRY_BYTES, None);
        while low < high {
            let middle = low.midpoint(high);
            let mut entry = [[0; 8]; 2];
            index.read_exact_at(entry.as_flattened_mut(), middle * INDEX_ENTRY_BYTES).ok()?;
            let position = Position { offset: u64::from_le_bytes(entry[0]), newlines: u64::from_le_bytes(entry[1]) };
            if position.newlines < newlines && position.offset <= indexed_end {
                (low, best) = (middle + 1, Some(position));
            } else {
                high = middle;
            }
        }
        best
    }

    /// Lines and gaps, from line `number` on.
    pub fn read_from(&self, number: u64) -> impl Iterator<Item = Chunk> {
        self.unfiltered_from(number).filter_map(|chunk| {
            let Chunk::Line(RawLine { number, .. }) = chunk else { return Some(chunk) };
            match self.filtered(number) {
                Filtered::Same => Some(chunk),
                Filtered::Changed(text) => Some(Chunk::Line(RawLine {
                    number,
                    length: text.len() as u64,
                    head: text.into(),
                    tail: Vec::new(),
                })),
                Filtered::Hidden => None,
            }
        })
    }

    /// The length to which a line may be cut where `wanted` would do.
    pub fn room_for_line(&self, wanted: usize) -> usize {
        wanted.max(self.filter.as_ref().map_or(0, |filter| filter.longest_whole_line()))
    }

    pub fn filtered(&self, line: u64) -> Filtered {
        self.filter.as_ref().map_or(Filtered::Same, |filter| filter.judge(self, line))
    }

    pub fn unfiltered_from(&self, number: u64) -> impl Iterator<Item = Chunk> {
        let chunks = Chunks { log: self, position: self.line_start(number), buffer: Vec::new(), used: 0 };
        chunks.skip_while(move |chunk| matches!(chunk, Chunk::Gap(gap) if gap.first_line + gap.lines < number))
    }
}

struct Chunks<'a> {
    log: &'a Log,
    position: Position,
    /// `buffer[used..]` is the output at `position`.
    buffer: Vec<u8>,
    used: usize,
}

impl Chunks<'_> {
    /// `bytes` end at `end`.
    fn whole_characters(&self, mut bytes: Vec<u8>, end: u64) -> Vec<u8> {
        if self.log.may_grow && end == self.log.end.offset {
            let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
            if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
                bytes.truncate(bytes.len() - last.len());
            }
        }
        bytes
    }
}

impl Iterator for Chunks<'_> {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        let mut newline = memchr(b'\n', &self.buffer[self.used..]);
        if newline.is_none() {
            (self.buffer, self.used) = (self.log.bytes_at(self.position.offset, WHOLE_LINE_BYTES), 0);
            newline = memchr(b'\n', &self.buffer);
        }
        let (start, number, rest) = (self.position, self.position.line(), &self.buffer[self.used..]);
        if rest.is_empty() {
            self.position = self.log.resume_after(start.offset)?;
            let lines = self.position.newlines.saturating_sub(start.newlines);
            return Some(Chunk::Gap(Gap { first_line: number, lines, bytes: self.position.offset - start.offset }));
        }
        if newline.is_none() && rest.len() == WHOLE_LINE_BYTES {
            let head = rest[..LINE_END_BYTES].to_vec();
            self.position = self.log.after_newline(number);
            // Only a damaged index can point backwards.
            self.position.offset = self.position.offset.max(start.offset + WHOLE_LINE_BYTES as u64);
            self.used = self.buffer.len();
            let end = self.position.offset - u64::from(self.position.newlines == number);
            let tail = self.whole_characters(self.log.bytes_before(end, LINE_END_BYTES), end);
            return Some(Chunk::Line(RawLine { number, length: end - start.offset, head, tail }));
        }
        let length = newline.unwrap_or(rest.len());
        let head = self.whole_characters(rest[..length].to_vec(), start.offset + length as u64);
        let consumed = newline.map_or(rest.len(), |newline| newline + 1);
        self.position = start.after(&rest[..consumed]);
        self.used += consumed;
        Some(Chunk::Line(RawLine { number, length: head.len() as u64, head, tail: Vec::new() }))
    }
}
