//! The `context` policy with the host behind it. Its finer rules are tested natively, in its own crate.

use std::fs;

use serde_json::{Value, json};

use crate::pair::assert_mentions;
use crate::support::protocol::Role;
use crate::support::{Agent, Entry, Event, Kind, Output, Quirk, Request, World, fixture, wait_for, wait_until};

const HANDOFF: &str = "project/.kibitz/handoff.md";

pub fn enabled() -> World {
    let world = World::preinstalled();
    world.kibitz(&["policy", "enable", "context", "--yes"]).ok();
    world.write(HANDOFF, "RESUME NOW: carry on\n");
    world.advance_clock(0);
    world
}

fn armed() -> (World, Agent) {
    let world = enabled();
    let claude = world.agent(Kind::Claude);
    claude.kibitz(&["arm", "on"]).ok();
    (world, claude)
}

fn log(world: &World) -> String {
    fs::read_to_string(world.state_dir().join("v1/log")).unwrap_or_default()
}

#[track_caller]
fn await_logged(world: &World, text: &str) {
    wait_for(&format!("{text:?} in the log"), || Some(log(world)).filter(|log| log.contains(text)).ok_or(log(world)));
}

fn clears(agent: &Agent) -> usize {
    agent.events().iter().filter(|event| matches!(event, Event::Cleared)).count()
}

/// Leaves a turn open in which the model has asked for a clear.
fn ask_for_clear(agent: &Agent) {
    agent.submit("hand off");
    agent.tool("kibitz pass && kibitz clear").command.unwrap().ok();
}

fn reply_with_usage() -> Vec<u8> {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 150_000, "cache_creation_input_tokens": 9990});
    format!("{}\n", json!({"type": "assistant", "message": {"content": [], "usage": usage}})).into()
}

#[test]
fn the_meter_reads_the_end_of_its_own_sessions_transcript_without_tmux() {
    let world = enabled();
    let (claude, sibling) = (world.agent(Kind::Claude), world.agent(Kind::Claude));
    let identity = claude.identity();
    let input = json!({
        "session_id": identity.session, "transcript_path": identity.transcript,
        "model": {"display_name": "Opus"}, "context_window": {"context_window_size": 200_000},
    });
    let line = || claude.run(&["kibitz", "statusline"], &input.to_string(), Role::Hook).ok();
    assert_mentions(claude.kibitz(&["context"]).fails(1), &["UNMEASURABLE"]);
    assert_eq!(line(), "Opus · ctx ?\n");

    claude.turn("first", "One.");
    // A hole of 100 MB, which is too long a line to be read in passing.
    fs::OpenOptions::new().write(true).open(&identity.transcript).unwrap().set_len(100_000_000).unwrap();
    claude.write(Entry::Raw([b"\n", &reply_with_usage()[..], &reply_with_usage()[..70]].concat()));
    sibling.turn("newer", "Two.");
    world.script("tmux", "touch \"$HOME/tmux-ran\"");
    assert_mentions(claude.kibitz(&["context"]).ok(), &["160000 tok", "unknown"]);
    assert_eq!(line(), "Opus · \x1b[31mctx 160k/200k (80%)\x1b[0m\n");
    assert_eq!(claude.kibitz(&["context"]).ok(), "context: 160000 tok = 80.0% of 200k   (free: 20.0%, ~40000 tok)\n");
    assert_eq!(claude.kibitz(&["context", "--json"]).json()["percent"], 80.0);

    claude.write(Entry::Raw("\n".into()));
    claude.write(Entry::Compaction);
    assert_mentions(claude.kibitz(&["context"]).fails(1), &["UNMEASURABLE", "compacted"]);
    assert!(!world.home.join("tmux-ran").exists());
    assert_mentions(world.kibitz(&["context"]).fails(1), &["UNMEASURABLE", "not an agent's session"]);
}

