//! `kibitz uninstall`.

use super::*;
use crate::pair::{assert_mentions, await_message};
use crate::support::{Kind, wait_until};

/// Uninstalling deletes the cache, so it must not be the shared one.
fn installed() -> World {
    let mut world = World::new();
    world.use_private_cache();
    world.install();
    world
}

#[test]
fn with_a_live_pair_it_stops_the_courier_deletes_the_text_and_names_the_sessions() {
    let world = installed();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    reviewer.draft("half a thought");
    host.turn("a private question", "A private answer.");
    await_message(&host, "held");
    assert!(!world.processes().is_empty());
    world.write(".claude/kibitz-hook.log", "the original logged whole messages");

    let said = host.kibitz(&["uninstall"]).ok();

    assert_mentions(
        said,
        &[&format!("restart claude in pane {}", host.pane), &format!("codex in pane {}", reviewer.pane)],
    );
    wait_until("the courier to end", || world.processes().is_empty());
    for hook in host.turn("and now?", "Quiet.").hooks {
        assert_eq!((hook.ok(), hook.stderr), (String::new(), String::new()));
    }
    let left: Vec<_> = files_under(&world.home)
        .into_iter()
        .filter(|path| {
            path.strip_prefix(&world.home).unwrap().to_str().unwrap().contains("kibitz")
                && !path.starts_with(world.home.join(".claude/projects"))
        })
        .collect();
    assert_eq!(left, [] as [PathBuf; 0]);
    assert!(files_under(&world.home.join(".local/bin")).is_empty());
    assert_eq!([json(&world, CLAUDE), json(&world, CODEX)], [serde_json::json!({}), serde_json::json!({})]);
    assert!(!reviewer.input().contains("private"));
}

#[test]
fn the_config_stays_unless_purged() {
    let world = installed();
    world.configure("[policy.forward]\nenabled = false\n");
    assert_mentions(world.kibitz(&["uninstall"]).ok(), &["--purge"]);
    assert_mentions(read(&world, ".config/kibitz/config.toml"), &["enabled = false"]);
    world.kibitz(&["uninstall", "--purge"]).ok();
    assert!(!world.home.join(".config/kibitz").exists());
}

#[test]
fn codex_hooks_that_move_up_are_named_for_trusting_again() {
    let world = installed();
    world.write(CODEX, sample("codex/original.json"));
    world.install();
    let output = world.kibitz(&["uninstall"]);
    output.ok();
    assert_eq!(commands(&world, CODEX, "Stop"), [["before"], ["after"]]);
    assert_mentions(&output.stderr, &["trust this Stop hook again", "\"after\""]);
    assert!(!output.stderr.contains("\"before\""));
}

#[test]
fn invalid_files_draw_a_warning_and_do_not_stop_it() {
    let world = installed();
    let broken = read(&world, CLAUDE) + ",";
    world.write(CLAUDE, &broken);
    world.configure("[broken");
    let output = world.kibitz(&["uninstall"]);
    output.ok();
    assert_mentions(output.stderr, &["settings.json", "left as it is"]);
    assert_eq!(read(&world, CLAUDE), broken);
    assert!(commands(&world, CODEX, "Stop").is_empty());
    assert!(!world.home.join(".local/bin/kibitz-run").exists());
}

#[test]
fn where_nothing_is_installed_it_changes_nothing() {
    let mut world = World::new();
    world.use_private_cache();
    world.write(CLAUDE, sample("claude/lived-in.json"));
    let before = snapshot(&world);
    world.kibitz(&["uninstall"]).ok();
    assert_eq!(snapshot(&world), before);
}

