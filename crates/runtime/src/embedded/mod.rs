//! A language model on this machine's CPU, in f32.
//!
//! Calls run one at a time, each on every core. A reply depends only on its request: prompts are computed in aligned
//! blocks, so a block taken from the prefix cache holds the same bits as one computed afresh.

mod bert;
mod chat;
mod config;
mod embedder;
mod folder;
mod generate;
mod grammar;
mod linear;
mod prefix_cache;
mod token_cache;
mod transformer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use rtin_core::Digest;
use rtin_core::budget::MemoryModel;
use rtin_core::model::{Completion, Input, Model, ModelError, PromptSize, Request, Usage};
use rtin_core::pin::{Assurance, Pin};
use rtin_core::study::ModelTable;
use tokio::sync::Mutex;

pub(crate) use self::chat::Chat;
use self::config::Config;
pub use self::embedder::SentenceEmbedder;
pub(crate) use self::folder::joint_digest;
pub use self::folder::{ModelFolder, is_description, is_weights};
use self::generate::Engine;
pub use self::generate::Generation;
use crate::RuntimeError;

/// Raise this with any change that can alter a reply. It is part of the pin.
const VERSION: &str = "1";
/// A stated allowance for activations, logits and the tokenizer.
const OVERHEAD_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{} has no {name}", folder.display())]
    Missing { folder: PathBuf, name: String },
    #[error(
        "the embedded runtime cannot run this model: {0}; serve it with kind = \"vllm\", \"sglang\", \"llama-server\" or \"openai\""
    )]
    Unsupported(String),
    #[error("this model cannot embed for the retriever: {0}; choose another, or serve it and give its `url`")]
    NoEmbedder(String),
    #[error("{} no longer has the digest that it was downloaded with; delete it and run again", .0.display())]
    Corrupt(PathBuf),
    #[error("the model's {name} cannot be read: {problem}")]
    Malformed { name: &'static str, problem: String },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(crate) fn malformed<E: ToString>(name: &'static str) -> impl Fn(E) -> LoadError {
    move |error| LoadError::Malformed { name, problem: error.to_string() }
}

/// Checks all that can be checked without the weights.
pub(crate) fn check_supported(table: &ModelTable, folder: &ModelFolder) -> Result<(), RuntimeError> {
    let most = Config::read(folder)?.max_position_embeddings;
    if table.context_tokens > Some(most) {
        let problem = format!("this model holds {most} tokens; set it to {most} or less");
        return Err(RuntimeError::Setting { key: "context_tokens", problem });
    }
    Ok(())
}

/// What the model will take, with weights of this size.
pub(crate) fn memory_model(folder: &ModelFolder, weights_bytes: u64) -> Result<MemoryModel, LoadError> {
    let kv_bytes_per_token = Config::read(folder)?.kv_bytes_per_token();
    Ok(MemoryModel { weights_bytes, overhead_bytes: OVERHEAD_BYTES, kv_bytes_per_token, window: None, state_bytes: 0 })
}

pub struct Embedded {
    pin: Pin,
    chat: Arc<Chat>,
    engine: Arc<Mutex<Engine>>,
}

/// Tells a computation on another thread that nobody waits for it any more.
struct Abandon(Arc<AtomicBool>);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn failed(error: impl ToString) -> ModelError {
    ModelError::Failed { message: error.to_string(), usage: None }
}

impl Embedded {
    pub async fn load(table: &ModelTable, folder: ModelFolder) -> Result<Self, RuntimeError> {
        check_supported(table, &folder)?;
        let named = Pin { revision: table.revision.clone(), ..Pin::named(&table.id, "embedded", Assurance::Verified) };
        Ok(tokio::task::spawn_blocking(move || Self::read(named, &folder)).await.map_err(malformed("weights"))??)
    }

