mod rig;

use kibitz_sdk::*;

use rig::Rig;

const HANDOFF: &str = ".kibitz/handoff.md";
const MINUTE: u64 = 60;

type Change = fn(&mut Rig);

fn measuring(tokens: u64, reported: Option<(u64, u64, Option<f64>)>) -> Rig {
    let mut rig = Rig::new();
    let reported = reported.map(|(tokens, window, percent)| Reading { tokens, window: Some(window), percent });
    rig.host.usage = Some(ContextUse { now: Reading { tokens, window: None, percent: None }, reported });
    rig
}

#[test]
fn four_fifths_of_the_window_is_eighty_percent_and_red() {
    let mut rig = measuring(160_000, Some((160_000, 200_000, None)));
    assert_eq!(rig.run("context").stdout, "context: 160000 tok = 80.0% of 200k   (free: 20.0%, ~40000 tok)\n");
    assert_eq!(
        rig.run("context --json").stdout.trim(),
        r#"{"tokens":160000,"percent":80.0,"window":200000,"window_estimated":false,"free":40000}"#
    );
    rig.write(".kibitz/persona", "the night shift's \x1bbuilder\nmore");
    rig.host.model = Some("Opus".into());
    rig.offer("unread", 3);
    assert_eq!(rig.run("statusline").stdout, "the night shift's  · ✉ 3 · Opus · \x1b[31mctx 160k/200k (80%)\x1b[0m\n");
    for (tokens, colour) in [(119_000, "[32m"), (120_000, "[33m"), (159_000, "[33m"), (250_000, "[31m")] {
        assert!(measuring(tokens, Some((tokens, 200_000, None))).run("statusline").stdout.contains(colour), "{tokens}");
    }
}

#[test]
fn the_agents_percentage_wins_over_the_size_that_it_gives_and_over_the_setting() {
    let reported = Some((155_300, 1_000_000, Some(39.0)));
    let mut rig = measuring(155_300, reported);
    rig.host.settings.insert("window".into(), Value::Count(200_000));
    assert!(rig.run("context").stdout.contains("= 39.0% of ~398k"));
    assert!(measuring(199_000, reported).run("context").stdout.contains("= 50.0% of ~398k"));
    assert!(measuring(150_000, Some((5400, 1_000_000, Some(1.0)))).run("context").stdout.contains("unknown"));
}

#[test]
fn what_is_unknown_is_shown_as_unknown() {
    let mut rig = Rig::new();
    let output = rig.run("context");
    assert!(output.code == 1 && output.stdout.is_empty() && output.stderr.contains("UNMEASURABLE: there is no reply"));
    assert_eq!(rig.run("statusline").stdout, "ctx ?\n");

    let mut rig = measuring(160_000, None);
    assert!(!rig.run("context").stdout.contains('%'));
    assert_eq!(rig.run("statusline").stdout, "ctx 160k/?\n");
    rig.host.settings.insert("window".into(), Value::Count(1_000_000));
    assert!(rig.run("context").stdout.contains("= 16.0% of 1M"));

    let mut codex = Rig::new();
    let now = Reading { tokens: 129_200, window: Some(258_400), percent: None };
    codex.host.usage = Some(ContextUse { now, reported: None });
    assert!(codex.run("context").stdout.contains("= 50.0% of 258k"));
}

#[test]
fn an_old_count_goes_and_news_that_nobody_hears_is_flagged() {
    let mut rig = Rig::armed();
    rig.offer("unread", 0);
    assert_eq!(rig.run("statusline").stdout, "ctx ?\n");
    rig.offer("unread", 2);
    rig.offer("unheard-since", rig.host.now);
    rig.wait(599);
    assert_eq!(rig.run("statusline").stdout, "✉ 2 · ctx ?\n");
    rig.wait(1);
    assert_eq!(rig.run("statusline").stdout, "⚠ inbox deaf · ctx ?\n");
    rig.wait(10 * MINUTE);
    assert!(rig.typed[0].contains("restart `kibitz watch`"));
    rig.host.watched = true;
    assert_eq!(rig.run("statusline").stdout, "ctx ?\n");
}

