//! The session's own pane: its log lines, and typing into it.

use kibitz_sdk::*;

use crate::arming;

/// The action whose prompt has been let go, and not yet been seen to arrive.
const AWAITED: &str = "awaited";

pub struct Pane<'a> {
    pub context: &'a Context,
    pub facts: OwnPane,
}

/// One decision, as `ACTION=RESULT` and a reason.
pub fn log_decision(context: &Context, pane: Option<&str>, decision: &str, reason: &str) {
    let session = context.session.as_deref().unwrap_or("-");
    log::note(&format!("session={session} pane={} {decision} reason={reason}", pane.unwrap_or("-")));
}

/// Sets a timer, as near to `delay` milliseconds as the host allows.
pub fn wake_after(delay: u64, note: &str) -> Result<()> {
    Ok(timer::set(delay.clamp(50, 86_400_000) as u32, note)?)
}

/// The words stashed under `key`, if there are `N` of them.
pub fn stashed<const N: usize>(scope: Scope, key: &str) -> Result<Option<[String; N]>> {
    Ok(stash::get(scope, key)?.and_then(|text| text.split(' ').map(String::from).collect::<Vec<_>>().try_into().ok()))
}

impl<'a> Pane<'a> {
    pub fn own(context: &'a Context) -> Result<Option<Self>> {
        Ok(if let Standing::Owner(facts) = facts::pane()? { Some(Self { context, facts }) } else { None })
    }

    pub fn session(&self) -> &str {
        self.context.session.as_deref().unwrap_or_default()
    }

    pub fn log(&self, action: &str, result: &str, reason: &str) {
        log_decision(self.context, Some(&self.facts.id), &format!("{action}={result}"), reason);
    }

    /// Why nothing at all may be typed now.
    pub fn objection(&self) -> Result<Option<&'static str>> {
        Ok(if send::halted()? { Some("halted") } else { (!arming::is_armed(self)?).then_some("unarmed") })
    }

    pub fn queue(&self, text: String, note: &str) -> Result<()> {
        Ok(send::queue_checked(&Message { inline: true, ..Message::to("self").text(text) }, note)?)
    }

    /// Lets a queued prompt go, unless there is an `objection`.
    pub fn confirm(&self, action: &str, objection: Option<&str>) -> Result<()> {
        match objection {
            Some(reason) => self.log(action, "ABORTED", reason),
            None => send::confirm().and_then(|()| stash::put(Scope::Pane, AWAITED, action))?,
        }
        Ok(())
    }

    /// At a prompt of kibitz's own: logs the success of the one that was awaited.
    pub fn settle(&self) -> Result<()> {
        if let Some(action) = stash::get(Scope::Pane, AWAITED)? {
            stash::delete(Scope::Pane, AWAITED)?;
            self.log(&action, "DONE", "submitted");
        }
        Ok(())
    }
}
