//! Anthropic's Messages API.

use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::model::{Completion, Finish, ModelError, Request, Speaker, ToolCall, Usage};
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::turns::{self, Turn, items, text_of};
use super::wire::{count, ended_with};

/// The last that takes a temperature.
pub const VERSION: &str = "2023-06-01";

/// An empty block is refused.
fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": if text.trim().is_empty() { "(nothing)" } else { text }})
}

/// Thinking is signed together with the system text and the tools, and is refused once they have changed.
fn binding(body: &Value) -> String {
    Digest::of(json!([body["system"], body["tools"]]).to_string()).short()
}

fn add_turn(messages: &mut Vec<Value>, turn: Turn<'_>, binding: &str) {
    let (text, calls, echo) = match turn {
        Turn::Said(said) if said.role == Speaker::System => return,
        Turn::Said(said) => {
            return messages.push(json!({"role": if said.role == Speaker::Assistant { "assistant" } else { "user" }, "content": [text_block(&said.content)]}));
        }
        Turn::Called { text, calls, echo } => (text, calls, echo),
    };
    let mut blocks = turns::echoed(&echo["content"], "id", &calls);
    if echo["binding"] != binding {
        blocks = Vec::from_iter((!text.trim().is_empty()).then(|| text_block(text)));
        for (call, _) in &calls {
            let input = serde_json::from_str(&call.arguments).unwrap_or(json!({}));
            blocks.push(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}));
        }
    }
    let results =
        calls.iter().map(|(call, result)| json!({"type": "tool_result", "tool_use_id": call.id, "content": result}));
    messages.extend([
        json!({"role": "assistant", "content": blocks}),
        json!({"role": "user", "content": results.collect::<Value>()}),
    ]);
}

fn tool(tool: &Value) -> Value {
    let mut schema = tool.get("parameters").filter(|schema| schema.is_object()).cloned().unwrap_or(json!({}));
    schema["type"] = "object".into();
    json!({"name": tool["name"], "description": tool["description"].as_str().unwrap_or(""), "input_schema": schema})
}

fn tool_choice(choice: &Value) -> Value {
    match (choice.as_str(), &choice["function"]["name"]) {
        (Some("none"), _) => json!({"type": "none"}),
        (_, name @ Value::String(_)) => json!({"type": "tool", "name": name, "disable_parallel_tool_use": true}),
        (kind, _) => {
            json!({"type": if kind == Some("required") { "any" } else { "auto" }, "disable_parallel_tool_use": true})
        }
    }
}

pub fn request_body(model: &str, request: &Request, dialect: &Dialect) -> Value {
    let (prompt, cached) = (&request.prompt, json!({"type": "ephemeral"}));
    let mut body = json!({"model": model, "max_tokens": request.max_tokens});
    let system = Vec::from_iter(
        prompt
            .messages
            .iter()
            .filter(|message| message.role == Speaker::System)
            .map(|message| message.content.as_str()),
    )
    .join("\n\n");
    // A write to the cache costs more than plain input, so only what later calls repeat is marked: the system text, a
    // tool loop so far, and all before the last question.
    if !system.trim().is_empty() {
        body["system"] = json!([{"type": "text", "text": system, "cache_control": cached}]);
    }
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(|listed| tool(listed)).collect();
        (body["tool_choice"], body["cache_control"]) =
            (tool_choice(request.tool_choice.as_ref().unwrap_or(&Value::Null)), cached.clone());
    }
    let (mut messages, binding) = (Vec::new(), binding(&body));
    turns::of(&prompt.messages).into_iter().for_each(|turn| add_turn(&mut messages, turn, &binding));
    if let Some(earlier) = messages
        .iter_mut()
        .rev()
        .nth(1)
        .filter(|earlier| prompt.tools.is_empty() && earlier["content"][0]["type"] == "text")
    {
        earlier["content"][0]["cache_control"] = cached;
    }
    body["messages"] = messages.into();
    if let Some(schema) = request.schema.as_deref().and_then(|schema| dialect.strict_schema(schema)) {
        body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
    }
    request
        .settings
        .reasoning_effort
        .iter()
        .for_each(|effort| body["output_config"]["effort"] = effort.as_str().into());
    dialect.stops(request).into_iter().for_each(|stops| body["stop_sequences"] = stops);
    dialect.add_sampling(&mut body, request);
    body
}

/// `input_tokens` leaves out the cache.
fn read_usage(usage: &Value) -> Option<Usage> {
    let (cached_tokens, cache_write_tokens) =
        (count(&usage["cache_read_input_tokens"]), count(&usage["cache_creation_input_tokens"]));
    Some(Usage {
        input_tokens: Some(
            count(&usage["input_tokens"])? + cached_tokens.unwrap_or(0) + cache_write_tokens.unwrap_or(0),
        )
        .filter(|tokens| *tokens > 0)?,
        output_tokens: count(&usage["output_tokens"])?,
        cached_tokens,
        cache_write_tokens,
        reasoning_tokens: count(&usage["output_tokens_details"]["thinking_tokens"]),
    })
}

/// `None` if it is not such a reply. `sent` is the request's body.
pub fn read(reply: &Value, sent: &Value) -> Option<Result<Completion, ModelError>> {
    let (content, usage) = (Some(&reply["content"]).filter(|content| content.is_array())?, read_usage(&reply["usage"]));
    let (text, thinking) = (text_of(content, "text", "text"), text_of(content, "thinking", "thinking"));
    let mut completion =
        Completion { text, reasoning: Some(thinking).filter(|text| !text.is_empty()), usage, ..Completion::default() };
    let echo = Some(Arc::new(json!({"content": content, "binding": binding(sent)})));
    for call in items(content).filter(|block| block["type"] == "tool_use") {
        let [id, name] = ["id", "name"].map(|key| call[key].as_str().unwrap_or(""));
        completion
            .tool_calls
            .push(ToolCall { echo: echo.clone(), ..ToolCall::new(id, name, call["input"].to_string()) });
    }
    match reply["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") => {}
        Some("max_tokens" | "model_context_window_exceeded") => completion.finish = Finish::Length,
        Some("schema_enforcement_failed") => completion.tool_calls.clear(),
        Some("refusal") => {
            let details = reply.get("stop_details").filter(|details| !details.is_null());
            super::wire::withhold(
                &mut completion,
                &details.map_or("refusal".to_owned(), |details| format!("refusal {details}")),
            );
        }
        other => return Some(Err(ended_with(other, usage))),
    }
    Some(Ok(completion))
}
