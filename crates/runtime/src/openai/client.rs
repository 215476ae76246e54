//! Requests to one server, each sent once and with a deadline.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use rtin_core::limits;
use rtin_core::model::{Absence, Completion, Finish, ModelError, ServedAs, Usage};
use rtin_core::study::{Api, RuntimeTable};
use rtin_core::text::{excerpt, root_cause};
use serde_json::Value;
use url::Url;

use super::credentials::Credentials;
use super::refusal::{self, Refusal};
use super::{messages, responses, wire};
use crate::RuntimeError;

const MAX_REPLY_BYTES: usize = 64 << 20;
const LISTING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Client {
    http: reqwest::Client,
    completions: Url,
    credentials: Credentials,
    /// The Messages API has a header of its own for it.
    key: Option<HeaderValue>,
    /// Where the URL ends with the path of one that is not chat.
    pub api_in_url: Option<Api>,
}

/// A trouble, with what a probe can learn from it.
pub struct Failure {
    pub trouble: Trouble,
    pub refusal: Option<Refusal>,
    /// Those of the refusal.
    pub words: String,
    /// Whether the server answered, but not as its API does.
    pub is_unreadable: bool,
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        Self { trouble, refusal: None, words: String::new(), is_unreadable: false }
    }
}

impl Failure {
    pub fn blames_request(&self) -> bool {
        matches!(self.refusal, Some(Refusal::Setting(_) | Refusal::Schema | Refusal::Request))
    }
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

/// A base URL, with or without an API's own path. One with no path at all means `/v1`.
fn completions_url(base: &str) -> Result<Url, url::ParseError> {
    let mut url = Url::parse(base)?;
    let path = url
        .path()
        .trim_end_matches('/')
        .trim_end_matches("/chat/completions")
        .trim_end_matches("/completions")
        .trim_end_matches("/embeddings")
        .trim_end_matches("/messages")
        .trim_end_matches("/responses");
    let path = if url.path() == "/" { "/v1" } else { path }.to_owned();
    url.set_path(&format!("{path}/chat/completions"));
    Ok(url)
}

/// `key` is the setting that names the variable.
fn value_in(variable: &str, key: &'static str) -> Result<String, RuntimeError> {
    let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if value.is_empty() {
        Err(RuntimeError::setting(key, format!("the variable {variable} is not set; export the key in it")))
    } else {
        Ok(value)
    }
}

fn secret_header(value: &str, key: &'static str) -> Result<HeaderValue, RuntimeError> {
    let mut header = HeaderValue::try_from(value)
        .map_err(|_| RuntimeError::setting(key, "the variable holds no key; export one in it"))?;
    header.set_sensitive(true);
    Ok(header)
}

impl Client {
    /// For the table's `url`, with the key that `api_key_env` names.
    pub fn of(runtime: &RuntimeTable) -> Result<Self, RuntimeError> {
        let key = runtime.api_key_env.as_ref().map(|variable| value_in(variable, "runtime.api_key_env")).transpose()?;
        let mut more = Vec::new();
        for (name, variable) in runtime.headers.iter().flatten() {
            let name = HeaderName::try_from(name)
                .map_err(|_| RuntimeError::setting("runtime.headers", format!("`{name}` is not a header's name")))?;
            more.push((name, value_in(variable, "runtime.headers")?));
        }
        Self::with_headers(runtime.url.as_deref().unwrap_or(""), key, &more, runtime.timeout())
    }

    pub fn new(base: &str, key: Option<String>, timeout: Duration) -> Result<Self, RuntimeError> {
        Self::with_headers(base, key, &[], timeout)
    }