#[test]
fn the_status_line_goes_by_the_agents_own_percentage_and_survives_bad_input() {
    let world = enabled();
    let real = fs::read(fixture("claude/payloads/status-line.json")).unwrap();
    assert_eq!(world.kibitz_with_input(&["statusline"], real).ok(), "Opus 5.6 · \x1b[32mctx 155k/~398k (39%)\x1b[0m\n");
    for input in ["", "{", "[]", r#"{"context_window": {"current_usage": null, "used_percentage": 0}}"#] {
        assert_eq!(world.kibitz_with_input(&["statusline"], input).ok(), "ctx ?\n");
    }
}

#[test]
fn a_persona_and_a_handoff_are_read_as_other_systems_save_them() {
    let (world, claude) = armed();
    for persona in ["\u{feff}crew\r\nmore", "crew\rmore"] {
        world.write("project/.kibitz/persona", persona);
        assert_eq!(world.kibitz_with_input(&["statusline"], "{}").ok(), "crew · ctx ?\n");
    }
    world.write(HANDOFF, "\u{feff}RESUME NOW: carry on\r\n");
    claude.kibitz(&["pass"]).ok();
}

#[test]
fn the_status_line_is_registered_only_where_the_user_has_none() {
    let world = enabled();
    let path = world.home.join(".claude/settings.json");
    let settings = || serde_json::from_slice::<Value>(&fs::read(&path).unwrap()).unwrap();
    assert!(settings()["statusLine"]["command"].as_str().unwrap().ends_with("kibitz\" statusline"));
    fs::remove_file(&path).unwrap();
    world.install();
    assert!(settings()["statusLine"].is_object() && settings()["hooks"].is_object());
    world.kibitz(&["policy", "disable", "context"]).ok();
    assert_eq!(settings().get("statusLine"), None);

    let mut own = settings();
    own["statusLine"] = json!({"type": "command", "command": "date"});
    world.write(&path, own.to_string());
    assert_mentions(world.kibitz(&["policy", "enable", "context", "--yes"]).stderr, &["your own status line stays"]);
    assert_eq!(settings(), own);
}

#[test]
fn an_accepted_clear_is_typed_once_after_the_turn_and_followed_by_one_catch_up() {
    let (world, claude) = armed();
    ask_for_clear(&claude);
    world.advance_clock(3);
    await_logged(&world, "6 bytes, queued");
    assert_eq!(claude.input(), "");
    claude.finish("Handed off.");
    await_logged(&world, "clear=DONE");
    world.advance_clock(4);
    await_logged(&world, "autosend=DONE");
    let prompts = claude.await_prompts(2);
    assert!(prompts.len() == 2 && prompts[1].starts_with("[kibitz from:kibitz] Read the handoff in /"), "{prompts:?}");
    assert_eq!((clears(&claude), world.kibitz(&["outbox", "--json"]).json()), (1, json!([])));
    assert_mentions(claude.kibitz(&["clear"]).fails(5), &["no-pass"]);
}

#[test]
fn a_clear_goes_after_a_message_that_was_queued_later() {
    let world = enabled();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    host.kibitz(&["arm", "on"]).ok();
    ask_for_clear(&host);
    host.show("dialog-permission");
    world.advance_clock(3);
    await_logged(&world, "held: a dialog");
    reviewer.kibitz(&["send", "one more point"]).ok();
    host.dismiss();
    wait_until("the message to be submitted", || host.input().ends_with('\r'));
    host.finish("Handed off.");
    await_logged(&world, "clear=DONE");
    assert!(host.input().find("one more point").unwrap() < host.input().find("/clear").unwrap());
}

