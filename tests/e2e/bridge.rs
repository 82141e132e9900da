//! `tmux-bridge`.

use std::fs;
use std::os::unix::fs::symlink;

use crate::pair::assert_mentions;
use crate::support::{Kind, Output, Pane, World, wait_for};

/// A machine with the command, and a pane to call it from.
struct Bridge {
    caller: Pane,
    world: World,
}

impl Bridge {
    fn new() -> Self {
        let world = World::new();
        symlink(world.binaries.join("kibitz"), world.bin.join("tmux-bridge")).unwrap();
        Self { caller: world.window("exec sh"), world }
    }

    fn run(&self, args: &[&str]) -> Output {
        self.run_in(&self.caller, args)
    }

    fn run_in(&self, pane: &Pane, args: &[&str]) -> Output {
        self.run_with(&[("TMUX", &format!("{},1,0", pane.tmux.socket.display())), ("TMUX_PANE", &pane.id)], args)
    }

    fn run_with(&self, env: &[(&str, &str)], args: &[&str]) -> Output {
        Output::of(self.world.command("tmux-bridge").envs(env.iter().copied()).args(args), "")
    }

    fn after_read(&self, pane: &Pane, args: &[&str]) -> Output {
        self.run(&["read", &pane.id]).ok();
        self.run(args)
    }

