//! Which prompts a reply answers, and whether a mute covers it.

pub mod actor;
mod ancestry;
pub mod ledger;
mod locate;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use crate::agents::steps::{self, Work};
use crate::agents::turn::{Origin, Prompt, State, Turn};
use crate::agents::{Agent, Turns};
use crate::ids::{TaskId, TurnId};
use crate::limits;
use crate::runtime::Runtime;
use ledger::Ledger;

/// A turn as policies see it.
#[derive(Clone, Debug)]
pub struct View {
    pub id: Option<TurnId>,
    pub prompts: Vec<Tagged>,
    pub reply: Option<String>,
    pub state: State,
    pub muted: bool,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Tagged {
    pub text: String,
    pub origin: Origin,
    pub tags: Vec<String>,
}

impl View {
    pub fn bytes(&self) -> usize {
        self.prompts.iter().map(|prompt| prompt.text.len()).sum::<usize>() + self.reply.as_ref().map_or(0, String::len)
    }
}

/// The turn that an event is about.
#[derive(Clone)]
pub enum Focus {
    /// Prompts that were just submitted, and are not in the transcript yet.
    Submitted { id: Option<TurnId>, prompts: Vec<Prompt> },
    /// A turn that has just ended. Its reply may not be in the transcript yet.
    Stopped { id: Option<TurnId>, reply: Option<String>, running: Vec<TaskId> },
    /// A turn under way.
    Within(Option<TurnId>),
    /// The turn with this many after it.
    Back(usize),
}

pub struct Conversation {
    pub runtime: Arc<Runtime>,
    pub agent: Option<Agent>,
    pub path: Option<PathBuf>,
    ledger: Ledger,
    focus: Focus,
    /// How long to wait for the agent to write a turn.
    pub patience: Duration,
    reader: Option<Turns>,
    /// That of the transcript when the reader opened it.
    length: u64,
    /// Newest first, as far as they have been read.
    turns: Vec<Turn>,
    /// The prompts of a turn, classified, and whether they mute it.
    classified: BTreeMap<usize, (Vec<Tagged>, bool)>,
    /// Whether a prompt counts as muted only because a classifier failed.
    unclassified: bool,
    ancestries: BTreeMap<usize, Result<BTreeSet<usize>, String>>,
    /// For each turn whose ancestry is known, the others that may have led to it. It takes on only their mutes.
    possible: BTreeMap<usize, BTreeSet<usize>>,
    told_to_mute: BTreeMap<TaskId, bool>,
    current: Option<Result<View, String>>,
}

impl Conversation {
    pub fn new(
        runtime: &Arc<Runtime>,
        agent: Option<Agent>,
        path: Option<PathBuf>,
        ledger: Ledger,
        focus: Focus,
    ) -> Self {
        Self {
            runtime: Arc::clone(runtime),
            agent,
            path,
            ledger,
            focus,
            patience: if agent == Some(Agent::Claude) { limits::FLUSH_TIME } else { Duration::ZERO },
            reader: None,
            length: 0,
            turns: Vec::new(),
            classified: BTreeMap::new(),
            unclassified: false,
            ancestries: BTreeMap::new(),
            possible: BTreeMap::new(),
            told_to_mute: BTreeMap::new(),
            current: None,
        }
    }

    /// Moves to an earlier or later turn of what has been read, for a replay.
    pub fn focus_on(&mut self, back: usize) {
        (self.focus, self.current) = (Focus::Back(back), None);
    }

    /// The turn with `index` after it.
    pub fn turn(&mut self, index: usize) -> Result<Option<&Turn>> {
        while self.turns.len() <= index {
            let reader = match (&mut self.reader, self.agent, &self.path) {
                (Some(reader), ..) => reader,
                (reader, Some(agent), Some(path)) => {
                    let (turns, length) = agent.open_transcript(path)?;
                    self.length = length;
                    reader.insert(turns)
                }
                (_, None, _) => bail!("this is not an agent's session, so there is no transcript"),
                (.., None) => bail!("this session has no transcript yet"),
            };
            let Some(turn) = reader.next() else { break };
            self.turns.push(turn.context("cannot read the transcript")?);
        }
        Ok(self.turns.get(index))
    }

