//! Lists of tools, as OpenAI's API takes them and as an MCP server gives them.

use crate::corpus::{Effect, Tool};
use serde_json::{Value, json};

use super::schema::Normaliser;

/// A schema of a tool's inputs, which must be one of an object.
pub fn parameters(schema: &Value, root: &Value) -> Result<Value, String> {
    let mut parameters = if schema.is_null() { json!({}) } else { Normaliser::inputs(schema, root)? };
    let keywords = parameters.as_object_mut().ok_or("its parameters are not a JSON Schema")?;
    keywords.entry("type").or_insert("object".into());
    keywords.entry("properties").or_insert(json!({}));
    Ok(parameters)
}

/// MCP's rule is that a tool which is not read-only is destructive unless it says otherwise. One with neither hint has
/// said nothing.
fn effect(hints: &Value) -> Option<Effect> {
    match (hints["readOnlyHint"].as_bool(), hints["destructiveHint"].as_bool()) {
        (Some(true), _) => Some(Effect::Read),
        (_, Some(false)) => Some(Effect::Write),
        (None, None) => None,
        _ => Some(Effect::Destructive),
    }
}

pub fn tool(entry: &Value) -> Result<Tool, String> {
    let entry = entry.get("function").unwrap_or(entry);
    let route = entry["name"].as_str().ok_or("it has no `name`; only function tools can be imported")?;
    let inputs = ["parameters", "inputSchema", "input_schema"]
        .iter()
        .find_map(|key| entry.get(key).filter(|schema| !schema.is_null()))
        .unwrap_or(&Value::Null);
    let named = |problem| format!("`{route}`: {problem}");
    Ok(Tool {
        route: route.to_owned(),
        effect: effect(&entry["annotations"]),
        description: entry["description"].as_str().or(entry["title"].as_str()).unwrap_or("").to_owned(),
        parameters: parameters(inputs, inputs).map_err(named)?,
        output: Normaliser::output(&entry["outputSchema"], &entry["outputSchema"]).map_err(named)?,
        world: None,
        example_requests: Vec::new(),
    })
}

/// The document is the list, one tool, or a request or reply that holds the list.
pub fn tools(document: &Value) -> Result<Vec<Tool>, String> {
    let list =
        ["", "/tools", "/result/tools", "/functions"].iter().find_map(|place| document.pointer(place)?.as_array());
    let Some(list) = list else {
        return tool(document)
            .map(|tool| vec![tool])
            .map_err(|_| "it is neither a list of tools nor an object with `tools`".to_owned());
    };
    (1..).zip(list).map(|(number, entry)| tool(entry).map_err(|problem| format!("tool {number}: {problem}"))).collect()
}

/// Whether an MCP reply says that more pages follow.
pub fn is_continued(document: &Value) -> bool {
    ["/nextCursor", "/result/nextCursor"].iter().any(|place| document.pointer(place).is_some_and(Value::is_string))
}
