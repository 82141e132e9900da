//! Private files, atomic replacement and locks.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::fcntl::OFlag;
use tempfile::NamedTempFile;

/// Turns "no such file" into `None`.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Creates `dir` and any missing parent, closed to other users.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Runs `create`, making the folder of `path` only if that turns out to be needed.
fn in_private_dir<T>(path: &Path, create: impl Fn(&Path) -> io::Result<T>) -> Result<T> {
    let dir = path.parent().unwrap_or(path);
    let created = match create(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => create_private_dir(dir).and_then(|()| create(dir)),
        other => other,
    };
    created.with_context(|| format!("cannot write {}", path.display()))
}

/// Opens or creates a private file for reading and writing.
pub fn open_private(path: &Path) -> Result<File> {
    in_private_dir(path, |_| {
        OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
    })
}

/// Opens or creates a private file for appending.
pub fn append_private(path: &Path) -> Result<File> {
    in_private_dir(path, |_| OpenOptions::new().append(true).create(true).mode(0o600).open(path))
}

/// Replaces `path` with a private file in one step. It survives a killed process, but not a power cut.
pub fn write_private(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, false)
}

/// As [`write_private`], and the content is on disk before the name is.
pub fn write_durable(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes, true)
}

fn replace(path: &Path, bytes: &[u8], sync: bool) -> Result<()> {
    in_private_dir(path, |dir| {
        let mut file = NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        if sync {
            file.as_file().sync_all()?;
        } else if exchange(rustix::fs::CWD, file.path(), path) {
            return Ok(());
        }
        file.persist(path).map(drop).map_err(|error| error.error)
    })
}

/// Swaps two existing files in one step, where the file system can. Renaming one over the other would make ext4
/// write it out there and then, which takes longer than all the rest of a hook.
pub fn exchange(dir: impl AsFd, new: &Path, old: &Path) -> bool {
    rustix::fs::renameat_with(&dir, new, &dir, old, rustix::fs::RenameFlags::EXCHANGE).is_ok()
}

/// Opens a regular file. A pipe or a device at that path is an error rather than a hang.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}

/// The content of a regular file of at most `limit` bytes, or `None` if there is no such file.
pub fn read_limited(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let read = || {
        let Some(mut file) = optional(open_regular(path))? else { return Ok(None) };
        if file.metadata()?.len() > limit as u64 {
            bail!("it is larger than the limit of {limit} bytes");
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// The paths in `dir`, in no order. A folder that cannot be read has none.
pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The last part of a path, if it is text.
pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Takes the file's exclusive lock, which lasts until it is closed. False if another holds it.
pub fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Waits up to `patience` for the file's exclusive lock.
pub fn wait_for_lock(file: &File, patience: Duration) -> io::Result<()> {
    let start = Instant::now();
    while !try_lock(file)? {
        if start.elapsed() > patience {
            return Err(io::Error::new(ErrorKind::TimedOut, "another process is holding its lock"));
        }
        sleep((start.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(5)));
    }
    Ok(())
}

/// Opens or creates a private file, and waits up to `patience` for its lock.
pub fn lock(path: &Path, patience: Duration) -> Result<File> {
    let file = open_private(path)?;
    wait_for_lock(&file, patience).with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Whether `path` was last changed more than `age` ago.
pub fn is_older(path: &Path, age: Duration) -> bool {
    let modified = path.symlink_metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|elapsed| elapsed > age))
}
