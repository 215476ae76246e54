//! The chat completions API, from the server's side. A key that would change the reply is heeded or refused.

use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::response::Response;
use rtin_core::model::{Completion, Finish, Message, Prompt, Speaker, ToolCall, Usage};
use serde_json::{Value, json};

use super::endpoint::{event_stream, json_reply};
use crate::meter::CallOptions;

const HEEDED: [&str; 14] = [
    "model",
    "messages",
    "tools",
    "tool_choice",
    "response_format",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "stop",
    "seed",
    "n",
    "stream",
    "stream_options",
];
/// `parallel_tool_calls` only permits what the model need not do.
const HARMLESS: [&str; 7] =
    ["user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key", "parallel_tool_calls"];
/// Like `model`, these are the study's to set, and frameworks send them unasked.
const IGNORED: [&str; 4] = ["reasoning", "reasoning_effort", "verbosity", "thinking"];
const MOST_CHOICES: f64 = 128.0;

pub struct Asked {
    pub model: Option<String>,
    pub ignored_keys: Vec<&'static str>,
    pub prompt: Prompt,
    pub schema: Option<Arc<Value>>,
    pub max_tokens: Option<u32>,
    pub options: CallOptions,
    pub choices: u32,
    /// The same request then gets the same seed again.
    pub is_seeded: bool,
    pub is_streamed: bool,
    wants_streamed_usage: bool,
}

/// What every part of a reply repeats.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    pub number: u32,
    pub model: &'a str,
    pub created: i64,
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A tool call's, as text.
pub fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn text_of(content: &Value) -> Result<String, String> {
    let part = |part: &Value| part["text"].as_str().map(str::to_owned).ok_or("a message can hold only text".to_owned());
    match content {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => Ok(parts.iter().map(part).collect::<Result<Vec<_>, _>>()?.join("\n")),
        _ => Err("`content` must be text, or a list of text parts".into()),
    }
}

/// A prompt's message holds one tool call, so each call is put just before its result.
fn read_messages(listed: &[Value]) -> Result<Vec<Message>, String> {
    let (mut messages, mut open, mut said) = (Vec::new(), Vec::<ToolCall>::new(), String::new());
    let unanswered = || "each of `tool_calls` needs a tool message after it, with its `tool_call_id`".to_owned();
    for message in listed {
        let content = text_of(&message["content"])?;
        match message["role"].as_str() {
            Some("tool") => {
                let position =
                    open.iter().position(|call| message["tool_call_id"] == *call.id).ok_or_else(unanswered)?;
                let tool_call = Some(open.remove(position));
                messages.push(Message {
                    role: Speaker::Assistant,
                    content: std::mem::take(&mut said),
                    tool_call: tool_call.clone(),
                });
                messages.push(Message { role: Speaker::Tool, content, tool_call });
            }
            _ if !open.is_empty() => return Err(unanswered()),
            Some("assistant") if !items(&message["tool_calls"]).is_empty() => {
                let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
                open.extend(items(&message["tool_calls"]).iter().map(|call| ToolCall {
                    id: text(&call["id"]),
                    echo: None,
                    name: text(&call["function"]["name"]),
                    arguments: arguments(&call["function"]["arguments"]),
                }));
                said = content;
            }
            Some("assistant") => messages.push(Message::new(Speaker::Assistant, content)),
            Some("system" | "developer") => messages.push(Message::new(Speaker::System, content)),
            Some("user") => messages.push(Message::new(Speaker::User, content)),
            _ => return Err("a message's `role` must be system, developer, user, assistant or tool".into()),
        }
    }
    match (messages.is_empty(), open.is_empty()) {
        (_, false) => Err(unanswered()),
        (true, _) => Err("`messages` must list at least one".into()),
        _ => Ok(messages),
    }
}

fn read_schema(format: &Value) -> Result<Option<Value>, String> {
    match (format["type"].as_str(), &format["json_schema"]["schema"]) {
        _ if format.is_null() => Ok(None),
        (Some("text"), _) => Ok(None),
        (Some("json_object"), _) => Ok(Some(json!({"type": "object", "additionalProperties": true}))),
        (Some("json_schema"), schema @ Value::Object(_)) => Ok(Some(schema.clone())),
        _ => Err("`response_format` must be text, json_object, or json_schema with a schema".into()),
    }
}

fn depth(value: &Value) -> usize {
    let inner = items(value).iter().chain(value.as_object().into_iter().flat_map(|object| object.values()));
    1 + inner.map(depth).max().unwrap_or(0)
}

/// Whether the value is what the API takes the key's absence to mean.
fn asks_nothing(key: &str, value: &Value) -> bool {
    [Value::Null, json!({}), json!([])].contains(value)
        || match key {
            "frequency_penalty" | "presence_penalty" | "top_logprobs" => value.as_f64() == Some(0.0),
            "logprobs" | "background" => value == false,
            "truncation" => value == "disabled",
            "modalities" => *value == json!(["text"]),
            _ => false,
        }
}

