//! Components that misbehave. With `--nocapture`, each refusal is printed with the time that it took.

mod budgets;
mod edges;
mod grants;
mod manual;
mod modules;
mod text;
mod wasi;

use crate::pair::{Pair, assert_mentions};
use crate::support::{Kind, Output, Outputs};

/// It runs before `forward`, and asks for enough to have an effect of every kind.
const VILLAIN: &[&str] =
    &["on|stop|host", "asks|transcript:turn|stash:session|send:reviewer|timer|verdicts:block-stop"];
const EFFECTS: [&str; 4] = ["send|reviewer|partial", "put|session|partial|x", "timer|600000|partial", "note|partial"];

fn time(what: &str, output: &Output) {
    println!("refused in {:>4} ms: {what}", output.elapsed.as_millis());
}

/// Checks that the hooks went well for the agent, and told the user that `policy` failed and why.
#[track_caller]
fn assert_refused(outputs: &Outputs, policy: &str, why: &str) {
    outputs.hooks.iter().for_each(|hook| assert_eq!((hook.code, hook.stderr.as_str()), (Some(0), "")));
    assert_mentions(outputs.system_messages(), &[&format!("policy {policy}"), why]);
    time(why, outputs.hooks.iter().max_by_key(|hook| hook.elapsed).unwrap());
}

/// Runs `steps` in a Stop, after an effect of every kind. None of those may happen, and `forward` must still send.
#[track_caller]
fn assert_stopped(steps: &[&str], why: &str) -> Pair {
    let pair = Pair::hosted_by(Kind::Claude);
    pair.world.add_puppet("bad", VILLAIN);
    pair.world.direct("bad", &[&EFFECTS, steps].concat());
    assert_refused(&pair.host.turn("one", "One."), "bad", why);

    assert_eq!(pair.delivered(), [pair.exchange("one", "One.")]);
    assert_eq!((pair.world.stashed("bad"), pair.world.timers()), (vec![], vec![]));
    assert!(!pair.log().contains("partial"));
    assert_mentions(pair.log(), &["policy bad", why]);
    assert_eq!(pair.world.audited("bad")["failures"], 1);
    pair
}

#[test]
fn a_handler_that_returns_has_every_effect_that_the_others_here_must_not() {
    let pair = Pair::usual();
    pair.world.add_puppet("bad", VILLAIN);
    pair.world.direct("bad", &EFFECTS);
    assert_eq!(pair.host.turn("one", "One.").system_messages(), "");
    assert_eq!(pair.delivered(), ["[kibitz from:claude]\n\npartial".into(), pair.exchange("one", "One.")]);
    assert_eq!((pair.world.stashed("bad").len(), pair.world.timers().len()), (1, 1));
    assert_mentions(pair.log(), &["bad: partial"]);
}
