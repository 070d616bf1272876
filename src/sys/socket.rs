//! The socket in a private folder, on which a job's keeper listens.

use std::fs;
use std::io;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use super::files;

const NAME: &str = "socket";

/// Its socket goes when it is dropped.
pub struct Listener {
    pub socket: UnixListener,
    folder: PathBuf,
    is_own_folder: bool,
}

impl Listener {
    pub fn within(folder: &Path) -> io::Result<Self> {
        let socket = by_short_path(folder, |path| UnixListener::bind(path))?;
        files::set_mode(&folder.join(NAME), 0o600);
        let listener = Self { socket, folder: folder.to_owned(), is_own_folder: false };
        listener.socket.set_nonblocking(true).map(|()| listener)
    }

    pub fn in_new_folder(parent: &Path) -> io::Result<Self> {
        let folder = unique_name_in(parent);
        files::create_dir(&folder)?;
        let mut listener = Self::within(&folder).inspect_err(|_| drop(fs::remove_dir(&folder)))?;
        listener.is_own_folder = true;
        Ok(listener)
    }

    pub fn own_folder(&self) -> Option<PathBuf> {
        self.is_own_folder.then(|| self.folder.clone())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        remove(&self.folder, self.is_own_folder);
    }
}

pub fn connect(folder: &Path) -> io::Result<UnixStream> {
    by_short_path(folder, |path| UnixStream::connect(path))
}

pub fn exists(folder: &Path) -> bool {
    folder.join(NAME).exists()
}

/// Whether there was a socket.
pub fn remove(folder: &Path, with_folder: bool) -> bool {
    let was_there = fs::remove_file(folder.join(NAME)).is_ok();
    if with_folder {
        let _ = fs::remove_dir(folder);
    }
    was_there
}

fn unique_name_in(parent: &Path) -> PathBuf {
    parent.join(format!("bg-handoff-{:016x}", fastrand::u64(..)))
}

/// A socket's path may hold only about 100 bytes, so a longer one is reached through a link.
fn by_short_path<T>(folder: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(NAME);
    if SocketAddr::from_pathname(&path).is_ok() {
        return open(&path);
    }
    let link = unique_name_in(Path::new("/tmp"));
    std::os::unix::fs::symlink(folder, &link)?;
    open(&files::TempPath(link).0.join(NAME))
}
