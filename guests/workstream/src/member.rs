//! A session that has joined a workstream.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};

use crate::directory::Stream;
use crate::inbox::Inbox;
use crate::store::{self, SessionId};
use crate::text::head;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Who {
    pub agent: String,
    pub session: SessionId,
}

impl Who {
    pub fn of(context: &Context) -> Option<Self> {
        let agent = if context.agent? == Agent::Claude { "claude" } else { "codex" };
        Some(Self {
            agent: agent.into(),
            session: SessionId::from_hex(&store::hash(&[agent, context.session.as_ref()?])),
        })
    }

    pub fn lock(&self) -> Result<()> {
        Ok(records::lock(&self.session.to_string())?)
    }

    fn key(&self) -> String {
        format!("members/{}", self.session)
    }
}

/// Short, for people: `codex 3fa2c1`.
impl std::fmt::Display for Who {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.agent, head(self.session.hex(), 6))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub who: Who,
    pub stream: Stream,
    pub joined_ms: u64,
    /// Whether its agent has exited.
    pub gone: bool,
    pub inbox: Inbox,
    /// Oldest first.
    pub pending: Vec<Pending>,
    /// The agent's id for the turn that ended last.
    pub ended: Option<String>,
    pub follow_up: Option<FollowUp>,
    /// That of its leases, when it last had none left.
    pub revision: u64,
    /// Whether it has started a watcher.
    pub watching: bool,
}

/// The one timer that goes on looking for the end of a turn. Its note is `due_ms`, and any other timer is its last.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FollowUp {
    pub due_ms: u64,
    pub wait_ms: u32,
}

/// A turn that has begun and is not published yet.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    /// The agent's id for it.
    pub id: String,
    /// Where the session was when it began.
    pub stream: Stream,
    pub started_ms: u64,
    pub stopped: bool,
    /// Whether the session was dormant until a prompt of this turn.
    pub enrolling: bool,
    /// How many later turns have begun.
    pub passed: u32,
}

impl Member {
    pub fn new(who: &Who, stream: Stream) -> Result<Self> {
        Ok(Self {
            who: who.clone(),
            joined_ms: facts::now()?,
            gone: false,
            inbox: Inbox::from_now(&stream)?,
            stream,
            pending: Vec::new(),
            ended: None,
            follow_up: None,
            revision: 0,
            watching: false,
        })
    }

    /// As it is stored, for reading.
    pub fn peek(who: Option<&Who>) -> Result<Option<Self>> {
        let Some(who) = who else { return Ok(None) };
        match store::get(&who.key()) {
            Err(Error::Refused(Refusal::Invalid(_))) => {
                Err("this session's membership record is damaged; to mend it, join the workstream again".into())
            }
            other => Ok(other?.map(|(member, _)| member)),
        }
    }

    /// Locked, for changing. A dormant session leaves no trace, not even a lock.
    pub fn open(who: &Who) -> Result<Option<Self>> {
        if matches!(records::get(&who.key()), Ok(None)) {
            return Ok(None);
        }
        who.lock()?;
        Self::peek(Some(who))
    }

    pub fn save(&self, sync: bool) -> Result<()> {
        Ok(records::put(&self.who.key(), &store::encode(self), &[], sync)?)
    }
}
