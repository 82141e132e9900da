//! The everyday hooks.

use std::cell::RefCell;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::Options;
use crate::measure::Cases;
use crate::report::{at_most, table};
use crate::rig::{Rig, TMUX, TRUE, Turn, prose, silent, true_program};
use crate::support::{Entry, Kind, Output, Session};

const HCOM: &str = "hcom: a tool hook with nothing to do";

/// The size of the reply, and the number of tool calls before it.
type Shape = (usize, usize);
const SHORT: Shape = (200, 0);
const SHAPES: [(&str, Shape); 3] =
    [("short reply", SHORT), ("20 KB reply", (20_000, 0)), ("30 tool calls", (2000, 30))];

pub fn shell_call(command: &str) -> Value {
    json!({"tool_name": "Bash", "tool_input": {"command": command}})
}

/// A session with a turn under way, as there is when a tool hook runs.
pub fn running_session(rig: &Rig) -> Session {
    let mut session = rig.session();
    rig.begin(&mut session, "fix it");
    session.write(Entry::Prompt("fix it".into()));
    session
}

/// Plays a turn of this shape up to its Stop, having ended the one before.
pub fn play(rig: &Rig, session: &mut Session, (reply_bytes, calls): Shape) -> Turn {
    if session.path.exists() {
        session.write(Entry::End);
    }
    let (prompt, reply) = (prose(100), prose(reply_bytes));
    rig.begin(session, &prompt);
    session.write(Entry::Prompt(prompt.clone()));
    // Claude Code writes about this much with every request.
    session.write(Entry::Bookkeeping(prose(if rig.kind == Kind::Claude { 100_000 } else { 2000 })));
    for _ in 0..calls {
        session.write(Entry::Call("cargo test".into()));
        session.write(Entry::Ran { command: "cargo test".into(), output: prose(2000) });
    }
    session.write(Entry::Reply(reply.clone()));
    rig.turn(session, &prompt, &reply)
}

fn add_hcom<'a>(cases: &mut Cases<'a>, options: &'a Options, rig: &'a Rig, session: &Session) {
    if let Some(hcom) = &options.hcom {
        let payload = session.payload("PreToolUse", shell_call("ls")).to_string();
        cases.add(HCOM, move || silent(rig.time(hcom, &["pre"], &payload)).elapsed);
    }
}

/// The original has these hooks only for Claude Code.
fn original_hook(options: &Options, rig: &Rig, name: &str) -> Option<std::path::PathBuf> {
    Some(options.original.as_ref().filter(|_| rig.kind == Kind::Claude)?.join(format!("hooks/kibitz_hook_{name}.py")))
}

pub fn idle(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    let session = running_session(rig);
    let audited = rig.audit_size();
    let mut result = shell_call("cargo test");
    result["tool_response"] = json!(prose(30_000));

    let mut cases = rig.cases();
    for (name, payload) in [
        ("unwanted: PreToolUse", session.payload("PreToolUse", shell_call("ls"))),
        ("unwanted: PostToolUse, 30 KB", session.payload("PostToolUse", result)),
    ] {
        cases.add(name, move || silent(rig.hook("event", &payload)).elapsed);
    }
    // These cannot be children of the stand-in, so they have a baseline of their own.
    let mut outside = rig.session();
    outside.exchange(&prose(100), &prose(2000));
    let outside_true = "/bin/true, started outside tmux";
    cases.add(outside_true, || Output::of(&mut rig.world.command(true_program()), "").elapsed);
    for (entry, event, fields) in [
        ("prompt", "UserPromptSubmit", json!({"prompt": prose(100)})),
        ("stop", "Stop", json!({"last_assistant_message": prose(2000)})),
        ("event", "SessionStart", json!({"source": "startup"})),
    ] {
        let payload = outside.payload(event, fields).to_string();
        let args = [entry, "--agent", kind.name()];
        cases.add(format!("outside tmux: {event}"), move || silent(rig.world.kibitz_run(&args, &payload)).elapsed);
    }
    add_hcom(&mut cases, options, rig, &session);

    let medians = cases.measure(options.runs);
    assert_eq!(rig.audit_size(), audited, "a guest was called");
    table(&medians, |name, time| match name.split_once(':') {
        Some(("unwanted", _)) => vec![at_most(time / medians.of(TRUE), 1.5, "× true")],
        Some(("outside tmux", _)) => vec![at_most(time / medians.of(outside_true), 1.5, "× true")],
        _ => vec![],
    });
}

