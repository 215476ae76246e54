//! Anthropic's Messages API, as another spelling of a chat completion.

use axum::response::Response;
use rtin_core::model::{Completion, Finish};
use serde_json::{Value, json};

use super::chat::{Asked, Header, call_id, items, tokens};
use super::endpoint::{event_stream, json_reply};

/// A message's tool results come first, and then the rest of it.
fn add_message(messages: &mut Vec<Value>, message: &Value) {
    let (role, content) = (&message["role"], &message["content"]);
    let (mut said, mut calls) = (Vec::new(), Vec::new());
    for block in items(content) {
        match block["type"].as_str() {
            Some("tool_use") => {
                calls.push(json!({"id": block["id"], "function": {"name": block["name"], "arguments": block["input"]}}))
            }
            Some("tool_result") => messages
                .push(json!({"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]})),
            _ => said.push(block.clone()),
        }
    }
    if content.is_string() || !said.is_empty() || !calls.is_empty() {
        messages.push(json!({"role": role, "content": if content.is_string() { content.clone() } else { said.into() }, "tool_calls": calls}));
    }
}

/// Keys that it does not know are left for the chat reader to refuse.
pub fn as_chat(body: Value) -> Value {
    let Value::Object(mut keys) = body else { return body };
    let [system, listed, tools, choice, stops, output, _] =
        ["system", "messages", "tools", "tool_choice", "stop_sequences", "output_config", "cache_control"]
            .map(|key| keys.shift_remove(key).unwrap_or_default());
    let mut messages = Vec::from_iter((!system.is_null()).then(|| json!({"role": "system", "content": system})));
    items(&listed).iter().for_each(|message| add_message(&mut messages, message));
    let function = |tool: &Value| json!({"function": {"name": tool["name"], "description": tool["description"].as_str().unwrap_or(""), "parameters": tool["input_schema"]}});
    let choice = match choice["type"].as_str() {
        Some("any") => "required".into(),
        Some("tool") => json!({"type": "function", "function": {"name": choice["name"]}}),
        other => other.into(),
    };
    let chat = [
        ("messages", messages.into()),
        ("tools", items(&tools).iter().map(function).collect()),
        ("tool_choice", choice),
        ("stop", stops),
        (
            "response_format",
            output.get("format").map(|format| json!({"type": format["type"], "json_schema": format})).into(),
        ),
        ("reasoning_effort", output["effort"].clone()),
        ("n", Value::Null),
    ];
    keys.extend(chat.map(|(key, value)| (key.to_owned(), value)));
    keys.into()
}

fn events_of(index: usize, block: &Value) -> [Value; 3] {
    let mut empty = block.clone();
    let delta = if block["type"] == "text" {
        json!({"type": "text_delta", "text": std::mem::replace(&mut empty["text"], "".into())})
    } else {
        json!({"type": "input_json_delta", "partial_json": std::mem::replace(&mut empty["input"], json!({})).to_string()})
    };
    [
        json!({"type": "content_block_start", "index": index, "content_block": empty}),
        json!({"type": "content_block_delta", "index": index, "delta": delta}),
        json!({"type": "content_block_stop", "index": index}),
    ]
}

pub fn reply(asked: &Asked, header: Header<'_>, completions: &[Completion]) -> Response {
    let (mut blocks, mut reason) = (Vec::new(), "end_turn");
    for completion in completions {
        blocks.extend(
            (!completion.text.is_empty() || completion.tool_calls.is_empty())
                .then(|| json!({"type": "text", "text": completion.text})),
        );
        for (position, call) in completion.tool_calls.iter().enumerate() {
            let input = serde_json::from_str(&call.arguments).ok().filter(Value::is_object).unwrap_or(json!({}));
            blocks.push(
                json!({"type": "tool_use", "id": call_id(call, header, position), "name": call.name, "input": input}),
            );
            reason = "tool_use";
        }
        reason = if completion.finish == Finish::Length { "max_tokens" } else { reason };
    }
    // This API has no way to say that they are unknown.
    let (input_tokens, output_tokens) = tokens(completions).unwrap_or_default();
    let mut message = json!({
    "id": format!("msg_{}", header.number), "type": "message", "role": "assistant", "model": header.model, "content": blocks,
    "stop_reason": reason, "stop_sequence": null, "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    });
    if !asked.is_streamed {
        return json_reply(message);
    }
    let end = json!({"type": "message_delta", "delta": {"stop_reason": message["stop_reason"].take(), "stop_sequence": null}, "usage": message["usage"]});
    message["content"] = json!([]);
    let mut events = vec![json!({"type": "message_start", "message": message})];
    events.extend(blocks.iter().enumerate().flat_map(|(index, block)| events_of(index, block)));
    events.extend([end, json!({"type": "message_stop"})]);
    event_stream(
        events
            .iter()
            .map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or("")))
            .collect(),
    )
}
