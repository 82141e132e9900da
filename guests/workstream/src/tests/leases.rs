use super::*;

fn listed(checkout: &mut Checkout, what: &str, field: &str) -> Value {
    checkout.json("c", "read context")[what].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_lease_follows_the_turn_and_a_late_tool_event_does_not_revive_it() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    let mut revisions = Vec::new();
    for (event, state) in [
        (Event::PreTool(shell("ls")), "working"),
        (Event::PermissionRequest(shell("ls")), "waiting"),
        (Event::PostTool(shell("ls")), "working"),
        (Event::PreTool(call("q", "AskUserQuestion", json!({}))), "blocked"),
        (Event::PermissionRequest(call("", "AskUserQuestion", json!({}))), "blocked"),
        (Event::PreTool(shell("kibitz await")), "waiting"),
    ] {
        checkout.fire("a", event);
        assert_eq!(listed(&mut checkout, "leases", "state"), json!([state]));
        revisions.push(listed(&mut checkout, "leases", "revision")[0].as_u64());
    }
    checkout.finish("a", "Done.");
    checkout.fire("a", Event::PostTool(shell("ls")));
    checkout.fire("a", Event::PreTool(edit("late")));
    assert_eq!(listed(&mut checkout, "leases", "state"), json!([]));
    checkout.prompt("a", "more");
    revisions.push(listed(&mut checkout, "leases", "revision")[0].as_u64());
    assert!(revisions.is_sorted_by(|a, b| a < b), "{revisions:?}");
}

#[test]
fn a_subagent_has_a_lease_of_its_own_which_outlasts_the_turn() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    checkout.notice("a", "subagent-start", Some("sub"));
    checkout.fire("a", Event::PreTool(ToolCall { subagent: Some("sub".into()), ..edit("a.rs") }));
    checkout.finish("a", "Started it.");
    assert_eq!(listed(&mut checkout, "leases", "subagent"), json!(["sub"]));
    assert_eq!(listed(&mut checkout, "claims", "path"), json!(["a.rs"]));
    checkout.notice("a", "subagent-stop", Some("sub"));
    assert_eq!(listed(&mut checkout, "leases", "subagent"), json!([]));
}

#[test]
fn a_turn_elsewhere_is_silent_but_an_overlapping_claim_there_is_one_conflict() {
    let mut checkout = Checkout::shared();
    checkout.join("b", "/kibitz new y");
    let mut note = checkout.watcher("c");
    checkout.turn("b", "Elsewhere.");
    assert_eq!((checkout.watch("c", &mut note).len(), checkout.unread("c")), (0, 0));

    checkout.prompt("a", "work");
    checkout.prompt("b", "work");
    assert_eq!(checkout.fire("a", Event::PreTool(edit("src/a"))), "");
    assert!(checkout.fire("b", Event::PreTool(edit("src/a"))).contains("(workstream x) is writing \"src/a\""));
    for session in ["a", "b"] {
        checkout.fire(session, Event::PostTool(edit("src/a")));
        assert_eq!(checkout.fire(session, Event::PreTool(edit("src/a"))), "");
    }
    assert_eq!(checkout.watch("c", &mut note), ["conflict"]);
    assert_eq!(listed(&mut checkout, "claims", "workstream").as_array().unwrap().len(), 2);
}

#[test]
fn only_equal_paths_or_a_folder_and_its_contents_overlap() {
    for (second, overlaps) in [
        (edit("src/ab"), false),
        (edit("src/../src/a"), true),
        (shell("rm -r src"), true),
        (shell("mkdir -p src"), false),
        (shell("echo x > src/a"), true),
        (shell("cat src/a"), false),
        (call("p", "apply_patch", json!({"command": "*** Begin Patch\n*** Delete File: src/a\n*** End Patch"})), true),
    ] {
        let mut checkout = Checkout::shared();
        checkout.prompt("a", "work");
        checkout.prompt("c", "work");
        checkout.fire("a", Event::PreTool(edit("src/a")));
        assert_eq!(checkout.fire("c", Event::PreTool(second.clone())).contains("conflict"), overlaps, "{second:?}");
    }
}

#[test]
fn each_claim_lasts_for_its_own_call_and_says_how_sure_it_is() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    for call in [edit("one"), edit("two"), edit("../outside"), shell("touch three; ./generate")] {
        checkout.fire("a", Event::PreTool(call));
    }
    checkout.fire("a", Event::PostTool(edit("one")));
    assert_eq!(listed(&mut checkout, "claims", "path"), json!(["two", "three"]));
    assert_eq!(listed(&mut checkout, "claims", "confidence"), json!(["exact", "inferred"]));
    assert_eq!(listed(&mut checkout, "leases", "unknown_write_scope"), json!([true]));
}

