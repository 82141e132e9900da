//! What each kind of event means for the session's turns, and for the handlers.
//!
//! An event is first planned, which runs the guests and changes nothing, and then applied. So the guests can run
//! on the last known seat while tmux is still confirming it.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::Hook;
use crate::agents::turn::{Origin, Prompt};
use crate::conversation::ledger::OpenTurn;
use crate::conversation::{Conversation, Focus, View};
use crate::dispatch::{Dispatched, Occasion, Prepared};
use crate::indicator::Review;
use crate::log;
use crate::pair::Part;
use crate::policy::Policy;
use crate::policy::grant::{EventKind, Grant, Verdict};
use crate::sandbox::wit::handler::{Event, Notice, ToolCall};
use crate::scene::{Scene, Site};
use crate::session::Fate;

pub(super) struct Plan {
    finding: Finding,
    prepared: Result<Option<Prepared>>,
}

/// What the host found out about the event's turn.
enum Finding {
    Nothing,
    /// A prompt that mutes its turn.
    Mute,
    Submitted(Vec<Prompt>),
    /// The turn is under way, and not muted.
    Clear,
    Stopped(Ending),
}

enum Ending {
    Open,
    Muted,
    /// No handler was called, for this reason.
    Unhandled(&'static str),
    Unknown(anyhow::Error),
}

impl Plan {
    fn just(finding: Finding) -> Self {
        Self { finding, prepared: Ok(None) }
    }
}

impl Hook {
    /// Works out the event's turn, and runs its handlers.
    pub(super) fn plan(&self) -> Plan {
        let handlers = Self::handlers(&self.runtime, self.kind, Part::of(self.seat.as_ref()));
        match self.kind {
            EventKind::Prompt if self.broken_config => Plan::just(Finding::Mute),
            EventKind::Prompt => self.prompt(&handlers),
            EventKind::Stop => self.stop(&handlers),
            _ if handlers.is_empty() => Plan::just(Finding::Nothing),
            kind if kind.is_tool() => self.tool(handlers),
            _ => self.notice(&handlers),
        }
    }

    pub(super) fn conversation(&self, focus: Focus) -> Conversation {
        let (path, ledger) = (self.payload.transcript_path.clone(), self.session.data.ledger.clone());
        let mut conversation = Conversation::new(&self.runtime, Some(self.agent), path, ledger, focus);
        if self.rehearsal {
            conversation.patience = std::time::Duration::ZERO;
        }
        conversation
    }

    fn prepare(
        &self,
        conversation: Conversation,
        event: Event,
        muted: bool,
        bytes: usize,
        handlers: &[&Policy],
    ) -> Result<Option<Prepared>> {
        if handlers.is_empty() {
            return Ok(None);
        }
        let cwd = self.payload.cwd();
        let site =
            Site { session: self.payload.subagents_worktree().or(self.session.data.folder.as_deref()), cwd: &cwd };
        let scene = Scene::new(conversation, Some(self.payload.session_id.clone()), self.seat.clone(), site);
        let mut scene = scene.map_err(|error| anyhow!("{error:#}; nothing is sent until that is fixed"))?;
        scene.rehearsal = self.rehearsal;
        let reads_output = |policy: &&Policy| policy.holds(&Grant::ACTIONS).unwrap_or(false);
        if self.kind == EventKind::PostTool && handlers.iter().any(reads_output) {
            scene.shell_output = self.payload.shell_line().and_then(|_| self.payload.shell_output());
        }
        scene.tool_error = matches!(&event, Event::PostTool(call) if call.failed).then(|| self.payload.tool_error());
        (scene.model, scene.in_tool_call) = (self.payload.model(), self.kind.is_tool());
        Ok(Some(Prepared::new(&Arc::new(scene), &Occasion { event, kind: Some(self.kind), muted, bytes }, handlers)))
    }

