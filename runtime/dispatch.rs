//! Calling the handlers of one event, and then carrying out what they asked for.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};

use crate::agents::answer::Answer;
use crate::audit;
use crate::callback::Callback;
use crate::capabilities::records::Again;
use crate::capabilities::send::Outgoing;
use crate::capabilities::{Access, Effects};
use crate::clock::Time;
use crate::delivery::outbox::{Message, Queue};
use crate::delivery::{self, frame};
use crate::ids::{self, Digest, MessageId, PolicyName};
use crate::indicator::Review;
use crate::log;
use crate::pair::Part;
use crate::policy::Policy;
use crate::policy::grant::{EventKind, Grant, StashScope, Target, Verdict};
use crate::runtime::guest_error;
use crate::sandbox::Export;
use crate::sandbox::wit::handler::{Context, Event, Outcome, Output, Seat};
use crate::scene::Scene;
use crate::text::visible;
use crate::{limits, timers};

/// Why handlers are being called.
pub struct Occasion {
    pub event: Event,
    /// None for a command or a timer.
    pub kind: Option<EventKind>,
    pub muted: bool,
    /// The size of the conversation text that goes with it.
    pub bytes: usize,
}

/// A message that a handler sent, or in a rehearsal would have.
pub struct Sent {
    pub policy: PolicyName,
    pub target: Target,
    pub id: MessageId,
    /// Only in a rehearsal.
    pub text: Option<String>,
    /// Set if the handler asked for the outcome to be reported.
    pub report: Option<Queue>,
}

#[derive(Default)]
pub struct Dispatched {
    pub answer: Answer,
    pub output: Option<Output>,
    /// Set if a query asked to be run again.
    pub again: Option<Again>,
    pub sent: Vec<Sent>,
    pub notes: Vec<String>,
    /// Whether a handler let a checked message go.
    pub confirmed: bool,
    /// One for each handler that failed, naming it.
    pub failures: Vec<anyhow::Error>,
}

/// What the handlers of one event asked for, filtered and ready. Dropping it discards all of that.
pub struct Prepared {
    scene: Arc<Scene>,
    results: Vec<(PolicyName, Result<(Outcome, Effects)>)>,
}

/// Runs `handlers`, and carries out what they ask for.
pub fn dispatch(scene: &Arc<Scene>, occasion: &Occasion, handlers: &[&Policy]) -> Dispatched {
    Prepared::new(scene, occasion, handlers).commit(None)
}

impl Prepared {
    /// Runs `handlers` in order.
    pub fn new(scene: &Arc<Scene>, occasion: &Occasion, handlers: &[&Policy]) -> Self {
        let run = |policy| {
            let (outcome, mut effects) = call(scene, occasion, policy)?;
            filter(scene, &mut effects).map(|()| (outcome, effects))
        };
        Self {
            scene: Arc::clone(scene),
            results: handlers.iter().map(|&policy| (policy.name.clone(), run(policy))).collect(),
        }
    }

    /// Whether a handler has failed already, so that nothing that it asked for will be done.
    pub fn has_failed(&self) -> bool {
        self.results.iter().any(|(_, result)| result.is_err())
    }

    /// Fails each handler that asked for any change. Log lines are dropped, as the call may have seen muted text.
    pub fn only_reading(mut self) -> Self {
        for (_, result) in &mut self.results {
            let Ok((_, effects)) = result else { continue };
            let mut asked = std::mem::take(effects);
            // Records refuse a query's changes themselves, and hold its wish to be run again.
            effects.records = asked.records.take();
            if !asked.sends.is_empty()
                || !asked.timers.is_empty()
                || asked.stashes.iter().any(|stash| stash.is_changed())
            {
                *result = Err(anyhow::anyhow!("its command is declared to only read, but it asked for a change"));
            }
        }
        self
    }

