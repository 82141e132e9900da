//! What the hooks know about turns that the transcript may not, or not yet.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::agents::turn::Prompt;
use crate::ids::{TaskId, TurnId};
use crate::process::{self, Start};
use crate::session::push_bounded;

const MUTED_TURNS: usize = 1000;
const EDITS: usize = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// The turn that has had a prompt and no stop.
    pub open: Option<OpenTurn>,
    /// The turn that had the last stop.
    pub stopped: Option<TurnId>,
    /// The latest turn known not to be muted, which spares tool hooks the transcript.
    pub clear: Option<TurnId>,
    muted: Vec<TurnId>,
    /// The background tasks that were running at the last stop.
    pub running: Vec<TaskId>,
    /// Those of them that were new at a muted turn's stop.
    running_muted: Vec<TaskId>,
    /// When the last stop was, if there are any of those.
    pub running_since: Option<Start>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenTurn {
    pub id: TurnId,
    /// None are kept once it is muted.
    pub prompts: Vec<Prompt>,
    /// Its latest edits, which the transcript may not have yet when it stops.
    pub files: Vec<PathBuf>,
}

impl Ledger {
    pub fn is_muted(&self, turn: &TurnId) -> bool {
        self.muted.contains(turn)
    }

    pub fn has_mutes(&self) -> bool {
        !self.muted.is_empty()
    }

    pub fn mute(&mut self, turn: &TurnId) {
        if !self.is_muted(turn) {
            push_bounded(&mut self.muted, turn.clone(), MUTED_TURNS);
        }
        self.clear.take_if(|clear| clear == turn);
        self.open.iter_mut().filter(|open| open.id == *turn).for_each(|open| open.prompts.clear());
    }

    /// Notes the tasks that are running as a turn stops.
    pub fn note_running(&mut self, tasks: Vec<TaskId>, muted: bool) {
        let is_muted = |task: &&TaskId| self.running_muted.contains(task) || muted && !self.running.contains(task);
        self.running_muted = tasks.iter().filter(is_muted).cloned().collect();
        self.running_since = (!self.running_muted.is_empty()).then(process::own_start).flatten();
        self.running = tasks;
    }

    pub fn note_edit(&mut self, turn: &TurnId, file: PathBuf) {
        if let Some(open) = self.open.as_mut().filter(|open| open.id == *turn && !self.muted.contains(turn)) {
            push_bounded(&mut open.files, file, EDITS);
        }
    }

    pub fn capture(&mut self, turn: &TurnId, prompts: &[Prompt]) {
        let mut open = self.open.take().filter(|open| open.id == *turn).unwrap_or(OpenTurn {
            id: turn.clone(),
            prompts: Vec::new(),
            files: Vec::new(),
        });
        if !self.is_muted(turn) {
            open.prompts.extend_from_slice(prompts);
        }
        self.open = Some(open);
    }
}
