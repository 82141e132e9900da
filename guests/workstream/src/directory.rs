//! The project's workstreams.

use kibitz_sdk::*;
use serde::{Deserialize, Serialize};

use crate::member::{Member, Who};
use crate::store::{self, StreamId};
use crate::text::preview;

const LOG: &str = "workstreams";
const TITLE_BYTES: usize = 200;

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

/// Newest first.
pub fn all() -> Result<Vec<Listing>> {
    let (mut all, mut start) = (std::collections::BTreeMap::new(), 0);
    loop {
        let mut page = records::read(LOG, start, 1000)?;
        for logged in store::parse::<Listing>(&mut page) {
            let listing = Listing { title: preview(&logged.text(0).text, TITLE_BYTES), ..logged.value };
            all.insert(listing.stream.name.clone(), listing);
        }
        start = page.end;
        if !page.more {
            let mut all: Vec<_> = all.into_values().collect();
            all.sort_by_key(|listing| std::cmp::Reverse(listing.created_ms));
            return Ok(all);
        }
    }
}

/// By name or id.
pub fn find(name: &str) -> Result<Listing> {
    let found = all()?.into_iter().find(|own| own.stream.name == name || own.stream.id.to_string() == name);
    Ok(found.ok_or_else(|| {
        format!("there is no workstream `{}`; `kibitz workstream list --all` shows them", preview(name, 64))
    })?)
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
    if all()?.iter().any(|listing| listing.stream.name == name) {
        return Err(format!("the name {name} is taken").into());
    }
    let stream = Stream { id: StreamId::from_hex(&hex::encode(facts::random(16)?)), name: name.into() };
    Listing { stream: stream.clone(), created_ms: facts::now()?, completed: false, title: title.into() }.save()?;
    Ok(stream)
}

/// False if it already was so.
pub fn set_completed(stream: &Stream, completed: bool) -> Result<bool> {
    records::lock(LOG)?;
    let listing = find(&stream.name)?;
    if listing.completed == completed {
        return Ok(false);
    }
    Listing { completed, ..listing }.save().map(|()| true)
}
