//! Restarting helpers that died, and deleting old state.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::delivery::bell;
use crate::delivery::outbox::Queue;
use crate::paths::{Kept, Paths, Scratch};
use crate::policy::grant::StashScope;
use crate::{files, limits, timers};

const SWEEP_EVERY: Duration = Duration::from_secs(6 * 60 * 60);

/// Restarts the couriers and timers whose processes have died.
pub fn revive(paths: &Paths) -> Result<()> {
    bell::revive(paths).and_then(|()| timers::revive(paths))
}

fn stamp(paths: &Paths) -> std::path::PathBuf {
    paths.kept(Kept::Swept)
}

pub fn sweep_is_due(paths: &Paths) -> bool {
    !stamp(paths).exists() || files::is_older(&stamp(paths), SWEEP_EVERY)
}

fn remove_old(dir: &Path) {
    for path in files::entries(dir).filter(|path| files::is_older(path, limits::STATE_AGE)) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
}

/// Deletes what has not been used for [`limits::STATE_AGE`], if that has not been done lately. Messages that are
/// still waiting, and the stashes of projects, stay.
pub fn sweep(paths: &Paths) -> Result<()> {
    if !paths.state.is_dir() || !sweep_is_due(paths) {
        return Ok(());
    }
    files::write_private(&stamp(paths), b"")?;
    for queue in Queue::all(paths) {
        let unused = files::is_older(&queue.dir, limits::STATE_AGE);
        let mut locked = queue.lock()?;
        for entry in locked.entries.clone().iter().filter(|entry| !entry.state.is_pending()) {
            if locked.read(entry).map_or(true, |message| message.created.elapsed() > limits::STATE_AGE) {
                locked.finish(entry, None)?;
            }
        }
        if unused && locked.entries.is_empty() {
            fs::remove_dir_all(&queue.dir)?;
        }
    }
    Scratch::ALL.iter().for_each(|&folder| remove_old(&paths.scratch(folder)));
    for link in files::entries(&paths.panes()).filter(|link| !link.exists()) {
        fs::remove_file(link)?;
    }
    for policy in files::entries(&paths.stashes()) {
        [StashScope::Session, StashScope::Pane, StashScope::Pair]
            .iter()
            .for_each(|scope| remove_old(&policy.join(scope.word())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_deletes_an_old_read_mark_of_the_bridge_and_keeps_a_new_one() {
        let state = tempfile::tempdir().unwrap();
        let paths = Paths { state: state.path().to_owned(), ..Paths::from_env().unwrap() };
        let [old, new] = ["old", "new"].map(|name| paths.scratch(Scratch::Bridge).join(name));
        files::open_private(&old).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        files::open_private(&new).unwrap();
        sweep(&paths).unwrap();
        assert!(!old.exists() && new.exists());
    }
}
