//! `kibitz outbox`, `status` and `log`: nothing is lost and nothing is silent. Also the bounds on state.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::SystemTime;

use kibitz::limits;
use serde_json::{Value, json};

use crate::pair::{NOTHING, Pair, assert_mentions, await_message, await_settled, id_of, outbox};
use crate::support::{Kind, Request, World, files_under, wait_for, wait_until};

/// A pair whose reviewer has a draft, with an exchange waiting for each of `prompts`.
fn holding(prompts: &[&str]) -> Pair {
    let pair = Pair::usual();
    pair.reviewer.draft("half a thought");
    for prompt in prompts {
        pair.host.turn(prompt, "Yes.");
    }
    await_message(&pair.host, "held");
    pair
}

#[test]
fn the_outbox_lists_what_waits_and_why_and_show_prints_it() {
    let pair = holding(&["one", "two"]);
    let messages = outbox(&pair.host);
    assert_eq!(messages.len(), 2);
    assert_mentions(pair.host.kibitz(&["outbox"]).ok(), &[id_of(&messages[0]), id_of(&messages[1]), "held", "draft"]);
    assert_eq!(outbox(&pair.reviewer).len(), 2);
    let shown = pair.host.kibitz(&["outbox", "show", id_of(&messages[1])]).ok();
    assert!(shown.contains(&pair.exchange("two", "Yes.")), "{shown}");
}

#[test]
fn a_dropped_message_is_never_typed() {
    let pair = holding(&["one", "two", "three"]);
    let messages = outbox(&pair.host);
    for message in [&messages[0], &messages[2]] {
        pair.host.kibitz(&["outbox", "drop", id_of(message)]).ok();
    }
    pair.reviewer.clear_draft();
    assert_eq!(pair.delivered(), [pair.exchange("two", "Yes.")]);
}

#[test]
fn drop_all_empties_this_pairs_outbox_and_no_other() {
    let pair = holding(&["one", "two"]);
    let (other_host, other_reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    other_reviewer.draft("half a thought");
    other_host.turn("elsewhere", "Yes.");
    pair.host.kibitz(&["outbox", "drop", "--all"]).ok();
    pair.reviewer.clear_draft();
    other_reviewer.clear_draft();
    assert_eq!(pair.delivered(), NOTHING);
    assert_eq!(other_reviewer.await_prompts(1), [pair.exchange("elsewhere", "Yes.")]);
}

#[test]
fn retry_sends_a_failed_message_to_the_pairs_new_reviewer() {
    let pair = holding(&["one"]);
    pair.host.kibitz(&["restart"]).ok();
    let message = await_message(&pair.host, "failed");
    pair.host.kibitz(&["outbox", "retry", id_of(&message)]).ok();
    let reviewer = pair.world.agent_in(pair.world.tmux.panes().pop().unwrap());
    assert_eq!(reviewer.await_prompts(1), [pair.exchange("one", "Yes.")]);
}

#[test]
fn an_unknown_message_id_is_an_error() {
    let pair = holding(&["one"]);
    for action in ["show", "retry", "drop", "paste"] {
        for id in ["nosuchid", "../../log"] {
            assert_mentions(pair.host.kibitz(&["outbox", action, id]).fails(1), &["[kibitz] error:"]);
        }
    }
    assert_eq!(outbox(&pair.host).len(), 1);
}

#[test]
fn paste_will_not_type_into_a_shell() {
    let pair = holding(&["touch ran"]);
    pair.reviewer.become_shell();
    let message = await_message(&pair.host, "failed");
    pair.host.kibitz(&["outbox", "paste", id_of(&message)]).fails(1);
    assert!(!pair.reviewer.pane.screen().contains("touch"));
}

#[test]
fn status_says_what_became_of_the_last_five_turns() {
    let pair = Pair::usual();
    pair.host.turn("both /tee", "Too old to be listed.");
    pair.host.turn("quietly /mute", "Private.");
    pair.host.shell("true");
    pair.host.turn("fix it", "Fixed.");
    pair.delivered();
    pair.host.kibitz(&["pause"]).ok();
    pair.host.turn("dropped", "Yes.");
    pair.host.submit("delegate");
    pair.host.request(Request::Launch("a".into()));
    pair.host.finish("Started.");

    let outcomes = ["muted", "a command", "received", "paused", "waiting on a background task"];
    for agent in [&pair.host, &pair.reviewer] {
        let status = agent.kibitz(&["status"]).ok();
        assert_mentions(&status, &outcomes);
        assert!(!status.contains("/tee"), "{status}");
    }
    let status = pair.host.kibitz(&["status", "--json"]).json();
    assert_eq!(status["turns"].as_array().unwrap().len(), 5, "{status:#}");
    assert_mentions(status.to_string(), &outcomes);
}

#[test]
fn status_says_when_the_reviewers_turn_failed() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.reviewer.set(crate::support::Quirk::StayBusy, true);
        pair.host.turn("fix it", "Fixed.");
        pair.delivered();
        pair.reviewer.request(Request::Fail);
        assert_mentions(pair.host.kibitz(&["status"]).ok(), &["the reviewer's turn failed"]);
    }
}

