//! What a model's turn asks for, in either calling mode.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use rtin_core::meter::Reply;
use rtin_core::model::{Finish, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cards::{ASK_USER, Cards, DECLINE, MORE_TOOLS};
use rtin_eval::objects::{Object, objects_in};

/// Without a bound, a small model's last words run into the limit on tokens and the turn is lost.
const CLOSING_CHARS: u32 = 200;
const PLAN_CHARS: u32 = 400;

static SPECIAL_TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"<[|｜][^<>\s]{1,60}[|｜]>|</s>|<end_of_turn>").ok());

#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closing {
    Answer(String),
    Ask(String),
    Decline(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Call {
        route: String,
        arguments: Object,
    },
    Close(Closing),
    MoreTools,
    /// What is wrong, in words for the model.
    Unparsable(&'static str),
}

pub fn without_special_tokens(mut reply: Reply) -> Reply {
    let texts = [&mut reply.text]
        .into_iter()
        .chain(reply.tool_calls.iter_mut().flat_map(|call| [&mut call.name, &mut call.arguments]));
    for (text, pattern) in texts.zip(SPECIAL_TOKEN.iter().cycle()) {
        *text = pattern.replace_all(text, "").into_owned();
    }
    reply
}

fn action_in(object: &Object) -> Option<Action> {
    let given = |key: &str| object.get(key).filter(|value| !value.is_null() && **value != false);
    let text = |key| given(key).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    let call = |route| match given("arguments") {
        None => Action::Call { route, arguments: Object::new() },
        Some(Value::Object(arguments)) => Action::Call { route, arguments: arguments.clone() },
        Some(_) => Action::Unparsable("The arguments must be a JSON object."),
    };
    let closing = |key, kind: fn(String) -> Closing| text(key).map(kind).map(Action::Close);
    let actions = [
        text("call").map(call),
        closing("answer", Closing::Answer),
        closing("ask", Closing::Ask),
        closing("decline", Closing::Decline),
        given(MORE_TOOLS).map(|_| Action::MoreTools),
    ];
    actions.into_iter().flatten().reduce(|_, _| Action::Unparsable("Do one thing in a turn."))
}

/// The first action counts: what follows it was written without its result.
pub fn read_json(text: &str) -> Action {
    objects_in(text)
        .find_map(|object| action_in(&object))
        .unwrap_or(Action::Unparsable("The reply is not one of the JSON objects asked for."))
}

/// Each action, and the call that made it where that can go back to a server.
pub fn read_native(reply: &Reply, cards: &Cards) -> Vec<(Action, Option<ToolCall>)> {
    let text = reply.text.trim();
    if reply.tool_calls.is_empty() {
        let action = match text {
            _ if text.is_empty() || reply.finish != Finish::Stop => {
                Action::Unparsable("The reply is empty or cut off.")
            }
            _ if super::unparsed::has_marker(text) => Action::Unparsable("The call is not valid JSON."),
            _ => Action::Close(Closing::Answer(text.to_owned())),
        };
        return vec![(action, None)];
    }
    let mut actions: Vec<_> = reply.tool_calls.iter().map(|call| read_call(call, cards)).collect();
    // Some servers close the braces of a call that was cut off, so that half an argument looks whole.
    if let Some(last) = actions.last_mut().filter(|_| reply.finish == Finish::Length) {
        *last = (Action::Unparsable("The call was cut off."), None);
    }
    actions
}

pub fn read_call(call: &ToolCall, cards: &Cards) -> (Action, Option<ToolCall>) {
    let written = Some(call.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
    let Ok(arguments) = serde_json::from_str::<Object>(written) else {
        return (Action::Unparsable("The arguments must be a JSON object."), None);
    };
    let text = |key: &str| arguments.get(key).and_then(Value::as_str).unwrap_or("").to_owned();
    let action = match call.name.as_str() {
        ASK_USER => Action::Close(Closing::Ask(text("input_name"))),
        DECLINE => Action::Close(Closing::Decline(text("reason"))),
        MORE_TOOLS => Action::MoreTools,
        name => Action::Call { route: cards.route(name).to_owned(), arguments },
    };
    (action, Some(ToolCall { arguments: written.to_owned(), ..call.clone() }))
}

/// The schema of an object with exactly these keys, in this order.
pub fn form<'a>(keys: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Object = keys.into_iter().map(|(key, schema)| (key.to_owned(), schema)).collect();
    let required: Value = properties.keys().map(String::as_str).collect();
    let keywords = [
        ("type", "object".into()),
        ("properties", properties.into()),
        ("required", required),
        ("additionalProperties", false.into()),
    ];
    keywords.into_iter().collect()
}

pub fn closing_keys() -> [(&'static str, Value); 3] {
    ["answer", "ask", "decline"].map(|key| (key, json!({"type": "string", "maxLength": CLOSING_CHARS})))
}

pub fn any_of(forms: impl IntoIterator<Item = Value>) -> Arc<Value> {
    Arc::new([("anyOf", forms.into_iter().collect::<Value>())].into_iter().collect())
}

/// `calls` gives the schemas of a route and of its arguments.
pub fn turn_schema(calls: impl Iterator<Item = (Value, Value)>, can_widen: bool, plan_first: bool) -> Arc<Value> {
    let calls = calls.map(|(route, arguments)| vec![("call", route), ("arguments", arguments)]);
    let others = closing_keys().into_iter().chain(can_widen.then(|| (MORE_TOOLS, json!({"const": true}))));
    let plan = plan_first.then(|| ("plan", json!({"type": "string", "maxLength": PLAN_CHARS})));
    any_of(calls.chain(others.map(|key| vec![key])).map(|keys| form(plan.clone().into_iter().chain(keys))))
}

/// The actions other than a call or an answer, as native tools.
pub fn control_tools(can_widen: bool) -> Vec<Arc<Value>> {
    let tool = |name, description, input: Option<&str>| {
        let parameters = form(input.map(|input| (input, json!({"type": "string"}))));
        Arc::new(json!({"name": name, "description": description, "parameters": parameters}))
    };
    let mut tools = vec![
        tool(
            ASK_USER,
            "End, and ask for a required input that is missing. Give its name alone, as the tool spells it.",
            Some("input_name"),
        ),
        tool(DECLINE, "End, because no tool fits the request.", Some("reason")),
    ];
    tools.extend(can_widen.then(|| tool(MORE_TOOLS, "Show other tools.", None)));
    tools
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_first_action_however_it_is_wrapped() {
        let call = Action::Call { route: "a.b".into(), arguments: Object::new() };
        let cases = [
            ("```json\n{\"plan\": \"p\", \"call\": \"a.b\", \"answer\": null}\n```", Some(call.clone())),
            ("{\"x\": 1} {\"call\": \"a.b\", \"arguments\": {}}\nResult: {}\n{\"answer\": \"done\"}", Some(call)),
            ("{\"ask\": \"due<|im_end|>\"}", Some(Action::Close(Closing::Ask("due".into())))),
            ("{\"more_tools\": false, \"decline\": true}", Some(Action::Close(Closing::Decline("true".into())))),
            ("{\"ask\": \"due\", \"decline\": \"or this\"}", None),
            ("{\"call\": \"a.b\", \"arguments\": \"x\"}", None),
            ("{\"call\": \"a.b\", \"arguments\": {\"answer\": \"cut\"}, \"", None),
            ("I decline.", None),
        ];
        for (text, expected) in cases {
            let reply =
                without_special_tokens(Reply { text: text.into(), tool_calls: Vec::new(), finish: Finish::Stop });
            let action = Some(read_json(&reply.text)).filter(|action| !matches!(action, Action::Unparsable(_)));
            assert_eq!(action, expected, "{text}");
        }
    }
}
