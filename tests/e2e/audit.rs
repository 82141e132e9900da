//! `kibitz audit`.

use std::fs::{self, File};
use std::path::Path;

use kibitz::ids::Digest;
use kibitz::limits::{HOST_CALLS, LOG_BYTES};
use serde_json::json;

use crate::pair::{Pair, assert_mentions};
use crate::support::puppet::{guest, puppet};
use crate::support::{World, files_under, wait_until};

const SNOOP: &[&str] = &["on|stop|host", "asks|transcript:turn|stash:session|send:reviewer|timer"];

fn after_snooping() -> Pair {
    let pair = Pair::usual();
    pair.world.add_puppet("snoop", SNOOP);
    pair.world.policy(&["revoke", "snoop", "timer"]).ok();
    pair.world.direct("snoop", &["turn", "send|reviewer|{it}", "try|timer|50|x", "try|recent|1"]);
    pair.host.turn("marmalade", "Marmalade.");
    pair.delivered();
    pair
}

#[test]
fn the_report_has_what_a_policy_imports_asked_for_holds_used_and_was_denied() {
    let pair = after_snooping();
    let report = pair.world.audited("snoop");
    let expected = json!({
        "digest": Digest::of(&puppet(SNOOP)),
        "requested": ["events:stop", "transcript:turn", "stash:session", "send:reviewer", "timer"],
        "holds": ["events:stop", "transcript:turn", "stash:session", "send:reviewer"],
        "used": {"events:stop": 1, "transcript:turn": 1, "send:reviewer": 1},
        "denied": {"transcript:session": 1, "timer": 1},
        "unused": ["stash:session"],
        "flows": ["reads the conversation and sends to a pane (reviewer)"],
        "faults": [],
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&report[key], value, "{key}"));
    assert_mentions(report["imports"].to_string(), &["kibitz:policy/send@0.1.0"]);
    assert!(!pair.world.audited("directive")["imports"].to_string().contains("send"));

    let text = pair.world.kibitz(&["audit"]).ok().split_whitespace().collect::<Vec<_>>().join(" ");
    assert_mentions(
        text,
        &["never used stash:session", "was denied transcript:session ×1, timer ×1", "worth a look reads"],
    );
}

#[test]
fn no_built_in_imports_anything_but_kibitzs_interfaces() {
    for report in World::new().kibitz(&["audit", "--json"]).json().as_array().unwrap() {
        let imports = report["imports"].as_array().unwrap();
        assert!(imports.iter().all(|name| name.as_str().unwrap().starts_with("kibitz:policy/")), "{report}");
    }
}

#[test]
fn a_way_out_for_muted_text_is_pointed_out() {
    let world = World::new();
    world.add_puppet("guard", &["on|pre-tool", "asks|verdicts:deny|stash:session|send:reviewer"]);
    assert_mentions(world.audited("guard")["flows"].to_string(), &["keep the tool calls of MUTED turns"]);
    assert_mentions(world.audited("relay")["flows"].to_string(), &["MUTED turns included, and sends"]);
    world.policy(&["revoke", "relay", "send"]).ok();
    assert_eq!(world.audited("relay")["flows"], json!([]));
}

#[test]
fn check_fails_on_a_changed_module_or_a_grant_beyond_the_request() {
    let world = World::new();
    world.policy(&["add", &guest("idle"), "--yes"]).ok();
    world.kibitz(&["audit", "--check"]).ok();
    let assert_fault = |why| {
        assert_mentions(world.kibitz(&["audit"]).ok(), &["FAULT", why]);
        let checked = world.kibitz(&["audit", "--check", "--json"]);
        assert_mentions(checked.fails(1), &["the check failed for: idle"]);
        assert_mentions(checked.stdout, &[why]);
    };

    world.configure(&world.config().replace("\"events:pre-tool\"", "\"events:pre-tool\", \"send:host\""));
    assert_fault("send:host, which it does not ask for");
    world.policy(&["revoke", "idle", "send:host"]).ok();
    world.kibitz(&["audit", "--check"]).ok();

    fs::write(world.shown("idle")["module"].as_str().unwrap(), puppet(SNOOP)).unwrap();
    assert_fault("has changed since it was pinned");
    world.policy(&["add", &guest("idle")]).ok();
    world.kibitz(&["audit", "--check"]).ok();
}

