//! What a hook is told on stdin.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::codex::call;
use super::json::Text;
use super::{Agent, claude, tools};
use crate::ids::{SessionId, TaskId, TurnId};
use crate::policy::grant::EventKind;

/// The fields that kibitz uses, from either agent and any event.
#[derive(Debug, Deserialize)]
pub struct Payload {
    pub session_id: SessionId,
    #[serde(default)]
    pub hook_event_name: String,
    prompt_id: Option<TurnId>,
    turn_id: Option<TurnId>,
    pub transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    pub prompt: Option<Text>,
    pub last_assistant_message: Option<Text>,
    pub stop_hook_active: Option<bool>,
    background_tasks: Option<Vec<Task>>,
    pub tool_name: Option<String>,
    pub tool_use_id: Option<String>,
    pub tool_input: Option<Box<RawValue>>,
    pub tool_response: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
    pub agent_id: Option<TaskId>,
    pub source: Option<String>,
    pub reason: Option<String>,
    model: Option<Value>,
}

#[derive(Debug, Deserialize)]
struct Task {
    id: Option<TaskId>,
}

impl Payload {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        ensure!(text.trim_start().starts_with('{'), "the hook's payload is not a JSON object");
        // serde's own message can quote the input, which may be conversation text.
        let describe = |error: serde_json::Error| match error.to_string() {
            missing if missing.starts_with("missing field") => anyhow::anyhow!(missing),
            _ => anyhow::anyhow!("{:?} error at line {} column {}", error.classify(), error.line(), error.column()),
        };
        serde_json::from_str(&text).map_err(describe).context("cannot read the hook's payload")
    }

    pub fn turn(&self) -> Option<&TurnId> {
        self.prompt_id.as_ref().or(self.turn_id.as_ref())
    }

    pub fn running_tasks(&self) -> Vec<TaskId> {
        self.background_tasks.iter().flatten().filter_map(|task| task.id.clone()).collect()
    }

    /// The event that policies know this hook as.
    pub fn kind(&self) -> Option<EventKind> {
        Some(match self.hook_event_name.as_str() {
            "UserPromptSubmit" => EventKind::Prompt,
            "Stop" => EventKind::Stop,
            "StopFailure" => EventKind::StopFailure,
            "Interrupt" => EventKind::Interrupt,
            "SessionStart" => EventKind::SessionStart,
            "SessionEnd" => EventKind::SessionEnd,
            "PreToolUse" => EventKind::PreTool,
            "PostToolUse" | "PostToolUseFailure" => EventKind::PostTool,
            "PostToolBatch" => EventKind::ToolBatchEnd,
            "PermissionRequest" => EventKind::PermissionRequest,
            "SubagentStart" => EventKind::SubagentStart,
            "SubagentStop" => EventKind::SubagentStop,
            "PostCompact" => EventKind::PostCompact,
            _ => return None,
        })
    }

    pub fn model(&self) -> Option<String> {
        Some(self.model.as_ref()?.as_str()?.to_owned())
    }

    pub fn tool_failed(&self, agent: Agent) -> bool {
        match (self.hook_event_name.as_str(), agent, self.tool_name.as_deref()) {
            ("PostToolUse", Agent::Codex, Some("Bash")) => {
                let call = self.transcript_path.as_ref().zip(self.tool_use_id.as_ref());
                call.is_some_and(|(rollout, id)| call::command_failed(rollout, id))
            }
            ("PostToolUse", Agent::Codex, Some("apply_patch")) => call::patch_failed(&self.tool_error()),
            (event, ..) => event == "PostToolUseFailure",
        }
    }

    /// What a failed tool call reported.
    pub fn tool_error(&self) -> String {
        let error = self.error.as_deref().and_then(|error| serde_json::from_str(error.get()).ok());
        error.map(|text: Text| text.0).or_else(|| self.shell_output()).unwrap_or_default()
    }

    /// Where the event happens. It follows Claude Code's `cd`, and the `workdir` of a command of Codex's.
    pub fn cwd(&self) -> PathBuf {
        self.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default()
    }

    /// The folder that the session itself is in, given the one that was `known` before this event, and whether its
    /// transcript has been `refiled` since.
    pub fn session_folder<'a>(&'a self, agent: Agent, known: Option<&'a Path>, refiled: bool) -> Option<&'a Path> {
        let Some(cwd) = self.cwd.as_deref() else { return known };
        let starts = self.kind() == Some(EventKind::SessionStart) && self.source.as_deref() != Some("compact");
        match agent {
            _ if starts => Some(cwd),
            Agent::Claude if known.is_some() && !refiled => known,
            Agent::Claude => claude::filed_under(cwd, self.transcript_path.as_deref()).or(known).or(Some(cwd)),
            Agent::Codex if self.tool_name.is_some() || self.agent_id.is_some() => known,
            Agent::Codex => Some(cwd),
        }
    }

    /// The worktree that Claude Code made for this event's subagent, if it has its own.
    pub fn subagents_worktree(&self) -> Option<&Path> {
        claude::checkout(self.cwd.as_deref().filter(|_| self.agent_id.is_some())?)
    }

    /// The file that one of Claude Code's edit tools has just changed for the main agent.
    pub fn edited(&self) -> Option<PathBuf> {
        let own = self.hook_event_name == "PostToolUse" && self.agent_id.is_none();
        claude::edited_file(self.tool_name.as_deref().filter(|_| own)?, self.tool_input.as_deref())
    }

    /// The command line of a call to a shell tool.
    pub fn shell_line(&self) -> Option<String> {
        let is_shell = self.tool_name.as_deref().is_some_and(|name| tools::SHELL.contains(&name));
        shell_field(self.tool_input.as_deref().filter(|_| is_shell)?)
    }

    /// Its output, which Codex gives as a string and Claude Code in an object.
    pub fn shell_output(&self) -> Option<String> {
        let response = self.tool_response.as_deref()?;
        serde_json::from_str(response.get()).ok().map(|text: Text| text.0).or_else(|| shell_field(response))
    }
}

fn shell_field(raw: &RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct Field {
        #[serde(alias = "stdout")]
        command: Text,
    }
    serde_json::from_str::<Field>(raw.get()).ok().map(|field| field.command.0)
}
