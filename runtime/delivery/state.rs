//! How far a message has got: queued → (held) → typed → received, or unconfirmed, or failed.

use std::fmt;

use crate::agents::screen::Hold;
use crate::ids::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Queued,
    Held(Hold),
    /// Recorded before the paste, so that it is never typed again unasked.
    Typed,
    Unconfirmed(Doubt),
    Failed(Cause),
    Received,
    Dropped,
}

words! {
    /// Why there is no receipt.
    Doubt {
        NoReceipt = "no-receipt",
        Withheld = "withheld",
        Pasted = "pasted",
        AgentGone = "agent-gone",
    }
}

words! {
    /// Why a message was never typed.
    Cause {
        NoAgent = "no-agent",
        AgentGone = "agent-gone",
        PaneGone = "pane-gone",
        Damaged = "damaged",
    }
}

impl State {
    /// Whether it is still to be typed.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Queued | Self::Held(_))
    }

    /// Whether a courier still has something to do for it.
    pub fn is_pending(self) -> bool {
        self.is_waiting() || self == Self::Typed
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Held(_) => "held",
            Self::Typed => "typed",
            Self::Unconfirmed(_) => "unconfirmed",
            Self::Failed(_) => "failed",
            Self::Received => "received",
            Self::Dropped => "dropped",
        }
    }

    /// As it stands at the end of a file's name.
    pub fn suffix(self) -> String {
        let reason = match self {
            Self::Held(hold) => hold.word(),
            Self::Unconfirmed(doubt) => doubt.word(),
            Self::Failed(cause) => cause.word(),
            _ => return self.word().to_owned(),
        };
        format!("{}.{reason}", self.word())
    }

    pub fn from_suffix(suffix: &str) -> Option<Self> {
        match suffix.split_once('.') {
            Some(("held", hold)) => Hold::from_word(hold).map(Self::Held),
            Some(("unconfirmed", doubt)) => Doubt::from_word(doubt).map(Self::Unconfirmed),
            Some(("failed", cause)) => Cause::from_word(cause).map(Self::Failed),
            _ => [Self::Queued, Self::Typed].into_iter().find(|state| state.word() == suffix),
        }
    }

    pub fn reason(self) -> Option<String> {
        let reason = match self {
            Self::Held(hold) => return Some(hold.to_string()),
            Self::Unconfirmed(Doubt::NoReceipt) => "it was typed, but the agent's prompt hook has not reported it",
            Self::Unconfirmed(Doubt::Withheld) => {
                "it was pasted but then not seen in the composer, so the submit key was withheld; if it is there, submit or clear it"
            }
            Self::Unconfirmed(Doubt::Pasted) => "it was pasted on request, with no submit key",
            Self::Unconfirmed(Doubt::AgentGone) => "it was typed, but the agent exited before reporting it",
            Self::Failed(Cause::NoAgent) => {
                "no agent is running in the pane (it may hold a shell), so nothing was typed"
            }
            Self::Failed(Cause::AgentGone) => "the agent that it was meant for has exited",
            Self::Failed(Cause::PaneGone) => "the pane or its tmux server is gone",
            Self::Failed(Cause::Damaged) => "its file cannot be read",
            _ => return None,
        };
        Some(reason.to_owned())
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())?;
        self.reason().map_or(Ok(()), |reason| write!(f, ": {reason}"))
    }
}
