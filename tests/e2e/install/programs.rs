//! What an install does to `~/.local/bin`: upgrades, other people's files, and the original's.

use std::io::Write;
use std::thread;

use super::*;
use crate::pair::{Pair, assert_mentions};
use crate::support::Output;

const BACKUPS: &str = ".local/share/kibitz/original";
const ORIGINAL: [(&str, &str); 6] = [
    ("kibitz", "#!/usr/bin/env bash\ntmux set-option -p @kibitz_host_pane \"$TMUX_PANE\"\n"),
    ("tmux-bridge", "#!/usr/bin/env bash\nsocket=$TMUX_BRIDGE_SOCKET\n"),
    ("kibitz_reviewer_launch", "#!/usr/bin/env bash\nexec claude --agent kibitz-reviewer\n"),
    ("kibitz_hook_stop.py", "#!/usr/bin/env python3\nprint(1)\n"),
    ("kibitz_hook_user_prompt_submit.py", "#!/usr/bin/env python3\nprint(2)\n"),
    ("kibitz_codex_stop.py", "#!/usr/bin/env python3\nprint(3)\n"),
];

/// Installs with the built program, whatever is in `~/.local/bin`.
fn install(world: &World) -> Output {
    Output::of(world.command(world.binaries.join("kibitz")).arg("install"), "")
}

/// Copies both programs into a new folder, as another version that differs by some trailing bytes.
fn other_version(world: &World, folder: &str) -> PathBuf {
    let folder = world.home.join(folder);
    let script = r#"mkdir "$1" && for p in kibitz kibitz-run; do cp "$0/$p" "$1" && echo "$1" >>"$1/$p"; done"#;
    Output::of(world.command("sh").args(["-c", script]).arg(&world.binaries).arg(&folder), "").ok();
    folder
}

#[test]
fn the_originals_entries_are_replaced_where_they_stand_and_its_programs_are_kept() {
    let world = World::new();
    world.write(CLAUDE, sample("claude/original.json"));
    world.write(CODEX, sample("codex/original.json"));
    for (name, text) in ORIGINAL {
        world.write(format!(".local/bin/{name}"), text);
    }
    let output = install(&world);
    output.ok();

    assert_eq!(commands(&world, CLAUDE, "Stop"), [["kibitz: stop"], ["chime"]]);
    assert_eq!(commands(&world, CLAUDE, "UserPromptSubmit"), [["chime", "kibitz: prompt"]]);
    assert_eq!(commands(&world, CODEX, "Stop"), [["before"], ["kibitz: stop --agent codex"], ["after"]]);
    assert_eq!(commands(&world, CODEX, "SessionStart"), [["kibitz: event --agent codex"]]);
    assert_mentions(output.stderr, &[BACKUPS, "role_append"]);
    for (name, text) in ORIGINAL {
        assert_eq!(read(&world, &format!("{BACKUPS}/{name}")), text);
    }
    let bin = files_under(&world.home.join(".local/bin"));
    let names: Vec<_> = bin.iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(names, ["kibitz", "kibitz-run", "kibitz_reviewer_launch", "tmux-bridge"]);
    assert_mentions(Output::of(world.command("tmux-bridge").arg("version"), "").ok(), &["(kibitz)"]);
}

#[test]
fn an_earlier_backup_is_never_replaced() {
    let world = World::new();
    world.write(format!("{BACKUPS}/kibitz"), "earlier");
    world.write(".local/bin/kibitz", ORIGINAL[0].1);
    install(&world).ok();
    assert_eq!(read(&world, &format!("{BACKUPS}/kibitz")), "earlier");
    assert_eq!(read(&world, &format!("{BACKUPS}/kibitz.1")), ORIGINAL[0].1);
}

#[test]
fn the_users_own_tmux_bridge_survives_install_and_uninstall() {
    let mut world = World::new();
    world.use_private_cache();
    let (name, text) = ORIGINAL[1];
    world.write(format!(".local/bin/{name}"), text);
    for command in ["install", "uninstall"] {
        let output = world.kibitz(&[command]);
        output.ok();
        assert_mentions(output.stderr, &["tmux-bridge is not kibitz's"]);
        assert_eq!(read(&world, ".local/bin/tmux-bridge"), text);
    }
}

