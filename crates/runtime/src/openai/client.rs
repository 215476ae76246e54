//! Requests to one server, each sent once and with a deadline.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use rtin_core::model::{Absence, Completion, ModelError, Usage};
use rtin_core::study::RuntimeTable;
use rtin_core::text::root_cause;
use serde_json::Value;
use url::Url;

use super::credentials::Credentials;
use super::wire::{self, Refusal};
use crate::RuntimeError;

const MAX_REPLY_BYTES: usize = 64 << 20;
const LISTING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Client {
    http: reqwest::Client,
    completions: Url,
    credentials: Credentials,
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

fn failed(message: String, usage: Option<Usage>) -> Trouble {
    Trouble::Answered(ModelError::Failed { message, usage })
}

/// A base URL, with or without `/chat/completions`. One with no path at all means `/v1`.
fn completions_url(base: &str) -> Result<Url, url::ParseError> {
    let mut url = Url::parse(base)?;
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/completions");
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
        let credentials = Credentials::of(&completions, key.as_deref())
            .map_err(|_| RuntimeError::setting("runtime.url", "it or the key is too long to keep out of messages"))?;
        Ok(Self { http: http.build()?, completions, credentials })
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
        let text = self.exchange(&self.url(path), body.map(Value::to_string).as_deref()).await?;
        serde_json::from_str(&text).map_err(|_| failed(format!("{path} is not answered in JSON"), Some(Usage::NOTHING)))
    }

    pub async fn complete(&self, body: &Value) -> Result<Completion, Trouble> {
        let url = if body["prompt"].is_string() { self.url("/v1/completions") } else { self.completions.clone() };
        let body = &body.to_string();
        let text = self.exchange(&url, Some(body)).await?;
        let read = wire::read_completion(&text, |quoted| self.credentials.redact_error(quoted));
        let mut completion = read.map_err(Trouble::Answered)?;
        self.credentials.redact_reply(&mut completion);
        Ok(Completion { network_bytes: Some((body.len() + text.len()) as u64), ..completion })
    }

    async fn exchange(&self, url: &Url, body: Option<&str>) -> Result<String, Trouble> {
        let broken = |error: reqwest::Error| match (error.is_connect(), error.is_timeout()) {
            (true, _) => Trouble::Unreachable(root_cause(&error.without_url())),
            (_, true) => failed("no reply came within `timeout_seconds`".into(), None),
            _ => Trouble::Broken(format!("the connection broke: {}", root_cause(&error.without_url()))),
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
                return Err(failed(format!("the reply is longer than {MAX_REPLY_BYTES} bytes"), None));
            }
        }
        let text = String::from_utf8_lossy(&reply).into_owned();
        if response.status().is_success() {
            return Ok(text);
        }
        let (refusal, message) = wire::read_refusal(response.status(), &self.credentials.redact_error(&text));
        let away = |cause, advice: &str| ModelError::TurnedAway {
            message: format!("{}: {message}; {advice}", self.origin()),
            cause,
        };
        let error = match refusal {
            Refusal::Busy => away(Absence::Busy(retry_after(response.headers())), "if that lasts, lower `slots`"),
            Refusal::NotFound => away(Absence::NotFound, "check `url` and the model's `id`"),
            Refusal::Denied(fix) => away(Absence::Denied, fix),
            Refusal::Overflow => ModelError::ContextOverflow(message),
            Refusal::Setting(fix) => ModelError::Unavailable(format!("{}: {message}; {fix}", self.origin())),
            Refusal::Request => ModelError::Rejected(message),
            Refusal::Server => ModelError::Failed { message, usage: None },
        };
        Err(Trouble::Answered(error))
    }

    /// The trouble as it stands when nobody will restart the server.
    pub fn explain(&self, trouble: Trouble) -> ModelError {
        match trouble {
            Trouble::Unreachable(cause) => ModelError::TurnedAway {
                message: format!("{} does not answer ({cause}); start the server or correct `url`", self.origin()),
                cause: Absence::Unreachable,
            },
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
