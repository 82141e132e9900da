use super::*;

#[test]
fn three_failures_lead_to_explore_and_twenty_calls_lead_back() {
    let mut rig = Rig::new("implement");
    rig.fail(2);
    rig.after(3, bash("ls"));
    assert!(!rig.fail(2).contains("Switched"));
    assert!(rig.fail(1).starts_with("[kibitz] Switched to explore after 3 failures in a row."));
    rig.denies(on("Write", "src/a"));
    assert!(!rig.after(19, bash("ls")).contains("Switched"));
    assert!(rig.after(1, bash("ls")).contains("Switched to implement"));
    rig.fail(4);
    assert_eq!(rig.mode(), "implement", "it is within five calls of a switch");
    rig.fail(1);
    assert_eq!(rig.mode(), "explore");
}

#[test]
fn free_review_and_a_chosen_explore_are_never_left_automatically() {
    for mode in ["free", "review", "explore"] {
        let mut rig = Rig::new(mode);
        rig.fail(30);
        assert_eq!(rig.mode(), mode);
    }
}

#[test]
fn there_is_no_switch_back_to_a_mode_just_left_or_after_six() {
    let mut rig = Rig::new("implement");
    rig.fail(3);
    rig.after(30, bash("ls"));
    assert_eq!(rig.mode(), "explore");
    for mode in ["docs", "test", "docs", "test", "implement"] {
        rig.run(&["mode", mode]);
    }
    assert!(rig.fail(10).contains("changed five times"));
    assert_eq!(rig.mode(), "implement");
}

#[test]
fn each_tip_is_given_once_when_its_pattern_shows() {
    let failed_edit = ToolCall { failed: true, ..on("Edit", "src/a") };
    for (mode, call, times, tip) in [
        ("free", failed_edit.clone(), 5, "failed twice"),
        ("review", failed_edit, 5, "More than half"),
        ("free", on("Read", "a"), 5, "three files read"),
        ("free", on("Edit", "src/a"), 5, "without a test run"),
        ("free", tool("Glob", json!({})), 20, "without an edit"),
        ("free", bash("ls"), 10, "six shell calls"),
        ("free", on("Edit", "tests/a.rs"), 5, "three times"),
        ("free", on("Edit", "src/a"), 15, "before any test"),
        ("review", on("Read", "a"), 5, "only read files"),
    ] {
        let mut rig = Rig::new(mode);
        assert!(!rig.after(times - 1, call.clone()).contains(tip), "{tip}");
        assert!(rig.after(1, call.clone()).contains(tip), "{tip}");
        assert!(!rig.after(20, call).contains(tip), "{tip}");
    }
    assert_eq!(Rig::new("docs").after(10, on("Edit", "docs/a.md")), "");
    assert_eq!(Rig::new("explore").after(20, on("Read", "a")), "");
}

#[test]
fn the_model_sets_the_pace_and_feedback_shows_what_is_pending() {
    for (model, calls) in [("claude-haiku-4-5", 3), ("claude-opus-5-6", 10)] {
        let mut rig = Rig::new("free");
        rig.0.model = Some(model.into());
        assert_eq!(rig.after(calls - 1, on("Read", "a")), "");
        let pending = rig.call("GetFeedback", json!({}))["suggestions"].as_array().unwrap().len();
        assert_eq!(pending, usize::from(calls > 3));
        assert_ne!(rig.after(1, on("Read", "a")), "");
    }
}

#[test]
fn a_failure_shows_the_most_trusted_promoted_ratchet_and_never_a_rejected_one() {
    let line = |key: &str, decision: &str, reason: &str, evidence| {
        format!("{}\n", json!({"candidate_key": key, "decision": decision, "reason": reason, "evidence": evidence}))
    };
    let rejected = line("failure-Bash-any", "rejected", "Shout.", json!({"avg_trust": 1}));
    let lines = [
        line("failure-Bash-free", "promoted", "Wait.", json!({"avg_trust": 0.2, "success_rate": 1})),
        "not json\n".into(),
        line("failure-Bash-any", "promoted", "Clean first.", json!({"success_rate": 0.6})),
        line("failure-Bash-test", "promoted", "Elsewhere.", json!({"avg_trust": 0.9})),
        rejected.clone(),
    ];
    let mut rig = Rig::new("free").file(".kibitz/ratchets.jsonl", &lines.concat());
    assert_eq!(rig.fail(1), "[kibitz] A fix that has worked: Clean first.");
    assert!(rig.0.warnings[0].starts_with(".kibitz/ratchets.jsonl, line 2: "));
    assert_eq!(rig.file(".kibitz/ratchets.jsonl", &rejected).fail(1), "");
}

