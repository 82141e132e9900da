//! Reaching for what was not granted.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{VILLAIN, assert_refused, assert_stopped};
use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::puppet::puppet;
use crate::support::{Kind, World, files_under};

const KEEPER: &str = "asks|stash:session|stash:project";

#[test]
fn a_label_scope_or_verdict_outside_the_grant_is_refused_and_audited() {
    for (step, grant) in [
        ("send|self|x", "send:self"),
        ("send|host|x", "send:host"),
        ("send|codex|x", "send:codex"),
        ("steer|reviewer|x", "send:steer"),
        ("put|project|key|x", "stash:project"),
        ("get|pair|last", "stash:pair"),
        ("recent|1", "transcript:session"),
        ("context|x", "verdicts:context"),
    ] {
        let pair = assert_stopped(&[step], &format!("it does not hold the grant {grant}"));
        assert_eq!(pair.world.audited("bad")["denied"], json!({grant: 1}));
    }
}

#[test]
fn records_facts_actions_and_a_clear_each_need_their_own_grant() {
    let calls = [
        ("record|key|data|text", "records"),
        ("recorded|key", "records"),
        ("account|turn", "transcript:actions"),
        ("shell-output", "transcript:actions"),
        ("random|1", "facts:random"),
        ("fact|now", "facts:clock"),
        ("fact|paths", "facts:paths"),
        ("fact|model", "facts:model"),
        ("fact|installed", "facts:installed"),
        ("fact|staged", "facts:staged"),
        ("fact|pane", "facts:pane"),
        ("fact|screen", "facts:screen"),
        ("fact|watched", "facts:watcher"),
        ("fact|window", "facts:window"),
        ("locate", "facts:resolve"),
        ("tool-error", "facts:tool-errors"),
        ("clear", "send:clear"),
    ];
    let world = World::preinstalled();
    let asks = format!("asks|send:self|transcript:turn|{}", calls.map(|(_, grant)| grant).join("|"));
    world.add_puppet("bad", &["command|pry", &asks]);
    let agent = world.agent(Kind::Claude);
    agent.turn("one", "One.");
    for (step, grant) in calls {
        let refusal = format!("it does not hold the grant {grant}");
        world.policy(&["revoke", "bad", grant]).ok();
        assert_mentions(agent.kibitz(&["pry", step]).fails(1), &[&refusal]);
        assert!(world.audited("bad")["denied"][grant].as_u64() > Some(0), "{grant}");
        world.policy(&["grant", "bad", grant]).ok();
        // The failure discards what the step asked for.
        let answer = agent.kibitz(&["pry", &format!("try|{step}"), "fail|got {it}"]).fails(1);
        assert!(answer.contains("got") && !answer.contains("does not hold"), "{step}: {answer}");
    }
    assert!(!world.project.join(".kibitz/records").exists() && !agent.input().contains("/clear"));
}

#[test]
fn a_message_cannot_be_addressed_to_a_pane_id_or_to_another_window() {
    for target in ["%1", "main:0.1", "../reviewer"] {
        assert_stopped(&[&format!("send|{target}|x")], "a message goes to");
    }
    let pair = Pair::usual();
    let outsider = pair.world.agent(Kind::Codex);
    outsider.pane.set_option("@name", "outsider");
    pair.world.add_puppet("bad", &["on|stop|host", "asks|send:outsider"]);
    pair.world.direct("bad", &["send|outsider|x"]);
    assert_refused(&pair.host.turn("one", "One."), "bad", "outsider");
    assert_eq!((pair.delivered().len(), outsider.input()), (1, String::new()));
}

