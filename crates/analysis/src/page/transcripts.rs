//! Transcripts, shortened and packed a few tasks to a block, as far as the page has room.

use std::collections::BTreeMap;
use std::io::Write;

use rayon::prelude::*;
use rtin_core::model::{Completion, Message, ToolCall};
use rtin_core::text::grouped;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::blocks::{Column, packed};
use crate::AnalysisError;

/// Once the packed transcripts reach this size, later tasks' are left to `rtinctl show`.
const MOST_BYTES: usize = 40 << 20;
/// Past this, the rest of the room is kept for tasks that some rows passed and others did not.
const MOST_BYTES_FOR_ANY_TASK: usize = MOST_BYTES / 2;
/// Before they are shortened and packed.
const BYTES_A_BLOCK: usize = 2 << 20;
const BLOCKS_PACKED_TOGETHER: usize = 16;
/// Kept at each end of a long message. Its middle is mostly a catalog or a source.
const END_CHARS: usize = 1200;

/// What the page shows of a transcript. Most of a tool-use transcript is schemas, which this passes over.
#[derive(Default, Deserialize)]
struct Shown {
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

pub struct RowTranscript {
    pub row: u32,
    pub why: String,
    pub details: BTreeMap<String, Value>,
    pub bytes: Vec<u8>,
}

struct TaskTranscripts {
    task: u32,
    line: String,
    rows: Vec<RowTranscript>,
}

fn of_row(row: RowTranscript) -> Value {
    let Shown { calls, output } = serde_json::from_slice(&row.bytes).unwrap_or_default();
    let before = [&[][..]].into_iter().chain(calls.iter().map(|call| &call.request.messages[..]));
    let calls: Vec<_> = calls.iter().zip(before).map(|(call, before)| of_call(call, before)).collect();
    json!({"details": row.details, "why": row.why, "output": output, "calls": calls})
}

fn pack(number: usize, tasks: Vec<TaskTranscripts>) -> Result<String, AnalysisError> {
    let mut block = Map::new();
    for TaskTranscripts { task, line, rows } in tasks {
        let rows: Map<_, _> = rows.into_iter().map(|row| (row.row.to_string(), of_row(row))).collect();
        let parts = [("task".to_owned(), serde_json::from_str(&line)?), ("rows".to_owned(), rows.into())];
        block.insert(task.to_string(), Map::from_iter(parts).into());
    }
    packed(&format!("tasks-{number}"), &block)
}

/// Takes the tasks in order, and packs their blocks on every core.
pub struct Packer {
    /// The last is still being filled.
    waiting: Vec<Vec<TaskTranscripts>>,
    bytes_in_last: usize,
    blocks_written: usize,
    bytes_written: usize,
    keeps_task: bool,
    block_of_task: Column,
}

impl Packer {
    pub fn new() -> Self {
        Self {
            waiting: Vec::new(),
            bytes_in_last: 0,
            blocks_written: 0,
            bytes_written: 0,
            keeps_task: false,
            block_of_task: Column::new("task-block"),
        }
    }

    pub fn begin_task(
        &mut self,
        task: u32,
        line: &str,
        is_disputed: bool,
        page: &mut impl Write,
    ) -> Result<(), AnalysisError> {
        let is_full = self.bytes_in_last > BYTES_A_BLOCK;
        if is_full && self.waiting.len() == BLOCKS_PACKED_TOGETHER {
            self.write_waiting(page)?;
        }
        self.keeps_task = self.bytes_written < if is_disputed { MOST_BYTES } else { MOST_BYTES_FOR_ANY_TASK };
        if !self.keeps_task {
            return self.block_of_task.push(None::<usize>);
        }
        let transcripts = TaskTranscripts { task, line: line.to_owned(), rows: Vec::new() };
        match self.waiting.last_mut().filter(|_| !is_full) {
            Some(block) => block.push(transcripts),
            None => {
                self.waiting.push(vec![transcripts]);
                self.bytes_in_last = 0;
            }
        }
        self.bytes_in_last += line.len();
        self.block_of_task.push(self.blocks_written + self.waiting.len() - 1)
    }

    /// Whether there is room for the task that was begun last.
    pub fn keeps_task(&self) -> bool {
        self.keeps_task
    }

    pub fn add(&mut self, row: RowTranscript) {
        self.bytes_in_last += row.bytes.len();
        if let Some(task) = self.waiting.last_mut().and_then(|block| block.last_mut()) {
            task.rows.push(row);
        }
    }

    fn write_waiting(&mut self, page: &mut impl Write) -> Result<(), AnalysisError> {
        let (first, waiting) = (self.blocks_written, std::mem::take(&mut self.waiting));
        let blocks: Vec<_> =
            waiting.into_par_iter().enumerate().map(|(offset, tasks)| pack(first + offset, tasks)).collect();
        for block in blocks {
            let block = block?;
            self.blocks_written += 1;
            self.bytes_written += block.len();
            page.write_all(block.as_bytes())?;
        }
        Ok(())
    }

    pub fn finish(mut self, page: &mut impl Write) -> Result<(), AnalysisError> {
        self.write_waiting(page)?;
        Ok(self.block_of_task.write(page)?)
    }
}
