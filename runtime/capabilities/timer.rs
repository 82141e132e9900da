//! Asking to be woken later.

use std::time::Duration;

use super::{Access, Reply, invalid, unavailable};
use crate::limits;
use crate::policy::grant::Grant;
use crate::sandbox::Spent;
use crate::sandbox::wit::timer as wit;

pub struct Request {
    pub delay: Duration,
    pub note: String,
}

impl wit::Host for Access {
    fn set(&mut self, delay_ms: u32, note: String) -> Reply<()> {
        self.checked("timer.set", Grant::Timer, |access, scene| {
            access.unless_sealed()?;
            let (delay, bytes) = (Duration::from_millis(delay_ms.into()), note.len());
            if !limits::TIMER_DELAY.contains(&delay) {
                return Err(invalid("a timer's delay is from 50 ms to one day").into());
            }
            let (Some(policy), Some(session)) = (&access.policy, &scene.session) else {
                return Err(unavailable("a timer needs an agent's session").into());
            };
            let pending = crate::timers::pending(&scene.runtime.paths, policy, session) + access.effects.timers.len();
            Spent::check("pending timers", pending + 1, limits::TIMERS)?;
            Spent::check("bytes in a timer's note", bytes, limits::TIMER_NOTE_BYTES)?;
            access.effects.timers.push(Request { delay, note });
            Ok(((), bytes))
        })
    }
}
