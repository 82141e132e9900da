//! What the dashboard shows, in the format of `docs/dashboard.md`.

use std::cmp::Reverse;

use kibitz_sdk::*;
use serde_json::{Value, json};

use crate::args::Args;
use crate::directory::{self, Listing, Stream};
use crate::feed::{self, EVENTS, Happening, REQUEST, RESPONSE, Summary, What};
use crate::gate::{Gate, Ruling, Stage};
use crate::lease::{self, Doing, Leases};
use crate::manage::{LISTED, activity};
use crate::member::{Member, Who};
use crate::publish::{self, Record};
use crate::store::{self, Logged, TurnId, text_at};
use crate::text::{self, count, head, is_cut, preview};

const RECENT: u32 = 30;
const MEMBERS: usize = 16;
/// The newest turns are given at this length, rather than at their summaries', as a large screen has room for them.
const LONG_TURNS: usize = 6;
const LONG_BYTES: usize = 3000;
/// Of each text of a turn that is being read.
const READ_BYTES: usize = 64 << 10;

fn tone(doing: Doing) -> &'static str {
    ["busy", "warn", "bad"][doing as usize]
}

fn outcome_tone(outcome: &str) -> &'static str {
    match outcome {
        "success" => "good",
        "failed" | "blocked" => "bad",
        _ => "warn",
    }
}

fn heading(text: &str) -> Value {
    json!({"heading": true, "text": text})
}

pub fn run(mut args: Args) -> Result<Outcome> {
    let (selected, opened, sessions, now) = (args.first(), args.operand()?, lease::all()?, facts::now()?);
    let mut directory = directory::all()?;
    directory.listings.sort_by_key(|listing| listing.completed);
    let (mut items, mut liveliest) = (Vec::new(), None);
    for listing in directory.listings.iter().take(LISTED) {
        let (name, verb) = (&listing.stream.name, if listing.completed { "reopen" } else { "complete" });
        let active = activity(listing, &sessions, now).into_iter().filter(|(_, number)| *number > 0);
        let mut badges: Vec<_> = active
            .map(|(doing, number)| json!({"text": format!("{number} {}", doing.word()), "tone": tone(doing)}))
            .collect();
        let last = feed::last(&listing.stream).map(|(last, _)| last);
        let life = (!badges.is_empty(), last.iter().flatten().next().map(|last| last.ended_ms));
        if !listing.completed && liveliest.is_none_or(|(best, _)| life > best) {
            liveliest = Some((life, name));
        }
        badges.push(match &last {
            Ok(last) => json!({"text": count(last.as_ref().map_or(0, |last| last.tally.turns), "turn"), "tone": "dim"}),
            Err(_) => json!({"text": "unreadable", "tone": "bad"}),
        });
        let rows = match &opened {
            _ if selected.as_ref() != Some(name) || last.is_err() => Vec::new(),
            Some(turn) => page(&TurnId::from_hex(turn.trim_start_matches("turn_")))?,
            None => {
                let damage = directory.damage().map(|text| json!({"label": "damaged", "tone": "bad", "text": text}));
                damage.into_iter().chain(rows(listing, &sessions, now)?).collect()
            }
        };
        items.push(json!({
            "name": name, "filter": if listing.completed { "Completed" } else { "Open" }, "badges": badges,
            "actions": [{"key": "x", "label": verb, "confirm": true, "run": ["workstream", verb, name]}],
            "rows": rows,
        }));
    }
    Ok(text::print(&json!({
        "filters": ["Open", "Completed"],
        "empty": "Begin a prompt with `/kibitz new NAME` (in Codex, `$kibitz`), or press n.",
        "actions": [{"key": "n", "label": "new", "ask": "Name", "run": ["workstream", "new"]}],
        "first": liveliest.map(|(_, name)| name),
        "items": items,
    })))
}

