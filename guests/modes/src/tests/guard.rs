use super::*;

#[test]
fn implement_allows_work_in_its_folders() {
    let mut rig = Rig::new("implement");
    for path in ["src/a", "/home/u/project/src/a", "docs/../tests/a", "~/.claude/projects/x/memory/a.md"] {
        rig.allows(on("Write", path));
    }
    for line in [
        "cargo test 2>&1 | tail",
        "cd src && touch a",
        "grep '>' f",
        "sed -i -e s/a/b/ src/a",
        "find docs -exec cat {} \\;",
        "make >/dev/null 2>/dev/stderr",
        "mkdir -p src/x tests && rm -f src/*.o && cp secret/a src",
        "git checkout -- src; git add -A; git commit -m x",
        "python -c 'print(1)'",
    ] {
        rig.allows(bash(line));
    }
}

#[test]
fn implement_denies_every_spelling_of_a_write_elsewhere() {
    let mut rig = Rig::new("implement");
    rig.0.machine.links.insert("src/out".into(), "/home/u/project/secret".into());
    for path in ["src/../secret/a", "src_x/a", "src/out/a", "/tmp/a", "~/.claude/projects/x/a"] {
        rig.denies(on("Write", path));
    }
    rig.allows(bash("rm src/out"));
    for line in [
        "echo x > secret/a",
        "echo x | tee secret/a",
        "bash -c \"rm secret/a\"",
        "true\nrm secret/a",
        "echo a#b; rm secret/a",
        "if true; then rm secret/a; fi",
        "for i in 1; do rm secret/a; done",
        "echo `rm secret/a`",
        "echo \"$(rm secret/a)\"",
        "bash -lc 'rm secret/a'",
        "timeout 5 rm secret/a",
        "sed -Ei s/a/b/ secret/a",
        "perl -pi -e s/a/b/ secret/a",
        "git checkout -- secret/a",
        "cat <<EOF > secret/a\nx\nEOF",
        "cat <<EOF > secret/a",
        "cd secret && touch src/a",
        "echo x > src/$D/a",
        "mv secret/a src/",
        "rm -r src/out/",
        "touch {src,secret}/a",
        "rm s*/a",
        "git reset --hard",
        "echo 'unfinished",
    ] {
        rig.denies(bash(line));
    }
    rig.denies(on("MultiEdit", "secret/a"));
    rig.denies(tool("NotebookEdit", json!({"notebook_path": "secret/a"})));
    rig.denies(tool("Write", json!({"file_path": 3})));
    for header in ["Add File: secret/a", "Delete File: secret/a", "Update File: src/a\n*** Move to: secret/a"] {
        let patch = format!("*** Begin Patch\n*** Add File: src/b\n+x\n*** {header}\n*** End Patch");
        rig.denies(tool("apply_patch", json!({ "command": patch })));
    }
}

#[test]
fn a_denial_names_the_path_the_mode_what_is_writable_and_the_way_out() {
    let mut rig = Rig::new("test");
    let reason = rig.denies(on("Edit", "src/a"));
    for part in ["src/a", "mode is test", "tests/ test/ spec/", "ChangeToolMode", "kibitz mode NAME"] {
        assert!(reason.contains(part), "{reason}");
    }
    assert_eq!(rig.call("GetFeedback", json!({}))["status"]["last_denial"], reason);
}

#[test]
fn a_muted_turn_is_guarded_and_leaves_no_text() {
    let mut rig = Rig::new("review");
    rig.0.turns.push(Turn { muted: true, state: State::Running, ..Turn::exchange("", "") });
    rig.denies(on("Edit", "src/hush"));
    rig.after(1, on("Edit", "tests/hush"));
    assert!(!format!("{:?}{:?}", rig.0.stash, rig.0.notes).contains("hush"));
}

#[test]
fn the_folder_of_the_hook_does_not_move_the_writable_set() {
    let mut rig = Rig::new("implement");
    rig.0.machine.cwd = "src".into();
    rig.denies(on("Write", "/home/u/project/secret/a"));
    rig.denies(bash("touch ../secret/a"));
    rig.allows(bash("touch a"));
}

#[test]
fn damaged_state_an_undefined_mode_and_a_read_only_default_all_deny() {
    Rig::new("review").denies(on("Write", "src/a"));
    Rig::new("free").file(CONFIG, "default_mode = 'review'").denies(on("Write", "src/a"));
    assert!(Rig::new("reveiw").denies(on("Write", "src/a")).contains("not defined"));
    for damage in ["", "\"fre", "free"] {
        let mut rig = Rig::new("free");
        rig.0.stash.insert((Scope::Session, "mode".into()), damage.into());
        rig.after(1, bash("ls"));
        assert!(rig.denies(on("Write", "src/a")).contains("damaged"));
        rig.run(&["mode", "implement"]);
        rig.allows(on("Write", "src/a"));
    }
}

