//! The facts behind the benchmark that can be counted: tmux calls, guests loaded and bytes read.

use std::fs;

use serde_json::json;

use crate::pair::{Pair, assert_mentions};
use crate::support::protocol::Role;
use crate::support::{Entry, Kind, Outputs, Session, World, files_under, wait_until};

/// Puts a script in front of the real tmux that notes each call's arguments, and whether a hook made it.
fn watch_tmux(world: &World) {
    let note = "echo \"$(tr '\\0' ' ' </proc/$PPID/cmdline)| $*\" >>\"$HOME/tmux-calls\"";
    world.script("tmux", &format!("{note}\nexec '{}' \"$@\"", world.tmux.program.display()));
}

fn tmux_calls(world: &World) -> String {
    fs::read_to_string(world.home.join("tmux-calls")).unwrap_or_default()
}

/// How many times hooks, as opposed to couriers, call tmux during `action`.
fn calls_by_hooks(world: &World, action: impl FnOnce() -> Outputs) -> usize {
    let before = tmux_calls(world).lines().count();
    assert!(!action().hooks.is_empty());
    let by_hook =
        |call: &&str| ["stop", "prompt", "event"].iter().any(|hook| call.contains(&format!("kibitz-run {hook} ")));
    tmux_calls(world).lines().skip(before).filter(by_hook).count()
}

#[test]
fn a_prompt_or_stop_hook_calls_tmux_once_and_a_tool_hook_never() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.turn("begin /mute", "Begun.");
        // So that the reviewer's own hooks stay out of the count.
        pair.reviewer.draft("half a thought");
        watch_tmux(&pair.world);
        assert_eq!(calls_by_hooks(&pair.world, || pair.host.submit("fix it")), 1);
        assert_eq!(calls_by_hooks(&pair.world, || pair.host.tool("true")), 0);
        assert_eq!(calls_by_hooks(&pair.world, || pair.host.finish("Fixed.")), 1);
    }
}

#[test]
fn text_reaches_tmux_on_stdin_and_every_call_names_its_target() {
    let pair = Pair::usual();
    watch_tmux(&pair.world);
    pair.host.turn("marmalade?", "Yes, marmalade.");
    pair.reviewer.await_prompts(1);
    let calls = tmux_calls(&pair.world);
    assert_mentions(&calls, &["load-buffer", "paste-buffer"]);
    assert!(!calls.contains("marmalade"), "{calls}");
    assert!(calls.lines().all(|call| call.contains(" -t %")), "{calls}");
}

#[test]
fn an_event_that_no_guest_wants_loads_none_and_outside_tmux_no_hook_does() {
    let mut world = World::new();
    world.use_private_cache();
    world.install();
    let (host, reviewer) = world.pair(Kind::Claude, Kind::Codex);
    host.submit("fix it");
    // A guest that is loaded from now on has to be compiled, and that leaves a file.
    let cache = world.home.join(".cache/kibitz");
    wait_until("other work to end", || world.processes().is_empty());
    let compiled = || files_under(&cache).into_iter().filter(|file| file.extension().is_some_and(|end| end == "cwasm"));
    compiled().for_each(|file| fs::remove_file(file).unwrap());
    watch_tmux(&world);

    assert!(!host.tool("true").hooks.is_empty());
    for kind in Kind::ALL {
        let mut session = Session::new(kind, &world.home, &world.project);
        session.exchange("fix it", "Fixed.");
        for (entry, event) in [("prompt", "UserPromptSubmit"), ("stop", "Stop"), ("event", "SessionStart")] {
            let payload = session.payload(event, json!({"prompt": "fix it", "last_assistant_message": "Fixed."}));
            world.kibitz_run(&[entry, "--agent", kind.name()], payload.to_string()).ok();
        }
    }
    assert_eq!((compiled().count(), tmux_calls(&world)), (0, String::new()));

    host.finish("Fixed.");
    reviewer.await_prompts(1);
    assert!(compiled().count() > 0);
}

#[test]
fn a_stop_reads_only_the_end_of_a_long_transcript() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        let mut session = Session::new(kind, &pair.world.home, &pair.world.project);
        session.exchange("long ago", &"words ".repeat(20_000));
        session.append(&fs::read(&session.path).unwrap().repeat(200));
        for entry in [Entry::Begin, Entry::Prompt("fix it".into()), Entry::Reply("Fixed.".into())] {
            session.write(entry);
        }
        let payload = session.payload("Stop", json!({"last_assistant_message": "Fixed."}));
        // A process's count includes the children that it has waited for.
        let script = format!("kibitz-run stop --agent {}; sed -n 's/^rchar: //p' /proc/$$/io", kind.name());
        let bytes: u64 =
            pair.host.run(&["sh", "-c", &script], &payload.to_string(), Role::Hook).ok().trim().parse().unwrap();
        assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.")]);
        assert!(
            session.path.metadata().unwrap().len() > 20_000_000 && bytes < 1_000_000,
            "{kind:?} read {bytes} bytes"
        );
    }
}
