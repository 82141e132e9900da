//! What is particular to Claude Code and Codex, turned into one neutral model.

pub mod claude;
pub mod codex;
mod json;
mod lines;
pub mod payload;
pub mod screen;
pub mod status_line;
pub mod steps;
pub mod turn;
pub mod usage;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::ids::SessionId;
use crate::paths::Paths;
use screen::{Composer, Screen};
use turn::{Prompt, Turn};

/// The turns of a transcript's live branch, newest first, read only as far as they are asked for.
pub type Turns = Box<dyn Iterator<Item = std::io::Result<Turn>> + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Agent {
    Claude,
    Codex,
}

impl Agent {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    /// Its command, and its name in a message's header.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Claude => Self::Codex,
            Self::Codex => Self::Claude,
        }
    }

    /// The label of a pane in which it is the reviewer.
    pub fn reviewer_label(self) -> &'static str {
        match self {
            Self::Claude => "claude-reviewer",
            Self::Codex => "codex",
        }
    }

    /// The variable in which it tells the commands it runs their session.
    pub fn session_variable(self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CODE_SESSION_ID",
            Self::Codex => "CODEX_THREAD_ID",
        }
    }

    pub fn read_transcript(self, path: &Path) -> Result<Turns> {
        let lines = lines::Backwards::open(path, None).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(match self {
            Self::Claude => Box::new(claude::turns::Reader::new(lines)),
            Self::Codex => Box::new(codex::rollout::Reader::new(path, lines)),
        })
    }

    /// Where a session's transcript is now.
    pub fn find_transcript(self, paths: &Paths, session: &SessionId) -> Option<PathBuf> {
        match self {
            Self::Claude => claude::find_transcript(&paths.agent_home(self), session),
            Self::Codex => codex::find_rollout(&paths.agent_home(self).join("sessions"), session.as_str()),
        }
    }

    /// What the text that its prompt hook reports amounts to.
    pub fn submitted(self, text: &str) -> Vec<Prompt> {
        match self {
            Self::Claude => claude::prompt::read(text, false),
            Self::Codex => vec![Prompt::typed(text)],
        }
    }

    pub fn composer(self, screen: &Screen) -> Composer {
        match self {
            Self::Claude => claude::composer(screen),
            Self::Codex => codex::composer(screen),
        }
    }

    /// Whether a process with these arguments runs without a terminal interface.
    pub fn is_headless(self, args: &[String]) -> bool {
        let words: &[&str] = match self {
            Self::Claude => &["-p", "--print"],
            Self::Codex => &["exec", "app-server", "mcp-server"],
        };
        args.iter().skip(1).any(|arg| words.contains(&arg.as_str()))
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is neither agent's.
#[derive(Debug)]
pub struct UnknownAgent;

impl fmt::Display for UnknownAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the agent must be `claude` or `codex`")
    }
}

impl std::error::Error for UnknownAgent {}

impl FromStr for Agent {
    type Err = UnknownAgent;

    fn from_str(name: &str) -> Result<Self, UnknownAgent> {
        Self::ALL.into_iter().find(|agent| agent.name() == name).ok_or(UnknownAgent)
    }
}
