//! What the hooks of one session remember between events.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::clock::Time;
use crate::conversation::ledger::Ledger;
use crate::ids::{MessageId, SessionId, TurnId};
use crate::indicator::reservations::Reservations;
use crate::pair::Seat;
use crate::paths::{Paths, Scratch};
use crate::tmux::Pane;
use crate::{files, limits, log};

const RECENT_TURNS: usize = 5;
const PROBLEMS: usize = 32;
/// A problem that comes back after this long is told again.
const NEWS_AGAIN: std::time::Duration = std::time::Duration::from_secs(60 * 60);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// As the last prompt or stop found it.
    pub seat: Option<Seat>,
    pub transcript: Option<PathBuf>,
    /// The folder that decides its project, wherever its commands run. None once it has ended.
    pub folder: Option<PathBuf>,
    pub ledger: Ledger,
    /// Oldest first.
    pub recent: Vec<TurnRecord>,
    pub problems: Vec<Problem>,
    /// Only where the indicator is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviews: Option<Reservations>,
}

/// What became of a turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnRecord {
    pub time: Time,
    pub turn: Option<TurnId>,
    pub fate: Fate,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Sent(Vec<MessageId>),
    /// Not sent, for this reason.
    Kept(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub time: Time,
    pub text: String,
    told: bool,
}

pub fn push_bounded<T>(list: &mut Vec<T>, item: T, limit: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(limit));
}

impl Session {
    pub fn record(&mut self, turn: Option<TurnId>, fate: Fate) {
        self.recent.retain(|record| turn.is_none() || record.turn != turn);
        push_bounded(&mut self.recent, TurnRecord { time: Time::now(), turn, fate }, RECENT_TURNS);
    }

    /// Keeps a problem to be told, unless it has been already.
    pub fn note_problem(&mut self, text: String) {
        match self.problems.iter_mut().find(|problem| problem.text == text) {
            Some(known) => {
                known.told &= known.time.elapsed() < NEWS_AGAIN;
                known.time = Time::now();
            }
            None => push_bounded(&mut self.problems, Problem { time: Time::now(), text, told: false }, PROBLEMS),
        }
    }

    /// The problems that the user has not been told, who is now taken to have been.
    pub fn tell(&mut self) -> Vec<String> {
        let untold = self
            .problems
            .iter_mut()
            .filter_map(|problem| (!std::mem::replace(&mut problem.told, true)).then_some(&problem.text));
        untold.cloned().collect()
    }
}

/// A session's file, locked while this lives, so that its hooks take turns.
pub struct SessionFile {
    pub data: Session,
    paths: Paths,
    path: PathBuf,
    file: Option<File>,
    stored: Vec<u8>,
}

pub fn folder(paths: &Paths) -> PathBuf {
    paths.scratch(Scratch::Sessions)
}

/// The link from a pane to the file of the session that last spoke there.
pub fn pane_link(paths: &Paths, pane: &Pane) -> PathBuf {
    paths.panes().join(pane.key().as_str())
}

/// The agent and session that last spoke in `pane`.
pub fn of_pane(paths: &Paths, pane: &Pane) -> Option<(Agent, SessionId)> {
    let target = fs::read_link(pane_link(paths, pane)).ok()?;
    let (agent, session) = files::name(&target).strip_suffix(".json")?.split_once('-')?;
    Some((agent.parse().ok()?, session.parse().ok()?))
}

impl SessionFile {
    /// Nothing is read or created yet.
    pub fn new(paths: &Paths, agent: Agent, session: &SessionId) -> Self {
        let path = folder(paths).join(format!("{agent}-{session}.json"));
        Self { data: Session::default(), paths: paths.clone(), path, file: None, stored: Vec::new() }
    }

    /// What is stored now, with no lock kept.
    pub fn peek(paths: &Paths, agent: Agent, session: &SessionId) -> Result<Session> {
        let mut file = Self::new(paths, agent, session);
        file.open_for(false).map(|()| file.data)
    }

    /// As [`Self::peek`], but it waits for a running hook only if it catches one in the middle of its write.
    pub fn glance(paths: &Paths, agent: Agent, session: &SessionId) -> Result<Session> {
        let stored = fs::read(Self::new(paths, agent, session).path).ok();
        match stored.as_deref().map(serde_json::from_slice) {
            _ if stored.as_ref().is_some_and(Vec::is_empty) => Ok(Session::default()),
            Some(Ok(data)) => Ok(data),
            _ => Self::peek(paths, agent, session),
        }
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// Locks and reads the file, if there is one.
    pub fn open(&mut self) -> Result<()> {
        self.open_for(true)
    }

    fn open_for(&mut self, writing: bool) -> Result<()> {
        let file = files::optional(OpenOptions::new().read(true).write(writing).open(&self.path));
        let file = file.with_context(|| format!("cannot open {}", self.path.display()))?;
        file.map_or(Ok(()), |file| self.read(file))
    }

    /// Locks and reads the file, creating it if need be.
    pub fn create(&mut self) -> Result<()> {
        if self.exists() { Ok(()) } else { self.read(files::open_private(&self.path)?) }
    }

    fn read(&mut self, mut file: File) -> Result<()> {
        let read = files::wait_for_lock(&file, 3 * limits::IO_TIME).and_then(|()| file.read_to_end(&mut self.stored));
        read.with_context(|| format!("cannot read {}", self.path.display()))?;
        // It is rewritten in place, so a killed hook can leave the end of a longer version after it.
        match serde_json::Deserializer::from_slice(&self.stored).into_iter().next() {
            Some(Ok(data)) => self.data = data,
            Some(Err(_)) => {
                log::write(&self.paths, "error", &format!("{} was damaged, and starts afresh", self.path.display()))
            }
            None => {}
        }
        self.file = Some(file);
        Ok(())
    }

    /// Writes any change, if the file was opened or created.
    pub fn save(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let bytes = serde_json::to_vec(&self.data)?;
        if bytes != self.stored {
            let shorten = |()| if bytes.len() < self.stored.len() { file.set_len(bytes.len() as u64) } else { Ok(()) };
            file.write_all_at(&bytes, 0)
                .and_then(shorten)
                .with_context(|| format!("cannot write {}", self.path.display()))?;
            self.stored = bytes;
        }
        Ok(())
    }

    /// Records that this session is the one in `pane`.
    pub fn claim(&self, pane: &Pane) -> Result<()> {
        let (link, target) = (pane_link(&self.paths, pane), Path::new("../sessions").join(files::name(&self.path)));
        if fs::read_link(&link).is_ok_and(|present| present == target) {
            return Ok(());
        }
        let _ = fs::remove_file(&link);
        match files::create_private_dir(link.parent().unwrap_or(&link))
            .and_then(|()| std::os::unix::fs::symlink(target, &link))
        {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                Err(error).with_context(|| format!("cannot write {}", link.display()))
            }
            _ => Ok(()),
        }
    }
}
