//! What a mock model does, one step for each request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::Value;

use crate::support::wait_until;

#[derive(Clone, Debug)]
pub enum Action {
    /// Ends the turn with this reply.
    Say(String),
    /// Runs a shell command, with whichever tool the agent has for that.
    Run(String),
    /// Creates a file at this absolute path, with the agent's editing tool.
    Create(String),
    /// Calls a tool by name, which for Codex may be `namespace.name`.
    Call(&'static str, Value),
    /// Has Codex make these calls in one response, or side by side in one script.
    Together(Vec<Action>),
    /// Answers with an HTTP error, however often the agent tries.
    Fail,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub gate: Option<Gate>,
}

impl Step {
    /// Keeps the agent busy before this step, until the gate opens.
    pub fn behind(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, gate: None }
    }
}

pub fn say(reply: &str) -> Step {
    Action::Say(reply.into()).into()
}

pub fn run(command: &str) -> Step {
    Action::Run(command.into()).into()
}

pub fn create(path: &std::path::Path) -> Step {
    Action::Create(path.display().to_string()).into()
}

pub fn call(tool: &'static str, input: Value) -> Step {
    Action::Call(tool, input).into()
}

pub fn together(calls: impl IntoIterator<Item = Step>) -> Step {
    Action::Together(calls.into_iter().map(|step| step.action).collect()).into()
}

pub fn fail() -> Step {
    Action::Fail.into()
}

/// Holds a model's answer back, so that a test can act in the middle of a turn without racing it.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: Arc<AtomicBool>,
    open: Arc<AtomicBool>,
}

impl Gate {
    #[track_caller]
    pub fn await_model(&self) {
        wait_until("the model to reach the gate", || self.reached.load(SeqCst));
    }

    pub fn open(&self) {
        self.open.store(true, SeqCst);
    }

    /// Reports that the model is here, and whether it may go on.
    pub(super) fn lets_through(&self) -> bool {
        self.reached.store(true, SeqCst);
        self.open.load(SeqCst)
    }
}