    fn prompt(&self, handlers: &[&Policy]) -> Plan {
        let text = match self.payload.prompt.as_deref().context("the hook's payload has no prompt") {
            Ok(text) => text,
            Err(error) => return Plan { finding: Finding::Nothing, prepared: Err(error) },
        };
        let prompts = self.agent.submitted(text);
        let woken = is_woken(&prompts);
        let mut conversation =
            self.conversation(Focus::Submitted { id: self.payload.turn().cloned(), prompts: prompts.clone() });
        let muted = (!woken || !handlers.is_empty()) && conversation.muted();
        let tagged = |view: View| view.prompts.last().is_some_and(|prompt| !prompt.tags.is_empty());
        if muted && !woken && conversation.current().is_ok_and(tagged) {
            self.runtime.problem(
                "that prompt came during a muted turn, so its directive was not acted on; send it again afterwards",
            );
        }
        // A wake-up may wait for the next turn, so whose mute it carries is settled where it is taken in.
        let finding = if muted && !woken { Finding::Mute } else { Finding::Submitted(prompts) };
        if handlers.is_empty() || conversation.current().is_err() {
            return Plan::just(finding);
        }
        Plan { finding, prepared: self.prepare(conversation, Event::Prompt, muted, text.len(), handlers) }
    }

    fn stop(&self, handlers: &[&Policy]) -> Plan {
        let payload = &self.payload;
        let reply = payload.last_assistant_message.as_deref().map(str::trim).filter(|reply| !reply.is_empty());
        let (id, reply, running) = (payload.turn().cloned(), reply.map(str::to_owned), payload.running_tasks());
        let mut conversation = self.conversation(Focus::Stopped { id, reply, running });
        let (ending, bytes) = match handlers {
            _ if self.broken_config => (Ending::Unhandled("the config does not parse"), 0),
            _ if conversation.known_muted() => (Ending::Muted, 0),
            [] => (Ending::Unhandled("no enabled policy handles it"), 0),
            _ => match conversation.current() {
                Ok(view) => (if view.muted { Ending::Muted } else { Ending::Open }, view.bytes()),
                Err(error) => return Plan::just(Finding::Stopped(Ending::Unknown(error))),
            },
        };
        let event = Event::Stop(payload.stop_hook_active == Some(true));
        let prepared = self.prepare(conversation, event, matches!(ending, Ending::Muted), bytes, handlers);
        Plan { finding: Finding::Stopped(ending), prepared }
    }

    fn tool(&self, mut handlers: Vec<&Policy>) -> Plan {
        let (payload, ledger) = (&self.payload, &self.session.data.ledger);
        let mut conversation = self.conversation(Focus::Within(payload.turn().cloned()));
        let mut muted = payload.turn().is_none_or(|id| ledger.clear.as_ref() != Some(id)) && conversation.muted();
        let finding = if muted { Finding::Nothing } else { Finding::Clear };
        // A background subagent works on for the turn that launched it.
        if let Some(subagent) = payload.agent_id.as_ref().filter(|_| !muted && ledger.has_mutes()) {
            muted = conversation.current().is_err() || conversation.task_muted(subagent);
        }
        handlers.retain(|policy| !muted || policy.holds(&Grant::Verdict(Verdict::Deny)).unwrap_or(false));

        let call = ToolCall {
            id: payload.tool_use_id.clone().unwrap_or_default(),
            name: payload.tool_name.clone().unwrap_or_default(),
            input: payload.tool_input.as_ref().map_or("{}", |input| input.get()).to_owned(),
            failed: payload.tool_failed(self.agent),
            subagent: payload.agent_id.as_ref().map(ToString::to_string),
        };
        let bytes = call.input.len();
        let event = match self.kind {
            EventKind::PreTool => Event::PreTool(call),
            EventKind::PostTool => Event::PostTool(call),
            _ => Event::PermissionRequest(call),
        };
        Plan { finding, prepared: self.prepare(conversation, event, muted, bytes, &handlers) }
    }

    fn notice(&self, handlers: &[&Policy]) -> Plan {
        let payload = &self.payload;
        let muted = payload.turn().is_some_and(|id| self.session.data.ledger.is_muted(id));
        let detail =
            payload.source.clone().or(payload.reason.clone()).or(payload.agent_id.as_ref().map(ToString::to_string));
        let event = Event::Other(Notice { name: self.kind.word().into(), detail });
        Plan {
            finding: Finding::Nothing,
            prepared: self.prepare(self.conversation(Focus::Back(0)), event, muted, 0, handlers),
        }
    }

