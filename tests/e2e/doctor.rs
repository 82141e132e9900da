//! `kibitz doctor`, the completions and the man page.

use std::fs;

use crate::install::{CLAUDE, CODEX, json, read, trust_codex_hooks};
use crate::pair::{Pair, assert_mentions};
use crate::support::{Output, Request, World};

/// A machine on which nothing is broken, with agents that only tell their versions.
fn sound() -> World {
    let world = World::installed();
    trust_codex_hooks(&world);
    world.script("claude", "echo '2.1.358 (Claude Code)'");
    world.script("codex", "echo 'codex-cli 9.1.0'");
    world
}

/// The report with single spaces between its columns.
fn words(output: &Output) -> String {
    output.stdout.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_first_broken(output: &Output, hop: &str, mentions: &[&str]) {
    output.fails(1);
    assert_mentions(&output.stdout, &[&format!("First broken hop: {hop}\nFix: ")]);
    assert_mentions(words(output), mentions);
}

fn doctor(world: &World) -> Output {
    world.kibitz(&["doctor"])
}

#[test]
fn a_sound_machine_passes_and_an_untested_or_absent_agent_is_only_a_note() {
    let mut world = sound();
    let output = doctor(&world);
    output.ok();
    let expected =
        ["ok claude 2.1.358", "note codex 9.1.0; kibitz was tested with", "not inside tmux", "Nothing is broken"];
    assert_mentions(words(&output), &expected);

    world.set_env("PATH", format!("{}:{}/.local/bin", world.bin.display(), world.home.display()));
    fs::remove_file(world.bin.join("codex")).unwrap();
    fs::remove_file(world.home.join(".codex/config.toml")).unwrap();
    assert_mentions(doctor(&world).ok(), &["claude plays both parts"]);
    fs::remove_file(world.bin.join("claude")).unwrap();
    assert_first_broken(&doctor(&world), "claude", &["neither"]);
    world.script("tmux", "echo tmux 3.1c");
    assert_first_broken(&doctor(&world), "tmux", &["3.1c is older"]);
}

#[test]
fn missing_and_changed_programs_are_reported_by_any_copy() {
    let world = sound();
    let fresh = || Output::of(world.command(world.binaries.join("kibitz")).arg("doctor"), "");
    let runner = world.program("kibitz-run");

    fs::remove_file(world.program("tmux-bridge")).unwrap();
    assert_first_broken(&doctor(&world), "programs", &["tmux-bridge is missing", "kibitz install"]);
    Output::of(world.command("sh").args(["-c", "echo more >>\"$0\""]).arg(&runner), "").ok();
    assert_first_broken(&doctor(&world), "programs", &["kibitz-run differs", "fresh copy"]);
    assert_first_broken(&fresh(), "programs", &["kibitz-run differs"]);
    fs::remove_file(&runner).unwrap();
    assert_first_broken(&doctor(&world), "programs", &["kibitz-run", "fresh copy"]);
    assert_first_broken(&fresh(), "programs", &["kibitz-run is missing"]);

    world.install();
    doctor(&world).ok();
}

#[test]
fn each_fault_in_a_file_names_its_hop() {
    let world = sound();
    let mut without_stop = json(&world, CLAUDE);
    without_stop["hooks"].as_object_mut().unwrap().remove("Stop");
    let mut moved = json(&world, CODEX);
    moved["hooks"]["Stop"].as_array_mut().unwrap().insert(0, serde_json::json!({"hooks": []}));
    let codex_config = read(&world, ".codex/config.toml");
    world.configure("");

    let kibitz = ".config/kibitz/config.toml";
    for (path, text, hop, mention) in [
        (CLAUDE, without_stop.to_string(), "claude hooks", "entry for Stop\n"),
        (CLAUDE, "{\n,".into(), "claude hooks", "settings.json:2"),
        (
            CLAUDE,
            read(&world, CLAUDE).replacen('{', "{\"disableAllHooks\": true,", 1),
            "claude hooks",
            "disableAllHooks",
        ),
        (CODEX, read(&world, CODEX).replacen('{', "{\"note\": 1,", 1), "codex hooks", "key \"note\""),
        (CODEX, format!("\u{feff}{}", read(&world, CODEX)), "codex hooks", "kibitz install"),
        (".codex/config.toml", "features.hooks = false".into(), "codex hooks", "features.hooks"),
        (".codex/config.toml", String::new(), "codex trust", "Hooks need review"),
        (".codex/config.toml", codex_config.clone() + "enabled = false", "codex trust", "off: Interrupt\n"),
        (CODEX, moved.to_string(), "codex trust", "off: Stop\n"),
        (".codex/config.toml", format!("tui.keymap.composer.queue = 'ctrl-q'\n{codex_config}"), "codex keys", "drafts"),
        (kibitz, "[policy".into(), "config", "config.toml"),
        (kibitz, "policy.forward.settings.when = 'never'".into(), "policies", "policy forward"),
        (kibitz, "policy.directive.enabled = false".into(), "policies", "every turn is muted"),
    ] {
        let before = read(&world, path);
        world.write(path, text);
        assert_first_broken(&doctor(&world), hop, &[mention]);
        world.write(path, before);
    }
    world.write(".codex/config.toml", format!("tui.keymap.composer.queue = ['ctrl-q', 'tab']\n{codex_config}"));
    world.configure("policy.forward.enabled = false");
    assert_mentions(doctor(&world).ok(), &["may forward an exchange"]);
}

#[test]
fn a_cache_or_state_folder_that_cannot_be_written_is_broken() {
    let mut world = sound();
    let file = world.write("a file", "");
    for (variable, hop) in [("XDG_STATE_HOME", "state"), ("XDG_CACHE_HOME", "cache")] {
        world.set_env(variable, &file);
        assert_first_broken(&doctor(&world), hop, &["a file/kibitz"]);
    }
}

#[test]
fn the_pair_and_each_composer_are_checked() {
    let Pair { world, host, reviewer, .. } = Pair::usual();
    trust_codex_hooks(&world);
    world.script("claude", "true");
    world.script("codex", "true");
    let doctor = || host.kibitz(&["doctor"]);
    assert_mentions(doctor().ok(), &["claude in %0 is reviewed by codex in %1", "claude is ready", "codex is ready"]);

    reviewer.draft("half a thought");
    assert_mentions(doctor().ok(), &["codex's messages are held for now"]);

    fs::write(reviewer.pane.format("#{pane_tty}"), "\x1b[2J\x1b[HA new design.").unwrap();
    reviewer.pane.await_text("A new design.");
    assert_first_broken(&doctor(), "composer %1", &["not recognised"]);

    reviewer.request(Request::BecomeShell);
    crate::support::wait_until("the shell", || reviewer.pane.format("#{pane_current_command}") == "sh");
    assert_first_broken(&doctor(), "pair", &["no agent is running", "kibitz restart"]);
    reviewer.pane.kill();
    assert_mentions(doctor().ok(), &["no reviewer"]);
}

#[test]
fn completions_and_the_man_page_cover_the_hosts_commands_and_the_policies() {
    let world = World::new();
    for shell in ["zsh", "fish"] {
        assert_mentions(world.kibitz(&["completions", shell]).ok(), &["dry-run", "relay"]);
    }
    let complete = r#"COMP_WORDS=(kibitz re); COMP_CWORD=1; _kibitz kibitz re kibitz; echo "${COMPREPLY[*]}""#;
    let script = world.kibitz(&["completions", "bash"]).ok() + complete;
    assert_mentions(Output::of(&mut world.command("bash"), script).ok(), &["restart", "relay"]);
    assert_mentions(
        world.kibitz(&["man"]).ok(),
        &[".TH kibitz 1", "\"kibitz policy add\"", "\"kibitz relay\"", "dry\\-run"],
    );
}
