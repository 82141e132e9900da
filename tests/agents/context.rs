//! The `context` policy: the meter, and an armed pane that hands off, clears and resumes.

use serde_json::json;

use crate::lab::{Gate, Lab, call, run, say};
use crate::support::Kind::{Claude, Codex};
use crate::support::wait_until;

fn lab() -> Lab {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    lab.kibitz(&["policy", "enable", "context", "--yes"]).ok();
    lab.advance_clock(0);
    lab
}

fn logged(lab: &Lab, text: &str) -> usize {
    std::fs::read_to_string(lab.state_dir().join("v1/log")).unwrap_or_default().matches(text).count()
}

#[track_caller]
fn await_logged(lab: &Lab, text: &str, count: usize) {
    wait_until(&format!("{count} of {text:?} in the log"), || logged(lab, text) >= count);
}

#[test]
fn an_armed_claude_goes_through_two_cycles_by_itself() {
    let lab = lab();
    lab.write("project/.kibitz/handoff.md", "RESUME NOW: step 1\n");
    // Each session's catch-up has it read the handoff, write the next, and clear.
    let work = "cat .kibitz/handoff.md; grep -q 'step 1' .kibitz/handoff.md && next='RESUME NOW: step 2' || next=COMPLETE; \
                grep -q COMPLETE .kibitz/handoff.md || { echo \"$next\" > .kibitz/handoff.md && kibitz pass && kibitz clear; }";
    lab.write("project/work.sh", work);
    let gate = Gate::default();
    lab.model.on_message("Read the handoff", [run("sh work.sh"), say("Handed off.").behind(&gate)]);
    let claude = lab.agent_in(Claude, lab.terminal("kibitz arm run -- claude"));

    // The first clear falls due while its turn is still running.
    gate.await_model();
    await_logged(&lab, "6 bytes, queued", 1);
    lab.await_report(&claude.pane, &["inspect", "screen", "--pane", &claude.pane.id], "ready");
    assert_eq!(logged(&lab, " typed"), 1);
    gate.open();

    await_logged(&lab, "autosend=DONE", 3);
    claude.await_end("Handed off.");
    lab.await_all_received();
    let requests = claude.requests();
    let read: Vec<_> =
        requests.iter().filter_map(|request| request.news.result.as_ref()?.output.lines().next()).collect();
    assert_eq!(read, ["RESUME NOW: step 1", "RESUME NOW: step 2", "COMPLETE"]);
    let last = requests.last().unwrap().body.to_string();
    assert!(last.contains("was just cleared") && !last.contains("RESUME NOW: step"));
    assert_eq!((logged(&lab, "clear=DONE"), logged(&lab, "cycle=2"), logged(&lab, " typed")), (2, 1, 5));
}

#[test]
fn nothing_is_typed_into_an_unarmed_or_halted_claude_and_a_subagent_cannot_clear() {
    let lab = lab();
    lab.write("project/.kibitz/handoff.md", "RESUME NOW: wait\n");
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    let results = claude.work("clear yourself", [run("kibitz pass && kibitz clear")], "Refused.");
    assert!(results[0].contains("Exit code 3"), "{results:?}");
    await_logged(&lab, "autosend=SKIPPED reason=unarmed", 1);

    claude.shell("kibitz arm on");
    lab.model.on("errand", [run("kibitz clear"), say("Tried.")]);
    let errand = json!({"description": "try", "prompt": "an errand", "subagent_type": "general-purpose"});
    claude.begin("delegate", [call("Agent", errand), say("Delegated.")]);
    await_logged(&lab, "clear=REFUSED reason=subagent", 1);
    claude.await_end("Delegated.");

    claude.work("nest", [run("claude -p hello")], "Nested.");
    await_logged(&lab, "autosend=SKIPPED reason=not-pane-owner", 1);

    claude.work("clear, then halt", [run("kibitz clear && kibitz halt")], "Halted.");
    await_logged(&lab, "clear=ABORTED reason=halted", 1);
    claude.submit("/clear");
    await_logged(&lab, "autosend=SKIPPED reason=halted", 1);
    lab.advance_clock(60);
    claude.turn("still there?", "Yes.");
    claude.has_nothing_new();
    assert_eq!(logged(&lab, " typed"), 0);
}

#[test]
fn a_draft_or_a_prompt_that_was_still_queued_calls_a_clear_off() {
    let lab = lab();
    lab.write("project/.kibitz/handoff.md", "RESUME NOW: wait\n");
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    claude.shell("kibitz arm on");

    let gate = Gate::default();
    claude.begin("hand off", [run("kibitz pass && kibitz clear").behind(&gate)]);
    gate.await_model();
    claude.queue("one more thing");
    gate.open();
    await_logged(&lab, "clear=ABORTED reason=user-prompt", 1);
    claude.await_end("Noted.");

    let gate = Gate::default();
    claude.begin("now then", [run("kibitz pass && kibitz clear"), say("Handed off.").behind(&gate)]);
    gate.await_model();
    claude.draft("half a thought");
    gate.open();
    await_logged(&lab, "is called off: draft", 1);
    assert!(claude.shows("half a thought") && logged(&lab, " typed") == 0);
}

#[test]
fn the_user_can_clear_a_pane_that_is_too_narrow_for_its_status_line() {
    let lab = lab();
    lab.write("project/.kibitz/handoff.md", "COMPLETE\n");
    lab.write("project/.kibitz/persona", "the night shift crew");
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    claude.pane.run("resize-window", &["-x", "44"]);
    claude.turn("first", "One.");
    claude.submit("!kibitz arm on && kibitz pass && kibitz clear");
    await_logged(&lab, "clear=DONE", 1);
}

