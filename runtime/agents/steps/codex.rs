//! A turn's events lie between its start and its end, in either layout of a rollout.

use std::collections::BTreeMap;
use std::io;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Kind, Step, Work, time};
use crate::agents::json::{Content, Text, contains, head};
use crate::agents::lines::Backwards;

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
    item: Option<Box<Event>>,
    message: Option<Text>,
    content: Option<Content<Block>>,
    command: Option<Content<Text>>,
    aggregated_output: Option<Text>,
    exit_code: Option<i64>,
    status: Option<String>,
    success: Option<bool>,
    changes: Option<BTreeMap<String, IgnoredAny>>,
    tool: Option<String>,
    prompt: Option<Text>,
    info: Option<Info>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<Text>,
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

pub fn read(mut lines: Backwards, own: impl Fn(&str) -> bool) -> io::Result<Work> {
    let mut work = Work::default();
    while let Some(line) = lines.previous()? {
        if !contains(head(line), "\"event_msg\"") {
            continue;
        }
        let Ok(Line { timestamp, payload }) = serde_json::from_str(&String::from_utf8_lossy(line)) else { continue };
        match payload.r#type.as_str() {
            "task_started" | "turn_started" if payload.turn_id.as_deref().is_some_and(&own) => return Ok(work),
            "task_started" | "turn_started" => {
                work = Work { closed: true, ..Work::default() };
                continue;
            }
            "task_complete" | "turn_complete" | "turn_aborted" => work = Work { closed: true, ..Work::default() },
            _ => add(&mut work, payload),
        }
        work.ended = work.ended.or(time(timestamp.as_deref()));
    }
    // It began in the rollout that a rewind cut short.
    Ok(Work { closed: true, ..Work::default() })
}

fn add(work: &mut Work, mut event: Event) {
    if let Some(item) = event.item.take().filter(|_| event.r#type == "item_completed") {
        event = *item;
    }
    let failed = event.exit_code.is_some_and(|code| code != 0)
        || event.success == Some(false)
        || matches!(event.status.as_deref(), Some("failed" | "declined"));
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
        "CollabAgentToolCall" if event.tool.as_deref() == Some("spawn_agent") => {
            work.steps.push(step(Kind::Subagent, event.prompt.unwrap_or_default().0));
        }
        "CollabAgentToolCall" | "McpToolCall" | "DynamicToolCall" | "WebSearch" | "ImageView" => {
            work.steps.push(step(Kind::Tool, event.tool.unwrap_or(event.r#type)));
        }
        "token_count" => {
            let usage = event.info.map(|info| info.last_token_usage).unwrap_or_default();
            work.input_tokens = work.input_tokens.saturating_add(usage.input_tokens);
            work.output_tokens = work.output_tokens.saturating_add(usage.output_tokens);
        }
        _ => {}
    }
}
