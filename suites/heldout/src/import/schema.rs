//! Other dialects' schemas as plain JSON Schema, with every reference written out.

use std::collections::HashSet;

use rtin_core::limits;
use rtin_core::text::{excerpt, grouped};
use serde_json::{Value, json};

use rtin_planner::json_lines::Object;

/// Only the names of an output's fields are used, and a large API's outputs refer to one another without end.
const REFERENCES_IN_AN_OUTPUT: usize = 2;
const DROPPED: [&str; 12] = [
    "$ref",
    "$schema",
    "$id",
    "$defs",
    "definitions",
    "nullable",
    "optional",
    "discriminator",
    "xml",
    "externalDocs",
    "readOnly",
    "writeOnly",
];

pub struct Normaliser<'a> {
    root: &'a Value,
    is_output: bool,
    /// The references being written out.
    open: Vec<&'a str>,
    depth: usize,
    bytes: usize,
}

/// What a reference such as `#/components/schemas/Pet` names.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let shown = excerpt(reference, 120);
    let pointer = reference
        .strip_prefix('#')
        .ok_or_else(|| format!("`{shown}` refers to another file; bundle the files into one"))?;
    root.pointer(&pointer.replace("%7B", "{").replace("%7D", "}")).ok_or_else(|| format!("`{shown}` refers to nothing"))
}

/// BFCL writes the types of Python, Java and JavaScript. `None` for one that takes any value.
fn json_type(name: &str) -> Option<&'static str> {
    Some(match name.to_lowercase().as_str() {
        "object" | "dict" | "hashmap" | "hashtable" => "object",
        "array" | "list" | "tuple" | "arraylist" | "queue" | "stack" | "set" => "array",
        "string" | "str" | "char" => "string",
        "integer" | "int" | "long" | "short" | "byte" | "bigint" => "integer",
        "number" | "float" | "double" => "number",
        "boolean" | "bool" => "boolean",
        "null" => "null",
        _ => return None,
    })
}

/// Said of the property itself, or of a schema that it refers to or is built from.
fn is_read_only(property: &Value, root: &Value) -> bool {
    let parts = [property].into_iter().chain(property["allOf"].as_array().into_iter().flatten());
    let referred = |part: &Value| resolve(root, part["$ref"].as_str()?).ok();
    parts.flat_map(|part| [Some(part), referred(part)]).flatten().any(|part| part["readOnly"] == true)
}

/// The values or types that both allow.
fn common(known: &Value, more: &Value) -> Vec<Value> {
    let listed = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    listed(known).into_iter().filter(|value| listed(more).contains(value)).collect()
}

/// Adds what `part` asks for, so that a value must meet both. Of two descriptions and the like, the first stands.
fn merge(whole: &mut Object, part: Value) {
    let mut apart = Vec::new();
    for (keyword, more) in if let Value::Object(keywords) = part { keywords } else { Object::new() } {
        match (keyword.as_str(), whole.get_mut(&keyword), more) {
            (_, None, more) => _ = whole.insert(keyword, more),
            (_, Some(known), more) if *known == more => {}
            ("properties", Some(Value::Object(known)), Value::Object(more)) => {
                for (name, schema) in more {
                    match known.get_mut(&name) {
                        Some(Value::Object(property)) => merge(property, schema),
                        _ => _ = known.insert(name, schema),
                    }
                }
            }
            ("items", Some(Value::Object(known)), more) => merge(known, more),
            ("required" | "allOf", Some(Value::Array(known)), Value::Array(more)) => known.extend(more),
            ("enum", Some(known), more) => *known = common(known, &more).into(),
            ("type", Some(known), more) => match &common(known, &more)[..] {
                [] if more == "integer" => *known = more,
                [only] => *known = only.clone(),
                _ => {}
            },
            (bound, Some(known), more)
                if known.is_number() && (bound.starts_with("min") || bound == "exclusiveMinimum") =>
            {
                *known = if more.as_f64() > known.as_f64() { more } else { known.take() };
            }
            (bound, Some(known), more)
                if more.is_number() && (bound.starts_with("max") || bound == "exclusiveMaximum") =>
            {
                *known = if more.as_f64() < known.as_f64() { more } else { known.take() };
            }
            ("pattern" | "multipleOf" | "oneOf" | "anyOf" | "not" | "const", _, more) => {
                apart.push(json!({&keyword: more}))
            }
            _ => {}
        }
    }
    if !apart.is_empty()
        && let Value::Array(parts) = whole.entry("allOf").or_insert(json!([]))
    {
        parts.extend(apart);
    }
}

/// Lists the fields of an object's alternatives among its own, where a tool's inputs are looked for. One is required
/// only if every alternative requires it.
pub fn lift_alternatives(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for keyword in ["oneOf", "anyOf"] {
        let Some(Value::Array(mut alternatives)) = keywords.get(keyword).cloned() else { continue };
        alternatives.iter_mut().for_each(lift_alternatives);
        let mut fields = Object::new();
        for (name, field) in alternatives.iter().filter_map(|one| one["properties"].as_object()).flatten() {
            let forms = fields.entry(name).or_insert(json!([]));
            forms
                .as_array_mut()
                .into_iter()
                .filter(|forms| !forms.contains(field))
                .for_each(|forms| forms.push(field.clone()));
        }
        for forms in fields.values_mut() {
            *forms = if forms[1].is_null() { forms[0].take() } else { json!({"anyOf": forms.take()}) };
        }
        let required = alternatives
            .iter()
            .map(|one| one.get("required").cloned().unwrap_or(json!([])))
            .reduce(|all, one| common(&all, &one).into());
        if !fields.is_empty() {
            merge(keywords, json!({"properties": fields, "required": required}));
        }
    }
}

