//! The workstream policy with the real store, hooks and waiting. Its rules are tested natively, in the guest.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Agent, Entry, Kind, Outputs, Quirk, Request, Session, World, files_under, wait_for, wait_until};

pub fn enabled() -> World {
    let world = World::installed();
    world.kibitz(&["policy", "enable", "workstream", "--yes"]).ok();
    world
}

pub fn await_turns(world: &World, count: usize) -> Value {
    wait_for(&format!("{count} turns"), || {
        let list = world.kibitz(&["turn", "list", "--workstream", "x", "--byte-budget", "200000"]).json();
        if list["total"] == count { Ok(list["turns"].clone()) } else { Err(world.kibitz(&["log"]).stdout) }
    })
}

/// Both are in the workstream `x`, and have finished a turn. Claude has not read Codex's.
pub fn members(world: &World) -> (Agent, Agent) {
    let (claude, codex) = (world.agent(Kind::Claude), world.agent(Kind::Codex));
    claude.turn("/kibitz new x", "Created.");
    await_turns(world, 1);
    codex.turn("$kibitz join x", "Joined.");
    await_turns(world, 2);
    (claude, codex)
}

fn told(outputs: &Outputs) -> String {
    Value::from(outputs.verdicts()).to_string()
}

fn store(world: &World) -> PathBuf {
    world.project.join(".kibitz/records")
}

fn unread(agent: &Agent) -> Value {
    agent.kibitz(&["workstream", "status", "--json"]).json()["unread"]["count"].clone()
}

#[test]
fn a_session_that_changes_into_a_nested_repository_keeps_its_store() {
    let world = enabled();
    let (claude, _codex) = members(&world);
    let nested = world.write("project/vendor/lib/.git/HEAD", "").ancestors().nth(2).unwrap().to_owned();
    for command in ["read context", "workstream status --json"] {
        let line = format!("cd vendor/lib && kibitz {command}");
        let output = claude.run(&["sh", "-c", &line], "", crate::support::protocol::Role::Command).ok();
        assert!(output.contains("unread"), "{output}");
    }
    claude.submit("go down");
    claude.write(Entry::Reply("Down there.".into()));
    claude.fire("Stop", json!({"cwd": nested, "last_assistant_message": "Down there."}));
    claude.write(Entry::End);
    wait_until("the turn", || world.kibitz(&["turn", "list", "--workstream", "x"]).stdout.contains("Down there."));
    assert!(!nested.join(".kibitz").exists());
}

