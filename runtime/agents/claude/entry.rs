//! One line of a Claude Code transcript.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::prompt;
use super::skim::skim;
use crate::agents::json::{Content, Text, contains, head, split_at, until_quote};
use crate::agents::turn::{Origin, Prompt};
use crate::ids::{TaskId, TurnId};

const EDIT_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "NotebookEdit", "Write"];

/// Whether a turn needs anything from the input of a call to this tool.
pub fn is_notable(tool: &str) -> bool {
    EDIT_TOOLS.contains(&tool) || matches!(tool, "SendMessage" | "TaskStop")
}

/// What a notable tool is aimed at.
#[derive(Deserialize)]
struct Target {
    #[serde(alias = "notebook_path", alias = "to", alias = "task_id")]
    file_path: String,
}

/// The file that a call changes, if it is to an edit tool.
pub fn edited_file(tool: &str, input: Option<&RawValue>) -> Option<PathBuf> {
    part::<Target>(input.filter(|_| EDIT_TOOLS.contains(&tool))).map(|target| target.file_path.into())
}

/// Whose conversation is being read.
#[derive(Clone, Copy, PartialEq)]
pub enum Thread {
    Main,
    Subagent,
}

pub enum Line {
    Entry(Entry),
    /// Bookkeeping, or part of another thread.
    Aside,
    /// Not JSON, with whether what is left of it shows that it was no prompt.
    Invalid {
        harmless: bool,
    },
}

pub struct Entry {
    pub uuid: Option<String>,
    pub parent: Parent,
    pub turn: Option<TurnId>,
    pub kind: Kind,
}

#[derive(Default, PartialEq)]
pub enum Parent {
    /// Whichever entry stands before it in the file.
    #[default]
    Previous,
    Uuid(String),
    Root,
}

pub enum Kind {
    /// Input that can begin a turn. If not `certain`, older versions may have stored it in the middle of one.
    Input {
        prompts: Vec<Prompt>,
        certain: bool,
    },
    /// A slash command, which begins a turn unless it is one that Claude Code carries out itself.
    Command {
        prompts: Vec<Prompt>,
        local: bool,
    },
    LocalOutput,
    /// Input taken into a running turn.
    Absorbed(Vec<Prompt>),
    Said(Said),
    Results {
        calls: Vec<(TaskId, bool)>,
        tasks: Vec<TaskId>,
        /// An existing task that the result is about.
        about: Option<TaskId>,
    },
    Interrupted,
    /// The Stop hooks ran. One of them may have made the turn go on.
    Stopped,
    Ended,
    /// A line on the live branch is lost, or holds a prompt that cannot be made out.
    Gap,
    Other,
}

pub struct Said {
    pub message: Option<String>,
    pub text: String,
    pub calls: Vec<Call>,
    pub last: bool,
    pub error: bool,
}

pub struct Call {
    pub id: TaskId,
    pub edits: Option<PathBuf>,
    pub steers: Option<TaskId>,
    pub stops: Option<TaskId>,
}

pub fn read(line: &[u8]) -> Line {
    if line.strip_prefix(b"{\"type\":\"").and_then(until_quote).is_some_and(bookkeeping) && line.ends_with(b"}") {
        return Line::Aside;
    }
    if let Some(entry) = skim(line) {
        return Line::Entry(entry);
    }
    read_whole(line, Thread::Main, |_| ()).0
}

fn bookkeeping(kind: &str) -> bool {
    !matches!(kind, "user" | "assistant" | "system" | "attachment" | "progress")
}

