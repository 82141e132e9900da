//! A pair, its queue, and what became of its last turns.

use anyhow::Result;
use serde::Serialize;

use super::messages;
use crate::agents::screen::{Composer, Hold};
use crate::agents::{Agent, turn};
use crate::clock::Time;
use crate::config::Config;
use crate::delivery::outbox::{Receipt, finished};
use crate::delivery::state::State;
use crate::delivery::{keyboard, survey};
use crate::ids::{Label, MessageId, PaneId, TurnId};
use crate::pair::Seat;
use crate::paths::Paths;
use crate::process;
use crate::session::{self, Fate, Session, SessionFile};
use crate::text::one_line;
use crate::tmux::Pane;

/// How many of the reviewer's turns are searched for the one that a message began.
const REVIEWS: usize = 20;
const PROBLEMS: usize = 5;

#[derive(Default, Serialize)]
pub struct Status {
    pub host: Option<Side>,
    pub reviewer: Option<Side>,
    pub queue: Vec<messages::Row>,
    /// Oldest first.
    pub turns: Vec<TurnStatus>,
    pub problems: Vec<Trouble>,
}

#[derive(Serialize)]
pub struct Side {
    pub pane: PaneId,
    pub label: Option<Label>,
    pub agent: Option<Agent>,
    /// `session:window.pane` and the size.
    pub place: String,
    /// `idle`, `busy`, `gone`, `unknown`, or what would hold a message.
    pub state: &'static str,
}

#[derive(Serialize)]
pub struct TurnStatus {
    pub time: Time,
    pub turn: Option<TurnId>,
    pub outcome: &'static str,
    pub reason: Option<String>,
    pub message: Option<MessageId>,
}

#[derive(Serialize)]
pub struct Trouble {
    pub time: Time,
    pub text: String,
}

fn side(paths: &Paths, seat: &Seat, pane: &Pane) -> Side {
    let agent = process::foreground_agent(pane.pid).filter(|_| !pane.dead);
    let (place, look) = std::thread::scope(|scope| {
        let place = scope.spawn(|| {
            seat.tmux.expand(&pane.id, "#{session_name}:#{window_index}.#{pane_index} #{pane_width}x#{pane_height}")
        });
        let look = keyboard::look(&seat.tmux, &pane.id);
        (place.join().ok().and_then(Result::ok).unwrap_or_default(), look)
    });
    let state = match (look, agent) {
        (Err(_), _) => "unknown",
        (_, None) => "gone",
        (Ok(look), Some(agent)) => match survey::composer(paths, agent, &look) {
            Composer::Empty { busy: true } => "busy",
            composer => composer.hold().map_or("idle", Hold::word),
        },
    };
    Side {
        pane: pane.id.clone(),
        label: pane.label.clone(),
        agent: agent.map(|process| process.agent),
        place: one_line(&place, 100),
        state,
    }
}

/// How the turn that a received message began has gone, if not simply well. Codex has no hook for a failed turn.
fn review(receipt: &Receipt) -> Option<String> {
    let (turns, id) = (receipt.agent.read_transcript(receipt.transcript.as_ref()?).ok()?, receipt.turn.as_ref()?);
    match turns.take(REVIEWS).map_while(Result::ok).find(|turn| turn.ids.contains(id))?.state {
        turn::State::Failed => Some("the reviewer's turn failed".into()),
        turn::State::Interrupted => Some("the reviewer's turn was interrupted".into()),
        _ => None,
    }
}

fn turns(paths: &Paths, session: &Session, queue: &[messages::Row]) -> Vec<TurnStatus> {
    let statuses = session.recent.iter().map(|record| {
        let (outcome, reason, message) = match &record.fate {
            Fate::Kept(reason) => ("not sent", Some(reason.clone()), None),
            Fate::Sent(ids) => match queue.iter().find(|row| ids.contains(&row.id)) {
                Some(row) => (row.state, row.reason.clone(), Some(row.id.clone())),
                None => {
                    let (state, receipt) =
                        ids.first().and_then(|id| finished(paths, id)).unwrap_or((State::Dropped, None));
                    (state.word(), receipt.as_ref().and_then(review), ids.first().cloned())
                }
            },
        };
        TurnStatus { time: record.time, turn: record.turn.clone(), outcome, reason, message }
    });
    statuses.collect()
}

pub fn gather(paths: &Paths, seat: &Seat) -> Result<Status> {
    let host = seat.pair().map(|pair| pair.host);
    let session_in = |pane: Option<&Pane>| {
        let stored = pane
            .and_then(|pane| session::of_pane(paths, pane))
            .map(|(agent, session)| SessionFile::peek(paths, agent, &session));
        stored.transpose().map(Option::unwrap_or_default)
    };
    let (host_side, reviewer) = std::thread::scope(|scope| {
        let host = scope.spawn(|| host.map(|pane| side(paths, seat, pane)));
        let reviewer = seat.reviewer().map(|pane| side(paths, seat, pane));
        (host.join().ok().flatten(), reviewer)
    });
    let queue = messages::rows(paths, Some(seat));
    let own = session_in(host.or(Some(seat.own())))?;
    let mut problems = [own.problems.clone(), session_in(seat.reviewer())?.problems].concat();
    // What concerns a message is shown with it, for as long as it holds.
    problems.retain(|problem| !problem.text.starts_with("message "));
    problems.sort_by_key(|problem| problem.time);
    let mut problems: Vec<_> = problems
        .drain(problems.len().saturating_sub(PROBLEMS)..)
        .map(|problem| Trouble { time: problem.time, text: problem.text })
        .collect();
    if let Some(error) = Config::load(paths).err().map(|error| format!("{error:#}")) {
        problems.retain(|problem| !problem.text.starts_with(&error));
        problems.push(Trouble { time: Time::now(), text: format!("{error}; nothing is sent until that is fixed") });
    }
    Ok(Status { host: host_side, reviewer, turns: turns(paths, &own, &queue), queue, problems })
}

impl Status {
    pub fn counts(&self) -> Vec<String> {
        let count = |state| {
            Some((self.queue.iter().filter(|row| row.state == state).count(), state)).filter(|(count, _)| *count > 0)
        };
        ["queued", "held", "typed", "unconfirmed", "failed"]
            .into_iter()
            .filter_map(count)
            .map(|(count, state)| format!("{count} {state}"))
            .collect()
    }
}
