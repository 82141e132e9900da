//! Only `user` entries name their turn, so every other entry belongs with the nearest of those before it.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Errand, Kind, Step, Work, time, timed};
use crate::agents::claude::entry::{self, Block, Line, Raw, Thread, part};
use crate::agents::json::{Content, Text, contains};
use crate::agents::lines::Backwards;
use crate::agents::turn::{Origin, Prompt};
use crate::agents::usage::Counts;
use crate::clock::Time;
use crate::ids::TaskId;

/// What an entry holds beyond its place in a turn.
#[derive(Default)]
struct Detail {
    at: Option<Time>,
    message: Option<String>,
    usage: Counts,
    parts: Vec<Part>,
}

enum Part {
    Said(String),
    Call(Option<TaskId>, Step),
    Result { call: Option<TaskId>, failed: bool, output: Option<Box<RawValue>> },
}

/// An entry of the main conversation.
struct Placed {
    detail: Detail,
    /// Where its line begins.
    offset: u64,
    /// Whether the turn cannot go on after it.
    ends: bool,
    reports: Vec<Report>,
}

/// Word from a task, which may be a subagent.
struct Report {
    task: TaskId,
    /// Whether the line itself says that it is one.
    subagent: bool,
    background: bool,
}

#[derive(Default, Deserialize)]
struct Input {
    command: Option<Text>,
    #[serde(alias = "notebook_path")]
    file_path: Option<Text>,
    description: Option<Text>,
}

fn detail(raw: &Raw<'_>) -> Detail {
    let at = time(part(raw.timestamp));
    let Some(message) = &raw.message else { return Detail { at, ..Detail::default() } };
    let blocks = if let Some(Content::Blocks(blocks)) = &message.content { &blocks[..] } else { &[] };
    let parts = blocks.iter().filter_map(|block| match block.r#type.as_str() {
        "tool_result" => Some(Part::Result {
            call: block.tool_use_id.clone(),
            failed: block.is_error == Some(true),
            output: block.content.map(RawValue::to_owned),
        }),
        "tool_use" => Some(Part::Call(block.id.clone(), call(block))),
        "text" => block.text.as_ref().map(|text| Part::Said(text.trim().into())),
        _ => None,
    });
    Detail { at, message: message.id.clone(), usage: part(message.usage).unwrap_or_default(), parts: parts.collect() }
}

fn parse(line: &[u8], thread: Thread) -> (Line, Detail) {
    let (line, mut detail) = entry::read_whole(line, thread, detail);
    match &line {
        Line::Entry(entry::Entry { kind: entry::Kind::Said(said), .. }) if !said.text.is_empty() => {}
        // Its time says nothing of when the turn ended.
        Line::Entry(entry::Entry { kind: entry::Kind::Other, .. }) => detail = Detail::default(),
        _ => detail.parts.retain(|part| !matches!(part, Part::Said(_))),
    }
    (line, detail)
}

/// The tasks that an entry is about: those that it launches, or brings word from.
fn tasks(kind: &entry::Kind) -> Vec<&TaskId> {
    match kind {
        entry::Kind::Input { prompts, .. } | entry::Kind::Absorbed(prompts) => {
            prompts.iter().filter_map(|prompt| prompt.tasks.first()).collect()
        }
        entry::Kind::Results { tasks, .. } => tasks.iter().collect(),
        _ => Vec::new(),
    }
}

fn reports(line: &[u8], kind: &entry::Kind) -> Vec<Report> {
    let (background, mut tasks) = (!matches!(kind, entry::Kind::Results { .. }), tasks(kind));
    tasks.retain(|_| background || !contains(line, "\"async_launched\""));
    tasks.sort();
    tasks.dedup();
    let report = |task: &TaskId| {
        let is_own = |notice: &str| notice.contains(&format!(">{task}<")) && notice.contains("<summary>Agent ");
        let subagent = contains(line, &format!("\"agentId\":\"{task}\""))
            || String::from_utf8_lossy(line).split("<task-notification>").any(is_own);
        Report { task: task.clone(), subagent, background }
    };
    tasks.into_iter().map(report).collect()
}

