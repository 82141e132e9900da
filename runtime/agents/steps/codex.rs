//! A turn's events lie between its start and its end, in either layout of a rollout.

use std::collections::BTreeMap;
use std::io;
use std::mem::take;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Errand, Kind, Step, Work, time, timed};
use crate::agents::codex::{find_rollout, rollout};
use crate::agents::json::{Content, Text, contains, head};
use crate::agents::lines::Backwards;
use crate::clock::Time;

#[derive(Deserialize)]
struct Line {
    timestamp: Option<String>,
    payload: Event,
}

/// An event, or the item of one.
#[derive(Deserialize)]
struct Event {
    r#type: String,
    id: Option<String>,
    turn_id: Option<String>,
    /// The main agent's turn, in a subagent's rollout.
    root_turn_id: Option<String>,
    item: Option<Box<Event>>,
    message: Option<Text>,
    content: Option<Content<Block>>,
    command: Option<Content<Text>>,
    aggregated_output: Option<Text>,
    exit_code: Option<i64>,
    /// A word, except where it is a subagent's.
    status: Option<Value>,
    success: Option<bool>,
    changes: Option<BTreeMap<String, IgnoredAny>>,
    tool: Option<String>,
    invocation: Option<Invocation>,
    result: Option<McpResult>,
    prompt: Option<Text>,
    kind: Option<String>,
    agent_path: Option<String>,
    agent_thread_id: Option<String>,
    receiver_thread_ids: Option<Vec<String>>,
    info: Option<Info>,
}

impl Event {
    /// That of a message.
    fn text(&self) -> String {
        match &self.content {
            Some(Content::Blocks(blocks)) => blocks.iter().filter_map(|block| block.text.as_deref()).collect(),
            _ => self.message.as_deref().unwrap_or_default().into(),
        }
    }
}

#[derive(Deserialize)]
struct Block {
    text: Option<Text>,
}

