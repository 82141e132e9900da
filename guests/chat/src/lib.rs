//! Lets two agents talk with `kibitz chat`, while only one of them writes.

mod message;
mod roles;
#[cfg(test)]
mod tests;

use kibitz_sdk::*;
use writes::Survey;

use roles::Roles;

struct Chat;

impl Policy for Chat {
    fn describe() -> Description {
        Description::new("chat", env!("CARGO_PKG_VERSION"), "Lets two agents talk, while only one of them writes")
            .on("prompt", Place::Anywhere)
            .on("pre-tool", Place::Anywhere)
            .command("chat", message::USAGE, "Say something to the agent in another pane")
            .skill(
                "chat",
                "Use when the user asks you to discuss something with the other agent, or when a prompt starts with \
                 `[kibitz from:NAME] CHAT:`.",
                include_str!("skill.md"),
            )
            .skill(
                "kibitz",
                "Move a chat's writer role: kibitz writer on|off",
                "For `writer on` and `writer off`, kibitz's hook has already acted and has told you the result. Pass that \
                 on in one sentence and do nothing else. Only the user's own prompt has this effect.",
            )
            .setting("max_unattended", SettingKind::Count, "Messages in a row before the user must speak (default: 20)")
            .asks(&["send:reviewer", "send:host", "send:any", "send:steer", "facts:window", "facts:resolve"])
            .asks(&["transcript:turn", "stash:pair", "stash:project", "verdicts:deny", "verdicts:context"])
    }

    fn handle(context: Context, event: Event) -> Result<Outcome> {
        match event {
            Event::Command(command) => message::send(&context, &command),
            Event::Prompt => prompt(&context),
            Event::PreTool(call) => judge(&call),
            _ => Ok(Outcome::Nothing),
        }
    }
}

export!(Chat);

fn is_users(prompt: &Prompt) -> bool {
    matches!(prompt.origin, Origin::User | Origin::Command | Origin::Shell)
}

fn prompt(context: &Context) -> Result<Outcome> {
    // Only the user can mute a turn.
    let text = match context.muted {
        true => Some(String::new()),
        false => transcript::current()?.prompts.pop().filter(is_users).map(|prompt| prompt.text),
    };
    let Some(text) = text else { return roles_if_reader().map(|_| Outcome::Nothing) };
    message::attended(context)?;
    let wanted = match text.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        ["/kibitz" | "$kibitz", "writer", word, ..] if matches!(word, "on" | "off") => Some(word == "on"),
        _ => None,
    };
    let stored = Roles::load()?;
    if wanted.is_none() && stored.is_none() {
        return Ok(Outcome::Nothing);
    }
    let Some(own) = roles::own()? else {
        let note = "[kibitz] This agent is not in tmux, so it has no role in a chat. Tell the user.";
        return Ok(wanted.map_or(Outcome::Nothing, |_| Outcome::Context(note.into())));
    };
    let mut roles = stored.unwrap_or_default().among_the_living()?;
    let note = roles.user_spoke(&own, wanted);
    roles.save()?;
    guard::fail_closed(Reach::Session, roles.is_reader(&own))?;
    Ok(note.map_or(Outcome::Nothing, |note| Outcome::Context(format!("[kibitz] {note} Tell the user."))))
}

/// The roles, if this agent is a reader. A failure of this policy then denies its writes too.
fn roles_if_reader() -> Result<Option<Roles>> {
    let Some(roles) = Roles::load()? else { return Ok(None) };
    if !roles::own()?.is_some_and(|own| roles.is_reader(&own)) {
        return Ok(None);
    }
    guard::fail_closed(Reach::Session, true)?;
    Ok(Some(roles))
}

fn judge(call: &ToolCall) -> Result<Outcome> {
    if !writes::is_edit(&call.name) && !writes::is_shell(&call.name) {
        return Ok(Outcome::Nothing);
    }
    let Some(roles) = roles_if_reader()? else { return Ok(Outcome::Nothing) };
    let survey = Survey::of(call, |_| Vec::new())?;
    let free =
        |target: &&writes::Located| survey.is_always_writable(target) || target.certain && survey.is_scratch(target);
    let what = match (survey.targets.iter().find(|target| !free(target)), &survey.effects.unreadable) {
        (Some(target), _) => format!("write {}", survey.show(target)),
        (_, Some(why)) => format!("make a call that cannot be checked ({why})"),
        _ if survey.effects.repository => "change the repository".into(),
        _ => return Ok(Outcome::Nothing),
    };
    Ok(Outcome::Deny(format!(
        "[kibitz] You may not {what}. {} Offer a patch with `kibitz chat`, or ask the user.",
        roles.among_the_living()?.describe()
    )))
}
