//! A host and its reviewer. Two options on the reviewer's pane are the whole pairing.

pub mod confine;
pub mod launch;
pub mod owner;
pub mod start;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::ids::{PaneId, words};
use crate::policy::grant::Target;
use crate::policy::manifest::Place;
use crate::process::foreground_agent;
use crate::tmux::{Pane, Tmux};

/// A pane, with the window around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub tmux: Tmux,
    own: Pane,
    others: Vec<Pane>,
}

pub struct Pair<'a> {
    pub host: &'a Pane,
    pub reviewer: &'a Pane,
}

words! {
    /// The part that a pane plays.
    Part {
        Alone = "alone",
        Host = "host",
        Reviewer = "reviewer",
        /// A third pane in a pair's window.
        Bystander = "bystander",
    }
}

impl Part {
    pub fn of(seat: Option<&Seat>) -> Self {
        seat.map_or(Self::Alone, Seat::part)
    }

    pub fn is_in(self, place: Place) -> bool {
        matches!(
            (place, self),
            (Place::Anywhere, _)
                | (Place::Host | Place::Pair, Self::Host)
                | (Place::Reviewer | Place::Pair, Self::Reviewer)
        )
    }
}

/// The agent that `pane` is labelled as, if it is a reviewer's pane.
pub fn reviewer_agent(pane: &Pane) -> Option<Agent> {
    pane.host.as_ref().filter(|host| **host != pane.id)?;
    Agent::ALL
        .into_iter()
        .find(|agent| pane.label.as_ref().is_some_and(|label| label.as_str() == agent.reviewer_label()))
}

impl Seat {
    /// The seat of `pane` among `panes`, which may include other windows'.
    pub fn among(tmux: &Tmux, pane: &PaneId, panes: &[Pane]) -> Option<Self> {
        // Titles change all the time, and would keep two looks at one seat from being equal.
        let untitled = |pane: &Pane| Pane { title: String::new(), ..pane.clone() };
        let own = untitled(panes.iter().find(|other| other.id == *pane)?);
        let others =
            panes.iter().filter(|other| other.window == own.window && other.id != own.id).map(untitled).collect();
        Some(Self { tmux: tmux.clone(), own, others })
    }

    pub fn look_up(tmux: &Tmux, pane: &PaneId) -> Result<Self> {
        Self::among(tmux, pane, &tmux.list(Some(pane))?.panes()?).with_context(|| format!("pane {pane} is gone"))
    }

    /// The same pane as it is now.
    pub fn refreshed(&self) -> Result<Self> {
        let seat = Self::look_up(&self.tmux, &self.own.id)?;
        ensure!(seat.own.server == self.own.server && seat.own.pid == self.own.pid, "pane {} is gone", self.own.id);
        Ok(seat)
    }

    pub fn own(&self) -> &Pane {
        &self.own
    }

    pub fn panes(&self) -> impl Iterator<Item = &Pane> {
        std::iter::once(&self.own).chain(&self.others)
    }

    /// This window's reviewer, whether or not its host is still there.
    pub fn reviewer(&self) -> Option<&Pane> {
        let reviewers = self.panes().filter(|pane| reviewer_agent(pane).is_some());
        reviewers.min_by_key(|pane| (pane.id != self.own.id, pane.host.as_ref() != Some(&self.own.id)))
    }

    pub fn pair(&self) -> Option<Pair<'_>> {
        let reviewer = self.reviewer()?;
        Some(Pair { host: self.panes().find(|pane| Some(&pane.id) == reviewer.host.as_ref())?, reviewer })
    }

    pub fn part(&self) -> Part {
        match self.reviewer() {
            None => Part::Alone,
            Some(reviewer) if reviewer.id == self.own.id => Part::Reviewer,
            Some(reviewer) if reviewer.host.as_ref() == Some(&self.own.id) => Part::Host,
            Some(_) => Part::Bystander,
        }
    }

    /// The pane that `target` means, for a message from this one.
    pub fn find(&self, target: &Target) -> Result<&Pane> {
        match (target, self.part()) {
            (Target::Own, _) => Ok(&self.own),
            (Target::Reviewer, Part::Host) => self.reviewer().context("the reviewer is gone"),
            (Target::Reviewer, _) => bail!("this pane has no reviewer"),
            (Target::Host, Part::Reviewer) => {
                self.pair().map(|pair| pair.host).context("the host pane is gone, or has left this window")
            }
            (Target::Host, _) => bail!("this pane has no host link"),
            (Target::Labelled(label), _) => {
                let mut found: Vec<_> = self.others.iter().filter(|pane| pane.label.as_ref() == Some(label)).collect();
                if let (true, Ok(agent)) = (found.is_empty(), label.as_str().parse::<Agent>()) {
                    let runs = |pane: &&Pane| foreground_agent(pane.pid).is_some_and(|process| process.agent == agent);
                    found.extend(self.others.iter().filter(runs));
                }
                match found[..] {
                    [pane] => Ok(pane),
                    [] => bail!("no other pane in this window is labelled {label}"),
                    _ => bail!("several panes in this window are labelled {label}"),
                }
            }
        }
    }
}
