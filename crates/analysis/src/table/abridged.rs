//! A transcript without its bulk: its schemas, its tools, the messages that a call repeats, and the middle of long ones.
//! What is left is enough both to recount the row and to show it, so a page needs one reading of the ledger.

use rtin_core::model::Message;
use rtin_core::text::grouped;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

/// Kept at each end of a long message. Its middle is mostly a catalog or a source.
const END_CHARS: usize = 1200;

#[derive(Deserialize, Serialize)]
struct Transcript<'a> {
    #[serde(borrow)]
    calls: Vec<Call<'a>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    packets: Option<&'a RawValue>,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
}

#[derive(Deserialize, Serialize)]
struct Call<'a> {
    step: String,
    sample: u32,
    model: String,
    #[serde(borrow)]
    request: Request<'a>,
    admitted_tokens: u64,
    served_ms: f64,
    #[serde(borrow)]
    completion: Option<&'a RawValue>,
    error: Option<String>,
}

#[derive(Deserialize, Serialize)]
struct Request<'a> {
    max_tokens: u32,
    #[serde(borrow, skip_serializing)]
    messages: Vec<&'a RawValue>,
    #[serde(default, skip_serializing)]
    tools: Vec<IgnoredAny>,
    /// These three take the place of those two.
    #[serde(skip_deserializing)]
    earlier_messages: usize,
    #[serde(skip_deserializing)]
    new_messages: Vec<Message>,
    #[serde(skip_deserializing)]
    tool_count: usize,
}

fn shorten(text: &mut String) {
    let length = text.chars().count();
    let cuts = text.char_indices().nth(END_CHARS).zip(text.char_indices().nth_back(END_CHARS - 1));
    if let Some(((head, _), (tail, _))) = cuts.filter(|_| length > 3 * END_CHARS) {
        text.replace_range(
            head..tail,
            &format!("\n[{} characters left out]\n", grouped((length - 2 * END_CHARS) as u64)),
        );
    }
}

/// `None` for a transcript that cannot be read.
pub fn abridge(transcript: &[u8]) -> Option<Box<RawValue>> {
    let mut transcript: Transcript<'_> = serde_json::from_slice(transcript).ok()?;
    let mut before: Vec<&RawValue> = Vec::new();
    for Call { request, .. } in &mut transcript.calls {
        let repeated = request.messages.iter().zip(&before).take_while(|(now, then)| now.get() == then.get()).count();
        for message in &request.messages[repeated..] {
            let mut message: Message = serde_json::from_str(message.get()).ok()?;
            shorten(&mut message.content);
            request.new_messages.push(message);
        }
        (request.earlier_messages, request.tool_count) = (repeated, request.tools.len());
        before = std::mem::take(&mut request.messages);
    }
    to_raw_value(&transcript).ok()
}
