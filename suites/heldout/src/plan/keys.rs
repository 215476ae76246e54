//! The keys that only a tool-use study has.

use std::collections::BTreeMap;
use std::fmt;

use rtin_core::secret;
use rtin_core::study::RuntimeTable;
use rtin_planner::suite::EmbedderChoice;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use crate::frozen::EvidenceRole;

pub const PATHS: &[&str] = &["catalog_sizes", "retriever", "evidence", "tasks.prior", "programs.*.tools"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Keys {
    pub catalog_sizes: Vec<CatalogSize>,
    pub retriever: RetrieverTable,
    pub evidence: Vec<EvidenceTable>,
    pub tasks: TaskKeys,
    pub programs: BTreeMap<String, ProgramKeys>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskKeys {
    /// Earlier corpora, whose wording these tasks must not share.
    pub prior: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ProgramKeys {
    /// Which tools the program is given, such as `SR-10`.
    pub tools: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CatalogSize {
    Tools(u32),
    All,
}

impl schemars::JsonSchema for CatalogSize {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "CatalogSize".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 1, "pattern": "^[aA][lL][lL]$"})
    }
}

impl<'de> Deserialize<'de> for CatalogSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SizeVisitor;

        impl de::Visitor<'_> for SizeVisitor {
            type Value = CatalogSize;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number of tools, 1 or more, or \"all\"")
            }

            fn visit_i64<E: de::Error>(self, tools: i64) -> Result<CatalogSize, E> {
                let size = u32::try_from(tools).ok().filter(|size| *size > 0).map(CatalogSize::Tools);
                size.ok_or_else(|| E::invalid_value(de::Unexpected::Signed(tools), &self))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<CatalogSize, E> {
                let all = text.eq_ignore_ascii_case("all").then_some(CatalogSize::All);
                all.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
        }

        deserializer.deserialize_any(SizeVisitor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RetrieverKind {
    Hybrid,
    Bm25,
    Rankings,
}

impl RetrieverKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hybrid => "hybrid",
            Self::Bm25 => "bm25",
            Self::Rankings => "rankings",
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a [retriever] table")]
pub struct RetrieverTable {
    pub kind: Option<RetrieverKind>,
    /// The embedding model: on the Hub, or as `url` serves it.
    pub model: Option<String>,
    pub revision: Option<String>,
    /// A folder that holds the embedding model.
    pub path: Option<String>,
    /// An endpoint with `/v1/embeddings` that serves the embedding model.
    pub url: Option<String>,
    /// The name of the variable that holds the endpoint's key.
    pub api_key_env: Option<String>,
    /// A file of another retriever's rankings.
    pub rankings: Option<String>,
}

impl RetrieverTable {
    /// `None` unless the retriever is the hybrid one.
    pub fn embedder(&self) -> Option<EmbedderChoice> {
        (self.kind() == RetrieverKind::Hybrid).then(|| EmbedderChoice {
            key: if self.path.is_some() { "retriever.path" } else { "retriever.model" },
            model: self.model().to_owned(),
            revision: self.revision.clone(),
            path: self.path.clone(),
            endpoint: self.url.as_ref().map(|url| RuntimeTable {
                url: Some(url.clone()),
                api_key_env: self.api_key_env.clone(),
                ..RuntimeTable::default()
            }),
            alternative: "kind = \"bm25\" under [retriever] needs none",
        })
    }

    /// The first key that does not go with the others, and what to do about it.
    pub fn fault(&self) -> Option<(&'static str, &'static str)> {
        let names_embedder = [&self.model, &self.revision, &self.path, &self.url].iter().any(|key| key.is_some());
        let is_http = |url: &str| url.starts_with("http://") || url.starts_with("https://");
        let is_variable = |name: &str| {
            !name.is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && !secret::is_secret("", name)
        };
        let faults = [
            (
                (self.kind() == RetrieverKind::Rankings) != self.rankings.is_some(),
                "retriever.kind",
                "\"rankings\" and a `rankings` file go together",
            ),
            (
                self.kind() != RetrieverKind::Hybrid && names_embedder,
                "retriever",
                "only the hybrid retriever has a `model`, `revision`, `path` or `url`",
            ),
            (
                !self.url.as_deref().is_none_or(is_http),
                "retriever.url",
                "give the endpoint's base URL, such as \"http://127.0.0.1:8000/v1\"",
            ),
            (self.url.is_some() && self.path.is_some(), "retriever.path", "give `path` or `url`, not both"),
            (
                self.url.is_some() && self.model.is_none(),
                "retriever.url",
                "add `model`, the name that it is served under",
            ),
            (
                self.url.is_none() && self.api_key_env.is_some(),
                "retriever.api_key_env",
                "it goes with `url`; add that or remove it",
            ),
            (
                !self.api_key_env.as_deref().is_none_or(is_variable),
                "retriever.api_key_env",
                "give the name of an environment variable, such as \"OPENAI_API_KEY\", not the key itself",
            ),
        ];
        faults.into_iter().find(|(is_found, ..)| *is_found).map(|(_, key, problem)| (key, problem))
    }

    pub fn kind(&self) -> RetrieverKind {
        self.kind.unwrap_or(if self.rankings.is_some() { RetrieverKind::Rankings } else { RetrieverKind::Hybrid })
    }

    pub fn model(&self) -> &str {
        let named = self
            .model
            .as_deref()
            .or(self.path.as_deref().and_then(|path| path.rsplit('/').find(|part| !part.is_empty())));
        named.unwrap_or("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "an [[evidence]] table")]
pub struct EvidenceTable {
    pub role: EvidenceRole,
    pub bundle: String,
    /// The signer's fingerprint, or the path of its public key.
    pub trust: String,
    /// Which of the bundle's models is meant. For `strong_agent`, naming it declares it strong.
    pub model: Option<String>,
    pub budget: Option<String>,
}
