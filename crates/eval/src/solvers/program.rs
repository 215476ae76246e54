//! The study's own program, which is given what `chat` would send.

use async_trait::async_trait;
use rtin_core::meter::{Meter, Stop};
use rtin_core::program::ProgramRequest;
use serde_json::json;

use crate::{Question, Sample, Solver};

pub static SOLVER: Program = Program;

pub struct Program;

#[async_trait]
impl Solver for Program {
    fn calls(&self) -> Option<u32> {
        None
    }

    async fn solve(&self, question: &Question, sample: u32, meter: &dyn Meter) -> Result<Option<Sample>, Stop> {
        let task = json!({"messages": question.messages(), "schema": null, "input": question.text, "sources": []});
        let exit = meter.run_program(ProgramRequest { sample, text: &question.text, task, tools: None }).await?;
        Ok(exit.printed.map(|text| Sample { is_cut_off: exit.is_cut_off, ..Sample::whole(text) }))
    }
}
