//! Names and ids that must not be confused. Each is checked when it is made, so all are safe in a file
//! name, a tmux argument or a terminal.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::text::one_line;

/// A string that is not the kind of name that was wanted.
#[derive(Debug)]
pub struct InvalidName(String);

impl fmt::Display for InvalidName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidName {}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $rule:literal, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                let valid: fn(&str) -> bool = $valid;
                if valid(&text) { Ok(Self(text)) } else { Err(InvalidName(format!("`{}` is not {}", one_line(&text, 40), $rule))) }
            }
        }

        impl FromStr for $name {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

/// Declares an enum whose values are written as fixed words: in a grant, a file name or JSON.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)*
        }

        #[allow(dead_code, reason = "not every such enum is both written and read")]
        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            pub fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.word() == word)
            }
        }
    };
}
pub(crate) use words;

fn is_word(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len())
        && !text.starts_with('.')
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b))
}

fn is_lower_name(text: &str) -> bool {
    is_word(text, 32)
        && text.starts_with(|c: char| c.is_ascii_lowercase())
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

name! {
    /// An agent's id for a conversation.
    SessionId, "a session id", |text| is_word(text, 128)
}
name! {
    /// An agent's id for a turn: `prompt_id` in Claude Code, `turn_id` in Codex.
    TurnId, "a turn id", |text| is_word(text, 128)
}
name! {
    /// An agent's id for a background task, or for the tool call that launched one.
    TaskId, "a task id", |text| (1..=256).contains(&text.len())
}
name! {
    /// A tmux pane, such as `%3`. Unique only within one server.
    PaneId, "a pane id such as %3", |text| text.strip_prefix('%').is_some_and(|n| n.parse::<u32>().is_ok())
}
name! {
    /// A tmux window, such as `@2`. Unique only within one server.
    WindowId, "a window id such as @2", |text| text.strip_prefix('@').is_some_and(|n| n.parse::<u32>().is_ok())
}
name! {
    /// A name for a pane that no pane of another server, or of a restarted one, shares.
    PaneKey, "a pane's key", |text| is_word(text, 80)
}
name! {
    /// One run of a tmux server: its pid and start time.
    ServerId, "a tmux server id", |text| is_word(text, 64)
}
name! {
    /// A pane's `@name`.
    Label, "a pane label (letters, digits, `.`, `_` and `-`; 32 at most)", |text| is_word(text, 32)
}
name! {
    /// The name a policy is configured under.
    PolicyName, "a policy name (lower-case letters, digits and hyphens; 32 at most)", is_lower_name
}
name! {
    /// The name of a policy's command or skill.
    CommandName, "a name of lower-case letters, digits and hyphens (32 at most)", is_lower_name
}
name! {
    /// The name of a policy's MCP tool.
    ToolName, "a tool name (letters, digits, `_` and `-`; 48 at most)", |text| is_word(text, 48) && !text.contains('.')
}
name! {
    /// A key in a policy's stash.
    StashKey, "a stash key (letters, digits, `.`, `_` and `-`; 128 at most; no leading `.`)", |text| is_word(text, 128)
}
name! {
    /// A queued message.
    MessageId, "a message id", |text| is_hex(text, 16)
}
name! {
    /// A SHA-256 in hex.
    Digest, "a SHA-256 in lower-case hex", |text| is_hex(text, 64)
}

impl PaneKey {
    pub fn new(server: &ServerId, pane: &PaneId) -> Self {
        Self(format!("{server}-{}", &pane.0[1..]))
    }
}

impl PolicyName {
    /// Says whose error it is.
    pub fn blame(&self) -> String {
        format!("policy {self}")
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// The digest of several strings, in which no two lists run together.
    pub fn of_parts(parts: &[&str]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        Self(hex::encode(hash.finalize()))
    }

    /// The first 64 bits, for names and tables.
    pub fn short(&self) -> &str {
        &self.0[..16]
    }
}

impl From<Digest> for MessageId {
    fn from(digest: Digest) -> Self {
        Self(digest.short().to_owned())
    }
}

/// A digest that no other call, in any process, returns.
pub fn unique() -> Digest {
    use std::hash::{BuildHasher, RandomState};
    let random = RandomState::new().hash_one(std::time::SystemTime::now());
    Digest::of(format!("{random} {}", std::process::id()).as_bytes())
}
