//! The view of pairs and their messages.

use anyhow::Result;

use super::board::{Action, Badge, Board, Deed, Item, Row, Tone};
use super::source::Source;
use crate::agents::Agent;
use crate::files;
use crate::overview::messages::Listed;
use crate::overview::pair::{self, Side};
use crate::pair::{Seat, reviewer_agent};
use crate::process::Process;
use crate::tmux::Answer;

/// How much of a message is shown.
const TEXT_LINES: usize = 200;

fn tone(state: &str) -> Tone {
    match state {
        "idle" | "received" => Tone::Good,
        "busy" | "queued" | "typed" => Tone::Busy,
        "gone" | "failed" => Tone::Bad,
        "not sent" | "dropped" => Tone::Dim,
        _ => Tone::Warn,
    }
}

pub fn board(source: &Source, waiting: &[Listed]) -> Result<Board> {
    // With no server there is no pair, but messages may be left.
    let panes = source.tmux.list(None).and_then(Answer::panes).unwrap_or_default();
    let reviewers = panes.iter().filter(|pane| reviewer_agent(pane).is_some());
    let mut seats: Vec<_> = reviewers.filter_map(|pane| Seat::among(&source.tmux, &pane.id, &panes)).collect();
    seats.sort_by_key(|seat| seat.own().id.clone());
    seats.dedup();

    let (mut items, mut rest): (_, Vec<_>) = (Vec::new(), waiting.iter().collect());
    for seat in &seats {
        let status = pair::gather(&source.paths, seat)?;
        let own = rest.extract_if(.., |listed| status.queue.iter().any(|row| row.id == listed.entry.id));
        let own: Vec<_> = own.map(|listed| message(listed, "  ")).collect();
        items.push(pair(seat, status));
        items.extend(own);
    }
    items.extend(rest.into_iter().map(|listed| message(listed, "")));
    let empty = "No pair is running. `kibitz up` starts one, and `kibitz start` seats a reviewer beside an agent.";
    Ok(Board { empty: empty.into(), items, ..Board::default() })
}

fn pair(seat: &Seat, status: pair::Status) -> Item {
    let named = seat.pair().map_or(seat.own(), |pair| pair.host);
    let folder = Process::cwd(named.pid).unwrap_or_default();
    let agent = |side: &Side| side.agent.map_or("no agent", Agent::name);
    let mut badges = Vec::new();
    let mut rows = vec![Row::new("folder", Tone::Dim, folder.to_string_lossy())];
    for (part, side) in [("host", &status.host), ("reviewer", &status.reviewer)] {
        let Some(side) = side else {
            badges.push(Badge::new(format!("{part} gone"), Tone::Bad));
            continue;
        };
        let state = format!("{} {}", agent(side), side.state);
        rows.push(Row::new(part, tone(side.state), format!("{state}, in pane {} ({})", side.pane, side.place)));
        badges.push(Badge::new(state, tone(side.state)));
    }
    rows.push(Row::new(
        "queue",
        Tone::Dim,
        if status.queue.is_empty() { "empty".into() } else { status.counts().join(", ") },
    ));
    rows.extend((!status.problems.is_empty()).then(|| Row::heading("Problems")));
    rows.extend(status.problems.into_iter().rev().map(|own| Row::new("error", Tone::Bad, own.text).at(own.time)));
    rows.push(Row::heading(if status.turns.is_empty() { "No turns yet" } else { "Last turns" }));
    let turns = status.turns.into_iter().rev();
    rows.extend(
        turns.map(|turn| Row::new(turn.outcome, tone(turn.outcome), turn.reason.unwrap_or_default()).at(turn.time)),
    );
    Item { name: format!("{} {}", files::name(&folder), named.id), badges, rows, ..Item::default() }
}

fn message(listed: &Listed, indent: &str) -> Item {
    let row = listed.row();
    let mut rows = vec![Row::new(row.state, tone(row.state), row.reason.unwrap_or_default())];
    let by = row.policy.map(|policy| format!(", from {}", policy.blame())).unwrap_or_default();
    rows.push(Row::new("to", Tone::Dim, format!("{}{by}, {} bytes", row.to, row.bytes)));
    rows.push(Row::heading("Text"));
    match listed.message() {
        Ok(message) => rows.extend(message.text.lines().take(TEXT_LINES).map(|line| Row::new("", Tone::Plain, line))),
        Err(error) => rows.push(Row::new("error", Tone::Bad, error.to_string())),
    }
    let action = |key, label: &str, confirm, run| Action { key, label: label.into(), confirm, ask: None, run };
    let retry = (!listed.entry.state.is_pending()).then(|| action('t', "retry", false, Deed::Retry(row.id.clone())));
    Item {
        name: format!("{indent}message {}", &row.id.as_str()[..8]),
        filter: None,
        badges: vec![
            Badge::new(row.state, tone(row.state)),
            Badge::new(crate::overview::span(row.created.elapsed()), Tone::Dim),
        ],
        actions: retry.into_iter().chain([action('d', "drop", true, Deed::Drop(row.id))]).collect(),
        rows,
    }
}
