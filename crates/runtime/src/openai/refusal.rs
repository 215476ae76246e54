//! Sorts a server's refusals by whose fault they are: the request's, the study's, the account's or the server's.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use rtin_core::text::excerpt;
use serde_json::Value;

/// All wordings are in lower case.
const OVERFLOW: [&str; 14] = [
    "maximum context length",
    "longer than the maximum model length",
    "exceeds the maximum allowed length",
    "longer than the model's context length",
    "exceeds the available context size",
    "exceed_context_size_error",
    "context_length_exceeded",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "input is too long",
    "tokens_limit_reached",
    "exceeds the context window",
    "exceed context limit",
    "request_too_large",
];
/// Rate limits also speak of quotas and billing, so those words alone tell nothing.
const ACCOUNT: [&str; 10] = [
    "insufficient_quota",
    "billing_not_active",
    "billing_hard_limit",
    "credit balance",
    "credits are depleted",
    "insufficient balance",
    "usage limit",
    "spend limit",
    "spend_limit",
    "monthly spend",
];
const BAD_KEY: [&str; 4] = ["valid api key", "api key not valid", "api_key_invalid", "api key expired"];
const FILTERED: [&str; 4] = ["content_filter", "content management policy", "invalid_prompt", "content exists risk"];
const CUT_OFF: &str = "could not finish the message because max_tokens";

const CHECK_KEY: &str = "check the key in the variable that `api_key_env` names";
const CHECK_ACCOUNT: &str = "check the account's balance and limits";
pub const TOO_MANY_TOOLS: &str = "the server limits how many tools a request lists, which would favour conditions that show few; lower \
 `catalog_sizes`, or set calling = \"json\" under [protocol]";

