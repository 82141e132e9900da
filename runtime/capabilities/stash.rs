//! A policy's private store: a folder for each scope, a file for each key, reached only through cap-std.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::{Access, Failure, Reply, invalid, unavailable};
use crate::ids::{Digest, PolicyName, StashKey};
use crate::paths::Paths;
use crate::policy::grant::{Grant, StashScope};
use crate::sandbox::Spent;
use crate::sandbox::wit::stash as wit;
use crate::scene::Scene;
use crate::{files, limits};

/// No key begins with a dot.
const TEMPORARY: &str = ".new";

/// The folder of all of a policy's stashes.
pub fn root(paths: &Paths, policy: &PolicyName) -> PathBuf {
    paths.stashes().join(policy.as_str())
}

/// Whose eyes a store is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shelf {
    Private,
    Published,
}

/// Deletes what the policies kept for an earlier pair of `host`, so that a new one does not begin paused.
pub fn forget_pair(paths: &Paths, host: &crate::tmux::Pane) {
    for policy in files::entries(&paths.stashes()) {
        let _ = std::fs::remove_dir_all(policy.join(StashScope::Pair.word()).join(host.key().as_str()));
    }
}

/// One scope, locked, with the changes that wait for the guest to return.
pub struct Stash {
    pub scope: StashScope,
    shelf: Shelf,
    dir: Dir,
    lock: File,
    changes: BTreeMap<StashKey, Change>,
    /// The size of each value, changes included. Read when the first change is made.
    sizes: Option<BTreeMap<StashKey, usize>>,
}

enum Change {
    Put(String),
    Delete,
}

impl Stash {
    fn open(scope: StashScope, shelf: Shelf, path: &Path, patience: std::time::Duration) -> io::Result<Self> {
        let open = || Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let dir = open().or_else(|_| files::create_private_dir(path).and_then(|()| open()))?;
        let lock = dir.open(".")?.into_std();
        files::wait_for_lock(&lock, patience)?;
        Ok(Self { scope, shelf, dir, lock, changes: BTreeMap::new(), sizes: None })
    }

    fn get(&self, key: &StashKey) -> io::Result<Option<String>> {
        match self.changes.get(key) {
            Some(Change::Put(value)) => Ok(Some(value.clone())),
            Some(Change::Delete) => Ok(None),
            None => files::optional(self.dir.read_to_string(key.as_str())),
        }
    }

    fn sizes(&mut self) -> io::Result<&mut BTreeMap<StashKey, usize>> {
        if self.sizes.is_none() {
            let entries = self.dir.entries()?.flatten();
            let size = |entry: cap_std::fs::DirEntry| {
                Some((entry.file_name().to_str()?.parse().ok()?, entry.metadata().ok()?.len() as usize))
            };
            self.sizes = Some(entries.filter_map(size).collect());
        }
        Ok(self.sizes.get_or_insert_default())
    }

    pub(super) fn put(&mut self, key: StashKey, value: String) -> Result<(), Failure> {
        let sizes = self.sizes().map_err(unavailable)?;
        sizes.insert(key.clone(), value.len());
        Spent::check("keys in a stash", sizes.len(), limits::STASH_KEYS)?;
        Spent::check("bytes in a stash", sizes.values().sum(), limits::STASH_BYTES)?;
        self.changes.insert(key, Change::Put(value));
        Ok(())
    }

    pub(super) fn delete(&mut self, key: StashKey) -> Result<(), Failure> {
        self.sizes().map_err(unavailable)?.remove(&key);
        self.changes.insert(key, Change::Delete);
        Ok(())
    }

    pub fn is_changed(&self) -> bool {
        !self.changes.is_empty()
    }

    /// The values about to be written, for the filters.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.changes.values_mut().filter_map(|change| match change {
            Change::Put(value) => Some(value),
            Change::Delete => None,
        })
    }

    /// Makes each change in one step, and unlocks.
    pub fn commit(self) -> Result<()> {
        for (key, change) in &self.changes {
            let apply = || match change {
                Change::Put(value) => {
                    files::optional(self.dir.remove_file(TEMPORARY))?;
                    let mut file =
                        self.dir.open_with(TEMPORARY, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
                    file.write_all(value.as_bytes())?;
                    match files::exchange(&self.dir, TEMPORARY.as_ref(), key.as_str().as_ref()) {
                        true => self.dir.remove_file(TEMPORARY),
                        false => self.dir.rename(TEMPORARY, &self.dir, key.as_str()),
                    }
                }
                Change::Delete => files::optional(self.dir.remove_file(key.as_str())).map(drop),
            };
            apply().context("cannot write its stash")?;
        }
        // The clean-up goes by this time, and a stash that is only read is still in use.
        let _ = self.lock.set_modified(std::time::SystemTime::now());
        Ok(())
    }
}

