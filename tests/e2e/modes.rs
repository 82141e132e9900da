//! The `modes` policy through the real hooks. Its rules, row by row, are tested in `guests/modes`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{Agent, Entry, Kind, Output, Outputs, Session, World, files_under, write_policy_db};

fn world(config: &str) -> World {
    let world = World::preinstalled();
    world.kibitz(&["policy", "enable", "modes", "--yes"]).ok();
    for file in ["src/a", "secret/a"] {
        world.write(world.project.join(file), "");
    }
    world.write("project/.kibitz/config.toml", config);
    world
}

fn busy_agent(world: &World, kind: Kind) -> Agent {
    let agent = world.agent(kind);
    agent.submit("work");
    agent
}

fn told(outputs: &Outputs, field: &str) -> String {
    outputs.verdicts().iter().filter_map(|verdict| verdict["hookSpecificOutput"][field].as_str()).collect()
}

/// Why the call is denied, or nothing.
fn denial(agent: &Agent, tool: &str, input: Value) -> String {
    told(&agent.fire("PreToolUse", json!({"tool_name": tool, "tool_input": input})), "permissionDecisionReason")
}

fn writing(agent: &Agent, path: &str) -> String {
    denial(agent, "Bash", json!({"command": format!("echo x > {path}")}))
}

#[test]
fn a_mode_holds_for_its_own_session_through_links_folders_and_mutes() {
    let world = world("default_mode = 'implement'");
    // As Codex's sandbox leaves one while a command runs.
    fs::create_dir(world.project.join("src/.git")).unwrap();
    symlink("../secret", world.project.join("src/out")).unwrap();
    for kind in Kind::ALL {
        let (one, other) = (busy_agent(&world, kind), busy_agent(&world, kind));
        assert_eq!(writing(&one, "src/a"), "");
        assert!(writing(&one, "src/out/a").contains("may not write secret/a"));
        let from_src =
            json!({"cwd": world.project.join("src"), "tool_name": "Write", "tool_input": {"file_path": "../secret/a"}});
        assert!(told(&one.fire("PreToolUse", from_src), "permissionDecisionReason").contains("may not write secret/a"));

        assert!(one.kibitz(&["mode", "review", "--reason", "a look"]).ok().contains("Writable: nothing"));
        assert_eq!(writing(&other, "src/a"), "");
        one.finish("Done.");
        one.submit("an aside /mute");
        assert!(one.tool("touch src/hush").command.is_none());
        assert!(
            files_under(&world.state_dir())
                .iter()
                .all(|file| !fs::read_to_string(file).is_ok_and(|text| text.contains("hush")))
        );
    }
    assert!(world.kibitz(&["log"]).ok().contains("implement -> review: a look"));
}

#[test]
fn a_call_in_another_folder_is_judged_by_the_sessions_project() {
    let world = world("default_mode = 'implement'");
    world.write("project/secret/.git/HEAD", "");
    for kind in Kind::ALL {
        let agent = busy_agent(&world, kind);
        let touch = |cwd: &std::path::Path| {
            let call = json!({"cwd": cwd, "tool_name": "Bash", "tool_input": {"command": "touch new"}});
            told(&agent.fire("PreToolUse", call), "permissionDecisionReason")
        };
        assert_eq!(touch(&world.project.join("src")), "");
        assert!(touch(&world.project.join("secret")).contains("may not write secret/new"));
        assert!(touch("/usr".as_ref()).contains("No mode may write"));
    }
}

#[test]
fn a_resumed_session_moves_only_when_its_transcript_is_filed_anew() {
    let world = world("default_mode = 'implement'");
    let (app, lib) = (world.project.clone(), world.project.join("vendor/lib"));
    world.write(lib.join(".git/HEAD"), "");
    let agent = world.agent(Kind::Claude);
    let session = agent.identity().session;
    let folder_after = |event: &str, cwd: &std::path::Path, filed: &std::path::Path| {
        let name = filed.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let transcript = world.home.join(format!(".claude/projects/{name}/{session}.jsonl"));
        let mut fields = json!({"cwd": cwd, "transcript_path": transcript, "source": "resume"});
        fields["tool_name"] = "Read".into();
        agent.fire(event, fields);
        let stored = fs::read(world.state_dir().join(format!("v1/sessions/claude-{session}.json"))).unwrap();
        serde_json::from_slice::<serde_json::Value>(&stored).unwrap()["folder"].clone()
    };
    agent.turn("first", "One.");
    for (resumed, other) in [(&app, &lib), (&lib, &app)] {
        assert_eq!(folder_after("SessionStart", resumed, other), json!(resumed));
        for cwd in [other, resumed] {
            assert_eq!(folder_after("PreToolUse", cwd, other), json!(resumed));
        }
    }
    let moved = app.join("src");
    assert_eq!(folder_after("PreToolUse", &moved, &moved), json!(moved));
}

