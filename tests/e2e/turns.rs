//! Which prompt a reply answers, and how far a mute reaches.

use std::fs;

use serde_json::json;

use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::{Agent, Entry, Kind, Quirk, Request};

/// A turn that starts a background task and stops to wait for it.
fn delegate(host: &Agent, prompt: &str, task: &str) {
    host.submit(prompt);
    host.request(Request::Launch(task.into()));
    host.finish("Started it.");
}

fn wake(host: &Agent, task: &str, finished: bool) {
    host.request(Request::Wake { task: task.into(), finished });
}

/// Pastes `text` into the host, and types `after` and Enter.
fn paste(host: &Agent, text: &str, after: &str) {
    let count = host.prompts().len();
    host.pane.tmux.run(&["set-buffer", text]);
    host.pane.run("paste-buffer", &["-p", "-d"]);
    host.pane.enter(after);
    host.await_prompts(count + 1);
}

fn stop(host: &Agent, reply: &str) {
    host.fire("Stop", json!({"last_assistant_message": reply}));
}

#[test]
fn a_reply_waits_for_its_background_task_and_then_goes_with_its_own_prompt() {
    let pair = Pair::usual();
    delegate(&pair.host, "prompt A", "a");
    wake(&pair.host, "a", false);
    pair.host.finish("Still going.");
    pair.host.turn("prompt B", "Answer B.");
    delegate(&pair.host, "prompt C", "c");
    pair.host.write(Entry::LocalCommand("/effort high".into()));
    wake(&pair.host, "a", true);
    pair.host.finish("Answer A.");
    assert_eq!(pair.delivered(), [pair.exchange("prompt B", "Answer B."), pair.exchange("prompt A", "Answer A.")]);
}

#[test]
fn a_task_launched_by_a_wake_up_belongs_to_the_first_prompt_and_shares_its_mute() {
    let pair = Pair::usual();
    for (prompt, first, second) in [("quietly /mute", "m1", "m2"), ("openly", "o1", "o2")] {
        delegate(&pair.host, prompt, first);
        wake(&pair.host, first, true);
        pair.host.request(Request::Launch(second.into()));
        pair.host.finish("Half way.");
        wake(&pair.host, second, true);
        pair.host.finish("All done.");
    }
    assert_eq!(pair.delivered(), [pair.exchange("openly", "All done.")]);
}

#[test]
fn a_muted_prompts_task_stays_muted_after_other_turns_and_a_compaction() {
    let pair = Pair::usual();
    delegate(&pair.host, "quietly /mute", "a");
    pair.host.write(Entry::Begin);
    pair.host.write(Entry::Compaction);
    pair.host.turn("openly", "Public.");
    wake(&pair.host, "a", true);
    pair.host.finish("Private.");
    assert_eq!(pair.delivered(), [pair.exchange("openly", "Public.")]);
}

#[test]
fn a_muted_task_that_reports_in_the_middle_of_another_turn_withholds_that_turn() {
    let pair = Pair::usual();
    delegate(&pair.host, "quietly /mute", "a");
    pair.host.submit("openly");
    pair.host.submit(&crate::support::session::task_notification("a"));
    pair.host.tool("true");
    pair.host.fire("Stop", json!({"last_assistant_message": "The private task found this."}));
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_wake_up_for_an_unknown_task_sends_nothing_and_logs_why() {
    let pair = Pair::usual();
    pair.host.turn("first", "One.");
    for task in ["stranger", ""] {
        wake(&pair.host, task, true);
        pair.host.finish("Whose is this?");
    }
    assert_eq!(pair.delivered(), [pair.exchange("first", "One.")]);
    assert_mentions(pair.log(), &["prompt"]);
}

#[test]
fn a_payload_without_background_tasks_has_none_running() {
    let pair = Pair::usual();
    pair.host.submit("fix it");
    let me = pair.host.identity();
    let payload = json!({
        "session_id": me.session, "prompt_id": me.turn, "transcript_path": me.transcript, "cwd": me.cwd,
        "hook_event_name": "Stop", "last_assistant_message": "Fixed.",
    });
    pair.host.kibitz_run(&["stop"], &payload.to_string()).ok();
    assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.")]);
}

#[test]
fn a_prompt_that_starts_with_a_path_or_mentions_markup_is_ordinary() {
    let pair = Pair::usual();
    let prompts =
        ["/etc/hosts looks wrong", "what is <task-notification> for?", "why <bash-input> and <command-name>?"];
    for prompt in prompts {
        pair.host.turn(prompt, "Public.");
        pair.host.turn(&format!("{prompt} /mute"), "Private.");
    }
    assert_eq!(pair.delivered(), prompts.map(|prompt| pair.exchange(prompt, "Public.")));
}

#[test]
fn the_answer_to_a_command_is_never_paired_with_an_older_prompt() {
    let pair = Pair::usual();
    pair.host.turn("first", "One.");
    pair.host.shell("echo hello").ok();
    pair.host.turn("/init keep it short", "Written.");
    pair.host.request(Request::Clear);
    pair.host.write(Entry::LocalCommand("/clear".into()));
    stop(&pair.host, "Out of nowhere.");
    pair.host.turn("second", "Two.");
    assert_eq!(pair.delivered(), [pair.exchange("first", "One."), pair.exchange("second", "Two.")]);
}

#[test]
fn what_the_agent_adds_to_a_turn_changes_neither_its_prompt_nor_its_mute() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        let mut entries = vec![
            Entry::Injected("The body of a skill.".into()),
            Entry::Compaction,
            Entry::Narration("Let me look.".into()),
            Entry::Bookkeeping("Not a prompt.".into()),
        ];
        entries.extend((kind == Kind::Claude).then(|| Entry::LocalCommand("/effort high".into())));
        for entry in &entries {
            for (prompt, reply) in [("quietly /mute", "Private."), ("openly", "Public.")] {
                pair.host.submit(prompt);
                pair.host.write(entry.clone());
                pair.host.finish(reply);
            }
        }
        assert_eq!(pair.delivered(), vec![pair.exchange("openly", "Public."); entries.len()]);
    }
}

