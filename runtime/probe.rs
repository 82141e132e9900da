//! The probes of `kibitz selftest`. Each goes in through a session's hook, and comes out of its `kibitz watch`.
//!
//! A probe is an empty file named by its nonce, which the watcher takes away. No policy sees one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::agents::payload::Payload;
use crate::files;
use crate::ids::{MessageId, SessionId};
use crate::paths::{Paths, Scratch};

/// The `hook_event_name` of a probe. Its `source` is the nonce.
pub const EVENT: &str = "KibitzProbe";
const ATTACHED: &str = "attached";
const TAKEN: &str = "taken";

fn folder(paths: &Paths, session: &SessionId) -> PathBuf {
    paths.scratch(Scratch::Probes).join(session.as_str())
}

/// Where a probe is while it waits, and once a watcher has taken it.
pub fn places(paths: &Paths, session: &SessionId, nonce: &MessageId) -> [PathBuf; 2] {
    let waiting = folder(paths, session).join(nonce.as_str());
    [waiting.clone(), waiting.with_extension(TAKEN)]
}

/// Puts the probe that a hook was given, if it was given one, in its session's stream.
pub fn receive(paths: &Paths, payload: &Payload) -> Result<()> {
    let Some(nonce) = payload.source.as_ref().filter(|_| payload.hook_event_name == EVENT) else { return Ok(()) };
    files::open_private(&places(paths, &payload.session_id, &nonce.parse()?)[0]).map(drop)
}

/// Whether a watcher is running for `session`.
pub fn is_attached(paths: &Paths, session: &SessionId) -> bool {
    File::open(folder(paths, session).join(ATTACHED)).is_ok_and(|file| files::try_lock(&file).is_ok_and(|free| !free))
}

/// Has the watchers of a session that is over end. After a `/clear` they would go on waking the next one.
pub fn dismiss(paths: &Paths, session: &SessionId) {
    let _ = fs::remove_file(folder(paths, session).join(ATTACHED));
}

/// A watcher's presence, for as long as this lives.
pub struct Consumer {
    folder: PathBuf,
    _lock: File,
}

impl Consumer {
    pub fn attach(paths: &Paths, session: &SessionId) -> Result<Self> {
        let folder = folder(paths, session);
        let lock = files::open_private(&folder.join(ATTACHED))?;
        lock.lock_shared().with_context(|| format!("cannot lock {}", folder.display()))?;
        Ok(Self { folder, _lock: lock })
    }

    pub fn is_dismissed(&self) -> bool {
        !self.folder.join(ATTACHED).exists()
    }

    /// It changes when a probe arrives, and on a dismissal.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The nonces of the probes that have arrived since the last call.
    pub fn take(&self) -> Vec<MessageId> {
        let take = |path: PathBuf| {
            let nonce = files::name(&path).parse().ok()?;
            fs::rename(&path, path.with_extension(TAKEN)).ok().map(|()| nonce)
        };
        files::entries(&self.folder).filter_map(take).collect()
    }
}
