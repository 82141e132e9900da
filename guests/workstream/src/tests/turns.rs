use super::*;

fn step(kind: StepKind, text: &str, output: Option<&str>) -> Step {
    Step { kind, text: text.into(), failed: output.is_some(), output: output.map(Into::into) }
}

#[test]
fn a_turn_is_published_once_and_only_when_its_end_is_written() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    checkout.host.project.unclosed = true;
    checkout.finish("a", "Done.");
    assert_eq!(checkout.responses("x"), [""; 0]);
    checkout.host.project.unclosed = false;
    checkout.follow_up("a");
    assert_eq!(checkout.responses("x"), ["Done."]);

    let published = checkout.stored("turns/").clone();
    checkout.fire("a", Event::Prompt);
    checkout.finish("a", "Revised.");
    assert_eq!(checkout.responses("x"), ["Done."]);
    assert!(*checkout.stored("turns/") == published);
}

#[test]
fn a_kill_between_any_two_writes_neither_loses_nor_repeats_the_turn() {
    let writes = ["evidence/", "turns/", "feeds/", "members/"];
    for made in 0..writes.len() {
        let mut checkout = Checkout::shared();
        checkout.prompt("a", "work");
        let before = checkout.host.project.records.clone();
        checkout.finish("a", "First.");
        let unmade = |key: &String| writes[made..].iter().any(|prefix| key.starts_with(prefix));
        checkout.host.project.records.retain(|key, _| !unmade(key));
        checkout.host.project.records.extend(before.into_iter().filter(|(key, _)| unmade(key)));
        checkout.turn("c", "Second.");
        checkout.notice("a", "session-end", None);
        let mut responses = checkout.responses("x");
        responses.sort();
        assert_eq!(responses, ["First.", "Second."], "after {made} writes");
        assert_eq!(checkout.json("a", "turn list")["total"], 2);
    }
}

#[test]
fn a_turn_that_had_no_stop_is_caught_up_with_its_outcome() {
    let mut checkout = Checkout::shared();
    for state in [State::Interrupted, State::Failed, State::Done] {
        checkout.prompt("a", "work");
        checkout.host.turns.last_mut().unwrap().state = state;
    }
    checkout.prompt("a", "work");
    checkout.follow_up("a");
    assert_eq!(checkout.unread("c"), 3);
    checkout.notice("a", "session-end", None);
    let list = checkout.json("a", "turn list");
    let outcomes: Vec<_> = list["turns"].as_array().unwrap().iter().rev().map(|turn| &turn["outcome"]).collect();
    assert_eq!(outcomes, ["cancelled", "failed", "unknown", "abandoned"]);
}

#[test]
fn a_turn_muted_on_its_way_is_not_published() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    checkout.host.turns.last_mut().unwrap().muted = true;
    checkout.fire("a", Event::Prompt);
    checkout.fire("a", Event::Stop(false));
    checkout.follow_up("a");
    checkout.notice("a", "session-end", None);
    assert_eq!(checkout.responses("x"), [""; 0]);
    assert_eq!(checkout.json("c", "read context")["leases"], json!([]));
}

#[test]
fn a_turn_that_never_reaches_the_transcript_is_one_incident() {
    let mut checkout = Checkout::shared();
    let mut note = checkout.watcher("c");
    checkout.prompt("a", "work");
    checkout.fire("a", Event::Stop(false));
    checkout.host.turns.clear();
    (0..6).for_each(|_| checkout.turn("a", "Later."));
    assert_eq!(checkout.watch("c", &mut note).iter().filter(|event| *event == "incident").count(), 1);
}

