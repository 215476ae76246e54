//! What a worker says it runs. The first matching pin binds a run, and only equal pins may join it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;
use crate::budget::MemoryModel;
use crate::manifest::{ModelSpec, Need};

pub const DEFAULT_REVISION: &str = "main";

/// Names in [`Pin::settings`] that are there only when a runtime lacks something. The value says how.
pub mod lacks {
    pub const SCHEMAS: &str = "schemas";
    pub const TOOLS: &str = "tools";
    pub const SAMPLING: &str = "sampling";
    /// Lists the keys of a request that are left out.
    pub const NOT_SENT: &str = "not_sent";
    pub const CONTEXT: &str = "context";
    pub const PREFIX_CACHE: &str = "prefix_cache";
    pub const MEMORY_FIGURES: &str = "memory_figures";
}

/// The name in [`Pin::settings`] that says whether a server was launched or attached to.
pub const SERVER: &str = "server";
pub const ATTACHED: &str = "attached";
/// Begins the names in [`Pin::settings`] that say in what form requests go. A worker whose server was away at its
/// start does not know them, so they are no part of a pin's digest, and bind only workers that do.
pub const REQUEST_FORM: &str = "request.";
pub const SCHEMA_FORM: &str = "request.schemas";
pub const REFUSED: &str = "refused";

const DIFFERENCES_NAMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Assurance {
    /// The worker hashed the files that it runs.
    Verified,
    /// The worker repeats what its configuration says of an endpoint.
    Declared,
    /// Replies are scripted. Never model performance.
    Fixture,
}

impl Assurance {
    pub fn name(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Declared => "declared",
            Self::Fixture => "fixture",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub model_id: String,
    /// The branch, tag or commit as configured.
    pub revision: Option<String>,
    pub commit: Option<String>,
    pub assurance: Assurance,
    pub runtime: String,
    pub runtime_version: Option<String>,
    pub weights: Option<Digest>,
    pub tokenizer: Option<Digest>,
    pub chat_template: Option<Digest>,
    pub quantization: Option<String>,
    pub max_context_tokens: Option<u32>,
    pub memory: Option<MemoryModel>,
    /// Any other setting of the runtime that can change a reply.
    pub settings: BTreeMap<String, String>,
}

impl Pin {
    /// A pin that knows only names.
    pub fn named(model_id: &str, runtime: &str, assurance: Assurance) -> Self {
        Self {
            model_id: model_id.to_owned(),
            revision: None,
            commit: None,
            assurance,
            runtime: runtime.to_owned(),
            runtime_version: None,
            weights: None,
            tokenizer: None,
            chat_template: None,
            quantization: None,
            max_context_tokens: None,
            memory: None,
            settings: BTreeMap::new(),
        }
    }

    /// The known fields by name. Unknown ones are left out, so a field added later changes no earlier digest.
    pub fn fields(&self) -> BTreeMap<String, String> {
        let shown = |digest: Option<Digest>| digest.map(|digest| digest.to_string());
        let window = self.memory.and_then(|memory| memory.window);
        // An endpoint may not say what it holds, and may say so later.
        let own_context = self.max_context_tokens.filter(|_| self.runtime != "openai");
        let fields = [
            ("model_id", Some(self.model_id.clone())),
            // Two names for one commit are the same model.
            ("revision", self.commit.clone().or_else(|| self.revision.clone().filter(|name| name != DEFAULT_REVISION))),
            ("assurance", Some(self.assurance.name().to_owned())),
            ("runtime", Some(self.runtime.clone())),
            ("runtime_version", self.runtime_version.clone()),
            ("weights", shown(self.weights)),
            ("tokenizer", shown(self.tokenizer)),
            ("chat_template", shown(self.chat_template)),
            ("quantization", self.quantization.clone()),
            ("max_context_tokens", own_context.map(|tokens| tokens.to_string())),
            ("memory.weights", self.memory.map(|memory| memory.weights_bytes.to_string())),
            ("memory.overhead", self.memory.map(|memory| memory.overhead_bytes.to_string())),
            ("memory.kv_per_token", self.memory.map(|memory| memory.kv_bytes_per_token.to_string())),
            (
                "memory.state",
                self.memory.map(|memory| memory.state_bytes).filter(|bytes| *bytes > 0).map(|bytes| bytes.to_string()),
            ),
            (
                "memory.window",
                window.map(|window| format!("{} bytes for {} tokens", window.kv_bytes_per_token, window.tokens)),
            ),
        ];
        let known = fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let settings = self.settings.iter().filter(|(name, _)| !name.starts_with(REQUEST_FORM));
        known.chain(settings.map(|(name, value)| (format!("settings.{name}"), value.clone()))).collect()
    }