#[test]
fn status_shows_each_agents_state_and_the_queue_also_on_one_line() {
    let pair = holding(&["one", "two"]);
    pair.host.submit("a long job");
    assert_mentions(pair.host.kibitz(&["status"]).ok(), &["claude", "busy", "codex", "draft", "held"]);
    let line = pair.host.kibitz(&["status", "--line"]).ok();
    assert_eq!(line.lines().count(), 1, "{line}");
    assert_mentions(line, &["codex", "draft", "1 held", "1 queued"]);
}

#[test]
fn log_follows_new_lines() {
    let world = World::preinstalled();
    let in_tmux = world.agent(Kind::Claude);
    let followed = world.home.join("followed");
    let mut command = world.command(world.program("kibitz"));
    command.args(["log", "-f"]).stdin(Stdio::null()).stdout(File::create(&followed).unwrap());
    let mut follower = command.spawn().unwrap();
    for count in 1..=2 {
        in_tmux.kibitz_run(&["stop"], "not JSON").ok();
        wait_for("the line to be followed", || {
            let text = fs::read_to_string(&followed).unwrap();
            if text.matches("payload").count() >= count { Ok(()) } else { Err(text) }
        });
    }
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(fs::read_to_string(&followed).unwrap(), world.kibitz(&["log"]).ok());
}

#[test]
fn a_full_queue_refuses_more_and_says_so() {
    let pair = holding(&["first"]);
    let stop = |number: usize| pair.host.fire("Stop", json!({"last_assistant_message": format!("Reply {number}.")}));
    for number in 1..limits::QUEUE_MESSAGES {
        stop(number);
    }
    assert_eq!(outbox(&pair.host).len(), limits::QUEUE_MESSAGES);
    assert_mentions(stop(0).system_messages(), &["full"]);
    let waiting = outbox(&pair.host).into_iter().filter(|message| message["state"] != "failed");
    assert_eq!(waiting.count(), limits::QUEUE_MESSAGES);
}

#[test]
fn only_the_newest_failed_messages_are_kept() {
    let pair = Pair::usual();
    pair.reviewer.become_shell();
    pair.reviewer.pane.enter("echo a $0 here");
    pair.reviewer.pane.await_text("a sh here");
    pair.host.turn("first", "Yes.");
    let first = await_message(&pair.host, "failed");
    let stop = |number: usize| pair.host.fire("Stop", json!({"last_assistant_message": format!("Reply {number}.")}));
    let kept = || {
        let messages = await_settled(&pair.host);
        (messages.len(), messages.iter().any(|message| id_of(message) == id_of(&first)))
    };
    (1..limits::QUEUE_MESSAGES).for_each(|number| drop(stop(number)));
    assert_eq!(kept(), (limits::QUEUE_MESSAGES, true));
    stop(0);
    assert_eq!(kept(), (limits::QUEUE_MESSAGES, false));
}

#[test]
fn the_log_never_outgrows_two_files() {
    let world = World::preinstalled();
    let agent = world.agent(Kind::Claude);
    let log = world.state_dir().join("v1/log");
    for _ in 0..3 {
        agent.kibitz_run(&["stop"], "not JSON").ok();
        let line = fs::read(&log).unwrap();
        fs::write(&log, line.repeat(limits::LOG_BYTES as usize / line.len())).unwrap();
        agent.kibitz_run(&["stop"], "not JSON").ok();
    }
    let bytes: u64 = files_under(&world.state_dir()).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes < 2 * limits::LOG_BYTES, "{bytes} bytes");
    assert_mentions(world.kibitz(&["log"]).ok(), &["payload"]);
}

fn read_json(file: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

#[test]
fn old_state_is_cleaned_up() {
    let pair = holding(&["an old prompt"]);
    let session = pair.host.identity().session;
    pair.reviewer.pane.kill();
    await_message(&pair.host, "failed");
    pair.host.pane.split("exec sh");
    pair.host.pane.kill();
    wait_until("the courier to exit", || pair.world.processes().is_empty());
    let traces = || -> Vec<_> {
        let holds_text = |file: &_| fs::read_to_string(file).is_ok_and(|text| text.contains("an old prompt"));
        let files = files_under(&pair.world.state_dir()).into_iter();
        files.filter(|file| holds_text(file) || file.to_str().unwrap().contains(&session)).collect()
    };
    assert!(!traces().is_empty());
    for file in files_under(&pair.world.state_dir()) {
        // A message carries its own date.
        if let Some(mut message) = read_json(&file).filter(|content| content["created"].is_u64()) {
            message["created"] = json!(0);
            fs::write(&file, message.to_string()).unwrap();
        }
        File::open(file).unwrap().set_modified(SystemTime::now() - 2 * limits::STATE_AGE).unwrap();
    }

    let host = pair.world.agent(Kind::Claude);
    host.kibitz(&["start"]).ok();
    host.turn("a new prompt", "Yes.");
    wait_for("old state to go", || if traces().is_empty() { Ok(()) } else { Err(format!("{:#?}", traces())) });
}
