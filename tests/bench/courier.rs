//! A courier that is holding a message.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use crate::Options;
use crate::hooks::play;
use crate::measure::milliseconds;
use crate::report::{at_most, line, verdict};
use crate::rig::{Rig, Turn};
use crate::support::{Event, Kind};

/// Long enough for the kernel's count, in hundredths of a second, to resolve a tenth of the target.
const WATCH: Duration = Duration::from_secs(20);
const RELEASES: usize = 7;

/// Seconds of processor time that a process, and the children that it has waited for, have used.
fn processor_time(pid: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks =
        stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(4).map(|field| field.parse::<f64>().unwrap());
    ticks.sum::<f64>() / 100.0
}

fn hold(rig: &Rig) -> Turn {
    rig.reviewer.draft("half a thought");
    let turn = play(rig, &mut rig.session(), (200, 0));
    rig.reviewer.forget();
    rig.hook("stop", &turn.payload);
    // The release must not keep step with the courier's polling.
    sleep(Duration::from_millis(fastrand::u64(1500..2500)));
    turn
}

/// Clears the draft, and gives the time until the submit key came.
fn release(rig: &Rig, turn: &Turn) -> Duration {
    assert_eq!(rig.reviewer.input(), "");
    let cleared = SystemTime::now();
    rig.reviewer.clear_draft();
    rig.await_delivery(&turn.frame);
    let key = |event| if let Event::SubmitKey { at, .. } = event { at.duration_since(cleared).ok() } else { None };
    rig.reviewer.events().into_iter().find_map(key).unwrap()
}

pub fn holding(options: &Options, kind: Kind) {
    let rig = &Rig::new(options, kind);
    let turn = hold(rig);
    let [courier] = rig.world.processes().try_into().expect("one courier is running");
    let pids = [courier.to_string(), rig.host.pane.format("#{pid}")];
    let (start, before) = (Instant::now(), pids.each_ref().map(|pid| processor_time(pid)));
    sleep(WATCH);
    let [own, server] =
        [0, 1].map(|at| (processor_time(&pids[at]) - before[at]) / start.elapsed().as_secs_f64() * 100.0);
    let name = format!("holding: the courier and its children {own:.2} %, the tmux server {server:.2} %");
    line(&name, &at_most(own + server, 0.5, "% of a core"));

    let mut waits = vec![release(rig, &turn)];
    waits.extend((1..RELEASES).map(|_| release(rig, &hold(rig))));
    let slowest = milliseconds(waits.into_iter().max().unwrap());
    line(
        &format!("from the draft being cleared to the submit key, slowest of {RELEASES}"),
        &at_most(slowest, 500.0, "ms"),
    );
    let left = rig.world.processes().len();
    line("processes left when idle", &verdict(left == 0, &left.to_string()));
}
