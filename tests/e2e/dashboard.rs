//! `kibitz tui`.

use std::fs;

use serde_json::json;

use crate::support::{Kind, Quirk, World, files_under, wait_until};
use crate::workstream::{await_turns, enabled, members};

#[test]
fn a_snapshot_is_64_by_28_with_no_escape_byte_and_writes_nothing() {
    let world = enabled();
    let (claude, codex) = members(&world);
    claude.turn("colour it", "\x1b[31mRed\x1b[0m\x1b]0;title\x07 text.");
    await_turns(&world, 3);
    codex.submit("work");
    wait_until("the follow-ups to end", || world.processes().is_empty());

    let contents = || {
        files_under(&world.home)
            .into_iter()
            .map(|path| (path.metadata().and_then(|own| own.modified()).ok(), path))
            .collect::<Vec<_>>()
    };
    let before = contents();
    for (view, expected) in
        [("workstream", "Working 1 · Waiting 0 · Blocked 0"), ("pairs", "No pair"), ("policies", "directive")]
    {
        let text = world.kibitz(&["tui", "--once", "--view", view]).ok();
        assert_eq!(text.lines().map(|line| line.chars().count()).collect::<Vec<_>>(), [64; 28], "{text}");
        assert!(text.contains(expected) && !text.contains(|c: char| c.is_control() && c != '\n'), "{text}");
    }
    let wide = world.kibitz(&["tui", "--once", "--workstream", "x", "--width", "200", "--height", "50"]).ok();
    assert!(wide.contains("Red") && !wide.contains('\x1b') && wide.lines().count() == 50, "{wide}");
    assert_eq!(contents(), before);
    assert!(world.kibitz(&["tui"]).fails(1).contains("--once"));
    assert!(world.kibitz(&["tui", "--once", "--workstream", "nope"]).fails(1).contains("`nope`"));
}

#[test]
fn workstreams_are_created_and_completed_from_the_keyboard_and_turns_appear_by_themselves() {
    let world = enabled();
    let pane = world.window("exec kibitz tui --view workstream");
    pane.await_text("press n");
    pane.keys(&["n", "X", "Enter"]);
    pane.await_text("error: ");
    pane.keys(&["n", "x", "Enter"]);
    pane.await_text("No turns yet");
    world.agent(Kind::Codex).turn("$kibitz join x", "Hello from Codex.");
    pane.await_text("Hello from Codex.");

    pane.keys(&["x"]);
    pane.await_text("complete x? y/n");
    pane.keys(&["n", "?"]);
    pane.await_text("next filter");
    assert_eq!(world.kibitz(&["workstream", "show", "x", "--json"]).json()["status"], "open");
    pane.keys(&["Space", "x", "y"]);
    pane.await_text("None.");
    pane.keys(&["/"]);
    pane.await_text("x reopen");
    pane.keys(&["q"]);
    wait_until("the dashboard to exit", || !pane.exists());
}

#[test]
fn with_no_optional_policy_it_shows_why_a_message_is_stuck_and_retries_or_drops_it() {
    let world = World::installed();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    let pane = world.window("exec kibitz tui");
    reviewer.show("dialog_approval");
    host.turn("first", "Held back.");
    pane.await_text("1 held");
    pane.keys(&["j"]);
    assert!(pane.await_text("Held back.").contains("dialog"));
    pane.keys(&["d", "y"]);
    pane.await_text("dropped 1 message");
    assert_eq!(world.kibitz(&["outbox", "--json"]).json(), json!([]));

    reviewer.dismiss();
    reviewer.set(Quirk::NoHooks, true);
    host.turn("second", "Unconfirmed.");
    pane.await_text("1 unconfirmed");
    reviewer.set(Quirk::NoHooks, false);
    pane.keys(&["j"]);
    pane.await_text("t retry");
    pane.keys(&["t"]);
    assert_eq!(reviewer.await_prompts(2).len(), 2);

    pane.keys(&["2"]);
    pane.await_text("role:classifier ×");
    assert!(pane.await_text("on average").contains("disabled"));
    assert!(fs::symlink_metadata(world.project.join(".kibitz")).is_err());
}
