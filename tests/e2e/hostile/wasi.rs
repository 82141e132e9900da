//! A guest that imports WASI.

use std::io::ErrorKind;
use std::net::TcpListener;

use kibitz::limits::CALL_TIME;

use super::time;
use crate::pair::assert_mentions;
use crate::support::puppet::guest;
use crate::support::{Kind, World};

fn world() -> World {
    let mut world = World::installed();
    world.set_env("SECRET", "marmalade");
    world.policy(&["add", &guest("escapee"), "--yes"]).ok();
    world
}

#[test]
fn it_has_no_files_environment_or_input() {
    let world = world();
    assert_eq!(world.kibitz(&["escape", "files"]).ok(), "[] None\n");
    assert_eq!(world.kibitz(&["escape", "environment"]).ok(), "[] []\n");
    assert_mentions(world.kibitz_with_input(&["escape", "stdin"], "marmalade").ok(), &["Err", "Closed"]);
    assert_mentions(world.kibitz(&["audit"]).ok(), &["wasi:filesystem", "wasi:sockets"]);
}

#[test]
fn it_has_no_network() {
    let world = world();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    assert_eq!(world.kibitz(&["escape", "tcp", &port]).ok(), "Err(\"access-denied\")\n");
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(world.kibitz(&["escape", "udp"]).ok(), "Err(\"access-denied\")\n");
    assert_eq!(world.kibitz(&["escape", "lookup", "127.0.0.1"]).ok(), "Err(\"permanent-resolver-failure\")\n");
}

#[test]
fn it_cannot_outstay_its_time_hoard_resources_or_end_the_process() {
    let world = world();
    // A hook inherits the signals that its agent has blocked.
    nix::sys::signal::SigSet::from(nix::sys::signal::Signal::SIGURG).thread_block().unwrap();
    assert_eq!(world.kibitz(&["escape", "sleep", &(CALL_TIME.as_millis() * 9 / 10).to_string()]).ok(), "woke\n");
    let (limit, late) = (CALL_TIME.as_millis().to_string(), format!("limit on time ({CALL_TIME:?})"));
    for (way, argument, why) in [
        ("sleep", limit.as_str(), late.as_str()),
        ("sleep", "86400000", &late),
        ("sleep-until", "86400000", &late),
        ("doze", "1000000", &late),
        ("doze", "50000", &late),
        ("random", "65536", &late),
        ("random", "4000000000", "crashed"),
        ("hoard", "", "crashed"),
        ("exit", "", "crashed"),
    ] {
        let output = world.kibitz(&["escape", way, argument]);
        assert_mentions(output.fails(1), &["policy escapee", why]);
        time(&format!("WASI {way} {argument}"), &output);
    }
}

#[test]
fn what_it_prints_reaches_neither_the_agent_nor_the_terminal() {
    let world = world();
    let printed = world.kibitz(&["escape", "print", "\x1b[2J"]);
    assert_eq!((printed.ok().as_str(), printed.stderr.as_str()), ("true true\n", ""));

    let agent = world.agent(Kind::Claude);
    agent.submit("go");
    assert!(agent.tool("true").hooks.iter().all(|hook| hook.ok().is_empty() && hook.stderr.is_empty()));
    assert_eq!(world.audited("escapee")["used"]["events:pre-tool"], 1);
}