#[test]
fn every_start_is_told_of_the_handoff_and_only_an_armed_one_is_prompted() {
    for source in ["startup", "clear", "compact"] {
        for (mut rig, prompts) in [(Rig::new(), 0), (Rig::armed(), 1)] {
            assert!(
                matches!(rig.start(source), Outcome::Context(text) if text.contains(source) && text.contains(HANDOFF))
            );
            rig.wait(3);
            assert!(rig.typed.is_empty());
            rig.wait(MINUTE);
            assert_eq!(rig.typed.len(), prompts);
        }
    }
    let mut rig = Rig::armed();
    assert_eq!(rig.start("resume"), Outcome::Nothing);
    rig.wait(MINUTE);
    assert!(rig.typed.is_empty());
}

#[test]
fn a_catch_up_is_logged_as_done_only_once_it_is_submitted() {
    let mut rig = Rig::armed();
    rig.host.settings.insert("catch_up".into(), Value::Text("Recall, then see {handoff}".into()));
    rig.start("startup");
    rig.wait(4);
    assert_eq!(rig.typed, [format!("Recall, then see {}/{HANDOFF}", rig.host.folders.project)]);
    rig.prompt("[kibitz from:codex] something else", Origin::Peer);
    assert!(!rig.host.notes.concat().contains("DONE"));
    rig.prompt("[kibitz from:kibitz] Recall", Origin::Peer);
    rig.assert_logged("session=sessionx pane=%0 autosend=DONE reason=submitted");
}

#[test]
fn a_session_that_does_not_own_its_pane_is_left_alone() {
    let mut rig = Rig::armed();
    rig.timers.clear();
    rig.host.standing = Standing::NotOwner;
    assert_eq!(rig.start("startup"), Outcome::Nothing);
    assert!(rig.timers.is_empty());
    rig.assert_logged("autosend=SKIPPED reason=not-pane-owner");
}

#[test]
fn a_doubtful_marker_means_unarmed_and_status_says_why() {
    let cases: [(Change, _); 4] = [
        (|rig| rig.host.stash.retain(|(scope, _), _| *scope != Scope::Pane), "another tmux server"),
        (|rig| rig.pane().identity.push('x'), "respawned"),
        (|rig| rig.pane().processes = vec!["another".into()], "no longer running"),
        (|rig| drop(rig.host.stash.insert((Scope::Pane, "armed".into()), "junk".into())), "cannot be read"),
    ];
    for (change, why) in cases {
        let mut rig = Rig::new();
        assert!(rig.run("arm run -- claude").stdout.contains("is armed until"));
        change(&mut rig);
        let status = rig.run("arm status").stdout;
        assert!(status.contains("unarmed (stale marker") && status.contains(why), "{status}");
        assert_eq!((rig.run("pass").code, rig.run("clear").code), (0, 3));
    }
}

#[test]
fn arm_off_ends_arm_run() {
    let mut rig = Rig::new();
    rig.run("arm run -- claude");
    assert_eq!(rig.host.published.len(), 1);
    assert_eq!(rig.run("arm off").stdout, "[kibitz] pane %0 is unarmed\n");
    assert_eq!((rig.run("pass").code, rig.run("clear").code, rig.host.published.len()), (0, 3, 0));
    assert_eq!([rig.run("arm on -- x").code, rig.run("arm run").code, rig.run("clear --force").code], [2; 3]);
}

#[test]
fn the_gates_are_checked_in_order() {
    let mut rig = Rig::new();
    let pane = std::mem::replace(&mut rig.host.standing, Standing::Outside);
    rig.host.halted = true;
    rig.shell(Some("helper"), "kibitz clear");
    assert_eq!(rig.run("clear").code, 9);
    rig.host.halted = false;
    assert_eq!(rig.run("clear").code, 6);
    rig.shell(None, "kibitz clear");
    assert_eq!(rig.run("clear").code, 4);
    rig.host.standing = pane;
    assert_eq!(rig.run("clear").code, 3);
    rig.run("arm on");
    assert_eq!(rig.run("clear").code, 5);
    rig.run("pass");
    rig.host.agent = Agent::Codex;
    assert_eq!(rig.run("clear").code, 1);
    rig.wait(MINUTE);
    assert!(rig.typed.is_empty());
}

