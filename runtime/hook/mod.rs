//! One hook event, from its payload to the answer for the agent. A hook never fails: it logs, and tells the user.

mod closed;
mod event;
mod indicator;
pub mod rehearsal;
mod sandboxed;
mod seat;

use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::agents::Agent;
use crate::agents::answer::Answer;
use crate::agents::payload::Payload;
use crate::delivery::outbox::Receipt;
use crate::dispatch::Dispatched;
use crate::pair::owner::Inquiry;
use crate::pair::{Part, Seat};
use crate::paths::Paths;
use crate::policy::grant::EventKind;
use crate::policy::manifest::Place;
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::session::SessionFile;
use crate::{child, delivery, limits, upkeep};

/// How the runner was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Entry {
    Prompt,
    Stop,
    /// Any other hook, named by its payload
    Event,
}

impl Entry {
    fn kind(self, payload: &Payload) -> Option<EventKind> {
        match self {
            Self::Prompt => Some(EventKind::Prompt),
            Self::Stop => Some(EventKind::Stop),
            Self::Event => payload.kind(),
        }
    }
}

struct Hook {
    runtime: Arc<Runtime>,
    agent: Agent,
    kind: EventKind,
    payload: Payload,
    session: SessionFile,
    seat: Option<Seat>,
    /// Set when the config does not parse, and so there are no policies.
    broken_config: bool,
    rehearsal: bool,
}

/// Handles the event on stdin, and returns what to print.
pub fn run(paths: &Paths, entry: Entry, agent: Agent) -> Result<Option<Value>> {
    // tmux is the slowest part, so it starts first and everything else is done while it runs.
    let inquiry = (entry != Entry::Event).then(|| Inquiry::start(Some(agent)));
    let [input] =
        child::read_all([std::io::stdin().as_fd()], limits::IO_TIME).context("cannot read the hook's payload")?;
    let payload = Payload::parse(&input)?;
    let Some(kind) = entry.kind(&payload) else { return crate::probe::receive(paths, &payload).map(|()| None) };

    let (policies, broken) = match Policies::load(paths) {
        Ok(policies) => (policies, None),
        Err(error) => (Policies(Vec::new()), Some(error)),
    };
    let runtime = Arc::new(Runtime::new(paths.clone(), policies));
    let session = SessionFile::new(paths, agent, &payload.session_id);
    let mut hook =
        Hook { runtime, agent, kind, payload, session, seat: None, broken_config: broken.is_some(), rehearsal: false };
    let speaks = matches!(kind, EventKind::Prompt | EventKind::Stop);
    if let Some(error) = broken.as_ref().filter(|_| speaks) {
        hook.runtime.problem(format!("{error:#}; nothing is sent until that is fixed"));
    }

    let mut answer = hook.respond(inquiry).unwrap_or_else(|error| {
        hook.runtime.problem(error);
        Answer::default()
    });
    hook.fail_closed(broken.as_ref(), &mut answer);
    hook.conclude(&mut answer);
    let rendered = answer.render(agent, kind, &hook.payload.hook_event_name);
    // The process is about to exit, which frees the guests faster than dropping them would.
    std::mem::forget(hook.runtime);
    Ok(rendered)
}

impl Hook {
    /// The policies that handle `kind` for a session that plays `part`.
    fn handlers(runtime: &Runtime, kind: EventKind, part: Part) -> Vec<&Policy> {
        let places = |policy: &Policy| {
            policy.places(kind).with_context(|| policy.blame()).inspect_err(|error| runtime.problem(error))
        };
        runtime
            .policies
            .enabled()
            .filter(|policy| places(policy).is_ok_and(|places| places.into_iter().any(|place| part.is_in(place))))
            .collect()
    }

