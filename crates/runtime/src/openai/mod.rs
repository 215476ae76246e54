//! Any endpoint with OpenAI's chat or Responses API, or Anthropic's Messages. It needs no Hub and no tokenizer, so its pin is only declared.

pub(crate) mod client;
mod credentials;
pub(crate) mod dialect;
mod embeddings;
mod messages;
mod probe;
mod refusal;
mod responses;
mod strict;
mod turns;
pub(crate) mod wire;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use rtin_core::model::{Completion, Input, Model, ModelError, PromptSize, Request, Serving};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::{ModelTable, SchemaForm};

use self::client::Client;
use self::dialect::Dialect;
pub use self::embeddings::EndpointEmbedder;
use self::probe::Probe;
use self::refusal::Refusal;
use crate::RuntimeError;
use crate::server::Placement;

pub struct Endpoint {
    pin: Pin,
    client: Client,
    dialect: Dialect,
    /// Some servers load their model only when it is first called.
    has_answered: AtomicBool,
}

impl Endpoint {
    pub async fn open(table: &ModelTable, placement: &Placement) -> Result<Self, RuntimeError> {
        let client = Client::of(&table.runtime)?;
        let mut pin = Pin { revision: table.revision.clone(), ..Pin::named(&table.id, "openai", Assurance::Declared) };
        let found = Probe { client: &client, table, placement }.run().await?;
        pin.settings.extend(found.iter().flat_map(Dialect::forms));
        let dialect = found
            .unwrap_or_else(|| Dialect::presumed(table, table.runtime.api.or(client.api_in_url).unwrap_or_default()));
        pin.settings.extend(dialect.settings(table));
        // Many servers do not say, and then each call's reply shows whether it fitted.
        if let Some(listing) = client.list_models().await {
            pin.max_context_tokens = wire::read_context(&listing, &table.id);
        }
        Ok(Self { pin, client, dialect, has_answered: AtomicBool::new(false) })
    }
}

#[async_trait]
impl Model for Endpoint {
    fn pin(&self) -> &Pin {
        &self.pin
    }

    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError> {
        Ok(PromptSize::estimate(input.prompt))
    }

    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        if request.settings.top_p.is_some_and(|share| share < 1.0)
            && self.dialect.unsent.contains("top_p")
            && !self.dialect.unsent.contains("temperature")
        {
            return Err(ModelError::Unavailable("the server does not take `top_p` for this model; remove it".into()));
        }
        let mut completion =
            match self.client.try_complete(self.dialect.api, &self.dialect.body(&self.pin.model_id, request)).await {
                Ok(completion) => completion,
                // Such a refusal depends on the schema's size, and so would fall on the rows of one condition.
                Err(failure)
                    if failure.refusal == Some(Refusal::Schema) && self.dialect.schemas != SchemaForm::AsWritten =>
                {
                    return Err(ModelError::Unavailable(self.client.explain(failure.trouble).to_string()));
                }
                Err(failure) => return Err(self.client.explain(failure.trouble)),
            };
        self.dialect.finish(request, &mut completion);
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(completion)
    }

    fn serving(&self) -> Serving {
        let start = self.has_answered.load(Ordering::Relaxed).then_some(0);
        Serving { start, ..Serving::default() }
    }
}
