//! A turn's events lie between its start and its end, in either layout of a rollout.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Errand, Kind, Step, Work, open, time};
use crate::agents::codex::find_rollout;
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

/// The subagents that a turn gave work to: the id of each one's thread, and its name or task.
type Subagents = BTreeMap<String, String>;

pub fn read(path: &Path, mut lines: Backwards, own: impl Fn(&str) -> bool) -> io::Result<Work> {
    let is_own = |start: &Event| start.turn_id.as_deref().is_some_and(&own);
    // If it is not there, it began in the rollout that a rewind cut short.
    let Some(Found { mut work, subagents, .. }) = previous(&mut lines, None, is_own)? else {
        return Ok(Work { closed: true, ..Work::default() });
    };
    let sessions = path.ancestors().nth(4).filter(|_| work.closed);
    for (thread, task) in subagents {
        let rollout = sessions.and_then(|sessions| find_rollout(sessions, &thread));
        let Some(mut lines) = rollout.and_then(|rollout| open(&rollout, None).ok()) else { continue };
        // A fork's rollout begins with a copy of its parent's, which ends with the turn itself.
        let serves = |start: &Event| start.root_turn_id.as_deref().is_some_and(&own);
        while let Ok(Some(found)) = previous(&mut lines, work.ended, serves)
            && !is_own(&found.start)
        {
            work.errands.push(Errand { task: task.clone(), started: found.started, work: found.work.gathered() });
        }
    }
    Ok(work.gathered())
}

struct Found {
    start: Event,
    started: Time,
    work: Work,
    subagents: Subagents,
}

/// The latest turn whose start is `wanted`, without what it did after `until`.
fn previous(lines: &mut Backwards, until: Option<Time>, wanted: impl Fn(&Event) -> bool) -> io::Result<Option<Found>> {
    let (mut work, mut subagents) = (Work::default(), Subagents::new());
    let closed = || (Work { closed: true, ..Work::default() }, Subagents::new());
    while let Some(line) = lines.previous()? {
        if !contains(head(line), "\"event_msg\"") {
            continue;
        }
        let Ok(Line { timestamp, payload }) = serde_json::from_str(&String::from_utf8_lossy(line)) else { continue };
        let at = time(timestamp.as_deref());
        match payload.r#type.as_str() {
            _ if until.is_some() && at > until => continue,
            "task_started" | "turn_started" if wanted(&payload) => {
                return Ok(Some(Found { start: payload, started: at.unwrap_or_default(), work, subagents }));
            }
            "task_started" | "turn_started" => {
                (work, subagents) = closed();
                continue;
            }
            "task_complete" | "turn_complete" | "turn_aborted" => (work, subagents) = closed(),
            _ => add(&mut work, &mut subagents, payload),
        }
        work.ended = work.ended.or(at);
    }
    Ok(None)
}

fn add(work: &mut Work, subagents: &mut Subagents, mut event: Event) {
    if let Some(item) = event.item.take().filter(|_| event.r#type == "item_completed") {
        event = *item;
    }
    let failed = event.exit_code.is_some_and(|code| code != 0)
        || event.success == Some(false)
        || matches!(event.status.as_ref().and_then(Value::as_str), Some("failed" | "declined"))
        || event.result.is_some_and(|result| result.err.is_some() || result.ok.is_some_and(|ok| ok["isError"] == true));
    let step = |kind, text: String| Step { failed, ..Step::new(kind, text) };
    match event.r#type.as_str() {
        "agent_message" | "AgentMessage" => {
            let text = match event.content {
                Some(Content::Blocks(blocks)) => blocks.iter().filter_map(|block| block.text.as_deref()).collect(),
                _ => event.message.unwrap_or_default().0,
            };
            work.steps.push(Step::new(Kind::Said, text.trim()));
        }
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
            subagents.extend(event.agent_thread_id.map(|thread| (thread, name)));
        }
        "collab_agent_spawn_end" | "CollabAgentToolCall"
            if event.tool.as_ref().is_none_or(|tool| tool == "spawn_agent") =>
        {
            let task = event.prompt.unwrap_or_default().0;
            subagents.extend(event.receiver_thread_ids.into_iter().flatten().map(|thread| (thread, task.clone())));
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
