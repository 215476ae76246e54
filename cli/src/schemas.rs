//! The JSON Schemas in `schemas/`, made from the types that read and write those files.

use clap::ValueEnum;
use rtin_analysis::Receipt;
use rtin_analysis::export::ExportedRow;
use rtin_core::study::Study;
use rtin_planner::tasks::WrittenTask;
use rtin_suite::schema_of;
use serde_json::{Map, Value, json};

use crate::suites;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Kind {
    Study,
    Task,
    Row,
    Receipt,
}

/// Adds the properties that `schema` lacks, at any depth.
fn merge(schema: &mut Value, other: &Value) {
    for (name, property) in other["properties"].as_object().into_iter().flatten() {
        match schema["properties"].get_mut(name) {
            Some(known) => merge(known, property),
            None => schema["properties"][name] = property.clone(),
        }
    }
    if let Some(each) = schema.get_mut("additionalProperties").filter(|each| each.is_object()) {
        merge(each, &other["additionalProperties"]);
    }
}

fn study() -> Value {
    let (mut schema, mut protocols) = (schema_of::<Study>(), Vec::new());
    for suite in suites::ALL {
        let schemas = suite.schemas();
        merge(&mut schema, &schemas.keys);
        protocols.push(json!({
            "if": {"required": ["suite"], "properties": {"suite": {"const": suite.id()}}},
            "then": {"properties": {"protocol": schemas.protocol}},
        }));
    }
    schema["properties"]["suite"]["enum"] = suites::ALL.iter().map(|suite| suite.id()).collect();
    schema["allOf"] = protocols.into();
    schema
}

/// In a task file, null is the same as no value.
fn task() -> Value {
    let mut schema = schema_of::<WrittenTask>();
    for suite in suites::ALL {
        for (name, property) in suite.schemas().task["properties"].as_object().into_iter().flatten() {
            if schema["properties"].get(name).is_none() {
                schema["properties"][name] = json!({"anyOf": [property, {"type": "null"}]});
            }
        }
    }
    schema
}

pub fn of(kind: Kind) -> Value {
    let name = format!("{kind:?}").to_lowercase();
    let mut schema = Map::new();
    schema.insert("$schema".into(), "https://json-schema.org/draft/2020-12/schema".into());
    schema.insert("$id".into(), format!("urn:rtin:schema:{name}:1").into());
    let body = match kind {
        Kind::Study => study(),
        Kind::Task => task(),
        Kind::Row => schema_of::<ExportedRow<'_>>(),
        Kind::Receipt => schemars::schema_for!(Receipt).into(),
    };
    schema.extend(body.as_object().cloned().unwrap_or_default());
    schema.insert("title".into(), format!("rtinctl {name}").into());
    schema.into()
}
