//! The skills and the MCP entry that policies add to the agents.

use super::*;
use crate::pair::assert_mentions;
use crate::support::puppet::puppet;

const POLICY: [&str; 2] = ["skill|tidy|--- Be tidy.", "tool|poke|{}"];
const SKILL: &str = ".claude/skills/kibitz-tidy/SKILL.md";
const CLAUDE_SERVERS: &str = ".claude.json";
const CODEX_SERVERS: &str = ".codex/config.toml";

#[test]
fn install_restores_them_and_uninstall_leaves_the_agents_files_as_they_were() {
    let mut world = World::new();
    world.use_private_cache();
    let claude = "{\n  \"mcpServers\": {\n    \"théirs\": {}\n  },\n  \"cost\": 1.50\n}";
    let codex = "\u{feff}# mine\r\nmodel = 'é'\r\n\r\n[mcp_servers.theirs] # kept\r\ncommand = \"x\"\r\n";
    world.write(CLAUDE_SERVERS, claude);
    world.write(CODEX_SERVERS, codex);
    world.install();
    world.add_puppet("puppet", &POLICY);
    let skill = read(&world, SKILL);
    assert!(
        skill.ends_with("name: kibitz-tidy\ndescription: \"When a test says so\"\n---\n\n--- Be tidy.\n"),
        "{skill}"
    );
    assert_eq!(json(&world, CLAUDE_SERVERS)["mcpServers"]["kibitz"]["command"], "sh");
    assert!(read(&world, CODEX_SERVERS).starts_with(&format!("{codex}\r\n[mcp_servers.kibitz]\r\n")));

    fs::remove_file(world.home.join(SKILL)).unwrap();
    assert_mentions(world.kibitz(&["doctor"]).stdout, &["SKILL.md is missing"]);
    world.install();
    assert_eq!(read(&world, SKILL), skill);

    world.kibitz(&["uninstall"]).ok();
    assert_eq!([read(&world, CLAUDE_SERVERS), read(&world, CODEX_SERVERS)], [claude, codex]);
    assert!([".claude/skills", ".codex/skills"].iter().all(|dir| files_under(&world.home.join(dir)).is_empty()));
}

#[test]
fn the_users_own_skill_and_server_of_the_same_name_are_never_touched() {
    let world = World::installed();
    let theirs = [
        (SKILL, "---\nname: kibitz-tidy\n---\nMine."),
        (CLAUDE_SERVERS, r#"{"mcpServers": {"kibitz": {"command": "/home/me/.local/bin/kibitz-chess"}}}"#),
        (CODEX_SERVERS, "mcp_servers.kibitz = { command = '/home/me/.local/bin/kibitz-chess' }"),
    ];
    for (path, text) in theirs {
        world.write(path, text);
    }
    let added = world.policy(&["add", &world.download(&puppet(&POLICY)), "--yes"]);
    added.ok();
    assert_mentions(added.stderr, &["SKILL.md is not kibitz's", "claude gets no", "codex gets no"]);
    assert_eq!(theirs.map(|(path, _)| read(&world, path)), theirs.map(|(_, text)| text));
    world.policy(&["disable", "puppet"]).ok();
    assert_eq!(theirs.map(|(path, _)| read(&world, path)), theirs.map(|(_, text)| text));
}

#[test]
fn chat_and_workstream_share_the_kibitz_skill() {
    let world = World::preinstalled();
    let skill = || read(&world, ".claude/skills/kibitz/SKILL.md");
    for policy in ["chat", "workstream"] {
        world.policy(&["enable", policy, "--yes"]).ok();
    }
    assert_mentions(skill(), &["writer on", "kibitz read context"]);
    world.policy(&["disable", "chat"]).ok();
    assert!(!skill().contains("writer on") && skill().contains("kibitz read context"));
}

#[test]
fn a_skill_that_becomes_a_command_once_its_arguments_are_filled_in_is_refused() {
    let world = World::new();
    let add = |body: &str| {
        world.policy(&["add", &world.download(&puppet(&["command|poke", &format!("skill|tidy|{body}")])), "--yes"])
    };
    for body in ["!$ARGUMENTS`true`", "``$0`! true ```"] {
        assert_mentions(add(body).fails(1), &["would run as a command"]);
    }
    assert!(!world.home.join(SKILL).exists());
    add("Type `! kibitz relay $ARGUMENTS`. Done!").ok();
    assert_mentions(read(&world, SKILL), &["Done!"]);
}

#[test]
fn the_users_edits_to_the_status_line_survive_a_change_of_policy() {
    let world = crate::context::enabled();
    let mut settings = json(&world, CLAUDE);
    let ours = settings["statusLine"]["command"].as_str().unwrap().to_owned();
    settings["statusLine"]["padding"] = 2.into();
    let piped = format!("{ours} | ~/bin/add-branch");
    for (before, after) in [(&ours.replace("statusline", "earlier"), &ours), (&piped, &piped)] {
        settings["statusLine"]["command"] = before.as_str().into();
        world.write(CLAUDE, settings.to_string());
        world.policy(&["set", "context", "window", "1000"]).ok();
        settings["statusLine"]["command"] = after.as_str().into();
        assert_eq!(json(&world, CLAUDE), settings);
    }
    world.policy(&["disable", "context"]).ok();
    assert_eq!(json(&world, CLAUDE), settings);
}

#[test]
fn the_server_goes_into_claudes_older_file_where_that_is_not_empty() {
    let (world, older) = (World::preinstalled(), ".claude/.config.json");
    world.write(older, "");
    world.add_puppet("puppet", &POLICY);
    let has_server = |path| read(&world, path).contains("mcpServers");
    assert_eq!([older, CLAUDE_SERVERS].map(has_server), [false, true]);
    world.write(older, "{}");
    world.install();
    assert_eq!([older, CLAUDE_SERVERS].map(has_server), [true, false]);
}

#[test]
fn the_users_padding_outlasts_disabling_the_policy_that_draws_the_status_line() {
    let world = crate::context::enabled();
    let mut settings = json(&world, CLAUDE);
    settings["statusLine"]["padding"] = 2.into();
    world.write(CLAUDE, settings.to_string());
    world.policy(&["disable", "context"]).ok();
    let idle = json(&world, CLAUDE)["statusLine"]["command"].as_str().unwrap().to_owned();
    assert_eq!(crate::support::Output::of(world.command("sh").args(["-c", &idle]), "").ok(), "");
    world.policy(&["enable", "context", "--yes"]).ok();
    assert_eq!(json(&world, CLAUDE), settings);
}
