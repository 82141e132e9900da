//! Every command and hook with all policies on, on small inputs, large ones, and ten times those.

use std::time::Duration;

use serde_json::{Value, json};

use crate::Options;
use crate::hooks::shell_call;
use crate::measure::{Cases, Medians};
use crate::report::at_most;
use crate::rig::{Rig, prose};
use crate::support::protocol::Role;
use crate::support::{Entry, Kind, Output, Outputs, Request, wait_for, wait_until};

const SCALES: [usize; 3] = [1, 10, 100];

/// In capitals, what stands for an input. Each pair that undoes itself has its halves side by side.
const COMMANDS: [&str; 44] = [
    "--help",
    "man",
    "completions zsh",
    "status",
    "status --line",
    "outbox",
    "log",
    "doctor",
    "tui --once",
    "audit",
    "audit log",
    "policy list",
    "policy show modes",
    "policy set forward when always",
    "policy disable chat && policy enable chat --yes",
    "policy diff forward MODULE",
    "inspect transcript --agent AGENT TRANSCRIPT",
    "inspect screen --pane PANE",
    "install --dry-run",
    "install",
    "halt && halt --off",
    "pause && resume",
    "send TEXT",
    "chat --queue TEXT",
    "context",
    "arm on && arm off",
    "arm status",
    "pass",
    "mode",
    "mode test && mode implement",
    "mode feedback",
    "mode docs second field",
    "mode check-staged",
    "workstream list",
    "workstream show",
    "workstream status",
    "workstream gate",
    "workstream complete idle-0 && workstream reopen idle-0",
    "read context",
    "read context --all-workstreams",
    "turn list",
    "read turn turn_ID",
    "evidence show ev_ID",
    "watch --once",
];

/// Makes every input `scale` times its small size.
fn furnish(rig: &Rig, scale: usize) {
    let world = &rig.world;
    for policy in ["chat", "context", "modes", "workstream"] {
        world.kibitz(&["policy", "enable", policy, "--yes"]).ok();
    }
    world.kibitz(&["policy", "set", "chat", "max_unattended", "1000"]).ok();
    world.write("project/.kibitz/config.toml", "default_mode = 'implement'");
    world.write("project/.kibitz/handoff.md", format!("RESUME NOW: go on\n{}\nDONE-WHEN: done\n", prose(1000 * scale)));
    let mut settings: Value =
        serde_json::from_slice(&std::fs::read(world.home.join(".claude/settings.json")).unwrap()).unwrap();
    settings["permissions"]["allow"] = (0..20 * scale).map(|rule| format!("Bash(make {rule}:*)")).collect();
    world.write(".claude/settings.json", format!("{settings:#}"));
    for file in 0..10 * scale {
        world.write(format!("project/docs/{file}.md"), format!("# Page {file}\n\n{}", prose(4000)));
        world.write(format!("project/src/{file}.rs"), "");
    }
    for args in [&["init", "-q"][..], &["add", "src"]] {
        Output::of(world.command("git").args(args).current_dir(&world.project), "").ok();
    }
    for number in 0..2 * scale {
        rig.host.kibitz(&["workstream", "new", &format!("idle-{number}")]).ok();
    }
    rig.host.kibitz(&["workstream", "new", "x"]).ok();
    for _ in 0..scale {
        let mut peer = rig.session();
        peer.write(Entry::Begin);
        let joining = peer.payload("UserPromptSubmit", json!({"prompt": "/kibitz join x"}));
        world.kibitz_run(&["prompt", "--agent", rig.kind.name()], joining.to_string()).ok();
    }

    rig.host.request(Request::Clear);
    for _ in 0..10 * scale {
        let (call, ran) = (Entry::Call("ls".into()), Entry::Ran { command: "ls".into(), output: prose(4000) });
        for entry in [Entry::Begin, Entry::Prompt(prose(200)), call, ran, Entry::Reply(prose(2000)), Entry::End] {
            rig.host.write(entry);
        }
    }
    rig.host.submit("/kibitz join x");
    for _ in 0..3 * scale {
        rig.host.write(Entry::Call("cargo test".into()));
        rig.host.write(Entry::Ran { command: "cargo test".into(), output: prose(2000) });
    }
    rig.host.finish(&prose(1000 * scale));
    wait_until("the turn to be published", || newest_turn(rig).is_some());
    rig.await_quiet();
    rig.reviewer.forget();
}

