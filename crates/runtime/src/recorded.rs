//! Stands for whatever wrote the replies that a study supplies, so that their rows have a pin.

use async_trait::async_trait;
use rtin_core::manifest::RECORDED;
use rtin_core::model::{Completion, Input, Model, ModelError, PromptSize, Request};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::ModelTable;

pub struct StandIn(Pin);

impl StandIn {
    pub fn new(table: &ModelTable) -> Self {
        Self(Pin::named(&table.id, RECORDED, Assurance::Declared))
    }
}

#[async_trait]
impl Model for StandIn {
    fn pin(&self) -> &Pin {
        &self.0
    }

    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError> {
        Ok(PromptSize::estimate(input.prompt))
    }

    async fn complete(&self, _: &Request) -> Result<Completion, ModelError> {
        Err(ModelError::Unavailable("the recorded runtime has no model to call; give the condition a `model`".into()))
    }
}
