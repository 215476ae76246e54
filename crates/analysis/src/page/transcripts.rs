//! Transcripts, packed a few tasks to a block, as far as the page has room.

use std::collections::BTreeMap;
use std::io::Write;

use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::blocks::{Column, packed};
use crate::AnalysisError;

/// Once the packed transcripts reach this size, later tasks' are left to `rtinctl show`.
const MOST_BYTES: usize = 40 << 20;
/// Past this, the rest of the room is kept for tasks that some rows passed and others did not.
const MOST_BYTES_FOR_ANY_TASK: usize = MOST_BYTES / 2;
/// Before they are packed.
const BYTES_A_BLOCK: usize = 512 << 10;
const BLOCKS_PACKED_TOGETHER: usize = 16;
#[derive(Serialize)]
pub struct RowTranscript {
    pub why: String,
    pub details: BTreeMap<String, Value>,
    /// `None` if it cannot be read. That has tripped a check, which the page must still be able to show.
    pub abridged: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct TaskTranscripts {
    task: Box<RawValue>,
    rows: BTreeMap<u32, RowTranscript>,
}

/// By the task's position.
type Block = BTreeMap<u32, TaskTranscripts>;

/// Takes the tasks in order, and packs their blocks on every core.
pub struct Packer {
    /// The last is still being filled.
    waiting: Vec<Block>,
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
        let transcripts = TaskTranscripts { task: serde_json::from_str(line)?, rows: BTreeMap::new() };
        match self.waiting.last_mut().filter(|_| !is_full) {
            Some(block) => drop(block.insert(task, transcripts)),
            None => {
                self.waiting.push(Block::from([(task, transcripts)]));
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

    pub fn add(&mut self, row: u32, transcript: RowTranscript) {
        self.bytes_in_last += transcript.abridged.as_ref().map_or(0, |text| text.get().len());
        if let Some(task) = self.waiting.last_mut().and_then(|block| block.values_mut().next_back()) {
            task.rows.insert(row, transcript);
        }
    }

    fn write_waiting(&mut self, page: &mut impl Write) -> Result<(), AnalysisError> {
        let (first, waiting) = (self.blocks_written, std::mem::take(&mut self.waiting));
        let blocks: Vec<_> = waiting
            .into_par_iter()
            .enumerate()
            .map(|(offset, tasks)| packed(&format!("tasks-{}", first + offset), &tasks))
            .collect();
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
