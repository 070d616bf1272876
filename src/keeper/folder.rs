//! A job's folder in the store, as its keeper holds it.

use std::io;

use crate::control::wire::Launch;
use crate::job::{Ending, JobId, Record};
use crate::store::Folder;
use crate::sys::socket::Listener;

/// The folder of a command that is not a job yet. It is removed again unless the command becomes one.
pub struct ClaimedFolder {
    pub id: JobId,
    pub listener: Listener,
    pub folder: Provisional,
}

pub struct Provisional(pub Folder);

impl Drop for Provisional {
    fn drop(&mut self) {
        self.0.remove();
    }
}

impl ClaimedFolder {
    /// The keeper works from within the folder from here on: its socket's path stays short, and if the store is
    /// deleted it can't write into another job that takes the same name.
    pub fn new(launch: &Launch) -> Result<Self, String> {
        if let Some(refusal) = &launch.refusal {
            return Err(refusal.clone());
        }
        let claim = || -> io::Result<Self> {
            let id = launch.store.allocate(launch.id_floor)?;
            let folder = Provisional(launch.store.folder(id));
            std::env::set_current_dir(&folder.0.0)?;
            here().reserve_ending()?;
            // Network and shared file systems may hold no socket.
            let listener = Listener::within(&here().0).or_else(|_| Listener::in_new_folder(&launch.temp_dir))?;
            Ok(Self { id, listener, folder })
        };
        claim().map_err(|error| launch.store.unwritable(&error))
    }

    pub fn keep_for(self, record: Record) -> StoredJob {
        std::mem::forget(self.folder);
        StoredJob { record, listener: self.listener, ending: None }
    }
}

pub fn here() -> Folder {
    Folder(".".into())
}

pub struct StoredJob {
    pub record: Record,
    pub listener: Listener,
    /// For a client that connects later.
    pub ending: Option<Ending>,
}
