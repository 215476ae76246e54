//! The Responses API, without stored state, as another spelling of a chat completion.

use axum::response::Response;
use rtin_core::model::{Completion, Finish};
use serde_json::{Map, Value, json};

use super::chat::{Asked, Header, call_id, items, tokens};
use super::endpoint::{event_stream, json_reply};

fn add_item(messages: &mut Vec<Value>, item: &Value) -> Result<(), String> {
    match item["type"].as_str() {
        None | Some("message") => messages.push(json!({"role": item["role"], "content": item["content"]})),
        Some("function_call") => {
            let call =
                json!({"id": item["call_id"], "function": {"name": item["name"], "arguments": item["arguments"]}});
            match messages.last_mut().filter(|last| last["role"] == "assistant") {
                Some(last) => last["tool_calls"] = items(&last["tool_calls"]).iter().cloned().chain([call]).collect(),
                None => messages.push(json!({"role": "assistant", "tool_calls": [call]})),
            }
        }
        Some("function_call_output") => {
            messages.push(json!({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}));
        }
        Some(other) => return Err(format!("an input of type `{other}` is not supported")),
    }
    Ok(())
}

/// A function's own keys, one level down.
fn nested(tool: &Value) -> Value {
    let fields = tool.as_object().into_iter().flatten().filter(|(key, _)| *key != "type");
    json!({"type": tool["type"], "function": fields.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>()})
}

/// Keys that it does not know are left for the chat reader to refuse.
pub fn as_chat(body: Value) -> Result<Value, String> {
    let Value::Object(mut keys) = body else { return Ok(body) };
    let mut take = |key: &str| keys.shift_remove(key).unwrap_or_default();
    let [instructions, input, tools, choice, text, most, earlier] =
        ["instructions", "input", "tools", "tool_choice", "text", "max_output_tokens", "previous_response_id"]
            .map(&mut take);
    if !earlier.is_null() {
        return Err("`previous_response_id` is not supported; send the whole conversation as `input`".into());
    }
    let mut messages =
        Vec::from_iter(instructions.is_string().then(|| json!({"role": "system", "content": instructions})));
    messages.extend(input.is_string().then(|| json!({"role": "user", "content": input})));
    items(&input).iter().try_for_each(|item| add_item(&mut messages, item))?;
    let format = text.get("format").map(|format| json!({"type": format["type"], "json_schema": format}));
    let chat = [
        ("messages", messages.into()),
        ("tools", items(&tools).iter().map(nested).collect()),
        ("tool_choice", if choice.is_object() { nested(&choice) } else { choice }),
        ("response_format", format.into()),
        ("verbosity", text["verbosity"].clone()),
        ("max_tokens", most),
        ("n", Value::Null),
        ("include", Value::Null),
    ];
    keys.extend(chat.map(|(key, value)| (key.to_owned(), value)));
    Ok(keys.into())
}

fn output(header: Header<'_>, completion: &Completion) -> Vec<Value> {
    let part = json!({"type": "output_text", "text": completion.text, "annotations": [], "logprobs": []});
    let id = format!("msg_{}", header.number);
    let message = json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]});
    let calls = completion.tool_calls.iter().enumerate().map(|(position, call)| {
        let id = call_id(call, header, position);
        json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": call.name, "arguments": call.arguments, "status": "completed"})
    });
    let has_message = !completion.text.is_empty() || completion.tool_calls.is_empty();
    has_message.then_some(message).into_iter().chain(calls).collect()
}

fn with(mut object: Value, more: Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
    object
}

/// Each event's type, less `response.`, and its own keys.
fn events_of(item: &Value) -> Vec<(&'static str, Value)> {
    let added = |empty| {
        ("output_item.added", json!({"item": with(with(item.clone(), empty), json!({"status": "in_progress"}))}))
    };
    let (part, arguments) = (&item["content"][0], &item["arguments"]);
    let mut events = match item["type"] == "message" {
        true => vec![
            added(json!({"content": []})),
            ("content_part.added", json!({"content_index": 0, "part": with(part.clone(), json!({"text": ""}))})),
            ("output_text.delta", json!({"content_index": 0, "delta": part["text"], "logprobs": []})),
            ("output_text.done", json!({"content_index": 0, "text": part["text"], "logprobs": []})),
            ("content_part.done", json!({"content_index": 0, "part": part})),
        ],
        false => vec![
            added(json!({"arguments": ""})),
            ("function_call_arguments.delta", json!({"delta": arguments})),
            ("function_call_arguments.done", json!({"name": item["name"], "arguments": arguments})),
        ],
    };
    events.push(("output_item.done", json!({"item": item})));
    events
}

pub fn reply(asked: &Asked, header: Header<'_>, completions: &[Completion]) -> Response {
    let output: Vec<_> = completions.iter().flat_map(|completion| output(header, completion)).collect();
    let is_cut_off = completions.iter().any(|completion| completion.finish == Finish::Length);
    let status = if is_cut_off { "incomplete" } else { "completed" };
    let usage = tokens(completions).map(|(input, output)| {
        let reported = completions.first().and_then(|completion| completion.usage).unwrap_or_default();
        json!({
            "input_tokens": input, "output_tokens": output, "total_tokens": input + output,
            "input_tokens_details": {"cached_tokens": reported.cached_tokens},
            "output_tokens_details": {"reasoning_tokens": reported.reasoning_tokens},
        })
    });
    let response = json!({
        "id": format!("resp_{}", header.number), "object": "response", "created_at": header.created, "model": header.model,
        "status": status, "incomplete_details": is_cut_off.then(|| json!({"reason": "max_output_tokens"})), "error": null,
        "output": output, "usage": usage, "tools": [], "tool_choice": "auto", "parallel_tool_calls": false,
    });
    if !asked.is_streamed {
        return json_reply(response);
    }
    let begun = with(
        response.clone(),
        json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null}),
    );
    let mut events = vec![("created", json!({"response": begun}))];
    for (index, item) in output.iter().enumerate() {
        let placed = |(kind, event)| (kind, with(event, json!({"output_index": index, "item_id": item["id"]})));
        events.extend(events_of(item).into_iter().map(placed));
    }
    events.push((status, json!({"response": response})));
    let written = |(number, (kind, event)): (usize, (&str, Value))| {
        let kind = format!("response.{kind}");
        format!("event: {kind}\ndata: {}\n\n", with(event, json!({"type": kind, "sequence_number": number})))
    };
    event_stream(events.into_iter().enumerate().map(written).collect())
}
