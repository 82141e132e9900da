//! `kibitz read context`.

use std::cmp::Reverse;

use kibitz_sdk::*;
use serde_json::{Value, json};

use crate::args::Args;
use crate::directory::{self, Stream};
use crate::feed::{self, RESPONSE, Summary};
use crate::lease::{self, Lease, Leases};
use crate::member::{Member, Who};
use crate::publish::{self, Record};
use crate::store::{self, Logged};
use crate::text::{self, declared, is_cut};

/// How far back each session's turns are looked for, shared among the workstreams that are read.
const WINDOW: usize = 100;
const STREAMS: usize = 50;
/// Turns that are fetched one by one: unread ones before the window, and whole responses.
const FETCHES: usize = 30;
/// The responses that are fetched only to see that they can be paged.
const CHECKED_BYTES: usize = 4 << 20;
/// The response of a turn that is not unread is given whole only up to this size.
const READ_BYTES: usize = 1500;
/// Less than any turn takes.
const TURN_BYTES: usize = 250;

struct Candidate<'a> {
    stream: &'a Stream,
    turn: Logged<Summary>,
    unread: bool,
}

pub fn run(who: Option<&Who>, mut args: Args) -> Result<Outcome> {
    let (budget, per_session) = (args.budget()?, args.number("--turns-per-session", 0..=100)?.unwrap_or(5) as usize);
    let (named, everywhere) = (args.text("--workstream")?, args.flag("--all-workstreams"));
    args.finish()?;
    let acknowledges = named.is_none() && !everywhere;
    let streams = match everywhere {
        true => directory::all()?.listings.into_iter().take(STREAMS).map(|listing| listing.stream).collect(),
        false => vec![directory::chosen(named, who)?],
    };
    let mut member = Member::peek(who)?;
    let complete = member.as_mut().is_none_or(|member| member.catch_up().is_ok() && !member.inbox.at_least());
    let (mut candidates, mut total, mut damaged) = (Vec::new(), 0, 0);
    for stream in &streams {
        let own = member.as_ref().filter(|member| member.stream == *stream);
        match gather(stream, own, (WINDOW / streams.len()).max(10), &mut candidates) {
            Ok((turns, lost)) => (total, damaged) = (total + turns, damaged + lost),
            Err(_) if everywhere => damaged += 1,
            Err(error) => return Err(error),
        }
    }

    let (now, sessions) = (facts::now()?, lease::all()?);
    let mut leases: Vec<_> = lease::live(&sessions, now).collect();
    leases.sort_by_key(|(session, _)| Some(&session.who) == who);
    let claims: Vec<_> = leases.iter().flat_map(|(session, lease)| claims(session, lease, now)).collect();
    leases.retain(|(session, _)| streams.contains(&session.stream));
    let leases: Vec<_> = leases.iter().map(|(session, lease)| lease_json(session, lease, now)).collect();
    let counts = |total: u64| json!({"shown": total, "total": total});
    let mut output = json!({
        "workstream": streams.first().filter(|_| !everywhere), "session": who.map(|who| &who.session), "now_ms": now,
        "acknowledges": acknowledges,
        "unread": {"count": member.as_ref().map_or(0, |member| member.inbox.count()), "at_least": !complete},
        "damaged_records": damaged,
        "counts": {"leases": counts(leases.len() as u64), "claims": counts(claims.len() as u64), "turns": counts(total)},
        "leases": [], "claims": [], "turns": [],
    });
    // The shown counts can only shrink, so this is room enough for them.
    let mut room = budget.saturating_sub(text::size(&output));
    let mut fill = |name: &str, items: Vec<Value>| {
        output["counts"][name]["shown"] = items.len().into();
        output[name] = items.into();
    };
    for (name, items) in [("leases", leases), ("claims", claims)] {
        let mut share = room / 4;
        let fits = |item: &Value| share.checked_sub(text::size(item)).map(|left| share = left).is_some();
        let items: Vec<_> = items.into_iter().take_while(fits).collect();
        room -= room / 4 - share;
        fill(name, items);
    }
    fill("turns", turns(choose(candidates, who, per_session), room, everywhere)?);
    Ok(text::print(&output))
}

