//! Two real sessions in one workstream.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{Agent, CODE_MODE_MODEL, Gate, Lab, UNSCRIPTED, call, create, run, say, together};
use crate::support::Kind::{Claude, Codex};
use crate::support::wait_for;

fn await_turns(lab: &Lab, count: usize) -> Value {
    wait_for(&format!("{count} turns"), || {
        let list = lab.kibitz(&["turn", "list", "--workstream", "parser"]).json();
        if list["total"] == count { Ok(list["turns"].clone()) } else { Err(list.to_string()) }
    })
}

/// Reads the context twice in one turn, and checks that the first reading delivered `news` and so cleared it.
fn reads(agent: &Agent, news: &str, reply: &str) {
    let outputs = agent.work("what is new", [run("kibitz read context"), run("kibitz read context")], reply);
    assert!(agent.knows("1 unread peer turn"));
    assert!(outputs[0].contains(news) && outputs[0].contains(r#""unread":{"count":1"#), "{outputs:#?}");
    assert!(outputs[1].contains(r#""unread":{"count":0"#), "{outputs:#?}");
}

#[test]
fn claude_and_codex_join_read_each_others_turns_and_conflict_once() {
    let lab = Lab::new();
    lab.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    let (claude, codex) = (lab.terminal("claude"), lab.terminal("codex --no-daemon"));
    let (claude, codex) = (lab.agent_in(Claude, claude), lab.agent_in(Codex, codex));

    lab.model.on("new parser split it", [run("ls missing"), say("Split.")]);
    claude.submit("/kibitz new parser split it");
    claude.await_end("Split.");
    assert!(claude.knows("has joined workstream parser"));
    let first = await_turns(&lab, 1)[0].clone();
    assert_eq!(first["request"]["text"], "/kibitz new parser split it");
    assert!(lab.kibitz(&["evidence", "show", first["id"].as_str().unwrap()]).ok().contains("Exit code 2"));
    codex.work("$kibitz join parser and test it", [create(&lab.project.join("test.txt"))], "Tested.");
    assert_eq!(await_turns(&lab, 2)[0]["changed_paths"], json!(["test.txt"]));

    reads(&claude, "Tested.", "Claude has read it.");
    await_turns(&lab, 3);
    reads(&codex, "Claude has read it.", "Codex has read it.");
    await_turns(&lab, 4);

    // From inside its sandbox, Codex waits for a turn that Claude has yet to finish.
    let watcher = lab.terminal("kibitz watch --workstream parser");
    watcher.await_text("armed parser");
    let shared = lab.project.join("shared.txt");
    claude.begin("write it", [create(&shared), say("Claude wrote.")]);
    claude.pane.await_text("Do you want to");
    codex.begin("write it too", [create(&shared), run("kibitz await"), say("Codex wrote.")]);
    wait_for("both to be waiting", || {
        let shown = lab.kibitz(&["workstream", "show", "parser", "--json"]).json();
        if shown["waiting"] == 2 { Ok(()) } else { Err(shown.to_string()) }
    });
    assert!(codex.knows("[kibitz] conflict: claude") && shared.exists());
    claude.press_until("1", || !claude.shows("Do you want to"));
    codex.await_end("Codex wrote.");
    assert!(
        codex
            .requests()
            .iter()
            .filter_map(|request| request.news.result.as_ref())
            .any(|result| result.output.contains("Claude wrote."))
    );
    let screen = watcher.await_text("Codex wrote.");
    assert_eq!(screen.lines().filter(|line| line.starts_with("conflict")).count(), 1, "{screen}");

    // News that comes in the middle of a turn blocks its stop, and the turn is published once, when it does end.
    for (count, busy, other) in [(8, &claude, &codex), (10, &codex, &claude)] {
        lab.model.on("give your final answer again", [say(&format!("Final {count}."))]);
        let gate = busy.stall(&format!("think {count}"), [say("Too early.")]);
        other.turn(&format!("hurry {count}"), &format!("Quick {count}."));
        await_turns(&lab, count - 1);
        gate.open();
        assert_eq!(await_turns(&lab, count)[0]["response"]["text"], format!("Final {count}."));
        busy.await_idle();
    }
    let outputs = codex.work("look around", [run("kibitz watch --once"), run("kibitz workstream status")], "Looked.");
    assert!(outputs[0].contains("armed parser") && codex.knows("is in parser, with"), "{outputs:#?}");
}

/// The turns of subagents in the evidence of the newest turn.
fn subagent_turns(lab: &Lab, count: usize) -> Value {
    let page = lab.kibitz(&["evidence", "show", await_turns(lab, count)[0]["id"].as_str().unwrap()]).json();
    serde_json::from_str::<Value>(page["text"].as_str().unwrap()).unwrap()["subagent_turns"].take()
}

#[test]
fn subagents_turns_are_in_the_evidence_and_a_refused_call_keeps_no_claim() {
    let lab = Lab::new();
    lab.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    lab.set_claude("permissions", json!({"defaultMode": "dontAsk", "allow": ["Bash", "Agent"]}));
    let (claude, codex) =
        (lab.terminal("claude"), lab.terminal(&format!("codex --no-daemon --model {CODE_MODE_MODEL}")));
    let (claude, codex) = (lab.agent_in(Claude, claude), lab.agent_in(Codex, codex));
    lab.model.on("new parser", [say("Joined.")]);
    claude.submit("/kibitz new parser");
    claude.await_end("Joined.");

    let gate = Gate::default();
    lab.model.on("the errand", [run("ls missing"), say("Nothing there.").behind(&gate)]);
    claude
        .begin("delegate it", [call("Agent", json!({"description": "Errand", "prompt": "the errand"})), say("Sent.")]);
    await_turns(&lab, 2);
    lab.model.on("<task-notification>", [say("The subagent is done.")]);
    gate.open();
    let turn = subagent_turns(&lab, 3)[0].take();
    assert_eq!(json!([turn["task"]["text"], turn["report"]["text"]]), json!(["the errand", "Nothing there."]));
    assert_eq!(
        json!([turn["work"]["steps"][0]["text"], turn["work"]["steps"][0]["failed"]]),
        json!(["ls missing", true])
    );
    claude.await_idle();

    let delegate = |name: &str, fork: &str, gate: &Gate| {
        let errand =
            call("collaboration.spawn_agent", json!({"task_name": name, "message": "look", "fork_turns": fork}));
        codex.begin(&format!("$kibitz join parser and delegate {name}"), [errand, say("Delegated.").behind(gate)]);
    };
    let gate = Gate::default();
    delegate("alone", "none", &gate);
    codex.pane.await_text("Completed `/root/alone`");
    gate.open();
    let turn = subagent_turns(&lab, 4)[0].take();
    assert_eq!(json!([turn["task"]["text"], turn["report"]["text"]]), json!(["/root/alone", UNSCRIPTED]));
    codex.await_idle();

    // A fork is given the whole conversation, of which nothing is its own turn. It too comes to the gate.
    let gate = Gate::default();
    delegate("forked", "all", &gate);
    lab.await_report(&codex.pane, &["workstream", "show", "parser"], "subagent: working");
    gate.open();
    let turns = subagent_turns(&lab, 5);
    assert_eq!(
        json!([turns[0]["task"]["text"], turns[0]["work"]["steps"], turns[1]]),
        json!(["/root/forked", [], null])
    );

    let (refused, gate) = (lab.project.join("refused.txt"), Gate::default());
    claude.begin("write it", [create(&refused), say("It was refused.").behind(&gate)]);
    gate.await_model();
    let context = lab.kibitz(&["read", "context", "--workstream", "parser"]).json();
    assert_eq!(
        json!([context["leases"][0]["state"], context["claims"], refused.exists()]),
        json!(["working", [], false])
    );
}

#[test]
fn codex_runs_nothing_beside_a_patch_however_the_model_asks() {
    let lab = Lab::new();
    let path = lab.home.join(".codex/hooks.json");
    let mut hooks: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    // Each hook is slow, which gives any other call the time to begin.
    let log = lab.script("log-call", r#"printf '%s\n' "$(cat)" >> "$HOME/calls"; sleep 0.3"#);
    for event in ["PreToolUse", "PostToolUse"] {
        let mut groups = hooks["hooks"][event].as_array().cloned().unwrap_or_default();
        groups.push(json!({"hooks": [{"type": "command", "command": log}]}));
        hooks["hooks"][event] = groups.into();
    }
    lab.write(&path, hooks.to_string());
    for (number, option) in [String::new(), format!("--model {CODE_MODE_MODEL}")].iter().enumerate() {
        let (codex, calls) =
            (lab.agent_in(Codex, lab.terminal(&format!("codex --no-daemon {option}"))), lab.write("calls", ""));
        let patch = |name| create(&lab.project.join(format!("{name}{number}.txt")));
        codex.work("patch both", [together([run("sleep 1"), patch("a"), patch("b"), run("true")])], "Patched.");
        let (mut running, mut patches) = (Vec::new(), 0);
        for line in fs::read_to_string(calls).unwrap().lines() {
            let hook: Value = serde_json::from_str(line).unwrap();
            if hook["hook_event_name"] == "PostToolUse" {
                running.retain(|call: &Value| call["tool_use_id"] != hook["tool_use_id"]);
                continue;
            }
            patches += usize::from(hook["tool_name"] == "apply_patch");
            running.push(hook);
            assert!(running.len() == 1 || running.iter().all(|call| call["tool_name"] == "Bash"), "{running:#?}");
        }
        assert_eq!(patches, 2);
    }
}