    fn with_headers(
        base: &str,
        key: Option<String>,
        more: &[(HeaderName, String)],
        timeout: Duration,
    ) -> Result<Self, RuntimeError> {
        let completions = completions_url(base).map_err(|error| RuntimeError::setting("runtime.url", error))?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = &key {
            headers.insert(AUTHORIZATION, secret_header(&format!("Bearer {key}"), "runtime.api_key_env")?);
        }
        for (name, value) in more {
            headers.insert(name, secret_header(value, "runtime.headers")?);
        }
        let mut http =
            crate::http::client().default_headers(headers).redirect(reqwest::redirect::Policy::none()).timeout(timeout);
        if matches!(completions.host_str(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            http = http.no_proxy();
        }
        let credentials =
            Credentials::of(&completions, key.iter().chain(more.iter().map(|(_, value)| value)).cloned().collect())
                .map_err(|_| {
                    RuntimeError::setting("runtime.url", "it or the key is too long to keep out of messages")
                })?;
        let path = base.split('?').next().unwrap_or(base).trim_end_matches('/');
        let api_in_url = [("/messages", Api::Messages), ("/responses", Api::Responses)]
            .into_iter()
            .find_map(|(end, api)| path.ends_with(end).then_some(api));
        let key = key.map(|key| secret_header(&key, "runtime.api_key_env")).transpose()?;
        Ok(Self { http: http.build()?, completions, credentials, key, api_in_url })
    }

    /// The server without any credentials or query that the URL carries.
    pub fn origin(&self) -> String {
        self.completions.origin().ascii_serialization()
    }

    /// `path` is taken from the root that holds `/v1`.
    pub(super) fn url(&self, path: &str) -> Url {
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
        let text = self
            .exchange(&self.url(path), body.map(Value::to_string).as_deref())
            .await
            .map_err(|failure| failure.trouble)?;
        serde_json::from_str(&text).map_err(|_| failed(format!("{path} is not answered in JSON"), Some(Usage::NOTHING)))
    }

    pub async fn complete(&self, api: Api, body: &Value) -> Result<Completion, Trouble> {
        self.try_complete(api, body).await.map_err(|failure| failure.trouble)
    }

    pub async fn try_complete(&self, api: Api, body: &Value) -> Result<Completion, Failure> {
        let url = match api {
            Api::Messages => self.url("/v1/messages"),
            Api::Responses => self.url("/v1/responses"),
            Api::Chat if body["prompt"].is_string() => self.url("/v1/completions"),
            Api::Chat => self.completions.clone(),
        };
        let sent = &body.to_string();
        let text = match self.exchange(&url, Some(sent)).await {
            Err(Failure { refusal: Some(Refusal::Filtered), words, .. }) => {
                return Ok(Completion { refusal: Some(words), ..Completion::default() });
            }
            Err(Failure { refusal: Some(Refusal::CutOff), .. }) => {
                return Ok(Completion { finish: Finish::Length, ..Completion::default() });
            }
            text => text?,
        };
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        let read = match api {
            Api::Chat => wire::read(&reply),
            Api::Responses => responses::read(&reply),
            Api::Messages => messages::read(&reply, body),
        };
        let unreadable = |words: &str, usage| Failure {
            is_unreadable: true,
            ..failed(excerpt(self.credentials.redact_error(words).trim(), 240), usage).into()
        };
        let mut completion = match read {
            Some(Ok(completion)) => completion,
            Some(Err(ModelError::Failed { message, usage })) => return Err(unreadable(&message, usage)),
            _ => {
                return Err(unreadable(
                    &format!("the reply is no chat completion: {text}"),
                    wire::read_usage(&reply["usage"]),
                ));
            }
        };
        let label = |key: &str| {
            reply[key].as_str().filter(|text| !text.is_empty()).map(|text| excerpt(text, limits::NAME_CHARS))
        };
        completion.served_as = ServedAs { name: label("model"), fingerprint: label("system_fingerprint") };
        self.credentials.redact_reply(&mut completion);
        Ok(Completion { network_bytes: Some((sent.len() + text.len()) as u64), ..completion })
    }

    pub(super) async fn exchange(&self, url: &Url, body: Option<&str>) -> Result<String, Failure> {
        let broken = |error: reqwest::Error| match (error.is_connect(), error.is_timeout()) {
            (true, _) => Trouble::Unreachable(root_cause(&error.without_url())),
            (_, true) => failed("no reply came within `timeout_seconds`".into(), None),
            _ => Trouble::Broken(format!("the connection broke: {}", root_cause(&error.without_url()))),
        };
        let mut request = match body {
            Some(body) => self.http.post(url.clone()).body(body.to_owned()),
            None => self.http.get(url.clone()),
        };
        if url.path().ends_with("/messages") {
            request = self.key.iter().fold(request.header("anthropic-version", messages::VERSION), |request, key| {
                request.header("x-api-key", key)
            });
        }
        let mut response = request.send().await.map_err(broken)?;
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            reply.extend_from_slice(&chunk);
            if reply.len() > MAX_REPLY_BYTES {
                return Err(failed(format!("the reply is longer than {MAX_REPLY_BYTES} bytes"), None).into());
            }
        }
        let text = String::from_utf8_lossy(&reply).into_owned();
        if response.status().is_success() {
            return Ok(text);
        }
        let (refusal, message) =
            refusal::read(response.status(), response.headers(), &self.credentials.redact_error(&text));
        let away = |cause, advice: &str| ModelError::TurnedAway {
            message: format!("{}: {message}; {advice}", self.origin()),
            cause,
        };
        let error = match refusal {
            Refusal::Busy(rest) => away(Absence::Busy(rest), "if that lasts, lower `slots`"),
            Refusal::NotFound => away(Absence::NotFound, "check `url` and the model's `id`"),
            Refusal::Denied(fix) => away(Absence::Denied, fix),
            Refusal::Overflow => ModelError::ContextOverflow(message.clone()),
            Refusal::Setting(fix) | Refusal::Account(fix) => {
                ModelError::Unavailable(format!("{}: {message}; {fix}", self.origin()))
            }
            Refusal::Schema => ModelError::Rejected(format!(
                "{message}; if the server takes no schema, set constrain = \"nothing\" under [protocol]"
            )),
            Refusal::Request | Refusal::Filtered | Refusal::CutOff => ModelError::Rejected(message.clone()),
            Refusal::Server => ModelError::Failed { message: message.clone(), usage: None },
        };
        Err(Failure { trouble: Trouble::Answered(error), refusal: Some(refusal), words: message, is_unreadable: false })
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
