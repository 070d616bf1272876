//! The jobs on disk, shared by every Pi of one agent folder with no server. `docs/store.md` gives the format.

mod history;
mod marks;
mod retention;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::job::{Cause, Ending, JobId, Record, Remains, Status};
use crate::log::Log;
use crate::sys::{self, files};
pub use history::History;
pub use marks::Marks;

const FORMAT: u32 = 1;
const RECORD: &str = "job.json";
const ENDING: &str = "ending.json";
const ENDING_RESERVE: &str = "ending.reserve";
const MARKS: &str = "marks.json";
const LOG: &str = "output.log";
pub const SOCKET: &str = "socket";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

fn write_versioned(path: &Path, content: &impl Serialize) -> io::Result<()> {
    files::write_json(path, &Versioned { format: FORMAT, content })
}

/// Why a stored file was not read.
#[derive(Debug)]
struct LaterFormat(u32);

impl std::fmt::Display for LaterFormat {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "it has format {}, from a later version of bg-handoff", self.0)
    }
}

fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(file) = files::read_json::<Versioned<serde_json::Value>>(path).context("it is damaged")? else {
        return Ok(None);
    };
    if file.format > FORMAT {
        bail!(LaterFormat(file.format));
    }
    serde_json::from_value(file.content).map(Some).context("it is damaged")
}

/// Held until the file is dropped.
fn lock(path: &Path) -> io::Result<File> {
    let file = files::open_private(path, File::options().read(true).write(true).create(true))?;
    file.lock()?;
    Ok(file)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    /// Touches nothing on disk. `agent_dir` is absolute.
    pub fn in_agent_dir(agent_dir: &Path) -> Self {
        Self { root: agent_dir.join("bg-handoff") }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn folder(&self, id: JobId) -> Folder {
        Folder(self.root.join("jobs").join(id.to_string()))
    }

    /// For a message about many jobs.
    pub fn log_path_pattern(&self) -> String {
        self.root.join("jobs/<id>").join(LOG).display().to_string()
    }

    /// Newest first.
    pub fn ids(&self) -> Vec<JobId> {
        let entries = fs::read_dir(self.root.join("jobs")).into_iter().flatten().flatten();
        let mut ids: Vec<JobId> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    /// Makes the folder of a new job. Its id is above `floor`, which outlives a store that someone deleted.
    pub fn allocate(&self, floor: JobId) -> io::Result<JobId> {
        files::ensure_dir(&self.root.join("jobs"))?;
        let mut counter = lock(&self.root.join("last-id"))?;
        let mut text = Vec::new();
        counter.read_to_end(&mut text)?;
        let last = String::from_utf8_lossy(&text).parse().ok().or_else(|| self.ids().first().copied());
        let mut id = last.unwrap_or_default().max(floor);
        loop {
            id = JobId(id.0.checked_add(1).ok_or_else(|| io::Error::other("its file last-id is damaged"))?);
            counter.write_all_at(format!("{:<20}\n", id.0).as_bytes(), 0)?;
            match files::create_dir(&self.folder(id).0) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => return result.map(|()| id),
            }
        }
    }

    /// `None` for a job that does not exist, or not yet.
    pub fn load(&self, id: JobId) -> Result<Option<Job>> {
        let folder = self.folder(id);
        let skipped = |file: &str| format!("Skipped {}", folder.0.join(file).display());
        let Some(record) = read_versioned::<Record>(&folder.0.join(RECORD)).with_context(|| skipped(RECORD))? else {
            return Ok(None);
        };
        let ending = folder.read_ending().with_context(|| skipped(ENDING))?;
        let marks = read_versioned(&folder.0.join(MARKS)).ok().flatten().unwrap_or_default();
        Ok(Some(Job { record: Record { id, ..record }, ending, marks, folder }))
    }

    /// Newest first, and a warning for each job that could not be read.
    pub fn load_all(&self) -> (Vec<Job>, Vec<String>) {
        let mut warnings = Vec::new();
        let mut load = |id| self.load(id).map_err(|error| warnings.push(format!("{error:#}"))).ok().flatten();
        (self.ids().into_iter().filter_map(&mut load).collect(), warnings)
    }
}

/// One job's folder.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn log_path(&self) -> PathBuf {
        self.0.join(LOG)
    }

    /// The same output as plain text, made on request.
    pub fn cleaned_log_path(&self) -> PathBuf {
        files::with_suffix(&self.log_path(), "txt")
    }

    pub fn write_record(&self, record: &Record) -> io::Result<()> {
        write_versioned(&self.0.join(RECORD), record)
    }

    pub fn holds(&self, record: &Record) -> bool {
        read_versioned::<Record>(&self.0.join(RECORD)).ok().flatten().is_some_and(|stored| stored.key() == record.key())
    }

    /// Takes the ending's disk block while there is one to take.
    pub fn reserve_ending(&self) -> io::Result<()> {
        files::create(&self.0.join(ENDING_RESERVE))?.write_all(&[b' '; 4096])
    }

    pub fn write_ending(&self, ending: &Ending) -> io::Result<()> {
        let reserve = self.0.join(ENDING_RESERVE);
        let json = serde_json::to_vec(&Versioned { format: FORMAT, content: ending })?;
        let mut file = files::open_private(&reserve, File::options().write(true).create(true))?;
        file.write_all(&json)?;
        file.set_len(json.len() as u64)?;
        fs::rename(reserve, self.0.join(ENDING))
    }

    pub fn read_ending(&self) -> Result<Option<Ending>> {
        read_versioned(&self.0.join(ENDING))
    }

    pub fn write_marks(&self, marks: &Marks) -> io::Result<()> {
        write_versioned(&self.0.join(MARKS), marks)
    }

    fn log_files(&self) -> impl Iterator<Item = fs::DirEntry> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(LOG))
    }

    pub fn remove_log(&self) {
        self.log_files().for_each(|file| drop(fs::remove_file(file.path())));
    }

    pub fn remove(&self) {
        // The record goes first, so that no reader finds a job without its ending.
        let _ = fs::remove_file(self.0.join(RECORD));
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub record: Record,
    pub ending: Option<Ending>,
    pub marks: Marks,
    pub folder: Folder,
}

