use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use memchr::memchr;

use super::{Piece, Position, index_path, layout_path, piece_path, remove_all};
use crate::sys::files;
use crate::trace::{self, OrTrace};

const INDEX_STRIDE: u64 = 256 << 10;
/// Segments have no index, so they stay small enough to scan.
const MAX_SEGMENT: u64 = 4 << 20;
/// How far a piece may overrun so as to end with a whole line.
const LINE_SLACK: u64 = 4096;
const COPY_SLICE: u64 = 2 << 20;
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Never fails after it is made: what it can't write, it counts.
#[derive(Default)]
pub struct LogWriter {
    /// It may be set only to another way of writing the same path.
    pub path: PathBuf,
    cap: u64,
    /// The start, then up to two segments. Never empty.
    pieces: Vec<Piece>,
    /// `None` after a failure, until a new piece is begun at `retry_at`.
    sink: Option<File>,
    retry_at: Option<Instant>,
    index: Option<File>,
    indexed_to: u64,
    end: Position,
    is_mid_line: bool,
    problem: Option<String>,
    /// From and to, while it moves to another disk.
    copying: Option<(File, File)>,
}

impl LogWriter {
    pub fn create(path: PathBuf, cap: u64) -> io::Result<Self> {
        Ok(Self { sink: Some(files::create(&path)?), path, cap, pieces: vec![Piece::default()], ..Self::default() })
    }

    pub fn end(&self) -> Position {
        self.end
    }

    /// Why some output could not be written.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    /// How much of the output's start stands unbroken at the start of `path`.
    pub fn unbroken_bytes(&self) -> u64 {
        self.pieces[0].length.unwrap_or(self.end.offset)
    }

