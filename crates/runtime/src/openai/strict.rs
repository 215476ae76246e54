//! Rewrites a schema so that the strict modes of hosted services take it, and a reply back into the first schema's form.
//!
//! They want an object at the root, every property required, no open object and few keywords. So an optional property
//! may be null, and a value of any form goes as its JSON text. Callers still check the reply against their own schema.

use serde_json::{Map, Value, json};

const WRAPPER: &str = "reply";
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

pub fn alternatives(schema: &Value) -> Option<&Vec<Value>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array()).filter(|_| schema["properties"].is_null())
}

fn allowed_values(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || schema["type"].as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// Whether strict mode has no way to say it.
fn goes_as_text(schema: &Value) -> bool {
    let is_stated = schema["$ref"].is_string()
        || alternatives(schema).is_some()
        || allowed_values(schema).is_some()
        || schema["properties"].is_object();
    !is_stated
        && (schema["type"].is_null()
            || has_type(schema, "object")
            || (has_type(schema, "array") && !schema["items"].is_object()))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn rewritten(schema: &Value) -> Value {
    if let Some(reference) = schema["$ref"].as_str() {
        return json!({"$ref": reference});
    }
    let mut strict = if goes_as_text(schema) {
        json!({"type": "string", "description": "A JSON value, written as text."})
    } else if let Some(forms) = alternatives(schema) {
        json!({"anyOf": forms.iter().map(rewritten).collect::<Value>()})
    } else if let Some(values) = allowed_values(schema) {
        let types = std::collections::BTreeSet::from_iter(values.iter().map(type_of));
        json!({"type": if types.len() == 1 { json!(types.first()) } else { json!(types) }, "enum": values})
    } else if let Some(properties) = schema["properties"].as_object() {
        let mut all = Map::new();
        for (name, property) in properties {
            let form = rewritten(property);
            all.insert(
                name.clone(),
                if is_required(schema, name) { form } else { json!({"anyOf": [form, {"type": "null"}]}) },
            );
        }
        json!({"type": "object", "required": Vec::from_iter(all.keys()), "properties": all, "additionalProperties": false})
    } else if has_type(schema, "array") {
        json!({"type": schema["type"], "items": rewritten(&schema["items"])})
    } else {
        json!({"type": schema["type"]})
    };
    if schema["description"].is_string() && !goes_as_text(schema) && alternatives(schema).is_none() {
        strict["description"] = schema["description"].clone();
    }
    if schema["properties"].is_object() && has_type(schema, "null") {
        json!({"anyOf": [strict, {"type": "null"}]})
    } else {
        strict
    }
}

fn is_wrapped(schema: &Value) -> bool {
    !schema["properties"].is_object() || has_type(schema, "null")
}

pub fn schema_for(schema: &Value) -> Value {
    let mut strict = match is_wrapped(schema) {
        true => rewritten(&json!({"properties": {WRAPPER: schema}, "required": [WRAPPER]})),
        false => rewritten(schema),
    };
    for (key, definitions) in DEFINITIONS.iter().filter_map(|key| Some((key, schema[key].as_object()?))) {
        strict[key] = definitions
            .iter()
            .map(|(name, definition)| (name.clone(), rewritten(definition)))
            .collect::<Map<_, _>>()
            .into();
    }
    strict
}

/// Enough to tell one alternative from the others.
fn has_form(value: &Value, schema: &Value) -> bool {
    match (value, schema["properties"].as_object(), allowed_values(schema)) {
        (_, _, Some(values)) => values.contains(value),
        (Value::Object(given), Some(properties), _) => {
            let fits = |(name, property): (&String, &Value)| {
                given.get(name).is_some_and(|given| {
                    allowed_values(property).is_none_or(|values| given.is_null() || values.contains(given))
                })
            };
            given.len() == properties.len() && properties.iter().all(fits)
        }
        _ => has_type(schema, type_of(value)) && !value.is_object() || (value.is_string() && goes_as_text(schema)),
    }
}

fn resolved<'a>(schema: &'a Value, root: &'a Value) -> &'a Value {
    schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?)).unwrap_or(schema)
}

fn restore(value: &mut Value, schema: &Value, root: &Value) {
    let mut schema = resolved(schema, root);
    if let Some(forms) = alternatives(schema) {
        let Some(form) = forms.iter().map(|form| resolved(form, root)).find(|form| has_form(value, form)) else {
            return;
        };
        schema = form;
    }
    match value {
        Value::String(text) if goes_as_text(schema) => {
            if let Ok(parsed) = serde_json::from_str(text) {
                *value = parsed;
            }
        }
        Value::Array(items) if schema["items"].is_object() => {
            items.iter_mut().for_each(|item| restore(item, &schema["items"], root))
        }
        Value::Object(given) if let Some(properties) = schema["properties"].as_object() => {
            given.retain(|name, given| !given.is_null() || is_required(schema, name));
            for (name, property) in properties {
                given.get_mut(name).into_iter().for_each(|given| restore(given, property, root));
            }
        }
        _ => {}
    }
}

/// `None` where the reply stands as it is: it needs no change, or does not follow the strict schema.
pub fn reply_for(text: &str, schema: &Value) -> Option<String> {
    let written: Value = serde_json::from_str(text).ok()?;
    let mut value = if is_wrapped(schema) { written.get(WRAPPER)? } else { &written }.clone();
    restore(&mut value, schema, schema);
    (value != written).then(|| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_among_forms_is_wrapped_and_its_reply_comes_back_in_the_first_form() {
        let arguments = json!({"type": "object", "properties": {"id": {"type": "integer", "minimum": 1}, "note": {"type": "string"}, "extra": {"type": "object"}}, "required": ["id"]});
        let call = |route| json!({"properties": {"call": {"const": route}, "arguments": arguments}, "required": ["call", "arguments"]});
        let schema = json!({"oneOf": [call("a"), call("b"), {"properties": {"answer": {"type": "string", "maxLength": 9}}, "required": ["answer"]}]});
        let strict = schema_for(&schema);
        assert!(["oneOf", "minimum", "maxLength", "const"].iter().all(|keyword| !strict.to_string().contains(keyword)));
        assert_eq!(
            strict["properties"]["reply"]["anyOf"][1]["properties"]["arguments"]["required"],
            json!(["id", "note", "extra"])
        );

        let reply = json!({"reply": {"call": "b", "arguments": {"id": 4, "note": null, "extra": "{\"x\": null}"}}});
        let expected = json!({"call": "b", "arguments": {"id": 4, "extra": {"x": null}}});
        assert_eq!(reply_for(&reply.to_string(), &schema), Some(expected.to_string()));
        assert_eq!(reply_for(r#"{"reply": {"answer": "12"}}"#, &schema).unwrap(), r#"{"answer":"12"}"#);
        assert_eq!(reply_for(r#"{"reply": {"answ"#, &schema), None);
    }
}
