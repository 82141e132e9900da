//! Getting a message into another agent's composer: once, in order, and accounted for.

pub mod bell;
pub mod courier;
pub mod frame;
pub mod gate;
pub mod keyboard;
pub mod outbox;
pub mod state;
pub mod survey;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::agents::turn::HEADER;
use crate::ids::MessageId;
use crate::pair::Seat;
use crate::paths::Paths;
use crate::tmux::Pane;
use crate::{files, process};
use outbox::{Locked, Message, Queue, Receipt};
use state::{Cause, State};

/// How long a command waits to say what became of its message.
const REPORT: Duration = Duration::from_secs(2);
/// How long a message is held before the user hears of it.
const HELD: Duration = Duration::from_millis(500);

/// Binds `message` to the agent now in its pane, and adds it to the queue.
pub fn bind_and_push(locked: &mut Locked<'_>, id: &MessageId, steer: bool, mut message: Message) -> Result<()> {
    message.receiver = process::foreground_agent(message.to.pid).filter(|_| !message.to.dead);
    let state = match message.receiver {
        Some(_) => bell::hang(locked).map(|()| State::Queued)?,
        None => State::Failed(if message.to.dead { Cause::PaneGone } else { Cause::NoAgent }),
    };
    locked.push(id, steer, state, &message)
}

/// Queues a message, unless one with its id has been. One over `limit` is cut, and kept whole in a file.
pub fn enqueue(paths: &Paths, id: &MessageId, steer: bool, limit: usize, mut message: Message) -> Result<Queue> {
    let queue = Queue::of(paths, &message.to);
    let mut locked = queue.create()?;
    if !locked.knows(id) {
        if message.text.len() > limit {
            let whole = outbox::whole_path(paths, id);
            files::write_private(&whole, message.text.as_bytes())?;
            message.text = frame::cut(&message.text, limit, &whole);
        }
        bind_and_push(&mut locked, id, steer, message)?;
    }
    drop(locked);
    bell::ring(&queue).context("the message is queued, but no courier could start")?;
    Ok(queue)
}

/// Settles the typed messages that `prompt`, just reported by the agent in `pane`, contains. Codex can hand
/// several back as one prompt, and each copy settles one message, the oldest that fits.
pub fn acknowledge(paths: &Paths, pane: &Pane, prompt: &str, receipt: &Receipt) -> Result<()> {
    let queue = Queue::of(paths, pane);
    if !prompt.contains(HEADER) || !queue.dir.is_dir() {
        return Ok(());
    }
    let mut locked = queue.lock()?;
    let typed = locked.entries.iter().filter(|entry| matches!(entry.state, State::Typed | State::Unconfirmed(_)));
    let text = |entry| Some(frame::normalise(locked.read(entry).ok()?.text.strip_prefix(HEADER)?));
    let mut typed: Vec<_> = typed.filter_map(|entry| Some((entry.clone(), text(entry)?))).collect();
    for piece in prompt.split(HEADER).skip(1).map(frame::normalise) {
        // The longest fit, since one message can be the start of another, and one still awaited before one given up on.
        let fits = typed.iter().enumerate().filter(|(_, (_, text))| piece.starts_with(text));
        let best = fits.min_by_key(|(_, (entry, text))| (std::cmp::Reverse(text.len()), entry.state != State::Typed));
        if let Some((index, _)) = best {
            locked.finish(&typed.remove(index).0, Some(receipt))?;
        }
    }
    drop(locked);
    bell::ring(&queue)
}

/// Settles a typed `/clear`, now that the agent in `pane` has reported one.
pub fn acknowledge_clear(paths: &Paths, pane: &Pane, receipt: &Receipt) -> Result<()> {
    let queue = Queue::of(paths, pane);
    let typed = |entry: &outbox::Entry| entry.clears && matches!(entry.state, State::Typed | State::Unconfirmed(_));
    let Some(entry) = queue.entries().into_iter().rfind(typed) else { return Ok(()) };
    queue.lock()?.finish(&entry, Some(receipt))?;
    bell::ring(&queue)
}

/// Waits briefly for a message to be received, held or failed.
pub fn await_outcome(queue: &Queue, id: &MessageId) -> State {
    let start = Instant::now();
    loop {
        match queue.state_of(id).unwrap_or(State::Dropped) {
            State::Queued | State::Typed if start.elapsed() < REPORT => {
                std::thread::sleep((start.elapsed() / 8).max(Duration::from_millis(1)));
            }
            state => return state,
        }
    }
}

/// A line for the newest held, unconfirmed and failed message of each pane in the window.
pub fn troubles(paths: &Paths, seat: &Seat) -> Vec<String> {
    let mut lines = Vec::new();
    for pane in seat.panes() {
        let queue = Queue::of(paths, pane);
        let mut entries = queue.entries();
        entries
            .retain(|entry| entry.state.reason().is_some() && (!entry.state.is_waiting() || queue.age(entry) >= HELD));
        entries.reverse();
        entries.sort_by_key(|entry| entry.state.word());
        entries.dedup_by_key(|entry| entry.state.word());
        lines.extend(entries.iter().map(|entry| {
            format!("message {} for pane {} is {}. See `kibitz outbox`.", entry.id, pane.id, entry.state)
        }));
    }
    lines
}

/// Makes every courier leave. What they had not typed stays in its queue.
pub fn stop_couriers(paths: &Paths) {
    bell::silence(paths);
    let start = Instant::now();
    for post in Queue::all(paths).iter().filter_map(|queue| std::fs::File::open(queue.dir.join("courier")).ok()) {
        let _ = files::wait_for_lock(&post, (2 * crate::limits::IO_TIME).saturating_sub(start.elapsed()));
    }
}
