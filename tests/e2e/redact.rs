//! The `redact` filter, in its sandbox and on every way out of a session.

use std::fs;

use serde_json::json;

use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::{Kind, Session, World, exchange, files_under};

const MASK: &str = "[redacted: GitHub token]";

/// Made here, so that no scanner takes this file for a leak.
fn token() -> String {
    format!("ghp_{}", "aB3dE6gH9".repeat(4))
}

#[test]
fn secrets_are_masked_in_both_halves_of_an_exchange_and_the_rest_is_unchanged() {
    let plain = "commit 344d00e5b1c2a9f0e8d7c6b5a4938271605f4e3d, 6592826f-4799-4ca4-ade5-e3413bb59d87, f(token=token)";
    let reply = |key: &str, password: &str, value: &str| {
        format!(
            "-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\npg://app:{password}@db\nAPI_KEY={value}\n{plain}"
        )
    };
    for kind in Kind::ALL {
        let pair = Pair::new(kind, Kind::Codex);
        pair.host.turn(&format!("use {}", token()), &reply(&"MIIEvQ12".repeat(8), "hunter2", "abc123"));
        let masked = reply("[redacted: private key]", "[redacted: password]", "[redacted: secret]");
        assert_eq!(pair.delivered(), [pair.exchange(&format!("use {MASK}"), &masked)]);
    }
}

#[test]
fn every_way_out_of_a_session_is_filtered() {
    let (pair, token) = (Pair::usual(), token());
    pair.world.add_puppet("keeper", &["command|keep", "asks|stash:project|stash:session"]);
    pair.host.turn(&format!("{token} /tee"), "Yes.");
    pair.host.turn("private /mute", &token);
    pair.host.shell("kibitz relay").ok();
    pair.reviewer.await_prompts(2);
    pair.host.kibitz(&["send", &token]).ok();
    let delivered = pair.delivered();
    assert!(delivered.len() == 3 && delivered.iter().all(|text| text.contains(MASK)), "{delivered:#?}");
    pair.reviewer.kibitz(&["send", &token]).ok();
    assert_mentions(pair.host.await_prompt_with("from:codex").concat(), &[&format!("from:codex] {MASK}")]);

    let (start, end) = token.split_at(10);
    for (scope, stored) in [("project", MASK), ("session", &token)] {
        pair.host.kibitz(&["keep", &format!("put|{scope}|key|{start}")]).ok();
        pair.host.kibitz(&["keep", &format!("append|{scope}|key|{end}")]).ok();
        assert_eq!(pair.host.kibitz(&["keep", &format!("get|{scope}|key"), "print|{it}"]).ok().trim(), stored);
    }
}

#[test]
fn the_file_that_holds_the_whole_of_a_cut_message_is_masked_too() {
    let pair = Pair::usual();
    pair.world.policy(&["set", "forward", "max_bytes", "500"]).ok();
    let padding = "word ".repeat(400);
    pair.host.turn("go", &format!("{padding}{} {padding}", token()));
    assert_mentions(&pair.delivered()[0], &["left out"]);
    let stored: String = files_under(&pair.world.state_dir()).iter().flat_map(fs::read_to_string).collect();
    assert!(stored.contains(MASK) && !stored.contains(&token()));
}

#[test]
fn a_user_can_add_patterns_or_turn_it_off() {
    let pair = Pair::usual();
    pair.world.policy(&["set", "redact", "patterns", r"acme-\d+", r"(?i)pin: (\w+)"]).ok();
    pair.host.turn("acme-12", "PIN: 4711.");
    pair.world.policy(&["disable", "redact"]).ok();
    pair.host.turn("acme-12", &token());
    let masked = pair.exchange("[redacted: pattern]", "PIN: [redacted: pattern].");
    assert_eq!(pair.delivered(), [masked, pair.exchange("acme-12", &token())]);
}

#[test]
fn an_invalid_pattern_is_refused_and_one_written_by_hand_stops_the_text() {
    let pair = Pair::usual();
    assert_mentions(
        pair.world.policy(&["set", "redact", "patterns", "a", "("]).fails(1),
        &["policy redact", "entry 2"],
    );
    assert_eq!(pair.world.config(), "");
    pair.world.configure("[policy.redact.settings]\npatterns = ['(']\n");
    assert_mentions(pair.host.turn("one", "One.").system_messages(), &["policy redact", "entry 1 of `patterns`"]);
    assert_eq!(pair.delivered(), NOTHING);
}

/// What would be typed for a reply of `bytes` bytes of `unit`, and then a token.
#[track_caller]
fn assert_within_budget(world: &World, unit: &str, bytes: usize) {
    let reply = format!("{}\n{}", unit.repeat(bytes / unit.len()), token());
    let mut session = Session::new(Kind::Claude, &world.home, &world.project);
    session.exchange("go", "Gone.");
    let payload = session.payload("Stop", json!({"last_assistant_message": reply}));
    let tried = world.kibitz_with_input(&["policy", "try", "stop"], payload.to_string()).json();
    assert_eq!(tried["problems"], json!([]), "{unit:?}");
    let text = tried["sends"][0]["text"].as_str().unwrap();
    assert!(
        text.starts_with(&exchange(Kind::Claude, "go", "")) && text.contains("[redacted") && !text.contains(&token())
    );
}

#[test]
fn the_largest_message_is_within_its_budget() {
    let code = "    let total_count = items.iter().map(|item| item.size()).sum::<usize>(); // é\n";
    assert_within_budget(&World::new(), code, kibitz::limits::MESSAGE_BYTES - 100);
}

/// Fuel grows in step with the text, so a scan that is worse than linear runs out of it on any machine.
#[test]
fn text_made_to_slow_the_scan_is_within_its_budget() {
    let world = World::new();
    for unit in [
        "a",
        "a ",
        "A=",
        "\\n",
        "sk-",
        "sk-xoxb-hvs.SG.",
        "eyJ-",
        "eyJ.",
        "a://",
        "a://:",
        "Bearer ",
        "TOKEN=$",
        "TOKEN:",
        "TOKEN=\"",
        "TOKEN=a ",
        "BEGIN ",
        "BEGIN PRIVATE KEY----- ",
        "hooks.slack.com/services/",
    ] {
        assert_within_budget(&world, unit, 1 << 20);
    }
}
