//! `kibitz outbox`.

use anyhow::{Context, Result, bail, ensure};

use super::ui;
use crate::delivery::state::{Doubt, State};
use crate::delivery::survey::{Way, survey};
use crate::delivery::{bell, keyboard};
use crate::overview::messages::{Listed, Row, drop_all, listed, pick, retry};
use crate::paths::Paths;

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
        Some(Action::Retry { id }) => {
            Ok(ui::progress(retry(paths, &pick(all, id.as_deref(), |state| !state.is_pending())?)?)?)
        }
        Some(Action::Paste { id }) => paste(paths, &pick(all, id.as_deref(), |state| matches!(state, State::Held(_)))?),
        Some(Action::Drop { all: true, .. }) => Ok(ui::progress(drop_all(&all)?)?),
        Some(Action::Drop { id, .. }) => Ok(ui::progress(drop_all(&[pick(all, id.as_deref(), |_| true)?])?)?),
    }
}

fn paste(paths: &Paths, listed: &Listed) -> Result<()> {
    let (Listed { queue, entry, .. }, message) = (listed, listed.message()?);
    let (look, receiver) = match survey(queue, message) {
        Way::Clear { look, receiver, .. } => (look, receiver.agent),
        Way::Held(hold) => bail!("nothing was pasted: {hold}"),
        Way::Closed(cause) => bail!("nothing was pasted; the message has {}", State::Failed(cause)),
    };
    let pasted =
        queue.advance(entry, State::Unconfirmed(Doubt::Pasted))?.context("the message has just changed; look again")?;
    let written = look.write(paths, &message.from.tmux, &keyboard::paste(receiver, &receiver.defuse(&message.text)))?;
    if !written {
        let mut locked = queue.lock()?;
        bell::hang(&locked)?;
        locked.advance(&pasted, entry.state)?;
    }
    bell::ring(queue)?;
    ensure!(written, "nothing was pasted, as the pane changed just then; try again");
    Ok(ui::progress(format_args!("pasted message {} into pane {}; submit it there", entry.id, message.to.id))?)
}
