//! Properties of the transcript readers and of muting, over generated conversations.

mod conversation;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use kibitz::agents::Agent;
use kibitz::capabilities::Access;
use kibitz::config::{Config, PolicyConfig};
use kibitz::conversation::ledger::Ledger;
use kibitz::conversation::{Conversation, Focus};
use kibitz::paths::Paths;
use kibitz::policy::Policies;
use kibitz::runtime::Runtime;
use kibitz::sandbox::wit::transcript::Host;
use kibitz::scene::{Scene, Site};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::Value;

use conversation::{SECRET, Written, conversations};

fn check(cases: u32, test: impl Fn(Agent, &Written, &Path)) {
    let config = ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("transcript.jsonl");
    let result = TestRunner::new(config).run(&conversations(), |plan| {
        for agent in Agent::ALL {
            test(agent, &plan.write(agent), &path);
        }
        Ok(())
    });
    result.unwrap();
}

/// The prompts and reply of each turn.
type Exchanges = Vec<(Vec<String>, Option<String>)>;

fn entries(text: &str) -> impl Iterator<Item = Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// Parses every line, builds the tree, and reads its newest branch from the root.
fn claude_forwards(text: &str) -> Exchanges {
    let linked: Vec<_> = entries(text).filter(|entry| entry["uuid"].is_string()).collect();
    let by_uuid: HashMap<_, _> = linked.iter().map(|entry| (entry["uuid"].as_str().unwrap(), entry)).collect();
    let parent =
        |entry: &&Value| by_uuid.get(entry["parentUuid"].as_str().or(entry["logicalParentUuid"].as_str())?).copied();
    let branch: Vec<_> = std::iter::successors(linked.last(), parent).collect();
    let (mut turns, mut answered) = (Exchanges::new(), true);
    for entry in branch.into_iter().rev() {
        let absorbed = entry["attachment"]["prompt"].as_str();
        let prompt = entry["message"]["content"].as_str().filter(|_| entry["origin"].is_object());
        if prompt.is_some() && std::mem::take(&mut answered) {
            turns.push(Default::default());
        }
        if let Some(text) = prompt.or(absorbed) {
            turns.last_mut().unwrap().0.push(if text.starts_with("<task-") { String::new() } else { text.to_owned() });
        }
        if entry["type"] == "assistant" {
            answered = true;
            let reply = &mut turns.last_mut().unwrap().1;
            *reply = entry["message"]["content"][0]["text"].as_str().map(str::to_owned).or(reply.take());
        }
    }
    turns
}

fn codex_forwards(text: &str) -> Exchanges {
    let mut turns = Exchanges::new();
    for event in entries(text).filter(|line| line["type"] == "event_msg").map(|line| line["payload"].clone()) {
        let text = event["message"].as_str().or(event["item"]["content"][0]["text"].as_str()).map(str::to_owned);
        match event["item"]["type"].as_str().or(event["type"].as_str()).unwrap() {
            "task_started" => turns.push(Default::default()),
            "user_message" | "UserMessage" => turns.last_mut().unwrap().0.extend(text),
            "agent_message" | "AgentMessage" => turns.last_mut().unwrap().1 = text,
            "thread_rolled_back" => drop(turns.pop()),
            _ => {}
        }
    }
    turns
}

#[test]
fn reading_backwards_agrees_with_a_plain_forward_reading() {
    check(150, |agent, written, path| {
        std::fs::write(path, &written.text).unwrap();
        let turns = agent.read_transcript(path).unwrap().map(Result::unwrap);
        let mut backwards: Exchanges =
            turns.map(|turn| (turn.prompts.into_iter().map(|prompt| prompt.text).collect(), turn.reply)).collect();
        backwards.reverse();
        assert_eq!(
            backwards,
            if agent == Agent::Claude { claude_forwards(&written.text) } else { codex_forwards(&written.text) }
        );
    });
}

/// The real classifier, and `relay` with every grant on the transcript but `muted`.
fn runtime(state: &Path) -> Arc<Runtime> {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("properties-cache");
    let paths = Paths { home: state.into(), config: state.into(), cache, state: state.into() };
    let grants = ["transcript:turn", "transcript:session"].map(|grant| grant.parse().unwrap()).to_vec();
    let mut config = Config::default();
    config.policy.insert("relay".parse().unwrap(), PolicyConfig { grants: Some(grants), ..Default::default() });
    Arc::new(Runtime::new(paths.clone(), Policies::from_config(&paths, config).unwrap()))
}

#[test]
fn no_conversation_gets_muted_text_to_a_guest() {
    let state = tempfile::tempdir().unwrap();
    let runtime = runtime(state.path());
    let relay = runtime.policies.find(&"relay".parse().unwrap()).unwrap();
    check(60, |agent, written, path| {
        for stop in &written.stops {
            // The hook may find the transcript anywhere from before the turn's prompts to after its reply.
            for (length, caught_up) in [(stop.written_by, true), (stop.lagging_at, false)] {
                std::fs::write(path, &written.text.as_bytes()[..length]).unwrap();
                let id = stop.id.parse().unwrap();
                let mut ledger = Ledger::default();
                for text in stop.announced.iter().filter(|_| !caught_up) {
                    ledger.capture(&id, &agent.submitted(text));
                    if runtime.classify(text).muted {
                        ledger.mute(&id);
                    }
                }
                let focus = Focus::Stopped { id: Some(id), reply: Some(stop.reply.clone()), running: Vec::new() };
                let mut conversation = Conversation::new(&runtime, Some(agent), Some(path.into()), ledger, focus);
                conversation.patience = std::time::Duration::ZERO;
                let scene = Arc::new(Scene::new(conversation, None, None, Site::at(state.path())).unwrap());
                let mut guest = Access::handler(relay, &scene, false).unwrap();
                let (current, recent) = (guest.current().unwrap(), guest.recent(100).unwrap());
                let seen = format!("{current:?} {recent:?}");
                assert!(!seen.contains(SECRET), "{agent}, turn {}, caught up: {caught_up}: {seen}", stop.id);
                if caught_up && !stop.reply.contains(SECRET) {
                    assert_eq!(current.unwrap().reply.as_ref(), Some(&stop.reply), "a turn that is not muted is given");
                }
            }
        }
    });
}
