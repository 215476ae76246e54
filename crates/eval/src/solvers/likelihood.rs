//! Ranks a task's choices by how likely the model finds each after the prompt, as lm-eval does. Nothing is generated.

use async_trait::async_trait;
use rtin_core::meter::{Meter, Stop};
use rtin_core::model::{Message, Speaker};
use rtin_core::transcript::Packet;
use serde_json::json;

use crate::question::letter;
use crate::{Question, Sample, Solver};

/// Whether the option that is likeliest for each of its characters is right. It is lm-eval's `acc_norm`.
const PASSED_BY_LENGTH: &str = "passed_by_length";
const STEP: &str = "choice";

pub static SOLVER: Likelihood = Likelihood;

pub struct Likelihood;

/// The first of the highest.
fn best(scores: &[f64]) -> String {
    let highest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    letter(scores.iter().position(|score| *score == highest).unwrap_or(0)).into()
}

#[async_trait]
impl Solver for Likelihood {
    /// One for each choice.
    fn calls(&self) -> Option<u32> {
        Some(crate::task::MOST_CHOICES as u32)
    }

    async fn solve(&self, question: &Question, _: u32, meter: &dyn Meter) -> Result<Option<Sample>, Stop> {
        let (mut plain, mut by_length) = (Vec::new(), Vec::new());
        for (position, choice) in question.choices.iter().enumerate() {
            let step = format!("{STEP}-{}", letter(position));
            let messages = [question.messages(), vec![Message::new(Speaker::Assistant, choice)]].concat();
            let log_likelihood = meter.log_likelihood(step, messages.into()).await?;
            plain.push(log_likelihood);
            by_length.push(log_likelihood / choice.chars().count().max(1) as f64);
        }
        let packet =
            Packet { cell: STEP.into(), body: json!({"log_likelihoods": plain, "by_length": best(&by_length)}) };
        Ok(Some(Sample { packets: vec![packet], ..Sample::whole(best(&plain)) }))
    }

    fn second_metric(&self) -> Option<&'static str> {
        Some(PASSED_BY_LENGTH)
    }

    fn second_answer(&self, sample: &Sample) -> Option<String> {
        sample.packets.first()?.body["by_length"].as_str().map(str::to_owned)
    }
}
