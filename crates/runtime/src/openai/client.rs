//! Requests to one server, with deadlines and bounded patience.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use rtin_core::model::{Completion, ModelError, Usage};
use rtin_core::study::RuntimeTable;
use rtin_core::text::{counted, root_cause};
use serde_json::Value;
use url::Url;

use super::wire::{self, Refusal};
use crate::RuntimeError;

const MAX_REPLY_BYTES: usize = 64 << 20;
const LISTING_PATIENCE: Duration = Duration::from_secs(5);
const BUSY_RETRIES: usize = 8;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub struct Client {
    http: reqwest::Client,
    completions: Url,
    /// Kept to strike it from any message in which a server repeats it.
    key: Option<String>,
    resting_calls: AtomicU32,
}

/// Why a request gave nothing.
#[derive(Debug)]
pub enum Trouble {
    /// It never reached the server.
    Unreachable(String),
    /// The connection broke with it in flight.
    Broken(String),
    Answered(ModelError),
}

enum Setback {
    Busy { message: String, retry_after: Option<Duration> },
    Final(Trouble),
}

fn failed(message: String, usage: Option<Usage>) -> Trouble {
    Trouble::Answered(ModelError::Failed { message, usage })
}

pub fn backoff(times: usize) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(250)).with_jitter().with_max_times(times).build()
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

/// Counts a call for as long as it waits on a busy server, even if it is abandoned.
struct Resting<'a>(&'a AtomicU32);

impl Drop for Resting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Client {
    /// For the table's `url`, with the key that `api_key_env` names.
    pub fn of(runtime: &RuntimeTable) -> Result<Self, RuntimeError> {
        let key = runtime.api_key_env.as_ref().map(|variable| {
            let key = std::env::var(variable).unwrap_or_default().trim().to_owned();
            let unset = format!("the variable {variable} is not set; export the key in it");
            if key.is_empty() { Err(RuntimeError::setting("runtime.api_key_env", unset)) } else { Ok(key) }
        });
        Self::new(runtime.url.as_deref().unwrap_or(""), key.transpose()?, runtime.timeout())
    }

    pub fn new(base: &str, key: Option<String>, timeout: Duration) -> Result<Self, RuntimeError> {
        let completions = completions_url(base).map_err(|error| RuntimeError::setting("runtime.url", error))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = &key {
            let mut header = HeaderValue::try_from(format!("Bearer {key}")).map_err(|_| {
                RuntimeError::setting("runtime.api_key_env", "the variable holds no key; export one in it")
            })?;
            header.set_sensitive(true);
            headers.insert(AUTHORIZATION, header);
        }
        let mut http =
            crate::http::client().default_headers(headers).redirect(reqwest::redirect::Policy::none()).timeout(timeout);
        if matches!(completions.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            http = http.no_proxy();
        }
        Ok(Self { http: http.build()?, completions, key, resting_calls: AtomicU32::new(0) })
    }

    /// The server without any credentials or query that the URL carries.
    pub fn origin(&self) -> String {
        self.completions.origin().ascii_serialization()
    }

    /// `path` is taken from the root that holds `/v1`.
    fn url(&self, path: &str) -> Url {
        let mut url = self.completions.clone();
        let base = self.completions.path().trim_end_matches("/chat/completions");
        url.set_path(&match path.strip_prefix("/v1") {
            Some(rest) => format!("{base}{rest}"),
            None => format!("{}{path}", base.trim_end_matches("/v1")),
        });
        url
    }

    /// Says so while calls wait on a busy server.
    pub fn delay(&self) -> Option<String> {
        let resting = self.resting_calls.load(Ordering::Relaxed);
        (resting > 0)
            .then(|| format!("its server is busy, with {} waiting to try again", counted(resting.into(), "call")))
    }

    pub async fn is_healthy(&self, patience: Duration) -> Result<bool, Trouble> {
        match self.http.get(self.url("/health")).timeout(patience).send().await {
            // A server that is up can refuse the key, which the next request reports.
            Ok(response) => Ok(!response.status().is_server_error()),
            Err(error) if error.is_connect() => Err(Trouble::Unreachable(root_cause(&error.without_url()))),
            Err(_) => Ok(false),
        }
    }

    /// `None` unless the server answers at once.
    pub async fn list_models(&self) -> Option<Value> {
        let text =
            tokio::time::timeout(LISTING_PATIENCE, self.exchange(&self.url("/v1/models"), None)).await.ok()?.ok()?;
        serde_json::from_str(&text).ok()
    }

