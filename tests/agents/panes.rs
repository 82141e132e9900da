//! A hook speaks for the pane whose conversation it belongs to, or for none.

use serde_json::json;

use crate::lab::{Agent, Lab, call, forwards, run, say};
use crate::support::Kind::{self, Claude, Codex};
use crate::support::exchange;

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

/// Two Codex hosts under one daemon, which has the first one's pane in its environment, each with a reviewer.
fn pairs_under_a_daemon(lab: &Lab) -> [(Agent, Agent); 2] {
    [(); 2].map(|()| {
        let host = lab.agent_in(Codex, lab.terminal("codex"));
        lab.kibitz_at(&host.pane, &["start", "claude"]).ok();
        let reviewer = lab.reviewer_of(&host.pane, Claude);
        (host, reviewer)
    })
}

#[test]
fn codex_under_its_daemon_is_told_what_to_do_and_reaches_no_reviewer() {
    let lab = Lab::new();
    let [(first, first_reviewer), (second, second_reviewer)] = pairs_under_a_daemon(&lab);

    second.turn("from the second window", "Unplaced.");
    second.pane.await_text("--no-daemon");
    assert!(first.knows("from the second window"), "the daemon has the first pane's environment");
    second.shell("kibitz relay");
    second.shell("kibitz stop");

    lab.await_all_received();
    assert!(first_reviewer.pane.exists());
    first_reviewer.has_nothing_new();
    second_reviewer.has_nothing_new();
}

#[test]
fn codex_under_its_daemon_is_placed_by_the_thread_id_in_its_title() {
    let lab = Lab::new();
    lab.set_codex("tui.terminal_title = ['activity', 'thread-id', 'project']");
    let [(first, first_reviewer), (second, second_reviewer)] = pairs_under_a_daemon(&lab);

    forwards(&second, &second_reviewer, "from the second window");
    assert!(first.knows("from the second window"), "the daemon has the first pane's environment");
    second.shell("kibitz relay");
    second_reviewer.receives("[kibitz from:codex]\n\nAnswer to from the second window.");
    forwards(&first, &first_reviewer, "from the first window");

    second_reviewer.shell("kibitz send to the second host");
    second.await_end("[kibitz from:claude] to the second host");
    lab.await_all_received();
    assert!(!first.shows("to the second host"));
}

#[test]
fn claude_detached_with_the_left_arrow_reaches_only_its_own_reviewer() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Claude, Codex);
    let (other_host, other_reviewer) = lab.up(Claude, Codex);
    forwards(&host, &reviewer, "while attached");

    let in_agents_view = || host.pane.format("#{pane_title}").ends_with("claude agents");
    host.press_until("Left", in_agents_view);
    host.pane.await_text("Lab");
    host.press_until("Escape", || !in_agents_view());
    host.await_end("Answer to while attached.");

    host.turn("an aside /mute", "SECRET");
    forwards(&host, &reviewer, "while detached");
    host.shell("kibitz relay");
    reviewer.receives("[kibitz from:claude]\n\nAnswer to while detached.");
    reviewer.shell("kibitz send still there");
    host.receives("[kibitz from:codex] still there");
    lab.await_all_received();
    forwards(&other_host, &other_reviewer, "in the other window");
    assert!(!reviewer.knows("SECRET"));
}

#[test]
fn a_host_says_where_it_is_after_entering_a_worktree_and_not_after_a_cd() {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash", "EnterWorktree"]}));
    lab.write("project/vendor/.git/HEAD", "");
    let (host, reviewer) = lab.up(Claude, Codex);
    host.work("go down", [run("cd vendor")], "Down.");
    reviewer.receives(&exchange(Claude, "go down", "Down."));
    let enter = call("EnterWorktree", json!({"name": "w"}));
    host.work("move", [run("cd .."), enter, run("mkdir src && cd src")], "Moved.");
    let worktree = lab.project.join(".claude/worktrees/w");
    reviewer.receives(&format!("{}\n\nCWD: {}", exchange(Claude, "move", "Moved."), worktree.display()));
}
