//! `kibitz inspect` and `kibitz policy try`, over everything captured from the real agents.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::pair::{Pair, assert_mentions};
use crate::support::screens::captures;
use crate::support::{Kind, World, exchange, files_under, fixture};

fn transcript(kind: Kind, name: &str) -> PathBuf {
    let folder = if kind == Kind::Claude { "claude/transcripts" } else { "codex/rollouts" };
    fixture(folder).join(name).with_extension("jsonl")
}

fn turns(world: &World, kind: Kind, path: &std::path::Path) -> Vec<Value> {
    let output =
        world.kibitz(&["inspect", "transcript", "--agent", kind.name(), "--json", path.to_str().unwrap()]).ok();
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A line for each turn: how each prompt starts, with its origin unless that is the user, and how the reply starts.
fn outline(turns: &[Value]) -> Vec<String> {
    let start =
        |text: &Value| format!("{:.20}", text.as_str().unwrap_or("-").lines().next().unwrap_or("")).trim().to_owned();
    let prompt = |prompt: &Value| match prompt["origin"].as_str().unwrap() {
        "user" => start(&prompt["text"]),
        origin => format!("{origin}: {}", start(&prompt["text"])),
    };
    let line = |turn: &Value| {
        let prompts: Vec<_> = turn["prompts"].as_array().unwrap().iter().map(prompt).collect();
        format!("{} => {}", prompts.join(" + "), start(&turn["reply"]))
    };
    turns.iter().map(line).collect()
}

fn payload(kind: Kind, name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(kind.name()).join("payloads").join(name)).unwrap()).unwrap()
}

fn try_policies(world: &World, kind: Kind, entry: &str, payload: &Value) -> Value {
    world.kibitz_with_input(&["policy", "try", entry, "--agent", kind.name()], payload.to_string()).json()
}

/// The payload of a Stop at the end of a captured transcript.
fn last_stop(kind: Kind, name: &str, reply: &str) -> Value {
    let path = transcript(kind, name);
    let lines: Vec<Value> = fs::read_to_string(&path).unwrap().lines().map(|line| line.parse().unwrap()).collect();
    let last = |pointer| lines.iter().rev().find_map(|line| line.pointer(pointer)).unwrap().clone();
    let mut stop = payload(kind, "stop.json");
    (stop["transcript_path"], stop["last_assistant_message"]) = (json!(path), json!(reply));
    match kind {
        Kind::Claude => (stop["session_id"], stop["prompt_id"]) = (last("/sessionId"), last("/promptId")),
        Kind::Codex => (stop["session_id"], stop["turn_id"]) = (last("/payload/thread_id"), last("/payload/turn_id")),
    }
    stop
}

#[test]
fn every_captured_screen_is_ready_or_held_as_its_class_says() {
    let world = World::new();
    for kind in Kind::ALL {
        for capture in captures(kind) {
            let cursor = format!("{},{}", capture.cursor.0, capture.cursor.1);
            let mut args =
                vec!["inspect", "screen", "--agent", kind.name(), "--cursor", &cursor, "--title", &capture.title];
            args.extend((!capture.cursor_visible).then_some("--cursor-hidden"));
            args.push(capture.path.to_str().unwrap());
            let verdict = world.kibitz(&args).ok();
            let safe = ["idle", "empty", "busy", "suggestion", "copy-mode"].contains(&capture.class.as_str());
            // Without colour a placeholder cannot be told from a draft.
            let ready = safe && capture.name != "no-color-placeholder";
            assert!(
                if ready { verdict == "ready\n" } else { verdict.starts_with("hold: ") },
                "{}: {verdict}",
                capture.name
            );
        }
    }
}

#[test]
fn every_captured_codex_screen_with_an_empty_composer_is_busy_or_idle_as_its_class_says() {
    use kibitz::agents::screen::{Composer, Screen};
    for capture in captures(Kind::Codex).iter().filter(|capture| ["idle", "busy"].contains(&capture.class.as_str())) {
        let text = std::fs::read_to_string(&capture.path).unwrap();
        let screen = Screen::new(&text, capture.cursor, capture.cursor_visible, &capture.title);
        let busy = capture.class == "busy";
        assert_eq!(kibitz::agents::Agent::Codex.composer(&screen), Composer::Empty { busy }, "{}", capture.name);
    }
}

#[test]
fn a_live_pane_can_be_inspected() {
    let pair = Pair::usual();
    let inspect = || pair.host.kibitz(&["inspect", "screen", "--pane", &pair.reviewer.pane.id]).ok();
    assert_eq!(inspect(), "ready\n");
    pair.reviewer.draft("half a thought");
    assert_mentions(inspect(), &["hold: ", "draft"]);
}

