//! A few small calls at start-up, which find what a server does silently wrong.

use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::model::{Cache, CallSettings, Completion, Finish, Message, ModelError, Request, Speaker};
use rtin_core::pin::lacks;
use serde_json::{Value, json};

use super::api::Api;
use crate::openai::client::Trouble;

/// The second is for a model that cannot be kept from thinking first.
const REPLY_TOKENS: [u32; 2] = [48, 2048];
/// Tokenizers divide this in many ways.
const SAMPLE_TEXT: &str = "Sphinx of black quartz, judge my 1234567 vows!\n\tnaïve 東京 🙂";

pub struct Probe<'a> {
    pub api: &'a Api,
    pub context_tokens: u32,
}

/// `has_template` is false for a Mistral tokenizer, with which vLLM refuses any value for a template.
fn greeting(max_tokens: u32, has_template: bool) -> Request {
    let chat_template_args = has_template.then(|| ("enable_thinking".to_owned(), false.into())).into_iter().collect();
    Request {
        prompt: vec![Message::new(Speaker::User, "Say hello.")].into(),
        max_tokens,
        settings: CallSettings { chat_template_args, cache: Some(Cache::Cold), ..CallSettings::default() },
        ..Request::default()
    }
}

/// The words of a refusal that is about this request alone, or of a failure that it may have caused.
fn refusal<T>(result: Result<T, Trouble>) -> Result<Result<T, String>, Trouble> {
    match result {
        Err(Trouble::Answered(error)) => Ok(Err(error.to_string())),
        other => other.map(Ok),
    }
}

impl Probe<'_> {
    /// What the server lacks, as settings of its pin.
    pub async fn run(&self) -> Result<Vec<(&'static str, &'static str)>, Trouble> {
        let count_and_call =
            async |request: Request| Ok((self.api.count(request.input()).await?, self.api.complete(&request).await?));
        let ((counted, completion), has_template) = match count_and_call(greeting(1, true)).await {
            Err(Trouble::Answered(_)) => (count_and_call(greeting(1, false)).await?, false),
            served => (served?, true),
        };
        if let Some(charged) = completion.usage.map(|usage| usage.input_tokens).filter(|charged| *charged != counted) {
            let problem = format!(
                "it counts {counted} tokens in a prompt and then charges {charged}, so no budget could be enforced; check \
                 `kind`, or use kind = \"openai\", which estimates"
            );
            return Err(Trouble::Answered(ModelError::Unavailable(problem)));
        }
        let found = [
            (lacks::SCHEMAS, self.schemas(counted, has_template).await?),
            (lacks::TOOLS, self.tools(counted, has_template).await?),
        ];
        Ok(found.into_iter().filter_map(|(name, lack)| Some((name, lack?))).collect())
    }

    /// Stands in for a digest of a tokenizer whose files are out of sight.
    pub async fn tokenizer_sample(&self) -> Result<Digest, Trouble> {
        Ok(Digest::of(Value::from(self.api.tokens_of(SAMPLE_TEXT, false).await?).to_string()))
    }

    /// The prompt never mentions the schema, so only constrained decoding can meet it.
    async fn schemas(&self, prompt_tokens: u64, has_template: bool) -> Result<Option<&'static str>, Trouble> {
        let schema = json!({"type": "object", "properties": {"probe": {"enum": ["rtin"]}}, "required": ["probe"],
            "additionalProperties": false});
        let room = u64::from(self.context_tokens).saturating_sub(2 * prompt_tokens).max(1);
        for most in REPLY_TOKENS {
            let request = Request {
                schema: Some(Arc::new(schema.clone())),
                ..greeting(room.min(most.into()) as u32, has_template)
            };
            let Completion { text, reasoning, finish, .. } = match refusal(self.api.complete(&request).await)? {
                Ok(completion) => completion,
                Err(words) => return Ok(refused("the server refuses schemas", &words)),
            };
            // With thinking turned off, some parsers take the whole reply for reasoning.
            let text = reasoning.filter(|_| text.is_empty() && finish == Finish::Stop).unwrap_or(text);
            let written: String = text.split_whitespace().collect();
            match (written.as_str(), finish) {
                ("", Finish::Length) => {}
                // A small model may spend all of its reply on the whitespace that a grammar allows.
                (start, Finish::Length) if r#"{"probe":"rtin"}"#.starts_with(start) => return Ok(None),
                (whole, _) => return Ok((whole != r#"{"probe":"rtin"}"#).then_some("the server ignores schemas")),
            }
        }
        tracing::warn!(
            "the model thought through the whole probe, so it is not known whether its server heeds schemas"
        );
        Ok(None)
    }

    async fn tools(&self, without_tools: u64, has_template: bool) -> Result<Option<&'static str>, Trouble> {
        let mut request = greeting(1, has_template);
        let parameters = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        request.prompt.tools =
            vec![json!({"name": "greet", "description": "Greets someone.", "parameters": parameters}).into()];
        let served = async { Ok((self.api.count(request.input()).await?, self.api.complete(&request).await?)) };
        let (counted, completion) = match refusal(served.await)? {
            Ok(served) => served,
            Err(words) => return Ok(refused("the server refuses tools", &words)),
        };
        let read = completion.usage.map_or(counted, |usage| usage.input_tokens);
        Ok((read <= without_tools).then_some("the server drops tools from the prompt"))
    }
}

/// The server's own words stay out of the pin, since they may differ from one start to the next.
fn refused(lack: &'static str, words: &str) -> Option<&'static str> {
    tracing::info!("{lack}: {words}");
    Some(lack)
}
