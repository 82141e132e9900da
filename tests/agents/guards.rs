//! The `modes` and `chat` policies.

use serde_json::json;

use crate::lab::{Agent, CODE_MODE_MODEL, Gate, Lab, call, create, forwards, run, say};
use crate::support::Kind::{self, Claude, Codex};
use crate::support::exchange;

fn lab_with(policy: &str) -> Lab {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash", "Write", "mcp__kibitz"]}));
    lab.kibitz(&["policy", "enable", policy, "--yes"]).ok();
    lab
}

fn alone(lab: &Lab, kind: Kind) -> Agent {
    lab.agent_in(kind, lab.terminal(kind.name()))
}

fn a_mode_is_enforced_and_switched(kind: Kind, change_mode: &'static str) {
    let lab = lab_with("modes");
    lab.write("project/.kibitz/config.toml", "default_mode = 'review'");
    let file = |name: &str| lab.project.join("src").join(name);
    lab.write(file("keep"), "");
    let (one, other) = (alone(&lab, kind), alone(&lab, kind));

    let results = one.work("edit it", [create(&file("a")), run("echo x > src/b")], "Refused.");
    for (result, name) in results.iter().zip(["a", "b"]) {
        assert!(result.contains(&format!("may not write src/{name}")) && result.contains("mode is review"), "{result}");
    }
    assert!(results.len() == 2 && !file("a").exists() && !file("b").exists());

    other.turn("wait", "Waiting.");
    let switch = call(change_mode, json!({"mode": "implement", "reason": "the fix is clear"}));
    one.begin("switch", [switch, create(&file("a")), say("Switched and written.")]);
    if kind == Codex {
        one.pane.await_text("Allow the kibitz MCP server");
        one.press_until("Enter", || !one.shows("Allow the kibitz MCP server"));
    }
    one.await_end("Switched and written.");
    let results: Vec<_> = one.requests().into_iter().filter_map(|request| Some(request.news.result?.output)).collect();
    assert!(one.knows("previous_mode") && file("a").exists(), "{results:#?}");
    // Codex's daemon makes the requests of both sessions in the name of the first pane.
    let told = |text| one.knows(text) || other.knows(text);
    other.work("and you", [create(&file("c"))], "Still refused.");
    assert!(told("may not write src/c") && !file("c").exists());

    if kind == Codex {
        let within = |folder: &str, line| call("exec_command", json!({"cmd": line, "workdir": folder}));
        let outside = within(lab.write("other/a", "").parent().unwrap().to_str().unwrap(), "touch b");
        let results =
            one.work("elsewhere", [within(".kibitz", "mkdir src"), within("src", "mkdir d"), outside], "Moved.");
        assert!(results[0].contains("may not write .kibitz/src") && !results[1].contains("may not"), "{results:#?}");
        assert!(results[2].contains("No mode may write"), "{results:#?}");
    } else {
        lab.write("project/vendor/.git/HEAD", "");
        let results = one.work("elsewhere", ["cd vendor", "touch b", "kibitz mode", "cd .."].map(run), "Moved.");
        assert!(results[1].contains("may not write vendor/b") && results[2].contains("src/"), "{results:#?}");
    }
    other.work("by command", [run("kibitz mode docs")], "Asked to switch.");
    assert!(told("The mode is docs"));

    one.work("build", ["ls", "ls", "ls a1", "ls a2", "ls a3"].map(run), "Failed three times.");
    assert!(one.knows("Switched to explore after 3 failures"));
}

#[test]
fn claude_is_held_to_its_mode_and_switches_it_for_itself_alone() {
    a_mode_is_enforced_and_switched(Claude, "mcp__kibitz__ChangeToolMode");
}

#[test]
fn codex_is_held_to_its_mode_and_switches_it_for_itself_alone() {
    a_mode_is_enforced_and_switched(Codex, "mcp__kibitz.ChangeToolMode");
}

#[test]
fn codex_is_held_to_its_mode_in_code_mode() {
    let lab = lab_with("modes");
    lab.write("project/.kibitz/config.toml", "default_mode = 'implement'");
    let agent = lab.agent_in(Codex, lab.terminal(&format!("codex --model {CODE_MODE_MODEL}")));
    agent.work("edit it", [create(&lab.project.join("a")), run("touch b")], "Refused.");
    assert!(agent.knows("may not write a") && agent.knows("may not write b"));
    agent.work("build", ["ls a1", "ls a2", "ls a3"].map(run), "Failed three times.");
    assert!(agent.knows("Switched to explore after 3 failures"));
}

