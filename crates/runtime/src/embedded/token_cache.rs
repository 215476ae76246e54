//! The tokens of long messages that many prompts repeat, such as a catalog of tools.
//!
//! A tokenizer splits its input at control tokens before it does anything else. Text cut just before one therefore
//! gives the same tokens in pieces as it does whole.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rtin_core::Digest;
use tokenizers::Tokenizer;

const SHORTEST_KEPT_BYTES: usize = 1024;
const MOST_TOKENS_KEPT: usize = 16 << 20;

#[derive(Default)]
struct Kept {
    pieces: HashMap<Digest, Vec<u32>>,
    tokens: usize,
}

pub struct TokenCache {
    /// The control tokens whose reading does not depend on the text before them.
    boundaries: Vec<String>,
    kept: Mutex<Kept>,
}

impl TokenCache {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let added: Vec<_> = tokenizer.get_added_tokens_decoder().into_values().collect();
        let stands_alone = |token: &&tokenizers::AddedToken| {
            let is_inside_another =
                added.iter().any(|other| other.content.rfind(&token.content).is_some_and(|at| at > 0));
            token.special && !(token.lstrip || token.single_word || token.normalized || is_inside_another)
        };
        Self {
            boundaries: added.iter().filter(stands_alone).map(|token| token.content.clone()).collect(),
            kept: Mutex::default(),
        }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Appends the tokens of `text`.
    pub fn encode(&self, tokenizer: &Tokenizer, text: &str, tokens: &mut Vec<u32>) -> tokenizers::Result<()> {
        let found = self.boundaries.iter().flat_map(|boundary| text.match_indices(boundary.as_str()));
        let mut cuts: Vec<usize> = found.map(|(at, _)| at).chain([0, text.len()]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        for piece in cuts.windows(2).map(|ends| &text[ends[0]..ends[1]]) {
            let key = (piece.len() >= SHORTEST_KEPT_BYTES).then(|| Digest::of(piece));
            if let Some(known) = key.and_then(|key| self.kept().pieces.get(&key).cloned()) {
                tokens.extend(known);
                continue;
            }
            let encoding = tokenizer.encode_fast(piece, false)?;
            tokens.extend(encoding.get_ids());
            if let Some(key) = key {
                let mut kept = self.kept();
                if kept.tokens > MOST_TOKENS_KEPT {
                    *kept = Kept::default();
                }
                kept.tokens += encoding.len();
                kept.pieces.insert(key, encoding.get_ids().to_vec());
            }
        }
        Ok(())
    }
}
