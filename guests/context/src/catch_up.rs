//! What a session is told when it starts, and the prompt that sets an armed one going.

use kibitz_sdk::*;

use crate::config::{CATCH_UP, CATCH_UP_DELAY};
use crate::handoff::{self, Handoff, Opening};
use crate::pane::{Pane, log_decision, wake_after};
use crate::{arming, clear, heartbeat};

pub const NOTE: &str = "catch-up";
pub const ACTION: &str = "autosend";

pub fn session_started(context: &Context, source: &str) -> Result<Outcome> {
    let happened = match source {
        "startup" => Some("This is a new session (startup)."),
        "clear" => Some("The conversation was just cleared (clear)."),
        "compact" => Some("The conversation was just compacted (compact)."),
        _ => None,
    };
    match facts::pane()? {
        Standing::Owner(facts) => {
            let pane = Pane { context, facts };
            clear::session_started(&pane, source)?;
            arming::publish(&pane)?;
            heartbeat::ensure(&pane)?;
            match (happened, pane.objection()?) {
                (None, _) => {}
                (_, Some(reason)) => pane.log(ACTION, "SKIPPED", reason),
                _ if CATCH_UP.get().trim().is_empty() => pane.log(ACTION, "SKIPPED", "no-text"),
                _ => wake_after(CATCH_UP_DELAY.millis(), NOTE)?,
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
    let state = match Handoff::read().map(|handoff| handoff.map(|handoff| handoff.opening())) {
        Ok(Some(Some(Opening::Resume))) => "it describes unfinished work",
        Ok(Some(Some(Opening::Complete))) => "it is marked COMPLETE",
        Ok(Some(None)) => "it opens with neither RESUME NOW nor COMPLETE",
        Ok(None) => "there is none yet",
        Err(_) => "kibitz cannot read it, and `kibitz pass` says why",
    };
    let path = handoff::path()?;
    Ok(Outcome::Context(format!(
        "[kibitz] {happened} This project's handoff is kept in {path}; {state}. `kibitz context` measures your context window."
    )))
}

pub fn due(pane: &Pane) -> Result<()> {
    match pane.objection()? {
        Some(reason) => pane.log(ACTION, "ABORTED", reason),
        None => {
            pane.queue(handoff::prompt(&CATCH_UP)?, NOTE)?;
            pane.log(ACTION, "QUEUED", "armed");
        }
    }
    Ok(())
}
