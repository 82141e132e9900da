//! A background task's wake-up belongs to the turn that launched the task, and that turn may itself have been a
//! wake-up. Those turns are a turn's *ancestry*, and a mute on any of them covers it.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Conversation, Focus, Tagged, View};
use crate::agents::Agent;
use crate::agents::steps::{self, Errand, Kind, Work};
use crate::agents::turn::{Origin, distinct};
use crate::ids::TaskId;
use crate::limits;

impl Conversation {
    pub(super) fn launcher(&mut self, task: &TaskId, among: std::ops::Range<usize>) -> Option<usize> {
        among
            .map_while(|index| Some((index, self.turn(index).ok()??.tasks.contains(task))))
            .find_map(|(index, launched)| launched.then_some(index))
    }

    /// The turn at `index` and every turn that led to it through a background task.
    pub(super) fn ancestry(&mut self, index: usize) -> Result<BTreeSet<usize>> {
        if !self.ancestries.contains_key(&index) {
            let ancestry = self.trace(index).map_err(|error| format!("{error:#}"));
            self.ancestries.insert(index, ancestry);
        }
        self.ancestries[&index].clone().map_err(|why| anyhow!(why))
    }

    fn trace(&mut self, index: usize) -> Result<BTreeSet<usize>> {
        let turn = &self.turns[index];
        ensure!(!turn.damaged, "a line of the transcript that may hold a prompt is damaged");
        ensure!(turn.prompts.iter().any(|prompt| prompt.origin != Origin::System), "the agent began it by itself");
        let wake_ups: Vec<_> = turn
            .prompts
            .iter()
            .filter(|prompt| prompt.origin == Origin::WakeUp)
            .map(|prompt| prompt.tasks.clone())
            .collect();
        let (mut ancestry, mut possible, start) = (BTreeSet::from([index]), BTreeSet::new(), Instant::now());
        for names in wake_ups {
            for earlier in index.. {
                let turn = self.turn(earlier)?.filter(|_| !names.is_empty() && start.elapsed() < limits::IO_TIME);
                let turn = turn.context("it was woken by a background task that no turn in the transcript launched")?;
                let named = |tasks: &[TaskId]| tasks.iter().any(|task| names.contains(task));
                let launched = named(&turn.tasks) || named(&turn.calls);
                let (steered, reach) = (turn.steered.clone(), earlier..earlier + limits::RECENT_TURNS);
                if earlier > index && (launched || named(&steered)) {
                    ancestry.extend(self.ancestry(earlier)?);
                    possible.extend(&self.possible[&earlier]);
                } else if earlier > index && steered.iter().any(|to| self.launcher(to, reach.clone()).is_none()) {
                    // A subagent can be addressed by a name, which no wake-up repeats. Then it may be this one.
                    match self.ancestry(earlier) {
                        Ok(theirs) => possible.extend(theirs.iter().chain(&self.possible[&earlier])),
                        Err(untraced) if self.ledger.has_mutes() => return Err(untraced),
                        Err(_) => possible.extend([earlier]),
                    }
                }
                if launched {
                    break;
                }
            }
        }
        self.possible.insert(index, possible);
        Ok(ancestry)
    }

    pub(super) fn is_wake_up(&self, index: usize) -> bool {
        self.turns[index].prompts.iter().all(|prompt| prompt.origin == Origin::WakeUp)
    }

    /// The turns whose work ends with this one: for a wake-up, its ancestry and their other wake-ups.
    pub(super) fn kin(&mut self, index: usize) -> Vec<usize> {
        let ancestry = self.ancestry(index).ok().filter(|_| self.is_wake_up(index)).unwrap_or_else(|| [index].into());
        let oldest = ancestry.last().copied().unwrap_or(index);
        let mut related =
            |other| self.is_wake_up(other) && self.ancestry(other).is_ok_and(|theirs| !theirs.is_disjoint(&ancestry));
        (index..=oldest).filter(|&other| ancestry.contains(&other) || related(other)).collect()
    }