#[test]
fn a_queued_clear_is_called_off_by_any_doubt() {
    type Doubt = fn(&World, &Agent);
    let doubts: [(Doubt, _); 5] = [
        (|_, claude| claude.draft("half a thought"), "is called off: draft"),
        (|world, _| drop(world.write(".local/state/kibitz/STOP", "")), "is called off: kibitz is halted"),
        (|world, _| drop(world.write(HANDOFF, "RESUME NOW: not that")), "clear=ABORTED reason=handoff-changed"),
        (|_, claude| drop(claude.request(Request::Interrupt)), "clear=ABORTED reason=turn-interrupted"),
        (|world, _| drop(world.kibitz(&["policy", "disable", "context"])), "is handed back: its policy did not"),
    ];
    for (doubt, logged) in doubts {
        let (world, claude) = armed();
        ask_for_clear(&claude);
        world.advance_clock(3);
        await_logged(&world, "6 bytes, queued");
        doubt(&world, &claude);
        if claude.identity().busy {
            claude.finish("Handed off.");
        }
        await_logged(&world, logged);
        await_logged(&world, " dropped");
        assert_eq!(claude.input(), claude.identity().draft);
    }
}

#[test]
fn a_clear_that_did_not_take_is_never_typed_again() {
    let (world, claude) = armed();
    claude.set(Quirk::IgnoreSubmit, true);
    ask_for_clear(&claude);
    claude.finish("Handed off.");
    world.advance_clock(3);
    await_logged(&world, "unconfirmed");
    assert_mentions(world.kibitz(&["outbox", "retry"]).fails(1), &["never typed twice"]);
    assert!(claude.input().matches("/clear").count() == 1 && !log(&world).contains("clear=DONE"));
}

#[test]
fn a_halt_during_the_delay_stops_the_clear_and_the_catch_up() {
    let (world, claude) = armed();
    world.kibitz(&["policy", "set", "context", "clear_seconds", "100"]).ok();
    ask_for_clear(&claude);
    claude.finish("Handed off.");
    world.kibitz(&["halt"]).ok();
    world.advance_clock(100);
    await_logged(&world, "clear=ABORTED reason=halted");
    claude.kibitz(&["clear"]).fails(9);
    claude.request(Request::Clear);
    await_logged(&world, "autosend=SKIPPED reason=halted");
    assert_eq!(claude.input(), "");
    world.kibitz(&["halt", "--off"]).ok();
    claude.kibitz(&["clear"]).fails(5);
}

#[test]
fn each_gate_has_its_exit_code() {
    let (world, claude) = armed();
    world.kibitz(&["clear"]).fails(4);
    claude.run(&["env", "TMUX_PANE=%99", "kibitz", "clear"], "", Role::Command).fails(4);
    claude.kibitz(&["pass"]).ok();
    claude.run(&["env", "CLAUDE_CODE_SESSION_ID=another", "kibitz", "clear"], "", Role::Command).fails(5);
    world.advance_clock(1801);
    assert_mentions(claude.kibitz(&["clear"]).fails(5), &["expired"]);

    claude.submit("delegate");
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "kibitz clear"}, "agent_id": "helper"});
    claude.fire("PreToolUse", call);
    claude.kibitz(&["clear"]).fails(6);
}

#[test]
fn arm_run_lasts_as_long_as_its_program_and_only_a_person_can_use_it() {
    let world = enabled();
    let pane = world.window("exec /bin/sh");
    let runs = ["claude 'what does -p do'", "claude", "true"].map(|program| format!("kibitz arm run -- {program}; "));
    pane.enter(&(runs.concat() + "kibitz arm status"));
    let claude = world.agent_in(pane.clone());
    world.advance_clock(4);
    claude.await_prompt_with("Read the handoff");

    claude.run(&["claude", "-p", "hello"], "", Role::Command).ok();
    await_logged(&world, "autosend=SKIPPED reason=not-pane-owner");
    let escape = "kibitz arm run -- touch escaped </dev/tty";
    assert_mentions(claude.run(&["sh", "-c", escape], "", Role::Command).fails(1), &["shell prompt"]);
    assert!(!world.project.join("escaped").exists());

    claude.request(Request::Exit);
    wait_until("a second run", || log(&world).matches("arm=ON").count() == 2);
    let claude = world.agent_in(pane.clone());
    claude.kibitz(&["arm", "off"]).ok();
    claude.kibitz(&["pass"]).ok();
    claude.kibitz(&["clear"]).fails(3);
    claude.request(Request::Exit);
    pane.await_text("stale marker: the program");
}

