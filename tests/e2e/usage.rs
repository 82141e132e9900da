//! Help, and what a slip at the command line is told.

use crate::pair::assert_mentions;
use crate::support::{Kind, World, files_under};

#[test]
fn a_mistyped_command_gets_a_suggestion_and_compiles_no_disabled_policy() {
    let mut world = World::new();
    world.use_private_cache();
    assert_eq!(
        world.kibitz(&["stauts"]).fails(2),
        "[kibitz] error: unknown command `stauts`; did you mean `status`?\nUsage: kibitz COMMAND [ARG]... (`kibitz help` lists the commands)\n"
    );
    let compiled =
        files_under(&world.home.join(".cache")).into_iter().filter(|path| path.extension() == Some("cwasm".as_ref()));
    assert_eq!(compiled.count(), kibitz::policy::module::BUILT_IN.iter().filter(|policy| policy.enabled).count());
}

#[test]
fn every_command_of_a_disabled_policy_says_how_to_enable_it() {
    let world = World::new();
    world.configure("policy.forward.enabled = false\npolicy.relay.enabled = false");
    for policy in world.policy(&["list", "--json"]).json().as_array().unwrap() {
        let advice = format!("kibitz policy enable {}", policy["name"].as_str().unwrap());
        for command in policy["description"]["commands"].as_array().unwrap() {
            let name = command["name"].as_str().unwrap();
            assert_mentions(world.kibitz(&[name]).fails(1), &[&advice]);
            assert_mentions(world.kibitz(&["help", name]).fails(1), &[&advice]);
        }
    }
}

#[test]
fn help_is_given_after_a_commands_verb_but_not_from_the_middle_of_a_message() {
    let world = World::preinstalled();
    world.configure("policy.context.enabled = true\npolicy.workstream.enabled = true");
    for line in
        ["workstream new --help", "workstream new parser -h", "read context --help", "arm on --help", "help arm"]
    {
        assert_mentions(world.kibitz(&line.split(' ').collect::<Vec<_>>()).ok(), &["Usage: kibitz "]);
    }
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    host.kibitz(&["send", "try", "--help"]).ok();
    reviewer.await_prompt_with("try --help");
}

#[test]
fn up_without_tmux_says_what_to_install() {
    let mut world = World::new();
    world.set_env("PATH", world.bin.clone());
    std::fs::remove_file(world.bin.join("tmux")).unwrap();
    assert_mentions(world.kibitz(&["up"]).fails(1), &["install tmux 3.2 or later"]);
}

#[test]
fn start_speaks_of_directives_only_while_their_policy_is_enabled() {
    let world = World::preinstalled();
    for enabled in [true, false] {
        world.configure(&format!("policy.directive.enabled = {enabled}"));
        assert_eq!(world.agent(Kind::Claude).kibitz(&["start"]).ok().contains("/mute"), enabled);
    }
}

#[test]
fn what_is_worth_a_look_in_a_policy_is_said_in_one_line() {
    let shown = World::new().policy(&["enable", "context", "--yes"]).stderr;
    let flows: Vec<_> = shown.lines().filter(|line| line.contains("sends to a pane")).collect();
    assert_eq!(flows.len(), 1, "{shown}");
    assert_mentions(flows[0], &["reads the conversation", "sees tool calls", "offers values"]);
}
