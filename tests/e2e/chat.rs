//! The `chat` policy in real tmux. Its decisions are tested in `guests/chat`.

use crate::support::Kind::{Claude, Codex};
use crate::support::protocol::Role;
use crate::support::{Agent, Event, Quirk, Request, World, exchange, wait_until};

fn world() -> World {
    let world = World::preinstalled();
    world.kibitz(&["policy", "enable", "chat", "--yes"]).ok();
    world
}

fn from_claude(text: &str) -> String {
    format!("[kibitz from:claude] CHAT: {text}")
}

fn chat(agent: &Agent, args: &[&str]) -> String {
    agent.kibitz(&[&["chat"], args].concat()).ok()
}

fn keys(agent: &Agent) -> Vec<char> {
    agent
        .events()
        .iter()
        .filter_map(|event| if let Event::SubmitKey { key, .. } = event { Some(*key) } else { None })
        .collect()
}

#[test]
fn a_body_arrives_once_and_intact_and_a_bad_one_not_at_all() {
    let world = world();
    let (host, peer) = world.pair(Claude, Codex);
    for bad in [" \n".to_owned(), "x".repeat(32 * 1024 + 1)] {
        host.run(&["kibitz", "chat", "--stdin"], &bad, Role::Command).fails(2);
    }
    assert_eq!(peer.input(), "");
    let bodies = ["one\n\ttwo\n\nthree", "ends;", "-starts", "Enter"];
    for (count, body) in bodies.into_iter().enumerate() {
        assert!(chat(&host, &[body]).contains("the message for the reviewer is "));
        assert_eq!(peer.await_prompts(count + 1)[count..], [from_claude(body)]);
    }
    peer.pane.run("resize-pane", &["-x", "40"]);
    let long = "漢字と🙂.".repeat(1500);
    host.run(&["kibitz", "chat", "--stdin"], &long, Role::Command).ok();
    assert_eq!(peer.await_prompts(5)[4..], [from_claude(&long)]);
    let log = world.kibitz(&["log"]).ok();
    assert!(log.contains("claude to codex: 5 bytes, sha256 ") && !log.contains("ends;"), "{log}");
}

#[test]
fn a_busy_codex_is_steered_unless_the_message_is_queued() {
    let world = world();
    let (host, peer) = world.pair(Claude, Codex);
    peer.submit("a long task");
    chat(&host, &["now"]);
    peer.await_prompt_with("CHAT: now");
    chat(&host, &["--queue", "later"]);
    wait_until("the second key", || keys(&peer).len() == 2);
    assert_eq!((keys(&peer), peer.prompts().len()), (vec!['\r', '\t'], 2));
    peer.finish("Done.");
    peer.await_prompt_with("CHAT: later");
}

#[test]
fn a_draft_or_a_dialog_holds_the_message_and_the_sender_is_told() {
    let world = world();
    let (host, peer) = world.pair(Codex, Claude);
    peer.draft("half a thought");
    let report = chat(&host, &["first"]);
    assert!(report.contains("held") && report.contains("draft"), "{report}");
    assert_eq!(peer.identity().draft, "half a thought");
    peer.clear_draft();
    peer.await_prompt_with("CHAT: first");

    peer.show("dialog-permission");
    peer.forget();
    let report = chat(&host, &["second"]);
    assert!(report.contains("held") && report.contains("dialog"), "{report}");
    assert_eq!(peer.input(), "");
    peer.dismiss();
    peer.await_prompt_with("CHAT: second");
}

#[test]
fn a_submit_that_is_ignored_or_unsafe_is_not_repeated_and_is_reported() {
    let world = world();
    for (quirk, submits) in [(Quirk::IgnoreSubmit, 1), (Quirk::DialogOnPaste, 0)] {
        let (host, peer) = world.pair(Claude, Codex);
        if quirk == Quirk::DialogOnPaste {
            peer.submit("a long task");
        }
        peer.set(quirk, true);
        assert!(!chat(&host, &["hello"]).contains("is received"));
        wait_until("the outcome", || {
            ["unconfirmed", "failed"].iter().any(|state| host.kibitz(&["outbox"]).ok().contains(state))
        });
        assert_eq!((peer.input().matches("hello").count(), keys(&peer).len()), (1, submits));
    }
}