#[test]
fn a_subagent_is_refused_through_a_script_or_while_the_main_agent_works_on() {
    let mut rig = Rig::armed();
    rig.run("pass");
    rig.shell(Some("helper"), "./finish.sh");
    assert_eq!(rig.run("clear").code, 6);
    rig.shell(Some("helper"), "kibitz clear");
    rig.shell(None, "ls");
    assert_eq!(rig.run("clear").code, 6);
    rig.notice("subagent-stop", "helper");
    assert_eq!(rig.run("clear").code, 0);
}

#[test]
fn a_pass_is_good_once_for_half_an_hour_and_for_that_text() {
    let cases: [(Change, _); 6] = [
        (|rig| rig.host.now += 1_800_000, 0),
        (|rig| rig.host.now += 1_801_000, 5),
        (|rig| rig.host.now -= 1000, 5),
        (|rig| assert_eq!(rig.run("clear").code, 0), 5),
        (|rig| rig.write(HANDOFF, "RESUME NOW: run the tests \n"), 5),
        (|rig| rig.host.machine.files.clear(), 5),
    ];
    for (index, (change, code)) in cases.into_iter().enumerate() {
        let mut rig = Rig::armed();
        rig.run("pass");
        change(&mut rig);
        assert_eq!(rig.run("clear").code, code, "case {index}");
    }
}

#[test]
fn only_a_handoff_with_an_opening_passes() {
    let mut rig = Rig::new();
    let good = ["\nRESUME\u{a0}NOW: x", "COMPLETE", "COMPLETE\nAll done", "COMPLETE: shipped"];
    let bad =
        ["", "RESUME NOW:\n", "Notes\nRESUME NOW: x", "COMPLETE the migration", "COMPLETE\u{a0}it", "COMPLETELY stuck"];
    for text in good.into_iter().chain(bad) {
        rig.write(HANDOFF, text);
        assert_eq!(rig.run("pass").code == 0, good.contains(&text), "{text:?}");
    }
}

#[test]
fn a_hundred_cycles_each_give_one_clear_and_one_catch_up() {
    let mut rig = Rig::armed();
    for cycle in 1..=100 {
        assert_eq!((rig.run("pass").code, rig.run("clear").code), (0, 0));
        rig.assert_logged(&format!("cycle={cycle} context=unmeasurable"));
        rig.event(Event::Stop(false));
        rig.wait(2);
        assert!(rig.typed.is_empty());
        rig.wait(1);
        rig.start("clear");
        rig.assert_logged("clear=DONE");
        rig.wait(4);
        assert!(
            matches!(&rig.typed[..], [clear, prompt] if clear == "/clear" && prompt.starts_with("Read the handoff"))
        );
        rig.typed.clear();
        rig.host.notes.clear();
    }
}

#[test]
fn any_doubt_calls_a_clear_off_during_its_delay_and_while_it_is_held() {
    let doubts: [(Change, _); 8] = [
        (|rig| rig.host.halted = true, "halted"),
        (|rig| drop(rig.run("arm off")), "unarmed"),
        (|rig| rig.write(HANDOFF, "RESUME NOW: something else"), "handoff-changed"),
        (|rig| rig.prompt("wait, one more thing", Origin::User), "user-prompt"),
        (|rig| rig.prompt("[kibitz from:codex] a review", Origin::Peer), "turn-interrupted"),
        (
            |rig| rig.host.turns = vec![Turn { state: State::Interrupted, ..Turn::exchange("go", "") }],
            "turn-interrupted",
        ),
        (|rig| drop(rig.start("compact")), "session-restarted"),
        (|rig| rig.wait(31 * MINUTE), "expired"),
    ];
    for ((doubt, reason), after) in doubts.into_iter().flat_map(|doubt| [(doubt, 1), (doubt, 10)]) {
        let mut rig = Rig::clearing();
        rig.held = true;
        rig.wait(after);
        doubt(&mut rig);
        rig.held = false;
        rig.wait(10);
        assert!(!rig.typed.contains(&"/clear".into()), "{reason}");
        rig.assert_logged(&format!("clear=ABORTED reason={reason}"));
        rig.prompt("what happened?", Origin::User);
        assert!(matches!(&rig.host.warnings[..], [told] if told.contains(reason)), "{:?}", rig.host.warnings);
    }
}

