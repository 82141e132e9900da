//! Which pane a hook or a command speaks for. `$TMUX_PANE` is inherited, so it is only a claim.

use std::env;

use anyhow::{Context, Result};

use super::{Part, Seat, start};
use crate::agents::claude::registry;
use crate::agents::{Agent, codex};
use crate::ids::{PaneId, SessionId};
use crate::paths::Paths;
use crate::process::{self, AgentProcess, Process};
use crate::tmux::{Answer, Tmux};

const DAEMON: &str = "this Codex session runs under Codex's daemon, which does not say what pane it is in, so kibitz \
    leaves it alone. To pair it, quit and run `codex resume --no-daemon` (or use `kibitz up codex`), or set \
    `tui.terminal_title = [\"activity\", \"thread-id\"]` in Codex's config.toml";
const DETACHED: &str = "this session was moved to the background (the Left arrow does that) and no pane is known to \
    show it, so kibitz leaves it alone. To pair it again, quit and run `claude --resume` in the pane; the setting \
    `disableAgentView: true` turns that key off";
const NOT_FOREGROUND: &str = "this agent is not the program in the foreground of its tmux pane, so kibitz leaves it \
    alone. To pair it, run it directly in the pane";

/// Where a session sits.
pub enum Standing {
    Seated(Box<Seat>),
    /// Not in tmux.
    Outside,
    /// An agent that another one started, such as `claude -p`.
    Nested,
    /// It may be in a pair, but cannot be placed. The text says how to mend that.
    Lost(&'static str),
}

/// The nearest agent among this process's ancestors.
pub fn nearest_agent() -> Option<(Process, AgentProcess)> {
    process::ancestors().find_map(|process| process.agent().map(|agent| (process, agent)))
}

fn is_daemon((_, process): &(Process, AgentProcess)) -> bool {
    process.agent == Agent::Codex && process.args().iter().any(|arg| arg == "app-server")
}

/// The server in the environment. A daemon that was started outside tmux has none, and most likely serves the default.
fn likely_server() -> Tmux {
    Tmux::from_env().map(|(tmux, _)| tmux).unwrap_or_default()
}

/// The look-up of a session's pane, with tmux already at work on it.
pub struct Inquiry {
    /// The pane that the environment claims, unless a daemon's does.
    claim: Option<(Tmux, PaneId, Result<Answer>)>,
    nearest: Option<(Process, AgentProcess)>,
}

impl Inquiry {
    /// `hook` is the agent whose hook this is, or None for a command.
    pub fn start(hook: Option<Agent>) -> Self {
        let ask = || Tmux::from_env().map(|(tmux, pane)| (tmux.clone(), pane.clone(), tmux.list(Some(&pane))));
        // Only for Codex does the question for tmux depend on the ancestors.
        let early = (hook == Some(Agent::Claude)).then(ask);
        let nearest = (hook.is_none() || Tmux::from_env().is_some()).then(nearest_agent).flatten();
        Self {
            claim: early.unwrap_or_else(|| if nearest.as_ref().is_some_and(is_daemon) { None } else { ask() }),
            nearest,
        }
    }

    pub fn is_in_tmux(&self) -> bool {
        self.claim.is_some() || self.nearest.is_some()
    }

    pub fn finish(self, paths: &Paths, session: Option<(Agent, &SessionId)>) -> Result<Standing> {
        let Self { claim: Some((tmux, pane, answer)), nearest } = self else {
            // Someone who has never seated a reviewer is spared the search.
            let may_be_daemon = matches!(session, Some((Agent::Codex, _))) && start::locks(paths).exists();
            return Ok(match self.nearest.or_else(|| may_be_daemon.then(nearest_agent)?).filter(is_daemon) {
                Some(_) => by_title(session.map(|(_, session)| session)),
                None => without_pane(paths, session),
            });
        };
        let sdk = matches!(session, Some((Agent::Claude, _)))
            && env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|entry| entry.starts_with("sdk"));
        if sdk || nearest.as_ref().is_some_and(|(_, process)| process.agent.is_headless(&process.args())) {
            return Ok(Standing::Nested);
        }
        let panes = answer?.panes()?;
        let seat = Seat::among(&tmux, &pane, &panes).with_context(|| format!("pane {pane} is gone"))?;
        Ok(match nearest {
            Some((process, _)) if is_nested(&process, &seat) => Standing::Nested,
            Some((process, _))
                if !Process::find(seat.own().pid).is_some_and(|root| process.in_foreground_of(&root)) =>
            {
                // An agent further up than the pane's own process only started tmux.
                let within = process::ancestors()
                    .take_while(|nearer| nearer.pid != process.pid)
                    .any(|nearer| nearer.pid == seat.own().pid);
                if within { Standing::Seated(seat.into()) } else { Standing::Lost(NOT_FOREGROUND) }
            }
            _ => Standing::Seated(seat.into()),
        })
    }
}

/// A session of Codex's daemon is in the one Codex pane whose title names it.
fn by_title(session: Option<&SessionId>) -> Standing {
    let tmux = likely_server();
    let panes = tmux.list(None).and_then(Answer::panes).unwrap_or_default();
    let runs_codex =
        |seat: &Seat| process::foreground_agent(seat.own().pid).is_some_and(|process| process.agent == Agent::Codex);
    let named = panes.iter().filter(|pane| session.is_some_and(|session| codex::title_names(&pane.title, session)));
    let mut seats: Vec<_> = named.filter_map(|pane| Seat::among(&tmux, &pane.id, &panes)).filter(runs_codex).collect();
    seats.dedup();
    if seats.len() == 1 { Standing::Seated(seats.remove(0).into()) } else { Standing::Lost(DAEMON) }
}

