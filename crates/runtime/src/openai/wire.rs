//! The bodies of chat requests and replies, as real servers write them.

use std::sync::Arc;

use rtin_core::model::{Completion, Finish, Input, ModelError, Request, ToolCall, Usage};
use rtin_core::text::excerpt;
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use super::turns::{self, Turn, items};

/// No real call comes near this. It keeps sums of reported counts from overflowing.
const MAX_REPORTED_TOKENS: u64 = u32::MAX as u64;
/// What a server that sends these in a message with calls wants back. So does one that signs each call.
const ECHOED: [&str; 2] = ["reasoning_content", "reasoning_details"];
const SIGNATURE: &str = "extra_content";

fn add_turn(messages: &mut Vec<Value>, turn: Turn<'_>) {
    let (text, calls, echo) = match turn {
        Turn::Said(said) => return messages.push(json!({"role": said.role, "content": said.content})),
        Turn::Called { text, calls, echo } => (text, calls, echo),
    };
    let mut listed = Vec::new();
    for (ToolCall { id, name, arguments, .. }, _) in &calls {
        let mut call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        echo[SIGNATURE].get(id).into_iter().for_each(|signature| call[SIGNATURE] = signature.clone());
        listed.push(call);
    }
    let mut message = json!({"role": "assistant", "content": text, "tool_calls": listed});
    ECHOED.into_iter().filter(|key| !echo[key].is_null()).for_each(|key| message[key] = echo[key].clone());
    messages.push(message);
    messages
        .extend(calls.iter().map(|(call, result)| json!({"role": "tool", "content": result, "tool_call_id": call.id})));
}

/// Servers ignore any other form of this, and answer 200.
pub fn schema_as_written(schema: &Value) -> Value {
    json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}})
}

/// The part of a request that decides the prompt's tokens.
pub fn prompt_body(model: &str, Input { prompt, schema, settings }: Input<'_>) -> Value {
    let (mut body, mut messages) = (json!({"model": model}), Vec::new());
    if settings.base {
        body["prompt"] = prompt.as_text().into();
        return body;
    }
    turns::of(&prompt.messages).into_iter().for_each(|turn| add_turn(&mut messages, turn));
    body["messages"] = messages.into();
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        body["parallel_tool_calls"] = false.into();
    }
    if let Some(schema) = schema {
        body["response_format"] = schema_as_written(schema);
    }
    if let Some(effort) = &settings.reasoning_effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    if !settings.chat_template_args.is_empty() {
        body["chat_template_kwargs"] = settings.chat_template_args.clone().into();
    }
    body
}

pub fn request_body(model: &str, request: &Request, dialect: &Dialect) -> Value {
    let mut body = prompt_body(model, Input { schema: None, ..request.input() });
    dialect
        .response_format(request)
        .into_iter()
        .filter(|_| !request.settings.base)
        .for_each(|format| body["response_format"] = format);
    body[if dialect.has_completion_limit { "max_completion_tokens" } else { "max_tokens" }] = request.max_tokens.into();
    dialect.stops(request).into_iter().for_each(|stops| body["stop"] = stops);
    if let Some(choice) = &request.tool_choice {
        body["tool_choice"] = choice.clone();
    }
    if let Some(keys) = body.as_object_mut().filter(|_| dialect.unsent.contains("parallel_tool_calls")) {
        keys.shift_remove("parallel_tool_calls");
    }
    dialect.add_sampling(&mut body, request);
    body
}

pub fn count(value: &Value) -> Option<u64> {
    value.as_u64().filter(|tokens| *tokens <= MAX_REPORTED_TOKENS)
}

pub fn read_usage(usage: &Value) -> Option<Usage> {
    usage_from(usage, "prompt_tokens", "completion_tokens")
}

/// `input` and `output` are the names of the two counts.
pub fn usage_from(usage: &Value, input: &str, output: &str) -> Option<Usage> {
    // No prompt is empty, so a zero is a server that does not count.
    let input_tokens = count(&usage[input]).filter(|tokens| *tokens > 0)?;
    // Some servers count reasoning in the total only.
    let beyond_prompt = count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(input_tokens);
    let stated_output = count(&usage[output])?;
    let output_tokens = stated_output.max(beyond_prompt);
    let reasoning_tokens = count(&usage[format!("{output}_details")]["reasoning_tokens"])
        .or(count(&usage["reasoning_tokens"]))
        .or(Some(output_tokens - stated_output).filter(|hidden| *hidden > 0));
    let details = &usage[format!("{input}_details")];
    let cached_tokens = count(&details["cached_tokens"])
        .or(count(&usage["prompt_cache_hit_tokens"]))
        .map(|tokens| tokens.min(input_tokens));
    Some(Usage {
        input_tokens,
        output_tokens,
        cached_tokens,
        cache_write_tokens: count(&details["cache_write_tokens"])
            .map(|tokens| tokens.min(input_tokens - cached_tokens.unwrap_or(0))),
        reasoning_tokens: reasoning_tokens.map(|tokens| tokens.min(output_tokens)),
    })
}

