//! The logs that sessions follow: each workstream's turns, and the project's other events.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::directory::Stream;
use crate::gate::Gate;
use crate::member::Who;
use crate::store::{self, Logged, StreamId, TurnId};
use crate::text::{self, declared};

pub const EVENTS: &str = "events";
/// The texts of a turn, and of its summary, begin with these.
pub const REQUEST: usize = 0;
pub const RESPONSE: usize = 1;

/// A turn in its workstream's feed, with the starts of its request and response.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub id: TurnId,
    pub who: Who,
    pub ended_ms: u64,
    pub outcome: String,
    /// The first few.
    pub paths: Vec<String>,
    pub path_count: usize,
    /// Whether a watcher began it.
    pub echo: bool,
    pub tally: Tally,
}

/// What all the turns so far add up to. Each summary carries it, so nobody has to read them all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub turns: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
}

pub fn key(stream: &Stream) -> String {
    format!("feeds/{}", stream.id)
}

/// The newest summary that is whole, and where the feed ends.
pub fn last(stream: &Stream) -> Result<(Option<Summary>, u64)> {
    let mut page = records::read_back(&key(stream), None, 1)?;
    let (end, mut summaries) = (page.end, store::parse::<Summary>(&mut page));
    if summaries.is_empty() && page.more {
        summaries = store::parse(&mut records::read_back(&key(stream), Some(page.start), 100)?);
    }
    Ok((summaries.pop().map(|logged| logged.value), end))
}

pub fn tally(stream: &Stream) -> Result<Tally> {
    Ok(last(stream)?.0.map(|summary| summary.tally).unwrap_or_default())
}

pub fn at(stream: &Stream, offset: u64) -> Result<Option<Logged<Summary>>> {
    Ok(store::parse(&mut records::read(&key(stream), offset, 1)?).pop())
}

impl Logged<Summary> {
    pub fn json(&self) -> Value {
        let Summary { id, who, ended_ms, outcome, paths, path_count, .. } = &self.value;
        json!({
            "id": id, "agent": who.agent, "session": who.session, "ended_ms": ended_ms, "outcome": outcome,
            "changed_paths": paths, "changed_paths_total": path_count,
            "request": declared(self.text(REQUEST)), "response": declared(self.text(RESPONSE)),
        })
    }

    /// As [`Self::json`], without its paths and texts if that would take more than `bytes`.
    pub fn json_within(&self, bytes: usize) -> Value {
        let mut value = self.json();
        for (name, nothing) in [("changed_paths", json!([])), ("request", left_out()), ("response", left_out())] {
            if text::size(&value) > bytes {
                value[name] = nothing;
            }
        }
        value
    }
}

fn left_out() -> Value {
    json!({"text": "", "cut": true})
}

#[derive(Serialize, Deserialize)]
pub struct Happening {
    pub time_ms: u64,
    /// The workstreams that it concerns.
    pub streams: Vec<StreamId>,
    pub who: Who,
    pub what: What,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    Join,
    Conflict {
        path: String,
        other: Who,
    },
    /// A turn ended, and could not be published.
    Incident,
}

impl Happening {
    pub fn record(who: &Who, streams: &[&Stream], what: What) -> Result<()> {
        let streams = streams.iter().map(|stream| stream.id.clone()).collect();
        let happening = Self { time_ms: facts::now()?, streams, who: who.clone(), what };
        Ok(records::append(EVENTS, &store::encode(&happening), &[])?)
    }

    /// Its kind, and a sentence.
    pub fn describe(&self) -> (&'static str, String) {
        let who = &self.who;
        match &self.what {
            What::Join => ("join", format!("{who} joined")),
            What::Conflict { path, other } => ("conflict", format!("{who} and {other} both write {path}")),
            What::Incident => ("incident", format!("a turn of {who} could not be published")),
        }
    }
}
