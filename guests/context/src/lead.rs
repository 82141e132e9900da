//! Whether a session is still led by the handoff, and so may be sent back to it.

use kibitz_sdk::*;

use crate::handoff;
use crate::pane::stashed;

/// In the session's stash: [`USER`] or [`STRAY`], and the handoff's hash at the time.
const KEY: &str = "lead";
const USER: &str = "user";
const STRAY: &str = "stray";

#[derive(PartialEq)]
pub enum Lead {
    Handoff,
    /// The user has asked for something since the handoff was last written.
    User,
    /// The session was cleared for one handoff, and found another. Only the user can say what its work is.
    Stray,
}

pub fn current() -> Result<Lead> {
    Ok(match stashed(Scope::Session, KEY)? {
        Some([kind, _]) if kind == STRAY => Lead::Stray,
        Some([_, hash]) if hash == handoff::hash() => Lead::User,
        _ => Lead::Handoff,
    })
}

pub fn user_prompted() -> Result<()> {
    let value = format!("{USER} {}", handoff::hash());
    if stash::get(Scope::Session, KEY)?.as_ref() != Some(&value) {
        stash::put(Scope::Session, KEY, &value)?;
    }
    Ok(())
}

pub fn strayed() -> Result<()> {
    log::warn(&format!(
        "this pane was cleared, but {} is no longer the handoff that it passed, so nothing resumes until you send a \
         prompt. If another armed pane wrote it, give each its own worktree",
        handoff::path()?
    ));
    Ok(stash::put(Scope::Session, KEY, &format!("{STRAY} {}", handoff::hash()))?)
}