#[test]
fn a_pane_id_that_a_new_tmux_server_uses_again_is_unarmed() {
    let (world, old) = armed();
    world.tmux.run(&["kill-server"]);
    wait_until("tmux to go", || Output::of(world.tmux.command().arg("list-panes"), "").stderr.contains("no server"));
    wait_until("the heartbeat to end with its pane", || world.processes().is_empty());
    let claude = world.agent(Kind::Claude);
    assert_eq!(claude.pane.id, old.pane.id);
    assert_mentions(claude.kibitz(&["arm", "status"]).ok(), &["unarmed (stale marker"]);
    assert!(log(&world).matches("autosend=SKIPPED reason=unarmed").count() == 2 && claude.input().is_empty());
}

/// Lets `count` beats pass, each when the last has set its timer.
fn beats(world: &World, count: usize) {
    let timers = || fs::read_dir(world.state_dir().join("v1/timers")).unwrap().flatten().map(|entry| entry.file_name());
    let pending = || timers().find(|name| !name.to_string_lossy().starts_with('.'));
    for _ in 0..count {
        let before = pending();
        world.advance_clock(300);
        wait_until("the next beat", || pending().is_some_and(|now| Some(now) != before));
    }
}

#[test]
fn a_still_pane_is_nudged_though_its_status_line_ticks_but_not_at_a_dialog() {
    let (world, claude) = armed();
    // The first look only notes the screen.
    for minute in 0..4 {
        beats(&world, 1);
        // A status line with a clock in it, below the composer.
        fs::write(claude.pane.format("#{pane_tty}"), format!("\x1b7\x1b[2B\x1b[150G12:0{minute}\x1b8")).unwrap();
        claude.pane.await_text(&format!("12:0{minute}"));
    }
    assert!(!log(&world).contains("nudge="));
    beats(&world, 1);
    assert_mentions(&claude.await_prompts(1)[0], &["[kibitz from:kibitz] This pane has been still"]);
    await_logged(&world, "nudge=DONE");

    claude.show("dialog-trust");
    claude.forget();
    beats(&world, 6);
    await_logged(&world, "nudge=SKIPPED reason=dialog");
    assert_eq!(claude.input(), "");
}

#[test]
fn any_policy_needs_the_grant_and_its_own_confirmation_to_clear_and_obeys_a_halt() {
    let world = World::preinstalled();
    world.add_puppet("meek", &["command|meek", "asks|send:self|send:reviewer"]);
    world.add_puppet("bold", &["command|bold", "asks|send:clear"]);
    let claude = world.pair(Kind::Claude, Kind::Codex).0;
    claude.turn("first /mute", "One.");
    assert_mentions(claude.kibitz(&["meek", "clear"]).fails(1), &["send:clear"]);
    assert_mentions(claude.kibitz(&["meek", "checked|reviewer|hello"]).fails(1), &["`self`"]);
    assert_mentions(world.agent(Kind::Codex).kibitz(&["bold", "clear"]).fails(1), &["only a Claude Code session"]);
    claude.kibitz(&["bold", "clear", "confirm"]).ok();
    await_logged(&world, "its policy did not confirm it");

    world.kibitz(&["halt"]).ok();
    claude.kibitz(&["meek", "send|self|hello"]).ok();
    await_logged(&world, "kibitz is halted");
    assert_eq!(claude.input(), "");

    world.kibitz(&["halt", "--off"]).ok();
    world.direct("bold", &["confirm"]);
    claude.kibitz(&["bold", "clear"]).ok();
    wait_until("the clear", || clears(&claude) == 1);
}

