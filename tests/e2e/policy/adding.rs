//! Looking at a component, agreeing to it, swapping it in and taking it out.

use std::fs;
use std::path::Path;

use kibitz::ids::Digest;
use serde_json::json;

use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::puppet::{guest, puppet};
use crate::support::{World, files_under};

const SENDER: &[&str] = &["on|stop|host", "asks|transcript:turn|stash:session|send:reviewer|timer"];

fn stored_modules(world: &World) -> usize {
    files_under(&world.home.join(".config/kibitz/policies")).len()
}

#[test]
fn list_gives_the_built_in_and_the_added_policies() {
    let world = World::new();
    world.policy(&["add", &guest("idle"), "--yes"]).ok();
    world.policy(&["disable", "relay"]).ok();

    let table = world.policy(&["list"]).ok();
    let rows: Vec<_> = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for start in ["NAME STATE", "idle enabled added 1 Does nothing", "redact enabled built in", "relay disabled"] {
        assert!(rows.iter().any(|row| row.starts_with(start)), "no row begins with {start:?}:\n{table}");
    }
    let list = world.policy(&["list", "--json"]).json();
    let idle = list.as_array().unwrap().iter().find(|policy| policy["name"] == "idle").unwrap();
    assert_eq!(idle["grants"], json!(["events:pre-tool"]));
}

#[test]
fn show_puts_a_files_request_in_plain_words_without_adding_it() {
    let world = World::new();
    let bytes = puppet(&[SENDER, &["command|poke", "skill|tidy|Keep it tidy."]].concat());
    let shown = world.policy(&["show", &world.download(&bytes)]).ok();
    assert_mentions(&shown, &[Digest::of(&bytes).as_str(), "has not been added", "in a pair's host", "kibitz poke"]);
    assert_mentions(
        &shown,
        &["type messages to the reviewer, and so instruct it", "Keep it tidy.", "one of red, green"],
    );
    assert_mentions(&shown, &["reads the conversation and sends to a pane"]);
    assert_eq!(world.config(), "");
    assert_mentions(world.policy(&["show", "puppet"]).fails(1), &["there is no policy puppet"]);
    assert_mentions(world.policy(&["show", "missing.wasm"]).fails(1), &["missing.wasm does not exist"]);
}

#[test]
fn with_no_terminal_and_no_yes_nothing_is_added_or_enabled() {
    let world = World::new();
    let refusal = world.kibitz_with_input(&["policy", "add", &guest("idle")], "y\n").fails(1);
    assert_mentions(refusal, &["see each tool call's input", "no terminal", "--yes"]);
    assert_eq!((world.config(), stored_modules(&world)), (String::new(), 0));

    world.policy(&["disable", "forward"]).ok();
    let refusal = world.kibitz_with_input(&["policy", "enable", "forward"], "y\n").fails(1);
    assert_mentions(refusal, &["send:reviewer", "no terminal"]);
    assert_eq!(world.shown("forward")["enabled"], false);
}

#[test]
fn on_a_terminal_only_a_yes_agrees() {
    let world = World::installed();
    let answer = |command: &str, keys: &[&str]| {
        let pane = world.window(&format!("kibitz policy {command}; echo exit $?; exec cat"));
        assert_mentions(pane.await_text("Allow this? [y/N]"), &["see each tool call's input"]);
        pane.keys(keys);
        pane.await_text("exit ")
    };
    let add = format!("add {}", guest("idle"));
    for keys in [&["Enter"][..], &["n", "Enter"], &["yellow", "Enter"], &["C-d"]] {
        assert_mentions(answer(&add, keys), &["nothing was changed", "exit 1"]);
        assert_eq!(world.config(), "");
    }
    assert_mentions(answer(&add, &["y", "Enter"]), &["added idle 1", "exit 0"]);

    world.policy(&["disable", "idle"]).ok();
    answer("enable idle", &["n", "Enter"]);
    assert_eq!(world.shown("idle")["enabled"], false);
    answer("enable idle", &["Yes", "Enter"]);
    assert_eq!(world.shown("idle")["enabled"], true);
}

