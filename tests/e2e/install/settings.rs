//! What an install does to the agents' settings.

use std::os::unix::fs::symlink;

use super::*;
use crate::pair::assert_mentions;
use crate::support::{Kind, Output};

#[test]
fn every_event_gets_one_entry_in_each_agent() {
    let world = World::installed();
    let shared =
        "SessionStart SessionEnd PreToolUse PostToolUse PermissionRequest SubagentStart SubagentStop PostCompact";
    let claude = "StopFailure PostToolUseFailure PostToolBatch";
    for (path, flag, own) in [(CLAUDE, "", claude), (CODEX, " --agent codex", "Interrupt")] {
        let others = shared.split(' ').chain(own.split(' ')).map(|event| (event, "event"));
        let expected: Vec<_> = others.chain([("UserPromptSubmit", "prompt"), ("Stop", "stop")]).collect();
        for (event, verb) in &expected {
            assert_eq!(commands(&world, path, event), [[format!("kibitz: {verb}{flag}")]]);
        }
        assert_eq!(json(&world, path)["hooks"].as_object().unwrap().len(), expected.len());
    }
}

#[test]
fn a_second_install_from_the_installed_copy_changes_nothing() {
    let world = World::installed();
    let before = snapshot(&world);
    assert_mentions(world.kibitz(&["install"]).ok(), &["already up to date"]);
    assert_eq!(snapshot(&world), before);
}

#[test]
fn a_dry_run_shows_the_diff_and_writes_nothing_not_even_the_cache() {
    let mut world = World::new();
    world.use_private_cache();
    world.write(CLAUDE, sample("claude/original.json"));
    let before = snapshot(&world);
    let shown = world.kibitz(&["install", "--dry-run"]).ok();
    assert_eq!(snapshot(&world), before);
    assert!(shown.lines().any(|line| line.starts_with('-') && line.contains("kibitz_hook_stop.py")), "{shown}");
    assert!(shown.lines().any(|line| line.starts_with('+') && line.contains("stop --agent codex")), "{shown}");
    assert_mentions(shown, &["would create", ".local/bin/kibitz-run", "tmux-bridge -> kibitz"]);
}

#[test]
fn other_settings_stay_as_written_and_uninstall_restores_every_byte() {
    let plain = sample("claude/lived-in.json");
    let mut world = World::new();
    world.use_private_cache();
    for text in [plain.replace('\n', "\r\n"), format!("\u{feff}{plain}"), plain.replace("    ", "\t"), plain] {
        world.write(CLAUDE, &text);
        world.install();
        assert_eq!(
            commands(&world, CLAUDE, "Stop"),
            [&["notify-send 完了"][..], &["echo kibitz-run", "~/bin/not-kibitz-run stop"], &["kibitz: stop"]]
        );
        let installed = read(&world, CLAUDE);
        assert_mentions(&installed, &["café ☕", "3e1", r"op\u0075s"]);
        assert!(!text.contains('\r') || installed.split_inclusive('\n').all(|line| line.ends_with("\r\n")));
        world.kibitz(&["uninstall"]).ok();
        assert_eq!(read(&world, CLAUDE), text);
    }
}

#[test]
fn a_blank_file_counts_as_empty_and_codex_gets_no_byte_order_mark() {
    let world = World::new();
    for text in ["", " \r\n", "\u{feff}", "\u{feff}{}"] {
        world.write(CLAUDE, text);
        world.write(CODEX, text);
        world.install();
        assert_eq!(commands(&world, CLAUDE, "Stop"), [["kibitz: stop"]]);
        assert!(read(&world, CODEX).starts_with('{'));
    }
}

#[test]
fn an_invalid_file_stops_the_install_with_file_line_and_cause() {
    let cases: [(&str, &[u8], &str, &str); 9] = [
        (CLAUDE, b"{\n  \"model\": \"opus\",\n}\n", "settings.json:3", "invalid JSON"),
        (CLAUDE, b"{\n  // mine\n}\n", "settings.json:2", "invalid JSON"),
        (CLAUDE, b"{\n\n  \"a\": \"caf\xe9\"}", "settings.json:3", "not UTF-8"),
        (CLAUDE, b"[]", "settings.json:1", "must hold an object"),
        (CLAUDE, b"{\n  \"hooks\": []}", "settings.json:2", "`hooks` must be an object"),
        (CLAUDE, b"{\"hooks\": {},\n\"hooks\": {}}", "settings.json:2", "appears twice"),
        (CODEX, b"{\n\"hooks\": {\n\n\"Stop\": {}}}", "hooks.json:4", "`Stop` must be a list"),
        (".codex/config.toml", b"[features]\n[features]\n", "config.toml:2", "duplicate key"),
        (".config/kibitz/config.toml", b"\n[policy.forward\n", "kibitz/config.toml", "2"),
    ];
    for (path, bytes, place, cause) in cases {
        let world = World::new();
        world.write(path, bytes);
        assert_mentions(refused(&world), &[place, cause]);
    }
}

#[test]
fn a_folder_that_cannot_be_made_stops_the_install_before_any_change() {
    let world = World::new();
    symlink("unmounted/codex", world.home.join(".codex")).unwrap();
    assert_mentions(refused(&world), &["hooks.json", ".codex is not a folder"]);
}

