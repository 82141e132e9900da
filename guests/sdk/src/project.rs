//! The fake host's records, and its accounts of turns.

use std::collections::BTreeMap;

use crate::fake::{Answer, granted};
use crate::*;

/// Several sessions share one host's records: change its `session` between calls.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// Each key's records, of which a key that is not a log has one. None stands for a damaged record.
    pub records: BTreeMap<String, Vec<Option<Entry>>>,
    /// What the last call of `records::again` asked for.
    pub again: Option<(u32, String)>,
    /// What `records::note` gives.
    pub note: Option<String>,
    /// The steps of each turn that has any, by its id.
    pub steps: BTreeMap<String, Vec<Step>>,
    /// The same for its subagents' turns.
    pub errands: BTreeMap<String, Vec<Errand>>,
    /// Set while the agent has not written the end of its newest turn.
    pub unclosed: bool,
    pub shell_output: Option<String>,
}

pub mod records {
    use super::*;

    fn open<T>(call: impl FnOnce(&mut Project) -> T) -> Answer<T> {
        granted("records", |host| call(&mut host.project))
    }

    fn entry(offset: usize, data: &str, drafts: &[Draft]) -> Option<Entry> {
        let text = |Draft { text, max_bytes }: &Draft| Text {
            text: text[..text.floor_char_boundary(*max_bytes as usize)].into(),
            size: text.len() as u32,
            masked: false,
        };
        Some(Entry { offset: offset as u64, data: data.into(), texts: drafts.iter().map(text).collect() })
    }

    /// Offsets count records here, where the real host's count bytes.
    fn page(log: &str, backwards: bool, range: impl FnOnce(u64) -> (u64, u64)) -> Answer<Page> {
        open(|project| {
            let log = project.records.get(log).map_or(&[][..], Vec::as_slice);
            let (start, end) = range(log.len() as u64);
            let stretch = &log[start as usize..end as usize];
            let entries: Vec<_> = stretch.iter().flatten().cloned().collect();
            let more = if backwards { start > 0 } else { end < log.len() as u64 };
            Page { damaged: (stretch.len() - entries.len()) as u32, entries, start, end, more }
        })
    }

    pub fn get(key: &str) -> Answer<Option<Entry>> {
        let found = open(|project| project.records.get(key)?.first().cloned())?;
        found.map(|entry| entry.ok_or(Refusal::Invalid("the record is damaged".into()))).transpose()
    }

    pub fn list(folder: &str) -> Answer<Vec<String>> {
        let name = |key: &String| Some(key.strip_prefix(folder)?.strip_prefix('/')?.to_owned());
        open(|project| project.records.keys().filter_map(name).collect())
    }

    pub fn read(log: &str, start: u64, count: u32) -> Answer<Page> {
        page(log, false, |length| (start.min(length), (start + u64::from(count)).min(length)))
    }

    pub fn read_back(log: &str, end: Option<u64>, count: u32) -> Answer<Page> {
        page(log, true, |length| {
            let end = end.unwrap_or(length).min(length);
            (end.saturating_sub(count.into()), end)
        })
    }

    pub fn lock(_name: &str) -> Answer<()> {
        open(|_| ())
    }

    pub fn put(key: &str, data: &str, texts: &[Draft], _sync: bool) -> Answer<()> {
        open(|project| drop(project.records.insert(key.into(), vec![entry(0, data, texts)])))
    }

    pub fn append(log: &str, data: &str, texts: &[Draft]) -> Answer<()> {
        open(|project| {
            let log = project.records.entry(log.into()).or_default();
            log.push(entry(log.len(), data, texts));
        })
    }

    pub fn delete(key: &str) -> Answer<()> {
        open(|project| drop(project.records.remove(key)))
    }

    pub fn again(timeout_ms: u32, note: &str) -> Answer<()> {
        open(|project| project.again = Some((timeout_ms, note.into())))
    }

    pub fn note() -> Answer<Option<String>> {
        open(|project| project.note.clone())
    }
}

pub mod actions {
    use super::*;

    pub fn account_of(id: &str) -> Answer<Option<Account>> {
        let account = granted("transcript:actions", |host| {
            let index = host.turns.iter().position(|turn| turn.id == id)?;
            let turn = host.turns[index].clone();
            Some(Account {
                closed: index + 1 < host.turns.len() || turn.state != State::Running && !host.project.unclosed,
                steps: host.project.steps.get(id).cloned().unwrap_or_default(),
                errands: host.project.errands.get(id).cloned().unwrap_or_default(),
                omitted_errands: 0,
                ended_ms: None,
                input_tokens: 0,
                output_tokens: 0,
                turn,
            })
        })?;
        match account {
            Some(account) if account.turn.muted && granted("transcript:muted", |_| ()).is_err() => Err(Refusal::Muted),
            account => Ok(account),
        }
    }

    pub fn shell_output() -> Answer<Option<String>> {
        granted("transcript:actions", |host| host.project.shell_output.clone())
    }
}
