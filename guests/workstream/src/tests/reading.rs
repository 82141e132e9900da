use super::*;

#[test]
fn news_is_told_once_and_again_only_when_there_is_more() {
    let mut checkout = Checkout::shared();
    checkout.turn("a", "One.");
    assert!(checkout.prompt("c", "work").contains("1 unread peer turn; claude"));
    assert_eq!(checkout.fire("c", Event::PostTool(shell("ls"))), "");
    checkout.turn("a", "Two.");
    assert!(checkout.fire("c", Event::PostTool(shell("ls"))).contains("2 unread peer turns"));
    assert_eq!(checkout.host.published[&("workstream".into(), Scope::Session, "unread".into())].value, "2");
    assert_eq!(checkout.fire("c", Event::Stop(false)), "");
}

#[test]
fn a_stop_is_blocked_once_and_never_while_a_hook_is_making_it_go_on() {
    let mut checkout = Checkout::shared();
    checkout.prompt("c", "work");
    checkout.turn("a", "One.");
    assert_eq!(checkout.fire("c", Event::Stop(true)), "");
    let outcome = checkout.be("c").handle::<Workstreams>(Event::Stop(false)).unwrap();
    assert!(matches!(outcome, Outcome::BlockStop(reason) if reason.contains("kibitz read context")));
    assert_eq!(checkout.fire("c", Event::Stop(false)), "");
}

#[test]
fn only_a_whole_read_by_the_main_agent_counts() {
    let mut checkout = Checkout::shared();
    checkout.turn("a", "One.");
    checkout.prompt("c", "work");
    let (whole, plain) = (checkout.run("c", "read context"), shell("kibitz read context"));
    for (call, output) in [
        (shell("kibitz read context | head"), whole.clone()),
        (shell("kibitz read context > file"), whole.clone()),
        (shell("cat saved"), whole.clone()),
        (ToolCall { subagent: Some("sub".into()), ..plain.clone() }, whole.clone()),
        (ToolCall { failed: true, ..plain.clone() }, whole.clone()),
        (plain.clone(), whole[..whole.len() - 5].into()),
        (plain.clone(), whole.clone() + &" ".repeat(30_000)),
        (shell("kibitz read context --workstream x"), checkout.run("c", "read context --workstream x")),
        (shell("kibitz read context --all-workstreams"), checkout.run("c", "read context --all-workstreams")),
    ] {
        checkout.host.project.shell_output = Some(output);
        checkout.fire("c", Event::PostTool(call.clone()));
        assert_eq!(checkout.unread("c"), 1, "{call:?}");
    }
    checkout.read("c", "read context");
    assert_eq!(checkout.unread("c"), 0);
}

#[test]
fn a_long_response_is_cut_in_the_context_and_unread_until_every_page_has_arrived() {
    let mut checkout = Checkout::shared();
    let response = "日本語 \"é\"\n👨‍👩‍👧\u{202e}".repeat(3000);
    checkout.turn("a", &response);
    assert!(response.len() > 100_000 && checkout.run("c", "read context").len() <= 8192);
    let turn = checkout.read("c", "read context")["turns"][0].clone();
    assert_eq!(turn["response"]["cut"], true);
    let command = turn["response"]["read_with"].as_str().unwrap().strip_prefix("kibitz ").unwrap();
    let last = response.floor_char_boundary(response.len() - 10);
    assert_eq!(checkout.read("c", &format!("{command} --cursor {last}"))["next_cursor"], Value::Null);

    let (mut joined, mut cursor) = (String::new(), json!("0"));
    while let Some(at) = cursor.as_str() {
        assert_eq!(checkout.unread("c"), 1);
        let line = format!("{command} --cursor {at}");
        assert!(checkout.run("c", &line).len() <= 8192);
        let page = checkout.read("c", &line);
        assert_eq!(json!([page["size"], page["sha256"]]), json!([response.len(), crate::store::sha256(&response)]));
        joined += page["text"].as_str().unwrap();
        cursor = page["next_cursor"].clone();
    }
    assert!(joined == response);
    assert_eq!(checkout.unread("c"), 0);
}

#[test]
fn the_context_keeps_to_any_budget_with_peers_first_and_honest_counts() {
    let mut checkout = Checkout::shared();
    (0..16).for_each(|number| checkout.turn(["a", "c"][number % 2], &format!("{number} é")));
    checkout.prompt("a", "work");
    (0..50).for_each(|number| drop(checkout.fire("a", Event::PreTool(edit(&number.to_string())))));
    for budget in (1024..9000).step_by(331) {
        let text = checkout.run("c", &format!("read context --byte-budget {budget}"));
        let context: Value = serde_json::from_str(&text).unwrap();
        assert!(text.len() <= budget);
        for (name, total) in [("turns", 16), ("claims", 50), ("leases", 1)] {
            assert_eq!(
                context["counts"][name],
                json!({"shown": context[name].as_array().unwrap().len(), "total": total})
            );
        }
    }
    let context = checkout.json("c", "read context --turns-per-session 2");
    let texts: Vec<_> = context["turns"].as_array().unwrap().iter().map(|turn| &turn["response"]["text"]).collect();
    assert_eq!(texts, ["14 é", "12 é", "15 é", "13 é"]);
}

