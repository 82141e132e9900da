//! Sends each of the host's finished exchanges to the reviewer.

use kibitz_sdk::*;

const PAUSED: &str = "paused";
/// The id of the last turn that was forwarded.
const LAST: &str = "last";

struct Forward;

impl Policy for Forward {
    fn describe() -> Description {
        let when = SettingKind::Choice(vec!["always".into(), "changed".into(), "asked".into()]);
        Description::new("forward", env!("CARGO_PKG_VERSION"), "Sends each finished exchange to the reviewer")
            .on("prompt", Place::Host)
            .on("stop", Place::Host)
            .command("pause", "", "Stop forwarding exchanges in this pair")
            .command("resume", "", "Forward exchanges again")
            .setting("when", when, "Forward always (the default), only if files changed, or only if asked with /check")
            .setting("max_bytes", SettingKind::Count, "Cut a longer exchange in the middle (default 200000)")
            .setting(
                "commands",
                SettingKind::Switch,
                "Forward turns begun by a skill or prompt command (default false)",
            )
            .asks(&["transcript:turn", "stash:pair", "send:reviewer"])
    }

    fn handle(_: Context, event: Event) -> Result<Outcome> {
        match event {
            Event::Prompt => tee::message(&transcript::current()?, "reviewer").iter().try_for_each(Message::send)?,
            Event::Stop(continued) => forward(&transcript::current()?, continued)?,
            Event::Command(command) => return switch(&command),
            _ => {}
        }
        Ok(Outcome::Nothing)
    }
}

export!(Forward);

fn switch(command: &Invocation) -> Result<Outcome> {
    if !command.args.is_empty() {
        return Err(format!("`kibitz {}` takes no arguments", command.name).into());
    }
    if command.name == "pause" {
        stash::put(Scope::Pair, PAUSED, "")?;
        Ok(Outcome::print("[kibitz] paused: exchanges are dropped until `kibitz resume`"))
    } else {
        stash::delete(Scope::Pair, PAUSED)?;
        Ok(Outcome::print("[kibitz] resumed: exchanges go to the reviewer again"))
    }
}

fn forward(turn: &Turn, continued: bool) -> Result<()> {
    let paused = stash::get(Scope::Pair, PAUSED)?.is_some();
    let Ok((prompt, reply)) = exchange(turn, paused).inspect_err(|reason| log::note(reason)) else { return Ok(()) };

    let mut message = Message::to("reviewer");
    // When another tool's hook made the model go on, the reviewer already has the prompt.
    if !(continued && stash::get(Scope::Pair, LAST)?.as_ref() == Some(&turn.id)) {
        message = message.section(Heading::User, prompt);
        stash::put(Scope::Pair, LAST, &turn.id)?;
    }
    message = message.section(Heading::Agent, reply);
    if !turn.files.is_empty() {
        message = message.section(Heading::Files, turn.files.join("\n"));
    }
    if let Some(worktree) = &turn.moved_to {
        message = message.section(Heading::Cwd, worktree);
    }
    message.key = Some([&turn.id, reply].join("\n"));
    if let Some(Value::Count(bytes)) = settings::get("max_bytes") {
        message.max_bytes = bytes.try_into().ok();
    }
    message.send()
}