#[test]
fn the_record_has_ordered_actions_and_the_evidence_has_the_rest() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    let steps = vec![
        step(StepKind::Said, "Looking.", None),
        step(StepKind::Edit, "src/a.rs", None),
        step(StepKind::Edit, "/etc/hosts", None),
        step(StepKind::Command, "cat > b <<E\nBODY\nE", None),
        step(StepKind::Tool, "Read", None),
        step(StepKind::Subagent, "look around", None),
        step(StepKind::Command, "cd x && cargo test -q", Some(&"failure ".repeat(1000))),
    ];
    checkout.host.project.steps.insert(checkout.count.to_string(), steps);
    checkout.host.turns.last_mut().unwrap().files = vec!["src/a.rs".into(), "/etc/hosts".into()];
    checkout.finish("a", "Nearly.");

    let id = checkout.json("c", "turn list")["turns"][0]["id"].as_str().unwrap().to_owned();
    let inner = |page: Value| serde_json::from_str::<Value>(page["text"].as_str().unwrap()).unwrap();
    let record = inner(checkout.json("c", &format!("read turn {id}")));
    let kinds: Vec<_> = record["actions"].as_array().unwrap().iter().map(|action| &action["kind"]).collect();
    assert_eq!(kinds, ["file_change", "file_change", "command", "tool", "other", "test"]);
    assert_eq!(
        json!([record["outcome"], record["changed_paths"], record["subagents"]["started"]]),
        json!(["partial", ["src/a.rs"], 1])
    );
    let evidence = inner(checkout.json("c", &format!("evidence show {}", record["evidence"].as_str().unwrap())));
    assert_eq!(json!([evidence["steps"][0]["text"], evidence["steps"][6]["output"]["cut"]]), json!(["Looking.", true]));
    let stored = format!("{:?}", checkout.host.project.records);
    assert!(!stored.contains("BODY") && !stored.contains("/etc"));
}

#[test]
fn only_a_peers_verdict_at_byte_zero_moves_the_gate() {
    let mut checkout = Checkout::shared();
    for (session, response, ruling) in [
        ("a", "Here it is.\nPLAN REQUEST v1: split the parser", "pending"),
        ("c", "Looks good. PLAN APPROVED", "pending"),
        ("c", "You wrote:\nPLAN REQUEST v1: split the parser", "pending"),
        ("a", "PLAN APPROVED", "pending"),
        ("c", "PLAN REVISE: add tests", "revise"),
        ("a", "PLAN REQUEST v2: with tests", "pending"),
        ("c", "PLAN APPROVED\nGo on.", "approved"),
        ("a", "CHECKPOINT 1: half way", "pending"),
        ("c", "CHECKPOINT 12 APPROVED", "pending"),
        ("c", "CHECKPOINT 1 APPROVED", "approved"),
        ("a", "Carrying on.", "approved"),
        ("a", "CHECKPOINT 2: nearly", "pending"),
        ("c", "DONE: reading it", "pending"),
        ("c", "CHECKPOINT 2 APPROVED", "approved"),
        ("c", "DONE: reviewing", "approved"),
    ] {
        checkout.turn(session, response);
        assert_eq!(checkout.json("b", "workstream gate x --json")["ruling"], ruling, "{response}");
    }
    checkout.turn("a", "DONE: all of it");
    assert!(checkout.run("a", "workstream gate").starts_with("done, says claude"));
}

#[test]
fn a_turn_that_a_watcher_began_wakes_no_watcher_but_is_unread() {
    let mut checkout = Checkout::shared();
    let mut note = checkout.watcher("c");
    checkout.prompt("a", "watch them");
    checkout.fire("a", Event::PreTool(call("m", "Monitor", json!({"command": "kibitz watch"}))));
    checkout.finish("a", "Watching.");
    checkout.begin("a", "").prompts[0].origin = Origin::WakeUp;
    checkout.finish("a", "Noted.");
    checkout.join("b", "/kibitz join x");
    assert_eq!((checkout.watch("c", &mut note), checkout.unread("c")), (vec!["join".into(), "turn".into()], 2));
}

#[test]
fn a_watchers_turn_line_is_at_most_4096_bytes_and_five_errors_end_it() {
    let mut checkout = Checkout::shared();
    let mut note = checkout.watcher("c");
    checkout.prompt("a", &"\x01".repeat(9000));
    checkout.host.turns.last_mut().unwrap().files = (0..20).map(|number| format!("{number:0290}")).collect();
    checkout.finish("a", &"\x01".repeat(9000));
    let line = said(checkout.round("c", "watch --json", &mut note));
    assert!(line.len() <= 4096 && serde_json::from_str::<Value>(&line).unwrap()["event"] == "turn");

    checkout.host.project.records.retain(|key, _| !key.starts_with("members/"));
    for round in 1..=5 {
        checkout.host.now += 2000;
        let Outcome::Output(output) = checkout.round("c", "watch", &mut note) else { panic!("no output") };
        assert!(output.stdout.starts_with("error "));
        assert_eq!((output.code, note.is_none()), (u8::from(round == 5), round == 5));
    }
}

