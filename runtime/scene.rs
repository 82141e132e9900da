//! Everything that the handlers of one event share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::agents::Agent;
use crate::agents::status_line::Window;
use crate::capabilities::records::Round;
use crate::conversation::Conversation;
use crate::ids::{PolicyName, SessionId};
use crate::pair::{Part, Seat};
use crate::paths::project_root;
use crate::process::{AgentProcess, Process};
use crate::runtime::Runtime;

pub struct Scene {
    pub runtime: Arc<Runtime>,
    pub agent: Option<Agent>,
    pub session: Option<SessionId>,
    pub seat: Option<Seat>,
    /// The agent's process, where it is not an ancestor of this one.
    pub owner: Option<AgentProcess>,
    pub project: PathBuf,
    pub cwd: PathBuf,
    pub model: Option<String>,
    /// What the agent says of its context window, in a status line.
    pub window: Option<Window>,
    /// Set for a tool event, which has no time for tmux.
    pub in_tool_call: bool,
    /// What the project sets for each handler.
    pub settings: BTreeMap<PolicyName, toml::Table>,
    /// Set when policies are only being tried: the session plays a host, and nothing is queued or scheduled.
    pub rehearsal: bool,
    /// What the tool reported, after a call that failed.
    pub tool_error: Option<String>,
    /// What a shell call printed, if a handler may read that.
    pub shell_output: Option<String>,
    /// Set for a command that only reads.
    pub round: Option<Round>,
    conversation: Mutex<Conversation>,
}

/// Where something happens.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    /// The session's own folder, if it is known.
    pub session: Option<&'a Path>,
    pub cwd: &'a Path,
}

impl<'a> Site<'a> {
    pub fn at(cwd: &'a Path) -> Self {
        Self { session: None, cwd }
    }

    /// The folder that decides the project.
    pub fn folder(self) -> &'a Path {
        self.session.unwrap_or(self.cwd)
    }
}

impl Scene {
    /// Fails if the project's config does not parse.
    pub fn new(
        conversation: Conversation,
        session: Option<SessionId>,
        seat: Option<Seat>,
        site: Site<'_>,
    ) -> Result<Self> {
        let (runtime, project) = (Arc::clone(&conversation.runtime), project_root(site.folder()).to_owned());
        let (settings, refusals) = runtime.policies.project_settings(&project)?;
        refusals.iter().for_each(|refusal| runtime.problem(refusal));
        let agent = conversation.agent;
        Ok(Self {
            runtime,
            agent,
            session,
            seat,
            owner: None,
            project,
            cwd: site.cwd.to_owned(),
            model: None,
            window: None,
            in_tool_call: false,
            settings,
            rehearsal: false,
            tool_error: None,
            shell_output: None,
            round: None,
            conversation: Mutex::new(conversation),
        })
    }

    pub fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.conversation.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn part(&self) -> Part {
        Part::of(self.seat.as_ref())
    }

    /// The project, if this is a host that has left its reviewer's worktree.
    pub fn moved_to(&self) -> Option<&Path> {
        let seat = self.seat.as_ref().filter(|seat| seat.part() == Part::Host && !self.rehearsal)?;
        let reviewers = Process::cwd(seat.pair()?.reviewer.pid)?;
        let (own, theirs) = (&self.project, project_root(&reviewers));
        // Outside a repository, a folder within the reviewer's is no other worktree.
        let differs = |own: &Path| own != theirs && (crate::paths::is_worktree(own) || !own.starts_with(theirs));
        (differs(own) && differs(&own.canonicalize().ok()?)).then_some(own)
    }
}
