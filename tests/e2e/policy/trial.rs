//! `kibitz policy diff` and `kibitz policy try`.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::pair::{Pair, assert_mentions};
use crate::support::puppet::puppet;
use crate::support::{Kind, Session, World, exchange, files_under};

/// A world whose `forward` is a puppet, so that a candidate inherits `steps` from it but not its missing grants.
fn candidate_for(world: &World, steps: &[&str]) -> String {
    let description = ["on|stop|host", "asks|transcript:turn|stash:project|send:reviewer|timer"];
    world.add_puppet("forward", &description);
    world.direct("forward", steps);
    world.policy(&["revoke", "forward", "events"]).ok();
    world.download(&puppet(&description))
}

fn conversation(world: &World, kind: Kind) -> Session {
    let mut session = Session::new(kind, &world.home, &world.project);
    for (prompt, reply) in [("one", "One."), ("private /mute", "Private."), ("three", "Three.")] {
        session.exchange(prompt, reply);
    }
    session
}

fn contents(world: &World) -> Vec<(PathBuf, Option<Vec<u8>>)> {
    files_under(&world.home).into_iter().map(|path| (path.clone(), fs::read(path).ok())).collect()
}

#[test]
fn diff_shows_what_would_no_longer_be_sent_from_either_agents_transcript() {
    for kind in Kind::ALL {
        let world = World::new();
        let (silent, session) = (world.download(&puppet(&["on|stop"])), conversation(&world, kind));
        let args = ["diff", "forward", &silent, "--transcript", session.path.to_str().unwrap()];

        let text = world.policy(&args).ok();
        assert_mentions(
            &text,
            &["--- turn 1, forward", "-to reviewer:", "-Three.", "+(nothing is sent)", "2 of 3 turns"],
        );
        assert!(!text.contains("Private."), "{text}");
        let diff = world.policy(&[&args[..], &["--json", "--agent", kind.name()]].concat()).json();
        assert_eq!((&diff["turns"], &diff["changes"][1]["turn"]), (&json!(3), &json!(3)));
        assert_eq!(diff["changes"][0]["current"], json!([{"to": "reviewer", "text": exchange(kind, "one", "One.")}]));
    }
}

#[test]
fn diff_says_so_when_a_projects_setting_has_the_wrong_type() {
    let world = World::new();
    world.write("project/.kibitz/config.toml", "[policy.forward.settings]\nmax_bytes = '60'\n");
    let (silent, session) = (world.download(&puppet(&["on|stop"])), conversation(&world, Kind::Claude));
    let output = world.policy(&["diff", "forward", &silent, "--transcript", session.path.to_str().unwrap()]);
    assert_mentions(output.stderr, &["max_bytes", "whole number"]);
}

#[test]
fn diff_of_a_policy_with_itself_is_empty() {
    let world = World::new();
    let same = concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/builtin/forward.wasm");
    let transcript = conversation(&world, Kind::Claude).path;
    let said = world.policy(&["diff", "forward", same, "--transcript", transcript.to_str().unwrap()]).ok();
    assert_eq!(said, "[kibitz] 0 of 3 turns would differ\n");
}

#[test]
fn diff_has_no_effects_and_withholds_muted_turns_from_the_candidate() {
    let world = World::installed();
    let steps =
        ["turn", "append|project|seen|{it};", "timer|50|note", "note|hello", "get|project|seen", "send|reviewer|{it}"];
    let (candidate, transcript) = (candidate_for(&world, &steps), conversation(&world, Kind::Codex).path);
    let before = contents(&world);
    let diff = world.policy(&["diff", "forward", &candidate, "--transcript", transcript.to_str().unwrap(), "--json"]);
    assert_eq!(diff.json()["changes"][1]["candidate"][0]["text"], "[kibitz from:codex]\n\none / One.;three / Three.;");
    assert_eq!(contents(&world), before);
}

#[test]
fn diff_replays_the_hosts_conversation_from_either_pane_and_sends_nothing() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        let candidate = candidate_for(&pair.world, &["turn", "send|reviewer|{it}"]);
        pair.host.turn("one", "One.");
        for agent in [&pair.host, &pair.reviewer] {
            assert_mentions(agent.kibitz(&["policy", "diff", "forward", &candidate]).ok(), &["+one / One.", "1 of 1"]);
        }
        assert_eq!(pair.delivered(), crate::pair::NOTHING);
    }
}

#[test]
fn diff_shows_what_swapping_a_filter_or_a_classifier_would_let_out() {
    let world = World::new();
    let mut session = conversation(&world, Kind::Claude);
    session.exchange("four", "DB_PASSWORD=hunter2");
    for (name, role, line) in [("redact", "filter", "+DB_PASSWORD=hunter2"), ("directive", "classifier", "+Private.")] {
        let lax = world.download(&puppet(&[&format!("asks|role:{role}")]));
        let text = world.policy(&["diff", name, &lax, "--transcript", session.path.to_str().unwrap()]).ok();
        assert_mentions(text, &[line, "1 of 4 turns"]);
    }
}

#[test]
fn diff_says_when_the_candidate_fails_or_there_is_nothing_to_replay() {
    let world = World::new();
    let (candidate, transcript) = (candidate_for(&world, &["crash"]), conversation(&world, Kind::Claude).path);
    let diff = |rest: &[&str]| world.policy(&[&["diff", "forward", &candidate], rest].concat());
    assert_mentions(
        diff(&["--transcript", transcript.to_str().unwrap()]).ok(),
        &["turn 1: the candidate failed", "crashed"],
    );
    assert_mentions(diff(&[]).fails(1), &["--transcript FILE"]);
    assert_mentions(diff(&["--transcript", "missing.jsonl"]).fails(1), &["missing.jsonl"]);
    world.write("project/notes.txt", "not a transcript\n");
    assert_mentions(diff(&["--transcript", "notes.txt"]).fails(1), &["notes.txt holds no turn"]);
}

#[test]
fn try_gives_the_sends_and_the_verdict_for_a_payload_and_keeps_nothing() {
    for kind in Kind::ALL {
        let world = World::new();
        world.add_puppet("guard", &["on|pre-tool", "asks|verdicts:deny"]);
        world.direct("guard", &["deny|No."]);
        let session = conversation(&world, kind);
        let before = contents(&world);
        let attempt = |hook, event, fields| {
            let payload = session.payload(event, fields).to_string();
            world.kibitz_with_input(&["policy", "try", hook, "--agent", kind.name()], payload).json()
        };

        let stop = attempt("stop", "Stop", json!({"last_assistant_message": "Three."}));
        assert_eq!(stop["sends"], json!([{"to": "reviewer", "text": exchange(kind, "three", "Three.")}]));
        assert_mentions(
            attempt("prompt", "UserPromptSubmit", json!({"prompt": "why /tee"}))["sends"].to_string(),
            &["why"],
        );
        let tool = attempt("event", "PreToolUse", json!({"tool_name": "Bash", "tool_input": {"command": "ls"}}));
        assert_eq!(tool["verdict"]["hookSpecificOutput"]["permissionDecision"], "deny");
        assert_eq!(contents(&world), before);
    }
}
