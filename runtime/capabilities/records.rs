//! A policy's records in the project.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Access, Failure, Reply, invalid, unavailable};
use crate::ids::StashKey;
use crate::limits;
use crate::policy::grant::Grant;
use crate::records::{Key, Record, Store, Text, log};
use crate::runtime::Runtime;
use crate::sandbox::Spent;
use crate::sandbox::wit::records as wit;
use crate::sandbox::wit::types::Refusal;
use crate::scene::Scene;

/// A filter has the budgets of one call for this many texts.
const FILTERED_TOGETHER: usize = 64;

/// The store as one call has it: its locks, and the writes that wait for the guest to return.
pub struct Records {
    store: Store,
    locks: Vec<(StashKey, Option<File>)>,
    waited: Duration,
    writes: Vec<Write>,
    /// Set by a query that wants to be run again.
    pub again: Option<Again>,
}

/// One run of a query.
#[derive(Default)]
pub struct Round {
    /// From the run before.
    pub note: Option<String>,
}

pub struct Again {
    pub timeout: Duration,
    pub note: String,
}

struct Write {
    key: Key,
    how: How,
    record: Record,
    /// For each of its texts.
    max_bytes: Vec<u32>,
}

enum How {
    Put { sync: bool },
    Append,
    Delete,
}

impl Records {
    /// Runs the filters over the text parts. They are cut only then, since half a secret would not be recognised.
    pub fn filter(&mut self, runtime: &Runtime) -> Result<()> {
        let texts = self.writes.iter().flat_map(|write| &write.record.texts);
        let mut filtered: Vec<_> = texts.map(|text| text.text.clone()).collect();
        let mut wanted: Vec<_> = filtered.iter_mut().filter(|text| !text.is_empty()).collect();
        wanted.chunks_mut(FILTERED_TOGETHER).try_for_each(|texts| runtime.filter(texts))?;
        let texts = self.writes.iter_mut().flat_map(|write| write.record.texts.iter_mut().zip(&write.max_bytes));
        for ((text, &max_bytes), mut filtered) in texts.zip(filtered) {
            let (size, masked) = (filtered.len() as u32, filtered != text.text);
            filtered.truncate(filtered.floor_char_boundary(max_bytes as usize));
            *text = Text { text: filtered, size, masked };
        }
        let fits = self.writes.iter().all(|write| write.record.bytes() <= limits::RECORD_BYTES);
        anyhow::ensure!(fits, "it is over the limit of {} bytes", limits::RECORD_BYTES);
        Ok(())
    }

    /// Makes the writes in order, and unlocks.
    pub fn commit(mut self) -> Result<()> {
        for Write { key, how, record, .. } in &self.writes {
            let written = match *how {
                How::Put { sync } => self.store.put(key, record, sync),
                How::Append => self.store.append(key, record),
                How::Delete => self.store.delete(key),
            };
            written.with_context(|| format!("cannot write in {}", self.store.path().display()))?;
        }
        Ok(())
    }

    fn failure(&self, error: io::Error) -> Failure {
        match error.kind() {
            ErrorKind::InvalidData => invalid("the record is damaged"),
            _ => unavailable(format!("cannot use {}: {error}", self.store.path().display())),
        }
        .into()
    }
}

const KEY_RULE: &str = "a name is 1 to 128 letters, digits, `.`, `_` and `-`, with no `.` first, in at most one folder";

fn key(text: &str) -> Result<Key, Refusal> {
    Key::new(text).ok_or_else(|| invalid(KEY_RULE))
}

fn name(text: &str) -> Result<StashKey, Refusal> {
    text.parse().map_err(|_| invalid(KEY_RULE))
}

fn entry((offset, record): (u64, Record)) -> wit::Entry {
    let text = |Text { text, size, masked }| wit::Text { text, size, masked };
    wit::Entry { offset, data: record.data, texts: record.texts.into_iter().map(text).collect() }
}

impl Access {
    fn records(&mut self, scene: &Scene) -> Result<&mut Records, Refusal> {
        let policy = self.policy.as_ref().ok_or_else(|| unavailable("it has no name yet"))?;
        Ok(self.effects.records.get_or_insert_with(|| Records {
            store: Store::new(&scene.project, policy),
            locks: Vec::new(),
            waited: Duration::ZERO,
            writes: Vec::new(),
            again: None,
        }))
    }

    fn may_change(&self, scene: &Scene) -> Result<(), Refusal> {
        if scene.round.is_some() { Err(invalid("a query cannot change records")) } else { self.unless_sealed() }
    }

