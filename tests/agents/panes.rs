//! A hook speaks for the pane whose conversation it belongs to, or for none.

use serde_json::json;

use crate::lab::{Agent, Lab, forwards, run, say};
use crate::support::Kind::{self, Claude, Codex};
use crate::support::{exchange, wait_for, wait_until};

fn nested_agents_do_not_speak_for(host: Kind) {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    // Without its sandbox, Codex lets the nested agents reach the model.
    let pane = lab.terminal(if host == Claude { "claude" } else { "codex --no-daemon -s danger-full-access" });
    let host = lab.agent_in(host, pane);
    host.shell("kibitz start codex");
    let reviewer = lab.reviewer_of(&host.pane, Codex);
    lab.model.on("inner question", [say("Inner answer.")]);

    for nested in ["claude -p", "codex exec"] {
        let (prompt, reply) = (format!("ask {nested}"), format!("Asked {nested}."));
        let command = format!("{nested} 'inner question /tee' </dev/null && {nested} 'inner question' </dev/null");
        let output = host.work(&prompt, [run(&command)], &reply).concat();
        assert!(output.matches("Inner answer.").count() >= 2, "{output}");
        reviewer.receives(&exchange(host.kind, &prompt, &reply));
    }
}

#[test]
fn agents_nested_in_claude_are_not_forwarded() {
    nested_agents_do_not_speak_for(Claude);
}

#[test]
fn agents_nested_in_codex_are_not_forwarded() {
    nested_agents_do_not_speak_for(Codex);
}

/// Plays a turn in a session that has lost sight of its pane. Either its exchange reaches its own reviewer, or the
/// user is shown `advice`.
#[track_caller]
fn forwards_or_advises(host: &Agent, reviewer: &Agent, prompt: &str, advice: &str) {
    let reply = format!("Answer to {prompt}.");
    host.turn(prompt, &reply);
    wait_until("the exchange, or advice on what to do", || reviewer.knows(&reply) || host.shows(advice));
    if reviewer.knows(&reply) {
        reviewer.receives(&exchange(host.kind, prompt, &reply));
    }
}

#[test]
fn codex_hosts_that_share_a_daemon_never_reach_each_others_reviewer() {
    let lab = Lab::new();
    let pairs = [(); 2].map(|()| {
        let host = lab.agent_in(Codex, lab.terminal("codex"));
        lab.kibitz_at(&host.pane, &["start", "claude"]).ok();
        let reviewer = lab.reviewer_of(&host.pane, Claude);
        (host, reviewer)
    });
    let [(first, first_reviewer), (second, second_reviewer)] = &pairs;

    forwards_or_advises(second, second_reviewer, "from the second window", "--no-daemon");
    assert!(first.knows("from the second window"), "the daemon has the first pane's environment");
    second.shell("kibitz relay");
    second.shell("kibitz stop");
    forwards_or_advises(first, first_reviewer, "from the first window", "--no-daemon");

    lab.await_all_received();
    assert!(first_reviewer.pane.exists());
    assert!(!first_reviewer.knows("from the second window") && !second_reviewer.knows("from the first window"));
}

#[test]
fn claude_detached_with_the_left_arrow_reaches_only_its_own_reviewer() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Claude, Codex);
    let (other_host, other_reviewer) = lab.up(Claude, Codex);
    forwards(&host, &reviewer, "while attached");

    let in_agents_view = || host.pane.format("#{pane_title}").ends_with("claude agents");
    host.press_until("Left", in_agents_view);
    wait_for("the session to be listed", || {
        Some(host.pane.screen()).filter(|s| s.contains("Lab")).ok_or_else(String::new)
    });
    host.press_until("Escape", || !in_agents_view());
    host.await_end("Answer to while attached.");

    host.turn("an aside /mute", "SECRET");
    forwards_or_advises(&host, &reviewer, "while detached", "disableAgentView");
    forwards(&other_host, &other_reviewer, "in the other window");
    assert!(!reviewer.knows("SECRET"));
}
