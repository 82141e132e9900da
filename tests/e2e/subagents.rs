//! Mutes and the work of subagents, in sessions captured from the real agents.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{Kind, Session, World, files_under, fixture};
use crate::workstream::{assert_nowhere_stored, enabled};

const ROLLOUT: &str = "2027/01/02/rollout-2027-01-02T11-58-15-01a2d643-c448-7382-8d77-f117d88bd45c.jsonl";

/// Copies a capture with some text replaced, and dated after any join.
fn copy(world: &World, kind: Kind, name: &str, changes: &[(&str, &str)]) -> PathBuf {
    let (from, to) = (fixture(kind.name()).join("delegating"), world.home.join("captured"));
    for path in files_under(&from).into_iter().filter(|path| path.is_file()) {
        let text = fs::read_to_string(&path).unwrap().replace("\"2027-", "\"2227-");
        let text = changes.iter().fold(text, |text, (old, new)| text.replace(old, new));
        world.write(to.join(path.strip_prefix(&from).unwrap()), text);
    }
    to.join(name)
}

/// Has a member publish the turns of a capture. Gives the reply of each, with its subagents' reports.
fn publish(world: &World, kind: Kind, path: &Path) -> Vec<String> {
    let session = Session::new(kind, &world.home, &world.project);
    let fire = |hook, event, mut fields: Value| {
        fields["transcript_path"] = json!(path);
        world.kibitz_run(&[hook, "--agent", kind.name()], session.payload(event, fields).to_string()).ok();
    };
    let submit = |id: &Value, text| {
        fire("prompt", "UserPromptSubmit", json!({"prompt": text, "prompt_id": id, "turn_id": id}));
        fire("event", "SessionEnd", json!({}));
    };
    submit(&json!("joining"), "/kibitz new x");
    let turns = world.kibitz(&["inspect", "transcript", "--agent", kind.name(), "--json", path.to_str().unwrap()]);
    for turn in turns.ok().lines() {
        submit(&serde_json::from_str::<Value>(turn).unwrap()["ids"][0], "go on");
    }
    let outline = |turn: &Value| {
        let page = world.kibitz(&["read", "turn", turn["id"].as_str().unwrap()]).json();
        let subagents = serde_json::from_str::<Value>(page["text"].as_str().unwrap()).unwrap()["subagents"].take();
        let reports = subagents["turns"].as_array().unwrap().iter().map(|own| format!(" [{}]", own["report"]["text"]));
        let omitted = " [omitted]".repeat(subagents["omitted_turns"].as_u64().unwrap() as usize);
        format!("{}{}{omitted}", turn["response"]["text"].as_str().unwrap(), reports.collect::<String>())
            .replace('"', "")
    };
    let list = world.kibitz(&["turn", "list", "--workstream", "x", "--byte-budget", "200000"]).json();
    list["turns"].as_array().unwrap().iter().rev().map(outline).collect()
}

/// What would be sent if the last turn of a capture of Claude Code's stopped now.
fn forwarded(world: &World, path: &Path) -> String {
    let turns = world.kibitz(&["inspect", "transcript", "--json", path.to_str().unwrap()]).ok();
    let last: Value = serde_json::from_str(turns.lines().last().unwrap()).unwrap();
    let fields = json!({"transcript_path": path, "prompt_id": last["ids"][0], "last_assistant_message": "Gist."});
    let stop = Session::new(Kind::Claude, &world.home, &world.project).payload("Stop", fields);
    world.kibitz_with_input(&["policy", "try", "stop"], stop.to_string()).json()["sends"].to_string()
}

fn published(kind: Kind, name: &str, changes: &[(&str, &str)]) -> Vec<String> {
    let world = enabled();
    let turns = publish(&world, kind, &copy(&world, kind, name, changes));
    assert_nowhere_stored(&world, "PRIVATE");
    turns
}