    /// A pane beside the caller that asks for bracketed pastes and records every byte.
    fn recorder(&self) -> Pane {
        let pane = self.caller.split(r#"stty raw -echo; printf '\033[?2004hready'; exec cat >"$HOME/$TMUX_PANE""#);
        pane.await_text("ready");
        pane
    }

    /// All that a recorder has received, which a last key shows to be complete.
    fn received(&self, pane: &Pane) -> String {
        pane.type_text("§");
        wait_for("the last key", || {
            let text = fs::read_to_string(self.world.home.join(&pane.id)).unwrap_or_default();
            text.strip_suffix('§').map(str::to_owned).ok_or(text)
        })
    }
}

fn pasted(text: &str) -> String {
    format!("\x1b[200~{text}\x1b[201~")
}

#[test]
fn read_gives_the_screen_and_some_history_with_wrapped_lines_joined() {
    let bridge = Bridge::new();
    let pane = bridge.caller.split("seq -f 'line %g.' 200; printf '%0300d end' 0; exec cat");
    pane.await_text("end");
    let default = bridge.run(&["read", &pane.id]).ok();
    assert_mentions(&default, &["line 130.", &format!("{} end", "0".repeat(300))]);
    assert!(!default.contains("line 100."));
    assert_mentions(bridge.run(&["read", &pane.id, "500"]).ok(), &["line 1."]);
    assert!(!bridge.run(&["read", &pane.id, "0"]).ok().contains("line 130."));
    assert_mentions(bridge.run(&["read", &pane.id, "many"]).fails(1), &["error: `many` is not a number"]);
}

#[test]
fn each_write_needs_a_read_of_that_pane_by_that_caller_and_uses_it_up() {
    let bridge = Bridge::new();
    let (pane, other) = (bridge.recorder(), bridge.recorder());
    for write in
        [&["type", &pane.id, "a"][..], &["msg", "--header", "h", &pane.id, "b"], &["keys", &pane.id, "c", "Enter"]]
    {
        bridge.run(&["read", &other.id]).ok();
        bridge.run_in(&other, &["read", &pane.id]).ok();
        assert_mentions(bridge.run(write).fails(1), &["error: must read the pane"]);
        bridge.after_read(&pane, write).ok();
        assert_mentions(bridge.run(write).fails(1), &["error: must read the pane"]);
    }
    assert_eq!(bridge.received(&pane), pasted("a") + &pasted("h b") + "c\r");
}

#[test]
fn pasted_text_stays_text() {
    let bridge = Bridge::new();
    let pane = bridge.recorder();
    let long = "é".repeat(60_000);
    for text in ["--help", "Enter", "a\x1b[201~\x03b #{pane_id};", &long] {
        bridge.after_read(&pane, &["type", &pane.id, text]).ok();
    }
    assert_eq!(bridge.received(&pane), ["--help", "Enter", "a␛[201~␃b #{pane_id};", &long].map(pasted).concat());
    assert_eq!(bridge.world.tmux.run(&["list-buffers"]), "");
}

#[test]
fn nothing_is_pasted_where_a_line_break_would_act_as_enter() {
    let bridge = Bridge::new();
    let pane = bridge.recorder();
    pane.run("copy-mode", &[]);
    assert_mentions(bridge.after_read(&pane, &["type", &pane.id, "a\nb"]).fails(1), &["copy mode"]);
    pane.run("send-keys", &["-X", "cancel"]);
    assert_eq!(bridge.received(&pane), "");

    bridge.world.write("inputrc", "set enable-bracketed-paste off\n");
    let shell = &bridge.caller.split("INPUTRC=~/inputrc PS1=ready exec bash --norc");
    shell.await_text("ready");
    for text in ["touch ran\n", "touch ran\r"] {
        bridge.after_read(&bridge.caller, &["type", &bridge.caller.id, text]).fails(1);
        assert_mentions(bridge.after_read(shell, &["type", &shell.id, text]).fails(1), &["may run each"]);
    }
    bridge.run(&["type", &shell.id, "echo $((6 * 7))nd"]).ok();
    bridge.after_read(shell, &["keys", &shell.id, "Enter"]).ok();
    shell.await_text("42nd");
    assert!(!bridge.world.project.join("ran").exists());
}

#[test]
fn several_lines_go_to_an_agent_and_to_any_program_that_tmux_knows_to_want_brackets() {
    let bridge = Bridge::new();
    let agent = bridge.world.agent(Kind::Claude);
    bridge.after_read(&agent.pane, &["type", &agent.pane.id, "a\r\nb"]).ok();
    wait_for("the paste", || if agent.input() == pasted("a\rb") { Ok(()) } else { Err(agent.input()) });

    let pane = bridge.recorder();
    let known = pane.format("#{bracket_paste_flag}") == "1";
    assert_eq!(bridge.after_read(&pane, &["type", &pane.id, "a\nb"]).code, Some(i32::from(!known)));
    assert_eq!(bridge.received(&pane), if known { pasted("a\rb") } else { String::new() });
}

#[test]
fn a_pane_whose_input_is_off_is_refused() {
    let bridge = Bridge::new();
    let pane = bridge.recorder();
    pane.run("select-pane", &["-d"]);
    for command in ["type", "keys"] {
        assert_mentions(bridge.after_read(&pane, &[command, &pane.id, "a"]).fails(1), &["switched off"]);
    }
}

#[test]
fn a_message_names_its_sender() {
    let bridge = Bridge::new();
    let pane = bridge.recorder();
    bridge.after_read(&pane, &["message", &pane.id, "two", "words"]).ok();
    bridge.run(&["name", "%0", "lead"]).ok();
    bridge.after_read(&pane, &["message", &pane.id, "--header", "x"]).ok();
    assert_eq!(
        bridge.received(&pane),
        pasted("[tmux-bridge from:%0 pane:%0 at:main:0.0] two words")
            + &pasted("[tmux-bridge from:lead pane:%0 at:main:0.0] --header x")
    );
}

#[test]
fn keys_reach_only_their_target_in_a_synchronized_window() {
    let bridge = Bridge::new();
    let (pane, other) = (bridge.recorder(), bridge.recorder());
    pane.run("set-option", &["-w", "synchronize-panes", "on"]);
    bridge.after_read(&pane, &["keys", &pane.id, "-", ";", "Enter"]).ok();
    assert_eq!(pane.format("#{pane_synchronized}"), "1");
    pane.run("set-option", &["-w", "synchronize-panes", "off"]);
    assert_eq!([bridge.received(&pane), bridge.received(&other)], ["-;\r", ""]);
}

#[test]
fn a_label_means_the_pane_in_the_callers_window_and_is_otherwise_unique_or_an_error() {
    let bridge = Bridge::new();
    let first = bridge.caller.split("exec cat");
    let second_host = bridge.world.window("exec cat");
    let second = second_host.split("exec cat");
    let outsider = bridge.world.window("exec cat");
    bridge.run(&["name", &first.id, "codex"]).ok();
    assert_eq!(bridge.run_in(&outsider, &["resolve", "codex"]).ok().trim(), first.id);

    bridge.run(&["name", &second.id, "codex"]).ok();
    assert_eq!(bridge.run(&["resolve", "codex"]).ok().trim(), first.id);
    assert_eq!(bridge.run_in(&second_host, &["resolve", "codex"]).ok().trim(), second.id);
    assert_mentions(bridge.run_in(&outsider, &["read", "codex"]).fails(1), &["ambiguous", &first.id, &second.id]);
}

#[test]
fn a_target_is_an_id_a_place_a_window_number_or_a_label_and_never_a_guess() {
    let bridge = Bridge::new();
    bridge.caller.split("exec cat");
    let pane = bridge.world.window("echo over here; exec cat");
    pane.await_text("over here");
    bridge.run(&["name", "1", "there"]).ok();
    for target in [&pane.id, "main:1.0", "main:1", "1", "there"] {
        assert_mentions(bridge.run(&["read", target]).ok(), &["over here"]);
    }
    for target in ["%99", "main:7", "main:1.5", "other:0", "7", "nobody", ""] {
        assert_mentions(bridge.run(&["read", target]).fails(1), &["error: no pane"]);
    }
}

#[test]
fn list_shows_every_pane() {
    let bridge = Bridge::new();
    let (_, reviewer) = bridge.world.pair(Kind::Claude, Kind::Codex);
    let listing = bridge.run(&["list"]).ok();
    let rows: Vec<Vec<_>> = listing.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 4);
    assert_eq!(rows[0], ["TARGET", "SESSION:WIN", "SIZE", "PROCESS", "LABEL", "CWD"]);
    assert_eq!(rows[2][3..5], ["claude", "-"]);
    assert_eq!(
        rows[3],
        [&reviewer.pane.id, "main:1", "100x30", "codex", "codex", bridge.world.project.to_str().unwrap()]
    );
}

