//! `kibitz workstream`.

use kibitz_sdk::*;
use serde_json::{Value, json};

use crate::args::Args;
use crate::directory::{self, Listing};
use crate::feed;
use crate::lease::{self, Doing, Leases};
use crate::member::{Member, Who};
use crate::text::{self, count};

pub const USAGE: &str = "list [--all] | show [NAME] | new NAME [--title TEXT] | complete [NAME] | reopen [NAME] | status | gate [NAME]  [--json]";
/// The newest, which is as many as one call can read the feeds of.
pub const LISTED: usize = 100;

pub fn run(who: Option<&Who>, mut args: Args) -> Result<Outcome> {
    let (as_json, verb) = (args.flag("--json"), args.first());
    let mut stderr = String::new();
    let (value, line) = match verb.as_deref() {
        None | Some("list") => {
            let directory = directory::all()?;
            stderr.extend(directory.damage().map(|damage| format!("[kibitz] warning: {damage}\n")));
            list(directory.listings, args)?
        }
        Some("new") => {
            let title = args.text("--title")?.unwrap_or_default();
            let stream = directory::create(&args.operand()?.ok_or_else(|| args.misuse("it needs a name"))?, &title)?;
            let line = format!(
                "[kibitz] created {0}; to join it, begin a prompt with `/kibitz join {0}` (in Codex, `$kibitz`)",
                stream.name
            );
            (json!(stream), line)
        }
        Some(verb @ ("complete" | "reopen")) => {
            let (stream, status) =
                (directory::chosen(args.operand()?, who)?, if verb == "reopen" { "open" } else { "completed" });
            let when = if directory::set_completed(&stream, verb == "complete")? { "is now" } else { "was already" };
            (
                json!({"id": stream.id, "name": stream.name, "status": status}),
                format!("[kibitz] {} {when} {status}", stream.name),
            )
        }
        Some("show") => show(&directory::chosen(args.operand()?, who)?.listing()?)?,
        Some("status") => args.finish().and_then(|()| status(who))?,
        Some("gate") => match feed::tally(&directory::chosen(args.operand()?, who)?)?.gate {
            Some(gate) => (json!(gate), format!("{gate} (asked in {})", gate.request)),
            None => (Value::Null, "no review has been asked for".into()),
        },
        Some(_) => return Err(args.misuse("that is not one of its forms")),
    };
    Ok(Outcome::Output(Output { stdout: if as_json { text::json(&value) } else { line } + "\n", stderr, code: 0 }))
}

/// How many of a workstream's agents are working, waiting and blocked.
pub fn activity(listing: &Listing, sessions: &[Leases], now: u64) -> [(Doing, usize); 3] {
    let own = || lease::live(sessions, now).filter(|(session, _)| session.stream == listing.stream);
    Doing::ALL.map(|doing| (doing, own().filter(|(_, lease)| lease.doing == doing).count()))
}

fn overview(listing: &Listing, sessions: &[Leases], now: u64) -> (Value, String) {
    let (Listing { stream, title, created_ms, .. }, status) = (listing, listing.status());
    let turns = feed::tally(stream).ok().map(|tally| tally.turns);
    let mut value = json!({"id": stream.id, "name": stream.name, "title": title, "status": status, "created_ms": created_ms, "turns": turns});
    let mut parts = vec![turns.map_or("unreadable".into(), |turns| count(turns, "turn"))];
    for (doing, number) in activity(listing, sessions, now) {
        value[doing.word()] = number.into();
        parts.extend((number > 0).then(|| format!("{number} {}", doing.word())));
    }
    (value, format!("{status:<9}  {}  {title}", parts.join(", ")).trim_end().to_owned())
}

fn list(mut listings: Vec<Listing>, mut args: Args) -> Result<(Value, String)> {
    let everything = args.flag("--all");
    args.finish()?;
    let (sessions, now) = (lease::all()?, facts::now()?);
    listings.retain(|listing| everything || !listing.completed);
    let older = listings.split_off(listings.len().min(LISTED));
    let width = listings.iter().map(|listing| listing.stream.name.len()).max().unwrap_or(0);
    let row = |listing: &Listing| {
        let (value, line) = overview(listing, &sessions, now);
        (value, format!("{:<width$}  {line}", listing.stream.name))
    };
    let bare = |own: &Listing| {
        (
            json!({"id": own.stream.id, "name": own.stream.name, "status": own.status()}),
            format!("{:<width$}  {}", own.stream.name, own.status()),
        )
    };
    let (values, lines): (Vec<_>, Vec<_>) = listings.iter().map(row).chain(older.iter().map(bare)).unzip();
    let none = "[kibitz] no workstream is open; `kibitz workstream new NAME` creates one";
    Ok((values.into(), if lines.is_empty() { none.into() } else { lines.join("\n") }))
}

fn show(listing: &Listing) -> Result<(Value, String)> {
    let (sessions, now) = (lease::all()?, facts::now()?);
    let (mut value, line) = overview(listing, &sessions, now);
    let mut lines = vec![format!("{} ({})", listing.stream.name, listing.stream.id), line];
    for (session, lease) in lease::live(&sessions, now).filter(|(session, _)| session.stream == listing.stream) {
        lines.push(format!("{}: {}", lease.holder(&session.who), lease.summary(now)));
    }
    let gate = feed::tally(&listing.stream)?.gate;
    lines.extend(gate.iter().map(|gate| format!("gate: {gate}")));
    value["gate"] = json!(gate);
    Ok((value, lines.join("\n")))
}

fn status(who: Option<&Who>) -> Result<(Value, String)> {
    let Some(mut member) = Member::peek(who)? else {
        let line = if who.is_some() { "this session is in no workstream" } else { "this is not an agent's session" };
        return Ok((json!({"workstream": null}), format!("[kibitz] {line}")));
    };
    member.catch_up()?;
    let (Member { who, stream, inbox, .. }, unread) = (&member, member.inbox.count() as u64);
    let value = json!({"workstream": stream, "session": who.session, "unread": {"count": unread, "at_least": inbox.at_least()}});
    let at_least = if inbox.at_least() { "at least " } else { "" };
    Ok((
        value,
        format!("[kibitz] this session ({who}) is in {}, with {at_least}{}", stream.name, count(unread, "unread turn")),
    ))
}
