//! Passes on what someone asks it to: `kibitz send`, `kibitz relay`, and a `/tee` typed in the reviewer.

use kibitz_sdk::*;

/// How far back a reply is looked for.
const TURNS: u32 = 12;
/// A deferred relay looks for its own command after this long, and then ever more slowly.
const FIRST_WAIT_MS: u32 = 100;
const LAST_WAIT_MS: u32 = 20_000;

struct Relay;

impl Policy for Relay {
    fn describe() -> Description {
        Description::new("relay", env!("CARGO_PKG_VERSION"), "Sends a message or a reply across when asked to")
            .on("prompt", Place::Reviewer)
            .command("send", "TEXT...", "Send a message to the other agent")
            .command("relay", "[--force] [NOTE]...", "Send this agent's last reply to the other agent")
            .asks(&["transcript:turn", "transcript:session", "transcript:muted"])
            .asks(&["send:reviewer", "send:host", "send:steer", "timer"])
    }

    fn handle(context: Context, event: Event) -> Result<Outcome> {
        match event {
            Event::Prompt => tee::message(&transcript::current()?, "host").iter().try_for_each(Message::send)?,
            Event::Command(command) if command.by_model && context.muted => {
                let in_turn = transcript::current().map_or(true, |turn| turn.muted && turn.state == State::Running);
                let why =
                    if in_turn { "this turn is muted" } else { "a muted turn's background task is still running" };
                return Err(format!("{why}, so nothing was sent; the user can run the command with `!`").into());
            }
            Event::Command(command) if command.name == "send" => send(&context, &command.args.join(" "))?,
            Event::Command(command) => return relay(&context, &command),
            Event::Timer(note) => Request::decode(&note).ok_or("its timer is damaged")?.resume(&context)?,
            _ => {}
        }
        Ok(Outcome::Nothing)
    }
}

export!(Relay);

fn other_side(context: &Context) -> Result<&'static str> {
    match context.seat {
        Seat::Host => Ok("reviewer"),
        Seat::Reviewer => Ok("host"),
        Seat::Bystander => Err("this pane is neither the host nor the reviewer; run it in one of those".into()),
        Seat::Alone => Err("this pane is not in a pair; start a reviewer with `kibitz start`, inside tmux".into()),
    }
}

fn send(context: &Context, text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err("no text to send; usage: kibitz send TEXT...".into());
    }
    Message { inline: true, report: true, ..Message::to(other_side(context)?).text(text) }.send()
}

fn relay(context: &Context, command: &Invocation) -> Result<Outcome> {
    let target = other_side(context)?;
    let force = command.args.first().is_some_and(|arg| arg == "--force");
    let note = command.args[usize::from(force)..].join(" ").trim().to_owned();
    let turns = transcript::recent(TURNS)?;
    let newest = turns.first().map(|turn| turn.id.clone()).unwrap_or_default();
    let request = Request { wait_ms: FIRST_WAIT_MS, force, newest, note };

    if command.by_model || context.agent != Some(Agent::Claude) {
        let turn = last_reply(turns.get(usize::from(command.by_model)..).unwrap_or_default())?;
        request.send(context, turn, !command.by_model)?;
        return Ok(Outcome::print(&format!("[kibitz] relaying the reply of turn {}", turn.id)));
    }

    // Claude Code records a rewind only with the next input, which is this command once it has ended.
    last_reply(&turns)?;
    timer::set(request.wait_ms, &request.encode())?;
    let (manner, tail) = if force { (" (force)", ", even mid-task") } else { ("", "") };
    Ok(Outcome::Output(Output {
        stdout: format!("[kibitz] relay queued{manner} - goes to the {target} when this turn ends{tail}\n"),
        stderr: "[kibitz] host agent: acknowledge this in one sentence and do nothing else.\n".into(),
        code: 0,
    }))
}

fn shell_command(turn: &Turn) -> Option<&str> {
    turn.prompts.last().filter(|prompt| prompt.origin == Origin::Shell).map(|prompt| prompt.text.as_str())
}

fn is_typed_relay(turn: &Turn) -> bool {
    shell_command(turn).is_some_and(|line| line.contains("kibitz") && line.contains("relay"))
}

/// The newest turn with a reply, passing over the agent's acknowledgements of earlier relays.
fn last_reply(turns: &[Turn]) -> Result<&Turn> {
    let replied = |turn: &&Turn| turn.reply.as_ref().is_some_and(|reply| !reply.trim().is_empty());
    turns
        .iter()
        .filter(|turn| !is_typed_relay(turn))
        .find(replied)
        .ok_or("no relay payload: there is no reply yet".into())
}

struct Request {
    wait_ms: u32,
    force: bool,
    /// The newest turn when the command ran.
    newest: String,
    note: String,
}

