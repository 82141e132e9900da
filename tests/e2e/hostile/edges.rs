//! Limits from both sides: what is exactly at one passes, and one more is refused.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use kibitz::limits::*;

use super::VILLAIN;
use crate::pair::{Pair, assert_mentions};
use crate::support::puppet::puppet;
use crate::support::{Kind, Output, World, wait_until};

/// A world in which `kibitz try STEP...` runs a puppet. `redact` is off, as it is slow on megabytes in a debug build.
fn world(asks: &str) -> World {
    let world = World::preinstalled();
    world.configure("[policy.redact]\nenabled = false\n");
    world.add_puppet("bad", &["command|try", &format!("asks|{asks}")]);
    world
}

#[track_caller]
fn assert_edge(limit: usize, why: &str, attempt: impl Fn(usize) -> Output) {
    attempt(limit).ok();
    assert_mentions(attempt(limit + 1).fails(1), &[why, &limit.to_string()]);
}

#[test]
fn records_are_held_to_their_size_and_number() {
    let world = world("records");
    let attempt = |step: String| world.kibitz(&["try", &step]);
    assert_edge(RECORD_DATA_BYTES, "structured part", |bytes| attempt(format!("record|key|x*{bytes}|")));
    assert_edge(RECORD_BYTES, "its record was stopped", |bytes| attempt(format!("record|key|kept|x*{}", bytes - 4)));
    assert_edge(RECORD_WRITES, "writes to records", |count| attempt(format!("times|{count}|record|k{{n}}|{count}|")));
    assert_eq!(world.kibitz(&["try", "recorded|k0", "print|{it}"]).ok(), format!("{RECORD_WRITES}\n"));
}

#[test]
fn what_is_read_at_once_is_limited() {
    let world = world("files:data|facts:random|transcript:session");
    assert_edge(RANDOM_BYTES, "random bytes", |count| world.kibitz(&["try", &format!("random|{count}")]));
    assert_edge(FILE_BYTES, "larger than the limit", |bytes| {
        world.write("project/data", "x".repeat(bytes));
        world.kibitz(&["try", "read|data"])
    });
    let agent = world.agent(Kind::Claude);
    agent.turn("one", "One.");
    assert_edge(RECENT_TURNS, "turns can be read", |count| agent.kibitz(&["try", &format!("recent|{count}")]));
}

#[test]
fn calls_to_the_host_and_what_one_carries_are_limited() {
    let world = world("facts:clock");
    assert_edge(HOST_CALLS, "calls to the host", |count| world.kibitz(&["try", &format!("times|{count}|fact|now")]));
    assert_edge(TRANSFER_BYTES, "data passed", |bytes| world.kibitz(&["try", &format!("note|x*{bytes}")]));
}

#[test]
fn fuel_grows_with_the_text_handed_over_and_for_a_holder_of_records() {
    let (plain, keeper) = (world("facts:clock"), world("records"));
    let passes = |world: &World, count: u64, bytes: u64| {
        let output = world.kibitz(&["try", &format!("count|{count}"), &format!("is|{}", "x".repeat(bytes as usize))]);
        assert!(output.code == Some(0) || output.stderr.contains("limit on fuel"), "{output:?}");
        output.code == Some(0)
    };
    // What one count costs is up to the compiler, but it is a whole number.
    let cost = (1..50).find(|cost| passes(&plain, FUEL / cost / 100 * 99, 0)).unwrap();
    for bytes in [0, 20_000] {
        let most = (FUEL + FUEL_PER_BYTE * bytes) / cost;
        assert!(passes(&plain, most / 100 * 99, bytes) && !passes(&plain, most / 100 * 101, bytes), "{bytes}");
    }
    // Near all of its fuel, a holder of records would race its limit on time.
    assert!(passes(&keeper, 3 * FUEL / cost, 0));
    let beyond = (FUEL + FUEL_PER_BYTE * RECORD_FUEL_BYTES as u64) / cost / 100 * 101;
    assert_mentions(keeper.kibitz(&["try", &format!("count|{beyond}")]).fails(1), &["went over its limit on"]);
}

#[test]
fn the_stack_can_be_used_up_to_its_limit() {
    let world = world("facts:clock");
    // A small function's frame takes from 16 to 64 bytes.
    world.kibitz(&["try", &format!("descend|{}", STACK_BYTES / 70)]).ok();
    assert_mentions(world.kibitz(&["try", &format!("descend|{}", STACK_BYTES / 16)]).fails(1), &["limit on stack"]);
}