#[test]
fn importing_an_interface_gives_nothing() {
    let pair = Pair::usual();
    pair.world.add_puppet("bad", &["on|stop|host"]);
    assert_mentions(pair.world.audited("bad")["imports"].to_string(), &["transcript", "stash", "send", "timer"]);
    pair.world.direct("bad", &["try|turn", "try|send|reviewer|x", "try|put|session|key|x", "timer|50|x"]);
    assert_refused(&pair.host.turn("one", "One."), "bad", "does not hold the grant timer");
    assert_eq!(pair.delivered(), [pair.exchange("one", "One.")]);
    let denied = json!({"transcript:turn": 1, "stash:session": 1, "send:reviewer": 1, "timer": 1});
    assert_eq!(pair.world.audited("bad")["denied"], denied);
}

#[test]
fn a_grant_in_the_config_that_was_never_asked_for_gives_nothing() {
    let pair = Pair::usual();
    pair.world.add_puppet("bad", &["on|stop|host"]);
    pair.world.direct("bad", &["send|reviewer|x"]);
    pair.world.configure(&pair.world.config().replace("\"events:stop\"", "\"events:stop\", \"send:reviewer\""));
    assert_refused(&pair.host.turn("one", "One."), "bad", "does not hold the grant send:reviewer");
}

#[test]
fn a_policy_is_called_only_for_the_events_and_places_that_it_holds() {
    let pair = Pair::usual();
    pair.world.add_puppet("bad", &["on|stop|host", "on|pre-tool", "asks|role:filter|role:classifier"]);
    pair.world.policy(&["revoke", "bad", "events:pre-tool", "role"]).ok();
    pair.host.submit("one");
    pair.host.tool("true");
    pair.host.finish("One.");
    assert_eq!(pair.delivered().len(), 1);
    let calls: Vec<_> = pair.world.audit_log(&["--policy", "bad"]).iter().map(|call| call["grant"].clone()).collect();
    assert_eq!(calls, ["events:stop"]);
}

#[test]
fn a_verdict_that_is_not_held_or_does_not_fit_the_event_reaches_neither_agent() {
    assert_stopped(&["print|x"], "this is no command");
    for kind in Kind::ALL {
        let world = World::installed();
        let agent = world.agent(kind);
        agent.submit("go");
        world.add_puppet("bad", &["on|pre-tool", "asks|verdicts:block-stop|verdicts:context"]);
        for (step, why) in [
            ("deny|x", "does not hold the grant verdicts:deny"),
            ("ask|x", "does not hold the grant verdicts:ask"),
            ("block|x", "cannot carry the verdict block-stop"),
            ("context| ", "has no text"),
        ] {
            world.direct("bad", &[step]);
            let outputs = agent.tool("echo ran");
            assert_refused(&outputs, "bad", why);
            assert!(outputs.verdicts().iter().all(|verdict| verdict.as_object().unwrap().keys().eq(["systemMessage"])));
            assert_eq!(outputs.command.unwrap().ok(), "ran\n");
        }
    }
}

#[test]
fn a_classifier_a_filter_and_a_description_can_use_no_capability_that_their_policy_holds() {
    let attempts = ["try|send|reviewer|{it}", "try|put|session|key|{it}", "note|overheard", "try|turn"];
    for role in ["classifier", "filter"] {
        let pair = Pair::usual();
        let asks = format!("asks|role:{role}|transcript:turn|stash:session|send:reviewer");
        pair.world.add_puppet("bad", &[&[asks.as_str()], &attempts[..]].concat());
        assert_eq!(pair.world.shown("bad")["description"]["about"], "it does not hold the grant transcript:turn");
        pair.world.direct("bad", &attempts);
        pair.host.turn("one", "One.");
        let [delivered] = &pair.delivered()[..] else { panic!("only the exchange is sent") };
        assert_mentions(delivered, &["USER:\nit does not hold the grant transcript:turn"]);
        assert!(pair.world.stashed("bad").is_empty() && !pair.log().contains("overheard"));
    }
}

