//! Scripted replies, for rehearsing a study and for conformance tests. Never model performance.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::model::{Completion, Finish, Input, Model, ModelError, Prompt, PromptSize, Request, Usage};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::{ModelTable, StudyError, from_table, parse_toml};
use serde::Deserialize;
use serde_json::Value;

use crate::RuntimeError;

const BYTES_PER_TOKEN: usize = 4;
const UNSCRIPTED: &str = "fixture";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    #[serde(default)]
    reply: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[reply]] table")]
struct Rule {
    /// Texts that the last message must all contain.
    #[serde(default)]
    when: Vec<String>,
    /// The first is given at temperature 0, and otherwise one picked by the call's seed.
    say: Vec<String>,
}

pub struct Fixture {
    pin: Pin,
    script: Script,
    delay: Duration,
}

impl Fixture {
    pub fn open(table: &ModelTable, base: &Path) -> Result<Self, RuntimeError> {
        let mut pin = Pin { revision: table.revision.clone(), ..Pin::named(&table.id, "fixture", Assurance::Fixture) };
        let mut script = Script::default();
        if let Some(name) = &table.runtime.script {
            let bad = |problem: String| RuntimeError::Setting { key: "runtime.script", problem };
            let text = fs_err::read_to_string(base.join(name)).map_err(|error| bad(error.to_string()))?;
            let located = |error: StudyError| bad(format!("{name}:{}: {error}", error.line_in(&text).unwrap_or(1)));
            script = parse_toml(&text).and_then(|table| from_table(&table, "")).map_err(located)?;
            let rules: Vec<_> =
                script.reply.iter().map(|rule| serde_json::json!([rule.when, rule.say]).to_string()).collect();
            pin.settings.insert("script".into(), Digest::of_parts(rules).to_string());
        }
        Ok(Self { pin, script, delay: Duration::from_millis(table.runtime.delay_ms.unwrap_or(0).into()) })
    }

    fn reply_to(&self, request: &Request) -> String {
        let last = request.prompt.messages.last().map_or("", |message| &message.content);
        let rule = self.script.reply.iter().find(|rule| rule.when.iter().all(|text| last.contains(text)));
        let pick = if request.temperature > 0.0 { request.seed as usize } else { 0 };
        match (rule.and_then(|rule| rule.say.get(pick % rule.say.len().max(1))), &request.schema) {
            (Some(scripted), _) => scripted.clone(),
            (None, Some(schema)) => smallest_instance(schema).to_string(),
            (None, None) => UNSCRIPTED.to_owned(),
        }
    }
}

/// A value of the right shape. It heeds types, enums, required keys and the first of `anyOf`, and no other keyword.
fn smallest_instance(schema: &Value) -> Value {
    if let Some(first) = schema["anyOf"].get(0) {
        return smallest_instance(first);
    }
    if let Some(fixed) = schema.get("const").or_else(|| schema["enum"].get(0)) {
        return fixed.clone();
    }
    match schema["type"].get(0).unwrap_or(&schema["type"]).as_str() {
        Some("object") => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            Value::Object(required.map(|key| (key.to_owned(), smallest_instance(&schema["properties"][key]))).collect())
        }
        Some("array") => Value::Array(Vec::new()),
        Some("string") => UNSCRIPTED.into(),
        Some("integer" | "number") => 0.into(),
        Some("boolean") => false.into(),
        _ => Value::Null,
    }
}

fn prompt_tokens(prompt: &Prompt) -> u64 {
    prompt.parts().map(|part| part.len().div_ceil(BYTES_PER_TOKEN) as u64).sum()
}

#[async_trait]
impl Model for Fixture {
    fn pin(&self) -> &Pin {
        &self.pin
    }

    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError> {
        Ok(PromptSize::Exact(prompt_tokens(input.prompt)))
    }

    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let mut text = self.reply_to(request);
        let room = request.max_tokens as usize * BYTES_PER_TOKEN;
        let finish = if text.len() > room { Finish::Length } else { Finish::Stop };
        text.truncate(text.floor_char_boundary(room));
        let output_tokens = text.len().div_ceil(BYTES_PER_TOKEN) as u64;
        let usage = Usage { input_tokens: prompt_tokens(&request.prompt), output_tokens, ..Usage::NOTHING };
        if request.wants_likelihood {
            let log_likelihood = Some(-(usage.input_tokens as f64));
            return Ok(Completion {
                log_likelihood,
                usage: Some(Usage { output_tokens: 0, ..usage }),
                ..Completion::default()
            });
        }
        Ok(Completion { text, finish, usage: Some(usage), ..Completion::default() })
    }
}
