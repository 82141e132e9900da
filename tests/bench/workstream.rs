//! The workstream policy, with a short history and a long one.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use kibitz::records::Record;
use serde_json::{Value, json};

use crate::Options;
use crate::hooks::shell_call;
use crate::report::{at_most, table};
use crate::rig::{Rig, TRUE, prose};
use crate::support::protocol::Role;
use crate::support::{Entry, Kind, Output, Session, files_under};

const AWAIT: &str = "await: from a publication to its return";

fn feed(store: &Path) -> PathBuf {
    files_under(&store.join("feeds")).remove(0)
}

/// Copies the one turn that is stored, under new ids, until there are `count`.
fn fill(store: &Path, count: usize) {
    let summary = fs::read(feed(store)).unwrap();
    let mut record = Record::decode(summary.trim_ascii()).unwrap();
    let (mut data, turn) =
        (serde_json::from_str::<Value>(&record.data).unwrap(), files_under(&store.join("turns")).remove(0));
    let (mut file, mut source) =
        (BufWriter::new(File::options().append(true).open(feed(store)).unwrap()), turn.clone());
    for number in 2..=count {
        let id = format!("turn_{:032x}", fastrand::u128(..));
        let path = turn.with_file_name(&id);
        // Links spare the disk, but one file can have only so many.
        if number % 10_000 == 0 {
            fs::copy(&turn, &path).unwrap();
            source = path;
        } else {
            fs::hard_link(&source, path).unwrap();
        }
        (data["id"], data["tally"]["turns"]) = (id.into(), number.into());
        record.data = data.to_string();
        file.write_all(&[&record.encode().unwrap()[..], b"\n"].concat()).unwrap();
    }
    file.into_inner().unwrap().sync_all().unwrap();
}

/// Runs a hook outside tmux, which a workstream does not need, as a child of the host.
fn hook(rig: &Rig, entry: &str, payload: &Value) -> Output {
    let runner = rig.world.program("kibitz-run");
    let args = ["-u", "TMUX", runner.to_str().unwrap(), entry, "--agent", rig.kind.name()];
    let output = rig.time(Path::new("/usr/bin/env"), &args, &payload.to_string());
    assert!(!output.stdout.contains("systemMessage"), "{output:?}");
    output
}

fn begin(rig: &Rig, session: &mut Session, prompt: &str) -> Duration {
    session.write(Entry::Begin);
    let elapsed = hook(rig, "prompt", &session.payload("UserPromptSubmit", json!({"prompt": prompt}))).elapsed;
    session.write(Entry::Prompt(prompt.into()));
    elapsed
}

/// Ends the turn, which a follow-up then publishes.
fn finish(rig: &Rig, session: &mut Session) -> Duration {
    let reply = prose(1000);
    session.write(Entry::Reply(reply.clone()));
    let elapsed = hook(rig, "stop", &session.payload("Stop", json!({"last_assistant_message": reply}))).elapsed;
    session.write(Entry::End);
    elapsed
}

fn member(rig: &Rig, verb: &str) -> Session {
    let mut session = rig.session();
    begin(rig, &mut session, &format!("/kibitz {verb} x"));
    session
}

/// A command of `session`, outside tmux.
fn command(rig: &Rig, session: &Session, args: &[&str]) -> Output {
    let variable = if rig.kind == Kind::Claude { "CLAUDE_CODE_SESSION_ID" } else { "CODEX_THREAD_ID" };
    let (id, program) = (format!("{variable}={}", session.id), rig.world.program("kibitz"));
    rig.host.run(&[&["/usr/bin/env", "-u", "TMUX", &id, program.to_str().unwrap()], args].concat(), "", Role::Command)
}

pub fn any_history(options: &Options, kind: Kind) {
    for count in [100, 100_000] {
        println!("  {count} stored turns");
        measure(options, kind, count);
    }
}

fn measure(options: &Options, kind: Kind, count: usize) {
    let rig = &Rig::new(options, kind);
    rig.world.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    let store = rig.world.project.join(".kibitz/records/v1/workstream");
    finish(rig, &mut member(rig, "new"));
    rig.await_quiet();
    fill(&store, count);
    let mut talker = member(rig, "join");
    finish(rig, &mut talker);
    rig.await_quiet();

    // The host looks in a Codex rollout for a command's folder and exit status.
    let mut worker = member(rig, "join");
    worker.write(Entry::Call("cargo test".into()));
    worker.write(Entry::Ran { command: "cargo test".into(), output: prose(2000) });
    let (worker, talker) = (&worker, &Mutex::new(talker));
    let mut cases = rig.cases();
    // The hooks are started through `env`, whose own cost is taken off.
    let through_env = "/bin/true, through env";
    cases.add(through_env, || {
        rig.time(Path::new("/usr/bin/env"), &[crate::rig::true_program().to_str().unwrap()], "").elapsed
    });
    let write = json!({"tool_name": "Write", "tool_input": {"file_path": rig.world.project.join("a.rs")}});
    for (name, event, fields) in
        [("a command", "PreToolUse", shell_call("cargo test")), ("an edit", "PreToolUse", write)]
    {
        let (before, after) = (worker.payload(event, fields.clone()), worker.payload("PostToolUse", fields));
        let (settle, prepare) = (after.clone(), before.clone());
        cases.add(format!("hook: before {name}"), move || {
            (hook(rig, "event", &before).elapsed, hook(rig, "event", &settle)).0
        });
        cases.add(format!("hook: after {name}"), move || {
            (hook(rig, "event", &prepare), hook(rig, "event", &after).elapsed).1
        });
    }
    let turn = || {
        let session = &mut *talker.lock().unwrap();
        let times = (begin(rig, session, &prose(100)), finish(rig, session));
        rig.await_quiet();
        times
    };
    cases.add("hook: prompt", move || turn().0);
    cases.add("hook: stop", move || turn().1);
    cases.add("kibitz read context", move || {
        let output = command(rig, worker, &["read", "context"]);
        assert!(output.json()["counts"]["turns"]["total"].as_u64().unwrap() >= count as u64);
        output.elapsed
    });
    cases.add(AWAIT, || {
        let waiter = member(rig, "join");
        let returned = std::thread::scope(|scope| {
            let waiting = scope.spawn(|| command(rig, &waiter, &["await", "--timeout-ms", "30000"]));
            let session = &mut *talker.lock().unwrap();
            begin(rig, session, &prose(100));
            finish(rig, session);
            let output = waiting.join().unwrap();
            assert!(output.ok().contains("1 unread"));
            output.started + output.elapsed
        });
        rig.await_quiet();
        let published: SystemTime = feed(&store).metadata().unwrap().modified().unwrap();
        // Taken back, so that it leaves no lease and publishes nothing.
        fs::write(&waiter.path, "").unwrap();
        hook(rig, "event", &waiter.payload("SessionEnd", json!({})));
        returned.duration_since(published).unwrap_or_default()
    });

    let mut medians = cases.measure(options.runs / 3);
    let extra = medians.of(through_env) - medians.of(TRUE);
    let launched = medians.0.iter_mut().filter(|(name, _)| name.starts_with("hook") || name.starts_with("kibitz"));
    launched.for_each(|(_, time)| *time -= extra);
    table(&medians, |name, time| match name {
        AWAIT => vec![at_most(time, 50.0, "ms")],
        "kibitz read context" => vec![at_most(time, 10.0, "ms")],
        _ => Vec::from_iter(name.starts_with("hook").then(|| at_most(time / medians.of(TRUE), 3.0, "× true"))),
    });
}
