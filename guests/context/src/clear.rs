//! `kibitz pass` and `kibitz clear`. A clear cannot be undone, so every doubt calls it off.

use kibitz_sdk::*;

use crate::config::{CLEAR_DELAY, PASS_LIFE};
use crate::handoff::{self, Handoff};
use crate::lead::{self, Lead};
use crate::pane::{Pane, log_decision, stashed, wake_after};
use crate::{arming, meter, refuse, subagent};

pub const NOTE: &str = "clear";
/// In the session's stash: when the handoff passed, and its hash.
const TOKEN: &str = "token";
const REQUEST: &str = "clear";
const CYCLES: &str = "cycles";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    /// Its timer is running.
    Delayed,
    Queued,
    /// It has been let go, and only a new session shows that it worked.
    Confirmed,
    /// A background task was running when its time came, so it waits for the next stop.
    Parked,
}

impl Stage {
    fn named(name: &str) -> Option<Self> {
        let all = [Self::Delayed, Self::Queued, Self::Confirmed, Self::Parked];
        all.into_iter().find(|stage| format!("{stage:?}") == name)
    }
}

/// The one clear that a pane may have under way.
struct Request {
    session: String,
    time: u64,
    handoff: String,
    stage: Stage,
    /// Whether a turn has yet to reach its end. One that the user cuts short never does.
    mid_turn: bool,
    /// How many of the user's prompts the turn had taken in. One more may have been waiting, unseen by the model.
    heard: usize,
}

impl Request {
    fn load() -> Result<Option<Self>> {
        let parse = |[session, time, handoff, stage, mid_turn, heard]: [String; 6]| {
            Some(Self {
                session,
                time: time.parse().ok()?,
                handoff,
                stage: Stage::named(&stage)?,
                mid_turn: mid_turn.parse().ok()?,
                heard: heard.parse().ok()?,
            })
        };
        Ok(stashed(Scope::Pane, REQUEST)?.and_then(parse))
    }

    fn of_session(pane: &Pane) -> Result<Option<Self>> {
        Ok(Self::load()?.filter(|request| request.session == pane.session()))
    }

    fn save(&self) -> Result<()> {
        let Self { session, time, handoff, stage, mid_turn, heard } = self;
        Ok(stash::put(Scope::Pane, REQUEST, &format!("{session} {time} {handoff} {stage:?} {mid_turn} {heard}"))?)
    }

    fn due(&self) -> u64 {
        self.time + CLEAR_DELAY.millis()
    }

    fn objection(&self, pane: &Pane) -> Result<Option<&'static str>> {
        Ok(pane.objection()?.or(staleness(self.time, &self.handoff)?))
    }
}

fn end(pane: &Pane, result: &str, reason: &str) -> Result<()> {
    pane.log("clear", result, reason);
    Ok(stash::delete(Scope::Pane, REQUEST)?)
}

/// Whether a clear has been accepted, and has yet to be typed.
pub fn is_pending(pane: &Pane) -> Result<bool> {
    Ok(Request::of_session(pane)?.is_some_and(|request| request.stage != Stage::Confirmed))
}

/// The background tasks of the last stop, in words, if there are any. The session's watcher ends with it.
fn awaited_tasks() -> Result<Option<String>> {
    Ok(match transcript::background_tasks()?.saturating_sub(facts::watched()?.into()) {
        0 => None,
        1 => Some("1 background task".into()),
        count => Some(format!("{count} background tasks")),
    })
}

fn cycles() -> Result<u64> {
    Ok(stash::get(Scope::Pane, CYCLES)?.and_then(|count| count.parse().ok()).unwrap_or(0))
}

/// The model was told that the clear would come, so someone has to hear that it will not.
fn call_off(pane: &Pane, reason: &str) -> Result<()> {
    log::warn(&format!("the /clear of cycle {} was called off ({reason}), so the conversation stays", cycles()?));
    end(pane, "ABORTED", reason)
}

