//! Three calls in one conversation: a draft, a critique of it, and a revision, which is scored.

use async_trait::async_trait;
use rtin_core::meter::{Meter, Stop};
use rtin_core::model::{Message, Speaker};

use crate::solvers::ask;
use crate::{Question, Sample, Solver};

const CRITIQUE: &str = "Check your reply above. List any mistakes in it, or say that there are none.";
const REVISE: &str =
    "Now give your whole reply again, with any mistakes corrected, in the form that was first asked for.";

pub static SOLVER: Refine = Refine;

pub struct Refine;

#[async_trait]
impl Solver for Refine {
    fn calls(&self) -> Option<u32> {
        Some(3)
    }

    async fn solve(&self, question: &Question, sample: u32, meter: &dyn Meter) -> Result<Option<Sample>, Stop> {
        let mut messages = question.messages();
        for (step, follow_up) in [("draft", CRITIQUE), ("critique", REVISE)] {
            let reply = ask(meter, step, sample, messages.clone()).await?;
            messages.push(Message::new(Speaker::Assistant, reply.text));
            messages.push(Message::new(Speaker::User, follow_up));
        }
        Ok(Some(ask(meter, "revision", sample, messages).await?.into()))
    }
}