    /// Either sign is enough, so that no pin can pass scripted replies off as a model's.
    pub fn is_fixture(&self) -> bool {
        self.assurance == Assurance::Fixture || self.runtime == "fixture"
    }

    /// Whether this key of a request, such as `seed`, reaches the model.
    pub fn sends(&self, key: &str) -> bool {
        match self.settings.get(lacks::NOT_SENT) {
            Some(keys) => keys.split(", ").all(|unsent| unsent != key),
            None => !self.settings.contains_key(lacks::SAMPLING),
        }
    }

    pub fn digest(&self) -> Digest {
        Digest::of_parts(self.fields().into_iter().flat_map(|(name, value)| [name, value]))
    }

    /// Why this pin cannot join a run that another binds, if it cannot.
    pub fn objection_to_joining(&self, bound: &Pin, spec: &ModelSpec) -> Option<String> {
        match (spec.context_tokens, self.max_context_tokens, bound.max_context_tokens) {
            (None, Some(held), Some(first)) if held != first => {
                Some(format!("its server holds {held} tokens, and the run began on one that holds {first}"))
            }
            _ if self == bound => None,
            _ => self.difference_from(bound).or_else(|| {
                let mut forms =
                    self.settings.iter().filter_map(|(name, value)| Some((name, value, bound.settings.get(name)?)));
                let (name, value, first) = forms.find(|(_, value, first)| value != first)?;
                Some(format!("{name} is {value}, but the run is pinned to {first}"))
            }),
        }
    }

    /// The fields in which this pin differs from the one that binds a run, in words.
    pub fn difference_from(&self, bound: &Pin) -> Option<String> {
        let (offered, bound) = (self.fields(), bound.fields());
        let value =
            |fields: &BTreeMap<String, String>, name: &str| fields.get(name).map_or("unset".into(), String::clone);
        let mut names: Vec<_> =
            offered.keys().chain(bound.keys()).filter(|name| offered.get(*name) != bound.get(*name)).collect();
        // Another runtime explains every other difference, and memory figures follow from the rest.
        names.sort_by_key(|name| (*name != "runtime", name.contains('.'), *name));
        names.dedup();
        names.truncate(if offered.get("runtime") == bound.get("runtime") { DIFFERENCES_NAMED } else { 1 });
        let describe =
            |name| format!("{name} is {}, but the run is pinned to {}", value(&offered, name), value(&bound, name));
        names.into_iter().map(|name| describe(name)).reduce(|all, next| format!("{all}; {next}"))
    }

    /// Why this pin cannot serve the model that a manifest asks for, if it cannot.
    pub fn objection_to(&self, spec: &ModelSpec) -> Option<String> {
        if self.model_id != spec.id {
            return Some(format!("it serves {}, not {}", self.model_id, spec.id));
        }
        let served = self.revision.as_deref().unwrap_or(DEFAULT_REVISION);
        let wanted = spec.revision.as_deref().unwrap_or(DEFAULT_REVISION);
        match (self.commit.as_deref(), spec.commit.as_deref()) {
            (Some(served), Some(wanted)) if served != wanted => {
                return Some(format!("commit is {served}, but the study is frozen at {wanted}"));
            }
            (Some(_), Some(_)) => {}
            (own_commit, wanted_commit)
                if served == wanted || own_commit == Some(wanted) || wanted_commit == Some(served) => {}
            _ => return Some(format!("revision is {served}, but the study asks for {wanted}")),
        }
        if let Some((most, wanted)) = self.max_context_tokens.zip(spec.context_tokens)
            && most < wanted
        {
            return Some(format!("the model holds {most} tokens, but the study has context_tokens = {wanted}"));
        }
        // A fixture stands in for any model, and is labelled for it.
        (self.assurance != Assurance::Fixture).then(|| self.unmet_pin(spec).or_else(|| self.unmet_need(spec)))?
    }