/// No default policy wants a tool event, so this adds a test guest that is called before every tool.
pub fn guest(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    let module = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/guests/built/idle.wasm");
    rig.world.kibitz(&["policy", "add", "--yes", module]).ok();
    let session = running_session(rig);

    let mut cases = rig.cases();
    for (name, command) in [("one guest: a short command", "ls".into()), ("one guest: a 20 KB command", prose(20_000))]
    {
        let payload = session.payload("PreToolUse", shell_call(&command));
        cases.add(name, move || {
            let audited = rig.audit_size();
            let hook = silent(rig.hook("event", &payload));
            assert_ne!(rig.audit_size(), audited, "no guest was called");
            hook.elapsed
        });
    }
    add_hcom(&mut cases, options, rig, &session);

    let medians = cases.measure(options.runs);
    table(&medians, |name, time| {
        let limits =
            [(TRUE, 2.5, "× true"), (HCOM, 0.5, "× hcom")].into_iter().filter(|_| name.starts_with("one guest"));
        limits.filter_map(|(case, limit, unit)| Some(at_most(time / medians.find(case)?, limit, unit))).collect()
    });
}

pub fn prompt(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    // One for both cases, as a pane does not change its session at every prompt.
    let session = &RefCell::new(rig.session());
    session.borrow_mut().exchange(&prose(100), &prose(2000));
    let mut cases = rig.cases();
    for (name, bytes) in [("prompt: short", 100), ("prompt: 20 KB", 20_000)] {
        cases.add(name, move || {
            let mut session = session.borrow_mut();
            let (prompt, reply) = (prose(bytes), prose(100));
            let hook = rig.begin(&mut session, &prompt);
            // The transcript lacks the prompt, so this arrives only if the hook has classified and kept it.
            rig.stop(&rig.turn(&session, &prompt, &reply));
            for entry in [Entry::Prompt(prompt), Entry::Reply(reply), Entry::End] {
                session.write(entry);
            }
            hook.elapsed
        });
    }
    if let Some(script) = original_hook(options, rig, "user_prompt_submit") {
        let payload = rig.session().payload("UserPromptSubmit", json!({"prompt": prose(100)})).to_string();
        cases.add("the original: short", move || silent(rig.time(&script, &[], &payload)).elapsed);
    }
    let medians = cases.measure(options.runs);
    table(&medians, |name, time| {
        Vec::from_iter(name.starts_with("prompt").then(|| at_most(time / medians.of(TMUX), 1.6, "× tmux")))
    });
}

pub fn stop(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    let mut cases = rig.cases();
    for (name, shape) in SHAPES {
        let mut session = rig.session();
        cases.add(format!("stop: {name}"), move || rig.stop(&play(rig, &mut session, shape)).0);
    }
    for (name, shape) in SHAPES {
        let mut session = rig.session();
        cases.add(format!("until the submit key: {name}"), move || rig.stop(&play(rig, &mut session, shape)).1);
    }
    if let Some(script) = original_hook(options, rig, "stop") {
        cases.add("the original: short reply", move || {
            let (mut session, reply) = (rig.session(), prose(0));
            session.exchange("fix it", &reply);
            rig.reviewer.forget();
            let hook = silent(rig.time(&script, &[], &rig.turn(&session, "fix it", &reply).payload.to_string()));
            rig.reviewer.await_prompt_with(&reply);
            rig.await_quiet();
            hook.elapsed
        });
    }
    let medians = cases.measure(options.runs);
    table(&medians, |name, time| match name.split_once(':') {
        Some(("stop", _)) => vec![at_most(time / medians.of(TMUX), 2.0, "× tmux")],
        Some(("until the submit key", _)) => vec![at_most(time / medians.of(TMUX), 5.0, "× tmux")],
        _ => vec![],
    });
}

/// "As fast as any other" is taken to mean within a fifth.
pub fn first(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    let cache = &rig.world.home.join(".cache/kibitz");
    let stop_after = |prepare: &dyn Fn()| -> Duration {
        let turn = play(rig, &mut rig.session(), SHORT);
        prepare();
        rig.stop(&turn).0
    };
    let (usual, installed) = ("stop: any other", "stop: the first after an install");
    let mut cases = rig.cases();
    cases.add(usual, || stop_after(&|| {}));
    cases.add(installed, || {
        stop_after(&|| {
            fs::remove_dir_all(cache).unwrap();
            fs::remove_file(rig.world.home.join(".local/bin/kibitz-run")).unwrap();
            rig.world.install();
        })
    });
    cases.add("stop: with the cache deleted", || {
        let time = stop_after(&|| fs::remove_dir_all(cache).unwrap());
        rig.world.install();
        time
    });
    let medians = cases.measure(options.runs / 3);
    table(&medians, |name, time| {
        Vec::from_iter((name == installed).then(|| at_most(time / medians.of(usual), 1.2, "× any other")))
    });
}