    /// How much of the newest output is not in the log.
    pub fn missing_bytes(&self) -> u64 {
        let piece = self.current();
        piece.length.map_or(0, |length| self.end.offset - piece.start.offset - length)
    }

    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            if self.needs_new_piece()
                && let Err(error) = self.roll()
            {
                self.fail(error.to_string(), RETRY_AFTER);
            }
            let (now, later) = bytes.split_at(self.fitting(bytes));
            if let Some(Err(error)) = self.sink.as_mut().map(|file| file.write_all(now)) {
                self.fail(error.to_string(), RETRY_AFTER);
            }
            self.end = self.end.after(now);
            self.is_mid_line = !now.ends_with(b"\n");
            self.checkpoint();
            bytes = later;
        }
    }

    /// Notes that the output up to `until` never reached this writer.
    pub fn miss(&mut self, until: Position, problem: String) {
        self.fail(problem, Duration::ZERO);
        self.end = until;
    }

    fn current(&self) -> &Piece {
        &self.pieces[self.pieces.len() - 1]
    }

    /// Negative once the current piece has overrun.
    fn room(&self) -> i128 {
        let segment = (self.cap / 8).min(MAX_SEGMENT);
        let limit = if self.current().file == 0 { self.cap - 2 * segment } else { segment };
        i128::from(limit) - i128::from(self.end.offset - self.current().start.offset)
    }

    fn needs_new_piece(&self) -> bool {
        match self.sink {
            Some(_) => self.room() <= if self.is_mid_line { -i128::from(LINE_SLACK) } else { 0 },
            None => self.retry_at.is_none_or(|at| Instant::now() >= at),
        }
    }

    fn fitting(&self, bytes: &[u8]) -> usize {
        let (room, length) = (self.room(), bytes.len() as i128);
        match self.sink {
            None => bytes.len(),
            Some(_) if room > 0 => room.min(length) as usize,
            Some(_) => {
                let slack = (room + i128::from(LINE_SLACK)).min(length) as usize;
                memchr(b'\n', &bytes[..slack]).map_or(slack, |newline| newline + 1)
            }
        }
    }

    fn close_piece(&mut self) {
        let end = self.end.offset;
        if let Some(piece) = self.pieces.last_mut() {
            piece.length.get_or_insert(end - piece.start.offset);
        }
    }

    fn fail(&mut self, problem: String, retry_after: Duration) {
        self.close_piece();
        if self.problem.is_none() {
            trace::fault(format_args!("writing a log: {problem}"));
        }
        self.problem = Some(problem);
        (self.sink, self.retry_at) = (None, Some(Instant::now() + retry_after));
    }

    fn roll(&mut self) -> io::Result<()> {
        self.close_piece();
        let next = Piece { file: self.current().file + 1, start: self.end, ..Piece::default() };
        let path = piece_path(&self.path, next.file);
        let file = files::create(&path)?;
        let mut pieces = self.pieces.clone();
        pieces.push(next);
        let oldest = (pieces.len() > 3).then(|| pieces.remove(1));
        files::write_json(&layout_path(&self.path), &pieces).inspect_err(|_| drop(fs::remove_file(&path)))?;
        remove_all(oldest.map(|oldest| piece_path(&self.path, oldest.file)));
        if let (Some(start), 1) = (&mut self.sink, self.pieces.len()) {
            let _ = start.write_all(b"\n[bg-handoff: newer output is in numbered files beside this one]\n");
        }
        self.pieces = pieces;
        self.sink = Some(file);
        Ok(())
    }

    /// The index only saves time, so a failure to write it is no problem of the log's.
    fn checkpoint(&mut self) {
        if self.current().file != 0 || self.sink.is_none() || self.end.offset < self.indexed_to + INDEX_STRIDE {
            return;
        }
        if self.indexed_to == 0 {
            self.index = files::create(&index_path(&self.path)).ok();
        }
        self.indexed_to = self.end.offset;
        let entry = [self.end.offset.to_le_bytes(), self.end.newlines.to_le_bytes()];
        self.index = self.index.take().filter(|mut index| index.write_all(entry.as_flattened()).is_ok());
    }

    /// Moves the log, and returns whether it has arrived. To another disk it is copied a slice at each call, and
    /// meanwhile grows where it was. If the move fails, it stays whole there.
    pub fn relocate(&mut self, to: PathBuf) -> io::Result<bool> {
        let (old, new) = (self.files(&self.path), self.files(&to));
        if !self.carry(&old, &new).inspect_err(|_| remove_all(&new))? {
            return Ok(false);
        }
        let append = |path: PathBuf| File::options().append(true).open(path);
        if self.sink.is_some() {
            self.sink = Some(append(piece_path(&to, self.current().file))?);
        }
        self.index = self.index.take().and_then(|_| append(index_path(&to)).ok());
        self.path = to;
        remove_all(&old);
        Ok(true)
    }

    /// Only the first file can be large.
    fn carry(&mut self, old: &[PathBuf], new: &[PathBuf]) -> io::Result<bool> {
        let copying = match self.copying.take() {
            None => link_or_open(&old[0], &new[0])?,
            begun => begun,
        };
        if let Some((from, mut to)) = copying
            && io::copy(&mut (&from).take(COPY_SLICE), &mut to)? == COPY_SLICE
        {
            self.copying = Some((from, to));
            return Ok(false);
        }
        for (from, to) in old.iter().zip(new).skip(1).filter(|(from, _)| from.exists()) {
            if let Some((mut from, mut to)) = link_or_open(from, to)? {
                io::copy(&mut from, &mut to)?;
            }
        }
        Ok(true)
    }

    fn files(&self, log: &Path) -> Vec<PathBuf> {
        let pieces = self.pieces.iter().map(|piece| piece_path(log, piece.file));
        pieces.chain([index_path(log), layout_path(log)]).collect()
    }

    /// Joins the pieces into the log's own file, for those who read it as plain text. Without room to, it leaves
    /// them apart, which loses nothing.
    pub fn finish(&mut self) {
        if self.current().file == 0 {
            return;
        }
        self.close_piece();
        (self.sink, self.retry_at) = (None, None);
        if let Some(joined) = self.join().or_trace("joining a log") {
            let segments = std::mem::replace(&mut self.pieces, joined).split_off(1);
            remove_all(segments.iter().map(|piece| piece_path(&self.path, piece.file)));
        }
    }

    fn join(&self) -> io::Result<Vec<Piece>> {
        let mut joined = vec![self.pieces[0].clone()];
        let mut kept_to = joined[0].length.unwrap_or(0);
        let mut log = File::options().write(true).open(&self.path)?;
        log.set_len(kept_to)?;
        log.seek(SeekFrom::End(0))?;
        for piece in &self.pieces[1..] {
            if piece.start.offset > kept_to {
                let (bytes, line) = (piece.start.offset - kept_to, piece.start.line());
                write!(log, "\n[bg-handoff: {bytes} bytes dropped here; line {line} follows]\n")?;
            }
            joined.push(Piece { file: 0, at: log.stream_position()?, ..piece.clone() });
            let mut segment = File::open(piece_path(&self.path, piece.file))?.take(piece.length.unwrap_or(0));
            kept_to = piece.start.offset + io::copy(&mut segment, &mut log)?;
        }
        files::write_json(&layout_path(&self.path), &joined)?;
        Ok(joined)
    }

    pub fn remove(&self) {
        remove_all(self.files(&self.path));
    }
}

/// Both files, if `from` has to be copied.
fn link_or_open(from: &Path, to: &Path) -> io::Result<Option<(File, File)>> {
    fs::hard_link(from, to).map(|()| None).or_else(|_| Ok(Some((File::open(from)?, files::create(to)?))))
}