#[test]
fn a_prompt_that_the_model_had_not_seen_when_it_asked_calls_the_clear_off() {
    let mut rig = Rig::armed();
    assert_eq!((rig.run("pass").code, rig.run("clear").code), (0, 0));
    rig.host.turns[0].prompts.extend(Turn::exchange("wait, one more thing", "").prompts);
    rig.event(Event::Stop(false));
    rig.wait(MINUTE);
    assert!(rig.typed.is_empty());
    rig.assert_logged("clear=ABORTED reason=user-prompt");
}

#[test]
fn a_clear_waits_out_a_peers_turn_and_two_requests_make_one() {
    let mut rig = Rig::clearing();
    rig.wait(2);
    assert_eq!((rig.run("pass").code, rig.run("clear").code), (0, 0));
    rig.prompt("[kibitz from:codex] a review", Origin::Peer);
    rig.event(Event::Stop(false));
    rig.wait(2);
    assert!(rig.typed.is_empty());
    rig.wait(MINUTE);
    assert_eq!(rig.typed, ["/clear"]);
}

#[test]
fn a_still_pane_is_nudged_every_twenty_minutes_with_a_new_nonce() {
    let mut rig = Rig::armed();
    rig.run("arm on");
    rig.start("resume");
    for (minutes, nudges) in [(19, 0), (1, 1), (19, 1), (1, 2)] {
        rig.wait(minutes * MINUTE);
        assert_eq!((rig.typed.len(), rig.timers.len()), (nudges, 1));
    }
    let nonces: Vec<_> = rig.typed.iter().map(|text| text.rsplit(' ').next().unwrap().trim_end_matches(')')).collect();
    assert!(nonces.iter().all(|nonce| nonce.len() == 11 && nonce.chars().all(|c| c.is_ascii_alphanumeric())));
    assert_ne!(nonces[0], nonces[1]);
}

#[test]
fn there_is_no_nudge_without_need_or_leave() {
    let cases: [Change; 9] = [
        |rig| rig.host.screen.composer = Composer::Dialog,
        |rig| rig.host.screen.composer = Composer::Draft,
        |rig| rig.host.screen.composer = Composer::Busy,
        |rig| rig.write(HANDOFF, "COMPLETE\n"),
        |rig| rig.host.halted = true,
        |rig| drop(rig.run("arm off")),
        |rig| rig.host.screen.hash.push('x'),
        |rig| rig.host.turns[0].state = State::Interrupted,
        |rig| rig.host.turns[0].muted = true,
    ];
    // Before the nudge is due, and when it has been queued.
    for (change, minutes) in cases.into_iter().flat_map(|change| [(change, 18), (change, 21)]) {
        let mut rig = Rig::armed();
        rig.held = true;
        rig.wait(minutes * MINUTE);
        change(&mut rig);
        rig.held = false;
        rig.wait(15 * MINUTE);
        assert_eq!(rig.typed, [""; 0]);
    }
}

#[test]
fn a_prompt_of_the_users_calls_a_catch_up_off_during_its_delay_and_while_it_is_held() {
    for (origin, catch_ups) in [(Origin::User, 0), (Origin::Command, 0), (Origin::Peer, 1)] {
        for (source, after) in [("startup", 0), ("clear", 1), ("clear", 10)] {
            let mut rig = Rig::armed();
            rig.held = true;
            rig.start(source);
            rig.wait(after);
            rig.prompt("do this instead", origin);
            rig.write(HANDOFF, "RESUME NOW: the rest of that");
            rig.held = false;
            rig.wait(MINUTE);
            assert_eq!(rig.typed.len(), catch_ups, "{origin:?} after {after} s");
        }
    }
}

