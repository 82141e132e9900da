//! `kibitz start`, `stop`, `restart` and `up`, and how the reviewer is launched.

use std::fs;

use crate::pair::{Pair, assert_mentions};
use crate::support::protocol::Role;
use crate::support::{Agent, Kind, Pane, World, exchange, wait_for, wait_until};

fn reviewer_panes(world: &World) -> Vec<Pane> {
    world.tmux.panes().into_iter().filter(|pane| !pane.format("#{@name}").is_empty()).collect()
}

/// The one reviewer in `world`.
#[track_caller]
fn reviewer(world: &World) -> Agent {
    let [pane] = reviewer_panes(world).try_into().expect("there is one reviewer");
    world.agent_in(pane)
}

/// The arguments that `kibitz start ARGS` gives to the reviewer of a new host.
fn reviewer_args(world: &World, host: Kind, args: &[&str]) -> Vec<String> {
    let host = world.agent(host);
    host.kibitz(&[&["start"], args].concat()).ok();
    let args = reviewer(world).identity().args;
    host.kibitz(&["stop"]).ok();
    args
}

fn has(args: &[String], run: &[&str]) -> bool {
    args.windows(run.len()).any(|window| window == run)
}

/// The role, as the agent would read it from its arguments.
fn role(args: &[String]) -> String {
    if let Some(flag) = args.iter().position(|arg| arg == "--append-system-prompt") {
        return args[flag + 1].clone();
    }
    let setting = args.iter().find(|arg| arg.starts_with("developer_instructions=")).expect("a role is given");
    setting.parse::<toml::Table>().unwrap()["developer_instructions"].as_str().unwrap().into()
}

#[test]
fn start_seats_the_other_agent_beside_the_host_and_exchanges_reach_it() {
    for kind in Kind::ALL {
        let world = World::preinstalled();
        let host = world.agent(kind);
        let banner = host.shell("kibitz start").ok();
        let header = format!("[kibitz from:{}]", kind.other().name());
        assert_mentions(banner, &["[kibitz] ", kind.other().label(), &header, "/mute", "/tee", "files"]);

        let reviewer = reviewer(&world);
        assert_eq!(reviewer.identity().kind, kind.other());
        assert_eq!(
            reviewer.pane.format("#{@name} #{@kibitz_host_pane}"),
            format!("{} {}", kind.other().label(), host.pane)
        );
        assert_eq!(reviewer.pane.format("#{window_id} #{pane_top}"), host.pane.format("#{window_id} #{pane_top}"));
        host.turn("fix it", "Fixed.");
        assert_eq!(reviewer.await_prompts(1), [exchange(kind, "fix it", "Fixed.")]);
    }
}

#[test]
fn the_reviewer_starts_in_the_hosts_folder_whatever_it_is_called() {
    let world = World::preinstalled();
    let folder = world.home.join("it's #{odd} #[x] ##[y #S $here;");
    fs::create_dir(&folder).unwrap();
    let pane = world.window("exec sh");
    pane.enter("cd ~/it*; exec claude");
    world.agent_in(pane).kibitz(&["start"]).ok();
    assert_eq!(reviewer(&world).identity().cwd, folder);
}

#[test]
fn a_second_start_changes_nothing() {
    let pair = Pair::usual();
    assert_mentions(pair.host.kibitz(&["start"]).ok(), &["already"]);
    assert_eq!(pair.world.tmux.panes().len(), 2);
    assert_eq!(reviewer(&pair.world).pane.id, pair.reviewer.pane.id);
}

#[test]
fn status_names_the_reviewer_and_stop_ends_it() {
    let Pair { host, reviewer, world: _world, .. } = Pair::usual();
    let place = reviewer.pane.format("#{session_name}:#{window_index}.#{pane_index}");
    assert_mentions(host.kibitz(&["status"]).ok(), &["codex", &reviewer.pane.id, &place, "100x30"]);
    assert_mentions(host.kibitz(&["stop"]).ok(), &[&reviewer.pane.id]);
    assert!(!reviewer.pane.exists());
    host.kibitz(&["status"]).fails(1);
    assert_mentions(host.kibitz(&["stop"]).ok(), &["no reviewer"]);
}