fn rows(listing: &Listing, sessions: &[Leases], now: u64) -> Result<Vec<Value>> {
    let mut page = records::read_back(&feed::key(&listing.stream), None, RECENT)?;
    let turns = store::parse::<Summary>(&mut page);
    let mut happenings = store::parse::<Happening>(&mut records::read_back(EVENTS, None, RECENT)?);
    happenings.retain(|happening| happening.value.streams.contains(&listing.stream.id));

    let mut rows: Vec<_> = (!listing.title.is_empty()).then(|| json!({"text": listing.title})).into_iter().collect();
    let [working, waiting, blocked] = activity(listing, sessions, now).map(|(_, number)| number);
    rows.push(heading(&format!("Working {working} · Waiting {waiting} · Blocked {blocked}")));
    let seen = turns.iter().map(|turn| (turn.value.ended_ms, &turn.value.who));
    let seen = seen.chain(happenings.iter().map(|happening| (happening.value.time_ms, &happening.value.who)));
    rows.extend(members(&listing.stream, sessions, seen.collect(), now));
    rows.extend(turns.last().and_then(|turn| turn.value.tally.gate.as_ref()).map(gate));
    rows.extend(
        (page.damaged > 0)
            .then(|| json!({"label": "damaged", "tone": "bad", "text": count(page.damaged.into(), "record")})),
    );

    let mut recent = Vec::new();
    for (index, turn) in turns.iter().rev().enumerate() {
        recent.push((turn.value.ended_ms, glance(turn, index < LONG_TURNS)?));
    }
    let oldest = turns.first().filter(|_| page.more).map_or(0, |turn| turn.value.ended_ms);
    for happening in happenings.iter().rev().map(|logged| &logged.value).filter(|own| own.time_ms >= oldest) {
        let (label, text) = happening.describe();
        let tone = if matches!(happening.what, What::Join) { "dim" } else { "bad" };
        recent
            .push((happening.time_ms, json!({"time": happening.time_ms, "label": label, "tone": tone, "text": text})));
    }
    recent.sort_by_key(|(time, _)| Reverse(*time));
    rows.push(heading(if turns.is_empty() { "No turns yet" } else { "Recent" }));
    rows.extend(recent.into_iter().map(|(_, row)| row));
    Ok(rows)
}

/// Those who hold a lease, and then those who were `seen` lately and have not left.
fn members<'a>(stream: &Stream, sessions: &'a [Leases], mut seen: Vec<(u64, &'a Who)>, now: u64) -> Vec<Value> {
    let unread = |member: &mut Member| match member.catch_up().map(|()| member.inbox.count()) {
        Ok(0) | Err(_) => String::new(),
        Ok(count) => format!(" · {count}{} unread", if member.inbox.at_least() { "+" } else { "" }),
    };
    let member = |who| Member::peek(Some(who)).ok().flatten().filter(|member| member.stream == *stream && !member.gone);
    let (mut rows, mut asked) = (Vec::new(), Vec::new());
    for (session, lease) in lease::live(sessions, now).filter(|(session, _)| session.stream == *stream) {
        let mut text = lease.summary(now);
        if lease.subagent.is_none() {
            asked.push(&session.who);
            text.extend((asked.len() <= MEMBERS).then(|| member(&session.who)).flatten().as_mut().map(unread));
        }
        let label = lease.holder(&session.who);
        rows.push(json!({"time": lease.since_ms, "label": label, "tone": tone(lease.doing), "text": text}));
    }
    seen.sort_by_key(|(time, _)| Reverse(*time));
    for (time, who) in seen {
        if asked.len() < MEMBERS && !asked.contains(&who) {
            asked.push(who);
            let Some(mut member) = member(who) else { continue };
            let leases = sessions.iter().filter(|session| session.who == *who).flat_map(|session| &session.leases);
            let lapsed = leases.filter(|lease| lease.subagent.is_none()).map(|lease| lease.since_ms).next();
            let text = format!("{}{}", if lapsed.is_some() { "silent" } else { "idle" }, unread(&mut member));
            rows.push(json!({"time": lapsed.unwrap_or(time), "label": who.to_string(), "tone": "dim", "text": text}));
        }
    }
    rows
}

