//! A conversation in the same shape for both agents.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::ids::{TaskId, TurnId, words};

/// How everything that kibitz types begins.
pub const HEADER: &str = "[kibitz from:";

words! {
    Origin {
        User = "user",
        /// A skill or a prompt command.
        Command = "command",
        /// A `!` command.
        Shell = "shell",
        /// Another agent.
        Peer = "peer",
        /// A background task reporting back.
        WakeUp = "wake-up",
        /// The agent prompting itself.
        System = "system",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    pub origin: Origin,
    /// For a wake-up: the task's id, and that of the call that launched it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskId>,
}

impl Prompt {
    pub fn new(text: &str, origin: Origin) -> Self {
        Self { text: text.trim().to_owned(), origin, tasks: Vec::new() }
    }

    /// Something that went through the composer, whether the user or kibitz typed it.
    pub fn typed(text: &str) -> Self {
        Self::new(text, if text.trim_start().starts_with(HEADER) { Origin::Peer } else { Origin::User })
    }
}

words! {
    #[derive(Default)]
    State {
        #[default]
        Running = "running",
        /// Replied, with a background task of its own still running.
        Waiting = "waiting",
        Done = "done",
        Interrupted = "interrupted",
        Failed = "failed",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Turn {
    /// Every id that its hooks may carry, newest first.
    pub ids: Vec<TurnId>,
    /// Oldest first.
    pub prompts: Vec<Prompt>,
    /// The model's last message.
    pub reply: Option<String>,
    pub state: State,
    /// Changed by the agent's edit tools, oldest first.
    pub files: Vec<PathBuf>,
    /// The background tasks it launched.
    pub tasks: Vec<TaskId>,
    /// Its tool calls, any of which a wake-up may name.
    #[serde(skip)]
    pub calls: Vec<TaskId>,
    /// The ids or names of the earlier tasks that it sent more input to.
    #[serde(skip)]
    pub steered: Vec<TaskId>,
    /// The tasks that it stopped.
    #[serde(skip)]
    pub stopped: Vec<TaskId>,
    /// Whether the model has begun to answer.
    #[serde(skip)]
    pub answered: bool,
    /// Whether a line that may have been one of its prompts cannot be read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
}

impl Turn {
    /// Puts in order what a reader gathered from last to first.
    pub(super) fn gathered(mut self) -> Self {
        self.prompts.reverse();
        self.files.reverse();
        self.files = distinct(self.files);
        self
    }

    pub(super) fn add_id(&mut self, id: Option<TurnId>) {
        self.ids.extend(id.filter(|id| !self.ids.contains(id)));
    }
}

/// The first of each path, in order.
pub fn distinct(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::BTreeSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}
