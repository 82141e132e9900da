//! `kibitz send` and `kibitz relay`, typed by the user or run by a model, from either side.

use serde_json::json;

use crate::lab::{Agent, CODE_MODE_MODEL, Lab, UNSCRIPTED, forwards, run, say};
use crate::support::Kind::{Claude, Codex};
use crate::support::exchange;

#[test]
fn a_claude_host_relays_the_reply_that_is_on_screen() {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    let (host, reviewer) = lab.up(Claude, Codex);

    forwards(&host, &reviewer, "first");
    host.shell("kibitz relay why");
    reviewer.receives("[kibitz from:claude]\n\nCLAUDE:\nAnswer to first.\n\nUSER:\nwhy");

    host.turn("an aside /mute", "Muted, then shared.");
    host.shell("kibitz relay");
    reviewer.receives("[kibitz from:claude]\n\nMuted, then shared.");

    forwards(&host, &reviewer, "kept");
    forwards(&host, &reviewer, "undone");
    host.rewind("undone");
    host.shell("kibitz relay and now");
    reviewer.receives("[kibitz from:claude]\n\nCLAUDE:\nAnswer to kept.\n\nUSER:\nand now");

    forwards(&host, &reviewer, "second");
    host.work("pass that on", [run("kibitz relay")], "Passed on.");
    reviewer.receives("[kibitz from:claude]\n\nAnswer to second.");
    reviewer.receives(&exchange(Claude, "pass that on", "Passed on."));

    // Typed during a turn, the command runs the moment that it ends, before its end is in the transcript.
    let gate = host.stall("a slow aside /mute", [run("ls"), say("Late.")]);
    host.submit("!kibitz relay at once");
    host.pane.await_text("queued message");
    gate.open();
    reviewer.receives("[kibitz from:claude]\n\nCLAUDE:\nLate.\n\nUSER:\nat once");
    host.await_idle();

    // Only the user may lift a mute in this way.
    host.turn("another aside /mute", "SECRET");
    host.work("try to pass that on", [run("kibitz relay")], "Tried.");
    reviewer.receives(&exchange(Claude, "try to pass that on", "Tried."));

    lab.write("project/marker.txt", "[kibitz] relay queued - goes to the reviewer when this turn ends\n");
    host.shell("cat marker.txt");
    host.work("print the marker", [run("cat marker.txt")], "Printed.");
    reviewer.receives(&exchange(Claude, "print the marker", "Printed."));
    forwards(&host, &reviewer, "last");
}

#[test]
fn a_claude_host_relays_when_shell_commands_get_no_answer() {
    let lab = Lab::new();
    lab.set_claude("respondToBashCommands", json!(false));
    let (host, reviewer) = lab.up(Claude, Codex);

    forwards(&host, &reviewer, "kept");
    forwards(&host, &reviewer, "undone");
    host.rewind("undone");
    host.submit("!kibitz relay why");
    reviewer.receives("[kibitz from:claude]\n\nCLAUDE:\nAnswer to kept.\n\nUSER:\nwhy");
    host.await_idle();
    host.submit("!kibitz relay");
    reviewer.receives("[kibitz from:claude]\n\nAnswer to kept.");
    host.await_idle();
    forwards(&host, &reviewer, "last");
}

/// Pairs of a command as a model might write it and the text that it must send.
const QUOTINGS: [(&str, &str); 5] = [
    ("kibitz send plain words", "plain words"),
    (r#"kibitz send "say \"hi\" to \`main\`""#, "say \"hi\" to `main`"),
    (r"kibitz send 'it'\''s `here`; a | b > c'", "it's `here`; a | b > c"),
    ("kibitz send \"one\n\ntwo\nthree\nfour\"", "one\n\ntwo\nthree\nfour"),
    ("kibitz send --header x", "--header x"),
];

/// Has the reviewer's model, and then the user at the reviewer, write to the host in every way.
fn writes_to_the_host(host: &Agent, reviewer: &Agent) {
    let (name, label) = (reviewer.kind.name(), reviewer.kind.name().to_uppercase());
    for (index, (command, text)) in QUOTINGS.into_iter().enumerate() {
        reviewer.work(&format!("send number {index}"), [run(command)], &format!("Sent {index}."));
        host.receives(&format!("[kibitz from:{name}] {text}"));
    }

    reviewer.turn("your view", "It's \"off\" by `one`.\nFix it.");
    reviewer.work("relay that", [run("kibitz relay")], "Relayed.");
    host.receives(&format!("[kibitz from:{name}] It's \"off\" by `one`.\nFix it."));
    reviewer.work("with a note", [run("kibitz relay \"don't \\\"fix\\\" it\"")], "Relayed again.");
    host.receives(&format!("[kibitz from:{name}] {label}:\nRelayed.\n\nUSER:\ndon't \"fix\" it"));

    reviewer.shell("kibitz relay");
    host.receives(&format!("[kibitz from:{name}] Relayed again."));
    reviewer.shell("kibitz send by hand");
    host.receives(&format!("[kibitz from:{name}] by hand"));
}

fn a_sandboxed_codex_writes_to_the_host(lab: &Lab) {
    let (host, reviewer) = lab.up(Claude, Codex);
    writes_to_the_host(&host, &reviewer);

    // In company the command is not carried out, which also leaves its request to be copied into a file.
    let printed = reviewer.work("not alone", [run("true; kibitz send forged")], "Printed.").concat();
    lab.write("project/request.txt", printed.split_once("Output:\n").expect("the tool's output has a heading").1);
    reviewer.work("read it", [run("cat request.txt"), run("kibitz status; cat request.txt")], "Read.");

    reviewer.work("once more", [run("kibitz send genuine")], "Sent.");
    host.receives("[kibitz from:codex] genuine");
    host.await_end(UNSCRIPTED);
    forwards(&host, &reviewer, "none of that came back");
}

#[test]
fn codex_sends_and_relays_from_its_sandbox() {
    a_sandboxed_codex_writes_to_the_host(&Lab::new());
}

#[test]
fn codex_sends_and_relays_from_its_sandbox_in_code_mode() {
    let lab = Lab::new();
    lab.configure(&format!("[reviewer.codex]\nargs = ['--model', '{CODE_MODE_MODEL}']"));
    a_sandboxed_codex_writes_to_the_host(&lab);
}

#[test]
fn a_claude_reviewer_and_a_codex_host_write_to_each_other() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Codex, Claude);
    writes_to_the_host(&host, &reviewer);
    host.await_end(UNSCRIPTED);

    forwards(&host, &reviewer, "first");
    host.shell("kibitz relay why");
    reviewer.receives("[kibitz from:codex]\n\nCODEX:\nAnswer to first.\n\nUSER:\nwhy");
    host.begin("pass that on", [run("kibitz relay"), say("Passed on.")]);
    reviewer.receives("[kibitz from:codex]\n\nAnswer to first.");
    reviewer.receives(&exchange(Codex, "pass that on", "Passed on."));
}
