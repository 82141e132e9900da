//! The process that types one pane's messages, in order, and leaves when there are none.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::bell::{self, Listener};
use super::keyboard::{self, Look};
use super::outbox::{Entry, Message, Queue};
use super::state::{Cause, Doubt, State};
use super::survey::{Stillness, Way, survey};
use super::{frame, gate};
use crate::agents::Agent;
use crate::agents::screen::{Composer, Hold};
use crate::ids::MessageId;
use crate::{files, indicator};

/// How long a held message waits between looks: briefly at first, as the cause is often the last paste.
const FIRST_LOOK: Duration = Duration::from_millis(10);
const SLOWEST_LOOK: Duration = Duration::from_millis(450);
/// How long the next message waits for Claude Code's receipt, since it merges prompts that come together.
const RECEIPT: Duration = Duration::from_secs(5);
/// How long the paste of a courier that was killed may still be on its way.
const IN_FLIGHT: Duration = Duration::from_secs(1);
/// How long an agent must be idle with no receipt, and how often that is looked at.
const IDLE: Duration = Duration::from_secs(3);
const IDLE_LOOK: Duration = Duration::from_secs(1);
/// How long a busy agent has to show a paste.
const ECHO: Duration = Duration::from_secs(3);
/// How long after a paste another courier may still send its key. Later on, the draft could be the user's own.
const HAND_OVER: Duration = Duration::from_secs(10);
/// How long an agent may still look busy after the user has cancelled its turn at a dialog. Codex would queue a
/// message typed then, and hand it back as a draft when the turn ends.
const CANCELLING: Duration = Duration::from_secs(2);

struct Courier<'a> {
    queue: &'a Queue,
    /// Whether this process has typed anything.
    has_typed: bool,
    /// The message that the indicator was last told of.
    announced: Option<MessageId>,
    /// The message that its policy has confirmed, since the last look.
    confirmed: Option<MessageId>,
    backoff: Duration,
    /// When the receiver was last looked at for want of a receipt, and since when it has been idle.
    watched: Instant,
    idle_since: Option<Instant>,
    /// When a dialog was last seen in the way.
    dialog_seen: Option<Instant>,
    /// Set while what is on the screen has long held this message.
    still: Option<(MessageId, Stillness)>,
}

pub fn run(queue: &Queue) -> Result<()> {
    let post = files::open_private(&queue.dir.join("courier"))?;
    // The last courier gives this up while it holds the queue, so none can be leaving unseen.
    let listener = {
        let _queue = queue.lock()?;
        if files::try_lock(&post)? { Listener::open(queue)? } else { None }
    };
    let Some(mut listener) = listener else { return Ok(()) };
    let mut courier = Courier {
        queue,
        has_typed: false,
        announced: None,
        confirmed: None,
        backoff: FIRST_LOOK,
        watched: Instant::now(),
        idle_since: None,
        dialog_seen: None,
        still: None,
    };
    loop {
        let locked = queue.lock()?;
        let waiting = locked.entries.iter().filter(|entry| entry.state.is_waiting());
        let next =
            waiting.min_by_key(|entry| (entry.clears, !entry.steer)).map(|entry| (entry.clone(), locked.read(entry)));
        let typed: Vec<_> = locked.entries.iter().filter(|entry| entry.state == State::Typed).cloned().collect();
        if next.is_none() && typed.is_empty() {
            bell::take_down(&locked);
            drop((listener, post));
            return Ok(());
        }
        let overdue =
            typed.first().filter(|_| courier.watched.elapsed() >= IDLE_LOOK).map(|oldest| locked.read(oldest));
        drop(locked);

        let pause = match (overdue, next) {
            (Some(oldest), _) => courier.watch(&typed, oldest.ok()).map(|()| Duration::ZERO)?,
            (None, Some((entry, Ok(message)))) => courier.deliver(&entry, &message, typed.last())?,
            (None, Some((entry, Err(_)))) => {
                queue.advance(&entry, State::Failed(Cause::Damaged)).map(|_| Duration::ZERO)?
            }
            (None, None) => IDLE_LOOK,
        };
        if !listener.wait(pause.min(IDLE_LOOK))? {
            return Ok(());
        }
    }
}