    /// Carries out what the handlers asked for, and brings the session up to date.
    pub(super) fn apply(&mut self, plan: Plan, review: Option<&Review>) -> Result<Dispatched> {
        let done = plan.prepared.map(|prepared| prepared.map(|prepared| prepared.commit(review)).unwrap_or_default());
        done.iter().flat_map(|done| &done.failures).for_each(|failure| self.runtime.problem(failure));
        let (id, data) = (self.payload.turn().cloned(), &mut self.session.data);
        if let Some((id, file)) = id.as_ref().zip(self.payload.edited()) {
            data.ledger.note_edit(id, file);
        }
        match (plan.finding, id) {
            (Finding::Stopped(ending), _) => self.record_stop(ending, &done),
            (Finding::Mute, Some(id)) => {
                data.ledger.mute(&id);
                data.ledger.capture(&id, &[]);
            }
            (Finding::Submitted(prompts), Some(id)) => {
                let ledger = &mut data.ledger;
                // After a mute, a new id may be that of a queued muted prompt which is not written yet.
                let begins = !ledger.has_mutes() && ledger.open.as_ref().is_none_or(|open| open.id != id);
                let clear_so_far = begins || ledger.clear.as_ref() == Some(&id);
                ledger.capture(&id, &prompts);
                ledger.clear = (clear_so_far && !is_woken(&prompts)).then_some(id);
            }
            (Finding::Clear, id) => data.ledger.clear = id,
            (_, id) if self.kind == EventKind::StopFailure => {
                data.ledger.open = None;
                data.record(id, Fate::Kept("the agent's turn failed".into()));
            }
            _ if self.kind == EventKind::SessionEnd => data.ledger.open = None,
            _ => {}
        }
        done
    }

    fn record_stop(&mut self, ending: Ending, done: &Result<Dispatched>) {
        let (id, data) = (self.payload.turn(), &mut self.session.data);
        let blocked = done.as_ref().is_ok_and(|done| !done.answer.block_stop.is_empty());
        let fate = match (&ending, done) {
            (_, Ok(done)) if !done.sent.is_empty() => {
                Fate::Sent(done.sent.iter().map(|sent| sent.id.clone()).collect())
            }
            (Ending::Unknown(error), _) | (_, Err(error)) => Fate::Kept(format!("{error:#}")),
            (Ending::Muted, _) => Fate::Kept("muted".into()),
            (Ending::Unhandled(why), _) => Fate::Kept((*why).into()),
            _ if blocked => Fate::Kept("a policy made the model go on".into()),
            (_, Ok(done)) => {
                let why = done.failures.last().map(|failure| format!("{failure:#}")).or(done.notes.last().cloned());
                Fate::Kept(why.unwrap_or("no policy sent it".into()))
            }
        };
        if let (Fate::Kept(why), Ending::Muted | Ending::Unknown(_)) = (&fate, &ending) {
            let turn = id.map_or("?", |id| id.as_str());
            log::write(&self.runtime.paths, "hook", &format!("turn {turn} not sent: {why}"));
        }
        let typed =
            |open: &OpenTurn| Some(&open.id) == id && open.prompts.iter().any(|prompt| prompt.origin == Origin::User);
        let expected = data.ledger.open.as_ref().is_some_and(typed);
        let muted = matches!(ending, Ending::Muted);
        match (ending, id) {
            (Ending::Muted, Some(id)) => data.ledger.mute(id),
            (Ending::Unknown(error), _) if self.rehearsal || expected => {
                self.runtime.problem(error.context("nothing was sent"))
            }
            _ => {}
        }
        if !blocked {
            (data.ledger.open, data.ledger.stopped) = (None, id.cloned());
        }
        data.ledger.note_running(self.payload.running_tasks(), muted);
        data.record(id.cloned(), fate);
    }
}

fn is_woken(prompts: &[Prompt]) -> bool {
    prompts.iter().any(|prompt| prompt.origin == Origin::WakeUp)
}
