use kibitz_sdk::fake::Host;

use super::*;

fn pane(agent: Agent, id: &str, label: Option<&str>) -> Pane {
    Pane { role: None, label: label.map(String::from), occupant: Some(Occupant { agent, id: id.into() }) }
}

/// A Claude Code and a Codex that share a window and a stash. Each method acts in the pane that is first.
struct Window(Host);

impl Window {
    fn new() -> Self {
        let mut host = Host::with([]);
        host.machine.panes = vec![pane(Agent::Claude, "a", None), pane(Agent::Codex, "b", None)];
        Self(host)
    }

    fn turn_to_other(&mut self) -> &mut Self {
        self.0.machine.panes.swap(0, 1);
        self
    }

    fn prompt(&mut self, origin: Origin, text: &str) -> String {
        let prompts = vec![Prompt { text: text.into(), origin, tags: vec![] }];
        self.0.turns = vec![Turn { prompts, ..Turn::exchange("", "") }];
        if let Outcome::Context(note) = self.0.handle::<Chat>(Event::Prompt).unwrap() { note } else { String::new() }
    }

    fn chat(&mut self, args: &[&str]) -> std::result::Result<Outcome, String> {
        self.0.run::<Chat>(&[&["chat"], args].concat(), true)
    }

    /// Why the command is denied.
    fn denial(&mut self, line: &str) -> Option<String> {
        let input = format!(r#"{{"command": "{line}"}}"#);
        let call = ToolCall { id: String::new(), name: "Bash".into(), input, failed: false, subagent: None };
        if let Outcome::Deny(why) = self.0.handle::<Chat>(Event::PreTool(call)).unwrap() { Some(why) } else { None }
    }

    fn writes(&mut self) -> bool {
        self.denial("touch src/a").is_none()
    }
}

#[test]
fn the_body_arrives_as_given_less_any_copied_opening() {
    for (args, body) in [
        (&["a\n\tb;"][..], "a\n\tb;"),
        (&["-n", "--force"], "-n --force"),
        (&["--", "--queue"], "--queue"),
        (&["--stdin=--to x=1\n"], "--to x=1"),
        (&["[kibitz from:claude] CHAT: [kibitz from:codex]  CHAT:hi"], "hi"),
    ] {
        let mut window = Window::new();
        window.chat(args).unwrap();
        assert_eq!(window.0.texts(), [body]);
        assert!(window.0.sent[0].steer && window.0.sent[0].report);
        assert!(window.0.notes[0].starts_with(&format!("claude to codex: {} bytes, sha256 ", body.len())));
    }
}

#[test]
fn a_blank_or_oversized_body_is_bad_usage() {
    let (most, more) = ("x".repeat(32 * 1024), "x".repeat(32 * 1024 + 1));
    let mut window = Window::new();
    for args in [&[][..], &[" \n"], &[&more], &["[kibitz from:codex] CHAT: "], &["x", "--to"], &["x", "--stdin=y"]] {
        assert!(matches!(window.chat(args), Ok(Outcome::Output(Output { code: 2, .. }))));
    }
    assert_eq!(window.0.sent, []);
    window.chat(&["--queue", &most]).unwrap();
    assert!(!window.0.sent[0].steer);
}

#[test]
fn the_peer_is_the_one_pane_that_is_meant_or_none() {
    let mut window = Window::new();
    window.0.machine.panes.extend([pane(Agent::Codex, "c", Some("second")), pane(Agent::Claude, "d", None)]);
    window.0.machine.panes.push(Pane { role: None, label: Some("shell".into()), occupant: None });
    for (args, why) in [
        (&["--to", "codex"][..], "several"),
        (&[], "several"),
        (&["--to=x"], "no other"),
        (&["--to", "shell"], "no agent"),
    ] {
        assert!(window.chat(&[args, &["hi"]].concat()).unwrap_err().contains(why));
    }
    window.0.machine.panes[1].role = Some("reviewer".into());
    for args in [&["hi"][..], &["--to", "second", "hi"], &["hi", "--to", "claude"]] {
        window.chat(args).unwrap();
    }
    assert_eq!(Vec::from_iter(window.0.sent.iter().map(|sent| &sent.to)), ["reviewer", "second", "claude"]);
}

#[test]
fn after_twenty_messages_only_the_user_lets_another_go() {
    let mut window = Window::new();
    for _ in 0..20 {
        window.chat(&["again"]).unwrap();
        window.turn_to_other().prompt(Origin::Peer, "again");
    }
    window.prompt(Origin::System, "a scheduled job");
    assert!(window.chat(&["again"]).unwrap_err().starts_with("20 messages"));
    window.prompt(Origin::User, "go on");
    window.chat(&["again"]).unwrap();
    window.0.settings.insert("max_unattended".into(), Value::Count(1));
    assert!(window.chat(&["again"]).is_err());
}

#[test]
fn the_invited_agent_may_check_and_offer_a_patch_but_not_write() {
    let mut window = Window::new();
    assert!(window.writes());
    window.chat(&["look"]).unwrap();
    assert!(window.writes());
    window.turn_to_other().prompt(Origin::Peer, "look");
    window.chat(&["looked"]).unwrap();
    for line in ["sed -i s/a/b/ src/a", "git commit -am x", "touch $X", "kibitz policy disable chat"] {
        assert!(window.denial(line).unwrap().contains("The writer of this worktree is claude."), "{line}");
    }
    for line in ["cargo test > /tmp/log", "git diff > /tmp/kibitz-patch.1", "touch .kibitz/handoff.md", "kibitz chat x"]
    {
        assert_eq!(window.denial(line), None);
    }
    assert!(window.0.machine.fails_closed);
}

#[test]
fn an_agent_that_speaks_first_in_answer_to_a_peer_is_not_the_writer() {
    let mut window = Window::new();
    window.prompt(Origin::Peer, "a forwarded exchange");
    window.chat(&["a remark"]).unwrap();
    assert!(!window.writes() && window.turn_to_other().writes());
}

#[test]
fn only_the_user_moves_the_role_by_revoking_it_and_then_granting_it() {
    let mut window = Window::new();
    window.chat(&["look"]).unwrap();
    window.prompt(Origin::Peer, "/kibitz writer off");
    window.prompt(Origin::User, "do not type /kibitz writer off");
    assert!(window.writes());
    assert!(window.turn_to_other().prompt(Origin::User, "$kibitz writer on").contains("Nothing changed"));
    window.turn_to_other().prompt(Origin::Command, "/kibitz writer off");
    assert!(!window.writes());
    window.turn_to_other().prompt(Origin::Peer, "$kibitz writer on");
    window.prompt(Origin::User, "please fix it");
    window.chat(&["mine now?"]).unwrap();
    assert!(!window.writes());
    window.prompt(Origin::User, "$kibitz writer on");
    assert!(window.writes() && !window.turn_to_other().writes());
}

#[test]
fn once_the_writer_has_exited_the_users_next_request_takes_the_role() {
    let mut window = Window::new();
    window.chat(&["look"]).unwrap();
    window.0.machine.panes.remove(0);
    assert!(window.denial("touch a").unwrap().contains("no writer"));
    window.prompt(Origin::User, "carry on");
    assert!(window.writes());
}

#[test]
fn a_reader_stays_one_in_another_worktree_until_the_user_says_otherwise() {
    let mut window = Window::new();
    window.chat(&["look"]).unwrap();
    assert_eq!(window.turn_to_other().denial("cd vendor/sub"), None);
    window.0.stash.retain(|(scope, _), _| *scope != Scope::Project);
    window.0.machine.links.insert("/home/u/project".into(), "/home/u/project/vendor/sub".into());
    window.prompt(Origin::User, "go on");
    assert!(window.denial("touch a").unwrap().contains("a chat about /home/u/project,"));
    window.prompt(Origin::User, "$kibitz writer on");
    assert!(window.writes());
}