#[test]
fn a_wrapped_paste_is_unwrapped_before_its_directive_or_header_is_read() {
    let pair = Pair::usual();
    paste(&pair.host, "a\nb\nc\nd /mute", "");
    paste(&pair.host, "a\nb\nc\nd", " /mute");
    paste(&pair.host, "[kibitz from:codex] a\nb\nc\nd /tee", "");
    paste(&pair.host, "w\nx\ny\nz", "");
    pair.host.identity();
    assert_eq!(pair.delivered(), [pair.exchange("w\nx\ny\nz", "The claude stand-in has read that.")]);
}

#[test]
fn prompts_taken_in_during_a_turn_are_joined_and_a_mute_on_any_covers_it() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        for (first, second) in [("one /mute", "two"), ("one", "two /mute"), ("one", "two")] {
            pair.host.submit(first);
            pair.host.submit(second);
            pair.host.tool("true");
            pair.host.finish("Both.");
        }
        assert_eq!(pair.delivered(), [pair.exchange("one\n\ntwo", "Both.")]);
    }
}

#[test]
fn prompts_queued_for_the_next_turn_go_with_that_turns_reply() {
    let pair = Pair::usual();
    pair.host.set(Quirk::StayBusy, true);
    for prompt in ["first", "second", "third"] {
        pair.host.submit(prompt);
    }
    pair.host.finish("One.");
    pair.host.finish("Two and three.");
    assert_eq!(pair.delivered(), [pair.exchange("first", "One."), pair.exchange("second\n\nthird", "Two and three.")]);
}

#[test]
fn a_mute_on_any_queued_prompt_covers_the_turn_that_takes_them_in() {
    for queued in [["second /mute", "third"], ["second", "third /mute"]] {
        let pair = Pair::usual();
        pair.host.set(Quirk::StayBusy, true);
        pair.host.submit("first");
        for prompt in queued {
            pair.host.submit(prompt);
        }
        pair.host.finish("One.");
        pair.host.finish("Private.");
        pair.host.turn("last", "Public.");
        let delivered = pair.delivered();
        assert!(!delivered.concat().contains("Private."), "{delivered:?}");
        assert_eq!(delivered.last(), Some(&pair.exchange("last", "Public.")));
    }
}

#[test]
fn an_interrupted_or_failed_turn_sends_nothing_and_leaves_the_next_alone() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        for (prompt, end) in
            [("cut short", Request::Interrupt), ("refused", Request::Fail), ("quietly /mute", Request::Interrupt)]
        {
            pair.host.submit(prompt);
            pair.host.request(end);
            pair.host.turn("next", "Public.");
        }
        assert_eq!(pair.delivered(), vec![pair.exchange("next", "Public."); 3]);
    }
}

#[test]
fn a_turn_after_a_rewind_goes_with_its_own_prompt() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.turn("kept", "One.");
        pair.host.turn("taken back /mute", "Private.");
        pair.host.write(Entry::Rewind(1));
        pair.host.turn("instead", "Two.");
        assert_eq!(pair.delivered(), [pair.exchange("kept", "One."), pair.exchange("instead", "Two.")]);
    }
}