fn gate(gate: &Gate) -> Value {
    let tone = match gate.ruling {
        Ruling::Revise => "bad",
        Ruling::Pending if gate.stage != Stage::Done => "warn",
        _ => "good",
    };
    json!({"label": "gate", "tone": tone, "text": gate.to_string()})
}

fn glance(turn: &Logged<Summary>, long: bool) -> Result<Value> {
    let Summary { id, who, ended_ms, outcome, paths, path_count, .. } = &turn.value;
    let starts = [turn.text(REQUEST), turn.text(RESPONSE)];
    let fetch = long && starts.iter().any(|text| is_cut(text));
    let record = if fetch { store::get_intact::<Record>(&publish::turn_key(id))? } else { None };
    let [request, response] = [REQUEST, RESPONSE].map(|index| {
        let text = record.as_ref().map_or(starts[index], |(_, texts)| text_at(texts, index));
        preview(&text.text, LONG_BYTES) + if is_cut(text) { "…" } else { "" }
    });
    let request = if request.is_empty() { "(no prompt)".into() } else { request };
    let text = if outcome == "success" { request } else { format!("[{outcome}] {request}") };
    let more: Vec<_> = [response, listed(paths, *path_count)].into_iter().filter(|line| !line.is_empty()).collect();
    let (label, tone) = (who.to_string(), outcome_tone(outcome));
    Ok(json!({"id": id, "time": ended_ms, "label": label, "tone": tone, "text": text, "more": more}))
}

fn listed(paths: &[String], total: usize) -> String {
    paths.join(", ") + &if total > paths.len() { format!(" and {} more", total - paths.len()) } else { String::new() }
}

/// One turn, to be read.
fn page(id: &TurnId) -> Result<Vec<Value>> {
    let Some((record, texts)) = store::get_intact::<Record>(&publish::turn_key(id))? else {
        return Ok(vec![json!({"label": "damaged", "tone": "bad", "text": "its record cannot be read"})]);
    };
    let seconds = record.ended_ms.saturating_sub(record.started_ms) / 1000;
    let text = format!("{}, after {}:{:02}", record.outcome, seconds / 60, seconds % 60);
    let (label, tone) = (record.who.to_string(), outcome_tone(&record.outcome));
    let mut rows = vec![json!({"time": record.ended_ms, "label": label, "tone": tone, "text": text})];
    let mut section =
        |title: &str, own: Vec<Value>| rows.extend((!own.is_empty()).then(|| heading(title)).into_iter().chain(own));
    for (title, index) in [("Request", REQUEST), ("Response", RESPONSE)] {
        let text = &text_at(&texts, index).text;
        let command = format!("The rest: kibitz read turn {id} --field {}", title.to_lowercase());
        let more = Vec::from_iter((text.len() > READ_BYTES).then_some(command));
        section(
            title,
            Vec::from_iter((!text.is_empty()).then(|| json!({"text": head(text, READ_BYTES), "more": more}))),
        );
    }
    let changed = (record.path_count > 0).then(|| json!({"text": listed(&record.paths, record.path_count)}));
    section("Changed", Vec::from_iter(changed));
    let actions = record.actions.iter().zip(record.action_texts(&texts)).map(|(action, text)| {
        let kind = match action.kind.as_str() {
            "file_change" => "edit",
            "other" => "subagent",
            kind => kind,
        };
        let text = format!("{}{}", if action.failed { "[failed] " } else { "" }, text.text);
        json!({"label": kind, "tone": if action.failed { "bad" } else { "dim" }, "text": text})
    });
    section("Actions", actions.collect());
    let errands =
        record.errand_texts(&texts).iter().map(|[task, report]| json!({"text": task.text, "more": [report.text]}));
    section("Subagents", errands.collect());
    Ok(rows)
}
