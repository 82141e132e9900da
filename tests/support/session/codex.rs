//! Codex's rollout: numbered lines, with a new file after each rewind.

use serde_json::{Value, json};

use super::{Entry, Session, merge, now, patch, uuid};

pub const MODEL: &str = "gpt-5.5";

pub fn path(id: &str) -> String {
    let time = jiff::Timestamp::now().strftime("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S");
    format!(".codex/sessions/{time}-{id}.jsonl")
}

pub fn write(session: &mut Session, entry: Entry) {
    if session.end.bytes == 0 {
        meta(session, json!({}));
    }
    match entry {
        Entry::Begin => {
            let attribution = json!({"turn_id": session.turn, "turn_trigger": "user"});
            event(session, "task_started", json!({"turn_attribution": attribution, "model_context_window": 258_400}));
            line(session, "turn_context", json!({"turn_id": session.turn, "cwd": session.cwd}));
        }
        Entry::Prompt(text) | Entry::Absorbed(text) => {
            message(session, "user", "input_text", &text);
            item(session, json!({"type": "UserMessage", "id": uuid(), "content": [{"type": "text", "text": text}]}));
        }
        Entry::Narration(text) => agent_message(session, &text, "commentary"),
        Entry::Call(command) => {
            let arguments = json!({"cmd": command}).to_string();
            let call = json!({"type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": session.call});
            line(session, "response_item", call);
        }
        Entry::Ran { command, output } => {
            execution(session, &command, &output, "unified_exec_startup");
            let result = json!({"type": "function_call_output", "call_id": session.call, "output": output});
            line(session, "response_item", result);
        }
        Entry::Edit(path) => {
            let call = json!({"type": "custom_tool_call", "call_id": session.call, "name": "apply_patch", "input": patch(&path)});
            line(session, "response_item", call);
            let changes = json!({path.to_string_lossy(): {"type": "add", "content": "edited\n"}});
            item(session, json!({"type": "FileChange", "id": session.call, "changes": changes, "status": "completed"}));
        }
        Entry::Shell { command, stdout, stderr } => {
            let output = stdout + &stderr;
            execution(session, &command, &output, "user_shell");
            let text = format!(
                "<user_shell_command>\n<command>\n{command}\n</command>\n<result>\n{output}\n</result>\n</user_shell_command>"
            );
            message(session, "user", "input_text", &text);
        }
        Entry::Reply(text) => {
            agent_message(session, &text, "final_answer");
            let info = json!({"last_token_usage": {"total_tokens": 1010}, "model_context_window": 258_400});
            line(session, "event_msg", json!({"type": "token_count", "info": info}));
        }
        Entry::End => event(session, "task_complete", json!({"last_agent_message": session.reply})),
        Entry::Interrupted => event(session, "turn_aborted", json!({"reason": "interrupted"})),
        Entry::ApiError => {
            event(session, "task_complete", json!({"last_agent_message": null, "error": {"message": "400"}}));
        }
        Entry::Injected(text) | Entry::Bookkeeping(text) => message(session, "user", "input_text", &text),
        Entry::Compaction => {
            line(session, "compacted", json!({"message": "A summary.", "replacement_history": []}));
            item(session, json!({"type": "ContextCompaction", "id": uuid()}));
        }
        Entry::Rewind(turns) => {
            let kept = session.take_back(turns);
            let base =
                json!({"thread_id": session.id, "end_ordinal_exclusive": kept.lines, "end_byte_offset": kept.bytes});
            let name = format!("{}_{}.jsonl", session.path.file_stem().unwrap().display(), uuid());
            session.path.set_file_name(name);
            (session.end.lines, session.end.bytes) = (kept.lines, 0);
            meta(session, json!({"history_base": base}));
        }
        other => panic!("Codex has nothing like {other:?}"),
    }
}

fn line(session: &mut Session, kind: &str, payload: Value) {
    session.line(&json!({"timestamp": now(), "ordinal": session.end.lines, "type": kind, "payload": payload}));
}

fn meta(session: &mut Session, fields: Value) {
    let mut payload = json!({
        "session_id": session.id, "id": session.id, "cwd": session.cwd, "originator": "codex-tui",
        "cli_version": "0.177.4", "source": "cli", "history_mode": "paginated",
    });
    merge(&mut payload, fields);
    line(session, "session_meta", payload);
}

fn event(session: &mut Session, kind: &str, fields: Value) {
    let mut payload = json!({"type": kind, "thread_id": session.id, "turn_id": session.turn});
    merge(&mut payload, fields);
    line(session, "event_msg", payload);
}

fn item(session: &mut Session, item: Value) {
    event(session, "item_completed", json!({"item": item}));
}

fn message(session: &mut Session, role: &str, kind: &str, text: &str) {
    let payload = json!({"type": "message", "id": uuid(), "role": role, "content": [{"type": kind, "text": text}]});
    line(session, "response_item", payload);
}

fn agent_message(session: &mut Session, text: &str, phase: &str) {
    let content = json!([{"type": "Text", "text": text}]);
    item(session, json!({"type": "AgentMessage", "id": uuid(), "content": content, "phase": phase}));
    message(session, "assistant", "output_text", text);
}

fn execution(session: &mut Session, command: &str, output: &str, source: &str) {
    let execution = json!({
        "type": "CommandExecution", "id": session.call, "command": ["/bin/bash", "-lc", command], "source": source,
        "status": "completed", "aggregated_output": output, "exit_code": 0,
    });
    item(session, execution);
}