/// What tells this event's store from the others of its scope.
fn instance(scope: StashScope, scene: &Scene) -> Result<String, &'static str> {
    let seat = || scene.seat.as_ref().ok_or("this is not an agent's pane in tmux");
    Ok(match scope {
        StashScope::Session => scene.session.as_ref().ok_or("this is not an agent's session")?.to_string(),
        StashScope::Pane => seat()?.own().key().to_string(),
        StashScope::Pair => {
            seat()?.pair().ok_or("this window has no reviewer; start one with `kibitz start`")?.host.key().to_string()
        }
        StashScope::Project => Digest::of(scene.project.as_os_str().as_encoded_bytes()).short().to_owned(),
    })
}

impl Access {
    fn with_stash<T>(
        &mut self,
        call: &str,
        scope: wit::Scope,
        writes: bool,
        body: impl FnOnce(&mut Stash) -> Result<(T, usize), Failure>,
    ) -> Reply<T> {
        let scope = StashScope::from(scope);
        self.checked(call, Grant::Stash(scope), |access, scene| {
            if writes && scope == StashScope::Project {
                access.unless_sealed()?;
            }
            body(access.open_stash(scene, scope, Shelf::Private)?)
        })
    }

    /// One of the policy's own stores, locked from its first use.
    pub(super) fn open_stash(&mut self, scene: &Scene, scope: StashScope, shelf: Shelf) -> Result<&mut Stash, Failure> {
        let stashes = &mut self.effects.stashes;
        if let Some(at) = stashes.iter().position(|stash| stash.scope == scope && stash.shelf == shelf) {
            return Ok(&mut stashes[at]);
        }
        let policy = self.policy.as_ref().ok_or_else(|| unavailable("it has no name yet"))?;
        let path = folder(scene, policy, scope, shelf)?;
        let stash = Stash::open(scope, shelf, &path, self.clock.left() / 2);
        Ok(stashes.push_mut(stash.map_err(|error| unavailable(format!("cannot open {}: {error}", path.display())))?))
    }
}

pub(super) fn folder(scene: &Scene, policy: &PolicyName, scope: StashScope, shelf: Shelf) -> Result<PathBuf, Failure> {
    let instance = instance(scope, scene).map_err(unavailable)?;
    // No instance has a `+` in its name.
    let name = if shelf == Shelf::Published { instance + "+published" } else { instance };
    Ok(root(&scene.runtime.paths, policy).join(scope.word()).join(name))
}

impl From<wit::Scope> for StashScope {
    fn from(scope: wit::Scope) -> Self {
        [Self::Session, Self::Pane, Self::Pair, Self::Project][scope as usize]
    }
}

pub(super) fn key(key: String) -> Result<StashKey, Failure> {
    let rule = "a stash key is 1 to 128 letters, digits, `.`, `_` and `-`, with no `.` first";
    key.try_into().map_err(|_| invalid(rule).into())
}

impl wit::Host for Access {
    fn get(&mut self, scope: wit::Scope, name: String) -> Reply<Option<String>> {
        self.with_stash("stash.get", scope, false, |stash| {
            let value = stash.get(&key(name)?).map_err(unavailable)?;
            let bytes = value.as_ref().map_or(0, String::len);
            Ok((value, bytes))
        })
    }

    fn put(&mut self, scope: wit::Scope, name: String, value: String) -> Reply<()> {
        let bytes = value.len();
        self.with_stash("stash.put", scope, true, |stash| Ok((stash.put(key(name)?, value)?, bytes)))
    }

    fn append(&mut self, scope: wit::Scope, name: String, value: String) -> Reply<()> {
        self.with_stash("stash.append", scope, true, |stash| {
            let key = key(name)?;
            let whole = stash.get(&key).map_err(unavailable)?.unwrap_or_default() + &value;
            Ok((stash.put(key, whole)?, value.len()))
        })
    }

    fn delete(&mut self, scope: wit::Scope, name: String) -> Reply<()> {
        self.with_stash("stash.delete", scope, true, |stash| Ok((stash.delete(key(name)?)?, 0)))
    }

    fn list(&mut self, scope: wit::Scope, prefix: String) -> Reply<Vec<String>> {
        self.with_stash("stash.list", scope, false, |stash| {
            let keys = stash.sizes().map_err(unavailable)?.keys().map(StashKey::to_string);
            let keys: Vec<_> = keys.filter(|key| key.starts_with(&prefix)).collect();
            let bytes = keys.iter().map(String::len).sum();
            Ok((keys, bytes))
        })
    }
}
