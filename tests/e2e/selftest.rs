//! `kibitz selftest`, and the drift that `kibitz doctor` reports.

use std::fs;

use kibitz::paths::Paths;
use kibitz::probe::Consumer;

use crate::context::enabled;
use crate::pair::assert_mentions;
use crate::support::protocol::Role;
use crate::support::{Kind, Output, World, wait_for, wait_until};

#[track_caller]
fn assert_fails(output: &Output, code: i32, mentions: &[&str]) {
    output.fails(code);
    assert_mentions(output.stdout.split_whitespace().collect::<Vec<_>>().join(" "), mentions);
}

#[test]
fn the_first_broken_hop_is_named() {
    let world = World::installed();
    world.kibitz(&["policy", "enable", "context", "--yes"]).ok();
    let claude = world.agent(Kind::Claude);
    assert_fails(&world.kibitz(&["selftest"]), 2, &["COULD NOT MEASURE"]);
    assert_fails(
        &claude.kibitz(&["selftest"]),
        1,
        &["ok producer", "ok stream", "note consumer", "enable workstream", "PARTIAL"],
    );
    assert_fails(&claude.kibitz(&["selftest", "--no-send"]), 1, &["note stream", "PARTIAL"]);
    assert_fails(&claude.kibitz(&["selftest", "--require-consumer"]), 1, &["NOT WORKING First broken hop: consumer"]);

    let sibling = ["env", "CLAUDE_CODE_SESSION_ID=unheard-of", "kibitz", "selftest", "--require-consumer"];
    assert_fails(&claude.run(&sibling, "", Role::Command), 1, &["BROKEN consumer", "First broken hop: producer"]);

    // A runner that turns every probe into some other one.
    let runner = world.program("kibitz-run");
    let moved = runner.with_extension("real");
    fs::rename(&runner, &moved).unwrap();
    let swap = r#"sed 's/"source":"[0-9a-f]*"/"source":"0123456789abcdef"/'"#;
    fs::rename(world.script("runner", &format!("{swap} | '{}' \"$@\"", moved.display())), &runner).unwrap();
    assert_fails(&claude.kibitz(&["selftest"]), 1, &["First broken hop: stream"]);
    assert!(world.state_dir().join("v1/probes").join(claude.identity().session).join("0123456789abcdef").exists());

    world.write(".claude/settings.json", "{}");
    assert_fails(&claude.kibitz(&["selftest"]), 1, &["First broken hop: producer", "kibitz install"]);
}

#[test]
fn a_pair_with_the_default_policies_needs_no_watcher() {
    let world = World::preinstalled();
    let (host, _reviewer) = world.pair(Kind::Claude, Kind::Codex);
    host.turn("first", "One.");
    assert_fails(&host.kibitz(&["selftest"]), 0, &["consumer not needed", "WORKING"]);
    assert_fails(&host.kibitz(&["selftest", "--require-consumer"]), 1, &["NOT WORKING", "enable workstream"]);
}

#[test]
fn a_watcher_counts_only_if_it_takes_the_probe() {
    let world = enabled();
    let claude = world.agent(Kind::Claude);
    let home = || world.home.clone();
    let paths = Paths { home: home(), config: home(), cache: home(), state: world.state_dir().join("v1") };
    let _idle = Consumer::attach(&paths, &claude.identity().session.parse().unwrap()).unwrap();
    assert_fails(&claude.kibitz(&["selftest", "--timeout", "3"]), 1, &["did not take", "hop: consumer"]);
}

#[test]
fn a_real_watcher_takes_the_probe_which_is_no_news_and_ends_a_deaf_inbox() {
    let world = enabled();
    world.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    let (claude, peer) = (world.agent(Kind::Claude), world.agent(Kind::Claude));
    claude.turn("/kibitz new parser", "Joined.");
    peer.turn("/kibitz join parser", "Joined.");
    let input = serde_json::json!({"session_id": claude.identity().session}).to_string();
    let line = || claude.run(&["kibitz", "statusline"], &input, Role::Hook).ok();
    let unread = || {
        claude.fire("PostToolUse", serde_json::json!({"tool_name": "Read", "tool_input": {}}));
        line()
    };
    claude.submit("carry on");
    wait_for("the peer's turn to be counted", || match unread() {
        line if line.starts_with("✉ 1 · ") => Ok(()),
        line => Err(line + &world.kibitz(&["log"]).stdout + &claude.kibitz(&["workstream", "status"]).stdout),
    });
    world.advance_clock(600);
    assert_mentions(line(), &["⚠ inbox deaf"]);

    claude.run(&["sh", "-c", "kibitz watch >watched 2>&1 &"], "", Role::Command).ok();
    wait_until("the watcher", || !line().contains("deaf"));
    assert!(claude.kibitz(&["selftest", "--require-consumer"]).ok().ends_with("\nWORKING\n"));
    wait_until("its line", || fs::read_to_string(world.project.join("watched")).unwrap().contains("\nprobe "));
    assert!(!unread().contains("✉ 2"));
}

#[test]
fn install_ends_with_a_self_test_that_leaves_nothing_behind() {
    let world = World::new();
    assert_mentions(world.kibitz(&["install"]).ok(), &["self-test: WORKING"]);
    assert!(!world.state_dir().join("v1/probes").exists());
}

#[test]
fn doctor_names_what_has_drifted_or_gone() {
    let world = enabled();
    crate::install::trust_codex_hooks(&world);
    let idle = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/guests/built/idle.wasm");
    world.kibitz(&["policy", "add", idle.to_str().unwrap(), "--yes"]).ok();
    let doctor = || world.kibitz(&["doctor"]);
    assert_fails(&doctor(), 0, &["local-only guest idle", "as this version ships them"]);

    let skill = world.home.join(".claude/skills/kibitz-handoff/SKILL.md");
    world.write(&skill, fs::read_to_string(&skill).unwrap() + "x");
    fs::remove_file(world.home.join(".codex/skills/kibitz-handoff/SKILL.md")).unwrap();
    assert_fails(&doctor(), 1, &["DRIFT claude skill kibitz-handoff", "MISSING codex skill kibitz-handoff"]);
    world.install();

    let stored = crate::support::files_under(&world.home.join(".config/kibitz"));
    let module = stored.iter().find(|path| path.extension().is_some_and(|extension| extension == "wasm")).unwrap();
    let mut bytes = fs::read(module).unwrap();
    bytes[100] ^= 1;
    world.write(module, bytes);
    assert_fails(&doctor(), 1, &["DRIFT guest idle"]);
}
