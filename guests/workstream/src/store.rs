//! The policy's records, typed. The structured part of each is JSON.
//!
//! | Key | Holds |
//! |---|---|
//! | `workstreams` | a log of creations, completions and reopenings |
//! | `events` | a log of joins, conflicts and incidents |
//! | `feeds/WORKSTREAM` | a log with a summary of each turn |
//! | `turns/TURN`, `evidence/EVIDENCE` | a turn in full |
//! | `members/SESSION` | a session's workstream, unread turns and unpublished turns |
//! | `leases/SESSION` | what it is doing, while it is not idle |
//!
//! Locks are taken in this order: the session's, `workstreams`, `turns`, `claims`.

use kibitz_sdk::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::head;

/// How much more than is kept the filters get to see, so that the cut splits no secret.
const FILTER_MARGIN: usize = 8192;

macro_rules! id {
    ($name:ident, $prefix:literal) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn from_hex(hex: &str) -> Self {
                Self(format!(concat!($prefix, "{}"), hex))
            }

            #[allow(dead_code, reason = "nothing is derived from a workstream's id")]
            pub fn hex(&self) -> &str {
                self.0.get($prefix.len()..).unwrap_or_default()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

id!(StreamId, "ws_");
id!(SessionId, "ses_");
id!(TurnId, "turn_");

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

/// The 32 digits of an id that stands for an agent's own.
pub fn hash(parts: &[&str]) -> String {
    sha256(&parts.join("\n"))[..32].to_owned()
}

pub fn draft(text: &str, max_bytes: usize) -> Draft {
    Draft { text: head(text, max_bytes + FILTER_MARGIN).into(), max_bytes: max_bytes as u32 }
}

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("records have only strings for keys")
}

/// A record and its texts. `Refusal::Invalid` if it is damaged.
pub fn get<T: DeserializeOwned>(key: &str) -> Result<Option<(T, Vec<Text>)>> {
    let Some(entry) = records::get(key)? else { return Ok(None) };
    let value = serde_json::from_str(&entry.data).map_err(|_| Refusal::Invalid("the record is damaged".into()))?;
    Ok(Some((value, entry.texts)))
}

/// As [`get`], for a record that can be done without if it is damaged.
pub fn get_intact<T: DeserializeOwned>(key: &str) -> Result<Option<(T, Vec<Text>)>> {
    match get(key) {
        Err(Error::Refused(Refusal::Invalid(_))) => Ok(None),
        other => other,
    }
}

pub struct Logged<T> {
    pub offset: u64,
    pub value: T,
    texts: Vec<Text>,
}

impl<T> Logged<T> {
    pub fn text(&self, index: usize) -> &Text {
        text_at(&self.texts, index)
    }
}

pub fn text_at(texts: &[Text], index: usize) -> &Text {
    static EMPTY: Text = Text { text: String::new(), size: 0, masked: false };
    texts.get(index).unwrap_or(&EMPTY)
}

/// Takes the entries out of a page, and counts those that do not parse as damaged.
pub fn parse<T: DeserializeOwned>(page: &mut Page) -> Vec<Logged<T>> {
    let count = page.entries.len();
    let read = |Entry { offset, data, texts }| Some(Logged { offset, value: serde_json::from_str(&data).ok()?, texts });
    let parsed: Vec<_> = page.entries.drain(..).filter_map(read).collect();
    page.damaged += (count - parsed.len()) as u32;
    parsed
}