#[test]
fn a_turn_reaches_a_peer_without_its_secrets_and_a_muted_one_never_does() {
    let world = enabled();
    let dormant = world.agent(Kind::Claude);
    dormant.turn("please /kibitz new y", "No.");
    dormant.turn("/kibitz join y", "No.");
    assert!(!world.project.join(".kibitz").exists());

    let (claude, codex) = members(&world);
    assert!(told(&claude.submit("MUTED-PROMPT")).contains("1 unread peer turn"));
    claude.submit("after all /mute");
    claude.finish("MUTED-REPLY");
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    claude.submit("use the token");
    claude.tool(&format!("echo {token}"));
    assert_eq!(codex.kibitz(&["read", "context"]).json()["leases"][0]["state"], "working");
    // The summary's cut falls inside the second one.
    claude.finish(&format!("Used {token}. {} {token}", "x".repeat(340)));
    let turn = await_turns(&world, 3)[0].clone();
    assert_eq!(turn["response"]["masked"], true);

    assert!(told(&codex.submit("anything new?")).contains("1 unread peer turn"));
    codex.tool("kibitz read context | cat");
    assert_eq!(unread(&codex), 1);
    codex.tool("kibitz read context");
    assert_eq!(unread(&codex), 0);
    assert!(world.kibitz(&["evidence", "show", turn["id"].as_str().unwrap()]).ok().contains("echo "));

    assert_eq!(fs::read_to_string(store(&world).join(".gitignore")).unwrap(), "*\n");
    for path in files_under(&store(&world)) {
        let text = fs::read_to_string(&path).unwrap_or_default();
        assert!(!text.contains("MUTED") && !text.contains("a1B2"), "{}", path.display());
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn pages_rebuild_a_response_that_has_every_kind_of_invisible_character() {
    let world = enabled();
    let (claude, _codex) = members(&world);
    let ranges = [
        1..0x400,
        0x600..0x620,
        0x1150..0x1170,
        0x17b0..0x1810,
        0x2000..0x2070,
        0x3160..0x3168,
        0xfe00..0x1_0000,
        0xe0000..0xe0110,
    ];
    let reply = format!("<{}>", ranges.into_iter().flatten().filter_map(char::from_u32).collect::<String>());
    claude.turn("say it all", &reply);
    let id = await_turns(&world, 3)[0]["id"].as_str().unwrap().to_owned();
    let (mut joined, mut cursor) = (String::new(), json!("0"));
    while let Some(at) = cursor.as_str() {
        let page = world.kibitz(&["read", "turn", &id, "--field", "response", "--cursor", at]).json();
        joined += page["text"].as_str().unwrap();
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(joined, reply);
}

#[test]
fn an_enormous_turn_is_published_with_its_cuts_declared() {
    let world = enabled();
    let (claude, codex) = members(&world);
    codex.submit("do everything");
    let command = "word ".repeat(600);
    (0..450).for_each(|_| codex.write(Entry::Ran { command: command.clone(), output: String::new() }));
    codex.finish(&"日本語 \"text\"\n".repeat(70_000));
    let id = await_turns(&world, 3)[0]["id"].as_str().unwrap().to_owned();
    let read = |args: &[&str]| world.kibitz(&[args, &[&id, "--byte-budget", "262144"]].concat()).json();
    assert_eq!(read(&["read", "turn", "--field", "response"])["cut"], true);
    assert!(read(&["read", "turn"])["size"].as_u64().unwrap() > 1 << 20);
    assert!(read(&["evidence", "show"])["text"].as_str().unwrap().contains(r#""cut":true"#));
    assert_eq!(claude.kibitz(&["read", "context"]).json()["turns"][0]["response"]["cut"], true);
    assert!(world.kibitz(&["workstream-board", "x"]).ok().contains("do everything"));
    assert!(world.kibitz(&["workstream-board", "x", &id]).ok().contains("The rest: kibitz read turn"));
}

#[test]
fn watch_and_await_wake_when_a_peer_publishes() {
    let world = enabled();
    let (claude, codex) = members(&world);
    let watcher = world.window("exec kibitz watch --workstream x");
    watcher.await_text("armed x");
    assert!(codex.kibitz(&["await", "--timeout-ms", "50"]).ok().contains("nothing is unread"));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| codex.kibitz(&["await", "--timeout-ms", "60000"]));
        claude.turn("work", "Fresh news.");
        assert!(waiting.join().unwrap().ok().contains("Fresh news."));
    });
    assert!(codex.kibitz(&["await"]).ok().contains("1 unread"));
    watcher.await_text("success: Fresh news.");
    assert!(world.kibitz(&["await"]).fails(1).contains("in a workstream"));
}

#[test]
fn of_eight_creations_of_one_name_at_once_one_wins() {
    let world = enabled();
    let outputs: Vec<_> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| world.kibitz(&["workstream", "new", "x"]))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    assert_eq!(outputs.iter().filter(|output| output.code == Some(0)).count(), 1, "{outputs:#?}");
    assert_eq!(outputs.iter().filter(|output| output.stderr.contains("is taken")).count(), 7, "{outputs:#?}");
}

#[test]
fn a_link_anywhere_in_the_store_is_refused() {
    let world = enabled();
    world.kibitz(&["workstream", "new", "x"]).ok();
    for inner in ["v1/workstream/workstreams", "v1/workstream", ""] {
        let path: PathBuf = store(&world).join(inner).components().collect();
        let moved = path.with_file_name("moved");
        fs::rename(&path, &moved).unwrap();
        symlink("moved", &path).unwrap();
        assert!(world.kibitz(&["workstream", "new", "y"]).fails(1).contains("is a link"), "{inner}");
        fs::remove_file(&path).unwrap();
        fs::rename(moved, path).unwrap();
    }
    assert_eq!(world.kibitz(&["workstream", "list", "--json"]).json().as_array().unwrap().len(), 1);
}

/// The processes of this world's timers.
fn timers(world: &World) -> impl Iterator<Item = Pid> {
    let arguments = |pid: &Pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    world.processes().into_iter().filter(move |pid| arguments(pid).contains("\0timer\0"))
}

fn has_open(pid: Pid, part: &str) -> bool {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files.filter_map(|file| fs::read_link(file.path()).ok()).any(|path| path.to_string_lossy().contains(part))
}

/// Keeps any turn from being published, until it is dropped.
fn hold_publishing(world: &World) -> fs::File {
    let lock = fs::File::open(store(world).join("v1/workstream/.locks/turns")).unwrap();
    lock.lock().unwrap();
    lock
}

pub fn assert_nowhere_stored(world: &World, text: &str) {
    for path in files_under(&store(world)) {
        assert!(!fs::read_to_string(&path).unwrap_or_default().contains(text), "{}", path.display());
    }
}

#[test]
fn a_reply_that_is_flushed_while_a_follow_up_is_reading_is_published_with_its_turn() {
    let world = enabled();
    let (claude, _codex) = members(&world);
    claude.set(Quirk::LateReply, true);
    claude.turn("first", "Late.");
    assert_eq!(await_turns(&world, 3)[0]["response"]["text"], "Late.");

    // The follow-up reads both turns, and is then held up at the first while the second one's end is written.
    claude.submit("second");
    claude.request(Request::Interrupt);
    let held = hold_publishing(&world);
    claude.submit("third");
    wait_until("the follow-up", || timers(&world).any(|pid| has_open(pid, "/.locks/turns")));
    claude.write(Entry::Reply("Later still.".into()));
    claude.write(Entry::End);
    drop(held);
    claude.fire("Stop", json!({"last_assistant_message": "Later still."}));
    let turn = await_turns(&world, 5)[0].clone();
    assert_eq!(json!([turn["outcome"], turn["response"]["text"]]), json!(["success", "Later still."]));
}

#[test]
fn a_follow_up_that_fails_is_tried_again_without_a_further_prompt() {
    let world = enabled();
    let (_claude, codex) = members(&world);
    let held = hold_publishing(&world);
    codex.turn("work", "Held up.");
    wait_until("the failure", || world.kibitz(&["log"]).stdout.contains("it will be called again"));
    drop(held);
    assert_eq!(await_turns(&world, 3)[0]["response"]["text"], "Held up.");
    assert_eq!(codex.submit("more").system_messages(), "");
}

#[test]
fn a_turn_waits_out_a_classifier_that_fails() {
    let world = enabled();
    let (_claude, codex) = members(&world);
    codex.submit("work");
    codex.write(Entry::Reply("Not muted.".into()));
    codex.fire("Stop", json!({"last_assistant_message": "Not muted."}));
    world.add_puppet("broken", &["asks|role:classifier"]);
    world.direct("broken", &["crash"]);
    codex.write(Entry::End);
    wait_until("the failure", || world.kibitz(&["log"]).stdout.contains("policy broken"));
    world.policy(&["disable", "broken"]).ok();
    codex.fire("SessionEnd", json!({"reason": "other"}));
    assert_eq!(await_turns(&world, 3)[0]["response"]["text"], "Not muted.");
}

#[test]
fn a_wake_up_has_nothing_of_the_turn_that_launched_its_task_but_the_mute() {
    let world = enabled();
    let claude = world.agent(Kind::Claude);
    let launch = |prompt: &str, task: &str| {
        claude.submit(prompt);
        claude.request(Request::Edit(format!("{task}.txt").into()));
        claude.request(Request::Launch(task.into()));
        claude.finish("Started.");
    };
    let wake = |task: &str, reply: &str| {
        claude.request(Request::Wake { task: task.into(), finished: true });
        claude.request(Request::Edit("woken.txt".into()));
        claude.finish(reply);
    };
    launch("PRIVATE prompt", "PRIVATE");
    claude.turn("/kibitz new y", "Joined.");
    launch("elsewhere", "moved");
    claude.turn("/kibitz new x", "Moved.");
    launch("quietly /mute", "quiet");
    wake("quiet", "PRIVATE reply");
    wake("PRIVATE", "One is over.");
    wake("moved", "So is the other.");
    for turn in &await_turns(&world, 3).as_array().unwrap()[..2] {
        assert_eq!(json!([turn["request"]["text"], turn["changed_paths"]]), json!(["", ["woken.txt"]]));
    }
    assert_nowhere_stored(&world, "PRIVATE");
}

#[test]
fn a_muted_turn_that_has_no_id_gives_nothing_to_the_turn_before_it() {
    let world = enabled();
    let (claude, _codex) = members(&world);
    for (count, end) in [(4, Entry::Interrupted), (6, Entry::ApiError)] {
        claude.submit("work");
        claude.write(Entry::Narration("Shared.".into()));
        claude.write(Entry::Call("ls".into()));
        claude.write(end);
        claude.write(Entry::LocalCommand("/effort low".into()));
        claude.write(Entry::LocalCommand("/goal MUTED goal /mute".into()));
        for entry in
            [Entry::Narration("MUTED words".into()), Entry::Call("echo MUTED".into()), Entry::Reply("MUTED".into())]
        {
            claude.write(entry);
        }
        claude.request(Request::Interrupt);
        claude.turn("next", "Next.");
        let id = await_turns(&world, count)[1]["id"].as_str().unwrap().to_owned();
        assert!(world.kibitz(&["evidence", "show", &id]).ok().contains("Shared."));
    }
    // With no end between them, the two are one turn.
    claude.submit("work");
    claude.tool("true");
    claude.write(Entry::LocalCommand("/goal MUTED goal /mute".into()));
    claude.finish("MUTED");
    claude.turn("last", "Last.");
    assert_eq!(await_turns(&world, 7)[0]["response"]["text"], "Last.");
    assert_nowhere_stored(&world, "MUTED");
}

#[test]
fn a_claim_ends_with_its_call_and_a_refused_calls_with_its_batch() {
    let world = enabled();
    let (claude, codex) = members(&world);
    let claims = || world.kibitz(&["read", "context", "--workstream", "x"]).json()["counts"]["claims"]["total"].clone();
    for agent in [&claude, &codex] {
        agent.submit("work");
        assert!(!told(&agent.request(Request::Edit("a.txt".into()))).contains("conflict"));
        assert_eq!(claims(), 0);
    }
    let failing = json!({"tool_name": "Bash", "tool_use_id": "failing", "tool_input": {"command": "rm a.txt"}});
    for (event, count) in [("PreToolUse", 1), ("PostToolUseFailure", 0)] {
        claude.fire(event, failing.clone());
        assert_eq!(claims(), count);
    }
    claude.fire("PreToolUse", json!({"tool_name": "Write", "tool_input": {"file_path": world.project.join("a.txt")}}));
    assert_eq!(claims(), 1);
    claude.fire("PostToolBatch", json!({}));
    assert!(!told(&codex.request(Request::Edit("a.txt".into()))).contains("conflict"));
}

#[test]
fn a_turn_that_another_hook_keeps_going_holds_claims_and_is_published_once() {
    let world = enabled();
    let (_claude, codex) = members(&world);
    world.add_puppet("nag", &["on|stop", "asks|verdicts:block-stop"]);
    world.direct("nag", &["block|more"]);
    world.policy(&["set", "nag", "later", "block|more"]).ok();
    codex.submit("work");
    for _ in 0..12 {
        assert_eq!(codex.finish("Too early.").system_messages(), "");
        std::thread::sleep(Duration::from_millis(60));
    }
    assert!(codex.tool("kibitz workstream show").command.unwrap().stdout.contains("1 working"));
    world.policy(&["disable", "nag"]).ok();
    codex.finish("At last.");
    assert_eq!(await_turns(&world, 3)[0]["response"]["text"], "At last.");
}

#[test]
fn a_session_that_is_resumed_in_another_process_is_still_a_member() {
    let world = enabled();
    let (claude, codex) = members(&world);
    claude.submit("killed in this one");
    let before = claude.identity();
    claude.pane.kill();
    let resumed = world.agent(Kind::Claude);
    let fire = |event, mut fields: Value| {
        (fields["session_id"], fields["transcript_path"]) = (json!(before.session), json!(before.transcript));
        resumed.fire(event, fields)
    };
    fire("SessionStart", json!({"source": "resume"}));
    assert_eq!(await_turns(&world, 3)[0]["outcome"], "abandoned");
    assert_eq!(codex.kibitz(&["read", "context"]).json()["leases"], json!([]));
    codex.turn("work", "Meanwhile.");
    await_turns(&world, 4);
    assert!(told(&fire("UserPromptSubmit", json!({"prompt": "go on"}))).contains("2 unread peer turns"));
}

/// Runs a hook, killing it after `delay`, and says whether it was still running then.
fn kill_hook(world: &World, args: &[&str], payload: &str, delay: Duration) -> bool {
    let mut command = world.command(world.program("kibitz-run"));
    let mut hook = command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(payload.as_bytes()).unwrap();
    std::thread::sleep(delay);
    hook.kill().unwrap();
    !hook.wait().unwrap().success()
}

#[test]
fn sixteen_sessions_publishing_at_once_under_random_kills_lose_and_repeat_nothing() {
    const TURNS: usize = 4;
    let world = &enabled();
    world.kibitz(&["workstream", "new", "x"]).ok();
    let play = |number: usize| {
        let (kind, mut random, mut kills) = (Kind::ALL[number % 2], fastrand::Rng::with_seed(number as u64), 0);
        let (mut session, mut span) = (Session::new(kind, &world.home, &world.project), Duration::from_millis(100));
        for turn in 0..TURNS {
            session.write(Entry::Begin);
            let prompt = session.payload("UserPromptSubmit", json!({"prompt": "/kibitz join x"}));
            world.kibitz_run(&["prompt", "--agent", kind.name()], prompt.to_string()).ok();
            for entry in
                [Entry::Prompt("/kibitz join x".into()), Entry::Reply(format!("{number:02} {turn}")), Entry::End]
            {
                session.write(entry);
            }
            // The end of a session publishes in the hook itself, so that is the process to kill.
            let (args, end) = (["event", "--agent", kind.name()], session.payload("SessionEnd", json!({})).to_string());
            let mut tries = 0;
            while tries < 6 && kill_hook(world, &args, &end, span.mul_f64(random.f64())) {
                (tries, span) = (tries + 1, span.mul_f64(1.5));
            }
            (kills, span) = (kills + tries, span / 3);
            wait_until("a hook that is not kept waiting", || world.kibitz_run(&args, &end).ok().is_empty());
        }
        kills
    };
    let kills: usize = std::thread::scope(|scope| {
        let players: Vec<_> = (0..16).map(|number| scope.spawn(move || play(number))).collect();
        players.into_iter().map(|player| player.join().unwrap()).sum()
    });
    assert!(kills > 0);
    assert_each_published_once(world, TURNS);
}

#[test]
fn sixteen_sessions_whose_follow_ups_are_killed_at_random_lose_and_repeat_nothing() {
    const TURNS: usize = 6;
    let world = &enabled();
    world.kibitz(&["workstream", "new", "x"]).ok();
    let agents: Vec<_> = (0..16).map(|number| world.agent(Kind::ALL[number % 2])).collect();
    let (over, mut random) = (AtomicBool::new(false), fastrand::Rng::with_seed(1));
    let play = |number: usize| {
        for turn in 0..TURNS {
            agents[number].submit("/kibitz join x");
            // The stop is blocked once if a peer has published meanwhile.
            while told(&agents[number].finish(&format!("{number:02} {turn}"))).contains("\"block\"") {}
            std::thread::sleep(Duration::from_millis(fastrand::u64(..150)));
        }
    };
    let kills = std::thread::scope(|scope| {
        let killer = scope.spawn(|| {
            let mut kills = 0;
            while !over.load(SeqCst) {
                // Most of a timer's life is sleep, so those that have begun their work are picked more often.
                let doomed = |&pid: &Pid| random.u8(..) < if has_open(pid, "/.locks/") { 60 } else { 4 };
                kills += timers(world).filter(doomed).filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).count();
                std::thread::sleep(Duration::from_millis(5));
            }
            kills
        });
        let players: Vec<_> = (0..16).map(|number| scope.spawn(move || play(number))).collect();
        let played: Vec<_> = players.into_iter().map(|player| player.join()).collect();
        over.store(true, SeqCst);
        assert!(played.iter().all(Result::is_ok));
        killer.join().unwrap()
    });
    assert!(kills > 0);
    agents.iter().for_each(|agent| drop(agent.fire("SessionEnd", json!({"reason": "other"}))));
    assert_each_published_once(world, TURNS);
}

fn assert_each_published_once(world: &World, turns_each: usize) {
    let turns = await_turns(world, 16 * turns_each);
    let whole = |turn: &Value| {
        world.kibitz(&["read", "turn", turn["id"].as_str().unwrap(), "--field", "response"]).json()["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let mut responses: Vec<_> = turns.as_array().unwrap().iter().map(whole).collect();
    responses.sort();
    let expected = (0..16).flat_map(|number| (0..turns_each).map(move |turn| format!("{number:02} {turn}")));
    assert_eq!(responses, expected.collect::<Vec<_>>());
    assert_eq!(world.kibitz(&["read", "context", "--workstream", "x"]).json()["damaged_records"], 0);
}