#[test]
fn a_message_a_timers_note_and_a_verdict_can_be_as_long_as_their_limits() {
    let pair = Pair::usual();
    pair.world.configure("[policy.redact]\nenabled = false\n");
    pair.world.add_puppet("forward", VILLAIN);
    let steps = [format!("send|reviewer|x*{MESSAGE_BYTES}"), format!("timer|600000|x*{TIMER_NOTE_BYTES}")];
    pair.world.direct("forward", &steps.each_ref().map(String::as_str));
    assert_eq!(pair.host.turn("one", "One.").system_messages(), "");
    assert_eq!((pair.delivered().len(), pair.world.timers().len()), (1, 1));

    pair.world.direct("forward", &[&format!("block|x*{VERDICT_BYTES}")]);
    assert_eq!(pair.host.turn("two", "Two.").verdicts()[0]["reason"].as_str().map(str::len), Some(VERDICT_BYTES));
}

#[test]
fn a_message_is_cut_only_when_it_is_longer_than_can_be_typed() {
    let pair = Pair::usual();
    let reply = "x".repeat(TYPED_BYTES - pair.exchange("go", "").len());
    pair.host.turn("go", &reply);
    pair.host.turn("go", &format!("{reply}x"));
    let [whole, cut] = pair.delivered().try_into().unwrap();
    assert!(whole == pair.exchange("go", &reply));
    assert!(cut.len() <= TYPED_BYTES && cut.contains(pair.world.home.to_str().unwrap()), "{} bytes", cut.len());
}

#[test]
fn a_command_in_codexs_sandbox_carries_no_more_than_its_limit() {
    // The limit counts the command's words as JSON.
    let around = r#"["send",""]"#.len();
    let send = |bytes: usize| kibitz::command::request::encode(&["send".into(), "x".repeat(bytes - around)]);
    assert!(send(REQUEST_BYTES).is_ok());
    assert_mentions(send(REQUEST_BYTES + 1).unwrap_err().to_string(), &[&REQUEST_BYTES.to_string()]);
}

#[test]
fn a_description_and_a_module_can_come_up_to_their_limits() {
    let world = World::new();
    let show = |bytes: &[u8]| world.policy(&["show", &world.download(bytes)]);
    assert_edge(DESCRIPTION_ITEMS, "items", |count| show(&puppet(&[&format!("commands|{count}")])));
    // The rest of the description counts too.
    show(&puppet(&["command|try", &format!("skill|tidy|x*{}", DESCRIPTION_BYTES - 2048)])).ok();

    // A custom section with no name pads it: a zero, its length in five bytes, and zeros.
    let mut padded = puppet(&["command|try"]);
    let length = MODULE_BYTES - padded.len() - 6;
    padded.push(0);
    padded.extend((0..5).map(|at| (length >> (7 * at)) as u8 & 0x7f | if at < 4 { 0x80 } else { 0 }));
    padded.resize(MODULE_BYTES, 0);
    world.write("project/padded.wasm", padded);
    world.policy(&["show", "padded.wasm"]).ok();
}

#[test]
fn state_is_kept_until_it_is_older_than_its_limit() {
    let world = World::preinstalled();
    let hour = Duration::from_secs(3600);
    let [young, old] = [("young", STATE_AGE - hour), ("old", STATE_AGE + hour)].map(|(name, age)| {
        let file = world.write(world.state_dir().join("v1/whole").join(name), "text");
        File::open(&file).unwrap().set_modified(SystemTime::now() - age).unwrap();
        file
    });
    let host = world.agent(Kind::Claude);
    host.kibitz(&["start"]).ok();
    host.turn("one", "One.");
    wait_until("the old file to go", || !old.exists());
    assert_eq!(fs::read_to_string(young).unwrap(), "text");
}

#[test]
fn the_log_is_cut_only_once_it_is_full() {
    let world = World::preinstalled();
    let agent = world.agent(Kind::Claude);
    let log = world.state_dir().join("v1/log");
    // The first leaves room for one more line, and the second does not.
    for (bytes, kept) in [(LOG_BYTES - 1024, true), (LOG_BYTES - 1, false)] {
        world.write(&log, "\n".repeat(bytes as usize));
        agent.kibitz_run(&["stop"], "not JSON").ok();
        assert_eq!(log.metadata().is_ok_and(|file| file.len() > bytes), kept);
    }
}
