//! Whether a pane can take a message now.

use std::time::{Duration, Instant};

use super::keyboard::{self, Look};
use super::outbox::{Message, Queue};
use super::state::Cause;
use crate::agents::Agent;
use crate::agents::claude::registry::Record;
use crate::agents::screen::{Composer, Hold};
use crate::paths::Paths;
use crate::process::{AgentProcess, OutputWatch};

/// How long a screen is taken to be unchanged while its agent writes nothing.
const TRUSTED: Duration = Duration::from_secs(2);

/// What can be done about a message now.
pub enum Way {
    Clear { look: Box<Look>, receiver: AgentProcess, composer: Composer },
    Held(Hold),
    Closed(Cause),
}

/// Checks that the message's agent is still the one in its pane, and reads its composer.
pub fn survey(queue: &Queue, message: &Message) -> Way {
    let Some(receiver) = message.receiver else { return Way::Closed(Cause::NoAgent) };
    let look = keyboard::look(&message.from.tmux, &message.to.id);
    let Some(process) = receiver.alive() else { return Way::Closed(Cause::AgentGone) };
    let look = match look {
        Ok(look) if look.dead || look.server != message.to.server || look.pane_pid != message.to.pid => {
            return Way::Closed(Cause::PaneGone);
        }
        Ok(look) => look,
        // An agent outlives its terminal only for a moment.
        Err(_) => return Way::Held(Hold::TmuxSilent),
    };
    if !process.in_foreground() {
        return Way::Held(Hold::Suspended);
    }
    if look.input_off {
        return Way::Held(Hold::InputOff);
    }
    Way::Clear { composer: composer(&queue.paths, receiver, &look), look: look.into(), receiver }
}

/// The composer on the screen, unless the agent's own record of its state calls for more care.
pub fn composer(paths: &Paths, receiver: AgentProcess, look: &Look) -> Composer {
    let record =
        (receiver.agent == Agent::Claude).then(|| Record::of(&paths.agent_home(Agent::Claude), receiver.pid)).flatten();
    match (receiver.agent.composer(&look.screen), record) {
        (Composer::Empty { .. } | Composer::Draft { .. }, Some(record)) if record.at_dialog() => {
            Composer::Unusable(Hold::Dialog)
        }
        (Composer::Empty { .. }, Some(record)) if record.busy() => Composer::Empty { busy: true },
        (composer, _) => composer,
    }
}

/// Spares a courier its looks at a screen that has not been drawn on, each of which starts a tmux client.
pub struct Stillness {
    pub of: AgentProcess,
    watch: OutputWatch,
    /// The looks since the last output. The first may have come before tmux had read that.
    looks: u32,
    looked: Instant,
}

impl Stillness {
    pub fn new(of: AgentProcess) -> Option<Self> {
        Some(Self { of, watch: OutputWatch::new(of.pid)?, looks: 0, looked: Instant::now() })
    }

    /// Whether a look would show what the last one did. If not, the caller is taken to look.
    pub fn lasts(&mut self) -> bool {
        if !self.watch.is_quiet() {
            self.looks = 0;
        }
        let lasts = self.looks >= 2 && self.looked.elapsed() < TRUSTED;
        if !lasts {
            (self.looks, self.looked) = (self.looks.saturating_add(1), Instant::now());
        }
        lasts
    }
}
