//! Holds decoding to a JSON Schema, through llguidance.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{JsonCompileOptions, Matcher, ParserFactory};
use rtin_core::model::ModelError;
use serde_json::Value;

use super::chat::Chat;
use super::{LoadError, malformed};

pub struct Grammars(ParserFactory);

impl Grammars {
    pub fn new(chat: &Chat, vocabulary: usize) -> Result<Self, LoadError> {
        let stops: Vec<u32> = chat.stop_tokens.iter().copied().filter(|token| (*token as usize) < vocabulary).collect();
        let first_stop = *stops.first().ok_or_else(|| malformed("tokenizer")("it has no end-of-turn token"))?;
        // A model's vocabulary may be padded beyond its tokenizer's.
        let mut token_bytes = chat.token_bytes.clone();
        token_bytes.resize(vocabulary, Vec::new());
        let trie = TokTrie::from(&TokRxInfo::new(vocabulary as u32, first_stop), &token_bytes).with_eos_tokens(&stops);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&tokens).map_err(malformed("tokenizer"))?;
        factory.quiet();
        Ok(Self(factory))
    }

    /// Whether the tokens spell any of these texts.
    pub fn spell_any(&self, tokens: &[u32], texts: &[String]) -> bool {
        texts.iter().any(|text| self.0.tok_env().tok_trie().decode_str(tokens).contains(text))
    }

    pub fn matcher(&self, schema: &Value) -> Result<Matcher, ModelError> {
        let mut schema = schema.clone();
        if schema.is_object() {
            // With free whitespace a small model can pad for ever. Keywords that llguidance lacks are passed over,
            // which is safe because callers check the reply against the whole schema.
            let options = JsonCompileOptions {
                item_separator: ", ".into(),
                key_separator: ": ".into(),
                whitespace_flexible: false,
                coerce_one_of: true,
                lenient: true,
                ..JsonCompileOptions::default()
            };
            options.apply_to(&mut schema);
        }
        let matcher = Matcher::new(self.0.create_parser(TopLevelGrammar::from_json_schema(schema)));
        match matcher.get_error() {
            Some(error) => Err(ModelError::Rejected(format!("the schema cannot guide decoding: {error}"))),
            None => Ok(matcher),
        }
    }
}
