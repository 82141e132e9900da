//! Two real sessions in one workstream.

use serde_json::{Value, json};

use crate::lab::{Agent, Lab, create, run, say};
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
