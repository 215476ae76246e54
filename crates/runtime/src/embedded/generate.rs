//! One call: prefill with prefix reuse, then decode.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use candle_core::Tensor;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use rtin_core::Digest;
use rtin_core::model::{CallSettings, Finish, ModelError, Request};

use super::chat::Chat;
use super::config::Config;
use super::grammar::Grammars;
use super::prefix_cache::{Block, PrefixCache};
use super::transformer::{KvCache, Transformer};
use super::{LoadError, failed, malformed};

/// Larger blocks multiply faster; smaller ones reuse more of a prompt.
const BLOCK_TOKENS: usize = 32;
const PREFIX_CACHE_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug)]
pub struct Generation {
    /// With the end-of-turn token, if the model gave one.
    pub tokens: Vec<u32>,
    pub finish: Finish,
    pub cached_tokens: u64,
    pub waited: Duration,
}

pub struct Engine {
    transformer: Transformer,
    grammars: Grammars,
    prefixes: PrefixCache,
    stop_tokens: BTreeSet<u32>,
    context_tokens: usize,
}

fn go_on(abandoned: &AtomicBool) -> Result<(), ModelError> {
    if abandoned.load(Ordering::Relaxed) { Err(failed("the call was abandoned")) } else { Ok(()) }
}

impl Engine {
    pub fn new(config: &Config, weights: HashMap<String, Tensor>, chat: &Chat) -> Result<Self, LoadError> {
        Ok(Self {
            transformer: Transformer::new(config, weights).map_err(malformed("weights"))?,
            grammars: Grammars::new(chat, config.vocab_size)?,
            prefixes: PrefixCache::new((PREFIX_CACHE_BYTES / config.kv_bytes_per_token()) as usize / BLOCK_TOKENS),
            stop_tokens: chat.stop_tokens.clone(),
            context_tokens: config.max_position_embeddings as usize,
        })
    }

    pub fn weights_bytes(&self) -> u64 {
        self.transformer.weights_bytes
    }

    pub fn generate(
        &mut self,
        prompt: &[u32],
        request: &Request,
        abandoned: &AtomicBool,
    ) -> Result<Generation, ModelError> {
        let room = self.context_tokens.saturating_sub(prompt.len()).min(request.max_tokens as usize);
        if room == 0 {
            return Err(ModelError::ContextOverflow(format!("the prompt has {} tokens", prompt.len())));
        }
        let mut matcher = request.schema.as_deref().map(|schema| self.grammars.matcher(schema)).transpose()?;
        let mut cache = self.transformer.kv_cache(prompt.len() + room).map_err(failed)?;
        let (mut hidden, cached_tokens) = self.prefill(prompt, &mut cache, request.settings.is_cold(), abandoned)?;
        let mut random = ChaCha8Rng::seed_from_u64(request.seed.into());
        let mut tokens = Vec::new();
        let finish = loop {
            go_on(abandoned)?;
            let mut logits = self.transformer.logits(&hidden).map_err(failed)?;
            if let Some(matcher) = &mut matcher {
                let allowed = matcher.compute_mask().map_err(failed)?;
                let forbidden = logits.iter_mut().zip(0..).filter(|(_, token)| !allowed.is_allowed(*token));
                forbidden.for_each(|(logit, _)| *logit = f32::NEG_INFINITY);
            }
            narrow(&mut logits, request.temperature, &request.settings);
            let token =
                choose(&logits, request.temperature, &mut random).ok_or_else(|| failed("no token is possible"))?;
            tokens.push(token);
            if self.stop_tokens.contains(&token) || self.grammars.spell_any(&tokens, &request.stop) {
                break Finish::Stop;
            }
            if let Some(matcher) = &mut matcher {
                matcher.consume_token(token).map_err(failed)?;
                if matcher.is_stopped() {
                    break Finish::Stop;
                }
            }
            if tokens.len() == room {
                break Finish::Length;
            }
            hidden = self.transformer.advance(&[token], &mut cache).map_err(failed)?;
        };
        Ok(Generation { tokens, finish, cached_tokens, waited: Duration::ZERO })
    }

    /// The log-likelihood of `continuation` after `context`, and how many tokens came from the cache.
    pub fn log_likelihood(
        &mut self,
        context: &[u32],
        continuation: &[u32],
        is_cold: bool,
    ) -> Result<(f64, u64), ModelError> {
        let mut cache = self.transformer.kv_cache(context.len() + continuation.len()).map_err(failed)?;
        let (last, cached_tokens) = self.prefill(context, &mut cache, is_cold, &AtomicBool::new(false))?;
        let mut hidden = vec![last];
        for tokens in continuation[..continuation.len().saturating_sub(1)].chunks(BLOCK_TOKENS) {
            hidden.push(self.transformer.hidden_states(tokens, &mut cache).map_err(failed)?);
        }
        let (mut total, mut tokens) = (0.0, continuation.iter());
        for block in &hidden {
            let logits = self.transformer.logits(block).map_err(failed)?;
            for (row, token) in logits.chunks(logits.len() / block.dim(0).map_err(failed)?).zip(&mut tokens) {
                let best = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let sum: f64 = row.iter().map(|logit| f64::from((logit - best).exp())).sum();
                total +=
                    f64::from(row.get(*token as usize).ok_or_else(|| failed("a token is not the model's"))? - best)
                        - sum.ln();
            }
        }
        Ok((total, cached_tokens))
    }

