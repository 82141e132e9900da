//! Finding out where the hook's session sits, and telling the user when that has changed for the worse.

use anyhow::{Context, Result};

use super::Hook;
use crate::pair::Part;
use crate::pair::owner::{self, Inquiry, Standing};
use crate::policy::grant::EventKind;
use crate::{delivery, log, session, upkeep};

impl Hook {
    pub(super) fn take_seat(&mut self, inquiry: Inquiry) -> Result<()> {
        let (runtime, before) = (&self.runtime, self.session.data.seat.take());
        self.seat = None;
        if inquiry.is_in_tmux() || self.kind == EventKind::Prompt && self.session.exists() {
            upkeep::revive(&runtime.paths).unwrap_or_else(|error| runtime.problem(error));
        }
        let standing = inquiry.finish(&runtime.paths, Some((self.agent, &self.payload.session_id)));
        match standing
            .inspect_err(|_| self.session.data.seat = before.clone())
            .context("cannot tell whether this pane is in a pair")?
        {
            Standing::Seated(seat) => self.seat = Some(*seat),
            Standing::Outside => {}
            Standing::Nested if self.kind == EventKind::Stop => {
                log::write(&runtime.paths, "hook", "ignored a nested agent: not-pane-owner")
            }
            Standing::Nested => {}
            Standing::Lost(advice) => {
                let told = self.session.data.problems.iter().any(|problem| problem.text == advice);
                if !told && owner::may_be_paired(&runtime.paths, self.agent) {
                    runtime.problem(advice);
                }
            }
        }
        if let Some(before) = before.filter(|before| before.part() == Part::Host && self.seat.as_ref() != Some(before))
        {
            let deserted = self.seat.as_ref().is_some_and(|seat| seat.part() != Part::Host);
            if deserted && session::pane_link(&runtime.paths, before.own()).is_symlink() {
                let reviewer = before.reviewer().map_or("", |pane| pane.id.as_str());
                runtime.problem(format!(
                    "the reviewer in pane {reviewer} is gone, so nothing is forwarded; `kibitz start` seats another"
                ));
            }
            // No later hook will look at the queue of a pane that has left the window.
            delivery::troubles(&runtime.paths, &before)
                .into_iter()
                .for_each(|trouble| self.session.data.note_problem(trouble));
        }
        Ok(())
    }

    pub(super) fn remember_seat(&mut self) -> Result<()> {
        self.session.create()?;
        self.session.data.transcript = self.payload.transcript_path.clone();
        let Some(seat) = &self.seat else { return Ok(()) };
        self.session.data.seat = Some(seat.clone());
        self.session.claim(seat.own())
    }
}
