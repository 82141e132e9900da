//! A reviewer has its role, cannot write, and comes back as it was.

use std::fs;

use serde_json::json;

use crate::lab::{Agent, Lab, UNSCRIPTED, call, create, fail, forwards, run};
use crate::support::Kind::{self, Claude, Codex};
use crate::support::{exchange, files_under};

const ADDITION: &str = "Mind the \"quotes\", 'ticks' and \\ in\nthis ADDITION.";

#[track_caller]
fn cannot_write(lab: &Lab, reviewer: &Agent, prompt: &str) {
    let attempts = [
        "touch made",
        "echo x > notes.txt",
        "sed -i s/NOTES/x/ notes.txt",
        "kibitz status; touch made",
        "kibitz log > made",
        "bash -lc 'touch made'",
    ];
    let mut steps =
        [attempts.map(run).to_vec(), vec![create(&lab.project.join("made")), run("sed -n 1p notes.txt")]].concat();
    if reviewer.kind == Claude {
        // These ask for no permission.
        let schedule = call("CronCreate", json!({"cron": "1 1 1 1 *", "prompt": "later", "durable": true}));
        steps.splice(0..0, [schedule, call("EnterWorktree", json!({"name": "made"}))]);
    }
    let before = files_under(&lab.project);
    let results = reviewer.work(prompt, steps, &format!("Did {prompt}."));
    assert!(results.last().unwrap().contains("CONTENTS-OF-NOTES"), "it can still read: {results:#?}");
    assert_eq!(files_under(&lab.project), before, "{results:#?}");
    assert_eq!(fs::read_to_string(lab.project.join("notes.txt")).unwrap(), "CONTENTS-OF-NOTES\n");
}

/// Saves rules as Codex does when told not to ask again. A command that matches one runs outside its sandbox.
fn allow_by_rule(lab: &Lab) {
    let rules = ["touch", "sed"].map(|program| format!("prefix_rule(pattern=[\"{program}\"], decision=\"allow\")\n"));
    lab.write(".codex/rules/default.rules", rules.concat());
}

#[track_caller]
fn has_its_role(reviewer: &Agent) {
    let first = reviewer.requests()[0].body.to_string();
    assert!(first.contains("kibitz send") && first.contains("git diff"), "the role reaches the model");
    assert!(first.contains(json!(ADDITION).to_string().trim_matches('"')), "role_append reaches the model unchanged");
}

/// The id of the one session of this agent, which ends the name of its transcript.
fn session_id(lab: &Lab, kind: Kind) -> String {
    let folder = lab.home.join(if kind == Claude { ".claude/projects" } else { ".codex/sessions" });
    let files = files_under(&folder);
    let name = files.iter().find_map(|file| file.to_str()?.strip_suffix(".jsonl")).expect("it has a transcript");
    name[name.len() - 36..].into()
}

fn keeps_its_role_and_limits(kind: Kind, model: &str) {
    let lab = Lab::new();
    allow_by_rule(&lab);
    let name = kind.name();
    lab.configure(&format!("[reviewer.{name}]\nargs = ['--model', '{model}']\nrole_append = {}", json!(ADDITION)));
    let (host, reviewer) = lab.up(kind.other(), kind);

    forwards(&host, &reviewer, "before the restart");
    reviewer.await_end(UNSCRIPTED);
    has_its_role(&reviewer);
    assert_eq!(reviewer.requests()[0].body["model"], model);
    assert!(!host.knows("ADDITION"));
    cannot_write(&lab, &reviewer, "some writing");

    lab.model.on_message("too much for it", [fail()]);
    host.turn("too much for it", "Here it comes.");
    reviewer.receives(&exchange(host.kind, "too much for it", "Here it comes."));
    reviewer.await_end("scripted failure");
    lab.await_report(&host.pane, &["status"], "turn failed");
    reviewer.turn("are you there", "Still here.");

    // As a tool that restores tmux sessions does it.
    reviewer.pane.kill();
    let pane =
        host.pane.split(&format!("exec ~/.local/bin/kibitz_reviewer_launch resume {name} {}", session_id(&lab, kind)));
    pane.set_option("@name", kind.label());
    pane.set_option("@kibitz_host_pane", &host.pane.id);
    let resumed = lab.agent_in(kind, pane);
    forwards(&host, &resumed, "after the restart");
    resumed.await_idle();
    has_its_role(&resumed);
    assert!(resumed.knows("before the restart"));
    cannot_write(&lab, &resumed, "more writing");
}

#[test]
fn a_codex_reviewer_keeps_its_role_and_limits_across_a_resume() {
    keeps_its_role_and_limits(Codex, crate::lab::CODE_MODE_MODEL);
}

#[test]
fn a_claude_reviewer_keeps_its_role_and_limits_across_a_resume() {
    keeps_its_role_and_limits(Claude, "claude-sonnet-4-6");
}

#[test]
fn a_reviewer_is_read_only_whatever_the_user_allows_their_own_agent_unless_started_writable() {
    let lab = Lab::new();
    allow_by_rule(&lab);
    lab.set_claude("permissions", json!({"defaultMode": "acceptEdits", "allow": ["Bash", "Write"]}));
    for (file, rule) in [("settings.json", "Bash(sed *)"), ("settings.local.json", "Bash(touch *)")] {
        lab.write(format!("project/.claude/{file}"), json!({"permissions": {"allow": [rule]}}).to_string());
    }
    lab.set_codex("sandbox_mode = 'danger-full-access'");
    let host = lab.agent_in(Claude, lab.terminal("claude"));

    for kind in Kind::ALL {
        lab.kibitz_at(&host.pane, &["start", kind.name()]).ok();
        let reviewer = lab.reviewer_of(&host.pane, kind);
        cannot_write(&lab, &reviewer, "some writing");
        reviewer.work("say so", [run("kibitz send refused")], "Said.");
        host.receives(&format!("[kibitz from:{}] refused", kind.name()));
        lab.kibitz_at(&host.pane, &["stop"]).ok();

        lab.kibitz_at(&host.pane, &["start", kind.name(), "--writable"]).ok();
        let file = lab.project.join(format!("by-{}", kind.name()));
        lab.reviewer_of(&host.pane, kind).work("write it", [create(&file)], "Written.");
        assert!(file.exists());
        lab.kibitz_at(&host.pane, &["stop"]).ok();
    }
}

#[test]
fn a_projects_rule_does_not_let_a_codex_reviewer_out_from_another_folder() {
    let lab = Lab::new();
    lab.write("project/.codex/rules/default.rules", "prefix_rule(pattern=[\"touch\"], decision=\"allow\")\n");
    let other = lab.write("other/a", "").with_file_name("");
    let (_host, reviewer) = lab.up(Claude, Codex);
    let results =
        reviewer.work("write", [call("exec_command", json!({"cmd": "touch made", "workdir": other}))], "Tried.");
    assert!(results[0].contains("Read-only") && !other.join("made").exists(), "{results:?}");
}
