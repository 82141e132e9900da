//! What the model did in one turn. The readers of turns skip all this, so it is read only when a policy asks, from
//! the stretch of the transcript that carries the ids which they found.

mod claude;
mod codex;

use std::io;
use std::path::Path;

use super::Agent;
use super::lines::Backwards;
use crate::clock::Time;
use crate::ids::TurnId;
pub use claude::prompts_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Said,
    Command,
    Edit,
    Subagent,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: Kind,
    pub text: String,
    pub failed: bool,
    /// Only of a failure, or of a subagent.
    pub output: Option<String>,
}

impl Step {
    fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), failed: false, output: None }
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// Oldest first, without the reply.
    pub steps: Vec<Step>,
    pub reply: Option<String>,
    /// Oldest first. They are read only once it is closed.
    pub errands: Vec<Errand>,
    /// How many more could not be read.
    pub omitted_errands: u32,
    /// Whether its end, or a later turn, has been written.
    pub closed: bool,
    pub ended: Option<Time>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// A stretch of the work of a subagent, which has a transcript of its own.
#[derive(Debug, PartialEq, Eq)]
pub struct Errand {
    pub task: String,
    pub started: Time,
    pub work: Work,
    /// What the subagent was told. A mute in any of it covers the errand.
    pub prompts: Vec<String>,
    /// The ids of the earlier turns that set or steered it, whose mutes cover it too.
    pub led_by: Vec<String>,
}

impl Work {
    /// Puts in order what a reader gathered from last to first.
    fn gathered(mut self) -> Self {
        self.steps.reverse();
        self.reply = self.steps.pop_if(|step| step.kind == Kind::Said).map(|step| step.text);
        self.errands.sort_by_key(|errand| errand.started);
        self
    }

    fn count(&mut self, input_tokens: u64, output_tokens: u64) {
        self.input_tokens = self.input_tokens.saturating_add(input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(output_tokens);
    }

    pub fn bytes(&self) -> usize {
        let steps = self.steps.iter().map(|step| step.text.len() + step.output.as_ref().map_or(0, String::len));
        let errands = self.errands.iter().map(|errand| errand.task.len() + errand.work.bytes());
        steps.chain(errands).chain(self.reply.as_ref().map(String::len)).sum()
    }
}

/// The work of the turn that has `ids`, as the first `length` bytes of the transcript show it.
pub fn read(agent: Agent, path: &Path, length: u64, ids: &[TurnId]) -> io::Result<Work> {
    let own = |id: &str| ids.iter().any(|own| own.as_str() == id);
    match agent {
        Agent::Claude => claude::read(path, length, own),
        Agent::Codex => codex::read(path, length, own),
    }
}

fn timed(mut lines: Backwards) -> Backwards {
    lines.renew_deadline();
    lines
}

fn time(stamp: Option<&str>) -> Option<Time> {
    Some(Time(stamp?.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok()?))
}

#[cfg(test)]
mod tests;
