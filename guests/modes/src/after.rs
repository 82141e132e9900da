//! After a tool call: counting it, switching mode, and advising.

use kibitz_sdk::{Context, Outcome, Result, ToolCall, files, guard, log};
use writes::Site;

use crate::rules::Rules;
use crate::session::{History, Session};
use crate::{coach, docs, ratchets};

const FAILURES_TO_EXPLORE: u32 = 3;
const CALLS_TO_IMPLEMENT: u32 = 20;
/// What keeps automatic switches from going back and forth.
const SWITCHES: u32 = 6;
const CALLS_TO_SETTLE: u32 = 5;

pub fn call(context: &Context, call: &ToolCall) -> Result<Outcome> {
    let mut session = Session::load(context)?;
    let mut rules = Rules::of(context, &session)?;
    session.save(&rules)?;
    let (mut history, places) = (History::load(context), files::locate()?);
    let effects = writes::of(call, &Site::new(&places.cwd, &places.home));
    coach::count(&mut history, call, &effects, &places.project);
    history.hints.observe(history.calls, &call.name, &effects.commands);

    let mut notes = if call.failed { help(&rules, &call.name) } else { Vec::new() };
    if let Some((to, reason)) = due_switch(&rules, &history) {
        rules = history.switch(context, &rules.name, to, &reason, true)?;
        notes.insert(0, format!("Switched to {to} after {reason}. {}", rules.summary()));
    }
    notes.extend(coach::due(&rules, &mut history));
    history.save()?;
    let notes: Vec<_> = notes.iter().map(|note| format!("[kibitz] {note}")).collect();
    Ok(if notes.is_empty() { Outcome::Nothing } else { Outcome::Context(notes.join("\n")) })
}

fn due_switch(rules: &Rules, history: &History) -> Option<(&'static str, String)> {
    let (stint, mode) = (&history.stint, &rules.mode);
    let (to, reason) = match rules.name.as_str() {
        "free" | "review" => return None,
        "explore" if stint.automatic && stint.calls >= mode.max_turns.unwrap_or(CALLS_TO_IMPLEMENT) => {
            ("implement", format!("{} calls spent exploring", stint.calls))
        }
        "explore" => return None,
        _ if !rules.is_read_only()
            && stint.straight_failures >= mode.max_failures.unwrap_or(FAILURES_TO_EXPLORE).max(1) =>
        {
            ("explore", format!("{} failures in a row", stint.straight_failures))
        }
        _ => return None,
    };
    let just_left = history.previous.as_ref().is_some_and(|(mode, calls)| mode == to && *calls < CALLS_TO_SETTLE);
    let settled = history.switches < SWITCHES && (!stint.switched || stint.calls >= CALLS_TO_SETTLE) && !just_left;
    settled.then_some((to, reason))
}

/// What the project has written down about a failure. A file that cannot be read must not lose the count.
fn help(rules: &Rules, tool: &str) -> Vec<String> {
    let error = guard::tool_error().ok().flatten().unwrap_or_default();
    let mut notes = Vec::new();
    for found in [docs::about_failure(&rules.docs, tool, &error), ratchets::best(tool, &rules.name).map(Vec::from_iter)]
    {
        match found {
            Ok(found) => notes.extend(found),
            Err(error) => log::warn(&String::from(error)),
        }
    }
    notes
}