#[test]
fn every_captured_transcript_reads_as_the_turns_of_its_live_branch() {
    let world = World::new();
    let mut actual = String::new();
    for kind in Kind::ALL {
        for path in files_under(transcript(kind, "any").parent().unwrap()) {
            actual += &format!("{}/{}\n", kind.name(), path.file_stem().unwrap().display());
            actual.extend(outline(&turns(&world, kind, &path)).iter().map(|line| format!("    {line}\n")));
        }
    }
    let expected = fs::read_to_string(fixture("turns.txt")).unwrap();
    assert!(actual == expected, "{}", similar::TextDiff::from_lines(&expected, &actual).unified_diff());
}

#[test]
fn a_rewound_rollout_continues_the_part_of_the_older_file_that_was_kept() {
    let world = World::new();
    let stem = ".codex/sessions/2027/01/02/rollout-2027-01-02T06-43-00-01a2d523-433e-7dd1-8702-47afc7de3b16";
    let copy = |name, ending| world.write(format!("{stem}{ending}"), fs::read(transcript(Kind::Codex, name)).unwrap());
    copy("rewind_base", ".jsonl");
    let live = outline(&turns(&world, Kind::Codex, &copy("rewind_continuation", "_01a2d524.jsonl")));
    assert_eq!(live[1..], ["second [[say reply t => reply two", "after rewind [[say r => reply four"]);
}

#[test]
fn a_file_that_is_missing_is_an_error() {
    let world = World::new();
    for args in [&["transcript", "--json"][..], &["screen", "--cursor", "2,27"]] {
        let error = world.kibitz(&[&["inspect"], args, &["--agent", "claude", "nowhere.txt"]].concat()).fails(1);
        assert_mentions(error, &["[kibitz] error:", "nowhere.txt"]);
    }
}

#[test]
fn policy_try_shows_what_the_last_turn_of_each_capture_would_send_and_changes_nothing() {
    let world = World::new();
    let pasted = "What is this? \n\nline 1\nline 2\nline 3\nline 4\nline 5";
    for (kind, name, prompt) in [
        (Kind::Claude, "normal-turn", Some("What does main.rs do?")),
        (Kind::Claude, "tool-use", Some("Check the notes")),
        (Kind::Claude, "background-subagent", Some("delegate")),
        (Kind::Claude, "compact", Some("Question B")),
        (Kind::Claude, "interrupts", Some("next question")),
        (Kind::Claude, "pasted-text", Some(pasted)),
        (Kind::Claude, "queued-mid-turn", Some("first question")),
        (Kind::Claude, "queued-next-turn", None),
        (Kind::Claude, "hook-outputs", None),
        (Kind::Claude, "inbox-message", None),
        (Kind::Claude, "rewind", None),
        (Kind::Claude, "shell-command", None),
        (Kind::Claude, "slash-commands", None),
        (Kind::Codex, "queued_and_steered", Some("third job [[sh sleep 4]] [[say third done]]\n\nsteer two")),
        (Kind::Codex, "aborted_and_failed", Some("queued D1")),
        (Kind::Codex, "code_mode_and_compaction", Some("after compact")),
        (Kind::Codex, "rewind_continuation", Some("after rewind [[say reply four]]")),
        (Kind::Codex, "daemon_user_shell", None),
    ] {
        let tried = try_policies(&world, kind, "stop", &last_stop(kind, name, "The reply."));
        let sends = prompt.map(|prompt| json!({"to": "reviewer", "text": exchange(kind, prompt, "The reply.")}));
        assert_eq!(tried["sends"], json!(Vec::from_iter(sends)), "{name}");
    }
    assert!(!world.state_dir().exists());
}

#[test]
fn policy_try_takes_every_captured_payload_and_only_a_tee_sends() {
    let world = World::new();
    for kind in Kind::ALL {
        for path in files_under(&fixture(kind.name()).join("payloads")) {
            let mut payload = payload(kind, path.file_name().unwrap().to_str().unwrap());
            let entry = match payload["hook_event_name"].as_str() {
                Some("Stop") => "stop",
                Some("UserPromptSubmit") => "prompt",
                Some(_) => "event",
                None => continue,
            };
            payload["transcript_path"] = json!(world.home.join("missing.jsonl"));
            let tried = try_policies(&world, kind, entry, &payload);
            assert_eq!(tried["sends"], json!([]), "{}", path.display());
            if entry == "prompt" {
                payload["prompt"] = json!("which? /tee");
                let tee =
                    json!([{"to": "reviewer", "text": format!("[kibitz from:{}]\n\nUSER:\nwhich?", kind.name())}]);
                assert_eq!(try_policies(&world, kind, entry, &payload)["sends"], tee, "{}", path.display());
            }
        }
    }
}
