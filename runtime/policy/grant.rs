//! Everything that a policy can be allowed to see or do.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::glob::Glob;
use crate::ids::{Label, PolicyName, words};
use crate::text::one_line;

words! {
    /// The pure roles. Being a handler takes no grant of its own, since each event does.
    Role {
        Classifier = "classifier",
        Filter = "filter",
    }
}

words! {
    EventKind {
        Prompt = "prompt",
        Stop = "stop",
        StopFailure = "stop-failure",
        Interrupt = "interrupt",
        SessionStart = "session-start",
        SessionEnd = "session-end",
        PreTool = "pre-tool",
        PostTool = "post-tool",
        ToolBatchEnd = "tool-batch-end",
        PermissionRequest = "permission-request",
        SubagentStart = "subagent-start",
        SubagentStop = "subagent-stop",
        PostCompact = "post-compact",
    }
}

impl EventKind {
    /// Whether it carries a tool's input.
    pub fn is_tool(self) -> bool {
        matches!(self, Self::PreTool | Self::PostTool | Self::PermissionRequest)
    }
}

words! {
    TranscriptScope {
        Turn = "turn",
        Session = "session",
        Actions = "actions",
        Usage = "usage",
        Muted = "muted",
    }
}

words! {
    StashScope {
        Session = "session",
        Pane = "pane",
        Pair = "pair",
        Project = "project",
    }
}

words! {
    Verdict {
        Context = "context",
        Deny = "deny",
        Ask = "ask",
        BlockStop = "block-stop",
    }
}

words! {
    Fact {
        Clock = "clock",
        Random = "random",
        Paths = "paths",
        Model = "model",
        Pane = "pane",
        Screen = "screen",
        Watcher = "watcher",
        Publish = "publish",
        Resolve = "resolve",
        Window = "window",
        ToolErrors = "tool-errors",
        Installed = "installed",
        Staged = "staged",
    }
}

/// A pane of the session's own window.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Reviewer,
    Host,
    Own,
    Labelled(Label),
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        Ok(match word {
            "reviewer" => Self::Reviewer,
            "host" => Self::Host,
            "self" => Self::Own,
            "any" | "steer" | "clear" => anyhow::bail!("`{word}` cannot be the label of a pane to send to"),
            label => Self::Labelled(label.parse()?),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reviewer => "reviewer",
            Self::Host => "host",
            Self::Own => "self",
            Self::Labelled(label) => label.as_str(),
        })
    }
}

/// Written `KIND:SCOPE`, as in `send:reviewer`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Grant {
    Role(Role),
    Event(EventKind),
    Transcript(TranscriptScope),
    Stash(StashScope),
    Send(Target),
    SendAny,
    Steer,
    Clear,
    Files(Glob),
    Verdict(Verdict),
    Fact(Fact),
    /// What another policy publishes.
    Published(PolicyName),
    StatusLine,
    Records,
    Timer,
    Skills,
    Tools,
}

impl Grant {
    pub const ACTIONS: Self = Self::Transcript(TranscriptScope::Actions);
    pub const MUTED: Self = Self::Transcript(TranscriptScope::Muted);

