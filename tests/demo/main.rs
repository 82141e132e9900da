//! `make demo`: the real binaries, guests and tmux, with stand-in agents, in a scratch home.

#[path = "../support/mod.rs"]
mod support;

use std::io::{IsTerminal, stdin, stdout};

use support::{Agent, Kind, World, exchange};

const PROMPT: &str = "Why does the date test fail at midnight?";
const REPLY: &str = "It reads the clock twice. I now read it once.";

const HINT: &str = "Type in the left pane. End a prompt with /mute or /tee, or try ! kibitz status. Ctrl+b d leaves.";

fn main() {
    let mut world = World::new();
    world.use_private_cache();
    world.install();
    let host = world.agent(Kind::Claude);
    host.shell("kibitz start").ok();
    let reviewer = world.agent_in(world.tmux.panes().pop().expect("the reviewer has a pane"));

    host.turn(PROMPT, REPLY);
    assert_eq!(reviewer.await_prompts(1), [exchange(Kind::Claude, PROMPT, REPLY)]);
    if stdin().is_terminal() && stdout().is_terminal() { attach(&world, &host) } else { play(&host, &reviewer) }
}

fn attach(world: &World, host: &Agent) {
    world.tmux.run(&["set-option", "-g", "status", "on"]);
    world.tmux.run(&["set-option", "-g", "status-format[0]", HINT]);
    host.pane.run("set-option", &["-w", "window-size", "latest"]);
    host.pane.run("select-pane", &[]);
    let mut client = world.tmux.command();
    client
        .envs(std::env::vars_os().filter(|(name, _)| name == "TERM" || name.to_string_lossy().starts_with("TERMINFO")));
    client.args(["-u", "attach-session"]).status().expect("tmux runs");
}

fn play(host: &Agent, reviewer: &Agent) {
    // Tall enough for the whole conversation.
    host.pane.run("resize-window", &["-y", "80"]);
    host.turn("Between us, is this reviewer any good? /mute", "It will not hear that from me.");
    host.turn("Is UTC the right default? /tee", "Yes, for stored times.");
    let received = reviewer.await_prompts(2);
    assert_eq!(received[1..], ["[kibitz from:claude]\n\nUSER:\nIs UTC the right default?"]);
    reviewer.shell("kibitz send The retry loop reads the clock twice too.").ok();
    host.await_prompt_with("[kibitz from:codex] The retry loop");

    for (title, agent) in [("The host's pane (Claude Code)", host), ("The reviewer's pane (Codex)", reviewer)] {
        agent.dismiss();
        let screen = agent.pane.await_text("stand-in has read that");
        let mut lines: Vec<_> = screen.lines().map(str::trim_end).collect();
        lines.dedup();
        println!("==== {title} ====\n{}\n", lines.join("\n"));
    }
    println!("==== kibitz audit ====\n{}", host.kibitz(&["audit"]).ok());
    assert_eq!(reviewer.prompts(), received);
    println!("The exchange and the /tee prompt reached the reviewer, and the muted turn did not.");
}