#[test]
fn reading_again_and_again_drains_any_backlog_and_the_list_pages_through_it() {
    let mut checkout = Checkout::shared();
    (0..130).for_each(|number| checkout.turn("a", &number.to_string()));
    assert!(checkout.prompt("c", "work").contains("at least 100 unread"));
    for _ in 0..26 {
        checkout.read("c", "read context");
    }
    assert_eq!(checkout.json("c", "workstream status --json")["unread"], json!({"count": 0, "at_least": false}));

    let (mut seen, mut page) = (Vec::new(), checkout.json("c", "turn list --byte-budget 2000"));
    loop {
        seen.extend(page["turns"].as_array().unwrap().iter().map(|turn| turn["response"]["text"].clone()));
        let Some(cursor) = page["next_cursor"].as_str() else { break };
        page = checkout.json("c", &format!("turn list --byte-budget 2000 --cursor {cursor}"));
    }
    assert_eq!(seen, (0..130).rev().map(|number| json!(number.to_string())).collect::<Vec<_>>());
}

#[test]
fn await_consumes_nothing_and_a_quiet_timeout_is_a_success() {
    let mut checkout = Checkout::shared();
    let mut note = None;
    assert_eq!(checkout.round("c", "await --timeout-ms 99999999", &mut note), Outcome::Nothing);
    assert_eq!(checkout.host.project.again.as_ref().unwrap().0, 3_600_000);
    checkout.host.now += 60 * MINUTE;
    assert!(matches!(checkout.round("c", "await", &mut note), Outcome::Output(Output { code: 0, .. })));
    checkout.turn("a", "One.");
    for _ in 0..2 {
        assert!(said(checkout.round("c", "await", &mut note)).contains("1 unread") && note.is_none());
    }
    assert!(checkout.try_run("dormant", "await").is_err());
}

#[test]
fn a_damaged_record_costs_only_itself_and_is_owned_up_to() {
    let mut checkout = Checkout::shared();
    checkout.turn("a", "One.");
    checkout.stored("feeds/")[0] = None;
    let Outcome::Output(output) = checkout.try_run("c", "await --timeout-ms 0").unwrap() else { panic!("no output") };
    assert!(output.code == 1 && output.stdout.contains("incomplete"));
    checkout.turn("a", "Two.");
    assert!(checkout.prompt("c", "work").contains("at least 1 unread"));
    let context = checkout.json("c", "read context");
    assert_eq!(json!([context["damaged_records"], context["turns"][0]["response"]["text"]]), json!([1, "Two."]));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let mut checkout = Checkout::shared();
    for (line, complaint) in [
        ("read", "see `kibitz read --help`"),
        ("read context --byte-budget 5", "--byte-budget is from 1024"),
        ("read context --nope", "unexpected `--nope`"),
        ("read turn ../x", "it needs an id"),
        ("read turn turn_00000000000000000000000000000000", "there is no turn"),
        ("turn list --cursor x", "--cursor takes"),
        ("workstream new a b", "unexpected `b`"),
        ("watch --workstream nope", "there is no workstream"),
    ] {
        let error = checkout.try_run("c", line).unwrap_err();
        assert!(error.contains(complaint), "{line}: {error}");
    }
}

#[test]
fn a_turn_whose_record_is_damaged_is_marked_so_and_does_not_stay_unread() {
    for size in [1000, 100_000] {
        let mut checkout = Checkout::shared();
        checkout.turn("a", &"x".repeat(size));
        *checkout.stored("turns/") = vec![None];
        let response = checkout.read("c", "read context")["turns"][0]["response"].clone();
        assert_eq!(response, json!({"text": "x".repeat(400), "cut": true, "damaged": true}));
        assert_eq!(checkout.round("c", "await", &mut None), Outcome::Nothing);
    }
}

#[test]
fn the_board_shows_who_is_there_and_what_they_have_not_read_and_begins_where_there_is_life() {
    let mut checkout = Checkout::shared();
    checkout.join("b", "/kibitz join x");
    checkout.notice("b", "session-end", None);
    checkout.turn("c", "PLAN REQUEST v1: this");
    checkout.turn("a", "PLAN APPROVED");
    checkout.prompt("a", "work");
    checkout.fire("a", Event::PreTool(edit("tax.rs")));
    checkout.fire("a", Event::PermissionRequest(edit("tax.rs")));
    checkout.run("a", "workstream new newer");
    let board = checkout.json("a", "workstream-board x");
    assert_eq!(board["first"], "x");
    let rows = &board["items"][1]["rows"];
    assert_eq!(
        json!([rows[1]["text"], rows[2]["text"], [rows[3]["label"], rows[3]["tone"]]]),
        json!(["waiting for permission to write tax.rs · 1 unread", "idle · 1 unread", ["gate", "good"]])
    );
}