/// Parses a line that [`read`] might skim, and has `more` take from it what a turn does not need.
pub fn read_whole<T: Default>(line: &[u8], thread: Thread, more: impl FnOnce(&Raw<'_>) -> T) -> (Line, T) {
    match serde_json::from_str::<Raw>(&String::from_utf8_lossy(line)) {
        Ok(raw) if raw.thread() != thread || raw.uuid.is_none() && bookkeeping(&raw.r#type) => {
            (Line::Aside, T::default())
        }
        Ok(raw) => {
            let more = more(&raw);
            (Line::Entry(raw.entry()), more)
        }
        Err(_) => (Line::Invalid { harmless: holds_no_prompt(line) }, T::default()),
    }
}

/// Whether the start of a line is enough to tell that.
pub fn holds_no_prompt(line: &[u8]) -> bool {
    let other_attachment = split_at!(head(line), "\"attachment\":{\"type\":\"")
        .and_then(|(_, rest)| until_quote(rest))
        .is_some_and(|kind| kind != "queued_command");
    let kinds = ["\"type\":\"tool_result\"", "\"role\":\"assistant\"", "\"type\":\"system\""];
    other_attachment || kinds.iter().any(|kind| contains(head(line), kind))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Raw<'a> {
    #[serde(default)]
    r#type: String,
    subtype: Option<String>,
    uuid: Option<String>,
    #[serde(default, deserialize_with = "parent")]
    parent_uuid: Parent,
    logical_parent_uuid: Option<String>,
    prompt_id: Option<String>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
    origin: Option<Source>,
    prompt_source: Option<String>,
    row_source: Option<String>,
    #[serde(borrow)]
    pub timestamp: Option<&'a RawValue>,
    #[serde(borrow)]
    pub message: Option<Message<'a>>,
    #[serde(borrow)]
    attachment: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_use_result: Option<&'a RawValue>,
}

fn parent<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Parent, D::Error> {
    Ok(Option::deserialize(deserializer)?.map_or(Parent::Root, Parent::Uuid))
}

#[derive(Deserialize)]
struct Source {
    kind: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Message<'a> {
    pub id: Option<String>,
    model: Option<String>,
    stop_reason: Option<String>,
    #[serde(borrow)]
    pub content: Option<Content<Block<'a>>>,
    #[serde(borrow)]
    pub usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct Block<'a> {
    #[serde(default)]
    pub r#type: String,
    pub text: Option<Text>,
    pub id: Option<TaskId>,
    pub name: Option<String>,
    #[serde(borrow)]
    pub input: Option<&'a RawValue>,
    pub tool_use_id: Option<TaskId>,
    /// A tool's output.
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
    pub is_error: Option<bool>,
}

/// The text of some content, and its blocks.
pub fn split(content: Option<Content<Block<'_>>>) -> (String, Vec<Block<'_>>) {
    match content {
        Some(Content::Blocks(blocks)) => {
            let texts = blocks.iter().filter(|block| block.r#type == "text").filter_map(|block| block.text.as_deref());
            let added = |text: &str| text.starts_with("<system-reminder>") || text.starts_with("<ide_");
            (
                texts.map(str::trim).filter(|text| !text.is_empty() && !added(text)).collect::<Vec<_>>().join("\n"),
                blocks,
            )
        }
        Some(Content::Text(text)) => (text, Vec::new()),
        None => Default::default(),
    }
}

/// Reads part of an entry whose shape is up to a tool.
pub fn part<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

/// The prompts in `text`, given what Claude Code recorded about their source.
fn prompts(text: &str, source: Option<&Source>) -> Vec<Prompt> {
    match source.and_then(|source| source.kind.as_deref()) {
        None => prompt::read(text, false),
        Some("human") => prompt::read(text, true),
        Some("peer") => vec![Prompt::new(text, Origin::Peer)],
        Some("task-notification") => {
            prompt::read(text.find("<task-notification>").map_or("<task-notification>", |at| &text[at..]), true)
        }
        Some(_) => vec![Prompt::new(text, Origin::System)],
    }
}

impl Raw<'_> {
    fn thread(&self) -> Thread {
        if self.is_sidechain == Some(true) { Thread::Subagent } else { Thread::Main }
    }

    fn entry(mut self) -> Entry {
        let kind = match (self.r#type.as_str(), self.subtype.as_deref()) {
            ("user", _) => self.user(),
            ("assistant", _) => self.assistant(),
            ("attachment", _) => self.absorbed().map_or(Kind::Other, Kind::Absorbed),
            ("system", Some("turn_duration")) => Kind::Ended,
            ("system", Some("stop_hook_summary")) => Kind::Stopped,
            ("system", Some("local_command")) => Kind::LocalOutput,
            _ => Kind::Other,
        };
        let parent = match (self.parent_uuid, self.logical_parent_uuid) {
            (Parent::Root, Some(before_compaction)) => Parent::Uuid(before_compaction),
            (parent, _) => parent,
        };
        Entry { uuid: self.uuid, parent, turn: self.prompt_id.and_then(|id| id.parse().ok()), kind }
    }

    fn user(&mut self) -> Kind {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Launched {
            task_id: Option<TaskId>,
            background_task_id: Option<TaskId>,
            agent_id: Option<TaskId>,
            #[serde(rename = "task_id")]
            about: Option<TaskId>,
        }

        let (text, blocks) = split(self.message.take().and_then(|message| message.content));
        let text = text.trim_start();
        if blocks.iter().any(|block| block.r#type == "tool_result") || self.tool_use_result.is_some() {
            let calls = blocks.into_iter().filter_map(|block| Some((block.tool_use_id?, block.is_error != Some(true))));
            let mut ids: Option<Launched> = part(self.tool_use_result);
            let about = ids.as_mut().and_then(|ids| ids.about.take());
            let tasks = ids.map(|ids| [ids.task_id, ids.background_task_id, ids.agent_id]);
            return Kind::Results {
                calls: calls.collect(),
                tasks: tasks.into_iter().flatten().flatten().collect(),
                about,
            };
        }
        let source = self.origin.as_ref();
        let certain = source.is_some() || self.prompt_source.is_some();
        let sender = source.and_then(|source| source.kind.as_deref());
        let starts = |openings: &[&str]| !certain && openings.iter().any(|opening| text.starts_with(opening));
        if self.is_compact_summary == Some(true)
            || starts(&["<bash-stdout>", "<bash-stderr>", "<local-command-caveat>", "<tool_use_error>"])
        {
            Kind::Other
        } else if starts(&["<local-command-stdout>", "<local-command-stderr>"]) {
            Kind::LocalOutput
        } else if starts(&["[Request interrupted by user"]) {
            Kind::Interrupted
        } else if self.is_meta == Some(true) && self.thread() == Thread::Subagent && source.is_some() {
            // A mute stands at the end of what the user typed, so that has to be found.
            let said = prompt::relayed(text).or((sender != Some("human")).then_some(text));
            said.map_or(Kind::Gap, |said| Kind::Input { prompts: prompts(said, source), certain })
        } else if self.is_meta == Some(true) && (source.is_none() || sender == Some("human")) {
            let scheduled = self.prompt_source.as_deref() == Some("system");
            if scheduled {
                Kind::Input { prompts: vec![Prompt::new(text, Origin::System)], certain }
            } else {
                Kind::Other
            }
        } else if prompt::is_command(text) {
            Kind::Command {
                prompts: prompts(text, source),
                local: !certain && self.row_source.as_deref() == Some("local"),
            }
        } else {
            Kind::Input { prompts: prompts(text, source), certain: certain || text.starts_with("<bash-input>") }
        }
    }

    fn assistant(&mut self) -> Kind {
        let message = self.message.take().unwrap_or_default();
        let (text, blocks) = split(message.content);
        let calls = blocks.into_iter().filter(|block| block.r#type == "tool_use").filter_map(|block| {
            let target =
                |tools: &[&str]| tools.contains(&block.name.as_deref()?).then(|| part::<Target>(block.input))?;
            let edits = block.name.as_deref().and_then(|tool| edited_file(tool, block.input));
            // If the target cannot be read, the call's own id stands in, as one that no task has.
            let steers = target(&["SendMessage"])
                .and_then(|target| target.file_path.parse().ok())
                .or_else(|| block.id.clone().filter(|_| block.name.as_deref() == Some("SendMessage")));
            let stops = target(&["TaskStop"]).and_then(|target| target.file_path.parse().ok());
            Some(Call { id: block.id?, edits, steers, stops })
        });
        let error = self.is_api_error_message == Some(true);
        Kind::Said(Said {
            message: message.id,
            text: if error || message.model.as_deref() == Some("<synthetic>") { String::new() } else { text },
            calls: calls.collect(),
            last: matches!(message.stop_reason.as_deref(), Some("end_turn" | "stop_sequence")),
            error,
        })
    }

    fn absorbed(&self) -> Option<Vec<Prompt>> {
        #[derive(Deserialize)]
        struct Queued<'a> {
            r#type: String,
            #[serde(borrow)]
            prompt: Option<Content<Block<'a>>>,
            origin: Option<Source>,
        }

        let queued = part::<Queued<'_>>(self.attachment).filter(|queued| queued.r#type == "queued_command")?;
        Some(prompts(&split(queued.prompt).0, queued.origin.as_ref()))
    }
}
