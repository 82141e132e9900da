//! Deleting what kibitz has stored. Its folders may be one and the same, or links, so it goes by the files' names.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};

use super::{data_dir, original, say};
use crate::delivery::gate;
use crate::paths::{Kept, Paths, Scratch};
use crate::sandbox::cache;
use crate::{audit, files, limits, log};

/// Deletes the state and the cache, and with `purge` the config. It goes on after a failure.
pub fn remove(paths: &Paths, purge: bool) -> Result<()> {
    // Removing a link would leave the conversation text where it leads, and that folder may hold the user's files too.
    let scratch = Scratch::ALL.iter().map(|&folder| paths.scratch(folder));
    let older = [log::journal(paths).older(), audit::journal(paths).older()];
    let known = scratch.chain(Kept::ALL.iter().map(|&entry| paths.kept(entry))).chain(older);
    let linked = known.filter(|_| paths.state.is_symlink());
    let mut stored: Vec<PathBuf> = linked.chain(gate::halt_paths(paths)).chain([paths.state.clone()]).collect();
    stored.extend(original::logs(paths));
    // A config that is a link leads into the user's own collection of such files, which keeps its copy.
    match (purge, paths.config.is_symlink()) {
        (true, true) => stored.push(paths.config.clone()),
        (true, false) => stored.extend([paths.config_file(), paths.config.join("policies")]),
        (false, _) => {}
    }
    let cached: Vec<_> = cache::entries(paths).chain(original::cached(paths)).collect();
    let mut removals: Vec<_> = cached.iter().map(|path| remove_all(path).map(drop)).collect();
    if !cached.is_empty() && removals.iter().all(Result::is_ok) {
        say(&format!("removed the cache in {}", paths.cache.display()));
    }
    let report = |path: &PathBuf| {
        remove_all(path).map(|was_there| {
            if was_there {
                say(&format!("removed {}", path.display()))
            }
        })
    };
    removals.extend(stored.iter().map(report));

    // Each stays if it holds anything else.
    let data = data_dir(paths);
    let folders = paths.state.parent().into_iter().chain([&*paths.cache, &data]).chain(purge.then_some(&*paths.config));
    folders.for_each(|folder| drop(fs::remove_dir(folder)));
    removals.into_iter().collect()
}

/// False if there was nothing to remove.
fn remove_all(path: &Path) -> Result<bool> {
    let remove = || if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    let (start, mut removal) = (Instant::now(), remove());
    // A hook or a courier on its way out may be writing its last file.
    while removal.as_ref().is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty)
        && start.elapsed() < limits::IO_TIME
    {
        removal = remove();
    }
    Ok(files::optional(removal).with_context(|| format!("cannot remove {}", path.display()))?.is_some())
}