    pub(super) fn classify(&mut self, index: usize) -> &(Vec<Tagged>, bool) {
        let reporters = self.turns[index].prompts.iter().filter_map(|prompt| prompt.tasks.first().cloned());
        let typed_to = reporters.collect::<Vec<_>>().iter().any(|task| self.is_told_to_mute(task));
        let turn = &self.turns[index];
        self.classified.entry(index).or_insert_with(|| {
            let mut muted = typed_to || turn.ids.iter().any(|id| self.ledger.is_muted(id));
            let prompts = turn.prompts.iter().map(|prompt| match prompt.origin {
                origin @ (Origin::User | Origin::Command | Origin::Shell) => {
                    let classified = self.runtime.classify(&prompt.text);
                    muted |= classified.muted;
                    self.unclassified |= classified.failed;
                    Tagged { text: classified.text, origin, tags: classified.tags }
                }
                origin => Tagged { text: prompt.text.clone(), origin, tags: Vec::new() },
            });
            (prompts.collect(), muted)
        })
    }

    /// Whether the user has typed a mute to a subagent of Claude Code's, or may have. No hook is told of that.
    pub fn is_told_to_mute(&mut self, task: &TaskId) -> bool {
        let Some(path) = self.path.as_ref().filter(|_| self.agent == Some(Agent::Claude)) else { return false };
        let runtime = &self.runtime;
        *self.told_to_mute.entry(task.clone()).or_insert_with(|| match steps::prompts_of(path, task) {
            Ok(prompts) => prompts.iter().any(|prompt| runtime.classify(prompt).muted),
            Err(error) => {
                runtime.problem(format!("cannot read what subagent {task} was told: {error}; so it counts as muted"));
                true
            }
        })
    }

    /// Takes out the errands that a mute covers, or may cover. Only the second sort is owned up to.
    pub fn withhold_muted(&mut self, work: &mut Work) {
        let (all, omitted) = (work.errands.len(), &mut work.omitted_errands);
        work.errands.retain(|errand| {
            let muted = self.is_errand_muted(errand);
            *omitted += u32::from(muted.is_none());
            muted == Some(false)
        });
        // The report of a subagent that the turn waited for is also the output of a step.
        if work.errands.len() < all || work.omitted_errands > 0 {
            work.steps.iter_mut().filter(|step| step.kind == Kind::Subagent).for_each(|step| step.output = None);
        }
    }

    fn is_errand_muted(&mut self, errand: &Errand) -> Option<bool> {
        for prompt in &errand.prompts {
            let classified = self.runtime.classify(prompt);
            if classified.muted {
                return (!classified.failed).then_some(true);
            }
        }
        for id in &errand.led_by {
            if self.named(id).ok()??.0.muted {
                return Some(true);
            }
        }
        Some(false)
    }

    pub(super) fn view(&mut self, index: usize) -> Result<View> {
        let (mut prompts, mut muted) = (Vec::new(), false);
        for earlier in self.ancestry(index)?.into_iter().rev() {
            let running = if let Focus::Stopped { running, .. } = &self.focus { &running[..] } else { &[] };
            let unfinished = self.turns[earlier].tasks.iter().any(|task| running.contains(task));
            let is_wake_up = self.is_wake_up(index);
            let (own, own_muted) = self.classify(earlier);
            muted |= own_muted;
            // A turn with prompts of its own always takes on a mute, but is not held to another's directive or tasks.
            if earlier == index || is_wake_up || !unfinished && own.iter().all(|prompt| prompt.tags.is_empty()) {
                prompts
                    .extend(own.iter().filter(|prompt| earlier == index || prompt.origin != Origin::WakeUp).cloned());
            }
        }
        muted |= self.possible[&index].clone().into_iter().any(|other| self.classify(other).1);
        // A mute typed during one of the other wake-ups covers that one's files.
        let kin: Vec<_> = self
            .kin(index)
            .into_iter()
            .rev()
            .filter(|&other| other == index || muted || !self.classify(other).1)
            .collect();
        let files = distinct(kin.into_iter().flat_map(|other| self.turns[other].files.clone()).collect());
        let turn = &self.turns[index];
        Ok(View { id: turn.ids.first().cloned(), prompts, reply: turn.reply.clone(), state: turn.state, muted, files })
    }
}
