//! Where vLLM, SGLang and llama-server differ: in their sampling keys, in counting, and in saying what they are.

use std::collections::BTreeMap;

use rtin_core::Digest;
use rtin_core::keys::random_hex;
use rtin_core::model::{Completion, Input, ModelError, Request, Usage};
use rtin_core::study::RuntimeKind;
use serde_json::{Value, json};

use crate::openai::client::{Client, Trouble};
use crate::openai::dialect::Dialect;
use crate::openai::wire;

/// What SGLang reports of its own flags, as far as they can change a reply.
const SGLANG_SETTINGS: [&str; 9] = [
    "dtype",
    "kv_cache_dtype",
    "quantization",
    "tp_size",
    "chat_template",
    "tool_call_parser",
    "reasoning_parser",
    "json_model_override_args",
    "enable_deterministic_inference",
];

pub struct Api {
    pub kind: RuntimeKind,
    pub model_id: String,
    pub client: Client,
}

/// What a server says of itself.
#[derive(Default)]
pub struct Identity {
    pub version: Option<String>,
    pub model_path: Option<String>,
    /// Of one call.
    pub context_tokens: Option<u64>,
    pub chat_template: Option<Digest>,
    pub settings: BTreeMap<String, String>,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn unusable(message: String) -> Trouble {
    Trouble::Answered(ModelError::Unavailable(message))
}

impl Api {
    /// llama-server passes its templates only `chat_template_kwargs`.
    fn with_template_values(&self, mut body: Value, input: Input<'_>) -> Value {
        if self.kind == RuntimeKind::LlamaServer && input.settings.reasoning_effort.is_some() {
            body["chat_template_kwargs"] = input.settings.template_values().into();
        }
        body
    }

    /// Every sampling value is sent, since one left out would come from the model's or the server's own defaults.
    fn request_body(&self, request: &Request) -> Result<Value, Trouble> {
        let body = wire::request_body(&self.model_id, request, &Dialect::default());
        let mut body = self.with_template_values(body, request.input());
        for key in ["min_p", "presence_penalty", "frequency_penalty"] {
            body[key] = 0.0.into();
        }
        let top_k = request.settings.top_k.map(i64::from);
        if self.kind == RuntimeKind::LlamaServer {
            body["top_k"] = top_k.unwrap_or(0).into();
            body["repeat_penalty"] = 1.0.into();
            // Its own order applies the temperature last, so `top_p` would keep other tokens than elsewhere.
            body["samplers"] = json!(["temperature", "top_k", "top_p"]);
            body["cache_prompt"] = (!request.settings.is_cold()).into();
        } else {
            body["top_k"] = top_k.unwrap_or(-1).into();
            body["repetition_penalty"] = 1.0.into();
            if request.settings.is_cold() {
                body["cache_salt"] = random_hex(16).map_err(|error| unusable(error.to_string()))?.into();
            }
        }
        Ok(body)
    }

    /// The server repeats the prompt with each token's log-probability, and adds one token, which is passed over.
    async fn weigh(&self, request: &Request) -> Result<Completion, Trouble> {
        let context_tokens = self.tokens_of(&request.prompt.context_text(), true).await?.len();
        let mut body = self.request_body(request)?;
        (body["echo"], body["logprobs"], body["temperature"]) = (true.into(), 1.into(), 0.into());
        let reply = self.client.ask("/v1/completions", Some(&body)).await?;
        let usage = wire::read_usage(&reply["usage"]);
        let listed = reply["choices"][0]["logprobs"]["token_logprobs"].as_array();
        let of_continuation =
            listed.zip(usage).and_then(|(all, usage)| all.get(context_tokens..usage.input_tokens as usize));
        let log_likelihood = of_continuation.and_then(|tokens| tokens.iter().map(Value::as_f64).sum::<Option<f64>>());
        if log_likelihood.is_none() {
            return Err(unusable(format!("{} gives no log-probabilities for a prompt", self.client.origin())));
        }
        Ok(Completion { log_likelihood, usage, ..Completion::default() })
    }

