//! The commands that look at state, when there is a lot of it.

use std::fs;

use kibitz::limits::LOG_BYTES;

use crate::Options;
use crate::report::{at_most, table};
use crate::rig::{Rig, prose};
use crate::support::{Agent, Kind, Quirk, Request};

const PAIRS: usize = 50;

/// Leaves a pair with five turns behind it, the last of which was never confirmed.
fn use_pair(host: &Agent, reviewer: &Agent) {
    for count in 1..=5 {
        reviewer.request(Request::Set(Quirk::NoHooks, count == 5));
        host.turn(&prose(100), &prose(2000));
        reviewer.await_prompts(count);
    }
}

/// Fills the log and the audit log with their own lines: each has retired a full file and is nearly full again.
fn fill_logs(rig: &Rig) {
    let add_lines = || {
        rig.host.turn("quietly /mute", "Yes.");
        rig.host.kibitz_run(&["stop"], "not a payload").ok();
    };
    for percent in [110, 95] {
        add_lines();
        add_lines();
        for name in ["log", "audit"] {
            let path = rig.world.state_dir().join("v1").join(name);
            let lines = fs::read_to_string(&path).unwrap();
            let mut filled = String::new();
            for line in lines.split_inclusive('\n').cycle() {
                if filled.len() as u64 > LOG_BYTES * percent / 100 {
                    break;
                }
                filled += line;
            }
            fs::write(path, filled).unwrap();
        }
    }
}

pub fn with_full_state(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    for _ in 1..PAIRS {
        let (host, reviewer) = rig.world.pair(kind, kind.other());
        use_pair(&host, &reviewer);
    }
    use_pair(&rig.host, &rig.reviewer);
    rig.await_quiet();
    fill_logs(rig);

    let mut cases = rig.cases();
    for (command, expected) in
        [("status", "unconfirmed"), ("audit", "forward"), ("policy list", "forward"), ("outbox", "unconfirmed")]
    {
        let args: Vec<_> = command.split(' ').collect();
        cases.add(format!("kibitz {command}"), move || {
            let output = rig.time(&rig.world.program("kibitz"), &args, "");
            assert!(output.stdout.contains(expected), "{output:?}");
            output.elapsed
        });
    }
    table(&cases.measure(options.runs), |name, time| {
        Vec::from_iter(name.starts_with("kibitz").then(|| at_most(time, 20.0, "ms")))
    });
}
