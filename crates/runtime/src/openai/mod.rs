//! Any endpoint that speaks the OpenAI chat API. It needs no Hub and no tokenizer, so its pin is only declared.

pub(crate) mod client;
pub(crate) mod wire;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use rtin_core::model::{Completion, Input, Model, ModelError, PromptSize, Request, Serving};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::{ModelTable, TokenLimitKey};

use self::client::{Client, Trouble};
use self::wire::Dialect;
use crate::RuntimeError;

const CONNECT_RETRIES: usize = 4;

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
            pin.settings.insert("sampling".into(), "the server's own".into());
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
        let body = wire::request_body(&self.pin.model_id, request, self.dialect).to_string();
        let (began, mut waits) = (Instant::now(), client::backoff(CONNECT_RETRIES));
        loop {
            let waited = began.elapsed();
            match (self.client.complete(&body).await, waits.next()) {
                (Ok(completion), _) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(Completion { waited: waited + completion.waited, ..completion });
                }
                (Err(Trouble::Unreachable(_)), Some(wait)) => tokio::time::sleep(wait).await,
                (Err(trouble), _) => return Err(self.client.explain(trouble)),
            }
        }
    }

    fn serving(&self) -> Serving {
        let start = self.has_answered.load(Ordering::Relaxed).then_some(0);
        Serving { start, delay: self.client.delay(), ..Serving::default() }
    }
}
