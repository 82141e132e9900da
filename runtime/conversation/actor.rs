//! Who is running a command, and whether a mute keeps them from it.

use std::fmt;

use super::Conversation;
use crate::clock::Time;
use crate::limits;
use crate::process::{self, Start};

/// Why the model may not run a command.
pub enum Gag {
    Turn,
    /// The command is part of a job that a muted turn left running.
    Task,
    /// The turn cannot be told, for this reason.
    Untold(anyhow::Error),
}

impl fmt::Display for Gag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Turn => f.write_str("this turn is muted"),
            Self::Task => f.write_str("a muted turn's background task is still running"),
            Self::Untold(why) => write!(f, "kibitz {why:#}. A mute may cover it"),
        }
    }
}

pub enum Actor {
    User,
    Model(Option<Gag>),
}

impl Conversation {
    /// Who is behind the running command. `for_model` is set in a hook or a tool server, which act only for the model.
    pub fn actor(&mut self, for_model: bool) -> Actor {
        let in_turn = for_model || self.model_is_acting();
        let open_muted = self.ledger.open.as_ref().is_some_and(|open| self.ledger.is_muted(&open.id));
        let of_turn = match in_turn {
            false => None,
            true if open_muted || self.known_muted() => Some(Gag::Turn),
            true => self.current().map_or_else(|why| Some(Gag::Untold(why)), |view| view.muted.then_some(Gag::Turn)),
        };
        let may_be_task = of_turn.is_none() && !for_model && self.ledger.has_mutes();
        if may_be_task && process::job_start().is_some_and(|start| self.left_by_mute(start)) {
            return Actor::Model(Some(Gag::Task));
        }
        if in_turn { Actor::Model(of_turn) } else { Actor::User }
    }

    /// Whether a muted turn may have started the job that began at `start`. The transcript knows of a turn that had
    /// no stop, and the ledger of one that has since been rewound.
    fn left_by_mute(&mut self, start: Start) -> bool {
        if self.ledger.running_since.is_some_and(|stop| start < stop) {
            return true;
        }
        // It belongs to the oldest turn that went on after it began. Each look reads back from the transcript's end, so
        // they are few: steps that double, and then halve.
        let Some(began) = start.time() else { return false };
        let (mut after, mut before) = (0, limits::RECENT_TURNS);
        while after < before {
            let index = (2 * after).min(after.midpoint(before));
            match self.ended_before(index, began) {
                Ok(true) => before = index,
                Ok(false) => after = index + 1,
                Err(_) => return true,
            }
        }
        after.checked_sub(1).is_some_and(|owner| self.view(owner).map_or(true, |view| view.muted))
    }

    /// A turn that is not there counts as one that did.
    fn ended_before(&mut self, index: usize, time: Time) -> anyhow::Result<bool> {
        let Some(ids) = self.turn(index).ok().flatten().map(|turn| turn.ids.clone()) else { return Ok(true) };
        Ok(self.work(&ids)?.ended.is_some_and(|ended| ended < time))
    }
}
