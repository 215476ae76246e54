//! Any endpoint that speaks the OpenAI chat API. It needs no Hub and no tokenizer, so its pin is only declared.

pub(crate) mod client;
mod credentials;
pub(crate) mod wire;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use rtin_core::model::{Completion, Input, Model, ModelError, PromptSize, Request, Serving};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::{ModelTable, TokenLimitKey};

use self::client::Client;
use self::wire::Dialect;
use crate::RuntimeError;

pub struct Endpoint {
    pin: Pin,
    client: Client,
    dialect: Dialect,
    /// Some servers load their model only when it is first called.
    has_answered: AtomicBool,
}

impl Endpoint {
    pub async fn open(table: &ModelTable) -> Result<Self, RuntimeError> {
        let runtime = &table.runtime;
        let dialect = Dialect {
            completion_limit: runtime.token_limit_key == Some(TokenLimitKey::MaxCompletionTokens),
            sampling: runtime.send_sampling.unwrap_or(true),
        };
        let mut pin = Pin { revision: table.revision.clone(), ..Pin::named(&table.id, "openai", Assurance::Declared) };
        if !dialect.sampling {
            pin.settings.insert(rtin_core::pin::lacks::SAMPLING.into(), "the server's own".into());
        }
        let client = Client::of(runtime)?;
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
        let body = wire::request_body(&self.pin.model_id, request, self.dialect);
        let completion = self.client.complete(&body).await.map_err(|trouble| self.client.explain(trouble))?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(completion)
    }

    fn serving(&self) -> Serving {
        let start = self.has_answered.load(Ordering::Relaxed).then_some(0);
        Serving { start, ..Serving::default() }
    }
}