#[track_caller]
fn delivered(rig: &Rig) {
    let arrived = || (rig.reviewer.prompts().len() == 1).then_some(());
    wait_for("a message", || {
        arrived().ok_or_else(|| ["status", "log"].map(|it| rig.host.kibitz(&[it]).stdout).concat())
    });
    rig.reviewer.identity();
    rig.reviewer.forget();
}

fn newest_turn(rig: &Rig) -> Option<String> {
    Some(rig.host.kibitz(&["turn", "list"]).json()["turns"][0]["id"].as_str()?.strip_prefix("turn_")?.to_owned())
}

fn time(outputs: Outputs) -> Duration {
    assert!(!outputs.hooks.is_empty() && outputs.system_messages().is_empty(), "{outputs:?}");
    outputs.hooks.iter().map(|hook| hook.elapsed).sum()
}

fn measure(options: &Options, kind: Kind, scale: usize) -> Medians {
    let rig = &Rig::new(options, kind);
    furnish(rig, scale);
    let (identity, text, kibitz) = (rig.host.identity(), prose(300 * scale), rig.world.program("kibitz"));
    let inputs = [
        ("AGENT", kind.name().to_owned()),
        ("ID", newest_turn(rig).unwrap()),
        ("MODULE", concat!(env!("CARGO_MANIFEST_DIR"), "/runtime/builtin/forward.wasm").to_owned()),
        ("PANE", rig.reviewer.pane.id.clone()),
        ("TRANSCRIPT", identity.transcript.display().to_string()),
        ("TEXT", text.clone()),
    ];
    let run = |command: &str| {
        let fill = |word: &str| inputs.iter().fold(word.to_owned(), |word, (name, input)| word.replace(name, input));
        let words: Vec<_> = command.split(' ').map(fill).collect();
        let argv: Vec<_> = [kibitz.to_str().unwrap()].into_iter().chain(words.iter().map(String::as_str)).collect();
        let output = rig.host.run(&argv, "", Role::Command);
        // No Codex has been told to trust the hooks here.
        assert_eq!(output.code, Some((command == "doctor").into()), "{command}: {output:?}");
        if ["send", "chat"].contains(&argv[1]) {
            delivered(rig);
        }
        output.elapsed
    };
    let mut cases = Cases::default();
    for commands in COMMANDS {
        cases.add(format!("kibitz {commands}"), || commands.split(" && ").map(run).sum());
    }
    let mut medians = cases.measure(options.runs.div_ceil(8));

    let mut cases = Cases::default();
    let edit = json!({"tool_name": "Edit", "tool_input": {"file_path": "src/a", "new_string": text}});
    let mut result = shell_call("cargo test");
    result["tool_response"] = json!({"stdout": text});
    rig.host.submit("go on");
    for (name, event, fields) in [
        ("before a command", "PreToolUse", shell_call(&format!("echo '{}'", text.replace('\'', "")))),
        ("after a command", "PostToolUse", result),
        ("before an edit", "PreToolUse", edit.clone()),
        ("after an edit", "PostToolUse", edit),
        ("session start", "SessionStart", json!({"source": "compact"})),
    ] {
        cases.add(format!("hook: {name}"), move || time(rig.host.fire(event, fields.clone())));
    }
    medians.0.extend(cases.measure(options.runs.div_ceil(4)).0);
    rig.host.finish("Done.");
    delivered(rig);

    let turn = || {
        let times = (time(rig.host.submit(&text)), time(rig.host.finish(&prose(1000 * scale))));
        delivered(rig);
        // The turn is published meanwhile.
        std::thread::sleep(Duration::from_millis(150));
        times
    };
    let mut cases = Cases::default();
    cases.add("kibitz relay", || {
        let elapsed = rig.host.shell("kibitz relay --force").elapsed;
        delivered(rig);
        elapsed
    });
    cases.add("hook: prompt", || turn().0);
    cases.add("hook: stop", || turn().1);
    medians.0.extend(cases.measure(options.runs.div_ceil(8)).0);
    medians
}

pub fn every_command(options: &Options, kind: Kind) {
    let [small, large, huge] = SCALES.map(|scale| measure(options, kind, scale));
    println!("  {:<64}{:>9}{:>9}{:>9}", "ms", "small", "large", "× 10");
    for (name, huge) in &huge.0 {
        let (small, large) = (small.of(name), large.of(name));
        println!("  {name:<64}{small:>9.2}{large:>9.2}{huge:>9.2}   {}", at_most(huge / large, 10.0, "× large"));
    }
}
