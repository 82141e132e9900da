//! Nudging an armed pane that has gone still.

use kibitz_sdk::*;

use crate::config::{self, BEAT, NUDGES, STILL_BEATS};
use crate::handoff::{self, Handoff, Opening};
use crate::lead::{self, Lead};
use crate::pane::{Pane, stashed, wake_after};
use crate::{arming, clear, meter};

pub const NUDGE: &str = "nudge";
const KEY: &str = "heartbeat";
/// In the session's stash: a handoff's hash, and how many nudges have been queued while it had that.
const TALLY: &str = "nudges";
const ROWS: u32 = 40;
/// In place of the screen's hash when the next look only notes it.
const UNSEEN: &str = "-";
/// Arming and nudging change the screen themselves, so it is noted again after this part of a beat.
const SETTLING: u64 = 10;

/// The pane's one chain of timers. A timer whose note is not this chain's next is left over, and ends there.
struct Beat {
    /// The session and the run of the agent, since a timer ends with the one and is called in the other.
    owner: String,
    /// When the screen is next compared.
    due: u64,
    screen: String,
    still: u64,
}

impl Beat {
    fn owner(pane: &Pane) -> String {
        format!("{}/{}", pane.session(), pane.facts.processes.first().map_or("", String::as_str))
    }

    fn load(pane: &Pane) -> Result<Option<Self>> {
        let parse = |[owner, due, screen, still]: [String; 4]| {
            Some(Self { owner, due: due.parse().ok()?, screen, still: still.parse().ok()? })
        };
        Ok(stashed(Scope::Pane, KEY)?.and_then(parse).filter(|beat| beat.owner == Self::owner(pane)))
    }

    fn afresh(pane: &Pane, now: u64) -> Self {
        Self { owner: Self::owner(pane), due: now + BEAT.millis(), screen: UNSEEN.into(), still: 0 }
    }

    fn schedule(&self, now: u64) -> Result<()> {
        let Self { owner, due, screen, still } = self;
        stash::put(Scope::Pane, KEY, &format!("{owner} {due} {screen} {still}"))?;
        wake_after(if screen == UNSEEN { BEAT.millis() / SETTLING } else { due.saturating_sub(now) }, &due.to_string())
    }
}

/// Starts the heartbeat of an armed pane, unless it has one that is on time.
pub fn ensure(pane: &Pane) -> Result<()> {
    if pane.context.session.is_none() || !arming::is_armed(pane)? || BEAT.get() == 0 {
        return Ok(());
    }
    let now = facts::now()?;
    let running = Beat::load(pane)?.is_some_and(|beat| now <= beat.due + BEAT.millis());
    if running { Ok(()) } else { Beat::afresh(pane, now).schedule(now) }
}

pub fn tick(pane: &Pane, note: &str) -> Result<()> {
    let Some(mut beat) = Beat::load(pane)?.filter(|beat| beat.due.to_string() == note) else { return Ok(()) };
    arming::publish(pane)?;
    if !arming::is_armed(pane)? || BEAT.get() == 0 {
        return Ok(stash::delete(Scope::Pane, KEY)?);
    }
    let now = facts::now()?;
    let Ok(glance) = facts::screen(ROWS) else { return Beat::afresh(pane, now).schedule(now) };
    if beat.screen != UNSEEN {
        beat.still = if beat.screen == glance.hash { beat.still + 1 } else { 0 };
        beat.due = now + BEAT.millis();
    }
    if beat.still < STILL_BEATS.get().max(1) {
        return Beat { screen: glance.hash, ..beat }.schedule(now);
    }
    let (hash, sent) = tally()?;
    match objection(pane, &glance)?.or((sent >= NUDGES.get()).then_some("no-progress")) {
        Some(reason) => pane.log(NUDGE, "SKIPPED", reason),
        None => {
            let wording = if lead::current()? == Lead::User { &config::NUDGE_REQUEST } else { &config::NUDGE };
            let (text, nonce) = (handoff::prompt(wording)?, nonce()?);
            let deaf = if meter::inbox_is_deaf()? { " News is waiting unheard: restart `kibitz watch`." } else { "" };
            pane.queue(format!("{text}{deaf} (nudge {nonce})"), &format!("{NUDGE} {}", glance.hash))?;
            stash::put(Scope::Session, TALLY, &format!("{hash} {}", sent + 1))?;
            pane.log(NUDGE, "QUEUED", &format!("still nonce={nonce}"));
        }
    }
    Beat::afresh(pane, now).schedule(now)
}

fn tally() -> Result<(String, u64)> {
    let hash = handoff::hash();
    let sent = stashed(Scope::Session, TALLY)?.filter(|[counted, _]| *counted == hash);
    Ok((hash, sent.and_then(|[_, sent]| sent.parse().ok()).unwrap_or(0)))
}

pub fn user_prompted() -> Result<()> {
    if stash::get(Scope::Session, TALLY)?.is_some() {
        stash::delete(Scope::Session, TALLY)?;
    }
    Ok(())
}

fn objection(pane: &Pane, glance: &Glance) -> Result<Option<&'static str>> {
    let complete = || Handoff::readable().is_some_and(|handoff| handoff.opening() == Some(Opening::Complete));
    Ok(pane.objection()?.or(match glance.composer {
        Composer::Idle if complete() => Some("handoff-complete"),
        Composer::Idle if clear::is_pending(pane)? => Some("clear-pending"),
        Composer::Idle => match (lead::current()?, transcript::current()) {
            (Lead::Stray, _) => Some("handoff-changed"),
            (Lead::Muted, _) | (_, Err(Refusal::Muted)) => Some("turn-muted"),
            (_, Ok(turn)) if turn.state == State::Interrupted => Some("turn-interrupted"),
            _ => None,
        },
        Composer::Busy => Some("busy"),
        Composer::Draft => Some("draft"),
        Composer::Dialog => Some("dialog"),
        Composer::Unusable => Some("other-screen"),
    }))
}

/// A nudge is for the screen that was still, and no other.
pub fn confirm(pane: &Pane, screen: &str) -> Result<()> {
    let glance = facts::screen(ROWS).ok().filter(|glance| glance.hash == screen);
    pane.confirm(NUDGE, glance.map_or(Ok(Some("screen-changed")), |glance| objection(pane, &glance))?)
}

fn nonce() -> Result<String> {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    Ok(facts::random(11)?.into_iter().map(|byte| char::from(DIGITS[usize::from(byte) % DIGITS.len()])).collect())
}
