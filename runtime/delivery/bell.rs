//! How a courier is started and woken.
//!
//! A queue with work to do has a named pipe under `bells/`, which its courier keeps open for reading. Opening one
//! for writing fails when nobody does, and that is how any later process notices a courier that died.

use std::fs::{self, File, OpenOptions};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::outbox::{Locked, Queue};
use crate::paths::{Kept, Paths};
use crate::{child, files};

fn folder(paths: &Paths) -> PathBuf {
    paths.kept(Kept::Bells)
}

fn path(queue: &Queue) -> PathBuf {
    folder(&queue.paths).join(queue.key.as_str())
}

fn open(path: &Path, read: bool) -> std::io::Result<File> {
    OpenOptions::new().read(read).write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
}

/// Marks the queue as having work. It comes before the work is added, so that a kill cannot strand any.
pub fn hang(locked: &Locked<'_>) -> Result<()> {
    let path = path(locked.queue);
    let make = || match nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR) {
        Err(Errno::EEXIST) => Ok(()),
        other => other.map_err(std::io::Error::from),
    };
    let made = make().or_else(|_| files::create_private_dir(&folder(&locked.queue.paths)).and_then(|()| make()));
    made.with_context(|| format!("cannot write {}", path.display()))
}

pub fn take_down(locked: &Locked<'_>) {
    let _ = fs::remove_file(path(locked.queue));
}

/// The bell at `path`, if a courier is listening. If it has none, starts one.
fn reach(path: &Path) -> Result<Option<File>> {
    match open(path, false) {
        Err(error) if error.raw_os_error() == Some(Errno::ENXIO as i32) => {
            child::detach(&["courier", files::name(path)]).map(|()| None)
        }
        other => Ok(other.ok()),
    }
}

/// Tells the queue's courier that something has changed, starting one if there is work and none is running.
pub fn ring(queue: &Queue) -> Result<()> {
    if let Some(mut bell) = reach(&path(queue))? {
        // A full pipe has been rung enough already.
        let _ = bell.write(b"!");
    }
    Ok(())
}

/// Starts a courier for every queue whose own has died.
pub fn revive(paths: &Paths) -> Result<()> {
    files::entries(&folder(paths)).try_for_each(|path| reach(&path).map(drop))
}

/// Takes every bell down and wakes its courier, which then leaves.
pub fn silence(paths: &Paths) {
    for path in files::entries(&folder(paths)) {
        let bell = open(&path, false);
        let _ = fs::remove_file(&path).and(bell).and_then(|mut bell| bell.write(b"!"));
    }
}

/// The courier's end.
pub struct Listener {
    file: File,
    path: PathBuf,
}

impl Listener {
    pub fn open(queue: &Queue) -> Result<Option<Self>> {
        let path = path(queue);
        Ok(files::optional(open(&path, true))?.map(|file| Self { file, path }))
    }

    /// Waits up to `patience` for a ring. False once the bell has been taken down.
    pub fn wait(&mut self, patience: Duration) -> Result<bool> {
        if child::wait_readable(&[self.file.as_fd()], patience)?.is_some() {
            let _ = self.file.read(&mut [0; 4096]);
        }
        Ok(self.path.exists())
    }
}