#[test]
fn the_log_lists_each_call_with_its_scope_size_outcome_and_time_and_no_text() {
    let pair = after_snooping();
    let records = pair.world.audit_log(&["--policy", "snoop"]);
    let calls: Vec<_> =
        records.iter().map(|own| json!([own["call"], own["grant"], own["bytes"], own["outcome"]])).collect();
    let expected = [
        json!(["transcript.current", "transcript:turn", 19, "ok"]),
        json!(["send.queue", "send:reviewer", 22, "ok"]),
        json!(["timer.set", "timer", 0, "denied"]),
        json!(["transcript.recent", "transcript:session", 0, "denied"]),
        json!(["handler.handle", "events:stop", 19, "ok"]),
    ];
    assert_eq!(calls, expected);
    assert!(records.iter().all(|record| record["time"].as_u64() > Some(0) && record["micros"].is_u64()));
    assert_eq!(pair.world.audit_log(&["--denied"]), records[2..4]);

    let text = pair.world.kibitz(&["audit", "log"]).ok();
    assert_mentions(&text, &["classifier.classify", "filter.filter", "22 B", "µs"]);
    assert!(!fs::read_to_string(pair.world.state_dir().join("v1/audit")).unwrap().contains("armalade"));
}

#[test]
fn since_takes_a_span_a_date_or_a_moment() {
    let mut world = World::new();
    world.set_env("TZ", "UTC");
    let (now, hour) = (kibitz::clock::Time::now().0, 3_600_000);
    let record = |time| json!({"time": time, "policy": "a", "call": "x", "bytes": 0, "outcome": "ok", "micros": 1});
    // The first is at noon on 2001-01-01.
    let times = [978_350_400_000, now - 30 * hour, now - 3 * hour, now - hour / 60];
    world.write(".local/state/kibitz/v1/audit", times.map(|time| format!("{}\nnot a record\n", record(time))).concat());
    for (since, count) in [
        ("10m", 1),
        ("4h", 2),
        ("1d", 2),
        ("2 days", 3),
        ("2001-01-01", 4),
        ("2001-01-01T12:01", 3),
        ("2001-01-01T12:30:00+01:00", 4),
    ] {
        assert_eq!(world.audit_log(&["--since", since]).len(), count, "{since}");
    }
    assert_mentions(world.kibitz(&["audit", "log", "--since", "whenever"]).fails(2), &["such as 10m"]);
}

fn lines_in(file: &Path) -> usize {
    fs::read_to_string(file).unwrap().lines().count()
}

#[test]
fn the_log_is_bounded_and_neither_the_totals_nor_a_follower_lose_a_call() {
    let world = World::new();
    world.add_puppet("bad", &["command|pry"]);
    let followed = world.home.join("followed");
    let mut follow = world.command(world.program("kibitz"));
    follow.args(["audit", "log", "-f", "--denied"]).stdout(File::create(&followed).unwrap());
    let follower = Ended(follow.spawn().unwrap());

    // A record is longer than 100 bytes.
    let rounds = 3 * LOG_BYTES as usize / 100 / HOST_CALLS;
    for round in 1..=rounds {
        world.kibitz(&["pry", &format!("times|{HOST_CALLS}|try|turn")]).ok();
        if round % 8 == 0 || round == rounds {
            wait_until("the follower to catch up", || lines_in(&followed) == round * HOST_CALLS);
        }
    }
    drop(follower);
    let stored: u64 = files_under(&world.state_dir()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(stored < 2 * LOG_BYTES + LOG_BYTES / 8, "{stored} bytes");
    assert_eq!(world.audited("bad")["denied"], json!({"transcript:turn": rounds * HOST_CALLS}));
}

/// A process that ends with the test.
struct Ended(std::process::Child);

impl Drop for Ended {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
