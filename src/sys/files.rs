//! Files and folders that only their owner can read, whatever the umask.

use std::ffi::CString;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Its file goes when it is dropped.
pub struct TempPath(pub PathBuf);

impl Drop for TempPath {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Undoes a umask. Some file systems refuse, and set the mode for the whole mount.
pub fn set_mode(path: &Path, mode: u32) {
    let _ = fs::set_permissions(path, Permissions::from_mode(mode));
}

pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.mode(0o600).open(path).inspect(|file| drop(file.set_permissions(Permissions::from_mode(0o600))))
}

/// Fails if the path exists, so it never follows a link that someone else placed there.
pub fn create(path: &Path) -> io::Result<File> {
    open_private(path, File::options().write(true).create_new(true))
}

/// A new name for the whole output of a command, of the form that Pi uses.
pub fn output_path_in(temp_dir: &Path) -> PathBuf {
    temp_dir.join(format!("pi-bash-{:016x}.log", fastrand::u64(..)))
}

pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path).inspect(|()| set_mode(path, 0o700))
}

pub fn ensure_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent().filter(|parent| !parent.exists()) {
        ensure_dir(parent)?;
    }
    create_dir(path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
}

/// Readers see the old content or the new, never a part.
pub fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_added_extension(format!("{:x}.draft", fastrand::u32(..)));
    let filled = create(&draft).and_then(|mut file| fill(&mut file));
    filled.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace(path, |file| file.write_all(&serde_json::to_vec(value)?))
}

/// `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// A FIFO's ends, which don't block. While the second is held, the first doesn't read as ended.
pub fn create_fifo(path: &Path) -> io::Result<(File, File)> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: `name` outlives the call.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    set_mode(path, 0o600);
    let open = |writes: bool| File::options().read(!writes).write(writes).custom_flags(libc::O_NONBLOCK).open(path);
    open(false).and_then(|reader| Ok((reader, open(true)?))).inspect_err(|_| drop(fs::remove_file(path)))
}