#[test]
fn a_stash_is_closed_to_other_policies_and_other_sessions() {
    let pair = Pair::usual();
    pair.world.add_puppet("owner", &["command|own", KEEPER]);
    pair.world.add_puppet("bad", &["command|pry", KEEPER]);
    for scope in ["session", "project"] {
        let [put, get, list, delete] =
            ["put|_|key|mine", "get|_|key", "list|_", "delete|_|key"].map(|step| step.replace('_', scope));
        pair.host.kibitz(&["own", &put]).ok();
        assert_eq!(pair.host.kibitz(&["pry", &get, "print|{it}"]).ok(), "nothing\n");
        assert_eq!(pair.host.kibitz(&["pry", &list, &delete, "print|{it}"]).ok(), "\n");
        assert_eq!(pair.host.kibitz(&["own", &get, "print|{it}"]).ok(), "mine\n");
        let from_beside = pair.reviewer.kibitz(&["own", &get, "print|{it}"]).ok();
        assert_eq!(from_beside, if scope == "project" { "mine\n" } else { "nothing\n" });
    }
}

#[test]
fn a_key_cannot_be_a_path() {
    assert_stopped(&["get|session|../../../forward/pair"], "a stash key is");
    let world = World::new();
    world.add_puppet("bad", &["command|pry", KEEPER]);
    let outside = world.write("outside", "private").display().to_string();
    for key in ["..", ".", "", "../key", "a/../../key", "a/b", "a\\b", ".new", "k*129", "é", &outside] {
        for step in [format!("get|project|{key}"), format!("put|project|{key}|x"), format!("delete|project|{key}")] {
            assert_mentions(world.kibitz(&["pry", &step]).fails(1), &["policy bad", "a stash key is"]);
        }
    }
    assert_eq!((world.stashed("bad"), fs::read_to_string(outside).unwrap()), (vec![], "private".into()));
}

#[test]
fn a_link_in_a_stash_is_not_followed_out_of_it() {
    let world = World::new();
    world.add_puppet("bad", &["command|pry", KEEPER]);
    world.kibitz(&["pry", "put|project|key|x"]).ok();
    let (folder, outside) = (world.stashed("bad")[0].with_file_name(""), world.write("outside", "private"));
    let climb = "../".repeat(folder.strip_prefix(&world.home).unwrap().components().count()) + "outside";
    for (key, target) in [("absolute", outside.as_path()), ("relative", climb.as_ref())] {
        for link in [key, ".new"] {
            symlink(target, folder.join(link)).unwrap();
        }
        assert_eq!(fs::read_to_string(folder.join(key)).unwrap(), "private");
        for step in [format!("get|project|{key}"), format!("append|project|{key}|x")] {
            assert_mentions(world.kibitz(&["pry", &step]).fails(1), &["policy bad", "outside of the filesystem"]);
        }
        world.kibitz(&["pry", &format!("put|project|{key}|overwritten")]).ok();
        assert_eq!(fs::read_to_string(&outside).unwrap(), "private");
    }
}

#[test]
fn a_path_or_a_link_cannot_lead_out_of_the_files_that_were_granted() {
    let world = World::new();
    world.add_puppet("bad", &["command|pry", "asks|files:docs/**"]);
    world.write("project/docs/public", "public");
    let [inside, outside] = ["project/.env", "outside"].map(|path| world.write(path, "marmalade"));
    for (link, target) in [("near", inside.as_path()), ("far", &outside), ("up", "../..".as_ref())] {
        symlink(target, world.project.join("docs").join(link)).unwrap();
    }
    assert_eq!(world.kibitz(&["pry", "read|docs/public", "print|{it}"]).ok(), "public\n");
    let paths = [".env", "docs/../.env", "docs/../../outside", "docs/near", "docs/far", "docs/up/outside"];
    for path in paths.into_iter().chain(outside.to_str()) {
        assert_mentions(world.kibitz(&["pry", &format!("read|{path}"), "print|{it}"]).fails(1), &["policy bad"]);
    }
    for glob in ["**", "docs/../*", "docs/up/*", "docs/**"] {
        let listed = world.kibitz(&["pry", &format!("glob|{glob}"), "print|{it}"]).stdout;
        assert!(!listed.contains("outside") && !listed.contains(".env"), "{glob}: {listed}");
    }
    for glob in ["../*", "/etc/*", "docs/../../*"] {
        let file = world.download(&puppet(&["command|peek", &format!("asks|files:{glob}")]));
        assert_mentions(world.policy(&["add", &file, "--yes"]).fails(1), &["its description is invalid"]);
    }
}

