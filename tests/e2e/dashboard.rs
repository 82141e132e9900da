//! `kibitz tui`.

use std::fs;

use serde_json::json;

use crate::support::{Kind, Output, Quirk, Request, World, files_under, wait_until};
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
    assert!(pane.await_text("1 held").contains(&format!("▸ project {} ", host.pane.id)));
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

#[test]
fn a_turn_is_selected_and_read_in_full_with_its_line_breaks() {
    let world = enabled();
    let (claude, _codex) = members(&world);
    let lines: Vec<_> = (1..=90).map(|number| format!("  line {number} of it")).collect();
    claude.turn("explain", &lines.join("\n"));
    let id = await_turns(&world, 3)[0]["id"].as_str().unwrap().to_owned();
    claude.turn("and then", "Short.");
    await_turns(&world, 4);
    world.kibitz(&["workstream", "new", "newer-and-empty"]).ok();
    let pane = world.window("exec kibitz tui");
    pane.await_text("Short.");
    pane.keys(&["Enter", "j", "Enter"]);
    let screen = pane.await_text(&id);
    assert!(screen.lines().any(|row| row.contains("│   line 2 of it") && !row.contains("line 3")), "{screen}");
    pane.keys(&["Space"; 10]);
    pane.await_text("line 90 of it");
    pane.keys(&["Escape"]);
    pane.await_text("Enter read");
    pane.keys(&["n", "z", "Enter"]);
    pane.await_text("▸ z");
}

#[test]
fn nothing_is_cut_while_there_is_room_and_one_long_label_moves_no_other_row() {
    let world = enabled();
    let (claude, codex) = members(&world);
    let name = "a-workstream-whose-name-is-rather-long";
    world.kibitz(&["workstream", "new", name]).ok();
    codex.submit("never mind");
    codex.request(Request::Interrupt);
    await_turns(&world, 3);
    claude.turn("explain", &format!("{}The end.", "Many words. ".repeat(150)));
    await_turns(&world, 4);
    assert!(world.kibitz(&["tui", "--once", "--width", "200", "--height", "50"]).ok().contains("end."));
    let narrow = world.kibitz(&["tui", "--once"]).ok();
    assert!(
        narrow.contains(name) && narrow.lines().any(|row| row.contains("claude") && row.contains("explain")),
        "{narrow}"
    );

    let pane = world.window("exec kibitz tui");
    pane.run("resize-window", &["-x", "64", "-y", "28"]);
    pane.await_text("n new");
    pane.keys(&["n", "X", "Enter"]);
    pane.await_text("either end");
}

#[test]
fn a_policy_that_failed_is_shown_with_the_cause() {
    let world = World::installed();
    world.add_puppet("faulty", &["on|prompt"]);
    world.direct("faulty", &["fail|the cause"]);
    world.agent(Kind::Codex).submit("work");
    let text = world.kibitz(&["tui", "--once", "--view", "policies", "--select", "faulty"]).ok();
    assert!(text.contains("1 failed") && text.contains("the cause"), "{text}");
}

#[test]
fn another_project_is_shown_when_it_is_named_by_any_folder_in_it() {
    let world = enabled();
    world.write("project/.git/HEAD", "");
    world.kibitz(&["workstream", "new", "lexer"]).ok();
    let inner = world.write("project/src/a.rs", "").parent().unwrap().to_owned();
    let from_home = |args: &[&str]| {
        Output::of(world.command(world.program("kibitz")).current_dir(&world.home).arg("tui").args(args), "")
    };
    assert!(!from_home(&["--once"]).ok().contains("lexer"));
    assert!(from_home(&["--once", "--project-root", inner.to_str().unwrap()]).ok().contains("lexer"));
    assert!(from_home(&["--once", "--project-root", "nowhere"]).fails(1).contains("cannot find nowhere"));
}

#[test]
fn colour_and_motion_can_each_be_turned_off_and_a_dumb_terminal_is_pointed_to_the_snapshot() {
    let world = enabled();
    let (_claude, codex) = members(&world);
    codex.submit("work");
    for (line, colour, motion) in [
        ("kibitz tui", true, true),
        ("NO_COLOR= kibitz tui --no-motion", true, false),
        ("kibitz tui --no-color", false, true),
        ("NO_COLOR=1 kibitz tui", false, true),
    ] {
        let pane = world.window(&format!("exec env {line}"));
        pane.await_text("Working 1");
        let screen = pane.run("capture-pane", &["-p", "-e"]);
        let mut codes = screen.split("\x1b[").skip(1).flat_map(|rest| rest.split('m').next().unwrap().split(';'));
        let coloured = codes.any(|code| matches!(code.parse(), Ok(30..=38 | 40..=48 | 90..=107)));
        assert_eq!((coloured, screen.contains(['◐', '◓', '◑', '◒'])), (colour, motion), "{line}\n{screen}");
    }
    world.window("env TERM=dumb kibitz tui; exec cat").await_text("tui --once");
}