pub fn read(path: &Path, length: u64, own: impl Fn(&str) -> bool) -> io::Result<Work> {
    let mut lines = timed(Backwards::open(path, Some(length))?);
    let (mut entries, mut unplaced, mut later) = (Vec::new(), Vec::<Placed>::new(), false);
    while let Some(line) = lines.previous()? {
        let (Line::Entry(entry::Entry { uuid, turn, kind, .. }), detail) = parse(line, Thread::Main) else { continue };
        let (reports, ends) = (reports(line, &kind), matches!(kind, entry::Kind::Ended | entry::Kind::Interrupted));
        let entry = Placed { detail, offset: lines.position(), ends, reports };
        // Older versions gave a turn no id, and its prompt's stands in.
        match turn.as_ref().map(|id| id.as_str()).or(uuid.as_deref().filter(|uuid| own(uuid))).map(&own) {
            // `/goal` has no id, yet begins a turn, and that may be muted.
            None if matches!(kind, entry::Kind::Input { .. } | entry::Kind::Command { .. }) => {
                later |= unplaced.drain(..).any(|entry| entry.ends);
            }
            None => unplaced.push(entry),
            Some(true) => entries.extend(unplaced.drain(..).chain([entry])),
            Some(false) if !entries.is_empty() => break,
            Some(false) => (later, unplaced) = (true, Vec::new()),
        }
    }
    // What follows the turn's first end is another's.
    let end = entries.iter().rposition(|entry| entry.ends);
    let (entries, closed) = (entries.split_off(end.unwrap_or(0)), later || end.is_some());
    let (mut errands, mut omitted_errands) = (Vec::new(), 0);
    for entry in entries.iter().rev().filter(|_| closed) {
        for report in &entry.reports {
            match errand(path, entry, report) {
                Ok(errand) => errands.extend(errand),
                Err(error) => omitted_errands += u32::from(report.subagent || error.kind() != io::ErrorKind::NotFound),
            }
        }
    }
    Ok(Work { closed, errands, omitted_errands, ..gather(entries.into_iter().map(|entry| entry.detail)) }.gathered())
}

/// When `task` last reported before `offset`, unless it had only been launched.
fn last_report(transcript: &Path, offset: u64, task: &TaskId) -> io::Result<Option<Time>> {
    let mut lines = timed(Backwards::open(transcript, Some(offset))?);
    while let Some(line) = lines.previous()? {
        if contains(line, task.as_str())
            && let (Line::Entry(entry), detail) = parse(line, Thread::Main)
            && tasks(&entry.kind).contains(&task)
        {
            return Ok(detail.at.filter(|_| !reports(line, &entry.kind).is_empty()));
        }
    }
    Ok(None)
}

/// A subagent's entries, oldest first, from the lines that are `wanted`.
fn subagent_entries(
    transcript: &Path,
    task: &TaskId,
    wanted: fn(&[u8]) -> bool,
) -> io::Result<Vec<(entry::Kind, Detail)>> {
    let path = transcript.with_extension("").join(format!("subagents/agent-{task}.jsonl"));
    let (mut lines, mut entries) = (timed(Backwards::open(&path, None)?), Vec::new());
    let mut is_last = true;
    while let Some(line) = lines.previous()? {
        // The last line may be half written.
        let is_whole = !std::mem::take(&mut is_last);
        if !wanted(line) {
            continue;
        }
        match parse(line, Thread::Subagent) {
            (Line::Entry(entry), detail) => entries.push((entry.kind, detail)),
            (Line::Invalid { harmless: false }, detail) if is_whole => {
                entries.push((entry::Kind::Gap, detail));
            }
            _ => {}
        }
    }
    entries.reverse();
    Ok(entries)
}

/// Every prompt that a subagent has had. A task that is no subagent has had none.
pub fn prompts_of(transcript: &Path, task: &TaskId) -> io::Result<Vec<String>> {
    let mut told = Vec::new();
    for (kind, _) in crate::files::optional(subagent_entries(transcript, task, |line| !entry::holds_no_prompt(line)))?
        .unwrap_or_default()
    {
        told.extend(given(kind)?.into_iter().map(|prompt| prompt.text));
    }
    Ok(told)
}