#[test]
fn the_server_is_the_chosen_one_or_the_inherited_one_or_the_one_with_the_pane_or_the_default() {
    let bridge = Bridge::new();
    let elsewhere = Bridge::new();
    let far_pane = elsewhere.caller.split("exec cat");
    let far = bridge.world.tmux.socket.with_file_name("named");
    symlink(&elsewhere.world.tmux.socket, &far).unwrap();
    let (near, far) = (bridge.world.tmux.socket.to_str().unwrap(), far.to_str().unwrap());
    let panes = |env: &[(&str, &str)]| bridge.run_with(env, &["list"]).ok().lines().count() - 1;

    assert_eq!(panes(&[("TMUX_BRIDGE_SOCKET", far), ("TMUX", &format!("{near},1,0"))]), 2);
    assert_eq!(panes(&[("TMUX", &format!("{far},1,0")), ("TMUX_PANE", "%0")]), 2);
    assert_eq!(panes(&[("TMUX", &format!("{near}-gone,1,0")), ("TMUX_PANE", &far_pane.id)]), 2);
    assert_eq!(panes(&[]), 1);
    assert_mentions(bridge.run_with(&[("TMUX_PANE", "%0")], &["list"]).fails(1), &["2 tmux servers"]);
}

#[test]
fn doctor_id_version_and_help_answer_and_mistakes_exit_1() {
    let bridge = Bridge::new();
    assert_eq!(bridge.run(&["id"]).ok(), "%0\n");
    assert_mentions(bridge.run(&["doctor"]).ok(), &["status: ok"]);
    assert_mentions(bridge.run(&["version"]).ok(), &[env!("CARGO_PKG_VERSION")]);
    assert_mentions(bridge.run(&[]).ok(), &["read <target> [lines]"]);
    assert_mentions(bridge.run(&["frob"]).fails(1), &["error: unknown command"]);
    assert_mentions(bridge.run(&["type", "%0"]).fails(1), &["error: usage: tmux-bridge type"]);
    assert_mentions(bridge.run_with(&[], &["id"]).fails(1), &["TMUX_PANE"]);
    assert_mentions(bridge.run_with(&[("TMUX_PANE", "%9")], &["doctor"]).fails(1), &["%9 is not on this server"]);
    bridge.world.tmux.run(&["kill-server"]);
    assert_mentions(bridge.run(&["doctor"]).fails(1), &["does not answer"]);
}
