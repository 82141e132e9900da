//! Starting a pair, forwarding its exchanges, and the settings that govern that.

use crate::lab::{Lab, UNSCRIPTED, create, forwards, run, say};
use crate::support::Kind::{self, Claude, Codex};
use crate::support::{exchange, wait_for};

#[test]
fn up_opens_tmux_and_each_exchange_of_claude_reaches_codex_exactly() {
    let lab = Lab::new();
    let outside = lab.terminal("env -u TMUX -u TMUX_PANE kibitz up");
    let pane = wait_for("a new session", || {
        lab.tmux.panes().into_iter().find(|pane| pane.id != outside.id).ok_or_else(String::new)
    });
    let reviewer = lab.reviewer_of(&pane, Codex);
    let host = lab.agent_in(Claude, pane);

    host.turn("fix it", "Fixed.");
    reviewer.receives("[kibitz from:claude]\n\nUSER:\nfix it\n\nCLAUDE:\nFixed.");

    let (prompt, reply) = ("one\ntwo\n\n  three \"é\" 日本語\nfour", "```sh\n\techo 'a' \"b\" `c` \\\n```\n\n👍 Done.");
    host.turn(prompt, reply);
    reviewer.receives(&exchange(Claude, prompt, reply));

    let long = format!("{}The end.", "A line of a long reply.\n".repeat(1000));
    host.turn("at length", &long);
    reviewer.receives(&exchange(Claude, "at length", &long));

    lab.await_report(&host.pane, &["status"], "received");
    host.has_nothing_new();
}

#[test]
fn doctor_finds_nothing_wrong_with_a_working_pair() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Claude, Codex);
    forwards(&host, &reviewer, "is all well");
    lab.await_all_received();
    lab.kibitz_at(&host.pane, &["doctor"]).ok();
}

#[test]
fn start_stop_and_restart_work_from_inside_claude() {
    let lab = Lab::new();
    let host = lab.agent_in(Claude, lab.terminal("claude"));
    host.turn("before any reviewer", "Alone.");

    host.shell("kibitz start");
    let first = lab.reviewer_of(&host.pane, Codex);
    assert!(host.knows("[kibitz from:") && host.knows("/mute"), "the banner reaches the host's model");
    forwards(&host, &first, "first question");

    host.shell("kibitz restart claude -- --model claude-sonnet-4-6");
    assert!(!first.pane.exists());
    let second = lab.reviewer_of(&host.pane, Claude);
    forwards(&host, &second, "second question");
    assert_eq!(second.requests()[0].body["model"], "claude-sonnet-4-6");

    host.shell("kibitz stop");
    assert!(!second.pane.exists());
}

#[test]
fn up_lets_the_only_installed_agent_play_both_parts() {
    let lab = Lab::new();
    std::fs::remove_file(lab.bin.join("claude")).unwrap();
    let pane = lab.terminal("kibitz up");
    let reviewer = lab.reviewer_of(&pane, Codex);
    forwards(&lab.agent_in(Codex, pane), &reviewer, "on its own");
}

/// What every pairing must do: forward, obey both directives, list changed files, and not echo.
fn plays_the_main_job(host: Kind, reviewer: Kind) {
    let lab = Lab::new();
    lab.set_claude("permissions", serde_json::json!({"defaultMode": "acceptEdits"}));
    let (host, reviewer) = lab.up(host, reviewer);
    forwards(&host, &reviewer, "plain");

    host.turn("an aside /mute", "Between us.");

    let gate = host.stall("both of you /tee", [say("My own attempt.")]);
    reviewer.receives(&format!("[kibitz from:{}]\n\nUSER:\nboth of you", host.kind.name()));
    gate.open();
    host.await_end("My own attempt.");

    let files = [create(&lab.project.join("a.txt")), create(&lab.project.join("src/b.rs")), run("cat notes.txt")];
    host.work("add two files", files, "Added.");
    reviewer.receives(&format!("{}\n\nFILES:\na.txt\nsrc/b.rs", exchange(host.kind, "add two files", "Added.")));

    reviewer.await_end(UNSCRIPTED);
    reviewer.turn("a word with the reviewer", "Just to you.");
    reviewer.work("tell the host", [run("kibitz send 'one\ntwo\nthree\nfour /tee'")], "Told.");
    host.receives(&format!("[kibitz from:{}] one\ntwo\nthree\nfour /tee", reviewer.kind.name()));
    host.await_end(UNSCRIPTED);

    forwards(&host, &reviewer, "last");
    host.has_nothing_new();
}

#[test]
fn claude_hosts_codex() {
    plays_the_main_job(Claude, Codex);
}

#[test]
fn claude_hosts_claude() {
    plays_the_main_job(Claude, Claude);
}

#[test]
fn codex_hosts_claude() {
    plays_the_main_job(Codex, Claude);
}

#[test]
fn codex_hosts_codex() {
    plays_the_main_job(Codex, Codex);
}

#[test]
fn the_config_and_pause_decide_what_is_forwarded() {
    let lab = Lab::new();
    lab.set_claude("permissions", serde_json::json!({"defaultMode": "acceptEdits"}));
    lab.write(".claude/commands/tidy.md", "EXPANDED-BODY $ARGUMENTS");
    let (host, reviewer) = lab.up(Claude, Codex);

    lab.configure("[policy.forward]\nenabled = false");
    host.turn("while disabled", "Not forwarded.");

    lab.configure("[policy.forward]\ngrants = ['events:stop', 'events:prompt', 'transcript:turn', 'stash:pair']");
    host.turn("without the grant", "Refused.");
    let audit = lab.kibitz(&["audit", "log"]).ok();
    let is_denial = |line: &str| ["forward", "send", "denied"].iter().all(|word| line.contains(word));
    assert!(audit.lines().any(is_denial), "{audit}");

    lab.configure("[policy.forward.settings]\nwhen = 'asked'");
    host.turn("not asked for", "Unchecked.");
    host.turn("look at this /check", "Checked.");
    reviewer.receives(&exchange(Claude, "look at this", "Checked."));

    lab.configure("[policy.forward.settings]\nwhen = 'changed'");
    host.work("only read", [run("cat notes.txt")], "Read.");
    host.work("now write", [create(&lab.project.join("new.txt"))], "Written.");
    reviewer.receives(&format!("{}\n\nFILES:\nnew.txt", exchange(Claude, "now write", "Written.")));

    lab.configure("[policy.forward.settings]\ncommands = true");
    lab.model.on("EXPANDED-BODY", [say("Tidied.")]);
    host.submit("/tidy the docs");
    reviewer.receives(&exchange(Claude, "/tidy the docs", "Tidied."));
    host.await_idle();

    lab.configure("");
    host.shell("kibitz pause");
    host.turn("while paused", "Dropped.");
    host.shell("kibitz resume");
    forwards(&host, &reviewer, "resumed");

    lab.configure("[policy.forward");
    host.turn("with a broken config", "Kept back.");
    host.pane.await_text("config.toml");
    lab.configure("");
    forwards(&host, &reviewer, "mended");
}
