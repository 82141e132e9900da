//! `kibitz mode`, and the tools that offer the same to a model.

use kibitz_sdk::{Context, Description, Invocation, Manner, Outcome, Output, Result, facts};
use serde_json::{Value, json};
use writes::Survey;

use crate::floor::{self, Paths};
use crate::rules::Rules;
use crate::session::{History, Session};
use crate::{coach, docs};

const USAGE: &str = "[NAME [--reason TEXT] | feedback | docs QUERY... | check-staged]";
const SECTIONS: u64 = 5;
const MOST_SECTIONS: u64 = 20;

pub fn declare(description: Description) -> Description {
    let switch = json!({"type": "boolean", "default": true});
    let schema = |properties, required: &[&str]| {
        json!({"type": "object", "properties": properties, "required": required}).to_string()
    };
    description
        .command("mode", USAGE, "Show or change what this session may write")
        .manner(Manner::Tolerant)
        .tool(
            "ChangeToolMode",
            "Change this session's mode, which sets the paths that you may write: free, implement, test, docs, explore, \
             review, or one that the project defines.",
            &schema(json!({"mode": {"type": "string"}, "reason": {"type": "string"}}), &["mode"]),
        )
        .tool(
            "GetFeedback",
            "Get this session's mode, its counts of calls and failures, the last denial, pending advice, and the \
             commands that were intercepted.",
            &schema(json!({"status": switch, "suggestions": switch, "intercepts": switch}), &[]),
        )
        .tool(
            "GetDocContext",
            "Search the project's own documentation. With `tool`, the section that the project keeps for that tool comes first.",
            &schema(
                json!({"query": {"type": "string"}, "tool": {"type": "string"}, "limit": {"type": "integer", "default": SECTIONS}}),
                &["query"],
            ),
        )
}

fn failure(code: u8, text: &str) -> Outcome {
    Outcome::Output(Output { stdout: String::new(), stderr: format!("[kibitz] error: {text}\n"), code })
}

fn current(context: &Context) -> Result<Rules> {
    Rules::of(context, &Session::load(context)?)
}

pub fn run(context: &Context, Invocation { name, args, .. }: &Invocation) -> Result<Outcome> {
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    if name != "mode" {
        let input = serde_json::from_str(args.first().unwrap_or(&"{}")).map_err(|_| "the tool's input is not JSON")?;
        return Ok(Outcome::print(&format!("{:#}", tool(context, name, &input)?)));
    }
    let text = match args[..] {
        [] => current(context)?.summary(),
        ["feedback"] => format!("{:#}", feedback(context, |_| true)?),
        ["check-staged"] => return check_staged(&current(context)?),
        ["docs", first, ..] if !first.starts_with("--reason") => {
            let found = docs::search(&current(context)?.docs, &args[1..].join(" "), "", SECTIONS as usize, 1)?;
            let shown: Vec<_> =
                found.iter().map(|own| format!("{}: {}\n{}", own.file, own.title, own.content)).collect();
            if shown.is_empty() { "No section matches.".into() } else { shown.join("\n\n") }
        }
        [mode] if is_name(mode) => choose(context, mode, "")?,
        [mode, "--reason", _, ..] if is_name(mode) => choose(context, mode, &args[2..].join(" "))?,
        [mode, reason]
            if is_name(mode)
                && let Some(reason) = reason.strip_prefix("--reason=") =>
        {
            choose(context, mode, reason)?
        }
        _ => return Ok(failure(2, &format!("usage: kibitz mode {USAGE}"))),
    };
    Ok(Outcome::print(&text))
}

fn tool(context: &Context, name: &str, input: &Value) -> Result<Value> {
    let text = |field: &str| input[field].as_str().unwrap_or_default();
    Ok(match name {
        "ChangeToolMode" if !is_name(text("mode")) => return Err("`mode` must be the name of a mode".into()),
        "ChangeToolMode" => {
            let (previous, rules) = switch(context, text("mode"), text("reason"))?;
            let (writable, strategy) = (&rules.mode.writable, &rules.mode.strategy);
            let mut result =
                json!({"previous_mode": previous, "new_mode": rules.name, "writable": writable, "strategy": strategy});
            if !rules.modes.contains(&rules.name) {
                result["warning"] = rules.summary().into();
            }
            result
        }
        "GetFeedback" => feedback(context, |part| input[part] != false)?,
        _ => {
            let limit = input["limit"].as_u64().unwrap_or(SECTIONS).min(MOST_SECTIONS) as usize;
            json!({"sections": docs::search(&current(context)?.docs, text("query"), text("tool"), limit, 1)?})
        }
    })
}

fn is_name(mode: &str) -> bool {
    let plain = mode.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    plain && (1..=64).contains(&mode.len()) && !mode.starts_with('-')
}

/// On a command line, a name that is no mode is a slip. The error discards the switch.
fn choose(context: &Context, to: &str, reason: &str) -> Result<String> {
    let (from, rules) = switch(context, to, reason)?;
    if !rules.modes.contains(&rules.name) {
        let modes = rules.modes.join(", ");
        return Err(format!(
            "there is no mode {to}, so it stays {from}. The modes are: {modes}. Usage: kibitz mode {USAGE}"
        )
        .into());
    }
    Ok(rules.summary())
}

/// Gives the mode that was left, and the rules of the new one.
fn switch(context: &Context, to: &str, reason: &str) -> Result<(String, Rules)> {
    if context.session.is_none() {
        return Err("a mode belongs to a session, so run this inside an agent: `! kibitz mode NAME`. \
                    For new sessions, set `default_mode`"
            .into());
    }
    let from = match Session::load(context) {
        Ok(Session { mode: Some(mode), .. }) => mode,
        Ok(session) => Rules::of(context, &session)?.name,
        Err(_) => Session::DAMAGED.into(),
    };
    let mut history = History::load(context);
    let rules = history.switch(context, &from, to, reason, false)?;
    history.save().map(|()| (from, rules))
}

fn feedback(context: &Context, wanted: impl Fn(&str) -> bool) -> Result<Value> {
    let (rules, history) = (current(context)?, History::load(context));
    let status = json!({
        "mode": rules.name,
        "writable": rules.mode.writable,
        "strategy": rules.mode.strategy,
        "calls": history.calls,
        "calls_in_mode": history.stint.calls,
        "failures_in_mode": history.stint.failures,
        "consecutive_failures": history.stint.straight_failures,
        "mode_switches": history.switches,
        "last_denial": history.last_denial,
    });
    let suggestions = coach::pending(&rules, &history).map(|(_, tip)| tip).collect();
    let parts = [("status", status), ("suggestions", suggestions), ("intercepts", json!(history.hints.log))];
    Ok(parts.into_iter().filter(|(part, _)| wanted(part)).collect())
}

fn check_staged(rules: &Rules) -> Result<Outcome> {
    let survey = Survey::of_files(facts::staged()?, floor::places)?;
    let paths = Paths { rules, survey: &survey };
    let refused = survey.targets.iter().filter(|target| paths.objection(target).is_some());
    let refused: String = refused.map(|target| format!("  {}\n", survey.show(target))).collect();
    Ok(match refused.is_empty() {
        true => Outcome::Nothing,
        false => failure(1, &format!("these staged files are not writable:\n{refused}{}", rules.summary())),
    })
}
