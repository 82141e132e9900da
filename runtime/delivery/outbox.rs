//! The messages for one pane, a file each.
//!
//! A file's name holds its place in the order and its state, so listing needs no reading and a change of state is
//! one rename. A finished message leaves a marker under `done/`, which is what drops a repeat of its key.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::state::State;
use crate::agents::Agent;
use crate::callback::Callback;
use crate::clock::Time;
use crate::ids::{MessageId, PaneKey, PolicyName, SessionId, TurnId};
use crate::pair::Seat;
use crate::paths::{Kept, Paths, Scratch};
use crate::policy::grant::Target;
use crate::process::AgentProcess;
use crate::tmux::Pane;
use crate::{files, indicator, limits, log};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    pub created: Time,
    pub policy: PolicyName,
    /// The sender's pane and window.
    pub from: Seat,
    pub session: Option<SessionId>,
    pub target: Target,
    pub to: Pane,
    /// The run of the agent that it is bound to.
    pub receiver: Option<AgentProcess>,
    /// Set if its policy wants to be asked just before it is typed.
    pub check: Option<Callback>,
    /// Set for `/clear`.
    pub clears: bool,
    pub text: String,
}

/// A message, as its file's name describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    order: u64,
    pub id: MessageId,
    pub steer: bool,
    pub clears: bool,
    pub state: State,
}

impl Entry {
    fn name(&self) -> String {
        let manner = match (self.clears, self.steer) {
            (true, _) => "clear",
            (_, true) => "steer",
            _ => "queue",
        };
        format!("{:06}-{}-{manner}.{}", self.order, self.id, self.state.suffix())
    }

    fn parse(name: &str) -> Option<Self> {
        let (stem, suffix) = name.split_once('.')?;
        let [order, id, manner] = stem.split('-').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            order: order.parse().ok()?,
            id: id.parse().ok()?,
            steer: manner == "steer",
            clears: manner == "clear",
            state: State::from_suffix(suffix)?,
        })
    }
}

/// Where a received message went.
#[derive(Debug, Serialize, Deserialize)]
pub struct Receipt {
    pub agent: Agent,
    pub transcript: Option<PathBuf>,
    pub turn: Option<TurnId>,
}

pub fn root(paths: &Paths) -> PathBuf {
    paths.kept(Kept::Outbox)
}

pub fn done_path(paths: &Paths, id: &MessageId) -> PathBuf {
    paths.scratch(Scratch::Done).join(id.as_str())
}

/// The private file with all of a message that was cut.
pub fn whole_path(paths: &Paths, id: &MessageId) -> PathBuf {
    paths.scratch(Scratch::Whole).join(format!("{id}.txt"))
}

/// What became of a message that has left its queue: received, with the receipt, or dropped.
pub fn finished(paths: &Paths, id: &MessageId) -> Option<(State, Option<Receipt>)> {
    let receipt: Option<Receipt> = serde_json::from_slice(&fs::read(done_path(paths, id)).ok()?).ok();
    Some((if receipt.is_some() { State::Received } else { State::Dropped }, receipt))
}

#[derive(Clone)]
pub struct Queue {
    pub paths: Paths,
    /// The receiver's.
    pub key: PaneKey,
    pub dir: PathBuf,
}

impl Queue {
    pub fn named(paths: &Paths, key: PaneKey) -> Self {
        Self { paths: paths.clone(), dir: root(paths).join(key.as_str()), key }
    }

    pub fn of(paths: &Paths, pane: &Pane) -> Self {
        Self::named(paths, pane.key())
    }

    pub fn all(paths: &Paths) -> Vec<Self> {
        let mut dirs: Vec<_> = files::entries(&root(paths)).collect();
        dirs.sort();
        dirs.iter().filter_map(|dir| Some(Self::named(paths, files::name(dir).parse().ok()?))).collect()
    }

