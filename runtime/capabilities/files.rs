//! Reading the project's files, as far as a guest's globs cover them.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use nix::fcntl::OFlag;

use super::{Access, Failure, Reply, invalid, paths, sqlite, unavailable};
use crate::policy::glob::{Glob, is_plain};
use crate::policy::grant::{Fact, Grant};
use crate::sandbox::wit::files as wit;
use crate::sandbox::{Clock, Spent};
use crate::scene::Scene;
use crate::{files, limits};

/// Folders that a wildcard does not enter, besides hidden ones.
const UNLISTED: [&str; 2] = ["node_modules", "target"];

/// A covered file that exists.
struct Found {
    /// The project's root. Neither path has a link in it.
    root: PathBuf,
    relative: PathBuf,
}

impl Found {
    fn read(&self) -> Result<String> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(OFlag::O_NONBLOCK.bits());
        let file = open_dir(&self.root)?.open_with(&self.relative, &options)?;
        ensure!(file.metadata()?.is_file(), "it is not a regular file");
        let mut bytes = Vec::new();
        file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= limits::FILE_BYTES, "it is larger than the limit of {} bytes", limits::FILE_BYTES);
        Ok(String::from_utf8_lossy(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).into_owned())
    }
}

fn open_dir(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority())
}

fn is_kibitz_own(scene: &Scene, path: &Path) -> bool {
    let paths = &scene.runtime.paths;
    [&paths.config, &paths.cache, &paths.state, &crate::records::folder(&scene.project)]
        .iter()
        .any(|own| own.canonicalize().is_ok_and(|own| path.starts_with(own)))
}

fn check_path(path: &str) -> Result<(), Failure> {
    if is_plain(path) { Ok(()) } else { Err(invalid("a path is relative to the project, with no `.` or `..`").into()) }
}

impl Access {
    /// The held grant that covers `path`.
    fn covering(&self, path: &str) -> Option<Grant> {
        self.grants.iter().find(|grant| matches!(grant, Grant::Files(glob) if glob.covers(path))).cloned()
    }

    /// The grant to check for `path`. One that is not held does not name it, since the audit log keeps no text.
    fn needed_for(&self, path: &str) -> Grant {
        self.covering(path).unwrap_or_else(|| Grant::Files(Glob::everything()))
    }

    fn find(&self, scene: &Scene, path: &str) -> Result<Option<Found>> {
        let written = scene.project.join(path);
        if written.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return Ok(None);
        }
        let (root, real) = (scene.project.canonicalize()?, written.canonicalize()?);
        ensure!(!is_kibitz_own(scene, &real), "it is one of kibitz's own files");
        let relative = real.strip_prefix(&root).ok().context("it is a link that leaves the project")?.to_owned();
        let covered = relative.to_str().and_then(|relative| self.covering(relative)).is_some();
        ensure!(covered, "it is a link to a file that the policy may not read");
        Ok(Some(Found { root, relative }))
    }

    fn with_file<T>(
        &mut self,
        call: &str,
        path: &str,
        body: impl FnOnce(&Found, &Clock) -> Result<(T, usize)>,
    ) -> Reply<Option<T>> {
        self.checked(call, self.needed_for(path), |access, scene| {
            check_path(path)?;
            let done =
                access.find(scene, path).and_then(|found| found.map(|found| body(&found, &access.clock)).transpose());
            let (value, bytes) = done.map_err(unavailable)?.unzip();
            Ok((value, bytes.unwrap_or(0)))
        })
    }

    fn walk(&self, scene: &Scene, glob: &Glob) -> Result<Vec<String>, Failure> {
        let root = scene.project.canonicalize().map_err(unavailable)?;
        let project = open_dir(&root).map_err(unavailable)?;
        let (mut folders, mut found) = (vec![PathBuf::from(glob.folder())], Vec::new());
        // The names in a linked folder are those of another place.
        folders.retain(|folder| root.join(folder).canonicalize().is_ok_and(|real| real == root.join(folder)));
        while let Some(folder) = folders.pop().filter(|_| found.len() < limits::LISTED_FILES) {
            if self.clock.left().is_zero() {
                return Err(Failure::Trap(Spent::time().into()));
            }
            if is_kibitz_own(scene, &root.join(&folder)) {
                continue;
            }
            for entry in project.read_dir(Path::new(".").join(&folder)).into_iter().flatten().flatten() {
                let path = folder.join(entry.file_name());
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    let wanted = |path: &&str| glob.covers(path) && self.covering(path).is_some();
                    found.extend(path.to_str().filter(wanted).map(str::to_owned));
                } else if !files::name(&path).starts_with('.') && !UNLISTED.contains(&files::name(&path)) {
                    folders.push(path);
                }
            }
        }
        found.sort();
        found.truncate(limits::LISTED_FILES);
        Ok(found)
    }
}

impl wit::Host for Access {
    fn read(&mut self, path: String) -> Reply<Option<String>> {
        self.with_file("files.read", &path, |found, _| {
            let text = found.read()?;
            let bytes = text.len();
            Ok((text, bytes))
        })
    }

    fn stamp(&mut self, path: String) -> Reply<Option<String>> {
        self.checked("files.stamp", self.needed_for(&path), |access, scene| {
            check_path(&path)?;
            let stamped = match access.find(scene, &path) {
                Ok(None) => return Ok((None, 0)),
                Ok(Some(found)) => found.root.join(found.relative),
                // It is there all the same, and reading it says what is wrong. Where it leads is not told.
                Err(_) => return Ok((Some("unreadable".into()), 0)),
            };
            let found = files::optional(stamped.metadata()).map_err(unavailable)?;
            let stamp = found.map(|file| {
                let facts = format!("{} {} {} {}", file.ino(), file.len(), file.ctime(), file.ctime_nsec());
                crate::ids::Digest::of(facts.as_bytes()).short().to_owned()
            });
            Ok((stamp, 0))
        })
    }

    fn list(&mut self, glob: String) -> Reply<Vec<String>> {
        self.checked("files.list", self.needed_for(&glob), |access, scene| {
            let glob = glob.parse().map_err(|_| invalid("that is not a glob within the project"))?;
            let found = access.walk(scene, &glob)?;
            let bytes = found.iter().map(String::len).sum();
            Ok((found, bytes))
        })
    }

    fn rows(&mut self, path: String, table: String, columns: Vec<String>) -> Reply<Vec<Vec<Option<String>>>> {
        let rows = self.with_file("files.rows", &path, |found, clock| {
            let rows = sqlite::rows(&found.root.join(&found.relative), &table, &columns, clock)?;
            let bytes = rows.iter().flatten().flatten().map(String::len).sum();
            Ok((rows, bytes))
        })?;
        Ok(rows.and_then(|rows| rows.ok_or_else(|| unavailable("there is no such file"))))
    }

    fn locate(&mut self) -> Reply<wit::Places> {
        self.checked("files.locate", Grant::Fact(Fact::Resolve), |_, scene| Ok((paths::places(scene), 0)))
    }

    fn resolve(&mut self, wanted: Vec<String>) -> Reply<Vec<Option<wit::Resolved>>> {
        self.checked("files.resolve", Grant::Fact(Fact::Resolve), |access, scene| {
            let (mut resolver, mut resolved) = (paths::Resolver::default(), Vec::new());
            for path in &wanted {
                if access.clock.left().is_zero() {
                    return Err(Failure::Trap(Spent::time().into()));
                }
                resolved.push(resolver.resolve(&scene.project.join(path)));
            }
            Ok((resolved, wanted.iter().map(String::len).sum()))
        })
    }
}
