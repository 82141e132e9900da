//! All eight built-in policies at once, through one long session of a pair.

use serde_json::{Value, json};

use crate::lab::{Agent, Gate, Lab, UNSCRIPTED, create, forwards, run, say};
use crate::support::Kind::{self, Claude, Codex};
use crate::support::{exchange, files_under, wait_for};

/// Every muted prompt and reply contains this.
const MUTED: &str = "marmalade";
const TOKEN: &str = "ghp_R8nq2LxT5vWc9Yb3Hd7KmZ4sFa6JeU1gPo0i";
const TURNS: [&str; 6] = ["turn", "list", "--workstream", "parser", "--byte-budget", "99999"];

struct Session {
    host: Agent,
    reviewer: Agent,
    lab: Lab,
}

#[test]
fn with_every_policy_on_each_message_of_claudes_goes_once_and_the_pair_comes_to_rest() {
    plays_with_every_policy_on(Claude);
}

#[test]
fn with_every_policy_on_each_message_of_codexs_goes_once_and_the_pair_comes_to_rest() {
    plays_with_every_policy_on(Codex);
}

fn plays_with_every_policy_on(host: Kind) {
    let session = Session::start(host);
    session.forwards_masks_and_mutes();
    session.refuses_an_edit_until_the_mode_allows_it();
    session.joins_a_workstream();
    session.forwards_a_blocked_turn_once();
    session.chats_while_two_guards_refuse_one_write();
    session.swaps_forward_and_back();
    // Codex cannot be cleared.
    if host == Claude {
        session.clears_itself_and_goes_on();
    }
    session.is_at_rest();
    session.uninstalls();
}

/// How a message from `agent` begins.
fn from(agent: &Agent) -> String {
    format!("[kibitz from:{}]", agent.kind.name())
}

/// A whole turn whose prompt is the `kibitz` skill with these words.
#[track_caller]
fn enrol(lab: &Lab, agent: &Agent, words: &str, reply: &str) {
    lab.model.on(words, [say(reply)]);
    agent.submit(&format!("{}kibitz {words}", if agent.kind == Claude { '/' } else { '$' }));
    agent.await_end(reply);
}

impl Session {
    fn start(host: Kind) -> Self {
        let lab = Lab::new();
        lab.set_claude("permissions", json!({"defaultMode": "default", "allow": ["Bash", "Write"]}));
        for policy in ["chat", "context", "modes", "workstream"] {
            lab.policy(&["enable", policy, "--yes"]).ok();
        }
        lab.write("project/.kibitz/config.toml", "default_mode = 'review'\n");
        let (host, reviewer) = lab.up(host, host.other());
        Self { host, reviewer, lab }
    }

    /// Waits until the workstream has just this many turns and both agents are idle. A turn that was published
    /// during the host's next one would block its stop.
    #[track_caller]
    fn settles_at(&self, count: usize) -> Value {
        let turns = wait_for(&format!("{count} published turns"), || {
            let list = self.lab.kibitz(&TURNS).json();
            if list["total"] == count { Ok(list["turns"].clone()) } else { Err(list.to_string()) }
        });
        self.host.await_idle();
        self.reviewer.await_idle();
        turns
    }

    /// Only Claude Code has one.
    #[track_caller]
    fn shows_status_line(&self, text: &str) {
        if self.host.kind == Claude {
            self.host.pane.await_text(text);
        }
    }

    fn forwards_masks_and_mutes(&self) {
        let Self { host, reviewer, .. } = self;
        self.shows_status_line("ctx ?");
        forwards(host, reviewer, "plain");
        let results = host.work(&format!("{MUTED} /mute"), [run("touch aside")], &format!("No {MUTED}."));
        assert!(results[0].contains("mode is review"), "a mute does not switch a guard off: {results:?}");
        host.turn(&format!("use {TOKEN}"), "Used.");
        reviewer.receives(&exchange(host.kind, "use [redacted: GitHub token]", "Used."));
        host.shell("kibitz relay look again");
        let heading = host.kind.name().to_uppercase();
        reviewer.receives(&format!("{}\n\n{heading}:\nUsed.\n\nUSER:\nlook again", from(host)));
    }

    fn refuses_an_edit_until_the_mode_allows_it(&self) {
        let Self { host, reviewer, lab } = self;
        let file = lab.project.join("src/lexer.rs");
        let results = host.work("edit it", [create(&file)], "Refused.");
        assert!(results[0].contains("may not write src/lexer.rs") && !file.exists(), "{results:?}");
        reviewer.receives(&exchange(host.kind, "edit it", "Refused."));
        host.shell("kibitz mode implement");
        host.work("edit it now", [create(&file)], "Edited.");
        reviewer.receives(&format!("{}\n\nFILES:\nsrc/lexer.rs", exchange(host.kind, "edit it now", "Edited.")));
        lab.await_all_received();
        reviewer.await_end(UNSCRIPTED);
    }

    /// The reviewer joins too, so each forwarded turn makes one that is news to the host.
    fn joins_a_workstream(&self) {
        let Self { host, reviewer, lab } = self;
        enrol(lab, host, "new parser split it", "Split.");
        self.settles_at(1);
        enrol(lab, reviewer, "join parser and watch", "Watching.");
        self.settles_at(2);
        host.turn(&format!("more {MUTED} /mute"), &format!("Still no {MUTED}."));
        host.turn(&format!("again {TOKEN}"), "Used again.");
        reviewer.receives(&exchange(host.kind, "again [redacted: GitHub token]", "Used again."));
        self.settles_at(4);
        assert!(host.knows("1 unread peer turn"));
    }

