//! What each event means for the indicator. It is worked out from facts, so it holds whatever the policies do.

use std::time::Duration;

use super::Hook;
use crate::agents::turn::{Origin, State};
use crate::conversation::Focus;
use crate::dispatch::Dispatched;
use crate::indicator::{Action, Review, spool};
use crate::policy::grant::EventKind;

/// How many turns are read at a stop, beyond one for each open prompt. Commands and wake-ups are turns too.
const OTHER_TURNS: usize = 4;

/// What settles the event's prompt if no policy sends the reviewer anything.
pub(super) enum Fallback {
    /// A later event will.
    Later,
    /// A prompt, of which `new` says whether it begins a turn.
    Submitted {
        new: bool,
    },
    Now(Action),
}

impl Hook {
    /// Reports what comes before the handlers take effect, and gives the review that their messages will carry.
    pub(super) fn open_review(&mut self) -> (Option<Review>, Fallback) {
        use EventKind::{Prompt, SessionEnd, Stop, StopFailure};
        let prompt = match self.kind {
            Prompt | Stop | StopFailure => self.payload.turn(),
            SessionEnd => self.session.data.reviews.iter().flat_map(|reviews| reviews.open()).next(),
            _ => None,
        };
        let review = self.seat.as_ref().zip(prompt);
        let review =
            review.and_then(|(seat, prompt)| Review::new(&self.runtime.paths, seat, &self.payload.session_id, prompt));
        let Some(mut review) = review else { return (None, Fallback::Later) };
        let fallback = match self.kind {
            Prompt if self.all_from(Origin::WakeUp) => return (None, Fallback::Later),
            Stop => self.stopped(&mut review),
            kind => {
                let (paths, reviews) = (&self.runtime.paths, self.session.data.reviews.get_or_insert_default());
                match kind {
                    Prompt => {
                        review.report(paths, Action::Expect);
                        Fallback::Submitted { new: reviews.reserve(&review.prompt) }
                    }
                    StopFailure if reviews.is_waiting(&review.prompt) => Fallback::Later,
                    StopFailure => Fallback::Now(Action::Skip),
                    _ => {
                        review.report(
                            paths,
                            Action::Cancel { prompt_ids: std::mem::take(reviews).open().cloned().collect() },
                        );
                        return (None, Fallback::Later);
                    }
                }
            }
        };
        (Some(review), fallback)
    }

    /// Settles the review, unless a message now carries it or its turn goes on.
    pub(super) fn close_review(&mut self, review: Option<Review>, fallback: Fallback, done: Option<&Dispatched>) {
        let (Some(review), Some(seat)) = (review, &self.seat) else { return };
        let mut sent = done.into_iter().flat_map(|done| &done.sent);
        let action = match fallback {
            _ if sent.any(|sent| seat.find(&sent.target).is_ok_and(|pane| review.is_for(pane))) => None,
            _ if done.is_some_and(|done| !done.answer.block_stop.is_empty()) => return,
            // These stay open, as the indicator expects to hear of them at their stop too.
            Fallback::Submitted { new }
                if self.session.data.ledger.is_muted(&review.prompt) || new && self.all_from(Origin::Peer) =>
            {
                return review.report(&self.runtime.paths, Action::Skip);
            }
            Fallback::Submitted { new: true } if self.is_bare_directive() => Some(Action::Skip),
            Fallback::Submitted { .. } | Fallback::Later => return,
            Fallback::Now(action) => Some(action),
        };
        if let (true, Some(action)) = (self.session.data.reviews.get_or_insert_default().settle(&review.prompt), action)
        {
            review.report(&self.runtime.paths, action);
        }
    }

    fn all_from(&self, origin: Origin) -> bool {
        let prompts = self.agent.submitted(self.payload.prompt.as_deref().unwrap_or_default());
        !prompts.is_empty() && prompts.iter().all(|prompt| prompt.origin == origin)
    }

    /// Whether the classifiers leave nothing of the prompt.
    fn is_bare_directive(&self) -> bool {
        let text = self.payload.prompt.as_deref().unwrap_or_default().trim();
        !text.contains(char::is_whitespace) && self.runtime.classify(text).text.trim().is_empty()
    }

    /// Points `review` at the prompt that this stop answers, and reports the earlier prompts that are left over.
    fn stopped(&mut self, review: &mut Review) -> Fallback {
        let running = self.payload.running_tasks();
        let reply = self.payload.last_assistant_message.as_deref().map(|reply| reply.trim().to_owned());
        let mut conversation =
            self.conversation(Focus::Stopped { id: Some(review.prompt.clone()), reply, running: running.clone() });
        let muted = conversation.known_muted();
        if muted {
            conversation.patience = Duration::ZERO;
        }
        let (paths, reviews) = (&self.runtime.paths, self.session.data.reviews.get_or_insert_default());
        spool::retry(paths, review);
        let Ok(answered) = conversation.answered() else {
            return Fallback::Now(if muted || conversation.turn(0).is_ok() { Action::Skip } else { Action::Fail });
        };
        review.prompt = answered.first().unwrap_or(&review.prompt).clone();

        let others = reviews.open().filter(|prompt| **prompt != review.prompt).count();
        let depth = if others == 0 { 1 } else { 1 + others + OTHER_TURNS };
        let turns: Result<Vec<_>, _> =
            (0..depth).map_while(|index| conversation.turn(index).map(|turn| turn.cloned()).transpose()).collect();
        if let Ok(turns) = turns {
            let leftovers = reviews.sweep(&review.prompt, &answered, &turns, &running);
            if !leftovers.abandoned.is_empty() {
                review.report(paths, Action::Cancel { prompt_ids: leftovers.abandoned });
            }
            leftovers.ended.into_iter().for_each(|prompt| review.of(prompt).report(paths, Action::Skip));
        }
        let waiting = conversation.turn(0).is_ok_and(|turn| turn.is_some_and(|turn| turn.state == State::Waiting));
        if waiting { Fallback::Later } else { Fallback::Now(Action::Skip) }
    }
}
