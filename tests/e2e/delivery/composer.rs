//! Only into an empty composer of a live agent, and no key answers a dialog.

use crate::pair::{NOTHING, Pair, assert_mentions, await_message, await_settled, id_of};
use crate::support::screens::permission_dialog;
use crate::support::{Agent, Event, Kind, Quirk, Request, World, wait_until};

/// Forwards an exchange, checks that it is held with nothing typed, and that it arrives once `clear` has run.
#[track_caller]
fn assert_held_until(pair: &Pair, clear: impl FnOnce()) {
    let (input, count) = (pair.reviewer.input(), pair.reviewer.prompts().len());
    pair.host.turn("fix it", "Fixed.");
    await_message(&pair.host, "held");
    assert_eq!(pair.reviewer.input(), input);
    clear();
    assert_eq!(pair.delivered()[count..], [pair.exchange("fix it", "Fixed.")]);
}

fn answered_a_dialog(agent: &Agent) -> bool {
    agent.events().iter().any(|event| matches!(event, Event::DialogAnswered))
}

#[test]
fn an_idle_agent_gets_one_bracketed_paste_and_its_submit_key() {
    for (kind, end) in [(Kind::Codex, "\n\x1b[201~\t"), (Kind::Claude, " \x1b[201~\r")] {
        let pair = Pair::reviewed_by(kind);
        pair.host.turn("fix it", "Fixed.");
        pair.delivered();
        assert_eq!(pair.reviewer.input(), format!("\x1b[200~{}{end}", pair.exchange("fix it", "Fixed.")));
        assert_eq!(pair.world.tmux.run(&["list-buffers"]), "");
    }
}

#[test]
fn a_draft_or_shell_mode_holds_the_message() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        for draft in ["half a thought", "!", "  "] {
            pair.reviewer.pane.type_text(draft);
            wait_until("the draft", || pair.reviewer.identity().draft == draft);
            pair.reviewer.dismiss();
            assert_held_until(&pair, || pair.reviewer.clear_draft());
        }
    }
}

#[test]
fn dialogs_other_views_and_a_starting_agent_hold_the_message() {
    let claude = ["dialog-permission", "dialog-question", "dialog-trust", "agents-view", "transcript-view"];
    let codex =
        ["dialog_approval", "dialog_hooks_review", "dialog_history_search", "other_side_conversation", "starting"];
    for (kind, screens) in [(Kind::Claude, claude), (Kind::Codex, codex)] {
        let pair = Pair::reviewed_by(kind);
        for screen in screens {
            pair.reviewer.show(screen);
            assert_held_until(&pair, || pair.reviewer.dismiss());
        }
        assert!(!answered_a_dialog(&pair.reviewer));
    }
}

#[test]
fn a_pane_whose_input_is_off_holds_the_message() {
    let pair = Pair::usual();
    pair.reviewer.pane.run("select-pane", &["-d"]);
    assert_held_until(&pair, || drop(pair.reviewer.pane.run("select-pane", &["-e"])));
}

#[test]
fn a_screen_that_is_not_recognised_holds_the_message_and_names_the_way_out() {
    let pair = Pair::usual();
    // A redesigned Codex, as far as kibitz can tell.
    let tty = pair.reviewer.pane.format("#{pane_tty}");
    std::fs::write(tty, "\x1b[2J\x1b[H>>> a new look ").unwrap();
    pair.reviewer.pane.await_text("a new look");
    pair.host.turn("fix it", "Fixed.");
    let message = await_message(&pair.host, "held");
    assert_mentions(pair.host.kibitz(&["outbox"]).ok(), &["not recognised", "kibitz outbox paste"]);

    pair.host.kibitz(&["outbox", "paste", id_of(&message)]).ok();
    wait_until("the paste", || pair.reviewer.identity().draft.trim() == pair.exchange("fix it", "Fixed."));
    assert!(pair.reviewer.input().ends_with("\x1b[201~"));
    pair.reviewer.pane.keys(&["Enter"]);
    assert_eq!(pair.reviewer.await_prompts(1), [pair.exchange("fix it", "Fixed.")]);
}

#[test]
fn copy_mode_loses_neither_the_message_nor_the_users_place() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        let pane = &pair.reviewer.pane;
        pane.run("copy-mode", &[]);
        pane.run("send-keys", &["-X", "-N", "5", "cursor-up"]);
        let place = || pane.format("#{pane_in_mode} #{scroll_position} #{copy_cursor_y}");
        let before = place();
        pair.host.turn("fix it", "Fixed.");
        assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.")]);
        assert_eq!(place(), before);
    }
}

