//! Many hooks at once over several pairs, with hooks and couriers killed at random.
//!
//! `KIBITZ_STRESS=long` sends 1,000 messages. `KIBITZ_SEED` chooses other sizes, victims and pauses.

use std::collections::HashSet;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::pair::{id_of, is_settled, outbox};
use crate::support::{Agent, Entry, Kind, Session, World, exchange, wait_for};

const HOOKS_PER_PAIR: usize = 2;
/// Hooks pause at this many unsettled messages, to stay under the bound on a queue.
const BACKLOG: usize = 40;

/// One exchange, and whether its hook lived to report that it had queued it.
struct Sent {
    frame: String,
    queued: bool,
    stdout: String,
}

/// Waits until at most `limit` messages are unsettled, for as long as their number keeps changing.
fn await_backlog(host: &Agent, limit: usize) {
    let mut last = usize::MAX;
    while last > limit {
        last = wait_for("the queue to move", || {
            let listing = host.kibitz(&["outbox", "--json"]);
            listing.code.ok_or("the command was killed")?;
            let count = listing.json().as_array().unwrap().iter().filter(|message| !is_settled(message)).count();
            if count == last { Err(listing.stdout) } else { Ok(count) }
        });
    }
}

/// Runs the Stop hooks of one session in `host`, one after another, and tells `starts` of each.
fn send(world: &World, host: &Agent, mut rng: Rng, count: usize, starts: &Sender<()>) -> Vec<Sent> {
    let kind = host.identity().kind;
    let mut session = Session::new(kind, &world.home, &world.project);
    let send_one = |number| {
        if number % 10 == 9 {
            await_backlog(host, BACKLOG);
        }
        let prompt = format!("message {number} of {}", session.id);
        let reply = format!("{}The end.", "A line.\n".repeat(rng.usize(..200)));
        for entry in [Entry::Begin, Entry::Prompt(prompt.clone()), Entry::Reply(reply.clone())] {
            session.write(entry);
        }
        let payload = session.payload("Stop", json!({"last_assistant_message": reply}));
        starts.send(()).unwrap();
        let hook = host.kibitz_run(&["stop", "--agent", kind.name()], &payload.to_string());
        session.write(Entry::End);
        assert!(matches!(hook.code, Some(0) | None), "{hook:?}");
        Sent { frame: exchange(kind, &prompt, &reply), queued: hook.code.is_some(), stdout: hook.stdout }
    };
    (0..count).map(send_one).collect()
}

fn has_run_a_program(pid: Pid) -> bool {
    const PF_FORKNOEXEC: u32 = 0x40;
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(')')
        .next()
        .and_then(|fields| fields.split(' ').nth(7))
        .is_some_and(|flags| flags.parse::<u32>().unwrap() & PF_FORKNOEXEC == 0)
}

/// Kills in step with the hooks rather than the clock, so that a slow machine still makes progress.
fn kill_at_random(world: &World, mut rng: Rng, starts: Receiver<()>, chance: f64) -> usize {
    let mut kills = 0;
    for () in starts {
        if rng.f64() >= chance {
            continue;
        }
        thread::sleep(Duration::from_micros(rng.u64(..8000)));
        // Still being kibitz after it has run a program makes it a hook, a command or a courier, and not a tmux client.
        let victim =
            rng.choice(world.processes()).filter(|pid| has_run_a_program(*pid) && world.processes().contains(pid));
        kills += usize::from(victim.is_some_and(|pid| kill(pid, SIGKILL).is_ok()));
    }
    kills
}

/// Checks one pair against what its sessions sent, and gives the number of messages that its reviewer received.
fn check(host: &Agent, reviewer: &Agent, sessions: &[Vec<Sent>]) -> usize {
    await_backlog(host, 0);
    let show = |message| host.kibitz(&["outbox", "show", id_of(&message)]).ok();
    let listed: Vec<_> = outbox(host).into_iter().map(show).collect();
    reviewer.identity();
    let received = reviewer.prompts();

    let ours: HashSet<_> = sessions.iter().flatten().map(|sent| &sent.frame).collect();
    for prompt in &received {
        assert!(ours.contains(prompt), "merged, damaged or from another pair: {prompt:?}");
    }
    assert_eq!(received.iter().collect::<HashSet<_>>().len(), received.len(), "a message was duplicated");
    for session in sessions {
        let positions = session.iter().filter_map(|sent| received.iter().position(|prompt| *prompt == sent.frame));
        assert!(positions.is_sorted(), "messages are out of order");
        for Sent { frame, stdout, .. } in session.iter().filter(|sent| sent.queued) {
            assert!(
                received.contains(frame) || listed.iter().any(|text| text.contains(frame)),
                "lost: {frame:.90}\nIts hook printed: {stdout}"
            );
        }
    }
    received.len()
}

/// Gives the numbers of messages sent and received.
fn stress(with_kills: bool) -> (usize, usize) {
    let total = if env::var("KIBITZ_STRESS").is_ok_and(|length| length == "long") { 1000 } else { 80 };
    let mut rng = Rng::with_seed(env::var("KIBITZ_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let world = &World::preinstalled();
    let pairs: Vec<_> =
        Kind::ALL.iter().flat_map(|&host| Kind::ALL.map(|reviewer| world.pair(host, reviewer))).collect();
    let count = total / pairs.len() / HOOKS_PER_PAIR;

    let (sessions, kills) = thread::scope(|scope| {
        let (starts, started) = channel();
        let spawn = |host| {
            let (rng, starts) = (rng.fork(), starts.clone());
            scope.spawn(move || send(world, host, rng, count, &starts))
        };
        let senders: Vec<_> = pairs.iter().flat_map(|(host, _)| [host; HOOKS_PER_PAIR]).map(spawn).collect();
        drop(starts);
        let kills = kill_at_random(world, rng, started, if with_kills { 0.25 } else { 0.0 });
        (senders.into_iter().map(|sender| sender.join().unwrap()).collect::<Vec<_>>(), kills)
    });
    assert_eq!(kills > 0, with_kills);

    let checked = pairs.iter().zip(sessions.chunks(HOOKS_PER_PAIR));
    let received = checked.map(|((host, reviewer), sessions)| check(host, reviewer, sessions)).sum();
    let listed: usize = pairs.iter().map(|(host, _)| outbox(host).len()).sum();
    let queued = sessions.iter().flatten().filter(|sent| sent.queued).count();
    println!(
        "{total} sent, {kills} kills, {queued} hooks finished, {received} received, {listed} unconfirmed or failed"
    );
    assert!(with_kills || listed == 0);
    (total, received)
}

#[test]
fn with_no_kills_every_message_is_received_once_and_in_order() {
    let (sent, received) = stress(false);
    assert_eq!(received, sent);
}

#[test]
fn with_random_kills_every_queued_message_is_received_once_and_in_order_or_is_listed() {
    let (_, received) = stress(true);
    assert!(received > 0);
}