    /// How many were running at the last stop.
    pub fn background_tasks(&self) -> usize {
        self.ledger.running.len()
    }

    /// Whether the prompt hook has already found the event's turn muted.
    pub fn known_muted(&self) -> bool {
        match &self.focus {
            Focus::Submitted { id, .. } | Focus::Stopped { id, .. } | Focus::Within(id) => {
                id.as_ref().is_some_and(|id| self.ledger.is_muted(id))
            }
            Focus::Back(_) => false,
        }
    }

    /// Whether the event's turn is muted. One that cannot be told counts as muted.
    pub fn muted(&mut self) -> bool {
        self.known_muted() || self.current().map_or(true, |view| view.muted)
    }

    /// Whether the turn that launched `task` is muted, if it is among the latest.
    pub fn task_muted(&mut self, task: &TaskId) -> bool {
        self.launcher(task, 0..limits::RECENT_TURNS)
            .is_some_and(|index| self.view(index).map_or(true, |view| view.muted))
    }

    /// The event's turn.
    pub fn current(&mut self) -> Result<View> {
        let view = self.current.take().unwrap_or_else(|| {
            let view = self.locate().and_then(|index| self.view(index));
            view.map_err(|error| format!("cannot tell which prompt this turn answers: {error:#}"))
        });
        self.current.insert(view).clone().map_err(|why| anyhow!(why))
    }

    /// The ids of the prompts that the event's turn answers, newest first. No classifier runs.
    pub fn answered(&mut self) -> Result<Vec<TurnId>> {
        let ancestry = self.locate().and_then(|index| self.ancestry(index))?;
        let prompted = ancestry.into_iter().filter(|&index| !self.is_wake_up(index));
        Ok(prompted.flat_map(|index| self.turns[index].ids.clone()).collect())
    }

    /// Up to `count` turns, from the event's backwards. One whose prompt cannot be told is marked muted.
    pub fn recent(&mut self, count: usize) -> Result<Vec<View>> {
        let mut views = Vec::new();
        // Whatever the answer, this has put the event's turn first if it can be found.
        let _ = self.current();
        let first = if let Focus::Back(back) = self.focus { back } else { 0 };
        for index in first..first + count {
            let Some(turn) = self.turn(index)? else { break };
            let (id, reply, state) = (turn.ids.first().cloned(), turn.reply.clone(), turn.state);
            views.push(self.view(index).unwrap_or(View {
                id,
                prompts: Vec::new(),
                reply,
                state,
                muted: true,
                files: Vec::new(),
            }));
        }
        Ok(views)
    }

    /// The turn that has `id`, with all its ids, if it is among the latest. Of its ancestry it has only the mute.
    pub fn named(&mut self, id: &str) -> Result<Option<(View, Vec<TurnId>)>> {
        for index in 0..limits::RECENT_TURNS {
            let Some(turn) = self.turn(index)? else { break };
            if turn.ids.iter().any(|own| own.as_str() == id) {
                let (ids, files) = (turn.ids.clone(), turn.files.clone());
                let view = self.view(index)?;
                if view.muted && self.unclassified && !ids.iter().any(|id| self.ledger.is_muted(id)) {
                    bail!("a classifier failed, so it is not known whether the turn is muted");
                }
                return Ok(Some((View { prompts: self.classify(index).0.clone(), files, ..view }, ids)));
            }
        }
        Ok(None)
    }

    /// What the model did in the turn with `ids`. It reads no further than the turns were read, or a turn that was
    /// running then could seem to have been closed without a reply.
    pub fn work(&self, ids: &[TurnId]) -> Result<Work> {
        let Some((agent, path)) = self.agent.zip(self.path.as_ref()) else { return Ok(Work::default()) };
        steps::read(agent, path, self.length, ids).context("cannot read the transcript")
    }
}
