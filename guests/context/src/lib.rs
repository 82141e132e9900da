//! A context meter, and panes that hand off, clear and resume with nobody watching.

mod arming;
mod catch_up;
mod clear;
mod config;
mod handoff;
mod heartbeat;
mod lead;
mod meter;
mod pane;
mod subagent;
#[cfg(test)]
mod tests;

use kibitz_sdk::*;
use pane::Pane;

const GRANTS: &[&str] = &[
    "facts:clock",
    "facts:from-workstream",
    "facts:model",
    "facts:pane",
    "facts:paths",
    "facts:publish",
    "facts:random",
    "facts:screen",
    "facts:watcher",
    "files:.kibitz/*.md",
    "files:.kibitz/persona",
    "send:clear",
    "send:self",
    "stash:pane",
    "stash:project",
    "stash:session",
    "timer",
    "transcript:turn",
    "transcript:usage",
    "verdicts:context",
];

struct ContextPolicy;

impl Policy for ContextPolicy {
    fn describe() -> Description {
        let about = "Measures the context window, and lets an armed pane hand off, clear and resume";
        let description = Description::new("context", env!("CARGO_PKG_VERSION"), about)
            .command("context", "[--json]", "Show how full this session's context window is")
            .manner(Manner::Query)
            .command("statusline", "< JSON", "Draw Claude Code's status line, with the context meter")
            .manner(Manner::StatusLine)
            .command("arm", arming::USAGE, "Let this pane catch up, be nudged and clear itself")
            .manner(Manner::Launcher)
            .command("pass", "", "Record that the handoff has been checked, which allows one clear")
            .manner(Manner::Tolerant)
            .command("clear", "", "Have /clear typed into this armed pane once the turn is over")
            .manner(Manner::Tolerant)
            .skill(
                "handoff",
                "Use when the context window is about three quarters full, or when asked to hand off or clear: \
                 measure it, write the handoff, and clear an armed pane",
                include_str!("../skills/handoff.md"),
            )
            .skill(
                "handoff-check",
                "Use after writing a handoff and before `kibitz pass`: have a fresh subagent prove that it is enough",
                include_str!("../skills/handoff-check.md"),
            )
            .asks(GRANTS);
        let events = ["session-start", "session-end", "prompt", "stop", "pre-tool", "subagent-stop"];
        config::declare(events.into_iter().fold(description, |all, event| all.on(event, Place::Anywhere)))
    }

    fn handle(context: Context, event: Event) -> Result<Outcome> {
        if context.muted && matches!(event, Event::Prompt | Event::Stop(_)) {
            lead::muted(&context, matches!(event, Event::Prompt))?;
        }
        match event {
            Event::Command(command) => return run(&context, &command),
            Event::Other(Notice { name, detail }) => match (name.as_str(), detail.unwrap_or_default()) {
                ("session-start", source) => return catch_up::session_started(&context, &source),
                ("session-end", _) => lead::session_ended(&context)?,
                ("subagent-stop", id) => subagent::stopped(&id)?,
                ("before-typing", note) => in_pane(&context, |pane| before_typing(pane, &note))?,
                _ => {}
            },
            Event::PreTool(call) => subagent::saw(&call)?,
            Event::Prompt => prompted(&context)?,
            Event::Stop(_) => in_pane(&context, |pane| clear::stopped(pane).and_then(|()| heartbeat::ensure(pane)))?,
            Event::Timer(note) => in_pane(&context, |pane| match note.as_str() {
                catch_up::NOTE => catch_up::due(pane),
                clear::NOTE => clear::due(pane),
                _ => heartbeat::tick(pane, &note),
            })?,
            _ => {}
        }
        Ok(Outcome::Nothing)
    }
}

export!(ContextPolicy);

fn in_pane(context: &Context, act: impl FnOnce(&Pane) -> Result<()>) -> Result<()> {
    Pane::own(context)?.map_or(Ok(()), |pane| act(&pane))
}

fn prompted(context: &Context) -> Result<()> {
    // One that is muted, or cannot be told, is taken for the user's.
    let prompt = transcript::current().ok().and_then(|mut turn| turn.prompts.pop());
    let others = prompt.filter(|prompt| matches!(prompt.origin, Origin::Peer | Origin::WakeUp));
    if others.is_none() && !context.muted {
        lead::user_prompted()?;
    }
    in_pane(context, |pane| match others {
        Some(prompt) if prompt.is_from_kibitz() => {
            pane.settle()?;
            catch_up::arrived()?;
            clear::delay(pane)
        }
        Some(_) => clear::delay(pane),
        None => {
            clear::user_prompted(pane)?;
            catch_up::user_prompted(pane)?;
            heartbeat::user_prompted()
        }
    })
}

fn before_typing(pane: &Pane, note: &str) -> Result<()> {
    match note.split_once(' ') {
        Some((clear::NOTE, request)) => clear::confirm(pane, request),
        Some((heartbeat::NUDGE, screen)) => heartbeat::confirm(pane, screen),
        _ => catch_up::confirm(pane),
    }
}

fn run(context: &Context, command: &Invocation) -> Result<Outcome> {
    let args: Vec<&str> = command.args.iter().map(String::as_str).collect();
    match (command.name.as_str(), &args[..]) {
        ("context", []) => meter::report(false),
        ("context", ["--json"]) => meter::report(true),
        ("statusline", []) => meter::status_line(),
        ("arm", args) => arming::run(context, args, command.by_model),
        ("pass", []) => clear::pass(context),
        ("clear", []) => clear::request(context, command.by_model),
        (name, _) => Ok(refuse(2, &format!("those are not its arguments; see `kibitz {name} --help`"))),
    }
}

/// A command's failure. Unlike an error, it keeps what the call stashed and logged.
fn refuse(code: u8, why: &str) -> Outcome {
    Outcome::Output(Output { stdout: String::new(), stderr: format!("[kibitz] {why}\n"), code })
}
