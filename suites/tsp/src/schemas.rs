//! The schemas that replies are decoded under and checked against.

pub use rtin_eval::json_reply::{FETCH, PacketSchema};
use serde_json::{Map, Value, json};

use super::brief::{Brief, Form};
use super::score::MOST_EVIDENCE;
use super::settings::Constrain;

const ARTIFACT: &str = "/properties/artifact";

/// Holds a reply to what its call was shown, in the same way under every condition.
pub struct Decoding<'a> {
    brief: &'a Brief,
    constrain: Constrain,
    /// The earlier claims that evidence may name.
    citable: Vec<&'a str>,
}

fn object_of(properties: Value, optional: &[&str]) -> Value {
    let keys = properties.as_object().into_iter().flat_map(Map::keys);
    let required: Vec<_> = keys.filter(|key| !optional.contains(&key.as_str())).cloned().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn one_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Value {
    json!({"type": "string", "enum": texts.into_iter().collect::<Vec<_>>()})
}

impl<'a> Decoding<'a> {
    /// `None` when no schema is to be sent.
    pub fn new(brief: &'a Brief, constrain: Constrain, citable: Vec<&'a str>) -> Option<Self> {
        (constrain != Constrain::Nothing).then_some(Self { brief, constrain, citable })
    }

    fn requirement(&self) -> Value {
        one_of(self.brief.requirements.iter().map(|requirement| requirement.id.as_str()))
    }

    fn unmet(&self) -> Value {
        json!({"type": "array", "items": self.requirement(), "maxItems": self.brief.requirements.len()})
    }

    fn evidence(&self) -> Value {
        let sources = self.brief.sources.iter().map(|source| source.id.as_str()).filter(|id| *id != "task");
        let mut item = object_of(json!({"source": one_of(sources.chain(["task"])), "quote": {"type": "string"}}), &[]);
        if !self.citable.is_empty() {
            item = json!({"anyOf": [item, object_of(json!({"claim": one_of(self.citable.iter().copied())}), &[])]});
        }
        json!({"type": "array", "items": item, "maxItems": MOST_EVIDENCE})
    }

    /// A plain task's result is free text.
    pub fn result(&self, plan_first: bool) -> Option<Value> {
        let text = json!({"type": "string"});
        let claim = || json!({"id": text, "subject": self.requirement(), "value": text, "evidence": self.evidence()});
        let artifact = match self.brief.form {
            Form::Plain => return None,
            Form::Claims => None,
            _ => Some(("artifact", json!({}))),
        };
        let claims = self.brief.cites().then(|| ("claims", json!({"type": "array", "items": object_of(claim(), &[])})));
        let plan = plan_first.then(|| ("plan", text.clone()));
        let properties =
            [plan, Some(("reasoning", text)), claims, artifact, Some(("unmet", self.unmet()))].into_iter().flatten();
        Some(self.with_artifact(object_of(properties.collect(), &["reasoning"])))
    }

    /// A child saw only a part, so it may claim any subject and give no artifact.
    pub fn packet(&self, schema: &PacketSchema, is_child: bool) -> Value {
        let is_open =
            schema.schema.get("properties").and_then(|properties| properties.get("artifact")) == Some(&json!({}));
        let mut schema = self.with_artifact(schema.as_written());
        let mut artifact = json!({"anyOf": [{"type": "null"}, schema["properties"]["artifact"]]});
        repoint_references(&mut artifact, ARTIFACT, "/properties/artifact/anyOf/1");
        let narrowed = [
            ("/properties/claims/items/properties/evidence", self.evidence(), true),
            ("/properties/claims/items/properties/subject", self.requirement(), self.brief.cites() && !is_child),
            ("/properties/unmet_requirements", self.unmet(), self.brief.is_structured()),
            (ARTIFACT, artifact, is_child && is_open),
        ];
        for (pointer, narrower, _) in narrowed.into_iter().filter(|(.., applies)| *applies) {
            if let Some(part) = schema.pointer_mut(pointer) {
                *part = narrower;
            }
        }
        schema
    }

    /// Fills an open `artifact` property with the task's schema.
    fn with_artifact(&self, mut outer: Value) -> Value {
        let mut inner = match (&self.brief.schema, self.brief.form) {
            (_, Form::Claims) => json!({"type": "null"}),
            (None, _) => json!({"type": "string"}),
            (Some(schema), _) if self.constrain == Constrain::Artifact => schema.clone(),
            (Some(_), _) => return outer,
        };
        if outer.pointer(ARTIFACT) != Some(&json!({})) {
            return outer;
        }
        repoint_references(&mut inner, "", ARTIFACT);
        if let (Value::Object(keywords), Value::Object(outer)) = (&mut inner, &mut outer) {
            keywords.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$id"));
            // Servers look for definitions at the root only.
            outer.extend(
                ["$defs", "definitions"].into_iter().filter_map(|keyword| keywords.shift_remove_entry(keyword)),
            );
        }
        outer["properties"]["artifact"] = inner;
        outer
    }
}

/// Lets the reply ask for one of `references`.
pub fn with_fetch(mut schema: Value, references: &[&str]) -> Value {
    if let (Some(Value::Object(properties)), false) = (schema.get_mut("properties"), references.is_empty()) {
        properties.insert(FETCH.into(), json!({"type": "string", "enum": references}));
    }
    schema
}

/// For a schema that has moved. Its definitions go to the root, so references to them stay.
fn repoint_references(schema: &mut Value, from: &str, to: &str) {
    match schema {
        Value::Object(keywords) => {
            if let Some(Value::String(reference)) = keywords.get_mut("$ref")
                && let Some(pointer) = reference.strip_prefix('#').and_then(|pointer| pointer.strip_prefix(from))
                && (pointer.is_empty() || pointer.starts_with('/'))
                && !(pointer.starts_with("/$defs/") || pointer.starts_with("/definitions/"))
            {
                *reference = format!("#{to}{pointer}");
            }
            keywords.values_mut().for_each(|inner| repoint_references(inner, from, to));
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| repoint_references(inner, from, to)),
        _ => {}
    }
}
