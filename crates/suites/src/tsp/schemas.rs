//! The schemas that replies are decoded under and checked against.

use rtin_core::text::excerpt;
use serde_json::{Map, Value, json};

use super::brief::Brief;
use super::reply::json_object;
use super::settings::Constrain;

pub const FETCH: &str = "fetch";

/// The schema of a Task Frame or a Resolution Packet.
pub struct PacketSchema {
    schema: Map<String, Value>,
    validator: jsonschema::Validator,
}

impl PacketSchema {
    pub fn parse(text: &str) -> Result<Self, String> {
        let schema: Map<String, Value> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        let validator = jsonschema::validator_for(&schema.clone().into()).map_err(|error| error.to_string())?;
        Ok(Self { schema, validator })
    }

    /// The reply's object, or what is wrong with it in words for the model.
    pub fn read(&self, reply: &str) -> Result<Map<String, Value>, String> {
        let required = self.schema.get("required").and_then(|keys| keys.get(0)).and_then(Value::as_str);
        let likely = json_object(reply, |object| required.is_none_or(|key| object.contains_key(key)));
        let mut object = likely.or_else(|| json_object(reply, |_| true)).ok_or("it is not one whole JSON object.")?;
        object.shift_remove(FETCH);
        match self.validator.validate(&object.clone().into()) {
            Ok(()) => Ok(object),
            Err(error) => Err(format!("at \"{}\", {}", error.instance_path(), excerpt(&error.to_string(), 300))),
        }
    }

    pub fn as_written(&self) -> Value {
        self.schema.clone().into()
    }

    pub fn for_decoding(&self, brief: &Brief, constrain: Constrain) -> Option<Value> {
        (constrain != Constrain::Nothing).then(|| with_artifact(self.schema.clone(), brief, constrain))
    }
}

/// The schema of a structured task's result. A plain task's result is free text.
pub fn result_schema(brief: &Brief, constrain: Constrain, plan_first: bool) -> Option<Value> {
    if constrain == Constrain::Nothing || !brief.is_structured() {
        return None;
    }
    let ids: Vec<&str> = brief.requirements.iter().map(|requirement| requirement.id.as_str()).collect();
    let mut properties = Map::new();
    let mut required = vec!["artifact", "unmet"];
    if plan_first {
        properties.insert("plan".into(), json!({"type": "string"}));
        required.insert(0, "plan");
    }
    properties.insert("reasoning".into(), json!({"type": "string"}));
    properties.insert("artifact".into(), json!({}));
    properties.insert(
        "unmet".into(),
        json!({"type": "array", "items": {"type": "string", "enum": ids}, "maxItems": ids.len()}),
    );
    let schema = [("type", json!("object")), ("properties", properties.into()), ("required", json!(required))];
    let schema = schema.into_iter().chain([("additionalProperties", json!(false))]);
    Some(with_artifact(schema.map(|(key, value)| (key.to_owned(), value)).collect(), brief, constrain))
}

/// Lets the reply ask for one of `references`.
pub fn with_fetch(mut schema: Value, references: &[&str]) -> Value {
    if let (Some(Value::Object(properties)), false) = (schema.get_mut("properties"), references.is_empty()) {
        properties.insert(FETCH.into(), json!({"type": "string", "enum": references}));
    }
    schema
}

/// Fills an open `artifact` property with the task's schema.
fn with_artifact(mut outer: Map<String, Value>, brief: &Brief, constrain: Constrain) -> Value {
    let mut inner = match &brief.schema {
        None => json!({"type": "string"}),
        Some(schema) if constrain == Constrain::Artifact => schema.clone(),
        Some(_) => return outer.into(),
    };
    if outer.get("properties").and_then(|properties| properties.get("artifact")) != Some(&json!({})) {
        return outer.into();
    }
    repoint_references(&mut inner);
    if let Value::Object(keywords) = &mut inner {
        keywords.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "$id"));
        // Servers look for definitions at the root only.
        outer.extend(["$defs", "definitions"].into_iter().filter_map(|keyword| keywords.shift_remove_entry(keyword)));
    }
    let mut outer = Value::from(outer);
    outer["properties"]["artifact"] = inner;
    outer
}

fn repoint_references(schema: &mut Value) {
    match schema {
        Value::Object(keywords) => {
            if let Some(Value::String(reference)) = keywords.get_mut("$ref")
                && let Some(pointer) = reference.strip_prefix('#')
                && (pointer.is_empty() || pointer.starts_with('/'))
                && !(pointer.starts_with("/$defs/") || pointer.starts_with("/definitions/"))
            {
                *reference = format!("#/properties/artifact{pointer}");
            }
            keywords.values_mut().for_each(repoint_references);
        }
        Value::Array(items) => items.iter_mut().for_each(repoint_references),
        _ => {}
    }
}
