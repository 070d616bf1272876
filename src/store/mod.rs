//! The jobs on disk, shared by every Pi of one agent folder with no server. `docs/store.md` gives the format.

mod history;
mod lock;
mod marks;
mod retention;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::job::{ANSWER_FILE, ATTESTATION_FILE, Cause, Ending, JobId, Piped, Record, Status};
use crate::log::{Log, Timeline};
use crate::sys::{self, files, socket};
use crate::trace::OrTrace;
pub use history::History;
pub use marks::{Marks, Shown};

const FORMAT: u32 = 1;
const LAST_ID: &str = "last-id";
const RECORD: &str = "job.json";
const RECORD_DRAFT: &str = "job.draft";
const ENDING: &str = "ending.json";
const ENDING_RESERVE: &str = "ending.reserve";
const MARKS: &str = "marks.json";
const RESULT: &str = "result.log";
const TYPED: &str = "typed.jsonl";
const LOG: &str = "output.log";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

fn ensure_known(file: &Versioned<Value>) -> io::Result<()> {
    let later = || io::Error::other(format!("it has format {}, from a later version of bg-handoff", file.format));
    if file.format > FORMAT { Err(later()) } else { Ok(()) }
}

/// What a later version wrote is never replaced.
fn ensure_replaceable(path: &Path) -> io::Result<()> {
    files::read_json(path).ok().flatten().as_ref().map_or(Ok(()), ensure_known)
}

fn write_versioned(path: &Path, content: &impl Serialize) -> io::Result<()> {
    ensure_replaceable(path)?;
    files::write_json(path, &Versioned { format: FORMAT, content })
}

fn read_versioned<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(file) = files::read_json(path).context("it is damaged")? else { return Ok(None) };
    ensure_known(&file)?;
    serde_json::from_value(file.content).map(Some).context("it is damaged")
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_folder(entry: &fs::DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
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
        let entries = entries(&self.root.join("jobs"));
        let mut ids: Vec<JobId> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    /// The newest id that has been given out. Cheaper than `ids`.
    pub fn last_id(&self) -> Option<JobId> {
        fs::read_to_string(self.root.join(LAST_ID)).ok()?.parse().ok()
    }

    /// Makes the folder of a new job. Its id is above `floor`, which outlives a store that someone deleted.
    ///
    /// Only one process can make a folder, so this needs no lock. `last-id` keeps the ids of removed jobs from coming back.
    pub fn allocate(&self, floor: JobId) -> io::Result<JobId> {
        files::ensure_dir(&self.root.join("jobs"))?;
        let mut id = self.last_id().or_else(|| self.ids().first().copied()).unwrap_or_default().max(floor);
        loop {
            id = JobId(id.0.checked_add(1).ok_or_else(|| io::Error::other("its file last-id is damaged"))?);
            match files::create_dir(&self.folder(id).0) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => break made?,
            }
        }
        if self.last_id() < Some(id) {
            files::open_private(&self.root.join(LAST_ID), File::options().write(true).create(true))
                .and_then(|mut file| file.write_all(format!("{:<20}\n", id.0).as_bytes()))
                .or_trace("writing last-id");
        }
        Ok(id)
    }

    /// Whether a job could be stored now.
    pub fn try_writing(&self) -> io::Result<()> {
        let jobs = self.root.join("jobs");
        files::ensure_dir(&jobs)?;
        let trial = Folder(jobs.join(format!("trial-{:x}", fastrand::u32(..))));
        let written = files::create_dir(&trial.0)
            .and_then(|()| trial.reserve_ending())
            .and_then(|()| files::write_json(&trial.0.join(RECORD_DRAFT), &()));
        trial.remove();
        written
    }

    /// Follows a colon in a message.
    pub fn unwritable(&self, error: &io::Error) -> String {
        format!("the job store {} cannot be written: {error}", self.root.display())
    }

    /// `None` for a job that does not exist, or not yet.
    pub fn load(&self, id: JobId) -> Result<Option<Job>> {
        let folder = self.folder(id);
        let skipped = |file: &str| format!("Skipped {}", folder.0.join(file).display());
        let Some(record) = read_versioned::<Record>(&folder.0.join(RECORD)).with_context(|| skipped(RECORD))? else {
            return Ok(None);
        };
        let ending = folder.read_ending().with_context(|| skipped(ENDING))?;
        Ok(Some(Job { record: Record { id, ..record }, ending, marks: folder.read_marks(), folder }))
    }

    /// The latest restart of a job, or else the job itself.
    pub fn latest_of(&self, lineage: &str) -> Option<Job> {
        self.ids().into_iter().filter_map(|id| self.load(id).ok()?).find(|job| job.record.lineage() == lineage)
    }

    /// Newest first, and a warning for each job that could not be read.
    pub fn load_all(&self) -> (Vec<Job>, Vec<String>) {
        let mut warnings = Vec::new();
        let mut load = |id| self.load(id).map_err(|error| warnings.push(format!("{error:#}"))).ok().flatten();
        let jobs: Vec<Job> = self.ids().into_iter().filter_map(&mut load).collect();
        for marks in jobs.iter().map(|job| job.folder.0.join(MARKS)).filter(|marks| ensure_replaceable(marks).is_err())
        {
            warnings.push(format!("Skipped {}: it is from a later version of bg-handoff", marks.display()));
        }
        (jobs, warnings)
    }
}