impl Courier<'_> {
    /// Tries to type one message, and returns how long to wait before going on.
    fn deliver(&mut self, entry: &Entry, message: &Message, last_typed: Option<&Entry>) -> Result<Duration> {
        let confirmed = self.confirmed.take().as_ref() == Some(&entry.id);
        if let Some(why) = gate::objection(&self.queue.paths, message) {
            return self.call_off(entry, message, &format!("called off: {why}"));
        }
        let pace = match message.receiver.map(|receiver| receiver.agent) {
            Some(Agent::Claude) => RECEIPT,
            _ if !self.has_typed => IN_FLIGHT,
            _ => Duration::ZERO,
        };
        if let Some(left) =
            last_typed.and_then(|last| pace.checked_sub(self.queue.age(last))).filter(|left| !left.is_zero())
        {
            return Ok(left);
        }
        let mut still = self.still.take().filter(|(id, still)| *id == entry.id && message.receiver == Some(still.of));
        if still.as_mut().is_some_and(|(_, still)| still.lasts()) {
            self.still = still;
            if entry.state == State::Held(Hold::Dialog) {
                self.dialog_seen = Some(Instant::now());
            }
            return Ok(SLOWEST_LOOK);
        }
        let way = survey(self.queue, message);
        let doubt = match &way {
            Way::Clear { composer, .. } => gate::objection_to_clear(composer),
            Way::Held(hold) => Some(*hold),
            Way::Closed(_) => None,
        };
        if let Some(doubt) = doubt.filter(|_| message.clears) {
            return self.call_off(entry, message, &format!("called off: {}", doubt.word()));
        }
        let hold = match way {
            Way::Clear { composer: Composer::Empty { busy }, .. }
                if message.clears && (busy || last_typed.is_some()) =>
            {
                return Ok(SLOWEST_LOOK);
            }
            Way::Clear { composer: Composer::Empty { .. }, .. } if message.check.is_some() && !confirmed => {
                if !gate::is_confirmed(&self.queue.paths, message) {
                    // The policy may only be waiting, and ask again.
                    return self.call_off(entry, message, "handed back: its policy did not confirm it");
                }
                // The call took long enough for the composer to have changed.
                self.confirmed = Some(entry.id.clone());
                return Ok(Duration::ZERO);
            }
            Way::Clear { composer: Composer::Empty { busy: true }, .. }
                if self.dialog_seen.is_some_and(|seen| seen.elapsed() < CANCELLING) =>
            {
                return Ok(SLOWEST_LOOK);
            }
            Way::Clear { look, receiver, composer: Composer::Empty { busy } } => {
                self.backoff = FIRST_LOOK;
                let is_new = self.announced.replace(entry.id.clone()).as_ref() != Some(&entry.id);
                if is_new && indicator::announce(&self.queue.paths, &entry.id, message) {
                    // The call took long enough for the composer to have changed.
                    return Ok(Duration::ZERO);
                }
                if let Some(why) = gate::objection(&self.queue.paths, message) {
                    return self.call_off(entry, message, &format!("called off: {why}"));
                }
                return self.type_in(entry, message, &look, receiver.agent, busy);
            }
            Way::Clear { composer, receiver, .. } => {
                if self.backoff == SLOWEST_LOOK {
                    self.still = still.or_else(|| Some((entry.id.clone(), Stillness::new(receiver)?)));
                }
                composer.hold().unwrap_or(Hold::Unrecognised)
            }
            Way::Held(hold) => hold,
            Way::Closed(cause) => return self.queue.advance(entry, State::Failed(cause)).map(|_| Duration::ZERO),
        };
        if hold == Hold::Dialog {
            self.dialog_seen = Some(Instant::now());
        }
        // The first looks often catch the last message on its way in, which is no news.
        if self.backoff > 4 * FIRST_LOOK && entry.state != State::Held(hold) {
            self.queue.advance(entry, State::Held(hold))?;
        }
        let pause = self.backoff;
        self.backoff = SLOWEST_LOOK.min(pause * 2);
        Ok(pause)
    }

    fn call_off(&self, entry: &Entry, message: &Message, fate: &str) -> Result<Duration> {
        let mut locked = self.queue.lock()?;
        if locked.entries.contains(entry) {
            let session = message.session.as_ref().map_or("-", |session| session.as_str());
            let (what, pane) = (if message.clears { "the clear" } else { "message" }, &message.to.id);
            crate::log::write(
                &self.queue.paths,
                "outbox",
                &format!("{what} {} for pane {pane} (session {session}) is {fate}", entry.id),
            );
            locked.finish(entry, None)?;
        }
        Ok(Duration::ZERO)
    }

    fn type_in(
        &mut self,
        entry: &Entry,
        message: &Message,
        look: &Look,
        receiver: Agent,
        busy: bool,
    ) -> Result<Duration> {
        let text = receiver.defuse(&message.text);
        let key = receiver.submit_key(busy, entry.steer).unwrap_or_default();
        let Some(typed) = self.queue.advance(entry, State::Typed)? else { return Ok(Duration::ZERO) };
        (self.has_typed, self.idle_since) = (true, None);
        let bytes = keyboard::paste(receiver, &text) + key;
        match look.write_marking(&self.queue.paths, &message.from.tmux, &bytes, key.is_empty().then_some(&entry.id)) {
            Ok(false) => return self.queue.advance(&typed, State::Queued).map(|_| FIRST_LOOK),
            Ok(true) if key.is_empty() && !self.submit_once_seen(message, &text) => {
                self.queue.advance(&typed, State::Unconfirmed(Doubt::Withheld))?;
            }
            Ok(true) => {}
            // It may have been typed all the same, so only a receipt can tell.
            Err(error) => crate::log::write(&self.queue.paths, "error", &format!("message {}: {error:#}", entry.id)),
        }
        Ok(Duration::ZERO)
    }

    /// Presses Enter when the composer holds the paste and nothing else.
    fn submit_once_seen(&self, message: &Message, text: &str) -> bool {
        let (start, expected) = (Instant::now(), frame::normalise(text));
        let is_paste = |shown: &str| {
            let collapsed = shown
                .trim()
                .strip_prefix("[Pasted ")
                .is_some_and(|rest| rest.find(']') == Some(rest.len().saturating_sub(1)));
            let shown = frame::normalise(shown);
            collapsed || shown.len() >= expected.len().min(16) && expected.ends_with(&shown)
        };
        while start.elapsed() < ECHO {
            match survey(self.queue, message) {
                Way::Clear { look, composer: Composer::Draft { text, .. }, .. } if is_paste(&text) => {
                    match look.write(&self.queue.paths, &message.from.tmux, "\r") {
                        Ok(false) => {}
                        _ => return true,
                    }
                }
                Way::Closed(_) => break,
                _ => std::thread::sleep(FIRST_LOOK.max(start.elapsed() / 4)),
            }
        }
        false
    }

    /// Submits a message that a killed courier left in the composer, where it would hold all the others.
    fn take_over(&self, entry: &Entry, receiver: Agent) -> Result<()> {
        let message = self.queue.lock()?.read(entry).ok().filter(|_| self.queue.age(entry) < HAND_OVER);
        if !message.is_some_and(|message| self.submit_once_seen(&message, &receiver.defuse(&message.text))) {
            self.queue.advance(entry, State::Unconfirmed(Doubt::Withheld))?;
        }
        Ok(())
    }

    /// Gives up on the receipts of typed messages once their agent has gone, or has been idle a while.
    fn watch(&mut self, typed: &[Entry], oldest: Option<Message>) -> Result<()> {
        self.watched = Instant::now();
        let way = oldest.map_or(Way::Closed(Cause::Damaged), |message| survey(self.queue, &message));
        if let Way::Clear { look, receiver, composer: Composer::Draft { .. } } = &way
            && let Some(entry) = typed.iter().find(|entry| look.awaits_key.as_ref() == Some(&entry.id))
        {
            return self.take_over(entry, receiver.agent);
        }
        let (doubtful, doubt) = match way {
            Way::Closed(_) => (&typed[..1], Doubt::AgentGone),
            Way::Clear { composer: Composer::Empty { busy: false } | Composer::Draft { busy: false, .. }, .. } => {
                let idle = self.idle_since.get_or_insert_with(Instant::now).elapsed() >= IDLE;
                (if idle { typed } else { &[] }, Doubt::NoReceipt)
            }
            _ => {
                self.idle_since = None;
                return Ok(());
            }
        };
        if doubt == Doubt::AgentGone {
            // The next one is looked at straight away.
            self.watched -= IDLE_LOOK;
        }
        doubtful.iter().try_for_each(|entry| self.queue.advance(entry, State::Unconfirmed(doubt)).map(drop))
    }
}