#[test]
fn a_file_that_changes_while_the_user_reads_the_request_is_not_added() {
    let world = World::installed();
    let file = world.download(&fs::read(guest("idle")).unwrap());
    let pane = world.window(&format!("kibitz policy add {file}; echo exit $?; exec cat"));
    pane.await_text("Allow this?");
    fs::write(&file, puppet(SENDER)).unwrap();
    pane.enter("y");
    assert_mentions(pane.await_text("exit "), &["has changed", "exit 1"]);
    assert_eq!((world.config(), stored_modules(&world)), (String::new(), 0));
}

#[test]
fn add_keeps_its_own_pinned_copy() {
    let world = World::new();
    let bytes = puppet(&["command|poke"]);
    let file = world.download(&bytes);
    let added = world.policy(&["add", &file, "--yes", "--json"]).json();
    assert_eq!((&added["name"], &added["digest"]), (&json!("puppet"), &json!(Digest::of(&bytes))));
    assert_mentions(world.config(), &[Digest::of(&bytes).as_str()]);

    fs::remove_file(file).unwrap();
    assert_eq!(world.kibitz(&["poke", "print|here"]).ok(), "here\n");
    assert_mentions(world.kibitz(&["--help"]).ok(), &["poke", "(policy puppet)"]);
}

#[test]
fn a_replacement_for_forward_applies_from_the_next_event_and_reset_undoes_it() {
    let pair = Pair::usual();
    pair.host.turn("one", "One.");
    pair.host.submit("two");
    pair.world.add_puppet("forward", SENDER);
    pair.world.direct("forward", &["turn", "put|session|key|value", "send|reviewer|mine: {it}"]);
    pair.host.finish("Two.");
    pair.world.policy(&["reset", "forward"]).ok();
    pair.host.turn("three", "Three.");

    let swapped = "[kibitz from:claude]\n\nmine: two / Two.".to_owned();
    assert_eq!(pair.delivered(), [pair.exchange("one", "One."), swapped, pair.exchange("three", "Three.")]);
    assert_eq!((pair.world.config().trim(), stored_modules(&pair.world)), ("version = 1", 0));
}

#[test]
fn a_file_cannot_take_a_built_ins_place_by_its_name_alone() {
    let world = World::new();
    let file = world.download(&puppet(&["name|redact", "asks|role:filter"]));
    assert_mentions(world.policy(&["add", &file, "--yes"]).fails(1), &["built-in", "--as redact"]);
    assert_eq!(world.shown("redact")["module"], "built in");
}

#[test]
fn a_command_has_one_owner() {
    let world = World::new();
    let shadow = world.download(&puppet(&["command|policy"]));
    assert_mentions(world.policy(&["add", &shadow, "--yes"]).fails(1), &["`policy` would shadow"]);

    let rival = world.download(&puppet(&["command|send"]));
    assert_mentions(world.policy(&["add", &rival, "--yes"]).fails(1), &["`send` belongs to the policy relay"]);
    world.policy(&["disable", "relay"]).ok();
    world.policy(&["add", &rival, "--yes"]).ok();
    for revival in [&["enable", "relay", "--yes"][..], &["reset", "relay"]] {
        assert_mentions(world.policy(revival).fails(1), &["`send` belongs to the policy puppet"]);
    }
}