    /// A GET, or a POST of `body`, that is answered in JSON.
    pub async fn ask(&self, path: &str, body: Option<&Value>) -> Result<Value, Trouble> {
        let (text, _) = self.send(&self.url(path), body.map(Value::to_string).as_deref()).await?;
        serde_json::from_str(&text).map_err(|_| failed(format!("{path} is not answered in JSON"), Some(Usage::NOTHING)))
    }

    pub async fn complete(&self, body: &str) -> Result<Completion, Trouble> {
        let (text, waited) = self.send(&self.completions, Some(body)).await?;
        let completion = wire::read_completion(&text, || self.redacted(&text)).map_err(Trouble::Answered)?;
        Ok(Completion { waited, network_bytes: Some((body.len() + text.len()) as u64), ..completion })
    }

    fn redacted(&self, text: &str) -> String {
        self.key.as_ref().map_or(text.to_owned(), |key| text.replace(key, "[key]"))
    }

    /// Tries again only where the server did no work, so that no call goes uncharged. Also returns the time waited.
    async fn send(&self, url: &Url, body: Option<&str>) -> Result<(String, Duration), Trouble> {
        let (began, mut waits) = (Instant::now(), backoff(BUSY_RETRIES));
        loop {
            let waited = began.elapsed();
            let (message, retry_after) = match self.exchange(url, body).await {
                Ok(text) => return Ok((text, waited)),
                Err(Setback::Final(trouble)) => return Err(trouble),
                Err(Setback::Busy { message, retry_after }) => (message, retry_after),
            };
            let Some(wait) = waits.next().map(|own| retry_after.unwrap_or(own)) else {
                return Err(failed(message, Some(Usage::NOTHING)));
            };
            if wait > LONGEST_WAIT {
                let cause = format!("{}: {message}; it asks for {} s of rest", self.origin(), wait.as_secs());
                return Err(Trouble::Answered(ModelError::Unavailable(cause)));
            }
            tracing::warn!("{} is busy ({message}); waiting before trying again", self.origin());
            self.resting_calls.fetch_add(1, Ordering::Relaxed);
            let _resting = Resting(&self.resting_calls);
            tokio::time::sleep(wait).await;
        }
    }

    async fn exchange(&self, url: &Url, body: Option<&str>) -> Result<String, Setback> {
        let broken = |error: reqwest::Error| {
            Setback::Final(match (error.is_connect(), error.is_timeout()) {
                (true, _) => Trouble::Unreachable(root_cause(&error.without_url())),
                (_, true) => failed("no reply came within `timeout_seconds`".into(), None),
                _ => Trouble::Broken(format!("the connection broke: {}", root_cause(&error.without_url()))),
            })
        };
        let request = match body {
            Some(body) => self.http.post(url.clone()).body(body.to_owned()),
            None => self.http.get(url.clone()),
        };
        let mut response = request.send().await.map_err(broken)?;
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            reply.extend_from_slice(&chunk);
            if reply.len() > MAX_REPLY_BYTES {
                return Err(Setback::Final(failed(format!("the reply is longer than {MAX_REPLY_BYTES} bytes"), None)));
            }
        }
        let text = String::from_utf8_lossy(&reply).into_owned();
        if response.status().is_success() {
            return Ok(text);
        }
        let (refusal, message) = wire::read_refusal(response.status(), &self.redacted(&text));
        let error = match refusal {
            Refusal::Busy => return Err(Setback::Busy { message, retry_after: retry_after(response.headers()) }),
            Refusal::Overflow => ModelError::ContextOverflow(message),
            Refusal::Setting(fix) => ModelError::Unavailable(format!("{}: {message}; {fix}", self.origin())),
            Refusal::Request => ModelError::Rejected(message),
            Refusal::Server => ModelError::Failed { message, usage: None },
        };
        Err(Setback::Final(Trouble::Answered(error)))
    }

    /// The trouble as it stands when nobody will restart the server.
    pub fn explain(&self, trouble: Trouble) -> ModelError {
        match trouble {
            Trouble::Unreachable(cause) => ModelError::Unavailable(format!(
                "{} does not answer ({cause}); start the server or correct `url`",
                self.origin()
            )),
            Trouble::Broken(message) => ModelError::Failed { message, usage: None },
            Trouble::Answered(error) => error,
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
