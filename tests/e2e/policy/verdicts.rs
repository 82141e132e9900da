//! Steering the agent, and being woken later.

use serde_json::{Value, json};

use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::{Kind, Outputs, Request, World, wait_until};

const GUARD: &[&str] = &[
    "on|prompt",
    "on|session-start",
    "on|pre-tool",
    "on|post-tool",
    "on|permission-request",
    "asks|verdicts:context|verdicts:deny|verdicts:ask",
];
const WAKER: &[&str] = &["on|stop|host", "asks|timer|send:reviewer|send:self|stash:session|verdicts:block-stop"];

fn ls() -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": "ls"}})
}

#[track_caller]
fn answer(outputs: &Outputs) -> Value {
    let [verdict] = &outputs.verdicts()[..] else { panic!("not one verdict: {outputs:#?}") };
    assert_eq!(verdict.as_object().unwrap().len(), 1, "{verdict}");
    verdict["hookSpecificOutput"].clone()
}

#[test]
fn each_verdict_reaches_each_agent_in_the_shape_that_it_accepts() {
    for kind in Kind::ALL {
        let world = World::installed();
        let agent = world.agent(kind);
        agent.submit("go");
        world.add_puppet("guard", GUARD);

        world.direct("guard", &["context|Mind \x1b[2J this."]);
        for (event, fields) in [
            ("SessionStart", json!({"source": "resume"})),
            ("UserPromptSubmit", json!({"prompt": "go"})),
            ("PreToolUse", ls()),
            ("PostToolUse", ls()),
        ] {
            let expected = json!({"hookEventName": event, "additionalContext": "Mind ␛[2J this."});
            assert_eq!(answer(&agent.fire(event, fields)), expected);
        }

        world.direct("guard", &["deny|Not {it}"]);
        let denied = agent.tool("touch made");
        let reason = r#"Not {"command":"touch made"}"#;
        let expected =
            json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason});
        assert_eq!(answer(&denied), expected);
        assert!(!world.project.join("made").exists());
        let decision = json!({"behavior": "deny", "message": r#"Not {"command":"ls"}"#});
        assert_eq!(answer(&agent.fire("PermissionRequest", ls()))["decision"], decision);

        world.direct("guard", &["ask|Sure?"]);
        let asked = answer(&agent.fire("PreToolUse", ls()));
        assert_eq!(asked["permissionDecision"], if kind == Kind::Claude { "ask" } else { "deny" });
        assert_mentions(asked["permissionDecisionReason"].to_string(), &["Sure?"]);
    }
}

#[test]
fn a_denial_outranks_a_question_and_every_context_is_added() {
    let world = World::installed();
    for (name, step) in [("a", "ask|A"), ("b", "deny|B"), ("c", "context|C"), ("d", "deny|D"), ("e", "context|E")] {
        world.add_puppet(name, GUARD);
        world.direct(name, &[step]);
    }
    let agent = world.agent(Kind::Claude);
    agent.submit("go");
    let merged = answer(&agent.fire("PreToolUse", ls()));
    let parts = ["permissionDecision", "permissionDecisionReason", "additionalContext"].map(|key| merged[key].clone());
    assert_eq!(parts, ["deny", "B\nD", "C\n\nE"]);
}

#[test]
fn a_blocked_stop_sends_nothing_and_the_exchange_goes_when_the_turn_ends() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.world.add_puppet("nag", WAKER);
        pair.world.direct("nag", &["send|reviewer|too early", "put|session|nagged|yes", "block|Run the tests."]);

        assert_eq!(
            pair.host.turn("fix it", "Done?").verdicts(),
            [json!({"decision": "block", "reason": "Run the tests."})]
        );
        assert!(pair.host.identity().busy);
        assert_eq!(pair.delivered(), NOTHING);
        assert_eq!(pair.world.stashed("nag").len(), 1);
        pair.host.finish("Tested.");
        assert_eq!(pair.delivered(), [pair.exchange("fix it", "Tested.")]);
    }
}

#[test]
fn a_timer_wakes_its_policy_once_with_its_note() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.world.add_puppet("forward", WAKER);
        pair.world.direct("forward", &["timer|50|the note"]);
        pair.world.policy(&["set", "forward", "later", "send|reviewer|woken by {it}"]).ok();
        pair.host.turn("one", "One.");
        pair.reviewer.await_prompts(1);
        assert_eq!(pair.delivered(), [format!("[kibitz from:{}]\n\nwoken by the note", kind.name())]);
        assert_eq!(pair.world.timers().len(), 0);
    }
}

#[test]
fn a_timer_is_dropped_when_its_agent_exits() {
    let pair = Pair::usual();
    pair.world.add_puppet("forward", WAKER);
    pair.world.direct("forward", &["timer|600000|the note"]);
    pair.host.turn("one", "One.");
    assert_eq!(pair.world.timers().len(), 1);
    pair.host.request(Request::Exit);
    wait_until("the timer to go", || pair.world.timers().is_empty());
    assert_eq!(pair.world.audited("forward")["used"]["timer"], 1);
}

#[test]
fn a_chain_of_timers_ends_when_its_policy_is_disabled_or_loses_the_grant() {
    for change in [&["disable", "forward"][..], &["revoke", "forward", "timer"]] {
        let pair = Pair::usual();
        pair.world.add_puppet("forward", WAKER);
        pair.world.direct("forward", &["timer|50|again"]);
        pair.world.policy(&["set", "forward", "later", "timer|50|again"]).ok();
        pair.host.turn("one", "One.");
        wait_until("the chain to run", || pair.world.audited("forward")["used"]["timer"].as_u64() > Some(4));
        pair.world.policy(change).ok();
        wait_until("the chain to end", || pair.world.timers().is_empty() && pair.world.processes().is_empty());
    }
}

#[test]
fn a_timer_call_that_keeps_failing_is_made_four_times_and_sends_nothing() {
    let pair = Pair::usual();
    pair.world.add_puppet("forward", WAKER);
    pair.world.direct("forward", &["timer|50|the note"]);
    pair.world.policy(&["set", "forward", "later", "send|reviewer|woken", "fail|not today"]).ok();
    pair.host.turn("one", "One.");
    wait_until("the last try", || pair.world.audited("forward")["failures"] == 4 && pair.world.processes().is_empty());
    assert!(pair.host.submit("two").system_messages().contains("not today"));
    assert!(pair.world.timers().is_empty() && pair.reviewer.prompts().is_empty());
}