#[test]
fn where_the_xdg_folders_are_one_the_config_and_the_backups_survive() {
    let mut world = World::new();
    for name in ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"] {
        world.set_env(name, world.home.join("xdg"));
    }
    let kept = ["config.toml", "notes.md", "original/kibitz"].map(|name| world.write(format!("xdg/kibitz/{name}"), ""));
    fs::File::open(&kept[0]).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    world.write("xdg/kibitz/codex-1.msg", "a reply that the original kept");
    world.install();
    world.kibitz(&["halt"]).ok();
    let left = || files_under(&world.home.join("xdg")).into_iter().filter(|path| path.is_file()).collect::<Vec<_>>();
    world.kibitz(&["uninstall"]).ok();
    assert_eq!(left(), kept);
    world.kibitz(&["uninstall", "--purge"]).ok();
    assert_eq!(left(), kept[1..]);
}

#[test]
fn state_behind_a_link_is_deleted_and_the_users_files_there_are_not() {
    for (link, state) in [(".local/state/kibitz", "disk/v1"), (".local/state/kibitz/v1", "disk")] {
        let world = installed();
        let text = world.write(format!("{state}/whole/message"), "private");
        let (older, own) = (world.write(format!("{state}/log.1"), ""), world.write("disk/mine.txt", ""));
        let _ = fs::remove_dir_all(world.state_dir());
        fs::create_dir_all(world.home.join(link).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(world.home.join("disk"), world.home.join(link)).unwrap();
        world.kibitz(&["uninstall"]).ok();
        assert!(!text.exists() && !older.exists() && own.exists(), "{link}");
    }
}

#[test]
fn the_agents_folders_are_cleaned_wherever_they_were_at_the_install() {
    let mut world = installed();
    for (claude, codex) in [("work/claude", "work/codex"), (".claude", ".codex")] {
        world.set_env("CLAUDE_CONFIG_DIR", world.home.join(claude));
        world.set_env("CODEX_HOME", world.home.join(codex));
        world.install();
        world.add_puppet("puppet", &["skill|tidy|Be tidy.", "tool|poke|{}"]);
    }
    assert_mentions(read(&world, "work/claude/.claude.json"), &["kibitz"]);
    ["CLAUDE_CONFIG_DIR", "CODEX_HOME"].into_iter().for_each(|name| world.set_env(name, ""));
    assert!(world.kibitz(&["uninstall"]).ok().ends_with("kibitz is uninstalled\n"));
    for path in ["work", ".claude", ".codex"].iter().flat_map(|dir| files_under(&world.home.join(dir))) {
        assert!(!fs::read_to_string(&path).unwrap_or_default().contains("kibitz"), "{path:?}");
    }
}

#[test]
fn an_invalid_settings_file_is_named_once_and_does_not_keep_the_mcp_entry() {
    let world = installed();
    world.add_puppet("puppet", &["tool|poke|{}"]);
    world.write(CLAUDE, r#"{"statusLine": {},}"#);
    let output = world.kibitz(&["uninstall"]);
    assert_mentions(output.ok(), &["see the warnings"]);
    assert_eq!(output.stderr.matches("invalid JSON").count(), 1);
    assert_eq!(json(&world, ".claude.json"), serde_json::json!({}));
}

#[test]
fn a_status_line_that_only_runs_kibitz_goes_and_one_that_does_more_is_named() {
    let mut world = World::new();
    world.use_private_cache();
    for (command, stays) in [("kibitz statusline", false), ("kibitz statusline | ~/bin/add-branch", true)] {
        world.write(CLAUDE, serde_json::json!({"statusLine": {"type": "command", "command": command}}).to_string());
        let warned = world.kibitz(&["uninstall"]).stderr.contains(command);
        assert_eq!((json(&world, CLAUDE)["statusLine"].is_object(), warned), (stays, stays));
    }
}

#[test]
fn a_read_only_settings_file_is_never_rewritten() {
    let world = installed();
    let before = read(&world, CLAUDE);
    set_mode(&world.home.join(CLAUDE), 0o444);
    assert_mentions(world.kibitz(&["uninstall"]).stderr, &["settings.json: it is read-only"]);
    assert_eq!(read(&world, CLAUDE), before);

    fs::remove_file(world.home.join(CLAUDE)).unwrap();
    set_mode(&world.write(CLAUDE, "{}"), 0o444);
    assert_mentions(refused(&world), &["settings.json: it is read-only"]);
}