#[test]
fn however_often_another_hook_blocks_the_stop_one_timer_follows_the_turn() {
    for pause_ms in [0, 40, 500] {
        let mut checkout = Checkout::shared();
        checkout.prompt("a", "work");
        checkout.follow_up("a");
        let mut timers = Vec::<(u64, String)>::new();
        for _ in 0..20 {
            checkout.fire("a", Event::Stop(true));
            for _ in 0..=pause_ms {
                let now = checkout.host.now;
                timers.extend(checkout.host.timers.drain(..).map(|(wait_ms, note)| (now + u64::from(wait_ms), note)));
                assert!(timers.len() <= 2, "{pause_ms}: {timers:?}");
                for (_, note) in timers.extract_if(.., |(due, _)| *due <= now).collect::<Vec<_>>() {
                    checkout.fire("a", Event::Timer(note));
                }
                checkout.host.now += 1;
            }
        }
        checkout.host.timers.extend(timers.into_iter().map(|(_, note)| (0, note)));
        checkout.finish("a", "At last.");
        assert_eq!(checkout.responses("x"), ["At last."]);
    }
}

#[test]
fn a_resumed_session_is_still_a_member_and_publishes_what_its_last_run_left() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "killed in this one");
    checkout.turn("c", "Meanwhile.");
    checkout.notice("a", "session-start", Some("resume"));
    assert_eq!(checkout.json("c", "turn list")["turns"][0]["outcome"], "abandoned");
    assert_eq!(checkout.json("c", "read context")["leases"], json!([]));
    assert!(checkout.prompt("a", "go on").contains("1 unread peer turn"));
    checkout.finish("a", "Back.");
    assert_eq!(checkout.responses("x"), ["Meanwhile.", "", "Back."]);
}

#[test]
fn a_subagents_turn_is_in_the_record_and_the_evidence_unless_it_began_before_the_join() {
    let mut checkout = Checkout::shared();
    let errand = |task: &str, started_ms| Errand {
        task: task.into(),
        started_ms,
        steps: vec![step(StepKind::Edit, &format!("{task}.rs"), None), step(StepKind::Command, "false", Some("No."))],
        report: Some(format!("Did {task}.")),
        input_tokens: 7,
        output_tokens: 3,
    };
    let errands = vec![errand("PRIVATE", 0), errand("lexer", checkout.host.now)];
    checkout.prompt("a", "work");
    checkout.host.project.errands.insert(checkout.count.to_string(), errands);
    checkout.host.project.steps.insert(checkout.count.to_string(), vec![step(StepKind::Tool, "Read", None)]);
    checkout.finish("a", "Done.");

    let turn = checkout.json("c", "turn list")["turns"][0].clone();
    assert_eq!(turn["changed_paths"], json!(["lexer.rs"]));
    let mut read = |command| {
        let page = checkout.json("c", &format!("{command} {}", turn["id"].as_str().unwrap()));
        serde_json::from_str::<Value>(page["text"].as_str().unwrap()).unwrap()
    };
    let (summary, evidence) = (read("read turn")["subagents"]["turns"].clone(), read("evidence show"));
    assert_eq!(
        summary,
        json!([{"task": {"text": "lexer", "cut": false}, "report": {"text": "Did lexer.", "cut": false}}])
    );
    let work = &evidence["subagent_turns"][0]["work"];
    assert_eq!(
        json!([evidence["steps"][0]["text"], work["steps"][1]["output"]["text"], work["usage"]["input_tokens"]]),
        json!(["Read", "No.", 7])
    );
    assert!(!format!("{:?}", checkout.host.project.records).contains("PRIVATE"));
}

#[test]
fn the_follow_up_goes_on_after_the_next_turn_has_begun() {
    let mut checkout = Checkout::shared();
    checkout.turn("a", "One.");
    checkout.prompt("a", "work");
    checkout.fire("a", Event::Stop(false));
    let unwritten = checkout.host.turns.pop().unwrap();
    checkout.prompt("a", "quickly");
    checkout.follow_up("a");
    checkout.host.turns.insert(1, Turn { reply: Some("Two.".into()), state: State::Done, ..unwritten });
    checkout.follow_up("a");
    assert_eq!(checkout.responses("x"), ["One.", "Two."]);
}

#[test]
fn no_turn_is_given_up_only_because_its_follow_ups_were_killed() {
    let mut checkout = Checkout::shared();
    for number in 0..6 {
        *checkout.begin("a", "work") = Turn { id: format!("t{number}"), ..Turn::exchange("work", &number.to_string()) };
        checkout.fire("a", Event::Prompt);
        checkout.fire("a", Event::Stop(false));
    }
    checkout.notice("a", "session-end", None);
    assert_eq!(checkout.responses("x"), ["0", "1", "2", "3", "4", "5"]);
}
