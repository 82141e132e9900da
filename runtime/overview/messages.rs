//! The messages in the outbox, and what the user can do about them.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::clock::Time;
use crate::delivery::outbox::{Entry, Message, Queue};
use crate::delivery::state::State;
use crate::delivery::{self, bell};
use crate::ids::{MessageId, PaneId, PolicyName};
use crate::pair::Seat;
use crate::paths::Paths;
use crate::text::one_line;

#[derive(Serialize)]
pub struct Row {
    pub id: MessageId,
    pub state: &'static str,
    pub reason: Option<String>,
    pub to: String,
    pub from: Option<PaneId>,
    pub policy: Option<PolicyName>,
    pub bytes: usize,
    pub created: Time,
}

pub struct Listed {
    pub queue: Queue,
    pub entry: Entry,
    /// None if its file is damaged.
    pub message: Option<Message>,
}

/// The messages of the window of `seat`, or without one all of them, oldest first for each pane.
pub fn listed(paths: &Paths, seat: Option<&Seat>) -> Vec<Listed> {
    let mut all = Vec::new();
    for queue in Queue::all(paths) {
        let Ok(locked) = queue.lock() else { continue };
        // The pane may be gone, and then only its messages know what window it was in.
        let here = seat.is_none_or(|seat| {
            let same_window =
                |message: Message| message.to.server == seat.own().server && message.to.window == seat.own().window;
            seat.panes().any(|pane| pane.key() == queue.key)
                || locked.entries.last().is_some_and(|entry| locked.read(entry).is_ok_and(same_window))
        });
        let entries = locked.entries.iter().filter(|_| here);
        all.extend(entries.map(|entry| Listed {
            queue: queue.clone(),
            entry: entry.clone(),
            message: locked.read(entry).ok(),
        }));
    }
    all
}

impl Listed {
    pub fn row(&self) -> Row {
        let message = self.message.as_ref();
        Row {
            id: self.entry.id.clone(),
            state: self.entry.state.word(),
            reason: self.entry.state.reason(),
            to: message.map_or("?".into(), |message| format!("{} {}", message.target, message.to.id)),
            from: message.map(|message| message.from.own().id.clone()),
            policy: message.map(|message| message.policy.clone()),
            bytes: message.map_or(0, |message| message.text.len()),
            created: message.map(|message| message.created).unwrap_or_default(),
        }
    }

    pub fn message(&self) -> Result<&Message> {
        self.message.as_ref().with_context(|| format!("the file of message {} is damaged; drop it", self.entry.id))
    }
}

pub fn rows(paths: &Paths, seat: Option<&Seat>) -> Vec<Row> {
    listed(paths, seat).iter().map(Listed::row).collect()
}

pub fn pick(all: Vec<Listed>, id: Option<&str>, likely: impl Fn(State) -> bool) -> Result<Listed> {
    let fits = |listed: &Listed| {
        id.map_or(likely(listed.entry.state), |id| !id.is_empty() && listed.entry.id.as_str().starts_with(id))
    };
    let mut found: Vec<_> = all.into_iter().filter(fits).collect();
    ensure!(found.len() < 2, "that could be any of {} messages; give the id from `kibitz outbox`", found.len());
    found.pop().with_context(|| {
        format!(
            "there is no such message{} in the outbox",
            id.map(|id| format!(" as `{}`", one_line(id, 20))).unwrap_or_default()
        )
    })
}

/// Returns what to tell the user.
pub fn drop_all(all: &[Listed]) -> Result<String> {
    let mut count = 0;
    for together in all.chunk_by(|a, b| a.queue.key == b.queue.key) {
        let queue = &together[0].queue;
        let mut locked = queue.lock()?;
        for entry in
            locked.entries.clone().iter().filter(|entry| together.iter().any(|listed| listed.entry.id == entry.id))
        {
            locked.finish(entry, None)?;
            count += 1;
        }
        drop(locked);
        bell::ring(queue)?;
    }
    Ok(format!("dropped {count} message{}", if count == 1 { "" } else { "s" }))
}

/// Returns what to tell the user.
pub fn retry(paths: &Paths, listed: &Listed) -> Result<String> {
    let Listed { queue: old, entry, .. } = listed;
    if entry.state.is_pending() {
        bell::ring(old)?;
        return Ok(format!("message {} is still being delivered; it is {}", entry.id, entry.state));
    }
    ensure!(!entry.clears, "a clear is never typed twice; have its policy ask for another");
    let mut message = listed.message()?.clone();
    message.from = message.from.refreshed().context("the pane that sent it is gone; `kibitz outbox show` prints it")?;
    message.to = message.from.find(&message.target)?.clone();
    let queue = Queue::of(paths, &message.to);
    let mut source = old.lock()?;
    ensure!(source.entries.contains(entry), "message {} has just changed; look again", entry.id);
    if queue.key == old.key {
        delivery::bind_and_push(&mut source, &entry.id, entry.steer, message)?;
    } else {
        delivery::bind_and_push(&mut queue.create()?, &entry.id, entry.steer, message)?;
    }
    if source.entries.contains(entry) {
        source.remove(entry)?;
    }
    drop(source);
    bell::ring(&queue)?;
    match delivery::await_outcome(&queue, &entry.id) {
        state @ State::Failed(_) => bail!("message {} {state}", entry.id),
        state => Ok(format!("message {} is {state}", entry.id)),
    }
}
