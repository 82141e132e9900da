//! `kibitz send` and `kibitz relay`, from either side.

use crate::pair::{NOTHING, Pair, assert_mentions, delivered};
use crate::support::{Agent, Entry, Event, Kind, Quirk, World};

/// A pair that forwards nothing by itself, so that the reviewer gets only what is relayed.
fn quiet_pair(host: Kind) -> Pair {
    let pair = Pair::hosted_by(host);
    pair.world.configure("[policy.forward.settings]\nwhen = \"asked\"\n");
    pair
}

fn relayed(host: Kind, reply: &str) -> String {
    format!("[kibitz from:{}]\n\n{reply}", host.name())
}

fn submit_keys(agent: &Agent) -> String {
    agent
        .events()
        .iter()
        .filter_map(|event| if let Event::SubmitKey { key, .. } = event { Some(key) } else { None })
        .collect()
}

#[test]
fn send_goes_to_the_host_and_the_answer_does_not_come_back() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.reviewer.kibitz(&["send", "look", "at", "this"]).ok();
        pair.reviewer.kibitz(&["send", "one\n`two`\n\"three\"\nfour /tee"]).ok();
        let header = format!("[kibitz from:{}]", kind.name());
        let expected = [format!("{header} look at this"), format!("{header} one\n`two`\n\"three\"\nfour /tee")];
        assert_eq!(delivered(&pair.reviewer, &pair.host), expected);
        assert_eq!(pair.delivered(), NOTHING);
    }
}

#[test]
fn a_host_can_send_to_its_reviewer() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.kibitz(&["send", "hello"]).ok();
        assert_eq!(pair.delivered(), [format!("[kibitz from:{}] hello", kind.name())]);
    }
}

#[test]
fn the_text_of_send_is_never_read_as_options() {
    let pair = Pair::usual();
    pair.reviewer.kibitz(&["send", "--header", "x", "-h", "--force"]).ok();
    assert_eq!(pair.host.await_prompts(1), ["[kibitz from:codex] --header x -h --force"]);
}

#[test]
fn send_says_why_it_cannot() {
    let pair = Pair::usual();
    assert_mentions(pair.reviewer.kibitz(&["send"]).fails(1), &["[kibitz] error:", "text"]);
    assert_mentions(pair.world.kibitz(&["send", "hello"]).fails(1), &["[kibitz] error:", "tmux"]);
    assert_mentions(pair.world.agent(Kind::Codex).kibitz(&["send", "hello"]).fails(1), &["[kibitz] error:"]);
    pair.host.pane.kill();
    assert_mentions(pair.reviewer.kibitz(&["send", "hello"]).fails(1), &["host", "gone"]);
}

#[test]
fn a_reviewer_relays_its_last_reply_each_time_it_is_asked() {
    let pair = Pair::usual();
    pair.reviewer.turn("well?", "It leaks.\n");
    for command in ["kibitz relay", "kibitz relay", "kibitz relay fix this --force"] {
        pair.reviewer.shell(command).ok();
    }
    let (plain, noted) =
        ("[kibitz from:codex] It leaks.", "[kibitz from:codex] CODEX:\nIt leaks.\n\nUSER:\nfix this --force");
    assert_eq!(pair.host.await_prompts(3), [plain, plain, noted]);
}

#[test]
fn a_claude_reviewer_can_relay_too() {
    let pair = Pair::reviewed_by(Kind::Claude);
    pair.reviewer.turn("well?", "It leaks.");
    pair.reviewer.shell("kibitz relay fix this").ok();
    let [frame] = pair.host.await_prompts(1).try_into().unwrap();
    assert!(
        frame.starts_with("[kibitz from:claude]") && frame.ends_with("CLAUDE:\nIt leaks.\n\nUSER:\nfix this"),
        "{frame}"
    );
}

#[test]
fn a_host_relays_once_and_the_acknowledgement_is_not_forwarded() {
    let pair = Pair::usual();
    pair.host.turn("fix it", "Fixed.");
    pair.host.shell("kibitz relay").ok();
    pair.reviewer.await_prompts(2);
    pair.host.turn("next", "Done.");
    assert_eq!(
        pair.delivered(),
        [pair.exchange("fix it", "Fixed."), relayed(Kind::Claude, "Fixed."), pair.exchange("next", "Done.")]
    );
}

