//! A job's place in the store, as its keeper holds it.

use std::io;
use std::os::unix::net::UnixListener;
use std::path::Path;

use crate::control::wire::Launch;
use crate::job::{Ending, JobId, Record};
use crate::store::{Folder, SOCKET};
use crate::sys::files;

/// A new job's folder. It is removed again unless the job moves in.
pub struct Lot {
    pub id: JobId,
    pub folder: Folder,
    listener: Option<UnixListener>,
    moved_in: bool,
}

impl Lot {
    /// The keeper works from within the folder from here on: its socket's path stays short, and if the store is
    /// deleted it can't write into another job that takes the same name.
    pub fn reserve(launch: &Launch) -> Result<Self, String> {
        if let Some(refusal) = &launch.refusal {
            return Err(refusal.clone());
        }
        let reserve = || {
            let id = launch.store.allocate(launch.id_floor)?;
            let mut lot = Self { id, folder: launch.store.folder(id), listener: None, moved_in: false };
            std::env::set_current_dir(&lot.folder.0)?;
            lot.folder.reserve_ending()?;
            let listener = UnixListener::bind(SOCKET)?;
            listener.set_nonblocking(true)?;
            files::make_private(Path::new(SOCKET))?;
            lot.listener = Some(listener);
            Ok(lot)
        };
        reserve().map_err(|error| unwritable(launch, &error))
    }

    pub fn move_in(mut self, record: Record) -> Option<Residence> {
        self.moved_in = true;
        self.listener.take().map(|listener| Residence { record, listener, ending: None })
    }
}

impl Drop for Lot {
    fn drop(&mut self) {
        if !self.moved_in {
            self.folder.remove();
        }
    }
}

pub fn unwritable(launch: &Launch, error: &io::Error) -> String {
    format!("the job store {} cannot be written: {error}", launch.store.root().display())
}

pub fn here() -> Folder {
    Folder(".".into())
}

pub struct Residence {
    pub record: Record,
    pub listener: UnixListener,
    pub ending: Option<Ending>,
}

impl Drop for Residence {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(SOCKET);
    }
}