    /// Returns the last token's hidden state, and how many tokens came from the cache.
    fn prefill(
        &mut self,
        prompt: &[u32],
        cache: &mut KvCache,
        is_cold: bool,
        abandoned: &AtomicBool,
    ) -> Result<(Tensor, u64), ModelError> {
        let (mut key, mut last, mut cached_tokens) = (Digest::ZERO, None, 0);
        for tokens in prompt.chunks(BLOCK_TOKENS) {
            go_on(abandoned)?;
            key = PrefixCache::key(key, tokens);
            if is_cold {
                last = Some(self.transformer.advance(tokens, cache).map_err(failed)?);
            } else if let Some(block) = self.prefixes.get(key) {
                cache.append(&block.kv, tokens.len()).map_err(failed)?;
                cached_tokens += tokens.len() as u64;
                last = Some(block.hidden.clone());
            } else {
                let hidden = self.transformer.advance(tokens, cache).map_err(failed)?;
                self.prefixes
                    .insert(key, Block { kv: cache.tail(tokens.len()).map_err(failed)?, hidden: hidden.clone() });
                last = Some(hidden);
            }
        }
        Ok((last.ok_or_else(|| ModelError::Rejected("the prompt is empty".into()))?, cached_tokens))
    }
}

/// Rules out all but the `top_k` likeliest tokens, and then all but the fewest whose chances add up to `top_p`.
fn narrow(logits: &mut [f32], temperature: f64, CallSettings { top_p, top_k, .. }: &CallSettings) {
    if temperature <= 0.0 || (top_p.is_none() && top_k.is_none()) {
        return;
    }
    let mut ranked: Vec<usize> = (0..logits.len()).collect();
    ranked.sort_by(|a, b| logits[*b].total_cmp(&logits[*a]));
    let weight = |token: &usize| (f64::from(logits[*token] - logits[ranked[0]]) / temperature).exp();
    let weights: Vec<f64> = ranked.iter().take(top_k.map_or(usize::MAX, |most| most as usize)).map(weight).collect();
    let mut left = top_p.unwrap_or(1.0) * weights.iter().sum::<f64>();
    let last = weights.iter().position(|weight| {
        left -= weight;
        left <= 0.0
    });
    ranked[last.map_or(weights.len(), |last| last + 1)..].iter().for_each(|token| logits[*token] = f32::NEG_INFINITY);
}

/// The likeliest token at temperature 0, and otherwise a draw from the softmax.
fn choose(logits: &[f32], temperature: f64, random: &mut ChaCha8Rng) -> Option<u32> {
    let best = logits.iter().copied().reduce(f32::max).filter(|best| best.is_finite())?;
    let likeliest = logits.iter().position(|logit| *logit == best)?;
    if temperature <= 0.0 {
        return Some(likeliest as u32);
    }
    let weights: Vec<f64> = logits.iter().map(|logit| (f64::from(logit - best) / temperature).exp()).collect();
    let mut left = (random.next_u64() >> 11) as f64 / (1u64 << 53) as f64 * weights.iter().sum::<f64>();
    let drawn = weights.iter().position(|weight| {
        left -= weight;
        left < 0.0
    });
    Some(drawn.unwrap_or(likeliest) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_k_applies_before_top_p() {
        let kept = |top_k, top_p| {
            let mut logits = [0.1f32, 0.4, 0.2, 0.3].map(f32::ln);
            narrow(&mut logits, 1.0, &CallSettings { top_k, top_p, ..CallSettings::default() });
            logits.map(|logit| u8::from(logit.is_finite()))
        };
        assert_eq!(kept(Some(3), None), [0, 1, 1, 1]);
        assert_eq!(kept(None, Some(0.75)), [0, 1, 1, 1]);
        assert_eq!(kept(Some(3), Some(0.75)), [0, 1, 0, 1]);
        assert_eq!(kept(Some(9), Some(0.01)), [0, 1, 0, 0]);
    }

    #[test]
    fn draws_follow_the_tempered_softmax() {
        // At temperature 0.5, odds of 1 to 2 become 1 to 4.
        let logits = [0.0, f32::NEG_INFINITY, 2f32.ln()];
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut counts = [0; 3];
        (0..10_000).for_each(|_| counts[choose(&logits, 0.5, &mut random).unwrap() as usize] += 1);
        assert!(counts[1] == 0 && (1850..2150).contains(&counts[0]), "{counts:?}");
        assert_eq!(choose(&logits, 0.0, &mut random), Some(2));
        assert_eq!(choose(&[f32::NEG_INFINITY], 0.0, &mut random), None);
    }
}