#[test]
fn a_new_version_is_asked_about_only_if_it_wants_more() {
    let world = World::new();
    let version = |extra: &str| world.download(&puppet(&[SENDER, &[extra]].concat()));
    world.add_puppet("puppet", SENDER);
    world.policy(&["revoke", "puppet", "timer"]).ok();
    world.policy(&["set", "puppet", "size", "3"]).ok();
    let held = world.shown("puppet")["grants"].clone();

    assert_mentions(world.policy(&["add", &version("version|2")]).ok(), &["updated puppet 2"]);
    let shown = world.shown("puppet");
    assert_eq!((&shown["grants"], &shown["settings"]), (&held, &json!({"size": 3})));
    assert_eq!(stored_modules(&world), 1);

    let before = world.config();
    for more in ["asks|transcript:muted", "on|stop", "command|poke"] {
        assert_mentions(world.policy(&["add", &version(more)]).fails(1), &["no terminal"]);
        assert_eq!(world.config(), before, "{more}");
    }
    let agreed = world.policy(&["add", &version("asks|transcript:muted"), "--yes"]);
    assert_mentions(&agreed.stderr, &["read MUTED turns too [NEW]"]);
    assert_eq!(agreed.stderr.matches("[NEW]").count(), 1);
    let grants = world.shown("puppet")["grants"].to_string();
    assert!(grants.contains("transcript:muted") && !grants.contains("timer"), "{grants}");
}

#[test]
fn a_new_version_keeps_what_was_stored_and_another_policy_of_that_name_inherits_nothing() {
    let pair = Pair::usual();
    let world = &pair.world;
    world.add_puppet("puppet", SENDER);
    world.direct("puppet", &["put|session|key|value", "timer|600000|note"]);
    pair.host.turn("one", "One.");
    let left =
        || (world.stashed("puppet").len(), world.timers().len(), world.audited("puppet")["used"]["timer"].as_u64());

    world.add_puppet("puppet", &[SENDER, &["version|2"]].concat());
    assert_eq!(left(), (1, 1, Some(1)));
    world.add_puppet("puppet", &[SENDER, &["name|stranger"]].concat());
    assert_eq!(left(), (0, 0, None));
}

#[test]
fn settings_that_a_replacement_does_not_take_are_commented_out() {
    let world = World::new();
    world.policy(&["set", "forward", "when", "changed"]).ok();
    let said = world.policy(&["add", &guest("idle"), "--as", "forward", "--yes"]).ok();
    assert_mentions(said, &["commented out: when"]);
    assert_mentions(world.config(), &["# policy.forward.settings.when = \"changed\""]);
    assert_eq!(world.shown("forward")["settings"], json!({}));
}

#[test]
fn remove_leaves_nothing_behind_and_does_not_revive_a_built_in() {
    let pair = Pair::usual();
    let world = &pair.world;
    assert_mentions(world.policy(&["remove", "forward"]).fails(1), &["built in", "policy disable forward"]);
    world.add_puppet("forward", SENDER);
    world.direct("forward", &["put|session|key|value"]);
    pair.host.turn("one", "One.");
    assert_eq!(world.stashed("forward").len(), 1);

    assert_mentions(world.policy(&["remove", "forward"]).ok(), &["stays off"]);
    pair.host.turn("two", "Two.");
    assert_eq!(pair.delivered(), NOTHING);
    assert_eq!((world.stashed("forward").len(), stored_modules(world)), (0, 0));

    world.add_puppet("puppet", SENDER);
    assert_mentions(world.policy(&["reset", "puppet"]).fails(1), &["not built in", "policy remove puppet"]);
    assert_eq!(world.policy(&["remove", "puppet", "--json"]).json(), json!(null));
    assert!(!world.config().contains("puppet"));
}

#[test]
fn new_writes_a_project_with_the_whole_sdk_and_never_over_a_folder() {
    let world = World::new();
    assert_mentions(world.policy(&["new", "my-rule"]).ok(), &["cargo test", "release/my_rule.wasm"]);
    let contents = |folder: &Path| files_under(folder).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    for (copy, source) in [("sdk/src", "guests/sdk/src"), ("sdk/wit", "wit")] {
        let (copy, source) =
            (world.project.join("my-rule").join(copy), Path::new(env!("CARGO_MANIFEST_DIR")).join(source));
        assert!(contents(&copy) == contents(&source), "the scaffold's list does not match {source:?}");
    }
    assert_mentions(world.policy(&["new", "my-rule"]).fails(1), &["cannot create the folder my-rule"]);
    assert_mentions(world.policy(&["new", "../up"]).fails(2), &["policy name"]);
}
