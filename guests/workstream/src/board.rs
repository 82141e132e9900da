//! What the dashboard shows, in the format of `docs/dashboard.md`.

use std::cmp::Reverse;

use kibitz_sdk::*;
use serde_json::{Value, json};

use crate::args::Args;
use crate::directory::{self, Listing};
use crate::feed::{self, EVENTS, Happening, REQUEST, RESPONSE, Summary, What};
use crate::lease::{self, Doing, Leases};
use crate::manage::{LISTED, activity};
use crate::store;
use crate::text::{self, count, is_cut, preview};

const RECENT: u32 = 30;

fn tone(doing: Doing) -> &'static str {
    ["busy", "warn", "bad"][doing as usize]
}

pub fn run(mut args: Args) -> Result<Outcome> {
    let (selected, sessions, now) = (args.operand()?, lease::all()?, facts::now()?);
    let mut listings = directory::all()?;
    listings.sort_by_key(|listing| listing.completed);
    let mut items = Vec::new();
    for listing in listings.iter().take(LISTED) {
        let (name, verb) = (&listing.stream.name, if listing.completed { "reopen" } else { "complete" });
        let active = activity(listing, &sessions, now).into_iter().filter(|(_, number)| *number > 0);
        let mut badges: Vec<_> = active
            .map(|(doing, number)| json!({"text": format!("{number} {}", doing.word()), "tone": tone(doing)}))
            .collect();
        let last = feed::last(&listing.stream).map(|(last, _)| last);
        badges.push(match &last {
            Ok(last) => json!({"text": count(last.as_ref().map_or(0, |last| last.tally.turns), "turn"), "tone": "dim"}),
            Err(_) => json!({"text": "unreadable", "tone": "bad"}),
        });
        let shown = selected.as_ref() == Some(name) && last.is_ok();
        items.push(json!({
            "name": name, "filter": if listing.completed { "Completed" } else { "Open" }, "badges": badges,
            "actions": [{"key": "x", "label": verb, "confirm": true, "run": ["workstream", verb, name]}],
            "rows": if shown { rows(listing, &sessions, now)? } else { Vec::new() },
        }));
    }
    Ok(text::print(&json!({
        "filters": ["Open", "Completed"],
        "empty": "Begin a prompt with `/kibitz new NAME` (in Codex, `$kibitz`), or press n.",
        "actions": [{"key": "n", "label": "new", "ask": "Name", "run": ["workstream", "new"]}],
        "items": items,
    })))
}

fn rows(listing: &Listing, sessions: &[Leases], now: u64) -> Result<Vec<Value>> {
    let mut rows: Vec<_> = (!listing.title.is_empty()).then(|| json!({"text": listing.title})).into_iter().collect();
    let counts = activity(listing, sessions, now).map(|(_, number)| number);
    rows.push(json!({"heading": true, "text": format!("Working {} · Waiting {} · Blocked {}", counts[0], counts[1], counts[2])}));
    for (session, lease) in lease::live(sessions, now).filter(|(session, _)| session.stream == listing.stream) {
        rows.push(json!({"label": lease.holder(&session.who), "tone": tone(lease.doing), "text": lease.summary()}));
    }
    let mut page = records::read_back(&feed::key(&listing.stream), None, RECENT)?;
    let turns = store::parse::<Summary>(&mut page);
    let gate = turns.last().and_then(|turn| turn.value.tally.gate.as_ref());
    rows.extend(gate.map(|gate| json!({"label": "gate", "tone": "warn", "text": gate.to_string()})));
    rows.extend(
        (page.damaged > 0)
            .then(|| json!({"label": "damaged", "tone": "bad", "text": count(page.damaged.into(), "record")})),
    );

    let mut recent = Vec::new();
    for turn in turns.iter().rev() {
        let Summary { who, ended_ms, outcome, paths, path_count, .. } = &turn.value;
        let start = |index| preview(&turn.text(index).text, 400) + if is_cut(turn.text(index)) { "…" } else { "" };
        let tone = match outcome.as_str() {
            "success" => "good",
            "failed" | "blocked" => "bad",
            _ => "warn",
        };
        let label = if outcome == "success" { who.to_string() } else { format!("{who} {outcome}") };
        let others =
            if *path_count > paths.len() { format!(" and {} more", path_count - paths.len()) } else { String::new() };
        let more: Vec<_> =
            [start(RESPONSE), paths.join(", ") + &others].into_iter().filter(|line| !line.is_empty()).collect();
        recent.push((
            *ended_ms,
            json!({"time": ended_ms, "label": label, "tone": tone, "text": start(REQUEST), "more": more}),
        ));
    }
    let happenings = store::parse::<Happening>(&mut records::read_back(EVENTS, None, RECENT)?);
    let oldest = turns.first().filter(|_| page.more).map_or(0, |turn| turn.value.ended_ms);
    for happening in happenings.iter().rev().map(|logged| &logged.value) {
        if happening.streams.contains(&listing.stream.id) && happening.time_ms >= oldest {
            let ((label, text), tone) =
                (happening.describe(), if matches!(happening.what, What::Join) { "dim" } else { "bad" });
            recent.push((
                happening.time_ms,
                json!({"time": happening.time_ms, "label": label, "tone": tone, "text": text}),
            ));
        }
    }
    recent.sort_by_key(|(time, _)| Reverse(*time));
    rows.push(json!({"heading": true, "text": if recent.is_empty() { "No turns yet" } else { "Recent" }}));
    rows.extend(recent.into_iter().map(|(_, row)| row));
    Ok(rows)
}