    /// At one stop, `workstream` blocks and `forward` sends.
    fn forwards_a_blocked_turn_once(&self) {
        let Self { host, reviewer, lab } = self;
        lab.model.on("give your final answer again", [say("Final.")]);
        let gate = host.stall("think it over", [say("Too early.")]);
        reviewer.turn("a word with you", "A word.");
        lab.await_report(&host.pane, &TURNS, "A word.");
        gate.open();
        reviewer.receives(&exchange(host.kind, "think it over", "Final."));
        assert!(!self.settles_at(7).to_string().contains("Too early."));
    }

    fn chats_while_two_guards_refuse_one_write(&self) {
        let Self { host, reviewer, lab } = self;
        let asked = Gate::default();
        lab.model.on_message("Is it right?", [run("touch src/mine.rs"), say("Looked.")]);
        host.begin("ask your peer", [run("kibitz chat 'Is it right?'"), say("Asked.").behind(&asked)]);
        reviewer.receives(&format!("{} CHAT: Is it right?", from(host)));
        reviewer.await_end("Looked.");
        let refusal = reviewer.requests().into_iter().rev().find_map(|request| request.news.result).unwrap().output;
        let writer = format!("The writer of this worktree is {}.", host.kind.name());
        let places = [&writer, "mode is review"].map(|reason| refusal.find(reason));
        assert!(places[0].is_some() && places[0] < places[1], "chat's reason, then that of modes: {refusal}");

        // The reviewer's turn is news to the host, whose stop is blocked again.
        lab.await_report(&host.pane, &TURNS, "Looked.");
        asked.open();
        reviewer.receives(&exchange(host.kind, "ask your peer", "Final."));
        self.settles_at(10);

        lab.model.on_message("Off by one.", [say("Conceded.")]);
        reviewer.begin("object", [run("kibitz chat 'Off by one.'"), say("Objected.")]);
        host.receives(&format!("{} CHAT: Off by one.", from(reviewer)));
        self.settles_at(12);
    }

    fn swaps_forward_and_back(&self) {
        let Self { host, reviewer, lab } = self;
        lab.add_puppet("forward", &["on|stop|host", "asks|transcript:turn|send:reviewer"]);
        lab.direct("forward", &["turn", "send|reviewer|{it}"]);
        host.turn(&format!("swapped {TOKEN}"), "Tersely.");
        reviewer.receives(&format!("{}\n\nswapped [redacted: GitHub token] / Tersely.", from(host)));
        self.settles_at(14);
        lab.policy(&["reset", "forward"]).ok();
        forwards(host, reviewer, "swapped back");
        self.settles_at(16);
    }

    /// The pair, the mode, the membership and the writer's role all outlast the clear.
    fn clears_itself_and_goes_on(&self) {
        let Self { host, reviewer, lab } = self;
        lab.model.on_message("Read the handoff", [run("touch src/next.rs"), run("touch stray"), say("Caught up.")]);
        let hand_off = "kibitz arm on && echo 'RESUME NOW: go on' > .kibitz/handoff.md && kibitz pass && kibitz clear";
        host.begin("hand off", [run(hand_off), say("Handed off.")]);
        reviewer.receives(&exchange(host.kind, "hand off", "Handed off."));
        assert!(host.next_message().contains("Read the handoff"));
        let unattended = reviewer.next_message();
        assert!(unattended.contains("Read the handoff") && unattended.ends_with("CLAUDE:\nCaught up."), "{unattended}");
        self.settles_at(20);
        let last = host.requests().pop().unwrap().body.to_string();
        let known = ["was just cleared", "mode is implement", "10 unread peer turns", "Handed off."]
            .map(|text| last.contains(text));
        assert_eq!(known, [true, true, true, false]);
        self.shows_status_line("ctx 100/");
        assert!(lab.project.join("src/next.rs").exists() && !lab.project.join("stray").exists());
        forwards(host, reviewer, "after the clear");
        self.settles_at(22);
    }

    fn is_at_rest(&self) {
        let Self { host, reviewer, lab } = self;
        lab.await_all_received();
        host.has_nothing_new();
        reviewer.has_nothing_new();
        assert_eq!(lab.kibitz(&["log"]).ok().matches("clear=DONE").count(), usize::from(host.kind == Claude));
        let reports = lab.kibitz(&["audit", "--json"]).json();
        let reports = reports.as_array().unwrap();
        assert_eq!(reports.len(), 8);
        for report in reports {
            assert!(report["failures"] == 0 && report["denied"] == json!({}), "{report}");
        }
        for private in [MUTED, TOKEN] {
            assert!(!reviewer.knows(private));
            for file in files_under(&lab.project.join(".kibitz")).into_iter().filter(|path| path.is_file()) {
                assert!(!std::fs::read_to_string(&file).unwrap().contains(private), "{}", file.display());
            }
        }
        lab.kibitz_at(&host.pane, &["doctor"]).ok();
    }

    fn uninstalls(&self) {
        let Self { host, reviewer, lab } = self;
        lab.kibitz(&["uninstall"]).ok();
        host.work("on your own", [run("touch stray")], "Alone.");
        let screen = host.pane.screen();
        assert!(lab.project.join("stray").exists() && !screen.split_once("on your own").unwrap().1.contains("error"));
        reviewer.turn("and you", "Alone too.");
        reviewer.has_nothing_new();
        for file in [".claude/settings.json", ".codex/hooks.json"] {
            let settings = std::fs::read_to_string(lab.home.join(file)).unwrap_or_default();
            assert!(!settings.contains("kibitz"), "{settings}");
        }
        let skills = [".claude/skills", ".codex/skills"].map(|folder| lab.home.join(folder));
        let is_ours =
            |file: &std::path::PathBuf| file.strip_prefix(&lab.home).unwrap().to_string_lossy().contains("kibitz");
        assert_eq!(skills.iter().flat_map(|folder| files_under(folder)).find(is_ours), None);
    }
}