    fn write(&mut self, call: &str, name: &str, how: How, data: String, drafts: Vec<wit::Draft>) -> Reply<()> {
        self.checked(call, Grant::Records, |access, scene| {
            access.may_change(scene)?;
            let max_bytes = drafts.iter().map(|draft| draft.max_bytes).collect();
            let texts = drafts.into_iter().map(|draft| Text { text: draft.text, size: 0, masked: false }).collect();
            let (record, writes) = (Record { data, texts }, &mut access.records(scene)?.writes);
            let bytes = record.bytes();
            let before: usize = writes.iter().map(|write| write.record.bytes()).sum();
            Spent::check("bytes in a record's structured part", record.data.len(), limits::RECORD_DATA_BYTES)?;
            let texts: usize = writes.iter().map(|write| write.record.texts.len()).sum();
            Spent::check("texts written to records", texts + record.texts.len(), limits::RECORD_TEXTS)?;
            Spent::check("bytes written to records", before + bytes, limits::TRANSFER_BYTES)?;
            Spent::check("writes to records", writes.len() + 1, limits::RECORD_WRITES)?;
            writes.push(Write { key: key(name)?, how, record, max_bytes });
            Ok(((), bytes))
        })
    }

    fn page(
        &mut self,
        call: &str,
        name: &str,
        count: u32,
        read: impl FnOnce(&File, usize) -> io::Result<log::Page>,
    ) -> Reply<wit::Page> {
        self.checked(call, Grant::Records, |access, scene| {
            if count as usize > limits::PAGE_RECORDS {
                return Err(invalid(&format!("at most {} records can be read at once", limits::PAGE_RECORDS)).into());
            }
            let records = access.records(scene)?;
            let file = records.store.file(&key(name)?);
            let page = file.and_then(|file| file.map(|file| read(&file, count as usize)).transpose());
            let log::Page { records, damaged, start, end, more } =
                page.map_err(|error| records.failure(error))?.unwrap_or_default();
            let entries = records.into_iter().map(entry).collect();
            Ok((wit::Page { entries, damaged, start, end, more }, (end - start) as usize))
        })
    }
}

impl wit::Host for Access {
    fn get(&mut self, name: String) -> Reply<Option<wit::Entry>> {
        self.checked("records.get", Grant::Records, |access, scene| {
            let records = access.records(scene)?;
            let record = records.store.get(&key(&name)?).map_err(|error| records.failure(error))?;
            let bytes = record.as_ref().map_or(0, Record::bytes);
            Ok((record.map(|record| entry((0, record))), bytes))
        })
    }

    fn list(&mut self, folder: String) -> Reply<Vec<String>> {
        self.checked("records.list", Grant::Records, |access, scene| {
            let records = access.records(scene)?;
            let keys = records.store.list(&name(&folder)?).map_err(|error| records.failure(error))?;
            Ok((keys.iter().map(StashKey::to_string).collect(), keys.iter().map(|key| key.as_str().len()).sum()))
        })
    }

    fn read(&mut self, name: String, start: u64, count: u32) -> Reply<wit::Page> {
        self.page("records.read", &name, count, |file, count| log::read(file, start, count))
    }

    fn read_back(&mut self, name: String, end: Option<u64>, count: u32) -> Reply<wit::Page> {
        self.page("records.read-back", &name, count, |file, count| log::read_back(file, end, count))
    }

    fn lock(&mut self, lock: String) -> Reply<()> {
        self.checked("records.lock", Grant::Records, |access, scene| {
            access.may_change(scene)?;
            let name = name(&lock)?;
            access.records(scene)?;
            let wanted =
                |records: &&mut Records| !scene.rehearsal && records.locks.iter().all(|(held, _)| *held != name);
            if let Some(records) = access.effects.records.as_mut().filter(wanted) {
                Spent::check("locks", records.locks.len() + 1, limits::RECORD_LOCKS)?;
                // Waiting is off the guest's time, so it has a bound of its own for the whole call.
                let (start, patience) = (Instant::now(), limits::RECORD_LOCK_TIME.saturating_sub(records.waited));
                let file = access.clock.excusing(|| records.store.lock(&name, patience));
                records.waited += start.elapsed();
                records.locks.push((name, file.map_err(|error| records.failure(error))?));
            }
            Ok(((), 0))
        })
    }

    fn put(&mut self, name: String, data: String, texts: Vec<wit::Draft>, sync: bool) -> Reply<()> {
        self.write("records.put", &name, How::Put { sync }, data, texts)
    }

    fn append(&mut self, name: String, data: String, texts: Vec<wit::Draft>) -> Reply<()> {
        self.write("records.append", &name, How::Append, data, texts)
    }

    fn delete(&mut self, name: String) -> Reply<()> {
        self.write("records.delete", &name, How::Delete, String::new(), Vec::new())
    }

    fn again(&mut self, timeout_ms: u32, note: String) -> Reply<()> {
        self.checked("records.again", Grant::Records, |access, scene| {
            scene.round.as_ref().ok_or_else(|| unavailable("only a query can wait"))?;
            let bytes = note.len();
            Spent::check("bytes in a note", bytes, limits::TIMER_NOTE_BYTES)?;
            access.records(scene)?.again = Some(Again { timeout: Duration::from_millis(timeout_ms.into()), note });
            Ok(((), bytes))
        })
    }

    fn note(&mut self) -> Reply<Option<String>> {
        self.checked("records.note", Grant::Records, |_, scene| {
            let note = scene.round.as_ref().and_then(|round| round.note.clone());
            Ok((note, 0))
        })
    }
}
