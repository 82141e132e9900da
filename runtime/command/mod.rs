//! Running a command or a tool that a policy adds.

pub mod launch;
pub mod line;
pub mod query;
pub mod request;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::conversation::{Conversation, Focus};
use crate::delivery::state::State;
use crate::dispatch::{Occasion, dispatch};
use crate::pair::owner::Caller;
use crate::paths::Paths;
use crate::policy::grant::Grant;
use crate::policy::manifest::Command;
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::{Event, Invocation, Output};
use crate::scene::Scene;
use crate::session::{self, SessionFile};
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
        let transcript = agent.find_transcript(paths, &session).or(stored.transcript);
        let runtime = Arc::new(Runtime::new(paths.clone(), Policies(Vec::new())));
        Conversation::new(&runtime, Some(agent), transcript, stored.ledger, Focus::Back(0)).model_is_acting()
    })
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

    let by_hook = run.hook.is_some();
    let (transcript, focus) = run.hook.unwrap_or_else(|| {
        let found = agent.zip(session.as_ref()).and_then(|(agent, session)| agent.find_transcript(paths, session));
        (found.or(stored.transcript), Focus::Back(0))
    });
    let open_muted = stored.ledger.open.as_ref().is_some_and(|open| stored.ledger.is_muted(&open.id));
    // A shell that is older than the last stop is a background task. Nothing says which, so any muted one counts.
    let is_older = |stop| process::job_start().is_some_and(|start| start < stop);
    let in_background = !by_hook && !run.tool && stored.ledger.running_since.is_some_and(is_older);
    let (tasks, known_muted) = (stored.ledger.running.clone(), !stored.ledger.running_muted.is_empty());
    let mut conversation = Conversation::new(runtime, agent, transcript, stored.ledger, focus);
    let left_by_mute = in_background && (known_muted || tasks.iter().any(|task| conversation.task_muted(task)));
    let by_model = by_hook || run.tool || left_by_mute || session.is_some() && conversation.model_is_acting();
    let muted = by_model && (open_muted || left_by_mute || conversation.muted());
    if muted && !policy.holds(&Grant::MUTED)? {
        let untold =
            conversation.current().err().filter(|_| !open_muted && !left_by_mute && !conversation.known_muted());
        let cause = untold.map_or("this turn is muted".into(), |why| format!("kibitz {why:#}. A mute may cover it"));
        ensure!(!run.tool, "{cause}, so the tools of {} cannot be used in it", policy.blame());
        bail!("{cause}, so the model cannot run `kibitz {}` in it; the user can, with `!`", run.name);
    }

    let folder = stored.folder.as_deref().unwrap_or(run.cwd);
    let mut scene = Scene::new(conversation, session, seat, folder).context("nothing was done")?;
    scene.cwd = run.cwd.to_owned();
    let scene = Arc::new(scene);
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