impl<'a> Normaliser<'a> {
    pub fn inputs(schema: &'a Value, root: &'a Value) -> Result<Value, String> {
        Self { root, is_output: false, open: Vec::new(), depth: 0, bytes: 0 }.schema(schema)
    }

    pub fn output(schema: &'a Value, root: &'a Value) -> Result<Value, String> {
        Self { root, is_output: true, open: Vec::new(), depth: 0, bytes: 0 }.schema(schema)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        if self.bytes > limits::TOOL_BYTES || self.depth > limits::SCHEMA_NESTING {
            let bytes = grouped(limits::TOOL_BYTES as u64);
            return Err(format!(
                "a schema is over the limit of {bytes} bytes or {} levels, once written out",
                limits::SCHEMA_NESTING
            ));
        }
        Ok(())
    }

    fn list(&mut self, schemas: &'a [Value]) -> Result<Vec<Value>, String> {
        schemas.iter().map(|schema| self.schema(schema)).collect()
    }

    fn schema(&mut self, schema: &'a Value) -> Result<Value, String> {
        let Value::Object(keywords) = schema else { return Ok(schema.clone()) };
        self.depth += 1;
        self.spend(2)?;
        let mut plain = Object::new();
        for (keyword, value) in keywords.iter().filter(|(keyword, _)| !DROPPED.contains(&keyword.as_str())) {
            self.spend(keyword.len())?;
            plain.extend(self.keyword(keyword, value, schema)?);
        }
        let mut parts = self.list(schema["allOf"].as_array().map_or(&[], Vec::as_slice))?;
        // Where a schema holds itself, the inner one takes any value.
        let is_followed = |reference: &&str| {
            !(self.open.contains(reference) || (self.is_output && self.open.len() >= REFERENCES_IN_AN_OUTPUT))
        };
        if let Some(reference) = schema["$ref"].as_str().filter(is_followed) {
            self.open.push(reference);
            parts.push(self.schema(resolve(self.root, reference)?)?);
            self.open.pop();
        }
        parts.into_iter().for_each(|part| merge(&mut plain, part));
        if let Some(Value::Array(required)) = plain.get_mut("required") {
            let mut seen = HashSet::new();
            required.retain(|name| seen.insert(name.to_string()));
        }
        self.depth -= 1;
        Ok(plain.into())
    }

    fn keyword(
        &mut self,
        keyword: &str,
        value: &'a Value,
        schema: &'a Value,
    ) -> Result<Option<(String, Value)>, String> {
        let (root, is_output) = (self.root, self.is_output);
        let is_servers = |name: &str| !is_output && is_read_only(&schema["properties"][name], root);
        let value = match (keyword, value) {
            ("type", _) => {
                let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let Some(mut kinds) = names.iter().map(|name| json_type(name.as_str()?)).collect::<Option<Vec<_>>>()
                else {
                    return Ok(None);
                };
                kinds.extend(
                    (schema["nullable"] == true && self.depth > 1 && !kinds.contains(&"null")).then_some("null"),
                );
                if let [only] = kinds[..] { json!(only) } else { json!(kinds) }
            }
            ("required", Value::Array(names)) => {
                names.iter().filter(|name| !name.as_str().is_some_and(is_servers)).cloned().collect()
            }
            ("properties" | "patternProperties", Value::Object(properties)) => {
                let kept: Vec<_> = properties.iter().filter(|(name, _)| !is_servers(name)).collect();
                kept.into_iter()
                    .map(|(name, inner)| Ok((name.clone(), self.schema(inner)?)))
                    .collect::<Result<Object, String>>()?
                    .into()
            }
            ("items", Value::Array(schemas)) => {
                return Ok(Some(("prefixItems".to_owned(), self.list(schemas)?.into())));
            }
            ("anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => self.list(schemas)?.into(),
            ("items" | "additionalProperties" | "propertyNames" | "contains" | "not" | "if" | "then" | "else", _) => {
                self.schema(value)?
            }
            // OpenAPI 3.0 has a flag beside the bound, where JSON Schema has the bound under another name.
            ("minimum", _) if schema["exclusiveMinimum"] == true => {
                return Ok(Some(("exclusiveMinimum".to_owned(), value.clone())));
            }
            ("maximum", _) if schema["exclusiveMaximum"] == true => {
                return Ok(Some(("exclusiveMaximum".to_owned(), value.clone())));
            }
            ("allOf" | "required", _) | ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => return Ok(None),
            _ => {
                self.spend(value.to_string().len())?;
                value.clone()
            }
        };
        Ok(Some((keyword.to_owned(), value)))
    }
}