#[test]
fn a_subagent_with_a_worktree_of_its_own_is_judged_there() {
    let world = world("default_mode = 'implement'");
    let worktree = world.write("project/.claude/worktrees/w/.git", "gitdir: ../../../.git\n").with_file_name("");
    world.write(worktree.join(".kibitz/config.toml"), "default_mode = 'implement'");
    let agent = busy_agent(&world, Kind::Claude);
    for (path, allowed) in [("src/a", true), ("secret/a", false)] {
        let call = json!({"cwd": worktree, "agent_id": "a1", "tool_name": "Write", "tool_input": {"file_path": path}});
        assert_eq!(told(&agent.fire("PreToolUse", call), "permissionDecision").is_empty(), allowed, "{path}");
    }
}

#[test]
fn asking_is_a_denial_that_explains_itself_in_codex() {
    let world = world("default_mode = 'implement'\nunknown_commands = 'ask'");
    for (kind, decision) in [(Kind::Claude, "ask"), (Kind::Codex, "deny")] {
        let call = json!({"tool_name": "Bash", "tool_input": {"command": "python -c x"}});
        let outputs = busy_agent(&world, kind).fire("PreToolUse", call);
        assert_eq!(told(&outputs, "permissionDecision"), decision);
        assert_eq!(told(&outputs, "permissionDecisionReason").contains("approval"), kind == Kind::Codex);
    }
}

#[test]
fn a_policy_db_is_applied_and_a_change_to_it_is_seen() {
    let world = world("default_mode = 'implement'");
    let agent = busy_agent(&world, Kind::Claude);
    assert_eq!(writing(&agent, "tests/a"), "");
    let path = write_policy_db(&world.project);
    assert!(writing(&agent, "tests/a").contains("Writable: src/ lib/"));
    assert!(denial(&agent, "WebFetch", json!({})).contains("does not allow WebFetch"));
    let commit = || denial(&agent, "Bash", json!({"command": "git commit -m x"}));
    assert_eq!(commit(), "");
    agent.kibitz(&["mode", "review"]).ok();
    assert!(commit().contains("`git commit *`"));

    agent.kibitz(&["mode", "implement"]).ok();
    fs::write(path, "not SQLite ".repeat(100)).unwrap();
    assert!(writing(&agent, "src/a").contains(".kibitz/policy.db: file is not a database"));
    assert_eq!(denial(&agent, "Bash", json!({"command": "ls"})), "");
}

#[test]
fn a_policy_db_that_would_compute_for_ever_denies_writes() {
    let world = world("default_mode = 'implement'");
    let database = rusqlite::Connection::open(write_policy_db(&world.project)).unwrap();
    // A view that the schema also lists as a table.
    let endless = "DROP TABLE entities;
        CREATE VIEW entities(id, type_name, entity_id) AS
            WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, i, i FROM n WHERE i < 0;
        PRAGMA writable_schema = ON;
        INSERT INTO sqlite_schema VALUES ('table', 'entities', 'entities', 2, 'CREATE TABLE IF NOT EXISTS entities(a)');";
    database.execute_batch(endless).unwrap();
    assert!(writing(&busy_agent(&world, Kind::Claude), "src/a").contains(".kibitz/policy.db"));
}

#[test]
fn no_wrong_config_widens_what_is_writable() {
    let world = world("[modes.review\n");
    let agent = busy_agent(&world, Kind::Claude);
    assert!(writing(&agent, "src/a").contains(".kibitz/config.toml, line 1: "));
    world.write("project/.kibitz/config.toml", "\ndefault_mod = 'review'");
    assert!(writing(&agent, "src/a").contains("line 2: unknown field `default_mod`"));
    world.write("project/.kibitz/config.toml", "");
    assert_eq!(writing(&agent, "src/a"), "");

    world.configure("[policy.modes]\nenabled = yes");
    for agent in [&agent, &busy_agent(&world, Kind::Codex)] {
        assert!(writing(agent, "src/a").contains("kibitz/config.toml, line 2: "));
        assert_eq!(denial(agent, "Read", json!({"file_path": "src/a"})), "");
    }
    world.configure("[policy.modes]\nenabled = true\nsettings.unknown_commands = 'never'");
    assert!(writing(&agent, "src/a").contains("must be one of allow, ask, deny"));

    // A guard that the user has turned off closes nothing.
    world.configure("");
    let agent = busy_agent(&world, Kind::Claude);
    world.configure("[");
    assert_eq!(writing(&agent, "src/a"), "");
}

