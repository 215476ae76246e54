//! One small request before the first row, which settles what a server takes. While the server refuses it, which
//! costs nothing, the probe gives up what the refusal names.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rtin_core::model::{Message, ModelError, Request, Speaker};
use rtin_core::study::{Api, ModelTable, SchemaForm, Service};
use serde_json::json;

use super::client::{Client, Failure};
use super::dialect::Dialect;
use super::refusal::{Refusal, TOO_MANY_TOOLS};
use super::responses::FEWEST_OUTPUT_TOKENS;
use crate::RuntimeError;
use crate::server::Placement;

const PROMPT: &str = "This is rtinctl's probe. Reply with the JSON object {\"ok\": true}.";
/// Those that matter least come first.
const OPTIONAL_KEYS: [&str; 5] = ["stop", "seed", "top_k", "top_p", "temperature"];
const SHORT_PATIENCE: Duration = Duration::from_secs(15);
const PAUSE: Duration = Duration::from_secs(1);
/// No service has a lower limit.
const SAFE_TOOLS: u32 = 128;

pub struct Probe<'a> {
    pub client: &'a Client,
    pub table: &'a ModelTable,
    pub placement: &'a Placement,
}

fn names(failure: &Failure, key: &str) -> bool {
    failure.words.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == key)
}

/// The dialect without what the refusal names or, if it names nothing, without the next thing that could be at fault.
fn next_to_try(mut dialect: Dialect, request: &Request, failure: &Failure) -> Option<Dialect> {
    let is_sent = |key: &&str| !dialect.unsent.contains(key) && (*key != "top_k" || request.settings.top_k.is_some());
    let named = OPTIONAL_KEYS
        .into_iter()
        .filter(is_sent)
        .find(|key| names(failure, key) || (*key == "seed" && names(failure, "random_seed")));
    let has_schema = request.schema.is_some() && dialect.schemas != SchemaForm::Refused;
    if dialect.api == Api::Chat
        && !dialect.has_completion_limit
        && names(failure, "max_tokens")
        && failure.refusal != Some(Refusal::Schema)
    {
        dialect.has_completion_limit = true;
    } else if has_schema && (failure.refusal == Some(Refusal::Schema) || named.is_none()) {
        dialect.schemas = match dialect.schemas {
            SchemaForm::AsWritten if names(failure, "strict") => SchemaForm::StrictObjects,
            SchemaForm::AsWritten => SchemaForm::Strict,
            SchemaForm::Strict | SchemaForm::StrictObjects if dialect.api == Api::Chat => SchemaForm::JsonObject,
            _ => SchemaForm::Refused,
        };
    } else if named == Some("seed") && failure.words.starts_with("HTTP 422") && !dialect.has_random_seed {
        // Such a server refuses every key that it does not heed, so its taking this one shows that it does.
        dialect.has_random_seed = true;
    } else {
        let key = named.or(OPTIONAL_KEYS.into_iter().find(is_sent))?;
        dialect.unsent.insert(key);
    }
    Some(dialect)
}