#[test]
fn relay_sends_the_reply_that_a_rewind_left_on_screen() {
    for kind in Kind::ALL {
        let pair = quiet_pair(kind);
        pair.host.turn("first", "R0");
        pair.host.turn("second", "R1");
        pair.host.write(Entry::Rewind(1));
        pair.host.shell("kibitz relay why").ok();
        let [frame] = pair.reviewer.await_prompts(1).try_into().unwrap();
        assert!(frame.ends_with(&format!("{}:\nR0\n\nUSER:\nwhy", kind.name().to_uppercase())), "{frame}");
    }
}

#[test]
fn relay_works_when_the_model_does_not_answer_shell_commands() {
    let pair = quiet_pair(Kind::Claude);
    pair.host.set(Quirk::SilentShell, true);
    pair.host.turn("first", "R0");
    pair.host.shell("kibitz relay").ok();
    pair.reviewer.await_prompts(1);
    pair.host.turn("later /check", "R1");
    assert_eq!(pair.delivered(), [relayed(Kind::Claude, "R0"), pair.exchange("later", "R1")]);
}

#[test]
fn when_the_model_relays_the_earlier_reply_goes_first_and_then_the_turns_own_exchange() {
    let pair = quiet_pair(Kind::Claude);
    pair.host.turn("first", "R0");
    pair.host.submit("relay that twice /check");
    pair.host.write(Entry::Narration("Relaying.".into()));
    for _ in 0..2 {
        pair.host.tool("kibitz relay").command.unwrap().ok();
    }
    pair.host.finish("Relayed.");
    let relay = relayed(Kind::Claude, "R0");
    assert_eq!(pair.delivered(), [relay.clone(), relay, pair.exchange("relay that twice", "Relayed.")]);
}

#[test]
fn a_muted_reply_is_relayed_when_the_user_types_the_command_and_not_when_the_model_does() {
    for kind in Kind::ALL {
        let pair = quiet_pair(kind);
        pair.host.turn("quietly /mute", "Withheld.");
        pair.host.submit("go on");
        pair.host.tool("kibitz relay");
        pair.host.finish("Tried.");
        pair.host.turn("quietly /mute", "Shared after all.");
        pair.host.shell("kibitz relay").ok();
        pair.reviewer.await_prompts(1);
        let [frame] = pair.delivered().try_into().unwrap();
        assert!(frame.ends_with("Shared after all."), "{kind:?}: {frame}");
    }
}

#[test]
fn output_that_merely_holds_what_relay_prints_relays_nothing() {
    let pair = quiet_pair(Kind::Claude);
    pair.host.turn("first", "R0");
    let printed = pair.host.shell("kibitz relay").ok();
    pair.reviewer.await_prompts(1);
    pair.world.write("project/printed.txt", &printed);
    pair.world.write("project/marker.txt", "[kibitz] relay queued - goes to the reviewer when this turn ends\n");
    for file in ["printed.txt", "marker.txt"] {
        pair.host.shell(&format!("cat {file}")).ok();
        pair.host.submit(&format!("what does this mean? {printed}"));
        pair.host.tool(&format!("cat {file}"));
        pair.host.finish("Nothing.");
    }
    assert_eq!(pair.delivered(), [relayed(Kind::Claude, "R0")]);
}

#[test]
fn relay_queues_behind_a_busy_codex_and_force_steers_it() {
    let pair = quiet_pair(Kind::Claude);
    pair.host.turn("first", "R0");
    pair.reviewer.submit("a long job");
    pair.host.shell("kibitz relay queued").ok();
    crate::support::wait_until("Tab", || submit_keys(&pair.reviewer) == "\t");
    pair.host.turn("second", "R1");
    pair.host.shell("kibitz relay --force").ok();
    assert_eq!(pair.reviewer.await_prompts(2), ["a long job".into(), relayed(Kind::Claude, "R1")]);
    assert_eq!(submit_keys(&pair.reviewer), "\t\r");
    pair.reviewer.finish("Done.");
    assert!(pair.delivered()[2].ends_with("USER:\nqueued"));
}

#[test]
fn relay_says_when_there_is_no_reply_or_nobody_to_relay_to() {
    let pair = Pair::usual();
    assert_mentions(pair.reviewer.shell("kibitz relay").fails(1), &["[kibitz] error:", "reply"]);
    let world = World::preinstalled();
    let alone = world.agent(Kind::Claude);
    alone.turn("first", "R0");
    assert_mentions(alone.shell("kibitz relay").fails(1), &["[kibitz] error:", "reviewer"]);
}