#[test]
fn a_subagents_stop_is_not_the_hosts() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.submit("delegate");
        let subagent =
            json!({"agent_id": "a2c05", "agent_type": "general-purpose", "last_assistant_message": "Inner."});
        pair.host.fire("SubagentStop", subagent);
        pair.host.finish("Outer.");
        assert_eq!(pair.delivered(), [pair.exchange("delegate", "Outer.")]);
    }
}

#[test]
fn after_another_tool_blocks_a_stop_only_the_continuation_is_sent() {
    let pair = Pair::usual();
    pair.host.submit("fix it");
    pair.host.write(Entry::Reply("First try.".into()));
    stop(&pair.host, "First try.");
    pair.host.write(Entry::Injected("Stop hook feedback:\nRun the tests.".into()));
    pair.host.fire("Stop", json!({"last_assistant_message": "Tests pass.", "stop_hook_active": true}));
    let [first, second] = pair.delivered().try_into().unwrap();
    assert_eq!(first, pair.exchange("fix it", "First try."));
    assert!(
        second.ends_with("Tests pass.") && !second.contains("First try.") && !second.contains("feedback"),
        "{second}"
    );
}

#[test]
fn a_reply_that_is_not_on_disk_yet_comes_from_the_payload() {
    let pair = Pair::usual();
    pair.host.set(Quirk::LateReply, true);
    pair.host.turn("first", "One.");
    pair.host.turn("second", "Two.");
    assert_eq!(pair.delivered(), [pair.exchange("first", "One."), pair.exchange("second", "Two.")]);
}

#[test]
fn a_prompt_that_is_not_on_disk_comes_from_the_prompt_hook_with_its_mute() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.turn("older", "Old.");
        let transcript = pair.host.identity().transcript;
        let before = fs::read(&transcript).unwrap();
        let torn = [&before[..], b"{\"type\":\"user\",\"message\":{\"content\":\"caf\xc3"].concat();
        for content in [Some(&torn[..]), Some(&[]), None] {
            for (prompt, reply) in [("quietly /mute", "Private."), ("openly", "Public.")] {
                pair.host.write(Entry::Begin);
                pair.host.fire("UserPromptSubmit", json!({"prompt": prompt}));
                content.map_or_else(|| fs::remove_file(&transcript), |content| fs::write(&transcript, content)).ok();
                stop(&pair.host, reply);
            }
        }
        assert_eq!(pair.delivered()[1..], vec![pair.exchange("openly", "Public."); 3], "{kind:?}");
    }
}

#[test]
fn with_a_torn_prompt_and_no_capture_nothing_is_sent_and_the_reason_is_logged() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.turn("older", "Old.");
        pair.host.write(Entry::Begin);
        pair.host.write(Entry::Raw(b"{\"type\":\"user\",\"message\":{\"content\":\"quietly /mu".into()));
        stop(&pair.host, "Private.");
        assert_eq!(pair.delivered(), [pair.exchange("older", "Old.")]);
        assert_mentions(pair.log(), &["prompt"]);
    }
}

#[test]
fn damaged_and_bulky_lines_in_a_turn_are_stepped_over() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.submit("fix it");
        for line in [&b"\xff\xfe not UTF-8\n"[..], b"[1, 2]\n", b"\n", b"{\"type\": \"cut\n"] {
            pair.host.write(Entry::Raw(line.into()));
            pair.host.write(Entry::Bookkeeping("x".repeat(200_000)));
        }
        pair.host.finish("Fixed.");
        assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.")]);
    }
}

#[test]
fn a_lone_surrogate_in_the_reply_is_replaced() {
    let pair = Pair::usual();
    pair.host.submit("fix it");
    let me = pair.host.identity();
    let payload = json!({
        "session_id": me.session, "prompt_id": me.turn, "transcript_path": me.transcript, "cwd": me.cwd,
        "hook_event_name": "Stop", "last_assistant_message": "half SURROGATE pair",
    });
    pair.host.kibitz_run(&["stop"], &payload.to_string().replace("SURROGATE", "\\ud83d")).ok();
    let [frame] = pair.delivered().try_into().unwrap();
    assert_eq!(frame.replace('\u{fffd}', ""), pair.exchange("fix it", "half  pair"));
}

#[test]
fn an_edit_that_is_not_on_disk_yet_is_listed_all_the_same() {
    let pair = Pair::usual();
    pair.host.submit("fix it");
    for (name, subagent) in [("own.rs", None), ("other.rs", Some("subagent"))] {
        let input = json!({"file_path": pair.world.project.join(name)});
        pair.host.fire("PostToolUse", json!({"tool_name": "Write", "tool_input": input, "agent_id": subagent}));
    }
    pair.host.finish("Fixed.");
    assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.") + "\n\nFILES:\nown.rs"]);
}
