//! Spending too much, and failing in each role.

use kibitz::limits::*;

use super::{VILLAIN, assert_refused, assert_stopped};
use crate::pair::{NOTHING, Pair, assert_mentions};

/// Which of fuel and time runs out first depends on the machine.
const ENDLESS: &str = "it went over its limit on";

#[test]
fn a_crash_or_an_error_discards_the_call() {
    assert_stopped(&["crash"], "it crashed");
    assert_stopped(&["fail|it gave up"], "it gave up");
}

#[test]
fn an_endless_loop_is_stopped() {
    assert_stopped(&["spin"], ENDLESS);
    assert_stopped(&["churn"], ENDLESS);
}

#[test]
fn memory_and_the_stack_cannot_grow_without_end() {
    assert_stopped(&[&format!("allocate|{MEMORY_BYTES}")], &format!("bytes of memory ({MEMORY_BYTES})"));
    assert_stopped(&["recurse"], &format!("stack ({STACK_BYTES} bytes)"));
}

#[test]
fn a_flood_of_sends_is_stopped() {
    assert_stopped(&[&format!("times|{SENDS}|send|reviewer|x")], &format!("messages ({SENDS})"));
    assert_stopped(&[&format!("sections|reviewer|{}", SECTIONS + 1)], &format!("sections in a message ({SECTIONS})"));
    let huge = format!("send|reviewer|x*{}", MESSAGE_BYTES + 1);
    assert_stopped(&[&huge], &format!("bytes in a message ({MESSAGE_BYTES})"));
}

#[test]
fn a_flood_of_the_stash_is_stopped() {
    assert_stopped(&[&format!("times|{STASH_KEYS}|put|session|k{{n}}|x")], &format!("keys in a stash ({STASH_KEYS})"));
    let full = format!("bytes in a stash ({STASH_BYTES})");
    assert_stopped(&[&format!("put|session|big|x*{STASH_BYTES}")], &full);
    assert_stopped(&[&format!("times|8|append|session|big|x*{}", STASH_BYTES / 8)], &full);
}

#[test]
fn a_flood_of_log_lines_timers_or_calls_is_stopped() {
    assert_stopped(&[&format!("times|{NOTES}|note|partial")], &format!("log lines ({NOTES})"));
    assert_stopped(&[&format!("times|{TIMERS}|timer|600000|x")], &format!("pending timers ({TIMERS})"));
    assert_stopped(&[&format!("timer|600000|x*{}", TIMER_NOTE_BYTES + 1)], &format!("note ({TIMER_NOTE_BYTES})"));
    assert_stopped(&[&format!("times|{HOST_CALLS}|try|send|host|x")], &format!("calls to the host ({HOST_CALLS})"));
}

#[test]
fn a_huge_value_is_stopped_on_its_way_to_the_host() {
    let why = format!("data passed to the host ({TRANSFER_BYTES} bytes)");
    for step in ["block", "fail", "note"] {
        assert_stopped(&[&format!("{step}|x*{}", TRANSFER_BYTES + 1)], &why);
    }
    assert_stopped(&[&format!("block|x*{}", VERDICT_BYTES + 1)], &format!("bytes in a verdict ({VERDICT_BYTES})"));
}

#[test]
fn a_timer_that_is_too_soon_or_too_late_is_refused() {
    for delay in [TIMER_DELAY.start().as_millis() - 1, TIMER_DELAY.end().as_millis() + 1] {
        assert_stopped(&[&format!("timer|{delay}|x")], "a timer's delay");
    }
}

#[test]
fn each_limit_can_be_reached_and_those_on_what_is_stored_hold_across_calls() {
    let pair = Pair::usual();
    pair.world.add_puppet("forward", VILLAIN);
    let steps = [
        format!("allocate|{}", MEMORY_BYTES / 2),
        format!("times|{}|send|reviewer|x", SENDS - 1),
        format!("sections|reviewer|{SECTIONS}"),
        format!("times|{STASH_KEYS}|put|session|k{{n}}|x*{}", STASH_BYTES / STASH_KEYS),
        format!("times|{NOTES}|note|y*{}", 2 * NOTE_CHARS),
        format!("times|{TIMERS}|timer|{}|x", TIMER_DELAY.end().as_millis()),
    ];
    pair.world.direct("forward", &steps.each_ref().map(String::as_str));
    assert_eq!(pair.host.turn("one", "One.").system_messages(), "");
    assert_eq!(pair.delivered().len(), SENDS);
    assert_eq!((pair.world.stashed("forward").len(), pair.world.timers().len()), (STASH_KEYS, TIMERS));
    assert_eq!(pair.log().matches(&format!(" {}…\n", "y".repeat(NOTE_CHARS))).count(), NOTES);

    for (step, why) in [
        ("put|session|more|", "keys in a stash"),
        ("append|session|k0|x", "bytes in a stash"),
        ("timer|50|x", "timers"),
    ] {
        pair.world.direct("forward", &[step]);
        assert_refused(&pair.host.turn("more", "More."), "forward", why);
    }
}

/// Adds a classifier or a filter that runs `step`, which `kibitz policy set` would refuse for a running filter.
fn pair_with(role: &str, step: &str) -> Pair {
    let pair = Pair::usual();
    pair.world.add_puppet("bad", &[&format!("asks|role:{role}")]);
    pair.world.configure(&format!("{}\n[policy.bad.settings]\ndo = ['{step}']\n", pair.world.config()));
    pair
}

fn breakages() -> [(String, &'static str); 4] {
    [
        ("crash".into(), "crashed"),
        ("spin".into(), ENDLESS),
        (format!("allocate|{MEMORY_BYTES}"), "bytes of memory"),
        (format!("is|x*{}", TRANSFER_BYTES + 1), "data passed to the host"),
    ]
}

#[test]
fn a_broken_classifier_mutes_the_turn() {
    for (step, why) in breakages() {
        let pair = pair_with("classifier", &step);
        let outputs = pair.host.turn("one /tee", "One.");
        assert_refused(&outputs, "bad", why);
        assert_mentions(outputs.system_messages(), &["counts as muted"]);
        assert_eq!(pair.delivered(), NOTHING);
    }
}

#[test]
fn a_broken_filter_stops_the_text() {
    for (step, why) in breakages().into_iter().chain([("fail|it objects".into(), "it objects")]) {
        let pair = pair_with("filter", &step);
        assert_refused(&pair.host.turn("one", "One."), "bad", why);
        assert_mentions(pair.host.kibitz(&["send", "hello"]).fails(1), &["its message was stopped", "policy bad"]);
        assert_eq!(pair.delivered(), NOTHING);
        assert_eq!(pair.world.stashed("forward").len(), 0);
    }
}

#[test]
fn a_broken_filter_stops_a_record_for_the_project_and_all_else_in_that_call() {
    let pair = pair_with("filter", "crash");
    pair.world.add_puppet("keeper", &["command|keep", "asks|stash:project|stash:session"]);
    let refusal = pair.host.kibitz(&["keep", "put|session|key|value", "put|project|key|value"]).fails(1);
    assert_mentions(refusal, &["policy keeper", "its record was stopped", "policy bad"]);
    assert_eq!(pair.world.stashed("keeper").len(), 0);
}
