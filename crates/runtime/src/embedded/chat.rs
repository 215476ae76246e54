//! Messages to tokens and back, through the model's own chat template and tokenizer.

use std::collections::BTreeSet;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind};
use rtin_core::Digest;
use rtin_core::model::{Message, ModelError};
use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use super::token_cache::TokenCache;
use super::{LoadError, ModelFolder, malformed};

/// A Unicode noncharacter. It is put inside any control token that a message spells out, and the prompt is tokenized
/// in pieces around it, so that text in a task or a reply cannot end a turn or start one.
const BREAK: char = '\u{FFFF}';

pub struct Chat {
    tokenizer: Tokenizer,
    template: Environment<'static>,
    /// `bos_token` and its kin, which templates refer to.
    named_tokens: Map<String, Value>,
    control_tokens: Vec<String>,
    cache: TokenCache,
    pub stop_tokens: BTreeSet<u32>,
    /// The bytes of each token, for constrained decoding.
    pub token_bytes: Vec<Vec<u8>>,
    pub tokenizer_digest: Digest,
    /// `None` for a base model.
    pub template_digest: Option<Digest>,
}

impl Chat {
    pub fn template_source(folder: &ModelFolder) -> Result<Option<String>, LoadError> {
        if folder.has("chat_template.jinja") {
            return String::from_utf8(folder.read("chat_template.jinja")?)
                .map(Some)
                .map_err(malformed("chat template"));
        }
        let template = &folder.optional_json("tokenizer_config.json")?["chat_template"];
        let named_default = template.as_array().and_then(|list| list.iter().find(|entry| entry["name"] == "default"));
        Ok(named_default.map_or(template, |entry| &entry["template"]).as_str().map(str::to_owned))
    }

    pub fn read(folder: &ModelFolder) -> Result<Self, LoadError> {
        let bytes = folder.read("tokenizer.json")?;
        let mut tokenizer = Tokenizer::from_bytes(&bytes).map_err(malformed("tokenizer.json"))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(malformed("tokenizer.json"))?;
        let json = serde_json::from_slice(&bytes).map_err(malformed("tokenizer.json"))?;
        let token_bytes = llguidance::token_bytes_from_tokenizer_json(&json).map_err(malformed("tokenizer.json"))?;

        let settings = folder.optional_json("tokenizer_config.json")?;
        let named_tokens: Map<_, _> = (["bos_token", "eos_token", "pad_token", "unk_token"].into_iter())
            .filter_map(|name| {
                Some((name.to_owned(), settings[name].as_str().or(settings[name]["content"].as_str())?.into()))
            })
            .collect();
        let eos = named_tokens.get("eos_token").and_then(Value::as_str).and_then(|token| tokenizer.token_to_id(token));
        let mut stop_tokens = BTreeSet::from_iter(eos);
        for name in ["config.json", "generation_config.json"] {
            let listed = folder.optional_json(name)?.get("eos_token_id").cloned().unwrap_or_default();
            let ids = listed.as_array().map_or(std::slice::from_ref(&listed), Vec::as_slice);
            stop_tokens.extend(ids.iter().filter_map(|id| u32::try_from(id.as_u64()?).ok()));
        }

        let source = Self::template_source(folder)?;
        let template_digest = source.as_ref().map(Digest::of);
        let added = tokenizer.get_added_tokens_decoder().into_values();
        Ok(Self {
            cache: TokenCache::new(&tokenizer),
            control_tokens: added.filter(|token| token.special).map(|token| token.content).collect(),
            template: environment(source.unwrap_or_default()).map_err(malformed("chat template"))?,
            tokenizer_digest: Digest::of(&bytes),
            tokenizer,
            named_tokens,
            stop_tokens,
            token_bytes,
            template_digest,
        })
    }

    fn disarm(&self, text: &str) -> String {
        self.control_tokens.iter().filter(|token| text.contains(*token)).fold(text.to_owned(), |text, token| {
            let (first, rest) = token.split_at(token.ceil_char_boundary(1));
            text.replace(token, &format!("{first}{BREAK}{rest}"))
        })
    }

    pub fn count(&self, text: &str) -> tokenizers::Result<u64> {
        Ok(self.tokenizer.encode_fast(text, false)?.len() as u64)
    }

    /// With no template, and with any token that the tokenizer puts first.
    pub fn encode_text(&self, text: &str) -> Result<Vec<u32>, ModelError> {
        let mut tokens = Vec::new();
        for piece in self.disarm(text).split(BREAK) {
            let encoded = self.tokenizer.encode_fast(piece, tokens.is_empty());
            tokens.extend(encoded.map_err(|error| ModelError::Rejected(error.to_string()))?.get_ids());
        }
        Ok(tokens)
    }

    /// `own_values` are the study's, for the template.
    pub fn encode(&self, messages: &[Message], own_values: Map<String, Value>) -> Result<Vec<u32>, ModelError> {
        let messages: Vec<_> =
            messages.iter().map(|message| Message::new(message.role, self.disarm(&message.content))).collect();
        let mut values = self.named_tokens.clone();
        values.extend(own_values);
        values.extend([("messages".to_owned(), json!(messages)), ("add_generation_prompt".to_owned(), json!(true))]);
        let prompt = self.template.get_template("chat").and_then(|template| template.render(Serde(values)));
        let prompt = prompt.map_err(|error| ModelError::Rejected(format!("the chat template refuses it: {error}")))?;
        let mut tokens = Vec::new();
        for piece in prompt.split(BREAK) {
            self.cache
                .encode(&self.tokenizer, piece, &mut tokens)
                .map_err(|error| ModelError::Rejected(error.to_string()))?;
        }
        Ok(tokens)
    }

    pub fn decode(&self, tokens: &[u32]) -> tokenizers::Result<String> {
        let spoken: Vec<u32> = tokens.iter().copied().filter(|token| !self.stop_tokens.contains(token)).collect();
        self.tokenizer.decode(&spoken, true)
    }
}

/// Set up as transformers sets up Jinja, but without `strftime_now`: a prompt must not depend on the day.
fn environment(source: String) -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", |message: String| -> Result<String, minijinja::Error> {
        Err(minijinja::Error::new(ErrorKind::InvalidOperation, message))
    });
    environment.add_template_owned("chat", source)?;
    Ok(environment)
}
