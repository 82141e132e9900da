//! What the `forward` and `directive` policies send, and how a user changes that.

use serde_json::json;

use crate::pair::{NOTHING, Pair, assert_mentions};
use crate::support::{Kind, Request};

fn with_settings(settings: &str) -> Pair {
    let pair = Pair::usual();
    pair.world.configure(&format!("[policy.forward.settings]\n{settings}\n"));
    pair
}

/// A turn in which the host's model writes `files`.
fn editing_turn(pair: &Pair, prompt: &str, files: &[&str]) {
    pair.host.submit(prompt);
    for file in files {
        pair.host.request(Request::Edit(file.into()));
    }
    pair.host.finish("Done.");
}

#[test]
fn an_exchange_goes_from_either_agent_to_either_and_nothing_comes_back() {
    for host in Kind::ALL {
        for reviewer in Kind::ALL {
            let pair = Pair::new(host, reviewer);
            let outputs = pair.host.turn("  fix it\n", "\nFixed.\nTwice.  ");
            assert!(!outputs.hooks.is_empty());
            for hook in outputs.hooks {
                assert_eq!((hook.ok().as_str(), hook.stderr.as_str()), ("", ""));
            }
            assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.\nTwice.")]);
            assert_eq!(crate::pair::delivered(&pair.reviewer, &pair.host), ["fix it"]);
        }
    }
}

#[test]
fn mute_sends_nothing_and_covers_only_its_own_turn() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        for prompt in ["an aside /mute", "an aside\n/mute \n", "/mute", "/tee"] {
            pair.host.turn(prompt, "Private.");
        }
        pair.host.turn("next", "Public.");
        assert_eq!(pair.delivered(), [pair.exchange("next", "Public.")]);
    }
}

#[test]
fn tee_sends_the_prompt_at_once_and_never_the_reply() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        let frame = [format!("[kibitz from:{}]\n\nUSER:\nwhich is best?", kind.name())];
        pair.host.submit("which is best? /tee");
        assert_eq!(pair.delivered(), frame);
        pair.host.finish("Mine.");
        assert_eq!(pair.delivered(), frame);
    }
}

#[test]
fn a_tee_typed_in_the_reviewer_goes_to_the_host() {
    for kind in Kind::ALL {
        let pair = Pair::reviewed_by(kind);
        pair.reviewer.turn("which is best? /tee", "Mine.");
        let frame = format!("[kibitz from:{}]\n\nUSER:\nwhich is best?", kind.name());
        assert_eq!(crate::pair::delivered(&pair.reviewer, &pair.host), [frame]);
        assert_eq!(pair.delivered(), ["which is best? /tee"]);
    }
}

#[test]
fn only_a_whole_last_token_is_a_directive() {
    let pair = Pair::usual();
    let plain = ["see a/tee", "it is /muted", "now /MUTE", "use /tee later"];
    for prompt in plain {
        pair.host.turn(prompt, "Yes.");
    }
    pair.host.turn("x /mute /tee", "Yes.");
    let mut expected = plain.map(|prompt| pair.exchange(prompt, "Yes.")).to_vec();
    expected.push("[kibitz from:claude]\n\nUSER:\nx /mute".into());
    assert_eq!(pair.delivered(), expected);
}

#[test]
fn a_blank_reply_is_not_sent() {
    let pair = Pair::usual();
    pair.host.turn("say nothing", " \n");
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_repeated_stop_sends_once_even_with_another_pair_forwarding_in_between() {
    let pair = Pair::usual();
    let (other_host, other_reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    pair.host.turn("fix it", "Fixed.");
    pair.delivered();
    other_host.turn("elsewhere", "There.");
    other_reviewer.await_prompts(1);
    pair.host.fire("Stop", json!({"last_assistant_message": "Fixed."}));
    assert_eq!(pair.delivered(), [pair.exchange("fix it", "Fixed.")]);
}

#[test]
fn the_same_words_in_a_new_turn_are_sent_again() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        pair.host.turn("again", "Yes.");
        pair.host.turn("again", "Yes.");
        assert_eq!(pair.delivered(), vec![pair.exchange("again", "Yes."); 2]);
    }
}

#[test]
fn the_files_that_a_turn_changed_are_listed_once_each() {
    for kind in Kind::ALL {
        let pair = Pair::hosted_by(kind);
        editing_turn(&pair, "edit", &["a.txt", "src/b c.rs", "a.txt"]);
        pair.host.turn("and now?", "Nothing.");
        let listed = pair.exchange("edit", "Done.\n\nFILES:\na.txt\nsrc/b c.rs");
        assert_eq!(pair.delivered(), [listed, pair.exchange("and now?", "Nothing.")]);
    }
}

#[test]
fn a_host_in_another_worktree_says_where_it_is() {
    let pair = Pair::usual();
    pair.world.write("project/.git/HEAD", "");
    let worktree = pair.world.write("feature/.git", "gitdir: ../project/.git\n").parent().unwrap().to_owned();
    pair.host.submit("edit");
    pair.host.request(Request::Edit(worktree.join("a.txt")));
    pair.host.fire("SessionStart", json!({"cwd": worktree, "source": "resume"}));
    pair.host.fire("Stop", json!({"cwd": worktree, "last_assistant_message": "Done."}));
    let [frame] = pair.delivered().try_into().unwrap();
    assert!(frame.starts_with(&pair.exchange("edit", "Done.\n\nFILES:\na.txt\n")), "{frame}");
    assert!(frame.ends_with(&format!("\nCWD: {}", worktree.display())), "{frame}");
}

