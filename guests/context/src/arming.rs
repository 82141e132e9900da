//! `kibitz arm`, and the marker that it leaves.

use kibitz_sdk::*;

use crate::pane::{Pane, stashed};
use crate::{heartbeat, refuse};

pub const USAGE: &str = "on | off | status | run -- PROGRAM [ARG]...";

/// In the pane's stash: its identity, and the process that arming ends with or [`FOR_GOOD`]. Other policies are
/// offered a value of the same name.
const MARKER: &str = "armed";
const FOR_GOOD: &str = "-";
/// In the project's stash, which outlives a tmux server: the ids of the panes that were last armed.
/// It never arms anything, and only lets `status` say why a pane is unarmed.
const HISTORY: &str = "armed-panes";
const HISTORY_LENGTH: usize = 64;

enum Marker {
    Absent,
    Valid { for_good: bool },
    Stale(&'static str),
}

fn marker(pane: &Pane) -> Result<Marker> {
    Ok(match stashed(Scope::Pane, MARKER)? {
        Some([identity, _]) if identity != pane.facts.identity => Marker::Stale("the pane has been respawned"),
        Some([_, process]) if process == FOR_GOOD => Marker::Valid { for_good: true },
        Some([_, process]) if pane.facts.processes.contains(&process) => Marker::Valid { for_good: false },
        Some(_) => Marker::Stale("the program that it was armed for is no longer running here"),
        None if stash::get(Scope::Pane, MARKER)?.is_some() => Marker::Stale("it cannot be read"),
        None => Marker::Absent,
    })
}

pub fn is_armed(pane: &Pane) -> Result<bool> {
    Ok(matches!(marker(pane)?, Marker::Valid { .. }))
}

/// Brings what other policies are told up to date.
pub fn publish(pane: &Pane) -> Result<()> {
    match marker(pane)? {
        Marker::Absent => Ok(()),
        marker => Ok(facts::publish(Scope::Pane, MARKER, matches!(marker, Marker::Valid { .. }).then_some("yes"))?),
    }
}

pub fn run(context: &Context, args: &[&str], by_model: bool) -> Result<Outcome> {
    let Some(pane) = Pane::own(context)? else {
        return Ok(refuse(4, "there is no pane to arm: this is not in tmux, or does not speak for its pane"));
    };
    match (args, pane.facts.processes.first()) {
        (["on"], _) => set(&pane, Some(FOR_GOOD)).and_then(|()| heartbeat::ensure(&pane))?,
        (["off"], _) => set(&pane, None)?,
        (["run", "--", _, ..], Some(process)) if !by_model => {
            // `arm on` outlasts any program, and must outlast one that fails to start.
            if !matches!(marker(&pane)?, Marker::Valid { for_good: true }) {
                set(&pane, Some(process))?;
            }
        }
        ([] | ["status"], _) => {}
        _ => return Ok(refuse(2, &format!("usage: kibitz arm {USAGE}"))),
    }
    status(&pane).map(|line| Outcome::print(&line))
}

fn set(pane: &Pane, until: Option<&str>) -> Result<()> {
    match until {
        Some(until) => stash::put(Scope::Pane, MARKER, &format!("{} {until}", pane.facts.identity))?,
        None => stash::delete(Scope::Pane, MARKER)?,
    }
    facts::publish(Scope::Pane, MARKER, until.map(|_| "yes"))?;
    let history = stash::get(Scope::Project, HISTORY)?.unwrap_or_default();
    let others = history.lines().filter(|id| *id != pane.facts.id);
    let ids: Vec<_> = until.map(|_| pane.facts.id.as_str()).into_iter().chain(others).take(HISTORY_LENGTH).collect();
    stash::put(Scope::Project, HISTORY, &ids.join("\n"))?;
    pane.log("arm", if until.is_some() { "ON" } else { "OFF" }, "asked");
    Ok(())
}

fn status(pane: &Pane) -> Result<String> {
    let id = &pane.facts.id;
    let was_armed =
        || stash::get(Scope::Project, HISTORY).map(|ids| ids.unwrap_or_default().lines().any(|old| old == id));
    let state = match marker(pane)? {
        Marker::Valid { for_good: true } => "armed".into(),
        Marker::Valid { for_good: false } => "armed until its program exits".into(),
        Marker::Stale(why) => format!("unarmed (stale marker: {why})"),
        Marker::Absent if was_armed()? => format!(
            "unarmed (stale marker: it was for a {id} of another tmux server, or the policy was disabled since)"
        ),
        Marker::Absent => "unarmed".into(),
    };
    let halted = if send::halted()? { "; halted, so nothing is typed until `kibitz halt --off`" } else { "" };
    Ok(format!("[kibitz] pane {id} is {state}{halted}"))
}
