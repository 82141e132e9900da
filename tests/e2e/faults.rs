//! Whatever goes wrong, a hook exits 0, prints nothing that would disturb the agent, and logs the cause where it can.

use std::fs;

use serde_json::{Value, json};

use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::protocol::Role;
use crate::support::{Kind, Output, Session, World};

/// Checks that the hook exited 0 with at most a line for the user on stdout, and gives that line.
#[track_caller]
fn undisturbed(hook: &Output) -> String {
    if hook.ok().is_empty() {
        return String::new();
    }
    let verdict = hook.json();
    assert_eq!(verdict.as_object().unwrap().keys().collect::<Vec<_>>(), ["systemMessage"]);
    verdict["systemMessage"].as_str().unwrap().into()
}

/// The payload of a Stop that ends a new session's first exchange.
fn stop_payload(world: &World) -> Value {
    let mut session = Session::new(Kind::Claude, &world.home, &world.project);
    session.exchange("fix it", "Fixed.");
    session.payload("Stop", json!({"last_assistant_message": "Fixed."}))
}

/// Runs that Stop's hook in the host, by way of a shell that has run `before`.
fn stop_after(pair: &Pair, before: &str) -> Output {
    let script = format!("{before} {} stop", pair.world.program("kibitz-run").display());
    pair.host.run(&["sh", "-c", &script], &stop_payload(&pair.world).to_string(), Role::Hook)
}

#[test]
fn bad_input_is_logged_and_sends_nothing() {
    let pair = Pair::usual();
    let mut wrong_type = stop_payload(&pair.world);
    wrong_type["session_id"] = json!(7);
    let inputs =
        ["", "not JSON", "[]", "null", "{}", "{\"session_id\": \"cut", &wrong_type.to_string(), &"[".repeat(10_000)];
    for args in [&["stop"][..], &["prompt"], &["event"], &["stop", "--agent", "codex"]] {
        for input in inputs {
            let before = pair.log();
            undisturbed(&pair.host.kibitz_run(args, input));
            assert_ne!(pair.log(), before, "nothing was logged for {args:?} {input:.40}");
            pair.world.kibitz_run(args, input).ok();
        }
    }
    undisturbed(&stop_after(&pair, "printf '\\377\\376' |"));
    undisturbed(&stop_after(&pair, "exec <&- ;"));
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn bad_arguments_never_give_the_exit_code_that_blocks_an_agent() {
    let world = World::preinstalled();
    for args in [&[][..], &["stpo"], &["stop", "--agent"], &["stop", "--agent", "gemini"], &["stop", "--new-flag"]] {
        assert_eq!(world.kibitz_run(args, stop_payload(&world).to_string()).code, Some(0), "{args:?}");
    }
}

#[test]
fn a_session_id_that_looks_like_a_path_stays_inside_the_state_folder() {
    let pair = Pair::usual();
    let id = format!("../../../../../../../..{}/escaped", pair.world.project.display());
    for event in ["UserPromptSubmit", "Stop"] {
        let fields = json!({"session_id": id, "prompt": "hello", "last_assistant_message": "Hi."});
        undisturbed(&pair.host.fire(event, fields).hooks[0]);
    }
    assert_eq!(fs::read_dir(&pair.world.project).unwrap().count(), 0);
}

#[test]
fn a_transcript_that_cannot_be_read_is_logged_and_sends_nothing() {
    let pair = Pair::usual();
    let pipe = pair.world.home.join("pipe.jsonl");
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    for path in [json!("/no/such/file.jsonl"), json!(pair.world.home), json!(pipe), json!("/dev/zero"), Value::Null] {
        let mut payload = stop_payload(&pair.world);
        payload["transcript_path"] = path.clone();
        let before = pair.log();
        undisturbed(&pair.host.kibitz_run(&["stop"], &payload.to_string()));
        assert_ne!(pair.log(), before, "nothing was logged for {path}");
    }
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_missing_tmux_program_or_server_is_logged() {
    let pair = Pair::usual();
    let gone = format!("TMUX={}/gone,1,0", pair.world.home.display());
    for variable in ["PATH=/nowhere", &gone] {
        let before = pair.log();
        undisturbed(&stop_after(&pair, variable));
        assert_mentions(&pair.log()[before.len()..], &["tmux"]);
    }
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_tmux_that_never_answers_does_not_hold_the_agent() {
    let pair = Pair::usual();
    pair.world.script("tmux", "exec sleep 600");
    undisturbed(&stop_after(&pair, ""));
    assert_mentions(pair.log(), &["tmux"]);
}

#[test]
fn without_a_home_a_hook_still_exits_0() {
    let pair = Pair::usual();
    undisturbed(&stop_after(&pair, "HOME=/dev/null/nowhere"));
}

#[test]
fn a_read_only_state_folder_is_reported_to_the_user() {
    let pair = Pair::usual();
    let state = pair.world.state_dir();
    fs::create_dir_all(&state).unwrap();
    let chmod = |mode| Output::of(pair.world.command("chmod").args(["-R", mode]).arg(&state), "").ok();
    chmod("a-w");
    // Root ignores permissions until it gives up this capability.
    let as_user = if nix::unistd::getuid().is_root() { "setpriv --bounding-set=-dac_override" } else { "" };
    let hook = stop_after(&pair, as_user);
    chmod("u+w");
    assert_mentions(undisturbed(&hook), &["permission denied"]);
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_full_disk_is_reported_to_the_user_and_leaves_nothing_half_written() {
    let pair = Pair::usual();
    // Under this limit files can be created and every write to one fails, as on a full disk.
    assert_mentions(undisturbed(&stop_after(&pair, "trap '' XFSZ; ulimit -f 0;")), &["kibitz"]);
    pair.host.turn("with room again", "Yes.");
    assert_eq!(pair.delivered(), [pair.exchange("with room again", "Yes.")]);
}

#[test]
fn damaged_state_costs_no_later_exchange() {
    let pair = Pair::usual();
    pair.host.turn("before", "One.");
    pair.delivered();
    crate::support::wait_until("the courier to exit", || pair.world.processes().is_empty());
    for file in crate::support::files_under(&pair.world.state_dir()).iter().filter(|path| path.is_file()) {
        fs::write(file, b"{\"cut\xff").unwrap();
    }
    for hook in pair.host.turn("after", "Two.").hooks {
        undisturbed(&hook);
    }
    assert_eq!(pair.reviewer.await_prompts(2)[1], pair.exchange("after", "Two."));
    pair.host.kibitz(&["status"]).ok();
}

#[test]
fn a_deleted_or_damaged_cache_is_rebuilt() {
    let mut world = World::new();
    world.use_private_cache();
    world.install();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    let cache = world.home.join(".cache/kibitz");
    for file in crate::support::files_under(&cache).iter().filter(|path| path.is_file()) {
        fs::remove_file(file).unwrap();
        fs::write(file, "").unwrap();
    }
    host.turn("one", "1");
    reviewer.await_prompts(1);
    crate::support::wait_until("the courier to exit", || world.processes().is_empty());
    reviewer.identity();
    fs::remove_dir_all(&cache).unwrap();
    host.turn("two", "2");
    reviewer.await_prompts(2);
}