/// Whether another agent stands between `agent` and its pane. Its own launchers come directly above it.
fn is_nested(agent: &Process, seat: &Seat) -> bool {
    let mut above = Vec::new();
    for process in agent.clone().lineage() {
        above.push(process.agent().map(|process| process.agent));
        if process.pid == seat.own().pid {
            return above.iter().skip_while(|kind| **kind == above[0]).any(Option::is_some);
        }
    }
    false
}

/// A Claude Code session that was moved to the background has no tmux variables, but its pane may still show it.
fn without_pane(paths: &Paths, session: Option<(Agent, &SessionId)>) -> Standing {
    let is = |name, value: &str| env::var(name).is_ok_and(|own| own == value);
    let Some((Agent::Claude, session)) =
        session.filter(|_| is("CLAUDE_CODE_SESSION_ATTENDED", "0") && is("CLAUDE_CODE_ENTRYPOINT", "cli"))
    else {
        return Standing::Outside;
    };
    let viewer = registry::viewer(&paths.agent_home(Agent::Claude), session).and_then(Process::find);
    let Some((viewer, agent)) = viewer.and_then(|process| process.agent().map(|agent| (process, agent))) else {
        return Standing::Lost(DETACHED);
    };
    let tmux = agent.variable("TMUX").and_then(|value| Tmux::from_variable(&value));
    let seat =
        tmux.zip(agent.variable("TMUX_PANE")).and_then(|(tmux, pane)| Seat::look_up(&tmux, &pane.parse().ok()?).ok());
    match seat.filter(|seat| Process::find(seat.own().pid).is_some_and(|root| viewer.in_foreground_of(&root))) {
        Some(seat) => Standing::Seated(seat.into()),
        None => Standing::Outside,
    }
}

/// Whether a session of `agent` that cannot be placed may belong to a pair, so that its user should hear why not.
pub fn may_be_paired(paths: &Paths, agent: Agent) -> bool {
    if agent == Agent::Claude && Tmux::from_env().is_none() {
        return crate::files::entries(&paths.panes()).next().is_some();
    }
    let tmux = likely_server();
    let panes = tmux.list(None).and_then(Answer::panes).unwrap_or_default();
    let hosts = panes.iter().filter_map(|pane| Seat::among(&tmux, pane.host.as_ref()?, &panes));
    hosts
        .filter(|seat| seat.part() == Part::Host)
        .any(|seat| process::foreground_agent(seat.own().pid).is_none_or(|host| host.agent == agent))
}

/// Who is running a command.
pub struct Caller {
    pub agent: Option<Agent>,
    pub session: Option<SessionId>,
    pub standing: Standing,
}

fn session_of(agent: Agent) -> Option<SessionId> {
    env::var(agent.session_variable()).ok()?.parse().ok()
}

impl Caller {
    /// The session that the environment names, which is all there is to go by in a sandbox.
    pub fn session_from_env() -> Option<(Agent, SessionId)> {
        [Agent::Codex, Agent::Claude].into_iter().find_map(|agent| Some((agent, session_of(agent)?)))
    }

    /// As [`Self::session_from_env`], but where both agents' variables are set, that of the nearest agent.
    pub fn session_without_tmux() -> Option<(Agent, SessionId)> {
        let both = Agent::ALL.into_iter().all(|agent| session_of(agent).is_some());
        let nearest = both.then(nearest_agent).flatten().map(|(_, process)| process.agent);
        nearest.and_then(|agent| Some((agent, session_of(agent)?))).or_else(Self::session_from_env)
    }

    /// As [`Self::detect`], but one whose pane is gone, or is not its own, just has none.
    pub fn detect_tolerantly(paths: &Paths) -> Self {
        Self::detect(paths).ok().filter(|caller| caller.seat().is_ok()).unwrap_or_else(|| {
            let (agent, session) = Self::session_without_tmux().unzip();
            Self { agent, session, standing: Standing::Outside }
        })
    }

    pub fn detect(paths: &Paths) -> Result<Self> {
        let inquiry = Inquiry::start(None);
        // Both agents' variables can be inherited, so the nearest agent is the better witness.
        let agent =
            inquiry.nearest.as_ref().map(|(_, process)| process.agent).or_else(|| Some(Self::session_from_env()?.0));
        let session: Option<SessionId> = agent.and_then(session_of);
        let standing = inquiry.finish(paths, agent.zip(session.as_ref()))?;
        Ok(Self { agent, session, standing })
    }

    /// Its pane, if it is in tmux. An error if it may not speak for one.
    pub fn seat(&self) -> Result<Option<&Seat>> {
        match &self.standing {
            Standing::Seated(seat) => Ok(Some(seat)),
            Standing::Outside => Ok(None),
            Standing::Nested => {
                anyhow::bail!("this agent was started by another one, so it does not speak for the pane")
            }
            Standing::Lost(advice) => anyhow::bail!(*advice),
        }
    }

    /// The same session. If its pane is not known to be its own, it just has none.
    pub fn tolerated(self) -> Self {
        if self.seat().is_ok() { self } else { Self { standing: Standing::Outside, ..self } }
    }

    pub fn seat_in_tmux(&self) -> Result<&Seat> {
        self.seat()?.context("not inside tmux; `kibitz up` opens it and starts both agents")
    }
}
