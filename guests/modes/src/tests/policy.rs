use super::*;

const DATABASE: &str = ".kibitz/policy.db";

/// Cells are separated by `|`, in the order in which the policy asks for them.
fn with_table(mut rig: Rig, table: &str, rows: &[&str]) -> Rig {
    let rows = rows.iter().map(|row| row.split('|').map(|cell| Some(cell.into())).collect());
    rig.0.machine.tables.entry(table.into()).or_default().extend(rows);
    rig
}

fn governed(mode: &str) -> Rig {
    let rig = Rig::new(mode).file(DATABASE, "");
    let entities =
        ["1|mode|implement", "2|mode|release", "3|mode|docs", "4|tool|Edit", "5|tool|Bash", "6|tool|WebFetch"];
    let rig = with_table(rig, "entities", &entities);
    let candidates = [
        "1|1|writable|lib/, src/|exact|b|2|p.umw|1",
        "2|1|writable|tests/|exact|b|10|p.umw|2",
        "3|1|writable|secret/|exact|a|11|p.umw|3",
        "4|1|max-consecutive-failures|2|<=|b|0|p.umw|4",
        "5|1|max-consecutive-failures|10|<=|b|1|p.umw|5",
        "6|2|strategy|Tag only.|exact|b|0|p.umw|6",
        "7|4|allow|true|exact|a|0|p.umw|7",
        "8|4|allow|false|exact|b|0|p.umw|8",
        "9|5|deny-pattern|git push *|pattern-in|a|0|p.umw|9",
        "10|5|deny-pattern|git commit *, curl *|pattern-in|b|0|p.umw|10",
        "11|6|allow|true|exact|a|0|p.umw|11",
        "12|5|allow|false|exact|c|0|p.umw|12",
    ];
    let rig = with_table(rig, "cascade_candidates", &candidates);
    let qualifiers = ["8|state|mode|docs", "10|state|mode|docs", "12|state|mode|docs", "12|actor|principal|me"];
    with_table(
        with_table(rig, "cascade_context_qualifiers", &qualifiers),
        "fixed_constraints",
        &["6|allow|false|tool#WebFetch"],
    )
}

#[test]
fn specificity_and_then_order_decide_and_the_smallest_cap_holds() {
    let mut rig = governed("implement");
    rig.allows(on("Write", "tests/a"));
    rig.denies(on("Write", "src/a"));
    rig.denies(on("Write", "secret/a"));
    assert!(rig.fail(2).contains("Switched to explore after 2 failures"));
}

#[test]
fn a_mode_without_writable_is_read_only_and_one_without_properties_comes_from_the_config() {
    let mut rig = governed("free").file(CONFIG, "[modes.release]\nwritable = ['*']\n[modes.docs]\nwritable = ['man/']");
    let release = json!({"previous_mode": "free", "new_mode": "release", "writable": [], "strategy": "Tag only."});
    assert_eq!(rig.call("ChangeToolMode", json!({"mode": "release"})), release);
    assert_eq!(rig.call("ChangeToolMode", json!({"mode": "docs"}))["writable"], json!(["man/"]));
}

#[test]
fn a_qualified_rule_holds_in_its_own_mode_only() {
    let mut rig = governed("free");
    rig.denies(tool("WebFetch", json!({})));
    rig.allows(tool("Grep", json!({})));
    rig.allows(on("Edit", "docs/a"));
    rig.allows(bash("git commit -m 'git push x'"));
    for line in
        ["git push", "ls && git push origin", "echo $(timeout 9 git -C . push -f)", "sh -c '/usr/bin/git push x'"]
    {
        assert!(rig.denies(bash(line)).contains("`git push *`"));
    }
    rig.run(&["mode", "docs"]);
    rig.denies(on("Edit", "docs/a"));
    rig.denies(bash("git commit -m x"));
    rig.denies(bash("git push"));
    rig.allows(bash("ls"));
}

#[test]
fn with_an_allow_pattern_every_command_must_match_and_a_changed_file_is_read_again() {
    let mut rig = governed("free");
    (0..2).for_each(|_| rig.allows(bash("git status; ls")));
    let mut rig = with_table(rig, "cascade_candidates", &["13|5|allow-pattern|git *, pwd|pattern-in|a|0|p.umw|13"]);
    rig.allows(bash("git status; pwd"));
    rig.denies(bash("git status; ls"));
}

#[test]
fn a_wrong_policy_gives_its_rule_and_cause() {
    let error = |mut rig: Rig| rig.0.handle::<Modes>(Event::PreTool(on("Write", "tests/a"))).unwrap_err();
    let wrong = with_table(governed("implement"), "cascade_candidates", &["13|4|allow|nope|exact|z|0|p.umw|13"]);
    assert_eq!(error(wrong), ".kibitz/policy.db, from p.umw, line 13: `allow` must be true or false");
    assert_eq!(error(Rig::new("free").file(DATABASE, "")), ".kibitz/policy.db: it has no table entities");
}

#[test]
fn a_preset_advises_once_and_only_where_its_tool_is_installed() {
    let mut rig = Rig::new("free");
    rig.allows(bash("cargo test"));
    rig.0.machine.installed = ["blq", "jetsam", "squackit"].map(String::from).to_vec();
    for quiet in ["cat <<E\ncargo test\nE", "git commit -m x", "grep x f", "echo git push"] {
        rig.allows(bash(quiet));
    }
    for (line, tool) in [("cargo test", "blq"), ("git add . && git commit -m x", "jetsam"), ("grep -rn x", "squackit")]
    {
        assert!(matches!(rig.before(bash(line)), Outcome::Context(advice) if advice.contains(tool)), "{line}");
        rig.allows(bash(line));
    }
    assert_eq!(rig.call("GetFeedback", json!({"status": false}))["intercepts"].as_array().unwrap().len(), 6);
}

#[test]
fn an_interceptor_may_observe_or_redirect() {
    let config = "[interceptors.blq]\nmode = 'observe'\n[interceptors.pnpm]\nmode = 'redirect'\npatterns = ['npm *']";
    let mut rig = Rig::new("free").file(CONFIG, config);
    rig.0.machine.installed = vec!["blq".into()];
    (0..12).for_each(|_| rig.allows(bash("make")));
    rig.run(&["mode", "implement"]);
    rig.0.settings.insert("unknown_commands".into(), Value::Text("ask".into()));
    assert!(rig.denies(bash("npm test")).contains("Use pnpm"));
    let log = rig.call("GetFeedback", json!({}))["intercepts"].clone();
    assert_eq!(
        (log.as_array().unwrap().len(), &log[0]["action"], &log[9]["tool"]),
        (10, &json!("observe"), &json!("pnpm"))
    );
}

#[test]
fn three_hints_ignored_in_a_row_silence_their_interceptor() {
    for (between, silenced) in [("ls", true), ("jetsam status", false)] {
        let mut rig = Rig::new("free");
        rig.0.machine.installed = vec!["jetsam".into()];
        for line in ["git push", "git diff", "git log"] {
            assert_ne!(rig.before(bash(line)), Outcome::Nothing);
            rig.after(11, bash(between));
        }
        assert_eq!(rig.before(bash("git stash")) == Outcome::Nothing, silenced);
    }
}