    /// Every change is made with this held. Fails if the queue has no folder.
    pub fn lock(&self) -> Result<Locked<'_>> {
        let lock = File::open(&self.dir).and_then(|dir| files::wait_for_lock(&dir, 3 * limits::IO_TIME).map(|()| dir));
        let _lock = lock.with_context(|| format!("cannot lock {}", self.dir.display()))?;
        let mut entries: Vec<_> =
            files::entries(&self.dir).filter_map(|path| Entry::parse(files::name(&path))).collect();
        entries.sort_by_key(|entry| entry.order);
        Ok(Locked { queue: self, entries, _lock })
    }

    /// As [`Self::lock`], making the folder if need be.
    pub fn create(&self) -> Result<Locked<'_>> {
        if !self.dir.is_dir() {
            files::create_private_dir(&self.dir).with_context(|| format!("cannot write {}", self.dir.display()))?;
        }
        self.lock()
    }

    /// Oldest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.lock().map(|locked| locked.entries).unwrap_or_default()
    }

    /// The state of a message that was put in this queue.
    pub fn state_of(&self, id: &MessageId) -> Option<State> {
        let live = self.entries().into_iter().find(|entry| entry.id == *id);
        live.map(|entry| entry.state).or_else(|| Some(finished(&self.paths, id)?.0))
    }

    fn path(&self, entry: &Entry) -> PathBuf {
        self.dir.join(entry.name())
    }

    /// How long a message has been in its present state.
    pub fn age(&self, entry: &Entry) -> Duration {
        let changed = |file: fs::Metadata| Time(file.ctime() as u64 * 1000 + file.ctime_nsec() as u64 / 1_000_000);
        fs::metadata(self.path(entry)).map(changed).map_or(Duration::ZERO, Time::elapsed)
    }

    /// Changes the state of a message, unless something else has changed it since `entry` was listed.
    pub fn advance(&self, entry: &Entry, state: State) -> Result<Option<Entry>> {
        self.lock()?.advance(entry, state)
    }
}

pub struct Locked<'a> {
    pub queue: &'a Queue,
    /// Oldest first.
    pub entries: Vec<Entry>,
    _lock: File,
}

impl Locked<'_> {
    pub fn read(&self, entry: &Entry) -> Result<Message> {
        read(&self.queue.path(entry))
    }

    /// Whether a message with this id is here or has been.
    pub fn knows(&self, id: &MessageId) -> bool {
        self.entries.iter().any(|entry| entry.id == *id) || done_path(&self.queue.paths, id).exists()
    }

    /// Adds a message at the end.
    pub fn push(&mut self, id: &MessageId, steer: bool, state: State, message: &Message) -> Result<()> {
        let (pending, stuck): (Vec<_>, Vec<_>) =
            self.entries.iter().cloned().partition(|entry| entry.state.is_pending());
        ensure!(
            pending.len() < limits::QUEUE_MESSAGES,
            "the queue for pane {} is full ({} messages); see `kibitz outbox`",
            message.to.id,
            limits::QUEUE_MESSAGES
        );
        for oldest in &stuck[..(stuck.len() + 1).saturating_sub(limits::QUEUE_MESSAGES)] {
            self.finish(oldest, None)?;
        }
        let entry = Entry {
            order: self.entries.last().map_or(1, |last| last.order + 1),
            id: id.clone(),
            steer,
            clears: message.clears,
            state,
        };
        files::write_private(&self.queue.path(&entry), &serde_json::to_vec(message)?)?;
        self.log(
            id,
            format_args!("from {} for pane {}, {} bytes, {state}", message.policy, message.to.id, message.text.len()),
        );
        self.follow(&entry, State::Queued);
        self.entries.push(entry);
        Ok(())
    }

    pub fn advance(&mut self, entry: &Entry, state: State) -> Result<Option<Entry>> {
        let Some(listed) = self.entries.iter_mut().find(|listed| *listed == entry) else { return Ok(None) };
        let changed = Entry { state, ..entry.clone() };
        if changed != *entry {
            let path = self.queue.path(entry);
            fs::rename(&path, self.queue.path(&changed)).with_context(|| format!("cannot write {}", path.display()))?;
            *listed = changed.clone();
            self.log(&entry.id, state);
            self.follow(&changed, entry.state);
        }
        Ok(Some(changed))
    }

    /// Deletes a message as received or, without a receipt, as dropped.
    pub fn finish(&mut self, entry: &Entry, receipt: Option<&Receipt>) -> Result<()> {
        files::write_private(&done_path(&self.queue.paths, &entry.id), &serde_json::to_vec(&receipt)?)?;
        if receipt.is_none() {
            let _ = fs::remove_file(whole_path(&self.queue.paths, &entry.id));
        }
        let state = if receipt.is_some() { State::Received } else { State::Dropped };
        self.log(&entry.id, state);
        self.follow(&Entry { state, ..entry.clone() }, entry.state);
        self.remove(entry)
    }

    /// Deletes a message that has been put in a queue again.
    pub fn remove(&mut self, entry: &Entry) -> Result<()> {
        self.entries.retain(|listed| listed != entry);
        fs::remove_file(self.queue.path(entry)).with_context(|| format!("cannot delete message {}", entry.id))
    }

    fn follow(&self, entry: &Entry, from: State) {
        indicator::follow(&self.queue.paths, &entry.id, (from, entry.state), || self.read(entry).ok());
    }

    fn log(&self, id: &MessageId, what: impl std::fmt::Display) {
        log::write(&self.queue.paths, "outbox", &format!("message {id} {what}"));
    }
}

fn read(path: &Path) -> Result<Message> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    serde_json::from_slice(&bytes).ok().with_context(|| format!("{} is damaged", path.display()))
}
