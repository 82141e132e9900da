//! A host and its reviewer on a machine of their own, and what a user can see of their messages.

use serde_json::Value;

use crate::support::{Agent, Kind, World, exchange, wait_for};

pub const NOTHING: [&str; 0] = [];

pub struct Pair {
    pub host: Agent,
    pub reviewer: Agent,
    pub host_kind: Kind,
    pub world: World,
}

impl Pair {
    /// Claude Code as the host, with Codex reviewing.
    pub fn usual() -> Self {
        Self::hosted_by(Kind::Claude)
    }

    pub fn hosted_by(host: Kind) -> Self {
        Self::new(host, host.other())
    }

    pub fn reviewed_by(reviewer: Kind) -> Self {
        Self::new(reviewer.other(), reviewer)
    }

    pub fn new(host_kind: Kind, reviewer: Kind) -> Self {
        let world = World::preinstalled();
        let (host, reviewer) = world.pair(host_kind, reviewer);
        Self { host, reviewer, host_kind, world }
    }

    pub fn exchange(&self, prompt: &str, reply: &str) -> String {
        exchange(self.host_kind, prompt, reply)
    }

    /// All that the reviewer's model has been given, once nothing more is on its way.
    #[track_caller]
    pub fn delivered(&self) -> Vec<String> {
        delivered(&self.host, &self.reviewer)
    }

    pub fn log(&self) -> String {
        self.world.kibitz(&["log"]).ok()
    }
}

/// The messages that `kibitz outbox` lists for the pair of `agent`.
#[track_caller]
pub fn outbox(agent: &Agent) -> Vec<Value> {
    agent.kibitz(&["outbox", "--json"]).json().as_array().expect("the outbox is a list").clone()
}

/// Waits until the outbox lists a message in `state`, and gives it.
#[track_caller]
pub fn await_message(agent: &Agent, state: &str) -> Value {
    wait_for(&format!("a message to be {state}"), || {
        let messages = outbox(agent);
        messages.iter().find(|message| message["state"] == state).cloned().ok_or_else(|| format!("{messages:#?}"))
    })
}

pub fn is_settled(message: &Value) -> bool {
    message["state"] == "unconfirmed" || message["state"] == "failed"
}

/// Waits until every message is received, unconfirmed or failed, and gives those that were not received.
#[track_caller]
pub fn await_settled(agent: &Agent) -> Vec<Value> {
    wait_for("the outbox to settle", || {
        let messages = outbox(agent);
        if messages.iter().all(is_settled) { Ok(messages) } else { Err(format!("{messages:#?}")) }
    })
}

/// All that the model of `receiver` has been given, once everything that `sender` queued is received.
#[track_caller]
pub fn delivered(sender: &Agent, receiver: &Agent) -> Vec<String> {
    assert_eq!(await_settled(sender), [] as [Value; 0]);
    // The receipt comes from the prompt hook, so the receiver may still be in the middle of that turn.
    receiver.identity();
    receiver.prompts()
}

pub fn id_of(message: &Value) -> &str {
    message["id"].as_str().expect("a message has an id")
}

#[track_caller]
pub fn assert_mentions(text: impl AsRef<str>, words: &[&str]) {
    let text = text.as_ref();
    for word in words {
        assert!(text.to_lowercase().contains(&word.to_lowercase()), "{word:?} is not in:\n{text}");
    }
}
