//! Tool calls that a server left in a reply's text, because it has no parser for the model's way of writing them.

use rtin_core::meter::{Reply, Stop};
use rtin_core::model::ToolCall;
use rtin_eval::objects::objects_in;
use serde_json::Value;

/// What models write before a call as an object with its `name`.
const BEFORE_OBJECTS: [&str; 5] = ["<tool_call>", "<toolcall>", "<function_call>", "[TOOL_CALLS]", "<TOOLCALL>"];
/// And before a name that is followed by its arguments as an object.
const BEFORE_NAMES: [&str; 2] = ["<function=", "[TOOL_CALLS]"];
/// These have their arguments in no JSON.
const OF_OTHER_FORMS: [&str; 4] = ["<parameter=", "<parameter name=", "<arg_key>", "```tool_code"];

pub fn has_marker(text: &str) -> bool {
    BEFORE_OBJECTS.iter().chain(&BEFORE_NAMES).any(|marker| text.contains(marker))
}

fn call(name: &str, arguments: &Value) -> ToolCall {
    ToolCall {
        echo: None,
        id: String::new(),
        name: name.to_owned(),
        arguments: arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned),
    }
}

fn calls_in(text: &str) -> Vec<ToolCall> {
    let mut calls = Vec::new();
    for rest in BEFORE_NAMES.iter().flat_map(|marker| text.split(marker).skip(1)) {
        let name = rest.split(['>', '[', '{']).next().unwrap_or("").trim();
        calls.extend(
            objects_in(rest).next().filter(|_| !name.is_empty()).map(|arguments| call(name, &arguments.into())),
        );
    }
    if calls.is_empty()
        && (has_marker(text) || ["{", "[", "```"].iter().any(|start| text.trim_start().starts_with(start)))
    {
        for object in objects_in(text) {
            let arguments = object.get("arguments").or(object.get("parameters"));
            calls.extend(
                object
                    .get("name")
                    .and_then(Value::as_str)
                    .zip(arguments)
                    .map(|(name, arguments)| call(name, arguments)),
            );
        }
    }
    calls
}

/// The reply as a server with the right parser would have given it.
pub fn parsed(reply: Reply) -> Result<Reply, Stop> {
    if !reply.tool_calls.is_empty() {
        return Ok(reply);
    }
    if OF_OTHER_FORMS.iter().any(|marker| reply.text.contains(marker)) {
        let message =
            "the server left a tool call in the reply's text; start it with this model's tool parser (`tool_parser`)"
                .into();
        return Err(Stop::Unrunnable { code: "tool_parser", message });
    }
    let tool_calls = calls_in(&reply.text);
    Ok(if tool_calls.is_empty() { reply } else { Reply { text: String::new(), tool_calls, ..reply } })
}