impl Job {
    pub fn id(&self) -> JobId {
        self.record.id
    }

    pub fn cause(&self) -> Option<Cause> {
        self.ending.as_ref().map(|ending| ending.cause)
    }

    pub fn status(&self) -> Status {
        self.cause().map_or(Status::Running, Cause::status)
    }

    /// Whether processes still ran when it ended. Its keeper stays for as long as they do.
    pub fn left_processes(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.remains.running.count > 0)
    }

    /// Nothing of it runs any more.
    pub fn is_over(&self) -> bool {
        self.ending.is_some() && !(self.left_processes() && self.record.keeper.is_alive())
    }

    pub fn runtime_ms(&self) -> u64 {
        self.ending.as_ref().map_or_else(sys::now_ms, |ending| ending.at).saturating_sub(self.record.started_at)
    }

    pub fn log(&self) -> Result<Log> {
        let path = self.folder.log_path();
        // If the store was deleted, another job may have this folder's name by now.
        let log = if self.folder.holds(&self.record) { Log::open(&path) } else { Err(io::ErrorKind::NotFound.into()) };
        let mut log = log.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => anyhow::anyhow!("The log of {} has been removed.", self.id()),
            _ => anyhow::anyhow!("Cannot read {}: {error}", path.display()),
        })?;
        log.may_grow = !self.is_over();
        Ok(log)
    }

    /// When it last printed, or else when it started.
    pub fn last_output_at(&self) -> u64 {
        let times = self.folder.log_files().filter_map(|file| file.metadata().ok()?.modified().ok());
        times.map(sys::epoch_ms).fold(self.record.started_at, u64::max)
    }

    /// The ending of a job whose keeper is gone: the one it recorded, or `Lost`.
    pub fn ending_without_keeper(&self, at: u64) -> Ending {
        let lost = Ending { at, cause: Cause::Lost, remains: Remains::default(), log_failure: None };
        self.folder.read_ending().ok().flatten().unwrap_or(lost)
    }
}