impl Probe<'_> {
    fn greeting(&self) -> Request {
        Request {
            prompt: vec![Message::new(Speaker::User, PROMPT)].into(),
            max_tokens: FEWEST_OUTPUT_TOKENS,
            settings: self.table.frozen("", None).settings,
            ..Request::default()
        }
    }

    /// Waits for a hosted service that is busy. Any other server is waited for once the run has begun.
    async fn send(&self, dialect: &Dialect, request: &Request) -> Result<(), Failure> {
        let (body, began) = (dialect.body(&self.table.id, request), Instant::now());
        let patience = match Service::of(self.table) {
            Some(_) if self.placement.is_patient => self.table.runtime.patience(),
            Some(_) => SHORT_PATIENCE.min(self.table.runtime.patience()),
            None => 2 * PAUSE,
        };
        loop {
            let Err(failure) = self.client.try_complete(dialect.api, &body).await else { return Ok(()) };
            let rest = match failure.refusal {
                Some(Refusal::Busy(rest)) => rest.unwrap_or(PAUSE.max(began.elapsed() / 4)),
                Some(Refusal::Server) if Service::of(self.table).is_some() => PAUSE.max(began.elapsed() / 4),
                _ => return Err(failure),
            };
            if began.elapsed().saturating_add(rest) > patience {
                return Err(failure);
            }
            tracing::warn!("waiting for the server of {}: {}", self.table.id, failure.words);
            tokio::time::sleep(rest.max(PAUSE / 20)).await;
        }
    }

    async fn settle(&self, api: Api) -> Result<Dialect, Failure> {
        let (mut dialect, mut first_failure) = (Dialect::presumed(self.table, api), None);
        let object = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "additionalProperties": false});
        loop {
            // A choice among forms is what servers refuse most.
            let schema = match dialect.schemas {
                _ if self.table.base => None,
                SchemaForm::Refused => None,
                SchemaForm::StrictObjects => Some(object.clone()),
                _ => Some(json!({"anyOf": [object]})),
            };
            let request = Request { schema: schema.map(Arc::new), stop: vec!["END".into()], ..self.greeting() };
            let failure = match self.send(&dialect, &request).await {
                // Chat is the last resort, so any answer in it will do.
                Err(failure) if failure.is_unreadable && api == Api::Chat => return Ok(dialect),
                Err(failure) if failure.blames_request() => failure,
                sent => return sent.map(|()| dialect),
            };
            match next_to_try(dialect, &request, &failure) {
                Some(next) => (dialect, first_failure) = (next, first_failure.or(Some(failure))),
                None => return Err(failure),
            }
        }
    }

    async fn with_tools(&self, dialect: &Dialect, count: u32) -> Result<(), Failure> {
        let tool = |number| {
            Arc::new(json!({"name": format!("t{number}"), "parameters": {"type": "object", "properties": {}}}))
        };
        let mut request = self.greeting();
        request.prompt.tools = (0..count).map(tool).collect();
        self.send(dialect, &request).await
    }

    /// A server that has rules of its own may have some for tools too.
    async fn settle_tools(&self, mut dialect: Dialect) -> Result<Dialect, RuntimeError> {
        let is_fussy = dialect != Dialect::presumed(self.table, Api::Chat) || Service::of(self.table).is_some();
        if dialect.api == Api::Chat
            && is_fussy
            && !self.table.base
            && let Err(failure) = self.with_tools(&dialect, 1).await
        {
            if names(&failure, "parallel_tool_calls") {
                dialect.unsent.insert("parallel_tool_calls");
            } else if names(&failure, "reasoning_effort") && self.table.runtime.api.is_none() {
                dialect = self.settle(Api::Responses).await.unwrap_or(dialect);
            }
        }
        if let Some(count) = self.placement.most_tools.filter(|count| *count > SAFE_TOOLS && is_fussy)
            && let Err(failure) = self.with_tools(&dialect, count).await
            && failure.blames_request()
            && self.with_tools(&dialect, 1).await.is_ok()
        {
            return Err(RuntimeError::setting(
                "id",
                format!("with {count} tools, {}; {TOO_MANY_TOOLS}", failure.words),
            ));
        }
        Ok(dialect)
    }

    /// `None` where a server of no known service gives no answer to go by. The run's own calls then show what is wrong.
    pub async fn run(&self) -> Result<Option<Dialect>, RuntimeError> {
        let service = Service::of(self.table);
        let apis = match self.table.runtime.api.or(self.client.api_in_url) {
            Some(stated) => vec![stated],
            None if self.table.base => vec![Api::Chat],
            None => service.map_or(&[Api::Chat, Api::Messages, Api::Responses][..], |service| service.apis).to_vec(),
        };
        let mut last_error = None;
        for api in apis {
            let settling = self.settle(api);
            let settled = if service.is_some() {
                Ok(settling.await)
            } else {
                tokio::time::timeout(SHORT_PATIENCE, settling).await
            };
            let failure = match settled {
                Ok(Ok(dialect)) => return self.settle_tools(dialect).await.map(Some),
                Ok(Err(failure)) => failure,
                Err(_) => return Ok(None),
            };
            let may_have_another = failure.refusal == Some(Refusal::NotFound)
                || (api != Api::Chat && (failure.is_unreadable || failure.blames_request()));
            last_error = Some(self.client.explain(failure.trouble))
                .filter(|error: &ModelError| service.is_some() || matches!(error, ModelError::Unavailable(_)));
            if !may_have_another {
                break;
            }
        }
        last_error.map_or(Ok(None), |error| Err(RuntimeError::Server(error.to_string())))
    }
}
