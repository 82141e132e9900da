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