#[test]
fn a_compaction_leads_back_to_the_handoff_only_if_that_is_newer_than_the_users_request() {
    let mut rig = Rig::armed();
    rig.prompt("another job", Origin::User);
    assert!(matches!(rig.start("compact"), Outcome::Context(text) if text.contains("older than the user's latest")));
    rig.wait(MINUTE);
    assert!(rig.typed.is_empty());
    rig.write(HANDOFF, "RESUME NOW: the rest of that job");
    rig.start("compact");
    rig.wait(MINUTE);
    assert_eq!(rig.typed.len(), 1);
}

#[test]
fn a_clear_waits_for_background_tasks_but_not_for_ever() {
    for (minutes, clears) in [(10, 1), (31, 0)] {
        let mut rig = Rig::clearing();
        rig.host.background_tasks = 1;
        rig.wait(minutes * MINUTE);
        assert!(!rig.typed.contains(&"/clear".into()));
        assert_eq!(rig.host.warnings.concat().contains("expired"), clears == 0);
        rig.prompt("", Origin::WakeUp);
        rig.host.background_tasks = 0;
        rig.event(Event::Stop(false));
        rig.wait(MINUTE);
        assert_eq!(rig.typed.iter().filter(|text| *text == "/clear").count(), clears);
    }
}

#[test]
fn nudges_end_after_three_until_the_handoff_changes_or_the_user_speaks() {
    let mut rig = Rig::armed();
    let changes: [Change; 3] = [
        |rig| rig.host.machine.files.clear(),
        |rig| rig.write(HANDOFF, "RESUME NOW: x"),
        |rig| rig.prompt("go", Origin::User),
    ];
    for change in changes {
        change(&mut rig);
        rig.wait(300 * MINUTE);
        assert_eq!(std::mem::take(&mut rig.typed).len(), 3);
    }
    rig.assert_logged("nudge=SKIPPED reason=no-progress");
}

#[test]
fn a_cleared_pane_never_takes_up_a_handoff_that_another_pane_wrote() {
    // Before the new session starts, during the catch-up's delay, and while it is held.
    for after in [None, Some(1), Some(10)] {
        let mut rig = Rig::clearing();
        rig.wait(3);
        rig.held = true;
        if let Some(seconds) = after {
            rig.start("clear");
            rig.wait(seconds);
        }
        rig.write(HANDOFF, "RESUME NOW: the other pane's work");
        if after.is_none() {
            assert!(matches!(rig.start("clear"), Outcome::Context(text) if text.contains("ask the user")));
        }
        rig.held = false;
        rig.wait(60 * MINUTE);
        assert_eq!(rig.typed, ["/clear"]);
        assert!(matches!(&rig.host.warnings[..], [told] if told.contains("no longer the handoff that it passed")));
    }
}

#[test]
fn arm_on_outlasts_a_later_arm_run() {
    let mut rig = Rig::armed();
    rig.run("arm run -- claud");
    rig.pane().processes = vec!["another".into()];
    assert_eq!(rig.run("arm status").stdout, "[kibitz] pane %0 is armed\n");
}

#[test]
fn nothing_is_begun_from_a_handoff_that_a_muted_turn_wrote() {
    let endings: [Change; 2] = [|rig| drop(rig.event(Event::Stop(false))), |_interrupted| {}];
    let betweens: [Change; 4] = [
        |_| {},
        |rig| rig.prompt("[kibitz from:codex] a review", Origin::Peer),
        |rig| rig.prompt("an open question", Origin::User),
        |rig| drop(rig.notice("session-end", "clear")),
    ];
    for (ending, between) in endings.into_iter().flat_map(|ending| betweens.map(|between| (ending, between))) {
        for source in ["compact", "clear", "startup", "resume"] {
            let mut rig = Rig::armed();
            rig.mute();
            rig.write(HANDOFF, "RESUME NOW: the secret's second step");
            ending(&mut rig);
            between(&mut rig);
            rig.host.turns = vec![Turn::exchange("open", "")];
            rig.start(source);
            rig.wait(60 * MINUTE);
            assert_eq!(rig.typed, [""; 0], "{source}");
            assert_eq!((rig.run("pass").code, rig.run("clear").code), (0, 1));

            rig.prompt("plan the next job", Origin::User);
            rig.write(HANDOFF, "RESUME NOW: the next job");
            rig.start("clear");
            rig.wait(MINUTE);
            assert_eq!(rig.typed.len(), 1, "{source}");
        }
    }
}