/// Why a handoff that had `hash` at `time` can no longer be relied on.
fn staleness(time: u64, hash: &str) -> Result<Option<&'static str>> {
    Ok(if facts::now()?.checked_sub(time).is_none_or(|age| age > PASS_LIFE.millis()) {
        Some("expired")
    } else {
        (handoff::hash() != hash).then_some("handoff-changed")
    })
}

pub fn pass(context: &Context) -> Result<Outcome> {
    if context.session.is_none() {
        return Ok(refuse(1, "a pass is for one agent's session, and this is not one; have the agent run it"));
    }
    let (pane, path) = (Pane::own(context)?, handoff::path()?);
    let log = |decision, reason| log_decision(context, pane.as_ref().map(|pane| &*pane.facts.id), decision, reason);
    let (reason, advice) = match Handoff::read()? {
        Some(handoff) if handoff.opening().is_some() => {
            stash::put(Scope::Session, TOKEN, &format!("{} {}", facts::now()?, handoff.hash()))?;
            log("pass=RECORDED", "handoff-checked");
            let life = PASS_LIFE.get();
            return Ok(Outcome::print(&format!(
                "[kibitz] passed: one `kibitz clear` within {life} s, if {path} stays as it is"
            )));
        }
        Some(_) => ("no-opening", "must open with `RESUME NOW:` and the next action, or with `COMPLETE`"),
        None => ("no-handoff", "does not exist; write the handoff first"),
    };
    stash::delete(Scope::Session, TOKEN)?;
    log("pass=REFUSED", reason);
    Ok(refuse(1, &format!("not passed: {path} {advice}")))
}

pub fn request(context: &Context, by_model: bool) -> Result<Outcome> {
    let pane = Pane::own(context)?;
    let refused = |code, reason: &str, advice: &str| {
        log_decision(context, pane.as_ref().map(|pane| &*pane.facts.id), "clear=REFUSED", reason);
        Ok(refuse(code, &format!("no clear ({reason}): {advice}")))
    };
    if send::halted()? {
        return refused(9, "halted", "the user has stopped all clears with `kibitz halt`");
    }
    if subagent::may_be_caller(context)? {
        return refused(6, "subagent", "only the main agent may clear its conversation");
    }
    let Some(pane) = &pane else {
        return refused(4, "no-pane", "this is not in tmux, or its pane is gone or is another agent's");
    };
    if !arming::is_armed(pane)? {
        return refused(3, "unarmed", "the user has not armed this pane; see `kibitz arm status`");
    }
    let token = if context.session.is_some() { stashed(Scope::Session, TOKEN)? } else { None };
    let again = "check the handoff, then run `kibitz pass`";
    let Some([passed, handoff]) = token else { return refused(5, "no-pass", again) };
    if let Some(reason) = staleness(passed.parse().unwrap_or(u64::MAX), &handoff)? {
        return refused(5, reason, again);
    }
    if context.agent != Some(Agent::Claude) {
        return refused(1, "not-claude", "only Claude Code can be cleared; ask the user to type /clear");
    }
    if by_model && lead::current()? == Lead::Muted {
        let advice = "the handoff or the latest request may be a muted turn's, so nothing would resume. Tell the user: \
                      an unmuted prompt, in the session of this project that was muted, and a new handoff end that";
        return refused(1, "turn-muted", advice);
    }

    let now = facts::now()?;
    let has_timer = Request::of_session(pane)?.is_some_and(|old| old.stage == Stage::Delayed && old.due() > now);
    if !has_timer {
        wake_after(CLEAR_DELAY.millis(), NOTE)?;
    }
    let heard = if by_model { prompts_heard().unwrap_or(1) } else { usize::MAX };
    Request { session: pane.session().into(), time: now, handoff, stage: Stage::Delayed, mid_turn: by_model, heard }
        .save()?;
    stash::delete(Scope::Session, TOKEN)?;
    let cycle = 1 + cycles()?;
    stash::put(Scope::Pane, CYCLES, &cycle.to_string())?;
    pane.log("clear", "ACCEPTED", &format!("gates-passed cycle={cycle} context={}", meter::brief()));
    let advice = awaited_tasks()?.map_or("End the turn now.".into(), |tasks| {
        format!("It will wait for {tasks}, going by the last turn's end. Stop any that would never finish, then end the turn.")
    });
    Ok(Outcome::print(&format!(
        "[kibitz] cycle {cycle}: /clear will be typed once this turn is over and no background task but `kibitz watch` \
         is running. {advice}"
    )))
}