#[test]
fn the_floor_holds_in_free() {
    let mut rig = Rig::new("free").file("/home/u/other/.git/", "");
    rig.0.machine.links.insert("/home/u/.codex/hooks.json".into(), "/home/u/other/hooks.json".into());
    for path in [
        ".git/hooks/pre-commit",
        ".git/config",
        ".GIT/HEAD",
        CONFIG,
        ".kibitz/policy.db",
        ".claude/settings.local.json",
        "~/.claude/settings.json",
        "~/.config/kibitz/config.toml",
        "~/.local/state/kibitz/v1/x",
        "~/.ssh/config",
        "~/notes.txt",
        "~/other/key.pem",
        "~/other/hooks.json",
        "~/other/.git/refs/x",
        "/etc/hosts",
        "/opt/x",
    ] {
        assert!(rig.denies(on("Write", path)).contains("No mode may write"));
    }
    for line in [
        "rm -rf .git",
        "rm -rf .",
        "mv .kibitz x",
        "rm -rf ~",
        "cp pre-commit .git/hook?/",
        "echo x > .git/hooks/$NAME",
        "git config core.hooksPath x",
        "kibitz policy disable modes",
    ] {
        rig.denies(bash(line));
    }
    for path in ["secret/a", ".gitignore", "certs/test.pem", "/tmp/a", "~/other/a", "~/.claude/projects/x/memory/a"] {
        rig.allows(on("Write", path));
    }
    for line in
        ["rm -rf * \"$DIR\"", "cd $DIR && rm -rf a", "git reset --hard", "cp -r /tmp/x/. .", "rm .git/index.lock"]
    {
        rig.allows(bash(line));
    }
}

#[test]
fn the_floor_can_be_raised_and_lifted() {
    let config = "[floor]\ndeny = ['*.lock', 'vendor/']\nallow = ['~/notes/']\n\
                  [modes.hooks]\nwritable = ['.git/hooks/', './']";
    let mut rig = Rig::new("free").file(CONFIG, config);
    rig.denies(on("Write", "src/a.lock"));
    rig.denies(on("Write", "vendor/a"));
    rig.denies(on("Write", "~/notes/a"));
    rig.0.settings.insert("floor_allow".into(), Value::Texts(vec!["~/notes/".into()]));
    rig.allows(on("Write", "~/notes/a"));
    rig.run(&["mode", "hooks"]);
    rig.allows(on("Write", ".git/hooks/pre-commit"));
    rig.allows(on("Write", "secret/a"));
    rig.denies(on("Write", ".git/config"));
    rig.denies(on("Write", "~/notes/a"));
}

#[test]
fn the_handoff_and_a_patch_on_offer_are_writable_in_review() {
    let mut rig = Rig::new("review");
    rig.allows(bash("mkdir -p .kibitz && echo x > .kibitz/handoff.md"));
    rig.allows(bash("mktemp /tmp/kibitz-patch.XXXXXX; git diff > /tmp/kibitz-patch.a1"));
    rig.denies(bash("echo x > /tmp/kibitz-patch.$X"));
}

#[test]
fn a_program_with_unknown_effects_follows_the_setting() {
    let with = |value: &str| Rig::new("implement").file(CONFIG, &format!("unknown_commands = '{value}'"));
    assert!(matches!(with("ask").before(bash("ls; python -c x")), Outcome::Ask(why) if why.contains("`python`")));
    with("deny").denies(bash("echo rm a | sh"));
    with("deny").allows(bash("git status | grep x"));
}

#[test]
fn a_wrong_config_gives_its_line_and_cause_and_allows_only_looking() {
    for (config, cause) in [
        ("[modes.review]\nwriteable = []", "unknown field `writeable`"),
        ("[modes.review]\nwritable = 'src'", "invalid type"),
        ("[floor]\nallow = ['../x']", "cannot have `..`"),
        ("\ndefault_mod = 'review'", "unknown field"),
    ] {
        let mut rig = Rig::new("free");
        rig.allows(on("Write", "src/a"));
        let mut rig = rig.file(CONFIG, config);
        let error = rig.0.handle::<Modes>(Event::PreTool(on("Write", "src/a"))).unwrap_err();
        assert!(error.starts_with(".kibitz/config.toml, line 2: ") && error.contains(cause), "{error}");
        assert!(rig.0.machine.fails_closed);
        rig.allows(bash("cat .kibitz/config.toml"));
    }
}

#[test]
fn check_staged_fails_on_a_file_that_is_not_writable() {
    let mut rig = Rig::new("docs");
    rig.0.machine.staged = vec!["README.md".into()];
    assert_eq!(rig.run(&["mode", "check-staged"]).code, 0);
    rig.0.machine.staged.push("src/a".into());
    let output = rig.run(&["mode", "check-staged"]);
    assert!(output.code == 1 && output.stderr.contains(":\n  src/a\nThe mode is docs"), "{output:?}");
}

#[test]
fn the_mode_carries_over_a_clear_only_in_an_armed_pane() {
    for (armed, mode) in [(true, "review"), (false, "free")] {
        let mut rig = Rig::new("free");
        rig.run(&["mode", "review", "--reason", "a look"]);
        rig.0.stash.retain(|(scope, _), _| *scope == Scope::Pane);
        let armed =
            armed.then(|| (("context".into(), Scope::Pane, "armed".into()), Publication { value: "".into(), time: 0 }));
        rig.0.published.extend(armed);
        rig.0
            .handle::<Modes>(Event::Other(Notice { name: "session-start".into(), detail: Some("clear".into()) }))
            .unwrap();
        assert_eq!(rig.mode(), mode);
    }
}
