//! `kibitz inspect`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::ui;
use crate::agents::Agent;
use crate::agents::screen::Screen;
use crate::delivery::keyboard;
use crate::ids::PaneId;
use crate::process;
use crate::text::one_line;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether a message could be typed on a screen: `ready` or `hold: <reason>`
    Screen(ScreenArgs),
    /// List the turns of a transcript's live branch, oldest first
    Transcript {
        #[arg(long, default_value = "claude")]
        agent: Agent,
        /// Print each turn whole, a JSON object a line
        #[arg(long)]
        json: bool,
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct ScreenArgs {
    #[arg(long, required_unless_present = "pane")]
    agent: Option<Agent>,
    /// The cursor's column and row, from 0
    #[arg(long, value_name = "X,Y", value_parser = cursor, required_unless_present = "pane")]
    cursor: Option<(usize, usize)>,
    #[arg(long)]
    cursor_hidden: bool,
    /// The pane's title
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    title: String,
    /// Read a live pane instead of a file
    #[arg(long, value_name = "ID", conflicts_with_all = ["file", "cursor"])]
    pane: Option<PaneId>,
    /// What `tmux capture-pane -e -p` printed
    #[arg(required_unless_present = "pane")]
    file: Option<PathBuf>,
}

fn cursor(text: &str) -> Result<(usize, usize)> {
    let (x, y) = text.split_once(',').context("expected X,Y")?;
    Ok((x.trim().parse()?, y.trim().parse()?))
}

pub fn cmd_inspect(command: Command) -> Result<()> {
    match command {
        Command::Screen(args) => screen(args),
        Command::Transcript { agent, json, file } => {
            let turns: std::io::Result<Vec<_>> = agent.read_transcript(&file)?.collect();
            let turns = turns.with_context(|| format!("cannot read {}", file.display()))?;
            if turns.is_empty() && !json {
                return Ok(ui::progress(format_args!("{} holds no turn of {agent}'s", file.display()))?);
            }
            if json {
                return turns.iter().rev().try_for_each(|turn| Ok(ui::line(serde_json::to_string(turn)?)?));
            }
            let rows = turns.iter().rev().map(|turn| {
                let prompts: Vec<_> = turn
                    .prompts
                    .iter()
                    .map(|prompt| format!("{}: {}", prompt.origin.word(), one_line(&prompt.text, 60)))
                    .collect();
                [turn.state.word().into(), prompts.join("\n"), one_line(turn.reply.as_deref().unwrap_or_default(), 60)]
            });
            Ok(ui::table(["STATE", "PROMPTS", "REPLY"], rows)?)
        }
    }
}

fn screen(args: ScreenArgs) -> Result<()> {
    let (agent, screen) = match (args.pane, args.file) {
        (Some(pane), _) => {
            let look = keyboard::look(&ui::server(), &pane)?;
            (args.agent.or_else(|| Some(process::foreground_agent(look.pane_pid)?.agent)), look.screen)
        }
        (None, file) => {
            let file = file.unwrap_or_default();
            let bytes = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            (
                args.agent,
                Screen::new(
                    &String::from_utf8_lossy(&bytes),
                    args.cursor.unwrap_or_default(),
                    !args.cursor_hidden,
                    &args.title,
                ),
            )
        }
    };
    let hold = agent.context("no agent is running in that pane")?.composer(&screen).hold();
    Ok(ui::line(hold.map_or("ready".into(), |hold| format!("hold: {hold}")))?)
}
