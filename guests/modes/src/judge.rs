//! Before a tool call: the floor, the tool policy, the mode's paths, and then the interceptors.

use kibitz_sdk::{Context, Outcome, Result, ToolCall, log};
use writes::{CommandGlob, Effects, Located, Survey, relative};

use crate::config::Unknown;
use crate::floor::{self, Objection, Paths};
use crate::intercept;
use crate::origin::Origin;
use crate::rules::Rules;
use crate::session::{History, Session};

const SWITCH: &str = "If the task needs it, switch with the ChangeToolMode tool or `kibitz mode NAME --reason TEXT`.";

pub fn call(context: &Context, call: &ToolCall) -> Result<Outcome> {
    let mut survey = Survey::of(call, floor::places)?;
    let effects = &survey.effects;
    let load = || {
        let mut session = Session::load(context)?;
        let rules = Rules::of(context, &session)?;
        let origin = Origin::left_by(&mut session, &rules)?;
        session.save(&rules).map(|()| (rules, origin))
    };
    let only_reads =
        survey.targets.is_empty() && !effects.repository && (&effects.unknown, &effects.unreadable) == (&None, &None);
    let (rules, origin) = match load() {
        // The agent may look at what is wrong. For any other call the error makes the host deny.
        Err(_) if writes::is_shell(&call.name) && only_reads => return Ok(Outcome::Nothing),
        rules => rules?,
    };

    let found = match origin {
        Some(origin) => objection_away(&rules, origin, call, &mut survey),
        None => objection(&rules, call, &survey, |_| true),
    };
    let outcome = match found {
        Some(denial @ Outcome::Deny(_)) => denial,
        question => match (intercept::call(context, &rules, &survey.effects.commands)?, question) {
            (Outcome::Nothing | Outcome::Context(_), Some(question)) => question,
            (outcome, _) => outcome,
        },
    };
    if let Outcome::Deny(reason) = &outcome {
        log::note(&format!("denied a call to {} in mode {}", call.name, rules.name));
        let last_denial =
            Some(if context.muted { "A call in a muted turn was denied.".into() } else { reason.clone() });
        History { last_denial, ..History::load(context) }.save()?;
    }
    Ok(outcome)
}

/// The first project's rules hold for all that lies in it, and the current project's for its own and for the rest.
fn objection_away(rules: &Rules, origin: Origin, call: &ToolCall, survey: &mut Survey) -> Option<Outcome> {
    let here = std::mem::replace(&mut survey.places.project, origin.root.clone());
    let is_here = |target: &Located| relative(&target.path, &here).is_some();
    // Claude Code keeps its checkouts of the project inside it.
    let is_checkout = relative(&here, &format!("{}/.claude/worktrees", origin.root)).is_some();
    let is_origins =
        |target: &Located| relative(&target.path, &origin.root).is_some() && !(is_checkout && is_here(target));
    let holds_origin = |target: &Located| target.may_touch(&origin.root) && !is_here(target);
    let first = objection(&origin.rules, call, survey, |target| is_origins(target) || holds_origin(target));
    survey.places.project.clone_from(&here);
    match first {
        Some(Outcome::Deny(_)) => first,
        _ => objection(rules, call, survey, |target| is_here(target) || !is_origins(target)).or(first),
    }
}

fn objection(rules: &Rules, call: &ToolCall, survey: &Survey, judged: impl Fn(&Located) -> bool) -> Option<Outcome> {
    let deny = |what: String| Outcome::Deny(format!("[kibitz] {what}\n{}\n{SWITCH}", rules.summary()));
    let paths = Paths { rules, survey };
    let mut outside_mode = None;
    for target in survey.targets.iter().filter(|target| judged(target)) {
        match paths.objection(target) {
            Some(Objection::Floor(why)) => {
                return Some(Outcome::Deny(format!(
                    "[kibitz] No mode may write {}: {why}. If it has to change, ask the user, who can change it or \
                     list it in the `floor_allow` setting of the modes policy.",
                    survey.show(target)
                )));
            }
            Some(Objection::Mode) => outside_mode = outside_mode.or(Some(target)),
            None => {}
        }
    }
    let refusal = tool_refusal(rules, call, &survey.effects);
    if let Some(what) =
        refusal.or(outside_mode.map(|target| format!("This mode may not write {}.", survey.show(target))))
    {
        return Some(deny(what));
    }
    if rules.is_read_only() && survey.effects.repository && (survey.effects.beyond_tagging || !rules.may_tag()) {
        return Some(deny("This mode may not change the repository.".into()));
    }
    let limited = rules.is_restricted() || rules.tools.contains_key(&call.name);
    if let Some(why) = survey.effects.unreadable.as_ref().filter(|_| limited) {
        return Some(deny(format!("This call cannot be checked: {why}.")));
    }
    let program = survey.effects.unknown.as_ref().filter(|_| rules.is_restricted())?;
    let what = format!("What `{program}` writes is not known.");
    match rules.unknown_commands() {
        Unknown::Allow => None,
        Unknown::Ask => Some(Outcome::Ask(format!("[kibitz] {what} {}", rules.summary()))),
        Unknown::Deny => Some(deny(format!("{what} Such programs are denied here."))),
    }
}

fn tool_refusal(rules: &Rules, call: &ToolCall, effects: &Effects) -> Option<String> {
    let (tool, rule) = (&call.name, rules.tools.get(&call.name)?);
    if !rule.allow {
        return Some(format!("The project's policy does not allow {tool}."));
    }
    let denied = |glob: &&String| {
        let glob = CommandGlob::new(glob);
        effects.commands.iter().any(|command| glob.matches(command))
    };
    if let Some(glob) = rule.deny_patterns.iter().find(denied) {
        return Some(format!("The project's policy denies commands like `{glob}`."));
    }
    let allowed: Vec<_> = rule.allow_patterns.iter().map(|glob| CommandGlob::new(glob)).collect();
    let unlisted = |command: &&String| !allowed.is_empty() && !allowed.iter().any(|glob| glob.matches(command));
    let program = effects.commands.iter().find(unlisted)?.split(' ').next()?;
    Some(format!("The project's policy allows only `{}`, and not this `{program}`.", rule.allow_patterns.join("`, `")))
}