#[test]
fn status_and_stop_keep_to_their_own_window_when_another_is_current() {
    let pair = Pair::usual();
    let (_, other_reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    let status = pair.host.kibitz(&["status"]).ok();
    assert!(status.contains(&pair.reviewer.pane.id) && !status.contains(&other_reviewer.pane.id), "{status}");
    pair.host.kibitz(&["stop"]).ok();
    assert!(!pair.reviewer.pane.exists() && other_reviewer.pane.exists());
}

#[test]
fn a_reviewer_killed_from_outside_leaves_nothing_in_the_way_of_the_next() {
    let pair = Pair::usual();
    pair.reviewer.draft("busy typing");
    pair.host.turn("before", "One.");
    pair.reviewer.pane.kill();
    pair.host.kibitz(&["stop"]).ok();
    pair.host.kibitz(&["start"]).ok();
    pair.host.turn("after", "Two.");
    assert_eq!(reviewer(&pair.world).await_prompts(1), [pair.exchange("after", "Two.")]);
}

#[test]
fn restart_replaces_the_reviewer_and_may_switch_agent() {
    let pair = Pair::usual();
    pair.host.kibitz(&["restart", "claude"]).ok();
    assert!(!pair.reviewer.pane.exists());
    assert_eq!(reviewer(&pair.world).identity().kind, Kind::Claude);
}

#[test]
fn restart_checks_the_new_agent_before_it_stops_the_old_one() {
    let pair = Pair::usual();
    assert_mentions(pair.host.kibitz(&["restart", "codxe"]).fails(2), &["codxe"]);
    pair.world.configure("[reviewer.claude]\ncommand = \"no-such-agent\"\n");
    assert_mentions(pair.host.kibitz(&["restart", "claude"]).fails(1), &["no-such-agent"]);
    assert!(pair.reviewer.pane.exists());
}

#[test]
fn start_says_when_the_agent_exits_at_once() {
    let world = World::preinstalled();
    world.script("codex", "exit 3");
    let error = world.agent(Kind::Claude).kibitz(&["start"]).fails(1);
    assert_mentions(error, &["[kibitz] error:", "failed to start"]);
    assert_eq!(world.tmux.panes().len(), 1);
}

#[test]
fn start_outside_tmux_is_an_error() {
    assert_mentions(World::preinstalled().kibitz(&["start", "codex"]).fails(1), &["[kibitz] error:", "tmux"]);
}

#[test]
fn start_in_a_plain_shell_needs_the_agent_named() {
    let world = World::preinstalled();
    let pane = world.window("exec sh");
    pane.enter("kibitz start; echo \"exit $?\"");
    assert_mentions(pane.await_text("exit 1"), &["couldn't detect host agent", "kibitz start codex"]);
    pane.enter("kibitz start codex; echo \"exit $?\"");
    pane.await_text("exit 0");
    assert_eq!(reviewer(&world).identity().kind, Kind::Codex);
}

#[test]
fn usage_exits_0_when_asked_for_and_2_for_an_unknown_command() {
    let world = World::new();
    for args in [&[][..], &["help"], &["-h"], &["--help"]] {
        let usage = world.kibitz(args).ok();
        assert_mentions(&usage, &["usage", "start", "relay"]);
        assert!(!usage.contains('\x1b'), "colour without a terminal: {usage:?}");
    }
    assert_mentions(world.kibitz(&["frobnicate"]).fails(2), &["usage"]);
}

#[test]
fn a_reviewer_is_read_only_unless_started_writable() {
    let world = World::preinstalled();
    let codex = reviewer_args(&world, Kind::Claude, &[]);
    assert!(
        has(&codex, &["--no-daemon"]) && has(&codex, &["-s", "read-only"]) && has(&codex, &["-a", "never"]),
        "{codex:?}"
    );
    assert!(!codex.join(" ").contains("network_access"), "{codex:?}");
    let claude = reviewer_args(&world, Kind::Codex, &[]);
    assert!(has(&claude, &["--permission-mode", "dontAsk"]), "{claude:?}");
    assert_mentions(claude.join(" "), &["--disallowedTools", "Edit", "Write", "NotebookEdit"]);
    let settings = &claude[claude.iter().position(|arg| arg == "--settings").unwrap() + 1];
    assert_mentions(fs::read_to_string(settings).unwrap(), &["Bash(kibitz send *)", "Bash(kibitz relay)"]);

    assert!(!has(&reviewer_args(&world, Kind::Claude, &["--writable"]), &["read-only"]));
    assert!(!has(&reviewer_args(&world, Kind::Codex, &["--writable"]), &["--disallowedTools"]));
}

#[test]
fn configured_arguments_and_role_text_reach_the_reviewer_unchanged() {
    let world = World::preinstalled();
    let extra = "Mind \"quotes\", 'these', `ticks`, $HOME and #{this};\nand a second line \\ too.";
    for kind in Kind::ALL {
        let role_append = toml::Value::from(extra);
        world.configure(&format!(
            "[reviewer.{}]\nargs = [\"--model\", \"a b\"]\nrole_append = {role_append}\n",
            kind.name()
        ));
        let args = reviewer_args(&world, kind.other(), &["--", "--effort", "x;", "$y"]);
        assert!(has(&args, &["--model", "a b"]) && has(&args, &["--effort", "x;", "$y"]), "{args:?}");
        assert_mentions(role(&args), &["[kibitz from:", "kibitz relay", "kibitz send", "git diff"]);
        assert!(role(&args).contains(extra), "{args:?}");
    }
}

#[test]
fn a_configured_command_launches_the_reviewer() {
    let world = World::preinstalled();
    world.script("my-codex", "exec codex --wrapped \"$@\"");
    world.configure("[reviewer.codex]\ncommand = \"my-codex\"\n");
    assert_eq!(reviewer_args(&world, Kind::Claude, &[])[0], "--wrapped");
}

#[test]
fn the_launcher_refuses_bad_arguments_and_starts_nothing() {
    let world = World::preinstalled();
    let host = world.agent(Kind::Claude);
    world.script("codex", "touch started");
    for args in [&[][..], &["codxe"], &["resume", "codex"], &["resume", "codex", ""], &["codex", "extra"]] {
        let output = host.run(&[&["kibitz_reviewer_launch"], args].concat(), "", Role::Command);
        output.fails(2);
        assert_eq!(output.stdout, "");
    }
    assert!(!world.project.join("started").exists());
}

/// Types `command` into a shell, and gives the host and the reviewer that it starts.
fn up(world: &World, command: &str) -> (Agent, Agent) {
    world.window("exec sh").enter(command);
    wait_until("a reviewer", || !reviewer_panes(world).is_empty());
    let reviewer = reviewer(world);
    let host = wait_for("the link", || {
        Some(reviewer.pane.format("#{@kibitz_host_pane}")).filter(|id| !id.is_empty()).ok_or_else(String::new)
    });
    (world.agent_in(world.tmux.pane(&host)), reviewer)
}

#[test]
fn up_starts_both_agents_inside_tmux_or_outside_it() {
    for (command, kinds) in [
        ("kibitz up", (Kind::Claude, Kind::Codex)),
        ("kibitz up codex", (Kind::Codex, Kind::Claude)),
        // The pane is only its terminal: without these variables it has to open a session and attach.
        ("env -u TMUX -u TMUX_PANE kibitz up claude --reviewer claude", (Kind::Claude, Kind::Claude)),
    ] {
        let world = World::preinstalled();
        let (host, reviewer) = up(&world, command);
        assert_eq!((host.identity().kind, reviewer.identity().kind), kinds, "{command}");
        assert_eq!(host.identity().cwd, world.project);
        host.turn("fix it", "Fixed.");
        assert_eq!(reviewer.await_prompts(1), [exchange(kinds.0, "fix it", "Fixed.")]);
    }
}

#[test]
fn with_one_agent_installed_it_plays_both_parts() {
    let world = World::preinstalled();
    fs::remove_file(world.bin.join("claude")).unwrap();
    // Without the system's folders, where a real Claude Code might be.
    let (host, reviewer) = up(&world, &format!("PATH={}:~/.local/bin kibitz up", world.bin.display()));
    assert_eq!((host.identity().kind, reviewer.identity().kind), (Kind::Codex, Kind::Codex));
}

#[test]
fn a_broken_policy_with_skills_does_not_keep_a_claude_reviewer_from_starting() {
    let world = World::preinstalled();
    world.policy(&["enable", "chat", "--yes"]).ok();
    let (settings, config) = (world.home.join(".claude/settings.json"), world.home.join(".config/kibitz/config.toml"));
    let mut own: serde_json::Value = serde_json::from_slice(&fs::read(&settings).unwrap()).unwrap();
    own["permissions"] = serde_json::json!({"allow": ["Bash(ls)"]});
    world.write(settings, own.to_string());
    let module = format!("module = {{ path = 'gone.wasm', sha256 = '{}' }}", "a".repeat(64));
    world.configure(&format!(
        "{}\n[policy.broken]\n{module}\ngrants = ['skills']\n",
        fs::read_to_string(config).unwrap()
    ));
    assert!(has(&reviewer_args(&world, Kind::Codex, &[]), &["--plugin-dir"]));
    assert_mentions(world.kibitz(&["log"]).ok(), &["starts without the skills", "broken"]);
}
