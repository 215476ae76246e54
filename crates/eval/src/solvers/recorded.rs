//! Replies that the study supplies, such as those in another tool's log. No model is called.

use async_trait::async_trait;
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric};

use crate::{Question, Sample, Solver, unrunnable};

pub static SOLVER: Recorded = Recorded;

pub struct Recorded;

#[async_trait]
impl Solver for Recorded {
    fn calls(&self) -> Option<u32> {
        Some(1)
    }

    async fn solve(&self, question: &Question, sample: u32, _: &dyn Meter) -> Result<Option<Sample>, Stop> {
        let reply =
            question.supplied.get(sample as usize).ok_or_else(|| unrunnable("replies", "this task has too few"))?;
        // What the replies cost was not witnessed.
        let unknown = [
            metric::INPUT_TOKENS,
            metric::OUTPUT_TOKENS,
            metric::REASONING_TOKENS,
            metric::TOTAL_TOKENS,
            metric::INVOCATIONS,
            metric::PEAK_LIVE_TOKENS,
        ];
        let mut metrics: metric::Metrics =
            unknown.map(|name| (name.to_owned(), Metric::Unknown("the reply was supplied".into()))).into();
        metrics.insert(metric::CUT_OFF_RATE.to_owned(), Metric::Ratio(reply.is_cut_off.into(), 1));
        Ok(Some(Sample { text: reply.text.clone(), is_cut_off: reply.is_cut_off, packets: Vec::new(), metrics }))
    }
}
