//! Only `user` entries name their turn, so every other entry belongs with the nearest of those before it.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Errand, Kind, Step, Work, open, time};
use crate::agents::claude::entry::{self, Line};
use crate::agents::json::{Content, Text, contains};
use crate::agents::lines::Backwards;
use crate::agents::usage::Counts;
use crate::clock::Time;
use crate::ids::TaskId;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    r#type: String,
    uuid: Option<String>,
    prompt_id: Option<String>,
    timestamp: Option<String>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
    message: Option<Message>,
    /// Whether the turn cannot go on after it.
    #[serde(skip)]
    ends: bool,
    /// The tasks whose reports it brings, of which some may be subagents.
    #[serde(skip)]
    reporting: Vec<TaskId>,
}

#[derive(Default, Deserialize)]
struct Message {
    id: Option<String>,
    content: Option<Content<Block>>,
    usage: Option<Counts>,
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

fn parse(line: &[u8]) -> Option<Entry> {
    serde_json::from_str(&String::from_utf8_lossy(line)).ok()
}

/// An entry of the main conversation, and whether the reader of turns takes it for a prompt.
fn placed(line: &[u8]) -> Option<(Entry, bool)> {
    let Line::Entry(entry::Entry { kind, .. }) = entry::read(line) else { return None };
    let mut entry = parse(line)?;
    entry.ends = matches!(kind, entry::Kind::Ended | entry::Kind::Interrupted);
    let is_prompt = matches!(kind, entry::Kind::Input { .. } | entry::Kind::Command { .. });
    entry.reporting = match kind {
        entry::Kind::Input { prompts, .. } | entry::Kind::Absorbed(prompts) => {
            prompts.into_iter().flat_map(|prompt| prompt.tasks).collect()
        }
        entry::Kind::Results { tasks, .. } if !contains(line, "\"async_launched\"") => tasks,
        _ => Vec::new(),
    };
    let wanted = matches!(entry.r#type.as_str(), "user" | "assistant" | "system") || !entry.reporting.is_empty();
    wanted.then_some((entry, is_prompt))
}

pub fn read(path: &Path, mut lines: Backwards, own: impl Fn(&str) -> bool) -> io::Result<Work> {
    let (mut entries, mut unplaced, mut later) = (Vec::new(), Vec::<Entry>::new(), false);
    while let Some(line) = lines.previous()? {
        let Some((entry, is_prompt)) = placed(line) else { continue };
        // Older versions gave a turn no id, and its prompt's stands in.
        match entry.prompt_id.as_deref().or(entry.uuid.as_deref().filter(|uuid| own(uuid))).map(&own) {
            // `/goal` has no id, yet begins a turn, and that may be muted.
            None if is_prompt => later |= unplaced.drain(..).any(|entry| entry.ends),
            None => unplaced.push(entry),
            Some(true) => entries.extend(unplaced.drain(..).chain([entry])),
            Some(false) if !entries.is_empty() => break,
            Some(false) => (later, unplaced) = (true, Vec::new()),
        }
    }
    // What follows the turn's first end is another's.
    let end = entries.iter().rposition(|entry| entry.ends);
    let (entries, closed) = (entries.split_off(end.unwrap_or(0)), later || end.is_some());
    let mut errands = Vec::<Errand>::new();
    for entry in entries.iter().filter(|_| closed) {
        let found = entry.reporting.iter().filter_map(|task| errand(path, task, time(entry.timestamp.as_deref())?));
        errands.extend(found);
    }
    errands.sort_by_key(|errand| errand.started);
    errands.dedup();
    Ok(Work { closed, errands, ..gather(entries) }.gathered())
}

/// What a subagent did between its last prompt and the time when it `reported`.
fn errand(transcript: &Path, task: &TaskId, reported: Time) -> Option<Errand> {
    let path = transcript.with_extension("").join(format!("subagents/agent-{task}.jsonl"));
    let (mut lines, mut entries) = (open(&path, None).ok()?, Vec::new());
    loop {
        let Some(entry) = parse(lines.previous().ok()??) else { continue };
        let Some(at) = time(entry.timestamp.as_deref()).filter(|&at| at <= reported) else { continue };
        let has_results = matches!(
            entry.message.as_ref().and_then(|message| message.content.as_ref()),
            Some(Content::Blocks(blocks)) if blocks.iter().any(|block| block.r#type == "tool_result")
        );
        match entry.r#type.as_str() {
            "user" if entry.is_meta == Some(true) || entry.is_compact_summary == Some(true) => {}
            "user" if !has_results => {
                return Some(Errand {
                    task: text(entry.message?.content),
                    started: at,
                    work: gather(entries).gathered(),
                });
            }
            "user" | "assistant" => entries.push(entry),
            _ => {}
        }
    }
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
    usages.values().for_each(|usage| work.count(usage.total(), usage.output_tokens.unwrap_or(0)));
    work
}

fn call(block: Block) -> Step {
    let input: Input = block.input.and_then(|input| serde_json::from_str(input.get()).ok()).unwrap_or_default();
    let name = block.name.unwrap_or_default();
    let (kind, text) = match name.as_str() {
        name if crate::agents::tools::SHELL.contains(&name) => (Kind::Command, input.command),
        "Edit" | "MultiEdit" | "NotebookEdit" | "Write" => (Kind::Edit, input.file_path),
        "Agent" | "Task" => (Kind::Subagent, input.description),
        _ => (Kind::Tool, None),
    };
    text.map_or(Step::new(Kind::Tool, name), |text| Step::new(kind, text.0))
}
