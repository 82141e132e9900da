//! Telling whether a subagent is running `kibitz clear`. Its environment is the main agent's, so only the tool hook knows.
//!
//! The mark is set by every shell call of a subagent, as a script could hide the command. The main agent's next
//! shell call lifts it, unless the subagent's named the command and may still be waiting for permission.

use kibitz_sdk::*;

use crate::pane::stashed;

/// The subagent's id, and `named` or `other`.
const MARK: &str = "subagent";

pub fn saw(call: &ToolCall) -> Result<()> {
    if !call.is_shell() {
        return Ok(());
    }
    let names_it = call.input.contains("kibitz") && call.input.contains("clear");
    let mark = stashed::<2>(Scope::Session, MARK)?;
    match (&call.subagent, mark) {
        (_, Some([_, kind])) if kind == "named" && !names_it => {}
        (Some(id), _) => {
            let mark = format!("{} {}", id.replace(' ', "_"), if names_it { "named" } else { "other" });
            stash::put(Scope::Session, MARK, &mark)?;
        }
        (None, Some(_)) => stash::delete(Scope::Session, MARK)?,
        (None, None) => {}
    }
    Ok(())
}

pub fn stopped(id: &str) -> Result<()> {
    if stashed(Scope::Session, MARK)?.is_some_and(|[marked, _]| marked == id) {
        stash::delete(Scope::Session, MARK)?;
    }
    Ok(())
}

pub fn may_be_caller(context: &Context) -> Result<bool> {
    Ok(context.session.is_some() && stash::get(Scope::Session, MARK)?.is_some())
}