#[test]
fn when_changed_sends_turns_that_edited_or_asked() {
    let pair = with_settings("when = \"changed\"");
    pair.host.turn("just talk", "Talk.");
    editing_turn(&pair, "edit", &["a.txt"]);
    pair.host.turn("sure? /check", "Sure.");
    assert_eq!(pair.delivered(), [pair.exchange("edit", "Done.\n\nFILES:\na.txt"), pair.exchange("sure?", "Sure.")]);
}

#[test]
fn when_asked_sends_only_turns_that_end_in_check() {
    let pair = with_settings("when = \"asked\"");
    editing_turn(&pair, "edit", &["a.txt"]);
    pair.host.turn("sure? /check", "Sure.");
    assert_eq!(pair.delivered(), [pair.exchange("sure?", "Sure.")]);
}

#[test]
fn max_bytes_caps_an_exchange_and_keeps_both_its_ends() {
    let pair = with_settings("max_bytes = 2000");
    pair.host.turn("write a lot", &format!("First. {} Last.", "é".repeat(20_000)));
    let [frame] = pair.delivered().try_into().unwrap();
    assert!(frame.len() < 2300, "{} bytes", frame.len());
    assert_mentions(frame, &["write a lot", "First.", "Last."]);
}

#[test]
fn a_turn_begun_by_a_prompt_command_goes_only_when_the_setting_says_so() {
    let pair = Pair::usual();
    pair.host.turn("/init keep it short", "Written.");
    assert_eq!(pair.delivered(), NOTHING);
    pair.world.configure("[policy.forward.settings]\ncommands = true\n");
    pair.host.turn("/init in secret /mute", "Hidden.");
    pair.host.turn("/init once more", "Rewritten.");
    assert_eq!(pair.delivered(), [pair.exchange("/init once more", "Rewritten.")]);
}

#[test]
fn a_misspelt_setting_is_reported_and_sends_nothing() {
    let pair = with_settings("when = \"askd\"");
    assert_mentions(pair.host.turn("fix it", "Fixed.").system_messages(), &["forward", "when"]);
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn pause_drops_one_pairs_exchanges_until_resume() {
    let pair = Pair::usual();
    let (other_host, other_reviewer) = pair.world.pair(Kind::Claude, Kind::Codex);
    pair.host.kibitz(&["pause"]).ok();
    pair.host.turn("while paused", "Dropped.");
    assert_mentions(pair.host.kibitz(&["status"]).ok(), &["paused"]);
    other_host.turn("elsewhere", "Sent.");
    other_reviewer.await_prompts(1);
    pair.reviewer.kibitz(&["resume"]).ok();
    pair.host.turn("after", "Sent.");
    assert_eq!(pair.delivered(), [pair.exchange("after", "Sent.")]);
}

#[test]
fn disabling_forward_stops_forwarding_until_it_is_enabled_again() {
    let pair = Pair::usual();
    pair.world.configure("[policy.forward]\nenabled = false\n");
    pair.host.turn("fix it", "Fixed.");
    pair.host.turn("both /tee", "Mine.");
    pair.world.configure("");
    pair.host.turn("after", "Sent.");
    assert_eq!(pair.delivered(), [pair.exchange("after", "Sent.")]);
}

#[test]
fn without_its_send_grant_forward_is_denied_on_the_record() {
    let pair = Pair::usual();
    pair.world.configure(
        "[policy.forward]\ngrants = [\"events:stop\", \"events:prompt\", \"transcript:turn\", \"stash:pair\"]\n",
    );
    pair.host.turn("fix it", "Fixed.");
    assert_eq!(pair.delivered(), NOTHING);
    let audit = pair.world.kibitz(&["audit", "log"]).ok();
    let denial = audit.lines().find(|line| line.contains("denied")).unwrap_or_else(|| panic!("no denial in:\n{audit}"));
    assert_mentions(denial, &["forward", "send"]);
}

#[test]
fn with_no_classifier_every_turn_counts_as_muted() {
    let pair = Pair::usual();
    pair.world.configure("[policy.directive]\nenabled = false\n");
    pair.host.turn("an aside /mute", "Private.");
    pair.host.turn("fix it", "Fixed.");
    assert_eq!(pair.delivered(), NOTHING);
}

#[test]
fn a_config_that_does_not_parse_stops_all_sending_and_says_so_once() {
    let pair = Pair::usual();
    pair.world.configure("[policy.forward\nenabled = false\n");
    let told = [pair.host.turn("one", "1").system_messages(), pair.host.turn("two", "2").system_messages()];
    assert_eq!(told.join("\n").lines().filter(|line| line.contains("config.toml")).count(), 1, "{told:?}");
    assert_mentions(pair.reviewer.kibitz(&["send", "hello"]).fails(1), &["config.toml"]);
    pair.world.configure("");
    assert_eq!(pair.delivered(), NOTHING);
}
