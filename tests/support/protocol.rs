//! What a test and a stand-in agent say to each other: one JSON request and one answer per connection.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Entry, Output};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Claude,
    Codex,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    /// The `@name` of a pane in which this agent reviews.
    pub fn label(self) -> &'static str {
        match self {
            Self::Claude => "claude-reviewer",
            Self::Codex => "codex",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Claude => Self::Codex,
            Self::Codex => Self::Claude,
        }
    }
}

/// Answered with [`super::Outputs`], except for `Identify`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with an [`Identity`].
    Identify,
    /// The user submits this text with Enter. A turn that it begins stays open until `Finish`.
    Submit(String),
    /// The model gives its final reply, and Stop fires.
    Finish(String),
    /// The model runs a shell command, between the tool hooks. There is no sandbox.
    Tool(String),
    /// The model writes a file, between the tool hooks.
    Edit(PathBuf),
    /// The user runs a `!` command.
    Shell(String),
    /// Claude's model starts a background task with this id.
    Launch(String),
    /// A background task wakes Claude, and the turn stays open.
    Wake {
        task: String,
        finished: bool,
    },
    /// The user presses Esc.
    Interrupt,
    /// The turn ends in an API error.
    Fail,
    /// `/clear`: a new session.
    Clear,
    /// Adds to the transcript, and does nothing else.
    Write(Entry),
    /// Runs the hooks registered for an event. `fields` go on top of the session's usual payload.
    Fire {
        event: String,
        fields: Value,
    },
    /// Runs a program as a direct child, alongside whatever else the agent is doing.
    Run {
        argv: Vec<String>,
        stdin: String,
        role: Role,
    },
    /// Shows a captured screen, by name, or with `None` the composer again. A capture loses pastes, as dialogs do.
    Show(Option<String>),
    Set(Quirk, bool),
    Exit,
    /// Replaces the agent with a shell, under the same process id.
    BecomeShell,
}

/// Decides which variables a child of the agent gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Hook,
    Command,
}

/// A departure from the stand-in's usual conduct.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quirk {
    /// A turn begun from the keyboard stays open until `Finish`, instead of being answered at once.
    StayBusy,
    /// Enter and Tab do nothing.
    IgnoreSubmit,
    /// A paste opens a permission dialog and is lost.
    DialogOnPaste,
    /// No hook runs, so there are no receipts.
    NoHooks,
    /// Claude's reply reaches the transcript only after Stop.
    LateReply,
    /// Claude's model does not answer `!` commands.
    SilentShell,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub kind: Kind,
    pub pid: u32,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub session: String,
    /// The `prompt_id` or `turn_id` of the latest turn.
    pub turn: String,
    pub transcript: PathBuf,
    pub busy: bool,
    pub draft: String,
}

/// A line of a stand-in's record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// Enter or Tab was read from the terminal, outside a paste.
    SubmitKey {
        key: char,
        at: SystemTime,
    },
    /// Text reached the model and the prompt hook has run. Claude's paste wrapper is removed.
    Prompt(String),
    Hook {
        event: String,
        output: Output,
    },
    /// A `!` command ran.
    Shell(String),
    /// `/clear` was submitted from the keyboard.
    Cleared,
    /// A key chose something in a dialog.
    DialogAnswered,
}

/// Where the stand-in in `pane` keeps its `socket`, its `events` and the `input` that it read from the terminal.
pub fn standin_file(home: &Path, pane: &str, extension: &str) -> PathBuf {
    home.join(".standin").join(pane).with_extension(extension)
}