#[derive(Deserialize)]
struct Invocation {
    tool: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct McpResult {
    ok: Option<Value>,
    err: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Info {
    last_token_usage: Usage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

/// A subagent that a turn mentions.
#[derive(Default)]
struct Subagent {
    /// Its name, or its task.
    task: String,
    /// Whether the turn gave it work or a message.
    led: bool,
    /// Its own turns whose end was reported.
    completed: Vec<String>,
}

/// By the id of each one's thread.
type Subagents = BTreeMap<String, Subagent>;

/// A turn as its rollout has it.
#[derive(Default)]
struct Found {
    id: String,
    root: Option<String>,
    started: Time,
    /// Newest first.
    events: Vec<(Option<Time>, Event)>,
    /// What came after its end, and before the next turn.
    after: Vec<Event>,
    closed: bool,
    aborted: bool,
    ended: Option<Time>,
}

impl Found {
    fn prompts(&self) -> Vec<String> {
        let items = self.events.iter().map(|(_, event)| event.item.as_deref().unwrap_or(event));
        items.filter(|item| matches!(item.r#type.as_str(), "user_message" | "UserMessage")).map(Event::text).collect()
    }

    /// What it did in the part of its time that is `wanted`.
    fn work(self, subagents: &mut Subagents, wanted: impl Fn(Option<Time>) -> bool) -> Work {
        let mut work = Work { closed: self.closed, ended: self.ended, ..Work::default() };
        self.events.into_iter().filter(|(at, _)| wanted(*at)).for_each(|(_, event)| add(&mut work, subagents, event));
        work
    }
}

/// The turns of a rollout, from last to first.
struct Turns {
    lines: Backwards,
    /// Whether a later one has begun.
    superseded: bool,
}

impl Turns {
    fn open(path: &Path, length: Option<u64>) -> io::Result<Self> {
        Ok(Self { lines: timed(rollout::open(path, length)?), superseded: false })
    }

    fn previous(&mut self) -> io::Result<Option<Found>> {
        let mut found = Found { closed: std::mem::replace(&mut self.superseded, true), ..Found::default() };
        while let Some(line) = self.lines.previous()? {
            if !contains(head(line), "\"event_msg\"") {
                continue;
            }
            let Ok(Line { timestamp, payload }) = serde_json::from_str(&String::from_utf8_lossy(line)) else {
                continue;
            };
            let at = time(timestamp.as_deref());
            match payload.r#type.as_str() {
                "task_started" | "turn_started" => {
                    let (id, root) = (payload.turn_id.unwrap_or_default(), payload.root_turn_id);
                    return Ok(Some(Found { id, root, started: at.unwrap_or_default(), ..found }));
                }
                kind @ ("task_complete" | "turn_complete" | "turn_aborted") => {
                    found.after.extend(found.events.drain(..).map(|(_, event)| event));
                    (found.closed, found.aborted, found.ended) = (true, kind == "turn_aborted", at);
                }
                _ => {
                    found.ended = found.ended.or(at);
                    found.events.push((at, payload));
                }
            }
        }
        Ok(None)
    }
}

/// A turn before the one that is being read.
struct Earlier {
    id: String,
    ended: Option<Time>,
    subagents: Subagents,
}

/// The main agent's side of its subagents' work.
struct Parent {
    id: String,
    ended: Option<Time>,
    turns: Turns,
    /// Newest first, as far as they have been read.
    earlier: Vec<Earlier>,
}

impl Parent {
    /// Reads one more turn, and returns what came after its end.
    fn read_earlier(&mut self) -> io::Result<Option<Vec<Event>>> {
        let Some(mut found) = self.turns.previous()? else { return Ok(None) };
        let (id, after, mut subagents) = (take(&mut found.id), take(&mut found.after), Subagents::new());
        let ended = found.work(&mut subagents, |_| true).ended;
        self.earlier.push(Earlier { id, ended, subagents });
        Ok(Some(after))
    }

    /// The earlier turns, back to the one with `id`.
    fn back_to(&mut self, id: &str) -> io::Result<&[Earlier]> {
        loop {
            if let Some(index) = self.earlier.iter().position(|turn| turn.id == id) {
                return Ok(&self.earlier[..=index]);
            }
            self.read_earlier()?.ok_or(io::ErrorKind::NotFound)?;
        }
    }

    /// What a subagent did for this turn while it lasted, and the rest of what it did for an earlier one, if that has
    /// ended since the last.
    fn errands(&mut self, path: &Path, thread: &str, subagent: &Subagent) -> io::Result<Vec<Errand>> {
        let rollout = path.ancestors().nth(4).and_then(|sessions| find_rollout(sessions, thread));
        let (mut turns, mut errands) = (Turns::open(&rollout.ok_or(io::ErrorKind::NotFound)?, None)?, Vec::new());
        let (since, until) = (self.earlier.first().and_then(|last| last.ended), self.ended);
        // A fork's rollout begins with a copy of its parent's, which ends with the turn that its first one serves.
        let mut root = self.id.clone();
        while let Some(mut found) = turns.previous()?.filter(|found| found.id != root) {
            root = found.root.take().unwrap_or_default();
            let (task, started, prompts) = (subagent.task.clone(), found.started, found.prompts());
            let was_stopped = found.aborted && found.ended > since && found.ended <= until;
            if root == self.id && Some(started) <= until {
                let work = found.work(&mut Subagents::new(), |at| at <= until).gathered();
                errands.push(Errand { task, started, work, prompts, led_by: Vec::new() });
            } else if root != self.id && (was_stopped || subagent.completed.contains(&found.id)) {
                let span = self.back_to(&root)?;
                let led = |turn: &&Earlier| turn.id == root || turn.subagents.get(thread).is_some_and(|own| own.led);
                let led_by = span.iter().filter(led).map(|turn| turn.id.clone()).collect();
                let work = found.work(&mut Subagents::new(), |at| at > span[span.len() - 1].ended);
                if !work.steps.is_empty() {
                    errands.push(Errand { task, started, work: work.gathered(), prompts, led_by });
                }
            } else if found.ended < since {
                break;
            }
        }
        Ok(errands)
    }
}

pub fn read(path: &Path, length: u64, own: impl Fn(&str) -> bool) -> io::Result<Work> {
    let (mut turns, mut subagents) = (Turns::open(path, Some(length))?, Subagents::new());
    let mut found = loop {
        match turns.previous()? {
            Some(found) if own(&found.id) => break found,
            Some(_) => {}
            // It began in the rollout that a rewind cut short.
            None => return Ok(Work { closed: true, ..Work::default() }),
        }
    };
    let mut parent = Parent { id: take(&mut found.id), ended: found.ended, turns, earlier: Vec::new() };
    let mut work = found.work(&mut subagents, |_| true);
    if work.closed {
        parent.turns.lines.renew_deadline();
        // A subagent that ends between two turns reports to the second.
        for event in parent.read_earlier()?.into_iter().flatten() {
            add(&mut Work::default(), &mut subagents, event);
        }
        for (thread, subagent) in &subagents {
            match parent.errands(path, thread, subagent) {
                Ok(errands) => work.errands.extend(errands),
                Err(_) => work.omitted_errands += 1,
            }
        }
    }
    Ok(work.gathered())
}

fn add(work: &mut Work, subagents: &mut Subagents, mut event: Event) {
    if let Some(item) = event.item.take().filter(|_| event.r#type == "item_completed") {
        event = *item;
    }
    let failed = event.exit_code.is_some_and(|code| code != 0)
        || event.success == Some(false)
        || matches!(event.status.as_ref().and_then(Value::as_str), Some("failed" | "declined"))
        || event
            .result
            .take()
            .is_some_and(|result| result.err.is_some() || result.ok.is_some_and(|ok| ok["isError"] == true));
    let step = |kind, text: String| Step { failed, ..Step::new(kind, text) };
    match event.r#type.as_str() {
        "agent_message" | "AgentMessage" => work.steps.push(Step::new(Kind::Said, event.text().trim())),
        "exec_command_end" | "CommandExecution" => {
            let line = match event.command {
                Some(Content::Blocks(words)) => match &words[..] {
                    [_shell, flag, line] if flag.starts_with('-') && flag.ends_with('c') => line.0.clone(),
                    _ => words.iter().map(|word| word.0.as_str()).collect::<Vec<_>>().join(" "),
                },
                Some(Content::Text(line)) => line,
                None => String::new(),
            };
            let output = event.aggregated_output.filter(|_| failed).map(|output| output.0);
            work.steps.push(Step { output, ..step(Kind::Command, line) });
        }
        "patch_apply_end" | "FileChange" => {
            work.steps.extend(event.changes.into_iter().flatten().rev().map(|(path, _)| step(Kind::Edit, path)));
        }
        "SubAgentActivity" => {
            let name = event.agent_path.unwrap_or_default();
            work.steps.extend((event.kind.as_deref() == Some("started")).then(|| step(Kind::Subagent, name.clone())));
            let Some(subagent) = event.agent_thread_id.map(|thread| subagents.entry(thread).or_default()) else {
                return;
            };
            let completed = event.id.as_ref().and_then(|id| id.strip_prefix("subagent-completed-"));
            subagent.completed.extend(completed.map(String::from));
            (subagent.task, subagent.led) = (name, subagent.led || completed.is_none());
        }
        "collab_agent_spawn_end" | "CollabAgentToolCall"
            if event.tool.as_ref().is_none_or(|tool| tool == "spawn_agent") =>
        {
            let task = event.prompt.unwrap_or_default().0;
            for thread in event.receiver_thread_ids.into_iter().flatten() {
                let subagent = subagents.entry(thread).or_default();
                (subagent.task, subagent.led) = (task.clone(), true);
            }
            work.steps.push(step(Kind::Subagent, task));
        }
        "mcp_tool_call_end" | "CollabAgentToolCall" | "McpToolCall" | "DynamicToolCall" | "WebSearch" | "ImageView" => {
            let tool = event.tool.or(event.invocation.map(|invocation| invocation.tool));
            work.steps.push(step(Kind::Tool, tool.unwrap_or(event.r#type)));
        }
        "token_count" => {
            let usage = event.info.map(|info| info.last_token_usage).unwrap_or_default();
            work.count(usage.input_tokens, usage.output_tokens);
        }
        _ => {}
    }
}
