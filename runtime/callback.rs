//! Calling a policy back in the session that it asked from, when a timer is due or a message is about to be typed.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::agents::Agent;
use crate::conversation::{Conversation, Focus};
use crate::dispatch::{Dispatched, Occasion, Prepared};
use crate::ids::{PolicyName, SessionId};
use crate::pair::{Seat, owner};
use crate::paths::Paths;
use crate::policy::Policies;
use crate::policy::grant::Grant;
use crate::process::{self, AgentProcess};
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::Event;
use crate::scene::{Scene, Site};
use crate::session::SessionFile;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Callback {
    pub policy: PolicyName,
    agent: Agent,
    pub session: SessionId,
    /// The run of the agent that it belongs to.
    pub owner: AgentProcess,
    seat: Option<Seat>,
    transcript: Option<PathBuf>,
    project: PathBuf,
    /// What the policy wants to be reminded of.
    note: String,
}

impl Callback {
    pub fn new(scene: &Scene, policy: &PolicyName, note: String) -> Result<Self> {
        let (agent, session) = scene.agent.zip(scene.session.clone()).context("that needs an agent's session")?;
        let in_pane = || process::foreground_agent(scene.seat.as_ref()?.own().pid);
        let owner = scene.owner.or_else(in_pane).or_else(|| Some(owner::nearest_agent()?.1));
        Ok(Self {
            policy: policy.clone(),
            agent,
            session,
            owner: owner.context("that needs a running agent")?,
            seat: scene.seat.clone(),
            transcript: scene.conversation().path.clone(),
            project: scene.project.clone(),
            note,
        })
    }

    /// Calls the policy, if it is still enabled and holds `grant`. A failure is kept for the session's user.
    pub fn call(self, paths: &Paths, grant: &Grant, event: fn(String) -> Event) -> Result<Option<Dispatched>> {
        let runtime = Arc::new(Runtime::new(paths.clone(), Policies::load(paths)?));
        let prepared = self.prepare(&runtime, grant, event);
        self.conclude(&runtime, prepared)
    }

    /// As [`Self::call`], but a failure before any effect was carried out is only logged. False after such a failure,
    /// which is the only kind that is safe to try again.
    pub fn try_call(&self, paths: &Paths, grant: &Grant, event: fn(String) -> Event) -> Result<bool> {
        let Ok(policies) = Policies::load(paths) else { return Ok(false) };
        let runtime = Arc::new(Runtime::new(paths.clone(), policies));
        let errors = match self.prepare(&runtime, grant, event) {
            Ok(Some(prepared)) if prepared.has_failed() => prepared.commit(None).failures,
            Err(error) => vec![error],
            prepared => return self.conclude(&runtime, prepared).map(|_| true),
        };
        errors.iter().for_each(|error| runtime.problem(format!("{error:#}; it will be called again")));
        runtime.write_audit();
        Ok(false)
    }

    fn conclude(&self, runtime: &Runtime, prepared: Result<Option<Prepared>>) -> Result<Option<Dispatched>> {
        let mut done = prepared.inspect_err(|error| runtime.problem(error)).ok().flatten().map(|own| own.commit(None));
        if let Some(failed) = done.take_if(|done| !done.failures.is_empty()) {
            failed.failures.iter().for_each(|error| runtime.problem(error));
        }
        runtime.write_audit();
        let mut session = SessionFile::new(&runtime.paths, self.agent, &self.session);
        let problems = std::mem::take(&mut runtime.report().problems);
        if !problems.is_empty() {
            session.create()?;
            problems.into_iter().for_each(|problem| session.data.note_problem(problem));
        }
        session.save().map(|()| done)
    }

    fn prepare(&self, runtime: &Arc<Runtime>, grant: &Grant, event: fn(String) -> Event) -> Result<Option<Prepared>> {
        let policy = runtime.policies.enabled().find(|policy| policy.name == self.policy);
        let Some(policy) = policy.filter(|policy| policy.holds(grant).unwrap_or(true)) else { return Ok(None) };
        let seat = self.seat.as_ref().map(Seat::refreshed).transpose()?;
        let ledger = SessionFile::peek(&runtime.paths, self.agent, &self.session)?.ledger;
        let muted = ledger.open.as_ref().is_some_and(|open| ledger.is_muted(&open.id));
        let conversation =
            Conversation::new(runtime, Some(self.agent), self.transcript.clone(), ledger, Focus::Back(0));
        let mut scene = Scene::new(conversation, Some(self.session.clone()), seat, Site::at(&self.project))?;
        scene.owner = Some(self.owner);
        let occasion = Occasion { bytes: self.note.len(), event: event(self.note.clone()), kind: None, muted };
        Ok(Some(Prepared::new(&Arc::new(scene), &occasion, &[policy])))
    }
}
