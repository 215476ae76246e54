//! Keeps a server from repeating the credentials that it was sent into a row or a log.

use rtin_core::model::Completion;
use rtin_core::secret::{Redactor, is_secret};
use url::Url;

/// A shorter key, such as `EMPTY`, could be a word of a model's answer.
const SHORTEST_IN_A_REPLY: usize = 12;

pub struct Credentials {
    in_errors: Redactor,
    in_replies: Redactor,
}

fn decoded(part: &str) -> String {
    percent_encoding::percent_decode_str(part).decode_utf8_lossy().into_owned()
}

impl Credentials {
    /// `certain` are the key and the values of headers.
    pub fn of(url: &Url, mut certain: Vec<String>) -> Result<Self, regex::Error> {
        if !url.username().is_empty() || url.password().is_some() {
            let (user, password) = (decoded(url.username()), url.password().map(decoded));
            certain.push(format!("{user}:{}", password.as_deref().unwrap_or("")));
            certain.push(password.unwrap_or(user));
        }
        // Any value in the query may be a key, and so may a part of the path.
        let mut possible = Vec::new();
        for (name, value) in url.query_pairs() {
            let list = if is_secret(&name, &value) { &mut certain } else { &mut possible };
            list.push(if value.is_empty() { name } else { value }.into_owned());
        }
        certain.extend(url.path().split('/').map(decoded).filter(|part| is_secret("", part)));
        Ok(Self {
            in_errors: Redactor::new(certain.iter().chain(&possible))?,
            in_replies: Redactor::new(certain.iter().filter(|secret| secret.len() >= SHORTEST_IN_A_REPLY))?,
        })
    }

    pub fn redact_error(&self, text: &str) -> String {
        self.in_errors.redact(text).into_owned()
    }

    pub fn redact_reply(&self, reply: &mut Completion) {
        let Completion { text, reasoning, refusal, tool_calls, served_as, .. } = reply;
        for echo in tool_calls.iter_mut().filter_map(|call| call.echo.as_mut()) {
            if let std::borrow::Cow::Owned(redacted) = self.in_replies.redact(&echo.to_string()) {
                *echo = serde_json::from_str::<serde_json::Value>(&redacted).unwrap_or_default().into();
            }
        }
        let calls = tool_calls.iter_mut().flat_map(|call| [&mut call.id, &mut call.name, &mut call.arguments]);
        let optional = [reasoning, refusal, &mut served_as.name, &mut served_as.fingerprint].into_iter().flatten();
        for part in calls.chain(optional).chain([text]) {
            if let std::borrow::Cow::Owned(redacted) = self.in_replies.redact(part) {
                *part = redacted;
            }
        }
    }
}
