//! A solver turns a question into a reply. Each is one file, whose `SOLVER` the list below names.

use async_trait::async_trait;
use rtin_core::meter::{Call, Meter, Reply, Stop};
use rtin_core::metric::Metrics;
use rtin_core::model::{Finish, Message};
use rtin_core::transcript::Packet;

use crate::Question;

macro_rules! solvers {
    ($($name:ident),+ $(,)?) => {
        $(mod $name;)+
        static ALL: &[(&str, &dyn Solver)] = &[$((stringify!($name), &$name::SOLVER)),+];
    };
}

solvers![chat, refine, likelihood, recorded, program];

#[async_trait]
pub trait Solver: Sync {
    /// The calls that one sample makes. The meter refuses any more. `None` where the study states the bound.
    fn calls(&self) -> Option<u32>;

    /// Draws the sample with this number. `None` when it reached no reply.
    async fn solve(&self, question: &Question, sample: u32, meter: &dyn Meter) -> Result<Option<Sample>, Stop>;

    /// The name of the rate at which [`Self::second_answer`] passes.
    fn second_metric(&self) -> Option<&'static str> {
        None
    }

    /// Another reading of the same calls, which is scored beside the sample's text.
    fn second_answer(&self, _sample: &Sample) -> Option<String> {
        None
    }
}

/// One answer to a task.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub text: String,
    pub is_cut_off: bool,
    /// What its steps handed to one another.
    pub packets: Vec<Packet>,
    /// What the solver measured on the way.
    pub metrics: Metrics,
}

impl Sample {
    pub fn whole(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl From<Reply> for Sample {
    fn from(reply: Reply) -> Self {
        Self { is_cut_off: reply.finish == Finish::Length, ..Self::whole(reply.text) }
    }
}

pub fn named(name: &str) -> Option<&'static dyn Solver> {
    ALL.iter().find(|(known, _)| *known == name).map(|(_, solver)| *solver)
}

/// Those that a study can name. A program goes by the name of its table.
pub fn names() -> Vec<&'static str> {
    ALL.iter().map(|(name, _)| *name).filter(|name| *name != rtin_core::program::ID).collect()
}

/// One call to the condition's model. `step` names it in the transcript, and its seed derives from that name.
pub async fn ask(meter: &dyn Meter, step: &str, sample: u32, messages: Vec<Message>) -> Result<Reply, Stop> {
    let (step, prompt) = (step.to_owned(), messages.into());
    meter.call(Call { role: "main", step, sample, prompt, without_catalog: None, schema: None, max_tokens: None }).await
}