#[test]
fn a_muted_message_to_a_subagent_mutes_its_reports_whether_it_went_by_name_or_by_id() {
    let rest = ["Sent again.", "It reported. [Job started.]", "It reported. [It reported.]", "Sent last."];
    let (first, last) = (["Sent.", "It reported. [Wrote one.]"], ["Steered.", "It reported. [Wrote five.]"]);
    let muted = |prompt: &str, message, to| {
        let mute = format!("{prompt} /mute");
        published(
            Kind::Claude,
            "resumed.jsonl",
            &[(prompt, &mute), (message, "PRIVATE"), ("\"to\":\"researcher\"", to)],
        )
    };
    for to in ["\"to\":\"researcher\"", "\"recipient\":7"] {
        assert_eq!(muted("resume for two", "errand two", to), [&first[..], &["Told three."], &rest, &last].concat());
    }
    let by_name = "\"to\":\"researcher\"";
    let second = ["Told two.", "It reported. [Wrote two.]"];
    assert_eq!(muted("resume for three", "errand three", by_name), [&first[..], &second, &rest, &last].concat());
    assert_eq!(muted("steer it", "be brief", by_name).last().unwrap(), "Sent last.");
}

#[test]
fn a_muted_message_to_a_known_subagent_leaves_anothers_report_alone() {
    let changes = [("steer it", "steer it /mute"), ("\"to\":\"writer\"", "\"to\":\"a8085c4d5490fb065\"")];
    assert_eq!(published(Kind::Claude, "resumed.jsonl", &changes).last().unwrap(), "It reported. [Wrote five.]");
}

#[test]
fn an_unmuted_message_by_name_lends_its_prompt_to_no_report() {
    let world = World::preinstalled();
    let path = copy(&world, Kind::Claude, "resumed.jsonl", &[("steer it", "steer it /tee")]);
    assert!(forwarded(&world, &path).contains("Gist."));
}

#[test]
fn a_mute_typed_to_a_subagent_covers_its_work_and_the_replies_to_its_reports() {
    let unmuted = [("while it runs /mute", "while it runs"), ("after it stopped /mute", "after it stopped")];
    for changes in [&unmuted[..0], &unmuted[..1], &unmuted[1..]] {
        assert_eq!(published(Kind::Claude, "typed-to.jsonl", changes), ["Sent."]);
    }
    let plain = published(Kind::Claude, "typed-to.jsonl", &[unmuted[0], unmuted[1], ("PRIVATE", "Plain")]);
    assert_eq!(plain[..3], ["Sent.", "It reported. [Wrote one.]", "It reported. [Plain answer.]"]);
}

#[test]
fn the_reply_to_a_subagent_that_was_told_to_mute_is_not_forwarded() {
    for (ending, is_sent) in [("", true), (" /mute", false)] {
        let world = World::preinstalled();
        let path = copy(&world, Kind::Claude, "typed-to.jsonl", &[(" /mute", ending)]);
        assert_eq!(forwarded(&world, &path).contains("Gist."), is_sent);
    }
}

#[test]
fn a_prompt_to_a_subagent_that_cannot_be_classified_counts_as_a_mute() {
    let enormous = "PRIVATE ".repeat((1 << 20) + 1);
    let changes = [("while it runs /mute", enormous.as_str()), ("after it stopped /mute", "after it stopped")];
    assert_eq!(published(Kind::Claude, "typed-to.jsonl", &changes), ["Sent."]);
}

#[test]
fn a_codex_subagents_late_work_keeps_the_mute_of_the_turn_that_set_it_or_of_its_own_prompt() {
    let changes = [("delegate during", "delegate during /mute"), ("late-during", "PRIVATE")];
    let expected = ["Delegated between. []", "Now. [Wrote both.]", "Meanwhile.", "Last."];
    assert_eq!(published(Kind::Codex, ROLLOUT, &changes), expected);

    let world = enabled();
    let path = copy(&world, Kind::Codex, ROLLOUT, &[]);
    let own = path.with_file_name("rollout-2027-01-02T11-58-18-01a2d643-d233-7152-af90-b72dd0546b45.jsonl");
    let typed = json!({"type": "event_msg", "payload": {"type": "user_message", "message": "quietly /mute"}});
    world.write(&own, fs::read_to_string(&own).unwrap().replacen('\n', &format!("\n{typed}\n"), 1));
    assert_eq!(publish(&world, Kind::Codex, &path)[2..], ["Delegated during.", "Meanwhile.", "Last."]);
}