#[test]
fn another_program_named_kibitz_stops_the_install() {
    let world = World::new();
    world.write(".local/bin/kibitz", "#!/usr/bin/expect\n# kibitz: share a shell\n");
    let before = snapshot(&world);
    assert_mentions(install(&world).fails(1), &[".local/bin/kibitz is not kibitz's"]);
    assert_eq!(snapshot(&world), before);
}

#[test]
fn a_missing_runner_stops_the_install() {
    let mut world = World::new();
    world.binaries = other_version(&world, "download");
    fs::remove_file(world.binaries.join("kibitz-run")).unwrap();
    assert_mentions(refused(&world), &["kibitz-run", "side by side"]);
}

#[test]
fn a_missing_agent_is_only_a_warning() {
    let mut world = World::new();
    world.set_env("PATH", world.bin.clone());
    fs::remove_file(world.bin.join("codex")).unwrap();
    let output = install(&world);
    output.ok();
    assert_mentions(&output.stderr, &["`codex` is not on PATH"]);
    assert!(!output.stderr.contains("`claude`"));
}

#[test]
fn an_upgrade_from_a_path_with_spaces_loses_no_exchange_and_keeps_the_entries() {
    let pair = Pair::usual();
    let world = &pair.world;
    let versions = ["version two", "version three"].map(|name| other_version(world, name));
    let entries = read(world, CODEX);

    let mut expected = Vec::new();
    thread::scope(|scope| {
        let upgrades = scope.spawn(|| {
            for folder in &versions {
                Output::of(world.command(folder.join("kibitz")).arg("install"), "").ok();
            }
        });
        while expected.len() < 3 || !upgrades.is_finished() {
            let prompt = format!("step {}", expected.len());
            for hook in pair.host.turn(&prompt, "Done.").hooks {
                assert_eq!((hook.ok(), hook.stderr), (String::new(), String::new()));
            }
            expected.push(pair.exchange(&prompt, "Done."));
            pair.reviewer.await_prompts(expected.len());
        }
    });

    assert_eq!(pair.delivered(), expected);
    assert!(fs::read(world.program("kibitz-run")).unwrap().ends_with(b"version three\n"));
    assert_eq!(read(world, CODEX), entries);
}

#[test]
fn an_upgrade_that_cannot_load_one_of_the_users_policies_replaces_nothing() {
    let world = World::installed();
    let newer = other_version(&world, "newer");
    let module = world.write("mine.wasm", fs::read(fixture("../../runtime/builtin/redact.wasm")).unwrap());
    world.kibitz(&["policy", "add", module.to_str().unwrap(), "--as", "mine", "--yes"]).ok();
    let stored = files_under(&world.home.join(".config/kibitz"));
    let stored = stored.iter().find(|path| path.extension().is_some_and(|extension| extension == "wasm")).unwrap();
    fs::OpenOptions::new().append(true).open(stored).unwrap().write_all(b"damage").unwrap();

    let before = snapshot(&world);
    assert_mentions(Output::of(world.command(newer.join("kibitz")).arg("install"), "").fails(1), &["mine"]);
    assert_eq!(snapshot(&world), before);
}

#[test]
fn an_entry_that_does_more_than_run_kibitz_stays_and_keeps_its_script() {
    let mut world = World::new();
    world.use_private_cache();
    let (script, text) = ORIGINAL[3];
    world.write(format!(".local/bin/{script}"), text);
    let theirs = [
        "python3 ~/.local/bin/kibitz_hook_stop.py && notify-send done",
        "~/.local/bin/kibitz_hook_stop.py; notify-send done",
        "kibitz-run event ; ~/bin/page-me",
        "kibitz-run event $(~/bin/page-me)",
        "timeout 5 kibitz-run event",
    ];
    let lone = "env X=1 python3 -u ~/.local/bin/kibitz_hook_stop.py";
    let hooks: Vec<_> = theirs.iter().chain([&lone]).map(|command| serde_json::json!({"command": command})).collect();
    world.write(CLAUDE, serde_json::json!({"hooks": {"Stop": [{"hooks": hooks}]}}).to_string());

    for (command, ours) in [("install", &["kibitz: stop"][..]), ("uninstall", &[])] {
        let output = world.kibitz(&[command]);
        output.ok();
        assert_mentions(output.stderr, &theirs);
        assert_eq!(commands(&world, CLAUDE, "Stop"), [[&theirs[..], ours].concat()]);
        assert_eq!(read(&world, &format!(".local/bin/{script}")), text);
    }
}
