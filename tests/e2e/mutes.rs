//! How far a mute reaches, and what it leaves alone.

use serde_json::json;

use crate::pair::{Pair, assert_mentions, await_message};
use crate::support::protocol::Role;
use crate::support::{Entry, Kind, Request, wait_until};

fn report(task: &str) -> Entry {
    Entry::Absorbed(format!("<task-notification>\n<task-id>{task}</task-id>\n</task-notification>"))
}

#[test]
fn a_prompt_during_a_queued_muted_turn_is_muted_with_it_and_the_user_is_told() {
    let pair = Pair::usual();
    pair.host.turn("first /mute", "One.");
    // Claude Code runs a queued prompt under an id that no hook announced.
    pair.host.write(Entry::Begin);
    pair.host.write(Entry::Prompt("secret /mute".into()));
    let told = pair.host.fire("UserPromptSubmit", json!({"prompt": "and this /tee"}));
    assert_mentions(format!("{told:?}"), &["came during a muted turn"]);
    pair.host.write(Entry::Reply("Two.".into()));
    pair.host.write(Entry::End);
    pair.host.turn("last", "Three.");
    assert_eq!(pair.reviewer.await_prompts(1), [pair.exchange("last", "Three.")]);
}

#[test]
fn a_subagent_that_a_muted_turn_left_running_cannot_send() {
    let pair = Pair::usual();
    for (prompt, task) in [("look into it /mute", "quiet"), ("look into it", "open")] {
        pair.host.submit(prompt);
        pair.host.request(Request::Launch(task.into()));
        pair.host.finish("Started.");
    }
    for tool in ["Bash", "Monitor"] {
        let denied = |task, command| {
            let call = json!({"agent_id": task, "tool_name": tool, "tool_input": {"command": command}});
            format!("{:?}", pair.host.fire("PreToolUse", call)).contains("deny")
        };
        assert!(denied("quiet", "cd src && kibitz send found it"));
        assert!(!denied("quiet", "kibitz status") && !denied("open", "kibitz send found it"));
    }
}

#[test]
fn a_turn_that_takes_in_the_report_of_a_tee_turns_task_is_still_forwarded() {
    let pair = Pair::usual();
    pair.host.submit("run the tests /tee");
    pair.host.request(Request::Launch("tests".into()));
    pair.host.finish("Started.");
    pair.host.submit("fix it");
    pair.host.write(report("tests"));
    pair.host.finish("Fixed.");
    assert_eq!(pair.reviewer.await_prompts(2)[1], pair.exchange("fix it", "Fixed."));
}

#[test]
fn a_turn_that_takes_in_the_report_of_an_unknown_task_is_withheld_and_the_user_is_told() {
    let pair = Pair::usual();
    pair.host.submit("fix it");
    pair.host.write(report("from-before-a-clear"));
    assert_mentions(format!("{:?}", pair.host.finish("Fixed.")), &["nothing was sent", "background task"]);
}

#[test]
fn a_message_that_fails_because_of_a_restart_is_announced() {
    let pair = Pair::usual();
    pair.reviewer.draft("half a thought");
    pair.host.turn("fix it", "Fixed.");
    pair.host.kibitz(&["restart"]).ok();
    await_message(&pair.host, "failed");
    assert_mentions(format!("{:?}", pair.host.submit("next")), &["failed", "kibitz outbox"]);
}

#[test]
fn a_new_pair_does_not_begin_paused() {
    let pair = Pair::usual();
    for command in ["pause", "stop", "start"] {
        pair.host.kibitz(&[command]).ok();
    }
    pair.host.turn("fix it", "Fixed.");
    let status = pair.host.kibitz(&["status", "--json"]).json();
    assert!(status["turns"][0]["message"].is_string(), "{status}");
}

#[test]
fn a_shell_that_a_muted_turn_left_running_cannot_send_however_the_turn_ended() {
    let endings = [Request::Finish("Started.".into()), Request::Fail, Request::Interrupt];
    for (kind, ending) in Kind::ALL.into_iter().flat_map(|kind| endings.clone().map(|ending| (kind, ending))) {
        let pair = Pair::hosted_by(kind);
        let job = |name: &str| {
            // The pause outlasts the tick by which the system counts a start.
            let line =
                format!("sleep 0.05; touch ~/{name}; while [ -e ~/{name} ]; do sleep 0.02; done; kibitz send SECRET");
            let (host, flag) = (pair.host.clone(), pair.world.home.join(name));
            let running = std::thread::spawn(move || host.run(&["sh", "-c", &line], "", Role::Command));
            wait_until("the shell", || flag.exists());
            move || {
                std::fs::remove_file(flag).unwrap();
                assert_mentions(running.join().unwrap().fails(1), &["a muted turn's background task is still running"]);
            }
        };
        pair.host.submit("start them /mute");
        let [at_once, in_a_later_turn] = ["first", "second"].map(job);
        pair.host.request(ending);
        at_once();
        pair.host.shell("kibitz send by the user").ok();
        pair.host.submit("go on");
        in_a_later_turn();
        pair.host.tool("kibitz send by the model").command.unwrap().ok();
        assert!(!pair.reviewer.await_prompt_with("by the model").concat().contains("SECRET"));
    }
}