#[test]
fn damaged_state_and_a_guest_that_traps_deny_and_say_why() {
    let world = world("default_mode = 'implement'");
    let agent = busy_agent(&world, Kind::Claude);
    let deep = format!("{}true{}", "echo \"$(".repeat(900), ")\"".repeat(900));
    let reason = denial(&agent, "Bash", json!({"command": deep}));
    assert!(reason.contains("could not judge this call") && reason.contains("policy modes"), "{reason}");

    for file in files_under(&world.state_dir().join("v1/stash/modes")).iter().filter(|file| file.is_file()) {
        fs::write(file, b"\xff\0").unwrap();
    }
    assert_ne!(writing(&agent, "src/a"), "");
    agent.kibitz(&["mode", "implement"]).ok();
    assert_eq!(writing(&agent, "src/a"), "");
}

#[test]
fn three_failures_as_each_agent_reports_them_switch_to_explore() {
    let world = world("default_mode = 'implement'");
    world.write("project/docs/guide.md", "# Linking\nA stale lockfile breaks the linker.\n");
    let error = "linker: stale lockfile";
    for kind in Kind::ALL {
        let mut session = Session::new(kind, &world.home, &world.project);
        session.write(Entry::Begin);
        session.write(Entry::Prompt("build".into()));
        let mut fail = |id: &str| {
            let mut fields = json!({"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": id});
            fields[if kind == Kind::Claude { "error" } else { "tool_response" }] = error.into();
            let item = json!({"type": "CommandExecution", "id": id, "exit_code": 2});
            if kind == Kind::Codex {
                session.append(
                    format!("{}\n", json!({"type": "event_msg", "payload": {"type": "item_completed", "item": item}}))
                        .as_bytes(),
                );
            }
            let payload =
                session.payload(if kind == Kind::Claude { "PostToolUseFailure" } else { "PostToolUse" }, fields);
            world.kibitz_run(&["event", "--agent", kind.name()], payload.to_string()).ok()
        };
        assert!(fail("a").contains("From docs/guide.md"));
        assert!(!fail("b").contains("Switched"));
        assert!(fail("c").contains("Switched to explore after 3 failures"));
    }
}

#[test]
fn twenty_hooks_at_once_lose_no_count() {
    let world = world("");
    let agent = busy_agent(&world, Kind::Claude);
    let identity = agent.identity();
    let payload = json!({
        "session_id": identity.session, "prompt_id": identity.turn, "transcript_path": identity.transcript,
        "cwd": identity.cwd, "hook_event_name": "PostToolUse", "tool_name": "Glob", "tool_input": {},
    });
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| world.kibitz_run(&["event"], payload.to_string()).ok());
        }
    });
    assert_eq!(agent.kibitz(&["mode", "feedback"]).json()["status"]["calls"], 20);
}

#[test]
fn check_staged_and_the_docs_work_from_a_plain_shell() {
    let world = world("default_mode = 'implement'\n[docs]\nroot = '.'");
    Output::of(world.command("git").args(["init", "-q"]), "").ok();
    let stage = |path| Output::of(world.command("git").args(["add", path]), "").ok();
    stage("src");
    world.kibitz(&["mode", "check-staged"]).ok();
    stage("secret");
    assert!(world.kibitz(&["mode", "check-staged"]).fails(1).contains("  secret/a\n"));
    assert!(world.kibitz(&["mode", "review"]).fails(1).contains("belongs to a session"));

    world.write("project/guide/a.md", "# Keys\nRotate the token.");
    symlink(world.write("private.md", "token outside"), world.project.join("outside.md")).unwrap();
    symlink(world.write("project/.env", "token inside"), world.project.join("inside.md")).unwrap();
    assert_eq!(world.kibitz(&["mode", "docs", "token"]).ok(), "guide/a.md: Keys\nRotate the token.\n");
    assert!(world.kibitz(&["--help"]).ok().contains("(policy modes)"));
}

#[test]
fn a_command_of_a_megabyte_is_judged_to_its_end() {
    let world = world("default_mode = 'implement'");
    let agent = busy_agent(&world, Kind::Claude);
    let command = format!("{}rm secret/a", "echo x; ".repeat(1 << 17));
    assert!(denial(&agent, "Bash", json!({"command": command})).contains("may not write secret/a"));
}

#[test]
fn without_its_grants_the_guard_reads_nothing_and_denies() {
    let world = world("");
    world.kibitz(&["policy", "revoke", "modes", "files"]).ok();
    assert!(writing(&busy_agent(&world, Kind::Claude), "src/a").contains("does not hold the grant files:"));
}