#[test]
fn the_peer_is_found_in_the_senders_own_window_and_never_guessed() {
    let world = world();
    let (_, elsewhere) = world.pair(Claude, Codex);
    let host = world.agent(Claude);
    assert!(host.kibitz(&["chat", "hi"]).fails(1).contains("no other pane"));
    let peer = world.agent_in(host.pane.split("sh -c 'codex; exec sh'"));
    host.pane.run("swap-pane", &["-s", &peer.pane.id]);
    host.pane.run("resize-pane", &["-Z"]);
    std::thread::scope(|scope| {
        for text in ["a", "b"] {
            scope.spawn(|| chat(&host, &["--to", "codex", &text.repeat(5000)]));
        }
    });
    let mut prompts = peer.await_prompts(2);
    prompts.sort();
    assert_eq!(prompts, ["a", "b"].map(|text| from_claude(&text.repeat(5000))));
    assert_eq!(host.pane.format("#{window_zoomed_flag}#{pane_active}"), "11");

    let third = world.agent_in(peer.pane.split("exec codex"));
    third.pane.set_option("@name", "third");
    assert!(host.kibitz(&["chat", "--to", "codex", "hi"]).fails(1).contains("several"));
    chat(&host, &["--to", "third", "by label"]);
    third.await_prompt_with("by label");
    third.request(Request::BecomeShell);
    wait_until("the agent to go", || third.pane.format("#{pane_current_command}") == "sh");
    assert!(host.kibitz(&["chat", "--to", "third", "for nobody"]).fails(1).contains("no agent is running"));
    assert!(!third.pane.screen().contains("for nobody") && elsewhere.prompts().is_empty());
}

#[test]
fn the_invited_agent_cannot_write_until_the_user_moves_the_role_and_nothing_is_echoed() {
    let world = world();
    world.kibitz(&["policy", "set", "chat", "max_unattended", "2"]).ok();
    let (host, peer) = world.pair(Claude, Codex);
    let writes = |agent: &Agent| agent.tool("touch a").command.is_some();
    host.submit("discuss it");
    peer.set(Quirk::StayBusy, true);
    host.tool("kibitz chat 'what do you think?'");
    peer.await_prompts(1);
    let denied = peer.tool("touch a");
    assert!(denied.verdicts()[0].to_string().contains("The writer of this worktree is claude."), "{denied:?}");
    assert!(writes(&host));
    host.finish("Asked.");

    peer.tool("kibitz chat '/kibitz writer off'").command.unwrap().ok();
    host.await_prompt_with("CHAT: /kibitz writer off");
    assert!(peer.tool("kibitz chat more").command.unwrap().fails(1).contains("without a word from the user"));
    assert!(!writes(&peer));
    peer.set(Quirk::StayBusy, false);
    peer.finish("Said.");
    wait_until("the host's answer", || !host.identity().busy);
    host.turn("last", "Last.");
    let expected = [
        from_claude("what do you think?"),
        exchange(Claude, "discuss it", "Asked."),
        exchange(Claude, "last", "Last."),
    ];
    assert_eq!(peer.await_prompts(3), expected);

    host.submit("/kibitz writer off");
    peer.submit("$kibitz writer on");
    assert_eq!((writes(&host), writes(&peer)), (false, true));
    for skill in [".claude/skills/kibitz", ".claude/skills/kibitz-chat", ".codex/skills/kibitz-chat"] {
        assert!(world.home.join(skill).join("SKILL.md").exists(), "{skill}");
    }
}
