//! `kibitz status`.

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::{outbox, ui};
use crate::agents::screen::{Composer, Hold};
use crate::agents::{Agent, turn};
use crate::config::Config;
use crate::delivery::outbox::{Receipt, finished};
use crate::delivery::state::State;
use crate::delivery::{courier, keyboard};
use crate::ids::{Label, MessageId, PaneId, TurnId};
use crate::log::Time;
use crate::pair::Seat;
use crate::paths::Paths;
use crate::process;
use crate::session::{self, Fate, Session, SessionFile};
use crate::text::one_line;
use crate::tmux::Pane;

/// How many of the reviewer's turns are searched for the one that a message began.
const REVIEWS: usize = 20;
const PROBLEMS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long, conflicts_with = "line")]
    json: bool,
    /// Print one line, for a tmux status bar: #(kibitz status --line --pane #{pane_id})
    #[arg(long)]
    line: bool,
    /// A pane of the window to show [default: this one]
    #[arg(long, value_name = "ID")]
    pane: Option<PaneId>,
}

#[derive(Default, Serialize)]
struct Status {
    host: Option<Side>,
    reviewer: Option<Side>,
    queue: Vec<outbox::Row>,
    /// Oldest first.
    turns: Vec<TurnStatus>,
    problems: Vec<Trouble>,
}

#[derive(Serialize)]
struct Side {
    pane: PaneId,
    label: Option<Label>,
    agent: Option<Agent>,
    /// `session:window.pane` and the size.
    place: String,
    /// `idle`, `busy`, `gone`, `unknown`, or what would hold a message.
    state: &'static str,
}

#[derive(Serialize)]
struct TurnStatus {
    time: Time,
    turn: Option<TurnId>,
    outcome: &'static str,
    reason: Option<String>,
    message: Option<MessageId>,
}

#[derive(Serialize)]
struct Trouble {
    time: Time,
    text: String,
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
        (Ok(look), Some(agent)) => match courier::composer(paths, agent, &look) {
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

fn turns(paths: &Paths, session: &Session, queue: &[outbox::Row]) -> Vec<TurnStatus> {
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

fn gather(paths: &Paths, seat: &Seat) -> Result<Status> {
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
    let queue = outbox::rows(paths, Some(seat));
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

pub fn cmd_status(paths: &Paths, args: &Args) -> Result<ExitCode> {
    let seat = ui::here(paths, args.pane.as_ref())?;
    let status = seat.map(|seat| gather(paths, &seat)).transpose()?.unwrap_or_default();
    if args.json {
        ui::json(&status)?;
    } else if args.line {
        ui::line(status.line())?;
    } else {
        status.print()?;
    }
    Ok(if status.reviewer.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Status {
    fn counts(&self) -> Vec<String> {
        let count = |state| {
            Some((self.queue.iter().filter(|row| row.state == state).count(), state)).filter(|(count, _)| *count > 0)
        };
        ["queued", "held", "typed", "unconfirmed", "failed"]
            .into_iter()
            .filter_map(count)
            .map(|(count, state)| format!("{count} {state}"))
            .collect()
    }

    fn line(&self) -> String {
        let Some(reviewer) = &self.reviewer else { return String::new() };
        let state = format!("kibitz: {} {}", reviewer.agent.map_or("reviewer", Agent::name), reviewer.state);
        let last = self.turns.last();
        let problem = self.problems.last().is_some_and(|problem| last.is_none_or(|turn| problem.time >= turn.time));
        let last = last
            .filter(|turn| turn.message.is_none() || turn.outcome == "received")
            .and_then(|turn| turn.reason.as_deref());
        let last = if problem {
            Some("see kibitz status".into())
        } else {
            last.map(|reason| one_line(reason, 32).replace('#', "##"))
        };
        ui::list([state].into_iter().chain(self.counts()).chain(last))
    }

    fn print(&self) -> Result<()> {
        let ago = |time: Time| format!("  {} ago", ui::span(time.elapsed()));
        if self.reviewer.is_none() {
            ui::progress("no reviewer is running in this window; `kibitz start` seats one")?;
        } else {
            let row = |part: &str, side: &Option<Side>| match side {
                None => [part.into(), "gone".into(), String::new(), String::new(), String::new()],
                Some(side) => {
                    let name =
                        side.label.as_ref().map(Label::as_str).or(side.agent.map(Agent::name)).unwrap_or("no agent");
                    [part.into(), name.into(), side.pane.to_string(), side.place.clone(), side.state.into()]
                }
            };
            ui::table([""; 5], [row("host", &self.host), row("reviewer", &self.reviewer)])?;
            ui::line(format_args!(
                "\nqueue: {}",
                if self.queue.is_empty() { "empty".into() } else { ui::list(self.counts()) }
            ))?;
        }
        let mut reasons: Vec<_> = self
            .queue
            .iter()
            .filter_map(|row| Some(format!("  {} for {}: {}", row.state, row.to, row.reason.as_ref()?)))
            .collect();
        reasons.dedup();
        reasons.iter().try_for_each(ui::line)?;
        if !self.turns.is_empty() {
            ui::line("\nlast turns:")?;
            ui::table(
                [""; 3],
                self.turns
                    .iter()
                    .map(|turn| [ago(turn.time), turn.outcome.into(), turn.reason.clone().unwrap_or_default()]),
            )?;
        }
        if !self.problems.is_empty() {
            ui::line("\nproblems:")?;
            ui::table([""; 2], self.problems.iter().map(|problem| [ago(problem.time), problem.text.clone()]))?;
        }
        Ok(())
    }
}
