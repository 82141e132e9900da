//! What each kind of event means for the session's turns, and for the handlers.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Hook;
use crate::agents::turn::Origin;
use crate::conversation::{Conversation, Focus, View};
use crate::dispatch::{Dispatched, Occasion, dispatch};
use crate::log;
use crate::pair::Part;
use crate::policy::Policy;
use crate::policy::grant::{EventKind, Grant, Verdict};
use crate::sandbox::wit::handler::{Event, Notice, ToolCall};
use crate::scene::Scene;
use crate::session::Fate;

impl Hook {
    /// Follows the turn, and runs the event's handlers. With a `broken` config there are none.
    pub(super) fn handle(&mut self, broken: bool) -> Result<Dispatched> {
        let runtime = Arc::clone(&self.runtime);
        let handlers = Self::handlers(&runtime, self.kind, Part::of(self.seat.as_ref()));
        match self.kind {
            EventKind::Prompt if broken => self.mute().map(|()| Dispatched::default()),
            EventKind::Prompt => self.prompt(&handlers),
            EventKind::Stop => self.stop(&handlers, broken),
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

    fn dispatch(
        &self,
        conversation: Conversation,
        event: Event,
        muted: bool,
        bytes: usize,
        handlers: &[&Policy],
    ) -> Result<Dispatched> {
        if handlers.is_empty() {
            return Ok(Dispatched::default());
        }
        let scene =
            Scene::new(conversation, Some(self.payload.session_id.clone()), self.seat.clone(), &self.payload.cwd());
        let mut scene = scene.map_err(|error| anyhow::anyhow!("{error:#}; nothing is sent until that is fixed"))?;
        (scene.rehearsal, scene.review) = (self.rehearsal, self.review.clone());
        let done = dispatch(&Arc::new(scene), &Occasion { event, kind: Some(self.kind), muted, bytes }, handlers);
        done.failures.iter().for_each(|failure| self.runtime.problem(failure));
        Ok(done)
    }

    /// Records a mute before anything else can go wrong.
    fn mute(&mut self) -> Result<()> {
        if let Some(id) = self.payload.turn() {
            self.session.data.ledger.mute(id);
            self.session.data.ledger.capture(id, &[]);
        }
        self.session.save()
    }

    fn prompt(&mut self, handlers: &[&Policy]) -> Result<Dispatched> {
        let text = self.payload.prompt.as_deref().context("the hook's payload has no prompt")?;
        let (id, prompts, bytes) = (self.payload.turn().cloned(), self.agent.submitted(text), text.len());
        let mut conversation = self.conversation(Focus::Submitted { id: id.clone(), prompts: prompts.clone() });
        let woken = prompts.iter().any(|prompt| prompt.origin == Origin::WakeUp);
        // A wake-up may wait for the next turn, so whose mute it carries is settled where it is taken in.
        let muted = (!woken || !handlers.is_empty()) && conversation.muted();
        if muted && !woken {
            self.attempt(Self::mute);
        } else if let Some(id) = id {
            let ledger = &mut self.session.data.ledger;
            let fresh = ledger.open.as_ref().is_none_or(|open| open.id != id);
            ledger.capture(&id, &prompts);
            ledger.clear = (!woken && (fresh || ledger.clear.as_ref() == Some(&id))).then_some(id);
        }
        if handlers.is_empty() || conversation.current().is_err() {
            return Ok(Dispatched::default());
        }
        self.dispatch(conversation, Event::Prompt, muted, bytes, handlers)
    }

    fn stop(&mut self, handlers: &[&Policy], broken: bool) -> Result<Dispatched> {
        let (id, running) = (self.payload.turn().cloned(), self.payload.running_tasks());
        let reply = self
            .payload
            .last_assistant_message
            .as_deref()
            .map(str::trim)
            .filter(|reply| !reply.is_empty())
            .map(str::to_owned);
        let mut conversation = self.conversation(Focus::Stopped { id: id.clone(), reply, running: running.clone() });
        // None if it is muted, and an error if it is not known whose it is.
        let turn: Result<Option<View>> = match handlers {
            _ if conversation.known_muted() => Ok(None),
            [] if broken => Err(anyhow::anyhow!("the config does not parse")),
            [] => Err(anyhow::anyhow!("no enabled policy handles it")),
            _ => conversation.current().map(|view| Some(view).filter(|view| !view.muted)),
        };
        let continued = self.payload.stop_hook_active == Some(true);
        let done = match &turn {
            Ok(view) => self.dispatch(
                conversation,
                Event::Stop(continued),
                view.is_none(),
                view.as_ref().map_or(0, View::bytes),
                handlers,
            ),
            Err(_) => Ok(Dispatched::default()),
        };

        let fate = match (&turn, &done) {
            (_, Ok(done)) if !done.sent.is_empty() => {
                Fate::Sent(done.sent.iter().map(|sent| sent.id.clone()).collect())
            }
            (Err(error), _) | (_, Err(error)) => Fate::Kept(format!("{error:#}")),
            (Ok(None), _) => Fate::Kept("muted".into()),
            (_, Ok(done)) if !done.answer.block_stop.is_empty() => Fate::Kept("a policy made the model go on".into()),
            (_, Ok(done)) => {
                let why = done.failures.last().map(|failure| format!("{failure:#}")).or(done.notes.last().cloned());
                Fate::Kept(why.unwrap_or("no policy sent it".into()))
            }
        };
        if let (Fate::Kept(why), false) = (&fate, handlers.is_empty() || matches!(turn, Ok(Some(_)))) {
            log::write(
                &self.runtime.paths,
                "hook",
                &format!("turn {} not sent: {why}", id.as_ref().map_or("?", |id| id.as_str())),
            );
        }
        let data = &mut self.session.data;
        if let (Some(id), Ok(None)) = (&id, &turn) {
            data.ledger.mute(id);
        }
        // A turn that a policy makes go on is still open.
        if !done.as_ref().is_ok_and(|done| !done.answer.block_stop.is_empty()) {
            data.ledger.open = None;
        }
        data.ledger.running = running;
        data.record(id, fate);
        if let (true, Err(error)) = (self.rehearsal, turn) {
            self.runtime.problem(error);
        }
        done
    }

    fn tool(&mut self, mut handlers: Vec<&Policy>) -> Result<Dispatched> {
        if handlers.is_empty() {
            return Ok(Dispatched::default());
        }
        let id = self.payload.turn().cloned();
        let mut conversation = self.conversation(Focus::Within(id.clone()));
        let ledger = &mut self.session.data.ledger;
        let mut muted = (id.is_none() || ledger.clear != id) && conversation.muted();
        if !muted {
            ledger.clear = id;
        }
        // A background subagent works on for the turn that launched it.
        if let Some(subagent) = self.payload.agent_id.as_ref().filter(|_| !muted && ledger.has_mutes()) {
            muted = conversation.current().is_err() || conversation.task_muted(subagent);
        }
        handlers.retain(|policy| !muted || policy.holds(&Grant::Verdict(Verdict::Deny)).unwrap_or(false));

        let payload = &self.payload;
        let call = ToolCall {
            id: payload.tool_use_id.clone().unwrap_or_default(),
            name: payload.tool_name.clone().unwrap_or_default(),
            input: payload.tool_input.as_ref().map_or("{}", |input| input.get()).to_owned(),
            failed: payload.tool_failed(),
            subagent: payload.agent_id.as_ref().map(ToString::to_string),
        };
        let bytes = call.input.len();
        let event = match self.kind {
            EventKind::PreTool => Event::PreTool(call),
            EventKind::PostTool => Event::PostTool(call),
            _ => Event::PermissionRequest(call),
        };
        self.dispatch(conversation, event, muted, bytes, &handlers)
    }

    fn notice(&mut self, handlers: &[&Policy]) -> Result<Dispatched> {
        let (payload, conversation) = (&self.payload, self.conversation(Focus::Back(0)));
        let data = &mut self.session.data;
        let muted = payload.turn().is_some_and(|id| data.ledger.is_muted(id));
        if matches!(self.kind, EventKind::StopFailure | EventKind::SessionEnd) {
            data.ledger.open = None;
        }
        if self.kind == EventKind::StopFailure {
            data.record(payload.turn().cloned(), Fate::Kept("the agent's turn failed".into()));
        }
        let detail =
            payload.source.clone().or(payload.reason.clone()).or(payload.agent_id.as_ref().map(ToString::to_string));
        self.dispatch(conversation, Event::Other(Notice { name: self.kind.word().into(), detail }), muted, 0, handlers)
    }
}
