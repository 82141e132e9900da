//! Only `user` entries name their turn, so every other entry belongs with the nearest of those before it.

use std::collections::HashMap;
use std::io;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Kind, Step, Work, time};
use crate::agents::json::{Content, Text};
use crate::agents::lines::Backwards;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    r#type: String,
    subtype: Option<String>,
    uuid: Option<String>,
    prompt_id: Option<String>,
    timestamp: Option<String>,
    is_sidechain: Option<bool>,
    is_api_error_message: Option<bool>,
    message: Option<Message>,
}

#[derive(Default, Deserialize)]
struct Message {
    id: Option<String>,
    content: Option<Content<Block>>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Usage {
    input_tokens: u64,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: u64,
}

#[derive(Deserialize)]
struct Block {
    #[serde(default)]
    r#type: String,
    text: Option<Text>,
    #[serde(alias = "tool_use_id")]
    id: Option<String>,
    name: Option<String>,
    input: Option<Box<RawValue>>,
    content: Option<Content<Block>>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
struct Input {
    command: Option<Text>,
    #[serde(alias = "notebook_path")]
    file_path: Option<Text>,
    description: Option<Text>,
}

fn text(content: Option<Content<Block>>) -> String {
    match content {
        Some(Content::Text(text)) => text,
        Some(Content::Blocks(blocks)) => {
            blocks.iter().filter_map(|block| block.text.as_deref()).collect::<Vec<_>>().join("\n")
        }
        None => String::new(),
    }
}

pub fn read(mut lines: Backwards, own: impl Fn(&str) -> bool) -> io::Result<Work> {
    let (mut entries, mut unplaced, mut later) = (Vec::new(), Vec::new(), false);
    while let Some(line) = lines.previous()? {
        let Ok(entry) = serde_json::from_str::<Entry>(&String::from_utf8_lossy(line)) else { continue };
        if entry.is_sidechain == Some(true) || !matches!(entry.r#type.as_str(), "user" | "assistant" | "system") {
            continue;
        }
        // Older versions gave a turn no id, and its prompt's stands in.
        match entry.prompt_id.as_deref().or(entry.uuid.as_deref().filter(|uuid| own(uuid))).map(&own) {
            None => unplaced.push(entry),
            Some(true) => entries.extend(unplaced.drain(..).chain([entry])),
            Some(false) if !entries.is_empty() => break,
            Some(false) => (later, unplaced) = (true, Vec::new()),
        }
    }
    // What follows the turn's own end is a local command's.
    let end = entries.iter().position(|entry| entry.subtype.as_deref() == Some("turn_duration"));
    let end = end.filter(|&end| entries[..end].iter().all(|entry| entry.r#type != "assistant"));
    let mut work = gather(entries.split_off(end.unwrap_or(0)));
    work.closed = later || end.is_some();
    Ok(work)
}

/// `entries` and the steps are newest first, so a result is met before its call.
fn gather(entries: Vec<Entry>) -> Work {
    let (mut work, mut results, mut usages) = (Work::default(), HashMap::new(), HashMap::new());
    for entry in entries {
        work.ended = work.ended.or(time(entry.timestamp.as_deref()));
        let Message { id, content, usage } = entry.message.unwrap_or_default();
        // Each block of a response is an entry, and each repeats its usage.
        usages.entry(id).or_insert(usage.unwrap_or_default());
        let Some(Content::Blocks(blocks)) = content else { continue };
        for block in blocks.into_iter().rev() {
            match block.r#type.as_str() {
                "tool_result" => drop(results.insert(block.id, (block.is_error == Some(true), block.content))),
                "tool_use" => {
                    let (failed, output) = results.remove(&block.id).unwrap_or((true, None));
                    let step = call(block);
                    // What an edit tool says of a failure quotes the file.
                    let shown = failed && step.kind != Kind::Edit || step.kind == Kind::Subagent;
                    let output = shown.then(|| text(output)).filter(|text| !text.starts_with("Async agent launched"));
                    work.steps.push(Step { failed, output, ..step });
                }
                "text" if entry.r#type == "assistant" && entry.is_api_error_message != Some(true) => {
                    work.steps.extend(block.text.map(|text| Step::new(Kind::Said, text.trim())));
                }
                _ => {}
            }
        }
    }
    for usage in usages.values() {
        let cached =
            usage.cache_creation_input_tokens.unwrap_or(0).saturating_add(usage.cache_read_input_tokens.unwrap_or(0));
        work.input_tokens = work.input_tokens.saturating_add(usage.input_tokens).saturating_add(cached);
        work.output_tokens = work.output_tokens.saturating_add(usage.output_tokens);
    }
    work
}

fn call(block: Block) -> Step {
    let input: Input = block.input.and_then(|input| serde_json::from_str(input.get()).ok()).unwrap_or_default();
    let name = block.name.unwrap_or_default();
    let (kind, text) = match name.as_str() {
        "Bash" => (Kind::Command, input.command),
        "Edit" | "MultiEdit" | "NotebookEdit" | "Write" => (Kind::Edit, input.file_path),
        "Agent" | "Task" => (Kind::Subagent, input.description),
        _ => (Kind::Tool, None),
    };
    text.map_or(Step::new(Kind::Tool, name), |text| Step::new(kind, text.0))
}