fn read_tool_calls(message: &Value) -> Vec<ToolCall> {
    let mut echo: Map<_, _> = ECHOED
        .into_iter()
        .filter(|key| !message[key].is_null())
        .map(|key| (key.to_owned(), message[key].clone()))
        .collect();
    let signed = items(&message["tool_calls"])
        .filter_map(|call| Some((call["id"].as_str()?.to_owned(), call.get(SIGNATURE)?.clone())));
    echo.extend(
        Some(signed.collect::<Map<_, _>>())
            .filter(|signed| !signed.is_empty())
            .map(|signed| (SIGNATURE.to_owned(), signed.into())),
    );
    let (echo, mut calls) = ((!echo.is_empty()).then(|| Arc::new(echo.into())), Vec::new());
    for call in items(&message["tool_calls"]) {
        let text =
            |value: &Value| if value.is_object() { value.to_string() } else { value.as_str().unwrap_or("").to_owned() };
        calls.push(ToolCall {
            id: text(&call["id"]),
            name: text(&call["function"]["name"]),
            arguments: text(&call["function"]["arguments"]),
            echo: echo.clone(),
        });
    }
    calls
}

pub fn ended_with(reason: Option<&str>, usage: Option<Usage>) -> ModelError {
    ModelError::Failed { message: format!("the reply ended with finish_reason {}", reason.unwrap_or("null")), usage }
}

/// A filter stopped the reply. What came before is kept, and not scored.
pub fn withhold(completion: &mut Completion, cause: &str) {
    let text = std::mem::take(&mut completion.text);
    completion.refusal = Some(if text.is_empty() { cause.to_owned() } else { format!("{cause}: {text}") });
    completion.tool_calls.clear();
}

/// `None` if it is not such a reply.
pub fn read(reply: &Value) -> Option<Result<Completion, ModelError>> {
    let (choice, usage) = (&reply["choices"][0], read_usage(&reply["usage"]));
    let (message, reason) = (&choice["message"], choice["finish_reason"].as_str());
    let filter = reason.filter(|reason| reason.starts_with("content_filter") || *reason == "refusal");
    if !message.is_object() && !choice["text"].is_string() && filter.is_none() {
        return None;
    }
    let finish = match reason {
        Some("length" | "max_tokens" | "model_length") => Finish::Length,
        Some("stop" | "eos" | "eos_token" | "end_turn" | "stop_sequence" | "tool_calls") => Finish::Stop,
        _ if filter.is_some() => Finish::Stop,
        other => return Some(Err(ended_with(other, usage))),
    };
    let refusal = message["refusal"].as_str().filter(|words| !words.is_empty());
    let content = match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other
            .as_str()
            .filter(|text| !text.is_empty())
            .or(refusal)
            .or(choice["text"].as_str())
            .unwrap_or("")
            .to_owned(),
    };
    let (text, inline_reasoning) = rtin_core::reasoning::split(&content);
    let reasoning = ["reasoning", "reasoning_content"]
        .iter()
        .find_map(|name| message[name].as_str().filter(|text| !text.is_empty()));
    let reasoning = reasoning.map(str::to_owned).or(inline_reasoning);
    // A server with no reasoning parser says 0, whatever the model wrote.
    let has_thought = reasoning.as_ref().is_some_and(|text| !text.is_empty());
    let believed = |usage: Usage| usage.reasoning_tokens.filter(|tokens| *tokens > 0 || !has_thought);
    let usage = usage.map(|usage| Usage { reasoning_tokens: believed(usage), ..usage });
    let (tool_calls, refusal) = (read_tool_calls(message), refusal.map(str::to_owned));
    let mut completion = Completion { text, reasoning, tool_calls, finish, refusal, usage, ..Completion::default() };
    filter.into_iter().for_each(|cause| withhold(&mut completion, &excerpt(cause, 200)));
    Some(Ok(completion))
}

/// The context that a reply to `GET /v1/models` gives for a model, under vLLM's, OpenRouter's or Groq's name for it.
pub fn read_context(listing: &Value, model: &str) -> Option<u32> {
    let card = listing["data"].as_array()?.iter().find(|card| card["id"] == model)?;
    let stated = ["max_model_len", "context_length", "context_window"].iter().find_map(|key| card[key].as_u64())?;
    u32::try_from(stated).ok().filter(|tokens| *tokens > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(message: Value, finish: &str, usage: Value) -> Result<Completion, ModelError> {
        super::read(&json!({"choices": [{"message": message, "finish_reason": finish}], "usage": usage})).unwrap()
    }

    #[test]
    fn reasoning_is_charged_and_never_the_reply() {
        let usage = json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40});
        for message in [
            json!({"content": null, "reasoning": "42"}),
            json!({"content": null, "reasoning_content": "42"}),
            json!({"content": "<think>42"}),
            json!({"content": "42</think>"}),
        ] {
            let completion = read(message, "length", usage.clone()).unwrap();
            assert_eq!((completion.text.as_str(), completion.reasoning.as_deref()), ("", Some("42")));
            assert_eq!((completion.finish, completion.usage.unwrap().output_tokens), (Finish::Length, 30));
        }
    }

    #[test]
    fn unknown_usage_is_not_zero_and_an_abort_is_a_charged_failure() {
        for usage in [Value::Null, json!({"prompt_tokens": 0, "completion_tokens": 0}), json!({"prompt_tokens": 3})] {
            assert_eq!(read(json!({"content": "x"}), "stop", usage).unwrap().usage, None);
        }
        let aborted = read(json!({"content": "x"}), "abort", json!({"prompt_tokens": 3, "completion_tokens": 1}));
        assert!(matches!(aborted, Err(ModelError::Failed { usage: Some(Usage { input_tokens: 3, .. }), .. })));
        assert!(super::read(&Value::Null).is_none());
    }
}