#[test]
fn a_published_value_needs_both_grants_and_a_query_changes_nothing() {
    let world = World::preinstalled();
    world.add_puppet("giver", &["command|give", "query|peek", "asks|facts:publish|stash:session"]);
    world.add_puppet("taker", &["query|take", "asks|facts:from-giver"]);
    let claude = world.agent(Kind::Claude);
    let take = |name: &str| claude.kibitz(&["take", &format!("published|giver|session|{name}"), "print|{it}"]).ok();
    claude.kibitz(&["give", "publish|session|shared|1", "put|session|private|2"]).ok();
    for change in ["publish|session|shared|3", "put|session|private|3"] {
        assert_mentions(claude.kibitz(&["peek", change]).fails(1), &["only read"]);
    }
    assert_eq!([take("shared"), take("private")], ["1\n", "nothing\n"]);
    assert_mentions(claude.kibitz(&["take", "published|other|session|shared"]).fails(1), &["facts:from-other"]);
    assert_mentions(claude.kibitz(&["take", "publish|session|shared|4"]).fails(1), &["facts:publish"]);
    world.kibitz(&["policy", "disable", "giver"]).ok();
    assert_eq!(take("shared"), "nothing\n");
}

#[test]
fn the_mode_carries_over_a_clear_only_in_an_armed_pane() {
    let (world, claude) = armed();
    world.kibitz(&["policy", "enable", "modes", "--yes"]).ok();
    let usual = claude.kibitz(&["mode"]).ok();
    claude.kibitz(&["mode", "review"]).ok();
    let chosen = claude.kibitz(&["mode"]).ok();
    assert_ne!(chosen, usual);
    claude.request(Request::Clear);
    assert_eq!(claude.kibitz(&["mode"]).ok(), chosen);
    claude.kibitz(&["arm", "off"]).ok();
    claude.request(Request::Clear);
    assert_eq!(claude.kibitz(&["mode"]).ok(), usual);
}

#[test]
fn unattended_work_is_reviewed_and_the_answer_to_the_review_is_not() {
    let world = enabled();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    host.kibitz(&["arm", "on"]).ok();
    host.request(Request::Clear);
    world.advance_clock(4);
    host.await_prompt_with("Read the handoff");
    assert_mentions(&reviewer.await_prompts(1)[0], &["Read the handoff", "CLAUDE:"]);
    reviewer.kibitz(&["send", "[kibitz from:kibitz] look again"]).ok();
    host.await_prompt_with("look again");
    wait_until("the answer to the review", || log(&world).contains("an answer to the other agent"));
    host.turn("last", "Last.");
    assert_mentions(&reviewer.await_prompts(2)[1], &["Last."]);
}

#[test]
fn a_clear_waits_for_the_background_task_of_an_earlier_turn() {
    let (world, claude) = armed();
    claude.submit("build it");
    claude.request(Request::Launch("build".into()));
    claude.finish("Building.");
    ask_for_clear(&claude);
    claude.finish("Handed off.");
    world.advance_clock(3);
    await_logged(&world, "clear=WAITING reason=background-task");
    await_logged(&world, "is handed back");
    assert!(claude.input().is_empty() && !log(&world).contains("called off"));
    assert_mentions(log(&world), &["is waiting for 1 background task"]);
    claude.request(Request::Wake { task: "build".into(), finished: true });
    claude.finish("Built.");
    await_logged(&world, "clear=DONE");
}

#[test]
fn a_turn_that_cannot_be_traced_is_refused_for_that_reason() {
    let (_world, claude) = armed();
    claude.request(Request::Wake { task: "from-before-the-clear".into(), finished: true });
    let refusal = claude.tool("kibitz pass").command.unwrap().fails(1);
    assert!(refusal.contains("no turn in the transcript launched") && !refusal.contains("is muted"), "{refusal}");
}

#[test]
fn a_clear_that_is_called_off_is_told_once() {
    let (_world, claude) = armed();
    ask_for_clear(&claude);
    claude.finish("Handed off.");
    assert_mentions(claude.turn("wait /mute", "Waiting.").system_messages(), &["cycle 1 was called off (user-prompt)"]);
    assert_eq!(claude.turn("go on", "Going.").system_messages(), "");
}

#[test]
fn the_model_can_halt_and_only_the_user_can_end_it() {
    let world = enabled();
    for agent in Kind::ALL.map(|kind| world.agent(kind)) {
        agent.submit("work");
        agent.tool("kibitz halt").command.unwrap().ok();
        assert_mentions(agent.tool("kibitz halt --off").command.unwrap().fails(1), &["only the user"]);
        assert!(world.state_dir().join("STOP").exists());
        agent.finish("Halted.");
        agent.shell("kibitz halt --off").ok();
    }
}

