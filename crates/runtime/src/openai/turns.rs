//! A prompt has each tool call just before its result. This puts the calls of one reply back together, as services that
//! sign their replies want them.

use rtin_core::model::{Message, Speaker, ToolCall};
use serde_json::Value;

pub enum Turn<'a> {
    Said(&'a Message),
    /// What the assistant said, and each call with its result.
    Called {
        text: &'a str,
        calls: Vec<(&'a ToolCall, &'a str)>,
        echo: &'a Value,
    },
}

pub fn of(messages: &[Message]) -> Vec<Turn<'_>> {
    let (mut turns, mut rest) = (Vec::new(), messages);
    while let [message, later @ ..] = rest {
        rest = later;
        let (Some(call), [result @ Message { role: Speaker::Tool, .. }, later @ ..]) = (&message.tool_call, later)
        else {
            turns.push(Turn::Said(message));
            continue;
        };
        rest = later;
        let (answered, own_echo) = ((call, result.content.as_str()), call.echo.as_deref().unwrap_or(&Value::Null));
        match turns.last_mut() {
            Some(Turn::Called { calls, echo, .. })
                if !echo.is_null() && *echo == own_echo && calls.iter().all(|(other, _)| other.id != call.id) =>
            {
                calls.push(answered)
            }
            _ => turns.push(Turn::Called { text: &message.content, calls: vec![answered], echo: own_echo }),
        }
    }
    turns
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The texts under `key`, of the items of one type.
pub fn text_of(list: &Value, kind: &str, key: &str) -> String {
    items(list).filter(|item| item["type"] == kind).filter_map(|item| item[key].as_str()).collect()
}

/// Each part of the reply as it came, without the calls that got no result. `id_key` names a call's id.
pub fn echoed(parts: &Value, id_key: &str, calls: &[(&ToolCall, &str)]) -> Vec<Value> {
    items(parts)
        .filter(|part| part["name"].is_null() || calls.iter().any(|(call, _)| part[id_key] == *call.id))
        .cloned()
        .collect()
}