/// A refusal that has a word of each list is the study's fault, and the text says what mends it.
const SETTINGS: [(&[&str], &[&str], &str); 7] = [
    (
        &["tools"],
        &["array_above_max_length", "too many", "maximum number of tools", "at most 128", "more than 128"],
        TOO_MANY_TOOLS,
    ),
    (&["function tools"], &["reasoning_effort"], "set api = \"responses\" under [model.runtime]"),
    (
        &["max_completion_tokens"],
        &["unsupported", "not support"],
        "set token_limit_key = \"max_completion_tokens\" under [model.runtime]",
    ),
    (
        &["temperature", "top_p", "seed"],
        &["unsupported", "not support", "deprecated", "cannot both", "unknown name", "extra_forbidden"],
        "run it again, and if that ends the same way set send_sampling = false under [model.runtime]; either needs a new --out folder",
    ),
    (
        &["enable-auto-tool-choice", "does not support tools"],
        &[""],
        "turn on the server's tool calling, or set calling = \"json\" under [protocol]",
    ),
    (
        &["max_tokens", "max_output_tokens", "max_completion_tokens"],
        &["too large", "maximum allowed", "valid range"],
        "lower `max_output_tokens`",
    ),
    (
        &[
            "unsupported_parameter",
            "unsupported_value",
            "unknown_parameter",
            "unknown name",
            "extra_forbidden",
            "extra inputs are not permitted",
        ],
        &[""],
        "remove that setting from the model's table, or from its `body`",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Overflow,
    /// A filter stopped the prompt, which is a result.
    Filtered,
    /// The limit on tokens came before any reply.
    CutOff,
    Busy(Option<Duration>),
    NotFound,
    /// The key is refused, and this may mend it.
    Denied(&'static str),
    /// Every such call will be refused until the user does this.
    Setting(&'static str),
    Account(&'static str),
    /// The request's schema is refused.
    Schema,
    Request,
    Server,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let in_seconds = || {
        let text = header(headers, "retry-after")?;
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
        text.parse().ok().or(date.map(|date| date.duration_since(jiff::Timestamp::now()).as_secs_f64()))
    };
    let in_milliseconds = header(headers, "retry-after-ms").and_then(|text| text.parse::<f64>().ok());
    Duration::try_from_secs_f64(in_milliseconds.map(|time| time / 1000.0).or_else(in_seconds)?).ok()
}

/// The server's own words, without the rest of the body, which may repeat the request.
fn stated(body: &str) -> String {
    let whole: Value = serde_json::from_str(body).unwrap_or_default();
    let reply = whole.get(0).unwrap_or(&whole);
    if let Some(faults) = reply["message"]["detail"].as_array().or(reply["detail"].as_array()) {
        return faults
            .iter()
            .map(|fault| format!("{} at {}", fault["msg"].as_str().unwrap_or("refused"), fault["loc"]))
            .collect::<Vec<_>>()
            .join("; ");
    }
    [&reply["error"]["message"], &reply["message"], &reply["error"], &reply["detail"]]
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or(body)
        .to_owned()
}

/// Sorts a reply with an error status, and words it.
pub fn read(status: StatusCode, headers: &HeaderMap, body: &str) -> (Refusal, String) {
    let lower = body.to_lowercase();
    let says = |wordings: &[&str]| wordings.iter().any(|words| lower.contains(words));
    let setting = SETTINGS.iter().find(|(subjects, complaints, _)| says(subjects) && says(complaints));
    let refusal = match (status.as_u16(), header(headers, "x-should-retry")) {
        (400 | 413 | 422, _) if says(&OVERFLOW) => Refusal::Overflow,
        (402, _) | (429, Some("false")) => Refusal::Account(CHECK_ACCOUNT),
        (400 | 403 | 429, _) if says(&ACCOUNT) => Refusal::Account(CHECK_ACCOUNT),
        (_, Some("true")) => Refusal::Busy(retry_after(headers)),
        (400, _) if says(&BAD_KEY) => Refusal::Denied(CHECK_KEY),
        (400, _) if says(&FILTERED) => Refusal::Filtered,
        (400, _) if says(&[CUT_OFF]) => Refusal::CutOff,
        (400 | 422, _)
            if says(&[
                "response_format",
                "json_schema",
                "text.format",
                "output_config.format",
                "grammar is too large",
            ]) =>
        {
            Refusal::Schema
        }
        (400 | 422, _) if let Some((.., fix)) = setting => Refusal::Setting(fix),
        (401 | 403, _) => Refusal::Denied(CHECK_KEY),
        (300..=399 | 404 | 405, _) => Refusal::NotFound,
        (_, Some("false")) => Refusal::Request,
        (429 | 502 | 503 | 529, _) => Refusal::Busy(retry_after(headers)),
        (408 | 409 | 500.., _) => Refusal::Server,
        _ => Refusal::Request,
    };
    (refusal, format!("HTTP {}: {}", status.as_u16(), excerpt(stated(body).trim(), 300)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(status: u16, headers: &[(&'static str, &str)], body: &str) -> Refusal {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        read(StatusCode::from_u16(status).unwrap(), &headers, body).0
    }

    #[test]
    fn sorts_each_services_refusals() {
        let account = Refusal::Account(CHECK_ACCOUNT);
        let cases = [
            (400, "This model's maximum context length is 8 tokens", Refusal::Overflow),
            (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", Refusal::Overflow),
            (400, "Input is too long for requested model.", Refusal::Overflow),
            (413, r#"{"error": {"code": "tokens_limit_reached"}}"#, Refusal::Overflow),
            (400, "Your credit balance is too low to access the Anthropic API.", account),
            (
                429,
                r#"[{"error": {"message": "Your prepayment credits are depleted", "status": "RESOURCE_EXHAUSTED"}}]"#,
                account,
            ),
            (429, r#"{"error": {"type": "billing_not_active"}}"#, account),
            (429, "You exceeded your current quota, please check your plan and billing details.", Refusal::Busy(None)),
            (400, "Please pass a valid API key", Refusal::Denied(CHECK_KEY)),
            (400, r#"{"error": {"code": "content_filter"}}"#, Refusal::Filtered),
            (
                400,
                r#"{"error": {"param": "tools", "code": "array_above_max_length"}}"#,
                Refusal::Setting(TOO_MANY_TOOLS),
            ),
            (400, "bad request", Refusal::Request),
            (500, "out of memory", Refusal::Server),
        ];
        for (status, body, refusal) in cases {
            assert_eq!(sorted(status, &[], body), refusal, "{body}");
        }
    }

    #[test]
    fn headers_say_whether_and_when_to_try_again() {
        assert_eq!(
            sorted(429, &[("retry-after", "9"), ("retry-after-ms", "250")], ""),
            Refusal::Busy(Some(Duration::from_millis(250)))
        );
        assert_eq!(sorted(400, &[("x-should-retry", "true")], ""), Refusal::Busy(None));
        assert_eq!(sorted(503, &[("x-should-retry", "false")], ""), Refusal::Request);
    }
}
