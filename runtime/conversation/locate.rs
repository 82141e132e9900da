//! Finding an event's turn in a transcript that may be behind the hooks.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{Conversation, Focus};
use crate::agents::Agent;
use crate::agents::turn::{Origin, State, Turn};
use crate::ids::{TaskId, TurnId};

/// How many of the newest turns a hook's own is looked for in.
const NEAR: usize = 3;
/// How many turns back the launch of a task is looked for, when only delay depends on finding it.
const LATELY: usize = 20;
const POLL: Duration = Duration::from_millis(20);

impl Conversation {
    /// Reads the transcript afresh until `found` is satisfied or patience runs out, and gives its last answer.
    fn await_flush<T>(&mut self, found: impl Fn(&mut Self) -> Result<Option<T>>) -> Result<Option<T>> {
        let start = Instant::now();
        loop {
            let answer = found(self);
            if matches!(answer, Ok(Some(_))) || start.elapsed() >= self.patience {
                return answer;
            }
            std::thread::sleep(POLL);
            (self.reader, self.turns) = (None, Vec::new());
        }
    }

    /// Whether the model is in the middle of a turn, so that a command run now is its own and not the user's.
    pub(super) fn model_is_acting(&mut self) -> bool {
        let (open, prompt_is_enough) = (self.ledger.open.clone().map(|open| open.id), self.agent == Some(Agent::Codex));
        let stopped = self.ledger.stopped.clone();
        let end_unwritten = |turn: &Turn| {
            turn.state == State::Running && stopped.as_ref().is_some_and(|id| turn.ids.first() == Some(id))
        };
        let acting = self.await_flush(|this| {
            let turn = this.turn(0)?;
            let caught_up = open.as_ref().is_none_or(|id| turn.is_some_and(|turn| turn.ids.contains(id)));
            Ok(match turn.filter(|turn| turn.state == State::Running) {
                Some(turn) if end_unwritten(turn) => None,
                // Esc before any output leaves a prompt that looks the same until the model's call is written.
                Some(turn) => (turn.answered || prompt_is_enough).then_some(true),
                None => caught_up.then_some(false),
            })
        });
        match acting {
            Ok(Some(acting)) => acting,
            // Another program's hook made the model go on.
            _ if self.turns.first().is_some_and(end_unwritten) => true,
            // Only the prompt hook knows of this turn. If it is muted, the safe guess is that it is running.
            _ => open.is_some_and(|id| {
                self.ledger.is_muted(&id) && self.turns.first().is_none_or(|turn| !turn.ids.contains(&id))
            }),
        }
    }

    /// Brings the event's turn into `turns`, and returns where it is.
    pub(super) fn locate(&mut self) -> Result<usize> {
        match self.focus.clone() {
            Focus::Back(back) => {
                self.turn(back)?.context("the transcript has no turn")?;
                return Ok(back);
            }
            Focus::Submitted { id, prompts } => {
                if let Some(id) = id.as_ref().filter(|id| self.joins_unannounced_mute(id)) {
                    self.ledger.mute(id);
                }
                self.put_first(Turn { ids: id.into_iter().collect(), prompts, ..Turn::default() })
            }
            Focus::Within(id) => self.find(id.as_ref(), None)?,
            Focus::Stopped { id, reply, running } => {
                self.find(id.as_ref(), reply.as_deref())?;
                self.finish(reply, &running);
            }
        }
        Ok(0)
    }

    /// Whether a prompt has come during a muted turn that no hook announced. Claude Code runs the prompts that were
    /// queued during one turn as the next, under a new id.
    fn joins_unannounced_mute(&mut self, id: &TurnId) -> bool {
        let announced = self.ledger.open.as_ref().is_some_and(|open| open.id == *id);
        !announced
            && self.ledger.has_mutes()
            && self.turn(0).is_ok_and(|turn| turn.is_some_and(|turn| turn.ids.contains(id)))
            && self.view(0).map_or(true, |view| view.muted)
    }

    fn put_first(&mut self, turn: Turn) {
        self.turns.insert(0, turn);
        self.classified.clear();
        self.ancestries.clear();
    }

    /// Makes the turn with `id` the first, from the transcript or else from what the prompt hook captured.
    /// It never settles for an earlier turn.
    fn find(&mut self, id: Option<&TurnId>, reply: Option<&str>) -> Result<()> {
        let search = |this: &mut Self| {
            for index in 0..NEAR {
                let Some(turn) = this.turn(index)? else { break };
                // Without an id, only the newest turn will do, and not if it already has another reply.
                let fits = || {
                    index == 0 && (turn.state == State::Running || reply.is_none() || turn.reply.as_deref() == reply)
                };
                if id.map_or_else(fits, |id| turn.ids.contains(id)) {
                    return Ok(Some(index));
                }
            }
            Ok(None)
        };
        let captured = self.ledger.open.clone().filter(|open| Some(&open.id) == id && !open.prompts.is_empty());
        if reply.is_some() && captured.as_ref().is_some_and(|open| open.prompts.len() > 1) {
            // Whether a later prompt was taken in, or waits for the next turn, is sure only once the reply is written.
            let replied = |this: &mut Self| Ok(search(this)?.filter(|&at| this.turns[at].reply.as_deref() == reply));
            let _ = self.await_flush(replied);
        }
        let found = if captured.is_some() { search(self) } else { self.await_flush(search) };
        let mut turn = match (found, &captured) {
            (Ok(Some(index)), _) => self.turns.drain(..=index).next_back().unwrap_or_default(),
            (_, Some(_)) => Turn::default(),
            (Ok(None), None) => bail!("it is not in the transcript, and its prompt was not captured"),
            (Err(error), None) => return Err(error),
        };
        if let Some(id) = id {
            turn.ids.retain(|own| own != id);
            turn.ids.insert(0, id.clone());
        }
        turn.files.extend(captured.iter().flat_map(|open| open.files.clone()));
        if let Some(mut captured) = captured.map(|open| open.prompts) {
            // A later capture may be queued for the next turn, so only the first is surely this one's.
            let later = captured.split_off(1);
            if std::mem::take(&mut turn.damaged) || turn.prompts.is_empty() {
                // The prompts that can still be read stay, since one of them may be a mute.
                captured.retain(|prompt| !turn.prompts.contains(prompt));
                turn.prompts.splice(..0, captured);
            }
            // A wake-up that the turn took in may not be written yet, and may carry a mute.
            if reply.is_none() || turn.reply.as_deref() != reply {
                let unwritten: Vec<_> = later
                    .into_iter()
                    .filter(|prompt| prompt.origin == Origin::WakeUp && !turn.prompts.contains(prompt))
                    .collect();
                turn.prompts.extend(unwritten);
            }
        }
        self.put_first(turn);
        Ok(())
    }

    /// Gives the first turn what only the Stop hook knows.
    fn finish(&mut self, reply: Option<String>, running: &[TaskId]) {
        if self.turns[0].reply != reply {
            // The transcript is behind, so a task that nothing else accounts for was launched in this turn.
            for task in running {
                if !self.ledger.running.contains(task) && self.launcher(task, 0..LATELY).is_none() {
                    self.turns[0].tasks.push(task.clone());
                }
            }
        }
        let waiting =
            self.kin(0).iter().any(|&index| self.turns[index].tasks.iter().any(|task| running.contains(task)));
        (self.turns[0].reply, self.turns[0].state) = (reply, if waiting { State::Waiting } else { State::Done });
    }
}