    pub async fn complete(&self, request: &Request) -> Result<Completion, Trouble> {
        if request.wants_likelihood {
            return self.weigh(request).await;
        }
        let mut completion = self.client.complete(rtin_core::study::Api::Chat, &self.request_body(request)?).await?;
        if let Some(usage @ Usage { reasoning_tokens: None, .. }) = &mut completion.usage {
            let counted = match completion.reasoning.as_deref() {
                None | Some("") => Some(0),
                Some(thought) => self.tokens_of(thought, false).await.ok().map(|tokens| tokens.len() as u64),
            };
            usage.reasoning_tokens = counted.map(|tokens| tokens.min(usage.output_tokens));
        }
        Ok(completion)
    }

    async fn tokenize(&self, body: &Value) -> Result<Vec<Value>, Trouble> {
        match self.client.ask("/tokenize", Some(body)).await?.get_mut("tokens").map(Value::take) {
            Some(Value::Array(tokens)) => Ok(tokens),
            _ => Err(unusable(format!("{} lists no tokens at /tokenize; check `kind`", self.client.origin()))),
        }
    }

    pub async fn tokens_of(&self, text: &str, is_whole_prompt: bool) -> Result<Vec<Value>, Trouble> {
        let body = match self.kind {
            RuntimeKind::LlamaServer => json!({"content": text, "add_special": is_whole_prompt, "parse_special": true}),
            _ => json!({"model": self.model_id, "prompt": text, "add_special_tokens": is_whole_prompt}),
        };
        self.tokenize(&body).await
    }

    /// The server renders and counts the prompt itself, so the count is the one that it will charge.
    pub async fn count(&self, input: Input<'_>) -> Result<u64, Trouble> {
        let body = self.with_template_values(wire::prompt_body(&self.model_id, input), input);
        let tokens = if input.settings.base {
            self.tokens_of(&input.prompt.as_text(), true).await?
        } else if self.kind == RuntimeKind::LlamaServer {
            let rendered = self.client.ask("/apply-template", Some(&body)).await?;
            let no_prompt = || unusable(format!("{} gives no prompt at /apply-template", self.client.origin()));
            self.tokens_of(rendered["prompt"].as_str().ok_or_else(no_prompt)?, true).await?
        } else {
            self.tokenize(&body).await?
        };
        Ok(tokens.len() as u64)
    }

    /// The served model's entry in `/v1/models`.
    async fn card(&self) -> Result<Value, Trouble> {
        let listed = self.client.ask("/v1/models", None).await?;
        let cards = || listed["data"].as_array().into_iter().flatten();
        cards().find(|card| card["id"] == *self.model_id).cloned().ok_or_else(|| {
            let ids: Vec<_> = cards().filter_map(|card| card["id"].as_str()).collect();
            unusable(format!("{} serves {}, not {}; correct `id`", self.client.origin(), ids.join(", "), self.model_id))
        })
    }

    pub async fn identity(&self) -> Result<Identity, Trouble> {
        let ask = |path| self.client.ask(path, None);
        Ok(match self.kind {
            RuntimeKind::LlamaServer => {
                let props = ask("/props").await?;
                Identity {
                    version: text(&props["build_info"]),
                    model_path: text(&props["model_path"]),
                    context_tokens: props["default_generation_settings"]["n_ctx"].as_u64(),
                    chat_template: props["chat_template"].as_str().map(Digest::of),
                    ..Identity::default()
                }
            }
            RuntimeKind::Sglang => {
                let (card, model, server) = (self.card().await?, ask("/model_info").await?, ask("/server_info").await?);
                // It shrinks its cache to what fits, without a word, and then holds no more than that.
                let limits = [&card["max_model_len"], &server["max_total_num_tokens"]];
                let stated = SGLANG_SETTINGS.into_iter().filter(|name| !server[name].is_null());
                Identity {
                    version: text(&server["version"]),
                    model_path: text(&model["model_path"]),
                    context_tokens: limits.into_iter().filter_map(Value::as_u64).min(),
                    chat_template: None,
                    settings: stated
                        .map(|name| (name.into(), text(&server[name]).unwrap_or(server[name].to_string())))
                        .collect(),
                }
            }
            _ => {
                let card = self.card().await?;
                Identity {
                    version: text(&ask("/version").await?["version"]),
                    model_path: text(&card["root"]),
                    context_tokens: card["max_model_len"].as_u64(),
                    ..Identity::default()
                }
            }
        })
    }
}