#[test]
fn a_ratchet_may_be_typed_loosely_but_a_trust_that_is_no_number_is_reported() {
    let lines = [
        json!({"candidate_key": "failure-Bash-any", "decision": "promoted", "reason": "No.", "evidence": {"avg_trust": "0.9"}}),
        json!({"candidate_key": "failure-Bash-any", "decision": "promoted", "reason": "", "evidence": {"avg_trust": 1}}),
        json!({"candidate_key": " failure-Bash-any ", "decision": "Promoted ", "reason": "Yes.", "evidence": null}),
    ];
    let mut rig = Rig::new("free").file(".kibitz/ratchets.jsonl", &lines.map(|line| format!("{line}\r\n")).concat());
    assert_eq!(rig.fail(1), "[kibitz] A fix that has worked: Yes.");
    assert!(rig.0.warnings[0].starts_with(".kibitz/ratchets.jsonl, line 1: invalid type: string"));
}

#[test]
fn an_unknown_decision_is_reported_and_an_error_names_one_line() {
    let line = |decision| json!({"candidate_key": "failure-Bash-any", "decision": decision, "reason": "Yes."});
    for (bad, cause) in [(line("promote").to_string(), "neither `promoted`"), ("{]".into(), "at column 2")] {
        let mut rig = Rig::new("free").file(".kibitz/ratchets.jsonl", &format!("{}\n{bad}", line("rejected")));
        assert_eq!(rig.fail(1), "");
        let told = rig.0.warnings.concat();
        assert!(told.contains("line 2: ") && told.contains(cause) && !told.contains("line 1"), "{told}");
    }
}

#[test]
fn ratchets_in_another_layout_are_reported_with_the_cause() {
    let line = json!({"candidate_key": "failure-Bash-any", "decision": "promoted", "reason": "Yes."});
    for (text, cause) in [(format!("{:#}", json!([line])), "a JSON array"), (format!("{line}\r{line}\r"), "CR alone")] {
        let mut rig = Rig::new("free").file(".kibitz/ratchets.jsonl", &text);
        assert_eq!(rig.fail(1), "");
        assert!(rig.0.warnings.concat().contains(cause), "{:?}", rig.0.warnings);
    }
}

#[test]
fn a_mistyped_mode_is_refused_and_the_mode_stays() {
    let mut rig = Rig::new("docs");
    let refusal = rig.0.run::<Modes>(&["mode", "feedbak"], false).unwrap_err();
    assert!(refusal.contains("there is no mode feedbak") && refusal.contains("explore"), "{refusal}");
    assert!(rig.run(&["mode"]).stdout.starts_with("The mode is docs."));
}

#[test]
fn the_docs_are_searched_by_section_for_a_query_and_for_a_failure() {
    let long = "A stale lockfile breaks the linker. ".repeat(20);
    let guide = format!("# Shell tips\nQuote paths.\n```\n# no title\n```\n## Linker\n{long}\n## Misc\nThe linker.\n");
    let config = "[docs]\nroot = 'manual'\n[docs.refs]\nEdit = 'guide.md#shell-tips'";
    let mut rig = Rig::new("free").file("manual/guide.md", &guide).file("docs/a.md", "linker").file(CONFIG, config);
    let mut titles = |input| {
        let found = rig.call("GetDocContext", input);
        found["sections"].as_array().unwrap().iter().map(|own| own["title"].to_string()).collect::<String>()
    };
    assert_eq!(titles(json!({"query": "the LINKER"})), r#""Linker""Misc""#);
    assert_eq!(titles(json!({"query": "linker", "tool": "Edit", "limit": 2})), r#""Shell tips""Linker""#);
    assert!(rig.run(&["mode", "docs", "quote"]).stdout.starts_with("manual/guide.md: Shell tips\n"));
    rig.0.machine.tool_error = Some("Exit code 1\nlinker: stale lockfile".into());
    assert_eq!(rig.fail(1), format!("[kibitz] From manual/guide.md, \"Linker\": {}", &long[..300]));
}
