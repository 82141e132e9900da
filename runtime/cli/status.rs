//! `kibitz status`.

use std::process::ExitCode;

use anyhow::Result;

use super::ui;
use crate::agents::Agent;
use crate::clock::Time;
use crate::ids::{Label, PaneId};
use crate::overview::pair::{Side, Status, gather};
use crate::paths::Paths;
use crate::text::one_line;

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long, conflicts_with = "line")]
    json: bool,
    /// Print one line, for a tmux status bar: #(kibitz status --line --pane #{pane_id})
    #[arg(long)]
    line: bool,
    /// A pane of the window to show [default: this one]
    #[arg(long, value_name = "ID")]
    pane: Option<PaneId>,
}

pub fn cmd_status(paths: &Paths, args: &Args) -> Result<ExitCode> {
    let seat = ui::here(paths, args.pane.as_ref())?;
    let status = seat.map(|seat| gather(paths, &seat)).transpose()?.unwrap_or_default();
    if args.json {
        ui::json(&status)?;
    } else if args.line {
        ui::line(status.line())?;
    } else {
        status.print()?;
    }
    Ok(if status.reviewer.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Status {
    fn line(&self) -> String {
        let Some(reviewer) = &self.reviewer else { return String::new() };
        let state = format!("kibitz: {} {}", reviewer.agent.map_or("reviewer", Agent::name), reviewer.state);
        let last = self.turns.last();
        let problem = self.problems.last().is_some_and(|problem| last.is_none_or(|turn| problem.time >= turn.time));
        let last = last
            .filter(|turn| turn.message.is_none() || turn.outcome == "received")
            .and_then(|turn| turn.reason.as_deref());
        let last = if problem {
            Some("see kibitz status".into())
        } else {
            last.map(|reason| one_line(reason, 32).replace('#', "##"))
        };
        ui::list([state].into_iter().chain(self.counts()).chain(last))
    }

    fn print(&self) -> Result<()> {
        let ago = |time: Time| format!("  {} ago", ui::span(time.elapsed()));
        if self.reviewer.is_none() {
            ui::progress("no reviewer is running in this window; `kibitz start` seats one")?;
        } else {
            let row = |part: &str, side: &Option<Side>| match side {
                None => [part.into(), "gone".into(), String::new(), String::new(), String::new()],
                Some(side) => {
                    let name =
                        side.label.as_ref().map(Label::as_str).or(side.agent.map(Agent::name)).unwrap_or("no agent");
                    [part.into(), name.into(), side.pane.to_string(), side.place.clone(), side.state.into()]
                }
            };
            ui::table([""; 5], [row("host", &self.host), row("reviewer", &self.reviewer)])?;
            ui::line(format_args!(
                "\nqueue: {}",
                if self.queue.is_empty() { "empty".into() } else { ui::list(self.counts()) }
            ))?;
        }
        let mut reasons: Vec<_> = self
            .queue
            .iter()
            .filter_map(|row| Some(format!("  {} for {}: {}", row.state, row.to, row.reason.as_ref()?)))
            .collect();
        reasons.dedup();
        reasons.iter().try_for_each(ui::line)?;
        if !self.turns.is_empty() {
            ui::line("\nlast turns:")?;
            ui::table(
                [""; 3],
                self.turns
                    .iter()
                    .map(|turn| [ago(turn.time), turn.outcome.into(), turn.reason.clone().unwrap_or_default()]),
            )?;
        }
        if !self.problems.is_empty() {
            ui::line("\nproblems:")?;
            ui::table([""; 2], self.problems.iter().map(|problem| [ago(problem.time), problem.text.clone()]))?;
        }
        Ok(())
    }
}
