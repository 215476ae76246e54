//! A sentence-transformers model on this machine's CPU: a BERT encoder, pooled and scaled to length 1.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::Tensor;
use rayon::prelude::*;
use rtin_core::Digest;
use rtin_core::embedder::{EmbedError, Embedder, EmbedderPin, Embeddings, unit};
use tokenizers::{Tokenizer, TruncationParams};

use super::bert::{Bert, BertConfig};
use super::{LoadError, ModelFolder, malformed};
use crate::hub::Progress;
use crate::vector_cache::VectorCache;

const POOLING: &str = "1_Pooling/config.json";
const SETTINGS: &str = "sentence_bert_config.json";
const MODULES: &str = "modules.json";
const DESCRIPTION: [&str; 5] = ["config.json", "tokenizer.json", SETTINGS, MODULES, POOLING];
const TOKENS_IN_A_BATCH: usize = 384;
/// Raise this with any change that can alter a vector. It is part of the cache's keys.
const VERSION: &str = "1";

#[derive(Clone, Copy)]
enum Pooling {
    Mean,
    FirstToken,
}

pub struct SentenceEmbedder {
    pin: EmbedderPin,
    tokenizer: Tokenizer,
    encoder: Bert,
    pooling: Pooling,
    cache: VectorCache,
    progress: Progress,
}

fn read_description(folder: &ModelFolder) -> Result<(BertConfig, Pooling), LoadError> {
    let refuse = |why: &str| Err(LoadError::NoEmbedder(why.to_owned()));
    let config = serde_json::from_slice(&folder.read("config.json")?).ok();
    let Some(config) = config.filter(|config: &BertConfig| config.model_type == "bert" && config.hidden_act == "gelu")
    else {
        return refuse("it is not a BERT encoder");
    };
    let modules = folder.optional_json(MODULES)?;
    let mut kinds =
        modules.as_array().into_iter().flatten().filter_map(|module| module["type"].as_str()?.rsplit('.').next());
    if kinds.any(|kind| !["Transformer", "Pooling", "Normalize"].contains(&kind)) {
        return refuse("it has layers after its pooling");
    }
    let pooling = folder.optional_json(POOLING)?;
    let switched_on = pooling.as_object().into_iter().flatten().filter(|(_, value)| **value == true);
    let modes: Vec<_> = switched_on
        .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"))
        .chain(pooling["pooling_mode"].as_str())
        .collect();
    match modes[..] {
        ["mean_tokens" | "mean"] => Ok((config, Pooling::Mean)),
        ["cls_token" | "cls"] => Ok((config, Pooling::FirstToken)),
        _ => refuse("it is not a sentence-transformers model with mean or CLS pooling"),
    }
}

fn failed(error: impl ToString) -> EmbedError {
    EmbedError(error.to_string())
}

impl SentenceEmbedder {
    pub(crate) fn is_description(name: &str) -> bool {
        DESCRIPTION.contains(&name)
    }

    pub(crate) fn check_supported(folder: &ModelFolder) -> Result<(), LoadError> {
        read_description(folder).map(drop)
    }

    /// `progress` is told how many of a call's texts are done.
    pub fn load(id: &str, folder: &ModelFolder, cache: PathBuf, progress: Progress) -> Result<Self, LoadError> {
        let (config, pooling) = read_description(folder)?;
        let stated = folder.optional_json(SETTINGS)?["max_seq_length"].as_u64();
        let max_length =
            stated.map_or(usize::MAX, |tokens| tokens as usize).clamp(8, config.max_position_embeddings.max(8));
        let mut tokenizer =
            Tokenizer::from_bytes(folder.read("tokenizer.json")?).map_err(malformed("tokenizer.json"))?;
        let truncation = TruncationParams { max_length, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(malformed("tokenizer.json"))?;
        let (tensors, weights) = folder.weights()?;
        let mut parts = vec![VERSION.into(), weights.0.to_vec()];
        for name in DESCRIPTION.into_iter().filter(|name| folder.has(name)) {
            parts.push(folder.read(name)?);
        }
        Ok(Self {
            pin: EmbedderPin {
                model_id: id.to_owned(),
                commit: folder.commit().map(str::to_owned),
                weights: Some(weights),
                served: None,
            },
            encoder: Bert::new(&config, &tensors).map_err(malformed("weights"))?,
            tokenizer,
            pooling,
            cache: VectorCache { folder: cache, model: Digest::of_parts(parts) },
            progress,
        })
    }

    fn pooled(&self, states: &Tensor) -> candle_core::Result<Vec<f32>> {
        let vector: Vec<f32> = match self.pooling {
            Pooling::Mean => states.mean(0)?.to_vec1()?,
            Pooling::FirstToken => states.get(0)?.to_vec1()?,
        };
        Ok(unit(vector))
    }

    fn compute(&self, texts: &[Vec<u32>]) -> candle_core::Result<Vec<Vec<f32>>> {
        let mut tokens = 0;
        let has_room = |_: &Vec<u32>, next: &Vec<u32>| {
            tokens = if tokens + next.len() > TOKENS_IN_A_BATCH { 0 } else { tokens + next.len() };
            tokens > 0
        };
        let done = AtomicUsize::new(0);
        let embed = |batch: &&[Vec<u32>]| {
            let vectors = self.encoder.encode(batch)?.iter().map(|states| self.pooled(states)).collect();
            let done = done.fetch_add(batch.len(), Ordering::Relaxed) + batch.len();
            (self.progress)(&self.pin.model_id, done as u64, texts.len() as u64);
            vectors
        };
        let batches: Vec<_> = texts.chunk_by(has_room).collect();
        Ok(batches.par_iter().map(embed).collect::<candle_core::Result<Vec<Vec<_>>>>()?.concat())
    }
}

impl Embedder for SentenceEmbedder {
    fn pin(&self) -> &EmbedderPin {
        &self.pin
    }

    fn embed(&self, texts: &[String]) -> Result<Embeddings, EmbedError> {
        if let Some(kept) = self.cache.read(texts) {
            return Ok(kept);
        }
        let encode =
            |text: &String| Ok(self.tokenizer.encode_fast(text.trim(), true).map_err(failed)?.get_ids().to_vec());
        let encoded = texts.par_iter().map(encode).collect::<Result<Vec<_>, EmbedError>>()?;
        let computed = Embeddings {
            vectors: candle_core::utils::with_threadpool(|| self.compute(&encoded)).map_err(failed)?,
            tokens: Some(encoded.iter().map(|text| text.len() as u64).sum()),
        };
        self.cache.write(texts, &computed);
        Ok(computed)
    }
}