    fn read(named: Pin, folder: &ModelFolder) -> Result<Self, LoadError> {
        let config = Config::read(folder)?;
        let chat = Chat::read(folder)?;
        let (weights, weights_digest) = folder.weights()?;
        let engine = Engine::new(&config, weights, &chat)?;
        let pin = Pin {
            commit: folder.commit().map(str::to_owned),
            runtime_version: Some(VERSION.into()),
            weights: Some(weights_digest),
            tokenizer: Some(chat.tokenizer_digest),
            chat_template: chat.template_digest,
            quantization: Some("f32".into()),
            max_context_tokens: Some(config.max_position_embeddings),
            memory: Some(memory_model(folder, engine.weights_bytes())?),
            settings: [
                ("config".into(), Digest::of(folder.read("config.json")?).to_string()),
                ("stop_tokens".into(), format!("{:?}", chat.stop_tokens)),
            ]
            .into(),
            ..named
        };
        Ok(Self { pin, chat: Arc::new(chat), engine: Arc::new(Mutex::new(engine)) })
    }

    /// The prompt's tokens, after the chat template.
    pub async fn encode(&self, Input { prompt, settings, .. }: Input<'_>) -> Result<Vec<u32>, ModelError> {
        if !prompt.tools.is_empty() {
            return Err(ModelError::Rejected("the embedded runtime has no native tool calling".into()));
        }
        let (chat, prompt, values) = (Arc::clone(&self.chat), prompt.clone(), settings.template_values());
        let is_plain = settings.base || chat.template_digest.is_none();
        let encode =
            move || if is_plain { chat.encode_text(&prompt.as_text()) } else { chat.encode(&prompt.messages, values) };
        tokio::task::spawn_blocking(encode).await.map_err(failed)?
    }

    /// `whole` has the tokens of the request's prompt.
    async fn weigh(&self, whole: Vec<u32>, request: &Request) -> Result<Completion, ModelError> {
        let (context_text, is_cold) = (request.prompt.context_text(), request.settings.is_cold());
        let (chat, mut engine, input_tokens) =
            (Arc::clone(&self.chat), Arc::clone(&self.engine).lock_owned().await, whole.len() as u64);
        let work = move || {
            let context = chat.encode_text(&context_text)?;
            let continuation = whole.get(context.len()..).unwrap_or_default();
            candle_core::utils::with_threadpool(|| engine.log_likelihood(&context, continuation, is_cold))
        };
        let (log_likelihood, cached_tokens) = tokio::task::spawn_blocking(work).await.map_err(failed)??;
        let usage = Usage { input_tokens, cached_tokens: Some(cached_tokens), ..Usage::NOTHING };
        Ok(Completion { log_likelihood: Some(log_likelihood), usage: Some(usage), ..Completion::default() })
    }

    /// Continues `prompt` under the request's limits and sampling.
    pub async fn generate(&self, prompt: Vec<u32>, request: &Request) -> Result<Generation, ModelError> {
        let queued = Instant::now();
        let mut engine = Arc::clone(&self.engine).lock_owned().await;
        let waited = queued.elapsed();
        let abandon = Abandon(Arc::default());
        let (abandoned, request) = (Arc::clone(&abandon.0), request.clone());
        let work = move || candle_core::utils::with_threadpool(|| engine.generate(&prompt, &request, &abandoned));
        Ok(Generation { waited, ..tokio::task::spawn_blocking(work).await.map_err(failed)?? })
    }
}

#[async_trait]
impl Model for Embedded {
    fn pin(&self) -> &Pin {
        &self.pin
    }

    async fn prompt_size(&self, input: Input<'_>) -> Result<PromptSize, ModelError> {
        Ok(PromptSize::Exact(self.encode(input).await?.len() as u64))
    }

    async fn complete(&self, request: &Request) -> Result<Completion, ModelError> {
        let prompt = self.encode(request.input()).await?;
        if request.wants_likelihood {
            return self.weigh(prompt, request).await;
        }
        let input_tokens = prompt.len() as u64;
        let Generation { tokens, finish, cached_tokens, waited } = self.generate(prompt, request).await?;
        let (text, reasoning) = rtin_core::reasoning::split(&self.chat.decode(&tokens).map_err(failed)?);
        let output_tokens = tokens.len() as u64;
        let thought = self.chat.count(reasoning.as_deref().unwrap_or("")).map_err(failed)?;
        let (cached_tokens, reasoning_tokens) = (Some(cached_tokens), Some(thought.min(output_tokens)));
        let usage = Usage { input_tokens, output_tokens, cached_tokens, cache_write_tokens: None, reasoning_tokens };
        Ok(Completion { text, reasoning, finish, usage: Some(usage), waited, ..Completion::default() })
    }
}
