//! As much of the Messages API as Claude Code needs.

use serde_json::{Value, json};

use super::model::{News, Query, ToolResult, texts_of};
use super::script::Action;

pub const SUMMARY: &str = "<summary>The story so far.</summary>";

pub fn query(body: &Value) -> Query {
    let messages = body["messages"].as_array().expect("a request has messages");
    let offset = messages.iter().rposition(|message| message["role"] == "assistant").map_or(0, |last| last + 1);
    let mut news = News { offset, ..News::default() };
    for message in messages[offset..].iter().filter(|message| message["role"] == "user") {
        news.texts.extend(texts_of(&message["content"]).iter().map(|text| unwrap_paste(text)));
        for block in message["content"].as_array().into_iter().flatten() {
            if let Some(call_id) = block["tool_use_id"].as_str() {
                news.result =
                    Some(ToolResult { call_id: call_id.into(), output: texts_of(&block["content"]).concat() });
            }
        }
    }
    if news.texts.iter().any(|text| text.contains("TEXT ONLY") && text.contains("<summary>")) {
        Query::Chore(SUMMARY)
    } else if body["tools"].as_array().is_none_or(Vec::is_empty) {
        Query::Chore(r#"{"title": "Lab"}"#)
    } else {
        Query::Turn(news)
    }
}

/// Takes off the tags that Claude Code puts around a prompt that is one long paste.
fn unwrap_paste(text: &str) -> String {
    let inside = || {
        let (id, rest) = text.trim().strip_prefix("<pasted_content ")?.split_once('\n')?;
        rest.strip_suffix(&format!("</pasted_content {id}"))
    };
    inside().unwrap_or(text).trim().into()
}

pub fn events(body: &Value, action: &Action, id: &str, tokens: u64) -> Vec<Value> {
    let tool = |name: &str, input: &Value| {
        let block = json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop_reason) = match action {
        Action::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Action::Run(command) => tool("Bash", &json!({"command": command})),
        Action::Create(path) => tool("Write", &json!({"file_path": path, "content": "new\n"})),
        Action::Call(name, input) => tool(name, input),
        Action::Together(_) => unimplemented!("only Codex is scripted so"),
        Action::Fail => unreachable!("a failure has no events"),
    };
    let usage = json!({"input_tokens": tokens, "output_tokens": 10});
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": body["model"],
        "content": [], "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]
}
