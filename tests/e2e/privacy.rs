//! Where conversation text may be kept, and who may read it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use memchr::memmem;
use serde_json::json;

use crate::pair::{Pair, await_message};
use crate::support::{Agent, Kind, Session, World, files_under, wait_for};

/// A word that is in every prompt, reply and command of these tests.
const WORD: &str = "marmalade";

fn files_with_text(world: &World) -> Vec<PathBuf> {
    let has_word = |file: &PathBuf| fs::read(file).is_ok_and(|bytes| memmem::find(&bytes, WORD.as_bytes()).is_some());
    files_under(&world.state_dir()).into_iter().filter(has_word).collect()
}

#[track_caller]
fn await_no_text(world: &World) {
    wait_for("the text to be deleted", || match files_with_text(world) {
        files if files.is_empty() => Ok(()),
        files => Err(format!("it is in {files:#?}")),
    });
}

fn converse(agent: &Agent) {
    for directive in ["", "/tee", "/mute"] {
        agent.submit(&format!("{WORD}? {directive}"));
        agent.tool(&format!("echo {WORD}"));
        agent.finish(&format!("Yes, {WORD}."));
    }
}

#[test]
fn outside_a_pair_nothing_that_was_said_is_stored() {
    let world = World::preinstalled();
    for kind in Kind::ALL {
        let alone = world.agent(kind);
        converse(&alone);
        alone.submit(&format!("still {WORD}"));

        let mut session = Session::new(kind, &world.home, &world.project);
        session.exchange(WORD, WORD);
        for (entry, event) in [("prompt", "UserPromptSubmit"), ("stop", "Stop")] {
            let payload = session.payload(event, json!({"prompt": WORD, "last_assistant_message": WORD}));
            assert_eq!(world.kibitz_run(&[entry, "--agent", kind.name()], payload.to_string()).ok(), "");
        }
    }
    assert_eq!(files_with_text(&world), [] as [PathBuf; 0]);
}

#[test]
fn once_the_exchanges_are_received_their_text_is_gone() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        converse(&pair.host);
        assert_eq!(pair.delivered().len(), 2);
        await_no_text(&pair.world);
    }
}

#[test]
fn muted_text_is_never_stored() {
    let pair = Pair::usual();
    pair.host.submit(&format!("{WORD} /mute"));
    assert_eq!(files_with_text(&pair.world), [] as [PathBuf; 0]);
    pair.host.finish(WORD);
    assert_eq!(files_with_text(&pair.world), [] as [PathBuf; 0]);
}

#[test]
fn failures_put_no_text_in_the_logs_and_all_state_is_private() {
    let pair = Pair::usual();
    pair.reviewer.draft(WORD);
    converse(&pair.host);
    await_message(&pair.host, "held");
    pair.reviewer.become_shell();
    await_message(&pair.host, "failed");
    pair.host.kibitz_run(&["stop"], &format!("{{\"session_id\": \"s\", \"stop_hook_active\": \"{WORD}\"}}")).ok();
    pair.host.kibitz_run(&["prompt"], &format!("\"{WORD}\"")).ok();
    pair.host.kibitz(&["send", WORD]);

    for args in [&["log"][..], &["audit"], &["audit", "log"], &["audit", "log", "--json"]] {
        let text = pair.host.kibitz(args).ok();
        assert!(!text.is_empty() && !text.contains(WORD), "{args:?}: {text}");
    }
    assert!(!files_with_text(&pair.world).is_empty());
    for path in files_under(&pair.world.state_dir()).into_iter().chain([pair.world.state_dir()]) {
        let Ok(metadata) = path.metadata() else { continue };
        let expected = if metadata.is_dir() { 0o700 } else { 0o600 };
        assert_eq!(metadata.permissions().mode() & 0o777, expected, "{}", path.display());
    }

    pair.host.kibitz(&["outbox", "drop", "--all"]).ok();
    await_no_text(&pair.world);
}
