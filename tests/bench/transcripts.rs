//! Stop on very large transcripts.

use std::fs;

use crate::Options;
use crate::hooks::play;
use crate::report::{at_least, at_most, line, table};
use crate::rig::{Rig, prose};
use crate::support::{Entry, Kind, Session};

const MB: u64 = 1_000_000;

fn size(session: &Session) -> u64 {
    session.path.metadata().unwrap().len()
}

pub fn long_history(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    let (mut small, mut large) = (rig.session(), rig.session());
    for _ in 0..20 {
        play(rig, &mut large, (2000, 10));
    }
    let history = fs::read(&large.path).unwrap();
    while size(&large) < 500 * MB {
        large.append(&history);
    }
    // So that the kernel is not still writing it out during the runs.
    fs::File::open(&large.path).unwrap().sync_all().unwrap();
    let peak = rig.peak_of_stop(&play(rig, &mut large, (2000, 3)));

    let names = ["stop: small transcript", "stop: 500 MB transcript"];
    let mut cases = rig.cases();
    for (name, session) in names.into_iter().zip([&mut small, &mut large]) {
        cases.add(name, move || rig.stop(&play(rig, session, (2000, 3))).0);
    }
    let medians = cases.measure(options.runs);
    table(&medians, |name, time| {
        Vec::from_iter((name == names[1]).then(|| at_most(time / medians.of(names[0]), 1.2, "× small")))
    });
    line("peak resident size, 500 MB transcript", &at_most(peak, 20.0, "MB"));
}

/// A session whose open turn has tool results of `result_bytes` each, up to `bytes` of transcript.
fn bulky_turn(rig: &Rig, bytes: u64, result_bytes: usize) -> Session {
    let mut session = rig.session();
    rig.begin(&mut session, "fix it");
    session.write(Entry::Prompt("fix it".into()));
    while size(&session) < bytes {
        session.write(Entry::Call("cargo test".into()));
        session.write(Entry::Ran { command: "cargo test".into(), output: prose(result_bytes) });
    }
    session
}

pub fn long_turn(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    for (shape, result_bytes) in [("500 B results", 500), ("8 KB results", 8000), ("400 KB results", 400_000)] {
        let sessions = [2, 20].map(|megabytes| bulky_turn(rig, megabytes * MB, result_bytes));
        let names = [2, 20].map(|megabytes| format!("stop: {megabytes} MB turn, {shape}"));
        // Each run has a new reply, or it would be a duplicate.
        let turn = |session| rig.turn(session, "fix it", &prose(200));
        let mut cases = rig.cases();
        for (name, session) in names.iter().zip(&sessions) {
            cases.add(name, move || rig.stop(&turn(session)).0);
        }
        let medians = cases.measure(options.runs / 3);
        let [small, large] = sessions.each_ref().map(|session| size(session) as f64);
        table(&medians, |name, time| {
            if name != names[1] {
                return vec![];
            }
            let growth = (time / large) / (medians.of(&names[0]) / small);
            vec![at_most(growth, 1.0, "× linear"), at_least(large / time / 1e6, 1.0, "GB/s")]
        });
        line(
            &format!("peak resident size, 20 MB turn, {shape}"),
            &at_most(rig.peak_of_stop(&turn(&sessions[1])), 20.0, "MB"),
        );
    }
}
