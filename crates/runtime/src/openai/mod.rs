//! Any endpoint that speaks the OpenAI chat API. It needs no Hub and no tokenizer, so its pin is only declared.

mod wire;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use rtin_core::model::{Completion, Model, ModelError, Prompt, PromptSize, Request, Usage};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::{ModelTable, TokenLimitKey};
use rtin_core::text::root_cause;
use url::Url;

use self::wire::{Dialect, Refusal};
use crate::RuntimeError;

const MAX_REPLY_BYTES: usize = 64 << 20;
const BUSY_RETRIES: usize = 8;
const CONNECT_RETRIES: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const NOTHING_USED: Option<Usage> = Some(Usage { input_tokens: 0, output_tokens: 0, cached_tokens: None });

pub struct Endpoint {
    pin: Pin,
    client: reqwest::Client,
    url: Url,
    /// Kept to strike it from any message in which a server repeats it.
    key: Option<String>,
    dialect: Dialect,
}

/// One exchange that did not give a completion.
enum Setback {
    Unreachable(String),
    Busy { message: String, retry_after: Option<Duration> },
    Final(ModelError),
}

/// A base URL, with or without `/chat/completions`. One with no path at all means `/v1`.
fn completions_url(base: &str) -> Result<Url, url::ParseError> {
    let mut url = Url::parse(base)?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    let path = if url.path() == "/" { "/v1" } else { path }.to_owned();
    url.set_path(&format!("{path}/chat/completions"));
    Ok(url)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64())
    };
    Duration::try_from_secs_f64(text.parse().ok().or_else(until_date)?).ok()
}

impl Endpoint {
    pub fn open(table: &ModelTable) -> Result<Self, RuntimeError> {
        let runtime = &table.runtime;
        let bad = |key, problem: String| RuntimeError::Setting { key, problem };
        let url = completions_url(runtime.url.as_deref().unwrap_or(""))
            .map_err(|error| bad("runtime.url", error.to_string()))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let mut key = None;
        if let Some(variable) = &runtime.api_key_env {
            let unusable =
                |why| bad("runtime.api_key_env", format!("the variable {variable} {why}; export the key in it"));
            let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
            if value.is_empty() {
                return Err(unusable("is not set"));
            }
            let mut header = HeaderValue::try_from(format!("Bearer {value}")).map_err(|_| unusable("holds no key"))?;
            header.set_sensitive(true);
            headers.insert(AUTHORIZATION, header);
            key = Some(value);
        }
        let mut client = crate::http::client()
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none())
            .timeout(Duration::from_secs(runtime.timeout_seconds.unwrap_or(600).into()));
        if matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            client = client.no_proxy();
        }
        let dialect = Dialect {
            completion_limit: runtime.token_limit_key == Some(TokenLimitKey::MaxCompletionTokens),
            sampling: runtime.send_sampling.unwrap_or(true),
        };
        let mut pin = Pin { revision: table.revision.clone(), ..Pin::named(&table.id, "openai", Assurance::Declared) };
        if !dialect.sampling {
            pin.settings.insert("sampling".into(), "the server's own".into());
        }
        Ok(Self { pin, client: client.build()?, url, key, dialect })
    }

    /// The server without any credentials or query that the URL carries.
    fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    async fn exchange(&self, body: &[u8]) -> Result<Completion, Setback> {
        let broken = |error: reqwest::Error| match (error.is_connect(), error.is_timeout()) {
            (true, _) => Setback::Unreachable(root_cause(&error.without_url())),
            (_, true) => failed("no reply came within `timeout_seconds`".into()),
            _ => failed(format!("the connection broke: {}", root_cause(&error.without_url()))),
        };
        let mut response = self.client.post(self.url.clone()).body(body.to_vec()).send().await.map_err(broken)?;
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            reply.extend(chunk);
            if reply.len() > MAX_REPLY_BYTES {
                return Err(failed(format!("the reply is longer than {MAX_REPLY_BYTES} bytes")));
            }
        }
        let text = String::from_utf8_lossy(&reply);
        let redacted = || self.key.as_ref().map_or(text.to_string(), |key| text.replace(key, "[key]"));
        if response.status().is_success() {
            let completion = wire::read_completion(&text, redacted).map_err(Setback::Final)?;
            return Ok(Completion { network_bytes: Some((body.len() + reply.len()) as u64), ..completion });
        }
        let (refusal, message) = wire::read_refusal(response.status(), &redacted());
        Err(match refusal {
            Refusal::Overflow => Setback::Final(ModelError::ContextOverflow(message)),
            Refusal::Busy => Setback::Busy { message, retry_after: retry_after(response.headers()) },
            Refusal::Setting(fix) => {
                Setback::Final(ModelError::Unavailable(format!("{}: {message}; {fix}", self.origin())))
            }
            Refusal::Request => Setback::Final(ModelError::Rejected(message)),
            Refusal::Server => failed(message),
        })
    }
}

fn failed(message: String) -> Setback {
    Setback::Final(ModelError::Failed { message, usage: None })
}

#[async_trait]
impl Model for Endpoint {
    fn pin(&self) -> &Pin {
        &self.pin
    }

    async fn prompt_size(&self, prompt: &Prompt) -> Result<PromptSize, ModelError> {
        Ok(PromptSize::estimate(prompt))
    }

    /// Tries again only where the server did no work, so that no call goes uncharged.
    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let body = wire::request_body(&self.pin.model_id, request, self.dialect);
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_jitter();
        let mut connect_waits = backoff.with_max_times(CONNECT_RETRIES).build();
        let mut busy_waits = backoff.with_max_times(BUSY_RETRIES).build();
        let began = Instant::now();
        loop {
            let waited = began.elapsed();
            let wait = match self.exchange(body.as_bytes()).await {
                Ok(completion) => return Ok(Completion { waited, ..completion }),
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Unreachable(cause)) => connect_waits.next().ok_or_else(|| {
                    ModelError::Unavailable(format!(
                        "{} does not answer ({cause}); start the server or correct `url`",
                        self.origin()
                    ))
                })?,
                Err(Setback::Busy { message, retry_after }) => {
                    let Some(wait) = busy_waits.next().map(|own| retry_after.unwrap_or(own)) else {
                        return Err(ModelError::Failed { message, usage: NOTHING_USED });
                    };
                    if wait > LONGEST_WAIT {
                        let seconds = wait.as_secs();
                        return Err(ModelError::Unavailable(format!(
                            "{}: {message}; it asks for {seconds} s of rest",
                            self.origin()
                        )));
                    }
                    tracing::warn!("{} is busy ({message}); waiting before trying again", self.origin());
                    wait
                }
            };
            tokio::time::sleep(wait).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_completions_path() {
        let cases = [
            ("http://localhost:11434", "http://localhost:11434/v1/chat/completions"),
            ("http://localhost/v1/", "http://localhost/v1/chat/completions"),
            ("http://localhost/v1/chat/completions", "http://localhost/v1/chat/completions"),
            ("http://localhost/m?api-version=1", "http://localhost/m/chat/completions?api-version=1"),
        ];
        for (base, full) in cases {
            assert_eq!(completions_url(base).unwrap().as_str(), full);
        }
    }
}