#[test]
fn a_killed_session_is_stale_once_after_five_minutes_and_then_hidden() {
    let mut checkout = Checkout::shared();
    let mut note = checkout.watcher("c");
    checkout.prompt("a", "work");
    checkout.host.now += 4 * MINUTE;
    assert_eq!(checkout.watch("c", &mut note), [""; 0]);
    assert_eq!(checkout.host.project.again.as_ref().unwrap().0, MINUTE as u32);
    checkout.host.now += MINUTE;
    assert_eq!(checkout.watch("c", &mut note), ["stale"]);
    assert_eq!(checkout.watch("c", &mut note), [""; 0]);
    assert_eq!(listed(&mut checkout, "leases", "state"), json!([]));
}

#[test]
fn a_turn_that_another_hook_made_go_on_has_its_lease_and_claims_again() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    checkout.fire("a", Event::Stop(false));
    checkout.fire("a", Event::PostTool(shell("ls")));
    assert_eq!(listed(&mut checkout, "leases", "state"), json!([]));
    checkout.fire("a", Event::PreTool(edit("more")));
    assert_eq!(listed(&mut checkout, "claims", "path"), json!(["more"]));
    checkout.finish("a", "Done.");
    assert_eq!((listed(&mut checkout, "leases", "state"), checkout.responses("x")), (json!([]), vec!["Done.".into()]));
}

#[test]
fn a_refused_call_keeps_its_claim_only_until_its_own_batch_ends() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    checkout.notice("a", "subagent-start", Some("sub"));
    checkout.fire("a", Event::PreTool(ToolCall { subagent: Some("sub".into()), ..edit("theirs") }));
    checkout.fire("a", Event::PreTool(edit("refused")));
    checkout.fire("a", Event::PermissionRequest(edit("refused")));
    checkout.notice("a", "tool-batch-end", None);
    assert_eq!(listed(&mut checkout, "claims", "path"), json!(["theirs"]));
    assert_eq!(listed(&mut checkout, "leases", "state"), json!(["working", "working"]));
    checkout.notice("a", "tool-batch-end", Some("sub"));
    assert_eq!(listed(&mut checkout, "claims", "path"), json!([]));
}

#[test]
fn in_codex_a_patch_is_a_batch_of_its_own() {
    let mut checkout = Checkout::shared();
    checkout.prompt("c", "work");
    let touch = |path| call(path, "Bash", json!({"command": format!("touch {path}")}));
    let patch = call("p", "apply_patch", json!({"command": "*** Begin Patch\n*** Delete File: p\n*** End Patch"}));
    for (call, claims) in
        [(touch("a"), json!(["a"])), (touch("b"), json!(["a", "b"])), (patch, json!(["p"])), (shell("ls"), json!([]))]
    {
        checkout.fire("c", Event::PreTool(call));
        assert_eq!(listed(&mut checkout, "claims", "path"), claims);
    }
}

#[test]
fn a_call_that_is_announced_again_replaces_its_claims() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    for line in ["touch one", "touch two", "touch two"] {
        checkout.fire("a", Event::PreTool(shell(line)));
    }
    assert_eq!(listed(&mut checkout, "claims", "path"), json!(["two"]));
}

#[test]
fn a_lease_that_ran_out_before_a_watcher_began_is_no_news_to_it() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "work");
    checkout.host.now += 6 * MINUTE;
    let mut note = checkout.watcher("c");
    assert_eq!(checkout.watch("c", &mut note), [""; 0]);
}

#[test]
fn a_lease_lasts_five_minutes_at_a_dialog_and_in_await_for_as_long_as_that_can() {
    for (event, seconds, why) in [
        (Event::PermissionRequest(edit("a.rs")), 300, "dialog"),
        (Event::PreTool(call("q", "AskUserQuestion", json!({}))), 300, "dialog"),
        (Event::PreTool(shell("kibitz await --timeout-ms 1000")), 300, "long step"),
        (Event::PreTool(shell("kibitz await")), 630, "long step"),
        (Event::PermissionRequest(shell("kibitz await")), 630, "long step"),
        (Event::PreTool(shell("kibitz await --timeout-ms 99999999")), 3630, "long step"),
    ] {
        let mut checkout = Checkout::shared();
        let mut note = checkout.watcher("c");
        checkout.prompt("a", "work");
        checkout.fire("a", Event::PreTool(edit("a.rs")));
        checkout.fire("a", event);
        checkout.host.now += seconds * 1000 - 1;
        assert_eq!(checkout.watch("c", &mut note), [""; 0]);
        assert_ne!(listed(&mut checkout, "leases", "state"), json!([]));
        assert_eq!(listed(&mut checkout, "claims", "path") == json!([]), seconds > 300);
        checkout.host.now += 1;
        let line = said(checkout.round("c", "watch", &mut note));
        assert!(line.starts_with("stale") && line.contains(why), "{line}");
        assert_eq!(listed(&mut checkout, "leases", "state"), json!([]));
    }
}
