//! The hosted services that a model's id is enough for, with those of their rules that a probe cannot find.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{ModelTable, RuntimeKind};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    /// OpenAI's chat completions, which most servers have.
    #[default]
    Chat,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

/// How a reply's schema is sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SchemaForm {
    #[default]
    AsWritten,
    /// Rewritten for a strict mode.
    Strict,
    /// The same, but a choice among forms is not sent at all. The service bounds a schema's size, and a choice among a
    /// few tools must not be bound where one among many cannot be.
    StrictObjects,
    /// The server is only asked for a JSON object.
    JsonObject,
    Refused,
}

#[derive(Debug)]
pub struct Service {
    pub name: &'static str,
    /// What its models' ids begin with.
    prefixes: &'static [&'static str],
    url: &'static str,
    /// Its own clients take another URL from this variable.
    url_variable: Option<&'static str>,
    key_variable: &'static str,
    /// The first that answers is used.
    pub apis: &'static [Api],
    pub schemas: SchemaForm,
    /// Keys that it takes without heeding them: always, and unless thinking is turned off.
    pub ignores: &'static [&'static str],
    pub ignores_while_thinking: &'static [&'static str],
    pub most_tools: Option<u32>,
    /// What a token that is read from its cache costs, and one written to it, as a share of the input price.
    cache_prices: [f64; 2],
}

const OPENAI: Service = Service {
    name: "OpenAI",
    prefixes: &["gpt-5", "gpt-6", "o1", "o3", "o4"],
    url: "https://api.openai.com/v1",
    url_variable: Some("OPENAI_BASE_URL"),
    key_variable: "OPENAI_API_KEY",
    apis: &[Api::Responses, Api::Chat],
    schemas: SchemaForm::Strict,
    ignores: &[],
    ignores_while_thinking: &[],
    most_tools: Some(128),
    cache_prices: [0.1, 1.25],
};

const OTHER: Service = Service { url_variable: None, apis: &[Api::Chat], most_tools: None, ..OPENAI };

static SERVICES: [Service; 6] = [
    OPENAI,
    // Only chat completions take a seed.
    Service { prefixes: &["gpt-4", "gpt-3.5", "chatgpt-"], apis: &[Api::Chat], cache_prices: [0.5, 1.0], ..OPENAI },
    Service {
        name: "Anthropic",
        prefixes: &["claude-"],
        url: "https://api.anthropic.com/v1",
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variable: "ANTHROPIC_API_KEY",
        apis: &[Api::Messages, Api::Chat],
        schemas: SchemaForm::StrictObjects,
        ignores: &["seed"],
        ..OTHER
    },
    Service {
        name: "Gemini",
        prefixes: &["gemini-"],
        url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable: "GEMINI_API_KEY",
        ..OTHER
    },
    Service {
        name: "Mistral",
        prefixes: &["mistral-", "ministral-", "magistral-", "codestral-", "devstral-"],
        url: "https://api.mistral.ai/v1",
        key_variable: "MISTRAL_API_KEY",
        most_tools: Some(128),
        ..OTHER
    },
    Service {
        name: "DeepSeek",
        prefixes: &["deepseek-chat", "deepseek-reasoner", "deepseek-v", "deepseek-flash"],
        url: "https://api.deepseek.com/v1",
        key_variable: "DEEPSEEK_API_KEY",
        schemas: SchemaForm::JsonObject,
        ignores: &["seed"],
        ignores_while_thinking: &["temperature", "top_p"],
        ..OTHER
    },
];

fn origin(url: &str) -> Option<url::Origin> {
    url::Url::parse(url).ok().map(|url| url.origin())
}

impl Service {
    /// By the model's id, or else by the URL. An id with an owner or a tag is a model of the Hub or of Ollama.
    pub fn of(table: &ModelTable) -> Option<&'static Self> {
        let is_named = |service: &&Self| {
            !table.id.contains(['/', ':']) && service.prefixes.iter().any(|prefix| table.id.starts_with(prefix))
        };
        let is_at =
            |service: &&Self| table.runtime.url.as_deref().is_some_and(|url| origin(url) == origin(service.url));
        SERVICES.iter().find(is_named).or_else(|| SERVICES.iter().find(is_at))
    }

    /// Fills in what the table leaves unsaid of a service's model.
    pub(super) fn complete(mut table: ModelTable) -> ModelTable {
        let is_open =
            matches!(table.runtime.kind, RuntimeKind::Embedded | RuntimeKind::Openai) && table.runtime.path.is_none();
        let Some(service) = Self::of(&table).filter(|_| is_open) else { return table };
        let (runtime, moved) = (
            &mut table.runtime,
            service.url_variable.and_then(|name| std::env::var(name).ok()).filter(|url| !url.is_empty()),
        );
        // The service's key goes nowhere else unless the study says so.
        if runtime.url.as_deref().is_none_or(|url| origin(url) == origin(service.url)) {
            runtime.api_key_env.get_or_insert_with(|| service.key_variable.to_owned());
        }
        runtime.kind = RuntimeKind::Openai;
        runtime.url.get_or_insert(moved.unwrap_or(service.url.to_owned()));
        if let Some(price) = &mut runtime.price_per_million_tokens {
            price.cache_read.get_or_insert(price.input * service.cache_prices[0]);
            price.cache_write.get_or_insert(price.input * service.cache_prices[1]);
        }
        table
    }
}
