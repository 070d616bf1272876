//! A command's raw output on disk: capped, and indexed by line.
//!
//! A log is one file until it nears its cap or a write fails. From then on a layout file lists the pieces that are
//! kept, each with its true place in the output. `docs/store.md` describes the files.

mod reader;
mod times;
mod writer;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use reader::{Chunk, Filtered, Gap, LineFilter, Log, RawLine};
pub use times::{Timeline, Times, first_line_since};
pub use writer::LogWriter;

/// A place in a command's whole output, dropped parts included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    /// How many stand before it.
    pub newlines: u64,
}

impl Position {
    pub fn after(self, bytes: &[u8]) -> Self {
        Self { offset: self.offset + bytes.len() as u64, newlines: self.newlines + count_newlines(bytes) }
    }

    /// The number of the line that it stands in.
    pub fn line(self) -> u64 {
        self.newlines + 1
    }
}

pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Piece {
    /// 0 is the log itself; others are segments beside it.
    file: u64,
    /// Where the piece begins in its file.
    at: u64,
    start: Position,
    /// `None`: up to the file's end, which may still grow.
    length: Option<u64>,
}

const INDEX_ENTRY_BYTES: u64 = 16;

/// Leaves a finished log as one plain file.
pub fn drop_side_files(log: &Path) {
    remove_all([index_path(log), layout_path(log)]);
}

fn remove_all(paths: impl IntoIterator<Item = impl AsRef<Path>>) {
    paths.into_iter().for_each(|path| drop(std::fs::remove_file(path)));
}

fn piece_path(log: &Path, file: u64) -> PathBuf {
    if file == 0 { log.to_owned() } else { log.with_added_extension(file.to_string()) }
}

fn index_path(log: &Path) -> PathBuf {
    log.with_added_extension("index")
}

fn layout_path(log: &Path) -> PathBuf {
    log.with_added_extension("layout")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing;

    fn numbers(count: u64) -> Vec<u8> {
        (1..=count).flat_map(|number| format!("{number}\n").into_bytes()).collect()
    }

    /// Returns the numbers of the lines kept and the count of those dropped.
    fn check_numbers(log: &Log) -> (Vec<u64>, u64) {
        let (mut kept, mut dropped) = (Vec::new(), 0);
        for chunk in log.read_from(1) {
            match chunk {
                Chunk::Line(line) => {
                    assert_eq!(line.head, line.number.to_string().as_bytes());
                    kept.push(line.number);
                }
                Chunk::Gap(gap) => dropped += gap.lines,
            }
        }
        (kept, dropped)
    }

    proptest! {
        #![proptest_config(testing::seeded(12))]
        #[test]
        fn a_capped_log_keeps_its_ends_and_true_numbers(lines in 1..400_000u64, write in 1000..300_000usize) {
            let cap = 1 << 20;
            let dir = tempfile::tempdir().unwrap();
            let output = numbers(lines);
            let mut writer = LogWriter::create(dir.path().join("log"), cap).unwrap();
            output.chunks(write).for_each(|chunk| writer.append(chunk));
            let running = check_numbers(&Log::open(&writer.path).unwrap());
            writer.finish();
            let log = Log::open(&writer.path).unwrap();
            let (kept, dropped) = check_numbers(&log);
            prop_assert!(running == (kept.clone(), dropped));
            prop_assert_eq!((kept[0], kept[kept.len() - 1], log.lines()), (1, lines, lines));
            prop_assert_eq!(kept.len() as u64 + dropped, lines);
            let file = std::fs::read(&writer.path).unwrap();
            prop_assert!(file.len() as u64 <= cap + 1024);
            prop_assert!(output.len() as u64 > cap || file == output);
            for &number in kept.iter().step_by(9973) {
                let found = log.read_from(number).find_map(Chunk::try_as_line).unwrap();
                prop_assert_eq!(found.number, number);
            }
        }
    }

    #[test]
    fn a_log_resumes_after_a_failure_and_says_what_it_missed() {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = LogWriter::create(dir.path().join("log"), 1 << 20).unwrap();
        writer.append(b"1\n2\n");
        writer.miss(Position { offset: 8, newlines: 4 }, "no space".into());
        writer.append(b"5\n6\n");
        writer.finish();
        assert_eq!(check_numbers(&Log::open(&writer.path).unwrap()), (vec![1, 2, 5, 6], 2));
    }

    #[test]
    fn a_character_is_held_back_while_its_rest_may_come() {
        for (bytes, may_grow, expected) in
            [(&b"caf\xc3"[..], true, 3), (b"caf\xc3", false, 4), (b"a\xf0\x9f\x98", true, 1), (b"caf\xff", true, 4)]
        {
            let mut log = testing::log_of(bytes);
            log.may_grow = may_grow;
            assert_eq!(log.read_from(1).find_map(Chunk::try_as_line).unwrap().head, bytes[..expected]);
        }
    }

    #[test]
    fn a_huge_line_is_read_by_its_ends() {
        let log = testing::log_of(&[b"a\nstart", &vec![b'x'; 3 << 20][..], b"end\nb"].concat());
        let lines: Vec<RawLine> = log.read_from(1).filter_map(Chunk::try_as_line).collect();
        assert_eq!(lines.iter().map(|line| line.number).collect::<Vec<_>>(), [1, 2, 3]);
        assert!(lines[1].head.starts_with(b"start") && lines[1].tail.ends_with(b"end"));
        assert_eq!(lines[1].length, (3 << 20) + 8);
        assert!(log.ends_mid_line());
    }
}
