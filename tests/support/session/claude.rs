//! Claude Code's transcript: a tree of entries linked by `uuid` and `parentUuid`.

use std::path::Path;

use serde_json::{Value, json};

use super::{Entry, Session, merge, now, task_notification, uuid};

pub const MODEL: &str = "claude-opus-5-6";

pub fn path(id: &str, cwd: &Path) -> String {
    let folder = cwd.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!(".claude/projects/{folder}/{id}.jsonl")
}

pub fn write(session: &mut Session, entry: Entry) {
    match entry {
        Entry::Begin | Entry::Raw(_) => {}
        Entry::Prompt(text) => {
            user(session, json!(text), json!({"origin": {"kind": "human"}, "promptSource": "typed"}));
            linked(session, json!({"attachment": {"type": "prompt_snapshot"}, "type": "attachment"}), json!({}));
            session.line(&json!({"type": "last-prompt", "leafUuid": session.end.leaf, "sessionId": session.id}));
        }
        Entry::Absorbed(text) => {
            let origin = json!({"kind": "human"});
            let queued = json!({"type": "queued_command", "prompt": text, "commandMode": "prompt", "origin": origin});
            linked(session, json!({"attachment": queued, "type": "attachment"}), json!({}));
        }
        Entry::Narration(text) => assistant(session, json!({"type": "text", "text": text}), "tool_use"),
        Entry::Call(command) => call(session, "Bash", json!({"command": command})),
        Entry::Ran { output, .. } => {
            result(session, &output, json!({"stdout": output, "stderr": "", "interrupted": false}));
        }
        Entry::Edit(path) => {
            call(session, "Write", json!({"file_path": path, "content": "edited\n"}));
            result(session, "File created", json!({"type": "create", "filePath": path, "content": "edited\n"}));
        }
        Entry::Shell { command, stdout, stderr } => {
            let (stdout, stderr) = (stdout.trim_end(), stderr.trim_end());
            let output = format!("<bash-stdout>{stdout}</bash-stdout><bash-stderr>{stderr}</bash-stderr>");
            for text in [format!("<bash-input>{command}</bash-input>"), output] {
                user(session, json!(text), json!({"rowSource": "local"}));
            }
        }
        Entry::Reply(text) => assistant(session, json!({"type": "text", "text": text}), "end_turn"),
        Entry::End => {
            for subtype in ["stop_hook_summary", "turn_duration"] {
                linked(session, json!({"type": "system", "subtype": subtype}), json!({}));
            }
        }
        Entry::Interrupted => {
            user(session, json!([{"type": "text", "text": "[Request interrupted by user]"}]), json!({}))
        }
        Entry::ApiError => {
            let content = json!([{"type": "text", "text": "API Error: 400"}]);
            let message = json!({"id": uuid(), "model": "<synthetic>", "role": "assistant", "content": content});
            linked(session, json!({"type": "assistant", "message": message}), json!({"isApiErrorMessage": true}));
        }
        Entry::Injected(text) => user(session, json!([{"type": "text", "text": text}]), json!({"isMeta": true})),
        Entry::Compaction => {
            let parent = session.end.leaf.take();
            let boundary = json!({"logicalParentUuid": parent, "type": "system", "subtype": "compact_boundary"});
            linked(session, boundary, json!({"compactMetadata": {"trigger": "auto", "postTokens": 2861}}));
            let summary = "This session is being continued from a previous conversation that ran out of context.";
            user(session, json!(summary), json!({"isVisibleInTranscriptOnly": true, "isCompactSummary": true}));
        }
        // Nothing is written: only the next entry's parent reveals a rewind.
        Entry::Rewind(turns) => session.end.leaf = session.take_back(turns).leaf,
        Entry::Launch(task) => {
            call(session, "Bash", json!({"command": "make", "run_in_background": true}));
            result(session, "Command running in background", json!({"stdout": "", "backgroundTaskId": task}));
        }
        Entry::StopTask(task, worked) => {
            call(session, "TaskStop", json!({"task_id": task}));
            let content = json!([{"tool_use_id": session.call, "type": "tool_result", "is_error": !worked}]);
            user(session, content, json!({"toolUseResult": {"task_id": task}}));
        }
        Entry::Wake(task) => {
            let origin = json!({"origin": {"kind": "task-notification"}, "promptSource": "system"});
            user(session, json!(task_notification(&task)), origin);
        }
        Entry::LocalCommand(line) => {
            let caveat = "<local-command-caveat>The command below was run directly.</local-command-caveat>";
            let stdout = "<local-command-stdout>Done</local-command-stdout>";
            for (text, meta) in [(caveat, true), (&command_markup(&line), false), (stdout, false)] {
                let message = json!({"type": "user", "message": {"role": "user", "content": text}});
                linked(session, message, json!({"isMeta": meta, "rowSource": "local"}));
            }
        }
        Entry::PromptCommand(line) => {
            user(session, json!(command_markup(&line)), json!({"origin": {"kind": "human"}}));
            write(session, Entry::Injected("The expanded body of the command.".into()));
        }
        Entry::Bookkeeping(text) => {
            let message = json!({"role": "user", "content": [{"type": "text", "text": text}]});
            session.line(&json!({"type": "api-request-blob", "sessionId": session.id, "message": message}));
        }
    }
}

fn command_markup(line: &str) -> String {
    let (name, args) = line.split_once(' ').unwrap_or((line, ""));
    let word = name.trim_start_matches('/');
    format!(
        "<command-message>{word}</command-message>\n<command-name>{name}</command-name>\n<command-args>{args}</command-args>"
    )
}

/// The real entries keep their keys in this order, with `uuid` between `body` and `after`.
fn linked(session: &mut Session, body: Value, after: Value) {
    let id = uuid();
    let mut line = json!({"parentUuid": session.end.leaf.replace(id.clone()), "isSidechain": false});
    let common = json!({
        "userType": "external", "entrypoint": "cli", "cwd": session.cwd, "sessionId": session.id, "version": "2.1.358",
    });
    for fields in [body, json!({"uuid": id, "timestamp": now()}), after, common] {
        merge(&mut line, fields);
    }
    session.line(&line);
}

fn user(session: &mut Session, content: Value, after: Value) {
    let body = json!({"promptId": session.turn, "type": "user", "message": {"role": "user", "content": content}});
    linked(session, body, after);
}

fn assistant(session: &mut Session, block: Value, stop_reason: &str) {
    let usage = json!({
        "input_tokens": 100, "cache_creation_input_tokens": 300, "cache_read_input_tokens": 5000, "output_tokens": 20,
    });
    let message = json!({
        "id": uuid(), "type": "message", "role": "assistant", "model": MODEL, "content": [block],
        "stop_reason": stop_reason, "usage": usage,
    });
    linked(session, json!({"message": message, "type": "assistant"}), json!({}));
}

fn call(session: &mut Session, tool: &str, input: Value) {
    assistant(session, json!({"type": "tool_use", "id": session.call, "name": tool, "input": input}), "tool_use");
}

fn result(session: &mut Session, text: &str, details: Value) {
    let content = json!([{"tool_use_id": session.call, "type": "tool_result", "content": text}]);
    user(session, content, json!({"toolUseResult": details}));
}
