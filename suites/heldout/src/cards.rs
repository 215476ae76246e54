//! Each tool as a model is shown it: a signature for the prompt, or a definition for native tool calling.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rtin_core::Digest;
use serde_json::{Value, json};

use super::corpus::{Catalog, Effect, Tool};

/// The agent's own actions in native calling, which no tool may be mistaken for.
pub const ASK_USER: &str = "ask_user";
pub const DECLINE: &str = "decline";
pub const MORE_TOOLS: &str = "more_tools";
/// OpenAI's limit, which other servers follow.
const LONGEST_NAME: usize = 64;
/// Keywords that a signature shows in its own way, or that say nothing to a caller.
const WRITTEN_OUT: [&str; 10] = [
    "type",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "anyOf",
    "oneOf",
    "additionalProperties",
    "title",
];

pub struct Card {
    pub signature: String,
    pub definition: Arc<Value>,
}

pub struct Cards {
    /// In the catalog's order.
    pub all: Vec<Card>,
    routes_by_name: HashMap<String, String>,
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn fields(schema: &Value) -> String {
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|listed| listed == name));
    let field = |(name, inner): (&String, _)| {
        format!("{name}{}: {}", if is_required(name) { "" } else { "?" }, described(inner))
    };
    schema["properties"].as_object().into_iter().flatten().map(field).collect::<Vec<_>>().join(", ")
}

fn kind(schema: &Value) -> String {
    let either = |choices: &[Value], show: fn(&Value) -> String| choices.iter().map(show).collect::<Vec<_>>().join("|");
    match (&schema["enum"], schema.get("anyOf").unwrap_or(&schema["oneOf"]), &schema["type"]) {
        (Value::Array(values), ..) => either(values, Value::to_string),
        (_, Value::Array(choices), _) => either(choices, described),
        _ if schema["properties"].is_object() => format!("{{{}}}", fields(schema)),
        _ if schema["items"].is_object() => format!("list of {}", described(&schema["items"])),
        (.., Value::Array(kinds)) => either(kinds, |kind| kind.as_str().unwrap_or("any").to_owned()),
        (.., kind) => kind.as_str().unwrap_or("any").to_owned(),
    }
}

/// A type, then in brackets its description and every other keyword.
fn described(schema: &Value) -> String {
    let others =
        schema.as_object().into_iter().flatten().filter(|(keyword, _)| !WRITTEN_OUT.contains(&keyword.as_str()));
    let description = schema["description"].as_str().map(one_line).filter(|text| !text.is_empty());
    let remarks: Vec<_> =
        description.into_iter().chain(others.map(|(keyword, value)| format!("{keyword} {value}"))).collect();
    if remarks.is_empty() { kind(schema) } else { format!("{} ({})", kind(schema), remarks.join("; ")) }
}

fn purpose(tool: &Tool) -> String {
    let effect = match tool.effect {
        Some(Effect::Read) => " Read-only.",
        Some(Effect::Destructive) => " Destructive.",
        Some(Effect::Write) | None => "",
    };
    let fields = tool.output_fields().join(", ");
    let returns = if fields.is_empty() { fields } else { format!(" Returns {fields}.") };
    one_line(&format!("{}{effect}{returns}", tool.description))
}

fn plain_name(route: &str) -> String {
    route.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

impl Cards {
    pub fn of(catalog: &Catalog) -> Self {
        let mut seen = HashSet::from([ASK_USER, DECLINE, MORE_TOOLS].map(str::to_owned));
        let names = catalog.tools().iter().map(|tool| plain_name(&tool.route));
        let contested: HashSet<_> = names.filter(|name| !seen.insert(name.clone())).collect();
        let mut routes_by_name = HashMap::new();
        let card = |tool: &Tool| {
            let mut name = plain_name(&tool.route);
            if name.len() > LONGEST_NAME || contested.contains(&name) {
                let mark = Digest::of(&tool.route).short();
                name.truncate(LONGEST_NAME - mark.len() - 1);
                name = format!("{name}_{mark}");
            }
            let (parameters, purpose) = (tool.public_parameters(), purpose(tool));
            let signature = format!("{}({}): {purpose}", tool.route, fields(&parameters));
            let definition = Arc::new(json!({"name": name, "description": purpose, "parameters": parameters}));
            routes_by_name.insert(name, tool.route.clone());
            Card { signature, definition }
        };
        Self { all: catalog.tools().iter().map(card).collect(), routes_by_name }
    }

    /// The route that a native call names.
    pub fn route<'a>(&'a self, name: &'a str) -> &'a str {
        self.routes_by_name.get(name).map_or(name, String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cards(tools: Value) -> Cards {
        Cards::of(&Catalog::new(serde_json::from_value(tools).unwrap()).unwrap())
    }

    #[test]
    fn a_signature_keeps_every_constraint_on_one_line() {
        let properties = json!({
            "size": {"type": "integer", "description": "In\nGiB", "minimum": 1},
            "tags": {"type": "array", "items": {"type": "object", "properties": {"kind": {"enum": ["a", "b"]}}}},
        });
        let parameters = json!({"type": "object", "properties": properties, "required": ["size"]});
        let cards = cards(
            json!([{"route": "d.grow", "effect": "destructive", "description": "Grow it.", "parameters": parameters}]),
        );
        let expected =
            r#"d.grow(size: integer (In GiB; minimum 1), tags?: list of {kind?: "a"|"b"}): Grow it. Destructive."#;
        assert_eq!(cards.all[0].signature, expected);
    }

    #[test]
    fn native_names_are_legal_distinct_and_lead_back() {
        let mut routes =
            ["a.b", "a_b", "a b", "decline", "주문", "취소", &"x".repeat(70), &"x".repeat(71)].map(str::to_owned);
        routes.sort();
        let cards = cards(routes.iter().map(|route| json!({"route": route})).collect());
        for (card, route) in cards.all.iter().zip(&routes) {
            let name = card.definition["name"].as_str().unwrap();
            assert!(name.len() <= LONGEST_NAME && name == plain_name(name) && name != DECLINE, "{name}");
            assert_eq!(cards.route(name), route);
        }
    }
}
