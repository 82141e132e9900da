//! Lets two agents talk with `kibitz chat`, while only one of them writes.

mod message;
mod roles;
#[cfg(test)]
mod tests;

use kibitz_sdk::*;
use writes::Survey;

use roles::{Carried, Roles};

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
            .asks(&["transcript:turn", "stash:pane", "stash:pair", "stash:project", "verdicts:deny", "verdicts:context"])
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
    let Some(text) = text else { return reader().map(|_| Outcome::Nothing) };
    message::attended(context)?;
    let wanted = match kibitz_words(&text).into_iter().flatten().take(2).collect::<Vec<_>>()[..] {
        ["writer", word @ ("on" | "off")] => Some(word == "on"),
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
    if wanted == Some(true) && roles.is_writer(&own) && Carried::load().is_some() {
        Carried::forget()?;
    }
    let away = Carried::follow(Carried::load(), &own, roles.is_reader(&own))?;
    guard::fail_closed(Reach::Session, roles.is_reader(&own) || away.is_some())?;
    Ok(note.map_or(Outcome::Nothing, |note| Outcome::Context(format!("[kibitz] {note} Tell the user."))))
}

enum Reader {
    Here(Roles),
    /// Of the worktree at this path, which it has left.
    Away(String),
}

/// For a reader, a failure of this policy denies its writes too.
fn reader() -> Result<Option<Reader>> {
    let (roles, note) = (Roles::load()?, Carried::load());
    if roles.is_none() && note.is_none() {
        return Ok(None);
    }
    let Some(own) = roles::own()? else { return Ok(None) };
    let roles = roles.filter(|roles| roles.is_reader(&own));
    if roles.is_some() {
        guard::fail_closed(Reach::Session, true)?;
    }
    let away = Carried::follow(note, &own, roles.is_some())?;
    Ok(away.map(|note| Reader::Away(note.root)).or(roles.map(Reader::Here)))
}

fn judge(call: &ToolCall) -> Result<Outcome> {
    if !writes::is_edit(&call.name) && !writes::is_shell(&call.name) {
        return Ok(Outcome::Nothing);
    }
    let Some(reader) = reader()? else { return Ok(Outcome::Nothing) };
    let mut survey = Survey::of(call, |_| Vec::new())?;
    if let Reader::Away(root) = &reader {
        survey.places.project.clone_from(root);
    }
    let free =
        |target: &&writes::Located| survey.is_always_writable(target) || target.certain && survey.is_scratch(target);
    let what = match (survey.targets.iter().find(|target| !free(target)), &survey.effects.unreadable) {
        (Some(target), _) => format!("write {}", survey.show(target)),
        (_, Some(why)) => format!("make a call that cannot be checked ({why})"),
        _ if survey.effects.repository => "change the repository".into(),
        _ => return Ok(Outcome::Nothing),
    };
    let why = match reader {
        Reader::Here(roles) => roles.among_the_living()?.describe(),
        Reader::Away(root) => format!("You are read-only in a chat about {root}, whichever folder you are in."),
    };
    Ok(Outcome::Deny(format!("[kibitz] You may not {what}. {why} Offer a patch with `kibitz chat`, or ask the user.")))
}