#[test]
fn links_and_modes_are_kept() {
    let world = World::new();
    let real = world.write("dotfiles/claude.json", "{}");
    set_mode(&real, 0o640);
    for (link, target) in [(CLAUDE, "../middle"), ("middle", "dotfiles/claude.json"), (CODEX, "../dotfiles/new.json")] {
        fs::create_dir_all(world.home.join(link).parent().unwrap()).unwrap();
        symlink(target, world.home.join(link)).unwrap();
    }
    world.install();
    assert!([CLAUDE, "middle", CODEX].iter().all(|link| world.home.join(link).is_symlink()));
    assert_eq!(commands(&world, "dotfiles/claude.json", "Stop"), [["kibitz: stop"]]);
    assert_eq!(commands(&world, "dotfiles/new.json", "Stop"), [["kibitz: stop --agent codex"]]);
    assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);
}

#[test]
fn the_agents_and_xdg_variables_choose_the_folders() {
    let mut world = World::new();
    let names =
        ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];
    for name in names {
        world.set_env(name, world.home.join(format!("my {name}")));
    }
    world.install();
    assert_eq!(commands(&world, "my CLAUDE_CONFIG_DIR/settings.json", "Stop"), [["kibitz: stop"]]);
    assert_eq!(commands(&world, "my CODEX_HOME/hooks.json", "Stop"), [["kibitz: stop --agent codex"]]);
    assert!(!files_under(&world.home.join("my XDG_CACHE_HOME/kibitz")).is_empty());
    for default in [".claude", ".codex", ".cache", ".config", ".local/share", ".local/state"] {
        assert!(!world.home.join(default).exists(), "{default}");
    }
}

#[test]
fn an_entry_runs_the_runner_of_any_home_and_is_silent_where_there_is_none() {
    let world = World::installed();
    let entry = json(&world, CODEX)["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap().to_owned();
    let other = world.home.join("it's another home");
    fs::create_dir_all(other.join(".local/bin")).unwrap();
    symlink(world.script("echo-args", r#"echo "$@"; cat"#), other.join(".local/bin/kibitz-run")).unwrap();
    for shell in ["sh", "bash", "zsh", "fish"] {
        let run = |home: &Path| {
            Output::of(
                world.command(which::which(shell).expect(shell)).env("HOME", home).args(["-c", &entry]),
                "payload",
            )
        };
        assert_eq!(run(&other).ok(), "stop --agent codex\npayload", "{shell:?}");
        let absent = run(&world.project);
        assert_eq!((absent.ok(), absent.stderr), (String::new(), String::new()), "{shell:?}");
    }
}

#[test]
fn the_user_is_told_about_the_hook_review_until_codex_has_their_trust() {
    let world = World::new();
    assert_mentions(world.kibitz(&["install"]).ok(), &["Hooks need review"]);
    assert!(!world.home.join(".codex/config.toml").exists());
    let start = || {
        let output = world.agent(Kind::Claude).kibitz(&["start"]);
        output.ok() + &output.stderr
    };
    assert_mentions(start(), &["Hooks need review"]);

    trust_codex_hooks(&world);
    assert!(!world.kibitz(&["install"]).ok().contains("Hooks need review"));
    assert!(!start().contains("Hooks need review"));
}

#[test]
fn settings_that_switch_hooks_off_draw_a_warning_and_stay() {
    let world = World::new();
    let config = "[features] # note\ncodex_hooks = false\n";
    world.write(".codex/config.toml", config);
    world.write(CLAUDE, r#"{"disableAllHooks": true}"#);
    let output = world.kibitz(&["install"]);
    output.ok();
    assert_mentions(output.stderr, &["features.codex_hooks", "disableAllHooks"]);
    assert_eq!(read(&world, ".codex/config.toml"), config);
    assert_eq!(json(&world, CLAUDE)["disableAllHooks"], true);
}

#[test]
fn the_shell_gets_one_path_line_and_only_when_it_needs_one() {
    let mut world = World::installed();
    assert!(!world.home.join(".profile").exists());
    world.set_env("PATH", format!("{}:/usr/bin:/bin", world.bin.display()));
    let files = [("zsh", ".zshrc"), ("bash", ".bashrc"), ("fish", ".config/fish/config.fish"), ("dash", ".profile")];
    for (shell, file) in files {
        world.set_env("SHELL", format!("/bin/{shell}"));
        world.write(file, "alias é=ls");
        world.install();
        assert_mentions(world.kibitz(&["install"]).stderr, &["open a new shell"]);
        let text = read(&world, file);
        assert!(text.starts_with("alias é=ls\n") && text.matches("$HOME/.local/bin").count() == 1, "{text}");
    }
}

#[test]
fn a_matcher_that_restricts_kibitzs_hook_is_found_and_left_to_the_users_hooks() {
    let world = World::installed();
    let mut settings = json(&world, CLAUDE);
    let group = &mut settings["hooks"]["PreToolUse"][0];
    group["matcher"] = "Bash".into();
    group["hooks"].as_array_mut().unwrap().push(serde_json::json!({"command": "chime"}));
    settings["hooks"]["PostToolUse"][0]["matcher"] = "*".into();
    world.write(CLAUDE, settings.to_string());
    world.script("claude", "true");
    world.script("codex", "true");
    assert_mentions(world.kibitz(&["doctor"]).stdout, &["matcher-restricted entry for PreToolUse\n"]);
    assert_mentions(world.kibitz(&["install"]).stderr, &["PreToolUse hook leaves", "\"Bash\""]);
    assert_eq!(commands(&world, CLAUDE, "PreToolUse"), [["chime"], ["kibitz: event"]]);
}