/// Adds a workstream's newest and unread turns. Returns how many it has in all, and how many were seen damaged.
fn gather<'a>(
    stream: &'a Stream,
    member: Option<&Member>,
    window: usize,
    candidates: &mut Vec<Candidate<'a>>,
) -> Result<(u64, u32)> {
    let mut page = records::read_back(&feed::key(stream), None, window as u32)?;
    let mut turns = store::parse::<Summary>(&mut page);
    let total = turns.last().map_or(0, |turn| turn.value.tally.turns);
    let unread: Vec<_> = member.iter().flat_map(|member| member.inbox.offsets()).collect();
    turns.reverse();
    for &offset in unread.iter().rev().filter(|&&offset| offset < page.start).take(FETCHES) {
        turns.extend(feed::at(stream, offset)?);
    }
    candidates.extend(turns.into_iter().map(|turn| Candidate { stream, unread: unread.contains(&turn.offset), turn }));
    Ok((total, page.damaged))
}

/// Unread turns come first, so reading again and again reaches all of them; then peers'; then the newest.
fn choose<'a>(mut candidates: Vec<Candidate<'a>>, who: Option<&Who>, per_session: usize) -> Vec<Candidate<'a>> {
    candidates.sort_by_key(|own| (!own.unread, Some(&own.turn.value.who) == who, Reverse(own.turn.value.ended_ms)));
    let mut taken = std::collections::BTreeMap::new();
    candidates.retain(|own| {
        let count = taken.entry(own.turn.value.who.session.to_string()).or_insert(0);
        *count += 1;
        *count <= per_session
    });
    candidates
}

fn turns(candidates: Vec<Candidate<'_>>, mut room: usize, name_streams: bool) -> Result<Vec<Value>> {
    let (mut shown, mut fetches, mut fetched) = (Vec::new(), 0, 0);
    for Candidate { stream, turn, unread } in candidates {
        if room < TURN_BYTES {
            break;
        }
        let (mut value, response) = (turn.json(), turn.text(RESPONSE));
        value["unread"] = unread.into();
        if name_streams {
            value["workstream"] = stream.name.as_str().into();
        }
        if is_cut(response) {
            let mut whole = value.clone();
            value["response"]["read_with"] = format!("kibitz read turn {} --field response", turn.value.id).into();
            let wanted = if unread { fetched < CHECKED_BYTES } else { (response.size as usize) < room.min(READ_BYTES) };
            if wanted && fetches < FETCHES {
                let record = store::get_intact::<Record>(&publish::turn_key(&turn.value.id))?;
                let stored = record.as_ref().map(|(_, texts)| store::text_at(texts, RESPONSE));
                (fetches, fetched) = (fetches + 1, fetched + stored.map_or(0, |stored| stored.text.len()));
                match stored {
                    Some(stored) if stored.text.len() < room => whole["response"] = declared(stored),
                    Some(_) => whole = value.clone(),
                    // This is all that there will ever be of it.
                    None => whole["response"]["damaged"] = true.into(),
                }
                value = if text::size(&whole) <= room { whole } else { value };
            }
        }
        let Some(left) = room.checked_sub(text::size(&value)) else { break };
        room = left;
        shown.push(value);
    }
    Ok(shown)
}

fn lease_json(session: &Leases, lease: &Lease, now: u64) -> Value {
    json!({
        "agent": session.who.agent, "session": session.who.session, "subagent": lease.subagent, "state": lease.doing,
        "revision": lease.revision, "expires_in_s": (lease.expires_ms() - now) / 1000,
        "unknown_write_scope": lease.claimed(now).iter().any(|claim| claim.path.is_none()),
    })
}

fn claims<'a>(session: &'a Leases, lease: &'a Lease, now: u64) -> impl Iterator<Item = Value> {
    lease.claimed(now).iter().filter(|claim| claim.path.is_some()).map(|claim| {
        let confidence = if claim.exact { "exact" } else { "inferred" };
        json!({"path": claim.path, "confidence": confidence, "session": session.who.session, "workstream": session.stream.name})
    })
}