    /// What agreeing to it means, in plain words.
    pub fn meaning(&self) -> String {
        match self {
            Self::Role(Role::Classifier) => {
                "read and reword every prompt for other policies, muted ones too, and decide what is muted"
            }
            Self::Role(Role::Filter) => {
                "read and rewrite every text that leaves a session, and so instruct the agent that receives it"
            }
            Self::Event(kind) if kind.is_tool() => {
                return format!("see each tool call's input, on every {} event", kind.word());
            }
            Self::Event(kind) => return format!("run on every {} event", kind.word()),
            Self::Transcript(TranscriptScope::Turn) => "read the current turn: your prompt and the reply",
            Self::Transcript(TranscriptScope::Session) => "read the earlier turns of a conversation",
            Self::Transcript(TranscriptScope::Actions) => {
                "read recent turns in full: prompts, replies, commands, and what commands printed"
            }
            Self::Records => "keep records in the project's .kibitz folder, which its other sessions can read",
            Self::Transcript(TranscriptScope::Usage) => "read how full the context window is",
            Self::Transcript(TranscriptScope::Muted) => "read MUTED turns too",
            Self::Stash(scope) => return format!("keep its own notes for each {}", scope.word()),
            Self::Send(Target::Own) => "type messages to the agent it runs in, and so instruct it",
            Self::Send(Target::Labelled(label)) => {
                return format!("type messages to the agent in the pane labelled {label}, and so instruct it");
            }
            Self::Send(target) => return format!("type messages to the {target}, and so instruct it"),
            Self::SendAny => "type messages to any other agent in its tmux window, and so instruct it",
            Self::Files(glob) => return format!("read the project's files that match {glob}"),
            Self::Fact(Fact::Resolve) => {
                "learn where any path on this machine leads and whether it is a folder, but read no file"
            }
            Self::Fact(Fact::Window) => "see which agents and labels the panes of its tmux window have",
            Self::Fact(Fact::Installed) => "learn whether a program is installed",
            Self::Fact(Fact::Staged) => "see the names of the files that are staged in git",
            Self::Fact(Fact::ToolErrors) => "read what a tool call printed when it failed",
            Self::Clear => "CLEAR the conversation of the agent it runs in, which cannot be undone",
            Self::Steer => "break into the receiving agent's running turn",
            Self::Verdict(Verdict::Context) => "add text to what the model reads, and so instruct it",
            Self::Verdict(Verdict::Deny) => {
                "refuse tool calls with a reason that the model reads, and see those of muted turns"
            }
            Self::Verdict(Verdict::Ask) => "make the agent ask you before a tool call",
            Self::Verdict(Verdict::BlockStop) => "make the model go on when it has finished, and so instruct it",
            Self::Fact(Fact::Clock) => "read the time",
            Self::Fact(Fact::Random) => "get random numbers",
            Self::Fact(Fact::Paths) => "know where the project, the working folder and your home are",
            Self::Fact(Fact::Model) => "know which model the agent uses",
            Self::Fact(Fact::Pane) => "know which tmux pane, and which run of the agent, it is in",
            Self::Fact(Fact::Screen) => "tell whether its own pane is changing or at a dialog, without its text",
            Self::Fact(Fact::Watcher) => "know whether `kibitz watch` is running for its session",
            Self::Fact(Fact::Publish) => "offer values to other policies",
            Self::Published(policy) => return format!("read the values that the policy {policy} offers"),
            Self::StatusLine => "draw Claude Code's status line, if you have none",
            Self::Timer => "wake itself later, while the agent runs",
            Self::Skills => "install instruction files for both agents, and so instruct them",
            Self::Tools => "offer tools to the agents' models, whose descriptions and results can instruct them",
        }
        .to_owned()
    }
}

impl FromStr for Grant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let grant = match text.split_once(':') {
            Some(("role", role)) => Role::from_word(role).map(Self::Role),
            Some(("events", kind)) => EventKind::from_word(kind).map(Self::Event),
            Some(("transcript", scope)) => TranscriptScope::from_word(scope).map(Self::Transcript),
            Some(("stash", scope)) => StashScope::from_word(scope).map(Self::Stash),
            Some(("files", glob)) => Some(Self::Files(glob.parse()?)),
            Some(("send", "any")) => Some(Self::SendAny),
            Some(("send", "clear")) => Some(Self::Clear),
            Some(("send", "steer")) => Some(Self::Steer),
            Some(("send", target)) => Some(Self::Send(target.parse()?)),
            Some(("facts", fact)) => match fact.strip_prefix("from-") {
                Some(policy) => Some(Self::Published(policy.parse()?)),
                None => Fact::from_word(fact).map(Self::Fact),
            },
            Some(("verdicts", verdict)) => Verdict::from_word(verdict).map(Self::Verdict),
            _ => [Self::StatusLine, Self::Records, Self::Timer, Self::Skills, Self::Tools]
                .into_iter()
                .find(|grant| grant.to_string() == text),
        };
        grant.ok_or_else(|| {
            anyhow!("`{}` is not a grant; they look like `send:reviewer` or `transcript:turn`", one_line(text, 40))
        })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Role(role) => write!(f, "role:{}", role.word()),
            Self::Event(kind) => write!(f, "events:{}", kind.word()),
            Self::Transcript(scope) => write!(f, "transcript:{}", scope.word()),
            Self::Stash(scope) => write!(f, "stash:{}", scope.word()),
            Self::Send(target) => write!(f, "send:{target}"),
            Self::SendAny => f.write_str("send:any"),
            Self::Files(glob) => write!(f, "files:{glob}"),
            Self::Clear => f.write_str("send:clear"),
            Self::Steer => f.write_str("send:steer"),
            Self::Verdict(verdict) => write!(f, "verdicts:{}", verdict.word()),
            Self::Fact(fact) => write!(f, "facts:{}", fact.word()),
            Self::Published(policy) => write!(f, "facts:from-{policy}"),
            Self::StatusLine => f.write_str("status-line"),
            Self::Records => f.write_str("records"),
            Self::Timer => f.write_str("timer"),
            Self::Skills => f.write_str("skills"),
            Self::Tools => f.write_str("tools"),
        }
    }
}

impl TryFrom<String> for Grant {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Grant> for String {
    fn from(grant: Grant) -> Self {
        grant.to_string()
    }
}
