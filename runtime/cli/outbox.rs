//! `kibitz outbox`.

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::ui;
use crate::delivery::courier::{self, Way};
use crate::delivery::outbox::{Entry, Message, Queue};
use crate::delivery::state::{Doubt, State};
use crate::delivery::{self, bell, frame, keyboard};
use crate::ids::{MessageId, PaneId, PolicyName};
use crate::log::Time;
use crate::pair::Seat;
use crate::paths::Paths;
use crate::text::one_line;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    /// Take in every window's messages, as happens outside tmux
    #[arg(long, global = true)]
    everywhere: bool,
}

/// An id may be cut short. Without one, each action takes the only message that it could mean.
#[derive(clap::Subcommand)]
enum Action {
    /// Print a message's text
    Show { id: Option<String> },
    /// Queue a failed or unconfirmed message again, for whichever agent is now in that seat
    Retry { id: Option<String> },
    /// Delete a message
    Drop {
        id: Option<String>,
        /// Delete all that are listed
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Paste a message with no check of the screen and no submit key
    Paste { id: Option<String> },
}

#[derive(Serialize)]
pub struct Row {
    pub id: MessageId,
    pub state: &'static str,
    pub reason: Option<String>,
    pub to: String,
    from: Option<PaneId>,
    policy: Option<PolicyName>,
    bytes: usize,
    created: Time,
}

struct Listed {
    queue: Queue,
    entry: Entry,
    /// None if its file is damaged.
    message: Option<Message>,
}

/// The messages of the window of `seat`, or without one all of them, oldest first for each pane.
fn listed(paths: &Paths, seat: Option<&Seat>) -> Vec<Listed> {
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
    fn row(&self) -> Row {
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

    fn message(&self) -> Result<&Message> {
        self.message.as_ref().with_context(|| format!("the file of message {} is damaged; drop it", self.entry.id))
    }
}

pub fn rows(paths: &Paths, seat: Option<&Seat>) -> Vec<Row> {
    listed(paths, seat).iter().map(Listed::row).collect()
}

fn pick(all: Vec<Listed>, id: Option<&str>, likely: impl Fn(State) -> bool) -> Result<Listed> {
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

pub fn cmd_outbox(paths: &Paths, args: Args) -> Result<()> {
    let seat = if args.everywhere { None } else { ui::here(paths, None)? };
    let all = listed(paths, seat.as_ref());
    match args.action {
        None if args.json => ui::json(&all.iter().map(Listed::row).collect::<Vec<_>>()),
        None if all.is_empty() => Ok(ui::progress("the outbox is empty")?),
        None => {
            let cells = |row: Row| {
                let policy = row.policy.map(|policy| policy.to_string()).unwrap_or_default();
                [
                    row.id.to_string(),
                    ui::span(row.created.elapsed()),
                    row.to,
                    policy,
                    row.bytes.to_string(),
                    row.state.into(),
                    row.reason.unwrap_or_default(),
                ]
            };
            Ok(ui::table(
                ["ID", "AGE", "TO", "POLICY", "BYTES", "STATE", "WHY"],
                all.iter().map(Listed::row).map(cells),
            )?)
        }
        Some(Action::Show { id }) => Ok(ui::line(&pick(all, id.as_deref(), |_| true)?.message()?.text)?),
        Some(Action::Retry { id }) => retry(paths, &pick(all, id.as_deref(), |state| !state.is_pending())?),
        Some(Action::Paste { id }) => paste(paths, &pick(all, id.as_deref(), |state| matches!(state, State::Held(_)))?),
        Some(Action::Drop { all: true, .. }) => drop_all(&all),
        Some(Action::Drop { id, .. }) => drop_all(&[pick(all, id.as_deref(), |_| true)?]),
    }
}

fn drop_all(all: &[Listed]) -> Result<()> {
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
    Ok(ui::progress(format_args!("dropped {count} message{}", if count == 1 { "" } else { "s" }))?)
}

fn retry(paths: &Paths, listed: &Listed) -> Result<()> {
    let Listed { queue: old, entry, .. } = listed;
    if entry.state.is_pending() {
        bell::ring(old)?;
        return Ok(ui::progress(format_args!("message {} is still being delivered; it is {}", entry.id, entry.state))?);
    }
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
        state => Ok(ui::progress(format_args!("message {} is {state}", entry.id))?),
    }
}

fn paste(paths: &Paths, listed: &Listed) -> Result<()> {
    let (Listed { queue, entry, .. }, message) = (listed, listed.message()?);
    let (look, receiver) = match courier::survey(queue, message) {
        Way::Clear { look, receiver, .. } => (look, receiver.agent),
        Way::Held(hold) => bail!("nothing was pasted: {hold}"),
        Way::Closed(cause) => bail!("nothing was pasted; the message has {}", State::Failed(cause)),
    };
    let pasted =
        queue.advance(entry, State::Unconfirmed(Doubt::Pasted))?.context("the message has just changed; look again")?;
    let written = look.write(
        paths,
        &message.from.tmux,
        &keyboard::paste(receiver, &frame::for_receiver(receiver, &message.text)),
    )?;
    if !written {
        let mut locked = queue.lock()?;
        bell::hang(&locked)?;
        locked.advance(&pasted, entry.state)?;
    }
    bell::ring(queue)?;
    ensure!(written, "nothing was pasted, as the pane changed just then; try again");
    Ok(ui::progress(format_args!("pasted message {} into pane {}; submit it there", entry.id, message.to.id))?)
}
