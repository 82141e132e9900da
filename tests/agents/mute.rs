//! A mute, however it is typed, covers its whole turn and everything that the turn started.

use serde_json::json;

use crate::lab::{Agent, Gate, Lab, call, forwards, run, say};
use crate::support::Kind::{Claude, Codex};
use crate::support::{exchange, files_under};

/// Every muted prompt and reply here contains this.
const SECRET: &str = "SECRET";

#[track_caller]
fn nothing_leaked(lab: &Lab, host: &Agent, reviewer: &Agent) {
    forwards(host, reviewer, "an open question");
    assert!(!reviewer.knows(SECRET));
    assert!(!lab.kibitz(&["log"]).ok().contains(SECRET));
    for file in files_under(&lab.state_dir()).iter().filter(|path| path.to_string_lossy().contains("outbox")) {
        let content = std::fs::read(file).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(SECRET), "{}", file.display());
    }
}

#[test]
fn claude_mutes_however_the_prompt_is_typed() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Claude, Codex);

    host.turn("SECRET as the very first prompt /mute", "SECRET 1");
    lab.await_report(&host.pane, &["status"], "muted");
    host.turn("/etc/hosts has a SECRET /mute", "SECRET 2");
    host.turn("SECRET\nin a paste\nlong enough\nto be\nwrapped /mute", "SECRET 3");
    host.turn(&format!("SECRET {}/mute", "in one long line ".repeat(60)), "SECRET 4");

    lab.model.on("SECRET\npasted", [say("SECRET 5")]);
    host.draft("SECRET\npasted\nand then\na typed\ndirective");
    host.pane.type_text(" /mute");
    host.pane.await_text("] /mute");
    host.pane.keys(&["Enter"]);
    host.await_end("SECRET 5");

    for directive in ["/mute", "/tee"] {
        host.submit(directive);
        host.await_end(&format!("Unknown command: {directive}"));
    }

    host.turn("these are plain: /muted a/mute /MUTE", "Plain.");
    reviewer.receives(&exchange(Claude, "these are plain: /muted a/mute /MUTE", "Plain."));
    nothing_leaked(&lab, &host, &reviewer);
}

#[test]
fn claude_mutes_commands_and_prompts_typed_during_a_turn() {
    let lab = Lab::new();
    for command in ["mute", "tee", "tidy"] {
        lab.write(format!(".claude/commands/{command}.md"), format!("BODY-OF-{command} $ARGUMENTS"));
    }
    lab.configure("[policy.forward.settings]\ncommands = true");
    let (host, reviewer) = lab.up(Claude, Codex);

    for (typed, body) in [("/mute", "BODY-OF-mute"), ("/tee", "BODY-OF-tee"), ("/tidy SECRET /mute", "BODY-OF-tidy")] {
        lab.model.on(body, [say(&format!("SECRET {body}"))]);
        host.submit(typed);
        host.await_end(&format!("SECRET {body}"));
    }

    // A tool result follows, so the running turn takes the second prompt in.
    let gate = host.stall("begun in the open", [run("ls"), say("SECRET absorbed")]);
    host.queue("SECRET afterthought /mute");
    gate.open();
    host.await_end("SECRET absorbed");

    let gate = host.stall("begun as a SECRET /mute", [run("ls"), say("SECRET still")]);
    host.queue("an open afterthought");
    gate.open();
    host.await_end("SECRET still");

    // None follows, so the queued prompts share the next turn.
    let gate = host.stall("a SECRET first /mute", [say("SECRET first")]);
    lab.model.on("then an open one", [say("SECRET shared")]);
    host.queue("queued SECRET /mute");
    host.queue("then an open one");
    gate.open();
    host.await_end("SECRET shared");

    nothing_leaked(&lab, &host, &reviewer);
}

#[test]
fn claude_mutes_the_background_work_of_a_muted_turn() {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    let (host, reviewer) = lab.up(Claude, Codex);

    host.work("start a SECRET job /mute", [lab.background_job("first")], "SECRET started");
    forwards(&host, &reviewer, "meanwhile");
    lab.model.on("<task-notification>", [lab.background_job("second"), say("SECRET chained")]);
    lab.finish_job("first");
    host.await_end("SECRET chained");
    lab.model.on("<task-notification>", [say("SECRET finished")]);
    lab.finish_job("second");
    host.await_end("SECRET finished");

    let gate = Gate::default();
    lab.model.on("the errand", [say("SECRET found").behind(&gate)]);
    let errand = call("Agent", json!({"description": "Errand", "prompt": "the errand"}));
    host.begin("delegate a SECRET /mute", [errand, say("SECRET delegated")]);
    host.pane.await_text("SECRET delegated");
    lab.model.on("<task-notification>", [say("SECRET reported")]);
    gate.open();
    host.await_end("SECRET reported");

    nothing_leaked(&lab, &host, &reviewer);
}

