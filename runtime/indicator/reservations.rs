//! The prompts of one session whose reviews the indicator is holding.

use serde::{Deserialize, Serialize};

use crate::agents::turn::Turn;
use crate::ids::{TaskId, TurnId};
use crate::session::push_bounded;

const KEPT: usize = 100;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reservations {
    open: Vec<Open>,
    /// Kept so that a later stop of the same prompt says nothing.
    settled: Vec<TurnId>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Open {
    prompt: TurnId,
    /// The background tasks that its answer is waiting on.
    tasks: Vec<TaskId>,
}

/// Earlier prompts that no stop will be for.
#[derive(Default)]
pub struct Leftovers {
    /// Replaced after a rewind, or waiting only on tasks that have been stopped.
    pub abandoned: Vec<TurnId>,
    /// Interrupted, or answered along with another.
    pub ended: Vec<TurnId>,
}

impl Reservations {
    pub fn open(&self) -> impl Iterator<Item = &TurnId> {
        self.open.iter().map(|open| &open.prompt)
    }

    /// False if it is not new. Input in the middle of a turn comes under the id of that turn.
    pub fn reserve(&mut self, prompt: &TurnId) -> bool {
        let new = !self.open().chain(&self.settled).any(|known| known == prompt);
        if new {
            push_bounded(&mut self.open, Open { prompt: prompt.clone(), tasks: Vec::new() }, KEPT);
        }
        new
    }

    /// False if it was settled already.
    pub fn settle(&mut self, prompt: &TurnId) -> bool {
        self.open.retain(|open| open.prompt != *prompt);
        let new = !self.settled.contains(prompt);
        if new {
            push_bounded(&mut self.settled, prompt.clone(), KEPT);
        }
        new
    }

    /// Whether `prompt` is known to have a background task.
    pub fn is_waiting(&self, prompt: &TurnId) -> bool {
        self.open.iter().any(|open| open.prompt == *prompt && !open.tasks.is_empty())
    }

    /// Takes in a stop for `owner`, and settles what it shows to be left over. `turns` are the latest, newest first,
    /// `answered` are all the prompts that the newest answers, and `running` are the session's tasks.
    pub fn sweep(&mut self, owner: &TurnId, answered: &[TurnId], turns: &[Turn], running: &[TaskId]) -> Leftovers {
        let mut leftovers = Leftovers::default();
        let stopped = |task: &TaskId| !running.contains(task) && turns.iter().any(|turn| turn.stopped.contains(task));
        for Open { prompt, tasks } in &mut self.open {
            let turn = turns.iter().find(|turn| turn.ids.contains(prompt));
            if tasks.is_empty() {
                tasks.extend(turn.into_iter().flat_map(|turn| turn.tasks.clone()));
            }
            let had_tasks = !tasks.is_empty();
            let is_answered = answered.contains(prompt);
            if prompt == owner {
                tasks.extend(turns.iter().take(1).flat_map(|newest| newest.tasks.clone()));
            }
            // A task that has ended by itself still has its wake-up to come, unless this was it.
            tasks.retain(|task| if is_answered { running.contains(task) } else { !stopped(task) });
            if prompt != owner && tasks.is_empty() {
                let ended = is_answered || turn.is_some() && !had_tasks;
                if ended { &mut leftovers.ended } else { &mut leftovers.abandoned }.push(prompt.clone());
            }
        }
        for prompt in leftovers.abandoned.iter().chain(&leftovers.ended) {
            self.settle(prompt);
        }
        leftovers
    }
}
