//! Enabling, granting and setting.

use std::fs;

use serde_json::json;

use crate::pair::{Pair, assert_mentions};
use crate::support::World;

#[test]
fn a_disabled_policy_is_not_called_until_it_is_enabled() {
    let pair = Pair::usual();
    pair.world.policy(&["disable", "forward"]).ok();
    pair.host.turn("one", "One.");
    assert_mentions(pair.host.kibitz(&["pause"]).fails(1), &["disabled", "kibitz policy enable forward"]);
    pair.world.policy(&["enable", "forward", "--yes"]).ok();
    pair.host.turn("two", "Two.");
    assert_eq!(pair.delivered(), [pair.exchange("two", "Two.")]);
    assert_eq!(pair.world.config().trim(), "version = 1");
}

#[test]
fn losing_the_last_classifier_comes_with_a_warning() {
    let world = World::new();
    assert_mentions(world.policy(&["disable", "directive"]).ok(), &["every turn counts as muted"]);
}

#[test]
fn a_revoked_grant_is_refused_until_it_is_granted_again() {
    let pair = Pair::usual();
    assert_mentions(pair.world.policy(&["revoke", "forward", "send:reviewer"]).ok(), &["no longer", "send:reviewer"]);
    assert_mentions(pair.world.policy(&["show", "forward"]).ok(), &["and so instruct it [NOT GRANTED]"]);
    assert_mentions(pair.host.turn("one", "One.").system_messages(), &["policy forward", "send:reviewer"]);

    assert_mentions(pair.world.policy(&["grant", "forward", "send:reviewer"]).ok(), &["may now", "instruct"]);
    pair.host.turn("two", "Two.");
    assert_eq!(pair.delivered(), [pair.exchange("two", "Two.")]);
    assert_eq!(pair.world.config().trim(), "version = 1");
}

#[test]
fn a_kind_stands_for_all_its_scopes() {
    let world = World::new();
    let left = world.policy(&["revoke", "relay", "send", "transcript", "--json"]).json();
    assert_eq!(left["grants"], json!(["events:prompt", "timer"]));
    let back = world.policy(&["grant", "relay", "send", "--json"]).json();
    assert_eq!(back["grants"], json!(["events:prompt", "send:reviewer", "send:host", "send:steer", "timer"]));
}

#[test]
fn nothing_can_be_granted_beyond_the_request() {
    let world = World::new();
    for word in ["transcript:muted", "send:host", "timer", "sen", "everything"] {
        let refusal = world.policy(&["grant", "forward", "send:reviewer", word]).fails(1);
        assert_mentions(refusal, &["policy forward does not ask for", word]);
    }
    assert_eq!(world.config(), "");
}

#[test]
fn each_kind_of_setting_reaches_the_policy() {
    let world = World::new();
    world.add_puppet("puppet", &["command|poke"]);
    for (name, args, seen) in [
        ("word", &["word", "a \"b\"\n# c"][..], r#"Text("a \"b\"\n# c")"#),
        ("word", &["word=12=x"], r#"Text("12=x")"#),
        ("word", &["word", "--", "-x"], r#"Text("-x")"#),
        ("colour", &["colour", "red"], r#"Text("red")"#),
        ("size", &["size", "12"], "Count(12)"),
        ("loud", &["loud=true"], "Switch(true)"),
        ("later", &["later", "a", "b"], r#"Texts(["a", "b"])"#),
        ("later", &["later", "['a', 'c']"], r#"Texts(["a", "c"])"#),
        ("later", &["later", "[a-z]+"], r#"Texts(["[a-z]+"])"#),
        ("later", &["later", "[]"], "Texts([])"),
        ("size", &["size"], "None"),
    ] {
        world.policy(&[&["set", "puppet"], args].concat()).ok();
        assert_mentions(world.kibitz(&["poke", &format!("setting|{name}"), "print|{it}"]).ok(), &[seen]);
    }
}

#[test]
fn a_value_of_the_wrong_kind_is_refused() {
    let world = World::new();
    for (args, why) in [
        (&["when", "sometimes"][..], "one of always, changed, asked"),
        (&["when", "always", "asked"], "takes one value"),
        (&["max_bytes", "lots"], "a whole number"),
        (&["max_bytes=-1"], "a whole number"),
        (&["commands", "yes"], "true or false"),
        (&["wen", "always"], "no setting `wen`"),
    ] {
        assert_mentions(world.policy(&[&["set", "forward"], args].concat()).fails(1), &["policy forward", why]);
    }
    assert_eq!(world.config(), "");
}

#[test]
fn every_change_to_a_policy_that_is_not_there_is_refused() {
    let world = World::new();
    for (command, rest) in [
        ("remove", &[][..]),
        ("enable", &["--yes"]),
        ("disable", &[]),
        ("reset", &[]),
        ("grant", &["timer"]),
        ("revoke", &["timer"]),
        ("set", &["a", "b"]),
    ] {
        assert_mentions(world.policy(&[&[command, "ghost"], rest].concat()).fails(1), &["there is no policy ghost"]);
    }
    assert_eq!(world.config(), "");
}

#[test]
fn skills_and_the_mcp_entry_are_there_while_the_policy_is_enabled_and_holds_them() {
    let world = World::installed();
    let has = |file: &str, text| fs::read_to_string(world.home.join(file)).is_ok_and(|own| own.contains(text));
    let installed = || {
        let skills = [".claude", ".codex"].map(|home| has(&format!("{home}/skills/kibitz-tidy/SKILL.md"), "Be tidy."));
        (skills, [".claude.json", ".codex/config.toml"].map(|file| has(file, " mcp")))
    };
    world.add_puppet("puppet", &["skill|tidy|Be tidy.", "tool|poke|{}"]);
    assert_eq!(installed(), ([true; 2], [true; 2]));
    for (change, skills, server) in [
        (&["disable", "puppet"][..], false, false),
        (&["enable", "puppet", "--yes"], true, true),
        (&["revoke", "puppet", "skills"], false, true),
        (&["revoke", "puppet", "tools"], false, false),
        (&["grant", "puppet", "skills", "tools"], true, true),
        (&["remove", "puppet"], false, false),
    ] {
        world.policy(change).ok();
        assert_eq!(installed(), ([skills; 2], [server; 2]), "after {change:?}");
    }
    assert!(!world.home.join(".claude/skills/kibitz-tidy").exists());
}