/// The prompts in an entry of a subagent's, other than the reports of its own tasks.
fn given(kind: entry::Kind) -> io::Result<Vec<Prompt>> {
    match kind {
        entry::Kind::Gap => Err(io::Error::other("a prompt cannot be read")),
        entry::Kind::Input { prompts, .. } | entry::Kind::Command { prompts, .. } | entry::Kind::Absorbed(prompts) => {
            Ok(prompts.into_iter().filter(|prompt| prompt.origin != Origin::WakeUp).collect())
        }
        _ => Ok(Vec::new()),
    }
}

/// What a subagent did between its last report and this one.
fn errand(transcript: &Path, entry: &Placed, report: &Report) -> io::Result<Option<Errand>> {
    let entries = subagent_entries(transcript, &report.task, |_| true)?;
    let resumed = entries.iter().filter(|(kind, _)| matches!(kind, entry::Kind::Input { .. })).count() > 1;
    let since = if report.background || resumed { last_report(transcript, entry.offset, &report.task)? } else { None };
    let (mut tasks, mut told, mut done) = (Vec::new(), Vec::new(), Vec::new());
    let mut has_begun = false;
    for (kind, detail) in entries {
        let is_new = since.is_none() || detail.at > since;
        let is_absorbed = matches!(kind, entry::Kind::Absorbed(_));
        match kind {
            // It may have been resumed before the report was taken in, and a call made then ends later.
            entry::Kind::Results { .. } if detail.at > entry.detail.at => done.push(detail),
            _ if detail.at > entry.detail.at => {}
            entry::Kind::Said(_) | entry::Kind::Results { .. } if is_new => {
                has_begun |= matches!(kind, entry::Kind::Said(_));
                done.push(detail);
            }
            kind => {
                for prompt in given(kind)? {
                    // What it takes in along the way can be a copy of a prompt of the main agent's.
                    if !is_absorbed && prompt.origin != Origin::Peer {
                        if !has_begun {
                            tasks.clear();
                        }
                        has_begun |= is_new;
                        tasks.push((detail.at, prompt.text.clone()));
                    }
                    told.push(prompt.text);
                }
            }
        }
    }
    let started = tasks.first().and_then(|(at, _)| *at).ok_or_else(|| io::Error::other("it has no prompt"))?;
    let task = tasks.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n\n");
    let work = gather(done.into_iter().rev()).gathered();
    Ok(has_begun.then(|| Errand { task, started, work, prompts: told, led_by: Vec::new() }))
}

/// `entries` and the steps are newest first, so a result is met before its call.
fn gather(entries: impl Iterator<Item = Detail>) -> Work {
    let (mut work, mut results, mut usages) = (Work::default(), HashMap::new(), HashMap::new());
    for Detail { at, message, usage, parts } in entries {
        work.ended = work.ended.or(at);
        // Each block of a response is an entry, and each repeats its usage.
        usages.entry(message).or_insert(usage);
        for piece in parts.into_iter().rev() {
            match piece {
                Part::Result { call, failed, output } => drop(results.insert(call, (failed, output))),
                Part::Call(id, step) => {
                    let (failed, output) = results.remove(&id).unwrap_or((true, None));
                    // What an edit tool says of a failure quotes the file.
                    let shown = failed && step.kind != Kind::Edit || step.kind == Kind::Subagent;
                    let output = shown.then(|| entry::split(part(output.as_deref())).0);
                    let output = output.filter(|text| !text.starts_with("Async agent launched"));
                    work.steps.push(Step { failed, output, ..step });
                }
                Part::Said(text) => work.steps.push(Step::new(Kind::Said, text)),
            }
        }
    }
    usages.values().for_each(|usage| work.count(usage.total(), usage.output_tokens.unwrap_or(0)));
    work
}

fn call(block: &Block<'_>) -> Step {
    let (input, name) = (part::<Input>(block.input).unwrap_or_default(), block.name.as_deref().unwrap_or_default());
    let (kind, text) = match name {
        name if crate::agents::tools::SHELL.contains(&name) => (Kind::Command, input.command),
        "Edit" | "MultiEdit" | "NotebookEdit" | "Write" => (Kind::Edit, input.file_path),
        "Agent" | "Task" => (Kind::Subagent, input.description),
        _ => (Kind::Tool, None),
    };
    text.map_or(Step::new(Kind::Tool, name), |text| Step::new(kind, text.0))
}
