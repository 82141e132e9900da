//! The right pane or none.

use serde_json::json;

use crate::pair::{NOTHING, Pair, assert_mentions, await_message, delivered};
use crate::support::protocol::Role;
use crate::support::{Kind, Outputs, Session, exchange, wait_until};

/// The payload of a Stop that would be forwarded if it came from the host.
fn stop_payload(pair: &Pair) -> String {
    let mut session = Session::new(pair.host_kind, &pair.world.home, &pair.world.project);
    session.exchange("a stranger's prompt", "A stranger's reply.");
    session.payload("Stop", json!({"last_assistant_message": "A stranger's reply."})).to_string()
}

#[test]
fn each_pair_keeps_to_itself_whichever_window_is_current() {
    let pair = Pair::usual();
    let (second_host, second_reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    pair.world.window("exec sh");
    pair.host.turn("first pair", "One.");
    second_host.turn("second pair", "Two.");
    assert_eq!(pair.delivered(), [pair.exchange("first pair", "One.")]);
    assert_eq!(delivered(&second_host, &second_reviewer), [pair.exchange("second pair", "Two.")]);
}

#[test]
fn an_unrelated_agent_in_a_third_pane_is_not_forwarded() {
    let pair = Pair::usual();
    let stranger = pair.world.agent_in(pair.host.pane.split("exec claude"));
    stranger.turn("mine", "Mine.");
    stranger.turn("ours /tee", "Mine.");
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_hook_with_no_pane_speaks_for_none() {
    let pair = Pair::usual();
    for unset in [&["-u", "TMUX_PANE"][..], &["-u", "TMUX", "-u", "TMUX_PANE"]] {
        pair.host.run(&[&["env"], unset, &["kibitz-run", "stop"]].concat(), &stop_payload(&pair), Role::Hook).ok();
    }
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_nested_agent_does_not_speak_for_the_pane_it_inherits() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.submit("ask the others");
        for command in ["claude -p 'inner /tee'", "claude -p inner", "codex exec inner"] {
            let nested: Outputs = serde_json::from_value(pair.host.tool(command).command.unwrap().json()).unwrap();
            assert!(!nested.hooks.is_empty());
        }
        pair.host.finish("Asked.");
        assert_eq!(pair.delivered(), [pair.exchange("ask the others", "Asked.")]);
    }
}

#[test]
fn an_agent_with_another_panes_variables_does_not_speak_for_that_pane() {
    let pair = Pair::hosted_by(Kind::Codex);
    let elsewhere = pair.world.agent(Kind::Codex);
    let inherited = format!("TMUX_PANE={}", pair.host.pane);
    elsewhere
        .run(&["env", &inherited, "kibitz-run", "stop", "--agent", "codex"], &stop_payload(&pair), Role::Hook)
        .ok();
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_codex_daemon_does_not_speak_for_the_pane_that_started_it_and_says_how_to_fix_that() {
    let pair = Pair::hosted_by(Kind::Codex);
    // A shell under the daemon's name and argument, which is all that marks the real one.
    pair.world.write("project/app-server", "kibitz-run stop --agent codex; exit");
    std::os::unix::fs::symlink("/bin/sh", pair.world.project.join("codex")).unwrap();
    let hook = pair.host.run(&["./codex", "app-server"], &stop_payload(&pair), Role::Hook);
    assert_mentions(hook.ok(), &["systemMessage", "--no-daemon"]);
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_detached_claude_session_that_no_pane_shows_says_how_to_fix_that() {
    let pair = Pair::usual();
    pair.host.turn("before /mute", "Yes.");
    let detached = ["env", "-u", "TMUX", "-u", "TMUX_PANE", "CLAUDE_CODE_SESSION_ATTENDED=0", "kibitz-run", "stop"];
    assert_mentions(pair.host.run(&detached, &stop_payload(&pair), Role::Hook).ok(), &["systemMessage", "--resume"]);
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_reviewer_moved_to_another_window_is_no_longer_paired() {
    let pair = Pair::usual();
    pair.world.tmux.run(&["break-pane", "-d", "-s", &pair.reviewer.pane.id]);
    pair.host.turn("while apart", "One.");
    pair.world.tmux.run(&["join-pane", "-d", "-h", "-s", &pair.reviewer.pane.id, "-t", &pair.host.pane.id]);
    pair.host.turn("together again", "Two.");
    assert_eq!(pair.delivered(), [pair.exchange("together again", "Two.")]);
}

#[test]
fn synchronized_panes_do_not_copy_the_delivery_to_the_host() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.host.pane.run("set-option", &["-w", "synchronize-panes", "on"]);
        // A busy Claude gets its Enter separately.
        pair.reviewer.submit("a long job");
        pair.host.turn("fix it", "Fixed.");
        wait_until("the submit key", || pair.reviewer.input().ends_with(['\r', '\t']));
        pair.reviewer.finish("Done.");
        assert_eq!(pair.delivered().len(), 2);
        assert_eq!(pair.host.input(), "");
    }
}

#[test]
fn a_message_does_not_outlive_its_server_to_reach_a_new_pane_with_the_same_id() {
    let pair = Pair::usual();
    pair.reviewer.draft("half a thought");
    pair.host.turn("for the old server", "One.");
    await_message(&pair.host, "held");
    let server = nix::unistd::Pid::from_raw(pair.host.pane.format("#{pid}").parse().unwrap());
    pair.world.tmux.run(&["kill-server"]);
    wait_until("the server to go", || std::fs::read_link(format!("/proc/{server}/exe")).is_err());

    let (host, reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    assert_eq!(reviewer.pane.id, pair.reviewer.pane.id);
    host.turn("for the new server", "Two.");
    reviewer.await_prompts(1);
    wait_until("the couriers to exit", || pair.world.processes().is_empty());
    assert_eq!(reviewer.prompts(), [exchange(Kind::Claude, "for the new server", "Two.")]);
}
