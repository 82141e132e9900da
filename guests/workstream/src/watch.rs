//! `kibitz watch` and `kibitz await`. The host runs each again whenever the records change.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::args::Args;
use crate::directory::{self, Stream};
use crate::feed::{self, EVENTS, Happening, RESPONSE, Summary, What};
use crate::lease::{self, Doing, LIFETIME_MS};
use crate::member::{Member, Who};
use crate::store;
use crate::text::{self, count, preview};

const TURN_BYTES: usize = 4096;
const ERRORS: u32 = 5;
const RETRY_MS: u64 = 2000;
const BATCH: u32 = 200;
const AWAIT_MS: u64 = 600_000;
const LONGEST_AWAIT_MS: u64 = 3_600_000;

/// How far a watcher has got.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Place {
    stream: Option<Stream>,
    turns: u64,
    events: u64,
    /// The expired leases that it has reported, or that are older than it.
    stale: Vec<String>,
    errors: u32,
    last_error_ms: u64,
}

struct Lines {
    json: bool,
    text: String,
}

impl Lines {
    fn add(&mut self, event: &str, sentence: &str, fields: Value) {
        let mut value = json!({"event": event});
        fields.as_object().into_iter().flatten().for_each(|(name, field)| value[name] = field.clone());
        self.text += &if self.json { text::json(&value) } else { format!("{event} {}", preview(sentence, 600)) };
        self.text.push('\n');
    }
}

pub fn watch(who: Option<&Who>, mut args: Args) -> Result<Outcome> {
    let (json, once, named) = (args.flag("--json"), args.flag("--once"), args.text("--workstream")?);
    args.finish()?;
    let before: Option<Place> = records::note()?.and_then(|note| serde_json::from_str(&note).ok());
    let (mut place, mut lines, now) =
        (before.clone().unwrap_or_default(), Lines { json, text: String::new() }, facts::now()?);
    let wait_ms =
        match (directory::chosen(named, who).and_then(|stream| place.advance(stream, who, now, &mut lines)), before) {
            (Ok(wait_ms), _) => {
                place.errors = 0;
                wait_ms
            }
            (Err(error), None) => return Err(error),
            (Err(error), Some(before)) => {
                (place, lines.text) = (before, String::new());
                // A burst of changes does not use up the tries.
                if now >= place.last_error_ms + RETRY_MS {
                    (place.errors, place.last_error_ms) = (place.errors + 1, now);
                    let why = String::from(error);
                    lines.add("error", &why, json!({"message": why}));
                }
                RETRY_MS
            }
        };
    let failed = place.errors >= ERRORS;
    if !once && !failed {
        records::again(wait_ms as u32, &store::encode(&place))?;
    }
    Ok(Outcome::Output(Output { stdout: lines.text, stderr: String::new(), code: failed.into() }))
}

impl Place {
    /// Reports what is new, and returns how long it is until something can be without a write.
    fn advance(&mut self, stream: Stream, who: Option<&Who>, now: u64, lines: &mut Lines) -> Result<u64> {
        let arming = self.stream.as_ref() != Some(&stream);
        if arming {
            (self.turns, self.events) = (feed::last(&stream)?.1, records::read_back(EVENTS, None, 0)?.end);
            let mut member = Member::peek(who)?.filter(|member| member.stream == stream);
            member.iter_mut().try_for_each(Member::catch_up)?;
            let unread = member.map(|member| member.inbox.count() as u64);
            let tail = unread.map(|unread| format!(", {}", count(unread, "unread turn"))).unwrap_or_default();
            lines.add("armed", &format!("{}{tail}", stream.name), json!({"workstream": stream, "unread": unread}));
        }

        let mut events = records::read(EVENTS, self.events, BATCH)?;
        for happening in store::parse::<Happening>(&mut events).into_iter().map(|logged| logged.value) {
            let own_join = Some(&happening.who) == who && matches!(happening.what, What::Join);
            if happening.streams.contains(&stream.id) && !own_join {
                let (event, sentence) = happening.describe();
                let mut fields =
                    json!({"agent": happening.who.agent, "session": happening.who.session, "message": sentence});
                if let What::Conflict { path, other } = happening.what {
                    (fields["path"], fields["other"]) = (path.into(), json!(other));
                }
                lines.add(event, &sentence, fields);
            }
        }
        let mut turns = records::read(&feed::key(&stream), self.turns, BATCH)?;
        for turn in
            store::parse::<Summary>(&mut turns).iter().filter(|turn| Some(&turn.value.who) != who && !turn.value.echo)
        {
            let Summary { id, who, outcome, .. } = &turn.value;
            let sentence = format!("{id} {who} {outcome}: {}", turn.text(RESPONSE).text);
            lines.add("turn", &sentence, turn.json_within(TURN_BYTES - r#""event":"turn","#.len()));
        }
        if turns.damaged + events.damaged > 0 {
            let sentence = format!("passed over {}", count((turns.damaged + events.damaged).into(), "damaged record"));
            lines.add("incident", &sentence, json!({"message": sentence}));
        }

        let (reported, mut wait_ms) = (std::mem::take(&mut self.stale), LIFETIME_MS);
        for session in lease::all()?.iter().filter(|session| session.stream == stream && Some(&session.who) != who) {
            let expires_ms = session.leases.iter().map(|lease| lease.expires_ms()).max().unwrap_or_default();
            let name = format!("{} {expires_ms}", session.who.session);
            if expires_ms > now {
                wait_ms = wait_ms.min(expires_ms - now);
                continue;
            }
            if !arming && !reported.contains(&name) {
                let asking = session.leases.iter().any(|lease| lease.doing != Doing::Working && lease.await_ms == 0);
                let why = if asking { "is at a dialog that nobody has answered" } else { "is in a long step" };
                let sentence = format!("{} has gone quiet: it {why}, or was stopped", session.who);
                lines.add("stale", &sentence, json!(session.who));
            }
            self.stale.push(name);
        }
        (self.stream, self.turns, self.events) = (Some(stream), turns.end, events.end);
        Ok(if turns.more || events.more { 0 } else { wait_ms })
    }
}

/// How long `kibitz await` lasts at most, given its arguments.
pub fn timeout_ms(args: &mut Args) -> Result<u64> {
    Ok(args.number("--timeout-ms", 0..=u64::MAX)?.unwrap_or(AWAIT_MS).min(LONGEST_AWAIT_MS))
}

pub fn await_news(who: Option<&Who>, mut args: Args) -> Result<Outcome> {
    let timeout_ms = timeout_ms(&mut args)?;
    args.finish()?;
    let mut member = Member::peek(who)?.ok_or("only a session that is in a workstream has anything to wait for")?;
    let readable = member.catch_up().is_ok();
    if let Some(news) = readable.then(|| member.news()).transpose()?.flatten() {
        return Ok(Outcome::print(&news));
    }
    let now = facts::now()?;
    let deadline = records::note()?.and_then(|note| note.parse().ok()).unwrap_or(now + timeout_ms);
    if now < deadline {
        records::again((deadline - now) as u32, &deadline.to_string())?;
        return Ok(Outcome::Nothing);
    }
    let (name, complete) = (&member.stream.name, readable && !member.inbox.at_least());
    let stdout = match complete {
        true => format!("[kibitz] timeout: nothing is unread in workstream {name}\n"),
        false => format!(
            "[kibitz] timeout, incomplete: part of workstream {name} cannot be read, so a turn may have been missed\n"
        ),
    };
    Ok(Outcome::Output(Output { stdout, stderr: String::new(), code: (!complete).into() }))
}
