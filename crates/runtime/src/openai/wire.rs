//! The bodies of chat requests and replies, as real servers write them.

use reqwest::StatusCode;
use rtin_core::limits;
use rtin_core::model::{Completion, Finish, Input, Message, ModelError, Request, ServedAs, Speaker, ToolCall, Usage};
use rtin_core::text::excerpt;
use serde_json::{Value, json};

/// How vLLM, SGLang, llama-server and hosted APIs say that a prompt is too long.
const OVERFLOW_WORDINGS: [&str; 8] = [
    "maximum context length",
    "longer than the maximum model length",
    "exceeds the maximum allowed length",
    "longer than the model's context length",
    "exceeds the available context size",
    "exceed_context_size_error",
    "context_length_exceeded",
    "prompt is too long",
];

/// No real call comes near this. It keeps sums of reported counts from overflowing.
const MAX_REPORTED_TOKENS: u64 = u32::MAX as u64;

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// Send `max_completion_tokens` in place of `max_tokens`.
    pub completion_limit: bool,
    pub sampling: bool,
}

fn message_body(Message { role, content, tool_call }: &Message) -> Value {
    let mut body = json!({"role": role, "content": content});
    match (role, tool_call) {
        (Speaker::Tool, Some(call)) => body["tool_call_id"] = call.id.as_str().into(),
        (_, Some(ToolCall { id, name, arguments })) => {
            body["tool_calls"] =
                json!([{"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}]);
        }
        (_, None) => {}
    }
    body
}

/// The part of a request that decides the prompt's tokens.
pub fn prompt_body(model: &str, Input { prompt, schema, settings }: Input<'_>) -> Value {
    let mut body = json!({"model": model});
    if settings.base {
        body["prompt"] = prompt.as_text().into();
        return body;
    }
    body["messages"] = prompt.messages.iter().map(message_body).collect();
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        body["parallel_tool_calls"] = false.into();
    }
    if let Some(schema) = schema {
        // Servers ignore any other form of this, and answer 200.
        body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
    }
    if let Some(effort) = &settings.reasoning_effort {
        body["reasoning_effort"] = effort.as_str().into();
    }
    if !settings.chat_template_args.is_empty() {
        body["chat_template_kwargs"] = settings.chat_template_args.clone().into();
    }
    body
}

pub fn request_body(model: &str, request: &Request, dialect: Dialect) -> Value {
    let mut body = prompt_body(model, request.input());
    body[if dialect.completion_limit { "max_completion_tokens" } else { "max_tokens" }] = request.max_tokens.into();
    if !request.stop.is_empty() {
        body["stop"] = request.stop.clone().into();
    }
    if let Some(choice) = &request.tool_choice {
        body["tool_choice"] = choice.clone();
    }
    if dialect.sampling {
        // A value left out would come from the model's own configuration.
        body["temperature"] = request.temperature.into();
        body["top_p"] = request.settings.top_p.unwrap_or(1.0).into();
        body["seed"] = request.seed.into();
        if let Some(top_k) = request.settings.top_k {
            body["top_k"] = top_k.into();
        }
    }
    body
}

pub fn read_usage(usage: &Value) -> Option<Usage> {
    let count = |value: &Value| value.as_u64().filter(|tokens| *tokens <= MAX_REPORTED_TOKENS);
    // No prompt is empty, so a zero is a server that does not count.
    let input_tokens = count(&usage["prompt_tokens"]).filter(|tokens| *tokens > 0)?;
    // Some servers count reasoning in the total only.
    let beyond_prompt = count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(input_tokens);
    let stated_output = count(&usage["completion_tokens"])?;
    let output_tokens = stated_output.max(beyond_prompt);
    let reasoning_tokens = count(&usage["completion_tokens_details"]["reasoning_tokens"])
        .or(count(&usage["reasoning_tokens"]))
        .or(Some(output_tokens - stated_output).filter(|hidden| *hidden > 0));
    Some(Usage {
        input_tokens,
        output_tokens,
        cached_tokens: count(&usage["prompt_tokens_details"]["cached_tokens"]).map(|cached| cached.min(input_tokens)),
        reasoning_tokens: reasoning_tokens.map(|tokens| tokens.min(output_tokens)),
    })
}

fn read_tool_call(call: &Value) -> ToolCall {
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let arguments = match &call["function"]["arguments"] {
        object @ Value::Object(_) => object.to_string(),
        other => text(other),
    };
    ToolCall { id: text(&call["id"]), name: text(&call["function"]["name"]), arguments }
}

/// Reads the body of a 200. `redact` makes text fit to quote in an error.
pub fn read_completion(body: &str, redact: impl Fn(&str) -> String) -> Result<Completion, ModelError> {
    let reply: Value = serde_json::from_str(body).unwrap_or_default();
    let (choice, usage) = (&reply["choices"][0], read_usage(&reply["usage"]));
    let message = &choice["message"];
    let failed = |message| ModelError::Failed { message, usage };
    if !message.is_object() && !choice["text"].is_string() {
        return Err(failed(format!("the reply is no chat completion: {}", excerpt(redact(body).trim(), 200))));
    }
    let finish = match choice["finish_reason"].as_str() {
        Some("stop" | "eos" | "eos_token" | "end_turn" | "stop_sequence" | "tool_calls") => Finish::Stop,
        Some("length" | "max_tokens") => Finish::Length,
        other => {
            return Err(failed(format!(
                "the reply ended with finish_reason {}",
                excerpt(&redact(other.unwrap_or("null")), 40)
            )));
        }
    };
    let content = match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        other => other.as_str().or(choice["text"].as_str()).unwrap_or("").to_owned(),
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
    let label =
        |key: &str| reply[key].as_str().filter(|text| !text.is_empty()).map(|text| excerpt(text, limits::NAME_CHARS));
    Ok(Completion {
        text,
        reasoning,
        tool_calls: message["tool_calls"].as_array().into_iter().flatten().map(read_tool_call).collect(),
        finish,
        usage,
        served_as: ServedAs { name: label("model"), fingerprint: label("system_fingerprint") },
        ..Completion::default()
    })
}

/// The context that a reply to `GET /v1/models` gives for a model, under vLLM's, OpenRouter's or Groq's name for it.
pub fn read_context(listing: &Value, model: &str) -> Option<u32> {
    let card = listing["data"].as_array()?.iter().find(|card| card["id"] == model)?;
    let stated = ["max_model_len", "context_length", "context_window"].iter().find_map(|key| card[key].as_u64())?;
    u32::try_from(stated).ok().filter(|tokens| *tokens > 0)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Overflow,
    Busy,
    NotFound,
    /// The key or the account is refused, and this may mend it.
    Denied(&'static str),
    /// Every call will be refused until the user does this.
    Setting(&'static str),
    Request,
    Server,
}

/// Sorts a reply with an error status, and words it.
pub fn read_refusal(status: StatusCode, body: &str) -> (Refusal, String) {
    let reply: Value = serde_json::from_str(body).unwrap_or_default();
    let stated = [&reply["error"]["message"], &reply["message"], &reply["error"], &reply["detail"]];
    let stated = stated.into_iter().find_map(Value::as_str).unwrap_or(body);
    let lower = body.to_lowercase();
    let says = |words: &str| lower.contains(words);
    let unsupported = says("unsupported") || says("not support");
    let refusal = match status.as_u16() {
        400 | 413 | 422 if OVERFLOW_WORDINGS.into_iter().any(says) => Refusal::Overflow,
        400 | 422 if unsupported && says("max_completion_tokens") => {
            Refusal::Setting("set token_limit_key = \"max_completion_tokens\" under [model.runtime]")
        }
        400 | 422 if unsupported && ["temperature", "top_p", "seed"].into_iter().any(says) => {
            Refusal::Setting("set send_sampling = false under [model.runtime], and use a new --out folder")
        }
        400 | 422 if says("enable-auto-tool-choice") || says("does not support tools") => {
            Refusal::Setting("turn on the server's tool calling, or set calling = \"json\" under [protocol]")
        }
        401 | 403 => Refusal::Denied("check the key in the variable that `api_key_env` names"),
        402 => Refusal::Denied("check the account's balance"),
        429 if says("insufficient_quota") => Refusal::Denied("check the account's balance"),
        300..=399 | 404 | 405 => Refusal::NotFound,
        429 | 502 | 503 | 529 => Refusal::Busy,
        408 | 409 | 500.. => Refusal::Server,
        _ => Refusal::Request,
    };
    let blames_schema = refusal == Refusal::Request && (says("response_format") || says("json_schema"));
    let hint = if blames_schema {
        "; if the server takes no schema, set constrain = \"nothing\" under [protocol]"
    } else {
        ""
    };
    (refusal, format!("HTTP {}: {}{hint}", status.as_u16(), excerpt(stated.trim(), 200)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(message: Value, finish: &str, usage: Value) -> Result<Completion, ModelError> {
        let body = json!({"choices": [{"message": message, "finish_reason": finish}], "usage": usage});
        read_completion(&body.to_string(), str::to_owned)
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
        assert!(matches!(read_completion("<html>", str::to_owned), Err(ModelError::Failed { usage: None, .. })));
    }

    #[test]
    fn sorts_each_servers_refusals() {
        let cases = [
            (400, json!({"error": {"message": "This model's maximum context length is 8 tokens"}}), Refusal::Overflow),
            (
                400,
                json!({"object": "error", "message": "is longer than the model's context length"}),
                Refusal::Overflow,
            ),
            (400, json!({"error": {"type": "exceed_context_size_error"}}), Refusal::Overflow),
            (400, json!({"error": {"message": "bad schema"}}), Refusal::Request),
            (429, json!({"error": {"message": "slow down"}}), Refusal::Busy),
            (500, json!({"error": "out of memory"}), Refusal::Server),
        ];
        for (status, body, refusal) in cases {
            assert_eq!(read_refusal(StatusCode::from_u16(status).unwrap(), &body.to_string()).0, refusal, "{body}");
        }
        let (refusal, _) = read_refusal(StatusCode::BAD_REQUEST, "Unsupported parameter: use 'max_completion_tokens'");
        assert!(matches!(refusal, Refusal::Setting(fix) if fix.contains("token_limit_key")));
    }
}
