//! Each reply goes out with the prompts that it answers, or not at all.

use serde_json::json;

use crate::lab::{CODE_MODE_MODEL, Gate, Lab, UNSCRIPTED, call, create, fail, forwards, run, say};
use crate::support::Kind::{Claude, Codex};
use crate::support::exchange;

#[test]
fn claude_commands_compaction_and_clear_send_nothing_and_disturb_nothing() {
    let lab = Lab::new();
    lab.write(".claude/commands/tidy.md", "EXPANDED-BODY $ARGUMENTS");
    let (host, reviewer) = lab.up(Claude, Codex);
    forwards(&host, &reviewer, "an ordinary prompt");

    host.shell("git status");
    lab.model.on("EXPANDED-BODY", [say("Tidied.")]);
    host.submit("/tidy up");
    host.await_end("Tidied.");
    forwards(&host, &reviewer, "/etc/hosts looks wrong");
    forwards(&host, &reviewer, "what is a <task-notification> for");

    host.submit("/compact");
    host.await_end("Compacted");
    forwards(&host, &reviewer, "after compaction");

    host.submit("/clear");
    host.await_gone("after compaction");
    forwards(&host, &reviewer, "after clearing");
    // The same words in a new turn are not a duplicate.
    host.submit("after clearing");
    reviewer.receives(&exchange(Claude, "after clearing", "Answer to after clearing."));
}

#[test]
fn claude_prompts_that_are_absorbed_queued_interrupted_or_failed_get_the_right_reply() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Claude, Codex);

    let gate = host.stall("look around", [run("ls"), say("Did both.")]);
    host.queue("and count them");
    gate.open();
    reviewer.receives(&exchange(Claude, "look around\n\nand count them", "Did both."));
    host.await_idle();

    let gate = host.stall("the first", [say("First done.")]);
    lab.model.on("the third", [say("Rest done.")]);
    host.queue("the second");
    host.queue("the third");
    gate.open();
    reviewer.receives(&exchange(Claude, "the first", "First done."));
    reviewer.receives(&exchange(Claude, "the second\n\nthe third", "Rest done."));
    host.await_idle();

    let gate = Gate::default();
    host.begin("a long job", [run("ls"), say("Never said.").behind(&gate)]);
    gate.await_model();
    host.pane.keys(&["Escape"]);
    host.await_end("Interrupted");
    forwards(&host, &reviewer, "after the interrupt");

    // Before any output, an interrupt hands the prompt back as a draft.
    host.stall("second thoughts", [say("Never said.")]);
    host.pane.keys(&["Escape"]);
    host.pane.await_text("❯\u{a0}second thoughts");
    host.clear_draft();
    forwards(&host, &reviewer, "after taking it back");

    host.begin("doomed", [fail()]);
    host.await_end("scripted failure");
    forwards(&host, &reviewer, "after the error");
}

#[test]
fn claude_background_work_is_forwarded_once_it_ends_under_the_prompt_that_began_it() {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    let (host, reviewer) = lab.up(Claude, Codex);

    host.work("run the build", [lab.background_job("build")], "It is running.");
    lab.await_report(&host.pane, &["status"], "background");
    forwards(&host, &reviewer, "meanwhile");
    lab.model.on("<task-notification>", [say("The build passed.")]);
    lab.finish_job("build");
    reviewer.receives(&exchange(Claude, "run the build", "The build passed."));
    host.await_idle();

    let gate = Gate::default();
    lab.model.on("the errand", [run("ls"), say("What the subagent found.").behind(&gate)]);
    let errand = call("Agent", json!({"description": "Errand", "prompt": "the errand"}));
    host.begin("delegate it", [errand, say("Delegated.")]);
    host.pane.await_text("Delegated.");
    lab.model.on("<task-notification>", [say("The subagent is done.")]);
    gate.open();
    reviewer.receives(&exchange(Claude, "delegate it", "The subagent is done."));
    host.await_idle();

    forwards(&host, &reviewer, "afterwards");
}

#[test]
fn codex_steers_commands_interrupts_errors_and_rewinds_get_the_right_reply() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Codex, Claude);

    let gate = host.stall("look around", [run("ls")]);
    host.begin("and count them", [say("Did both.")]);
    host.pane.await_text("and count them");
    gate.open();
    reviewer.receives(&exchange(Codex, "look around\n\nand count them", "Did both."));
    host.await_idle();

    host.shell("git status");
    forwards(&host, &reviewer, "/etc/hosts looks wrong");

    host.stall("a long job", [say("Never said.")]);
    host.pane.keys(&["Escape"]);
    host.await_end("interrupted");
    forwards(&host, &reviewer, "after the interrupt");

    host.begin("doomed", [fail()]);
    host.await_end("scripted failure");
    forwards(&host, &reviewer, "after the error");

    host.submit("/compact");
    host.await_end("ompacted");
    assert!(!reviewer.knows(&format!("CODEX:\\n{UNSCRIPTED}")), "the summary is not a reply");
    forwards(&host, &reviewer, "after compaction");

    forwards(&host, &reviewer, "a wrong turn");
    host.rewind("a wrong turn");
    host.shell("kibitz relay");
    reviewer.receives("[kibitz from:codex]\n\nAnswer to after compaction.");
    forwards(&host, &reviewer, "after the rewind");
}

#[test]
fn codex_in_code_mode_forwards_its_files_and_not_its_subagents() {
    let lab = Lab::new();
    let host = lab.agent_in(Codex, lab.terminal(&format!("codex --no-daemon --model {CODE_MODE_MODEL}")));
    host.shell("kibitz start");
    let reviewer = lab.reviewer_of(&host.pane, Claude);

    host.work("add a file", [create(&lab.project.join("a.txt"))], "Added.");
    reviewer.receives(&format!("{}\n\nFILES:\na.txt", exchange(Codex, "add a file", "Added.")));

    let delegate = |name: &str| {
        let errand = json!({"task_name": name, "message": format!("errand {name}"), "fork_turns": "none"});
        [call("collaboration.spawn_agent", errand), call("collaboration.wait_agent", json!({}))]
    };
    host.work("delegate it", delegate("open"), "The subagent is done.");
    assert!(host.requests().iter().any(|request| !request.body.to_string().contains("add a file")), "a subagent ran");
    reviewer.receives(&exchange(Codex, "delegate it", "The subagent is done."));
    host.work("delegate quietly /mute", delegate("quiet"), "Between us.");

    // Only the user may lift a mute.
    host.work("pass that on", [run("kibitz relay")], "Tried.");
    reviewer.receives(&exchange(Codex, "pass that on", "Tried."));
    host.work("now leak /mute", [run("kibitz send a leak")], "Tried again.");

    host.submit("/clear");
    host.await_gone("Tried again.");
    forwards(&host, &reviewer, "after clearing");
}
