//! `kibitz context` and `kibitz statusline`, on a small transcript and on a very large one.

use std::fs::{self, File};

use serde_json::json;

use crate::Options;
use crate::report::{at_most, table};
use crate::rig::{Rig, TRUE, prose};
use crate::support::protocol::Role;
use crate::support::{Kind, Request};

pub fn any_size(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    rig.world.kibitz(&["policy", "enable", "context", "--yes"]).ok();
    let kibitz = rig.world.program("kibitz");
    for (size, bytes) in [("small", 0), ("100 MB", 100_000_000)] {
        rig.host.request(Request::Clear);
        rig.host.turn(&prose(100), &prose(2000));
        rig.await_quiet();
        let identity = rig.host.identity();
        let mut history = fs::read(&identity.transcript).unwrap();
        if kind == Kind::Codex {
            let info = json!({"last_token_usage": {"total_tokens": 5400}, "model_context_window": 200_000});
            history.extend(
                format!("{}\n", json!({"type": "event_msg", "payload": {"type": "token_count", "info": info}})).bytes(),
            );
        }
        fs::write(&identity.transcript, history.repeat(1 + bytes / history.len())).unwrap();
        File::open(&identity.transcript).unwrap().sync_all().unwrap();
        // With no count of its own, so that the transcript has to be read.
        let status = json!({
            "session_id": identity.session, "transcript_path": identity.transcript, "cwd": identity.cwd,
            "model": {"display_name": "Opus"}, "context_window": {"context_window_size": 200_000},
        });

        let mut cases = rig.cases();
        let commands = [("context", String::new(), "5400 tok"), ("statusline", status.to_string(), "ctx 5k/200k")];
        for (command, input, expected) in commands.into_iter().take(if kind == Kind::Claude { 2 } else { 1 }) {
            let kibitz = kibitz.to_str().unwrap();
            cases.add(format!("kibitz {command}: {size} transcript"), move || {
                let output = rig.host.run(&[kibitz, command], &input, Role::Command);
                assert!(output.ok().contains(expected), "{output:?}");
                output.elapsed
            });
        }
        let medians = cases.measure(options.runs);
        table(&medians, |name, time| {
            Vec::from_iter(name.starts_with("kibitz").then(|| at_most(time / medians.of(TRUE), 3.0, "× true")))
        });
    }
}
