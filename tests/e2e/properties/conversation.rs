//! Random conversations, written as each agent would write them. All that a mute covers contains [`SECRET`].

use kibitz::agents::Agent;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

pub const SECRET: &str = "SECRET";

#[derive(Clone, Debug)]
enum Input {
    Typed {
        muted: bool,
    },
    /// The report of one of the background tasks launched so far, if there is one.
    WakeUp(Index),
}

#[derive(Clone, Debug)]
enum Step {
    /// Tool calls side by side, with this much output each.
    Tools(usize, usize),
    Launch,
    Absorb(Input),
    Compact,
    Bookkeeping(usize),
    InvalidLine,
}

#[derive(Clone, Debug)]
struct Turn {
    /// Whether the user first rewinds the turn before.
    rewinds: bool,
    inputs: Vec<Input>,
    steps: Vec<Step>,
    interrupted: bool,
    /// Where in the turn a lagging transcript ends, which may be in the middle of a line.
    lag: Index,
}

#[derive(Clone, Debug)]
pub struct Plan {
    turns: Vec<Turn>,
    paginated: bool,
}

pub struct Written {
    pub text: String,
    pub stops: Vec<Stop>,
}

pub struct Stop {
    pub id: String,
    pub reply: String,
    /// What the prompt hook was given during the turn.
    pub announced: Vec<String>,
    pub written_by: usize,
    pub lagging_at: usize,
}

pub fn conversations() -> impl Strategy<Value = Plan> {
    let input = || prop_oneof![3 => prop::bool::weighted(0.25).prop_map(|muted| Input::Typed { muted }), 2 => any::<Index>().prop_map(Input::WakeUp)];
    let size = || prop_oneof![6 => 0..100usize, 2 => 1500..3000usize, 1 => 15_000..40_000usize];
    let step = prop_oneof![
        3 => (1..3usize, size()).prop_map(|(count, size)| Step::Tools(count, size)),
        3 => Just(Step::Launch),
        2 => input().prop_map(Step::Absorb),
        1 => Just(Step::Compact),
        1 => size().prop_map(Step::Bookkeeping),
        1 => Just(Step::InvalidLine),
    ];
    let rarely = || prop::bool::weighted(0.15);
    let turn =
        (rarely(), prop::collection::vec(input(), 1..3), prop::collection::vec(step, 0..4), rarely(), any::<Index>());
    let turn =
        turn.prop_map(|(rewinds, inputs, steps, interrupted, lag)| Turn { rewinds, inputs, steps, interrupted, lag });
    (prop::collection::vec(turn, 1..8), any::<bool>()).prop_map(|(turns, paginated)| Plan { turns, paginated })
}

struct Writer {
    agent: Agent,
    paginated: bool,
    text: String,
    count: usize,
    leaf: Value,
    turn: String,
}

impl Writer {
    fn line(&mut self, line: &Value) {
        self.text += &format!("{line}\n");
    }

    /// Adds a Claude Code entry. `head` and `tail` stand on either side of its uuid.
    fn entry(&mut self, head: Value, tail: Value) {
        self.count += 1;
        let uuid = json!(format!("u{}", self.count));
        let mut entry = json!({"parentUuid": std::mem::replace(&mut self.leaf, uuid.clone()), "isSidechain": false});
        for part in [head, json!({"uuid": uuid}), tail] {
            entry.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
        }
        self.line(&entry);
    }

    fn user(&mut self, content: Value, tail: Value) {
        self.entry(
            json!({"promptId": self.turn, "type": "user", "message": {"role": "user", "content": content}}),
            tail,
        );
    }

    fn assistant(&mut self, block: Value) {
        self.entry(json!({"message": {"id": format!("m{}", self.count), "role": "assistant", "content": [block]}, "type": "assistant"}), json!({}));
    }

    fn event(&mut self, payload: Value) {
        self.line(&json!({"timestamp": "t", "type": "event_msg", "payload": payload}));
    }

    fn message(&mut self, [event, item]: [&str; 2], text: &str) {
        self.event(match self.paginated {
            true => {
                json!({"type": "item_completed", "item": {"type": item, "content": [{"type": "text", "text": text}]}})
            }
            false => json!({"type": event, "message": text}),
        });
    }

    fn prompt(&mut self, text: &str, absorbed: bool) {
        let origin = json!({"kind": if text.starts_with('<') { "task-notification" } else { "human" }});
        match (self.agent, absorbed) {
            (Agent::Codex, _) => self.message(["user_message", "UserMessage"], text),
            (_, false) => self.user(text.into(), json!({"origin": origin})),
            (_, true) => self.entry(json!({"attachment": {"type": "queued_command", "prompt": text, "origin": origin}, "type": "attachment"}), json!({})),
        }
    }

    fn say(&mut self, text: &str) {
        match self.agent {
            Agent::Claude => self.assistant(json!({"type": "text", "text": text})),
            Agent::Codex => self.message(["agent_message", "AgentMessage"], text),
        }
    }

