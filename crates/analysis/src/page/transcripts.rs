//! One task's transcripts, shortened and packed, for the page to unpack when they are asked for.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rtin_core::model::{Completion, Message, ToolCall};
use rtin_core::row::RowRecord;
use rtin_core::text::grouped;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use crate::AnalysisError;

/// Kept at each end of a long message. Its middle is mostly a catalog or a source.
const END_CHARS: usize = 1200;

/// What the page shows of a transcript. Most of a tool-use transcript is schemas, which this passes over.
#[derive(Default, Deserialize)]
pub struct Shown {
    calls: Vec<Call>,
    output: Option<String>,
}

#[derive(Deserialize)]
struct Call {
    step: String,
    sample: u32,
    model: String,
    request: Request,
    served_ms: f64,
    completion: Option<Completion>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Request {
    messages: Vec<Message>,
    #[serde(default)]
    tools: Vec<IgnoredAny>,
}

fn shortened(text: &str) -> String {
    let length = text.chars().count();
    if length <= 3 * END_CHARS {
        return text.to_owned();
    }
    let (start, end): (String, String) =
        (text.chars().take(END_CHARS).collect(), text.chars().skip(length - END_CHARS).collect());
    format!("{start}\n[{} characters left out]\n{end}", grouped((length - 2 * END_CHARS) as u64))
}

fn with_calls<'a>(text: &str, calls: impl IntoIterator<Item = &'a ToolCall>) -> String {
    calls.into_iter().fold(text.to_owned(), |text, call| format!("{text}\n{} {}", call.name, call.arguments))
}

fn of_call(call: &Call, before: &[Message]) -> Value {
    let (prompt, reply) = (&call.request, call.completion.as_ref());
    let same = prompt.messages.iter().zip(before).take_while(|(current, earlier)| current == earlier).count();
    let message = |message: &Message| json!({"role": message.role, "content": shortened(&with_calls(&message.content, &message.tool_call))});
    let usage = reply.and_then(|reply| reply.usage);
    json!({
        "step": call.step,
        "sample": call.sample,
        "model": call.model,
        "earlier_messages": same,
        "messages": prompt.messages[same..].iter().map(message).collect::<Vec<_>>(),
        "tools": prompt.tools.len(),
        "reply": reply.map(|reply| with_calls(&reply.text, &reply.tool_calls)),
        "reasoning": reply.and_then(|reply| reply.reasoning.as_deref()).map(shortened),
        "error": call.error,
        "input_tokens": usage.map(|usage| usage.input_tokens),
        "output_tokens": usage.map(|usage| usage.output_tokens),
        "served_ms": call.served_ms,
    })
}

/// An unreadable transcript has tripped a check, which the page must still be able to show.
pub fn of_row(record: &RowRecord, transcript: Option<Shown>) -> Value {
    let Shown { calls, output } = transcript.unwrap_or_default();
    let before = [&[][..]].into_iter().chain(calls.iter().map(|call| &call.request.messages[..]));
    let calls: Vec<_> = calls.iter().zip(before).map(|(call, before)| of_call(call, before)).collect();
    json!({"details": record.details, "output": output, "calls": calls})
}

pub fn pack(task: &str, rows: Map<String, Value>) -> Result<String, AnalysisError> {
    let mut packed = ZlibEncoder::new(Vec::new(), Compression::default());
    packed.write_all(format!(r#"{{"task":{task},"rows":{}}}"#, Value::Object(rows)).as_bytes())?;
    Ok(BASE64_STANDARD.encode(packed.finish()?))
}
