//! Running a command or a tool that a policy adds.

pub mod launch;
pub mod line;
pub mod query;
pub mod request;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::agents::Agent;
use crate::conversation::actor::Actor;
use crate::conversation::{Conversation, Focus};
use crate::delivery::state::State;
use crate::dispatch::{Occasion, dispatch};
use crate::ids::SessionId;
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::grant::Grant;
use crate::policy::manifest::Command;
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::{Event, Invocation, Output};
use crate::scene::{Scene, Site};
use crate::session::{self, Session, SessionFile};
use crate::text::visible;
use crate::{delivery, limits, process};

/// The commands of the enabled policies that can be read.
pub fn all(policies: &Policies) -> impl Iterator<Item = (&Policy, &Command)> {
    let manifests = policies.enabled().filter_map(|policy| Some((policy, policy.manifest().ok()?)));
    manifests.flat_map(|(policy, manifest)| manifest.commands.iter().map(move |command| (policy, command)))
}

pub fn find<'a>(policies: &'a Policies, name: &str) -> Option<(&'a Policy, &'a Command)> {
    all(policies).find(|(_, command)| command.name.as_str() == name)
}

/// Whether this process is a model's tool call, rather than something that the user typed.
pub fn is_run_by_model(paths: &Paths) -> bool {
    Caller::session_without_tmux().is_some_and(|(agent, session)| {
        let stored = SessionFile::peek(paths, agent, &session).unwrap_or_default();
        let runtime = Arc::new(Runtime::new(paths.clone(), Policies(Vec::new())));
        matches!(newest_turn(&runtime, Some(agent), Some(&session), stored).actor(false), Actor::Model(_))
    })
}

/// The conversation as a command finds it, with no payload to go by.
fn newest_turn(runtime: &Arc<Runtime>, agent: Option<Agent>, id: Option<&SessionId>, stored: Session) -> Conversation {
    let found = agent.zip(id).and_then(|(agent, id)| agent.find_transcript(&runtime.paths, id));
    Conversation::new(runtime, agent, found.or(stored.transcript), stored.ledger, Focus::Back(0))
}

/// One run of a command.
pub struct Run<'a> {
    pub name: &'a str,
    pub args: Vec<String>,
    pub caller: Caller,
    pub cwd: &'a Path,
    /// What a hook knows, if one is carrying the command out for the model: the transcript, and the turn.
    pub hook: Option<(Option<PathBuf>, Focus)>,
    /// Set for an MCP tool, which only a model calls.
    pub tool: bool,
}

/// Calls `policy`, and returns what to print.
pub fn run(runtime: &Arc<Runtime>, policy: &Policy, run: Run<'_>) -> Result<Output> {
    let paths = &runtime.paths;
    let bytes = run.args.iter().map(String::len).sum();
    ensure!(bytes <= limits::MESSAGE_BYTES, "the arguments are over the limit of {} bytes", limits::MESSAGE_BYTES);
    let seat = run.caller.seat()?.cloned();
    // Where the environment does not say, the pane does.
    let in_pane = seat.as_ref().and_then(|seat| process::foreground_agent(seat.own().pid));
    let agent = run.caller.agent.or(in_pane.map(|process| process.agent));
    let last_in_pane = || {
        session::of_pane(paths, seat.as_ref()?.own()).filter(|(own, _)| Some(*own) == agent).map(|(_, session)| session)
    };
    let session = run.caller.session.or_else(last_in_pane);
    let stored = agent
        .zip(session.as_ref())
        .map(|(agent, session)| SessionFile::peek(paths, agent, session))
        .transpose()?
        .unwrap_or_default();

    let (for_model, folder) = (run.hook.is_some() || run.tool, stored.folder.clone());
    let mut conversation = match run.hook {
        Some((transcript, focus)) => Conversation::new(runtime, agent, transcript, stored.ledger, focus),
        None => newest_turn(runtime, agent, session.as_ref(), stored),
    };
    let actor = if for_model || session.is_some() { conversation.actor(for_model) } else { Actor::User };
    if let Actor::Model(Some(gag)) = &actor
        && !policy.holds(&Grant::MUTED)?
    {
        ensure!(!run.tool, "{gag}, so the tools of {} cannot be used in it", policy.blame());
        bail!("{gag}, so the model cannot run `kibitz {}` in it; the user can, with `!`", run.name);
    }
    let (by_model, muted) = (matches!(actor, Actor::Model(_)), matches!(actor, Actor::Model(Some(_))));

    let site = Site { session: folder.as_deref(), cwd: run.cwd };
    let scene = Arc::new(Scene::new(conversation, session, seat, site).context("nothing was done")?);
    let event = Event::Command(Invocation { name: run.name.to_owned(), args: run.args, by_model });
    let mut done = dispatch(&scene, &Occasion { event, kind: None, muted, bytes }, &[policy]);
    runtime.write_audit();
    if let Some(failure) = done.failures.pop() {
        crate::log::write(paths, "command", &format!("kibitz {}: {failure:#}", run.name));
        return Err(failure);
    }

    let output = done.output.unwrap_or(Output { stdout: String::new(), stderr: String::new(), code: 0 });
    let mut output = Output { stdout: visible(&output.stdout), stderr: visible(&output.stderr), code: output.code };
    for (sent, queue) in done.sent.iter().filter_map(|sent| Some((sent, sent.report.as_ref()?))) {
        match delivery::await_outcome(queue, &sent.id) {
            state @ State::Failed(_) => {
                output.stderr += &format!("[kibitz] error: the message for the {} {state}\n", sent.target);
                output.code = 1;
            }
            state => output.stdout += &format!("[kibitz] the message for the {} is {state}\n", sent.target),
        }
    }
    Ok(output)
}