#[test]
fn codex_mutes_plain_steered_and_queued_prompts() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Codex, Claude);

    host.turn("SECRET as the very first prompt /mute", "SECRET 1");
    host.turn(&format!("SECRET\n{}/mute", "in a long paste\n".repeat(100)), "SECRET 2");

    let steers = [("begun in the open", "steered by a SECRET /mute"), ("begun as a SECRET /mute", "an open steer")];
    for (index, (prompt, steer)) in steers.into_iter().enumerate() {
        let (gate, reply) = (host.stall(prompt, [run("ls")]), format!("SECRET steered {index}"));
        host.begin(steer, [say(&reply)]);
        host.pane.await_text(steer);
        gate.open();
        host.await_end(&reply);
    }

    // Codex gives a queued prompt a turn of its own, and tells no hook of it until then.
    let gate = host.stall("an open turn", [say("In the open.")]);
    lab.model.on("a queued SECRET", [say("SECRET queued")]);
    host.queue("a queued SECRET /mute");
    gate.open();
    host.await_end("SECRET queued");
    reviewer.receives(&exchange(Codex, "an open turn", "In the open."));

    nothing_leaked(&lab, &host, &reviewer);
}

#[test]
fn a_shell_that_an_interrupted_muted_turn_left_running_cannot_send() {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash"]}));
    let (host, reviewer) = lab.up(Claude, Codex);
    let later = "until [ -e ~/go ]; do sleep 0.1; done; kibitz send SECRET 2>~/said; sleep 600";
    let (shell, gate) = (call("Bash", json!({"command": later, "run_in_background": true})), Gate::default());
    host.begin("start it /mute", [shell, say("Started.").behind(&gate)]);
    gate.await_model();
    host.pane.keys(&["Escape"]);
    host.pane.await_text("Interrupted");
    // Until Claude Code has written that, the turn is taken to be running, which refuses the user too.
    let says_so = |file: &std::path::PathBuf| {
        std::fs::read_to_string(file).is_ok_and(|text| text.contains("interrupted by user"))
    };
    crate::support::wait_until("its record", || {
        crate::support::files_under(&lab.home.join(".claude/projects")).iter().any(says_so)
    });
    host.await_idle();
    lab.write("go", "");
    let said = || std::fs::read_to_string(lab.home.join("said")).unwrap_or_default();
    crate::support::wait_until("the refusal", || said().ends_with('\n'));
    assert!(said().contains("a muted turn's background task"), "{}", said());
    host.shell("kibitz send by the user");
    reviewer.receives("[kibitz from:claude] by the user");
    nothing_leaked(&lab, &host, &reviewer);
}

#[test]
fn a_shell_that_a_muted_turn_left_running_cannot_send() {
    let lab = Lab::new();
    lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash", "Monitor"]}));
    let (host, reviewer) = lab.up(Claude, Codex);
    let later = |name| format!("until [ -e ~/go ]; do sleep 0.1; done; kibitz send SECRET 2>~/{name}; sleep 600");
    let shell = call("Bash", json!({"command": later("shell"), "run_in_background": true}));
    let monitor =
        json!({"command": later("monitor"), "description": "waits", "timeout_ms": 600_000, "persistent": false});
    host.work("start them /mute", [shell, call("Monitor", monitor), run("sleep 0.1")], "Started.");
    lab.write("go", "");
    for name in ["shell", "monitor"] {
        let said = || std::fs::read_to_string(lab.home.join(name)).unwrap_or_default();
        crate::support::wait_until("the refusal", || said().ends_with('\n'));
        assert!(said().contains("muted"), "{}", said());
    }
    host.shell("kibitz send by the user");
    reviewer.receives("[kibitz from:claude] by the user");
    nothing_leaked(&lab, &host, &reviewer);
}

#[test]
fn a_muted_message_to_a_subagent_by_its_name_keeps_its_report_from_the_reviewer() {
    let lab = Lab::new();
    let (host, reviewer) = lab.up(Claude, Claude);
    let (first, second) = (Gate::default(), Gate::default());
    lab.model.on("first errand", [say("Did one.").behind(&first)]);
    lab.model.on("SECRET errand", [say("Did the other.").behind(&second)]);
    let errand = json!({"description": "Errand", "name": "researcher", "prompt": "first errand"});
    host.work("delegate it", [call("Agent", errand)], "Sent.");
    lab.model.on("<task-notification>", [say("It reported.")]);
    first.open();
    assert!(reviewer.next_message().contains("It reported."));
    host.await_idle();

    let message = json!({"to": "researcher", "summary": "More", "message": "SECRET errand"});
    lab.model.on("tell it more", [call("SendMessage", message), say("Told.")]);
    host.submit("tell it more /mute");
    host.await_end("Told.");
    lab.model.on("<task-notification>", [say("The SECRET is out.")]);
    second.open();
    host.await_end("The SECRET is out.");
    forwards(&host, &reviewer, "carry on");
    assert!(!reviewer.knows("SECRET"));
}