#[test]
fn a_still_claude_is_nudged() {
    let lab = lab();
    lab.kibitz(&["policy", "set", "context", "heartbeat_seconds", "1"]).ok();
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    claude.shell("kibitz arm on");
    assert!(claude.next_message().contains("has been still"));
    await_logged(&lab, "nudge=DONE", 1);
}

#[test]
fn work_that_the_user_stopped_with_esc_is_not_nudged() {
    let lab = lab();
    lab.kibitz(&["policy", "set", "context", "heartbeat_seconds", "1"]).ok();
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    let gate = Gate::default();
    claude.begin("a long job", [run("kibitz arm on"), say("Never said.").behind(&gate)]);
    gate.await_model();
    claude.press_until("Escape", || claude.shows("Interrupted"));
    await_logged(&lab, "nudge=SKIPPED reason=turn-interrupted", 1);
    claude.has_nothing_new();
}

#[test]
fn a_codex_that_arms_itself_from_its_sandbox_is_nudged() {
    let lab = lab();
    lab.kibitz(&["policy", "set", "context", "heartbeat_seconds", "1"]).ok();
    let codex = lab.agent_in(Codex, lab.terminal("codex --no-daemon -s read-only -a never"));
    codex.work("arm yourself", [run("kibitz arm on")], "Armed.");
    while !codex.next_message().contains("has been still") {}
    await_logged(&lab, "nudge=DONE", 1);
}

#[test]
fn the_meter_agrees_with_what_claudes_model_reported() {
    let lab = lab();
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    claude.pane.await_text("ctx ?");
    lab.model.report_input_tokens(155_300);
    claude.turn("fill it", "Filled.");
    claude.pane.await_text("ctx 155k/~398k (39%)");
    let results = claude.work("measure", [run("kibitz context")], "Measured.");
    assert!(results[0].starts_with("context: 155300 tok = 39.0% of ~398k"), "{results:?}");

    claude.submit("/compact");
    claude.await_end("Compacted");
    claude.pane.await_text("ctx ?");
    let results = claude.work("test yourself", [run("kibitz selftest")], "Tested.");
    assert!(results[0].contains("reached this session's stream") && results[0].contains("PARTIAL"), "{results:?}");
}

#[test]
fn the_meter_agrees_with_what_codexs_model_reported_from_inside_the_sandbox() {
    let lab = lab();
    let codex = lab.agent_in(Codex, lab.terminal("codex --no-daemon -s read-only -a never"));
    lab.model.report_input_tokens(129_190);
    codex.turn("fill it", "Filled.");
    let results = codex.work("measure", [run("kibitz context")], "Measured.");
    assert!(results[0].contains("context: 129200 tok = 50.0% of 258k"), "{results:?}");
}

#[test]
fn a_first_prompt_calls_the_catch_up_off_in_both_agents() {
    let lab = lab();
    lab.write("project/.kibitz/handoff.md", "RESUME NOW: old work\n");
    lab.kibitz(&["policy", "set", "context", "catch_up_seconds", "600"]).ok();
    for (count, (kind, program)) in [(Claude, "claude"), (Codex, "codex --no-daemon")].into_iter().enumerate() {
        let agent = lab.agent_in(kind, lab.terminal(&format!("kibitz arm run -- {program}")));
        agent.turn("new work", "On it.");
        await_logged(&lab, "autosend=ABORTED reason=user-prompt", count + 1);
    }
}

#[test]
fn claudes_clear_waits_for_its_background_shell_and_its_model_cannot_end_a_halt() {
    let lab = lab();
    lab.write("project/.kibitz/handoff.md", "COMPLETE\n");
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    let results = claude.work("halt and go on", [run("kibitz halt && kibitz halt --off")], "Refused.");
    assert!(results[0].contains("only the user"), "{results:?}");
    claude.shell("kibitz halt --off && kibitz arm on");

    claude.work("hand off", [lab.background_job("build"), run("kibitz pass && kibitz clear")], "Handed off.");
    await_logged(&lab, "clear=WAITING", 1);
    assert_eq!(logged(&lab, " typed"), 0);
    lab.finish_job("build");
    await_logged(&lab, "clear=DONE", 1);
}

#[test]
fn claudes_watcher_does_not_hold_up_its_clear_or_outlive_it() {
    let lab = lab();
    lab.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    lab.write("project/.kibitz/handoff.md", "COMPLETE\n");
    let claude = lab.agent_in(Claude, lab.terminal("claude"));
    claude.shell("kibitz arm on && kibitz workstream new x");
    let watch = call("Bash", json!({"command": "kibitz watch --workstream x >~/seen", "run_in_background": true}));
    let watching = run("until [ -s ~/seen ]; do sleep 0.1; done");
    lab.model.on_message("Read the handoff", [run("kibitz pass && kibitz clear"), say("Again.")]);
    claude.begin("hand off", [watch, watching, run("kibitz pass && kibitz clear"), say("Handed off.")]);
    wait_until("two clears", || {
        lab.advance_clock(1);
        std::thread::sleep(std::time::Duration::from_millis(200));
        logged(&lab, "clear=DONE") >= 2
    });
    assert_eq!(logged(&lab, "clear=WAITING"), 0);
}
