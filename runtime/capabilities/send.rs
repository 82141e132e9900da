//! Asking for a message to be queued.

use std::time::Instant;

use super::{Access, Reply, invalid, unavailable};
use crate::agents::Agent;
use crate::audit::Outcome;
use crate::delivery::gate;
use crate::limits;
use crate::policy::grant::{Grant, Target};
use crate::sandbox::Spent;
use crate::sandbox::wit::send as wit;
use crate::sandbox::wit::types::Refusal;

/// A message that a guest was allowed to send.
pub struct Outgoing {
    pub target: Target,
    pub message: wit::Message,
    /// The note to give the policy just before typing, if it wants to be asked.
    pub check: Option<String>,
    /// Set for `/clear`, whose message is empty.
    pub clears: bool,
}

impl wit::Host for Access {
    fn queue(&mut self, message: wit::Message) -> Reply<()> {
        self.enqueue(message, None)
    }

    fn queue_checked(&mut self, message: wit::Message, note: String) -> Reply<()> {
        Spent::check("bytes in a note", note.len(), limits::TIMER_NOTE_BYTES)?;
        self.enqueue(message, Some(note))
    }

    fn clear(&mut self, note: String) -> Reply<()> {
        self.checked("send.clear", Grant::Clear, |access, scene| {
            access.unless_sealed()?;
            Spent::check("messages", access.effects.sends.len() + 1, limits::SENDS)?;
            Spent::check("bytes in a note", note.len(), limits::TIMER_NOTE_BYTES)?;
            if scene.agent != Some(Agent::Claude) || scene.session.is_none() || scene.seat.is_none() {
                return Err(unavailable("only a Claude Code session in tmux can be cleared").into());
            }
            let (to, sections) = (Target::Own.to_string(), Vec::new());
            let message =
                wit::Message { to, sections, inline: true, steer: false, key: None, max_bytes: None, report: false };
            access.effects.sends.push(Outgoing { target: Target::Own, message, check: Some(note), clears: true });
            Ok(((), 0))
        })
    }

    fn confirm(&mut self) -> Reply<()> {
        self.checked("send.confirm", self.own_pane_grant(), |access, _| {
            access.effects.confirmed = true;
            Ok(((), 0))
        })
    }

    fn halted(&mut self) -> Reply<bool> {
        self.checked("send.halted", self.own_pane_grant(), |_, scene| Ok((gate::is_halted(&scene.runtime.paths), 0)))
    }
}

impl Access {
    fn own_pane_grant(&self) -> Grant {
        let own = Grant::Send(Target::Own);
        if self.grants.contains(&Grant::Clear) && !self.grants.contains(&own) { Grant::Clear } else { own }
    }

    fn enqueue(&mut self, message: wit::Message, check: Option<String>) -> Reply<()> {
        const CALL: &str = "send.queue";
        let bytes = message.sections.iter().map(|section| section.text.len()).sum();
        let Ok(target) = message.to.parse::<Target>() else {
            self.count_call()?;
            self.record(CALL, None, bytes, Outcome::Invalid, Instant::now());
            return Ok(Err(invalid("a message goes to `reviewer`, `host`, `self` or a pane's label")));
        };
        if message.steer
            && let Err(refusal) = self.checked(CALL, Grant::Steer, |_, _| Ok(((), 0)))?
        {
            return Ok(Err(refusal));
        }
        let by_wildcard = matches!(target, Target::Labelled(_)) && self.grants.contains(&Grant::SendAny);
        let grant = if by_wildcard { Grant::SendAny } else { Grant::Send(target.clone()) };
        self.checked(CALL, grant, |access, scene| {
            access.unless_sealed()?;
            Spent::check("messages", access.effects.sends.len() + 1, limits::SENDS)?;
            Spent::check("bytes in a message", bytes, limits::MESSAGE_BYTES)?;
            Spent::check("sections in a message", message.sections.len(), limits::SECTIONS)?;
            if message.sections.iter().all(|section| section.text.trim().is_empty()) {
                return Err(invalid("a message cannot be blank").into());
            }
            if check.is_some() && (target != Target::Own || scene.session.is_none()) {
                return Err(invalid("a checked message goes from an agent's session to `self`").into());
            }
            if !scene.rehearsal {
                let seat =
                    scene.seat.as_ref().ok_or_else(|| Refusal::Unavailable("this session is not in tmux".into()))?;
                seat.find(&target).map_err(unavailable)?;
            }
            access.effects.sends.push(Outgoing { target, message, check, clears: false });
            Ok(((), bytes))
        })
    }
}
