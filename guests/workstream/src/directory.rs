//! The project's workstreams.

use std::collections::BTreeMap;

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};

use crate::member::{Member, Who};
use crate::store::{self, StreamId};
use crate::text::{count, preview};

const LOG: &str = "workstreams";
const TITLE_BYTES: usize = 200;
/// How many members are asked for their workstreams when the log is damaged.
const ASKED: usize = 80;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    pub id: StreamId,
    pub name: String,
}

/// Each record of the log is the whole state of one workstream, with its title as the text.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub stream: Stream,
    pub created_ms: u64,
    pub completed: bool,
    #[serde(skip)]
    pub title: String,
}

impl Listing {
    pub fn status(&self) -> &'static str {
        if self.completed { "completed" } else { "open" }
    }

    fn save(&self) -> Result<()> {
        let title = (!self.title.is_empty()).then(|| store::draft(&self.title, TITLE_BYTES));
        Ok(records::append(LOG, &store::encode(self), title.as_slice())?)
    }
}

pub struct Directory {
    /// Newest first.
    pub listings: Vec<Listing>,
    damaged: u32,
}

impl Directory {
    /// What to say if a record of it is lost.
    pub fn damage(&self) -> Option<String> {
        let records = count(self.damaged.into(), "damaged record");
        (self.damaged > 0)
            .then(|| format!("the list of workstreams has {records}, so one may be missing or out of date"))
    }
}

pub fn all() -> Result<Directory> {
    let (mut all, mut damaged, mut next) = (BTreeMap::new(), 0, Some(0));
    while let Some(start) = next {
        let mut page = records::read(LOG, start, 1000)?;
        for logged in store::parse::<Listing>(&mut page) {
            let listing = Listing { title: preview(&logged.text(0).text, TITLE_BYTES), ..logged.value };
            all.insert(listing.stream.id.to_string(), listing);
        }
        (damaged, next) = (damaged + page.damaged, page.more.then_some(page.end));
    }
    // Its members still know a workstream whose only record is lost, and nobody else must take its name.
    for name in if damaged > 0 { records::list("members")? } else { Vec::new() }.iter().take(ASKED) {
        if let Some((Member { stream, joined_ms, .. }, _)) = store::get_intact(&format!("members/{name}"))? {
            let listing = Listing { stream, created_ms: joined_ms, completed: false, title: String::new() };
            all.entry(listing.stream.id.to_string()).or_insert(listing);
        }
    }
    let mut listings: Vec<_> = all.into_values().collect();
    listings.sort_by_key(|listing| std::cmp::Reverse(listing.created_ms));
    Ok(Directory { listings, damaged })
}

/// By name or id.
pub fn find(name: &str) -> Result<Listing> {
    let directory = all()?;
    let hint = directory.damage().unwrap_or("`kibitz workstream list --all` shows them".into());
    let found = directory.listings.into_iter().find(|own| own.stream.name == name || own.stream.id.to_string() == name);
    Ok(found.ok_or_else(|| format!("there is no workstream `{}`; {hint}", preview(name, 64)))?)
}

impl Stream {
    pub fn listing(&self) -> Result<Listing> {
        find(&self.id.to_string())
    }
}

/// The workstream that was named, or else the caller's.
pub fn chosen(name: Option<String>, who: Option<&Who>) -> Result<Stream> {
    match name {
        Some(name) => Ok(find(&name)?.stream),
        None => Ok(Member::peek(who)?
            .ok_or("this session is in no workstream; name one, or have the user join one")?
            .stream),
    }
}

pub fn create(name: &str, title: &str) -> Result<Stream> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    if !plain || !(1..=64).contains(&name.len()) || name.starts_with('-') || name.ends_with('-') {
        return Err("a name is 1 to 64 of a-z, 0-9 and `-`, with no `-` at either end".into());
    }
    records::lock(LOG)?;
    if all()?.listings.iter().any(|listing| listing.stream.name == name) {
        return Err(format!("the name {name} is taken").into());
    }
    let stream = Stream { id: StreamId::from_hex(&hex::encode(facts::random(16)?)), name: name.into() };
    Listing { stream: stream.clone(), created_ms: facts::now()?, completed: false, title: title.into() }.save()?;
    Ok(stream)
}

/// False if it already was so.
pub fn set_completed(stream: &Stream, completed: bool) -> Result<bool> {
    records::lock(LOG)?;
    let listing = stream.listing()?;
    if listing.completed == completed {
        return Ok(false);
    }
    Listing { completed, ..listing }.save().map(|()| true)
}
