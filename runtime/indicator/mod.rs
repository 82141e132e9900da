//! Telling tmux-agent-indicator what becomes of each of the host's prompts, so that a window rings once.
//!
//! The indicator reserves a review for every prompt, and stays silent until that is settled. Hooks settle those
//! that get no message; the rest are settled here, as their messages move through the outbox.

pub mod reservations;
pub mod spool;

use std::env;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::delivery::outbox::{self, Message};
use crate::delivery::state::State;
use crate::ids::{Digest, MessageId, SessionId, TurnId};
use crate::pair::{Seat, reviewer_agent};
use crate::paths::{Paths, Scratch};
use crate::tmux::{Pane, Tmux};
use crate::{files, log};

/// The indicator's script, if it is installed.
pub fn script(paths: &Paths) -> Option<PathBuf> {
    let dir = env::var_os("TMUX_AGENT_INDICATOR_DIR").filter(|dir| !dir.is_empty());
    let dir = dir.map_or_else(|| paths.home.join(".tmux/plugins/tmux-agent-indicator"), PathBuf::from);
    Some(dir.join("scripts/agent-notify.sh"))
        .filter(|script| script.is_file())
        .and_then(|script| std::path::absolute(script).ok())
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Expect,
    /// The reviewer is about to receive the text with this hash.
    Queue {
        hash: Digest,
    },
    /// No review will come, or none that the indicator can follow.
    Skip,
    Fail,
    /// These other prompts were abandoned.
    Cancel {
        prompt_ids: Vec<TurnId>,
    },
}

/// The review of one prompt: all that any process needs to report on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Review {
    script: PathBuf,
    tmux: Tmux,
    host: Pane,
    reviewer: Pane,
    session: SessionId,
    pub prompt: TurnId,
}

impl Review {
    /// None unless `seat` is a host's and the indicator is installed.
    pub fn new(paths: &Paths, seat: &Seat, session: &SessionId, prompt: &TurnId) -> Option<Self> {
        let pair = seat.pair().filter(|pair| pair.host.id == seat.own().id)?;
        Some(Self {
            script: script(paths)?,
            tmux: seat.tmux.clone(),
            host: pair.host.clone(),
            reviewer: pair.reviewer.clone(),
            session: session.clone(),
            prompt: prompt.clone(),
        })
    }

    /// The review of another prompt of the same session.
    pub fn of(&self, prompt: TurnId) -> Self {
        Self { prompt, ..self.clone() }
    }

    /// Has the call made in the background, after those before it.
    pub fn report(&self, paths: &Paths, action: Action) {
        carry_on(paths, spool::push(paths, self, action).and_then(|()| spool::start(&self.host)));
    }

    pub fn is_for(&self, pane: &Pane) -> bool {
        pane.id == self.reviewer.id
    }

    /// Leaves this review to be settled by what becomes of a message that is about to be queued.
    pub fn attach(&self, paths: &Paths, id: &MessageId) {
        if outbox::finished(paths, id).is_none() {
            let write = || files::write_private(&attachment(paths, id), &serde_json::to_vec(self)?);
            carry_on(paths, write());
        }
    }

    fn attached(paths: &Paths, id: &MessageId) -> Option<Self> {
        serde_json::from_slice(&fs::read(attachment(paths, id)).ok()?).ok()
    }

    /// Claude Code wraps a pasted message in tags with an id that is not known beforehand, so the indicator
    /// would wait for good for a prompt with the announced hash.
    fn has_hash(&self) -> bool {
        reviewer_agent(&self.reviewer) == Some(Agent::Codex)
    }
}

fn attachment(paths: &Paths, id: &MessageId) -> PathBuf {
    paths.scratch(Scratch::Reviews).join(id.as_str())
}

fn queue(message: &Message) -> Action {
    Action::Queue { hash: Digest::of(Agent::Codex.defuse(&message.text).trim().as_bytes()) }
}

/// Everything works without the indicator, so its troubles are only logged.
fn carry_on(paths: &Paths, result: Result<()>) {
    if let Err(error) = result {
        log::write(paths, "indicator", &format!("{error:#}"));
    }
}

/// Reports a message that is about to be pasted, and waits for the call to end. False if there is none to make.
pub fn announce(paths: &Paths, id: &MessageId, message: &Message) -> bool {
    let Some(review) = Review::attached(paths, id).filter(Review::has_hash) else { return false };
    carry_on(paths, spool::push(paths, &review, queue(message)).and_then(|()| spool::drain(paths, &review.host.key())));
    true
}

/// Reports a message's move from one state to another, if it has a review.
pub fn follow(paths: &Paths, id: &MessageId, (from, to): (State, State), message: impl FnOnce() -> Option<Message>) {
    if to.is_pending() {
        return;
    }
    let Some(review) = Review::attached(paths, id) else { return };
    match to {
        State::Failed(_) => {
            let announcement = message().filter(|_| review.has_hash()).map(|message| queue(&message));
            announcement.into_iter().chain([Action::Fail]).for_each(|action| review.report(paths, action));
        }
        _ if from.is_waiting() => review.report(paths, Action::Skip),
        // By its receipt the reviewer is at work, which keeps the window silent in place of the reservation.
        _ if from == State::Typed && !review.has_hash() => review.report(paths, Action::Skip),
        _ => {}
    }
    if matches!(to, State::Received | State::Dropped) {
        let _ = fs::remove_file(attachment(paths, id));
    }
}