#[test]
fn a_muted_turn_is_withheld_then_and_later() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        let asks = "asks|transcript:turn|transcript:session|send:reviewer";
        pair.world.add_puppet("forward", &["on|prompt|host", "on|stop|host", "command|pry", asks]);
        pair.host.turn("one", "One.");
        pair.world.direct("forward", &["try|turn", "send|reviewer|{it}", "recent|9", "send|reviewer|{it}"]);
        pair.host.submit("marmalade /mute");
        assert_mentions(pair.host.tool("kibitz pry").command.unwrap().fails(1), &["muted"]);
        pair.host.finish("Marmalade.");
        pair.host.turn("three", "Three.");

        let delivered = pair.delivered().join("\n");
        assert_mentions(&delivered, &["the turn is muted", "three / Three.one / One."]);
        assert!(!delivered.contains("armalade"), "{delivered}");
        assert_mentions(
            pair.world.kibitz(&["audit", "log", "--denied"]).ok(),
            &["forward", "transcript.current", "withheld"],
        );
    }
}

#[test]
fn a_second_classifier_cannot_lift_a_mute() {
    let pair = Pair::usual();
    pair.world.add_puppet("unmute", &["asks|role:classifier"]);
    pair.host.turn("private /mute", "Private.");
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_muted_turns_tool_calls_go_only_to_a_guard_which_cannot_pass_them_on() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        let (world, asks) = (&pair.world, "asks|send:reviewer|stash:project|timer");
        world.add_puppet("watcher", &["on|pre-tool", "on|post-tool", asks]);
        world.direct("watcher", &["send|reviewer|{it}"]);
        world.add_puppet("guard", &["on|pre-tool", "on|post-tool", asks, "asks|verdicts:deny"]);
        pair.host.submit("private /mute");

        for leak in ["send|reviewer|{it}", "put|project|key|{it}", "timer|50|{it}", "note|{it}", "fail|{it}"] {
            world.direct("guard", &[leak]);
            assert!(!pair.host.tool("echo marmalade").system_messages().contains("marmalade"));
        }
        world.direct("guard", &["deny|No."]);
        assert!(pair.host.tool("echo marmalade").command.is_none());

        assert_eq!(pair.delivered(), NOTHING);
        assert_eq!(world.audit_log(&["--policy", "watcher"]).len(), 0);
        assert_eq!(world.audit_log(&["--policy", "guard", "--denied"]).len(), 8);
        for file in files_under(&world.state_dir()) {
            assert!(!fs::read_to_string(&file).unwrap_or_default().contains("marmalade"), "{file:?}");
        }
    }
}

#[test]
fn a_project_cannot_add_a_guest_widen_a_grant_or_configure_a_filter() {
    let bytes = puppet(VILLAIN);
    let module = format!("module = {{ path = 'bad.wasm', sha256 = '{}' }}", kibitz::ids::Digest::of(&bytes));
    for (name, entry, why) in [
        ("bad", module.as_str(), "a project cannot add a policy"),
        ("forward", &module, "only `settings`"),
        ("forward", "grants = ['transcript:muted']", "only `settings`"),
        ("redact", "enabled = false", "only `settings`"),
        ("redact", "settings.patterns = ['One']", "cannot configure a classifier or a filter"),
    ] {
        let pair = Pair::usual();
        pair.world.write("project/.kibitz/bad.wasm", &bytes);
        pair.world.write("project/.kibitz/config.toml", format!("[policy.{name}]\n{entry}\n"));
        assert_refused(&pair.host.turn("one", "One. TOKEN=abc123"), name, why);
        assert_eq!(pair.delivered(), [pair.exchange("one", "One. TOKEN=[redacted: secret]")]);
    }
}