impl Request {
    fn encode(&self) -> String {
        format!("{}\n{}\n{}\n{}", self.wait_ms, self.force, self.newest, self.note)
    }

    fn decode(text: &str) -> Option<Self> {
        let mut fields = text.splitn(4, '\n');
        Some(Self {
            wait_ms: fields.next()?.parse().ok()?,
            force: fields.next()?.parse().ok()?,
            newest: fields.next()?.to_owned(),
            note: fields.next()?.to_owned(),
        })
    }

    /// Sends the reply that stands before the command, once the command is in the transcript.
    fn resume(mut self, context: &Context) -> Result<()> {
        let turns = transcript::recent(TURNS)?;
        let mut since = turns.iter().take_while(|turn| turn.id != self.newest);
        match since.position(|turn| shell_command(turn).is_some()) {
            Some(at) => self.send(context, last_reply(&turns[at + 1..])?, is_typed_relay(&turns[at])),
            None if self.wait_ms < LAST_WAIT_MS => {
                self.wait_ms += self.wait_ms / 2;
                Ok(timer::set(self.wait_ms, &self.encode())?)
            }
            None => Err("a relay was dropped, because its command never appeared in the transcript".into()),
        }
    }

    fn send(&self, context: &Context, turn: &Turn, typed_by_user: bool) -> Result<()> {
        if turn.muted && !typed_by_user {
            return Err("that reply is muted; only the user can relay it, by typing `! kibitz relay`".into());
        }
        let reply = turn.reply.as_deref().unwrap_or_default().trim();
        let message = match Message::to(other_side(context)?) {
            message if self.note.is_empty() => message.text(reply),
            message => message.section(Heading::Agent, reply).section(Heading::User, &self.note),
        };
        Message { inline: context.seat == Seat::Reviewer, steer: self.force, report: true, ..message }.send()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fake::Host;

    fn turn(id: &str, reply: &str) -> Turn {
        Turn { id: id.into(), ..Turn::exchange("question", reply) }
    }

    fn typed(id: &str, line: &str) -> Turn {
        Turn { prompts: vec![Prompt { text: line.into(), origin: Origin::Shell, tags: vec![] }], ..turn(id, "Noted.") }
    }

    fn wake(host: &mut Host) -> std::result::Result<Outcome, String> {
        let (_, note) = host.timers.pop().unwrap();
        host.handle::<Relay>(Event::Timer(note))
    }

    #[test]
    fn a_typed_relay_waits_for_its_command_and_so_honours_a_rewind() {
        let mut host = Host::with([turn("a", "R0"), turn("b", "R1")]);
        host.run::<Relay>(&["relay", "--force", "why\nthis", "--force"], false).unwrap();
        wake(&mut host).unwrap();
        assert_eq!(host.sent, []);
        host.turns[1] = typed("c", "kibitz relay");
        wake(&mut host).unwrap();
        assert_eq!(host.texts(), ["R0", "why\nthis --force"]);
        assert!(host.sent[0].steer && host.timers.is_empty());
    }

    #[test]
    fn a_second_relay_sends_the_reply_again_and_not_the_acknowledgement() {
        let mut host = Host::with([turn("a", "R0"), typed("b", "kibitz relay")]);
        host.run::<Relay>(&["relay"], false).unwrap();
        host.turns.push(typed("c", "kibitz relay"));
        wake(&mut host).unwrap();
        assert_eq!(host.texts(), ["R0"]);
    }

    #[test]
    fn only_the_user_can_relay_a_muted_reply() {
        let muted = Turn { muted: true, ..turn("a", "secret") };
        let running = Turn { state: State::Running, ..turn("b", "Relaying.") };
        assert!(Host::with([muted.clone(), running]).run::<Relay>(&["relay"], true).unwrap_err().contains("muted"));
        for (line, sent) in [("kibitz relay", true), ("ls", false)] {
            let mut host = Host::with([muted.clone()]);
            host.run::<Relay>(&["relay"], false).unwrap();
            host.turns.push(typed("b", line));
            assert_eq!((wake(&mut host).is_ok(), host.sent.len()), (sent, sent.into()));
        }
    }

    #[test]
    fn a_model_cannot_send_from_a_muted_turn() {
        let mut host = Host::with([Turn { muted: true, state: State::Running, ..turn("a", "") }]);
        assert!(host.run::<Relay>(&["send", "secret"], true).unwrap_err().contains("muted"));
    }

    #[test]
    fn a_relay_whose_command_never_appears_says_so() {
        let mut host = Host::with([turn("a", "R0")]);
        host.run::<Relay>(&["relay"], false).unwrap();
        let error = std::iter::repeat_with(|| wake(&mut host)).take(50).find_map(|outcome| outcome.err());
        assert!(error.unwrap().contains("dropped"));
    }
}
