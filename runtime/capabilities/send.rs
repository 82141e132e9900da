//! Asking for a message to be queued.

use std::time::Instant;

use super::{Access, Reply, invalid, unavailable};
use crate::audit::Outcome;
use crate::limits;
use crate::policy::grant::{Grant, Target};
use crate::sandbox::Spent;
use crate::sandbox::wit::send as wit;
use crate::sandbox::wit::types::Refusal;

/// A message that a guest was allowed to send.
pub struct Outgoing {
    pub target: Target,
    pub message: wit::Message,
}

impl wit::Host for Access {
    fn queue(&mut self, message: wit::Message) -> Reply<()> {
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
        self.checked(CALL, Grant::Send(target.clone()), |access, scene| {
            access.unless_sealed()?;
            Spent::check("messages", access.effects.sends.len() + 1, limits::SENDS)?;
            Spent::check("bytes in a message", bytes, limits::MESSAGE_BYTES)?;
            Spent::check("sections in a message", message.sections.len(), limits::SECTIONS)?;
            if message.sections.iter().all(|section| section.text.trim().is_empty()) {
                return Err(invalid("a message cannot be blank").into());
            }
            if !scene.rehearsal {
                let seat =
                    scene.seat.as_ref().ok_or_else(|| Refusal::Unavailable("this session is not in tmux".into()))?;
                seat.find(&target).map_err(unavailable)?;
            }
            access.effects.sends.push(Outgoing { target, message });
            Ok(((), bytes))
        })
    }
}