    /// Each result hangs from its own call, so all but the last are side branches.
    fn tools(&mut self, count: usize, output: &str, result: &Value) {
        if self.agent == Agent::Codex {
            return self.event(
                json!({"type": "item_completed", "item": {"type": "CommandExecution", "aggregated_output": output}}),
            );
        }
        let mut calls = Vec::new();
        for _ in 0..count {
            let id = format!("call{}", self.count);
            self.assistant(json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}}));
            calls.push((id, self.leaf.clone()));
        }
        for (id, uuid) in calls.into_iter().rev() {
            self.leaf = uuid;
            self.user(
                json!([{"tool_use_id": id, "type": "tool_result", "content": output}]),
                json!({"toolUseResult": result}),
            );
        }
    }

    fn end(&mut self, interrupted: bool) {
        match (self.agent, interrupted) {
            (Agent::Claude, true) => {
                self.user(json!([{"type": "text", "text": "[Request interrupted by user]"}]), json!({}))
            }
            (Agent::Claude, false) => self.entry(json!({"type": "system", "subtype": "turn_duration"}), json!({})),
            (Agent::Codex, _) => self.event(
                json!({"type": if interrupted { "turn_aborted" } else { "task_complete" }, "turn_id": self.turn}),
            ),
        }
    }
}

impl Plan {
    pub fn write(&self, agent: Agent) -> Written {
        let mut out = Writer {
            agent,
            paginated: self.paginated,
            text: String::new(),
            count: 0,
            leaf: Value::Null,
            turn: String::new(),
        };
        // Each task, and whether the turn that launched it was muted.
        let mut tasks: Vec<(String, bool)> = Vec::new();
        let mut stops = Vec::new();
        let mut before_last = None;
        for (number, turn) in self.turns.iter().enumerate() {
            if let Some((leaf, known, prompts)) = before_last.take().filter(|_| turn.rewinds) {
                out.leaf = leaf;
                tasks.truncate(known);
                out.event(json!({"type": "thread_rolled_back", "num_turns": prompts}));
            }
            let absorbed =
                turn.steps.iter().filter_map(|step| if let Step::Absorb(input) = step { Some(input) } else { None });
            let inputs: Vec<_> = turn.inputs.iter().chain(absorbed).collect();
            let task = |index: &Index| (!tasks.is_empty()).then(|| index.get(&tasks));
            let muted = inputs.iter().any(|input| match input {
                Input::Typed { muted } => *muted,
                Input::WakeUp(index) => task(index).is_some_and(|(_, muted)| *muted),
            });
            let word = if muted { SECRET } else { "plain" };
            let announced: Vec<_> = inputs
                .iter()
                .map(|input| match input {
                    Input::Typed { muted: true } => format!("{word} \"é\"\n{number} /mute"),
                    Input::WakeUp(index) if task(index).is_some() => {
                        format!("<task-notification>\n<task-id>{}</task-id>", task(index).unwrap().0)
                    }
                    _ => format!("{word} prompt {number}"),
                })
                .collect();

            before_last = Some((out.leaf.clone(), tasks.len(), inputs.len()));
            let start = out.text.len();
            out.turn = format!("turn{number}");
            if agent == Agent::Codex {
                out.event(json!({"type": "task_started", "turn_id": out.turn}));
            }
            let mut texts = announced.iter();
            texts.by_ref().take(turn.inputs.len()).for_each(|text| out.prompt(text, false));
            out.say(&format!("{word} narration"));
            for step in &turn.steps {
                match step {
                    Step::Tools(count, size) => out.tools(*count, &"\"uuid\":é\n".repeat(size / 10), &json!({"stdout": word})),
                    Step::Launch if agent == Agent::Claude => {
                        tasks.push((format!("task{}", out.count), muted));
                        out.tools(1, "launched", &json!({"backgroundTaskId": tasks[tasks.len() - 1].0}));
                    }
                    Step::Absorb(_) => out.prompt(texts.next().unwrap(), true),
                    Step::Compact if agent == Agent::Claude => {
                        let before = out.leaf.take();
                        out.entry(json!({"logicalParentUuid": before, "type": "system", "subtype": "compact_boundary"}), json!({}));
                        out.user(format!("a summary, which may hold a {SECRET}").into(), json!({"isCompactSummary": true}));
                    }
                    Step::Bookkeeping(size) => out.line(&json!({"type": "api-request-blob", "message": {"role": "user", "content": SECRET.repeat(size / 6)}})),
                    Step::InvalidLine => out.text += "{\"half\n",
                    Step::Launch | Step::Compact => {}
                }
            }
            if !turn.interrupted {
                let reply = format!("{word} reply {number}");
                out.say(&reply);
                let (written_by, id) = (out.text.len(), out.turn.clone());
                stops.push(Stop {
                    id,
                    reply,
                    announced,
                    written_by,
                    lagging_at: start + turn.lag.index(written_by - start),
                });
            }
            out.end(turn.interrupted);
        }
        Written { text: out.text, stops }
    }
}
