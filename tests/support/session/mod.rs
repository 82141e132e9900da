//! One conversation: writes its transcript and builds its hook payloads in the shapes of `tests/fixtures`.

mod claude;
mod codex;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Kind;

/// Something that happens in a conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// A turn begins, under a new id.
    Begin,
    /// The prompt that began the turn.
    Prompt(String),
    /// A prompt taken in while the turn was running.
    Absorbed(String),
    /// What the model says before a tool call.
    Narration(String),
    /// The model asks to run a command.
    Call(String),
    /// The command of the last `Call` has run.
    Ran {
        command: String,
        output: String,
    },
    /// The model wrote this file.
    Edit(PathBuf),
    /// The user's `!` command has run.
    Shell {
        command: String,
        stdout: String,
        stderr: String,
    },
    Reply(String),
    /// The turn ends, after its Stop hooks.
    End,
    Interrupted,
    ApiError,
    /// Text that the agent itself adds in the user's role: a skill's body, a hook's feedback.
    Injected(String),
    Compaction,
    /// Takes back this many turns.
    Rewind(usize),
    /// Claude only: the model started the background task with this id.
    Launch(String),
    /// Claude only: the model asked to stop this task, and whether that worked.
    StopTask(String, bool),
    /// Claude only: the task with this id began the turn.
    Wake(String),
    /// Claude only: a command that never reaches the model, such as `/effort`.
    LocalCommand(String),
    /// Claude only: the turn began with a command that expands to a prompt, such as `/init keep it short`.
    PromptCommand(String),
    /// A line of bookkeeping that carries this text.
    Bookkeeping(String),
    /// These bytes, with no line feed added.
    Raw(Vec<u8>),
}

/// Where a turn began, for a rewind to return to.
#[derive(Clone)]
struct Mark {
    leaf: Option<String>,
    lines: u64,
    bytes: u64,
}

pub struct Session {
    pub kind: Kind,
    pub id: String,
    /// The `prompt_id` or `turn_id` of the latest turn.
    pub turn: String,
    /// The transcript, which exists from the first entry on.
    pub path: PathBuf,
    pub cwd: PathBuf,
    end: Mark,
    turn_starts: Vec<Mark>,
    call: String,
    reply: Option<String>,
}

impl Session {
    pub fn new(kind: Kind, home: &Path, cwd: &Path) -> Self {
        let id = uuid();
        let path = home.join(match kind {
            Kind::Claude => claude::path(&id, cwd),
            Kind::Codex => codex::path(&id),
        });
        let end = Mark { leaf: None, lines: 0, bytes: 0 };
        Self { kind, id, turn: uuid(), path, cwd: cwd.into(), end, turn_starts: vec![], call: uuid(), reply: None }
    }

    /// Draws the id of the next tool call, for an agent whose hooks announce it before it is written.
    pub fn begin_call(&mut self) {
        self.call = uuid();
    }

    pub fn write(&mut self, entry: Entry) {
        if matches!(entry, Entry::Call(_) | Entry::Edit(_) | Entry::Launch(_) | Entry::StopTask(..)) {
            self.begin_call();
        }
        self.write_in_call(entry);
    }

    /// As [`Self::write`], under the id of the call that has begun.
    pub fn write_in_call(&mut self, entry: Entry) {
        match &entry {
            Entry::Raw(bytes) => return self.append(bytes),
            Entry::Begin => {
                self.turn = uuid();
                self.reply = None;
                self.turn_starts.push(self.end.clone());
            }
            Entry::Reply(text) => self.reply = Some(text.clone()),
            _ => {}
        }
        match self.kind {
            Kind::Claude => claude::write(self, entry),
            Kind::Codex => codex::write(self, entry),
        }
    }

    /// Writes a whole finished exchange.
    pub fn exchange(&mut self, prompt: &str, reply: &str) {
        for entry in [Entry::Begin, Entry::Prompt(prompt.into()), Entry::Reply(reply.into()), Entry::End] {
            self.write(entry);
        }
    }

    /// Adds bytes to the transcript.
    pub fn append(&mut self, bytes: &[u8]) {
        fs::create_dir_all(self.path.parent().unwrap()).unwrap();
        File::options().create(true).append(true).open(&self.path).unwrap().write_all(bytes).unwrap();
        self.end.bytes += bytes.len() as u64;
    }

    /// The payload of a hook, with `fields` on top of those that the agent always gives for `event`.
    pub fn payload(&self, event: &str, fields: Value) -> Value {
        let mut payload = json!({"session_id": self.id, "transcript_path": self.path, "cwd": self.cwd});
        let (turn_key, model) = match self.kind {
            Kind::Claude => ("prompt_id", claude::MODEL),
            Kind::Codex => ("turn_id", codex::MODEL),
        };
        if !event.starts_with("Session") {
            merge(&mut payload, json!({turn_key: self.turn, "permission_mode": "default"}));
        }
        merge(&mut payload, json!({"model": model, "hook_event_name": event}));
        if event.ends_with("ToolUse") {
            payload["tool_use_id"] = json!(self.call);
        }
        if event == "Stop" {
            payload["stop_hook_active"] = json!(false);
            if self.kind == Kind::Claude {
                let window = json!({"context_window_size": 1_000_000});
                merge(&mut payload, json!({"context_window": window, "background_tasks": [], "session_crons": []}));
            }
        }
        merge(&mut payload, fields);
        payload
    }

    fn line(&mut self, line: &Value) {
        self.append(format!("{line}\n").as_bytes());
        self.end.lines += 1;
    }

    /// Forgets the last `turns` turns, and gives the place where the first of them began.
    fn take_back(&mut self, turns: usize) -> Mark {
        self.turn_starts.split_off(self.turn_starts.len() - turns).remove(0)
    }
}

/// The prompt with which Claude Code tells its model about a background task.
pub fn task_notification(task: &str) -> String {
    format!("<task-notification>\n<task-id>{task}</task-id>\n<status>completed</status>\n</task-notification>")
}

/// The `apply_patch` input with which Codex writes `path`.
pub fn patch(path: &Path) -> String {
    format!("*** Begin Patch\n*** Add File: {}\n+edited\n*** End Patch\n", path.display())
}

fn merge(object: &mut Value, fields: Value) {
    if let (Value::Object(object), Value::Object(fields)) = (object, fields) {
        object.extend(fields);
    }
}

fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}
