//! PreToolUse with the `modes` policy on.

use serde_json::json;

use crate::Options;
use crate::hooks::{running_session, shell_call};
use crate::report::{at_most, table};
use crate::rig::{Rig, TRUE, prose, silent};
use crate::support::{Entry, Kind, write_policy_db};

const MB: usize = 1 << 20;

fn guarded(options: &Options, kind: Kind) -> Rig {
    let rig = Rig::new(options, kind);
    rig.world.kibitz(&["policy", "enable", "modes", "--yes"]).ok();
    rig.world.write("project/.kibitz/config.toml", "default_mode = 'implement'");
    rig
}

pub fn everyday(options: &Options, kind: Kind) {
    let rig = &guarded(options, kind);
    for policy in ["no policy.db", "policy.db"] {
        if policy == "policy.db" {
            write_policy_db(&rig.world.project);
        }
        let session = running_session(rig);
        let mut cases = rig.cases();
        for (name, call, denied) in [
            ("a command", shell_call("cargo test 2>&1 | tail"), false),
            (
                "an edit",
                json!({"tool_name": "Edit", "tool_input": {"file_path": "src/a", "new_string": prose(500)}}),
                false,
            ),
            ("a denial", shell_call("echo x > secret/a"), true),
        ] {
            let payload = session.payload("PreToolUse", call);
            cases.add(format!("guard, {policy}: {name}"), move || {
                let audited = rig.audit_size();
                let hook = rig.hook("event", &payload);
                assert_ne!(rig.audit_size(), audited, "no guest was called");
                assert!(
                    if denied { hook.stdout.contains("may not write") } else { hook.stdout.is_empty() },
                    "{hook:?}"
                );
                hook.elapsed
            });
        }
        let medians = cases.measure(options.runs);
        table(&medians, |name, time| {
            Vec::from_iter(name.starts_with("guard").then(|| at_most(time / medians.of(TRUE), 3.0, "× true")))
        });
    }
}

/// The tool hooks of a session that has joined a workstream, with all eight policies on.
pub fn with_everything(options: &Options, kind: Kind) {
    let rig = &guarded(options, kind);
    for policy in ["chat", "context", "workstream"] {
        rig.world.kibitz(&["policy", "enable", policy, "--yes"]).ok();
    }
    let mut session = rig.session();
    session.write(Entry::Begin);
    let joined = rig.hook("prompt", &session.payload("UserPromptSubmit", json!({"prompt": "/kibitz new bench"})));
    assert!(joined.ok().contains("bench"));
    let mut cases = rig.cases();
    let edit = json!({"tool_name": "Edit", "tool_input": {"file_path": "src/a", "new_string": prose(500)}});
    for (name, event, call) in [
        ("before a command", "PreToolUse", shell_call("cargo test 2>&1 | tail")),
        ("before an edit", "PreToolUse", edit.clone()),
        ("after an edit", "PostToolUse", edit),
    ] {
        let payload = session.payload(event, call);
        cases.add(format!("everything on: {name}"), move || {
            let audited = rig.audit_size();
            let hook = rig.hook("event", &payload);
            assert_ne!(rig.audit_size(), audited, "no guest was called");
            assert!(!hook.ok().contains("systemMessage") && !hook.stdout.contains("\"deny\""), "{hook:?}");
            hook.elapsed
        });
    }
    let medians = cases.measure(options.runs);
    table(&medians, |name, time| {
        Vec::from_iter(name.starts_with("everything").then(|| at_most(time / medians.of(TRUE), 4.0, "× true")))
    });
}

/// "Linear" is taken to mean that four times the text takes at most five times as long.
pub fn long_commands(options: &Options, kind: Kind) {
    let rig = &guarded(options, kind);
    let session = running_session(rig);
    let mut cases = rig.cases();
    for (shape, start, unit, end) in [
        ("a here-document", "cat > src/a <<'END'\n", "let x = \"some text\"; // > y\n", "END\n"),
        ("one argument", "echo '", "some text ", "'"),
        ("many arguments", "echo", " some text", ""),
        ("many lines", "", "echo some text >> src/a\n", ""),
        ("one line", "", "echo x; ", ""),
    ] {
        for (size, bytes) in [("256 KB", MB / 4), ("1 MB", MB)] {
            let command = [start, &unit.repeat(bytes / unit.len()), end].concat();
            let payload = session.payload("PreToolUse", shell_call(&command));
            cases.add(format!("{shape}: {size}"), move || silent(rig.hook("event", &payload)).elapsed);
        }
    }
    let medians = cases.measure(options.runs / 3);
    table(&medians, |name, time| {
        let quarter = name.strip_suffix("1 MB").map(|shape| medians.of(&format!("{shape}256 KB")));
        Vec::from_iter(quarter.map(|quarter| at_most(time / quarter, 5.0, "× a quarter")))
    });
}