/// The prompt and reply to forward, or why this turn stays where it is.
fn exchange(turn: &Turn, paused: bool) -> std::result::Result<(String, &str), &'static str> {
    let tagged = |tag| turn.prompts.iter().any(|prompt| prompt.has_tag(tag));
    let from = |origin| turn.prompts.iter().any(|prompt| prompt.origin == origin);
    let asked = tagged("check");
    let commands = asked || settings::get("commands") == Some(Value::Switch(true));
    // A catch-up or a nudge stands in for the user. Nothing that the reviewer sends is one, so no loop can form.
    let wanted = |prompt: &&Prompt| {
        prompt.origin == Origin::User || prompt.is_from_kibitz() || commands && prompt.origin == Origin::Command
    };
    let prompts: Vec<&str> =
        turn.prompts.iter().filter(wanted).map(|prompt| prompt.text.trim()).filter(|text| !text.is_empty()).collect();
    let reply = turn.reply.as_deref().unwrap_or_default().trim();

    Err(match settings::get("when") {
        _ if tagged("tee") => "the reply to a /tee",
        _ if prompts.is_empty() && from(Origin::Peer) => "an answer to the other agent",
        _ if prompts.is_empty() && (from(Origin::Command) || from(Origin::Shell)) => "a command",
        _ if prompts.is_empty() => "no prompt from the user",
        _ if turn.state == State::Waiting => "waiting on a background task",
        _ if reply.is_empty() => "no reply",
        _ if paused => "paused",
        Some(Value::Text(when)) if !asked && when == "asked" => "not asked for with /check",
        Some(Value::Text(when)) if !asked && when == "changed" && turn.files.is_empty() => "no file changed",
        _ => return Ok((prompts.join("\n\n"), reply)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use fake::Host;

    fn turn(origin: Origin, tags: &[&str]) -> Turn {
        let tags = tags.iter().map(|&tag| tag.into()).collect();
        Turn { prompts: vec![Prompt { text: "fix it".into(), origin, tags }], ..Turn::exchange("", " Fixed.\n") }
    }

    fn stop(mut host: Host) -> Host {
        host.handle::<Forward>(Event::Stop(false)).unwrap();
        host
    }

    #[test]
    fn an_exchange_goes_once_without_the_other_agents_prompts() {
        let mut both = turn(Origin::User, &[]);
        both.prompts.extend(turn(Origin::Peer, &[]).prompts);
        both.prompts.extend(Turn::exchange("and test it", "").prompts);
        assert_eq!(stop(stop(Host::with([both]))).texts(), ["fix it\n\nand test it", "Fixed."]);
    }

    #[test]
    fn unattended_work_goes_but_not_the_answer_to_a_reviewer_that_quotes_its_prompt() {
        let sent = |text: &str| {
            let prompts = vec![Prompt { text: text.into(), origin: Origin::Peer, tags: vec![] }];
            stop(Host::with([Turn { prompts, ..Turn::exchange("", "Done.") }])).sent.len()
        };
        assert_eq!(sent("[kibitz from:kibitz] Read the handoff"), 1);
        assert_eq!(sent("[kibitz from:codex] [kibitz from:kibitz] Read the handoff"), 0);
    }

    #[test]
    fn each_turn_that_stays_has_its_reason() {
        for (turn, reason) in [
            (turn(Origin::User, &["tee"]), "the reply to a /tee"),
            (turn(Origin::Peer, &[]), "an answer to the other agent"),
            (turn(Origin::Shell, &[]), "a command"),
            (turn(Origin::Command, &[]), "a command"),
            (Turn { state: State::Waiting, ..turn(Origin::User, &[]) }, "waiting on a background task"),
            (Turn::exchange("fix it", " "), "no reply"),
        ] {
            let host = stop(Host::with([turn]));
            assert_eq!((host.sent, host.notes), (vec![], vec![reason.to_owned()]));
        }
    }

    #[test]
    fn check_forwards_whatever_the_setting() {
        for when in ["changed", "asked"] {
            let sent = |turn| stop(Host::with([turn]).setting("when", Value::Text(when.into()))).sent.len();
            assert_eq!(sent(turn(Origin::User, &[])), 0);
            assert_eq!(sent(turn(Origin::Command, &["check"])), 1);
            assert_eq!(sent(Turn { files: vec!["a".into()], ..turn(Origin::User, &[]) }), (when == "changed").into());
        }
    }

    #[test]
    fn a_continuation_repeats_the_prompt_only_if_it_never_went() {
        let mut fresh = Host::with([Turn::exchange("fix it", "More.")]);
        let mut host = stop(Host::with([turn(Origin::User, &[])]));
        host.turns = fresh.turns.clone();
        host.handle::<Forward>(Event::Stop(true)).unwrap();
        fresh.handle::<Forward>(Event::Stop(true)).unwrap();
        assert_eq!(host.texts(), ["fix it", "Fixed.", "More."]);
        assert_eq!(fresh.texts(), ["fix it", "More."]);
    }

    #[test]
    fn pause_drops_exchanges_until_resume() {
        let mut host = Host::with([turn(Origin::User, &[])]);
        host.run::<Forward>(&["pause"], false).unwrap();
        host = stop(host);
        assert_eq!((host.sent.len(), &host.notes[..]), (0, &["paused".to_owned()][..]));
        host.run::<Forward>(&["resume"], false).unwrap();
        assert_eq!(stop(host).sent.len(), 1);
    }
}