pub fn read(body: &Value) -> Result<Asked, String> {
    let is_known = |key: &str| HEEDED.contains(&key) || HARMLESS.contains(&key) || IGNORED.contains(&key);
    let keys = body.as_object().ok_or("the body must be a JSON object")?;
    if let Some((key, _)) = keys.iter().find(|(key, value)| !is_known(key) && !asks_nothing(key, value)) {
        return Err(format!("`{key}` is not supported; the study's [model] table sets how the model runs"));
    }
    if depth(body) > 2 * rtin_core::limits::SCHEMA_NESTING {
        return Err("the request is nested too deeply".into());
    }
    let number = |key: &str, range: RangeInclusive<f64>| match &body[key] {
        Value::Null => Ok(None),
        value => (value.as_f64().filter(|number| range.contains(number)).map(Some))
            .ok_or_else(|| format!("`{key}` must be a number from {} to {}", range.start(), range.end())),
    };
    let tool = |tool: &Value| match tool["function"]["name"].is_string() {
        true => Ok(Arc::new(tool["function"].clone())),
        false => Err("each of `tools` must be a function with a name"),
    };
    let tools: Vec<_> = items(&body["tools"]).iter().map(tool).collect::<Result<_, _>>()?;
    let stops = items(&body["stop"]).iter().chain([&body["stop"]]).filter_map(Value::as_str);
    let most = 1.0..=f64::from(u32::MAX);
    Ok(Asked {
        model: body["model"].as_str().map(str::to_owned),
        ignored_keys: IGNORED.into_iter().filter(|key| !asks_nothing(key, &body[key])).collect(),
        schema: read_schema(&body["response_format"])?.map(Arc::new),
        max_tokens: number("max_completion_tokens", most.clone())?
            .or(number("max_tokens", most)?)
            .map(|most| most as u32),
        options: CallOptions {
            wants_likelihood: false,
            temperature: number("temperature", 0.0..=2.0)?,
            top_p: number("top_p", 0.0..=1.0)?,
            stop: stops.filter(|stop| !stop.is_empty()).map(str::to_owned).collect(),
            tool_choice: Some(body["tool_choice"].clone())
                .filter(|choice| !choice.is_null() && choice != "auto" && !tools.is_empty()),
            seed_name: None,
        },
        prompt: Prompt { messages: read_messages(items(&body["messages"]))?, tools },
        choices: number("n", 1.0..=MOST_CHOICES)?.map_or(1, |choices| choices as u32),
        is_seeded: !body["seed"].is_null(),
        is_streamed: body["stream"] == true,
        wants_streamed_usage: body["stream_options"]["include_usage"] == true,
    })
}

/// Some servers give no id, and some templates want one of nine letters and digits.
pub fn call_id(call: &ToolCall, header: Header<'_>, position: usize) -> String {
    if call.id.is_empty() { format!("c{:05}{position:03}", header.number) } else { call.id.clone() }
}

fn choice(header: Header<'_>, index: usize, completion: &Completion) -> (Value, &'static str) {
    let call = |(position, call): (usize, &ToolCall)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let id = call_id(call, Header { number: header.number + index as u32, ..header }, position);
        json!({"index": position, "id": id, "type": "function", "function": function})
    };
    let mut message = json!({"role": "assistant", "content": completion.text});
    if !completion.tool_calls.is_empty() {
        message["tool_calls"] = completion.tool_calls.iter().enumerate().map(call).collect();
    }
    if let Some(reasoning) = &completion.reasoning {
        message["reasoning_content"] = reasoning.as_str().into();
    }
    let finish = match completion.finish {
        Finish::Length => "length",
        Finish::Stop if completion.tool_calls.is_empty() => "stop",
        Finish::Stop => "tool_calls",
    };
    (message, finish)
}

/// Input and output tokens. `None` unless the server counted every call.
pub fn tokens(completions: &[Completion]) -> Option<(u64, u64)> {
    let add = |(input, output), usage: Usage| (input + usage.input_tokens, output + usage.output_tokens);
    completions.iter().try_fold((0, 0), |sums, completion| Some(add(sums, completion.usage?)))
}

/// A stream begins once the call is settled, since a reply that turns out to be over the budget is withheld.
pub fn reply(asked: &Asked, header: Header<'_>, completions: &[Completion]) -> Response {
    let usage = tokens(completions).map(
        |(input, output)| json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output}),
    );
    let whole = |object: &str, choices: Vec<Value>, usage: Option<Value>| {
        let Header { number, model, created } = header;
        json!({"id": format!("chatcmpl-{number}"), "object": object, "created": created, "model": model, "choices": choices, "usage": usage})
    };
    let choices = completions.iter().enumerate().map(|(index, completion)| (index, choice(header, index, completion)));
    if !asked.is_streamed {
        let choices = choices
            .map(|(index, (message, finish))| json!({"index": index, "message": message, "finish_reason": finish}));
        return json_reply(whole("chat.completion", choices.collect(), usage));
    }
    let chunk = |choices, usage| format!("data: {}\n\n", whole("chat.completion.chunk", choices, usage));
    let mut events = String::new();
    for (index, (message, finish)) in choices {
        events += &chunk(vec![json!({"index": index, "delta": message, "finish_reason": null})], None);
        events += &chunk(vec![json!({"index": index, "delta": {}, "finish_reason": finish})], None);
    }
    if asked.wants_streamed_usage {
        events += &chunk(Vec::new(), usage);
    }
    event_stream(events + "data: [DONE]\n\n")
}
