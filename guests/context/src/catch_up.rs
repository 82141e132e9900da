//! What a session is told when it starts, and the prompt that sets an armed one going.

use kibitz_sdk::*;

use crate::config::{CATCH_UP, CATCH_UP_DELAY};
use crate::handoff::{self, Handoff, Opening};
use crate::lead::{self, Lead};
use crate::pane::{Pane, log_decision, wake_after};
use crate::{arming, clear, heartbeat};

pub const NOTE: &str = "catch-up";
const ACTION: &str = "autosend";
/// In the session's stash while a catch-up is on its way: the hash that the handoff must have, or nothing for any.
const PENDING: &str = "catch-up";

pub fn session_started(context: &Context, source: &str) -> Result<Outcome> {
    let happened = match source {
        "startup" => Some("This is a new session (startup)."),
        "clear" => Some("The conversation was just cleared (clear)."),
        "compact" => Some("The conversation was just compacted (compact)."),
        _ => None,
    };
    if source != "compact" {
        lead::session_started()?;
    }
    match facts::pane()? {
        Standing::Owner(facts) => {
            let pane = Pane { context, facts };
            let passed = clear::session_started(&pane, source)?.unwrap_or_default();
            arming::publish(&pane)?;
            heartbeat::ensure(&pane)?;
            if happened.is_some() {
                schedule(&pane, &passed)?;
            }
        }
        // The handoff is the outer agent's, and a nested one must not take its work up.
        Standing::NotOwner => {
            log_decision(context, None, &format!("{ACTION}=SKIPPED"), "not-pane-owner");
            return Ok(Outcome::Nothing);
        }
        Standing::Outside => {}
    }
    let Some(happened) = happened else { return Ok(Outcome::Nothing) };
    let state = match (Handoff::read().map(|handoff| handoff.map(|handoff| handoff.opening())), lead::current()?) {
        (_, Lead::Stray) => "it has changed since this pane's work was handed off, so ask the user before following it",
        (Ok(Some(_)), Lead::Muted) => "it may hold a muted turn's work, so nothing resumes from it unasked",
        (Ok(Some(_)), Lead::User) => "it is older than the user's latest request, which comes first",
        (Ok(Some(Some(Opening::Resume))), _) => "it describes unfinished work",
        (Ok(Some(Some(Opening::Complete))), _) => "it is marked COMPLETE",
        (Ok(Some(None)), _) => "it opens with neither RESUME NOW nor COMPLETE",
        (Ok(None), _) => "there is none yet",
        (Err(_), _) => "kibitz cannot read it, and `kibitz pass` says why",
    };
    let path = handoff::path()?;
    Ok(Outcome::Context(format!(
        "[kibitz] {happened} This project's handoff is kept in {path}; {state}. `kibitz context` measures your context window."
    )))
}

fn schedule(pane: &Pane, passed: &str) -> Result<()> {
    match objection(pane, passed)?.or(CATCH_UP.get().trim().is_empty().then_some("no-text")) {
        Some(reason) => pane.log(ACTION, "SKIPPED", reason),
        None => {
            stash::put(Scope::Session, PENDING, passed)?;
            wake_after(CATCH_UP_DELAY.millis(), NOTE)?;
        }
    }
    Ok(())
}

fn objection(pane: &Pane, passed: &str) -> Result<Option<&'static str>> {
    if !passed.is_empty() && passed != handoff::hash() {
        lead::strayed()?;
    }
    Ok(pane.objection()?.or(match lead::current()? {
        Lead::Handoff => None,
        Lead::User => Some("user-prompt"),
        Lead::Muted => Some("turn-muted"),
        Lead::Stray => Some("handoff-changed"),
    }))
}

/// Whether a catch-up is on its way, and may go on.
fn is_wanted(pane: &Pane) -> Result<bool> {
    let Some(passed) = stash::get(Scope::Session, PENDING)? else { return Ok(false) };
    objection(pane, &passed)?.map_or(Ok(true), |reason| call_off(pane, reason).map(|()| false))
}

fn call_off(pane: &Pane, reason: &str) -> Result<()> {
    pane.log(ACTION, "ABORTED", reason);
    Ok(stash::delete(Scope::Session, PENDING)?)
}

pub fn due(pane: &Pane) -> Result<()> {
    if !is_wanted(pane)? {
        return Ok(());
    }
    // A task from before a clear, such as the watcher, begins a turn that cannot be traced. Work that joined that
    // turn would not be reviewed, and could not clear again.
    if transcript::current().is_err() && facts::screen(1).is_ok_and(|glance| glance.composer == Composer::Busy) {
        return wake_after(CATCH_UP_DELAY.millis().max(1000), NOTE);
    }
    pane.queue(handoff::prompt(&CATCH_UP)?, NOTE)?;
    pane.log(ACTION, "QUEUED", "armed");
    Ok(())
}

pub fn confirm(pane: &Pane) -> Result<()> {
    if is_wanted(pane)? { pane.confirm(ACTION, None) } else { Ok(()) }
}

/// At a prompt of kibitz's own, after which no catch-up is awaited.
pub fn arrived() -> Result<()> {
    Ok(stash::delete(Scope::Session, PENDING)?)
}

/// What the user has asked for comes before the handoff.
pub fn user_prompted(pane: &Pane) -> Result<()> {
    if stash::get(Scope::Session, PENDING)?.is_some() { call_off(pane, "user-prompt") } else { Ok(()) }
}