#[test]
fn a_read_only_claude_has_the_policies_skills_and_tools_despite_the_users_allow_rules() {
    let lab = lab_with("modes");
    lab.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    let (_host, reviewer) = lab.up(Codex, Claude);
    lab.model.on("new parser look", [say("Joined.")]);
    reviewer.submit("/kibitz new parser look");
    reviewer.await_end("Joined.");
    assert!(reviewer.knows("has joined workstream parser"));
    let switch = call("mcp__kibitz__ChangeToolMode", json!({"mode": "review", "reason": "to look"}));
    let results = reviewer.work("switch", [switch], "Switched.");
    assert!(results[0].contains("previous_mode"), "{results:?}");
}

#[test]
fn a_long_context_stays_within_reach_and_hides_no_short_one() {
    let lab = Lab::new();
    for (name, step) in [("long", "context|Q*20000"), ("short", "context|A-SHORT-NOTE")] {
        lab.add_puppet(name, &["on|prompt", "asks|verdicts:context"]);
        lab.direct(name, &[step]);
    }
    let whole = "Q".repeat(20_000);
    for kind in Kind::ALL {
        let agent = alone(&lab, kind);
        agent.turn("hello", "Hello.");
        assert!(agent.knows("A-SHORT-NOTE"), "{kind:?}");
        let is_kept =
            |file: &&std::path::PathBuf| std::fs::read_to_string(file).is_ok_and(|text| text.contains(&whole));
        let files = crate::support::files_under(&lab.home.join(".claude/projects"));
        let named = files
            .iter()
            .filter(is_kept)
            .any(|file| file.extension().unwrap() != "jsonl" && agent.knows(file.to_str().unwrap()));
        assert!(if kind == Claude { named } else { agent.knows(&whole) }, "{kind:?}");
    }
}

fn three_messages(host: Kind, reviewer: Kind) {
    let lab = lab_with("chat");
    let (host, reviewer) = lab.up(host, reviewer);
    let from = |agent: &Agent, text: &str| format!("[kibitz from:{}] CHAT: {text}", agent.kind.name());
    let answer = run("kibitz chat --stdin <<'END'
It's off by `one`.
See line 4.
END");
    lab.model.on_message("Is it right?", [run("touch a"), say("Looked.")]);
    lab.model.on_message("Asked.", [answer, say("Objected.")]);
    let (asked, objected) = (Gate::default(), Gate::default());
    lab.model.on_message("off by", [run("kibitz chat --queue 'Agreed, thanks.'").behind(&objected), say("Conceded.")]);

    // The gates give each message a turn of its own, by which the mock model knows what to answer.
    host.begin("ask your peer", [run("kibitz chat 'Is it right?'"), say("Asked.").behind(&asked)]);
    reviewer.receives(&from(&host, "Is it right?"));
    reviewer.await_end("Looked.");
    asked.open();
    reviewer.receives(&exchange(host.kind, "ask your peer", "Asked."));
    host.receives(&from(
        &reviewer,
        "It's off by `one`.
See line 4.",
    ));
    reviewer.await_end("Objected.");
    objected.open();
    reviewer.receives(&from(&host, "Agreed, thanks."));
    assert!(reviewer.knows(&format!("The writer of this worktree is {}.", host.kind.name())));
    host.await_end("Conceded.");
    forwards(&host, &reviewer, "none of that was forwarded");

    lab.model.on("writer off", [say("Revoked.")]);
    host.submit(if host.kind == Claude { "/kibitz writer off" } else { "$kibitz writer off" });
    host.await_end("Revoked.");
    assert!(host.work("write anyway", [run("touch b")], "Denied.")[0].contains("has no writer"));
}

#[test]
fn claude_opens_a_chat_with_a_sandboxed_codex() {
    three_messages(Claude, Codex);
}

#[test]
fn a_sandboxed_codex_opens_a_chat_with_claude() {
    three_messages(Codex, Claude);
}
