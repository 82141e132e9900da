//! A policy's durable records in a project. A checkout is not to be trusted, so no link in it is followed.

mod line;
pub mod log;
pub mod watcher;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, OpenOptions, OpenOptionsExt};
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::ids::{PolicyName, StashKey, unique};
use crate::{files, limits};
pub use line::{Record, Text};

/// The last is the version of the format.
const FOLDERS: [&str; 3] = [".kibitz", "records", "v1"];
/// A write within one page is made whole or not at all, even by a process that is being killed.
const PAGE: usize = 4096;

/// A file of the store, perhaps in a folder.
#[derive(Clone, Debug)]
pub struct Key {
    folder: Option<StashKey>,
    name: StashKey,
}

impl Key {
    pub fn new(text: &str) -> Option<Self> {
        Some(match text.split_once('/') {
            Some((folder, name)) => Self { folder: Some(folder.parse().ok()?), name: name.parse().ok()? },
            None => Self { folder: None, name: text.parse().ok()? },
        })
    }
}

pub struct Store {
    project: PathBuf,
    policy: PolicyName,
    root: Option<Dir>,
}

/// The folder of every policy's records.
pub fn folder(project: &Path) -> PathBuf {
    project.join(FOLDERS.join("/"))
}

pub fn root(project: &Path, policy: &PolicyName) -> PathBuf {
    folder(project).join(policy.as_str())
}

fn refuse_links(name: &str, error: io::Error) -> io::Error {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ELOOP | Errno::ENOTDIR) => io::Error::other(format!("`{name}` is a link or of the wrong kind")),
        _ => error,
    }
}

fn sync(dir: &Dir) -> io::Result<()> {
    dir.open(".")?.sync_all()
}

/// Opens a folder. With `create` it is made if need be, and otherwise it may be missing.
fn enter(parent: &Dir, name: &str, create: bool) -> io::Result<Option<Dir>> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let opened = openat(parent, name, flags, Mode::empty()).map_err(|errno| refuse_links(name, errno.into()));
    match files::optional(opened)? {
        None if create => match parent.create_dir_with(name, DirBuilder::new().mode(0o700)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => sync(parent).and_then(|()| enter(parent, name, false)),
        },
        opened => Ok(opened.map(Dir::from)),
    }
}

fn open(dir: &Dir, name: &str, write: bool) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(write).create(write).mode(0o600);
    options.custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits());
    dir.open_with(name, &options).map(cap_std::fs::File::into_std).map_err(|error| refuse_links(name, error))
}

impl Store {
    /// Nothing is opened or created yet.
    pub fn new(project: &Path, policy: &PolicyName) -> Self {
        Self { project: project.to_owned(), policy: policy.clone(), root: None }
    }

    pub fn path(&self) -> PathBuf {
        root(&self.project, &self.policy)
    }

    fn open_root(&self, create: bool) -> io::Result<Option<Dir>> {
        let mut dir = Dir::open_ambient_dir(&self.project, cap_std::ambient_authority())?;
        for name in FOLDERS.into_iter().chain([self.policy.as_str()]) {
            let Some(inner) = enter(&dir, name, create)? else { return Ok(None) };
            dir = inner;
            if create && name == FOLDERS[1] {
                open(&dir, ".gitignore", true)?.write_all(b"*\n")?;
            }
        }
        Ok(Some(dir))
    }

    /// Runs `work` in a folder of the store, if that exists or is to be created.
    fn within<T>(
        &mut self,
        folder: Option<&str>,
        create: bool,
        work: impl FnOnce(&Dir) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        if self.root.is_none() {
            self.root = match self.open_root(false)? {
                None if create => self.open_root(true)?,
                found => found,
            };
        }
        let Some(root) = &self.root else { return Ok(None) };
        match folder {
            Some(folder) => enter(root, folder, create)?.map(|dir| work(&dir)).transpose(),
            None => work(root).map(Some),
        }
    }

    fn at<T>(
        &mut self,
        key: &Key,
        create: bool,
        work: impl FnOnce(&Dir, &str) -> io::Result<T>,
    ) -> io::Result<Option<T>> {
        self.within(key.folder.as_ref().map(StashKey::as_str), create, |dir| work(dir, key.name.as_str()))
    }

    /// The file of a key, for reading.
    pub fn file(&mut self, key: &Key) -> io::Result<Option<File>> {
        self.at(key, false, |dir, name| files::optional(open(dir, name, false))).map(Option::flatten)
    }

    /// Fails with [`ErrorKind::InvalidData`] if the record is damaged.
    pub fn get(&mut self, key: &Key) -> io::Result<Option<Record>> {
        // A small record is rewritten in place, so one reading may meet half of a write.
        for _ in 0..3 {
            let (Some(file), mut bytes) = (self.file(key)?, Vec::with_capacity(PAGE)) else { return Ok(None) };
            if file.take(limits::PAGE_BYTES).read_to_end(&mut bytes)? == 0 {
                return Ok(None);
            }
            if let Some(record) = memchr::memchr(b'\n', &bytes).and_then(|end| Record::decode(&bytes[..end])) {
                return Ok(Some(record));
            }
        }
        Err(ErrorKind::InvalidData.into())
    }

    pub fn list(&mut self, folder: &StashKey) -> io::Result<Vec<StashKey>> {
        let name = |entry: cap_std::fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let names = self.within(Some(folder.as_str()), false, |dir| Ok(dir.entries()?.flatten().filter_map(name)))?;
        let mut names: Vec<_> = names.into_iter().flatten().collect();
        names.sort();
        Ok(names)
    }

    /// The lock lasts until the file is closed.
    pub fn lock(&mut self, name: &StashKey, patience: Duration) -> io::Result<Option<File>> {
        self.within(Some(".locks"), true, |dir| {
            let file = open(dir, name.as_str(), true)?;
            files::wait_for_lock(&file, patience).map(|()| file)
        })
    }

    pub fn put(&mut self, key: &Key, record: &Record, durable: bool) -> io::Result<()> {
        let line = record.encode()?;
        let write = |dir: &Dir, name: &str| {
            // Renaming over a file makes some file systems flush it, which is too slow for every tool hook.
            if line.len() <= PAGE && !durable {
                return open(dir, name, true)?.write_all_at(&line, 0);
            }
            let temporary = format!(".{}", unique().short());
            let mut file = open(dir, &temporary, true)?;
            let written = file.write_all(&line).and_then(|()| if durable { file.sync_data() } else { Ok(()) });
            written
                .and_then(|()| dir.rename(&temporary, dir, name))
                .inspect_err(|_| drop(dir.remove_file(&temporary)))?;
            if durable { sync(dir) } else { Ok(()) }
        };
        self.at(key, true, write).map(drop)
    }

    pub fn append(&mut self, key: &Key, record: &Record) -> io::Result<()> {
        let write =
            |dir: &Dir, name: &str| if log::append(&open(dir, name, true)?, record)? { sync(dir) } else { Ok(()) };
        self.at(key, true, write).map(drop)
    }

    pub fn delete(&mut self, key: &Key) -> io::Result<()> {
        self.at(key, false, |dir, name| files::optional(dir.remove_file(name))).map(drop)
    }
}
