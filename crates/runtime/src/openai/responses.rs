//! OpenAI's Responses API, with nothing stored at the service.

use std::sync::Arc;

use rtin_core::model::{Completion, Finish, ModelError, Request, ToolCall};
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::turns::{self, Turn, items, text_of};
use super::wire::{ended_with, usage_from, withhold};

pub const FEWEST_OUTPUT_TOKENS: u32 = 16;

fn add_turn(input: &mut Vec<Value>, turn: Turn<'_>) {
    let (text, calls, echo) = match turn {
        Turn::Said(said) => return input.push(json!({"role": said.role, "content": said.content})),
        Turn::Called { text, calls, echo } => (text, calls, echo),
    };
    input.extend(turns::echoed(&echo["output"], "call_id", &calls));
    if !echo["output"].is_array() {
        input.extend((!text.is_empty()).then(|| json!({"role": "assistant", "content": text})));
        input.extend(calls.iter().map(|(call, _)| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})));
    }
    input.extend(
        calls
            .iter()
            .map(|(call, result)| json!({"type": "function_call_output", "call_id": call.id, "output": result})),
    );
}

/// Left out, `strict` would be turned on wherever a tool's schema allows it.
fn tool(tool: &Value) -> Value {
    let parameters = tool.get("parameters").cloned().unwrap_or(json!({"type": "object", "properties": {}}));
    json!({"type": "function", "name": tool["name"], "description": tool["description"].as_str().unwrap_or(""), "parameters": parameters, "strict": false})
}

pub fn request_body(model: &str, request: &Request, dialect: &Dialect) -> Value {
    let mut input = Vec::new();
    turns::of(&request.prompt.messages).into_iter().for_each(|turn| add_turn(&mut input, turn));
    let mut body = json!({"model": model, "input": input, "max_output_tokens": request.max_tokens.max(FEWEST_OUTPUT_TOKENS), "store": false});
    if !request.prompt.tools.is_empty() {
        (body["tools"], body["parallel_tool_calls"]) =
            (request.prompt.tools.iter().map(|listed| tool(listed)).collect(), false.into());
    }
    if let Some(choice) = &request.tool_choice {
        body["tool_choice"] =
            choice.get("function").map_or(choice.clone(), |named| json!({"type": "function", "name": named["name"]}));
    }
    if let Some(schema) = request.schema.as_deref().and_then(|schema| dialect.strict_schema(schema)) {
        body["text"]["format"] = json!({"type": "json_schema", "name": "reply", "schema": schema, "strict": true});
    }
    request.settings.reasoning_effort.iter().for_each(|effort| body["reasoning"]["effort"] = effort.as_str().into());
    dialect.add_sampling(&mut body, request);
    body
}

/// `None` if it is not such a reply.
pub fn read(reply: &Value) -> Option<Result<Completion, ModelError>> {
    let (output, usage) = (
        Some(&reply["output"]).filter(|output| output.is_array())?,
        usage_from(&reply["usage"], "input_tokens", "output_tokens"),
    );
    let (mut completion, mut refusal, mut thought) =
        (Completion { usage, ..Completion::default() }, String::new(), String::new());
    let echo = Some(Arc::new(json!({"output": output})));
    for item in items(output) {
        let [id, name, arguments] = ["call_id", "name", "arguments"].map(|key| item[key].as_str().unwrap_or(""));
        match item["type"].as_str() {
            Some("function_call") => {
                completion.tool_calls.push(ToolCall { echo: echo.clone(), ..ToolCall::new(id, name, arguments) })
            }
            Some("reasoning") => {
                thought += &(text_of(&item["content"], "reasoning_text", "text")
                    + &text_of(&item["summary"], "summary_text", "text"))
            }
            // Remarks on the way are not the answer.
            _ if item["phase"] == "commentary" => thought += &text_of(&item["content"], "output_text", "text"),
            _ => {
                completion.text += &text_of(&item["content"], "output_text", "text");
                refusal += &text_of(&item["content"], "refusal", "refusal");
            }
        }
    }
    [completion.reasoning, completion.refusal] =
        [thought, refusal].map(|text| Some(text).filter(|text| !text.is_empty()));
    completion.text += completion.refusal.as_deref().unwrap_or("");
    match (reply["status"].as_str(), reply["incomplete_details"]["reason"].as_str()) {
        (Some("completed"), _) => {}
        (_, Some("max_output_tokens" | "max_messages" | "reasoning_deadline_exceeded")) => {
            completion.finish = Finish::Length
        }
        (_, Some("content_filter")) => withhold(&mut completion, "content_filter"),
        (status, reason) => {
            return Some(Err(ended_with(reply["error"]["message"].as_str().or(reason).or(status), usage)));
        }
    }
    Some(Ok(completion))
}
