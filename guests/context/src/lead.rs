//! Whether a session is still led by the handoff, and so may be sent back to it.

use kibitz_sdk::*;

use crate::handoff::{self, Handoff};
use crate::pane::stashed;

/// In the session's stash: one of the five words below, and the handoff's hash at the time.
const KEY: &str = "lead";
const STARTED: &str = "started";
const USER: &str = "user";
const MUTED: &str = "muted";
/// Muted, and since stopped by an agent that says what it left running.
const MUTED_STOPPED: &str = "muted-stopped";
const STRAY: &str = "stray";
/// In the project's stash, as a handoff outlives its session: the hash of the last one that a muted turn may have
/// written, and the hash that the handoff had at the prompt of a muted turn which has not been seen to end.
const WRITTEN: &str = "muted-handoff";
const UNDER_WAY: &str = "muted-turn";

#[derive(PartialEq)]
pub enum Lead {
    Handoff,
    /// The user has asked for something since the handoff was last written.
    User,
    /// The user's latest request is muted, or the handoff may hold a muted turn's work. A turn that kibitz began
    /// from either would be forwarded.
    Muted,
    /// The session was cleared for one handoff, and found another. Only the user can say what its work is.
    Stray,
}

pub fn current() -> Result<Lead> {
    Ok(match stashed(Scope::Session, KEY)? {
        Some([kind, _]) if kind == STRAY => Lead::Stray,
        Some([kind, _]) if kind == MUTED || kind == MUTED_STOPPED => Lead::Muted,
        _ if handoff_is_muted()? => Lead::Muted,
        Some([kind, hash]) if kind == USER && hash == handoff::hash() => Lead::User,
        _ => Lead::Handoff,
    })
}

fn handoff_is_muted() -> Result<bool> {
    let Some(hash) = Handoff::readable().map(|handoff| handoff.hash()) else { return Ok(false) };
    Ok(stash::get(Scope::Project, WRITTEN)?.is_some_and(|written| written == hash)
        || stash::get(Scope::Project, UNDER_WAY)?.is_some_and(|before| before != hash))
}

/// Puts down to a muted turn any change to the handoff since it had the hash `before`, or since that turn's prompt.
fn settle(before: Option<&str>, hash: &str) -> Result<()> {
    let at_prompt = stash::get(Scope::Project, UNDER_WAY)?;
    if before.into_iter().chain(at_prompt.as_deref()).any(|before| before != hash) {
        stash::put(Scope::Project, WRITTEN, hash)?;
    }
    Ok(at_prompt.map_or(Ok(()), |_| stash::delete(Scope::Project, UNDER_WAY))?)
}

fn note(kind: &str, hash: &str) -> Result<()> {
    Ok(stash::put(Scope::Session, KEY, &format!("{kind} {hash}"))?)
}

pub fn session_started() -> Result<()> {
    let hash = handoff::hash();
    // The agent of a muted turn may have been killed.
    settle(None, &hash)?;
    stash::get(Scope::Session, KEY)?.map_or_else(|| note(STARTED, &hash), |_| Ok(()))
}

/// At the prompt and the stop of a muted turn. A mute can come in the middle of its turn, so every change since the
/// user's previous prompt counts.
pub fn muted(context: &Context, under_way: bool) -> Result<()> {
    let hash = handoff::hash();
    settle(stashed(Scope::Session, KEY)?.map(|[_, before]| before).as_deref(), &hash)?;
    if under_way {
        stash::put(Scope::Project, UNDER_WAY, &hash)?;
    }
    note(if under_way || context.agent != Some(Agent::Claude) { MUTED } else { MUTED_STOPPED }, &hash)
}

/// Whether the session's last muted turn may have gone on writing: it had no stop, or left a subagent at work.
fn lingered(kind: &str) -> Result<bool> {
    Ok(kind == MUTED || kind == MUTED_STOPPED && transcript::background_tasks()? > 0)
}

pub fn session_ended(context: &Context) -> Result<()> {
    match stashed(Scope::Session, KEY)? {
        Some([kind, _]) if lingered(&kind)? => muted(context, false),
        _ => Ok(()),
    }
}

/// At a prompt that is not muted.
pub fn user_prompted() -> Result<()> {
    let hash = handoff::hash();
    match stashed(Scope::Session, KEY)? {
        Some([kind, before]) if kind == USER && before == hash => return Ok(()),
        Some([kind, before]) if lingered(&kind)? => settle(Some(&before), &hash)?,
        _ => {}
    }
    note(USER, &hash)
}

pub fn strayed() -> Result<()> {
    log::warn(&format!(
        "this pane was cleared, but {} is no longer the handoff that it passed, so nothing resumes until you send a \
         prompt. If another armed pane wrote it, give each its own worktree",
        handoff::path()?
    ));
    note(STRAY, &handoff::hash())
}