    /// A message to the reviewer carries on the indicator's `review`.
    pub fn commit(self, review: Option<&Review>) -> Dispatched {
        let mut done = Dispatched::default();
        let blocked = self.results.iter().any(|(_, result)| matches!(result, Ok((Outcome::BlockStop(_), _))));
        for (policy, result) in self.results {
            let result = result.and_then(|(outcome, mut effects)| {
                match outcome {
                    Outcome::BlockStop(_) => effects.sends.clear(),
                    // It wrote its stash believing that its messages would go.
                    _ if blocked && !effects.sends.is_empty() => effects = Effects::default(),
                    _ => {}
                }
                commit(&self.scene, &policy, effects, review, &mut done).map(|()| outcome)
            });
            self.scene.runtime.report().answered.get_or_insert_default().extend(result.is_ok().then(|| policy.clone()));
            match result.with_context(|| policy.blame()) {
                Ok(Outcome::Nothing) => {}
                Ok(Outcome::Context(text)) => done.answer.context.push(visible(&text)),
                Ok(Outcome::Deny(reason)) => done.answer.deny.push(visible(&reason)),
                Ok(Outcome::Ask(reason)) => done.answer.ask.push(visible(&reason)),
                Ok(Outcome::BlockStop(reason)) => done.answer.block_stop.push(visible(&reason)),
                Ok(Outcome::Output(output)) => done.output = Some(output),
                Err(error) => done.failures.push(error),
            }
        }
        done
    }
}

fn call(scene: &Arc<Scene>, occasion: &Occasion, policy: &Policy) -> Result<(Outcome, Effects)> {
    let context = Context {
        agent: scene.agent.map(Into::into),
        session: scene.session.as_ref().map(ToString::to_string),
        seat: match scene.part() {
            Part::Alone => Seat::Alone,
            Part::Host => Seat::Host,
            Part::Reviewer => Seat::Reviewer,
            Part::Bystander => Seat::Bystander,
        },
        muted: occasion.muted,
    };
    let sealed = occasion.muted && occasion.kind.is_some_and(EventKind::is_tool);
    let (start, access) = (Instant::now(), Access::handler(policy, scene, sealed)?);
    let stored = if policy.holds(&Grant::Records)? { limits::RECORD_FUEL_BYTES } else { 0 };
    let called = policy.load()?.call::<_, (Result<Outcome, String>,)>(
        Export::HANDLE,
        access,
        occasion.bytes + stored,
        [(&context, &occasion.event)],
    );
    let mut called = called.and_then(|mut returned| {
        // Its error is logged, and a sealed call has seen muted text.
        returned.remove(0).0.map_err(|text| guest_error(if sealed { "it failed in a muted turn".into() } else { text }))
    });
    let checked = called.result.as_ref().map_or(Ok(()), |outcome| check(outcome, occasion, policy, &mut called.access));
    let mut called = called.and_then(|outcome| checked.map(|()| outcome));
    let grant = occasion.kind.map(Grant::Event).or(matches!(occasion.event, Event::Timer(_)).then_some(Grant::Timer));
    scene.runtime.account(&mut called, "handler.handle", grant, occasion.bytes, start);
    Ok((called.result?, called.access.effects))
}

/// Checks that the policy may give this answer, and that the event can carry it.
fn check(outcome: &Outcome, occasion: &Occasion, policy: &Policy, access: &mut Access) -> Result<()> {
    use EventKind::{PermissionRequest, PostTool, PreTool, Prompt, SessionStart, Stop};
    let (verdict, text, events): (_, _, &[_]) = match outcome {
        Outcome::Nothing => return Ok(()),
        Outcome::Output(_) if matches!(occasion.event, Event::Command(_)) => return Ok(()),
        Outcome::Output(_) => bail!("it answered with a command's output, but this is no command"),
        Outcome::Context(text) => (Verdict::Context, text, &[Prompt, SessionStart, PreTool, PostTool]),
        Outcome::Deny(reason) => (Verdict::Deny, reason, &[PreTool, PermissionRequest]),
        Outcome::Ask(reason) => (Verdict::Ask, reason, &[PreTool]),
        Outcome::BlockStop(reason) => (Verdict::BlockStop, reason, &[Stop]),
    };
    let grant = Grant::Verdict(verdict);
    let held = policy.holds(&grant)?;
    access.record(
        "verdict",
        Some(grant.clone()),
        text.len(),
        if held { audit::Outcome::Ok } else { audit::Outcome::Denied },
        Instant::now(),
    );
    ensure!(held, "it does not hold the grant {grant}");
    ensure!(
        occasion.kind.is_some_and(|kind| events.contains(&kind)),
        "this event cannot carry the verdict {}",
        verdict.word()
    );
    ensure!(
        text.len() <= limits::VERDICT_BYTES,
        "it went over its limit on bytes in a verdict ({})",
        limits::VERDICT_BYTES
    );
    ensure!(!text.trim().is_empty(), "its verdict has no text");
    Ok(())
}

