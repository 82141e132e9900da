//! The notes file that one session leaves for the next.

use kibitz_sdk::*;
use sha2::{Digest, Sha256};

use crate::config::{HANDOFF, Key};

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Resume,
    Complete,
}

pub struct Handoff(String);

impl Handoff {
    pub fn read() -> Result<Option<Self>> {
        match files::read(&HANDOFF.get()) {
            Err(Refusal::NotGranted(_)) => {
                Err("it may not read the handoff, which must be a .md file in the project's .kibitz/".into())
            }
            text => Ok(text?.map(Self)),
        }
    }

    /// For a decision in which a file that cannot be read counts as none.
    pub fn readable() -> Option<Self> {
        Self::read().ok().flatten()
    }

    pub fn opening(&self) -> Option<Opening> {
        let text = self.0.trim_start().replace('\u{a0}', " ");
        let action = text.strip_prefix("RESUME NOW:").filter(|action| !action.trim().is_empty());
        // "COMPLETE the migration" is an order.
        let alone = |rest: &&str| !rest.trim_start_matches([' ', '\t']).starts_with(char::is_alphanumeric);
        action.map(|_| Opening::Resume).or(text.strip_prefix("COMPLETE").filter(alone).map(|_| Opening::Complete))
    }

    pub fn hash(&self) -> String {
        Sha256::digest(&self.0).iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// The hash of the handoff as it is now, or a word that is no hash if there is none.
pub fn hash() -> String {
    Handoff::readable().map_or("none".into(), |handoff| handoff.hash())
}

/// Absolute, since the agent may be working in a subfolder.
pub fn path() -> Result<String> {
    Ok(format!("{}/{}", facts::paths()?.project, HANDOFF.get()))
}

/// The text of a setting, with the handoff's path filled in.
pub fn prompt(text: &Key<&str>) -> Result<String> {
    Ok(text.get().replace("{handoff}", &path()?))
}
