//! The operations of an OpenAPI 3 or Swagger 2 description, each as a tool with one flat set of inputs.

use crate::corpus::{Effect, Tool};
use serde_json::{Value, json};

use super::schema::{Normaliser, lift_alternatives, resolve};
use rtin_planner::json_lines::Object;

const MOST_HOPS: usize = 16;
/// POST, PUT and PATCH change something, but do not say whether it can be undone.
const METHODS: [(&str, Option<Effect>); 8] = [
    ("get", Some(Effect::Read)),
    ("head", Some(Effect::Read)),
    ("options", Some(Effect::Read)),
    ("trace", Some(Effect::Read)),
    ("delete", Some(Effect::Destructive)),
    ("post", None),
    ("put", None),
    ("patch", None),
];

fn follow<'a>(root: &'a Value, mut part: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..MOST_HOPS {
        let Some(reference) = part["$ref"].as_str() else { return Ok(part) };
        part = resolve(root, reference)?;
    }
    Err("its references go round in a circle".to_owned())
}

/// Of a parameter, a body or a response. JSON is preferred among media types.
fn schema_of(part: &Value) -> Option<&Value> {
    let media = || part["content"].as_object().into_iter().flatten();
    part.get("schema").or_else(|| media().find(|(kind, _)| kind.contains("json")).or(media().next())?.1.get("schema"))
}

/// Swagger 2 has a parameter's keywords beside its name.
fn inline_schema(parameter: &Value) -> Value {
    let mut keywords = parameter.as_object().cloned().unwrap_or_default();
    keywords.retain(|key, _| {
        !["name", "in", "required", "collectionFormat", "allowEmptyValue"].contains(&key.as_str())
            && !key.starts_with("x-")
    });
    if keywords.contains_key("type") { keywords.into() } else { json!({}) }
}

fn inputs(root: &Value, path: &Value, operation: &Value) -> Result<Value, String> {
    let (mut properties, mut required, mut places) = (Object::new(), Vec::<Value>::new(), Vec::new());
    let mut body = follow(root, &operation["requestBody"])?;
    // An operation's parameter takes the place of its path's.
    for parameter in [operation, path].iter().filter_map(|part| part["parameters"].as_array()).flatten() {
        let parameter = follow(root, parameter)?;
        let (name, place) = (
            parameter["name"].as_str().ok_or("a parameter has no `name`")?,
            parameter["in"].as_str().unwrap_or("query"),
        );
        if place == "body" {
            body = if body.is_null() { parameter } else { body };
            continue;
        }
        let is_required = parameter["required"] == true || place == "path";
        if places.contains(&(name, place)) || (!is_required && ["header", "cookie"].contains(&place)) {
            continue;
        }
        places.push((name, place));
        let mut schema = Normaliser::inputs(schema_of(parameter).unwrap_or(&inline_schema(parameter)), root)?;
        if let Some((keywords, description)) = schema.as_object_mut().zip(parameter.get("description")) {
            keywords.insert("description".to_owned(), description.clone());
        }
        let name = if properties.contains_key(name) { format!("{name}_{place}") } else { name.to_owned() };
        required.extend(is_required.then(|| name.as_str().into()));
        properties.insert(name, schema);
    }
    if let Some(mut schema) = schema_of(body).map(|schema| Normaliser::inputs(schema, root)).transpose()? {
        lift_alternatives(&mut schema);
        match schema["properties"]
            .as_object()
            .filter(|fields| !fields.is_empty() && fields.keys().all(|name| !properties.contains_key(name)))
        {
            Some(fields) => {
                let listed = schema["required"].as_array().into_iter().flatten();
                required
                    .extend(listed.filter(|name| name.as_str().is_some_and(|name| fields.contains_key(name))).cloned());
                properties.extend(fields.clone());
            }
            None => {
                let name = if properties.contains_key("body") { "request_body" } else { "body" };
                required.extend((body["required"] == true).then(|| name.into()));
                properties.insert(name.to_owned(), schema);
            }
        }
    }
    Ok(json!({"type": "object", "properties": properties, "required": required}))
}

fn output(root: &Value, operation: &Value) -> Result<Value, String> {
    let mut responses = operation["responses"].as_object().into_iter().flatten();
    let Some((_, success)) = responses.find(|(status, _)| status.starts_with('2')) else { return Ok(Value::Null) };
    schema_of(follow(root, success)?).map_or(Ok(Value::Null), |schema| Normaliser::output(schema, root))
}

pub fn tools(root: &Value) -> Result<Vec<Tool>, String> {
    let has_version = |key: &str, major: char| root[key].to_string().trim_start_matches('"').starts_with(major);
    if !has_version("openapi", '3') && !has_version("swagger", '2') {
        return Err("this is not OpenAPI: it has no `openapi` version 3 or `swagger` version 2".to_owned());
    }
    let mut tools = Vec::new();
    for (address, path) in root["paths"].as_object().into_iter().flatten() {
        let path = follow(root, path).map_err(|problem| format!("{address}: {problem}"))?;
        for (method, effect, operation) in
            METHODS.into_iter().filter_map(|(method, effect)| Some((method, effect, path.get(method)?)))
        {
            let located = |problem| format!("{method} {address}: {problem}");
            let words = address.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let mut texts: Vec<_> =
                ["summary", "description"].iter().filter_map(|key| operation[key].as_str()).map(str::trim).collect();
            texts.dedup();
            tools.push(Tool {
                route: operation["operationId"]
                    .as_str()
                    .map_or_else(|| words.fold(method.to_owned(), |route, word| route + "_" + word), str::to_owned),
                effect,
                description: texts.join("\n"),
                parameters: inputs(root, path, operation).map_err(located)?,
                output: output(root, operation).map_err(located)?,
                world: None,
                example_requests: Vec::new(),
            });
        }
    }
    Ok(tools)
}
