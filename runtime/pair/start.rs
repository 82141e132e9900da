//! Opening and closing panes for agents.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::launch::Options;
use super::{Seat, reviewer_agent};
use crate::agents::Agent;
use crate::agents::screen::Hold;
use crate::delivery::keyboard;
use crate::ids::PaneId;
use crate::paths::{self, Paths, Scratch};
use crate::process::{self, Process};
use crate::text::one_line;
use crate::tmux::{self, Pane, Tmux};
use crate::{files, session};

/// How long an agent has to appear, and how long one with a screen that is not recognised has to stay.
const APPEAR: Duration = Duration::from_secs(30);
const SETTLE: Duration = Duration::from_secs(2);

/// What a new pane must share with its caller for both to use the same programs, config and state. tmux would
/// give it the server's values.
const SHARED: [&str; 7] =
    ["PATH", "HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"];

/// Makes a pane with the tmux command `opening`, runs `kibitz launch ARGS` in it, and waits for the agent.
pub fn open_pane(tmux: &Tmux, opening: &[&str], cwd: &Path, agent: Agent, args: Vec<OsString>) -> Result<PaneId> {
    let mut line: Vec<OsString> =
        opening.iter().chain(&["-d", "-P", "-F", "#{pane_id}", "-c"]).map(Into::into).collect();
    line.push(tmux::literal(&cwd.to_string_lossy()).into());
    line.extend(["--".into(), "/usr/bin/env".into()]);
    let (set, unset): (Vec<_>, Vec<_>) =
        SHARED.into_iter().map(|name| (name, env::var_os(name))).partition(|(_, value)| value.is_some());
    line.extend(unset.into_iter().flat_map(|(name, _)| ["-u".into(), name.into()]));
    line.extend(
        set.into_iter().map(|(name, value)| {
            [name.into(), "=".into(), value.unwrap_or_default()].into_iter().collect::<OsString>()
        }),
    );
    line.extend([paths::program("kibitz")?.into(), "launch".into(), agent.name().into()]);
    let pane: PaneId = tmux.call(line.into_iter().chain(args)).run()?.trim().parse()?;

    // The launcher has set remain-on-exit, so that an agent's last words can be read.
    if let Err(error) = await_agent(tmux, &pane, agent) {
        let screen =
            tmux.call(["capture-pane", "-p", "-J", "-S", "-20", "-t", pane.as_str()]).run().unwrap_or_default();
        let said: Vec<_> = screen
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("Pane is dead"))
            .collect();
        let _ = tmux.call(["kill-pane", "-t", pane.as_str()]).run();
        let said =
            if said.is_empty() { String::new() } else { format!(", saying: {}", one_line(&said.join(" | "), 600)) };
        bail!("{agent} failed to start: {error:#}{said}");
    }
    tmux.call(["set-option", "-p", "-u", "-t", pane.as_str(), "remain-on-exit"]).run()?;
    Ok(pane)
}

fn await_agent(tmux: &Tmux, pane: &PaneId, agent: Agent) -> Result<()> {
    let (start, mut appeared) = (Instant::now(), None);
    loop {
        let look = keyboard::look(tmux, pane).ok().filter(|look| !look.dead).context("it exited at once")?;
        if process::foreground_agent(look.pane_pid).is_some() {
            let drawn = agent.composer(&look.screen).hold() != Some(Hold::Unrecognised);
            if drawn || appeared.get_or_insert_with(Instant::now).elapsed() > SETTLE {
                return Ok(());
            }
        } else if start.elapsed() > APPEAR {
            bail!("no `{agent}` process appeared in its pane");
        }
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// The folder that the agent of a pane works in, or else this process's.
fn folder_of(pane: &Pane) -> Result<PathBuf> {
    process::foreground_agent(pane.pid)
        .and_then(|agent| Process::cwd(agent.pid))
        .map_or_else(|| env::current_dir().context("cannot find the current folder"), Ok)
}

/// The folder of the lock that each window takes to seat a reviewer.
pub fn locks(paths: &Paths) -> PathBuf {
    paths.scratch(Scratch::Locks)
}

pub enum Started {
    New(PaneId),
    /// The window had a reviewer already.
    Existing(Pane),
}

/// Seats a reviewer beside the pane of `seat`.
pub fn reviewer(paths: &Paths, seat: &Seat, agent: Agent, options: &Options) -> Result<Started> {
    let host = seat.own();
    let _one_at_a_time = files::lock(&locks(paths).join(format!("{}{}", host.server, host.window)), 2 * APPEAR)?;
    let seat = seat.refreshed()?;
    match seat.reviewer() {
        Some(reviewer) if reviewer.dead => drop(stop(paths, &seat)?),
        Some(reviewer) => return Ok(Started::Existing(reviewer.clone())),
        None => {}
    }
    let args =
        options.writable.then_some("--writable").into_iter().chain(["--"]).map(Into::into).chain(options.args.clone());
    let pane = open_pane(
        &seat.tmux,
        &["split-window", "-h", "-t", host.id.as_str()],
        &folder_of(host)?,
        agent,
        args.collect(),
    )?;
    let option = |name, value| ["set-option", "-p", "-t", pane.as_str(), name, value];
    seat.tmux
        .call(option(tmux::LABEL_OPTION, agent.reviewer_label()))
        .then(option(tmux::HOST_OPTION, host.id.as_str()))
        .run()?;
    Ok(Started::New(pane))
}

/// Closes the window's reviewer, and returns the agent and pane that it was.
pub fn stop(paths: &Paths, seat: &Seat) -> Result<Option<(Agent, PaneId)>> {
    let Some((agent, reviewer)) = seat.reviewer().and_then(|pane| Some((reviewer_agent(pane)?, pane))) else {
        return Ok(None);
    };
    if let Some(pair) = seat.pair() {
        // That is how the host's next hook knows that the reviewer was meant to go.
        let _ = std::fs::remove_file(session::pane_link(paths, pair.host));
    }
    seat.tmux.call(["kill-pane", "-t", reviewer.id.as_str()]).run()?;
    Ok(Some((agent, reviewer.id.clone())))
}
