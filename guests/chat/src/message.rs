//! `kibitz chat`: reading its arguments, finding the peer, and sending.

use kibitz_sdk::*;
use sha2::{Digest, Sha256};

use crate::roles::{Member, Roles, agent_name};

pub const USAGE: &str = "[--to claude|codex|LABEL] [--queue] (TEXT... | --stdin)";
const BODY_BYTES: usize = 32 * 1024;
const UNATTENDED: u64 = 20;
const COUNT: &str = "unattended";

#[derive(Default)]
struct Request<'a> {
    to: Option<&'a str>,
    queue: bool,
    body: String,
}

/// Anything that is not one of the options is text, so a message may start with a dash.
fn parse(args: &[String]) -> std::result::Result<Request<'_>, String> {
    let (mut request, mut words, mut stdin) = (Request::default(), Vec::new(), None);
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        match (arg, arg.split_once('=')) {
            ("--", _) => words.extend(&mut args),
            ("--queue", _) => request.queue = true,
            ("--to", _) => request.to = Some(args.next().ok_or("--to needs an agent or a label")?),
            (_, Some(("--to", to))) => request.to = Some(to),
            (_, Some(("--stdin", text))) => stdin = Some(text),
            _ => words.push(arg),
        }
    }
    if stdin.is_some() && !words.is_empty() {
        return Err("give the text or --stdin, not both".into());
    }
    request.body = without_opening(&stdin.map_or_else(|| words.join(" "), str::to_owned)).trim_end().into();
    match request.body.len() {
        0 => Err("the message is blank".into()),
        bytes if bytes > BODY_BYTES => Err(format!("the message is {bytes} bytes, and the limit is {BODY_BYTES}")),
        _ => Ok(request),
    }
}

/// Drops the copies of the opening that an agent writes when it imitates the messages it gets.
fn without_opening(mut text: &str) -> &str {
    loop {
        let header = text.trim_start().strip_prefix("[kibitz from:").and_then(|rest| rest.split_once(']'));
        match header.filter(|(name, _)| !name.contains(char::is_whitespace)) {
            Some((_, rest)) if let Some(body) = rest.trim_start().strip_prefix("CHAT:") => text = body.trim_start(),
            _ => return text,
        }
    }
}

/// The pane that is meant, and the word by which `send` reaches it.
fn peer<'a>(others: &'a [Pane], to: Option<&str>) -> Result<(Member, &'a str)> {
    let agent = |pane: &Pane| pane.occupant.as_ref().map(|occupant| agent_name(occupant.agent));
    let is_meant = |pane: &&Pane| match to {
        Some(to) => agent(pane) == Some(to) || pane.label.as_deref() == Some(to),
        None => pane.role.is_some() || agent(pane).is_some(),
    };
    let mut found: Vec<_> = others.iter().filter(is_meant).collect();
    if to.is_none() && found.iter().any(|pane| pane.role.is_some()) {
        found.retain(|pane| pane.role.is_some());
    }
    let wanted = to.map_or("an agent".into(), |to| format!("`{to}`"));
    let pane = match found[..] {
        [pane] => pane,
        [] => return Err(format!("no other pane in this window has {wanted}").into()),
        _ => return Err(format!("several panes in this window have {wanted}; name one by its label with --to").into()),
    };
    let member = Member::of(pane).ok_or("no agent is running in the peer's pane")?;
    Ok((member, pane.role.as_deref().or(pane.label.as_deref()).or(agent(pane)).unwrap_or_default()))
}

/// Both sides of a pair share a count even when they are in different worktrees.
fn count_scope(context: &Context) -> Scope {
    if matches!(context.seat, Seat::Host | Seat::Reviewer) { Scope::Pair } else { Scope::Project }
}

/// The user has spoken, so the count starts again.
pub fn attended(context: &Context) -> Result<()> {
    let scopes = [Scope::Project, Scope::Pair];
    for scope in scopes.into_iter().take(if context.seat == Seat::Alone { 1 } else { 2 }) {
        if stash::get(scope, COUNT).is_ok_and(|count| count.is_some()) {
            stash::delete(scope, COUNT)?;
        }
    }
    Ok(())
}

fn count(context: &Context) -> Result<()> {
    let limit = if let Some(Value::Count(limit)) = settings::get("max_unattended") { limit } else { UNATTENDED };
    let sent = stash::get(count_scope(context), COUNT)?.map_or(0, |text| text.parse().unwrap_or(limit));
    if sent >= limit {
        return Err(format!(
            "{sent} messages have gone back and forth without a word from the user, so this one was not sent. \
             Tell the user where things stand; their next prompt lifts this"
        )
        .into());
    }
    Ok(stash::put(count_scope(context), COUNT, &(sent + 1).to_string())?)
}

pub fn send(context: &Context, command: &Invocation) -> Result<Outcome> {
    let request = match parse(&command.args) {
        Ok(request) => request,
        Err(why) => {
            let stderr = format!("[kibitz] error: {why}\nusage: kibitz chat {USAGE}\n");
            return Ok(Outcome::Output(Output { stdout: String::new(), stderr, code: 2 }));
        }
    };
    let panes = panes::list()?;
    let (own, others) = panes.split_first().ok_or("this is not an agent's pane in tmux")?;
    let (peer, to) = peer(others, request.to)?;
    // Taken first, as the hooks take it, so that two calls cannot each hold the lock that the other wants.
    let mut roles = Roles::load()?.unwrap_or_default().among_the_living()?;
    if command.by_model { count(context) } else { attended(context) }?;
    let message = Message::to(to).section(Heading::Chat, &request.body);
    Message { inline: true, steer: !request.queue, report: true, ..message }.send()?;

    let hash: String = Sha256::digest(&request.body).iter().map(|byte| format!("{byte:02x}")).collect();
    let sender = Member::of(own);
    let from = sender.as_ref().map_or("a shell", |sender| &sender.name);
    log::note(&format!("{from} to {}: {} bytes, sha256 {hash}", peer.name, request.body.len()));

    let Some(sender) = sender else { return Ok(Outcome::Nothing) };
    let was_reader = roles.is_reader(&sender);
    let answers_peer = |turn: Turn| {
        turn.prompts.iter().any(|prompt| prompt.origin == Origin::Peer) && !turn.prompts.iter().any(crate::is_users)
    };
    match command.by_model && transcript::current().is_ok_and(answers_peer) {
        true => roles.chat(&peer, &sender),
        false => roles.chat(&sender, &peer),
    }
    roles.save()?;
    Ok(match roles.is_reader(&sender) && !was_reader {
        true => Outcome::print(&format!("[kibitz] You are read-only from now on. {}", roles.describe())),
        false => Outcome::Nothing,
    })
}