/// Runs the filters over all that would leave the session.
fn filter(scene: &Scene, effects: &mut Effects) -> Result<()> {
    let runtime = &scene.runtime;
    for outgoing in &mut effects.sends {
        let mut texts: Vec<_> = outgoing.message.sections.iter_mut().map(|section| &mut section.text).collect();
        runtime.filter(&mut texts).context("its message was stopped")?;
    }
    effects.records.iter_mut().try_for_each(|records| records.filter(runtime)).context("its record was stopped")?;
    for stash in effects.stashes.iter_mut().filter(|stash| stash.scope == StashScope::Project) {
        stash.values_mut().try_for_each(|value| runtime.filter(&mut [value])).context("its record was stopped")?;
    }
    Ok(())
}

fn commit(
    scene: &Scene,
    policy: &PolicyName,
    effects: Effects,
    review: Option<&Review>,
    done: &mut Dispatched,
) -> Result<()> {
    for outgoing in effects.sends {
        done.sent.push(send(scene, policy, outgoing, review).context("its message was not sent")?);
    }
    effects.stashes.into_iter().try_for_each(|stash| stash.commit())?;
    if let Some(mut records) = effects.records.filter(|_| !scene.rehearsal) {
        done.again = records.again.take();
        records.commit()?;
    }
    if !scene.rehearsal {
        effects.timers.into_iter().try_for_each(|request| timers::schedule(scene, policy, request))?;
    }
    effects.notes.iter().for_each(|note| log::write(&scene.runtime.paths, policy.as_str(), note));
    effects.warnings.iter().for_each(|warning| scene.runtime.problem(format!("{}: {warning}", policy.blame())));
    done.notes.extend(effects.notes);
    done.confirmed |= effects.confirmed;
    Ok(())
}

fn send(
    scene: &Scene,
    policy: &PolicyName,
    Outgoing { target, message, check, clears }: Outgoing,
    review: Option<&Review>,
) -> Result<Sent> {
    let paths = &scene.runtime.paths;
    let sender = scene.agent.filter(|_| target != Target::Own);
    let text = if clears { "/clear".into() } else { frame::render(sender, &message.sections, message.inline) };
    let limit = message.max_bytes.map_or(usize::MAX, |bytes| bytes as usize).min(limits::TYPED_BYTES);
    let session = scene.session.as_ref().map_or("", |session| session.as_str());
    let id: MessageId =
        message.key.map_or_else(ids::unique, |key| Digest::of_parts(&[policy.as_str(), session, &key])).into();
    let mut sent = Sent { policy: policy.clone(), target: target.clone(), id, text: None, report: None };
    if scene.rehearsal {
        let text = if text.len() > limit { frame::cut(&text, limit, "a private file".as_ref()) } else { text };
        let receiver = scene.agent.map(|agent| if target == Target::Own { agent } else { agent.other() });
        sent.text = Some(receiver.map(|receiver| receiver.defuse(&text)).unwrap_or(text));
        return Ok(sent);
    }
    let from = scene.seat.clone().context("this session is not in tmux")?;
    let to = from.find(&target)?.clone();
    let stored = Message {
        created: Time::now(),
        policy: policy.clone(),
        from,
        session: scene.session.clone(),
        target,
        to,
        receiver: None,
        check: check.map(|note| Callback::new(scene, policy, note)).transpose()?,
        clears,
        text,
    };
    if let Some(review) = review.filter(|review| review.is_for(&stored.to)) {
        review.attach(paths, &sent.id);
    }
    let queue = delivery::enqueue(paths, &sent.id, message.steer, limit, stored)?;
    sent.report = message.report.then_some(queue);
    Ok(sent)
}
