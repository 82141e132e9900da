//! What the installer assumes of the agents, and the agents' own commands that the manual shows.

use std::fs;

use crate::lab::{Agent, Lab, forwards};
use crate::support::Kind::{Claude, Codex};
use crate::support::fixture;

fn trusted_hashes(config: &str) -> Vec<&str> {
    let mut hashes: Vec<_> = config.lines().filter(|line| line.starts_with("trusted_hash")).collect();
    hashes.sort();
    hashes
}

#[test]
fn codex_trusts_the_entries_by_the_hashes_that_kibitz_expects_and_lists_them() {
    let lab = Lab::new();
    let codex = lab.agent_in(Codex, lab.terminal("codex --no-daemon"));
    let config = fs::read_to_string(lab.home.join(".codex/config.toml")).unwrap();
    let expected = fs::read_to_string(fixture("settings/codex/trusted.toml")).unwrap();
    assert_eq!(trusted_hashes(&config), trusted_hashes(&expected), "{config}");
    assert!(lab.kibitz(&["doctor"]).stdout.contains("Codex trusts kibitz's hooks"));
    codex.submit("/hooks");
    codex.pane.await_text("UserPromptSubmit");
    assert!(!codex.shows("additionalContextLimit"));
}

#[test]
fn trust_given_under_a_codex_profile_is_saved_there_and_the_hooks_run() {
    let lab = Lab::new();
    let profile = lab.write(".codex/work.config.toml", "");
    let host = lab.agent_in(Codex, lab.terminal("codex --no-daemon -p work"));
    assert!(!trusted_hashes(&fs::read_to_string(profile).unwrap()).is_empty());
    assert!(lab.kibitz(&["doctor"]).stdout.contains("First broken hop: codex trust"));
    lab.kibitz_at(&host.pane, &["start", "claude"]).ok();
    forwards(&host, &lab.reviewer_of(&host.pane, Claude), "under a profile");
}

#[test]
fn claude_finds_the_mcp_entry_when_it_has_its_older_config_file() {
    let lab = Lab::new();
    fs::rename(lab.home.join(".claude.json"), lab.home.join(".claude/.config.json")).unwrap();
    lab.kibitz(&["policy", "enable", "modes", "--yes"]).ok();
    let listed = crate::support::Output::of(lab.command("claude").args(["mcp", "get", "kibitz"]), "").ok();
    assert!(listed.contains(".local/bin/kibitz"), "{listed}");
}

/// Leaves `host`, and goes back to its conversation through the list that `command` shows.
fn resume(lab: &Lab, host: Agent, command: &str, first_prompt: &str) -> Agent {
    host.submit("/exit");
    crate::support::wait_until("the shell", || host.pane.format("#{pane_current_command}") == "sh");
    host.pane.enter("clear");
    host.await_gone(first_prompt);
    host.pane.enter(command);
    host.pane.await_text("Resume");
    host.press_until("Enter", || host.shows(&format!("Answer to {first_prompt}")));
    lab.agent_in(host.kind, host.pane.clone())
}

#[test]
fn a_resumed_host_is_still_reviewed() {
    for (kind, start, again) in
        [(Claude, "claude", "claude --resume"), (Codex, "codex --no-daemon", "codex resume --no-daemon")]
    {
        let lab = Lab::new();
        let host = lab.agent_in(kind, lab.terminal(start));
        lab.kibitz_at(&host.pane, &["start", "claude"]).ok();
        let reviewer = lab.reviewer_of(&host.pane, Claude);
        forwards(&host, &reviewer, "the first question");
        forwards(&resume(&lab, host, again, "the first question"), &reviewer, "the second question");
    }
}
