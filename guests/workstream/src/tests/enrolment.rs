use super::*;

#[test]
fn a_dormant_session_stores_nothing_whatever_its_prompts_mention() {
    let mut checkout = Checkout::new();
    checkout.run("a", "workstream new x");
    let before = checkout.host.project.records.clone();
    for prompt in ["fix it", "then /kibitz join x", "/kibitzer join x", "[$kibitz](/elsewhere/SKILL.md) join x"] {
        assert_eq!(checkout.prompt("a", prompt), "");
        checkout.fire("a", Event::PreTool(edit("a.rs")));
        checkout.fire("a", Event::Stop(false));
    }
    checkout.begin("a", "/kibitz join x").prompts[0].origin = Origin::Peer;
    assert_eq!(checkout.fire("a", Event::Prompt), "");
    assert!(
        checkout.host.project.records == before && checkout.host.timers.is_empty() && checkout.host.stash.is_empty()
    );
}

#[test]
fn each_agents_way_of_naming_the_skill_enrols() {
    let mut checkout = Checkout::new();
    checkout.join("a", "/kibitz new x fix the parser");
    checkout.join("c", "[$kibitz](/home/u/.codex/skills/kibitz/SKILL.md) join x");
    checkout.join("b", "$kibitz\njoin x");
    assert!(checkout.prompt("d", "/kibitz").contains("Open workstreams: x. This session is in none."));
    let id = checkout.json("a", "workstream show --json")["id"].as_str().unwrap().to_owned();
    assert!(id.starts_with("ws_") && id.len() == 35, "{id}");
}

#[test]
fn a_refusal_gives_the_reason_and_writes_nothing() {
    let mut checkout = Checkout::shared();
    checkout.run("a", "workstream new old");
    checkout.run("a", "workstream complete old");
    let before = checkout.host.project.records.clone();
    for (prompt, reason) in [
        ("/kibitz join y", "there is no workstream `y`"),
        ("/kibitz join old", "old is completed"),
        ("/kibitz new x", "the name x is taken"),
        ("/kibitz new -x", "a name is"),
        ("/kibitz new Upper", "a name is"),
        ("/kibitz new", "a name is"),
        ("/kibitz jion x", "has to be `new` or `join`"),
        (&format!("/kibitz new {}", "n".repeat(65)), "a name is"),
    ] {
        let answer = checkout.prompt("b", prompt);
        assert!(answer.contains("Not joined") && answer.contains(reason), "{answer}");
    }
    assert!(checkout.host.project.records == before);
}

#[test]
fn completion_stops_nobody_and_is_reversible() {
    let mut checkout = Checkout::shared();
    checkout.run("a", "workstream complete");
    checkout.turn("a", "Still here.");
    assert_eq!(checkout.responses("x"), ["Still here."]);
    assert_eq!(checkout.json("a", "workstream list --json"), json!([]));
    assert_eq!(checkout.json("a", "workstream list --all --json")[0]["status"], "completed");
    checkout.run("b", "workstream reopen x");
    checkout.join("b", "/kibitz join x");
    assert_eq!(checkout.unread("b"), 0);
}

#[test]
fn after_a_move_a_turn_stays_where_it_began() {
    let mut checkout = Checkout::shared();
    checkout.prompt("a", "start");
    checkout.host.turns.last_mut().unwrap().prompts.extend(Turn::exchange("/kibitz new y", "").prompts);
    assert!(checkout.fire("a", Event::Prompt).contains("joined workstream y"));
    checkout.finish("a", "Old.");
    checkout.turn("a", "New.");
    assert_eq!((checkout.responses("x"), checkout.responses("y")), (vec!["Old.".into()], vec!["New.".into()]));
}

#[test]
fn a_turn_that_began_while_dormant_stays_private() {
    let mut checkout = Checkout::new();
    checkout.prompt("a", "something else");
    checkout.host.turns.last_mut().unwrap().prompts.extend(Turn::exchange("/kibitz new x", "").prompts);
    checkout.fire("a", Event::Prompt);
    checkout.finish("a", "Private.");
    checkout.prompt("c", "$kibitz join x");
    checkout.finish("c", "Joined.");
    assert_eq!(checkout.responses("x"), ["Joined."]);
}

#[test]
fn only_in_an_armed_pane_does_membership_outlast_a_clear() {
    for armed in [false, true] {
        let mut checkout = Checkout::shared();
        checkout.turn("a", "News.");
        let mark = Publication { value: "yes".into(), time: 0 };
        checkout.host.published.extend(armed.then(|| (("context".into(), Scope::Pane, "armed".into()), mark)));
        checkout.notice("n", "session-start", Some("clear"));
        let status = checkout.json("n", "workstream status --json");
        assert_eq!((status["workstream"]["name"] == "x", status["unread"]["count"] == 1), (armed, armed));
    }
}

#[test]
fn joining_again_mends_a_damaged_membership() {
    let mut checkout = Checkout::new();
    checkout.join("a", "/kibitz new x");
    *checkout.stored("members/") = vec![None];
    assert!(checkout.try_run("a", "read context").unwrap_err().contains("join the workstream again"));
    checkout.join("a", "/kibitz join x");
    assert_eq!(checkout.unread("a"), 0);
}

#[test]
fn a_damaged_listing_is_reported_and_does_not_split_its_workstream() {
    let mut checkout = Checkout::shared();
    checkout.run("a", "workstream new empty");
    checkout.run("a", "workstream new whole");
    checkout.stored("workstreams")[..2].fill(None);
    let Outcome::Output(list) = checkout.try_run("a", "workstream list").unwrap() else { panic!("no output") };
    assert!(list.stdout.contains("whole") && list.stderr.contains("2 damaged records"), "{list:?}");
    assert!(checkout.try_run("a", "workstream show empty").unwrap_err().contains("2 damaged records"));
    assert!(checkout.prompt("d", "/kibitz new x").contains("the name x is taken"));
    checkout.join("b", "/kibitz join x");
    checkout.turn("b", "Together.");
    assert_eq!(checkout.unread("a"), 1);
}

#[test]
fn a_member_of_a_lost_workstream_can_join_another_of_the_same_name() {
    let mut checkout = Checkout::shared();
    checkout.stored("workstreams").clear();
    checkout.join("b", "/kibitz new x");
    checkout.join("a", "/kibitz join x");
    checkout.turn("b", "Together.");
    assert_eq!(checkout.unread("a"), 1);
    assert!(checkout.prompt("a", "/kibitz join x").contains("already in"));
}
