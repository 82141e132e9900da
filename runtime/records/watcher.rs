//! Being told when files change.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};

/// Watches all that is below a folder, which need not exist yet.
pub struct Watcher {
    inner: RecommendedWatcher,
    folder: PathBuf,
    /// The folder, or the nearest one above it that exists.
    watched: Option<PathBuf>,
}

impl Watcher {
    /// `changed` is called on another thread. Nothing is watched before [`Self::arm`].
    pub fn new(folder: &Path, changed: impl Fn() + Send + 'static) -> Result<Self> {
        // Reading a file is an event too, and whoever is woken goes on to read.
        let inner = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if !event.is_ok_and(|event| event.kind.is_access()) {
                changed();
            }
        });
        Ok(Self { inner: inner.context("cannot watch files")?, folder: folder.to_owned(), watched: None })
    }

    /// Call this before each reading, and every change after it is reported.
    pub fn arm(&mut self) -> Result<()> {
        loop {
            let nearest = self.folder.ancestors().find(|dir| dir.is_dir()).unwrap_or(&self.folder);
            if self.watched.as_deref() == Some(nearest) {
                return Ok(());
            }
            if let Some(old) = self.watched.replace(nearest.to_owned()) {
                let _ = self.inner.unwatch(&old);
            }
            let mode = if nearest == self.folder { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive };
            self.inner.watch(nearest, mode).with_context(|| format!("cannot watch {}", nearest.display()))?;
        }
    }
}
