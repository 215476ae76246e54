//! One call, with the prompt as it is written.

use async_trait::async_trait;
use rtin_core::meter::{Meter, Stop};

use crate::solvers::ask;
use crate::{Question, Sample, Solver};

pub static SOLVER: Chat = Chat;

pub struct Chat;

#[async_trait]
impl Solver for Chat {
    fn calls(&self) -> Option<u32> {
        Some(1)
    }

    async fn solve(&self, question: &Question, sample: u32, meter: &dyn Meter) -> Result<Option<Sample>, Stop> {
        Ok(Some(ask(meter, "answer", sample, question.messages()).await?.into()))
    }
}