pub fn due(pane: &Pane) -> Result<()> {
    let Some(request) =
        Request::of_session(pane)?.filter(|request| matches!(request.stage, Stage::Delayed | Stage::Parked))
    else {
        return Ok(());
    };
    if let Some(reason) = request.objection(pane)? {
        return call_off(pane, reason);
    }
    match request.due().saturating_sub(facts::now()?) {
        _ if request.stage == Stage::Parked => Ok(()),
        0 => {
            send::clear(&format!("{NOTE} {}", request.time))?;
            Request { stage: Stage::Queued, ..request }.save()
        }
        left => wake_after(left, NOTE),
    }
}

/// Goes through the gates again, with the keys about to be typed.
pub fn confirm(pane: &Pane, time: &str) -> Result<()> {
    let current = |request: &Request| {
        matches!(request.stage, Stage::Queued | Stage::Confirmed) && request.time.to_string() == time
    };
    let Some(request) = Request::of_session(pane)?.filter(current) else { return Ok(()) };
    // A stop that another policy blocked was no end, and the user may have cut short what followed.
    let unfinished = request.mid_turn || transcript::current().is_ok_and(|turn| turn.state == State::Interrupted);
    match (request.objection(pane)?.or(unfinished.then_some("turn-interrupted")), awaited_tasks()?) {
        (Some(reason), _) => call_off(pane, reason),
        // Its report would wake a session that knows nothing of it.
        (None, Some(tasks)) => {
            pane.log("clear", "WAITING", "background-task");
            log::warn(&format!("the /clear of cycle {} is waiting for {tasks} to end", cycles()?));
            wake_after((request.time + PASS_LIFE.millis() + 1).saturating_sub(facts::now()?), NOTE)?;
            Request { stage: Stage::Parked, ..request }.save()
        }
        (None, None) => Request { stage: Stage::Confirmed, ..request }.save().and_then(|()| Ok(send::confirm()?)),
    }
}

/// What the user says after the handoff was written is in no handoff.
pub fn user_prompted(pane: &Pane) -> Result<()> {
    let Some(request) = Request::of_session(pane)? else { return Ok(()) };
    call_off(pane, request.objection(pane)?.unwrap_or("user-prompt"))
}

/// At any other prompt: the clear waits for that turn to end.
pub fn delay(pane: &Pane) -> Result<()> {
    Request::of_session(pane)?.map_or(Ok(()), |request| Request { mid_turn: true, ..request }.save())
}

fn prompts_heard() -> Option<usize> {
    Some(transcript::current().ok()?.prompts.iter().filter(|prompt| prompt.origin == Origin::User).count())
}

pub fn stopped(pane: &Pane) -> Result<()> {
    let Some(mut request) = Request::of_session(pane)? else { return Ok(()) };
    if request.mid_turn && prompts_heard().is_none_or(|heard| heard > request.heard) {
        return call_off(pane, "user-prompt");
    }
    if request.stage == Stage::Parked {
        request.stage = Stage::Delayed;
        wake_after(0, NOTE)?;
    }
    Request { mid_turn: false, ..request }.save()
}

/// If this session is the outcome of a clear, gives the hash of the handoff that passed.
pub fn session_started(pane: &Pane, source: &str) -> Result<Option<String>> {
    match Request::load()? {
        Some(request) if request.stage == Stage::Confirmed && source == "clear" => {
            end(pane, "DONE", "new-session").map(|()| Some(request.handoff))
        }
        Some(_) => call_off(pane, "session-restarted").map(|()| None),
        None => Ok(None),
    }
}
