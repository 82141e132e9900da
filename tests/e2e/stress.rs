//! Many hooks at once over several pairs, with hooks and couriers killed at random.
//!
//! `KIBITZ_STRESS=long` sends 1,000 messages. `KIBITZ_SEED` chooses other sizes, victims and pauses.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use nix::sys::signal::{SIGKILL, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::pair::{await_settled, id_of, outbox};
use crate::support::{Agent, Entry, Kind, Session, World, exchange, wait_until};

const HOOKS_PER_PAIR: usize = 2;
/// Hooks pause at this many unsettled messages, to stay under the bound on a queue.
const BACKLOG: usize = 40;

/// One exchange, and whether its hook lived to report that it had queued it.
struct Sent {
    frame: String,
    queued: bool,
    stdout: String,
}

/// Runs the Stop hooks of one session in `host`, one after another.
fn send(world: &World, host: &Agent, mut rng: Rng, count: usize) -> Vec<Sent> {
    let kind = host.identity().kind;
    let mut session = Session::new(kind, &world.home, &world.project);
    let send_one = |number| {
        if number % 10 == 9 {
            let is_waiting =
                |message: &&serde_json::Value| message["state"] != "unconfirmed" && message["state"] != "failed";
            // The command can be killed too.
            wait_until("room in the queue", || {
                let listing = host.kibitz(&["outbox", "--json"]);
                listing.code.is_some() && listing.json().as_array().unwrap().iter().filter(is_waiting).count() < BACKLOG
            });
        }
        let prompt = format!("message {number} of {}", session.id);
        let reply = format!("{}The end.", "A line.\n".repeat(rng.usize(..200)));
        for entry in [Entry::Begin, Entry::Prompt(prompt.clone()), Entry::Reply(reply.clone())] {
            session.write(entry);
        }
        let payload = session.payload("Stop", json!({"last_assistant_message": reply}));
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
    stat.split(' ').nth(8).is_some_and(|flags| flags.parse::<u32>().unwrap() & PF_FORKNOEXEC == 0)
}

fn kill_at_random(world: &World, mut rng: Rng, done: &AtomicBool) -> usize {
    let mut kills = 0;
    while !done.load(Ordering::Relaxed) {
        thread::sleep(Duration::from_millis(rng.u64(5..80)));
        // Still being kibitz after it has run a program makes it a hook, a command or a courier, and not a tmux client.
        let victim =
            rng.choice(world.processes()).filter(|pid| has_run_a_program(*pid) && world.processes().contains(pid));
        kills += usize::from(victim.is_some_and(|pid| kill(pid, SIGKILL).is_ok()));
    }
    kills
}

/// Checks one pair against what its sessions sent, and gives the number of messages that its reviewer received.
fn check(host: &Agent, reviewer: &Agent, sessions: &[Vec<Sent>]) -> usize {
    let show = |message| host.kibitz(&["outbox", "show", id_of(&message)]).ok();
    let listed: Vec<_> = await_settled(host).into_iter().map(show).collect();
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
    let world = &World::installed();
    let pairs: Vec<_> =
        Kind::ALL.iter().flat_map(|&host| Kind::ALL.map(|reviewer| world.pair(host, reviewer))).collect();
    let count = total / pairs.len() / HOOKS_PER_PAIR;

    let done = &AtomicBool::new(!with_kills);
    let (sessions, kills) = thread::scope(|scope| {
        let hosts = pairs.iter().flat_map(|(host, _)| [host; HOOKS_PER_PAIR]);
        let senders: Vec<_> = hosts
            .map(|host| (host, rng.fork()))
            .map(|(host, rng)| scope.spawn(move || send(world, host, rng, count)))
            .collect();
        let killer = scope.spawn(move || kill_at_random(world, rng, done));
        let sessions: Vec<_> = senders.into_iter().map(|sender| sender.join()).collect();
        done.store(true, Ordering::Relaxed);
        (sessions.into_iter().map(Result::unwrap).collect::<Vec<_>>(), killer.join().unwrap())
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