    fn unmet_pin(&self, spec: &ModelSpec) -> Option<String> {
        spec.required_pin.iter().find_map(|(name, wanted)| {
            let stated = self.fields().remove(name).unwrap_or_else(|| "unknown".into());
            (stated != *wanted).then(|| format!("{name} is {stated}, but the study pins {wanted}"))
        })
    }

    fn unmet_need(&self, spec: &ModelSpec) -> Option<String> {
        if spec.settings.is_cold() && self.runtime == "openai" {
            return Some("an openai endpoint cannot be held to cache = \"cold\"; set the server's own `kind`".into());
        }
        let needs = |need| spec.needs.contains(&need);
        if needs(Need::Likelihood) && !["embedded", "vllm", "sglang"].contains(&self.runtime.as_str()) {
            return Some("the likelihood solver needs kind = \"embedded\", \"vllm\" or \"sglang\"".into());
        }
        if needs(Need::Sampling) && self.settings.contains_key(lacks::SAMPLING) {
            return Some("a condition's `temperature` or `top_p` would not be sent, since the model takes none or `send_sampling` is false".into());
        }
        for (key, is_stated) in [("top_p", spec.settings.top_p.is_some()), ("top_k", spec.settings.top_k.is_some())] {
            if is_stated && !self.sends(key) {
                return Some(format!("the server does not take `{key}` for this model; remove it"));
            }
        }
        if needs(Need::Schemas) && self.settings.get(SCHEMA_FORM).is_some_and(|form| form == REFUSED) {
            return Some("the server takes no schema; set constrain = \"nothing\" under [protocol]".into());
        }
        let unmet = [
            (lacks::PREFIX_CACHE, !spec.settings.is_cold(), "the study has a warm cache; set the same `cache` in both"),
            (
                lacks::SCHEMAS,
                needs(Need::Schemas),
                "the study binds replies to schemas; mend the server, or set constrain = \"nothing\" under [protocol]",
            ),
            (
                lacks::TOOLS,
                needs(Need::Tools),
                "the study calls tools natively; use a template with tools and, on vLLM or SGLang, a `tool_parser`, or \
                 set calling = \"json\" under [protocol]",
            ),
            (
                lacks::MEMORY_FIGURES,
                needs(Need::MemoryFigures) && spec.memory.is_none(),
                "the study limits memory; state `weights` and `kv_per_token` under [model.memory]",
            ),
        ];
        let mut needed = unmet.into_iter().filter(|(_, is_needed, _)| *is_needed);
        needed.find_map(|(name, _, fix)| Some(format!("{}, and {fix}", self.settings.get(name)?)))
    }
}

/// The program that made a record.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    pub version: String,
    pub commit: Option<String>,
}

/// The machine behind a worker. It is recorded but does not bind a run: a shard keeps each pair on one machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Hardware {
    pub os: String,
    pub architecture: String,
    pub cpu: Option<String>,
    pub cores: Option<u32>,
    pub memory_bytes: Option<u64>,
    pub accelerators: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pin(revision: Option<&str>, commit: Option<&str>) -> Pin {
        let (revision, commit) = (revision.map(Into::into), commit.map(Into::into));
        Pin { revision, commit, ..Pin::named("m", "embedded", Assurance::Verified) }
    }

    fn spec(revision: Option<&str>, commit: Option<&str>) -> ModelSpec {
        ModelSpec { revision: revision.map(Into::into), commit: commit.map(Into::into), ..ModelSpec::named("m") }
    }

    #[test]
    fn commits_decide_when_both_are_known() {
        assert_eq!(pin(Some("v2"), Some("aa")).objection_to(&spec(None, Some("aa"))), None);
        assert!(pin(None, Some("bb")).objection_to(&spec(None, Some("aa"))).unwrap().contains("commit is bb"));
        assert_eq!(pin(None, None).objection_to(&spec(Some("main"), Some("aa"))), None);
        assert!(pin(None, Some("aa")).objection_to(&spec(Some("v2"), None)).unwrap().contains("asks for v2"));
    }

    #[test]
    fn a_difference_names_its_field() {
        let bound = Pin { weights: Some(Digest::of("a")), ..pin(None, Some("aa")) };
        let other = Pin { weights: Some(Digest::of("b")), ..bound.clone() };
        assert!(other.difference_from(&bound).unwrap().starts_with("weights is"));
        assert_ne!(other.digest(), bound.digest());
        assert_eq!(Pin { revision: Some("v2".into()), ..bound.clone() }.digest(), bound.digest());
    }
}
