//! As much of the Responses API as Codex needs.

use serde_json::{Value, json};

use super::model::{News, Query, ToolResult, texts_of};
use super::script::Action;

/// The one model that calls tools directly.
pub const DIRECT_MODEL: &str = "gpt-5.5";
/// Like all the others, it calls them from JavaScript.
pub const CODE_MODE_MODEL: &str = "gpt-6-sol";

pub fn query(body: &Value) -> Query {
    if !body["text"]["format"].is_null() {
        return Query::Chore(r#"{"title": "Lab"}"#);
    }
    let items = body["input"].as_array().expect("a request has input");
    let is_answer =
        |item: &Value| item["role"] == "assistant" || item["type"].as_str().is_some_and(|kind| kind.ends_with("_call"));
    let offset = items.iter().rposition(is_answer).map_or(0, |last| last + 1);
    let mut news = News { offset, ..News::default() };
    for item in &items[offset..] {
        if item["role"] == "user" {
            news.texts.extend(texts_of(&item["content"]));
        } else if let Some(call_id) = item["call_id"].as_str() {
            news.result = Some(ToolResult { call_id: call_id.into(), output: texts_of(&item["output"]).concat() });
        }
    }
    Query::Turn(news)
}

fn items(body: &Value, action: &Action, id: &str) -> Vec<Value> {
    let call_id = format!("call_{id}");
    let custom =
        |name: &str, input: &str| json!({"type": "custom_tool_call", "call_id": call_id, "name": name, "input": input});
    let tool = |name: &str, input: Value| match input {
        _ if body["model"] != DIRECT_MODEL => {
            custom("exec", &format!("const result = await tools.{name}({input}); text(result.output ?? result);"))
        }
        Value::String(input) => custom(name, &input),
        _ => json!({"type": "function_call", "call_id": call_id, "name": name, "arguments": input.to_string()}),
    };
    let mut item = match action {
        Action::Say(text) => json!({
            "type": "message", "role": "assistant", "phase": "final_answer",
            "content": [{"type": "output_text", "text": text}],
        }),
        Action::Run(command) => tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000})),
        Action::Create(path) => {
            tool("apply_patch", json!(format!("*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch\n")))
        }
        Action::Call(name, input) => match name.split_once('.') {
            Some((namespace, name)) => json!({
                "type": "function_call", "call_id": call_id, "namespace": namespace, "name": name,
                "arguments": input.to_string(),
            }),
            None => tool(name, input.clone()),
        },
        Action::Together(calls) => {
            let each = calls.iter().zip('a'..).flat_map(|(call, letter)| items(body, call, &format!("{id}{letter}")));
            if body["model"] == DIRECT_MODEL {
                return each.collect();
            }
            let scripts = each.map(|call| format!("(async () => {{ {} }})()", call["input"].as_str().unwrap()));
            custom("exec", &format!("await Promise.allSettled([{}]);", scripts.collect::<Vec<_>>().join(", ")))
        }
        Action::Fail => unreachable!("a failure has no events"),
    };
    item["id"] = json!(format!("item_{id}"));
    vec![item]
}

pub fn events(body: &Value, action: &Action, id: &str, tokens: u64) -> Vec<Value> {
    let usage = json!({"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10});
    let response = json!({"id": format!("resp_{id}"), "usage": usage});
    let mut events = vec![json!({"type": "response.created", "response": response})];
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    events.extend(items(body, action, id).into_iter().map(done));
    events.push(json!({"type": "response.completed", "response": response}));
    events
}