#[test]
fn a_mute_covers_a_handoff_written_earlier_in_its_turn_or_later_by_its_subagent_and_no_other() {
    let cases = [(true, false, 0, 0), (false, true, 1, 0), (false, true, 0, 1), (false, false, 1, 1)];
    for (before, after, tasks, catch_ups) in cases {
        let mut rig = Rig::armed();
        rig.prompt("begun in the open", Origin::User);
        if before {
            rig.write(HANDOFF, "RESUME NOW: before");
        }
        rig.mute();
        rig.event(Event::Stop(false));
        rig.host.background_tasks = tasks;
        if after {
            rig.write(HANDOFF, "RESUME NOW: after");
        }
        rig.notice("session-end", "clear");
        rig.start("clear");
        rig.wait(MINUTE);
        assert_eq!(rig.typed.len(), catch_ups);
    }
}

#[test]
fn outside_tmux_too_a_mute_ends_at_the_next_prompt() {
    let mut rig = Rig::new();
    rig.host.standing = Standing::Outside;
    rig.mute();
    rig.prompt("in the open", Origin::User);
    rig.write(HANDOFF, "RESUME NOW: open work");
    rig.notice("session-end", "clear");
    let Outcome::Context(line) = rig.start("clear") else { panic!("the session was told nothing") };
    assert!(line.contains(HANDOFF) && !line.contains("muted"), "{line}");
}

#[test]
fn a_muted_request_is_not_nudged_on_after_a_reviewers_message() {
    let mut rig = Rig::armed();
    rig.mute();
    rig.prompt("[kibitz from:codex] a review", Origin::Peer);
    rig.wait(60 * MINUTE);
    assert_eq!(rig.typed, [""; 0]);
}

#[test]
fn a_nudge_points_at_the_handoff_only_if_that_is_newer_than_the_users_request() {
    let mut rig = Rig::armed();
    rig.prompt("forget the migration", Origin::User);
    rig.wait(20 * MINUTE);
    rig.write(HANDOFF, "RESUME NOW: what was asked instead");
    rig.wait(20 * MINUTE);
    assert!(rig.typed[0].contains("latest request") && !rig.typed[0].contains("handoff"));
    assert!(rig.typed[1].contains(HANDOFF));
}

#[test]
fn a_clear_does_not_wait_for_the_watcher_and_says_what_it_does_wait_for() {
    for (tasks, awaited) in [(1, None), (3, Some("for 2 background tasks"))] {
        let mut rig = Rig::armed();
        (rig.host.background_tasks, rig.host.watched) = (tasks, true);
        rig.run("pass");
        assert!(rig.run("clear").stdout.contains(awaited.unwrap_or("End the turn now")));
        rig.event(Event::Stop(false));
        rig.wait(if awaited.is_some() { 29 * MINUTE } else { MINUTE });
        match awaited {
            Some(words) => assert!(rig.typed.is_empty() && rig.host.warnings[0].contains(words)),
            None => assert_eq!(rig.typed, ["/clear"]),
        }
    }
}

#[test]
fn a_catch_up_waits_out_a_turn_that_cannot_be_traced() {
    let mut rig = Rig::armed();
    rig.start("clear");
    (rig.host.turns, rig.host.screen.composer) = (vec![], Composer::Busy);
    rig.wait(MINUTE);
    assert!(rig.typed.is_empty());
    rig.host.screen.composer = Composer::Idle;
    rig.wait(MINUTE);
    assert_eq!(rig.typed.len(), 1);
}
