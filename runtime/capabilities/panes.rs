//! Who sits in the session's window.

use super::{Access, Reply};
use crate::agents::Agent;
use crate::pair::Seat;
use crate::policy::grant::{Fact, Grant, Target};
use crate::process::{self, AgentProcess, Process};
use crate::sandbox::wit::{panes as wit, types};
use crate::tmux::Pane;

impl From<Agent> for types::Agent {
    fn from(agent: Agent) -> Self {
        match agent {
            Agent::Claude => Self::Claude,
            Agent::Codex => Self::Codex,
        }
    }
}

fn describe(seat: &Seat, pane: &Pane) -> wit::Pane {
    let leads_here = |target: &Target| seat.find(target).is_ok_and(|found| found.id == pane.id);
    let occupant = |process: AgentProcess| wit::Occupant {
        agent: process.agent.into(),
        id: Process::find(process.pid).map(|process| process.key()).unwrap_or_default(),
    };
    wit::Pane {
        role: [Target::Own, Target::Host, Target::Reviewer].into_iter().find(leads_here).map(|role| role.to_string()),
        label: pane.label.as_ref().map(ToString::to_string),
        occupant: process::foreground_agent(pane.pid).map(occupant),
    }
}

impl wit::Host for Access {
    fn list(&mut self) -> Reply<Vec<wit::Pane>> {
        self.checked("panes.list", Grant::Fact(Fact::Window), |_, scene| {
            Ok((scene.seat.iter().flat_map(|seat| seat.panes().map(|pane| describe(seat, pane))).collect(), 0))
        })
    }

    fn alive(&mut self, id: String) -> Reply<bool> {
        self.checked("panes.alive", Grant::Fact(Fact::Window), |_, _| Ok((AgentProcess::with_key(&id).is_some(), 0)))
    }
}
