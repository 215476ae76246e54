//! Strict stand-ins for hosted services, written from their documented rules. Each refuses what its service refuses.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::endpoint::{Reply, refusal, serve};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    OpenAi,
    /// Behind a proxy that has only chat completions.
    OpenAiChat,
    Anthropic,
    AnthropicChat,
    Gemini,
    Mistral,
    DeepSeek,
}

/// What the model does, in any API.
enum Said {
    Text(String),
    /// Two calls, whose reasoning must come back.
    Calls,
}

pub struct StandIn {
    pub url: String,
    /// The path, headers and body of each request that it answered.
    pub answered: Arc<Mutex<Vec<(String, HeaderMap, Value)>>>,
    /// In calls.
    pub credit: Arc<AtomicI64>,
    _runtime: Runtime,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn require(holds: bool, message: &str) -> Result<(), Reply> {
    if holds { Ok(()) } else { Err(refusal(400, message)) }
}

/// What both strict modes ask of every part of a schema.
fn is_strict(schema: &Value) -> bool {
    let (keywords, none) = (schema.as_object().unwrap(), serde_json::Map::new());
    let properties = schema["properties"].as_object().unwrap_or(&none);
    let is_closed = schema["type"] != "object"
        || (schema["additionalProperties"] == false
            && items(&schema["required"]).eq(Vec::from_iter(properties.keys().map(|key| json!(key))).iter()));
    is_closed
        && ["oneOf", "maxLength", "minLength", "minimum", "maximum", "maxItems"]
            .iter()
            .all(|keyword| !keywords.contains_key(*keyword))
        && keywords.contains_key("anyOf") != keywords.contains_key("type")
        && properties.values().chain(items(&schema["anyOf"])).chain(schema.get("items")).all(is_strict)
}

fn check_schema(format: &Value, needs_strict: bool) -> Result<(), Reply> {
    let Some(schema) = format.get("schema") else { return Ok(()) };
    require(
        schema["type"] == "object",
        "Invalid schema for response_format 'reply': schema must be a JSON Schema of 'type: \"object\"', got 'type: \"None\"'.",
    )?;
    require(format["strict"] == true || !needs_strict, "response_format.json_schema.strict: Field required")?;
    require(format["strict"] != true || is_strict(schema), "Invalid schema for response_format 'reply'")
}

fn check_openai(body: &Value) -> Result<(), Reply> {
    require(
        body["max_tokens"].is_null(),
        "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    )?;
    for key in ["temperature", "top_p", "stop"] {
        require(body[key].is_null(), &format!("Unsupported value: '{key}' does not support that with this model."))?;
    }
    require(items(&body["tools"]).count() <= 128, "Invalid 'tools': array too long (array_above_max_length).")
}

fn check_chat(service: Service, body: &Value) -> Result<(), Reply> {
    let (format, called) =
        (&body["response_format"], || items(&body["messages"]).filter(|message| message["tool_calls"].is_array()));
    match service {
        Service::OpenAi | Service::OpenAiChat => {
            check_openai(body).and(check_schema(&format["json_schema"], false))?;
            require(
                service == Service::OpenAiChat || body["tools"].is_null(),
                "Function tools with reasoning_effort are not supported for this model",
            )
        }
        Service::Anthropic | Service::AnthropicChat => {
            require(
                body["temperature"].is_null() || body["top_p"].is_null(),
                "`temperature` and `top_p` cannot both be specified for this model.",
            )?;
            require(format["type"] != "json_object", "response_format.type: Input should be 'json_schema'")
                .and(check_schema(&format["json_schema"], true))
        }
        Service::Gemini if !body["seed"].is_null() => Err((
            400,
            json!([{"error": {"code": 400, "message": "Invalid JSON payload received. Unknown name \"seed\": Cannot find field."}}]),
        )),
        Service::Gemini => require(
            called()
                .all(|message| message["tool_calls"][0]["extra_content"]["google"]["thought_signature"] == "signed"),
            "Function call is missing a thought_signature in functionCall parts.",
        ),
        Service::Mistral => {
            match ["seed", "top_k", "max_completion_tokens"].into_iter().find(|key| !body[key].is_null()) {
                Some(key) => Err((
                    422,
                    json!({"object": "error", "message": {"detail": [{"type": "extra_forbidden", "loc": ["body", key], "msg": "Extra inputs are not permitted"}]}}),
                )),
                None => require(items(&body["tools"]).count() <= 128, "Too many tools"),
            }
        }
        Service::DeepSeek => {
            require(format["type"] != "json_schema", "This response_format type is unavailable now")?;
            require(
                format.is_null() || body["messages"].to_string().to_lowercase().contains("json"),
                "Prompt must contain the word 'json' to use response_format",
            )?;
            require(
                called().all(|message| message["reasoning_content"] == "signed"),
                "The `reasoning_content` in the thinking mode must be passed back to the API.",
            )
        }
    }
}

/// The first value that a schema allows, by its last alternative.
fn smallest(schema: &Value) -> Value {
    match (items(&schema["anyOf"]).last(), items(&schema["enum"]).next(), schema["type"].as_str()) {
        (Some(form), ..) => smallest(form),
        (_, Some(value), _) => value.clone(),
        (.., Some("object")) => schema["properties"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, form)| (name.clone(), smallest(form)))
            .collect(),
        (.., Some("array")) => json!([]),
        (.., Some("string")) => "text".into(),
        (.., Some("boolean")) => true.into(),
        (.., Some("null")) => Value::Null,
        _ => 1.into(),
    }
}

fn model(body: &Value, format: &Value, has_results: bool) -> Said {
    let text = body.to_string();
    match text.rsplit_once("Repeat ") {
        _ if body["tools"].is_array() && !has_results => Said::Calls,
        _ if format["schema"].is_object() => Said::Text(smallest(&format["schema"]).to_string()),
        Some((_, rest)) => Said::Text(format!("Final answer: {}", rest.split('.').next().unwrap())),
        None => Said::Text(r#"{"decline": "text"}"#.into()),
    }
}

/// A short prompt counts as 10,000, for round prices. Long ones with equal counts would look cut.
fn prompt_tokens(body: &Value) -> usize {
    10_000 + body.to_string().len().saturating_sub(3000) / 3
}

const IDS: [&str; 2] = ["call00001", "call00002"];
const ARGUMENTS: &str = r#"{"ticket_id": 41}"#;

fn chat(service: Service, body: &Value) -> Result<Value, Reply> {
    check_chat(service, body)?;
    let mut message = match model(
        body,
        &body["response_format"]["json_schema"],
        items(&body["messages"]).any(|message| message["role"] == "tool"),
    ) {
        Said::Text(text) => json!({"content": text}),
        Said::Calls => {
            json!({"content": null, "tool_calls": IDS.map(|id| json!({"id": id, "function": {"name": "get_ticket", "arguments": ARGUMENTS}}))})
        }
    };
    match service {
        Service::Gemini if message["content"].is_null() => {
            message["tool_calls"][0]["extra_content"] = json!({"google": {"thought_signature": "signed"}})
        }
        Service::DeepSeek => message["reasoning_content"] = "signed".into(),
        _ => {}
    }
    let usage = json!({"prompt_tokens": prompt_tokens(body), "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 6000, "cache_write_tokens": 2000}});
    Ok(json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}))
}

fn responses(body: &Value) -> Result<Value, Reply> {
    check_openai(body).and(check_schema(&body["text"]["format"], true))?;
    require(
        body["seed"].is_null() && body["store"] == false && body["max_output_tokens"].as_u64() >= Some(16),
        "unknown_parameter",
    )?;
    require(
        items(&body["tools"]).all(|tool| tool["name"].is_string() && tool["strict"].is_boolean()),
        "Missing required parameter: 'tools[0].name'.",
    )?;
    let count = |kind: &str| items(&body["input"]).filter(|item| item["type"] == kind).count();
    require(
        count("function_call") == 2 * count("reasoning") && count("function_call") == count("function_call_output"),
        "Item was provided without its required 'reasoning' item",
    )?;
    let mut output = vec![json!({"type": "reasoning", "encrypted_content": "signed", "summary": []})];
    match model(body, &body["text"]["format"], count("function_call") > 0) {
        Said::Text(text) => output.push(json!({"type": "message", "content": [{"type": "output_text", "text": text}]})),
        Said::Calls => output.extend(
            IDS.map(|id| json!({"type": "function_call", "call_id": id, "name": "get_ticket", "arguments": ARGUMENTS})),
        ),
    }
    let usage = json!({"input_tokens": prompt_tokens(body), "output_tokens": 10, "input_tokens_details": {"cached_tokens": 6000, "cache_write_tokens": 2000}});
    Ok(json!({"status": "completed", "output": output, "usage": usage}))
}

fn messages(headers: &HeaderMap, body: &Value) -> Result<Value, Reply> {
    require(headers.contains_key("anthropic-version") && body["max_tokens"].is_u64(), "max_tokens: Field required")?;
    for key in ["temperature", "top_p", "seed"] {
        require(body[key].is_null(), &format!("`{key}` is deprecated for this model."))?;
    }
    require(items(&body["messages"]).all(|message| message["role"] != "system"), "Unexpected role \"system\"")?;
    let format = &body["output_config"]["format"];
    require(
        format.is_null() || (is_strict(&format["schema"]) && format.to_string().len() < 8000),
        "The compiled grammar is too large",
    )?;
    let signature = rtin_core::Digest::of(json!([body["system"], body["tools"]]).to_string()).hex();
    let blocks = |kind: &'static str| {
        items(&body["messages"])
            .flat_map(|message| items(&message["content"]))
            .filter(move |block| block["type"] == kind)
    };
    require(
        blocks("thinking").all(|block| block["signature"] == *signature),
        "Invalid `signature` in `thinking` block",
    )?;
    require(
        blocks("tool_use").count() == 2 * blocks("thinking").count()
            && blocks("tool_use").count() == blocks("tool_result").count(),
        "Expected `thinking`",
    )?;
    let mut content = vec![json!({"type": "thinking", "thinking": "Hmm.", "signature": signature})];
    match model(body, format, blocks("tool_result").count() > 0) {
        Said::Text(text) => content.push(json!({"type": "text", "text": text})),
        Said::Calls => content.extend(
            IDS.map(|id| json!({"type": "tool_use", "id": id, "name": "get_ticket", "input": {"ticket_id": 41}})),
        ),
    }
    let usage = json!({"input_tokens": prompt_tokens(body) - 8000, "cache_read_input_tokens": 6000, "cache_creation_input_tokens": 2000, "output_tokens": 10});
    Ok(json!({"content": content, "stop_reason": "end_turn", "usage": usage}))
}

fn out_of_credit(service: Service) -> Reply {
    match service {
        Service::OpenAi => (429, json!({"error": {"type": "insufficient_quota"}})),
        Service::OpenAiChat => (429, json!({"error": {"type": "billing_not_active"}})),
        Service::Anthropic | Service::AnthropicChat => {
            refusal(400, "Your credit balance is too low to access the Anthropic API.")
        }
        Service::Gemini => (
            429,
            json!([{"error": {"message": "Your prepayment credits are depleted", "status": "RESOURCE_EXHAUSTED"}}]),
        ),
        Service::Mistral | Service::DeepSeek => refusal(402, "Insufficient Balance"),
    }
}

impl StandIn {
    pub fn start(service: Service) -> Self {
        let (answered, credit) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicI64::new(i64::MAX)));
        let (log, left) = (Arc::clone(&answered), Arc::clone(&credit));
        let (origin, runtime) =
            serve(Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: String| async move {
                let body: Value = serde_json::from_str(&body).unwrap_or_default();
                let reply = match (uri.path(), service) {
                    ("/v1/chat/completions", _) => chat(service, &body),
                    ("/v1/responses", Service::OpenAi) => responses(&body),
                    ("/v1/messages", Service::Anthropic) => messages(&headers, &body),
                    _ => Err(refusal(404, "Not found")),
                };
                let (status, reply) = match reply {
                    Ok(_) if left.fetch_sub(1, Ordering::Relaxed) <= 0 => out_of_credit(service),
                    Ok(reply) => {
                        log.lock().unwrap().push((uri.path().to_owned(), headers, body));
                        (200, reply)
                    }
                    Err(refused) => refused,
                };
                (StatusCode::from_u16(status).unwrap(), reply.to_string())
            }));
        Self { url: format!("{origin}/v1"), answered, credit, _runtime: runtime }
    }
}
