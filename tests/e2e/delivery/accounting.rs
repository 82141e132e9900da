//! Once, in order, and accounted for.

use std::thread;

use nix::sys::signal::{SIGKILL, kill};
use serde_json::json;

use crate::pair::{Pair, assert_mentions, await_message, await_settled, id_of, outbox};
use crate::support::protocol::Role;
use crate::support::{Kind, Quirk, Session, wait_until};

#[test]
fn messages_that_waited_arrive_one_by_one_in_order() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.reviewer.draft("half a thought");
        let prompts = ["one", "two", "three", "four", "five"];
        for prompt in prompts {
            pair.host.turn(prompt, "Yes.");
        }
        pair.reviewer.clear_draft();
        assert_eq!(pair.delivered(), prompts.map(|prompt| pair.exchange(prompt, "Yes.")));
    }
}

#[test]
fn hooks_that_run_at_once_send_each_exchange_once() {
    let pair = Pair::usual();
    let stops = ["one", "two", "three"].map(|prompt| {
        let mut session = Session::new(Kind::Claude, &pair.world.home, &pair.world.project);
        session.exchange(prompt, "Yes.");
        session.payload("Stop", json!({"last_assistant_message": "Yes."})).to_string()
    });
    thread::scope(|scope| {
        for stop in stops.iter().chain(&stops) {
            scope.spawn(|| pair.host.run(&["kibitz-run", "stop"], stop, Role::Hook).ok());
        }
    });
    let mut delivered = pair.delivered();
    delivered.sort();
    assert_eq!(delivered, ["one", "three", "two"].map(|prompt| pair.exchange(prompt, "Yes.")));
}

#[test]
fn a_submit_key_that_does_nothing_is_never_repeated() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.reviewer.set(Quirk::IgnoreSubmit, true);
        pair.host.turn("fix it", "Fixed.");
        await_message(&pair.host, "unconfirmed");
        let input = pair.reviewer.input();
        assert_eq!((input.matches("\x1b[200~").count(), input.matches(['\r', '\t']).count()), (1, 1), "{input:?}");
    }
}

#[test]
fn with_no_receipt_a_message_is_unconfirmed_blocks_nothing_and_goes_again_only_on_retry() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.reviewer.set(Quirk::NoHooks, true);
        pair.host.turn("one", "1");
        let message = await_message(&pair.host, "unconfirmed");
        pair.reviewer.set(Quirk::NoHooks, false);
        pair.host.turn("two", "2");
        assert_eq!(await_settled(&pair.host).len(), 1);
        pair.host.kibitz(&["outbox", "retry", id_of(&message)]).ok();
        assert_eq!(pair.delivered(), [pair.exchange("one", "1"), pair.exchange("two", "2"), pair.exchange("one", "1")]);
    }
}

#[test]
fn a_prompt_that_the_user_types_is_no_receipt() {
    let pair = Pair::usual();
    pair.reviewer.submit("a long job");
    pair.host.turn("fix it", "Fixed.");
    await_message(&pair.host, "typed");
    pair.reviewer.submit("something else entirely");
    assert_eq!(outbox(&pair.host)[0]["state"], "typed");
    pair.reviewer.finish("Done.");
    assert_eq!(pair.delivered().len(), 3);
}

#[test]
fn a_courier_that_was_killed_is_restarted_by_the_next_command() {
    let pair = Pair::usual();
    pair.reviewer.draft("half a thought");
    pair.host.turn("fix it", "Fixed.");
    await_message(&pair.host, "held");
    assert!(!pair.world.processes().is_empty());
    wait_until("the courier to die", || pair.world.processes().into_iter().all(|pid| kill(pid, SIGKILL).is_err()));
    pair.reviewer.clear_draft();
    pair.host.kibitz(&["status"]).ok();
    assert_eq!(pair.reviewer.await_prompts(1), [pair.exchange("fix it", "Fixed.")]);
}

#[test]
fn a_courier_killed_between_the_paste_and_enter_is_relieved_by_the_next() {
    let pair = Pair::reviewed_by(Kind::Claude);
    pair.reviewer.submit("a long job");
    let kill_once = "case \"$*\" in *load-buffer*) mkdir \"$HOME/killed\" 2>/dev/null && kill -9 $PPID;; esac";
    pair.world.script("tmux", &format!("{kill_once}\nexec '{}' \"$@\"", pair.world.tmux.program.display()));
    pair.host.turn("one", "1");
    wait_until("the paste", || pair.reviewer.input().ends_with("\x1b[201~"));
    assert!(pair.world.home.join("killed").exists());
    pair.host.turn("two", "2");
    assert_eq!(await_settled(&pair.host).len(), 0);
    pair.reviewer.tool("true");
    assert_eq!(pair.reviewer.prompts()[1..], [pair.exchange("one", "1"), pair.exchange("two", "2")]);
    assert_eq!(pair.reviewer.input().matches('\r').count(), 2);
}

#[test]
fn the_courier_exits_when_nothing_is_left() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.host.turn("fix it", "Fixed.");
        pair.reviewer.await_prompts(1);
        wait_until("the courier to exit", || pair.world.processes().is_empty());
    }
}

#[test]
fn the_host_is_told_once_about_a_held_message() {
    let pair = Pair::usual();
    pair.reviewer.draft("half a thought");
    let mut told = pair.host.turn("fix it", "Fixed.").system_messages();
    await_message(&pair.host, "held");
    wait_until("the host to be told", || {
        told += &pair.host.turn("anything? /mute", "No.").system_messages();
        !told.is_empty()
    });
    assert_mentions(&told, &["held", "draft"]);
    assert_eq!(pair.host.turn("anything? /mute", "No.").system_messages(), "");
}