    fn respond(&mut self, inquiry: Option<Inquiry>) -> Result<Answer> {
        let runtime = Arc::clone(&self.runtime);
        let wanted =
            [Part::Host, Part::Reviewer].into_iter().any(|part| !Self::handlers(&runtime, self.kind, part).is_empty());
        let mut answer = self.for_sandbox()?;
        let bookkeeping =
            matches!(self.kind, EventKind::Prompt | EventKind::Stop | EventKind::StopFailure | EventKind::SessionEnd);
        let needed = wanted || bookkeeping || self.payload.edited().is_some();
        if needed || self.kind == EventKind::SessionStart {
            self.attempt(|hook| hook.session.open());
            self.follow_folder();
        }
        if self.kind == EventKind::SessionEnd {
            crate::probe::dismiss(&runtime.paths, &self.payload.session_id);
        }
        if !needed {
            return Ok(answer);
        }
        let asks_tmux = matches!(self.kind, EventKind::Prompt | EventKind::Stop | EventKind::SessionStart);
        self.seat = self.session.data.seat.clone();
        let (mut placed, mut early) = (true, None);
        if let Some(inquiry) = inquiry.or_else(|| asks_tmux.then(|| Inquiry::start(Some(self.agent)))) {
            // A pair is most likely still there, and this is time that would be spent waiting for tmux.
            let assumed = self.seat.clone().filter(|seat| seat.part().is_in(Place::Pair));
            early = assumed.is_some().then(|| self.plan());
            placed = self.attempt(|hook| hook.take_seat(inquiry));
            early = early.filter(|_| self.seat == assumed);
        }

        // Outside a pair, prompts are followed only for a policy that works there.
        let anywhere = |policy: &Policy| {
            policy.manifest().is_ok_and(|manifest| manifest.events.iter().any(|(_, place)| *place == Place::Anywhere))
        };
        let followed = Part::of(self.seat.as_ref()).is_in(Place::Pair) || runtime.policies.enabled().any(anywhere);
        if followed && asks_tmux {
            self.attempt(Self::remember_seat);
        } else if !followed && (placed || !self.session.exists()) {
            self.session.data.ledger.open = None;
            return Ok(answer);
        }
        let cleared = self.kind == EventKind::SessionStart && self.payload.source.as_deref() == Some("clear");
        let prompt = self.payload.prompt.as_ref().filter(|_| self.kind == EventKind::Prompt);
        if let Some(seat) = self.seat.as_ref().filter(|_| cleared || prompt.is_some()) {
            let receipt = Receipt {
                agent: self.agent,
                transcript: self.payload.transcript_path.clone(),
                turn: self.payload.turn().cloned(),
            };
            match prompt {
                Some(prompt) => delivery::acknowledge(&runtime.paths, seat.own(), prompt, &receipt),
                None => delivery::acknowledge_clear(&runtime.paths, seat.own(), &receipt),
            }
            .unwrap_or_else(|error| runtime.problem(error));
        }
        if self.kind == EventKind::SessionEnd && upkeep::sweep_is_due(&runtime.paths) {
            child::detach_later(&["sweep"])?;
        }
        let (review, fallback) = self.open_review();
        let plan = early.unwrap_or_else(|| self.plan());
        let done = self.apply(plan, review.as_ref());
        self.close_review(review, fallback, done.as_ref().ok());
        let Dispatched { answer: own, .. } = done?;
        let (context, deny) = ([answer.context, own.context].concat(), [answer.deny, own.deny].concat());
        answer = Answer { context, deny, input: answer.input, ..own };
        Ok(answer)
    }

    fn follow_folder(&mut self) {
        let (data, transcript) = (&mut self.session.data, &self.payload.transcript_path);
        let refiled = data.transcript.as_ref().zip(transcript.as_ref()).is_some_and(|(old, new)| old != new);
        data.folder = self.payload.session_folder(self.agent, data.folder.as_deref(), refiled).map(Into::into);
        if refiled {
            data.transcript.clone_from(transcript);
        }
    }

    /// Runs a step that the rest can do without, and says whether it worked.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> bool {
        step(self).inspect_err(|error| self.runtime.problem(error)).is_ok()
    }

    /// Writes out what there is to keep, and adds what the user has not been told yet.
    fn conclude(&mut self, answer: &mut Answer) {
        let runtime = Arc::clone(&self.runtime);
        runtime.write_audit();
        if !runtime.report().problems.is_empty() {
            self.attempt(|hook| hook.session.create());
        }
        let mut problems = runtime.report().problems.clone();
        let speaks = matches!(self.kind, EventKind::Prompt | EventKind::Stop);
        if let Some(seat) = self.seat.as_ref().filter(|seat| speaks && seat.part() == Part::Host) {
            problems.extend(delivery::troubles(&runtime.paths, seat));
        }
        problems.into_iter().for_each(|problem| self.session.data.note_problem(problem));
        if speaks || self.kind.is_tool() || self.kind == EventKind::SessionStart {
            answer.notices = self.session.data.tell();
        }
        // Its id may live on in the environment of a tmux server that it started.
        self.session.data.folder.take_if(|_| self.kind == EventKind::SessionEnd);
        if let Err(error) = self.session.save() {
            runtime.problem(&error);
            answer.notices.extend(speaks.then(|| format!("{error:#}")));
        }
    }
}