#[test]
fn disabling_the_policy_disarms_every_pane() {
    let (world, claude) = armed();
    world.policy(&["disable", "context"]).ok();
    world.configure("policy.context.enabled = true");
    assert_mentions(claude.kibitz(&["arm", "status"]).ok(), &["is unarmed"]);
}

#[test]
fn arm_run_of_a_program_that_does_not_exist_changes_nothing() {
    let world = enabled();
    let pane = world.window("exec /bin/sh");
    pane.enter("kibitz arm on >/dev/null; kibitz arm run -- claud; kibitz arm status");
    pane.await_text("is armed\n");
    assert_mentions(pane.screen(), &["cannot run claud, so nothing was done"]);
}

#[test]
fn a_handoff_that_the_policy_could_not_read_is_refused_as_a_setting() {
    let world = enabled();
    for path in ["notes.md", ".kibitz/notes.txt", ".kibitz/../notes.md"] {
        assert_mentions(world.policy(&["set", "context", "handoff", path]).fails(1), &[".kibitz/*.md"]);
    }
    world.policy(&["set", "context", "handoff", ".kibitz/notes.md"]).ok();
}

#[test]
fn no_catch_up_follows_a_handoff_that_a_muted_turn_wrote() {
    for ending in [Request::Finish("Half done.".into()), Request::Interrupt] {
        let (world, claude) = armed();
        // A filter sees what is kept for the project.
        world.kibitz(&["policy", "enable", "redact", "--yes"]).ok();
        claude.submit("a long job /mute");
        world.write(HANDOFF, "RESUME NOW: the secret's second step\n");
        claude.fire("SessionStart", json!({"source": "compact"}));
        claude.request(ending);
        claude.request(Request::Clear);
        assert_eq!(log(&world).matches("autosend=SKIPPED reason=turn-muted").count(), 2, "{}", log(&world));
    }
}

#[test]
fn a_clear_does_not_wait_for_the_watcher_which_ends_with_its_session() {
    let (world, claude) = armed();
    world.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    claude.submit("/kibitz new x");
    claude.request(Request::Launch("watcher".into()));
    let agent = claude.clone();
    let watcher = std::thread::spawn(move || agent.run(&["sh", "-c", "kibitz watch >~/seen"], "", Role::Command));
    wait_until("the watcher", || fs::read_to_string(world.home.join("seen")).is_ok_and(|seen| !seen.is_empty()));
    claude.finish("Watching.");
    ask_for_clear(&claude);
    claude.finish("Handed off.");
    world.advance_clock(3);
    await_logged(&world, "clear=DONE");
    wait_until("the watcher to end", || watcher.is_finished());
    watcher.join().unwrap().ok();
}

#[test]
fn the_status_line_goes_by_its_input_and_no_query_waits_for_a_running_hook() {
    let (world, claude) = armed();
    claude.turn("first", "One.");
    world.write("project/.kibitz/persona", "own");
    world.write("other/.git/HEAD", "");
    let other = world.write("other/.kibitz/persona", "other").ancestors().nth(2).unwrap().to_owned();
    let session = claude.identity().session;
    let file = fs::File::open(world.state_dir().join(format!("v1/sessions/claude-{session}.json"))).unwrap();
    file.lock().unwrap();
    for (session, line) in [(session.as_str(), "own · "), ("unknown", "other · ")] {
        let input = json!({"session_id": session, "cwd": other}).to_string();
        assert_mentions(world.kibitz_with_input(&["statusline"], &input).ok(), &[line]);
        assert_mentions(claude.run(&["kibitz", "statusline"], &input, Role::Hook).ok(), &[line]);
    }
    let answer = claude.kibitz(&["context"]);
    assert_mentions(answer.stdout + &answer.stderr, &["context: "]);
}