#[test]
fn a_shell_in_the_labelled_pane_gets_nothing_in_either_direction() {
    let pair = Pair::usual();
    pair.reviewer.become_shell();
    pair.reviewer.pane.enter("echo a $0 here");
    pair.reviewer.pane.await_text("a sh here");
    let told = pair.host.turn("fix it", "touch ran\ntouch ran").system_messages();
    await_message(&pair.host, "failed");
    assert_mentions(told + &pair.host.submit("next").system_messages(), &["kibitz outbox"]);
    assert!(!pair.reviewer.pane.screen().contains("touch"));

    let (host, reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    host.become_shell();
    host.pane.enter("echo a $0 here");
    host.pane.await_text("a sh here");
    assert_mentions(reviewer.kibitz(&["send", "; touch ran"]).fails(1), &["[kibitz] error:"]);
    assert!(!host.pane.screen().contains("touch") && !pair.world.project.join("ran").exists());
}

#[test]
fn a_held_message_fails_when_its_agent_exits_and_never_reaches_the_next_one() {
    let world = World::preinstalled();
    let host = world.agent(Kind::Claude);
    let pane = host.pane.split("codex; exec codex --second");
    pane.set_option("@name", "codex");
    pane.set_option("@kibitz_host_pane", &host.pane.id);
    let reviewer = world.agent_in(pane);
    reviewer.draft("half a thought");
    host.turn("for the first", "One.");
    await_message(&host, "held");
    reviewer.request(Request::Exit);
    await_message(&host, "failed");
    host.turn("for the second", "Two.");
    assert_eq!(reviewer.await_prompts(1), [crate::support::exchange(Kind::Claude, "for the second", "Two.")]);
}

#[test]
fn a_dead_pane_fails_the_message() {
    let pair = Pair::usual();
    pair.reviewer.pane.set_option("remain-on-exit", "on");
    pair.reviewer.draft("half a thought");
    pair.host.turn("fix it", "Fixed.");
    await_message(&pair.host, "held");
    pair.reviewer.request(Request::Exit);
    await_message(&pair.host, "failed");
}

#[test]
fn a_suspended_agent_leaves_its_shell_in_front_and_the_shell_gets_nothing() {
    let world = World::preinstalled();
    let host = world.agent(Kind::Claude);
    let pane = host.pane.split("exec sh");
    pane.set_option("@name", "codex");
    pane.set_option("@kibitz_host_pane", &host.pane.id);
    pane.enter("codex");
    let reviewer = world.agent_in(pane);
    reviewer.draft("half a thought");
    host.turn("fix it", "touch ran");
    await_message(&host, "held");
    let pid = nix::unistd::Pid::from_raw(reviewer.identity().pid.cast_signed());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTSTP).unwrap();
    reviewer.pane.await_text("Stopped");
    // What the agent left behind: an empty composer with the cursor in it.
    let composer =
        "\x1b[2J\x1b[27;1H\x1b[1m›\x1b[0m \x1b[2mAsk Codex\x1b[0m\x1b[29;1H  GPT-5.5 default · ~/project\x1b[27;3H";
    std::fs::write(reviewer.pane.format("#{pane_tty}"), composer).unwrap();
    reviewer.pane.await_text("Ask Codex");
    crate::support::wait_for("the draft to stop being the reason", || {
        let listing = host.kibitz(&["outbox"]).ok();
        if listing.contains("draft") { Err(listing) } else { Ok(()) }
    });
    assert!(!reviewer.pane.screen().contains("touch") && !world.project.join("ran").exists());
    assert!(["held", "failed"].contains(&crate::pair::outbox(&host)[0]["state"].as_str().unwrap()));
}

#[test]
fn a_busy_codex_queues_messages_with_tab_and_reads_them_in_order() {
    let pair = Pair::usual();
    pair.reviewer.submit("a long job");
    pair.host.turn("one", "1");
    pair.host.turn("two", "2");
    wait_until("both to be typed", || pair.reviewer.input().matches("\x1b[201~\t").count() == 2);
    assert_eq!(pair.reviewer.prompts(), ["a long job"]);
    pair.reviewer.finish("Done.");
    assert_eq!(pair.delivered()[1..], [pair.exchange("one", "1"), pair.exchange("two", "2")]);
}

#[test]
fn a_busy_claude_gets_enter_once_the_text_shows() {
    let pair = Pair::usual();
    pair.host.submit("a long job");
    let long = "a line\n".repeat(9) + "the end";
    for text in ["a short one", &long] {
        pair.reviewer.kibitz(&["send", text]).ok();
    }
    assert_eq!(await_settled(&pair.reviewer).len(), 0);
    pair.host.tool("true");
    assert_eq!(
        pair.host.prompts()[1..],
        ["[kibitz from:codex] a short one".into(), format!("[kibitz from:codex] {long}")]
    );
}

#[test]
fn a_dialog_that_opens_on_a_busy_claude_as_the_text_is_pasted_gets_no_enter() {
    let pair = Pair::reviewed_by(Kind::Claude);
    pair.reviewer.submit("a long job");
    pair.reviewer.set(Quirk::DialogOnPaste, true);
    pair.host.turn("fix it", "Fixed.");
    wait_until("the paste", || pair.reviewer.input().contains("\x1b[201~"));
    await_message(&pair.host, "unconfirmed");
    assert!(pair.reviewer.input().ends_with("\x1b[201~") && !answered_a_dialog(&pair.reviewer));
}

#[test]
fn a_dialog_that_opens_on_codex_as_the_text_is_pasted_is_not_answered() {
    let pair = Pair::usual();
    pair.reviewer.set(Quirk::DialogOnPaste, true);
    pair.host.turn("fix it", "Fixed.");
    wait_until("the paste", || pair.reviewer.input().contains("\x1b[201~"));
    pair.reviewer.show(permission_dialog(Kind::Codex));
    pair.reviewer.dismiss();
    await_message(&pair.host, "unconfirmed");
    assert!(!answered_a_dialog(&pair.reviewer));
    assert_eq!(pair.reviewer.prompts(), NOTHING);
}