/// One job's folder.
#[derive(Clone, Debug)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn log_path(&self) -> PathBuf {
        self.0.join(LOG)
    }

    /// What another extension that has run the command has returned.
    pub fn result_path(&self) -> PathBuf {
        self.0.join(RESULT)
    }

    /// The lines that the model has typed beside a redactor.
    pub fn typed_path(&self) -> PathBuf {
        self.0.join(TYPED)
    }

    /// The same output as plain text, made on request.
    pub fn cleaned_log_path(&self) -> PathBuf {
        self.log_path().with_added_extension("txt")
    }

    pub fn write_record(&self, record: &Record) -> io::Result<()> {
        write_versioned(&self.0.join(RECORD), record)
    }

    /// Takes the record's room on the disk, but shows no job until `publish_record`.
    pub fn draft_record(&self, record: &Record) -> io::Result<()> {
        write_versioned(&self.0.join(RECORD_DRAFT), record)
    }

    pub fn publish_record(&self) -> io::Result<()> {
        fs::rename(self.0.join(RECORD_DRAFT), self.0.join(RECORD))
    }

    /// Not if the folder has gone or passed to another job.
    pub fn holds(&self, record: &Record) -> bool {
        read_versioned::<Record>(&self.0.join(RECORD)).ok().flatten().is_some_and(|stored| stored.key() == record.key())
    }

    /// Takes the ending's disk block while there is one to take.
    pub fn reserve_ending(&self) -> io::Result<()> {
        files::create(&self.0.join(ENDING_RESERVE))?.write_all(&[b' '; 4096])
    }

    pub fn write_ending(&self, ending: &Ending) -> io::Result<()> {
        ensure_replaceable(&self.0.join(ENDING))?;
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

    /// Damaged marks begin afresh.
    fn read_marks(&self) -> Marks {
        read_versioned(&self.0.join(MARKS)).ok().flatten().unwrap_or_default()
    }

    /// Starts from the file, since another Pi may have changed it.
    pub fn change_marks(&self, change: impl FnOnce(&mut Marks)) -> io::Result<()> {
        let mut marks = self.read_marks();
        change(&mut marks);
        write_versioned(&self.0.join(MARKS), &marks)
    }

    fn log_files(&self) -> impl Iterator<Item = fs::DirEntry> {
        entries(&self.0).filter(|entry| entry.file_name().to_string_lossy().starts_with(LOG))
    }

    /// The log, another extension's result, and all that an agent's run leaves: each of its children has a folder.
    fn output_entries(&self) -> impl Iterator<Item = fs::DirEntry> {
        let is_of_a_run = |entry: &fs::DirEntry| {
            is_folder(entry) || [ANSWER_FILE, ATTESTATION_FILE, RESULT].iter().any(|name| entry.file_name() == *name)
        };
        self.log_files().chain(entries(&self.0).filter(is_of_a_run))
    }

    /// Above 0 if there is any file.
    fn output_bytes(&self) -> u64 {
        let files_of =
            |entry: fs::DirEntry| if is_folder(&entry) { entries(&entry.path()).collect() } else { vec![entry] };
        self.output_entries().flat_map(files_of).filter_map(|file| Some(file.metadata().ok()?.len().max(1))).sum()
    }

    pub fn remove_log(&self) {
        for entry in self.output_entries() {
            let _ = if is_folder(&entry) { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) };
        }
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
    pub fn is_named(&self, asked: &str) -> bool {
        self.record.spec.name.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case(asked.trim()))
    }

    pub fn id(&self) -> JobId {
        self.record.id
    }

    pub fn cause(&self) -> Option<Cause> {
        self.ending.as_ref().map(|ending| ending.cause)
    }

    pub fn status(&self) -> Status {
        self.cause().map_or(if self.record.queued { Status::Queued } else { Status::Running }, Cause::status)
    }

    /// It exited with 0, but a known command in it is recorded to have failed, or been cut short, behind a pipe.
    pub fn hidden_failure(&self) -> Option<&Piped> {
        self.ending
            .as_ref()
            .filter(|ending| ending.cause == Cause::Exit(0))?
            .piped
            .as_ref()
            .filter(|piped| piped.code != 0)
    }

    /// Whether processes still ran when it ended. Its keeper stays for as long as they do.
    pub fn left_processes(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.remains.running.count > 0)
    }

    /// It has that name, and has not ended.
    pub fn runs_as(&self, name: &str) -> bool {
        self.is_named(name) && self.ending.is_none()
    }

    /// Nothing of it runs any more.
    pub fn is_over(&self) -> bool {
        self.ending.is_some() && !(self.left_processes() && self.may_have_keeper())
    }

    /// A keeper on another machine is known only by its socket.
    pub fn may_have_keeper(&self) -> bool {
        match self.record.is_local() {
            true => self.record.keeper.is_alive(),
            false => self.ending.is_none() || socket::exists(self.socket_folder()),
        }
    }

    pub fn socket_folder(&self) -> &Path {
        self.record.socket_folder.as_ref().unwrap_or(&self.folder.0)
    }

    /// Nothing of it runs, and all its files are of a format that this version may remove.
    pub fn may_be_removed(&self) -> bool {
        self.is_over() && ensure_replaceable(&self.folder.0.join(MARKS)).is_ok()
    }

    pub fn runtime_ms(&self) -> u64 {
        self.ending
            .as_ref()
            .map_or_else(|| self.record.now_ms(), |ending| ending.at)
            .saturating_sub(self.record.started_at.saturating_add(self.record.queued_ms))
    }

    pub fn log(&self) -> Result<Log> {
        let path = self.folder.log_path();
        // If the store was deleted, another job may have this folder's name by now.
        let log = if self.folder.holds(&self.record) { Log::open(&path) } else { Err(io::ErrorKind::NotFound.into()) };
        let mut log = log.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => anyhow::anyhow!("The log of {} has been removed.", self.id()),
            _ => anyhow::anyhow!("Cannot read {}: {error}", path.display()),
        })?;
        (log.may_grow, log.is_terminal) = (!self.is_over(), self.record.spec.tty);
        Ok(log)
    }

    /// What the extension that has run it has returned. It is empty until the job ends.
    pub fn result(&self) -> Result<Log> {
        // It is removed with the log.
        self.log()?;
        match Log::open(&self.folder.result_path()) {
            Ok(result) if self.ending.is_some() => Ok(result),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(Log::default()),
        }
    }

    /// To be read after its log, so that it covers all of that.
    pub fn timeline(&self) -> Timeline {
        Timeline::read(&self.folder.log_path(), self.record.started_at)
    }

    /// When it last printed, or else when it started.
    pub fn last_output_at(&self) -> u64 {
        let times = self.folder.log_files().filter_map(|file| file.metadata().ok()?.modified().ok());
        times.map(sys::epoch_ms).fold(self.record.started_at, u64::max)
    }
}

#[test]
fn what_a_run_leaves_is_counted_and_removed_with_its_log() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = Folder(scratch.path().into());
    fs::create_dir(folder.0.join("merger")).unwrap();
    for name in [RECORD, LOG, ANSWER_FILE, ATTESTATION_FILE, "merger/events.jsonl"] {
        fs::write(folder.0.join(name), "12345").unwrap();
    }
    assert_eq!(folder.output_bytes(), 20);
    folder.remove_log();
    assert_eq!(entries(&folder.0).map(|entry| entry.file_name()).collect::<Vec<_>>(), [RECORD]);
}
